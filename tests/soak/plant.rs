//! The four processes under test, their databases, and what goes wrong for them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use crate::calls::SETUP;
use crate::clients::{self, Door};
use crate::support::http::{Server, Token};
use crate::support::hub::Hub;
use crate::support::{Daemon, LEGACY, Mcp, Scratch, postgres, program, rowgate_behind, signal};
use crate::valve::Valve;

const BETWEEN_FAULTS: Duration = Duration::from_secs(2);
/// Past `query_timeout`.
const FAULT_TIME: Duration = Duration::from_secs(3);
const DISK_BYTES: usize = 1 << 20;

/// The processes under test, and a way to call each.
pub struct Plant {
    pub stdio: Mcp,
    pub http: Door,
    pub hub: Door,
    pub faults: Faults,
    http_server: Server,
    _agent: Daemon,
    hub_server: Hub,
}

/// One process under test, by its name in the report.
pub struct Process {
    pub name: &'static str,
    pub pid: u32,
}

/// All that the soak can break, and how often it has broken each.
pub struct Faults {
    pub done: BTreeMap<&'static str, u32>,
    files: Scratch,
    postgres: postgres::Server,
    database: Valve,
    link: Valve,
    doors: [Door; 2],
    /// The processes that have sources.
    pids: [u32; 3],
}

impl Plant {
    pub fn start() -> Self {
        let files = Scratch::new();
        let postgres = postgres::Server::builder().start();
        let file = files.sqlite("parts.db", SETUP);
        let mut db = postgres.database(SETUP);
        let database = Valve::before(db.port);
        db.port = database.port;
        let disk = files.file("disk");
        let dsn = db.dsn();
        fs::create_dir(&disk).unwrap();
        let source = |name, dsn| {
            format!("[[sources]]\nname = '{name}'\ndsn = '{dsn}'\nidle_timeout = '3s'\n")
        };
        let config = format!(
            "[security]\nquery_timeout = '2s'\n[cache]\nmax_bytes = 262144\n[relay]\nsilence_timeout = '4s'\n\
             [audit]\npath = '{disk}/audit.log'\nmax_bytes = 200000\nkeep = 3\n{}{}{}cache_ttl = '1s'\n",
            source("file", &file),
            source("server", &dsn),
            source("cached", &file),
        );
        // Each process gets a small disk of its own, in a mount namespace.
        let mount = format!("/bin/mount -t tmpfs -o size={DISK_BYTES} disk {disk} && exec \"$@\"");
        let unshare = program("unshare")
            .expect("apt install util-linux")
            .display()
            .to_string();
        let wrapper = [&unshare, "-rm", "/bin/sh", "-c", &mount, "sh"].map(String::from);
        let rowgate = |arguments: &[&str]| rowgate_behind(&wrapper, arguments);

        let stdio = Mcp::start(rowgate(&["serve"]).config(&config), LEGACY);
        let tokens = [Token::new(), Token::new()];
        let clients = tokens[0].client("steady", &["*"]) + &tokens[1].client("stalling", &["*"]);
        let server =
            Server::start(rowgate(&["serve", "-t", "http"]).config(&format!("{config}{clients}")));
        let hub = Hub::start(
            &["box"],
            &format!("[security]\nquery_timeout = '2s'\n{clients}"),
        );
        let link = Valve::before(hub.port);
        let url = format!("ws://127.0.0.1:{}/ws/agent", link.port);
        let token = &hub.roster.agents["box"].text;
        let connect = [
            "connect", "-s", &url, "-a", "box", "-t", token, "-r", "0", "-d", "100ms",
        ];
        let mut agent = rowgate(&connect).config(&config).daemon();
        agent.wait_for_log("is up");

        let doors = [(server.port, "/mcp"), (hub.port, "/agents/box/mcp")];
        let doors = doors.map(|(port, path)| Door {
            port,
            path,
            tokens: tokens.clone(),
        });
        let pids = [stdio.pid(), server.daemon.pid(), agent.pid()];
        let [http, hub_door] = doors.clone();
        let faults = Faults {
            done: BTreeMap::new(),
            files,
            postgres,
            database,
            link,
            doors,
            pids,
        };
        Self {
            stdio,
            http,
            hub: hub_door,
            faults,
            http_server: server,
            _agent: agent,
            hub_server: hub,
        }
    }

    pub fn processes(&self) -> [Process; 4] {
        let [stdio, http, agent] = self.faults.pids;
        let hub = self.hub_server.server.daemon.pid();
        [
            ("serve", stdio),
            ("serve -t http", http),
            ("connect", agent),
            ("hub", hub),
        ]
        .map(|(name, pid)| Process { name, pid })
    }

    pub fn audit_lost(&self) -> f64 {
        self.http_server
            .metric(Some(&self.http.tokens[0]), "rowgate_audit_lost_total")
    }
}

impl Faults {
    /// Goes through whole rounds, so that even a short run meets each fault.
    pub fn repeat_until(&mut self, is_over: &AtomicBool) {
        type Fault = (&'static str, fn(&mut Faults));
        let faults: [Fault; 9] = [
            ("audit disk full", Self::fill_disks),
            ("PostgreSQL restarted", |it| it.postgres.restart()),
            ("link cut", |it| it.link.cut()),
            ("SQLite file replaced", Self::replace_file),
            ("database black-holed", |it| {
                it.database.black_hole(FAULT_TIME)
            }),
            ("clients not reading", Self::stall_clients),
            ("database connections cut", |it| it.database.cut()),
            ("link black-holed", |it| it.link.black_hole(FAULT_TIME)),
            ("reloaded", |it| {
                it.pids.iter().for_each(|pid| signal(*pid, "HUP"))
            }),
        ];
        while !is_over.load(Relaxed) {
            for (name, fault) in faults {
                thread::sleep(BETWEEN_FAULTS);
                fault(self);
                *self.done.entry(name).or_default() += u32::from(!is_over.load(Relaxed));
            }
        }
    }

    fn fill_disks(&mut self) {
        let fillers = self
            .pids
            .map(|pid| format!("/proc/{pid}/root{}", self.files.file("disk/filler")));
        for filler in &fillers {
            assert!(
                fs::write(filler, vec![0; DISK_BYTES + 1]).is_err(),
                "the disk is not small"
            );
        }
        thread::sleep(FAULT_TIME);
        fillers
            .iter()
            .for_each(|filler| fs::remove_file(filler).unwrap());
    }

    fn replace_file(&mut self) {
        fs::rename(
            self.files.sqlite("next.db", SETUP),
            self.files.file("parts.db"),
        )
        .unwrap();
    }

    fn stall_clients(&mut self) {
        let _unread = self.doors.each_ref().map(clients::stall);
        thread::sleep(FAULT_TIME);
    }
}
