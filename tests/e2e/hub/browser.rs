//! One tab of headless Chromium, driven over the DevTools protocol on a pipe. It can reach 127.0.0.1 only.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Need, PATIENCE, Process, Scratch, program};

pub const NEED: Need = Need::Program("chromium", "apt install chromium");

/// Chromium reads commands from descriptor 3 and answers on 4. It exits when they close, however the tests die.
const ON_PIPES: &str = r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#;
const FLAGS: [&str; 11] = [
    "--headless",
    "--remote-debugging-pipe",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
];

/// A headless Chromium, driven through its DevTools protocol.
pub struct Browser {
    process: Process,
    messages: Receiver<Value>,
    session: Option<Value>,
    last_id: u64,
    events: Vec<Value>,
    home: Scratch,
}

impl Browser {
    pub fn start() -> Self {
        let home = Scratch::new();
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", ON_PIPES, "sh"])
            .arg(program("chromium").unwrap())
            .args(FLAGS);
        command
            .arg(format!("--user-data-dir={}", home.file("profile")))
            .env("HOME", home.path());
        // As root, Chromium does not start with its sandbox.
        if home.path().metadata().unwrap().uid() == 0 {
            command.arg("--no-sandbox");
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(home.file("log")).unwrap());
        let mut child = command.arg("about:blank").spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let mut messages = output
                .split(0)
                .map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
            messages.try_for_each(|message| sender.send(message))
        });
        let mut browser = Self {
            process: Process(child),
            messages,
            session: None,
            last_id: 0,
            events: Vec::new(),
            home,
        };
        let tab = browser.command("Target.createTarget", json!({"url": "about:blank"}))["targetId"]
            .take();
        let mut attached = browser.command(
            "Target.attachToTarget",
            json!({"targetId": tab, "flatten": true}),
        );
        browser.session = Some(attached["sessionId"].take());
        browser.command("Network.enable", json!({}));
        browser.command("Runtime.enable", json!({}));
        browser
    }

    #[track_caller]
    pub fn open(&mut self, url: &str) {
        let opened = self.command("Page.navigate", json!({"url": url}));
        assert_eq!(opened.get("errorText"), None);
        self.wait_for("document.readyState", json!("complete"));
    }

    /// The value of a JavaScript expression, or of its promise.
    #[track_caller]
    pub fn value(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut outcome = self.command("Runtime.evaluate", params);
        assert_eq!(outcome.get("exceptionDetails"), None, "{expression}");
        outcome["result"]["value"].take()
    }

    #[track_caller]
    pub fn wait_for(&mut self, expression: &str, expected: Value) {
        let deadline = Instant::now() + PATIENCE;
        while self.value(expression) != expected && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(50));
        }
        assert_eq!(self.value(expression), expected, "{expression}");
    }

    /// Types over what the field holds.
    #[track_caller]
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.value(&format!(
            "{{ const field = document.querySelector({selector:?}); field.focus(); field.select() }}"
        ));
        self.command("Input.insertText", json!({"text": text}));
    }

    pub fn press_enter(&mut self) {
        self.command(
            "Input.dispatchKeyEvent",
            json!({"type": "keyDown", "key": "Enter", "text": "\r"}),
        );
    }

    /// The `params` of each such event up to the last command.
    pub fn events<'a>(&'a self, method: &'a str) -> impl Iterator<Item = &'a Value> {
        self.events
            .iter()
            .filter(move |event| event["method"] == method)
            .map(|event| &event["params"])
    }

    #[track_caller]
    fn command(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        write!(self.process.0.stdin.as_ref().unwrap(), "{command}\0").unwrap();
        loop {
            let Ok(mut message) = self.messages.recv_timeout(PATIENCE) else {
                panic!(
                    "Chromium did not answer {method}: {:.4000}",
                    self.home.read("log")
                );
            };
            if message["id"] == self.last_id {
                assert_eq!(message.get("error"), None, "{method}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }
}

impl Drop for Browser {
    /// Its other processes must end before their folder is deleted.
    fn drop(&mut self) {
        drop(self.process.0.stdin.take());
        while self.messages.recv_timeout(PATIENCE).is_ok() {}
    }
}
