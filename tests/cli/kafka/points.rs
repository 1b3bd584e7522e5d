//! Stalls and crashes at points inside a broker.

use crate::support::{Sandbox, assert_has, live};

#[test]
fn a_system_without_points_refuses_them() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.run("run --faults stall-at", 2).stderr, "has no points inside its nodes");
    assert_has(&sandbox.run("list points", 2).stderr, "give --target kafka");
}

#[test]
#[ignore = "needs Kafka 4.4, and Java 17 and 25"]
fn a_point_that_the_release_lacks_is_refused_with_the_nearest_name() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.run("list points --target kafka", 0).stdout, "UnifiedLog.roll ");
    sandbox.write("steps.toml", live(&["stall-at Partition.makeLeadr n1"], ""));
    let refused = sandbox.run("run --target kafka --scenario steps.toml", 2).stderr;
    assert_has(&refused, "did you mean `Partition.makeLeader`?");
}

/// A follower's fetcher stalls until it is out of the ISR. Then the follower dies as it appends.
fn stall_and_crash(hosts: &str) {
    let sandbox = Sandbox::new();
    let steps = [
        "produce",
        "stall-at Log.appendAsFollower n2",
        "produce",
        "await held",
        "await isr 1",
        "release",
        "await isr full",
        "crash-at unifiedlog.appendAsFollower n2",
        "produce",
        "await held",
        "start n2",
        "await isr full within 1m",
    ];
    sandbox.write("steps.toml", live(&steps, "[settings]\nmin-isr = 1"));
    let flags = format!("--hosts {hosts} --nodes 2 --scenario steps.toml --out run");
    sandbox.run(&format!("run --target kafka {flags}"), 0);

    let threads = sandbox.events("run", "point");
    let stages: Vec<_> = threads.iter().map(|it| it["stage"].as_str().unwrap()).collect();
    assert_eq!(stages, ["caught", "resumed", "caught"]);
    assert_has(&threads[0]["thread"].to_string(), "ReplicaFetcherThread");
    assert_has(&threads[0]["stack"][1].to_string(), "Partition");
    let crashes = sandbox.events("run", "crash-at");
    assert_eq!(crashes[1]["summary"], "n2 crashed at UnifiedLog.appendAsFollower");
    let counts = &sandbox.json("run/result.json")["stats"]["faults-by-kind"]["crash-at"];
    assert_eq!([&counts["tried"], &counts["proved"]], [1, 1]);
}

#[test]
#[ignore = "needs Kafka 4.4 and Java 25"]
fn a_simulated_thread_stalls_and_a_node_crashes_at_a_point() {
    stall_and_crash("sim");
}

#[test]
#[ignore = "needs Kafka 4.4, Java 17 and 25, and netns hosts"]
fn a_real_thread_stalls_and_a_node_crashes_at_a_point() {
    stall_and_crash("netns");
}
