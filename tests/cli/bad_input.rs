//! These tests check that a mistake in a flag, a scenario or a campaign exits with code 2 before
//! anything starts, and that the message says what to change.

use crate::support::{Sandbox, assert_has, live};

const TARGET: &str = "name = 'mine'\nannounce = '(?<address>never)'\nsettings = { sync = false }
[[replica.process]]\ncommand = ['{{floodmark}}']";

#[test]
fn a_bad_flag_or_setting_is_named() {
    let sandbox = Sandbox::new();
    for (arguments, advice) in [
        ("run --strategy kip59", "kip595"),
        ("run --set acks=2", "all"),
        ("run --set min-irs=2", "min-isr"),
        ("run --set acks", "KEY=VALUE"),
        ("run --nodes 8", "1..=7"),
        ("run --time 10", "like 30s"),
        ("run --time 9999h", "at most"),
        ("run --faults kill,partiton", "partition"),
        ("run --clients 0", "1..=1000"),
        ("run --scenario double-fialover", "did you mean `double-failover`?"),
        ("run --scenario missing.toml", "cannot read missing.toml"),
        ("run --scenario double-failover --nodes 2", "no node `n3`"),
        ("run --scenario double-failover --time 1s", "drop --faults and --time"),
        ("compare --set fsync=perhaps", "true"),
        ("check missing.jsonl", "missing.jsonl"),
        ("check --allow duplicates x", "did you mean `duplicate`?"),
        ("rnu", "did you mean `run`?"),
        ("comapre", "compare"),
        ("run --stratgy own-hw", "--strategy"),
        ("run --target bultin", "did you mean `builtin`?"),
        ("nightly smok", "did you mean `smoke`?"),
        ("nightly smoke.toml", "the built-in campaign `smoke`?"),
        ("run --scenario double-failover.toml", "the built-in scenario `double-failover`?"),
        ("run --clients -1", "-1 is not in 1..=1000"),
        ("run --time 18446744073709551615s1000ms", "like 30s"),
        ("run --set lag-limit=18446744073709551615s1000ms", "from 20ms to 3600s"),
    ] {
        assert_has(&sandbox.run(arguments, 2).stderr, advice);
        assert!(!sandbox.path("runs").exists(), "{arguments} made a folder");
    }
}

#[test]
fn a_bad_scenario_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    for (rest, line, advice) in [
        ("steps = [\n\"produce\",\n\"kil n1\"]", 4, "did you mean `kill`?"),
        ("steps = []\nnode = 3", 3, "unknown field `node`"),
        ("steps = []\nnodes = '3'", 3, "expected a small whole number"),
        ("steps = []\ntarget = 'kafak'", 3, "did you mean `kafka`?"),
        ("steps = []\ntarget = 'redis'", 3, "give that target's file with --target"),
        ("steps = []\nnodes = 0", 3, "from 1 to 7"),
        ("steps = []\n[settings]\nmin_isr = 1", 4, "min-isr"),
        ("steps = []\n[workload]\nbatch = 0", 4, "from 1 to 1000"),
        ("steps = []\n[expect]\nownhw = []", 4, "did you mean `own-hw`?"),
        ("steps = []\n[expect]\nown-hw = [\"lost-writes\"]", 4, "lost-write"),
        ("steps = []\n[workload]\nclients = 2", 1, "drop [workload]"),
        ("format = 2\nsteps = []\nnovelty = 1", 2, "upgrade"),
        ("steps = [\u{201c}produce\u{201d}]", 2, "straight quotes"),
        ("steps\u{a0}= []", 2, "no-break space"),
    ] {
        sandbox.write("bad.toml", format!("mode = \"lockstep\"\n{rest}\n"));
        let message = sandbox.run("run --scenario bad.toml", 2).stderr;
        assert_has(&message, &format!("bad.toml:{line}:"));
        assert_has(&message, advice);
        assert!(!sandbox.path("runs").exists());
    }
}

