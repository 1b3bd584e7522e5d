//! The fields that every event shares, and the scalars within them.

use super::tape::{Form, Token};
use crate::event::Phase;
use crate::tables::Record;
use crate::view::shorten;
use crate::{Key, Value};

/// Calls and logs go straight from the tape to compact tables. Anything else is built as a tree first,
/// which takes up to a hundred bytes for each part, and so may have only this many.
pub(super) const PARTS_LIMIT: usize = 1_000_000;

/// What is wrong with an event. The stream adds the line.
pub(crate) type Damage = String;

pub(crate) struct Fields<'a> {
    pub(crate) whole: Form<'a>,
    pub(crate) phase: Phase,
    pub(crate) process: Form<'a>,
    pub(crate) f: Form<'a>,
    pub(crate) optional: Optional<'a>,
}

/// A null field counts as absent.
#[derive(Default)]
pub(crate) struct Optional<'a> {
    pub(crate) value: Option<Form<'a>>,
    pub(crate) time: Option<Form<'a>>,
    pub(super) node: Option<Form<'a>>,
    pub(super) error: Option<Form<'a>>,
    pub(super) epoch: Option<Form<'a>>,
    pub(super) seq: Option<Form<'a>>,
    pub(super) rewind: Option<Form<'a>>,
    pub(super) rebalances: Option<Form<'a>>,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub(super) fn of(event: Form<'a>) -> Result<Self, Damage> {
        let mut phase = None;
        let mut process = None;
        let mut f = None;
        let mut optional = Optional::default();
        for (name, value) in event.map().ok_or_else(|| expected("an event", event))? {
            let slot = match name.word() {
                Some(b"type") => &mut phase,
                Some(b"process") => &mut process,
                Some(b"f") => &mut f,
                Some(b"value") => &mut optional.value,
                Some(b"time") => &mut optional.time,
                Some(b"node") => &mut optional.node,
                Some(b"error") => &mut optional.error,
                Some(b"epoch") => &mut optional.epoch,
                Some(b"seq") => &mut optional.seq,
                Some(b"seek-to-beginning?") => &mut optional.rewind,
                Some(b"rebalance-log") => &mut optional.rebalances,
                Some(_) => continue,
                None => return Err(expected("the name of a field", name)),
            };
            if !value.is_null() && slot.replace(value).is_some() {
                return Err(format!("the event has two `{}` fields", name.text()));
            }
        }
        if event.parts() > PARTS_LIMIT {
            refuse_large_fields(event, "value")?;
        }
        let missing = |name| format!("the event has no `{name}`");
        let phase = phase.ok_or_else(|| missing("type"))?;
        Ok(Fields {
            whole: event,
            phase: (phase.word().and_then(Phase::named))
                .ok_or_else(|| expected("a `type` of invoke, ok, fail or info", phase))?,
            process: process.ok_or_else(|| missing("process"))?,
            f: f.ok_or_else(|| missing("f"))?,
            optional,
        })
    }

    pub(super) fn time(&self) -> Result<Option<u64>, Damage> {
        let Some(time) = self.optional.time else { return Ok(None) };
        match time.token() {
            // Jepsen writes -1 for an event that has no time.
            Token::Integer(nanoseconds) => Ok(nanoseconds.try_into().ok()),
            _ => match time.to_json().as_f64() {
                Some(nanoseconds) => Ok(Some(nanoseconds as u64)),
                None => Err(expected("a `time` in nanoseconds", time)),
            },
        }
    }

    /// Whether it is a `commit` of offsets. Another tool may use that name for something else.
    pub(crate) fn commits(&self) -> bool {
        let first_word = || self.optional.value?.list()?.next()?.list()?.next()?.word();
        self.f.word() == Some(b"commit") && first_word() == Some(b"commit")
    }

    pub(super) fn rewinds(&self) -> Result<bool, Damage> {
        self.optional.rewind.map_or(Ok(false), |flag| match flag.token() {
            Token::Bool(rewinds) => Ok(rewinds),
            _ => Err(expected("true or false for `seek-to-beginning?`", flag)),
        })
    }
}

pub(crate) fn key(form: Form<'_>) -> Result<Key, Damage> {
    match form.token() {
        Token::Integer(number) => Ok(Key::integer(number)),
        Token::Number(_) if form.has_huge_number() => Err(too_large("key", form)),
        Token::Text(_) | Token::Keyword(_) | Token::Number(_) => Ok(Key::from(&*form.text())),
        _ => Err(expected("a key: an integer or a string", form)),
    }
}

#[inline(always)]
pub(super) fn value(form: Form<'_>) -> Result<Value, Damage> {
    form.integer().map_or_else(|| other_value(form), |number| Ok(number.into()))
}

#[cold]
fn other_value(form: Form<'_>) -> Result<Value, Damage> {
    refuse_large("a record's value", form)?;
    if form.has_huge_number() {
        return Err(too_large("value", form));
    }
    Ok(Value::from_json(form.to_json()))
}

pub(super) fn refuse_large(what: &str, form: Form<'_>) -> Result<(), Damage> {
    match form.parts() > PARTS_LIMIT {
        true => Err(format!("{what} has over {PARTS_LIMIT} parts")),
        false => Ok(()),
    }
}

/// Holds each field of `map` to the limit, but for the one named `exempt`.
#[cold]
pub(super) fn refuse_large_fields(map: Form<'_>, exempt: &str) -> Result<(), Damage> {
    let fields = map.map().into_iter().flatten();
    let mut others = fields.filter(|(name, _)| name.word() != Some(exempt.as_bytes()));
    others.try_for_each(|(_, field)| refuse_large("a field", field))
}

fn too_large(what: &str, found: Form<'_>) -> Damage {
    expected(&format!("a {what} with numbers that fit 64 bits"), found)
        + "; write larger ones as strings"
}

/// Kafka's clients give -1 for an offset that they do not know.
pub(super) fn offset(form: Form<'_>) -> Result<Option<u64>, Damage> {
    match form.unsigned() {
        Some(offset) if offset <= Record::MAX_OFFSET => Ok(Some(offset)),
        _ if form.is_null() || form.integer() == Some(-1) => Ok(None),
        _ => Err(expected("an offset: a whole number from 0, or null", form)),
    }
}

#[cold]
pub(super) fn expected(what: &str, found: Form<'_>) -> Damage {
    let mut found = found.to_string();
    shorten(&mut found, 80);
    format!("expected {what}, found {found}")
}
