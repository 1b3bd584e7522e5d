//! Checks the lines that tell of elections, truncations and what each replica held.

use super::replicas::{PartitionHistory, words};
use super::{names, parts};

/// Checks the lines of one anomaly's story against what its partition's replicas reported.
pub(super) struct ReplicationStory<'a> {
    partition: PartitionHistory<'a>,
    offset: u64,
    /// The epoch of the record that "it" stands for, once a line has shown that.
    record: Option<u64>,
}

impl<'a> ReplicationStory<'a> {
    /// `lines` are the story's texts, each with its event.
    pub(super) fn new(
        partition: PartitionHistory<'a>,
        offset: u64,
        lines: &[(&str, usize)],
    ) -> Self {
        let story = ReplicationStory { partition, offset, record: None };
        let record = lines.iter().find_map(|&(text, now)| story.record_of(text, now));
        ReplicationStory { record, ..story }
    }

    /// Returns whether `text` holds as of the event `now`. A line of no known form counts as
    /// untrue.
    pub(super) fn is_true(&self, text: &str, now: usize) -> bool {
        let partition = &self.partition;
        let offset = self.offset;
        let event = &self.partition.history[now];
        let value = &event["value"];
        let is = |f: &str, node: &str| event["f"] == f && event["node"] == node;
        let has = |name: &str, number: &str| value[name].as_u64() == number.parse().ok();
        let epoch_in = |node: &str| partition.replica(node, now).epoch_at(offset);
        let holds_it = |node: &str| self.record.is_some() && epoch_in(node) == self.record;

        let answer = r"(\w+) (?:acknowledged|served) it in epoch (\d+)(?:; (.+) held it(?:, with HW (.+))?)?";
        if let Some([node, epoch, holders, marks]) = parts(answer, text) {
            let mut marks = names(marks).into_iter().cycle();
            let mut has_mark =
                |it| marks.next().is_none_or(|hw| hw == partition.replica(it, now).hw.to_string());
            // A transaction is one call to several leaders, so its event names none.
            let answering = event["node"].as_str().or_else(|| partition.leader_in(epoch));
            return answering == Some(node)
                && names(holders).into_iter().all(|it| holds_it(it) && has_mark(it));
        }
        if let Some([node, epoch, rest]) = parts(r"(\w+) elected[\w ]* \(epoch (\d+)\)(.*)", text) {
            let held = parts(r" with the record of epoch (\d+)", rest);
            return event["f"] == "election"
                && value["leader"] == node
                && has("epoch", epoch)
                && !(rest.starts_with(" without") && holds_it(node))
                && held.is_none_or(|[epoch]| epoch_in(node) == epoch.parse().ok());
        }
        if let Some([node, from, to, rest]) = parts(r"(\w+) truncated (\d+) -> (\d+)(.*)", text) {
            return is("truncate", node)
                && has("from", from)
                && has("to", to)
                && rest.contains("spared") == epoch_in(node).is_some();
        }
        if let Some([left, rest]) = parts("(.+) had left the ISR, leaving (.+)", text) {
            let before = partition.isr_before(now);
            let after = words(&value["isr"]);
            return names(rest) == after
                && names(left).iter().all(|it| before.contains(it) && !after.contains(it));
        }
        if let Some([node, leader]) = parts(r"(\w+) was admitted to (\w+)'s ISR without it", text) {
            return value["leader"] == leader
                && words(&value["isr"]).contains(&node)
                && !partition.isr_before(now).contains(&node)
                && !holds_it(node);
        }
        if let Some([node, hw]) =
            parts(r"(\w+) took office with it, but with HW (\d+), which did not cover it", text)
        {
            return is("role", node) && has("hw", hw) && holds_it(node);
        }
        if let Some([node, leo]) =
            parts(r"(\w+) took office with LEO (\d+), never having (?:had|reported) it", text)
        {
            return is("role", node)
                && has("leo", leo)
                && !partition.follow(node, now, offset, self.record).1;
        }
        if let Some([node]) =
            parts(r"(\w+) (?:took office|led on) without (?:it|that record).*", text)
        {
            return is("role", node) && value["role"] == "leader" && !holds_it(node);
        }
        if let Some([node, epoch]) =
            parts(r"(\w+) took office with the record of epoch (\d+)", text)
        {
            return is("role", node) && epoch_in(node) == epoch.parse().ok();
        }
        if let Some([node, leo]) =
            parts(r"(\w+) restarted with LEO (\d+), and with a gap at offset \d+", text)
        {
            return is("recover", node) && has("leo", leo);
        }
        if let Some([node, leo]) = parts(r"(\w+) restarted (?:without it, )?with LEO (\d+).*", text)
        {
            return is("recover", node) && has("leo", leo) && !holds_it(node);
        }
        if let Some([node, leo, hw]) =
            parts(r"(\w+) followed \w+ with LEO (\d+) and HW (\d+), and cut nothing", text)
        {
            return is("role", node)
                && has("leo", leo)
                && has("hw", hw)
                && epoch_in(node).is_some();
        }
        if let Some([node, own]) =
            parts(r"(\w+) fetched on, keeping offset \d+ of epoch (\d+) where .*", text)
        {
            return event["node"] == node && epoch_in(node) == own.parse().ok();
        }
        parts(r"value (\S+) sent, the first of those at offset \d+", text)
            .is_some_and(|[sent]| event["type"] == "invoke" && value.to_string().contains(sent))
    }

    /// Returns the epoch of the story's record, if this line shows it. That record is the one that
    /// a client was told of, or in a divergence the first to be written.
    fn record_of(&self, text: &str, now: usize) -> Option<u64> {
        if let Some([node]) = parts(r"(\w+) served it .*", text) {
            // A leader can serve a record before the next sample of its log shows it.
            let mut onwards = now..self.partition.history.len();
            return onwards.find_map(|at| self.partition.replica(node, at).epoch_at(self.offset));
        }
        let [told, first] = parts(
            r".* acknowledged it in epoch (\d+).*|.*\(epoch (\d+)\), and later wrote offset.*",
            text,
        )?;
        [told, first].concat().parse().ok()
    }
}
