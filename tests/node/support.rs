//! Starts the built-in log's nodes for a test, as `docs/builtin-log.md` does by hand, and sends
//! them HTTP requests.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::timeout;

const WAIT_LIMIT: Duration = Duration::from_secs(60);
pub(crate) const CONTROLLER: &str = "controller";
/// These timeouts are so long that a busy machine causes no election, and a killed follower stays
/// in the ISR.
const LONG_TIMEOUTS: &str = "--set session-timeout=2m --set lag-limit=2m";

/// The controller and replica processes of one test, with their data in a temporary folder.
pub(crate) struct Cluster {
    processes: BTreeMap<String, Child>,
    relays: BTreeMap<String, Relay>,
    flags: String,
    client: reqwest::Client,
    folder: tempfile::TempDir,
}

/// A TCP proxy that gives a node a fixed address, which its peers can be told before it starts and
/// can still use after it restarts.
struct Relay {
    address: SocketAddr,
    node: watch::Sender<Option<SocketAddr>>,
}

/// The status and body of a node's HTTP response.
#[derive(Debug)]
pub(crate) struct HttpReply {
    pub(crate) status: u16,
    pub(crate) text: String,
}

/// The exit code and standard error of a node's process that has ended.
#[derive(Debug)]
pub(crate) struct NodeExit {
    code: Option<i32>,
    stderr: String,
}

impl Relay {
    async fn open() -> Relay {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (node, target) = watch::channel(None);
        tokio::spawn(async move {
            while let Ok((mut caller, _)) = listener.accept().await {
                let target: Option<SocketAddr> = *target.borrow();
                tokio::spawn(async move {
                    let mut callee = TcpStream::connect(target?).await.ok()?;
                    caller.set_nodelay(true).and(callee.set_nodelay(true)).ok()?;
                    tokio::io::copy_bidirectional(&mut caller, &mut callee).await.ok()
                });
            }
        });
        Relay { address, node }
    }
}

