//! Simulated hosts, whose processes are `Node.java`, and the cases that only they have.

pub(crate) mod disks;
pub(crate) mod jvm;
pub(crate) mod processes;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use floodmark_nemesis::sim::{JvmUse, SimHosts, SimOptions, Simulator};
use floodmark_nemesis::{DiskKind, Exit, Host, Hosts, Program, Watcher};

use crate::Kind;
use crate::rig::{Event, Rig};

static SIMULATOR: LazyLock<Simulator> = LazyLock::new(|| {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sim");
    Simulator::prepare(&java(), &cache).unwrap().with_flag("-Xmx300m")
});

/// The first JDK on PATH that can simulate.
fn java() -> PathBuf {
    let wanted = format!(" version \"{}", Simulator::JAVA_VERSION);
    let is_fit = |java: &PathBuf| {
        let output = Command::new(java).arg("-version").output();
        output.is_ok_and(|output| String::from_utf8_lossy(&output.stderr).contains(&wanted))
    };
    let path = std::env::var_os("PATH").unwrap();
    let mut all = std::env::split_paths(&path).map(|folder| folder.join("java"));
    all.find(is_fit).expect("no JDK 25 is on PATH")
}

/// Simulated hosts with disks that can fail.
pub(crate) struct Simulated;

fn options(folder: &Path) -> SimOptions<'_> {
    SimOptions {
        simulator: &SIMULATOR,
        jvm_use: JvmUse::Own,
        seed: 1,
        disks: DiskKind::Faulty,
        folder,
    }
}

impl Kind for Simulated {
    const NAME: &str = "sim";
    const ROUNDS: usize = 200;
    const PACKETS: bool = true;
    const SIMULATED: bool = true;

    async fn make(hosts: &[Host], folder: &Path, watcher: Arc<dyn Watcher>) -> Arc<dyn Hosts> {
        Arc::new(SimHosts::new(hosts, options(folder), watcher).unwrap())
    }
}

impl Rig {
    /// A program that takes `steps` in order. They have semicolons between them.
    pub(crate) fn java(&self, host: &Host, steps: &str) -> Program {
        let classes = SIMULATOR.compile("Node.java", include_str!("../Node.java"), ".".as_ref());
        let data = self.hosts.path_for_processes(&self.data(host));
        let mut args = vec!["-cp".into(), classes.unwrap().into(), "Node".into(), data.into()];
        args.extend(steps.split("; ").map(Into::into));
        Program { args, ..self.script(host, "") }
    }

    async fn start_java(&self, steps: &str) {
        self.processes().start(&self.a, &self.java(&self.a, steps)).await.unwrap();
    }

    /// Takes `steps` on `a` to their end, and returns the lines that they printed.
    async fn lines_of(&self, steps: &str) -> Vec<String> {
        let before = self.events(&self.a).len();
        self.start_java(steps).await;
        self.exit_after(before).await;
        let line = |event| if let Event::Line(line) = event { Some(line) } else { None };
        self.events(&self.a).into_iter().skip(before).filter_map(line).collect()
    }

    /// Waits for an exit of `a` that comes after its first `before` events.
    async fn exit_after(&self, before: usize) -> Exit {
        crate::rig::until(|| self.events(&self.a).len() > before).await;
        self.await_exit(&self.a).await
    }
}
