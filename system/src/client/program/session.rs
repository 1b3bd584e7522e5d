//! One running program, and the calls that it has yet to answer.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use floodmark_history::{Op, shorten};
use floodmark_nemesis::{ClientProcess, Watched, lock};
use serde::Serialize;
use serde_json::{Value as Json, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::reply::{ClusterAddresses, Reply};
use crate::client::{Completion, Failure, failed};
use crate::secrets;

const MAX_LINE: u64 = 16 << 20;
const MAX_LOG: usize = 64 << 20;
/// The most lines that may wait for a program that does not read its input.
const QUEUE: usize = 16_384;
/// How much of a line, and of the end of standard error, an error quotes.
const QUOTED: usize = 500;
const TAIL_LINES: usize = 10;
/// How long floodmark waits for the last error lines and the exit status of a program that has
/// closed its output.
const EXIT_WAIT: Duration = Duration::from_secs(2);

/// floodmark's conversation with one running client program, over its standard input and output.
pub(super) struct Session {
    name: String,
    pub(super) process_id: Option<u32>,
    cluster: ClusterAddresses,
    input: mpsc::Sender<String>,
    /// The requests that each of the program's clients has yet to answer, in order.
    pending: Mutex<BTreeMap<u64, VecDeque<Pending>>>,
    last_process: AtomicU64,
    /// The `open` that shows the program to be alive, and how long that may take.
    ping: (Json, Duration),
    tail: Mutex<VecDeque<String>>,
    failure: Failure,
}

/// A request that the program has yet to answer, with whoever waits for it.
enum Pending {
    Open(oneshot::Sender<()>),
    Call(Op, oneshot::Sender<Completion>),
    Close,
}

impl Pending {
    fn name(&self) -> &str {
        match self {
            Pending::Open(_) => "open",
            Pending::Call(call, _) => call.name(),
            Pending::Close => "close",
        }
    }
}

/// Reads one line, or returns `None` at the end. A line that is too long comes in pieces.
async fn next_line(reader: &mut BufReader<impl AsyncRead + Unpin>) -> Option<String> {
    let mut line = Vec::new();
    let length = reader.take(MAX_LINE).read_until(b'\n', &mut line).await.ok()?;
    (length > 0).then(|| String::from_utf8_lossy(&line).into())
}

fn quoted(line: &str) -> String {
    let mut line = secrets::mask(line.trim_end()).into_owned();
    shorten(&mut line, QUOTED);
    line
}

impl Session {
    pub(super) fn start(
        name: &str,
        process: ClientProcess,
        folder: &Path,
        first_line: &Json,
        cluster: ClusterAddresses,
        ping: (Json, Duration),
        failure: Failure,
    ) -> Result<(Arc<Session>, JoinSet<()>)> {
        let log = folder.join("output.log");
        let log = File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
        let (input, lines) = mpsc::channel(QUEUE);
        let session = Arc::new(Session {
            name: name.into(),
            process_id: process.id,
            cluster,
            input,
            pending: Mutex::default(),
            last_process: AtomicU64::default(),
            ping,
            tail: Mutex::default(),
            failure,
        });
        session.write(first_line);
        let mut task = JoinSet::new();
        task.spawn(session.clone().attend(process, lines, log));
        Ok((session, task))
    }

    /// Asks the program to open a client, and returns the new client's process number.
    pub(super) fn open(&self, value: Json) -> u64 {
        self.opening(value).0
    }

    fn opening(&self, value: Json) -> (u64, oneshot::Receiver<()>) {
        let process = self.last_process.fetch_add(1, Ordering::Relaxed);
        let (waiter, answer) = oneshot::channel();
        self.ask(process, json!({"f": "open", "value": value}), Pending::Open(waiter));
        (process, answer)
    }

    /// Makes a call, and returns `None` if no answer comes within `limit`.
    pub(super) async fn call(
        &self,
        process: u64,
        call: &Op,
        limit: Duration,
    ) -> Option<Completion> {
        let (waiter, answer) = oneshot::channel();
        self.ask(process, call, Pending::Call(call.clone(), waiter));
        self.answer(answer, limit).await
    }

    pub(super) fn close(&self, process: u64) {
        self.ask(process, json!({"f": "close", "value": null}), Pending::Close);
    }

    /// Gives the program up unless it opens a client, which needs no cluster.
    pub(super) async fn ping(&self) {
        let (process, answer) = self.opening(self.ping.0.clone());
        let limit = self.ping.1;
        if self.answer(answer, limit).await.is_none() {
            self.give_up(format!(
                "did not answer an `open` in {}",
                humantime::format_duration(limit)
            ));
        }
        self.close(process);
    }

    async fn answer<T>(&self, answer: oneshot::Receiver<T>, limit: Duration) -> Option<T> {
        tokio::select! {
            biased;
            // If the program prints nonsense, the waiter is dropped just before the program is
            // given up.
            Ok(answer) = answer => Some(answer),
            () = sleep(limit) => None,
            _ = failed(&self.failure) => None,
        }
    }

    fn ask(&self, process: u64, call: impl Serialize, pending: Pending) {
        let mut line = json!(call);
        line["type"] = json!("invoke");
        line["process"] = json!(process);
        lock(&self.pending).entry(process).or_default().push_back(pending);
        self.write(&line);
    }

    fn write(&self, line: &Json) {
        if let Err(mpsc::error::TrySendError::Full(_)) = self.input.try_send(format!("{line}\n")) {
            self.give_up("does not read its input".into());
        }
    }

    /// Ends the run because of the program. If there are several reasons, the first is kept.
    fn give_up(&self, why: String) {
        let mut story = format!("the client {} {}", self.name, secrets::mask(&why));
        let tail = Vec::from(lock(&self.tail).clone());
        if !tail.is_empty() {
            story += &format!("\nIts standard error ends:\n{}", tail.join("\n"));
        }
        self.failure.modify(|failure| *failure = failure.take().or(Some(story)));
    }

    async fn attend(
        self: Arc<Self>,
        process: ClientProcess,
        mut lines: mpsc::Receiver<String>,
        log: File,
    ) {
        let ClientProcess { mut input, output, errors, mut exit, .. } = process;
        let is_logged = Watched::<bool>::default();
        let feed = async {
            while let Some(line) = lines.recv().await
                && input.write_all(line.as_bytes()).await.is_ok()
            {}
        };
        let keep_log = async {
            self.keep_log(errors, log).await;
            is_logged.set(true);
        };
        let listen = async {
            let mut output = BufReader::new(output);
            while let Some(line) = next_line(&mut output).await {
                if let Err(why) = self.hear(line.trim_start_matches('\u{feff}')) {
                    return self.give_up(format!("printed `{}`: {why:#}", quoted(&line)));
                }
            }
            let ended = async { tokio::join!(&mut exit, is_logged.wait_for(|&is| is)).0 };
            self.give_up(match timeout(EXIT_WAIT, ended).await {
                Ok(Ok(status)) => format!("ended ({status})"),
                _ => "closed its standard output".into(),
            });
        };
        tokio::join!(feed, keep_log, listen);
    }

    async fn keep_log(&self, errors: impl AsyncRead + Unpin, mut log: File) {
        let mut errors = BufReader::new(errors);
        let mut written = 0;
        while let Some(line) = next_line(&mut errors).await {
            if written < MAX_LOG {
                written += line.len();
                // If the disk is full, the write of the history fails too, and that ends the run.
                log.write_all(secrets::mask(&line).as_bytes()).ok();
            }
            let mut tail = lock(&self.tail);
            tail.push_back(quoted(&line));
            if tail.len() > TAIL_LINES {
                tail.pop_front();
            }
        }
    }

    fn hear(&self, line: &str) -> Result<()> {
        if line.trim().is_empty() {
            return Ok(());
        }
        let reply: Reply = serde_json::from_str(line).context("that is no completion")?;
        let mut all = lock(&self.pending);
        let pending = all.get_mut(&reply.process).and_then(VecDeque::pop_front);
        let pending = pending.ok_or_else(|| anyhow!("that process has no open call"))?;
        ensure!(pending.name() == reply.f, "that process's call is `{}`", pending.name());
        match pending {
            Pending::Open(_) if !reply.is_ok() => return Err(anyhow!("it cannot open a client")),
            Pending::Open(waiter) => drop(waiter.send(())),
            Pending::Call(call, waiter) => {
                drop(waiter.send(reply.completion(&call, &self.cluster)?))
            }
            Pending::Close => drop(all.remove(&reply.process)),
        }
        Ok(())
    }
}
