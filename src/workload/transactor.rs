//! A transaction: several calls to a client, and one call in the history.
//!
//! It is `ok` if its commit is acknowledged, and `fail` only if no commit was ever asked for. A commit
//! that ends in any other way may yet take effect, whatever an abort after it says.

use anyhow::Result;
use floodmark_history::{Call, Control, Op, Phase, Step};
use floodmark_system::TopicPartition;
use floodmark_system::client::{Completion, sends};

use super::Process;

/// What came of work that a cluster may refuse. A failure of floodmark itself is an error instead.
#[must_use]
pub(crate) enum Attempt<T = ()> {
    Succeeded(T),
    /// The client or the cluster gave this reason.
    Failed(String),
}

impl<T> Attempt<T> {
    pub(crate) fn has_failed(&self) -> bool {
        matches!(self, Attempt::Failed(_))
    }

    /// Turns a failed attempt into an error, for a caller that cannot go on without it.
    pub(crate) fn or_error(self) -> Result<T> {
        match self {
            Attempt::Succeeded(value) => Ok(value),
            Attempt::Failed(why) => Err(anyhow::Error::msg(why)),
        }
    }
}

/// A client that makes transactions, with the transaction that it has open.
pub(crate) struct Transactor {
    pub(crate) process: Process,
    is_ready: bool,
    open: Option<OpenTransaction>,
}

/// The steps of a transaction that has begun, and the first thing that has gone wrong in it.
struct OpenTransaction {
    /// The first `done` of the steps have their answers.
    steps: Vec<Step>,
    done: usize,
    trouble: Option<String>,
}

/// How a client is to end its transaction.
pub(crate) enum Ending {
    /// The client commits, or aborts if a step has gone wrong.
    Commit,
    Abort,
    /// The client is dropped with the transaction open.
    Crash,
}

impl Transactor {
    /// Makes transactions with `process`, which must have a transactional id.
    pub(crate) fn new(process: Process) -> Self {
        Transactor { process, is_ready: false, open: None }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Whether its client has been initialised, and so is not new.
    pub(crate) fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Steps that send a new value to each of these partitions.
    pub(crate) fn sends_to(&self, partitions: &[TopicPartition]) -> Vec<Step> {
        let values = self.process.counters.new_values(partitions.len());
        partitions
            .iter()
            .zip(values)
            .flat_map(|(&to, value)| sends(to, [value]).steps().to_vec())
            .collect()
    }

    async fn control(&mut self, control: Control) -> Result<(), String> {
        let done = self.process.call_unrecorded(Op::Control(control)).await;
        if done.phase == Phase::Ok { Ok(()) } else { Err(done.error_message()) }
    }

    pub(crate) fn reopen(&mut self) -> Result<()> {
        self.is_ready = false;
        self.process.reopen()
    }

    /// Initialises the client, which ends what an earlier client with its id has left open. A
    /// client that refuses is replaced.
    pub(crate) async fn get_ready(&mut self) -> Result<Attempt> {
        if !self.is_ready {
            if let Err(why) = self.control(Control::InitTxn).await {
                return self.reopen().map(|()| Attempt::Failed(why));
            }
            self.is_ready = true;
        }
        Ok(Attempt::Succeeded(()))
    }

    /// Begins a transaction of these steps. Nothing is recorded unless the client has begun it.
    pub(crate) async fn begin(&mut self, steps: Vec<Step>) -> Result<Attempt> {
        if let Attempt::Failed(why) = self.get_ready().await? {
            return Ok(Attempt::Failed(why));
        }
        if let Err(why) = self.control(Control::BeginTxn).await {
            return self.reopen().map(|()| Attempt::Failed(why));
        }
        self.process.begin([Op::Transaction(steps.clone())]);
        self.open = Some(OpenTransaction { steps, done: 0, trouble: None });
        Ok(Attempt::Succeeded(()))
    }

    /// Makes its next `count` steps as one call: a poll, a commit, or sends to one partition.
    pub(crate) async fn advance(&mut self, count: usize) -> Result<(), String> {
        let OpenTransaction { steps, done, trouble } =
            self.open.as_mut().ok_or("no transaction is open")?;
        if let Some(next) = steps.get_mut(*done..*done + count).filter(|_| trouble.is_none()) {
            let answer = self.process.invoke(&Op::Steps(next.to_vec())).await;
            next.iter_mut()
                .zip(answer.op.steps())
                .for_each(|(step, answered)| step.clone_from(answered));
            *done += count;
            if answer.phase != Phase::Ok {
                *trouble = Some(answer.error_message());
            }
        }
        trouble.clone().map_or(Ok(()), Err)
    }

    /// Ends the open transaction, or returns `None` if none is open. A client that cannot end one
    /// is replaced.
    pub(crate) async fn end(&mut self, ending: Ending) -> Result<Option<Completion>> {
        let Some(OpenTransaction { steps, done, trouble }) = self.open.take() else {
            return Ok(None);
        };
        let trouble = trouble.or((done < steps.len()).then(|| Call::CUT_SHORT.into()));
        let call = Op::Transaction(steps);
        let completion = match (&ending, trouble) {
            (Ending::Crash, _) => Completion::failed(&call, Call::CRASHED),
            (_, Some(why)) => Completion::failed(&call, why),
            (Ending::Abort, None) => Completion::failed(&call, Call::ABORTED),
            (Ending::Commit, None) => {
                let commit = self.process.invoke(&Op::Control(Control::CommitTxn)).await;
                match commit.phase {
                    Phase::Ok => Completion::ok(call, None),
                    _ => Completion::unknown(&call, commit.error_message()),
                }
            }
        };
        let is_over = match ending {
            Ending::Crash => false,
            _ => completion.phase == Phase::Ok || self.control(Control::AbortTxn).await.is_ok(),
        };
        self.process.end(&completion);
        if !is_over || self.process.has_failed {
            self.reopen()?;
        }
        Ok(Some(completion))
    }
}
