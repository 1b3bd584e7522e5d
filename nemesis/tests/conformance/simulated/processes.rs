//! Tests of simulated processes: their exits, their clocks and their threads.

use std::path::Path;
use std::time::Duration;

use floodmark_nemesis::{Exit, Host, HostError, PowerLoss};
use tokio::time::Instant;

use crate::Kind;
use crate::rig::{Event, FOREVER, Rig};

pub(crate) async fn unasked_exits_are_reported<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let lines = rig.lines_of("on-stop hook; say public; say private; complain oops; exit 3").await;
    assert_eq!(lines, ["public", "private", "hook"]);
    let exit = Exit { asked: false, code: Some(3), signal: None, stderr_tail: "oops".into() };
    assert_eq!(rig.exit(&rig.a), Some(exit));
    let log = std::fs::read_to_string(rig.log(&rig.a)).unwrap();
    assert!(log.contains("public") && log.contains("oops") && !log.contains("private"), "{log}");
}

pub(crate) async fn stop_runs_the_hooks_and_kills_when_grace_runs_out<K: Kind>() {
    for (hook, grace, status) in
        [("bye", FOREVER, (Some(143), None)), ("never", Duration::from_secs(9), (None, Some(9)))]
    {
        let rig = Rig::new::<K>().await;
        rig.start_java(&format!("on-stop {hook}; say ready; sleep 9999999")).await;
        rig.hear(&rig.a, "ready").await;
        rig.processes().pause(&rig.a).await.unwrap();
        rig.processes().stop(&rig.a, grace).await.unwrap();
        let exit = rig.exit(&rig.a).unwrap();
        assert_eq!((exit.asked, (exit.code, exit.signal)), (true, status));
        assert!(rig.said(&rig.a, hook));
    }
}

pub(crate) async fn bad_requests_are_errors<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let program = rig.java(&rig.a, "sleep 9999999");
    let wrong_state = |result| matches!(result, Err(HostError::WrongState { .. }));
    assert!(matches!(rig.processes().kill(&Host::new("z")).await, Err(HostError::Unknown(_))));
    assert!(wrong_state(rig.processes().pause(&rig.a).await));

    rig.processes().start(&rig.a, &program).await.unwrap();
    assert!(wrong_state(rig.processes().start(&rig.a, &program).await));
    assert!(wrong_state(rig.disks().wipe(&rig.a).await));
    assert!(wrong_state(rig.disks().power_off(&rig.a, &[], PowerLoss::Names).await.map(drop)));
    rig.hosts.shutdown().await;
    assert!(matches!(rig.events(&rig.a)[..], [Event::Exit(Exit { asked: true, .. })]));
    assert!(matches!(rig.processes().start(&rig.a, &program).await, Err(HostError::ShutDown)));
}

pub(crate) async fn a_shifted_clock_is_read_by_its_own_host_alone<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let clock = |host| rig.hosts.wall_clock(host, Path::new("")).unwrap();
    let other_was_read = clock(&rig.b).shift(3600).unwrap();
    assert_eq!(rig.lines_of("time").await, ["2025-01-01T00"]);

    let was_read = clock(&rig.a).shift(-3600).unwrap();
    assert!(!was_read());
    assert_eq!(rig.lines_of("time").await, ["2024-12-31T23"]);
    assert!(was_read() && !other_was_read());
}

pub(crate) async fn a_thread_that_spins_or_dies_is_named_with_its_stack<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let began = Instant::now();
    // A thread that has been interrupted must let time pass too.
    assert_eq!(rig.lines_of("throw; interrupt; spin; say done").await, ["done"]);
    assert!(began.elapsed() >= Duration::from_secs(5));

    let [died, spun] = &rig.warnings()[..] else { panic!("{:?}", rig.warnings()) };
    assert!(died.starts_with("thread thrower died of java.lang.NumberFormatException"), "{died}");
    assert!(spun.starts_with("thread main spun") && spun.contains("at Node.spin("), "{spun}");
}

pub(crate) async fn a_dump_has_the_stack_of_each_thread<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    assert!(rig.processes().dump_threads(&rig.a) && !rig.processes().dump_threads(&rig.b));
    rig.hear(&rig.a, "JNI global refs: none").await;
    let log = std::fs::read_to_string(rig.log(&rig.a)).unwrap();
    assert!(log.contains("\"main\"") && log.contains("at Node.serve("), "{log}");
}
