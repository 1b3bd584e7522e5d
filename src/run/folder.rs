//! Claims, writes and prunes the folders that results go to. A folder that holds anything is never
//! used again.

use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use floodmark_nemesis::FileDraft;
use floodmark_system::input::read_decoded;
use floodmark_system::{bad_input, refuse};
use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use serde::de::DeserializeOwned;

pub(crate) const RUN: &str = "run.json";
pub(crate) const SCENARIO: &str = "scenario.toml";
pub(crate) const HISTORY: &str = "history.jsonl";
pub(crate) const RESULT: &str = "result.json";
pub(crate) const REPORT: &str = "report.html";
pub(crate) const NODES: &str = "nodes";
/// The page and the data of a command that makes many runs.
pub(crate) const INDEX: &str = "index.html";
pub(crate) const SUMMARY: &str = "summary.json";

const RUNS: &str = "runs";
/// The file that claims a folder. It is made exclusively, so that of two commands that find one
/// folder empty only one gets it.
const CLAIM: &str = ".floodmark";

/// Claims the folder that `--out` names, or else a new one under `runs/` with `runs/latest` at it.
pub(crate) fn claim(out: Option<&Path>, label: &str) -> Result<PathBuf> {
    match out {
        Some(folder) => claim_named(folder).map(|()| folder.into()),
        None => claim_fresh(label),
    }
}

fn claim_named(folder: &Path) -> Result<()> {
    let name = folder.display();
    let mend = "give --out a new or empty folder";
    let used = || bad_input(format!("{name} is already in use; {mend}"));
    if folder.is_file() {
        return Err(used());
    }
    create(folder)?;
    if fs::read_dir(folder).with_context(cannot("read", folder))?.next().is_some() {
        return Err(used());
    }
    match fs::File::create_new(folder.join(CLAIM)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(used()),
        claimed => claimed.map(drop).with_context(cannot("write in", folder)),
    }
}

fn claim_fresh(label: &str) -> Result<PathBuf> {
    let runs = Path::new(RUNS);
    create(runs)?;
    let time =
        humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace([':', 'Z'], "");
    let stem = format!("{time}-{}", slug(label));
    for attempt in 1..1000 {
        let name = if attempt == 1 { stem.clone() } else { format!("{stem}-{attempt}") };
        let folder = runs.join(&name);
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
            created => created.with_context(cannot("create", &folder))?,
        }
        let link = runs.join(format!(".{name}"));
        std::os::unix::fs::symlink(&name, &link)
            .and_then(|()| fs::rename(&link, runs.join("latest")))
            .with_context(|| format!("cannot point {RUNS}/latest at {name}"))?;
        return Ok(folder);
    }
    bail!("cannot find an unused name under {RUNS}/")
}

/// The folder that holds, or will hold, the one that [`claim`] gives for `out`.
pub(crate) fn parent_of(out: Option<&Path>) -> &Path {
    match out.map(Path::parent) {
        None => Path::new(RUNS),
        Some(Some(parent)) if !parent.as_os_str().is_empty() => parent,
        Some(_) => Path::new("."),
    }
}

/// Where `folder` leads now, if it is a link such as `runs/latest` that another command may move.
pub(crate) fn settled(folder: PathBuf) -> PathBuf {
    fs::read_link(&folder).map_or(folder.clone(), |target| parent_of(Some(&folder)).join(target))
}

/// Keeps other commands from carrying on in `folder`, until the result is dropped or this one ends.
pub(crate) fn lock(folder: &Path) -> Result<Flock<fs::File>> {
    let file = fs::File::open(folder).with_context(cannot("open", folder))?;
    Flock::lock(file, FlockArg::LockExclusiveNonblock).map_err(|(_, error)| match error {
        Errno::EWOULDBLOCK => {
            bad_input(format!("{} is in use by another floodmark", folder.display()))
        }
        _ => anyhow::Error::from(error).context(format!("cannot lock {}", folder.display())),
    })
}

/// Makes a function for `with_context` that says what could not be done to which file.
pub(crate) fn cannot(verb: &str, path: &Path) -> impl FnOnce() -> String {
    move || format!("cannot {verb} {}", path.display())
}

/// `text` as a short, plain file name.
pub(crate) fn slug(text: &str) -> String {
    text.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
}

pub(crate) fn create(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(cannot("create", folder))
}

/// Removes a file or a folder that floodmark made, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(cannot("remove", path)),
    }
}

/// Removes the bulk of a run. Its report stays, and it can still be replayed.
pub(crate) fn prune(run: &Path) -> Result<()> {
    [NODES, HISTORY].iter().try_for_each(|part| remove(&run.join(part)))
}

/// Replaces a file in one step, so that a kill or a full disk leaves the old one whole.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    FileDraft::with_content(path, content.as_ref())
        .and_then(FileDraft::commit)
        .with_context(cannot("write", path))
}

pub(crate) fn write_json(path: &Path, content: &impl serde::Serialize) -> Result<()> {
    write(path, serde_json::to_string_pretty(content)? + "\n")
}

/// Reads up to `most_bytes` of a file whose `format` may be at most `newest`. `unfit` words any
/// other error.
pub(crate) fn read_json<T: DeserializeOwned>(
    path: &Path,
    newest: u32,
    most_bytes: u64,
    unfit: impl Fn(&dyn Display) -> anyhow::Error,
) -> Result<T> {
    /// The format is read first and alone, since the rest of a newer file may have any shape.
    #[derive(serde::Deserialize)]
    struct Version {
        format: u32,
    }
    let bytes = read_decoded(path, most_bytes).map_err(|error| unfit(&error))?;
    let Version { format } = serde_json::from_slice(&bytes).map_err(|error| unfit(&error))?;
    if format > newest {
        refuse!(
            "{} has format {format}, and this floodmark reads up to {newest}; upgrade it",
            path.display()
        );
    }
    serde_json::from_slice(&bytes).map_err(|error| unfit(&error))
}
