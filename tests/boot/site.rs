//! The box with all that surrounds it: a relay, a PostgreSQL server and an engineer's `make flash`.

use std::process::Command;

use serde_json::{Value, json};

use crate::guest::{Guest, HOST, LOGIN, run};
use crate::logger;
use crate::support::pki::{EC, Pki};
use crate::support::relay::{Relay, TOKEN};
use crate::support::{Answer, LEGACY, PATIENCE, Scratch, assert_contains, postgres};

pub const BINARY: &str = "/usr/local/bin/rowgate";
const CONFIG: &str = "/etc/rowgate/rowgate.toml";
pub const SERVICE: &str = "/etc/init.d/rowgate";
pub const SOURCES: [&str; 2] = ["sqlite", "postgres"];

const TABLES: &str = "CREATE TABLE presses (name text); INSERT INTO presses VALUES ('Press 4');
                      CREATE TABLE big (megabytes integer, body text);";

/// The box, with the relay and the database that it can reach.
pub struct Site {
    pub guest: Guest,
    pub postgres: postgres::Server,
    pub tarball: String,
    relay: Relay,
    _pki: Pki,
}

impl Site {
    /// The box has its SQLite databases and the relay's authority, and nothing of rowgate.
    pub fn new(tarball: String) -> Self {
        let pki = Pki::new();
        pki.issue(
            "relay",
            "relay",
            "root",
            &format!("subjectAltName=IP:{HOST}"),
            EC,
            "",
        );
        let relay = Relay::start_on(
            "127.0.0.1",
            &[&pki.0.file("relay.crt"), &pki.0.file("relay.key")],
        );
        let postgres = postgres::Server::builder().start();
        postgres.admin().sql(&format!(
            "{TABLES} INSERT INTO big SELECT n, repeat(repeat('0', 1000), n * 1000) FROM unnest('{{2,200}}'::int[]) n"
        ));
        let folder = Scratch::new();
        folder.write("root/data/relay-ca.crt", pki.0.read("root.crt"));
        folder.sqlite(
            "root/data/plant.db",
            &format!(
                "{TABLES} INSERT INTO big VALUES (2, hex(zeroblob(1000000))), (200, hex(zeroblob(100000000)))"
            ),
        );
        logger::lay_out(&folder);
        let guest = Guest::boot(folder, &[relay.port, postgres.port]);
        Self {
            guest,
            postgres,
            tarball,
            relay,
            _pki: pki,
        }
    }

    pub fn flash(&self, tarball: &str) -> Command {
        self.flash_through(&self.guest.ssh(), tarball)
    }

    pub fn flash_through(&self, ssh: &str, tarball: &str) -> Command {
        let mut make = Command::new("make");
        make.args([
            "-s",
            "flash",
            "BOARD=generic-armv7",
            &format!("HOST={LOGIN}"),
        ]);
        make.args([format!("SSH={ssh}"), format!("TARBALL={tarball}")]);
        make
    }

    /// Adds the relay and the sources to the installed example config, so the board's limits stay.
    pub fn configure(&self) {
        let relay = self.relay.url.replace("127.0.0.1", HOST);
        let dsn = self.postgres.admin().dsn();
        self.guest.sh(&format!(
            "cat >>{CONFIG} <<END\n\
             [[sources]]\nname = 'sqlite'\ndsn = '/data/plant.db'\n\
             [[sources]]\nname = 'postgres'\ndsn = '{}'\n\
             [relay]\nserver = '{relay}'\ntoken = '{TOKEN}'\nca_file = '/data/relay-ca.crt'\n\
             {}END",
            dsn.replace("127.0.0.1", HOST),
            logger::sources()
        ));
    }

    /// Waits until the service holds a link, and makes that the one to call through.
    #[track_caller]
    pub fn await_link(&mut self) {
        self.guest.wait_until("kill -0 $(cat /run/rowgate/link)");
        assert_eq!(self.relay.accept_newest()["payload"]["token"], TOKEN);
        let client = json!({"name": "boot-test", "version": "1"});
        self.request(
            "initialize",
            json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client}),
        );
    }

    /// The service's process id.
    #[track_caller]
    pub fn pid(&self) -> String {
        self.guest.sh("cat /run/rowgate/link")
    }

    #[track_caller]
    pub fn query(&mut self, source: &str, sql: &str) -> Answer {
        let arguments = json!({"source_name": source, "query": sql});
        Answer::from_result(self.request(
            "tools/call",
            json!({"name": "query_database", "arguments": arguments}),
        ))
    }

    #[track_caller]
    pub fn assert_serves(&mut self) {
        for source in SOURCES {
            assert_eq!(
                self.query(source, "SELECT name FROM presses").rows(),
                r#"[["Press 4"]]"#
            );
        }
    }

    /// The name, mode, owner and checksum of each of rowgate's files.
    #[track_caller]
    pub fn installed(&self) -> String {
        self.guest.sh(
            "for file in $(find /etc /usr/local -path '*rowgate*' | sort); do
                         stat -c '%n %a %U:%G' $file; [ ! -f $file ] || sha256sum $file
                       done",
        )
    }

    #[track_caller]
    pub fn assert_read_only(&self) {
        assert_contains(&self.guest.sh("grep ^/dev/vda /proc/mounts"), " ext4 ro,");
    }

    /// The release with `from` changed to `to` throughout its binary, under a checksum that matches.
    pub fn altered_release(&self, from: &str, to: &str) -> Release {
        let folder = Scratch::new();
        let script = r#"tar -xzf "$1" -C "$2" && cd "$2"/rowgate-* && grep -q -- "$3" rowgate &&
            LC_ALL=C sed -i "s/$3/$4/g" rowgate && sha256sum rowgate | tee rowgate.sha256 &&
            cd .. && tar -c rowgate-* | gzip -1 >altered.tar.gz"#;
        assert_eq!(from.len(), to.len());
        let sum = run(Command::new("sh")
            .args(["-c", script, "sh", &self.tarball])
            .arg(folder.path())
            .args([from, to]));
        Release {
            tarball: folder.file("altered.tar.gz"),
            sha256: sum[..64].into(),
            _folder: folder,
        }
    }

    #[track_caller]
    fn request(&mut self, method: &str, params: Value) -> Value {
        let payload = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.relay
            .send(json!({"id": "call", "type": "mcp", "payload": payload}));
        // Heartbeats pile up while the test is busy elsewhere.
        for _ in 0..20 {
            let text = self
                .relay
                .receive_within(PATIENCE * 3 / 4)
                .expect("a message from the box");
            let mut message: Value = serde_json::from_str(&text).unwrap();
            if message["type"] != "heartbeat" {
                assert!(message["payload"].get("result").is_some(), "{message}");
                return message["payload"]["result"].take();
            }
        }
        panic!("the box sent only heartbeats")
    }
}

/// A tarball to flash, and its binary's checksum.
pub struct Release {
    pub tarball: String,
    pub sha256: String,
    _folder: Scratch,
}
