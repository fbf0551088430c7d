//! A hub, and real agents that dial it.
//!
//! ```ignore
//! let hub = Hub::start(&["north", "south"], "");
//! let _north = hub.agent("north", DEMO);
//! let arguments = json!({"source_name": "north/db", "query": "SELECT 1"});
//! assert_eq!(hub.mcp("/mcp", MODERN).call("query_database", arguments).rows(), "[[1]]");
//! ```

use std::collections::BTreeMap;

use serde_json::Value;

use super::http::{Client, Request, Server, Token};
use super::{Daemon, Need, Rowgate, rowgate};

pub const NEEDS: &[Need] = &[Need::Feature("hub"), Need::Feature("sqlite")];
/// An agent's config, with one source.
pub const DEMO: &str = "[[sources]]\nname = 'db'\ndsn = 'demo:'\n";

/// Who may come in. Several hubs can share one.
#[derive(Clone)]
pub struct Roster {
    /// The token of the client `admin`, which may use every source.
    pub admin: Token,
    pub agents: BTreeMap<String, Token>,
}

/// A running `rowgate hub`, with the tokens that it accepts.
pub struct Hub {
    pub server: Server,
    pub port: u16,
    pub roster: Roster,
}

impl Roster {
    pub fn new(ids: &[&str]) -> Self {
        Self {
            admin: Token::new(),
            agents: ids
                .iter()
                .map(|id| (id.to_string(), Token::new()))
                .collect(),
        }
    }

    /// A hub's config: `toml`, then the client and the agents.
    pub fn config(&self, toml: &str) -> String {
        let agent = |(id, token): (_, &Token)| {
            format!(
                "[[hub.agents]]\nid = {id:?}\ntoken_sha256 = {:?}\n",
                token.sha256
            )
        };
        let agents: String = self.agents.iter().map(agent).collect();
        format!("{toml}\n{}{agents}", self.admin.client("admin", &["*"]))
    }

    /// `rowgate connect` to this port as `id`, dialling again at once and for ever. It lacks a config.
    pub fn connect(&self, port: u16, id: &str) -> Rowgate {
        let url = format!("ws://127.0.0.1:{port}/ws/agent");
        let token = &self.agents[id].text;
        rowgate(&[
            "connect", "-s", &url, "-a", id, "-t", token, "-r", "0", "-d", "10ms",
        ])
    }
}

impl Hub {
    /// Admits these agents, and starts none. `toml` may hold any other section, more `[[clients]]` too.
    #[track_caller]
    pub fn start(ids: &[&str], toml: &str) -> Self {
        Self::with_roster(&Roster::new(ids), toml)
    }

    #[track_caller]
    pub fn with_roster(roster: &Roster, toml: &str) -> Self {
        let server = Server::start(rowgate(&["hub"]).config(&roster.config(toml)));
        Self {
            port: server.port,
            server,
            roster: roster.clone(),
        }
    }

    /// Starts an agent with this TOML, and waits until the hub has it online.
    #[track_caller]
    pub fn agent(&self, id: &str, toml: &str) -> Daemon {
        let mut agent = self.roster.connect(self.port, id).config(toml).daemon();
        agent.wait_for_log("is up");
        agent
    }

    /// A client of `/mcp` or `/agents/ID/mcp`, as `admin`.
    #[track_caller]
    pub fn mcp(&self, path: &str, revision: &str) -> Client {
        Client::start(self.port, path, Some(&self.roster.admin), revision)
    }

    /// The body of a GET that must succeed, as `admin`.
    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        Request::get(path)
            .token(Some(&self.roster.admin))
            .send(self.port)
            .expect(200)
            .body
    }

    /// The agent's entry in `/status.json`, or null.
    #[track_caller]
    pub fn status(&self, id: &str) -> Value {
        let status: Value = self
            .get(&format!("/status.json?filter={id}"))
            .parse()
            .unwrap();
        status["agents"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["id"] == id)
            .cloned()
            .unwrap_or_default()
    }

    /// Such as `"online"` or `"offline"`.
    #[track_caller]
    pub fn wait_for_state(&self, id: &str, state: &str) {
        super::wait_until(&format!("{id} is {state}"), || {
            self.status(id)["state"] == state
        });
    }

    /// Sends SIGHUP with [`Self::roster`] as it is now, and says whether the config was accepted.
    #[track_caller]
    pub fn reload(&mut self, toml: &str) -> bool {
        self.server.reload(&self.roster.config(toml))
    }
}
