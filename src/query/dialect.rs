//! The SQL dialects.

use std::fmt;

/// The SQL of one family of engines. It decides how text is split into tokens, and what the guard refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
    TSql,
    MySql,
    Oracle,
    Firebird,
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
            Self::TSql => "SQL Server",
            Self::MySql => "MySQL",
            Self::Oracle => "Oracle",
            Self::Firebird => "Firebird",
        })
    }
}