#[test]
fn a_bad_campaign_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("t.toml", TARGET);
    let known = "[[known]]\nreason = 'x'\nexpires = 2030-01-01\nsignature =";
    for (rest, line, advice) in [
        ("rusn = 1", 3, "unknown field `rusn`"),
        ("faults = ['kil']", 3, "kill"),
        ("time = '10'", 3, "like 30s"),
        ("scenarios = ['double-fialover']", 3, "double-failover"),
        ("[[known]]\nsignature = 'x'\nreason = 'y'\nexpires = 'soon'", 6, "YYYY-MM-DD"),
        ("[[known]]\nsignature = 'x'\nreason = 'y'", 3, "missing field `expires`"),
        ("runs = 0", 3, "from 1 to 100000 runs"),
        ("runs = 100001", 3, "from 1 to 100000 runs"),
        ("nodes = -1", 3, "from 1 to 7 nodes"),
        ("[test.settings]\nfsync = true\nack = 1", 5, "did you mean `acks`?"),
        ("[test.vary]\nacks = [1, 2]", 4, "acks cannot be `2`"),
        ("scenarios = []", 2, "`scenarios` is empty"),
        ("target = 't.toml'\nscenarios = ['all']", 4, "no built-in scenario is for mine"),
        (&format!("{known} 'lost-writ'"), 6, "did you mean `lost-write`?"),
        (&format!("{known} 'lost-write/power-los'"), 6, "no cause `power-los`"),
    ] {
        sandbox.write("bad.toml", format!("budget = '1m'\n[[test]]\n{rest}\n"));
        let message = sandbox.run("nightly bad.toml", 2).stderr;
        assert_has(&message, &format!("bad.toml:{line}:"));
        assert_has(&message, advice);
        assert!(!sandbox.path("runs").exists());
    }
    sandbox.write("empty.toml", "budget = '1m'");
    let message = sandbox.run("nightly empty.toml", 2).stderr;
    assert_has(&message, "empty.toml:1: the campaign has no [[test]]");
}

#[test]
fn a_bad_live_scenario_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("t.toml", TARGET);
    let when = "[[expect.when]]\ntarget = 'mine'\nsettings = { snyc = true }\nkinds = []";
    for (text, line, advice) in [
        (live(&["produce"], when), 5, "did you mean `sync`?"),
        (live(&["sleep 18446744073709551615s1000ms"], ""), 2, "is not a duration"),
        (live(&["sleep 2h"], ""), 2, "the limit is 1h"),
    ] {
        sandbox.write("bad.toml", text);
        let message = sandbox.run("run --target t.toml --scenario bad.toml", 2).stderr;
        assert_has(&message, &format!("bad.toml:{line}:"));
        assert_has(&message, advice);
    }
}

#[test]
fn a_shell_completes_commands_but_not_hidden_ones() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = sandbox.run(&format!("completions {shell}"), 0).stdout;
        assert_has(&script, "nightly");
        assert_has(&script, "strategy");
        assert!(!script.contains("supervise"));
    }
}

#[test]
fn a_used_folder_is_never_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.run("run --scenario textbook-sync --out mine", 0);
    let history = sandbox.read("mine/history.jsonl");
    for command in ["run --scenario textbook-sync", "compare"] {
        assert_has(&sandbox.run(&format!("{command} --out mine"), 2).stderr, "already in use");
    }
    sandbox.run("report mine --out mine/history.jsonl", 2);
    assert_eq!(sandbox.read("mine/history.jsonl"), history);
}

#[test]
fn a_scenario_may_be_saved_as_windows_saves_it() {
    let sandbox = Sandbox::new();
    let text =
        "\u{feff}title = \"Café\"\r\nmode = \"lockstep\"\r\nsteps = [\"produce\", \"settle\"]\r\n";
    sandbox.write("utf8.toml", text);
    sandbox.write("utf16.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    for name in ["utf8", "utf16"] {
        sandbox.run(&format!("run --scenario {name}.toml --out {name}"), 0);
        assert_eq!(sandbox.history(name)[0]["value"]["title"], "Café");
    }
}

#[test]
fn a_build_without_a_client_says_how_to_get_it() {
    let targets = [("kafka", cfg!(feature = "kafka")), ("nats", cfg!(feature = "nats"))];
    for (target, _) in targets.into_iter().filter(|(_, is_built)| !is_built) {
        let ran = Sandbox::new().run(&format!("run --target {target}"), 2);
        assert_has(&ran.stderr, &format!("--features {target}"));
    }
}

#[test]
fn letter_case_changes_no_word_of_a_scenario() {
    let sandbox = Sandbox::new();
    let settings = "[settings]\nstrategy = 'OWN-HW'\nfsync = 'True'";
    for (mode, steps) in
        [("LOCKSTEP", "'PRODUCE', 'Settle', 'Kill N3'"), ("Live", "'Produce', 'TRY Kill FOLLOWER'")]
    {
        sandbox.write("s.toml", format!("mode = '{mode}'\nsteps = [{steps}]\n{settings}"));
        sandbox.run(&format!("run --scenario s.toml --out {mode}"), 0);
        let settings = &sandbox.json(&format!("{mode}/run.json"))["settings"];
        assert_eq!([&settings["strategy"], &settings["fsync"]], ["own-hw", "true"]);
        assert_eq!(sandbox.events(mode, "kill").len(), 1);
    }
}

#[test]
fn the_sleeps_of_a_scenario_have_a_limit_between_them() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", crate::support::live(&["sleep 1h"; 25], ""));
    let ran = sandbox.run("run --scenario s.toml", 2);
    assert_has(&ran.stderr, "step 25: with this, the sleeps add up to more than");
}
