//! An MCP client over stdio.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::command::Process;
use super::{Footprint, Outcome, PATIENCE, Rowgate, Scratch, process_status, rowgate};

/// The newest revision that opens with `initialize`.
pub const LEGACY: &str = "2025-11-25";
/// The revision in which each request describes itself.
pub const MODERN: &str = "2026-07-28";
pub const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN];

/// A running server, killed when dropped. Its output is read only while the test waits for a reply.
pub struct Mcp {
    process: Process,
    input: Option<Sender<Vec<u8>>>,
    output: Receiver<String>,
    /// Replies that arrived while another was awaited.
    early: VecDeque<Value>,
    next_id: u64,
    is_modern: bool,
    /// The server's home and working directory.
    pub home: Scratch,
}

/// A tool's result.
#[derive(Debug)]
pub struct Answer {
    /// The first text block.
    pub text: String,
    pub is_error: bool,
    pub result: Value,
}

/// A query's result.
#[derive(Debug, Deserialize)]
pub struct Table {
    pub columns: Vec<String>,
    /// The JSON text as sent, so that no digit passes through a float.
    pub rows: Box<RawValue>,
    pub row_count: usize,
    pub truncated: bool,
    pub note: Option<String>,
}

impl Mcp {
    /// `rowgate serve ARGS`, after the legacy handshake.
    #[track_caller]
    pub fn serve(args: &[&str]) -> Self {
        Self::start(rowgate(&["serve"]).args(args), LEGACY)
    }

    /// `rowgate serve -c FILE` with this TOML, after the legacy handshake.
    #[track_caller]
    pub fn with_config(toml: &str) -> Self {
        Self::start(rowgate(&["serve"]).config(toml), LEGACY)
    }

    /// Any command, in any revision: after its handshake or, for [`MODERN`], with `_meta` on each request.
    #[track_caller]
    pub fn start(command: Rowgate, revision: &str) -> Self {
        let mut mcp = Self::spawn(command);
        mcp.is_modern = revision == MODERN;
        if !mcp.is_modern {
            assert_eq!(mcp.initialize(revision)["protocolVersion"], revision);
        }
        mcp
    }

