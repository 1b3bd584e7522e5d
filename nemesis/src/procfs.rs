//! What Linux's `/proc` says of running processes and of the machine.

use std::collections::HashMap;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};
use procfs::{Current, IoPressure, MemoryPressure};

/// The process `root` and its descendants.
pub fn family(root: u32) -> Vec<u32> {
    let stats = all_processes().into_iter().flatten().filter_map(|it| it.ok()?.stat().ok());
    let mut others: Vec<_> = stats.collect();
    let mut family = vec![root];
    while let Some(place) = others.iter().position(|it| family.contains(&it.ppid.cast_unsigned())) {
        family.push(others.swap_remove(place).pid.cast_unsigned());
    }
    family
}

/// Has each JVM in the family of `root` print its threads. Says whether there was one.
pub fn dump_java_threads(root: u32) -> bool {
    let is_java =
        |id: &i32| Process::new(*id).and_then(|it| it.stat()).is_ok_and(|it| it.comm == "java");
    let quit = |id: &i32| kill(Pid::from_raw(*id), Signal::SIGQUIT).is_ok();
    family(root).into_iter().map(u32::cast_signed).filter(is_java).filter(quit).count() > 0
}

/// How many processes the kernel has killed for lack of memory.
pub fn oom_kills() -> Option<u64> {
    procfs::vmstat().ok()?.get("oom_kill").map(|kills| kills.cast_unsigned())
}

/// Whether this process ignores `signal`, as it ignores SIGHUP under `nohup`.
pub fn is_ignored(signal: Signal) -> Option<bool> {
    let ignored = Process::myself().ok()?.status().ok()?.sigign;
    Some(ignored & (1 << (signal as u32 - 1)) != 0)
}

/// How long one thread has run, and how long it has waited for a core while it was ready to run.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadTimes {
    pub ran: Duration,
    pub waited: Duration,
    /// How many times the thread has been given a core.
    pub turns: u32,
}

/// The scheduler's counters for some processes at one moment.
pub struct Scheduling {
    threads: HashMap<i32, ThreadTimes>,
    /// How long everything on the machine has waited for disks, and how long for memory.
    blocked: [Duration; 2],
}

impl Scheduling {
    /// Reads the counters of each thread of `processes`. Returns `None` if the kernel keeps none.
    pub fn of(processes: impl IntoIterator<Item = u32>) -> Option<Scheduling> {
        let tasks = processes.into_iter().flat_map(|id| Process::new(id.cast_signed())?.tasks());
        let threads = tasks.flatten().flatten().filter_map(|task| {
            let counters = task.schedstat().ok()?;
            let times = ThreadTimes {
                ran: Duration::from_nanos(counters.sum_exec_runtime),
                waited: Duration::from_nanos(counters.run_delay),
                turns: counters.pcount as u32,
            };
            Some((task.tid, times))
        });
        let threads: HashMap<_, _> = threads.collect();
        let for_disks = IoPressure::current().map(|it| it.full.total);
        let for_memory = MemoryPressure::current().map(|it| it.full.total);
        let blocked =
            [for_disks, for_memory].map(|micros| Duration::from_micros(micros.unwrap_or(0)));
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