impl Cluster {
    /// Prepares a cluster of the controller and `n1`, `n2` and so on, but starts none of them.
    pub(crate) async fn plan(replicas: usize, flags: &str) -> Cluster {
        let names: Vec<_> = (1..=replicas).map(|number| format!("n{number}")).collect();
        let mut relays = BTreeMap::new();
        for name in names.iter().map(String::as_str).chain([CONTROLLER]) {
            relays.insert(name.to_owned(), Relay::open().await);
        }
        let client =
            reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(WAIT_LIMIT);
        Cluster {
            processes: BTreeMap::new(),
            relays,
            flags: format!("--nodes {} {LONG_TIMEOUTS} {flags}", names.join(",")),
            client: client.build().unwrap(),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    /// Starts a whole cluster, and returns once every replica knows that `n1` leads.
    pub(crate) async fn running(replicas: usize, flags: &str) -> Cluster {
        let mut cluster = Cluster::plan(replicas, flags).await;
        for name in cluster.relays.keys().cloned().collect::<Vec<_>>() {
            cluster.start(&name).await;
        }
        for number in 1..=replicas {
            cluster.until(&format!("n{number}"), "leader", json!("n1")).await;
        }
        cluster
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts the node's process, in a shell that first runs the code in `prelude`.
    fn spawn(&self, name: &str, prelude: &str) -> Child {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("{prelude}\nexec \"$@\""));
        command.args(["sh", env!("CARGO_BIN_EXE_floodmark"), "node"]);
        if name == CONTROLLER {
            command.arg(CONTROLLER);
        } else {
            command.args(["replica", "--name", name]);
            for (peer, relay) in &self.relays {
                command.arg(format!("--peer={peer}={}", relay.address));
            }
        }
        command.arg("--data").arg(self.file(name)).args(self.flags.split_whitespace());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true).spawn().unwrap()
    }

    /// Starts a node and waits until it listens. Returns the value of its last `recover` event, or
    /// null for the controller.
    pub(crate) async fn start(&mut self, name: &str) -> Value {
        self.start_after(name, "").await
    }

    pub(crate) async fn start_after(&mut self, name: &str, prelude: &str) -> Value {
        let mut child = self.spawn(name, prelude);
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut recovered = Value::Null;
        let address: SocketAddr = loop {
            let Some(line) = timeout(WAIT_LIMIT, lines.next_line()).await.unwrap().unwrap() else {
                panic!("{name} did not start: {:?}", NodeExit::of(child).await);
            };
            let event: Value = serde_json::from_str(&line).unwrap();
            if event["f"] == "recover" {
                recovered = event["value"].clone();
            } else if event["f"] == "listening" {
                break event["value"]["address"].as_str().unwrap().parse().unwrap();
            }
        };
        assert!(address.ip().is_loopback(), "{name} listens on {address} unasked");
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        self.relays[name].node.send_replace(Some(address));
        self.processes.insert(name.to_owned(), child);
        recovered
    }

    pub(crate) async fn fail_to_start(&self, name: &str) -> NodeExit {
        NodeExit::of(self.spawn(name, "")).await
    }

    /// Waits for the node to end.
    pub(crate) async fn exit(&mut self, name: &str) -> NodeExit {
        self.relays[name].node.send_replace(None);
        NodeExit::of(self.processes.remove(name).unwrap()).await
    }

    pub(crate) async fn end(&mut self, name: &str, signal: Signal) -> NodeExit {
        kill(Pid::from_raw(self.processes[name].id().unwrap() as i32), signal).unwrap();
        self.exit(name).await
    }

    pub(crate) fn address(&self, name: &str) -> SocketAddr {
        self.relays[name].node.borrow().unwrap()
    }

    /// Sends an HTTP request to a node. Returns `None` if the connection broke.
    pub(crate) async fn call(
        &self,
        name: &str,
        method: Method,
        path: &str,
        body: &str,
    ) -> Option<HttpReply> {
        let request = self.client.request(method, format!("http://{}{path}", self.address(name)));
        let response = request.body(body.to_owned()).send().await.ok()?;
        assert_eq!(response.headers()["content-type"], "application/json");
        Some(HttpReply { status: response.status().as_u16(), text: response.text().await.ok()? })
    }

    pub(crate) async fn get(&self, name: &str, path: &str) -> HttpReply {
        self.call(name, Method::GET, path, "").await.unwrap()
    }

    pub(crate) async fn post(&self, name: &str, path: &str, body: impl ToString) -> HttpReply {
        self.call(name, Method::POST, path, &body.to_string()).await.unwrap()
    }

    pub(crate) async fn produce(&self, name: &str, body: impl ToString) -> HttpReply {
        self.post(name, "/produce", body).await
    }

    /// Returns the values in a replica's log of partition 0.
    pub(crate) async fn values(&self, name: &str) -> Value {
        self.get(name, "/log").await.values()
    }

    /// Waits until a field of partition 0 in a replica's status has the wanted value.
    pub(crate) async fn until(&self, name: &str, field: &str, wanted: Value) {
        let deadline = Instant::now() + WAIT_LIMIT;
        loop {
            let status = self.get(name, "/status").await.ok();
            if status["partitions"][0][field] == wanted {
                return;
            }
            assert!(Instant::now() < deadline, "{field} never became {wanted}: {status}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

impl HttpReply {
    #[track_caller]
    pub(crate) fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub(crate) fn values(&self) -> Value {
        self.ok()["records"]
            .as_array()
            .unwrap()
            .iter()
            .map(|record| record["value"].clone())
            .collect()
    }

    /// Asserts an error after which the request certainly had no effect.
    #[track_caller]
    pub(crate) fn definite(&self, status: u16, error: &str) -> Value {
        self.error(status, error, true)
    }

    #[track_caller]
    pub(crate) fn indefinite(&self, status: u16, error: &str) -> Value {
        self.error(status, error, false)
    }

    #[track_caller]
    fn error(&self, status: u16, error: &str, definite: bool) -> Value {
        let body: Value = serde_json::from_str(&self.text).unwrap();
        let found = (self.status, body["error"].as_str(), body["definite"].as_bool());
        assert_eq!(found, (status, Some(error), Some(definite)), "{body}");
        body
    }
}

impl NodeExit {
    async fn of(child: Child) -> NodeExit {
        let output = timeout(WAIT_LIMIT, child.wait_with_output()).await;
        let output = output.expect("the node kept running").unwrap();
        NodeExit { code: output.status.code(), stderr: String::from_utf8(output.stderr).unwrap() }
    }

    #[track_caller]
    pub(crate) fn cleanly(&self) {
        assert_eq!((self.code, self.stderr.as_str()), (Some(0), ""));
    }

    #[track_caller]
    pub(crate) fn with(&self, code: i32, message: &str) {
        assert!(self.code == Some(code) && self.stderr.contains(message), "{self:?}");
    }
}
