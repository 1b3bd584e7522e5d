//! These tests check that the runs, campaigns and other files stored in `tests/fixtures` can still
//! be opened, and that files in a newer format are refused.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_has};

fn fixtures() -> Sandbox {
    Sandbox::with_fixtures("format-1")
}

/// Asserts that `now` has all that `then` has. `now` may have more fields, and may word a finding
/// differently.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, field) in fields {
                let path = format!("{path}.{name}");
                let kept = now.get(name).unwrap_or_else(|| panic!("{path} is gone"));
                if ["summary", "text"].contains(&name.as_str()) {
                    assert!(kept.is_string(), "{path} is {kept}");
                } else if name == "story" {
                    // A story may have lines that the stored one lacks, such as a fault's own line.
                    let is_old = |it: &&Value| {
                        field.as_array().unwrap().iter().any(|old| old["event"] == it["event"])
                    };
                    let lines = kept.as_array().unwrap().iter().filter(is_old).cloned();
                    assert_keeps(&lines.collect(), field, &path);
                } else {
                    assert_keeps(kept, field, &path);
                }
            }
        }
        (Value::Array(kept), Value::Array(items)) if kept.len() == items.len() => {
            for (index, (kept, item)) in kept.iter().zip(items).enumerate() {
                assert_keeps(kept, item, &format!("{path}[{index}]"));
            }
        }
        // A reader of JSON may round a fraction's last digit.
        (Value::Number(now), Value::Number(then)) if then.is_f64() => {
            assert!((now.as_f64().unwrap() - then.as_f64().unwrap()).abs() < 1e-9, "{path}");
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

/// Replays a run into `again`, asserts that it was the same test, and returns the exit code.
fn replay(sandbox: &Sandbox, run: &str) -> i32 {
    let ran = sandbox.spawn(&format!("replay {run} --out again")).wait();
    assert!(matches!(ran.code, Some(0 | 1)), "{ran:?}");
    let [now, then] = ["again", run].map(|folder| sandbox.json(&format!("{folder}/run.json")));
    for field in ["target", "hosts", "nodes", "settings", "workload"] {
        assert_keeps(&now[field], &then[field], field);
    }
    let steps = |folder: &str| {
        let scenario: toml::Table =
            sandbox.read(&format!("{folder}/scenario.toml")).parse().unwrap();
        scenario["steps"].clone()
    };
    assert_eq!(steps("again"), steps(run));
    ran.code.unwrap()
}

/// Returns a night's cases, sorted by number.
fn cases(night: &Value) -> Vec<Value> {
    let mut cases = night["cases"].as_array().unwrap().clone();
    cases.sort_by_key(|case| case["number"].as_u64());
    cases
}

#[test]
fn every_old_history_gets_its_stored_result_and_is_drawn() {
    let sandbox = fixtures();
    for (run, code, shown) in [
        ("run", 1, "its own high watermark"),
        ("whole/lockstep-valid", 0, "evict n"),
        ("whole/random-valid", 0, "power-off "),
        ("whole/random-power-loss", 1, "power-off "),
        ("whole/random-wiped-disk", 1, "wipe "),
        ("whole/night/cases/00003-unsafe-lockstep", 1, "kill n2"),
        ("whole/disk-faults", 0, "refused its disk"),
        ("whole/kafka-transactions", 0, "drop-reply"),
        ("whole/kafka-late-end-txn", 1, "late-request/EndTxn"),
        ("whole/audit/failures/one-killed", 0, "kill leader"),
        ("whole/audit/failures/last-in-sync-power-loss", 1, "power-off "),
    ] {
        let mut then = sandbox.json(&format!("{run}/result.json"));
        let unproved =
            [("whole/random-power-loss", "kill and wipe"), ("whole/random-wiped-disk", "kill")];
        if let Some((_, kinds)) = unproved.iter().find(|(name, _)| *name == run) {
            then["warnings"] =
                [format!("asked for and never proved, so not tested: {kinds}")].into();
        }
        let checked = sandbox.run(&format!("check {run} --json"), code);
        let now: Value = serde_json::from_str(&checked.stdout).unwrap();
        assert_keeps(&now, &then, run);
        assert_eq!((&now["counts"], &now["allowed"]), (&then["counts"], &then["allowed"]));

        sandbox.run(&format!("report {run}"), 0);
        assert_has(&sandbox.read(&format!("{run}/report.html")), shown);
    }
}

#[test]
fn old_lockstep_runs_are_replayed_to_the_same_end() {
    // The night has pruned its canary's history.
    for (run, code) in
        [("run", 1), ("whole/lockstep-valid", 0), ("whole/night/cases/00000-canary-lockstep", 1)]
    {
        let sandbox = fixtures();
        assert_eq!(replay(&sandbox, run), code);
        let [now, then] = ["again", run].map(|run| sandbox.json(&format!("{run}/result.json")));
        assert_eq!(now["counts"], then["counts"]);
        let rule = |result: &Value| result["anomalies"][0]["cause"]["rule"].clone();
        assert_eq!(rule(&now), rule(&then));
        assert_eq!(now["stats"]["faults"], then["stats"]["faults"]);
    }
}

#[test]
fn old_random_runs_are_replayed() {
    assert_eq!(replay(&fixtures(), "whole/random-valid"), 0);
    // Whether the loss shows again depends on timing.
    replay(&fixtures(), "whole/random-wiped-disk");
}

#[test]
fn whole_shards_are_merged_into_the_stored_night() {
    let sandbox = fixtures();
    sandbox.run("merge whole/shard-1 whole/shard-2 --out night", 0);
    let then = sandbox.json("whole/night/summary.json");
    let mut now = sandbox.json("night/summary.json");
    now["version"] = then["version"].clone();
    assert_keeps(&now, &then, "summary");
    for case in cases(&then) {
        let result = format!("night/{}/result.json", case["folder"].as_str().unwrap());
        assert_eq!(sandbox.read(&result), sandbox.read(&format!("whole/{result}")));
    }
    sandbox.run("check night/cases/00003-unsafe-lockstep", 1);

    sandbox.run("merge whole/shard-1 whole/shard-2 --previous whole/night --out next", 0);
    assert_keeps(
        &sandbox.json("next/summary.json")["earlier"][0]["counts"],
        &then["counts"],
        "counts",
    );
}

#[test]
fn a_night_that_was_killed_amid_a_run_is_resumed() {
    let sandbox = fixtures();
    let then = sandbox.json("whole/night-killed/summary.json");
    sandbox.run("check whole/night-killed/cases/00001-safe-lockstep-kip279", 3);
    sandbox.run("nightly campaign.toml --resume whole/night-killed", 0);

    let now = sandbox.json("whole/night-killed/summary.json");
    assert_keeps(&now["cases"][0], &then["cases"][0], "the case that had finished");
    let outline = |night: &Value| -> Vec<Value> {
        let line = |case: &Value| json!([case["name"], case["seed"], case["status"]]);
        cases(night).iter().map(line).collect()
    };
    assert_eq!(outline(&now), outline(&sandbox.json("whole/night/summary.json")));
}

#[test]
fn old_shards_are_merged_and_carry_the_trend_on() {
    let sandbox = fixtures();
    sandbox.run("merge shard-1 shard-2 --out night", 0);
    let night = sandbox.json("night/summary.json");
    assert_eq!(night["cases"].as_array().unwrap().len(), 4);
    assert_eq!(
        (&night["counts"]["as-expected"], &night["counts"]["known"]),
        (&3.into(), &1.into())
    );

    sandbox.run("nightly campaign.toml --previous night --out next", 0);
    let next = sandbox.json("next/summary.json");
    assert_eq!(next["counts"], night["counts"]);
    assert_eq!(next["earlier"][0]["counts"], night["counts"]);
}

#[test]
fn an_old_night_is_resumed() {
    let sandbox = fixtures();
    let mut night = sandbox.json("shard-1/summary.json");
    let undone = night["cases"].as_array_mut().unwrap().pop().unwrap();
    sandbox.write("shard-1/summary.json", night.to_string());
    sandbox.run("nightly campaign.toml --resume shard-1", 0);
    let cases = &sandbox.json("shard-1/summary.json")["cases"];
    assert_eq!(cases[0], night["cases"][0]);
    for field in ["number", "name", "seed", "status"] {
        assert_eq!(cases[1][field], undone[field]);
    }
}

#[test]
fn an_old_target_file_runs_an_old_scenario() {
    let sandbox = fixtures();
    sandbox.run("run --target target.toml --scenario live.toml --out out", 0);
    let run = sandbox.json("out/run.json");
    assert_eq!((&run["target-version"], &run["workload"]["clients"]), (&"1.2".into(), &2.into()));
    assert_eq!(sandbox.read("out/nodes/n1/data/note.txt"), "n1 is first");
}

#[test]
fn an_old_audit_leads_to_its_rows() {
    let sandbox = fixtures();
    let row = "whole/audit/failures/last-in-sync-power-loss";
    assert_has(&sandbox.run("check whole/audit", 2).stderr, &format!("check {row}  # lost"));
    assert_eq!(replay(&sandbox, "whole/audit/failures/one-killed"), 0);
}

#[test]
#[cfg(feature = "kafka")]
#[ignore = "needs Kafka 4.4, Java 17, netns hosts, FUSE and libfaketime"]
fn old_runs_on_netns_hosts_are_replayed() {
    for (run, code) in [("disk-faults", 0), ("kafka-transactions", 0), ("kafka-late-end-txn", 1)] {
        assert_eq!(replay(&fixtures(), &format!("whole/{run}")), code, "{run}");
    }
}

#[test]
fn an_old_client_file_starts_its_program() {
    let said = fixtures().run("run --target client-target.toml --nodes 1", 4).stderr;
    assert_has(&said, "/stored-client was told {");
    assert_has(&said, r#""properties":{"flavour":"plain"}"#);
}

/// floodmark tries to connect only after it has read the whole file, so that error shows that it
/// did.
#[test]
#[cfg(feature = "kafka")]
fn an_old_attach_file_is_read() {
    assert_has(
        &fixtures().run("run --attach attach.toml", 2).stderr,
        "cannot attach to 127.0.0.1:1",
    );
}

#[test]
fn a_newer_format_is_refused_whatever_its_shape() {
    let toml = "format = 2\nsteps = 1\nnovelty = true\n";
    let json = r#"{"format": 2, "target": {}, "cases": 1}"#;
    let history =
        r#"{"type":"info","process":"observer","f":"run-start","value":{"format":2,"nodes":3}}"#;
    for (file, newer, command) in [
        ("live.toml", toml, "run --scenario live.toml"),
        ("target.toml", toml, "run --target target.toml"),
        ("campaign.toml", toml, "nightly campaign.toml"),
        ("run/scenario.toml", toml, "replay run"),
        ("run/run.json", json, "replay run"),
        ("run/run.json", json, "shrink run"),
        ("run/history.jsonl", history, "check run"),
        ("run/history.jsonl", history, "report run"),
        ("shard-1/summary.json", json, "merge shard-1 shard-2"),
        ("shard-1/summary.json", json, "nightly campaign.toml --resume shard-1"),
        ("shard-1/summary.json", json, "nightly campaign.toml --previous shard-1"),
    ] {
        let sandbox = fixtures();
        sandbox.write(file, format!("{newer}\n"));
        let message = sandbox.run(command, 2).stderr;
        assert_has(&message, file);
        assert_has(&message, "format 2, and this floodmark reads up to 1");
        assert_eq!(sandbox.read(file), format!("{newer}\n"));
        assert!(!sandbox.path("runs").exists(), "{command} made a folder");
    }
}
