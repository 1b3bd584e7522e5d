//! This module starts chromedriver and a headless Chromium for a test, and drives them through
//! `fantoccini`.

use std::fmt::Display;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use fantoccini::actions::{InputSource, KeyAction, KeyActions};
use fantoccini::key::Key;
use fantoccini::wd::{Capabilities, WebDriverCompatibleCommand};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use url::Url;

use crate::support::{WAIT_LIMIT, eventually};

/// A headless Chromium that one test controls through blocking calls. Dropping it fails the test if
/// the browser's console has an error or a warning.
pub(crate) struct Browser {
    client: Client,
    runtime: Runtime,
    _chromedriver: Chromedriver,
}

/// A running chromedriver. It leads a process group that also holds its browser, so that dropping
/// it kills both.
struct Chromedriver {
    process: Child,
    folder: TempDir,
}

/// A command that chromedriver offers beyond the WebDriver standard, and `fantoccini` therefore has
/// no method for.
#[derive(Debug)]
struct ChromedriverCommand {
    path: &'static str,
    body: Value,
}

impl WebDriverCompatibleCommand for ChromedriverCommand {
    fn endpoint(&self, base: &Url, session: Option<&str>) -> Result<Url, url::ParseError> {
        base.join(&format!("session/{}/{}", session.unwrap(), self.path))
    }

    fn method_and_body(&self, _: &Url) -> (Method, Option<String>) {
        (Method::POST, Some(self.body.to_string()))
    }
}

/// Waits for a request to chromedriver, and fails the test if it fails or takes too long.
#[track_caller]
fn finish<T, E: Display>(
    runtime: &Runtime,
    what: &str,
    request: impl Future<Output = Result<T, E>>,
) -> T {
    match runtime.block_on(async { timeout(WAIT_LIMIT, request).await }) {
        Ok(Ok(value)) => value,
        Ok(Err(error)) => panic!("{what}: {error}"),
        Err(elapsed) => panic!("{what}: {elapsed}"),
    }
}

impl Chromedriver {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let process = Command::new("chromedriver")
            .arg("--port=0")
            .env("TMPDIR", folder.path())
            .stdin(Stdio::null())
            .stdout(File::create(folder.path().join("output")).unwrap())
            .process_group(0)
            .spawn()
            .expect("chromedriver is not on the PATH");
        Chromedriver { process, folder }
    }

    /// Returns the port, or `None` until chromedriver listens. chromedriver picks a port that is
    /// free for one IP version, and exits if that port is in use for the other. It is then started
    /// again.
    fn port(&mut self) -> Option<u16> {
        let ended = self.process.try_wait().unwrap();
        let output = fs::read_to_string(self.folder.path().join("output")).unwrap();
        if let Some(status) = ended {
            assert!(output.contains("port not available"), "chromedriver: {status}\n{output}");
            *self = Chromedriver::start();
            return None;
        }
        output.split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
    }
}

impl Drop for Chromedriver {
    fn drop(&mut self) {
        // Once the process has been reaped, its id may belong to another process.
        if let Ok(None) = self.process.try_wait() {
            killpg(Pid::from_raw(self.process.id() as i32), Signal::SIGKILL).ok();
            self.process.wait().ok();
        }
    }
}

impl Browser {
    pub(crate) fn start() -> Self {
        let mut chromedriver = Chromedriver::start();
        let port = eventually("chromedriver listens", || chromedriver.port());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-dev-shm-usage",
            "--hide-scrollbars",
            "--window-size=1280,900",
        ];
        // Chromium's sandbox refuses to run as root.
        if chromedriver.folder.path().metadata().unwrap().uid() == 0 {
            flags.push("--no-sandbox");
        }
        let capabilities = Capabilities::from_iter([
            ("goog:chromeOptions".to_owned(), json!({"args": flags})),
            ("goog:loggingPrefs".to_owned(), json!({"browser": "ALL"})),
        ]);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities);
        let address = format!("http://127.0.0.1:{port}");
        let client = finish(&runtime, "starting Chromium", builder.connect(&address));
        Browser { client, runtime, _chromedriver: chromedriver }
    }

    #[track_caller]
    fn go_to(&self, address: &str) {
        finish(&self.runtime, address, self.client.goto(address));
    }

    pub(crate) fn open(&self, page: &Path) {
        self.go_to(Url::from_file_path(page).unwrap().as_str());
    }

    /// Loads the present address in a new document, as someone who was sent it would.
    pub(crate) fn open_afresh(&self) {
        let address = self.eval("location.href");
        self.go_to("about:blank");
        self.go_to(address.as_str().unwrap());
    }

    /// Sends a command of the Chrome DevTools Protocol.
    pub(crate) fn devtools(&self, command: &str, parameters: Value) {
        let body = json!({"cmd": command, "params": parameters});
        let request = self.client.issue_cmd(ChromedriverCommand { path: "goog/cdp/execute", body });
        finish(&self.runtime, command, request);
    }

    /// Returns the value of a JavaScript expression, in which `$` finds one element and `$$` all.
    #[track_caller]
    pub(crate) fn eval(&self, expression: &str) -> Value {
        let script = format!(
            "const $ = (s) => document.querySelector(s), \
             $$ = (s) => [...document.querySelectorAll(s)]; return {expression};"
        );
        finish(&self.runtime, expression, self.client.execute(&script, Vec::new()))
    }

    #[track_caller]
    pub(crate) fn wait_until(&self, condition: &str) {
        eventually(condition, || (self.eval(condition) == true).then_some(()));
    }

    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        let click = async { self.client.find(Locator::Css(selector)).await?.click().await };
        finish(&self.runtime, selector, click);
    }

    pub(crate) fn press(&self, key: Key) {
        let strokes = KeyActions::new("keys".to_owned())
            .then(KeyAction::Down { value: key.into() })
            .then(KeyAction::Up { value: key.into() });
        finish(&self.runtime, "pressing a key", self.client.perform_actions(strokes));
    }

    /// Returns the errors and warnings that the console has gained since the last call.
    pub(crate) fn complaints(&self) -> Vec<Value> {
        let command = ChromedriverCommand { path: "se/log", body: json!({"type": "browser"}) };
        let log = finish(&self.runtime, "reading the console", self.client.issue_cmd(command));
        let grave = |entry: &&Value| entry["level"] == "SEVERE" || entry["level"] == "WARNING";
        log.as_array().unwrap().iter().filter(grave).cloned().collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let complaints = if std::thread::panicking() { Vec::new() } else { self.complaints() };
        self.runtime
            .block_on(async { timeout(WAIT_LIMIT, self.client.clone().close()).await.ok() });
        assert!(complaints.is_empty(), "the console has {complaints:#?}");
    }
}
