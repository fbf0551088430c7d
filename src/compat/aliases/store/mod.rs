//! Aliases: sources kept in custom-mcp-database's store, under the `MCP_DB_*` variables.

mod config;
mod db_type;
mod entry;
mod file;
mod mongodb;
mod policy;
mod source;

pub use config::read_dsn;
pub use db_type::DbType;
pub use entry::NewAlias;
pub use file::{Stamp, Store};
pub use policy::Policy;
