//! Decides whether the output of Kafka's verifiable producers has a line for every send.
//!
//! A producer that ends cleanly prints a `tool_data` line, which counts its sends. That line does
//! not name its producer, so it can only be compared with the totals, or matched by its counts.

use floodmark_words::count;
use foldhash::HashMap;

use super::lines::ClientOutput;

/// The totals that a verifiable producer prints in its `tool_data` line as it ends.
pub(super) struct ProducerTotals {
    pub(super) sent: u64,
    pub(super) successes: Option<u64>,
}

/// How many send lines one verifiable producer printed, and how many of those were successes.
#[derive(Default)]
pub(super) struct SendLineCounts {
    pub(super) sends: u64,
    pub(super) successes: u64,
}

/// Whether the verifiable producers' output is known to have a line for every send.
pub(super) enum Coverage {
    /// Every producer counted its sends, and each of those has its line.
    EverySend,
    /// Some producer did not count its sends, as when it was killed.
    Unstated,
    /// A producer counted sends that have no line. This holds the reason for an `unknown`.
    Lacking(String),
}

pub(super) fn of(output: &ClientOutput) -> Coverage {
    let ClientOutput { summaries, producers, .. } = output;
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

/// Finds a `tool_data` line that no producer's lines match. The totals can hide one, since the
/// lines of a producer that was killed can make up for those that another lacks.
fn unmatched_summary(output: &ClientOutput) -> Option<&ProducerTotals> {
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
