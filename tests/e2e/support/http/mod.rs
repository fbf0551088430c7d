//! A blocking HTTP/1.1 client, an MCP client on top of it, and a rowgate that listens.
//!
//! ```ignore
//! let token = Token::new();
//! let server = Server::with_config(&format!("{sources}{}", token.client("ada", &["plant*"])));
//! assert_eq!(server.mcp(Some(&token), MODERN).rows("SELECT 1"), "[[1]]");
//! assert_eq!(Request::get("/metrics").send(server.port).status, 401);
//! ```

mod client;
mod wire;

use crate::support::{Daemon, Need, Rowgate, rowgate};

pub use client::Client;
pub use wire::{Connection, Request, Response};

pub const NEEDS: &[Need] = &[Need::Feature("http"), Need::Feature("sqlite")];
pub const ANONYMOUS: &str = "[http]\nallow_anonymous = true\n";
pub const SESSION: &str = "Mcp-Session-Id";
pub const VERSION: &str = "MCP-Protocol-Version";

/// A token and its digest, from `rowgate token`.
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
