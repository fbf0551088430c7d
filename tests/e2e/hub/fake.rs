//! An agent that sends whatever a test wants, down to the bytes of a frame.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::http::{Connection, Request};
use crate::support::hub::Hub;

/// The first byte of a frame that holds a whole text message.
pub const TEXT: u8 = 0x81;
const CLOSE: u8 = 0x88;

/// An agent's link, on which the test writes every message itself.
/// The agent's end of a WebSocket to the hub.
pub struct Fake(BufReader<TcpStream>);

pub fn upgrade() -> Request {
    let request = Request::get("/ws/agent")
        .header("Connection", "Upgrade")
        .header("Upgrade", "websocket");
    request
        .header("Sec-WebSocket-Version", 13)
        .header("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
}

/// Its mask is all zeros.
pub fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let length = match payload.len() {
        short @ ..126 => vec![0x80 | short as u8],
        medium @ ..65536 => [&[0xfe], &(medium as u16).to_be_bytes()[..]].concat(),
        long => [&[0xff], &(long as u64).to_be_bytes()[..]].concat(),
    };
    [&[first], &length[..], &[0; 4], payload].concat()
}

impl Fake {
    /// `None` if the hub has no room.
    pub fn try_open(port: u16, request: &Request) -> Option<Self> {
        let connection: Connection = request.begin(port);
        let mut stream = BufReader::new(connection.stream().try_clone().unwrap());
        let head: Vec<_> = (&mut stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|it| !it.is_empty())
            .collect();
        head.first()?.contains(" 101 ").then_some(Self(stream))
    }

    pub fn open(port: u16) -> Self {
        Self::try_open(port, &upgrade()).expect("an upgrade")
    }

    /// Logs in as an agent with the one source `db`.
    pub fn online(hub: &Hub, id: &str) -> Self {
        let mut fake = Self::open(hub.port);
        fake.log_in(id, &hub.roster.agents[id].text);
        fake.list(&["db"]);
        hub.wait_for_state(id, "online");
        fake
    }

    pub fn log_in(&mut self, id: &str, token: &str) {
        self.send(json!({"type": "auth", "payload": {"agent_id": id, "token": token}}));
    }

    pub fn list(&mut self, names: &[&str]) {
        let source =
            |name| json!({"name": name, "engine": "sqlite", "queries": true, "writes": true});
        self.send(
            json!({"type": "catalog", "payload": {"sources": names.iter().map(source).collect::<Value>()}}),
        );
    }

    pub fn send(&mut self, message: impl ToString) {
        self.write(&frame(TEXT, message.to_string().as_bytes()))
            .unwrap();
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    /// `None` if the next frame is not a text message.
    pub fn next_message(&mut self) -> Option<Value> {
        let (first, payload) = self.next();
        (first == TEXT).then(|| serde_json::from_slice(&payload).unwrap())
    }

    /// The next `mcp` envelope.
    pub fn call(&mut self) -> Value {
        let mut messages =
            std::iter::repeat_with(|| serde_json::from_slice::<Value>(&self.next().1).unwrap());
        messages.find(|message| message["type"] == "mcp").unwrap()
    }

    /// Answers a call, with the members in the order that an agent gives them.
    pub fn reply(&mut self, call: &Value, member: &str, value: Value) {
        let payload = format!(
            r#"{{"jsonrpc":"2.0","id":{},"{member}":{value}}}"#,
            call["payload"]["id"]
        );
        self.send(format!(
            r#"{{"type":"mcp","payload":{payload},"reply_to":{}}}"#,
            call["id"]
        ));
    }

    pub fn answer(&mut self, call: &Value, text: &str) {
        self.reply(
            call,
            "result",
            json!({"content": [{"type": "text", "text": text}]}),
        );
    }

    /// Waits until the hub has read all that was sent.
    pub fn sync(&mut self) {
        self.write(&frame(0x89, b"")).unwrap();
        while self.next().0 != 0x8a {}
    }

    pub fn close_code(&mut self) -> u16 {
        let (_, payload) = std::iter::repeat_with(|| self.next())
            .find(|(first, _)| *first == CLOSE)
            .unwrap();
        u16::from_be_bytes([payload[0], payload[1]])
    }

    fn next(&mut self) -> (u8, Vec<u8>) {
        let head = self.read(2);
        let number = |bytes: Vec<u8>| {
            bytes
                .iter()
                .fold(0, |sum, byte| sum << 8 | usize::from(*byte))
        };
        let length = match head[1] {
            126 => number(self.read(2)),
            127 => number(self.read(8)),
            short => short.into(),
        };
        (head[0], self.read(length))
    }

    fn read(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).expect("a frame from the hub");
        bytes
    }
}
