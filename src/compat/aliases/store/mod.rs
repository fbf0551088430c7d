//! Aliases: sources kept in custom-mcp-database's store, under the `MCP_DB_*` variables.

mod entry;
mod file;
mod mongodb;
mod policy;
mod source;

pub use entry::{DbType, NewAlias};
pub use file::{Stamp, Store};
pub use mongodb::with_database;
pub use policy::Policy;
pub use source::{Alias, require_variables};
