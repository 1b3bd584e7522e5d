//! These tests check `floodmark nightly`, which runs a campaign and ends red or green, and
//! `floodmark merge`, which joins the shards of one night.

use std::fs;

use serde_json::{Value, json};

use crate::support::{STEADY, Sandbox, assert_has, eventually, live};

const HEAD: &str = "budget = \"5m\"\nshrink = \"off\"\n";
const GREEN: &str = "[[test]]\nname = \"green\"\nscenarios = [\"textbook-sync\"]\n";
/// This test has one loss by truncation and one by a power loss, and expects neither.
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

/// Returns the cases of one test, in the order in which they ended.
fn cases_of<'a>(summary: &'a Value, test: &str) -> Vec<&'a Value> {
    list(summary, "cases").filter(|case| case["test"] == test).collect()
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
    assert_eq!((kept.len(), fs::read_dir(sandbox.path("night/cases")).unwrap().count()), (2, 2));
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
        serde_json::from_slice::<Value>(&fs::read(sandbox.path("night/summary.json")).ok()?).ok()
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

#[test]
fn settings_that_allow_a_loss_do_not_excuse_a_crash() {
    let sandbox = Sandbox::new();
    let steps = ["produce 3", "power-off n1", "start n1", "produce", "stop n1", "start n1"];
    sandbox.write("s.toml", live(&steps, "nodes = 1\n[expect]\nothers = ['lost-write']"));
    let night = |settings: &str, out: &str, code| {
        let test = format!("[[test]]\nscenarios = ['s.toml']\nsettings = {{ acks = 1{settings} }}");
        sandbox.write("c.toml", format!("{HEAD}{test}"));
        sandbox.run(&format!("nightly c.toml --out {out}"), code).stdout
    };
    assert_has(&night("", "lossy", 0), "allowed: 1 run had a loss that the settings allow");

    // When it is asked to stop, a replica of this build exits as if it had panicked.
    let real = env!("CARGO_BIN_EXE_floodmark");
    let panics = format!(
        "case \"$*\" in *' replica '*) exec 3<&0; '{real}' \"$@\" <&3 &\n\
         trap 'kill $!; wait; exit 101' TERM; wait; exit;; esac"
    );
    sandbox.write_build("panics", &panics, "");
    let said = night(", binary = 'panics'", "crashed", 1);
    assert_has(&said, "node-crash in 1 run");
    assert_has(&said, "allowed: 1 run");
    assert!(!sandbox.read("crashed/junit.xml").contains("lost-"), "the loss is no finding");
}

#[test]
fn a_kind_of_fault_that_is_never_proved_is_no_pass() {
    let sandbox = Sandbox::new();
    // A lone replica has nobody to hand over to.
    let steps = ["produce", "pause n1", "resume n1", "try transfer", "produce"];
    sandbox.write("s.toml", live(&steps, &format!("nodes = 1\n{STEADY}")));
    sandbox.write("c.toml", format!("{HEAD}[[test]]\nname = 'lone'\nscenarios = ['s.toml']"));
    let said = sandbox.run("nightly c.toml --out night", 1).stdout;
    assert_has(&said, "no run of lone proved transfer");
    assert_has(&said, "lone: pause 4 of 4, transfer 0 of");
    let summary = sandbox.json("night/summary.json");
    let top_ups: Vec<_> =
        cases_of(&summary, "lone").iter().map(|it| it["top-up"].clone()).collect();
    assert_eq!(json!(top_ups), json!([null, ["transfer"], ["transfer"], ["transfer"]]));
    assert_has(&sandbox.read("night/junit.xml"), "<error message=\"no run of lone proved");
}

#[test]
fn the_kinds_that_a_short_test_misses_are_topped_up() {
    let sandbox = Sandbox::new();
    let faults = ["kill", "stop", "pause", "partition", "delay", "transfer"];
    let test = format!("[[test]]\nname = 'short'\nfaults = {faults:?}\ntime = '1s'\nruns = 1");
    sandbox.write("c.toml", format!("{HEAD}{test}\nworkload = {{ rate = 100 }}"));
    sandbox.run("nightly c.toml --seed 1 --out night", 0);
    let summary = sandbox.json("night/summary.json");
    assert!(cases_of(&summary, "short")[1]["top-up"].is_array());
    for fault in faults {
        assert!(summary["proofs"]["short"][fault]["proved"].as_u64() > Some(0), "{fault}");
    }
}

