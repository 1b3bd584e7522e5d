//! What Linux says of running processes. Elsewhere it all comes out empty.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

fn numbered(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `root` and its descendants.
pub fn family(root: u32) -> Vec<u32> {
    let with_parent = |id| {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        // After the name, which may hold anything, come the state and the parent.
        Some((id, stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?))
    };
    let mut others: Vec<(u32, u32)> = numbered("/proc").filter_map(with_parent).collect();
    let mut family = vec![root];
    while let Some(place) = others.iter().position(|(_, parent)| family.contains(parent)) {
        family.push(others.swap_remove(place).0);
    }
    family
}

/// Has each JVM in the family of `root` print its threads. Says whether there was one.
pub fn dump_java_threads(root: u32) -> bool {
    let is_java = |id: &u32| fs::read(format!("/proc/{id}/comm")).is_ok_and(|it| it == b"java\n");
    let quit = |id: &u32| kill(Pid::from_raw(id.cast_signed()), Signal::SIGQUIT).is_ok();
    family(root).into_iter().filter(is_java).filter(quit).count() > 0
}

/// One thread's dealings with the scheduler.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadTimes {
    pub ran: Duration,
    /// For a core, while it was ready to run.
    pub waited: Duration,
    pub turns: u32,
}

/// The scheduler's counters for some processes at one moment.
pub struct Scheduling {
    threads: HashMap<u32, ThreadTimes>,
    /// For disks, and for memory.
    blocked: [Duration; 2],
}

impl Scheduling {
    /// None if the kernel keeps no such counters.
    pub fn of(processes: impl IntoIterator<Item = u32>) -> Option<Scheduling> {
        let times = |process: u32, thread: u32| {
            let text =
                fs::read_to_string(format!("/proc/{process}/task/{thread}/schedstat")).ok()?;
            let mut numbers = text.split_whitespace().map(|number| number.parse::<u64>().ok());
            let ran = numbers.next()??;
            let waited = numbers.next()??;
            let turns = numbers.next()??;
            let [ran, waited] = [ran, waited].map(Duration::from_nanos);
            Some((thread, ThreadTimes { ran, waited, turns: turns as u32 }))
        };
        let threads = processes.into_iter().flat_map(|process| {
            numbered(&format!("/proc/{process}/task")).filter_map(move |it| times(process, it))
        });
        let threads: HashMap<_, _> = threads.collect();
        let blocked = ["io", "memory"].map(|resource| pressure(resource).unwrap_or_default());
        threads.values().any(|it| it.turns > 0).then_some(Scheduling { threads, blocked })
    }

    /// What each thread has done since `earlier`.
    pub fn threads_since(&self, earlier: &Scheduling) -> impl Iterator<Item = ThreadTimes> {
        self.threads.iter().map(|(thread, now)| {
            let then = earlier.threads.get(thread).copied().unwrap_or_default();
            let ran = now.ran.saturating_sub(then.ran);
            let waited = now.waited.saturating_sub(then.waited);
            ThreadTimes { ran, waited, turns: now.turns.wrapping_sub(then.turns) }
        })
    }

    /// For how long since `earlier` everything on the machine waited for a disk, or for memory.
    pub fn blocked_since(&self, earlier: &Scheduling) -> Duration {
        let both = self.blocked.iter().zip(earlier.blocked);
        both.map(|(now, then)| now.saturating_sub(then)).max().unwrap_or_default()
    }
}

fn pressure(resource: &str) -> Option<Duration> {
    let text = fs::read_to_string(format!("/proc/pressure/{resource}")).ok()?;
    let (_, total) = text.lines().find(|line| line.starts_with("full"))?.split_once("total=")?;
    total.trim().parse().ok().map(Duration::from_micros)
}
