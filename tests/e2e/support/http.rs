//! A blocking HTTP/1.1 client, an MCP client on top of it, and a rowgate that listens.
//!
//! ```ignore
//! let token = Token::new();
//! let server = Server::with_config(&format!("{sources}{}", token.client("ada", &["plant*"])));
//! assert_eq!(server.mcp(Some(&token), MODERN).rows("SELECT 1"), "[[1]]");
//! assert_eq!(Request::get("/metrics").send(server.port).status, 401);
//! ```

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Answer, Daemon, MODERN, Mcp, Need, PATIENCE, Rowgate, rowgate};

pub const NEEDS: &[Need] = &[Need::Feature("http"), Need::Feature("sqlite")];
pub const ANONYMOUS: &str = "[http]\nallow_anonymous = true\n";
pub const SESSION: &str = "Mcp-Session-Id";
pub const VERSION: &str = "MCP-Protocol-Version";

/// From `rowgate token`.
#[derive(Clone)]
pub struct Token {
    pub text: String,
    pub sha256: String,
}

/// A rowgate with an open port.
pub struct Server {
    pub daemon: Daemon,
    pub port: u16,
}

#[derive(Clone)]
pub struct Request {
    method: String,
    path: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: String,
}

/// To a port on loopback. No read waits longer than [`PATIENCE`].
pub struct Connection(BufReader<TcpStream>);

/// Speaks MCP, with a new connection for each message.
#[derive(Clone)]
pub struct Client {
    pub port: u16,
    /// A POST with the headers that every message carries.
    base: Request,
    is_modern: bool,
    pub session: Option<String>,
    /// The id of the latest request.
    pub last_id: u64,
}

impl Token {
    pub fn new() -> Self {
        let lines = rowgate(&["token"]).run().success();
        let quoted: Vec<&str> = lines.split('"').collect();
        Self {
            text: quoted[1].into(),
            sha256: quoted[3].into(),
        }
    }

    /// The one that rowgate made for a port without `[[clients]]`. It has no hash for a config.
    #[track_caller]
    pub fn in_file(path: &str) -> Self {
        Self {
            text: std::fs::read_to_string(path).unwrap().trim().into(),
            sha256: String::new(),
        }
    }

    /// Its `[[clients]]` section.
    pub fn client(&self, name: &str, sources: &[&str]) -> String {
        format!(
            "\n[[clients]]\nname = {name:?}\ntoken_sha256 = {:?}\nsources = {sources:?}\n",
            self.sha256
        )
    }
}

impl Default for Token {
    fn default() -> Self {
        Self::new()
    }
}

impl Server {
    /// [`Self::with_config`], for requests without a token.
    #[track_caller]
    pub fn anonymous(toml: &str) -> Self {
        Self::with_config(&format!("{ANONYMOUS}{toml}"))
    }

    /// `rowgate serve -t http -c FILE` with this TOML.
    #[track_caller]
    pub fn with_config(toml: &str) -> Self {
        Self::start(rowgate(&["serve", "-t", "http"]).config(toml))
    }

    /// Any command that takes `--listen` and logs its URL.
    #[track_caller]
    pub fn start(command: Rowgate) -> Self {
        Self::start_on(command, "127.0.0.1")
    }

