//! Getting a release, and what is said when something that it needs is missing.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Ran, Running, Sandbox, assert_has, eventually, processes};

/// Starts floodmark with an empty cache, and with the sandbox's `bin` as its whole PATH.
fn spawn(sandbox: &Sandbox, arguments: &str) -> Running {
    let mut command = sandbox.command(arguments);
    command.env("FLOODMARK_CACHE", sandbox.path("cache")).env("PATH", sandbox.path("bin"));
    Running::from(command)
}

#[track_caller]
fn run(sandbox: &Sandbox, arguments: &str, code: i32) -> Ran {
    spawn(sandbox, arguments).exits(code)
}

fn script(sandbox: &Sandbox, name: &str, text: &str) {
    fs::create_dir_all(sandbox.path("bin")).unwrap();
    sandbox.write(name, format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{text}\n"));
    fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn the_cache_gets_a_whole_release_or_nothing() {
    let sandbox = Sandbox::new();
    assert_has(&run(&sandbox, "setup kafka", 2).stderr, "Maven (mvn) is not on PATH");
    assert_has(&run(&sandbox, "setup kafka 0.9.0.1", 2).stderr, "0.10.2 or later");

    let copy = "grep -q '>kafka_2.11<.*>0.11.0.3<' pom.xml && mkdir libs && touch libs/kafka_2.11-0.11.0.3.jar";
    script(&sandbox, "bin/mvn", &format!("{copy}; echo '[ERROR] the mirror is down'; exit 1"));
    assert_has(&run(&sandbox, "setup kafka 0.11", 4).stderr, "the mirror is down");
    assert_eq!(fs::read_dir(sandbox.path("cache/kafka")).unwrap().count(), 0);

    script(&sandbox, "bin/mvn", copy);
    assert_has(&run(&sandbox, "setup kafka 0.11", 0).stdout, "cache/kafka/0.11.0.3");
    script(&sandbox, "bin/mvn", "exit 1");
    run(&sandbox, "setup kafka 0.11", 0);
}

#[test]
fn an_interrupted_setup_leaves_no_draft_and_no_maven() {
    let sandbox = Sandbox::new();
    let drafts = || fs::read_dir(sandbox.path("cache/kafka")).unwrap().count();
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        script(&sandbox, "bin/mvn", "echo $$ >\"$FLOODMARK_CACHE/maven\"; exec sleep 600");
        let setup = spawn(&sandbox, "setup kafka 0.11");
        let maven: i32 = eventually("Maven runs", || {
            fs::read_to_string(sandbox.path("cache/maven")).ok()?.trim().parse().ok()
        });
        kill(Pid::from_raw(setup.id()), signal).unwrap();
        setup.wait();
        eventually("Maven has ended", || processes().iter().all(|it| it.id != maven).then_some(()));
        assert_eq!(drafts(), usize::from(signal == Signal::SIGKILL));
        fs::remove_file(sandbox.path("cache/maven")).unwrap();
    }
    script(&sandbox, "bin/mvn", "exit 1");
    run(&sandbox, "setup kafka 2.0", 4);
    assert_eq!(drafts(), 0);
}

#[cfg(feature = "kafka")]
#[test]
fn what_is_missing_is_named_before_anything_starts() {
    let sandbox = Sandbox::new();
    script(&sandbox, "bin/java", "echo 'openjdk version \"11.0.2\"' >&2");
    fs::create_dir_all(sandbox.path("unpacked/libs")).unwrap();
    sandbox.write("unpacked/libs/kafka_2.13-4.1.0.jar", "");
    for (flags, message) in [
        ("--set version=0.11", "run `floodmark setup kafka 0.11.0.3`"),
        ("--set home=bin", "has no libs/kafka_*.jar"),
        ("--set home=unpacked --set version=2.0", "that home is 4.1.0, not 2.0.1"),
        ("--set home=unpacked --set java=bin/java", "Kafka 4.1.0 needs Java 17 or later"),
        ("--set properties=absent", "cannot read absent"),
        ("--scenario double-failover", "only on the built-in log"),
    ] {
        let ran = run(&sandbox, &format!("run --target kafka --out run {flags}"), 2);
        assert_has(&ran.stderr, message);
        assert!(!sandbox.path("run").exists());
    }
}
