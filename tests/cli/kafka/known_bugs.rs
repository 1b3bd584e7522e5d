//! Some rows of the campaign `kafka-bugs`. The whole of it needs 28 releases.

use serde_json::Value;

use crate::support::Sandbox;

const CAMPAIGN: &str = include_str!("../../../campaigns/kafka-bugs.toml");

#[test]
#[ignore = "needs Kafka 3.9.1 and 4.4, and Java 25"]
fn a_known_bug_fails_on_its_release_and_is_valid_on_one_without_it() {
    let mut parts = CAMPAIGN.split("[[test]]");
    let opening = parts.next().unwrap();
    let is_chosen = |row: &&str| {
        let names = ["restart-on-full-disk", "flipped-offset", "unflushed-segment"];
        names.iter().any(|name| row.contains(name))
    };
    let sandbox = Sandbox::new();
    let rows = Vec::from_iter([opening].into_iter().chain(parts.filter(is_chosen)));
    sandbox.write("rows.toml", rows.join("[[test]]"));
    sandbox.run("nightly rows.toml --seed 1 --jobs 1 --out night", 0);

    let summary = sandbox.json("night/summary.json");
    let verdicts = |test: &str| {
        let cases = summary["cases"].as_array().unwrap().iter().filter(|it| it["test"] == test);
        Vec::from_iter(cases.map(|case| case["verdict"].as_str().unwrap()))
    };
    assert_eq!(verdicts("restart-on-full-disk"), ["valid", "invalid"]);
    assert_eq!(verdicts("flipped-offset"), ["invalid", "valid"]);

    // The cause rests on where the restarted replica's log was seen to end.
    let cases = summary["cases"].as_array().unwrap();
    let is_gap =
        |case: &&Value| case["test"] == "unflushed-segment" && case["verdict"] == "invalid";
    let folder = cases.iter().find(is_gap).unwrap()["folder"].as_str().unwrap();
    let result = sandbox.json(&format!("night/{folder}/result.json"));
    assert_eq!(result["anomalies"][0]["cause"]["kind"], "power-loss");
}
