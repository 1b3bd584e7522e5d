//! Reads the lines that Kafka's verifiable clients print into compact rows.

use std::borrow::Cow;

use foldhash::HashMap;

use super::coverage::{ProducerTotals, SendLineCounts};
use crate::Value;
use crate::read::ReadError;
use crate::read::fields::{Damage, expected};
use crate::read::stream::Stream;
use crate::read::tape::{Form, Tape};
use crate::tables::{Id, Interner, ItemId, Table, TextId};
use crate::view::shorten;

const ERROR_LIMIT: usize = 500;

/// All that Kafka's verifiable producers and consumers printed, in compact form.
#[derive(Default)]
pub(super) struct ClientOutput {
    /// The sends and the reads, in the order of their timestamps.
    pub(super) rows: Vec<RecordLine>,
    pub(super) values: Table<ItemId, TopicValue>,
    /// The topics' names, and the errors' messages.
    pub(super) texts: Interner<TextId, String>,
    /// The send lines of each producer, which is known by its topic and its `--value-prefix`.
    pub(super) producers: HashMap<(TextId, TextId), SendLineCounts>,
    /// The `tool_data` lines.
    pub(super) summaries: Vec<ProducerTotals>,
    /// How many sends were answered with an offset.
    pub(super) acknowledged: u64,
}

/// One line of a verifiable client that reports the send or the read of a record.
pub(super) struct RecordLine {
    pub(super) time_ms: u64,
    pub(super) value: ItemId,
    pub(super) action: RecordAction,
}

/// What a verifiable client's line says happened to a record.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RecordAction {
    /// The send succeeded. Under `acks=0`, its offset is -1.
    Sent {
        partition: u32,
        offset: i64,
    },
    SendFailed {
        message: Option<TextId>,
    },
    Read {
        partition: u32,
        offset: i64,
    },
}

/// One distinct value of one topic, and whether the verifiable clients sent and read it.
pub(super) struct TopicValue {
    pub(super) topic: TextId,
    pub(super) value: Value,
    is_sent: bool,
    /// The first partition that a consumer read the value from.
    pub(super) read_from: Option<u32>,
}

/// Collects the verifiable clients' lines, one at a time, into a [`ClientOutput`].
#[derive(Default)]
struct OutputReader {
    output: ClientOutput,
    value_ids: HashMap<(TextId, Value), ItemId>,
    /// The time of the latest line. A line without a timestamp has that of the line before it.
    time_ms: u64,
    /// How many records the `records_consumed` lines count.
    consumed: u64,
    /// How many records the `record_data` lines show.
    shown: u64,
}

impl ClientOutput {
    /// Reads the line on `tape` and all that follow it.
    pub(super) fn read(
        stream: &mut Stream<'_>,
        tape: &mut Tape,
    ) -> Result<ClientOutput, ReadError> {
        let mut reader = OutputReader::default();
        stream.pass_over_log_lines();
        loop {
            reader.take(tape.root()).map_err(|why| ReadError::input(Some(stream.line()), why))?;
            if !stream.next(tape)? {
                break;
            }
        }
        let OutputReader { mut output, consumed, shown, .. } = reader;
        if consumed > shown {
            let cause = format!(
                "{consumed} records were consumed and {shown} shown; run every consumer with \
                 --verbose"
            );
            return Err(ReadError::input(None, cause));
        }
        // Each client has a file of its own, and those were joined.
        output.rows.sort_by_key(|row| row.time_ms);
        Ok(output)
    }

    /// The values that a consumer read, and that no producer's line names.
    pub(super) fn unreported_values(&self) -> Vec<ItemId> {
        self.values.iter().filter(|(_, value)| !value.is_sent).map(|(id, _)| id).collect()
    }
}

