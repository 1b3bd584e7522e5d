//! Collects the last output of a stalled cluster's nodes, with the thread dumps of JVMs.

use std::fs::File;
use std::io;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use floodmark_history::NodeOutput;
use floodmark_nemesis::Host;
use floodmark_system::retry;
use futures_util::future::join_all;

use crate::cluster::Cluster;

const LAST_LINES: usize = 12;
const TAIL_BYTES: u64 = 4 << 10;
const DUMP_BYTES: u64 = 256 << 10;
const DUMP_LIMIT: Duration = Duration::from_secs(5);
/// How a JVM's dump begins, and how the line after its last thread does.
const DUMP: (&str, &str) = ("Full thread dump", "JNI global ref");

pub(super) async fn gather(cluster: &Cluster) -> Vec<NodeOutput> {
    join_all(cluster.describe().hosts().iter().map(|node| of_node(cluster, node))).await
}

fn output_file(cluster: &Cluster, node: &Host) -> (PathBuf, u64) {
    let file = cluster.view().node(node).map(|node| node.output.clone()).unwrap_or_default();
    let end = file.metadata().map_or(0, |file| file.len());
    (file, end)
}

/// The end of a node's output.
pub(super) fn last_lines(cluster: &Cluster, node: &Host) -> NodeOutput {
    let (file, end) = output_file(cluster, node);
    let tail = read(&file, end.saturating_sub(TAIL_BYTES), TAIL_BYTES).unwrap_or_default();
    let lines: Vec<_> = tail.lines().collect();

    let mut output = NodeOutput::default();
    output.node = node.to_string();
    output.last_lines = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
    output
}

/// The end of a node's output, and its threads if it is a JVM.
async fn of_node(cluster: &Cluster, node: &Host) -> NodeOutput {
    let mut output = last_lines(cluster, node);
    let (file, end) = output_file(cluster, node);
    if cluster.nodes.hosts.processes().is_some_and(|all| all.dump_threads(node)) {
        let dumped = retry(DUMP_LIMIT, async || threads(&read(&file, end, DUMP_BYTES)?)).await;
        output.threads = dumped.unwrap_or_else(|error| error.to_string());
    }
    output
}

fn threads(printed: &str) -> Result<String> {
    let dump = printed.find(DUMP.0).and_then(|start| printed[start..].split_once(DUMP.1));
    Ok(dump
        .context("The JVM was asked for its threads, and printed no whole dump.")?
        .0
        .trim()
        .into())
}

fn read(file: &Path, from: u64, most: u64) -> io::Result<String> {
    let mut file = File::open(file)?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(from))?;
    file.take(most).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