    /// Starts the process and says nothing to it.
    pub fn spawn(command: Rowgate) -> Self {
        let Rowgate {
            mut command, home, ..
        } = command;
        let stderr = File::create(home.file("stderr.log")).unwrap();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr)
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let stdout = child.stdout.take().unwrap();
        let (input, to_write) = mpsc::channel::<Vec<u8>>();
        thread::spawn(move || {
            to_write
                .iter()
                .try_for_each(|bytes| stdin.write_all(&bytes))
        });
        let (lines, output) = mpsc::sync_channel(0);
        thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .try_for_each(|line| lines.send(line.unwrap()))
        });
        let process = Process(child);
        let input = Some(input);
        Self {
            process,
            input,
            output,
            early: VecDeque::new(),
            next_id: 1000,
            is_modern: false,
            home,
        }
    }

    /// The `_meta` that every modern request carries.
    pub fn modern_meta() -> Value {
        json!({"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}})
    }

    /// Does the legacy handshake and gives the result of `initialize`.
    #[track_caller]
    pub fn initialize(&mut self, revision: &str) -> Value {
        let client = json!({"name": "e2e", "version": "1"});
        let params = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});
        let result = self.result("initialize", params);
        self.notify("notifications/initialized", json!({}));
        result
    }

    /// `query_database` on the only source.
    #[track_caller]
    pub fn query(&mut self, sql: &str) -> Answer {
        self.call("query_database", json!({"query": sql}))
    }

    /// The JSON text of the rows of a query that must succeed, such as `[[1,"a"]]`.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> String {
        self.query(sql).rows()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Answer {
        let id = self.send_call(tool, arguments);
        self.answer(id)
    }

    /// The `result` of a request that must succeed.
    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        result_of(self.request(method, params))
    }

    /// The whole reply to a request.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.reply(id)
    }

    /// Sends a request without waiting, and gives its id for [`Self::reply`].
    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if self.is_modern {
            params["_meta"] = Self::modern_meta();
        }
        self.next_id += 1;
        self.send_line(
            json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}),
        );
        self.next_id
    }

    /// Calls a tool without waiting, and gives the id for [`Self::answer`].
    pub fn send_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub fn send_query(&mut self, sql: &str) -> u64 {
        self.send_call("query_database", json!({"query": sql}))
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn cancel(&mut self, id: u64) {
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    pub fn send_line(&mut self, line: impl std::fmt::Display) {
        self.send_bytes(format!("{line}\n"));
    }

    /// Sends exactly these bytes. It never blocks.
    pub fn send_bytes(&mut self, bytes: impl Into<Vec<u8>>) {
        // A server that died shows in the next wait, along with its log.
        let _ = self
            .input
            .as_ref()
            .expect("input is open")
            .send(bytes.into());
    }

    #[track_caller]
    pub fn answer(&mut self, id: u64) -> Answer {
        Answer::from_result(result_of(self.reply(id)))
    }

    /// Waits for the reply with this id, and keeps the others for later.
    #[track_caller]
    pub fn reply(&mut self, id: u64) -> Value {
        loop {
            if let Some(reply) = self.early_reply(id) {
                return reply;
            }
            let message = parse(&self.receive_line());
            self.early.push_back(message);
        }
    }

    /// The reply with this id, if it arrived while another was awaited.
    pub fn early_reply(&mut self, id: u64) -> Option<Value> {
        let position = self.early.iter().position(|message| message["id"] == id)?;
        self.early.remove(position)
    }

    /// The oldest message not yet taken.
    #[track_caller]
    pub fn receive(&mut self) -> Value {
        match self.early.pop_front() {
            Some(message) => message,
            None => parse(&self.receive_line()),
        }
    }

    /// The next line from the server, as sent.
    #[track_caller]
    pub fn receive_line(&mut self) -> String {
        self.next_line().expect("the server closed its output")
    }

    /// Closes the input and waits for the exit. `stdout` holds the messages not yet taken.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.input = None;
        let mut stdout: String = self
            .early
            .iter()
            .map(|message| format!("{message}\n"))
            .collect();
        while let Some(line) = self.next_line() {
            stdout += &(line + "\n");
        }
        Outcome {
            code: self.process.exit_code(),
            stdout,
            stderr: self.stderr(),
        }
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        self.home.read("stderr.log")
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// Sends a signal by name, such as `"HUP"`.
    pub fn signal(&self, name: &str) {
        super::signal(self.pid(), name);
    }

    /// The most memory that was ever resident in the server and its living children, in KiB.
    pub fn peak_kib(&self) -> u64 {
        Footprint::of(self.pid()).peak_kib
    }

    pub fn threads(&self) -> u64 {
        self.status("Threads")
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid()))
            .unwrap()
            .count()
    }

    /// A number from `/proc/PID/status`, such as `VmRSS`.
    pub fn status(&self, field: &str) -> u64 {
        process_status(self.pid(), field)
    }

    /// Processor time used so far by the server and its children, in clock ticks.
    pub fn cpu_ticks(&self) -> u64 {
        Footprint::of(self.pid()).cpu_ticks
    }

    #[track_caller]
    fn next_line(&mut self) -> Option<String> {
        match self.output.recv_timeout(PATIENCE) {
            Ok(line) => Some(line),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => panic!("the server said nothing for {PATIENCE:?}"),
        }
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- stderr of rowgate:\n{:.4000}", self.stderr());
        }
    }
}

impl Answer {
    /// Reads the `result` of a `tools/call`, from any transport.
    #[track_caller]
    pub fn from_result(result: Value) -> Self {
        let Some(text) = result["content"][0]["text"].as_str() else {
            panic!("no text in {result}")
        };
        Self {
            text: text.into(),
            is_error: result["isError"] == true,
            result,
        }
    }

    /// The text of a call that must have succeeded.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert!(!self.is_error, "the call failed: {}", self.text);
        self.text.clone()
    }

    /// The text of a call that must have failed.
    #[track_caller]
    pub fn error(&self) -> String {
        assert!(self.is_error, "the call did not fail: {:.2000}", self.text);
        self.text.clone()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        parse(&self.ok())
    }

    #[track_caller]
    pub fn table(&self) -> Table {
        match serde_json::from_str(&self.ok()) {
            Ok(table) => table,
            Err(error) => panic!("not a query result ({error}): {:.2000}", self.text),
        }
    }

    /// The JSON text of the rows, as sent.
    #[track_caller]
    pub fn rows(&self) -> String {
        self.table().rows.get().into()
    }
}

impl Table {
    /// The JSON text of each row, as sent.
    pub fn split_rows(&self) -> Vec<String> {
        let rows: Vec<&RawValue> = serde_json::from_str(self.rows.get()).unwrap();
        rows.iter().map(|row| row.get().into()).collect()
    }
}

#[track_caller]
fn parse(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(value) => value,
        Err(error) => panic!("not JSON ({error}): {text:.2000}"),
    }
}

#[track_caller]
fn result_of(mut reply: Value) -> Value {
    assert!(reply.get("result").is_some(), "no result in {reply}");
    reply["result"].take()
}