impl OutputReader {
    fn take(&mut self, line: Form<'_>) -> Result<(), Damage> {
        if !super::begins_with(line) && line.field("process").is_none() {
            // A logger may write its lines as JSON too.
            return Ok(());
        }
        let timestamp = line.field("timestamp").or_else(|| line.field("time_ms"));
        self.time_ms = timestamp.and_then(Form::unsigned).unwrap_or(self.time_ms);
        match &*text(line, "name")? {
            "producer_send_success" => {
                let partition = number(line, "partition")?;
                let offset = number(line, "offset")?;
                self.output.acknowledged += u64::from(offset >= 0);
                self.take_send(line, RecordAction::Sent { partition, offset })?;
            }
            "producer_send_error" => {
                let message = text(line, "message").ok().map(|message| {
                    let mut message = message.into_owned();
                    shorten(&mut message, ERROR_LIMIT);
                    self.output.texts.intern(&message)
                });
                self.take_send(line, RecordAction::SendFailed { message })?;
            }
            "record_data" => {
                let partition = number(line, "partition")?;
                let offset = number(line, "offset")?;
                let value = self.push(line, RecordAction::Read { partition, offset })?;
                self.output.values[value].read_from.get_or_insert(partition);
                self.shown += 1;
            }
            "records_consumed" => {
                let partitions = field(line, "partitions")?;
                for batch in partitions.list().ok_or_else(|| wrong("partitions", partitions))? {
                    self.consumed = self.consumed.saturating_add(number(batch, "count")?);
                }
            }
            "tool_data" => {
                let sent = number(line, "sent")?;
                let successes = line.field("acked").and_then(Form::unsigned);
                self.output.summaries.push(ProducerTotals { sent, successes });
            }
            _ => {}
        }
        Ok(())
    }

    fn take_send(&mut self, line: Form<'_>, action: RecordAction) -> Result<(), Damage> {
        let id = self.push(line, action)?;
        let printed = text(line, "value")?;
        let ClientOutput { values, texts, producers, .. } = &mut self.output;
        let value = &mut values[id];
        if std::mem::replace(&mut value.is_sent, true) {
            let topic = &texts[value.topic];
            return Err(format!(
                "the value {printed:.80} is sent to {topic:.80} twice; give each producer a \
                 --value-prefix of its own"
            ));
        }
        let prefix = printed.rsplit_once('.').map_or("", |(prefix, _)| prefix);
        let tally = producers.entry((value.topic, texts.intern(prefix))).or_default();
        tally.sends += 1;
        tally.successes += u64::from(matches!(action, RecordAction::Sent { .. }));
        Ok(())
    }

    /// Adds the row of a line that has a topic and a value, and returns that value.
    fn push(&mut self, line: Form<'_>, action: RecordAction) -> Result<ItemId, Damage> {
        let ClientOutput { rows, values, texts, .. } = &mut self.output;
        let topic = texts.intern(&*text(line, "topic")?);
        let value = value_of(&text(line, "value")?);
        let id = *self.value_ids.entry((topic, value.clone())).or_insert(ItemId::at(values.len()));
        if id.position() == values.len() {
            values.push(TopicValue { topic, value, is_sent: false, read_from: None });
        }
        rows.push(RecordLine { time_ms: self.time_ms, value: id, action });
        Ok(id)
    }
}

/// Parses a printed value. Without `--value-prefix`, the values are whole numbers.
fn value_of(text: &str) -> Value {
    let number = text.parse::<i64>().ok().filter(|number| number.to_string() == text);
    number.map_or_else(|| Value::from_json(text.into()), Value::from)
}

fn field<'a>(line: Form<'a>, name: &str) -> Result<Form<'a>, Damage> {
    line.field(name)
        .ok_or_else(|| format!("not a line of Kafka's verifiable clients: it has no `{name}`"))
}

fn text<'a>(line: Form<'a>, name: &str) -> Result<Cow<'a, str>, Damage> {
    let found = field(line, name)?;
    found.word().map(String::from_utf8_lossy).ok_or_else(|| wrong(name, found))
}

fn number<N: TryFrom<i64>>(line: Form<'_>, name: &str) -> Result<N, Damage> {
    let found = field(line, name)?;
    found.integer().and_then(|number| number.try_into().ok()).ok_or_else(|| wrong(name, found))
}

fn wrong(name: &str, found: Form<'_>) -> Damage {
    expected(&format!("`{name}` as Kafka's verifiable clients print it"), found)
}
