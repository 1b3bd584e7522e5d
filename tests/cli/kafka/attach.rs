//! `--attach`, on the cluster of `tests/attach/cluster.sh` and with the commands of the example for SSH.

use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Ran, Running, Sandbox, assert_has, eventually, live, processes};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Rig {
    cluster: Running,
    /// Its name has no space.
    folder: tempfile::TempDir,
    sandbox: Sandbox,
}

impl Rig {
    fn start() -> Rig {
        let folder = tempfile::tempdir().unwrap();
        let sandbox = Sandbox::new();
        let mut command = Command::new("unshare");
        command.args(["--net", "--mount", "--pid", "--fork", "--kill-child"]);
        command
            .arg(format!("{ROOT}/tests/attach/cluster.sh"))
            .arg(folder.path())
            .arg(super::jars());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut cluster = Running::from(command);
        cluster.read_until("ready");
        let mut file = include_str!("../../../examples/attach/ssh.toml").to_owned();
        for id in 1..=3 {
            file = file.replace(&format!("kafka{id}.example.com"), &format!("192.0.2.{id}"));
        }
        sandbox.write("staging.toml", file);
        std::fs::copy(folder.path().join("client.properties"), sandbox.path("client.properties"))
            .unwrap();
        Rig { cluster, folder, sandbox }
    }

    fn inside(&self, program: &str, arguments: &str) -> Running {
        let mut command = Command::new("nsenter");
        command
            .arg(format!("--net=/proc/{}/ns/net", self.cluster.id()))
            .arg(program)
            .args(arguments.split(' '));
        let path =
            format!("{}/bin:{}", self.folder.path().display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).current_dir(self.sandbox.path(""));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Running::from(command)
    }

    fn spawn(&self, arguments: &str) -> Running {
        self.inside(env!("CARGO_BIN_EXE_floodmark"), arguments)
    }

    #[track_caller]
    fn run(&self, arguments: &str, code: i32) -> Ran {
        let ran = self.spawn(arguments).exits(code);
        assert!(!format!("{ran:?}").contains("FAKE"), "{ran:?}");
        ran
    }

    /// As the nodes themselves have it: how many brokers are not alive, and how many links are cut.
    fn harm(&self) -> (usize, usize) {
        let ask =
            |id, what: &str| self.inside("ssh", &format!("192.0.2.{id} {what}")).exits(0).stdout;
        let down = (1..=3)
            .filter(|&id| ask(id, "flock -n $HOME/alive echo down || true").contains("down"));
        (
            down.count(),
            (1..=3).map(|id| ask(id, "ip route show type blackhole").lines().count()).sum(),
        )
    }

    fn topics(&self) -> Vec<String> {
        let names = std::fs::read_dir(self.folder.path().join("n1/data")).unwrap();
        let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with("floodmark-") && !name.ends_with("-delete")).collect()
    }
}

fn a_wrong_login_is_named_before_any_fault(rig: &Rig) {
    let right = rig.sandbox.read("client.properties");
    let here = rig.folder.path().display().to_string();
    let stranger =
        format!("{right}ssl.truststore.type=PEM\nssl.truststore.location={here}/stranger.pem");
    for (properties, wanted) in [
        (right.replace("FAKE-login", "FAKE-wrong"), "refused the username or the password"),
        (right.replace("FAKE-store", "FAKE-wrong"), "ssl.truststore.password is wrong"),
        (right.replace("SCRAM-SHA-512", "PLAIN"), "it offers [SCRAM-SHA-512]"),
        (right.replace("ssl.keystore.", "#"), "may want a client certificate"),
        (right.replace("SASL_SSL", "SSL").replace("broker.jks", "broker.p12"), "may want SASL"),
        (stranger, "certificate is not trusted"),
        (String::new(), "may want TLS"),
    ] {
        rig.sandbox.write("wrong.properties", properties);
        assert_has(
            &rig.run("run --attach staging.toml --client-properties wrong.properties --yes", 2)
                .stderr,
            wanted,
        );
    }
    assert_has(&rig.run("run --attach 192.0.2.1:9", 2).stderr, "refused");
    assert_has(&rig.run("run --attach 192.0.2.1:9092 --faults kill", 2).stderr, "no commands");
    let unasked = rig.run("run --attach staging.toml --faults kill", 2).stderr;
    assert_has(&unasked, "192.0.2.3 'sudo systemctl start kafka'");
    assert_has(&unasked, "At most 1 node will be down at once");
    assert_has(&unasked, "give --yes");
    rig.sandbox.write("two.toml", live(&["kill n1", "pause n2"], ""));
    let two = rig.run("run --attach staging.toml --scenario two.toml --yes", 2);
    assert_has(&two.stderr, "give --max-down 2");
    let audit =
        rig.run("audit --attach staging.toml --only two-killed --set replication-factor=3", 2);
    assert_has(&audit.stderr, "two-killed cannot be run: it has 2 nodes down at once");
    assert!(!rig.sandbox.path("runs").exists());
}