    #[track_caller]
    pub fn start_on(command: Rowgate, host: &str) -> Self {
        let mut daemon = command.args(&["--listen", &format!("{host}:0")]).daemon();
        let port_in = |log: String| {
            let urls = [format!("http://{host}:"), format!("https://{host}:")];
            let (_, rest) = urls.iter().find_map(|url| log.split_once(url))?;
            rest[..rest.find(|c: char| !c.is_ascii_digit())?]
                .parse()
                .ok()
        };
        daemon.wait_until("it logs its URL", |daemon| port_in(daemon.log()).is_some());
        Self {
            port: port_in(daemon.log()).unwrap(),
            daemon,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// A client of `/mcp`.
    #[track_caller]
    pub fn mcp(&self, token: Option<&Token>, revision: &str) -> Client {
        Client::start(self.port, "/mcp", token, revision)
    }

    /// The text of `/metrics`.
    #[track_caller]
    pub fn metrics(&self, token: Option<&Token>) -> String {
        Request::get("/metrics")
            .token(token)
            .send(self.port)
            .expect(200)
            .body
    }

    /// The value of one sample, such as `rowgate_calls_total`.
    #[track_caller]
    pub fn metric(&self, token: Option<&Token>, name: &str) -> f64 {
        let metrics = self.metrics(token);
        let value = metrics
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value
            .unwrap_or_else(|| panic!("no {name} in {metrics}"))
            .parse()
            .unwrap()
    }

    /// Replaces the file of [`Rowgate::config`], sends SIGHUP, and says whether the config was accepted.
    #[track_caller]
    pub fn reload(&mut self, toml: &str) -> bool {
        let seen = self.daemon.log().len();
        let logged = |daemon: &Daemon, part: &str| daemon.log()[seen..].contains(part);
        self.daemon.home.write("rowgate.toml", toml);
        self.daemon.signal("HUP");
        self.daemon.wait_until("it reloads", |it| {
            logged(it, "reloaded") || logged(it, "reload failed")
        });
        !logged(&self.daemon, "reload failed")
    }
}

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

    /// With the `Content-Type` and `Accept` of an MCP client.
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

    /// In place of any header of this name.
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

impl Client {
    /// In any revision: after its handshake or, for [`MODERN`], with `_meta` and its headers on each request.
    #[track_caller]
    pub fn start(port: u16, path: &str, token: Option<&Token>, revision: &str) -> Self {
        let base = Request::post(path, "").token(token);
        let mut client = Self {
            port,
            base,
            is_modern: revision == MODERN,
            session: None,
            last_id: 0,
        };
        if !client.is_modern {
            let info = json!({"name": "e2e", "version": "1"});
            let params =
                json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": info});
            let response = client.prepare("initialize", params).send(port);
            client.session = response.header(SESSION).map(String::from);
            assert_eq!(response.result()["protocolVersion"], revision);
        }
        if revision >= "2025-06-18" {
            client.base = client.base.header(VERSION, revision);
        }
        if !client.is_modern {
            client.notify("notifications/initialized", json!({}));
        }
        client
    }

    /// `query_database` on the only source.
    #[track_caller]
    pub fn query(&mut self, sql: &str) -> Answer {
        self.prepare_query(sql).send(self.port).answer()
    }

    /// The JSON text of the rows of a query that must succeed.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> String {
        self.query(sql).rows()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Answer {
        self.prepare_call(tool, arguments).send(self.port).answer()
    }

    /// The `result` of a request that must succeed.
    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        self.prepare(method, params).send(self.port).result()
    }

    /// The whole reply to a request, whatever its status.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.prepare(method, params).send(self.port).json()
    }

    #[track_caller]
    pub fn notify(&self, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        assert_eq!(self.carrying(message).send(self.port).expect(202).body, "");
    }

    #[track_caller]
    pub fn cancel(&self, id: u64) {
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    /// The next request, to change or to [`Request::begin`].
    pub fn prepare(&mut self, method: &str, mut params: Value) -> Request {
        self.last_id += 1;
        if self.is_modern {
            params["_meta"] = Mcp::modern_meta();
        }
        let request = self.carrying(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        match params["name"].as_str().or(params["uri"].as_str()) {
            _ if !self.is_modern => request,
            Some(name) => request
                .header("Mcp-Method", method)
                .header("Mcp-Name", name),
            None => request.header("Mcp-Method", method),
        }
    }

    pub fn prepare_call(&mut self, tool: &str, arguments: Value) -> Request {
        self.prepare("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub fn prepare_query(&mut self, sql: &str) -> Request {
        self.prepare_call("query_database", json!({"query": sql}))
    }

    /// A POST of any text, with this client's token, session and version.
    pub fn carrying(&self, message: impl ToString) -> Request {
        let request = self.base.clone().body(message.to_string());
        self.session
            .iter()
            .fold(request, |request, id| request.header(SESSION, id))
    }
}
