//! Throwaway PostgreSQL servers.

use std::io::{BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use super::{Daemon, Need, Scratch, free_port, program, tool, unprivileged};

pub const NEEDS: &[Need] = &[
    Need::Feature("postgres"),
    Need::Program("initdb", "apt install postgresql"),
];
/// The oldest version that works, for [`Server::builder_of`].
pub const NEEDS_96: &[Need] = &[
    Need::Feature("postgres"),
    Need::Tool("postgres96/bin/initdb", "PostgreSQL 9.6"),
];
/// The newest version that is too old.
pub const NEEDS_95: &[Need] = &[
    Need::Feature("postgres"),
    Need::Tool("postgres95/bin/initdb", "PostgreSQL 9.5"),
];
/// Extensions such as `citext` and `dblink`, which some systems pack apart from the server.
pub const CONTRIB: Need = Need::Other(
    has_contrib,
    "PostgreSQL's extensions: apt install postgresql-contrib",
);

pub const POOLER: Need = Need::Program("pgbouncer", "apt install pgbouncer");

/// The superuser of every server.
pub const USER: &str = "rowgate";
pub const PASSWORD: &str = "pw-7f3a9c";

static SHARED: Mutex<Option<Server>> = Mutex::new(None);

/// A new database on the shared server, after `setup` ran in it. Roles are shared: give them unique names.
#[track_caller]
pub fn database(setup: &str) -> Database {
    let admin = {
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        shared
            .get_or_insert_with(|| Server::builder().start())
            .admin()
    };
    admin.sibling(setup)
}

/// A database of one test's own on a running server.
#[derive(Clone)]
pub struct Database {
    pub name: String,
    pub port: u16,
    socket_folder: String,
    installation: Installation,
}

impl Database {
    /// The superuser's URL, with no query part.
    pub fn dsn(&self) -> String {
        self.dsn_as(USER, PASSWORD)
    }

    pub fn dsn_as(&self, user: &str, password: &str) -> String {
        format!(
            "postgresql://{user}:{password}@127.0.0.1:{}/{}",
            self.port, self.name
        )
    }

    /// Runs a script as the superuser and gives its rows: one a line, with `|` between values.
    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        self.try_sql(script)
            .unwrap_or_else(|error| panic!("psql: {error}"))
    }

    pub fn try_sql(&self, script: &str) -> Result<String, String> {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(script.as_bytes()).unwrap();
        input.rewind().unwrap();
        let output = self.psql().stdin(input).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(text(&output.stderr))
        }
    }

    /// Runs `work` while another session, which has run `script`, keeps its locks and temporary tables.
    pub fn beside_session(&self, script: &str, work: impl FnOnce()) {
        let mut psql = self.psql();
        let mut psql = psql
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        writeln!(psql.stdin.as_ref().unwrap(), "{script}; SELECT 'ready';").unwrap();
        let mut lines = BufReader::new(psql.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "ready"), "{script}");
        work();
        // This closes its input first, which ends the session.
        psql.wait().unwrap();
    }

    /// How many other sessions of this database are running a statement that contains `part`.
    pub fn running(&self, part: &str) -> usize {
        let count = self.sql(&format!(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
             AND pid <> pg_backend_pid() AND state = 'active' AND strpos(query, $part${part}$part$) > 0"
        ));
        count.parse().unwrap()
    }

    fn psql(&self) -> Command {
        let mut psql = self.installation.command("psql");
        psql.args([
            "-XqAt",
            "-v",
            "ON_ERROR_STOP=1",
            "-U",
            USER,
            "-h",
            &self.socket_folder,
        ]);
        psql.args(["-p", &self.port.to_string(), "-d", &self.name])
            .env("PGCLIENTENCODING", "UTF8");
        psql
    }

    #[track_caller]
    fn sibling(&self, setup: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
        self.sql(&format!("CREATE DATABASE {name}"));
        let database = Self {
            name,
            ..self.clone()
        };
        database.sql(setup);
        database
    }
}

/// PgBouncer in transaction mode, with one backend for all its clients.
pub struct Pooler {
    pub dsn: String,
    _daemon: Daemon,
    _folder: Scratch,
}

impl Pooler {
    pub fn start(db: &Database) -> Self {
        let folder = Scratch::new();
        let port = free_port();
        folder.write("users", format!("\"{USER}\" \"{PASSWORD}\"\n"));
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n\
             default_pool_size = 1\n",
            db.port
        );
        let mut command = Command::new(program("pgbouncer").unwrap());
        command.arg(folder.write("pgbouncer.ini", settings));
        let mut daemon = Daemon::start_unprivileged(&command, folder.path(), "TERM");
        daemon.wait_for_port(port);
        Self {
            dsn: Database { port, ..db.clone() }.dsn(),
            _daemon: daemon,
            _folder: folder,
        }
    }
}

