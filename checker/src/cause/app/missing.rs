//! Explains an input that has no output. Either Kafka took the output and lost it, or the service
//! went past the input before Kafka had its output.

use std::collections::BTreeSet;

use floodmark_history::tables::EventId;
use floodmark_history::{AppCommit, AppProduce, Observation};

use super::Case;
use crate::cause::{Beat, Cause, CauseKind};
use crate::index::app::{Input, Request};

const WAIT_FOR_ALL: &str = "Give the service's producer acks=all.";
const COMMIT_LAST: &str = "Commit an offset only once its output is safe. Turn enable.auto.commit \
    off, and check that each delivery or write succeeded before you commit. A flush that times out \
    has not succeeded.";
const CHECK_DELIVERIES: &str = "Check the result of every send or write. If one fails, try it \
    again or exit, and commit nothing past its input.";
const COMMIT_WITHIN: &str = "Commit the offsets in the transaction that has the outputs, with \
    sendOffsetsToTransaction. After an abort, seek back to the last committed offsets.";
const READ_FROM_EARLIEST: &str = "Give the service's consumer auto.offset.reset=earliest.";
const KEEP_OFFSETS: &str = "The service never committed an offset. Give its consumer a group.id \
    and auto.offset.reset=earliest, and commit each offset once its output is safe.";

pub(super) fn explain(case: &Case<'_>) -> Option<Cause> {
    let commit = case.run.commit_past(case.key, case.input.offset);
    let produces = case.run.produces_of(case.input.id);
    let is_taken =
        |it: &&Request<'_, AppProduce>| it.content.offset.is_some() || it.content.acks == 0;
    if let Some(taken) = produces.iter().rfind(is_taken) {
        return Some(lost_after_it_was_taken(case, taken, commit));
    }
    if let Some((commit, next)) = commit.filter(|(commit, _)| commit.event < case.sent()) {
        let summary = format!(
            "Kafka lost earlier inputs of {}, and gave this one an offset that the service had \
             already passed.",
            case.key
        );
        let mut story = case.faults_around(case.sent());
        story.push(case.commit_beat(commit, next));
        return Some(case.cause(CauseKind::LostInKafka, summary, story, None));
    }
    if let Some(cause) = began_after_it(case, commit).filter(|_| produces.is_empty()) {
        return Some(cause);
    }
    let (commit, next) = commit?;
    Some(passed_over(case, commit, next))
}

