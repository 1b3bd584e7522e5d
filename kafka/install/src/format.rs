//! Captures the files that `kafka-storage format` writes into a KRaft controller's data folder.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Runtime;

/// The files of a newly formatted controller, each with its path in the data folder.
pub type Formatted = Vec<(PathBuf, Vec<u8>)>;

const ADDRESS: &str = "localhost:9093";
const CONFIG: &str = "\
process.roles=controller
controller.listener.names=CONTROLLER
listeners=CONTROLLER://localhost:9093
";

/// What a cluster is formatted with.
#[derive(Clone, Copy)]
pub struct FormatOptions {
    pub elr: bool,
    /// With none, the release's default holds.
    pub transaction_version: Option<u32>,
    /// For a dynamic quorum, the id of the only voter that it begins with. That voter's address is
    /// wrong at first, and it sets that right once it leads.
    pub first_voter: Option<i32>,
}

impl Runtime {
    /// The id that the first voter of a dynamic quorum must give its folder.
    pub const FIRST_DIRECTORY_ID: &str = "Zmxvb2RtYXJrLXZvdGVyAA";
    pub const CLUSTER_ID: &str = "Zmxvb2RtYXJrLWthZmthAA";
    /// The file that holds a node's id. It is the only one that differs between nodes, and all that
    /// a broker needs.
    pub const IDENTITY: &str = "meta.properties";

    /// The files of a formatted controller, except [`Self::IDENTITY`].
    pub fn formatted(&self, options: FormatOptions) -> Result<Formatted> {
        let FormatOptions { elr, transaction_version, first_voter } = options;
        let voter = first_voter.map(|id| format!("-voter-{id}")).unwrap_or_default();
        let version = transaction_version.map(|it| format!("-txn-{it}")).unwrap_or_default();
        self.remembered(&format!("format-elr-{elr}{version}{voter}.json"), || {
            let folder = tempfile::tempdir()?;
            let [config, data] = ["server.properties", "data"].map(|it| folder.path().join(it));
            let quorum = match first_voter {
                Some(id) => format!("node.id={id}\ncontroller.quorum.bootstrap.servers={ADDRESS}"),
                None => format!("node.id=0\ncontroller.quorum.voters=0@{ADDRESS}"),
            };
            let mut text = format!("{CONFIG}{quorum}\n").into_bytes();
            java_properties::write(
                &mut text,
                &[("log.dirs".into(), data.display().to_string())].into(),
            )?;
            fs::write(&config, text)?;
            let features = [
                (
                    "eligible.leader.replicas",
                    self.release().is_at_least(4, 0).then_some(elr.into()),
                ),
                ("transaction", transaction_version),
            ];
            let flag = |(name, level): (_, Option<u32>)| {
                Some(format!("--feature={name}.version={}", level?))
            };
            let mut flags: Vec<_> = features.into_iter().filter_map(flag).collect();
            flags.extend(first_voter.map(|id| {
                format!("--initial-controllers={id}@{ADDRESS}:{}", Self::FIRST_DIRECTORY_ID)
            }));
            let mut words: Vec<&dyn AsRef<OsStr>> = vec![
                &"kafka.tools.StorageTool",
                &"format",
                &"-c",
                &config,
                &"-t",
                &Self::CLUSTER_ID,
            ];
            words.extend(flags.iter().map(|it| it as &dyn AsRef<OsStr>));
            self.run("format a data folder", &words)?;
            fs::remove_file(data.join(Self::IDENTITY))?;
            files_under(&data, Path::new(""))
        })
    }
}

fn files_under(root: &Path, folder: &Path) -> Result<Formatted> {
    let mut files = Vec::new();
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        let name = folder.join(entry.file_name());
        match entry.file_type()?.is_dir() {
            true => files.extend(files_under(root, &name)?),
            false => files.push((name, fs::read(entry.path())?)),
        }
    }
    Ok(files)
}
