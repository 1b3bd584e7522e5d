//! Runs JVMs with a release's jars.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};

use anyhow::{Context, Result, ensure};
use floodmark_nemesis::lock;
use floodmark_system::bad_input;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::{Distribution, LIBS, ProbedClasses, Release, find_java};

/// JVM flags for a quick start in little memory. Performance files are off, since runs in other PID
/// namespaces would share them.
const FLAGS: [&str; 8] = [
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
];

const CLIENT_JARS: [&str; 5] = ["kafka-clients", "slf4j-api", "lz4", "snappy", "zstd"];

/// A release's jars, with a Java that can run them.
#[derive(Clone)]
pub struct Runtime {
    pub(super) distribution: Distribution,
    pub java: PathBuf,
}

impl Runtime {
    /// The locale that each JVM gets. Java reads file names by the locale, and the plain C locale
    /// has no accents.
    pub const LOCALE: (&str, &str) = ("LC_ALL", "C.UTF-8");

    pub fn new(distribution: Distribution, java: Option<&Path>) -> Result<Runtime> {
        Ok(Runtime { java: find_java(&distribution.release, java)?, distribution })
    }

    pub fn release(&self) -> &Release {
        &self.distribution.release
    }

    /// The flags that `java` is given before a program's own. The class-data archive is of the
    /// release's own classes, and so is of no use with `probed` ones.
    pub fn flags(&self, probed: Option<&ProbedClasses>) -> Result<Vec<OsString>> {
        let mut flags = Vec::from(FLAGS.map(OsString::from));
        flags.push("-Xshare:auto".into());
        let archive = self.archive().filter(|file| file.exists() && probed.is_none());
        flags.extend(archive.map(|file| archive_flag(&file)));
        flags.extend(["-cp".into(), std::env::join_paths(self.class_path(probed))?]);
        Ok(flags)
    }

    pub(super) fn class_path(&self, probed: Option<&ProbedClasses>) -> Vec<PathBuf> {
        let copies = probed.map(|classes| classes.folder.clone());
        copies.into_iter().chain([self.distribution.class_path()]).collect()
    }

    /// A runtime for a program that needs only `kafka-clients`, with a Java that can run that
    /// program from source.
    pub fn for_clients(distribution: Distribution, java: Option<&Path>) -> Result<Runtime> {
        let suits = |java| find_java(&Release::newest(), java);
        let java = suits(java).or_else(|_| suits(None)).ok();
        let why = "the Java client needs a JDK 17 or later; put one anywhere on PATH";
        Ok(Runtime { java: java.ok_or_else(|| bad_input(why))?, distribution })
    }

    /// The flags for a client program that Java runs from source.
    pub fn client_flags(&self) -> Result<Vec<OsString>> {
        let class_path = std::env::join_paths(self.client_jars()?)?;
        Ok(FLAGS.map(OsString::from).into_iter().chain(["-cp".into(), class_path]).collect())
    }

    /// The jars that a client needs, in order.
    pub(super) fn client_jars(&self) -> Result<Vec<PathBuf>> {
        let jars = fs::read_dir(self.distribution.home.join(LIBS))?.flatten();
        let is_needed = |name: &str| CLIENT_JARS.iter().any(|start| name.starts_with(start));
        let jars = jars.filter(|jar| is_needed(&jar.file_name().to_string_lossy()));
        let mut paths: Vec<PathBuf> = jars.map(|jar| jar.path()).collect();
        paths.sort();
        Ok(paths)
    }

    /// Runs a JVM to its end, and returns what it printed. `purpose` follows "could not".
    pub(super) fn run(&self, purpose: &str, words: &[&dyn AsRef<OsStr>]) -> Result<String> {
        let failed = || format!("Kafka {} could not {purpose}", self.release());
        let mut command = Command::new(&self.java);
        command.args(self.flags(None)?).args(words).envs([Self::LOCALE]);
        let output = command.stdin(Stdio::null()).output().with_context(failed)?;
        let [out, err] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        let said = err.lines().chain(out.lines()).find(|line| !line.starts_with("SLF4J"));
        ensure!(output.status.success(), "{}: {}", failed(), said.unwrap_or_default());
        Ok(out.into())
    }

    /// Returns what `make` returns. That takes a JVM's start, so the result is kept under `name`,
    /// on disk if that can be done.
    pub(super) fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        static KNOWN: LazyLock<Mutex<HashMap<PathBuf, String>>> = LazyLock::new(Mutex::default);
        let mut known = lock(&KNOWN);
        let key = self.distribution.home.join(name);
        let file = self.distribution.derived().map(|folder| folder.join(name));
        let text = known.get(&key).cloned().or_else(|| fs::read_to_string(file.as_ref()?).ok());
        if let Some(value) = text.and_then(|text| serde_json::from_str(&text).ok()) {
            return Ok(value);
        }
        let value = make()?;
        let text = serde_json::to_string(&value)?;
        // A cache that is read-only costs time, and nothing else.
        file.map(|file| replace(&file, |draft| Ok(draft.write_all(text.as_bytes())?)));
        known.insert(key, text);
        Ok(value)
    }
}

pub(super) fn archive_flag(file: &Path) -> OsString {
    OsString::from_iter([OsStr::new("-XX:SharedArchiveFile="), file.as_os_str()])
}

/// Has `fill` make a file, which then takes the place of `file` all at once.
fn replace(file: &Path, fill: impl FnOnce(&mut NamedTempFile) -> Result<()>) -> Result<()> {
    let folder = file.parent().context("it has no folder")?;
    let draft = fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder));
    let mut draft = draft.with_context(|| format!("cannot write to {}", folder.display()))?;
    fill(&mut draft)?;
    Ok(draft.persist(file).map(drop)?)
}
