//! Measures the CPU time and peak memory of `floodmark check` on generated histories, beside those
//! of `md5sum` on the same EDN file.
//!
//! `FLOODMARK_BENCH_HISTORY` names an EDN file to measure as well as the generated ones.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::meter::{Cost, cost};
use crate::support::run;

const RUNS: usize = 5;

/// The size and the traits of a history to generate.
#[derive(Clone, Copy)]
struct HistoryShape {
    calls: u64,
    writes_per_key: u64,
    first_offset: u64,
    /// The share of acknowledged records that polls leave out or return with a random value.
    damage: f64,
    /// Whether the consumer is in a group, and commits each poll in a transaction that copies it.
    copies: bool,
}

const PLAIN: HistoryShape = HistoryShape {
    calls: 1_000_000,
    writes_per_key: 1024,
    first_offset: 0,
    damage: 0.0,
    copies: false,
};
const MANY_KEYS: HistoryShape = HistoryShape { writes_per_key: 16, ..PLAIN };
const SHAPES: [(&str, HistoryShape); 5] = [
    ("plain", PLAIN),
    ("16 writes a key", MANY_KEYS),
    ("offsets near 2^63", HistoryShape { first_offset: i64::MAX as u64 - 2048, ..PLAIN }),
    ("full of anomalies", HistoryShape { damage: 0.3, ..PLAIN }),
    ("a group with transactions", HistoryShape { copies: true, ..PLAIN }),
];

pub(crate) fn measure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let edn = folder.join("history.edn");
    println!("User and system CPU time, the least of {RUNS} runs");
    if let Some(given) = env::var_os("FLOODMARK_BENCH_HISTORY") {
        fs::copy(&given, &edn).with_context(|| format!("cannot read {}", given.display()))?;
        compare(&given.to_string_lossy(), folder, None)?;
    }
    for (name, shape) in SHAPES {
        let mut costs = Vec::new();
        for calls in [shape.calls / 10, shape.calls] {
            generate(&edn, HistoryShape { calls, ..shape })?;
            let verdict = i32::from(shape.damage > 0.0);
            costs.push(compare(&format!("{name}, {calls} calls"), folder, Some(verdict))?);
        }
        for (syntax, (small, large)) in
            ["EDN", "JSON Lines"].iter().zip(costs[0].iter().zip(costs[1]))
        {
            let time = large.seconds / small.seconds;
            let memory = large.megabytes / small.megabytes;
            println!(
                "  ten times the calls, {syntax}: {time:.1}x the time, {memory:.1}x the memory"
            );
        }
    }
    measure_cleanup(folder)
}

/// Only floodmark's own histories tell of a log's cleanup, and those are JSON Lines.
fn measure_cleanup(folder: &Path) -> Result<()> {
    let command = [env!("CARGO_BIN_EXE_floodmark"), "check", "cleanup.jsonl"];
    for sends in [PLAIN.calls / 10, PLAIN.calls] {
        crate::cleanup::generate(&folder.join("cleanup.jsonl"), sends)?;
        let costs: Vec<Cost> =
            (0..RUNS).map(|_| cost(folder, &command, Some(0))).collect::<Result<_>>()?;
        let seconds = costs.iter().map(|it| it.seconds).fold(f64::INFINITY, f64::min);
        println!(
            "compacted and trimmed, {sends} sends: {seconds:.3} s, {:.0} MB",
            costs[0].megabytes
        );
    }
    Ok(())
}

/// Prints and returns the costs of checking the folder's `history.edn`, and of checking its copy in
/// JSON Lines. `verdict` is the exit code that both checks must give, if it is known.
fn compare(name: &str, folder: &Path, verdict: Option<i32>) -> Result<[Cost; 2]> {
    run(folder, "convert history.edn history.jsonl")?;
    let floodmark = env!("CARGO_BIN_EXE_floodmark");
    let commands = [
        (vec!["md5sum", "history.edn"], Some(0)),
        (vec![floodmark, "check", "history.edn"], verdict),
        (vec![floodmark, "check", "history.jsonl"], verdict),
    ];
    let mut best = [Cost { seconds: f64::INFINITY, megabytes: 0.0 }; 3];
    // The three commands take turns, so that other load on the machine slows them alike.
    for _ in 0..RUNS {
        for (best, (command, code)) in best.iter_mut().zip(&commands) {
            let Cost { seconds, megabytes } = cost(folder, command, *code)?;
            best.seconds = best.seconds.min(seconds);
            best.megabytes = best.megabytes.max(megabytes);
        }
    }
    let [md5sum, edn, json] = best;
    let size = fs::metadata(folder.join("history.edn"))?.len() as f64 / 1e6;
    println!("{name}: {size:.0} MB of EDN, md5sum {:.3} s", md5sum.seconds);
    for (syntax, Cost { seconds, megabytes }) in [("EDN", edn), ("JSON Lines", json)] {
        let ratio = seconds / md5sum.seconds;
        println!("  {syntax}: {seconds:.3} s ({ratio:.1}x md5sum), {megabytes:.0} MB");
    }
    Ok([edn, json])
}

/// Writes a history in which producers fill one key after another, and a consumer follows them in
/// polls of random size.
fn generate(path: &Path, shape: HistoryShape) -> Result<()> {
    let mut out = EdnWriter { file: BufWriter::new(File::create(path)?), events: 0 };
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for key in 0_u64.. {
        if out.events >= 2 * shape.calls {
            break;
        }
        let takes = if shape.copies { "subscribe" } else { "assign" };
        out.call(0, takes, &format!("[{key}]"), &format!("[{key}]"))?;
        let mut unread = String::new();
        for value in 0..shape.writes_per_key {
            let offset = shape.first_offset + value;
            let sent = format!("[[:send {key} [{offset} {value}]]]");
            out.call(
                random.random_range(1..9),
                "send",
                &format!("[[:send {key} {value}]]"),
                &sent,
            )?;
            if !random.random_bool(shape.damage) {
                unread += &format!("[{offset} {value}]");
            } else if random.random_bool(0.5) {
                unread +=
                    &format!("[{offset} {}]", random.random_range(0..2 * shape.writes_per_key));
            }
            if random.random_bool(0.5) || value + 1 == shape.writes_per_key {
                out.call(0, "poll", "[[:poll]]", &format!("[[:poll {{{key} [{unread}]}}]]"))?;
                unread.clear();
                if shape.copies {
                    let copy = format!("\"{key}-out\"");
                    let commit = format!("[:commit {{{key} {}}}]", offset + 1);
                    let asked = format!("[[:send {copy} {value}] {commit}]");
                    out.call(
                        0,
                        "txn",
                        &asked,
                        &format!("[[:send {copy} [{offset} {value}]] {commit}]"),
                    )?;
                    out.call(
                        9,
                        "poll",
                        "[[:poll]]",
                        &format!("[[:poll {{{copy} [[{offset} {value}]]}}]]"),
                    )?;
                }
            }
        }
    }
    Ok(out.file.flush()?)
}

/// Writes successful calls to an EDN history, each as an `invoke` event and an `ok` event.
struct EdnWriter {
    file: BufWriter<File>,
    events: u64,
}

impl EdnWriter {
    fn call(&mut self, process: u32, f: &str, asked: &str, answered: &str) -> Result<()> {
        for (phase, value) in [("invoke", asked), ("ok", answered)] {
            let index = self.events;
            let time = self.events * 50_000;
            writeln!(
                self.file,
                "{{:index {index}, :time {time}, :type :{phase}, :process {process}, :f :{f}, \
                 :value {value}}}"
            )?;
            self.events += 1;
        }
        Ok(())
    }
}
