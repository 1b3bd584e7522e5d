//! Captures the files that `kafka-storage format` writes into a KRaft controller's data folder.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Runtime;

/// The files of a newly formatted controller, each with its path in the data folder.
pub type Formatted = Vec<(PathBuf, Vec<u8>)>;

const CONFIG: &str = "\
process.roles=controller
node.id=0
controller.quorum.voters=0@localhost:9093
controller.listener.names=CONTROLLER
listeners=CONTROLLER://localhost:9093
";

impl Runtime {
    pub const CLUSTER_ID: &str = "Zmxvb2RtYXJrLWthZmthAA";
    /// The file that holds a node's id. It is the only one that differs between nodes, and all that
    /// a broker needs.
    pub const IDENTITY: &str = "meta.properties";

    /// The files of a formatted controller, except [`Self::IDENTITY`]. With no
    /// `transaction_version`, the release's default holds.
    pub fn formatted(&self, elr: bool, transaction_version: Option<u32>) -> Result<Formatted> {
        let version = transaction_version.map(|it| format!("-txn-{it}")).unwrap_or_default();
        self.remembered(&format!("format-elr-{elr}{version}.json"), || {
            let folder = tempfile::tempdir()?;
            let [config, data] = ["server.properties", "data"].map(|it| folder.path().join(it));
            let mut text = CONFIG.as_bytes().to_vec();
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
            let features: Vec<_> = features.into_iter().filter_map(flag).collect();
            let mut words: Vec<&dyn AsRef<OsStr>> = vec![
                &"kafka.tools.StorageTool",
                &"format",
                &"-c",
                &config,
                &"-t",
                &Self::CLUSTER_ID,
            ];
            words.extend(features.iter().map(|it| it as &dyn AsRef<OsStr>));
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
