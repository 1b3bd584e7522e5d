//! These tests check that floodmark names the right cause for each loss and divergence. The
//! expected causes were worked out from the scenarios' steps.

use serde_json::Value;

use crate::support::{Sandbox, assert_has, live};

const STRATEGIES: [&str; 6] = ["own-hw", "leader-hw", "epoch-start", "kip101", "kip279", "kip595"];

/// Returns the cause's signature for a scenario's losses, and the words of its summary that name
/// the replica at fault.
fn loss(scenario: &str, strategy: &str) -> (&'static str, &'static str) {
    let cut = match strategy {
        "own-hw" => "truncation/own-high-watermark",
        "leader-hw" => "truncation/leader-high-watermark",
        "epoch-start" => "truncation/epoch-start",
        "kip101" => "truncation/fallback-high-watermark",
        _ => "no truncation is unsafe",
    };
    match scenario {
        // n2 never fetches the last record before it is elected.
        "acks1-failover" | "kip101-divergence-acks1" => ("unreplicated", "next leader, n2,"),
        // The replica holds the record, reconciles, and is elected before it fetches.
        "double-failover" | "textbook-loss" => (cut, "n3 truncated"),
        "kip101-fallback" | "kip101-loss" | "same-epoch-restart" => (cut, "n2 truncated"),
        "isr-of-one" | "kip279-unclean" => ("unclean-election", "chose n2"),
        "textbook-unclean" | "unclean-election" => ("unclean-election", "chose n3"),
        // The other replicas' truncations only follow the leader that lost its tail.
        "kip101-divergence" => ("power-loss", "from n2"),
        "last-standing" | "last-standing-elr-two-crashes" => ("power-loss", "from n1"),
        // A replica rejoins with a record that only it ever had, and is then elected.
        "kip279-stale-leader" => ("missed-truncation", "n2 kept a stray record of epoch 1"),
        "missed-election-loss" => ("missed-truncation", "n1 kept a stray record of epoch 0"),
        _ => panic!("{scenario} loses nothing"),
    }
}

/// Returns the cause's signature and words for a scenario's divergence. In every divergence, a
/// former leader comes back with a record that its successor replaced.
fn fork(scenario: &str) -> (&'static str, &'static str) {
    let keeper = match scenario {
        "kip279-failover" | "kip279-stale-leader" | "kip279-transfer" => {
            "n2 kept a stray record of epoch 1"
        }
        _ => "n1 kept a stray record of epoch 0",
    };
    ("missed-truncation", keeper)
}

fn signature(cause: &Value) -> String {
    let parts = [&cause["kind"], &cause["rule"]];
    parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join("/")
}

fn story(cause: &Value) -> Vec<&str> {
    cause["story"].as_array().unwrap().iter().map(|beat| beat["text"].as_str().unwrap()).collect()
}

#[test]
fn every_built_in_scenario_meets_its_expectations_for_the_right_cause() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("compare --scenario all --out all", 0);
    assert_has(&ran.stdout, "all/index.html");
    assert_has(&sandbox.read("all/index.html"), "double-failover/own-hw/report.html");
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let paths = files.map(|file| file.unwrap().path());
    // For the built-in log, `all` is the lockstep scenarios.
    let scenarios: Vec<String> = paths
        .filter(|path| std::fs::read_to_string(path).unwrap().contains("mode = \"lockstep\""))
        .map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned())
        .collect();
    let summary = sandbox.json("all/summary.json");
    assert_eq!(summary["cases"].as_array().unwrap().len(), scenarios.len() * STRATEGIES.len());

    for (scenario, strategy) in scenarios.iter().flat_map(|name| STRATEGIES.map(|s| (name, s))) {
        let result = sandbox.json(&format!("all/{scenario}/{strategy}/result.json"));
        let mut explained = 0;
        for anomaly in result["anomalies"].as_array().unwrap() {
            let cause = &anomaly["cause"];
            let context = format!("{scenario}, {strategy}: {anomaly:#}");
            let (expected, culprit) = match anomaly["kind"].as_str().unwrap() {
                "lost-write" | "lost-read" | "inconsistent-offsets" => loss(scenario, strategy),
                "replica-divergence" => fork(scenario),
                _ => continue,
            };
            assert_eq!(signature(cause), expected, "{context}");
            assert!(cause["summary"].as_str().unwrap().contains(culprit), "{context}");
            assert!((3..=10).contains(&story(cause).len()), "{context}");
            explained += 1;
        }
        assert_eq!(explained > 0, result["verdict"] == "invalid", "{scenario}, {strategy}");
    }

    assert_eq!(crate::stories::check_runs(&sandbox.path("all")).len(), 5);

    let result = sandbox.json("all/double-failover/own-hw/result.json");
    let told = [
        "n1 acknowledged it in epoch 0; n2 and n3 held it, with HW 0",
        "n1 killed",
        "n2 elected (epoch 1)",
        "n3 truncated 1 -> 0, to its own high watermark",
        "n2 killed",
        "n3 elected (epoch 2) without it",
    ];
    assert_eq!(story(&result["anomalies"][0]["cause"]), told);
    let terminal = sandbox.run("check all/double-failover/own-hw", 1).stdout;
    assert_has(&terminal, "1 acknowledged record lost: value 1 at offset 0");
    for line in told {
        assert_has(&terminal, line);
    }
    assert_has(&sandbox.read("all/double-failover/own-hw/report.html"), told[5]);
}

#[test]
fn a_live_leader_that_is_cut_off_acknowledges_what_no_follower_has() {
    let sandbox = Sandbox::new();
    // Until the new leader hears of the election it still follows n1, and a plain heal would let it
    // fetch.
    let steps =
        ["produce", "partition n1 | rest", "produce", "await election", "kill n1", "heal reset"];
    sandbox.write("cut.toml", live(&steps, ""));
    sandbox.run("run --scenario cut.toml --set acks=1 --out one", 1);

    let cause = &sandbox.json("one/result.json")["anomalies"][0]["cause"];
    // On a busy machine the election may come before the acknowledgement.
    assert!(["unreplicated", "deposed-leader"].contains(&signature(cause).as_str()), "{cause:#}");
    assert_has(&story(cause).join("\n"), "acknowledged it in epoch");
    assert_has(&story(cause).join("\n"), "without it");
    assert_has(&story(cause).join("\n"), "links of n1 with controller, n2 and n3 cut");
}

#[test]
fn a_history_of_clients_alone_has_no_known_cause() {
    let sandbox = Sandbox::new();
    let events = r#"
        {"type":"invoke","process":0,"f":"send","value":[["send",0,41]]}
        {"type":"ok","process":0,"f":"send","value":[["send",0,[7,41]]]}
        {"type":"info","process":"nemesis","f":"start-partition","value":"majority"}
        {"type":"invoke","process":0,"f":"send","value":[["send",0,42]]}
        {"type":"ok","process":0,"f":"send","value":[["send",0,[8,42]]]}
        {"type":"invoke","process":1,"f":"poll","value":[["poll"]]}
        {"type":"ok","process":1,"f":"poll","value":[["poll",{"0":[[8,42]]}]]}
    "#;
    sandbox.write("clients.jsonl", events);
    let told = sandbox.run("check clients.jsonl", 1).stdout;
    assert_has(&told, "The cause is not known");
    assert_has(&told, "nemesis, nearby: start-partition");
}
