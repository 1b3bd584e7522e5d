//! Puts one anomaly into the middle of a correct run.

use floodmark_checker::Kind;

use crate::record::{Event, KEYS, NODES, Op, Record, Step};
use crate::world::{State, World};

/// Every kind that can fail a run.
pub(crate) fn kinds() -> Vec<Kind> {
    // The simulation has no commits of offsets. `tests/checker/groups.rs` has those.
    let others =
        [Kind::G0, Kind::IntSendSkip, Kind::MissingOutput, Kind::GroupSkip, Kind::LostCommit];
    Kind::ALL.iter().copied().filter(|kind| !others.contains(kind)).collect()
}

/// Whether only the events that floodmark adds can show an anomaly of `kind`.
pub(crate) fn needs_observer(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::LostRead
            | Kind::ReplicaDivergence
            | Kind::HangingTransaction
            | Kind::NodeCrash
            | Kind::NoRecovery
            | Kind::StuckReplica
            | Kind::StuckClient
    )
}

pub(crate) fn run(kind: Kind, key: usize, mut world: World, moves: [&[u64]; 2]) -> Vec<Event> {
    world.play(moves[0]);
    plant(kind, key, &mut world);
    world.play(moves[1]);
    let mut events = world.close();
    if kind == Kind::ReplicaDivergence {
        for event in &mut events {
            if let Event::Log { node, key: of, records, .. } = event
                && (*node, *of) == (NODES[1], key)
            {
                // The key picks the flaw: another value, a hole, or an end short of the high
                // watermark.
                match key {
                    0 => records[0].1 = -2,
                    1 => drop(records.remove(1)),
                    _ => drop(records.drain(1..)),
                }
            }
        }
    }
    events
}

fn fresh(world: &mut World, key: usize, state: State) -> Record {
    let value = world.value(key);
    world.append(key, value, state)
}

fn sent(key: usize, (offset, value): Record) -> Step {
    Step::Send { key, offset: Some(offset), value }
}

fn polled(key: usize, records: &[Record]) -> Step {
    Step::Poll(Some(vec![(key, records.to_vec())]))
}

fn plant(kind: Kind, key: usize, world: &mut World) {
    let p = world.process();
    let q = world.process();
    let other_key = (key + 1) % KEYS;
    let [a, b, c] = [(); 3].map(|()| fresh(world, key, State::Committed));
    let send = |records: &[Record]| Op::of(records.iter().map(|&one| sent(key, one)).collect());
    let poll = |records: &[Record]| Op::of(vec![polled(key, records)]);
    world.call(p, "ok", send(&[a, b, c]));

    // A record that stays open is in the leader's log, and no consumer gets to it.
    let state = match kind {
        Kind::LostWrite | Kind::LostRead | Kind::G1a | Kind::Phantom => State::Aborted,
        Kind::Unseen => State::Open,
        _ => State::Committed,
    };
    let x = fresh(world, key, state);
    let calls = match kind {
        Kind::LostWrite | Kind::Unseen | Kind::ReplicaDivergence => vec![(p, "ok", send(&[x]))],
        Kind::LostRead => vec![(p, "info", send(&[x]).asked()), (q, "ok", poll(&[x]))],
        Kind::G1a => vec![(p, "fail", send(&[x])), (q, "ok", poll(&[x]))],
        Kind::Phantom => vec![(q, "ok", poll(&[x]))],
        Kind::FutureRead => vec![(q, "ok", poll(&[x])), (p, "ok", send(&[x]))],
        Kind::InconsistentOffsets => vec![(q, "ok", send(&[(c.0, x.1)]))],
        Kind::PrecommittedRead => vec![(p, "ok", Op::of(vec![sent(key, x), polled(key, &[x])]))],
        Kind::TornTransaction => {
            // The leader's log must hold the stuck record. With no logs, the final read must get
            // past it.
            let state = if world.is_own { State::Open } else { State::Aborted };
            let stuck = sent(other_key, fresh(world, other_key, state));
            vec![(p, "info", Op::of(vec![sent(key, x), stuck]).asked()), (q, "ok", poll(&[x]))]
        }
        Kind::IntNonmonotonicSend | Kind::NonmonotonicSend | Kind::StaleAppend => {
            let y = fresh(world, key, State::Committed);
            match kind {
                Kind::IntNonmonotonicSend => vec![(p, "ok", send(&[y, x]))],
                Kind::NonmonotonicSend => vec![(p, "ok", send(&[y])), (p, "ok", send(&[x]))],
                _ => vec![(p, "ok", send(&[y])), (q, "ok", send(&[x]))],
            }
        }
        Kind::G1c => {
            let y = fresh(world, other_key, State::Committed);
            let first = Op::of(vec![sent(key, x), polled(other_key, &[y])]);
            world.emit(p, "invoke", first.asked());
            // The key picks the shape: one transaction, two calls of one process, or calls of two
            // processes.
            if key == 0 {
                world.call(q, "ok", Op::of(vec![sent(other_key, y), polled(key, &[x])]));
            } else {
                let sender = if key == 1 { q } else { world.process() };
                world.call(q, "ok", poll(&[x]));
                world.call(sender, "ok", Op::of(vec![sent(other_key, y)]));
            }
            return world.emit(p, "ok", first);
        }
        Kind::HangingTransaction
        | Kind::NodeCrash
        | Kind::NoRecovery
        | Kind::StuckReplica
        | Kind::StuckClient => {
            world.events.push(match kind {
                Kind::HangingTransaction => Event::HangingTransaction { key },
                Kind::NodeCrash => Event::NodeExit,
                Kind::NoRecovery => Event::Stall { what: "writes", key },
                Kind::StuckClient => Event::Stall { what: "consumer", key },
                _ => Event::Stall { what: "replica", key },
            });
            vec![(p, "ok", send(&[x]))]
        }
        _ => {
            let reads = match kind {
                Kind::Duplicate => vec![poll(&[world.append(key, x.1, State::Committed)])],
                Kind::UnassignedRead => {
                    vec![Op::Assign { keys: vec![other_key], rewind: false }, poll(&[a])]
                }
                Kind::IntPollSkip => vec![poll(&[a, c])],
                Kind::PollSkip => vec![poll(&[a]), poll(&[]), poll(&[c])],
                Kind::IntNonmonotonicPoll => vec![poll(&[b, a])],
                Kind::NonmonotonicPoll => vec![poll(&[a, b]), poll(&[b])],
                _ => panic!("no way to plant {kind}"),
            };
            world.call(p, "ok", send(&[x]));
            reads.into_iter().map(|op| (q, "ok", op)).collect()
        }
    };
    for (process, outcome, op) in calls {
        world.call(process, outcome, op);
    }
}
