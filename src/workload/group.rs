//! The members of one consumer group, which come, go and crash. They commit the offsets of what
//! they have processed. Under `exactly-once`, to process is to copy each input to its output, in a
//! transaction that has the offsets too.

use std::collections::BTreeMap;

use anyhow::Result;
use floodmark_history::{Call, Coordinated, Key, Op, Phase, Step, Value};
use floodmark_system::Description;
use floodmark_system::client::{ClientOptions, Completion, Durability, TransactionalId, poll};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use tokio::time::sleep;

use super::{Ending, LivenessCheck, PAUSE, Process, Stop, Transactor, Workload, WorkloadContext};

const MEMBERS: u32 = 3;
/// How many batches a member takes in a short life. Lives are short until one has ended in the
/// crash that a run waits for.
const SHORT_LIFE: std::ops::Range<u32> = 3..20;
const LIFE: std::ops::Range<u32> = 20..300;
/// The share of transactions that are aborted on purpose, and made again.
const ABORTED: f64 = 0.1;

/// How a member of the group ends, with its last batch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Departure {
    CrashesBeforeProcessing,
    Leaves,
    CrashesBeforeCommitting,
}

const DEPARTURES: [Departure; 4] = [
    Departure::CrashesBeforeProcessing,
    Departure::Leaves,
    Departure::CrashesBeforeCommitting,
    Departure::Leaves,
];

/// One member of the workload's group, which is replaced by a new client whenever it leaves or
/// crashes.
struct Member {
    transactor: Transactor,
    random: ChaCha8Rng,
    stop: Stop,
    /// This is `None` unless the member copies its inputs.
    copies: Option<Copies>,
    commits_first: bool,
    /// Whether its present client is in the group, with nothing in doubt.
    is_subscribed: bool,
}

/// The output to which each input is copied.
pub(crate) struct Copies(BTreeMap<Key, Key>);

impl Copies {
    pub(crate) fn of(system: &Description) -> Copies {
        let pairs = system.inputs().into_iter().zip(system.outputs());
        Copies(pairs.map(|(from, to)| (from.into(), to.into())).collect())
    }

    /// The sends that copy what a poll returned, as one call for each input.
    pub(crate) fn sends_for(&self, polled: &Completion) -> Vec<Vec<Step>> {
        let copy = |(input, records): &(Key, Vec<(u64, Value)>)| {
            let output = self.0.get(input)?;
            let send = |(_, value): &(u64, Value)| Step::Send {
                key: output.clone(),
                value: value.clone(),
            };
            Some(records.iter().map(send).collect())
        };
        polled.batches().iter().filter_map(copy).collect()
    }
}

pub(super) fn join(workload: &mut Workload, context: WorkloadContext<'_>) -> Result<()> {
    let system = context.cluster.describe();
    let copies = system.workload.needs(Coordinated::Transactions);
    for number in 0..MEMBERS {
        let options = ClientOptions {
            transactional_id: copies.then_some(TransactionalId(number + 1)),
            ..ClientOptions::new(system.timing.failover, Durability::Configured)
        };
        let member = Member {
            transactor: Transactor::new(Process::new(context.cluster, context.counters, options)?),
            random: context.random(number),
            stop: workload.stop_signal(),
            copies: copies.then(|| Copies::of(system)),
            commits_first: system.workload.commits_first,
            is_subscribed: false,
        };
        workload.clients.spawn(member.work(number as usize));
    }
    Ok(())
}

