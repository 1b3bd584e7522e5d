//! Keeps the open faults on disk, so that they can be undone after floodmark has been killed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use floodmark_words::shell_line;
use nix::fcntl::{Flock, FlockArg};
use serde::{Deserialize, Serialize};

use super::command::CommandRunner;
use super::{CommandPlan, CommandedFault, Commands};
use crate::HostError;

const FORMAT: u32 = 1;
const FILE: &str = "open-faults.json";
const LOG: &str = "commands.log";
/// The file that is locked while any command runs. The folder itself is locked for as long as its
/// floodmark runs.
const BUSY: &str = ".busy";
/// How many levels below its folder `heal` looks for journals. A night's runs lie that deep.
const DEEPEST: usize = 6;
const LOOK_PAUSE: Duration = Duration::from_millis(20);

static OPEN: AtomicUsize = AtomicUsize::new(0);

/// Whether this process has yet to try to undo some fault.
pub fn is_any_open() -> bool {
    OPEN.load(Ordering::SeqCst) > 0
}

/// The journal file: each fault that is open, with the commands that do and undo it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct JournalFile {
    format: u32,
    folder: PathBuf,
    limit_ms: u64,
    leftover: String,
    /// The faults are in the order in which to undo them. Links come first, since a node may need
    /// them to start.
    open: Vec<(String, Commands)>,
}

/// The journal of one run, which only its owner may change. Every command for a fault goes through
/// it.
pub(super) struct Journal {
    stored: JournalFile,
    folder: PathBuf,
    _owner: Flock<File>,
    busy: Flock<File>,
    /// The first thing that went wrong. No fault is injected after it.
    failure: Option<String>,
    is_counted: bool,
}

fn locked(path: &Path, how: FlockArg) -> io::Result<Flock<File>> {
    Flock::lock(File::open(path)?, how).map_err(|(_, error)| error.into())
}

impl Journal {
    pub(super) fn begin(folder: &Path, plan: &CommandPlan) -> Result<Journal, HostError> {
        let stored = JournalFile {
            format: FORMAT,
            folder: plan.folder.clone(),
            limit_ms: plan.limit.as_millis() as u64,
            leftover: plan.leftover.clone(),
            open: Vec::new(),
        };
        let begin = || {
            fs::create_dir_all(folder)?;
            let journal = Journal::own(folder, |_| Ok(stored))?;
            journal.save().map(|()| journal)
        };
        begin().map_err(HostError::on_path("write in", folder))
    }

    /// Takes ownership of the journal in `folder`. It waits, within the limit of a command, for any
    /// command that an earlier owner left running.
    fn own(
        folder: &Path,
        read: impl FnOnce(&Path) -> io::Result<JournalFile>,
    ) -> io::Result<Journal> {
        let owner = locked(folder, FlockArg::LockExclusiveNonblock)?;
        let stored = read(&folder.join(FILE))?;
        let path = folder.join(BUSY);
        let began = Instant::now();
        File::create(&path)?;
        while locked(&path, FlockArg::LockExclusiveNonblock).is_err()
            && began.elapsed().as_millis() < stored.limit_ms.into()
        {
            std::thread::sleep(LOOK_PAUSE);
        }
        let busy = locked(&path, FlockArg::LockShared)?;
        let folder = folder.into();
        Ok(Journal { stored, folder, _owner: owner, busy, failure: None, is_counted: false })
    }

