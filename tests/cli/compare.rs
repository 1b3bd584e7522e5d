//! `floodmark compare`.

use serde_json::json;

use crate::support::{Sandbox, assert_has};

#[test]
fn a_surprise_either_way_fails_the_comparison() {
    let sandbox = Sandbox::new();
    let (steps, _) =
        include_str!("../../scenarios/double-failover.toml").split_once("[expect]").unwrap();
    let expect = "[expect]\nkip595 = [\"lost-write\"]\nleader-hw = [\"lost-write\", \"!inconsistent-offsets\"]";
    sandbox.write("<b>|wrong.toml", format!("{steps}{expect}"));

    let ran = sandbox.run("compare --scenario <b>|wrong.toml --out out", 1);
    assert_has(&ran.stdout, "3 of 6 runs did not come out as expected");
    let summary = sandbox.json("out/summary.json");
    let surprises =
        summary["cases"].as_array().unwrap().iter().filter(|case| case["as-expected"] == false);
    assert_eq!(
        surprises.map(|case| &case["variant"]).collect::<Vec<_>>(),
        [&json!("own-hw"), &json!("leader-hw"), &json!("kip595")]
    );
    assert_has(&sandbox.read("out/junit.xml"), r#"failures="3""#);
    assert_has(&sandbox.read("out/junit.xml"), "&lt;b&gt;|wrong");
    assert_has(&sandbox.read("out/summary.md"), r"\<b\>\|wrong");
}

#[test]
fn varied_settings_get_the_same_seeds_and_a_hit_rate() {
    let sandbox = Sandbox::new();
    sandbox.write("dark.toml", crate::support::live(&["produce 3", "power-off all"], "nodes = 1"));
    let ran = sandbox.run(
        "compare --scenario dark.toml --vary fsync=true --vary acks=1,all --runs 2 --out one",
        0,
    );
    assert_has(
        &ran.stdout,
        "Too small a difference to call: fsync=true acks=1 against fsync=true acks=all",
    );
    assert_has(&ran.stdout, "0 of 2 shows");

    // Without fsync this is the file as written, which expects no loss.
    let ran = sandbox
        .run("compare --scenario dark.toml --vary fsync=false,true --runs 4 --seed 5 --out two", 1);
    assert_has(&ran.stdout, "larger than chance explains");
    let summary = sandbox.json("two/summary.json");
    let seeds: Vec<_> = summary["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| case["seed"].as_u64().unwrap())
        .collect();
    assert_eq!(seeds, [5, 6, 7, 8, 5, 6, 7, 8]);
    let lossy = &summary["cells"][0]["measures"];
    assert_eq!((&lossy["failing"], &lossy["records-lost"]), (&json!(4), &json!(3.0)));
    assert_eq!(summary["cells"][1]["measures"]["failing"], 0);
    assert!(
        !sandbox.read("two/index.html").contains("--out"),
        "the command to run it again would be refused"
    );
    assert_has(&sandbox.read("two/index.html"), "dark/fsync-true/4/report.html");
}

#[test]
fn a_high_watermark_cuts_records_that_it_then_fetches_again() {
    let sandbox = Sandbox::new();
    sandbox.run("compare --scenario textbook-epoch --scenario textbook-divergence --strategy own-hw,kip595 --out out", 0);
    let summary = sandbox.json("out/summary.json");
    let cut = |cell: &serde_json::Value| {
        ["records-truncated", "records-fetched-again"]
            .map(|name| cell["measures"][name].as_f64().unwrap())
    };
    // In the first, the new leader has the old one's two uncommitted records. In the second it does not.
    let cells: Vec<_> = summary["cells"].as_array().unwrap().iter().map(cut).collect();
    assert_eq!(cells, [[2.0, 2.0], [0.0, 0.0], [2.0, 0.0], [2.0, 0.0]]);
}

#[test]
fn two_builds_can_be_compared() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    let real = env!("CARGO_BIN_EXE_floodmark");
    // A build with a bug: whatever it is told, its followers truncate to their high watermark.
    for (name, extra) in [("good", ""), ("bad", "--set strategy=own-hw")] {
        sandbox.write(name, format!("#!/bin/sh\nexec '{real}' \"$@\" {extra}\n"));
        std::fs::set_permissions(sandbox.path(name), std::fs::Permissions::from_mode(0o755))
            .unwrap();
    }
    let ran = sandbox.run("compare --scenario double-failover --vary binary=good,bad", 1);
    assert_has(&ran.stdout, "! double-failover/binary-bad: expected valid; got invalid");
    assert_has(&ran.stdout, "1 of 2 runs");
    assert_has(&sandbox.run("compare --vary binary=good,missing", 2).stderr, "binary=missing");
}
