//! Tests the controller's state machine, with the test playing the replicas.

use super::*;
use crate::ids::Epoch;

const PARTITION: PartitionId = PartitionId(0);

/// A live controller under test, with helpers that send it the requests of three replicas. Nodes
/// are numbered from 1, as in their names.
struct ControllerHarness {
    controller: Controller,
    now: Time,
    boots: u64,
    stored: Option<ControllerState>,
}

fn node(number: usize) -> NodeId {
    NodeId::new(number - 1)
}

fn registration(number: usize, boot: u64) -> Registration {
    Registration { node: node(number), boot, clean: None, version: 0, epochs: Vec::new() }
}

impl ControllerHarness {
    fn new(settings: &[(&str, &str)]) -> ControllerHarness {
        let mut harness = ControllerHarness::unregistered(settings);
        [3, 2, 1].into_iter().for_each(|number| harness.restart(number, false));
        harness
    }

    fn unregistered(settings: &[(&str, &str)]) -> ControllerHarness {
        ControllerHarness {
            controller: Controller::new(Config::of(3, settings), None),
            now: Time::ZERO,
            boots: 0,
            stored: None,
        }
    }

    fn step(&mut self, input: Input) -> Vec<Effect> {
        let effects = self.controller.step(self.now, [input]);
        for effect in &effects {
            match effect {
                Effect::Commit(state, _) => self.stored = Some(state.clone()),
                Effect::Reply(_, ControllerReply::Metadata(told)) => {
                    assert_eq!(
                        Some(told),
                        self.stored.as_ref().map(|state| &state.metadata),
                        "told before stored"
                    );
                }
                _ => {}
            }
        }
        effects
    }

    fn request(&mut self, request: ControllerRequest) -> Vec<Effect> {
        self.step(Input::Request(RequestId(0), request))
    }

    fn identity(&self, number: usize) -> Identity {
        Identity {
            node: node(number),
            incarnation: self.controller.metadata().incarnation(node(number)),
        }
    }

    fn restart(&mut self, number: usize, cleanly: bool) {
        self.boots += 1;
        let clean = cleanly.then_some(self.identity(number).incarnation);
        self.request(ControllerRequest::Register(Registration {
            clean,
            ..registration(number, self.boots)
        }));
    }

    fn beat(&mut self, number: usize, leo: u64) -> Vec<Effect> {
        let version = Some(self.controller.metadata().version);
        self.request(ControllerRequest::Heartbeat {
            from: self.identity(number),
            version,
            leos: vec![Offset(leo)],
        })
    }

    /// Lets a session timeout pass in which only these replicas are heard from.
    fn hear_only(&mut self, numbers: &[usize]) {
        self.now += self.controller.config.settings.session_timeout;
        numbers.iter().for_each(|&number| drop(self.beat(number, number as u64)));
        self.step(Input::Tick);
    }

    fn proposal(&self, isr: &[usize]) -> ControllerRequest {
        let Assignment { epoch, partition_epoch, .. } = self.controller.metadata().partitions[0];
        let isr = isr.iter().map(|&number| self.identity(number)).collect();
        ControllerRequest::Propose {
            from: self.identity(1),
            proposals: vec![Proposal { partition: PARTITION, epoch, partition_epoch, isr }],
        }
    }

    /// Describes partition 0's leader, leader epoch, ISR and ELR.
    fn summary(&self) -> String {
        let config = &self.controller.config;
        let assignment = self.controller.metadata().partitions[0];
        let leader = assignment.leader.map_or("none".to_owned(), |leader| config.name(leader));
        let isr = config.names_of(assignment.isr).join(",");
        let elr = config.names_of(assignment.elr).join(",");
        format!("{leader}@{} isr [{isr}] elr [{elr}]", assignment.epoch)
    }
}

#[test]
fn a_slow_first_start_elects_nobody() {
    let mut harness = ControllerHarness::unregistered(&[("partitions", "4")]);
    harness.restart(3, false);
    harness.hear_only(&[3]);
    harness.restart(1, false);
    assert_eq!(harness.summary(), "n1@0 isr [n1,n2,n3] elr []");
    let leaders: Vec<_> =
        harness.controller.metadata().partitions.iter().map(|partition| partition.leader).collect();
    assert_eq!(leaders, [1, 2, 3, 1].map(|number| Some(node(number))));
}

#[test]
fn the_election_setting_picks_the_winner() {
    for (election, wanted) in
        [("first-in-isr", "n2@1 isr [n2,n3] elr []"), ("longest-log", "n3@1 isr [n2,n3] elr []")]
    {
        let mut harness = ControllerHarness::new(&[("election", election)]);
        harness.hear_only(&[2, 3]);
        assert_eq!(harness.summary(), wanted);
    }
}

