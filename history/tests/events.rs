//! Tests how events are written as JSON, and how the nemesis's events are read back.

use floodmark_history::{
    Body, Call, Effect, Event, Fault, History, Nemesis, NemesisAction, Op, Phase, Proof, Step,
    Undo, UndoKind, View,
};

fn line(body: Body) -> String {
    let mut line = Vec::new();
    Event { time: 5, node: Some("n1".into()), body }.write_json(3, &mut line);
    String::from_utf8(line).unwrap()
}

/// Reads a nemesis event, or returns `None` if it is taken for another tool's.
fn read(line: &str) -> Option<Nemesis> {
    let history = History::read(line.as_bytes()).unwrap();
    match View::new(&history).nemesis().next().unwrap().action {
        NemesisAction::Own(action) => Some(action.clone()),
        NemesisAction::Foreign { .. } => None,
    }
}

fn fault(f: &str, value: &str) -> Option<(Effect, String)> {
    let event =
        read(&format!(r#"{{"type":"info","process":"nemesis","f":"{f}","value":{value}}}"#));
    event?.fault().map(|fault| (fault.effect, fault.summary.clone()))
}

#[test]
fn calls_have_the_fields_of_jepsens_workload() {
    let call = |op, error: Option<&str>, epoch| {
        let error = error.map(Into::into);
        line(Body::Call(Call { process: 2, phase: Phase::Ok, op, error, epoch }))
    };
    let head = r#"{"index":3,"time":5,"type":"ok","process":2,"#;
    let poll = Step::Polled(vec![(0.into(), vec![(7, 41.into())]), ("a".into(), vec![])]);
    let tail =
        r#""f":"poll","value":[["poll",{"0":[[7,41]],"a":[]}]],"node":"n1","epoch":1,"error":"e"}"#;
    assert_eq!(call(Op::Steps(vec![poll]), Some("e"), Some(1)), format!("{head}{tail}\n"));
    let assign = Op::Assign { keys: vec![0.into()], rewind: true };
    let tail = r#""f":"assign","value":[0],"seek-to-beginning?":true,"node":"n1"}"#;
    assert_eq!(call(assign, None, None), format!("{head}{tail}\n"));
}

#[test]
fn nemesis_events_of_any_kind_read_back() {
    let step = || "s".to_owned();
    let nodes = || vec!["n2".to_owned()];
    let melt = Fault {
        kind: "melt".into(),
        id: 1,
        step: step(),
        nodes: nodes(),
        effect: Effect::PoweredOff,
        summary: "n2 melted".into(),
        ..Fault::default()
    };
    for (action, json) in [
        (
            Nemesis::Fault(melt),
            r#""f":"melt","value":{"id":1,"step":"s","nodes":["n2"],"effect":"powered-off","summary":"n2 melted"}"#,
        ),
        (
            Nemesis::Undo(Undo::new(UndoKind::Start, step(), nodes())),
            r#""f":"start","value":{"step":"s","nodes":["n2"]}"#,
        ),
        (
            Nemesis::Proof(Proof { id: 1, evidence: "gone".into() }),
            r#""f":"proof","value":{"id":1,"evidence":"gone"}"#,
        ),
    ] {
        let line = line(Body::Nemesis(action.clone()));
        assert!(line.contains(json), "{line}");
        assert_eq!(read(&line), Some(action));
    }
}

#[test]
fn thirteen_kinds_imply_their_effect_and_summary() {
    for (kind, effect, summary) in [
        ("kill", Effect::Down, "n1 and n2 killed"),
        ("stop", Effect::Down, "n1 and n2 stopped"),
        ("pause", Effect::Paused, "n1 and n2 paused"),
        ("power-off", Effect::PoweredOff, "n1 and n2 lost power"),
        ("wipe", Effect::Wiped, "n1 and n2 wiped"),
        ("partition", Effect::Cut, "links of n1 and n2 cut"),
        ("delay", Effect::Degraded, "links of n1 and n2 delayed"),
        ("loss", Effect::Degraded, "packets of n1 and n2 disturbed"),
        ("reorder", Effect::Degraded, "packets of n1 and n2 disturbed"),
        ("duplicate", Effect::Degraded, "packets of n1 and n2 disturbed"),
        ("transfer", Effect::LeaderMoved, "transfer to n1 and n2 requested"),
        ("evict", Effect::Evicted, "n1 and n2 evicted"),
        ("drop-reply", Effect::Instant, "a reply to n1 and n2 dropped"),
    ] {
        assert_eq!(fault(kind, r#"{"id":1,"nodes":["n1","n2"]}"#), Some((effect, summary.into())));
    }
}

#[test]
fn any_other_kind_needs_an_effect() {
    assert_eq!(fault("melt", r#"{"id":1}"#), None);
    assert_eq!(
        fault("melt", r#"{"id":1,"effect":"molten"}"#),
        Some((Effect::Instant, "melt".into()))
    );
    for jepsens in [r#"{"n1":"killed"}"#, r#"["n1"]"#, r#""all""#, "null"] {
        assert_eq!(fault("kill", jepsens), None);
    }
}
