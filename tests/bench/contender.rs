//! How each server is started and asked, and how its rows are read.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::client::{Client, Reply};
use crate::data::{COLUMNS, Database};
use crate::support::http::Token;
use crate::support::postgres::{PASSWORD, USER};
use crate::support::{Scratch, program};

/// Over HTTP every server gets this many connections to PostgreSQL. It is MCP Toolbox's default on up to four cores.
pub const POOL_SIZE: u32 = 4;

/// A server under measurement.
#[derive(Clone)]
pub enum Contender {
    /// `limits` are lines for `[security]`, and `more_sources` are sections for the sources beside `db`.
    Rowgate {
        name: String,
        binary: PathBuf,
        limits: String,
        more_sources: String,
    },
    Toolbox,
    Dbhub,
}

impl Contender {
    pub const PEERS: [Self; 2] = [Self::Toolbox, Self::Dbhub];

    pub fn rowgate(argument: &str) -> Self {
        let (name, path) = argument.split_once('=').expect("an argument is NAME=PATH");
        let binary = fs::canonicalize(path).unwrap_or_else(|error| panic!("{path}: {error}"));
        Self::Rowgate {
            name: name.into(),
            binary,
            limits: String::new(),
            more_sources: String::new(),
        }
    }

    /// A copy with one more line of `[security]`, which only rowgate has.
    pub fn with_limit(&self, line: &str) -> Self {
        let mut copy = self.clone();
        if let Self::Rowgate { limits, .. } = &mut copy {
            *limits += &format!("{line}\n");
        }
        copy
    }

    /// A copy of a rowgate with more sources, each a name and a DSN.
    pub fn with_sources(&self, sources: &[(String, String)]) -> Self {
        let mut copy = self.clone();
        let Self::Rowgate { more_sources, .. } = &mut copy else {
            unreachable!("a peer has one source")
        };
        for (name, dsn) in sources {
            *more_sources += &format!("[[sources]]\nname = '{name}'\ndsn = '{dsn}'\n");
        }
        copy
    }

