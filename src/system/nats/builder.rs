//! Takes the settings of `--target nats`, and finds the server that they ask for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use floodmark_system::input::is_program;
use floodmark_system::{
    Builder, Canary, Configuration, Description, Logs, Placement, Setting, Storage, System, Timing,
    Topology, bad_input, replica_names,
};
use floodmark_words::{setting, unknown_word};

use super::server::{Nats, Syncing, release};
use crate::system::choice::NATS;

const BINARY: &str = "binary";
const PARTITIONS: &str = "partitions";
const SYNC_INTERVAL: &str = "sync-interval";

const SERVER: &str = "nats-server";
/// Debian puts the server here, which is not on an ordinary user's PATH.
const SYSTEM_FOLDER: &str = "/usr/sbin";
/// The most replicas that JetStream allows a stream.
const MOST_REPLICAS: usize = 5;
const MOST_PARTITIONS: u32 = 64;
/// The first release whose message get takes `next_by_subj`.
const OLDEST: (u32, u32) = (2, 9);
const FIRST_WITH_SYNC_INTERVAL: (u32, u32) = (2, 10);
/// The shortest of JetStream's election timeouts.
const FAILOVER: Duration = Duration::from_secs(4);

/// `--target nats`, while its settings are being given.
pub(crate) struct NatsBuilder {
    binary: Option<PathBuf>,
    partitions: u32,
    syncing: Syncing,
}

impl Default for NatsBuilder {
    fn default() -> Self {
        NatsBuilder { binary: None, partitions: 1, syncing: Syncing::Default }
    }
}

impl Builder for NatsBuilder {
    fn settings(&self) -> Vec<Setting> {
        let NatsBuilder { partitions, syncing, .. } = NatsBuilder::default();
        vec![
            Setting::new(BINARY, "", "The server to run, in place of the nats-server on PATH"),
            Setting::new(PARTITIONS, partitions, "How many streams the log has"),
            Setting::new(
                SYNC_INTERVAL,
                syncing,
                "How often it syncs: a time, or always. Needs 2.10",
            ),
        ]
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            BINARY => {
                let path = std::path::absolute(value).ok().filter(|path| is_program(path));
                self.binary =
                    Some(path.ok_or(format!("there is no {SERVER} to run at that path"))?);
            }
            PARTITIONS => self.partitions = setting::number(key, value, 1..=MOST_PARTITIONS)?,
            SYNC_INTERVAL => self.syncing = value.parse()?,
            _ => return Err(unknown_word("setting", key, [BINARY, PARTITIONS, SYNC_INTERVAL])),
        }
        Ok(())
    }

    fn build(self: Box<Self>, nodes: usize) -> Result<Arc<dyn System>> {
        let NatsBuilder { binary, partitions, syncing } = *self;
        if nodes > MOST_REPLICAS {
            return Err(bad_input(format!(
                "a NATS stream has at most {MOST_REPLICAS} replicas; give fewer nodes"
            )));
        }
        let mut settings = BTreeMap::from([
            (PARTITIONS.to_owned(), partitions.to_string()),
            (SYNC_INTERVAL.to_owned(), syncing.to_string()),
        ]);
        settings.extend(binary.iter().map(|path| (BINARY.to_owned(), path.display().to_string())));

        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).chain([SYSTEM_FOLDER.into()]);
        let executable = binary.or_else(|| find_server(folders));
        let mut version = String::new();
        if let Some(executable) = &executable {
            version = version_of(executable)?;
            check_release(&version, syncing)?;
        }

        let description = Description {
            name: NATS.into(),
            version,
            topology: Topology::of_replicas(replica_names(nodes)),
            logs: Logs::of_one_topic(partitions),
            timing: Timing { failover: FAILOVER, ..Timing::default() },
            storage: Storage {
                log_files: "jetstream/*/streams/{topic}-{partition}/msgs/*.blk".into(),
                syncs_every_append: syncing == Syncing::Always,
                ..Storage::default()
            },
            configuration: Configuration { settings, ..Configuration::default() },
            placement: Placement::OwnAddress,
            canary: Some(Canary::new("nats-power-loss", &[(SYNC_INTERVAL, "default")])),
            ..Description::default()
        };
        Ok(Arc::new(Nats { description, executable, syncing }))
    }
}

fn find_server(folders: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    let mut paths = folders.filter_map(|folder| std::path::absolute(folder.join(SERVER)).ok());
    paths.find(|path| is_program(path))
}

pub(super) fn missing_server() -> anyhow::Error {
    bad_input(format!(
        "{SERVER} is not on PATH or in {SYSTEM_FOLDER}; install it (`apt install {SERVER}` on Debian), or give --set {BINARY}=PATH"
    ))
}

fn version_of(executable: &Path) -> Result<String> {
    let output = Command::new(executable).arg("--version").stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", executable.display()))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let version = printed.trim().strip_prefix("nats-server: v").map(str::to_owned);
    version.ok_or_else(|| {
        bad_input(format!("{} does not say that it is a {SERVER}", executable.display()))
    })
}

fn check_release(version: &str, syncing: Syncing) -> Result<()> {
    let (what, (major, minor)) = match syncing {
        Syncing::Default => ("floodmark", OLDEST),
        _ => (SYNC_INTERVAL, FIRST_WITH_SYNC_INTERVAL),
    };
    if release(version) < Some([major, minor, 0]) {
        return Err(bad_input(format!(
            "{what} needs {SERVER} {major}.{minor} or later, and this one is {version}"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_is_nowhere_is_named() {
        let empty = tempfile::tempdir().unwrap();
        let executable = find_server([empty.path().to_owned()].into_iter());
        let nats =
            Nats { description: Description::default(), executable, syncing: Syncing::Default };
        let error = nats.check_installed().unwrap_err();
        assert!(error.to_string().starts_with("nats-server is not on PATH"), "{error}");
    }

    #[test]
    fn releases_compare_as_numbers() {
        assert!(check_release("2.9.10", Syncing::Default).is_ok());
        assert!(check_release("2.8.4", Syncing::Default).is_err());
        assert!(check_release("2.9.10", Syncing::Always).is_err());
        assert!(check_release("2.10.0-beta", Syncing::Always).is_ok());
        assert!(check_release("next", Syncing::Default).is_err());
    }
}
