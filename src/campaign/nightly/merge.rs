//! Joins the shards of one night.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use floodmark_system::refuse;

use super::cases::Shard;
use super::night::Night;

/// Shards that belong together, each with its folder.
pub(crate) struct Shards(Vec<(PathBuf, Night)>);

impl Shards {
    pub(crate) fn read(folders: &[PathBuf]) -> Result<Shards> {
        let mut shards: Vec<(PathBuf, Night)> = Vec::new();
        for folder in folders {
            if !folder.is_dir() {
                refuse!("{} is not a shard's folder", folder.display());
            }
            let night = Night::read(folder)?;
            for (other_folder, other) in &shards {
                let clash = if other.digest != night.digest {
                    "are from different campaign files"
                } else if other.seed != night.seed {
                    "have different seeds; give every shard the same --seed"
                } else if other.shard.of != night.shard.of {
                    "split the campaign differently"
                } else if other.shard == night.shard {
                    "are the same shard"
                } else {
                    continue;
                };
                refuse!("{} and {} {clash}", other_folder.display(), folder.display());
            }
            shards.push((folder.clone(), night));
        }
        if shards.is_empty() {
            refuse!("give at least one shard's folder");
        }
        Ok(Shards(shards))
    }

    pub(crate) fn campaign(&self) -> &str {
        &self.0[0].1.campaign
    }

    /// The whole night. The runs that the shards kept are copied to `out`, so that it stands alone.
    pub(crate) fn join(self, out: &Path) -> Result<Night> {
        let first = self.0[0].1.clone();
        let absent = (1..=first.shard.of)
            .filter(|&number| self.0.iter().all(|(_, night)| night.shard.number != number));
        let missing_shards = absent.chain(first.missing_shards.iter().copied()).collect();
        let (planned, cases, proofs, shrunk) = Default::default();
        let mut whole =
            Night { shard: Shard::WHOLE, missing_shards, planned, cases, proofs, shrunk, ..first };
        for (folder, night) in self.0 {
            for kept in night.folders().filter(|kept| folder.join(kept).is_dir()) {
                copy(&folder.join(kept), &out.join(kept))
                    .with_context(|| format!("cannot copy {}", folder.join(kept).display()))?;
            }
            whole.finished &= night.finished;
            whole.gave_up |= night.gave_up;
            whole.spent_seconds = whole.spent_seconds.max(night.spent_seconds);
            whole.planned.extend(night.planned);
            whole.cases.extend(night.cases);
            whole.shrunk.extend(night.shrunk);
            whole.warnings.extend(night.warnings);
            whole.unmatched.retain(|entry| night.unmatched.contains(entry));
            for (test, proofs) in night.proofs {
                whole.proofs.entry(test).or_default().join(proofs);
            }
        }
        whole.cases.sort_by_key(|case| case.number);
        Ok(whole)
    }
}

/// Copies a folder. It takes only files and folders, and follows no link.
fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let to = to.join(entry.file_name());
        if kind.is_dir() {
            copy(&entry.path(), &to)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), to)?;
        }
    }
    Ok(())
}
