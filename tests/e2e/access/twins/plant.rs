//! The databases. They take turns under one name, so that nothing but their content tells them apart.

use std::fs;

use fastrand::Rng;

use super::template::Templates;
use crate::support::mysql::{self, Flavor};
use crate::support::{Scratch, postgres};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    MariaDb,
}

impl Engine {
    /// Its tag in the templates.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
            Self::MariaDb => "mariadb",
        }
    }
}

/// What a database holds beside the visible data.
#[derive(Clone, Copy)]
pub enum Content {
    /// A few hidden rows, and one more hidden table and column.
    FirstTwin,
    /// Many hidden rows.
    SecondTwin,
    VisibleOnly,
}

/// Where the database `plant` lives. The servers are private, and gather no statistics by themselves.
pub enum Plant {
    Sqlite(Scratch),
    Postgres(postgres::Server),
    MariaDb(mysql::Server),
}

impl Plant {
    pub fn start(engine: Engine) -> Self {
        match engine {
            Engine::Sqlite => Self::Sqlite(Scratch::new()),
            Engine::Postgres => {
                // Compiling a large query would take seconds, and so would a debug build's many SCRAM logins.
                let builder = postgres::Server::builder()
                    .setting("autovacuum", "off")
                    .setting("jit", "off")
                    .hba("host all all 127.0.0.1/32 trust");
                Self::Postgres(builder.start())
            }
            Engine::MariaDb => {
                let options = ["--innodb-stats-auto-recalc=0"];
                Self::MariaDb(mysql::Server::start(Flavor::MariaDb, &options))
            }
        }
    }

    /// Replaces the database, and gives its DSN for an account that may do everything.
    pub fn rebuild(&self, script: &str) -> String {
        match self {
            Self::Sqlite(folder) => {
                let _ = fs::remove_file(folder.file("plant.db"));
                folder.sqlite("plant.db", &format!("BEGIN; {script} COMMIT;"))
            }
            Self::Postgres(server) => {
                let mut database = server.admin();
                database.sql("DROP DATABASE IF EXISTS plant; CREATE DATABASE plant");
                database.name = "plant".into();
                database.sql(script);
                database.dsn()
            }
            Self::MariaDb(server) => {
                let mut database = server.database(
                    "DROP DATABASE IF EXISTS hr; DROP DATABASE IF EXISTS plant;
                     CREATE DATABASE plant CHARACTER SET utf8mb4",
                );
                database.name = "plant".into();
                database.sql(script);
                database.dsn()
            }
        }
    }
}

/// The script that builds one database. The seed picks the hidden values and the number of hidden rows.
pub fn write_script(engine: Engine, content: Content, seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    // Values are multiples of the salt modulo 13, so two salts below 13 put them in different orders.
    let (tags, rows, salt): (&[_], _, _) = match content {
        Content::FirstTwin => (&["twins", "first"], rng.u32(5..60), rng.u32(1..=6)),
        Content::SecondTwin => (&["twins", "second"], rng.u32(350..600), rng.u32(7..=12)),
        Content::VisibleOnly => (&[], 0, 0),
    };
    let mut templates = Templates::new(&[tags, &[engine.name()]].concat());
    templates.add("rows", rows);
    templates.add("salt", salt);
    templates.fill(include_str!("plant.sql"), &mut rng)
}
