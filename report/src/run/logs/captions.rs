//! This module writes the sentences under each frame of the replicas' logs, which say what happened
//! in that frame.

use floodmark_history::{Effect, Electorate, Nemesis, Observation, Role, TruncationRule, UndoKind};

use super::replica::ReplicaState;
use super::replies::{ClientReply, ReplyKind};
use crate::text::{clipped, counted, sentence};

pub(super) fn name(node: &str) -> String {
    clipped(node, 48)
}

fn names(nodes: &[String]) -> String {
    if nodes.is_empty() { "nobody".to_owned() } else { clipped(&nodes.join(", "), 100) }
}

/// Describes the offsets from `start` up to, but not including, `end`.
fn span(start: u64, end: u64) -> String {
    floodmark_words::offsets(start, end.saturating_sub(1).max(start))
}

/// Describes an observation, if it is worth a sentence. `before` is the state of the reporting
/// replica just before it.
pub(super) fn observation(seen: &Observation, before: Option<&ReplicaState>) -> Option<String> {
    let node = before.map_or_else(String::new, |state| name(state.name));
    Some(match seen {
        Observation::Election { leader, epoch, drawn_from, .. } => {
            let how = match drawn_from {
                Electorate::Isr => ", from the ISR",
                Electorate::Elr => ", from the eligible leader replicas",
                Electorate::LastMember => ", as the last replica to have left the ISR",
                Electorate::Unclean => ", from outside the ISR: an unclean election",
                Electorate::Unstated => "",
            };
            format!("{} is elected leader for epoch {epoch}{how}.", name(leader))
        }
        Observation::IsrChange { leader, isr, .. } => {
            let leaderless = if leader.is_none() { "There is no leader. " } else { "" };
            format!("{leaderless}The ISR holds {}.", names(isr))
        }
        Observation::Role { role: Role::Leader, epoch, leo, .. } => {
            format!(
                "{node} takes office, and will stamp epoch {epoch} on records from offset {leo}."
            )
        }
        Observation::Role { role: Role::Follower, epoch, .. } => {
            format!("{node} starts to follow in epoch {epoch}.")
        }
        Observation::Truncate { from, to, leader, rule, .. } if to < from => {
            let dropped = span(*to, *from);
            let rule = truncation(*rule, &name(leader));
            format!("{node} truncates to {to}{rule}, and drops {dropped}.")
        }
        Observation::Recover { leo, hw, .. } => {
            let gone = match before?.leo.saturating_sub(*leo) {
                0 => String::new(),
                gone => format!(" Its disk has lost {}.", counted(gone, "record", "records")),
            };
            format!("{node} opens its log with LEO {leo} and HW {hw}.{gone}")
        }
        Observation::LogStart { offset, .. } if *offset > before?.start => {
            format!("{node} deletes the records before offset {offset}.")
        }
        Observation::NodeExit { stopping, .. } if before.is_some() => {
            format!("{node} {}.", if *stopping { "fails as it stops" } else { "exits by itself" })
        }
        _ => return None,
    })
}

fn truncation(rule: TruncationRule, leader: &str) -> String {
    match rule {
        TruncationRule::OwnHighWatermark => ", its own high watermark".to_owned(),
        TruncationRule::FallbackHighWatermark => {
            ", its own high watermark, for want of an answer about its epoch".to_owned()
        }
        TruncationRule::LeaderHighWatermark => format!(", the high watermark of {leader}"),
        TruncationRule::EpochStart => format!(", where the epoch of {leader} starts"),
        TruncationRule::EpochEnd => format!(", the end of an epoch that it asked {leader} about"),
        TruncationRule::LeaderLogEnd => format!(", where the log of {leader} ends"),
        TruncationRule::Other => String::new(),
    }
}

pub(super) fn nemesis(action: &Nemesis) -> Option<String> {
    let (nodes, what) = match action {
        Nemesis::Fault(fault) => {
            let mut text = clipped(&fault.summary, 160);
            if fault.effect == Effect::PoweredOff {
                text += ". Only a restart will show what had reached the disk";
            }
            return Some(sentence(&text));
        }
        Nemesis::Undo(undo) => match undo.kind {
            UndoKind::Start => (&undo.nodes, "is started"),
            UndoKind::Resume => (&undo.nodes, "resumes"),
            UndoKind::Mend => (&undo.nodes, "has a sound disk and clock again"),
            UndoKind::Release if !undo.faults.is_empty() => {
                return Some("One held request or thread is let go.".to_owned());
            }
            UndoKind::Release => return Some("Held requests and threads are let go.".to_owned()),
            UndoKind::Heal => return Some("The network heals.".to_owned()),
        },
        Nemesis::Proof(_) => return None,
    };
    let each = if nodes.len() > 1 { "Each of " } else { "" };
    (!nodes.is_empty()).then(|| format!("{each}{} {what}.", names(nodes)))
}

pub(super) fn reply(reply: &ClientReply) -> String {
    let node = reply.node.map_or_else(|| "The leader".to_owned(), name);
    let value = clipped(&reply.value, 48);
    match reply.answer {
        ReplyKind::Acknowledged { offset } => {
            format!("{node} acknowledges value {value} at offset {offset}.")
        }
        ReplyKind::Read { offset } => format!("A consumer reads value {value} at offset {offset}."),
        ReplyKind::Refused => format!("The send of value {value} is refused."),
        ReplyKind::Unknown => format!("The send of value {value} ends with no acknowledgement."),
    }
}

/// Says that a replica's log grew from `start` to its present end.
pub(super) fn growth(state: &ReplicaState, start: u64) -> String {
    let verb = if state.leads() { "appends" } else { "copies" };
    format!("{} {verb} {}.", name(state.name), span(start, state.leo))
}

/// Says that a replica's high watermark rose, if it did.
pub(super) fn watermark(before: &ReplicaState, now: &ReplicaState) -> Option<String> {
    let node = name(now.name);
    let hw = now.hw;
    (hw > before.hw && before.halted.is_none()).then(|| {
        if now.leads() {
            format!("{node} raises its HW to {hw}, which commits {}.", span(before.hw, hw))
        } else {
            format!("{node} learns that the HW is {hw}.")
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_election_names_only_an_electorate_that_was_stated() {
        let told = |drawn_from| {
            let election = Observation::Election {
                key: 0_u32.into(),
                leader: "n2".into(),
                epoch: 3,
                isr: Vec::new(),
                drawn_from,
            };
            observation(&election, None)
        };
        assert_eq!(told(Electorate::Unstated).unwrap(), "n2 is elected leader for epoch 3.");
        assert_eq!(
            told(Electorate::Isr).unwrap(),
            "n2 is elected leader for epoch 3, from the ISR."
        );
    }
}
