//! These tests check target files, which describe how to start another system, and
//! `floodmark doctor`. The built-in log's own nodes stand in as the system under test.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Running, Sandbox, assert_has, live, processes};

const WRAPPER: &str = r#"name = "wrapped"
failover = "500ms"
survives = ["kill", "partition"]
announce = '"listening".*"address":"(?<address>[^"]+)"'
#ROUTES

[settings]
acks = "all"

[[controller.process]]
command = [
  "{{floodmark}}", "node", "controller", "--data", "{{data}}", "--listen", "{{address}}",
  "--nodes", "{{for replicas join ,}}{{it.name}}{{end}}", "--set", "acks={{set.acks}}", "--set", "lag-limit=1m",
]

[[replica.process]]
command = [
  "{{floodmark}}", "node", "replica", "--data", "{{data}}", "--listen", "{{address}}",
  "--nodes", "{{for replicas join ,}}{{it.name}}{{end}}", "--set", "acks={{set.acks}}",
  "--set", "lag-limit=1m", "--name", "{{name}}", "{{for others}}--peer={{it.name}}={{it.address}}{{end}}",
]
"#;
const ALL_ROUTES: &str = "routes = ['metadata', 'log', 'transfer']\nreports-isr = true";
const ELECTIONS: &str = r#"
[[event]]
kind = "election"
pattern = '"election".*"leader":"(?<leader>\w+)","epoch":(?<epoch>\d+),"isr":\[(?<isr>.*?)\]'
"#;

fn wrapper(routes: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t.toml", WRAPPER.replace("#ROUTES", routes) + more);
    sandbox
}

/// Writes a scenario in which the leader is cut off from its followers, takes a write if it will,
/// and dies. The long `lag-limit` keeps the followers in the ISR, so that one is elected.
fn fail_over(sandbox: &Sandbox, last_step: &str) {
    let steps = [
        "produce 3",
        "await isr full",
        "partition n1 | n2,n3",
        "try produce",
        "kill n1",
        last_step,
        "produce",
    ];
    sandbox.write("s.toml", live(&steps, ""));
}

fn is_valid_unless_acks_is_one(sandbox: &Sandbox) {
    sandbox.run("run --target t.toml --scenario s.toml --out safe", 0);
    let ran = sandbox.run("run --target t.toml --scenario s.toml --set acks=1 --out lossy", 1);
    assert_has(&ran.stdout, "lost-write");
}

#[test]
fn a_target_with_every_route_is_judged_and_its_elections_are_seen() {
    let sandbox = wrapper(ALL_ROUTES, "");
    fail_over(&sandbox, "await election");
    is_valid_unless_acks_is_one(&sandbox);
    let elections = sandbox.events("safe", "election");
    assert_eq!(elections[0]["leader"], "n1");
    assert_ne!(elections[1]["leader"], "n1");
    assert_eq!(
        sandbox.events("safe", "run-start")[0]["skipped"],
        serde_json::json!(["sync-reports"])
    );
}

