//! What custom-mcp-database's users rely on: its store of aliases, its `db_*` tools and its commands.
//!
//! The store is a SQLite file, so a build without that driver has no aliases.

#[cfg(feature = "sqlite")]
pub mod commands;
#[cfg(feature = "sqlite")]
pub mod placeholders;
#[cfg(feature = "sqlite")]
mod registry;
#[cfg(feature = "sqlite")]
pub mod store;
#[cfg(feature = "sqlite")]
pub mod tools;

use crate::config::{Config, SourceConfig};
use crate::error::{Error, Result};
use crate::gateway::SourceStore;
use crate::mcp::Advice;
use crate::query::Effects;

/// The server's instructions where it lists the `db_*` tools.
pub const ADVICE: Advice = Advice {
    opening: "Find databases with db_list_aliases, then query one with db_execute_query;",
    more_sources: "and more;",
};

/// Opens the aliases as a store of sources, if the config uses them.
pub fn open_store(config: &Config) -> Result<Option<Box<dyn SourceStore>>> {
    match config.server.use_aliases {
        #[cfg(feature = "sqlite")]
        true => Ok(Some(Box::new(registry::Registry::open()?))),
        _ => Ok(None),
    }
}

/// The policy's rule for a write with no bound: it needs an alias, and the `MCP_DB_*` variables for its effects.
pub fn check_write(source: &SourceConfig, effects: Effects) -> Result<()> {
    let Some(alias) = &source.alias else {
        return Err(Error::refused(format!(
            "this statement writes, and '{}' is not an alias. The MCP_DB_* variables open aliases only",
            source.name
        )));
    };
    let lacks_writes = effects.changes_rows && !alias.allow_writes;
    let lacks_ddl = effects.changes_schema && !alias.allow_ddl;
    let (blocked, switches) = match (lacks_writes, lacks_ddl) {
        (false, false) => return Ok(()),
        (true, false) => ("Write statements", "MCP_DB_ALLOW_WRITES=1"),
        (false, true) => ("DDL statements", "MCP_DB_ALLOW_DDL=1"),
        (true, true) => (
            "Statements with both a write and DDL",
            "MCP_DB_ALLOW_WRITES=1 and MCP_DB_ALLOW_DDL=1",
        ),
    };
    Err(Error::refused(format!(
        "{blocked} are blocked. To allow them, set MCP_DB_READONLY=0 and {switches}."
    )))
}
