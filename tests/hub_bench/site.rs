//! The processes under test: a hub, one real agent, and a rowgate that serves the same source directly.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::fleet::{Fleet, token_of};
use crate::support::http::{Client, Request, Token};
use crate::support::hub::{DEMO, Roster};
use crate::support::pki::Pki;
use crate::support::{Daemon, MODERN, free_port, process_status, wait_until};
use crate::wire::{self, Address};

/// So many agents have an id that starts with `near-`. The others' start with `plant-`.
const NEAR: usize = 500;

/// The hub with its fleet, and a rowgate that is called directly for comparison.
pub struct Site {
    pub ids: Vec<String>,
    pub fleet: Fleet,
    pub hub: Address,
    pub direct: Address,
    hub_process: Daemon,
    _others: [Daemon; 2],
    binary: PathBuf,
    pki: Pki,
}

impl Site {
    /// Beside `agents`, there are `real`, and `slow` and `loud` to misbehave.
    pub fn start(binary: &Path, agents: usize, is_tls: bool) -> Self {
        let pki = Pki::new();
        pki.issue_server("hub", &["127.0.0.1"]);
        let tls = is_tls.then(|| wire::trusting(&pki.0.file("root.crt")));
        let [hub, direct] = [free_port(), free_port()].map(|port| Address {
            port,
            tls: tls.clone(),
        });
        let http = |Address { port, .. }: &Address| {
            let tls = if is_tls {
                "tls_cert = 'hub.crt'\ntls_key = 'hub.key'\n"
            } else {
                ""
            };
            format!("[http]\nlisten = '127.0.0.1:{port}'\n{tls}")
        };
        let id = |number| {
            format!(
                "{}-{number:05}",
                if number < NEAR { "near" } else { "plant" }
            )
        };
        let ids: Vec<_> = (0..agents).map(id).collect();
        let simulated = [ids.clone(), vec!["slow".into(), "loud".into()]].concat();
        let admitted = simulated
            .iter()
            .cloned()
            .chain(["real".into()])
            .map(|id| (id.clone(), token(&id)));
        let roster = Roster {
            admin: token("admin"),
            agents: admitted.collect(),
        };
        let clients = ["eager", "stalled"]
            .map(|name| token(name).client(name, &["*"]))
            .concat();

        let mut hub_process = run(
            binary,
            &[
                "hub",
                "-c",
                &pki.0
                    .write("hub.toml", roster.config(&(http(&hub) + &clients))),
            ],
        );
        hub_process.wait_for_port(hub.port);
        let config = pki.0.write(
            "direct.toml",
            http(&direct) + DEMO + &roster.admin.client("admin", &["*"]),
        );
        let mut server = run(binary, &["serve", "-t", "http", "-c", &config]);
        server.wait_for_port(direct.port);
        let url = format!(
            "{}://127.0.0.1:{}/ws/agent",
            if is_tls { "wss" } else { "ws" },
            hub.port
        );
        let config = pki.0.write(
            "real.toml",
            format!("[relay]\nca_file = 'root.crt'\n{DEMO}"),
        );
        let mut real = run(
            binary,
            &[
                "connect",
                "-s",
                &url,
                "-a",
                "real",
                "-t",
                &token_of("real"),
                "-c",
                &config,
            ],
        );
        real.wait_for_log("is up");

        let fleet = Fleet::start(simulated, hub.clone());
        wait_until("the fleet is online", || fleet.links() == agents + 2);
        Self {
            ids,
            fleet,
            hub,
            direct,
            hub_process,
            _others: [server, real],
            binary: binary.into(),
            pki,
        }
    }

    pub fn near(&self) -> &[String] {
        &self.ids[..self.ids.len().min(NEAR)]
    }

    pub fn restart_hub(&mut self) {
        assert_eq!(self.hub_process.stop(), Some(0));
        self.hub_process = run(&self.binary, &["hub", "-c", &self.pki.0.file("hub.toml")]);
    }

    /// The hub's `VmRSS` or `VmHWM`.
    pub fn mebibytes(&self, field: &str) -> f64 {
        process_status(self.hub_process.pid(), field) as f64 / 1024.0
    }
}

/// Any method on `/mcp`, as this client.
pub fn request(client: &str, method: &str, params: Value) -> Request {
    // In this revision a client needs no handshake, and so no port.
    Client::start(0, "/mcp", Some(&token(client)), MODERN).prepare(method, params)
}

pub fn token(name: &str) -> Token {
    let text = token_of(name);
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    Token {
        sha256: data_encoding::HEXLOWER.encode(hash.as_ref()),
        text,
    }
}

fn run(binary: &Path, args: &[&str]) -> Daemon {
    Daemon::start(Command::new(binary).args(args))
}