fn only_acks_1_loses_to_a_leader_that_is_cut_off(rig: &Rig) {
    let steps = [
        "workload start",
        "await writes within 1m",
        "await isr full",
        "partition leader | rest",
        "await election within 1m",
        "heal",
        "await isr full within 1m",
    ];
    rig.sandbox.write("cut.toml", live(&steps, "[workload]\nrate = 50"));
    let kill = ["kill follower", "await isr 2 within 1m"];
    rig.sandbox.write("both.toml", live(&[&steps[..], &kill].concat(), "[workload]\nrate = 50"));
    let ran = rig.run("run --attach staging.toml --scenario both.toml --yes --out kept", 0);
    assert_has(&ran.stdout, "kill 1 of 1, partition 1 of 1");
    assert!(!ran.stdout.contains("warning"), "{}", ran.stdout);
    assert_eq!(rig.sandbox.json("kept/run.json")["settings"]["min-isr"], "2");
    assert_eq!(rig.sandbox.json("kept/run.json")["settings"]["idempotence"], "true");
    assert_eq!(rig.sandbox.events("kept", "replica-log").len(), 3);
    eventually("the topic is gone", || rig.topics().is_empty().then_some(()));

    let ran =
        rig.run("run --attach staging.toml --scenario cut.toml --set acks=1 --yes --out lost", 1);
    assert_has(&ran.stdout, "(lost-write)");
    assert_has(&ran.stderr, rig.topics()[0].strip_suffix("-0").unwrap());
}

/// The test crashes n3 by itself. Later it plays systemd, and restarts n3 once floodmark has killed it.
fn what_others_do_to_the_cluster_is_heeded(rig: &Rig) {
    let steps = [
        "workload start",
        "await isr 2 within 1m",
        "try pause n1",
        "await isr 3 within 1m",
        "kill n3",
        "try kill n2",
        "await isr 2 within 1m",
        "await isr 3 within 1m",
        "start n3",
    ];
    rig.sandbox.write("others.toml", live(&steps, "[workload]\nrate = 50"));
    let running = rig.spawn("run --attach staging.toml --scenario others.toml --yes --out others");
    for (cue, command) in [
        (r#""f":"send""#, "kill --signal=KILL"),
        ("is under-replicated on n3", "start"),
        (r#""f":"proof""#, "start"),
    ] {
        let history = || std::fs::read_to_string(rig.sandbox.path("others/history.jsonl")).ok();
        eventually(cue, || history()?.contains(cue).then_some(()));
        rig.inside("ssh", &format!("192.0.2.3 systemctl {command} kafka")).exits(0);
    }
    assert_has(&running.wait().stdout, "n3 answered before floodmark started it");
    assert_eq!(rig.sandbox.json("others/result.json")["stats"]["faults"], 1);
}

fn a_run_that_is_interrupted_during_a_pause_leaves_no_topic(rig: &Rig) {
    let steps = ["workload start", "await writes within 1m", "pause leader", "sleep 10m"];
    rig.sandbox.write("paused.toml", live(&steps, "[workload]\nrate = 50"));
    let running = rig
        .spawn("run --attach staging.toml --scenario paused.toml --client java --yes --out paused");
    let history = || std::fs::read_to_string(rig.sandbox.path("paused/history.jsonl")).ok();
    eventually("the pause shows", || history()?.contains(r#""f":"proof""#).then_some(()));
    kill(Pid::from_raw(running.id()), Signal::SIGINT).unwrap();
    let ran = running.exits(3);
    assert!(!ran.stderr.contains("may be left"), "{}", ran.stderr);
    eventually("the topic is gone", || rig.topics().is_empty().then_some(()));
}

fn no_way_out_leaves_a_fault_open(rig: &Rig) {
    rig.sandbox
        .write("long.toml", live(&["produce", "partition n1 | n2", "kill n3", "sleep 10m"], ""));
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        // Either end of the cut may fall behind before the kill, so all three nodes count as down.
        let running = rig.spawn(&format!(
            "run --attach staging.toml --scenario long.toml --max-down 3 --yes --out {signal}"
        ));
        eventually("the faults are in force", || {
            let result =
                std::fs::read_to_string(rig.sandbox.path(&format!("{signal}/result.json")));
            assert!(result.is_err(), "the run ended: {result:?}");
            (rig.harm() == (1, 2)).then_some(())
        });
        assert!(processes().iter().all(|it| !it.command.contains("FAKE-login")));
        kill(Pid::from_raw(running.id()), signal).unwrap();
        let ran = running.wait();
        if signal == Signal::SIGKILL {
            assert_eq!(rig.harm(), (1, 2));
            assert_has(&rig.run("heal SIGKILL", 0).stdout, "undone  kill n3");
            assert_has(&rig.run("heal SIGKILL", 0).stdout, "The run's topic floodmark-");
        } else {
            ran.with_code(3);
        }
        assert_eq!(rig.harm(), (0, 0));
        let is_whole =
            || rig.spawn("run --attach staging.toml").wait().stderr.contains("give --yes");
        eventually("every broker is back", || is_whole().then_some(()));
    }
}

/// One test, since the cluster takes long to start.
#[test]
#[ignore = "needs root, sshd, Kafka 4.4 and Java 17"]
fn a_cluster_behind_tls_and_ssh_is_judged_and_left_whole() {
    let rig = Rig::start();
    a_wrong_login_is_named_before_any_fault(&rig);
    what_others_do_to_the_cluster_is_heeded(&rig);
    a_run_that_is_interrupted_during_a_pause_leaves_no_topic(&rig);
    only_acks_1_loses_to_a_leader_that_is_cut_off(&rig);
    no_way_out_leaves_a_fault_open(&rig);
    let mut grep = Command::new("grep");
    let found = grep
        .args(["-rlE", "FAKE|PRIVATE KEY", "kept", "lost", "SIGINT", "SIGKILL"])
        .current_dir(rig.sandbox.path(""));
    assert_eq!(found.status().unwrap().code(), Some(1));
}
