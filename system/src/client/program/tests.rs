use floodmark_history::{Phase, Step};
use floodmark_nemesis::Host;

use super::*;
use crate::client::{poll, sends};

/// Answers `open` and `close`, and leaves any other call to `$1`, with its process in `$p`.
const SCRIPT: &str = r#"
read -r first
while read -r line; do
  p=${line#*\"process\":}; p=${p%%[,\}]*}
  case $line in
    *'"f":"open"'*) echo "{\"type\":\"ok\",\"process\":$p,\"f\":\"open\"}" ;;
    *'"f":"close"'*) ;;
    *) eval "$1" ;;
  esac
done"#;

/// Program settings with nothing in them.
struct NoSettings;

impl ProgramSettings for NoSettings {
    fn cluster(&self) -> Json {
        json!({})
    }

    fn client(&self, _: ClientOptions) -> Json {
        json!({})
    }

    fn limit(&self, options: ClientOptions) -> Duration {
        options.timeout
    }

    fn behaviour(&self, _: ClientOptions) -> ClientBehaviour {
        ClientBehaviour::default()
    }
}

/// What came of `call`, and what the program was given up for. `is_silent` shortens the waits.
async fn tried(action: &str, call: &Op, is_silent: bool) -> (Completion, Option<String>) {
    let args = ["-c", SCRIPT, "sh", action].map(Into::into).into();
    let command = Command { name: "test".into(), executable: "sh".into(), args, files: &[] };
    let mut program = Program::new(command, NoSettings);
    let folder = tempfile::tempdir().unwrap();
    let timeout = Duration::from_millis(if is_silent { 50 } else { 60_000 });
    if is_silent {
        program.open_limit = Duration::from_secs(5);
    }
    let cluster = ClusterAddresses {
        nodes: vec![("a:1".into(), Host::new("n1"))],
        logs: crate::Logs::of_one_topic(2),
    };
    let process = program.command.spawn(folder.path(), ClientProcess::spawn).unwrap();
    program.launch(process, cluster, folder.path()).await.unwrap();
    let mut client = program.client(ClientOptions::new(timeout, Durability::Configured)).unwrap();
    let completion = client.invoke(call).await;
    (completion, program.check().await.err().map(|error| error.to_string()))
}

async fn answered(fields: &str, call: &Op) -> (Completion, Option<String>) {
    tried(&format!(r#"printf '\r\n{{"process":%s,{fields}}}\r\n' $p"#), call, false).await
}

#[tokio::test]
async fn a_completion_has_the_offsets_and_records_that_the_program_gave() {
    let fields = r#""type":"ok","f":"send","node":"a:1","value":[["send",1,[7,41]]]"#;
    let (sent, failure) = answered(fields, &sends(1, [41])).await;
    assert_eq!((sent.acknowledged(), failure), (Some((7, &41.into())), None));
    assert_eq!(sent.node, Some(Host::new("n1")));

    for (outcome, phase) in [("ok", Phase::Ok), ("info", Phase::Info)] {
        let value = r#""value":[["send",1,[7,41]],["send",1,[-1,42]]]"#;
        let fields = format!(r#""type":"{outcome}","f":"send","fatal":true,{value}"#);
        let (batch, _) = answered(&fields, &sends(1, [41, 42])).await;
        assert_eq!([0, 1].map(|place| batch.part(place).phase), [Phase::Ok, phase]);
        assert!(batch.is_fatal && batch.part(1).acknowledged().is_none());
    }

    let fields = r#""type":"ok","f":"poll","value":[["poll",{"0":[],"1":[[7,41]]}]]"#;
    let batches = vec![(1.into(), vec![(7, 41.into())])];
    assert_eq!(answered(fields, &poll()).await.0.op.steps(), [Step::Polled(batches)]);
}

#[tokio::test]
async fn nonsense_is_quoted_and_completes_nothing() {
    for (fields, call, why) in [
        (r#""type":"fine","f":"poll""#, poll(), "no completion"),
        (r#""type":"ok","f":"send""#, poll(), "call is `poll`"),
        (r#""type":"ok","f":"poll""#, poll(), "write a poll's"),
        (r#""type":"ok","f":"poll","value":[["poll",{"2":[[0,1]]}]]"#, poll(), "no partition 2"),
        (r#""type":"ok","f":"send""#, sends(0, [1]), "no list of steps"),
        (r#""type":"ok","f":"send","value":[["send",0,[7,2]]]"#, sends(0, [1]), "no answer to"),
        (r#""type":"fail","f":"send","value":[["send",0,[7,1]]]"#, sends(0, [1]), "has an offset"),
        (r#""type":"info","f":"send","node":"b:2""#, sends(0, [1]), "none of the brokers"),
    ] {
        let (completion, failure) = answered(fields, &call).await;
        let failure = failure.unwrap();
        assert!(failure.contains(why) && failure.contains(fields), "{failure}");
        assert_eq!((completion.phase, completion.op), (Phase::Info, call));
    }
}

#[tokio::test]
async fn an_exit_leaves_the_call_unknown_and_is_quoted() {
    let (completion, failure) = tried("echo boom >&2; exit 7", &sends(0, [1]), false).await;
    let failure = failure.unwrap();
    assert_eq!(completion.phase, Phase::Info);
    assert!(failure.contains("status: 7") && failure.ends_with("boom"), "{failure}");
}

#[tokio::test]
async fn silence_leaves_the_call_unknown_and_a_hang_ends_the_program() {
    let (completion, failure) = tried(":", &sends(0, [1]), true).await;
    assert_eq!((completion.phase, failure), (Phase::Info, None));
    let (completion, failure) = tried("exec sleep 600", &sends(0, [1]), true).await;
    assert_eq!(completion.phase, Phase::Info);
    assert!(failure.unwrap().contains("did not answer an `open`"));
}
