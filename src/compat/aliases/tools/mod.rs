//! custom-mcp-database's tools. The commands of the same names print what they give.

mod admin;
mod common;
mod execute_query;
mod lists;
mod security_status;

pub use admin::{ADD_DATABASE, REMOVE_DATABASE};
pub use common::Copies;
pub use execute_query::{DEFAULT_LIMIT, EXECUTE_QUERY, Request, execute_query};
pub use lists::{LIST_ALIASES, LIST_COLLECTIONS, list_collections};
pub use security_status::{SECURITY_STATUS, Status};
