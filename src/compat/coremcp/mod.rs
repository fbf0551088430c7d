//! What CoreMCP's users rely on: its YAML file, and its relay's commands.

#[cfg(feature = "relay")]
pub mod abbreviation;
#[cfg(feature = "relay")]
pub mod commands;
pub mod config_file;
#[cfg(feature = "relay")]
mod payloads;
#[cfg(feature = "relay")]
mod schema;
#[cfg(feature = "relay")]
pub mod sync;
#[cfg(feature = "yaml")]
pub mod yaml;