#[test]
fn a_slow_target_gets_longer_runs_and_its_own_canary() {
    let sandbox = Sandbox::new();
    let node = "command = ['{{floodmark}}', 'node', 'ROLE', '--data', '{{data}}', '--listen', \
                '{{address}}', '--nodes', 'n1'";
    let target = |more: &str| {
        let controller = node.replace("ROLE", "controller");
        let replica = node.replace("ROLE", "replica");
        let text = format!(
            r#"name = "mine"
            {more}
            announce = '"listening".*"address":"(?<address>[^"]+)"'
            [[controller.process]]
            {controller}, '--set', 'min-isr=1']
            [[replica.process]]
            {replica}, '--set', 'min-isr=1', '--name', 'n1',
            '{{{{for others}}}}--peer={{{{it.name}}}}={{{{it.address}}}}{{{{end}}}}']"#
        );
        sandbox.write("t.toml", text);
    };
    sandbox.write("calm.toml", live(&["produce"], "nodes = 1"));
    sandbox.write("wipe.toml", live(&["produce 3", "wipe all"], "nodes = 1"));
    let test = "[[test]]\ntarget = 't.toml'\nnodes = 1";
    sandbox.write("c.toml", format!("{HEAD}{test}\nscenarios = ['calm.toml']"));

    target("");
    assert_has(&sandbox.run("nightly c.toml", 0).stdout, "warning: mine: no canary ran on it");
    target("canary = 'calm.toml'");
    assert_has(&sandbox.run("nightly c.toml", 1).stdout, "canary-passed");
    target("canary = 'wipe.toml'");
    sandbox.run("nightly c.toml --out night", 0);
    let summary = sandbox.json("night/summary.json");
    let case = |name: &str| list(&summary, "cases").find(|case| case["name"] == name).unwrap();
    assert_eq!(case("canary mine wipe")["verdict"], "invalid");
    assert_eq!(case("test-1 calm")["number"], 1, "a stored night has this number for it");

    target("failover = '4s'");
    sandbox.write("c.toml", format!("{HEAD}{test}\nfaults = ['pause']"));
    let _running = sandbox.spawn("nightly c.toml --jobs 1 --out slow");
    let run = eventually("the random run begins", || {
        fs::read_to_string(sandbox.path("slow/cases/00001-test-1/run.json")).ok()
    });
    assert_has(&run, "--time 30s");
}

#[test]
fn a_red_night_leads_from_each_cause_to_its_case_and_its_entry() {
    let sandbox = Sandbox::new();
    let forks = BUGS.replace("\"last-standing\"", "\"last-standing\", \"kip101-loss\"");
    sandbox.write("c.toml", format!("{HEAD}{forks}"));
    let said = sandbox.run("nightly c.toml --out night", 1).stdout;
    let after = |label: &str| -> Vec<&str> {
        said.lines().filter_map(|line| line.trim().strip_prefix(label)).collect()
    };
    assert_eq!(after("cause = "), ["\"power-loss\"", "\"truncation/own-high-watermark\""]);
    assert_has(&said, "lost-write/truncation/own-high-watermark in 2 runs");
    assert_eq!(after("not shrunk: "), ["the campaign's `shrink` is off, or too short"; 2]);
    assert_eq!(after("test    ")[0], "bugs last-standing");

    let guide = sandbox.run("check night", 2).stderr;
    assert_eq!(after("case    ").len(), 2);
    for case in after("case    ") {
        assert_has(&guide, &format!("floodmark check {case}"));
        assert_has(&said, &format!("floodmark shrink {case} --kind lost-write"));
        sandbox.run(&format!("check {case}"), 1);
    }
    let pruned = sandbox.run("check night/cases/00000-canary-double-failover", 2).stderr;
    assert_has(&pruned, "floodmark replay night/cases/00000");

    let entries = said.split("add to the campaign:\n").skip(1);
    let entries: Vec<_> = entries.flat_map(|rest| rest.lines().take(5)).collect();
    sandbox.write("c.toml", format!("{HEAD}{forks}{}", entries.join("\n")));
    let said = sandbox.run("nightly c.toml", 0).stdout;
    assert_eq!((said.matches("known: ").count(), said.matches("warning").count()), (2, 0));
}

