//! What CoreMCP's users rely on: its YAML file, and its relay's commands.

#[cfg(feature = "relay")]
pub mod commands;
pub mod config_file;
#[cfg(feature = "relay")]
pub mod schema;
#[cfg(feature = "relay")]
pub mod sync;
#[cfg(feature = "yaml")]
pub mod yaml;
