//! Tests one replica's state machine, with the test playing the controller and the other replicas.

use std::time::Duration;

use serde_json::value::RawValue;

use super::*;
use crate::ids::{Epoch, NodeSet, Ticket};
use crate::metadata::{Liveness, Member};
use crate::protocol::{
    ControllerReply, ControllerRequest, Fetch, FetchPart, Fetched, Identity, Purpose,
};
use crate::record::{Origin, Record};
use crate::settings::Acks;

const PARTITION: PartitionId = PartitionId(0);

/// The replica `n1` of three under test, with a record of what it has sent. Nodes are numbered from
/// 1, as in their names.
struct Bench {
    replica: Replica,
    now: Time,
    metadata: Metadata,
    tickets: u64,
    heartbeat: Ticket,
    fetch: Ticket,
    proposals: Vec<(Ticket, NodeSet)>,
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

impl Bench {
    /// Starts a replica whose log has `leo` records of epoch 0, and a HW of 0.
    fn new(leo: u64, settings: &[(&str, &str)]) -> Bench {
        let config = Config::of(3, settings);
        let mut metadata = Metadata::initial(&config);
        metadata.members.fill(Member { incarnation: Incarnation(1), liveness: Liveness::Alive });
        let log = RecoveredLog {
            leo: Offset(leo),
            epochs: EpochCache::of(&[(0, 0)]),
            ..RecoveredLog::default()
        };
        let mut bench = Bench {
            replica: Replica::new(config, node(1), 0, Recovered { clean: None, logs: vec![log] }),
            now: Time::ZERO,
            metadata,
            tickets: 0,
            heartbeat: Ticket(0),
            fetch: Ticket(0),
            proposals: Vec::new(),
            answers: Vec::new(),
            fetch_replies: 0,
        };
        bench.step(Input::Tick);
        bench
    }

