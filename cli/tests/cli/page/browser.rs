//! Headless Chromium, driven through its DevTools protocol over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::say_skipped;

/// The seconds to wait for a browser that may have hung. Each is waited for on its own, so that time in
/// which the machine is suspended does not count.
const PATIENCE: usize = 300;

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    // The browser itself has no business on the network either.
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

/// A browser with one tab.
pub(super) struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    last_id: u64,
    /// What the page has reported since it was opened.
    events: Vec<Value>,
    folder: TempDir,
}

impl Browser {
    /// Starts Chromium, unless there is none on the `PATH`. With `CI` set, there must be one.
    pub(super) fn start() -> Option<Self> {
        let Some(program) = find_chromium() else {
            assert!(env::var_os("CI").is_none(), "CI is set, and `chromium` is not on the PATH");
            say_skipped("the test of the HTML page in a browser: `chromium` is not on the PATH");
            return None;
        };
        let folder = tempfile::tempdir().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        // The protocol runs over the descriptors 3 and 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#])
            .arg(program)
            .args(FLAGS)
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, messages) = mpsc::channel();
        let replies = BufReader::new(process.stdout.take().unwrap()).split(0).map_while(Result::ok);
        thread::spawn(move || {
            replies
                .map_while(|bytes| serde_json::from_slice(&bytes).ok())
                .try_for_each(|reply| sender.send(reply))
        });

        let mut browser = Self { process, messages, session: None, last_id: 0, events: Vec::new(), folder };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let mut attached =
            browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        let screen = json!({ "width": 1680, "height": 940, "deviceScaleFactor": 1, "mobile": false });
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        Some(browser)
    }

    /// Opens a page from a file, and waits until it has loaded.
    pub(super) fn open(&mut self, html: &str) {
        let path = self.folder.path().join(format!("{}.html", self.last_id));
        fs::write(&path, html).unwrap();
        self.events.clear();
        self.call("Page.navigate", json!({ "url": format!("file://{}", path.display()) }));
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            let event = self.receive();
            self.events.push(event);
        }
    }

    /// The value of some JavaScript.
    pub(super) fn evaluate(&mut self, expression: &str) -> Value {
        let request = json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let mut reply = self.call("Runtime.evaluate", request);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// The text of each element that a selector matches.
    pub(super) fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts =
            format!("[...document.querySelectorAll({})].map(node => node.textContent)", json!(selector));
        serde_json::from_value(self.evaluate(&texts)).unwrap()
    }

    /// Moves the mouse onto the first element that a selector matches, and gives the point.
    pub(super) fn point_at(&mut self, selector: &str) -> Value {
        let point = self.evaluate(&format!(
            "(async node => {{
                node.scrollIntoView({{ block: 'nearest', inline: 'nearest' }});
                await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
                const box = node.getBoundingClientRect();
                return [box.left + Math.min(box.width / 2, 20), box.top + box.height / 2];
            }})(document.querySelector({}))",
            json!(selector)
        ));
        self.call("Input.dispatchMouseEvent", json!({ "type": "mouseMoved", "x": point[0], "y": point[1] }));
        point
    }

    pub(super) fn click(&mut self, selector: &str) {
        let point = self.point_at(selector);
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({ "type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Each message, exception and request of the open page, but for the request for the page itself.
    pub(super) fn complaints(&self) -> Vec<&Value> {
        let is_complaint = |event: &&Value| match event["method"].as_str() {
            Some("Runtime.consoleAPICalled" | "Runtime.exceptionThrown" | "Log.entryAdded") => true,
            Some("Network.requestWillBeSent") => {
                let url = event["params"]["request"]["url"].as_str().unwrap();
                let is_page = url.starts_with("file:") && event["params"]["type"] == "Document";
                !is_page && !url.starts_with("data:")
            }
            _ => false,
        };
        self.events.iter().filter(is_complaint).collect()
    }

    /// Calls a method of the protocol, and gives its result.
    pub(super) fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": params });
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        self.process.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn receive(&self) -> Value {
        let mut attempts = (0..PATIENCE).map(|_| self.messages.recv_timeout(Duration::from_secs(1)));
        attempts.find_map(Result::ok).expect("Chromium answers")
    }
}

impl Drop for Browser {
    /// Closing the pipe asks the browser to end, and it has when it closes its own.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn find_chromium() -> Option<PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    names
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
        .find(|path| path.is_file())
}
