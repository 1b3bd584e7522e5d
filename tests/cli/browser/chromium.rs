//! Headless Chromium, driven through chromedriver's HTTP API.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use reqwest::{Client, Url};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::support::{WAIT_LIMIT, eventually};

/// WebDriver's name for the field that identifies an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub(crate) const LEFT: char = '\u{e012}';
pub(crate) const RIGHT: char = '\u{e014}';

/// A test that ends with an error in the browser's console fails.
pub(crate) struct Browser {
    driver: Driver,
    runtime: Runtime,
    client: Client,
    /// The session's address.
    url: String,
}

/// chromedriver, which leads a process group that also holds its browser.
struct Driver {
    process: Child,
    folder: TempDir,
}

impl Driver {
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
        Driver { process, folder }
    }

    /// None until it listens. It takes a port that is free for one kind of address, and exits if that
    /// port is in use for the other; it is then started again.
    fn port(&mut self) -> Option<u16> {
        let ended = self.process.try_wait().unwrap();
        let output = fs::read_to_string(self.folder.path().join("output")).unwrap();
        if let Some(status) = ended {
            assert!(output.contains("port not available"), "chromedriver: {status}\n{output}");
            *self = Driver::start();
            return None;
        }
        output.split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // Once it has been reaped, its id may be another's.
        if let Ok(None) = self.process.try_wait() {
            killpg(Pid::from_raw(self.process.id() as i32), Signal::SIGKILL).ok();
            self.process.wait().ok();
        }
    }
}

impl Browser {
    pub(crate) fn start() -> Self {
        let mut driver = Driver::start();
        let port = eventually("chromedriver listens", || driver.port());
        let mut browser = Browser {
            driver,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            client: Client::builder().no_proxy().timeout(WAIT_LIMIT).build().unwrap(),
            url: format!("http://127.0.0.1:{port}/session"),
        };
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
        if browser.driver.folder.path().metadata().unwrap().uid() == 0 {
            flags.push("--no-sandbox");
        }
        let wanted =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let request = self.client.post(format!("{}{path}", self.url)).json(&body);
        let reply = self.runtime.block_on(async { request.send().await?.json::<Value>().await });
        let value = reply.unwrap()["value"].take();
        assert!(value.get("error").is_none(), "{path} {body}: {}", value["message"]);
        value
    }

    pub(crate) fn open(&self, page: &Path) {
        self.post("/url", json!({"url": Url::from_file_path(page).unwrap().as_str()}));
    }

    /// Loads the present address in a new document, as someone who was sent it would.
    pub(crate) fn open_afresh(&self) {
        let address = self.eval("location.href");
        self.post("/url", json!({"url": "about:blank"}));
        self.post("/url", json!({"url": address}));
    }

    pub(crate) fn devtools(&self, command: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}));
    }

    /// The value of a JavaScript expression, in which `$` finds one element and `$$` all.
    #[track_caller]
    pub(crate) fn eval(&self, expression: &str) -> Value {
        let script = format!(
            "const $ = (s) => document.querySelector(s), \
             $$ = (s) => [...document.querySelectorAll(s)]; return {expression};"
        );
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    #[track_caller]
    pub(crate) fn wait_until(&self, condition: &str) {
        eventually(condition, || (self.eval(condition) == true).then_some(()));
    }

    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        self.post(&format!("/element/{}/click", found[ELEMENT].as_str().unwrap()), json!({}));
    }

    pub(crate) fn press(&self, key: char) {
        let strokes = ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}),
        );
    }

    /// The console's errors and warnings since the last call.
    pub(crate) fn complaints(&self) -> Vec<Value> {
        let log = self.post("/se/log", json!({"type": "browser"}));
        let grave = |entry: &&Value| entry["level"] == "SEVERE" || entry["level"] == "WARNING";
        log.as_array().unwrap().iter().filter(grave).cloned().collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let complaints = if std::thread::panicking() { Vec::new() } else { self.complaints() };
        self.runtime.block_on(async { self.client.delete(&self.url).send().await.ok() });
        assert!(complaints.is_empty(), "the console has {complaints:#?}");
    }
}