impl Member {
    async fn work(mut self, first_departure: usize) -> Result<LivenessCheck> {
        'lives: for departure in DEPARTURES.into_iter().cycle().skip(first_departure) {
            let has_crashed = *self.transactor.process.counters.has_crashed.get();
            let mut batches = self.random.random_range(if has_crashed { LIFE } else { SHORT_LIFE });
            // Trouble ends a life early, and the next one takes up what was left of it.
            while batches > 0 {
                if self.stop.is_due() {
                    break 'lives;
                }
                self.transactor.process.options.is_doomed = departure != Departure::Leaves;
                self.transactor.reopen()?;
                self.live(&mut batches, departure).await?;
                self.stop.pause().await;
            }
        }
        Ok(LivenessCheck::member(self.transactor, self.is_subscribed))
    }

    /// Runs one client's time in the group. After any doubt that ends, so that the group's offsets
    /// decide.
    async fn live(&mut self, batches: &mut u32, departure: Departure) -> Result<()> {
        self.is_subscribed = false;
        if self.copies.is_some() && self.transactor.get_ready().await?.has_failed() {
            return Ok(());
        }
        let keys = self.transactor.process.all_partitions();
        let mut goes_on =
            self.transactor.process.call(Op::Subscribe(keys)).await.phase == Phase::Ok;
        while goes_on && *batches > 0 && !self.stop.is_due() {
            let next = sleep(PAUSE * 3);
            let departure = if *batches == 1 { departure } else { Departure::Leaves };
            let polled = self.poll(departure).await;
            goes_on = polled.phase != Phase::Info;
            if !polled.batches().is_empty() {
                *batches -= 1;
                goes_on = self.process(&polled, departure).await?;
            }
            goes_on &= !self.transactor.process.has_failed;
            self.stop.unless(next).await;
        }
        self.is_subscribed = goes_on;
        Ok(())
    }

    /// Polls once. In a history, a member has processed what its `ok` polls returned.
    async fn poll(&mut self, departure: Departure) -> Completion {
        let process = &mut self.transactor.process;
        process.begin([poll()]);
        let mut polled = process.invoke(&poll()).await;
        if departure == Departure::CrashesBeforeProcessing
            && self.copies.is_none()
            && !polled.batches().is_empty()
        {
            polled = Completion::failed(&polled.op, Call::UNPROCESSED);
        }
        process.end(&polled);
        polled
    }

    /// Processes what a poll returned, and says whether its offsets are known to be committed.
    async fn process(&mut self, polled: &Completion, departure: Departure) -> Result<bool> {
        let mut commit = Some(polled.commit_step());
        let is_alone =
            self.commits_first || (self.copies.is_none() && departure == Departure::Leaves);
        if let Some(commit) = commit.take_if(|_| is_alone)
            && self.transactor.process.call(Op::Steps(vec![commit])).await.phase != Phase::Ok
        {
            return Ok(false);
        }
        let Some(copies) = &self.copies else {
            self.note_crash(departure == Departure::CrashesBeforeProcessing);
            return Ok(commit.is_none());
        };
        let mut calls = copies.sends_for(polled);
        self.note_crash(departure != Departure::Leaves && !calls.is_empty());
        calls.extend(commit.map(|commit| vec![commit]));
        let ending = match departure {
            Departure::Leaves if self.random.random_bool(ABORTED) => Ending::Abort,
            Departure::Leaves => return self.transact(&calls, Ending::Commit).await,
            Departure::CrashesBeforeProcessing | Departure::CrashesBeforeCommitting => {
                Ending::Crash
            }
        };
        self.transact(&calls, ending).await?;
        Ok(self.transactor.is_ready() && self.transact(&calls, Ending::Commit).await?)
    }

    fn note_crash(&self, is_with_inputs: bool) {
        if is_with_inputs {
            self.transactor.process.counters.has_crashed.set(true);
        }
    }

    /// Makes one transaction, and says whether it committed.
    async fn transact(&mut self, calls: &[Vec<Step>], ending: Ending) -> Result<bool> {
        if self.transactor.begin(calls.concat()).await?.has_failed() {
            return Ok(false);
        }
        for call in calls {
            self.transactor.advance(call.len()).await.ok();
        }
        Ok(self.transactor.end(ending).await?.is_some_and(|ended| ended.phase == Phase::Ok))
    }
}
