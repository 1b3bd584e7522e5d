//! These tests run `floodmark check` and `floodmark convert` on histories in files, in folders and
//! on standard input.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::{Ran, Running, Sandbox, assert_has};

const VALID: &str = r#"{"type":"invoke","process":0,"f":"send","value":[["send",0,41]]}
{"type":"ok","process":0,"f":"send","value":[["send",0,[7,41]]]}
{"type":"invoke","process":1,"f":"poll","value":[["poll"]]}
{"type":"ok","process":1,"f":"poll","value":[["poll",{"0":[[7,41]]}]]}
"#;

fn result(sandbox: &Sandbox, arguments: &str, code: i32) -> Value {
    serde_json::from_str(&sandbox.run(&format!("check --json {arguments}"), code).stdout).unwrap()
}

fn piped(sandbox: &Sandbox, file: &str, arguments: &str, code: i32) -> Ran {
    let mut command = sandbox.command(arguments);
    command.stdin(File::open(sandbox.path(file)).unwrap());
    Running::from(command).exits(code)
}

#[test]
fn the_exit_code_is_the_verdict() {
    let sandbox = Sandbox::new();
    sandbox.write("valid.jsonl", VALID);
    sandbox.write("twice.jsonl", VALID.replace("[[7,41]]}", "[[7,41],[8,41]]}"));
    sandbox.write("empty.jsonl", "");
    assert_eq!(result(&sandbox, "valid.jsonl", 0)["verdict"], "valid");
    assert_eq!(result(&sandbox, "twice.jsonl", 1)["counts"], json!({"duplicate": 1}));
    let allowed = result(&sandbox, "--allow duplicate twice.jsonl", 0);
    assert_eq!(allowed["allowed"], json!({"duplicate": 1}));
    assert_eq!(result(&sandbox, "empty.jsonl", 3)["verdict"], "unknown");
    assert_has(&sandbox.run("check --allow nonsense valid.jsonl", 2).stderr, "nonsense");
    assert_has(&sandbox.run("check absent.jsonl", 2).stderr, "absent.jsonl");
}

#[test]
fn standard_input_gzip_and_folders_give_the_same_result() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", VALID);
    fs::create_dir_all(sandbox.path("store/latest")).unwrap();
    let gzip = "store/latest/history.edn.gz";
    assert_has(&piped(&sandbox, "a.jsonl", &format!("convert - {gzip}"), 0).stdout, "4 events");
    assert_eq!(fs::read(sandbox.path(gzip)).unwrap()[..2], [0x1f, 0x8b]);

    let expected = result(&sandbox, "a.jsonl", 0);
    for path in [gzip, "store/latest", "store"] {
        assert_eq!(result(&sandbox, path, 0), expected, "{path}");
    }
    let stdout = piped(&sandbox, gzip, "check --json -", 0).stdout;
    assert_eq!(stdout.parse::<Value>().unwrap(), expected);
}

#[test]
fn a_damaged_line_is_named_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.jsonl", VALID.replace(r#"[["poll"]]"#, "[oops]"));
    sandbox.write("old.edn", "kept");
    for command in ["check bad.jsonl", "convert bad.jsonl new.edn", "convert bad.jsonl old.edn"] {
        assert_has(&sandbox.run(command, 2).stderr, "bad.jsonl, line 3: bad JSON");
    }
    assert_eq!(sandbox.read("old.edn"), "kept");
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 2);
}

#[test]
fn convert_refuses_its_own_input_and_names_that_it_cannot_write() {
    let sandbox = Sandbox::new();
    sandbox.write("history.jsonl", VALID);
    std::os::unix::fs::symlink("history.jsonl", sandbox.path("link.edn")).unwrap();
    for input in ["history.jsonl", ".", "link.edn", "-"] {
        let ran = piped(&sandbox, "history.jsonl", &format!("convert {input} ./history.jsonl"), 2);
        assert_has(&ran.stderr, "this is the input");
    }
    assert_eq!(sandbox.read("history.jsonl"), VALID);
    assert_has(&sandbox.run("convert . out.csv", 2).stderr, "must end in");
    assert_has(&sandbox.run("convert . absent/out.edn", 2).stderr, "does not exist");
    let too_long = format!("convert . {}.edn", "x".repeat(300));
    assert_has(&sandbox.run(&too_long, 4).stderr, "cannot write");
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 2);
}

#[test]
fn convert_merges_in_the_poll_results_of_history_txt() {
    let sandbox = Sandbox::new();
    sandbox.write("history.jsonl", VALID.replace(r#",{"0":[[7,41]]}"#, ""));
    sandbox.write(
        "history.txt",
        "0\t:invoke\t:send\t[[:send 0 41]]\n0\t:ok\t:send\t[[:send 0 [7 41]]]\n\
         1\t:invoke\t:poll\t[[:poll]]\n1\t:ok\t:poll\t[[:poll {\"0\" [[7 41]]}]]\n",
    );
    assert_has(&sandbox.run("convert . out.edn", 0).stderr, "taken from history.txt");
    assert_has(&sandbox.read("out.edn"), "[[:poll {0 [[7 41]]}]]");
}

#[test]
fn convert_closes_an_open_call_with_info() {
    let sandbox = Sandbox::new();
    let open = r#"{"time":9,"type":"invoke","process":2,"f":"send","value":[["send","0",[4,2]]]}"#;
    sandbox
        .write("a.jsonl", format!("{open}\n{}", VALID.replace("[[7,41]]}", "[[7,41],[8,[4,2]]]}")));
    let ran = sandbox.run("convert a.jsonl b.edn", 0);
    assert_has(&ran.stderr, "1 call never completed");
    assert_has(&ran.stdout, "6 events");
    let info = "{:index 5, :time 9, :type :info, :process 2, :f :send, :value [[:send 0 [4 2]]]}";
    assert_eq!(sandbox.read("b.edn").lines().last(), Some(info));
    assert_eq!(result(&sandbox, "b.edn", 0)["stats"]["indeterminate"], 1);
    assert_eq!(sandbox.run("convert b.edn c.jsonl", 0).stderr, "");
}

#[test]
fn a_run_keeps_its_result_there_and_back() {
    let sandbox = Sandbox::new();
    sandbox.run("run --scenario acks1-failover", 1);
    sandbox.run("convert runs/latest there.edn", 0);
    sandbox.run("convert there.edn back.jsonl", 0);
    let expected = result(&sandbox, "runs/latest", 1);
    assert_eq!(result(&sandbox, "there.edn", 1), expected);
    assert_eq!(result(&sandbox, "back.jsonl", 1), expected);
}
