//! Counts the clients' errors by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use floodmark_history::tables::{Table, Tables, TextId};
use floodmark_history::{Call, Observation, shorten};

const MOST_NAMES: usize = 20;
const OTHERS: &str = "others";
const LONGEST_NAME: usize = 60;
/// The exception classes that only wrap the error that matters.
const WRAPPERS: [&str; 4] =
    ["KafkaError", "KafkaException", "ExecutionException", "CompletionException"];

pub(super) fn by_name(history: &Tables) -> BTreeMap<String, u64> {
    let mut by_text: Table<TextId, u64> = history.texts.table.parallel();
    for error in history.calls.rows().iter().filter_map(|call| call.error) {
        by_text[error] += 1;
    }
    let of_calls = by_text.iter().map(|(text, &count)| (history.texts[text].as_str(), count));
    let unrecorded = history.observations().filter_map(|(_, observation)| match observation {
        Observation::ClientError { error, .. } => Some((error.as_str(), 1)),
        _ => None,
    });
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for (text, count) in of_calls.chain(unrecorded) {
        if count > 0 && !Call::STAGED_ERRORS.contains(&text) {
            *counts.entry(name_of(text)).or_default() += count;
        }
    }
    let mut commonest = Vec::from_iter(counts);
    commonest.sort_by_key(|&(_, count)| Reverse(count));
    let rare = commonest.split_off(MOST_NAMES.min(commonest.len()));
    let mut counts = BTreeMap::from_iter(commonest);
    for (_, count) in rare {
        *counts.entry(OTHERS.into()).or_default() += count;
    }
    counts
}

/// The class or the code that an error's text names. If it names none, this is the text with `N`
/// for each number.
fn name_of(text: &str) -> String {
    let without_paths = text.split_whitespace().filter(|token| !token.contains('/'));
    let mut words = without_paths
        .flat_map(|token| token.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let named = words.find(|word| is_identifier(word) && !WRAPPERS.contains(word));
    // Each wrapper puts its own words first, so a long text has its cause after its last colon.
    let cause = text.rsplit(": ").next().filter(|_| text.len() > LONGEST_NAME);
    let mut name = named.map_or_else(|| without_numbers(cause.unwrap_or(text)), str::to_owned);
    shorten(&mut name, LONGEST_NAME);
    name
}

/// Whether a word is written like `NotLeader`, `_TIMED_OUT` or `MOVED`.
fn is_identifier(word: &str) -> bool {
    let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
    let begins_so = word.starts_with(|c: char| c.is_ascii_uppercase() || c == '_');
    let is_id = word.bytes().any(|byte| byte.is_ascii_digit());
    begins_so && capitals >= 2 && word.len() > 4 && !is_id && !word.ends_with("Request")
}

fn without_numbers(text: &str) -> String {
    let characters: Vec<char> = text.lines().next().unwrap_or_default().trim().chars().collect();
    let runs = characters.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.map(|run| if run[0].is_ascii_digit() { 'N' } else { run[0] }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clients_error_gets_its_name() {
        for (text, name) in [
            ("org.apache.kafka.common.errors.TimeoutException: Expiring 1", "TimeoutException"),
            (
                "send: Message production error: MessageTimedOut (Local: timed out)",
                "MessageTimedOut",
            ),
            ("KafkaError{code=_MSG_TIMED_OUT,val=-192,str=\"Local\"}", "_MSG_TIMED_OUT"),
            ("[Error 45] OutOfOrderSequenceNumber", "OutOfOrderSequenceNumber"),
            ("Timed out ProduceRequest", "Timed out ProduceRequest"),
            ("write /data/NLgiiP/1.blk: full", "write /data/NLgiiP/N.blk: full"),
            (
                "commit-txn: Transaction error: Failed to end transaction: Broker: \
                 Producer is fenced",
                "Producer is fenced",
            ),
            ("not-leader", "not-leader"),
            ("HTTP 503 from n12\nand more", "HTTP N from nN"),
        ] {
            assert_eq!(name_of(text), name);
        }
    }
}
