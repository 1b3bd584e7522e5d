//! Tests of the JVM that simulates: that it repeats itself, and how it fails.

use std::sync::Arc;

use floodmark_nemesis::sim::{JvmUse, SimHosts, SimOptions, end_idle_jvms};

use super::{SIMULATOR, options};
use crate::Kind;
use crate::rig::Rig;

pub(crate) async fn a_seed_repeats_in_a_new_jvm_and_in_a_used_one<K: Kind>() {
    let mut runs = Vec::new();
    for (seed, jvm_use) in [(1, JvmUse::Own), (2, JvmUse::Shared), (1, JvmUse::Shared)] {
        let rig = Rig::with::<K>(async |hosts, folder, watcher| {
            let options = SimOptions { seed, jvm_use, ..options(folder) };
            Arc::new(SimHosts::new(hosts, options, watcher).unwrap()) as _
        })
        .await;
        runs.push(rig.lines_of("race").await);
        rig.hosts.shutdown().await;
    }
    end_idle_jvms();
    assert_eq!((runs[0].len(), runs[0][0].as_str()), (9, "life 1"));
    assert_eq!(runs[0], runs[2]);
    let order = |lines: &[String]| {
        Vec::from_iter(lines.iter().map(|line| line.split(" at ").next().unwrap().to_owned()))
    };
    assert_ne!(order(&runs[0]), order(&runs[1]));
}

pub(crate) async fn a_jvm_that_cannot_go_on_fails_the_hosts_with_its_reason<K: Kind>() {
    let simulator = &SIMULATOR.clone().with_flag("-Dfloodmark.sim.step-limit=3");
    for (step, reason) in [
        ("hoard", "OutOfMemoryError"),
        ("loop", "the thread main has held up every other for 3 s\n  at "),
        ("socket", "opens a socket that has no channel, which cannot be simulated"),
    ] {
        let rig = Rig::with::<K>(async |hosts, folder, watcher| {
            let options = SimOptions { simulator, ..options(folder) };
            Arc::new(SimHosts::new(hosts, options, watcher).unwrap()) as _
        })
        .await;
        rig.start_java(step).await;
        let failure = rig.hosts.failure().await.to_string();
        assert!(failure.contains(reason), "{failure}");
        rig.hosts.shutdown().await;
        assert!(rig.hosts.settled().await.is_err());
        assert_eq!(rig.events(&rig.a), [], "the node is not to blame");
    }
}
