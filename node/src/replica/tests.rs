//! Tests one replica's state machine, with the test playing the controller and the other replicas.

use std::time::Duration;

use serde_json::value::RawValue;

use super::*;
use crate::ids::{Epoch, NodeSet, RequestId};
use crate::metadata::{Liveness, Member};
use crate::protocol::{
    ControllerReply, ControllerRequest, Fetch, FetchPart, FetchPurpose, Fetched, Identity,
};
use crate::record::{Origin, Record};
use crate::settings::Acks;

const PARTITION: PartitionId = PartitionId(0);

/// The replica `n1` of three under test, with a record of what it has sent. Nodes are numbered from
/// 1, as in their names.
struct ReplicaHarness {
    replica: Replica,
    now: Time,
    metadata: Metadata,
    last_request_id: u64,
    heartbeat: RequestId,
    fetch: RequestId,
    proposals: Vec<(RequestId, NodeSet)>,
    answers: Vec<Result<u64, Refusal>>,
    fetch_replies: usize,
}

fn node(number: usize) -> NodeId {
    NodeId::new(number - 1)
}

fn set(numbers: &[usize]) -> NodeSet {
    numbers.iter().map(|&number| node(number)).collect()
}

fn value() -> Box<RawValue> {
    RawValue::NULL.to_owned()
}

impl ReplicaHarness {
    /// Starts a replica whose log has `leo` records of epoch 0, and a HW of 0.
    fn new(leo: u64, settings: &[(&str, &str)]) -> ReplicaHarness {
        let config = Config::of(3, settings);
        let mut metadata = Metadata::initial(&config);
        metadata.members.fill(Member { incarnation: Incarnation(1), liveness: Liveness::Alive });
        let log = RecoveredLog {
            leo: Offset(leo),
            epochs: EpochCache::of(&[(0, 0)]),
            ..RecoveredLog::default()
        };
        let mut harness = ReplicaHarness {
            replica: Replica::new(config, node(1), 0, Recovered { clean: None, logs: vec![log] }),
            now: Time::ZERO,
            metadata,
            last_request_id: 0,
            heartbeat: RequestId(0),
            fetch: RequestId(0),
            proposals: Vec::new(),
            answers: Vec::new(),
            fetch_replies: 0,
        };
        harness.step(Input::Tick);
        harness
    }

    fn step(&mut self, input: Input) {
        for effect in self.replica.step(self.now, [input]) {
            match effect {
                Effect::CallController(
                    request_id,
                    ControllerRequest::Propose { proposals, .. },
                ) => {
                    self.proposals.push((
                        request_id,
                        proposals[0].isr.iter().map(|member| member.node).collect(),
                    ));
                }
                Effect::CallController(request_id, _) => self.heartbeat = request_id,
                Effect::Fetch(request_id, ..) => self.fetch = request_id,
                Effect::Reply(_, Reply::Produced(answer)) => {
                    self.answers.push(answer.map(|ack| ack.offset.unwrap().0))
                }
                Effect::Reply(_, Reply::Fetched(_)) => self.fetch_replies += 1,
                _ => {}
            }
        }
    }

    fn pass(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.step(Input::Tick);
    }

    fn tell(&mut self, leader: usize, epoch: u64, isr: &[usize]) {
        self.metadata.version += 1;
        let assignment = &mut self.metadata.partitions[0];
        assignment.leader = Some(node(leader));
        assignment.epoch = Epoch(epoch);
        assignment.isr = set(isr);
        assignment.partition_epoch += 1;
        self.step(Input::ControllerReplied(
            self.heartbeat,
            Some(ControllerReply::Metadata(self.metadata.clone())),
        ));
    }

    fn produce(&mut self, sequence: Option<u64>) {
        self.last_request_id += 1;
        let origin = sequence.map(|sequence| Origin { producer: 1, sequence });
        let send = Produce {
            partition: PARTITION,
            values: vec![value()],
            acks: Acks::All,
            origin,
            timeout: Duration::from_secs(5),
        };
        self.step(Input::Produce(RequestId(self.last_request_id), send));
    }

    /// Gives the replica a fetch from a follower in its first incarnation.
    fn fetched_by(&mut self, number: usize, epoch: u64, offset: u64) {
        self.last_request_id += 1;
        let part = FetchPart {
            partition: PARTITION,
            epoch: Epoch(epoch),
            offset: Offset(offset),
            latest_epoch: None,
            purpose: FetchPurpose::Records,
        };
        let from = Identity { node: node(number), incarnation: Incarnation(1) };
        self.step(Input::Fetch(RequestId(self.last_request_id), Fetch { from, parts: vec![part] }));
    }

    fn receive(&mut self, request_id: RequestId, count: usize, hw: u64) {
        let records = vec![Record { epoch: Epoch(0), origin: None, value: value() }; count];
        self.step(Input::Fetched(
            request_id,
            Some(vec![Fetched::Records { hw: Offset(hw), records }]),
        ));
    }

    fn leo_and_hw(&self) -> (u64, u64) {
        let status = self.replica.status(PARTITION);
        (status.leo.0, status.hw.0)
    }
}

#[test]
fn a_send_is_acknowledged_once_the_whole_isr_has_asked_beyond_it() {
    let mut harness = ReplicaHarness::new(0, &[]);
    harness.tell(1, 0, &[1, 2, 3]);
    harness.produce(None);
    harness.fetched_by(2, 0, 1);
    harness.fetched_by(3, 0, 0);
    assert_eq!((harness.answers.len(), harness.fetch_replies), (0, 1));
    harness.fetched_by(3, 0, 1);
    assert_eq!(harness.answers, [Ok(0)]);
    assert_eq!(harness.fetch_replies, 1, "the HW alone releases no fetch");
    harness.pass(100);
    assert_eq!(harness.fetch_replies, 3);
}

