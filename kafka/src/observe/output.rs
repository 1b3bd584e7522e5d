//! Reads the lines of a broker's output that tell of a partition, in the words of each release.

use floodmark_system::{Logs, TopicPartition};
use std::ops::Range;
use std::str::FromStr;

/// Something that a broker has done to its replica of one partition.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ReplicaEvent {
    /// The replica has opened its log, and recovered it if need be. The number is its log end
    /// offset, if the line gives one.
    Loaded(Option<u64>),
    /// The replica has been told who leads. KRaft brokers also give their log end and high
    /// watermark.
    Role { leader: Leader, epoch: u64, offsets: Option<(u64, u64)> },
    /// The replica's next truncation is to its high watermark, since it has no epoch to go by.
    Fallback,
    /// The replica is about to truncate its log to this offset.
    Truncate(u64),
    /// The broker has put the replica's log aside, to delete it.
    Deleted,
    /// The offsets from the replica's log start to its high watermark. This comes from a fetch, and
    /// not from a line of output.
    Committed(Range<u64>),
}

/// The leader that a broker's line names for a partition.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Leader {
    Itself,
    Broker(i32),
}

/// Whether the line says that a broker, a controller or ZooKeeper has finished starting.
pub(crate) fn is_ready(line: &str) -> bool {
    ["started (kafka.server.KafkaServer)", "Kafka Server started", "binding to port"]
        .iter()
        .any(|phrase| line.contains(phrase))
}

/// The release, if the line is the one in which a process names its own.
pub(crate) fn version(line: &str) -> Option<&str> {
    line.split_once("Kafka version")?.1.trim_start_matches([' ', ':']).split(' ').next()
}

/// The partition that a line is about, and what it says. The data folder's path must be cut out
/// first, since it could look like anything.
pub(crate) fn read(line: &str, logs: &Logs) -> Option<(TopicPartition, ReplicaEvent)> {
    let has = |phrase| line.contains(phrase);
    let event = if has("Completed load of") {
        ReplicaEvent::Loaded(after(line, "logEndOffset=").or(after(line, "log end offset ")))
    } else if let Some(epoch) = after(line, " starts at leader epoch ")
        && (has(" with topic id ") || has("Current leader is "))
    {
        let leader = after(line, "Current leader is ").map_or(Leader::Itself, Leader::Broker);
        let offsets = after(line, " from offset ").zip(after(line, "high watermark "));
        ReplicaEvent::Role { leader, epoch, offsets }
    } else if has("eceived LeaderAndIsr request ") {
        let leader = after(line, " leader=").or_else(|| after(line, "Leader:"))?;
        let epoch = after(line, " leaderEpoch=").or_else(|| after(line, "LeaderEpoch:"))?;
        ReplicaEvent::Role { leader: Leader::Broker(leader), epoch, offsets: None }
    } else if has("Log for partition ") && has(" is renamed to ") {
        ReplicaEvent::Deleted
    } else if has("will be used for truncation") || has("due to local high watermark") {
        ReplicaEvent::Fallback
    } else if has("Truncating to offset ") || has("Truncating log ") {
        ReplicaEvent::Truncate(after(line, " to offset ")?)
    } else {
        return None;
    };
    let partition = logs.topics.iter().find_map(|topic| {
        let name = topic.name;
        let forms = [format!("{name}-"), format!("[{name},"), format!("'{name}', partitionIndex=")];
        topic.partition(forms.iter().find_map(|form| after_whole_name(line, form))?)
    });
    Some((partition?, event))
}

/// The first number after a `phrase` that has a topic's name, where that is no end of a longer name.
fn after_whole_name(line: &str, phrase: &str) -> Option<u32> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_part = |at: usize| phrase.starts_with(is_in_name) && line[..at].ends_with(is_in_name);
    let mut whole = line.match_indices(phrase).filter(|&(at, _)| !is_part(at));
    whole.find_map(|(at, _)| {
        line[at + phrase.len()..].split(|c| !is_in_name(c) || c == '.').next()?.parse().ok()
    })
}

/// The first number that comes straight after `phrase`.
fn after<T: FromStr>(line: &str, phrase: &str) -> Option<T> {
    line.split(phrase)
        .skip(1)
        .find_map(|rest| rest.split(|c: char| !c.is_ascii_digit() && c != '-').next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_is_understood() {
        let role = |leader, epoch, offsets| Some(ReplicaEvent::Role { leader, epoch, offsets });
        for (line, event) in [
            (
                "Completed load of log log-7 with 1 log segments and log end offset 3",
                Some(ReplicaEvent::Loaded(Some(3))),
            ),
            (
                "Completed load of Log(dir=/log-7, topicId=log-1, topic=log, logEndOffset=5)",
                Some(ReplicaEvent::Loaded(Some(5))),
            ),
            ("Completed load of Log(dir=/log-7, topic=log)", Some(ReplicaEvent::Loaded(None))),
            ("Truncating log log-7 to offset 2. (kafka.log.Log)", Some(ReplicaEvent::Truncate(2))),
            (
                "[UnifiedLog partition=log-7, dir=] Truncating to offset 268",
                Some(ReplicaEvent::Truncate(268)),
            ),
            (
                "Log for partition log-7 is renamed to /log-7.1f-delete and is scheduled for deletion",
                Some(ReplicaEvent::Deleted),
            ),
            ("[Log partition=log-7, dir=] Truncating to 5 has no effect", None),
            ("[Log partition=store-changelog-7, dir=] Truncating to offset 1", None),
            ("[Log partition=log-7b-0, dir=] Truncating to offset 1", None),
            ("[Log partition=__consumer_offsets-0, dir=] Truncating to offset 1", None),
            ("[UnifiedLog partition=__cluster_metadata-0, dir=] Truncating to offset 1", None),
            (
                "received LeaderAndIsr request PartitionState(controllerEpoch=1, leader=3, leaderEpoch=2) for partition [log,7]",
                role(Leader::Broker(3), 2, None),
            ),
            (
                "Received LeaderAndIsr request PartitionState(controllerEpoch=1, leader=-1, leaderEpoch=3) for partition log-7",
                role(Leader::Broker(-1), 3, None),
            ),
            (
                "Leader log-7 with topic id Some(D5) starts at leader epoch 4 from offset 9 with partition epoch 6, high watermark 8, ISR [1]",
                role(Leader::Itself, 4, Some((9, 8))),
            ),
            (
                "Follower log-7 starts at leader epoch 1 from offset 273 with partition epoch 5 and high watermark 265. Current leader is 2.",
                role(Leader::Broker(2), 1, Some((273, 265))),
            ),
        ] {
            let partition = TopicPartition::numbered(7);
            assert_eq!(
                read(line, &Logs::of_one_topic(8)),
                event.map(|event| (partition, event)),
                "{line}"
            );
        }
    }

    #[test]
    fn a_line_is_about_the_topic_that_it_names() {
        let mut logs = Logs::of_one_topic(2);
        logs.topics.push(floodmark_system::TopicSpec { name: "log2", ..logs.topics[0] });
        let about =
            |name| Some(read(&format!("Truncating log {name} to offset 2."), &logs)?.0.to_string());
        assert_eq!(
            ["log-1", "log2-1", "log3-1"].map(about),
            [Some("1".into()), Some("log2-1".into()), None]
        );
    }
}
