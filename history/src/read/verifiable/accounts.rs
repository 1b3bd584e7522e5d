//! Whether the output has a line for every send.
//!
//! A producer that ends cleanly prints a `tool_data` line, which counts its sends. That line does not
//! name its producer, so it can only be compared with the totals, or matched by its counts.

use floodmark_words::count;
use foldhash::HashMap;

use super::lines::Output;

/// What one `tool_data` line counts.
pub(super) struct Summary {
    pub(super) sent: u64,
    pub(super) successes: Option<u64>,
}

/// The send lines of one producer.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) sends: u64,
    pub(super) successes: u64,
}

pub(super) enum Coverage {
    /// Every producer counted its sends, and each of those has its line.
    EverySend,
    /// Some producer did not count its sends, as when it was killed.
    Unstated,
    /// A producer counted sends that have no line. This holds the reason for an `unknown`.
    Lacking(String),
}

pub(super) fn coverage(output: &Output) -> Coverage {
    let Output { summaries, producers, .. } = output;
    let counted = summaries.iter().map(|it| it.sent).fold(0, u64::saturating_add);
    let counted_successes =
        summaries.iter().filter_map(|it| it.successes).fold(0, u64::saturating_add);
    let shown: u64 = producers.values().map(|it| it.sends).sum();
    let shown_successes: u64 = producers.values().map(|it| it.successes).sum();
    let has_every_summary = !summaries.is_empty() && summaries.len() >= producers.len();
    let shortfall = if counted > shown {
        format!("{}, and the output has lines for {shown}", count(counted, "send"))
    } else if counted_successes > shown_successes {
        let successes = count(counted_successes, "successful send");
        format!("{successes}, and the output has lines for {shown_successes}")
    } else if has_every_summary {
        return if counted == shown { Coverage::EverySend } else { Coverage::Unstated };
    } else if let Some(summary) = unmatched_summary(output) {
        format!("{}, which matches the lines of no producer", count(summary.sent, "send"))
    } else {
        return Coverage::Unstated;
    };
    Coverage::Lacking(format!("`tool_data` counts {shortfall}, so a lost record could go unseen"))
}

/// In the totals, the lines of a producer that was killed can make up for those that another lacks.
fn unmatched_summary(output: &Output) -> Option<&Summary> {
    let mut most_sends_by_successes: HashMap<u64, u64> = HashMap::default();
    for tally in output.producers.values() {
        let most = most_sends_by_successes.entry(tally.successes).or_default();
        *most = tally.sends.max(*most);
    }
    output.summaries.iter().find(|summary| {
        summary.successes.is_some_and(|successes| {
            most_sends_by_successes.get(&successes).copied().unwrap_or(0) < summary.sent
        })
    })
}
