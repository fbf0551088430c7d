//! What custom-mcp-database's users rely on: its store of aliases, its `db_*` tools and its commands.

pub mod commands;
pub mod placeholders;
pub mod store;
pub mod tools;