/// A broker acknowledged the output, or was not asked to.
fn lost_after_it_was_taken(
    case: &Case<'_>,
    taken: &Request<'_, AppProduce>,
    commit: Option<(&Request<'_, AppCommit>, u64)>,
) -> Cause {
    let AppProduce { broker, acks, in_transaction, .. } = taken.content;
    let instance = case.instance(taken.process);
    let mut story = vec![case.produce_beat(taken).decisive_if(*acks >= 0)];
    story.extend(commit.map(|(commit, next)| case.commit_beat(commit, next)));
    if *in_transaction && let Some(ending) = uncommitted_ending(case, taken) {
        story.push(ending.decisive_if(true));
        let summary = format!(
            "The output was in a transaction of {instance} that did not commit, and the input's \
             offset was committed all the same."
        );
        return case.cause(CauseKind::EarlyCommit, summary, story, Some(COMMIT_WITHIN));
    }
    story.extend(case.faults_around(taken.event));
    story.extend(how_the_log_lost_it(case, taken));
    let (kind, summary, change) = match acks {
        0 => (
            CauseKind::WeakAcks,
            format!("{instance} sends with acks=0, and so never heard that the output was not kept."),
            Some(WAIT_FOR_ALL),
        ),
        1 => (
            CauseKind::WeakAcks,
            format!(
                "{instance} sends with acks=1. {broker} acknowledged the output by itself, and the \
                 log went on without it."
            ),
            Some(WAIT_FOR_ALL),
        ),
        _ => (
            CauseKind::LostInKafka,
            "Kafka lost an output that it had acknowledged under acks=all. The service is not at fault."
                .into(),
            None,
        ),
    };
    case.cause(kind, summary, story, change)
}

/// How the transaction that had `taken` ended, unless its producer committed it.
fn uncommitted_ending(case: &Case<'_>, taken: &Request<'_, AppProduce>) -> Option<Beat> {
    let history = case.index.history;
    let instance = case.instance(taken.process);
    let later = history.observations().filter(|&(at, _)| at > taken.event);
    let mut own = later.filter(|&(at, _)| history.node(at) == Some(instance));
    let ending = own.find_map(|(at, observation)| match observation {
        Observation::AppEndTransaction { commits } => Some((at, Some(*commits))),
        Observation::AppStart {} => Some((at, None)),
        _ => None,
    });
    match ending {
        Some((_, Some(true))) => None,
        Some((at, Some(false))) => {
            Some(case.beat(at, format!("{instance} aborted that transaction")))
        }
        Some((_, None)) | None => case.end_of(taken.process).map(|(beat, _)| beat),
    }
}

/// The next change of the output partition's leader, and the truncation that took the output.
fn how_the_log_lost_it(case: &Case<'_>, taken: &Request<'_, AppProduce>) -> Vec<Beat> {
    let history = case.index.history;
    let AppProduce { key: partition, broker, offset, .. } = taken.content;
    let had_it = |from: u64, to: u64| offset.is_some_and(|offset| (to..from).contains(&offset));
    let truncation = history.observations().find_map(|(at, observation)| match observation {
        Observation::Truncate { key, from, to, .. }
            if at > taken.event
                && key == partition
                && history.node(at) == Some(broker)
                && had_it(*from, *to) =>
        {
            Some((at, format!("{broker} truncated {key} from offset {from} to {to}")))
        }
        _ => None,
    });
    let Some((truncated, text)) = truncation else { return Vec::new() };
    let before = history.observations().take_while(|&(at, _)| at < truncated);
    let election = before.filter_map(|(at, observation)| match observation {
        Observation::Election { key, leader, .. } if key == partition && leader != broker => {
            Some(case.beat(at, format!("{leader} was elected to lead {key}")))
        }
        _ => None,
    });
    election.last().into_iter().chain([case.beat(truncated, text)]).collect()
}

/// The group had no offset for the partition, and the process that took it over began at its end.
fn began_after_it(
    case: &Case<'_>,
    commit: Option<(&Request<'_, AppCommit>, u64)>,
) -> Option<Cause> {
    let first_commit = case.run.commits_of(case.key).next().map(|(commit, _)| commit.event);
    let is_before_any_commit = |end: &EventId| first_commit.is_none_or(|first| *end < first);
    let mut ends = case.run.processes.iter().map(|process| process.end);
    let ended = ends.position(|end| end.as_ref().is_some_and(is_before_any_commit))?;
    if first_commit != commit.map(|(commit, _)| commit.event) {
        return None;
    }
    let (end, how) = case.end_of(ended)?;
    let mut story = vec![end.decisive_if(true)];
    story.extend(commit.map(|(commit, next)| case.commit_beat(commit, next)));
    let summary = format!(
        "{} {how} before the service had committed any offset of {}, and the service then began \
         after this input.",
        case.instance(ended),
        case.key
    );
    let change = if case.run.commits.is_empty() { KEEP_OFFSETS } else { READ_FROM_EARLIEST };
    Some(case.cause(CauseKind::OffsetReset, summary, story, Some(change)))
}

/// A process committed its way past the input, though no broker had taken the output.
fn passed_over(case: &Case<'_>, commit: &Request<'_, AppCommit>, next: u64) -> Cause {
    let instance = case.instance(commit.process);
    let tries = case.run.produces_of(case.input.id);
    let mut story = Vec::from_iter(tries.last().map(|request| case.produce_beat(request)));
    let committed = case.commit_beat(commit, next).decisive_if(true);
    let end = case.end_of(commit.process).filter(|_| !went_on_without_it(case, commit.process));
    let Some((end, how)) = end else {
        story.push(committed);
        story.extend(case.faults_around(case.input.event.min(commit.event)));
        let fate = match (tries.is_empty(), case.run.app.outputs.is_empty()) {
            (_, true) => "was never written",
            (true, false) => "never reached a broker",
            (false, false) => "was never acknowledged",
        };
        let summary = format!(
            "The output {fate}. {instance} committed offset {next} of {} all the same, and went on \
             to later inputs.",
            case.key
        );
        return case.cause(CauseKind::DroppedOutput, summary, story, Some(CHECK_DELIVERIES));
    };
    let ended = case.run.processes[commit.process].end.unwrap_or(commit.event);
    story.extend([committed, end]);
    story.extend(case.held_at(commit.process, ended));
    let unsafe_output = match case.run.app.outputs.is_empty() {
        true => "it had written",
        false => "a broker had acknowledged",
    };
    let summary = format!(
        "{instance} committed offset {next} of {}, and {how} before {unsafe_output} the output of \
         offset {}.",
        case.key, case.input.offset
    );
    case.cause(CauseKind::EarlyCommit, summary, story, Some(COMMIT_LAST))
}

/// Whether a process got later work done, where this input's output would have come first had the
/// process still held it.
fn went_on_without_it(case: &Case<'_>, process: usize) -> bool {
    let run = case.run;
    let own_commits = run.commits_of(case.key).filter(|(commit, _)| commit.process == process);
    let committed = own_commits.map(|(_, next)| next).max().unwrap_or(0);
    let later = run.inputs[case.key].iter().filter(|it| it.offset > case.input.offset);
    if run.app.outputs.is_empty() {
        // No other process reads an input that this one has committed.
        let mut own = later.filter(|input| input.offset < committed);
        return own.any(|input| run.outputs.contains_key(&input.id));
    }
    // A producer keeps the order within each partition, and any of them may have been this output's.
    // That includes one which this process never reached, and only another process wrote to.
    let taken = |input: &Input| {
        run.produces_of(input.id).iter().filter(|request| request.content.offset.is_some())
    };
    let own_later = later.flat_map(taken).filter(|request| request.process == process);
    let after = BTreeSet::from_iter(own_later.map(|request| &request.content.key));
    let all = run.inputs[case.key].iter().flat_map(taken);
    let ever = BTreeSet::from_iter(all.map(|request| &request.content.key));
    !after.is_empty() && after == ever
}
