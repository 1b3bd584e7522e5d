//! Writes the history of a log that is compacted and trimmed, for the checker's benchmark.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value as Json, json};

/// Each record key is written so many times in a row, and only the last of those is kept.
const WRITES_A_KEY: u64 = 4;
/// A consumer polls, and the log's start moves, once in so many sends.
const SENDS_A_POLL: u64 = 100;

fn value(offset: u64) -> String {
    format!("k{}={offset}", offset / WRITES_A_KEY)
}

fn is_kept(offset: &u64) -> bool {
    offset % WRITES_A_KEY == WRITES_A_KEY - 1
}

/// Writes a valid history of so many sends, in which the log's start follows at half the pace.
pub(crate) fn generate(path: &Path, sends: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let mut time = 0_u64;
    let mut write = |process: Json, phase: &str, f: &str, value: Json| {
        time += 50_000;
        let event = json!({"time": time, "type": phase, "process": process, "node": "n1", "f": f, "value": value});
        writeln!(file, "{event}")
    };
    let observer = || json!("observer");
    let cleanup = json!({"tombstone-retention-ms": 500, "retention-ms": 1});
    let start = json!({"format": 1, "nodes": ["n1"], "keys": [0], "cleanup": cleanup});
    write(observer(), "info", "run-start", start)?;
    for offset in 0..sends {
        write(json!(1), "invoke", "send", json!([["send", 0, value(offset)]]))?;
        write(json!(1), "ok", "send", json!([["send", 0, [offset, value(offset)]]]))?;
        if (offset + 1) % SENDS_A_POLL == 0 {
            let kept = (offset + 1 - SENDS_A_POLL..=offset).filter(is_kept);
            let records: Json = kept.map(|it| json!([it, value(it)])).collect();
            write(json!(2), "invoke", "poll", json!([["poll"]]))?;
            write(json!(2), "ok", "poll", json!([["poll", {"0": records}]]))?;
            write(observer(), "info", "log-start", json!({"key": 0, "offset": offset / 2}))?;
        }
    }
    write(observer(), "info", "final-read", json!({"key": 0, "complete": true}))?;
    let kept = Vec::from_iter(((sends - 1) / 2..sends).filter(is_kept));
    for _ in 0..2 {
        for piece in kept.chunks(5000) {
            let records: Json = piece.iter().map(|&it| json!([it, value(it), 0])).collect();
            let log = json!({
                "key": 0, "final": true, "leader": true, "log-start": (sends - 1) / 2,
                "high-watermark": sends, "records": records, "complete": piece.last() == kept.last(),
            });
            write(observer(), "info", "replica-log", log)?;
        }
    }
    write(observer(), "info", "run-end", json!({"outcome": "complete"}))?;
    Ok(file.flush()?)
}
