//! Writes small histories the way that a run does.

use floodmark_checker::{History, Kind, Options, Outcome, Verdict, check};
use floodmark_history::{
    Body, Call, Ending, Event, Nemesis, Observation, Op, Phase, ReplicaLog, RunStart, Step,
};

pub(crate) const MILLISECOND: u64 = 1_000_000;
const READER: u64 = 99;

/// Builds a small history for a test, and asserts its verdict. Events come a millisecond apart, and
/// methods without a key use key 0.
#[derive(Default)]
pub(crate) struct Script {
    pub(crate) text: Vec<u8>,
    events: u64,
    time: u64,
}

pub(crate) fn sent(key: u32, offset: u64, value: i64) -> Step {
    Step::Sent { key: key.into(), offset: Some(offset), value: value.into() }
}

pub(crate) fn unanswered(key: u32, value: i64) -> Step {
    Step::Send { key: key.into(), value: value.into() }
}

pub(crate) fn polled(key: u32, records: &[(u64, i64)]) -> Step {
    let records = records.iter().map(|&(offset, value)| (offset, value.into())).collect();
    Step::Polled(vec![(key.into(), records)])
}

/// A whole final log in epoch 0, committed to its end.
pub(crate) fn log(records: &[(u64, i64)]) -> ReplicaLog {
    ReplicaLog {
        key: 0.into(),
        is_final: true,
        leader: false,
        log_start: None,
        high_watermark: records.last().map_or(0, |last| last.0 + 1),
        records: records.iter().map(|&(offset, value)| (offset, value.into(), Some(0))).collect(),
        complete: true,
    }
}

pub(crate) fn leader_log(records: &[(u64, i64)]) -> ReplicaLog {
    ReplicaLog { leader: true, ..log(records) }
}

/// The `run-start` of a run on n1 and n2.
pub(crate) fn run_start() -> RunStart {
    let nodes = vec!["n1".into(), "n2".into()];
    RunStart { format: 1, nodes, keys: vec![0.into()], ..RunStart::default() }
}

impl Script {
    pub(crate) fn run(start: RunStart) -> Self {
        Script::default().observe("n1", Observation::RunStart(Box::new(start)))
    }

    pub(crate) fn wait(mut self, milliseconds: u64) -> Self {
        self.time += milliseconds * MILLISECOND;
        self
    }

    fn event(mut self, node: Option<&str>, body: Body) -> Self {
        let event = Event { time: self.time, node: node.map(Into::into), body };
        event.write_json(self.events, &mut self.text);
        self.events += 1;
        self.wait(1)
    }

    pub(crate) fn client(self, process: u64, phase: Phase, op: Op) -> Self {
        self.event(None, Body::Call(Call { process, phase, op, error: None, epoch: None }))
    }

    pub(crate) fn begin(self, process: u64, steps: &[Step]) -> Self {
        let asked = steps.iter().cloned().map(|step| match step {
            Step::Sent { key, value, .. } | Step::Send { key, value } => Step::Send { key, value },
            Step::Poll | Step::Polled(_) => Step::Poll,
            Step::Commit(_) => step,
        });
        self.client(process, Phase::Invoke, Op::Steps(asked.collect()))
    }

    pub(crate) fn end(self, process: u64, outcome: Phase, steps: &[Step]) -> Self {
        self.client(process, outcome, Op::Steps(steps.to_vec()))
    }

    pub(crate) fn call(self, process: u64, outcome: Phase, steps: &[Step]) -> Self {
        self.begin(process, steps).end(process, outcome, steps)
    }

    /// Two `ok` calls at once, by processes 7 and 8.
    pub(crate) fn overlap(self, a: &[Step], b: &[Step]) -> Self {
        self.begin(7, a).begin(8, b).end(7, Phase::Ok, a).end(8, Phase::Ok, b)
    }

    pub(crate) fn sends(self, process: u64, records: &[(u64, i64)]) -> Self {
        records.iter().fold(self, |script, &(offset, value)| {
            script.call(process, Phase::Ok, &[sent(0, offset, value)])
        })
    }

    pub(crate) fn poll(self, process: u64, records: &[(u64, i64)]) -> Self {
        self.call(process, Phase::Ok, &[polled(0, records)])
    }

    pub(crate) fn assign(self, process: u64, keys: &[u32], rewind: bool) -> Self {
        let op = Op::Assign { keys: keys.iter().map(|&key| key.into()).collect(), rewind };
        self.client(process, Phase::Invoke, op.clone()).client(process, Phase::Ok, op)
    }

    pub(crate) fn subscribe(self, process: u64) -> Self {
        let op = Op::Subscribe(vec![0.into()]);
        self.client(process, Phase::Invoke, op.clone()).client(process, Phase::Ok, op)
    }

    pub(crate) fn rewound_read(self, records: &[(u64, i64)]) -> Self {
        self.assign(READER, &[0], true).poll(READER, records)
    }

    /// Rewinds and reads `records`, and marks the read complete, as floodmark's own runs do.
    pub(crate) fn final_read(self, records: &[(u64, i64)]) -> Self {
        let mark = Observation::FinalRead { key: 0.into(), complete: true };
        self.rewound_read(records).observe("n1", mark)
    }

    pub(crate) fn observe(self, node: &str, observation: Observation) -> Self {
        self.event(Some(node), Body::Observer { seq: Some(1), observation })
    }

    pub(crate) fn log(self, node: &str, log: ReplicaLog) -> Self {
        self.observe(node, Observation::ReplicaLog(log))
    }

    pub(crate) fn nemesis(self, action: Nemesis) -> Self {
        self.event(None, Body::Nemesis(action))
    }

    pub(crate) fn run_end(self, outcome: Ending) -> Self {
        self.observe("n1", Observation::RunEnd { outcome, reason: None })
    }

    /// The whole ending of a run whose replicas agree on `records`.
    pub(crate) fn close(self, records: &[(u64, i64)]) -> Self {
        let script = self.final_read(records).log("n1", leader_log(records));
        script.log("n2", log(records)).run_end(Ending::Complete)
    }

    pub(crate) fn line(mut self, json: &str) -> Self {
        self.text.extend(json.bytes().chain(*b"\n"));
        self.events += 1;
        self
    }

    pub(crate) fn history(&self) -> History {
        History::read(&self.text[..]).unwrap()
    }

    pub(crate) fn check(&self) -> Outcome {
        check(&self.history(), &Options::default())
    }

    #[track_caller]
    pub(crate) fn is_valid(&self) -> Outcome {
        let outcome = self.check();
        assert_eq!(outcome.verdict, Verdict::Valid, "{outcome:#?}");
        outcome
    }

    /// Asserts that these are all the failing kinds.
    #[track_caller]
    pub(crate) fn shows(&self, counts: &[(Kind, u64)]) -> Outcome {
        let outcome = self.check();
        assert_eq!(outcome.counts, counts.iter().copied().collect(), "{outcome:#?}");
        assert_eq!(outcome.verdict, Verdict::Invalid);
        outcome
    }

    #[track_caller]
    pub(crate) fn is_unknown(&self, reason: &str) {
        let outcome = self.check();
        assert_eq!(outcome.verdict, Verdict::Unknown, "{outcome:#?}");
        assert!(outcome.reasons[0].contains(reason), "{:?}", outcome.reasons);
    }
}
