//! Keeps the JVM's time in step with tokio's, which must be paused.
//!
//! floodmark and the JVM take turns. Whenever floodmark has given a command, or something is due in
//! the JVM, that runs up to the next tick of tokio's clock and reports what happened. Neither
//! does anything while the other works, so the machine's speed decides nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep_until, timeout_at};

use super::jvm::{Jvm, JvmUse};
use super::wire::{Event, Events, disk_answer};
use super::world::World;
use crate::lock;

/// The simulated time between two turns. A command takes effect when it is given, but floodmark
/// hears of an event up to this much later. Each turn costs real time.
const TICK: Duration = Duration::from_millis(5);
/// The same while floodmark carries the nodes' own traffic. It is the resolution of tokio's timers.
const TICK_WITH_TAPS: Duration = Duration::from_millis(1);
/// A longer wait for the JVM's next timer is made in pieces.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// How one turn of the JVM ended.
enum TurnEnd {
    /// Nothing happens in the JVM by itself before this time.
    Idle(Duration),
    Finished {
        is_reusable: bool,
    },
}

/// Takes turns with `jvm` until the run is finished. If the JVM fails, `world` is told why.
pub(super) async fn take_turns(world: Arc<World>, mut jvm: Jvm, usage: JvmUse) {
    loop {
        match turn(&world, &mut jvm) {
            Ok(TurnEnd::Idle(due)) => await_turn(&world, due).await,
            Ok(TurnEnd::Finished { is_reusable }) => {
                if is_reusable && usage == JvmUse::Shared {
                    jvm.keep();
                }
                return;
            }
            Err(why) => return world.failure.set(Some(why)),
        }
    }
}

/// Waits for the first tick after `due`, or after floodmark's next command.
async fn await_turn(world: &World, due: Duration) {
    let tick = if lock(&world.network).has_taps() { TICK_WITH_TAPS } else { TICK };
    let tick_after = |time: Duration| {
        let ticks = time.as_nanos() / tick.as_nanos() + 1;
        world.began + Duration::from_nanos((ticks * tick.as_nanos()) as u64)
    };
    let due = tick_after(due.clamp(world.elapsed(), world.elapsed() + LONGEST_WAIT));
    if timeout_at(due, world.next_command()).await.is_ok() {
        sleep_until(due.min(tick_after(world.elapsed()))).await;
    }
}

fn turn(world: &Arc<World>, jvm: &mut Jvm) -> Result<TurnEnd, String> {
    let mut frame = world.take_commands();
    loop {
        let answer = jvm.exchange(&frame)?;
        let mut events = Events(&answer);
        frame = loop {
            match events.take().ok_or("the simulation's JVM sent something that is no event")? {
                Event::Idle(due) => return Ok(TurnEnd::Idle(due)),
                Event::Finished { is_reusable } => return Ok(TurnEnd::Finished { is_reusable }),
                Event::DiskCall(host, call) => {
                    let disk =
                        world.disk(host).ok_or("the JVM used a disk that it was not given")?;
                    let answer = disk.answer(&call).map_err(|error| error.to_string())?;
                    break disk_answer(answer.error, answer.delay);
                }
                event => world.take_event(event),
            }
        };
    }
}
