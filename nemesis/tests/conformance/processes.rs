//! Tests of starting, signalling and observing processes.

use std::fs;
use std::time::Duration;

use floodmark_nemesis::{Exit, Host, HostError, PowerLoss, Program, State};
use nix::sys::signal::Signal;

use crate::Kind;
use crate::rig::{Event, FOREVER, Rig, until};

const SIGKILL: Option<i32> = Some(Signal::SIGKILL as i32);

pub(crate) async fn last_lines_come_before_the_exit<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let script =
        r#"i=0; while [ $i -lt 5000 ]; do echo $i; i=$((i+1)); done; : >"$DATA/done"; sleep 600"#;
    rig.run(&rig.a, script).await;
    until(|| rig.data(&rig.a).join("done").exists()).await;
    rig.processes().kill(&rig.a).await.unwrap();

    let exit = Exit { asked: true, code: None, signal: SIGKILL, stderr_tail: String::new() };
    let lines = (0..5000).map(|number| Event::Line(number.to_string()));
    assert_eq!(rig.events(&rig.a), lines.chain([Event::Exit(exit)]).collect::<Vec<_>>());
    assert_eq!(rig.hosts.state(&rig.a), State::Down);
}

pub(crate) async fn a_server_is_heard_to_its_last_line<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let mut client = rig.dial().await;
    let lines: Vec<_> = (0..5000).map(|number| number.to_string()).collect();
    client.send(&lines.join("\n")).await;
    // The server prints each line before it echoes it.
    for line in &lines {
        client.expect(line).await;
    }
    rig.processes().kill(&rig.a).await.unwrap();

    let exit = Exit { asked: true, code: None, signal: SIGKILL, stderr_tail: String::new() };
    let heard = lines.iter().map(|line| Event::Line(format!("got {line}")));
    assert!(rig.events(&rig.a).ends_with(&heard.chain([Event::Exit(exit)]).collect::<Vec<_>>()));
    assert_eq!((rig.hosts.state(&rig.a), rig.hosts.direct_address(&rig.a)), (State::Down, None));
}

pub(crate) async fn unasked_exits_are_reported<K: Kind>() {
    let rig = Rig::new::<K>().await;
    rig.run(&rig.a, "echo public; echo private; printf unfinished; echo oops >&2; exit 3").await;
    let exit = Exit { asked: false, code: Some(3), signal: None, stderr_tail: "oops".into() };
    assert_eq!(rig.await_exit(&rig.a).await, exit);
    assert_eq!(rig.hosts.state(&rig.a), State::Down);
    assert!(rig.said(&rig.a, "private") && !rig.said(&rig.a, "unfinished"));
    let log = fs::read_to_string(rig.log(&rig.a)).unwrap();
    let mut logged: Vec<_> = log.lines().collect();
    logged.sort_unstable();
    assert_eq!(logged, ["oops", "public", "unfinished"]);

    rig.run(&rig.b, "kill -s KILL $$").await;
    let exit = rig.await_exit(&rig.b).await;
    assert_eq!((exit.asked, exit.signal), (false, SIGKILL));
}

pub(crate) async fn a_crash_just_before_a_kill_is_not_asked<K: Kind>() {
    let rig = Rig::new::<K>().await;
    // Either may win the race. Whichever does, the report must agree with the status.
    for round in 0..40 {
        rig.run(&rig.a, "exit 7").await;
        std::thread::sleep(Duration::from_micros(50 * round));
        rig.processes().kill(&rig.a).await.unwrap();
        let exit = rig.exit(&rig.a).unwrap();
        let seen = (exit.asked, exit.code, exit.signal);
        assert!(seen == (false, Some(7), None) || seen == (true, None, SIGKILL), "{exit:?}");
    }
    assert_eq!(rig.events(&rig.a).len(), 40);
}

pub(crate) async fn a_descendant_ends_with_its_parent<K: Kind>() {
    let rig = Rig::new::<K>().await;
    rig.run(&rig.a, "sleep 600 & echo $!").await;
    assert_eq!(rig.await_exit(&rig.a).await.code, Some(0));
    let Event::Line(pid) = rig.events(&rig.a).remove(0) else { panic!("no process id") };
    until(|| !crate::cleanup::alive(&pid)).await;
}

pub(crate) async fn stop_asks_first_and_wakes_the_paused<K: Kind>() {
    let rig = Rig::new::<K>().await;
    rig.run(&rig.a, "trap 'echo bye; exit 0' TERM; echo ready; while :; do sleep 0.05; done").await;
    rig.hear(&rig.a, "ready").await;
    rig.processes().pause(&rig.a).await.unwrap();
    rig.processes().stop(&rig.a, FOREVER).await.unwrap();
    let exit = rig.exit(&rig.a).unwrap();
    assert_eq!((exit.asked, exit.code), (true, Some(0)));
    assert!(rig.said(&rig.a, "bye"));
}

