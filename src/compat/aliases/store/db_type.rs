//! The engines that an alias can have, and the store's words for them.

use crate::engine::{self, Engine};
use crate::error::{Error, Result};

/// One value of the store's `db_type` column.
#[derive(Debug, PartialEq, Eq)]
pub struct DbType {
    /// The name as the store spells it.
    pub name: &'static str,
    pub engine: &'static Engine,
    /// What its secret is called: `password`, `uri`, or nothing for a file.
    pub secret: Option<&'static str>,
    /// The usual port, for the types that are reached by host, port and user.
    pub port: Option<u16>,
}

impl DbType {
    /// The first four are custom-mcp-database's, in the order of its menu.
    pub const ALL: [Self; 7] = [
        Self::server(&engine::POSTGRES),
        Self::server(&engine::MYSQL),
        Self::server(&engine::ORACLE),
        Self {
            name: "mongo",
            engine: &engine::MONGODB,
            secret: Some("uri"),
            port: None,
        },
        Self::server(&engine::MSSQL),
        Self::server(&engine::FIREBIRD),
        Self {
            name: engine::SQLITE.name,
            engine: &engine::SQLITE,
            secret: None,
            port: None,
        },
    ];

    pub fn named(name: &str) -> Result<&'static Self> {
        let found = Self::ALL.iter().find(|db_type| db_type.name == name);
        found.ok_or_else(|| {
            let names = Self::ALL.map(|db_type| db_type.name).join(", ");
            Error::invalid(format!("Unsupported database type. Use one of {names}."))
        })
    }

    pub(super) fn is(&self, engine: &Engine) -> bool {
        self.engine == engine
    }

    /// The key of `params_json` that holds the database's name.
    pub(super) fn database_key(&self) -> &'static str {
        if self.is(&engine::MYSQL) {
            "database"
        } else {
            "dbname"
        }
    }

    const fn server(engine: &'static Engine) -> Self {
        Self {
            name: engine.name,
            engine,
            secret: Some("password"),
            port: Some(engine.default_port()),
        }
    }
}
