//! Reads the events of the nemesis, the observer and any other process that is not a client.

use serde_json::json;

use super::fields::{self, Damage, Fields, expected};
use super::tape::Form;
use crate::event::nemesis::Nemesis;
use crate::event::observation::{Observation, ReplicaLog};
use crate::tables::{NonClientEvent, Tables};
use crate::view::shorten;

/// The newest version of floodmark's own events that this reader knows.
const FORMAT: u32 = 1;
const FOREIGN_TEXT_LIMIT: usize = 1000;

pub(super) fn read(history: &mut Tables, event: &Fields<'_>) -> Result<NonClientEvent, Damage> {
    let value = event.optional.value;
    let own = match event.process.word() {
        Some(b"observer") => {
            let seq = event.optional.seq.and_then(Form::unsigned);
            observation(event)?.map(|observation| NonClientEvent::Observer { seq, observation })
        }
        Some(b"nemesis") => value
            .filter(|value| value.parts() <= fields::PARTS_LIMIT)
            .and_then(|value| Nemesis::read(&event.f.text(), value.to_json()))
            .map(NonClientEvent::Nemesis),
        Some(_) if !matches!(event.f.word(), Some(b"send" | b"poll" | b"txn")) => None,
        _ => return Err(expected("an integer for a client's `process`", event.process)),
    };
    Ok(own.unwrap_or_else(|| {
        let mut text = value.map(|value| value.to_string()).unwrap_or_default();
        shorten(&mut text, FOREIGN_TEXT_LIMIT);
        let process = history.texts.intern(&*event.process.text());
        let f = history.texts.intern(&*event.f.text());
        NonClientEvent::Foreign { process, phase: event.phase, f, text }
    }))
}

/// Reads an observer's event. A damaged one is an error if the verdict rests on it, and otherwise
/// gives `None`, so that it is kept as foreign.
fn observation(event: &Fields<'_>) -> Result<Option<Observation>, Damage> {
    let f = event.f.text();
    let value = event.optional.value;
    let deserialize = || {
        value.map_or(Ok(()), |value| fields::refuse_large("its `value`", value))?;
        let event = json!({"f": f, "value": value.map_or_else(|| json!({}), Form::to_json)});
        serde_json::from_value(event).map_err(|error| error.to_string())
    };
    let observation = match &*f {
        "replica-log" if event.optional.node.is_none() => Err("it names no `node`".to_owned()),
        "replica-log" => replica_log(value).map(Observation::ReplicaLog),
        "run-start" => refuse_newer(value).map(|()| deserialize())?,
        "run-end" | "final-read" | "node-exit" | "stall" | "promise" => deserialize(),
        "hanging-transaction" | "doubt" => deserialize(),
        "log-start" | "delete-records" | "recreated" => deserialize(),
        _ => return Ok(deserialize().ok()),
    };
    observation.map(Some).map_err(|cause| format!("bad `{f}` event: {cause}"))
}

/// Refuses a `run-start` of a newer format. The format is read first and alone, since the rest of a
/// newer event may have any shape.
fn refuse_newer(start: Option<Form<'_>>) -> Result<(), Damage> {
    match start.and_then(|start| start.field("format")?.unsigned()) {
        Some(format) if format > FORMAT.into() => Err(format!(
            "the history has format {format}, and this floodmark reads up to {FORMAT}; \
             use a newer one"
        )),
        _ => Ok(()),
    }
}

/// Reads a `replica-log`. Its records come straight off the tape, with no tree of JSON in between,
/// since there are as many as the run wrote.
fn replica_log(value: Option<Form<'_>>) -> Result<ReplicaLog, Damage> {
    let value = value.ok_or("it has no `value`")?;
    fields::refuse_large_fields(value, "records")?;
    let head = value.map().ok_or_else(|| expected("a map", value))?.map(|(name, field)| {
        (name.text(), if name.word() == Some(b"records") { json!([]) } else { field.to_json() })
    });
    let mut log: ReplicaLog =
        serde_json::from_value(head.collect()).map_err(|error| error.to_string())?;
    let records = value.field("records").and_then(Form::list).ok_or("`records` is not a list")?;
    for record in records {
        let wrong = || expected("a record: [offset, value, epoch or null]", record);
        let mut parts = record.list().ok_or_else(wrong)?;
        let offset = parts.next().and_then(Form::unsigned).ok_or_else(wrong)?;
        let value = fields::value(parts.next().ok_or_else(wrong)?)?;
        let epoch = parts.next().filter(|epoch| !epoch.is_null());
        let epoch = epoch.map(|epoch| epoch.unsigned().ok_or_else(wrong)).transpose()?;
        log.records.push((offset, value, epoch));
    }
    log.records.shrink_to_fit();
    Ok(log)
}
