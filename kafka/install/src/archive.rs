//! Makes a JVM class-data archive for a release, which spares each JVM most of its class loading.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use floodmark_nemesis::ChildGuard;
use tokio::process::Command;

use super::Runtime;
use super::draft::{Draft, cannot_make};
use super::runtime::archive_flag;

/// A short scenario that leads a broker through most of what random faults do, so that it loads
/// those classes.
const REHEARSAL: &str = r#"
mode = "live"
target = "kafka"
nodes = 2
steps = [
  "produce 3", "await in-sync", "try transfer", "produce", "stop n1", "try produce", "start n1",
  "await in-sync", "kill n2", "start n2", "await in-sync",
]
[settings]
session-timeout = "3s"
"#;
const LISTS: &str = "classes-";

impl Runtime {
    /// The path of this runtime's class-data archive. Each Java needs an archive of its own.
    pub(super) fn archive(&self) -> Option<PathBuf> {
        let java = crc32c::crc32c(self.java.canonicalize().ok()?.as_os_str().as_bytes());
        Some(self.distribution.derived()?.join(format!("{LISTS}{java:08x}.jsa")))
    }

    /// Whether there is a class-data archive that this Java, and these jars, still accept.
    pub fn has_archive(&self) -> bool {
        self.archive().is_some_and(|file| file.exists())
            && self.run("use its archive", &[&"-Xshare:on", &"-version"]).is_ok()
    }

    /// Makes a class-data archive of the classes that a short run loads.
    pub async fn make_archive(&self, draft: &Draft) -> Result<()> {
        let file = self.archive().context("it is not in the cache")?;
        let folder = draft.subfolder(&format!("archive-{}", self.release()))?;
        fs::remove_file(&file).ok();
        self.rehearse(&folder).await?;
        let list = folder.join("all");
        fs::write(&list, classes_listed_in(&folder)?)?;
        let list = OsString::from_iter(["-XX:SharedClassListFile=".as_ref(), list.as_os_str()]);
        let made = folder.join("archive.jsa");
        self.run("archive its classes", &[&"-Xshare:dump", &list, &archive_flag(&made)])?;
        let moved = file.parent().map_or(Ok(()), fs::create_dir_all);
        moved.and_then(|()| fs::rename(&made, &file)).with_context(cannot_make(&file))
    }

    /// Runs the rehearsal scenario. A run needs namespaces, from which Maven could reach nothing,
    /// so it gets a process of its own.
    async fn rehearse(&self, folder: &Path) -> Result<()> {
        fs::write(folder.join("rehearsal.toml"), REHEARSAL)?;
        let home = OsString::from_iter(["home=".as_ref(), self.distribution.home.as_os_str()]);
        let java = OsString::from_iter(["java=".as_ref(), self.java.as_os_str()]);
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["run", "--scenario", "rehearsal.toml", "--out", "run"]);
        command.arg("--set").arg(home).arg("--set").arg(java);
        command.env("JAVA_TOOL_OPTIONS", format!("-XX:DumpLoadedClassList={LISTS}%p"));
        command
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let (rehearsal, _guard) = ChildGuard::spawn(&mut command)?;
        let output = rehearsal.wait_with_output().await?;
        let said = String::from_utf8_lossy(&output.stderr);
        // Whatever the rehearsal's verdict was, its JVMs have loaded their classes.
        ensure!(matches!(output.status.code(), Some(0 | 1 | 3)), "{}", said.trim());
        Ok(())
    }
}

/// Merges the JVMs' class lists. Each class is there once, without the number that its own list
/// gave it.
fn classes_listed_in(folder: &Path) -> Result<String> {
    let mut all = String::new();
    let mut seen = HashSet::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_bytes().starts_with(LISTS.as_bytes()) {
            continue;
        }
        let list = fs::read_to_string(entry.path())?;
        // A kill may have cut the last line short.
        for line in list.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            let class = line.split(" id: ").next().unwrap_or(line);
            if !line.contains(" source: ") && seen.insert(class.to_owned()) {
                all.extend([class, "\n"]);
            }
        }
    }
    Ok(all)
}