#[test]
fn produce_and_fetch_are_enough() {
    let sandbox = wrapper("", "");
    fail_over(&sandbox, "heal reset");
    is_valid_unless_acks_is_one(&sandbox);
    let skipped = sandbox.events("safe", "run-start")[0]["skipped"].to_string();
    assert_has(&skipped, r#""leader","isr","transfer","replica-logs""#);
}

#[test]
fn a_pattern_makes_events_of_output() {
    let sandbox = wrapper("", ELECTIONS);
    sandbox.write("s.toml", live(&["produce", "kill leader", "await election", "produce"], ""));
    sandbox.run("run --target t.toml --scenario s.toml --out run", 0);
    let first = &sandbox.events("run", "election")[0];
    assert_eq!(first["leader"], "n1");
    assert_eq!(first["isr"], serde_json::json!(["n1", "n2", "n3"]));
}

/// Returns the TOML for one more process on each replica, which runs `script` with these arguments.
fn helper(script: &str, arguments: &str) -> String {
    format!(
        "[[replica.process]]\ncommand = ['sh', '-c', '''{script}''', '{{{{here}}}}', {arguments}]\n"
    )
}

#[test]
fn a_value_stays_one_argument_and_every_process_ends_with_the_run() {
    let script = r#"printf "[%s]" "$@" "$NOTE" > args; while :; do sleep 1; done"#;
    let more = helper(script, "'{{set.note}}', '', '{{here}}'")
        + "env = { NOTE = '{{set.note}}' }\n[replica.files]\n'etc/note' = '{{name}}: {{set.note}}'";
    let sandbox = Sandbox::new();
    sandbox.write("t.toml", WRAPPER.replace("[settings]", "[settings]\nnote = ''") + &more);
    let steps = ["produce", "stop n2", "start n2", "pause n3", "resume n3", "produce"];
    sandbox.write("s.toml", live(&steps, ""));
    let note = r#"it's "a b" $(c) {{name}}"#;
    let mut command = sandbox.command("run --target t.toml --scenario s.toml --out run --set");
    command.arg(format!("note={note}"));
    Running::from(command).exits(0);

    let here = sandbox.path("").canonicalize().unwrap().display().to_string();
    assert_eq!(sandbox.read("run/nodes/n1/data/args"), format!("[{note}][][{here}][{note}]"));
    assert_eq!(sandbox.read("run/nodes/n2/data/etc/note"), format!("n2: {note}"));
    let mark = here.rsplit(' ').next().unwrap();
    assert!(!processes().iter().any(|process| process.command.contains(mark)));
}

#[test]
fn a_node_ends_as_the_first_of_its_processes_does() {
    for (ending, status) in [("exit 7", "exit code 7"), ("kill -SEGV $$", "SIGSEGV")] {
        let script = format!("ulimit -c 0; echo last words >&2; {ending}");
        let sandbox = Sandbox::new();
        let file = "name = 'x'\nannounce = '(?<address>never)'\n".to_owned()
            + &helper("sleep 600", "")
            + &helper(&script, "");
        sandbox.write("t.toml", file);
        let ran = sandbox.run("doctor --target t.toml", 1);
        assert_has(&ran.stdout, &format!("ended with {status}"));
        assert_has(&ran.stdout, "last words");
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    for (good, bad, line, message) in [
        ("#ROUTES", "format = 2", 5, "upgrade"),
        ("#ROUTES", "rutes = []", 5, "unknown field `rutes`"),
        ("#ROUTES", "routes = ['status']", 5, "a route cannot be `status`"),
        ("#ROUTES", "allow = ['lost']", 5, "not a kind of anomaly"),
        ("#ROUTES", "reports-isr = true", 5, "/metadata"),
        ("#ROUTES", "partitions = 0", 5, "from 1 to"),
        ("#ROUTES", "replica.files.'../x' = ''", 5, "within the data folder"),
        ("#ROUTES", "replica.files.x = '''\n\n{{nope}}\n'''", 7, "no template name `nope`"),
        ("\"wrapped\"", "'builtin'", 1, "built-in log's name"),
        ("500ms", "soon", 2, "a number and a unit"),
        ("\"kill\"", "'kil'", 3, "kil"),
        ("?<address>", "", 4, "(?<address>...)"),
        ("(?<address>", "((?<address>", 4, "bad pattern"),
        ("{{name}}", "{{nmae}}", 20, "did you mean `name`?"),
        ("{{name}}", "{{n4.ip}}", 20, "`n4.ip`"),
        ("{{set.acks}}", "{{set.ack}}", 13, "did you mean `set.acks`?"),
        ("for others", "for other", 20, "did you mean `others`?"),
    ] {
        sandbox.write("t.toml", WRAPPER.replace(good, bad));
        for command in ["run", "doctor"] {
            let ran = sandbox.run(&format!("{command} --target t.toml"), 2);
            assert_has(&ran.stderr, &format!("t.toml:{line}: "));
            assert_has(&ran.stderr, message);
        }
    }
    sandbox.write("t.toml", WRAPPER);
    assert_has(&sandbox.run("run --target t.toml --set ack=1", 2).stderr, "did you mean `acks`?");
    assert_has(&sandbox.run("run --target t.toml --faults transfer", 2).stderr, "cannot transfer");
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn a_missing_program_is_named_before_anything_starts() {
    let sandbox = wrapper("", "[[replica.process]]\ncommand = ['no-such-server']");
    assert_has(&sandbox.run("run --target t.toml", 4).stderr, "`no-such-server`");
    assert_has(&sandbox.run("doctor --target t.toml", 1).stdout, "`no-such-server`");
    assert!(!sandbox.path("runs").exists());
}

/// Returns the first grade that `doctor` gave to `subject`.
fn grade<'a>(report: &'a str, subject: &str) -> &'a str {
    let row =
        |line: &'a str| line.split_once(' ').filter(|(_, rest)| rest.trim().starts_with(subject));
    report.lines().find_map(row).unwrap_or_else(|| panic!("no {subject} in:\n{report}")).0
}

#[test]
fn doctor_says_what_a_target_has_and_lacks() {
    for (routes, optional) in [(ALL_ROUTES, "ok"), ("", "missing")] {
        let report = wrapper(routes, "").run("doctor --target t.toml", 0).stdout;
        for subject in ["produce", "offsets", "fetch", "followers", "errors"] {
            assert_eq!(grade(&report, subject), "ok", "{report}");
        }
        for subject in ["leader", "isr", "replica-logs", "transfer"] {
            assert_eq!(grade(&report, subject), optional, "{report}");
        }
    }
}

/// Runs `doctor` on a target whose one node announces a server inside this test, which always gives
/// these replies. It returns what `doctor` printed.
fn doctor_on_fixed_replies(
    produce: impl Fn(u64) -> String + Send + Sync + 'static,
    fetch: &'static str,
) -> String {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering};

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let script = format!("echo at {}; sleep 600", listener.local_addr().unwrap());
    let sends = AtomicU64::new(0);
    let produce = Arc::new(move || produce(sends.fetch_add(1, Ordering::Relaxed)));
    let routes = axum::Router::new()
        .route("/produce", axum::routing::post(move |_: String| std::future::ready(produce())))
        .route("/fetch", axum::routing::get(move || std::future::ready(fetch)));
    runtime.spawn(axum::serve(listener, routes).into_future());

    let sandbox = Sandbox::new();
    let head = "name = 'x'\nannounce = 'at (?<address>.+)'\n";
    sandbox.write("t.toml", head.to_owned() + &helper(&script, ""));
    sandbox.run("doctor --target t.toml --nodes 1", 1).stdout
}

