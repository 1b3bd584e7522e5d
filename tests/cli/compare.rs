//! These tests check `floodmark compare`, which runs the same tests under several strategies,
//! settings or builds and holds each verdict to what was expected.

use serde_json::json;

use crate::support::{STEADY, Sandbox, assert_has, live};

#[test]
fn a_surprise_either_way_fails_the_comparison() {
    let sandbox = Sandbox::new();
    let (steps, _) =
        include_str!("../../scenarios/double-failover.toml").split_once("[expect]").unwrap();
    let expect = "[expect]\nkip595 = [\"lost-write\"]\n\
                  leader-hw = [\"lost-write\", \"!inconsistent-offsets\"]";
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
    sandbox.write("dark.toml", live(&["produce 3", "power-off all"], "nodes = 1"));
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
    sandbox.run(
        "compare --scenario textbook-epoch --scenario textbook-divergence \
         --strategy own-hw,kip595 --out out",
        0,
    );
    let summary = sandbox.json("out/summary.json");
    let cut = |cell: &serde_json::Value| {
        ["records-truncated", "records-fetched-again"]
            .map(|name| cell["measures"][name].as_f64().unwrap())
    };
    // In the first scenario, the new leader has the old one's two uncommitted records. In the
    // second it does not.
    let cells: Vec<_> = summary["cells"].as_array().unwrap().iter().map(cut).collect();
    assert_eq!(cells, [[2.0, 2.0], [0.0, 0.0], [2.0, 0.0], [2.0, 0.0]]);
}

#[test]
fn two_builds_can_be_compared() {
    let sandbox = Sandbox::new();
    // This build has a bug: whatever it is told, its followers truncate to their high watermark.
    sandbox.write_build("bad", "", "--set strategy=own-hw");
    sandbox.write_build("good", "", "");
    let ran = sandbox.run("compare --scenario double-failover --vary binary=good,bad", 1);
    assert_has(&ran.stdout, "! double-failover/binary-bad: expected valid; got invalid");
    assert_has(&ran.stdout, "1 of 2 runs");
    assert_has(&sandbox.run("compare --vary binary=good,missing", 2).stderr, "binary=missing");
}

#[test]
fn random_runs_pass_only_once_they_have_proved_every_kind_of_fault() {
    let sandbox = Sandbox::new();
    // A lone replica has nobody to hand over to.
    let flags = "--nodes 1 --strategy kip595 --time 1s --seed 1";
    let ran = sandbox.run(&format!("compare {flags} --faults pause,transfer --out no"), 3);
    assert_has(&ran.stdout, "! random with kip595: no run proved transfer");
    let summary = sandbox.json("no/summary.json");
    assert_eq!(summary["as-expected"], false);
    assert_eq!(summary["cells"][0]["unproved"], json!(["transfer"]));
    assert_eq!(summary["cells"][0]["measures"]["runs"], 1);
    assert_has(&sandbox.read("no/junit.xml"), r#"<error message="no run proved transfer">"#);
    assert_has(&sandbox.read("no/index.html"), "No pass");
    assert_eq!(sandbox.json("no/random/kip595/top-up-1/run.json")["faults"], json!(["transfer"]));
}

#[test]
fn a_pass_says_which_faults_it_proved_and_which_it_did_not() {
    let sandbox = Sandbox::new();
    let steps = ["produce", "pause n1", "resume n1", "try transfer", "produce"];
    sandbox.write("s.toml", live(&steps, &format!("nodes = 1\n{STEADY}")));
    let ran = sandbox.run("compare --scenario s.toml --strategy kip595 --runs 2 --out out", 0);
    assert_has(&ran.stdout, "pause          2 of 2");
    assert_has(&sandbox.read("out/summary.md"), "| pause | 2 of 2 |");
    let summary = sandbox.json("out/summary.json");
    assert_eq!(summary["warnings"], json!(["s with kip595: no run proved transfer"]));
    assert_eq!(
        summary["cells"][0]["faults-by-kind"]["pause"],
        json!({"tried": 2, "proved": 2, "tested": 2})
    );
}

#[test]
fn a_chancy_failure_must_show_once_in_its_runs() {
    let sandbox = Sandbox::new();
    // This build syncs its writes, except in a variant's second run.
    let choose = "case \"$*\" in */2/nodes/*) sync=false;; *) sync=true;; esac";
    sandbox.write_build("chancy", choose, "--set fsync=$sync");
    let compare = |expect: &str, flags: &str, code| {
        let rest = format!("nodes = 1\n[expect]\n{expect}");
        sandbox.write("s.toml", live(&["produce 3", "power-off all"], &rest));
        sandbox.run(&format!("compare --scenario s.toml --strategy kip595 {flags}"), code)
    };

    let ran = compare("others = ['lost-write']\nonce-in = 3", "--set binary=chancy", 0);
    assert_has(&ran.stdout, "1 of 3");
    compare("others = ['lost-write']", "--set binary=chancy --runs 2", 1);
    let ran = compare("others = ['duplicate']\nonce-in = 2", "", 1);
    assert_has(&ran.stdout, "expected duplicate, at least once in 2 runs; got invalid");
    compare("others = ['promised']", "", 0);

    let ran = compare("others = ['lost-write']\nonce-in = 3", "--runs 2", 2);
    assert_has(&ran.stderr, "give --runs 3 or more");
    assert_has(&compare("once-in = 3", "", 2).stderr, "s.toml:5: `once-in` needs an anomaly");
    assert_has(&compare("others = ['promised', 'G1a']", "", 2).stderr, "stands alone");
}

#[test]
fn a_misspelt_target_in_an_expectation_gets_one_warning() {
    let sandbox = Sandbox::new();
    let when = |name| format!("[[expect.when]]\ntarget = '{name}'\nkinds = ['lost-write']\n");
    let cases = ["biultin", "kafka", "redis"].map(when).concat();
    sandbox.write("s.toml", format!("mode = 'lockstep'\nsteps = ['produce']\n{cases}"));
    let warnings = sandbox.run("compare --scenario s.toml --strategy kip279,kip595", 0).stderr;
    assert_has(&warnings, "warning: s.toml:4: this case covers nothing");
    assert_has(&warnings, "`biultin`; did you mean `builtin`?");
    assert_has(&warnings, "`redis`; it needs a target file");
    assert_eq!(warnings.matches("warning").count(), 2, "{warnings}");
}
