//! An MCP client over HTTP.

use serde_json::{Value, json};

use super::{Request, SESSION, Token, VERSION};
use crate::support::{Answer, MODERN, Mcp};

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

impl Client {
    /// Does the handshake of this revision. [`MODERN`] has none, and sends `_meta` and its headers on each request.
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
