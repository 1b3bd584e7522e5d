//! Writes the verifiable clients' sends and reads as a history in JSON Lines, a little at a time.

use std::io::{self, Read, Write};

use serde_json::{Value as Json, json};

use super::lines::{ClientOutput, RecordAction, RecordLine};
use crate::tables::{ItemId, Table, TextId};

/// About how many bytes of events are written at a time.
const CHUNK_BYTES: usize = 64 << 10;
/// The most reads that are joined into one poll.
const POLL_RECORDS: usize = 500;

/// A stream of JSON Lines that holds the history of the verifiable clients' output. The assumed
/// sends come first, then the invocation of each send, and then the rest of each row's events.
pub(super) struct HistoryLines {
    output: ClientOutput,
    /// The values that were read, and whose sends have no line.
    assumed_sends: Vec<ItemId>,
    /// Why the output cannot support a pass. It becomes the last event.
    doubt: Option<String>,
    /// Each text as a JSON string, without its quotes.
    escaped: Table<TextId, String>,
    /// How many of the steps that [`HistoryLines::write_step`] knows are done.
    steps_done: usize,
    chunk: io::Cursor<Vec<u8>>,
}

/// The fields of a generated event that come before its `value`.
struct LeadingFields {
    time_ns: u64,
    phase: &'static str,
    process: usize,
    f: &'static str,
}

impl LeadingFields {
    fn write(&self, to: &mut Vec<u8>) -> io::Result<()> {
        let LeadingFields { time_ns, phase, process, f } = self;
        write!(to, r#"{{"time":{time_ns},"type":"{phase}","process":{process},"f":"{f}","value":"#)
    }
}

impl HistoryLines {
    pub(super) fn new(
        output: ClientOutput,
        assumed_sends: Vec<ItemId>,
        doubt: Option<String>,
    ) -> Self {
        let mut escaped = Table::default();
        for text in output.texts.table.rows() {
            let quoted = Json::from(text.as_str()).to_string();
            escaped.push(quoted[1..quoted.len() - 1].to_owned());
        }
        HistoryLines {
            output,
            assumed_sends,
            doubt,
            escaped,
            steps_done: 0,
            chunk: io::Cursor::default(),
        }
    }

    /// Writes the events of the next step. Returns false if there is none left.
    fn write_step(&mut self, to: &mut Vec<u8>) -> io::Result<bool> {
        let rows = &self.output.rows;
        let step = self.steps_done;
        self.steps_done += 1;
        if let Some(&value) = self.assumed_sends.get(step) {
            for phase in ["invoke", "info"] {
                let head =
                    LeadingFields { time_ns: 0, phase, process: rows.len() + step, f: "send" };
                self.write_send(to, &head, value, RecordAction::SendFailed { message: None })?;
            }
            return Ok(true);
        }
        let place = step - self.assumed_sends.len();
        if let Some(row) = rows.get(place) {
            let head = LeadingFields { time_ns: 0, phase: "invoke", process: place, f: "send" };
            self.write_send(to, &head, row.value, row.action)?;
        } else if place < 2 * rows.len() {
            let written = self.write_rest(to, place - rows.len())?;
            self.steps_done += written - 1;
        } else if let Some(reason) = self.doubt.take() {
            let time_ns = rows.last().map_or(0, |last| self.time_ns(last));
            let event = json!({
                "time": time_ns, "type": "info", "process": "observer", "f": "doubt",
                "value": {"why": reason},
            });
            writeln!(to, "{event}")?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn time_ns(&self, row: &RecordLine) -> u64 {
        (row.time_ms - self.output.rows[0].time_ms).saturating_mul(1_000_000)
    }

    /// Writes the completion of the send at `place`, or the whole of the poll that begins there.
    /// Returns how many rows that covers.
    fn write_rest(&self, to: &mut Vec<u8>, place: usize) -> io::Result<usize> {
        let row = &self.output.rows[place];
        let head =
            |phase, f| LeadingFields { time_ns: self.time_ns(row), phase, process: place, f };
        let RecordAction::Read { partition, offset } = row.action else {
            // Under acks=0 nothing was acknowledged, and an error may follow the append.
            let is_acknowledged = matches!(row.action, RecordAction::Sent { offset: 0.., .. });
            let phase = if is_acknowledged { "ok" } else { "info" };
            return self.write_send(to, &head(phase, "send"), row.value, row.action).map(|()| 1);
        };
        let values = &self.output.values;
        let topic = values[row.value].topic;
        head("invoke", "poll").write(to)?;
        to.extend_from_slice(b"[[\"poll\"]]}\n");
        head("ok", "poll").write(to)?;
        write!(to, r#"[["poll",{{"{}-{partition}":["#, self.escaped[topic])?;
        write!(to, "[{offset},{}]", values[row.value].value)?;
        // Reads of consecutive offsets are in order whoever made them, so one poll may have them
        // all.
        let mut joined = 1;
        for next in self.output.rows[place + 1..].iter().take(POLL_RECORDS - 1) {
            let due = offset.checked_add(joined as i64).filter(|_| offset >= 0);
            let Some(due) =
                due.filter(|&offset| next.action == RecordAction::Read { partition, offset })
            else {
                break;
            };
            if next.time_ms != row.time_ms || values[next.value].topic != topic {
                break;
            }
            write!(to, ",[{due},{}]", values[next.value].value)?;
            joined += 1;
        }
        to.extend_from_slice(b"]}]]}\n");
        Ok(joined)
    }

    /// Writes one event of a send. It writes nothing if `action` is a read.
    fn write_send(
        &self,
        to: &mut Vec<u8>,
        head: &LeadingFields,
        value: ItemId,
        action: RecordAction,
    ) -> io::Result<()> {
        let sent = &self.output.values[value];
        let partition = match action {
            RecordAction::Sent { partition, .. } => Some(partition),
            // An error names no partition.
            RecordAction::SendFailed { .. } => sent.read_from,
            RecordAction::Read { .. } => return Ok(()),
        };
        head.write(to)?;
        write!(to, r#"[["send","{}"#, self.escaped[sent.topic])?;
        if let Some(partition) = partition {
            write!(to, "-{partition}")?;
        }
        let value = &sent.value;
        match action {
            _ if head.phase == "invoke" => writeln!(to, r#"",{value}]]}}"#),
            RecordAction::Sent { offset, .. } => writeln!(to, r#"",[{offset},{value}]]]}}"#),
            RecordAction::SendFailed { message: Some(message) } => {
                writeln!(to, r#"",{value}]],"error":"{}"}}"#, self.escaped[message])
            }
            _ => writeln!(to, r#"",{value}]]}}"#),
        }
    }
}

impl Read for HistoryLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let mut bytes = std::mem::take(&mut self.chunk).into_inner();
            bytes.clear();
            while bytes.len() < CHUNK_BYTES && self.write_step(&mut bytes)? {}
            self.chunk = io::Cursor::new(bytes);
        }
        self.chunk.read(buffer)
    }
}