pub(crate) async fn stop_kills_when_grace_runs_out<K: Kind>() {
    let rig = Rig::new::<K>().await;
    rig.run(&rig.a, "trap '' TERM; echo ready; sleep 600").await;
    rig.hear(&rig.a, "ready").await;
    rig.processes().stop(&rig.a, Duration::from_millis(20)).await.unwrap();
    let exit = rig.exit(&rig.a).unwrap();
    assert_eq!((exit.asked, exit.signal), (true, SIGKILL));
}

pub(crate) async fn pause_freezes_until_resumed<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let mut client = rig.dial().await;
    client.echo("awake").await;
    for _ in 0..2 {
        rig.processes().pause(&rig.a).await.unwrap();
        assert_eq!(rig.hosts.state(&rig.a), State::Paused);
    }
    client.send("asleep").await;
    client.expect_silence().await;
    rig.processes().resume(&rig.a).await.unwrap();
    assert_eq!(rig.hosts.state(&rig.a), State::Running);
    client.expect("asleep").await;

    for _ in 0..K::ROUNDS {
        rig.processes().resume(&rig.a).await.unwrap();
        rig.processes().pause(&rig.a).await.unwrap();
        assert_eq!(rig.hosts.state(&rig.a), State::Paused);
    }
    rig.processes().kill(&rig.a).await.unwrap();
    assert!(rig.exit(&rig.a).unwrap().asked);
}

pub(crate) async fn an_ended_process_has_no_address<K: Kind>() {
    let rig = Rig::serving::<K>().await;
    let address = rig.hosts.direct_address(&rig.a).unwrap();

    // This one announces itself again after it has been asked to end, and lingers.
    let announce = format!("echo listening {address}");
    let script =
        format!("trap '{announce}; echo late' TERM; {announce}; while :; do sleep 1; done");
    rig.run(&rig.b, &script).await;
    until(|| rig.hosts.direct_address(&rig.b).is_some()).await;
    let (stopped, ()) = tokio::join!(rig.processes().stop(&rig.b, FOREVER), async {
        rig.hear(&rig.b, "late").await;
        assert_eq!(rig.hosts.direct_address(&rig.b), None);
        rig.processes().kill(&rig.b).await.unwrap();
    });
    stopped.unwrap();

    rig.run(&rig.b, &format!("{announce}; exit 1")).await;
    until(|| rig.exit(&rig.b).is_some_and(|exit| !exit.asked)).await;
    assert_eq!(rig.hosts.direct_address(&rig.b), None);
}

pub(crate) async fn output_is_bounded<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let script = r#"dd if=/dev/zero bs=1000000 count=2; echo; echo after
        yes "$(printf %04000d 0)" | head -n 100 >&2; echo last >&2"#;
    // Earlier processes have nearly filled the log.
    fs::create_dir_all(rig.data(&rig.a)).unwrap();
    fs::File::create(rig.log(&rig.a)).unwrap().set_len((32 << 20) - 1000).unwrap();
    rig.run(&rig.a, script).await;

    let exit = rig.await_exit(&rig.a).await;
    assert!(exit.stderr_tail.ends_with("0\nlast") && exit.stderr_tail.len() < 10_000);
    assert_eq!(rig.events(&rig.a), [Event::Line("after".into()), Event::Exit(exit)]);
    let size = fs::metadata(rig.log(&rig.a)).unwrap().len();
    assert!((32 << 20..(32 << 20) + 100).contains(&size), "the log holds {size} bytes");
}

pub(crate) async fn bad_requests_are_errors<K: Kind>() {
    let rig = Rig::new::<K>().await;
    let hosts = &rig.hosts;
    let a = &rig.a;
    let program = rig.script(a, "sleep 600");
    let wrong_state = |result| matches!(result, Err(HostError::WrongState { .. }));

    let missing = Program { executable: "/no/such/program".into(), ..program.clone() };
    let error = hosts.processes().unwrap().start(a, &missing).await.unwrap_err();
    assert!(error.to_string().contains("/no/such/program"), "{error}");
    assert!(matches!(
        hosts.processes().unwrap().kill(&Host::new("z")).await,
        Err(HostError::Unknown(_))
    ));
    assert!(wrong_state(hosts.processes().unwrap().pause(a).await));

    hosts.processes().unwrap().start(a, &program).await.unwrap();
    assert!(wrong_state(hosts.processes().unwrap().start(a, &program).await));
    assert!(wrong_state(hosts.disks().unwrap().wipe(a).await));
    assert!(wrong_state(
        hosts.disks().unwrap().power_off(a, &[], PowerLoss::Tail(0)).await.map(drop)
    ));
    hosts.processes().unwrap().kill(a).await.unwrap();
    hosts.processes().unwrap().kill(a).await.unwrap();
    assert!(wrong_state(hosts.processes().unwrap().pause(a).await));
    assert!(wrong_state(hosts.processes().unwrap().resume(a).await));
    assert_eq!(rig.events(a).len(), 1);

    hosts.shutdown().await;
    assert!(matches!(
        hosts.processes().unwrap().start(a, &program).await,
        Err(HostError::ShutDown)
    ));
}