/// A server for one test alone: `Server::builder().setting("ssl", "on").file("server.key", key).start()`.
pub struct Server {
    daemon: Option<Daemon>,
    pub port: u16,
    /// The data directory, which also holds the Unix socket.
    pub data: Scratch,
    settings: Vec<String>,
    variables: Vec<(String, String)>,
    installation: Installation,
}

/// The folder with the programs of one version of PostgreSQL.
#[derive(Clone)]
struct Installation(PathBuf);

/// The settings and files of a private server that has not started yet.
pub struct Builder(Server);

impl Server {
    /// Makes the data directory: UTF-8, the C locale, UTC and SCRAM passwords, or MD5 before version 10.
    pub fn builder() -> Builder {
        Self::builder_with(&program("initdb").expect("the test lists postgres::NEEDS"))
    }

    /// The same with a version among the tools, such as `postgres96`.
    pub fn builder_of(folder: &str) -> Builder {
        Self::builder_with(&tool(folder).join("bin/initdb"))
    }

    fn builder_with(initdb: &Path) -> Builder {
        let installation = Installation::around(initdb);
        let data = Scratch::new();
        let mut initdb = installation.command("initdb");
        initdb.args([
            "-D",
            ".",
            "-U",
            USER,
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            // No sync. Version 10 changed the long name of this option.
            "-N",
        ]);
        unprivileged(&mut initdb, data.path());
        let output = initdb.output().unwrap();
        assert!(
            output.status.success(),
            "initdb: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let (method, encryption) = if data.read("PG_VERSION").starts_with("9.") {
            ("md5", "on")
        } else {
            ("scram-sha-256", "scram-sha-256")
        };
        Builder(Self {
            daemon: None,
            port: free_port(),
            data,
            settings: Vec::new(),
            variables: Vec::new(),
            installation,
        })
        .hba(&format!("host all all 127.0.0.1/32 {method}"))
        .setting("listen_addresses", "127.0.0.1")
        .setting("fsync", "off")
        .setting("password_encryption", encryption)
        .setting("shared_buffers", "32MB")
        .setting("timezone", "UTC")
    }

    /// The database `postgres`.
    pub fn admin(&self) -> Database {
        let socket_folder = self.data.path().display().to_string();
        Database {
            name: "postgres".into(),
            port: self.port,
            socket_folder,
            installation: self.installation.clone(),
        }
    }

    /// A new database, after `setup` ran in it.
    #[track_caller]
    pub fn database(&self, setup: &str) -> Database {
        self.admin().sibling(setup)
    }

    /// The server's log since it last started.
    pub fn log(&self) -> String {
        self.daemon.as_ref().map(Daemon::log).unwrap_or_default()
    }

    /// A fast shutdown, which ends every session.
    pub fn stop(&mut self) {
        self.daemon = None;
    }

    /// Stops the server if it runs, and starts it on the same port.
    pub fn restart(&mut self) {
        self.stop();
        let mut postgres = self.installation.command("postgres");
        postgres
            .args(["-D", ".", "-p", &self.port.to_string(), "-k"])
            .arg(self.data.path());
        postgres.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        postgres.envs(self.variables.iter().cloned());
        let mut daemon = Daemon::start_unprivileged(&postgres, self.data.path(), "INT");
        daemon.wait_until("PostgreSQL answers", |_| {
            self.admin().try_sql("SELECT 1").is_ok()
        });
        self.daemon = Some(daemon);
    }
}

impl Builder {
    /// A later value for a name replaces an earlier one.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.0.settings.push(format!("{name}={value}"));
        self
    }

    /// Sets a variable of the server's environment.
    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.0.variables.push((name.into(), value.into()));
        self
    }

    /// Puts a file, such as `server.crt`, in the data directory.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.0.data.write(name, content);
        self
    }

    /// Replaces `pg_hba.conf`. The superuser stays trusted on the Unix socket, which [`Database::sql`] uses.
    pub fn hba(self, lines: &str) -> Self {
        self.file("pg_hba.conf", format!("local all {USER} trust\n{lines}\n"))
    }

    pub fn start(mut self) -> Server {
        self.0.restart();
        self.0
            .admin()
            .sql(&format!("ALTER ROLE {USER} PASSWORD '{PASSWORD}'"));
        self.0
    }
}

impl Installation {
    fn around(initdb: &Path) -> Self {
        let initdb = initdb.canonicalize().unwrap();
        Self(initdb.parent().unwrap().to_owned())
    }

    /// One of the programs, out of reach of the developer's `PG*` variables.
    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(self.0.join(name));
        command.env_clear();
        command
    }
}

pub(super) fn stop_shared() {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner).take();
}

fn has_contrib() -> bool {
    database("")
        .sql("SELECT count(*) FROM pg_available_extensions WHERE name IN ('citext', 'dblink')")
        == "2"
}