#[test]
fn the_last_member_stays_listed_and_only_an_unclean_election_passes_it_over() {
    for (unclean, wanted) in [("false", "none@0 isr [n1] elr []"), ("true", "n2@1 isr [n2] elr []")]
    {
        let mut harness = ControllerHarness::new(&[("unclean-election", unclean)]);
        harness.hear_only(&[]);
        harness.beat(2, 0);
        assert_eq!(harness.summary(), wanted);
    }
}

#[test]
fn a_restarted_leader_needs_a_new_epoch() {
    for (restart, wanted) in
        [("fence", "n2@1 isr [n2,n3] elr []"), ("keep", "n1@1 isr [n1,n2,n3] elr []")]
    {
        let mut harness = ControllerHarness::new(&[("restart", restart)]);
        harness.restart(1, true);
        assert_eq!(harness.summary(), wanted);
    }
}

#[test]
fn a_repeated_registration_is_no_restart() {
    let mut harness = ControllerHarness::new(&[]);
    harness.request(ControllerRequest::Register(registration(1, harness.boots)));
    assert_eq!(harness.summary(), "n1@0 isr [n1,n2,n3] elr []");
}

#[test]
fn only_a_clean_return_keeps_a_place_in_the_elr() {
    for (cleanly, wanted) in [(true, "n2@1 isr [n2] elr [n1]"), (false, "none@0 isr [] elr [n1]")] {
        let mut harness = ControllerHarness::new(&[("elr", "true")]);
        harness.hear_only(&[1, 2]);
        harness.hear_only(&[]);
        assert_eq!(harness.summary(), "none@0 isr [] elr [n1,n2]");
        harness.restart(2, cleanly);
        assert_eq!(harness.summary(), wanted);
    }
}

#[test]
fn a_refused_proposal_cannot_be_accepted_later() {
    let mut harness = ControllerHarness::new(&[]);
    harness.hear_only(&[1, 2]);
    let proposal = harness.proposal(&[1, 2, 3]);
    harness.request(proposal.clone());
    harness.beat(3, 0);
    harness.request(proposal);
    assert_eq!(harness.summary(), "n1@0 isr [n1,n2] elr []");
    harness.request(harness.proposal(&[1, 2, 3]));
    assert_eq!(harness.summary(), "n1@0 isr [n1,n2,n3] elr []");
}

#[test]
fn a_proposal_cannot_admit_a_replica_that_has_restarted_since() {
    let mut harness = ControllerHarness::new(&[]);
    harness.request(harness.proposal(&[1, 2]));
    let proposal = harness.proposal(&[1, 2, 3]);
    harness.restart(3, false);
    harness.request(proposal);
    assert_eq!(harness.summary(), "n1@0 isr [n1,n2] elr []");
}

#[test]
fn a_late_heartbeat_does_not_revive_a_replica_that_left() {
    let mut harness = ControllerHarness::new(&[]);
    harness.request(ControllerRequest::Leave { from: harness.identity(1) });
    harness.beat(1, 0);
    assert_eq!(harness.summary(), "n2@1 isr [n2,n3] elr []");
    assert!(!harness.controller.metadata().alive().contains(node(1)));
}

#[test]
fn a_transfer_releases_held_heartbeats_and_survives_a_restart() {
    let mut harness = ControllerHarness::new(&[]);
    assert!(harness.beat(2, 0).is_empty());
    let effects = harness.step(Input::Order(RequestId(1), Order::Elect(PARTITION, node(3))));
    assert!(matches!(
        effects[..],
        [
            Effect::Commit(..),
            Effect::Reply(_, ControllerReply::Metadata(_)),
            Effect::Outcome(_, Ok(()))
        ]
    ));

    harness.controller = Controller::new(Config::of(3, &[]), harness.stored.clone());
    assert!(harness.step(Input::Tick).is_empty());
    assert_eq!(harness.summary(), "n3@1 isr [n1,n2,n3] elr []");
}

#[test]
fn a_controller_that_lost_its_disk_gets_ahead_of_the_replicas() {
    let mut harness = ControllerHarness::unregistered(&[]);
    harness.request(ControllerRequest::Register(Registration {
        version: 40,
        epochs: vec![Epoch(7)],
        ..registration(2, 1)
    }));
    assert_eq!(harness.summary(), "n2@8 isr [n1,n2,n3] elr []");
    assert!(harness.controller.metadata().version > 40);
}