    fn save(&self) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&serde_json::to_vec_pretty(&self.stored)?)?;
        draft.as_file().sync_all()?;
        draft.persist(self.folder.join(FILE))?;
        File::open(&self.folder)?.sync_all()
    }

    fn run(&self, words: &[String]) -> Result<(), String> {
        let folder = &self.stored.folder;
        let limit = Duration::from_millis(self.stored.limit_ms);
        CommandRunner { folder, limit, busy: &self.busy, log: &self.folder.join(LOG) }.run(words)
    }

    fn count(&mut self, is_open: bool) {
        match (std::mem::replace(&mut self.is_counted, is_open), is_open) {
            (false, true) => drop(OPEN.fetch_add(1, Ordering::SeqCst)),
            (true, false) => drop(OPEN.fetch_sub(1, Ordering::SeqCst)),
            _ => {}
        }
    }

    /// Records a fault, and runs its command. A command that fails may have had its effect, so the
    /// fault stays open.
    pub(super) fn inject(&mut self, fault: &CommandedFault, commands: Commands) {
        if self.failure.is_some() {
            return;
        }
        self.count(true);
        let place =
            if matches!(fault, CommandedFault::Cut(_)) { 0 } else { self.stored.open.len() };
        self.stored.open.insert(place, (fault.to_string(), commands.clone()));
        let done = match self.save() {
            Ok(()) => self.run(&commands.r#do),
            Err(error) => {
                self.stored.open.remove(place);
                Err(format!("cannot write to {}: {error}", self.folder.display()))
            }
        };
        self.failure = done.err().map(|why| format!("cannot {fault}: {why}"));
    }

    pub(super) fn undo(&mut self, name: &str) {
        let Some(place) = self.stored.open.iter().position(|(it, _)| it == name) else { return };
        match self.run(&self.stored.open[place].1.undo) {
            Ok(()) => {
                self.stored.open.remove(place);
                // If this fails, `heal` will undo it once more, which every undo must bear.
                self.save().ok();
            }
            Err(why) => drop(self.failure.get_or_insert(format!("cannot undo `{name}`: {why}"))),
        }
    }

    /// Undoes every open fault. An undo that fails holds up no other.
    pub(super) fn undo_all(&mut self) {
        if !self.is_counted {
            return;
        }
        let names: Vec<_> = self.stored.open.iter().map(|(name, _)| name.clone()).collect();
        names.iter().for_each(|name| self.undo(name));
        self.count(false);
    }

    pub(super) fn trouble(&self) -> Option<String> {
        let mut text = self.failure.clone()?;
        if !self.is_counted && !self.stored.open.is_empty() {
            text += &format!(
                "\nFaults are still open. In {}, run by hand:",
                self.stored.folder.display()
            );
            text.extend(
                self.stored.open.iter().map(|(_, it)| format!("\n  {}", shell_line(&it.undo))),
            );
        }
        Some(text)
    }
}

/// What `heal` did with one run's journal.
pub struct Healed {
    /// The folder that has the journal.
    pub folder: PathBuf,
    pub undone: Vec<String>,
    /// What else the run may have left.
    pub leftover: String,
    pub trouble: Option<String>,
}

/// Undoes the open faults of every run in or below `folder`.
pub fn heal(folder: &Path) -> Vec<Healed> {
    let mut found = Vec::new();
    let mut level = vec![folder.to_owned()];
    for _ in 0..=DEEPEST {
        found.extend(level.iter().filter(|it| it.join(FILE).is_file()).cloned());
        let entries = level.iter().filter_map(|it| fs::read_dir(it).ok()).flatten().flatten();
        level = entries
            .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
            .map(|it| it.path())
            .collect();
    }
    found.iter().map(|folder| heal_one(folder)).collect()
}

fn heal_one(folder: &Path) -> Healed {
    let read = |path: &Path| match serde_json::from_slice(&fs::read(path)?)? {
        stored @ JournalFile { format: FORMAT, .. } => Ok(stored),
        _ => Err(io::Error::other("it has a newer format; upgrade floodmark")),
    };
    let mut journal = match Journal::own(folder, read) {
        Ok(journal) => journal,
        Err(error) => {
            let trouble = match error.kind() {
                io::ErrorKind::WouldBlock => {
                    format!("{} is in use by a floodmark that still runs", folder.display())
                }
                _ => format!("cannot open {}: {error}", folder.join(FILE).display()),
            };
            let (undone, leftover) = Default::default();
            return Healed { folder: folder.into(), undone, leftover, trouble: Some(trouble) };
        }
    };
    let mut undone: Vec<_> = journal.stored.open.iter().map(|(name, _)| name.clone()).collect();
    journal.count(true);
    journal.undo_all();
    undone.retain(|name| journal.stored.open.iter().all(|(open, _)| open != name));
    let leftover = journal.stored.leftover.clone();
    Healed { folder: folder.into(), undone, leftover, trouble: journal.trouble() }
}
