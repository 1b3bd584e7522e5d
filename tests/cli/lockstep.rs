//! These tests check lockstep runs, in which nothing happens but the scenario's steps, and the
//! files that a run leaves.

use serde_json::json;

use crate::support::{Sandbox, assert_has};

#[test]
fn a_high_watermark_loses_the_record_that_leader_epochs_keep() {
    let sandbox = Sandbox::new();
    let lost = sandbox.run("run --scenario double-failover --strategy own-hw --out lost", 1);
    assert_has(&lost.stdout, "INVALID  own-hw, double-failover");
    assert_has(&lost.stdout, "value 1 at offset 0");
    let anomaly = &sandbox.json("lost/result.json")["anomalies"][0];
    assert_eq!(
        (&anomaly["kind"], &anomaly["offset"], &anomaly["value"]),
        (&json!("lost-write"), &json!(0), &json!(1))
    );

    sandbox.run("run --scenario double-failover --strategy kip595", 0);
    assert_eq!(sandbox.json("runs/latest/result.json")["stats"]["acknowledged"], 2);
}

#[test]
fn a_run_can_be_judged_drawn_and_run_again_from_its_folder() {
    let sandbox = Sandbox::new();
    sandbox.run("run --scenario kip101-divergence --strategy high-watermark --out first", 1);
    let manifest = sandbox.json("first/run.json");
    assert_eq!(
        (&manifest["format"], &manifest["settings"]["strategy"]),
        (&json!(1), &json!("own-hw"))
    );

    let result = sandbox.read("first/result.json");
    assert_eq!(sandbox.run("check first --json", 1).stdout, result);

    sandbox.run("report first --out again.html", 0);
    assert_has(&sandbox.read("again.html"), "replica-divergence");

    sandbox.run("run --scenario first/scenario.toml --out second", 1);
    assert_eq!(
        sandbox.json("second/result.json")["counts"],
        sandbox.json("first/result.json")["counts"]
    );
}

#[test]
fn a_refused_step_ends_the_run_as_unknown_unless_it_is_tried() {
    let sandbox = Sandbox::new();
    let scenario = |step| {
        format!("mode = \"lockstep\"\nsteps = [\"produce\", \"settle\", \"kill n2\", \"{step}\"]")
    };
    sandbox.write("refused.toml", scenario("fetch n2"));
    assert_has(&sandbox.run("run --scenario refused.toml", 3).stdout, "fetch n2");
    sandbox.write("tried.toml", scenario("try fetch n2"));
    sandbox.run("run --scenario tried.toml", 0);
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let sandbox = Sandbox::new();
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = sandbox.command("run --scenario textbook-sync");
    let url = format!("http://{}", proxy.local_addr().unwrap());
    command
        .env("http_proxy", &url)
        .env("ALL_PROXY", &url)
        .env_remove("no_proxy")
        .env_remove("NO_PROXY");
    crate::support::Running::from(command).exits(0);
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}
