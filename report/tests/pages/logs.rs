//! These tests check the section of a run's page that shows the replicas' logs frame by frame.

use serde_json::{Value, json};

use crate::MARKUP;
use crate::history_builder::HistoryBuilder;

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("no {start} in {text}"));
    rest.split_once(end).unwrap().0
}

fn section(run: &HistoryBuilder) -> String {
    between(&run.judged().1, r#"<section id="logs""#, "</section>").to_owned()
}

/// Returns the frames of the first view, in order.
fn frames(section: &str) -> Vec<&str> {
    let count: usize = between(section, r#"data-frames=""#, "\"").parse().unwrap();
    (0..count).map(|at| between(section, &format!(r#"data-number="{at}""#), "</figure>")).collect()
}

fn opening(section: &str) -> &str {
    frames(section)[between(section, r#"data-frame=""#, "\"").parse::<usize>().unwrap()]
}

/// Returns a replica's row as text: each record as `value epoch`, those just dropped in brackets,
/// and the HW and LEO marks between them.
fn log(frame: &str, node: &str) -> String {
    let row = between(frame, &format!("<th><b>{node}</b>"), "</tr>").split_once("</th>").unwrap().1;
    let slots = row.split("<td>").flat_map(|slot| {
        let (record, marks) = slot.split_once("<u").unwrap_or((slot, ""));
        let text = |html: &str| -> String {
            html.split('<').filter_map(|piece| Some(piece.split_once('>')?.1)).collect()
        };
        let ghost = record.starts_with("<del");
        [text(marks), if ghost { format!("({})", text(record)) } else { text(record) }]
    });
    slots.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join(" | ")
}

fn step(run: &mut HistoryBuilder, number: u64, text: &str) {
    run.observe("", "step", json!({"number": number, "text": text, "closing": false}));
}

fn snapshot(run: &mut HistoryBuilder, node: &str, hw: u64, records: Value) {
    let log = json!({
        "key": 0, "final": false, "complete": true, "high-watermark": hw, "records": records,
    });
    run.observe(node, "replica-log", log);
}

fn truncate(run: &mut HistoryBuilder, node: &str, from: u64, to: u64) {
    let cut = json!({
        "key": 0, "from": from, "to": to, "hw": to, "epoch": 1, "leader": "n1",
        "rule": "own-high-watermark",
    });
    run.observe(node, "truncate", cut);
}

fn sample(run: &mut HistoryBuilder, node: &str, leo: u64, hw: u64) {
    run.observe(node, "sample", json!({"key": 0, "leo": leo, "hw": hw}));
}

fn lockstep_loss() -> HistoryBuilder {
    let mut run = HistoryBuilder::started(json!({}));
    step(&mut run, 1, "produce");
    run.send(0, 7);
    snapshot(&mut run, "n1", 1, json!([[0, 7, 0]]));
    snapshot(&mut run, "n2", 0, json!([[0, 7, 0]]));
    step(&mut run, 2, "power-off n1");
    run.inject("power-off", "n1");
    run.prove("gone");
    snapshot(&mut run, "n2", 0, json!([[0, 7, 0]]));
    step(&mut run, 3, "reconcile n2");
    truncate(&mut run, "n2", 1, 0);
    snapshot(&mut run, "n2", 0, json!([]));
    step(&mut run, 4, "start n1");
    run.undo("start", "n1");
    run.observe(
        "n1",
        "recover",
        json!({"key": 0, "leo": 0, "hw": 0, "clean": false, "torn-bytes": 0}),
    );
    snapshot(&mut run, "n1", 0, json!([]));
    step(&mut run, 5, "elect n2");
    run.elect("n2", 2, &["n2"]);
    run.finish(&[]);
    run
}

#[test]
fn a_lockstep_run_has_a_frame_for_each_step() {
    let section = section(&lockstep_loss());
    let frames = frames(&section);
    let logs: Vec<_> = frames.iter().map(|frame| [log(frame, "n1"), log(frame, "n2")]).collect();
    assert_eq!(
        logs,
        [
            ["7 e0 | HW LEO", "HW | 7 e0 | LEO"],
            ["7 e0 | HW LEO", "HW | 7 e0 | LEO"],
            ["7 e0 | HW LEO", "HW LEO | (7 e0)"],
            ["HW LEO | (7 e0)", "HW LEO"],
            ["HW LEO", "HW LEO"],
        ]
    );
    assert!(frames[0].contains("n1 acknowledges value 7 at offset 0."));
    assert!(frames[1].contains(r#"class="dead""#) && frames[1].contains("no power"));
    assert!(frames[3].contains("Its disk has lost 1 record."));
    assert!(frames[4].contains("n2 is elected leader for epoch 2"));
}

#[test]
fn a_loss_opens_where_the_record_goes() {
    let section = section(&lockstep_loss());
    let frame = opening(&section);
    assert!(frame.contains("n2 truncates to 0, its own high watermark"), "{frame}");
    assert!(frame.contains(r#"<del class="e0 lost">7"#), "{frame}");
    assert!(section.contains(r#"data-anomalies="0:2 "#));
}

#[test]
fn records_that_differ_are_marked_and_a_green_run_opens_at_its_start() {
    let mut run = HistoryBuilder::started(json!({}));
    step(&mut run, 1, "produce");
    snapshot(&mut run, "n1", 0, json!([[0, 7, 1]]));
    snapshot(&mut run, "n2", 0, json!([[0, 8, 0]]));
    step(&mut run, 2, "settle");
    run.send(0, 8);
    run.finish(&[json!(8)]);
    let section = section(&run);
    let frames = frames(&section);
    assert_eq!(opening(&section), frames[0]);
    assert!(frames[0].contains("0 ≠") && !frames[1].contains("fork"));
    assert!(frames.iter().all(|frame| !frame.contains("lost")));
}

/// Builds a live run in which offset 20 is acknowledged and then truncated, with `pauses` harmless
/// faults in between.
fn live_loss(pauses: usize) -> HistoryBuilder {
    let mut run = HistoryBuilder::started(json!({"mode": "random"}));
    for node in ["n1", "n2"] {
        run.observe(node, "epoch-boundary", json!({"key": 0, "offset": 0, "epoch": 0}));
    }
    (0..20).for_each(|offset| run.send(offset, 100 + offset));
    sample(&mut run, "n1", 20, 20);
    run.send(20, 777);
    sample(&mut run, "n2", 21, 20);
    for _ in 0..pauses {
        run.inject("pause", "n2");
        run.undo("resume", "n2");
    }
    truncate(&mut run, "n2", 21, 20);
    run.observe(
        "",
        "election",
        json!({"key": 0, "leader": "n2", "epoch": 2, "isr": ["n2"], "drawn-from": "isr"}),
    );
    run.observe("n2", "role", json!({"key": 0, "role": "leader", "epoch": 2, "leo": 20, "hw": 20}));
    run.finish(&(100..120).map(Value::from).collect::<Vec<_>>());
    run
}

#[test]
fn a_live_run_is_rebuilt_around_the_lost_record() {
    let section = section(&live_loss(0));
    let kept = "117 e0 | 118 e0 | 119 e0";
    assert_eq!(log(opening(&section), "n2"), format!("{kept} | HW LEO | (777 e0)"));
    assert_eq!(log(opening(&section), "n1"), format!("{kept} | HW | 777 e0 | LEO"));
    assert!(frames(&section).last().unwrap().contains("Final logs"));
    assert!(section.contains("approximate"));
}

#[test]
fn thinning_keeps_the_acknowledgement_and_the_cut() {
    let section = section(&live_loss(3_000));
    assert!(section.len() < 100_000, "{}", section.len());
    assert!(opening(&section).contains("n2 truncates to 20"));
    assert!(section.contains("n1 acknowledges value 777 at offset 20."));
    assert!(section.contains("Left out before this one"));
}

#[test]
fn a_history_without_replicas_has_no_section() {
    let mut run = HistoryBuilder::default();
    run.send(0, 1);
    assert!(!run.judged().1.contains(r#"id="logs""#));
}

#[test]
fn text_from_the_history_stays_text() {
    let mut run = HistoryBuilder::started(json!({}));
    step(&mut run, 1, MARKUP);
    run.send(0, MARKUP);
    snapshot(&mut run, MARKUP, 0, json!([[0, MARKUP, 0], [1, "<img>", 0]]));
    run.inject("kill", MARKUP);
    run.elect(MARKUP, 1, &[MARKUP]);
    run.finish(&[]);
    let section = section(&run);
    assert!(section.contains("<th><b>&#60;/script&#62;&#60;img src=x"));
    assert_eq!(section.matches("</script>").count(), 1);
    assert!(!section.contains("<img") && !section.contains("onerror='"));
}

#[test]
fn a_report_that_trails_the_acknowledgement_cuts_nothing() {
    let mut run = HistoryBuilder::started(json!({"mode": "random"}));
    run.observe("n1", "epoch-boundary", json!({"key": 0, "offset": 0, "epoch": 0}));
    run.send(0, 1);
    run.send(1, 2);
    sample(&mut run, "n1", 1, 1);
    run.inject("kill", "n1");
    run.finish(&[json!(1)]);
    let section = section(&run);
    let killed = frames(&section).into_iter().find(|frame| frame.contains("n1 killed."));
    assert_eq!(log(killed.unwrap(), "n1"), "1 e0 | HW | 2 e0 | LEO");
}

#[test]
fn records_appended_in_one_step_take_one_sentence() {
    let mut run = HistoryBuilder::started(json!({}));
    step(&mut run, 1, "produce 3");
    (1..=3).for_each(|leo| sample(&mut run, "n1", leo, 0));
    snapshot(&mut run, "n1", 0, json!([[0, 1, 0], [1, 2, 0], [2, 3, 0]]));
    assert!(section(&run).contains("<ul> <li>n1 appends offsets 0 to 2.</li></ul>"));
}

#[test]
fn a_fault_of_any_kind_is_drawn_by_its_effect_and_told_by_its_summary() {
    let mut run = HistoryBuilder::started(json!({}));
    step(&mut run, 1, "melt n2");
    snapshot(&mut run, "n2", 0, json!([]));
    let melt = json!({"id": 1, "nodes": ["n2"], "effect": "wiped", "summary": "n2 melted"});
    run.nemesis("melt", melt);
    step(&mut run, 2, "start n2");
    run.undo("start", "n2");
    let section = section(&run);
    let frames = frames(&section);
    assert!(frames[0].contains("n2 melted.") && frames[0].contains("wiped"), "{}", frames[0]);
    assert!(!frames[1].contains("wiped"));
    assert!(run.judged().1.contains(r#"<span title="melt">"#));
}