    fn step(&mut self, input: Input) {
        for effect in self.replica.step(self.now, [input]) {
            match effect {
                Effect::CallController(ticket, ControllerRequest::Propose { proposals, .. }) => {
                    self.proposals.push((
                        ticket,
                        proposals[0].isr.iter().map(|member| member.node).collect(),
                    ));
                }
                Effect::CallController(ticket, _) => self.heartbeat = ticket,
                Effect::Fetch(ticket, ..) => self.fetch = ticket,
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
        self.tickets += 1;
        let origin = sequence.map(|sequence| Origin { producer: 1, sequence });
        let send = Produce {
            partition: PARTITION,
            values: vec![value()],
            acks: Acks::All,
            origin,
            timeout: Duration::from_secs(5),
        };
        self.step(Input::Produce(Ticket(self.tickets), send));
    }

    /// Gives the replica a fetch from a follower in its first incarnation.
    fn fetched_by(&mut self, number: usize, epoch: u64, offset: u64) {
        self.tickets += 1;
        let part = FetchPart {
            partition: PARTITION,
            epoch: Epoch(epoch),
            offset: Offset(offset),
            latest_epoch: None,
            purpose: Purpose::Records,
        };
        let from = Identity { node: node(number), incarnation: Incarnation(1) };
        self.step(Input::Fetch(Ticket(self.tickets), Fetch { from, parts: vec![part] }));
    }

    fn receive(&mut self, ticket: Ticket, count: usize, hw: u64) {
        let records = vec![Record { epoch: Epoch(0), origin: None, value: value() }; count];
        self.step(Input::Fetched(ticket, Some(vec![Fetched::Records { hw: Offset(hw), records }])));
    }

    fn leo_and_hw(&self) -> (u64, u64) {
        let status = self.replica.status(PARTITION);
        (status.leo.0, status.hw.0)
    }
}

#[test]
fn a_send_is_acknowledged_once_the_whole_isr_has_asked_beyond_it() {
    let mut bench = Bench::new(0, &[]);
    bench.tell(1, 0, &[1, 2, 3]);
    bench.produce(None);
    bench.fetched_by(2, 0, 1);
    bench.fetched_by(3, 0, 0);
    assert_eq!((bench.answers.len(), bench.fetch_replies), (0, 1));
    bench.fetched_by(3, 0, 1);
    assert_eq!(bench.answers, [Ok(0)]);
    assert_eq!(bench.fetch_replies, 1, "the HW alone releases no fetch");
    bench.pass(100);
    assert_eq!(bench.fetch_replies, 3);
}

#[test]
fn a_fetch_from_another_epoch_or_an_earlier_incarnation_does_not_count() {
    let mut bench = Bench::new(1, &[]);
    bench.tell(1, 2, &[1, 2, 3]);
    bench.fetched_by(2, 2, 1);
    bench.fetched_by(3, 1, 1);
    bench.fetched_by(3, 3, 1);
    assert_eq!(bench.leo_and_hw(), (1, 0));

    bench.metadata.members[1].incarnation = Incarnation(2);
    bench.tell(1, 2, &[1, 2, 3]);
    bench.fetched_by(3, 2, 1);
    bench.fetched_by(2, 2, 1);
    assert_eq!(bench.leo_and_hw(), (1, 0));
    bench.tell(1, 2, &[1, 3]);
    assert_eq!(bench.leo_and_hw(), (1, 1));
}

#[test]
fn a_follower_enters_only_from_the_start_of_the_epoch_and_counts_while_in_flight() {
    let mut bench = Bench::new(2, &[]);
    bench.tell(1, 1, &[1, 2]);
    bench.fetched_by(3, 1, 1);
    assert!(bench.proposals.is_empty());
    bench.fetched_by(3, 1, 2);
    let (call, isr) = bench.proposals[0];
    assert_eq!(isr, set(&[1, 2, 3]));

    bench.step(Input::ControllerReplied(call, None));
    assert_eq!(bench.proposals.len(), 2, "a failed proposal is made again");
    bench.produce(None);
    bench.fetched_by(2, 1, 3);
    assert_eq!(bench.leo_and_hw(), (3, 2));
    bench.tell(1, 1, &[1, 2]);
    assert_eq!(bench.answers, [Ok(2)]);
}

#[test]
fn a_laggard_holds_the_hw_until_the_controller_has_put_it_out() {
    let mut bench = Bench::new(0, &[]);
    bench.tell(1, 0, &[1, 2, 3]);
    bench.produce(None);
    bench.pass(400);
    bench.fetched_by(2, 0, 1);
    bench.fetched_by(3, 0, 0);
    bench.pass(400);
    assert_eq!(bench.proposals[0].1, set(&[1, 2]));
    bench.fetched_by(2, 0, 1);
    assert!(bench.answers.is_empty());
    bench.tell(1, 0, &[1, 2]);
    assert_eq!(bench.answers, [Ok(0)]);
}

#[test]
fn only_a_refusal_before_the_append_is_definite() {
    let mut bench = Bench::new(0, &[]);
    bench.tell(1, 0, &[1, 2]);
    bench.produce(None);
    bench.pass(5000);
    bench.produce(None);
    bench.tell(1, 0, &[1]);
    bench.produce(None);
    bench.tell(2, 1, &[2]);
    bench.produce(None);
    let leader = Some(node(2));
    let wanted = [
        Refusal::Timeout,
        Refusal::NotEnoughReplicas,
        Refusal::LeadershipLost(leader),
        Refusal::NotLeader(leader),
    ];
    assert_eq!(bench.answers, wanted.map(Err));
    assert_eq!(wanted.map(Refusal::is_definite), [false, true, false, true]);
    assert_eq!(bench.leo_and_hw(), (2, 0));
}

#[test]
fn a_retry_waits_for_the_present_hw_and_appends_nothing() {
    let mut bench = Bench::new(0, &[("idempotence", "true")]);
    bench.tell(1, 0, &[1, 2]);
    bench.produce(Some(4));
    bench.tell(1, 1, &[1, 2]);
    bench.answers.clear();
    bench.produce(Some(4));
    bench.produce(Some(3));
    bench.fetched_by(2, 1, 1);
    assert_eq!(bench.answers, [Err(Refusal::OutOfSequence), Ok(0)]);
    assert_eq!(bench.leo_and_hw(), (1, 1));
}

#[test]
fn with_an_interval_the_hw_moves_only_on_its_timer() {
    let mut bench = Bench::new(1, &[("hw-interval", "200ms")]);
    bench.tell(1, 1, &[1, 2]);
    bench.fetched_by(2, 1, 1);
    bench.pass(199);
    assert_eq!(bench.leo_and_hw(), (1, 0));
    bench.pass(1);
    assert_eq!(bench.leo_and_hw(), (1, 1));
}

#[test]
fn a_follower_takes_no_repeated_reply_and_none_from_an_old_epoch() {
    let mut bench = Bench::new(0, &[]);
    bench.tell(2, 1, &[1, 2, 3]);
    let first = bench.fetch;
    bench.receive(first, 2, 5);
    bench.receive(first, 2, 5);
    assert_eq!(bench.leo_and_hw(), (2, 2));

    let to_old_leader = bench.fetch;
    bench.tell(3, 2, &[1, 3]);
    bench.receive(to_old_leader, 1, 3);
    assert_eq!(bench.leo_and_hw(), (2, 2));
    bench.receive(bench.fetch, 1, 1);
    assert_eq!(bench.leo_and_hw(), (3, 1));
}

#[test]
fn an_unclean_start_earns_no_marker_until_the_controller_knows() {
    let mut bench = Bench::new(0, &[]);
    assert_eq!(bench.replica.marker(), None);
    bench.tell(2, 1, &[2]);
    assert_eq!(bench.replica.marker(), Some(Incarnation(1)));
}