#[test]
fn a_fetch_from_another_epoch_or_an_earlier_incarnation_does_not_count() {
    let mut harness = ReplicaHarness::new(1, &[]);
    harness.tell(1, 2, &[1, 2, 3]);
    harness.fetched_by(2, 2, 1);
    harness.fetched_by(3, 1, 1);
    harness.fetched_by(3, 3, 1);
    assert_eq!(harness.leo_and_hw(), (1, 0));

    harness.metadata.members[1].incarnation = Incarnation(2);
    harness.tell(1, 2, &[1, 2, 3]);
    harness.fetched_by(3, 2, 1);
    harness.fetched_by(2, 2, 1);
    assert_eq!(harness.leo_and_hw(), (1, 0));
    harness.tell(1, 2, &[1, 3]);
    assert_eq!(harness.leo_and_hw(), (1, 1));
}

#[test]
fn a_follower_enters_only_from_the_start_of_the_epoch_and_counts_while_in_flight() {
    let mut harness = ReplicaHarness::new(2, &[]);
    harness.tell(1, 1, &[1, 2]);
    harness.fetched_by(3, 1, 1);
    assert!(harness.proposals.is_empty());
    harness.fetched_by(3, 1, 2);
    let (call, isr) = harness.proposals[0];
    assert_eq!(isr, set(&[1, 2, 3]));

    harness.step(Input::ControllerReplied(call, None));
    assert_eq!(harness.proposals.len(), 2, "a failed proposal is made again");
    harness.produce(None);
    harness.fetched_by(2, 1, 3);
    assert_eq!(harness.leo_and_hw(), (3, 2));
    harness.tell(1, 1, &[1, 2]);
    assert_eq!(harness.answers, [Ok(2)]);
}

#[test]
fn a_laggard_holds_the_hw_until_the_controller_has_put_it_out() {
    let mut harness = ReplicaHarness::new(0, &[]);
    harness.tell(1, 0, &[1, 2, 3]);
    harness.produce(None);
    harness.pass(400);
    harness.fetched_by(2, 0, 1);
    harness.fetched_by(3, 0, 0);
    harness.pass(400);
    assert_eq!(harness.proposals[0].1, set(&[1, 2]));
    harness.fetched_by(2, 0, 1);
    assert!(harness.answers.is_empty());
    harness.tell(1, 0, &[1, 2]);
    assert_eq!(harness.answers, [Ok(0)]);
}

#[test]
fn only_a_refusal_before_the_append_is_definite() {
    let mut harness = ReplicaHarness::new(0, &[]);
    harness.tell(1, 0, &[1, 2]);
    harness.produce(None);
    harness.pass(5000);
    harness.produce(None);
    harness.tell(1, 0, &[1]);
    harness.produce(None);
    harness.tell(2, 1, &[2]);
    harness.produce(None);
    let leader = Some(node(2));
    let wanted = [
        Refusal::Timeout,
        Refusal::NotEnoughReplicas,
        Refusal::LeadershipLost(leader),
        Refusal::NotLeader(leader),
    ];
    assert_eq!(harness.answers, wanted.map(Err));
    assert_eq!(wanted.map(Refusal::is_definite), [false, true, false, true]);
    assert_eq!(harness.leo_and_hw(), (2, 0));
}

#[test]
fn a_retry_waits_for_the_present_hw_and_appends_nothing() {
    let mut harness = ReplicaHarness::new(0, &[("idempotence", "true")]);
    harness.tell(1, 0, &[1, 2]);
    harness.produce(Some(4));
    harness.tell(1, 1, &[1, 2]);
    harness.answers.clear();
    harness.produce(Some(4));
    harness.produce(Some(3));
    harness.fetched_by(2, 1, 1);
    assert_eq!(harness.answers, [Err(Refusal::OutOfSequence), Ok(0)]);
    assert_eq!(harness.leo_and_hw(), (1, 1));
}

#[test]
fn with_an_interval_the_hw_moves_only_on_its_timer() {
    let mut harness = ReplicaHarness::new(1, &[("hw-interval", "200ms")]);
    harness.tell(1, 1, &[1, 2]);
    harness.fetched_by(2, 1, 1);
    harness.pass(199);
    assert_eq!(harness.leo_and_hw(), (1, 0));
    harness.pass(1);
    assert_eq!(harness.leo_and_hw(), (1, 1));
}

#[test]
fn a_follower_takes_no_repeated_reply_and_none_from_an_old_epoch() {
    let mut harness = ReplicaHarness::new(0, &[]);
    harness.tell(2, 1, &[1, 2, 3]);
    let first = harness.fetch;
    harness.receive(first, 2, 5);
    harness.receive(first, 2, 5);
    assert_eq!(harness.leo_and_hw(), (2, 2));

    let to_old_leader = harness.fetch;
    harness.tell(3, 2, &[1, 3]);
    harness.receive(to_old_leader, 1, 3);
    assert_eq!(harness.leo_and_hw(), (2, 2));
    harness.receive(harness.fetch, 1, 1);
    assert_eq!(harness.leo_and_hw(), (3, 1));
}

#[test]
fn an_unclean_start_earns_no_marker_until_the_controller_knows() {
    let mut harness = ReplicaHarness::new(0, &[]);
    assert_eq!(harness.replica.marker(), None);
    harness.tell(2, 1, &[2]);
    assert_eq!(harness.replica.marker(), Some(Incarnation(1)));
}
