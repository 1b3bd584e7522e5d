//! These tests check `floodmark cluster`, which starts a cluster to try by hand, and
//! `floodmark list`.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Sandbox, assert_has};

#[tokio::test]
async fn the_commands_that_a_cluster_prints_work() {
    let sandbox = Sandbox::new();
    let mut cluster = sandbox.spawn("cluster --set session-timeout=30s --set lag-limit=30s");
    let guide = cluster.read_until("Ctrl-C");
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let mut replies = Vec::new();
    for command in guide.lines().filter_map(|line| line.strip_prefix("  curl ")) {
        let request = match command.replace('\'', "").split_once(" -d ") {
            Some((url, body)) => http.post(url).body(body.to_owned()),
            None => http.get(command.trim_matches('\'')),
        };
        let reply = request.send().await.unwrap();
        assert!(reply.status().is_success(), "{command}: {:?}", reply.text().await);
        replies.push(reply.text().await.unwrap());
    }
    assert_eq!(replies.len(), 6);
    assert_has(&replies[1], "\"hello\"");
    assert_has(&replies[4], "\"hello\"");

    kill(Pid::from_raw(cluster.id()), Signal::SIGINT).unwrap();
    cluster.exits(0);
}

#[test]
fn list_shows_each_scenario_with_its_title() {
    let sandbox = Sandbox::new();
    let all = sandbox.run("list", 0).stdout;
    for part in
        ["double-failover", "Two quick failovers", "kip279", "min-isr", "power-off", "lost-write"]
    {
        assert_has(&all, part);
    }
    assert!(!sandbox.run("list faults", 0).stdout.contains("double-failover"));
}

#[test]
fn each_target_lists_its_own_settings() {
    let sandbox = Sandbox::new();
    let builtin = sandbox.run("list settings --target builtin", 0).stdout;
    assert_has(&builtin, "hw-interval");
    assert!(!builtin.contains("replication-factor"));
    let all = sandbox.run("list settings", 0).stdout;
    assert_eq!(all.contains("replication-factor"), cfg!(feature = "kafka"));
    assert_eq!(all.contains("sync-interval"), cfg!(feature = "nats"));
    assert_has(&sandbox.run("list faults --target builtin", 2).stderr, "drop --target");
}