    pub fn names(all: &[Self]) -> Vec<&str> {
        all.iter().map(Self::name).collect()
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Rowgate { name, .. } => name,
            Self::Toolbox => "MCP Toolbox",
            Self::Dbhub => "DBHub",
        }
    }

    pub fn start(&self, database: &Database) -> Client {
        let home = Scratch::new();
        let dsn = database.dsn();
        let mut command;
        match self {
            Self::Rowgate {
                binary,
                limits,
                more_sources,
                ..
            } => {
                let config = format!("[security]\n{limits}{more_sources}{}", source(database));
                command = rowgate(binary, &home, &config);
            }
            Self::Toolbox => {
                command = toolbox(database, &home);
                command.arg("--stdio");
            }
            Self::Dbhub => {
                let scheme = if matches!(database, Database::Sqlite(_)) {
                    "sqlite://"
                } else {
                    ""
                };
                let config = format!(
                    "[[sources]]\nid = 'db'\ndsn = '{scheme}{dsn}'\n\
                     [[tools]]\nname = 'execute_sql'\nsource = 'db'\nreadonly = true\n"
                );
                command = Command::new(program("node").expect("Node.js is on PATH"));
                command.arg(tool("dbhub/node_modules/.bin/dbhub"));
                command.args([
                    "--transport",
                    "stdio",
                    "--config",
                    &home.write("dbhub.toml", config),
                ]);
            }
        }
        Client::connect(command, home)
    }

    /// Starts a rowgate with nothing but this config.
    pub fn start_with(&self, config: &str) -> Client {
        let Self::Rowgate { binary, .. } = self else {
            unreachable!("a peer has a config of its own")
        };
        let home = Scratch::new();
        Client::connect(rowgate(binary, &home, config), home)
    }

    /// The command that serves HTTP. Only rowgate checks the token.
    pub fn listening(
        &self,
        database: &Database,
        home: &Scratch,
        port: u16,
        token: &Token,
    ) -> Command {
        let (mut command, flags) = match self {
            Self::Rowgate { binary, .. } => {
                let mut config = token.client("wrk", &["*"]) + &source(database);
                if matches!(database, Database::Postgres(_)) {
                    config += &format!("max_connections = {POOL_SIZE}\n");
                }
                (
                    rowgate(binary, home, &config),
                    &["-t", "http", "--listen"][..],
                )
            }
            Self::Toolbox => (toolbox(database, home), &["--port"][..]),
            Self::Dbhub => unreachable!("DBHub is measured over stdio alone"),
        };
        command.args(flags).arg(port.to_string());
        command
    }

    pub fn query(&self, client: &mut Client, sql: &str) -> Reply {
        let (tool, arguments) = self.call_for(sql);
        client.call(tool, arguments)
    }

    /// The tool and its arguments.
    pub fn call_for(&self, sql: &str) -> (&'static str, Value) {
        match self {
            Self::Rowgate { .. } => ("query_database", json!({"query": sql})),
            _ => ("execute_sql", json!({"sql": sql})),
        }
    }

    /// The rows of an answer, each as an array in the order of [`COLUMNS`].
    pub fn rows(&self, reply: &Reply) -> Vec<Value> {
        self.try_rows(reply, &COLUMNS).unwrap()
    }

    /// The rows of an answer, each as an array in the order of `columns`, or else the server's error.
    pub fn try_rows(&self, reply: &Reply, columns: &[&str]) -> Result<Vec<Value>, String> {
        let result = reply.try_result()?;
        let blocks = result["content"]
            .as_array()
            .ok_or("the result has no content")?;
        let texts: Vec<&str> = blocks
            .iter()
            .filter_map(|block| block["text"].as_str())
            .collect();
        if result["isError"] == true {
            return Err(texts.concat());
        }
        let parse = |text: &str| {
            text.parse::<Value>()
                .map_err(|_| format!("not JSON: {text:.500}"))
        };
        let rows_at = |pointer: &str| -> Result<Vec<Value>, String> {
            let answer = parse(texts.first().ok_or("the result has no text")?)?;
            let rows = answer.pointer(pointer).and_then(Value::as_array);
            rows.cloned()
                .ok_or_else(|| format!("no rows in {:.500}", texts[0]))
        };
        let objects = match self {
            Self::Rowgate { .. } => return rows_at("/rows"),
            Self::Toolbox => texts
                .iter()
                .map(|text| parse(text))
                .collect::<Result<_, _>>()?,
            Self::Dbhub => rows_at("/data/statements/0/rows")?,
        };
        Ok(objects
            .iter()
            .map(|row| columns.iter().map(|name| row[name].clone()).collect())
            .collect())
    }
}

fn tool(path: &str) -> PathBuf {
    PathBuf::from(env::var_os("ROWGATE_TOOLS").expect("run `make bench`")).join(path)
}

fn source(database: &Database) -> String {
    format!("[[sources]]\nname = 'db'\ndsn = '{}'\n", database.dsn())
}

fn rowgate(binary: &Path, home: &Scratch, config: &str) -> Command {
    let mut command = Command::new(binary);
    command.args(["serve", "-c", &home.write("rowgate.toml", config)]);
    command
}

fn toolbox(database: &Database, home: &Scratch) -> Command {
    let mut command = Command::new(tool("toolbox"));
    command.args([
        "--disable-version-check",
        "--disable-reload",
        "--log-level",
        "ERROR",
    ]);
    command.args([
        "--config",
        &home.write("tools.yaml", toolbox_config(database).to_string()),
    ]);
    command
}

fn toolbox_config(database: &Database) -> Value {
    let (source, kind) = match database {
        Database::Sqlite(file) => (
            json!({"kind": "sqlite", "database": file}),
            "sqlite-execute-sql",
        ),
        Database::Postgres(db) => (
            json!({
                "kind": "postgres", "host": "127.0.0.1", "port": db.port.to_string(),
                "database": db.name, "user": USER, "password": PASSWORD,
                "queryParams": {"pool_max_conns": POOL_SIZE.to_string()},
            }),
            "postgres-execute-sql",
        ),
    };
    let tool = json!({"kind": kind, "source": "db", "description": "Runs SQL."});
    json!({"sources": {"db": source}, "tools": {"execute_sql": tool}})
}
