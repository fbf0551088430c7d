//! A client that does next to nothing while the clock runs: one write, then reads up to the line end.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Footprint, Scratch, signal};
use crate::turns::median;

/// A server on the other end of two pipes. Dropping it kills the server.
pub struct Client {
    child: Child,
    output: BufReader<ChildStdout>,
    home: Scratch,
    last_id: u64,
    pub started: Instant,
}

/// A reply that is not parsed until it is asked for.
pub struct Reply {
    line: Vec<u8>,
    id: u64,
    pub seconds: f64,
}

impl Client {
    /// Starts a server in `home` and does the handshake.
    pub fn connect(command: Command, home: Scratch) -> Self {
        let mut client = Self::spawn(command, home);
        let info = json!({"name": "bench", "version": "1"});
        client.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info}),
        );
        client.write(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
        client
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Calls a tool, and kills the server if it has not replied within `limit`. An error says why there is no reply.
    pub fn call_within(
        &mut self,
        limit: Duration,
        tool: &str,
        arguments: Value,
    ) -> Result<Reply, String> {
        let request =
            self.next_request("tools/call", json!({"name": tool, "arguments": arguments}));
        let pid = self.pid();
        let (waiting, replied) = mpsc::channel::<()>();
        let watchdog = thread::spawn(move || {
            let is_late = replied.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
            if is_late {
                signal(pid, "KILL");
            }
            is_late
        });
        let reply = self.try_exchange(request.as_bytes());
        drop(waiting);
        if watchdog.join().unwrap() {
            return Err(format!("no answer within {} s", limit.as_secs()));
        }
        reply.ok_or_else(|| "the server exited".into())
    }

    pub fn request(&mut self, method: &str, params: Value) -> Reply {
        let request = self.next_request(method, params);
        self.exchange(request.as_bytes())
    }

    pub fn exchange(&mut self, request: &[u8]) -> Reply {
        self.try_exchange(request).expect("the server exited")
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The memory of the server and its children.
    pub fn footprint(&self) -> Footprint {
        Footprint::of(self.pid())
    }

    fn next_request(&mut self, method: &str, params: Value) -> String {
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        format!("{request}\n")
    }

    fn try_exchange(&mut self, request: &[u8]) -> Option<Reply> {
        let mut line = Vec::with_capacity(4096);
        let start = Instant::now();
        self.write(request);
        self.output.read_until(b'\n', &mut line).unwrap();
        let seconds = start.elapsed().as_secs_f64();
        line.ends_with(b"\n").then_some(Reply {
            line,
            id: self.last_id,
            seconds,
        })
    }

    fn spawn(mut command: Command, home: Scratch) -> Self {
        command
            .current_dir(home.path())
            .env_clear()
            .env("HOME", home.path());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(home.file("log")).unwrap());
        let started = Instant::now();
        let mut child = command
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let output = BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
        Self {
            child,
            output,
            home,
            last_id: 0,
            started,
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- log of a server:\n{:.2000}", self.home.read("log"));
        }
    }
}

impl Reply {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.line).unwrap()
    }

    pub fn result(&self) -> Value {
        self.try_result().unwrap()
    }

    /// The result, or the start of a reply that is anything else.
    pub fn try_result(&self) -> Result<Value, String> {
        let mut reply: Value = serde_json::from_str(self.text()).unwrap_or_default();
        if reply["id"] != self.id || !reply["result"].is_object() {
            return Err(format!("{:.500}", self.text()));
        }
        Ok(reply["result"].take())
    }
}

/// The median seconds of a round trip to `cat`.
pub fn floor() -> f64 {
    let mut echo = Client::spawn(Command::new("/bin/cat"), Scratch::new());
    median(
        (0..2000)
            .map(|_| echo.request("ping", json!({})).seconds)
            .collect(),
    )
}
