//! The `[server]` section.

use crate::config::keys::keys;
use crate::config::read;
use crate::config::section::{ONLY_IF_TRUSTED, Section};
use crate::error::Result;

const RESULT_FORMATS: &[(&str, ResultFormat)] = &[
    ("compact", ResultFormat::Compact),
    ("objects", ResultFormat::Objects),
];

keys! {
    /// How the server presents itself and its results to MCP clients.
    #[derive(Clone, Debug)]
    pub struct Server {
        pub name: String = env!("CARGO_PKG_NAME").into() => read::filled_text,
        pub version: String = env!("CARGO_PKG_VERSION").into() => read::filled_text,
        pub result_format: ResultFormat = ResultFormat::Compact => read::choice(RESULT_FORMATS),
        /// Whether the aliases of the store are sources too.
        pub use_aliases: bool = false => read_use_aliases,
        /// Lists the `db_*` tools in place of the usual ones.
        pub lists_db_tools: bool = false,
    }
}

/// The JSON in which a query's rows are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultFormat {
    /// One object that holds the column names once and each row as an array.
    Compact,
    /// A bare array of row objects.
    Objects,
}

pub fn read(section: &mut Section<'_>, server: &mut Server) -> Result<()> {
    server.read_keys(section)?;
    section.reject_unknown()
}

fn read_use_aliases(section: &mut Section<'_>, key: &str) -> Result<Option<bool>> {
    match read::flag(section, key)? {
        Some(true) if !section.origin.is_trusted => Err(section.error(key, ONLY_IF_TRUSTED)),
        Some(true) if !cfg!(feature = "sqlite") => {
            Err(section.error(key, "needs a build that has the cargo feature `sqlite`"))
        }
        flag => Ok(flag),
    }
}