#[test]
fn doctor_says_what_is_wrong_with_a_reply() {
    let at = |offset: u64| format!(r#"{{"offset": {offset}}}"#);
    for (reply, subject, message) in [
        ("<html>".to_owned(), "produce", "unreadable reply"),
        (" ".repeat(9 << 20), "produce", "over 8 MiB"),
        (at(u64::MAX), "produce", "out of range"),
        (at(0), "offsets", "[0, 0, 1, 2, 0]"),
    ] {
        let report = doctor_on_fixed_replies(move |_| reply.clone(), "");
        assert_eq!(grade(&report, subject), "wrong", "{report}");
        assert_has(&report, message);
    }
    let as_text = r#"{"records": [{"offset": 0, "value": "101"}]}"#;
    let report = doctor_on_fixed_replies(move |send| at(send * 3), as_text);
    assert_eq!(grade(&report, "fetch"), "wrong", "{report}");
    assert_has(&report, r#"has "101" at offset 0, where 101 at offset 0 is due"#);
}

/// Returns whether `/usr/sbin` has a `nats-server` that is new enough. floodmark looks there
/// whatever PATH says.
fn has_system_nats() -> bool {
    let ran = std::process::Command::new("/usr/sbin/nats-server").arg("--version").output();
    let printed = String::from_utf8(ran.map(|ran| ran.stdout).unwrap_or_default()).unwrap();
    let numbers = printed.trim_start_matches("nats-server: v").split('.');
    numbers.map_while(|number| number.parse::<u32>().ok()).ge([2, 9])
}

#[test]
fn doctor_says_what_the_machine_lacks() {
    let sandbox = Sandbox::new();
    sandbox.write("docker", "#!/bin/sh\n[ \"$1\" = --version ]\n");
    std::fs::set_permissions(sandbox.path("docker"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = sandbox.command("doctor");
    command.env("PATH", sandbox.path("")).env("FLOODMARK_CACHE", sandbox.path(""));
    let report = Running::from(command).exits(0).stdout;
    let has_nats =
        cfg!(feature = "nats") && has_system_nats() && grade(&report, "hosts netns") == "ok";
    for (subject, expected) in [
        ("hosts local", "ok"),
        ("hosts docker", "missing"),
        ("target builtin", "ok"),
        ("target kafka", "missing"),
        ("target nats", if has_nats { "ok" } else { "missing" }),
    ] {
        assert_eq!(grade(&report, subject), expected, "{report}");
    }
    assert_has(&report, "compose");
    assert_has(&report, if cfg!(feature = "kafka") { "setup kafka" } else { "--features kafka" });
    assert_eq!(report.contains("--features nats"), !cfg!(feature = "nats"), "{report}");
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn a_target_without_strategies_is_compared_as_it_is() {
    let sandbox = wrapper(ALL_ROUTES, "");
    sandbox.write("s.toml", live(&["produce 2"], ""));
    let ran = sandbox.run("compare --target t.toml --scenario s.toml --runs 2", 0);
    assert_has(&ran.stdout, "All 2 runs came out as expected");
}

#[test]
fn a_node_that_floods_valid_events_ends_the_run() {
    let flood = "[[replica.process]]\ncommand = ['yes', 'cut 2 1']\n\
                 [[event]]\nkind = 'truncate'\npattern = '^cut (?<from>2) (?<to>1)'";
    let sandbox = wrapper("", flood);
    let ran = sandbox.run("run --target t.toml --nodes 1 --time 2m --faults none --out run", 4);
    assert_has(&ran.stderr, "events a second");
}
