//! `floodmark nightly` and `floodmark merge`.

use serde_json::Value;

use crate::support::{Sandbox, assert_has, eventually, live};

const HEAD: &str = "budget = \"5m\"\nshrink = \"off\"\n";
const GREEN: &str = "[[test]]\nname = \"green\"\nscenarios = [\"textbook-sync\"]\n";
/// One loss by truncation, and one by a power loss, where neither is expected.
const BUGS: &str = r#"[[test]]
name = "bugs"
scenarios = ["double-failover", "last-standing"]
settings = { strategy = "own-hw" }
expect = "valid"
"#;

fn known(signature: &str, expires: &str) -> String {
    format!(
        "[[known]]\nsignature = \"{signature}\"\nreason = \"a <b>|reason\"\nexpires = {expires}\n"
    )
}

fn list<'a>(summary: &'a Value, field: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    summary[field].as_array().unwrap().iter()
}

fn cases(summary: &Value) -> Vec<String> {
    let mut cases: Vec<_> = list(summary, "cases")
        .map(|case| format!("{} {} {}", case["number"], case["name"], case["seed"]))
        .collect();
    cases.sort();
    cases
}

#[test]
fn a_green_night_has_run_its_canary_and_prunes_its_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("c.toml", format!("{HEAD}{GREEN}runs = 3"));
    assert_has(&sandbox.run("nightly c.toml --out night", 0).stdout, "GREEN");
    let summary = sandbox.json("night/summary.json");
    assert_eq!((&summary["green"], &summary["counts"]["as-expected"]), (&true.into(), &4.into()));
    assert_eq!(
        list(&summary, "cases").find(|case| case["test"] == "canary").unwrap()["verdict"],
        "invalid"
    );

    let kept: Vec<_> = list(&summary, "cases").filter_map(|case| case["folder"].as_str()).collect();
    assert_eq!(
        (kept.len(), std::fs::read_dir(sandbox.path("night/cases")).unwrap().count()),
        (2, 2)
    );
    assert!(kept.iter().all(|folder| !sandbox.path(&format!("night/{folder}/nodes")).exists()));
    assert_has(&sandbox.read("night/junit.xml"), r#"failures="0""#);
}

#[test]
fn a_canary_that_passes_makes_the_night_red() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "c.toml",
        format!(
            "{HEAD}[canary]\nscenarios = [\"double-failover\"]\n{GREEN}{}",
            known("canary-passed", "2999-01-01")
        ),
    );
    assert_has(&sandbox.run("nightly c.toml", 1).stdout, "canary-passed");
}

#[test]
fn a_night_that_tested_too_little_is_red() {
    let sandbox = Sandbox::new();
    sandbox.write("long.toml", "budget = \"3s\"\n[[test]]\ntime = \"1m\"");
    assert_has(&sandbox.run("nightly long.toml", 1).stdout, "nothing ran");

    sandbox.write("refused.toml", "mode = \"lockstep\"\nsteps = [\"start n1\"]");
    sandbox.write(
        "c.toml",
        format!("{HEAD}{GREEN}runs = 4\n[[test]]\nscenarios = [\"refused.toml\"]"),
    );
    assert_has(
        &sandbox.run("nightly c.toml --out night", 1).stdout,
        "no run of test-2 refused proved anything",
    );
    assert_eq!(sandbox.json("night/summary.json")["counts"]["findings"], 0);
}

#[test]
fn a_known_failure_hides_nothing_else_and_expires() {
    let sandbox = Sandbox::new();
    let night = |name: &str, tail: String, code| {
        sandbox.write("c.toml", format!("{HEAD}{tail}"));
        let said = sandbox.run(&format!("nightly c.toml --out {name}"), code).stdout;
        (said, sandbox.json(&format!("{name}/summary.json")))
    };
    let (_, first) = night("first", BUGS.into(), 1);
    let signatures: Vec<_> =
        list(&first, "groups").map(|group| group["signature"].as_str().unwrap()).collect();
    let [one, other] = signatures[..] else {
        panic!("two causes should make two groups: {signatures:?}")
    };

    let (_, second) = night("second", format!("{BUGS}{}", known(one, "2999-01-01")), 1);
    assert_eq!((&second["counts"]["known"], &second["counts"]["findings"]), (&1.into(), &1.into()));

    night(
        "third",
        format!("{BUGS}{}{}", known(one, "2999-01-01"), known(other, "\"2999-01-01\"")),
        0,
    );
    assert_has(&sandbox.read("third/summary.md"), r"a \<b\>\|reason");

    let (said, _) = night(
        "fourth",
        format!("{BUGS}{}{}", known(one, "2999-01-01"), known(other, "2020-02-29")),
        1,
    );
    assert_has(&said, "known until 2020-02-29");

    let (_, fifth) = night("fifth", GREEN.into(), 0);
    assert_eq!((list(&fifth, "gone").count(), list(&fifth, "earlier").count()), (2, 4));
    let (_, sixth) = night("sixth", BUGS.into(), 1);
    assert!(list(&sixth, "groups").all(|group| group["new"] == true));
}