#[test]
fn an_entry_that_covers_nothing_is_named() {
    let sandbox = Sandbox::new();
    let entries = ["lost-write", "phantom"].map(|signature| known(signature, "2999-01-01"));
    sandbox.write("c.toml", format!("{HEAD}{BUGS}{}", entries.concat()));
    let ran = sandbox.run("nightly c.toml --out night", 1);
    assert_has(&ran.stderr, "\"lost-write\" can match nothing: each lost-write has a cause");
    assert_has(&ran.stdout, "\"phantom\" matched nothing");
    assert_eq!(sandbox.json("night/summary.json")["counts"]["findings"], 2);
}

#[test]
fn an_unfinished_night_carries_the_trend_on() {
    let sandbox = Sandbox::new();
    sandbox.write("c.toml", format!("{HEAD}{BUGS}"));
    sandbox.run("nightly c.toml --out first", 1);

    sandbox.write("long.toml", live(&["sleep 1m"], "nodes = 1"));
    sandbox.write("c.toml", format!("{HEAD}[[test]]\nscenarios = ['long.toml']"));
    let running = sandbox.spawn("nightly c.toml --out cut");
    eventually("it has a summary", || sandbox.path("cut/summary.json").exists().then_some(()));
    drop(running);
    assert_eq!(sandbox.json("cut/summary.json")["gone"], json!([]));

    sandbox.write("c.toml", format!("{HEAD}{BUGS}"));
    sandbox.run("nightly c.toml --previous cut --out third", 1);
    let third = sandbox.json("third/summary.json");
    assert_eq!(list(&third, "earlier").count(), 2);
    assert_eq!(list(&third, "causes").filter(|cause| cause["new"] == false).count(), 2);
}

#[test]
fn a_resumed_night_repeats_the_runs_that_the_machine_failed() {
    let sandbox = Sandbox::new();
    let full = "echo 'No space left on device' >&2; exit 4";
    sandbox.write_build("node", full, "");
    sandbox.write("c.toml", format!("{HEAD}{GREEN}runs = 2\nsettings = {{ binary = 'node' }}"));
    assert_has(&sandbox.run("nightly c.toml --out night", 4).stdout, "No space left");

    sandbox.write_build("node", "", "");
    assert_has(&sandbox.run("nightly c.toml --resume night", 0).stdout, "had failed in 2 runs");
    assert_eq!(sandbox.json("night/summary.json")["counts"]["as-expected"], 3);
}

#[test]
fn a_chancy_failure_must_show_once_in_its_runs() {
    let sandbox = Sandbox::new();
    // This build syncs its writes, except in the run with seed 1.
    let choose =
        "sync=true; grep -qs '\"seed\": 1,' \"$NIGHT\"/cases/00001-*/run.json && sync=false";
    let night = |once_in: u32, out: &str, code| {
        let place = format!("NIGHT='{}'", sandbox.path(out).display());
        sandbox.write_build("chancy", &format!("{place}\n{choose}"), "--set fsync=$sync");
        let expect = format!("nodes = 1\n[expect]\nothers = ['lost-write']\nonce-in = {once_in}");
        sandbox.write("s.toml", live(&["produce 3", "power-off all"], &expect));
        let test = "[[test]]\nname = 't'\nscenarios = ['s.toml']\nsettings = { binary = 'chancy' }";
        sandbox.write("c.toml", format!("{HEAD}{test}"));
        let seed = if code == 0 { 0 } else { 1 };
        let said = sandbox.run(&format!("nightly c.toml --seed {seed} --out {out}"), code).stdout;
        (said, cases_of(&sandbox.json(&format!("{out}/summary.json")), "t")[0]["tries"].clone())
    };
    assert_eq!(night(5, "hit", 0).1, 2);
    let (said, tries) = night(3, "missed", 1);
    assert_has(&said, "Expected lost-write at least once in 3 runs; got valid");
    assert_eq!(tries, 3);
}
