//! HTTP/1.1 requests and responses, over a blocking connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::Token;
use crate::support::{Answer, PATIENCE};

/// An HTTP request that is built step by step, and need not be valid.
#[derive(Clone)]
pub struct Request {
    method: String,
    path: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

/// An HTTP response with its whole body.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: String,
}

/// A connection to a port on loopback. No read waits longer than [`PATIENCE`].
pub struct Connection(BufReader<TcpStream>);

impl Request {
    pub fn new(method: &str, path: &str) -> Self {
        let request = Self {
            method: method.into(),
            path: path.into(),
            headers: vec![],
            body: vec![],
        };
        request.header("Host", "127.0.0.1")
    }

    pub fn get(path: &str) -> Self {
        Self::new("GET", path)
    }

    /// A POST with the `Content-Type` and `Accept` of an MCP client.
    pub fn post(path: &str, body: impl ToString) -> Self {
        let request = Self::new("POST", path).header("Content-Type", "application/json");
        request
            .header("Accept", "application/json, text/event-stream")
            .body(body.to_string())
    }

    pub fn method(self, method: &str) -> Self {
        Self {
            method: method.into(),
            ..self
        }
    }

    /// Sets a header, in place of any other of this name.
    pub fn header(self, name: &str, value: impl ToString) -> Self {
        let mut request = self.without(name);
        request.headers.push((name.into(), value.to_string()));
        request
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers
            .retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        self
    }

    pub fn token(self, token: Option<&Token>) -> Self {
        match token {
            Some(token) => self.header("Authorization", format!("Bearer {}", token.text)),
            None => self.without("Authorization"),
        }
    }

    /// Sets `Content-Length` too.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let request = self.header("Content-Length", body.len());
        Self { body, ..request }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let headers: String = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        [
            format!("{} {} HTTP/1.1\r\n{headers}\r\n", self.method, self.path).as_bytes(),
            &self.body,
        ]
        .concat()
    }

    /// Over a new connection.
    #[track_caller]
    pub fn send(&self, port: u16) -> Response {
        self.begin(port).response()
    }

    /// Sends it over a new connection, and does not wait.
    #[track_caller]
    pub fn begin(&self, port: u16) -> Connection {
        let mut connection = Connection::open(port);
        connection.write(self.bytes());
        connection
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, value)| &**value)
    }

    /// Checks the status.
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(
            self.status, status,
            "{:?} {:.2000}",
            self.headers, self.body
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(value) = self.body.parse() else {
            panic!("{} without JSON: {:.2000}", self.status, self.body)
        };
        value
    }

    /// The `result` of a request that must have succeeded.
    #[track_caller]
    pub fn result(self) -> Value {
        let mut reply = self.expect(200).json();
        assert!(reply.get("result").is_some(), "no result in {reply}");
        reply["result"].take()
    }

    #[track_caller]
    pub fn answer(self) -> Answer {
        Answer::from_result(self.result())
    }
}

impl Connection {
    #[track_caller]
    pub fn open(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }

    /// A server may answer and close before it has read everything, so a failure shows in the next read.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.stream().write_all(bytes.as_ref());
    }

    #[track_caller]
    pub fn send(&mut self, request: &Request) -> Response {
        self.write(request.bytes());
        self.response()
    }

    /// The next response, which must have a `Content-Length` if it has a body.
    #[track_caller]
    pub fn response(&mut self) -> Response {
        self.try_response().expect("a response")
    }

    pub fn try_response(&mut self) -> io::Result<Response> {
        let mut lines = (&mut self.0).lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let status = first
            .split(' ')
            .nth(1)
            .and_then(|code| code.parse().ok())
            .expect("a status line");
        let mut response = Response {
            status,
            headers: vec![],
            body: String::new(),
        };
        while let Some((name, value)) = lines
            .next()
            .ok_or(io::ErrorKind::UnexpectedEof)??
            .split_once(':')
        {
            response.headers.push((name.into(), value.trim().into()));
        }
        let mut body = vec![
            0;
            response
                .header("Content-Length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        self.0.read_exact(&mut body)?;
        Ok(Response {
            body: String::from_utf8(body).unwrap(),
            ..response
        })
    }

    /// Whether a read would not wait: something has arrived, or the server has closed.
    pub fn is_readable(&self) -> bool {
        self.stream().set_nonblocking(true).unwrap();
        let peeked = self.stream().peek(&mut [0]);
        self.stream().set_nonblocking(false).unwrap();
        !self.0.buffer().is_empty()
            || !peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Reads until the server closes, and gives what came.
    #[track_caller]
    pub fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(
                error.kind(),
                io::ErrorKind::ConnectionReset,
                "the connection stayed open"
            );
        }
        String::from_utf8_lossy(&rest).into_owned()
    }
}
