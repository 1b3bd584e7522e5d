//! A model of a disk, as two plain copies of each file, and seeded random steps to take on it.

use std::collections::BTreeMap;

use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub(super) const FOLDER: &str = "d";
const NAMES: [&str; 5] = ["a", "b", "c", "d/a", "d/b"];
const PAGE: usize = 4096;
const STEPS: usize = 40;

/// A file's place in [`Model::files`], whatever its names.
pub(super) type Id = usize;

/// One operation on the disk, which both the model and the real disk carry out.
#[derive(Debug)]
pub(super) enum Step {
    Create(&'static str, Id),
    Append(Id, Vec<u8>),
    Write {
        file: Id,
        at: usize,
        bytes: Vec<u8>,
    },
    /// An append through a new descriptor that has O_SYNC.
    AppendSynced(&'static str, Vec<u8>),
    Map {
        file: Id,
        at: usize,
        bytes: Vec<u8>,
        then: Mapping,
    },
    Resize(Id, usize),
    Sync(Id),
    Rename(&'static str, &'static str),
    Link(&'static str, &'static str),
    Unlink(&'static str),
}

/// What becomes of a memory mapping after it has been written to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mapping {
    Sync,
    Unmap,
    /// The mapping is still dirty when the process is killed.
    Keep,
}

/// One file of the model: its bytes now, and as of its last sync.
#[derive(Default)]
pub(super) struct File {
    pub(super) now: Vec<u8>,
    synced: Vec<u8>,
}

/// What the disk should hold after the steps so far.
pub(super) struct Model {
    pub(super) names: BTreeMap<&'static str, Id>,
    pub(super) files: Vec<File>,
    /// The files that the process has open, which may have lost their names.
    pub(super) open: Vec<Id>,
    random: ChaCha8Rng,
}

impl Model {
    pub(super) fn new(seed: u64) -> Model {
        let random = ChaCha8Rng::seed_from_u64(seed);
        Model { names: BTreeMap::new(), files: Vec::new(), open: Vec::new(), random }
    }

    /// One process's life, with each step and the state after it. Returns the tear of the power loss
    /// that ends it, or None for a mere kill.
    pub(super) fn live(&mut self, mut each: impl FnMut(&Step, &Model)) -> Option<usize> {
        self.open = self.names.values().copied().collect();
        for left in (0..STEPS).rev() {
            let step = std::iter::repeat_with(|| self.draw(left == 0)).flatten().next().unwrap();
            self.apply(&step);
            each(&step, self);
        }
        let tears = [None, Some(0), Some(0), Some(self.place())];
        let tear = (*tears.choose(&mut self.random).unwrap())?;
        for File { now, synced } in &mut self.files {
            synced.extend(now.iter().skip(synced.len()).take(tear));
            now.clone_from(synced);
        }
        Some(tear)
    }

    /// Draws a position in a file. Half of them are at or beside the edge of a page.
    fn place(&mut self) -> usize {
        match self.random.random_range(0..4 * PAGE) {
            at if at % 2 == 0 => at,
            at => (at / PAGE * PAGE + at / 2 % 3).saturating_sub(1),
        }
    }

    /// Draws a step. Returns `None` if what was drawn cannot be done now.
    fn draw(&mut self, last: bool) -> Option<Step> {
        let at = self.place();
        let size = self.place() + 1;
        let random = &mut self.random;
        let mut bytes = vec![random.random_range(1..=255); size];
        let name = *NAMES.choose(random)?;
        let free = Some(name).filter(|name| !self.names.contains_key(name));
        let Some(taken) = self.names.keys().copied().choose(random) else {
            return Some(Step::Create(name, self.files.len()));
        };
        let file = *self.open.choose(random)?;
        let length = self.files[file].now.len();
        Some(match if last && length > 0 { 0 } else { random.random_range(0..16) } {
            0..3 => {
                let at = at.checked_rem(length)?;
                bytes.truncate(length - at);
                let then = *[Mapping::Sync, Mapping::Unmap].choose(random)?;
                Step::Map { file, at, bytes, then: if last { Mapping::Keep } else { then } }
            }
            3 | 4 => Step::Create(free?, self.files.len()),
            5 | 6 => Step::Append(file, bytes),
            7 => Step::Write { file, at, bytes },
            8 => Step::Write { file, at: length + at, bytes },
            9 => Step::AppendSynced(taken, bytes),
            10 => Step::Resize(file, at),
            11 | 12 => Step::Sync(file),
            13 => Step::Rename(taken, name),
            14 => Step::Link(taken, free?),
            _ => Step::Unlink(taken),
        })
    }

    fn apply(&mut self, step: &Step) {
        match *step {
            Step::Create(name, file) => {
                self.files.push(File::default());
                self.names.insert(name, file);
                self.open.push(file);
            }
            Step::Append(file, ref bytes) => self.files[file].now.extend(bytes),
            Step::Write { file, at, ref bytes } | Step::Map { file, at, ref bytes, .. } => {
                let now = &mut self.files[file].now;
                now.resize(now.len().max(at + bytes.len()), 0);
                now[at..at + bytes.len()].copy_from_slice(bytes);
                if matches!(step, Step::Map { then: Mapping::Sync, .. }) {
                    self.apply(&Step::Sync(file));
                }
            }
            Step::AppendSynced(name, ref bytes) => {
                self.files[self.names[name]].now.extend(bytes);
                self.apply(&Step::Sync(self.names[name]));
            }
            Step::Resize(file, length) => self.files[file].now.resize(length, 0),
            Step::Sync(file) => self.files[file].synced = self.files[file].now.clone(),
            // Between two names of one file, a rename does nothing.
            Step::Rename(from, to) if self.names.get(from) == self.names.get(to) => {}
            Step::Rename(from, to) => {
                self.apply(&Step::Link(from, to));
                self.apply(&Step::Unlink(from));
            }
            Step::Link(from, to) => drop(self.names.insert(to, self.names[from])),
            Step::Unlink(name) => drop(self.names.remove(name)),
        }
    }
}
