//! Disk and packet faults on the built-in log.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{STEADY, Sandbox, assert_has, live, named};

/// The verbs of the faults that have a proof.
fn proved(history: &[Value]) -> BTreeSet<&str> {
    let ids: Vec<_> = named(history, "proof").map(|proof| &proof["id"]).collect();
    let faults = history.iter().filter(|event| ids.contains(&&event["value"]["id"]));
    faults.filter_map(|event| event["value"]["step"].as_str()?.split(' ').next()).collect()
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun and /dev/fuse"]
fn a_power_loss_takes_only_what_was_not_synced() {
    let sandbox = Sandbox::new();
    sandbox.write("dark.toml", live(&["produce 3", "power-off all"], STEADY));
    let ran = sandbox.run("run --hosts netns --scenario dark.toml", 1);
    assert_has(&ran.stdout, "3 acknowledged records");
    sandbox.run("run --hosts netns --scenario dark.toml --set fsync=true --out synced", 0);
    assert_ne!(std::fs::read_dir(sandbox.path("synced/nodes/n1/data")).unwrap().count(), 0);

    // The first step puts this run on FUSE too.
    let steps = ["power-off n3", "start n3", "await isr full", "produce 3", "kill all"];
    sandbox.write("killed.toml", live(&steps, STEADY));
    sandbox.run("run --hosts netns --scenario killed.toml", 0);
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun and /dev/fuse"]
fn random_power_losses_need_fsync() {
    let sandbox = Sandbox::new();
    let run = "--hosts netns --faults power-off --rate 200";
    sandbox.run(&format!("run {run} --time 4s --seed 1 --set fsync=true --out synced"), 0);
    assert!(proved(&sandbox.history("synced")).contains("power-off"));

    // Not every schedule takes the last copy of a record, so this tries seeds until one does.
    let ran = sandbox.run(&format!("hunt {run} --jobs 1 --budget 2m --out unsynced"), 1);
    assert_has(&ran.stdout, "lost-write");
}

#[test]
#[ignore = "needs namespaces, /dev/net/tun and /dev/fuse"]
fn a_wipe_empties_either_kind_of_disk() {
    for first in ["kill n3", "power-off n3"] {
        let sandbox = Sandbox::new();
        let steps = ["produce 3", first, "start n3", "kill n3", "wipe n3", "start n3", "produce"];
        sandbox.write("wipe.toml", live(&steps, STEADY));
        sandbox.run("run --hosts netns --scenario wipe.toml --set fsync=true --out run", 0);
        let history = sandbox.history("run");
        let ends: Vec<_> = named(&history, "recover").map(|recover| &recover["leo"]).collect();
        assert_eq!(ends[ends.len() - 2..], [3, 0], "after {first}");
    }
}

#[test]
#[ignore = "needs namespaces and /dev/net/tun"]
fn random_packet_faults_are_proved_and_survived() {
    let sandbox = Sandbox::new();
    let runs = ["loss", "reorder", "duplicate", "loss,reorder,duplicate"].map(|faults| {
        let flags = format!("--faults {faults} --time 4s --rate 200 --seed 1 --out {faults}");
        (faults, sandbox.spawn(&format!("run --hosts netns {flags}")))
    });
    for (faults, run) in runs {
        run.exits(0);
        let history = sandbox.history(faults);
        let proved = proved(&history);
        assert!(!proved.is_empty() && proved.is_subset(&faults.split(',').collect()), "{proved:?}");
    }
}

#[test]
#[ignore = "needs namespaces and /dev/net/tun"]
fn a_packet_fault_on_an_idle_link_is_not_proved() {
    let sandbox = Sandbox::new();
    // Followers never talk to each other.
    sandbox.write("idle.toml", live(&["produce", "loss n2 | n3 100%", "produce"], STEADY));
    let ran = sandbox.run("run --hosts netns --scenario idle.toml", 3);
    assert_has(&ran.stdout, "none took effect");
}

#[test]
fn local_hosts_refuse_packet_faults() {
    let sandbox = Sandbox::new();
    for fault in ["loss", "reorder", "duplicate"] {
        sandbox.write("step.toml", live(&[&format!("{fault} n1 | n2 10%")], ""));
        for flags in [&format!("--faults {fault}"), "--scenario step.toml"] {
            let ran = sandbox.run(&format!("run --hosts local {flags} --out run"), 2);
            assert_has(&ran.stderr, &format!("{fault}; use --hosts netns"));
            assert!(!sandbox.path("run").exists());
        }
    }
}