#[test]
fn a_new_finding_is_shrunk() {
    let sandbox = Sandbox::new();
    let test = "[[test]]\nscenarios = [\"last-standing\"]\nexpect = \"valid\"";
    sandbox.write("c.toml", format!("budget = \"10m\"\n{test}"));
    sandbox.run("nightly c.toml --out night", 1);
    let shrunk = &sandbox.json("night/summary.json")["groups"][0]["shrunk"];
    sandbox.run(&format!("replay night/{}", shrunk["folder"].as_str().unwrap()), 1);
}

#[test]
fn a_killed_night_leaves_valid_summaries_and_can_be_resumed() {
    let sandbox = Sandbox::new();
    sandbox.write("slow.toml", live(&["produce", "sleep 300ms"], ""));
    sandbox.write("c.toml", format!("{HEAD}[[test]]\nscenarios = [\"slow.toml\"]\nruns = 8"));
    let running = sandbox.spawn("nightly c.toml --jobs 1 --out night");
    let read = || {
        serde_json::from_slice::<Value>(&std::fs::read(sandbox.path("night/summary.json")).ok()?)
            .ok()
    };
    eventually("a case is on record", || {
        read().filter(|summary| list(summary, "cases").count() > 0)
    });
    assert_has(&sandbox.run("nightly c.toml --resume night", 2).stderr, "in use");
    drop(running);

    let cut = sandbox.json("night/summary.json");
    assert_eq!((&cut["finished"], &cut["green"]), (&false.into(), &false.into()));
    assert_has(&sandbox.read("night/junit.xml"), "has not finished");

    sandbox.run("nightly c.toml --resume night", 0);
    let whole = sandbox.json("night/summary.json");
    assert_eq!(whole["cases"][0], cut["cases"][0], "a finished case was run again");
    let mut numbers: Vec<_> =
        list(&whole, "cases").map(|case| case["number"].as_u64().unwrap()).collect();
    numbers.sort();
    assert_eq!(numbers, (0..9).collect::<Vec<_>>());

    sandbox.write("c.toml", format!("{HEAD}{GREEN}"));
    assert_has(&sandbox.run("nightly c.toml --resume night", 2).stderr, "the file has changed");
}

#[test]
fn two_shards_merge_into_the_same_cases_as_the_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("c.toml", format!("{HEAD}{GREEN}runs = 2\nvary = {{ min-isr = [1, 2, 3] }}"));
    sandbox.run("nightly c.toml --seed 7 --out whole", 0);
    sandbox.run("nightly c.toml --seed 7 --shard 1/2 --out one", 0);
    sandbox.run("nightly c.toml --seed 7 --shard 2/2 --out two", 0);
    sandbox.run("merge one two --out merged", 0);
    let merged = sandbox.json("merged/summary.json");
    assert_eq!(cases(&merged), cases(&sandbox.json("whole/summary.json")));
    assert_eq!(cases(&merged).len(), 7);
    for folder in list(&merged, "cases").filter_map(|case| case["folder"].as_str()) {
        assert!(sandbox.path(&format!("merged/{folder}/report.html")).exists());
    }

    assert_has(&sandbox.run("merge one", 1).stdout, "shard 2 is missing");
    assert_has(&sandbox.run("merge one one", 2).stderr, "the same shard");
    sandbox.run("nightly c.toml --seed 8 --shard 2/2 --out stray", 0);
    assert_has(&sandbox.run("merge one stray", 2).stderr, "different seeds");
}
