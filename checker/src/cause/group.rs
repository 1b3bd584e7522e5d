//! Explains why a consumer group went past a record whose work was not done.

use floodmark_history::Phase;
use floodmark_history::tables::{CallRow, Function, Id};

use super::{Beat, Cause, CauseKind};
use crate::Anomaly;
use crate::index::Index;

/// Finds a cause only if the member that was served the record committed its offset outside any
/// transaction.
pub(super) fn explain(index: &Index<'_>, anomaly: &Anomaly) -> Option<Cause> {
    let history = index.history;
    let item = super::item_of(index, anomaly)?;
    let advance = index.commits[history.items[item].key].passing(anomaly.offset?)?;
    let commit =
        Some(&history.calls[advance.call]).filter(|call| call.function != Function::Txn)?;
    let (earlier, later) = history.calls.rows().split_at(advance.call.position());
    let is_its = |call: &&CallRow| call.process == commit.process;
    let poll = earlier.iter().rfind(is_its)?;
    history.polled(poll).find(|record| record.item == item)?;

    let member = index.process_of(advance.call);
    let value = index.value_of(item);
    let why = |call: &CallRow| call.error.map(|it| format!(": {}", history.texts[it]));
    let served =
        format!("process {member} was served value {value}{}", why(poll).unwrap_or_default());
    let committed = format!("process {member} committed offset {}", advance.offset);
    let mut story = vec![
        Beat::of(history, poll.end(), served),
        Beat::of(history, commit.end(), committed).decisive_if(true),
    ];
    let work = later.iter().filter(is_its).nth(1).filter(|call| call.outcome != Phase::Ok);
    story.extend(work.filter(|call| call.function == Function::Txn).map(|call| {
        let text = format!("its transaction did not commit{}", why(call).unwrap_or_default());
        Beat::of(history, call.end(), text)
    }));
    let summary =
        format!("Process {member} committed the record's offset before its work was done.");
    Some(Cause::new(CauseKind::EarlyCommit, summary, story))
}
