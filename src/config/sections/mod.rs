//! One file for each section of the config. `sources` imports `api` and `security`, and no other imports a sibling.

pub mod access;
pub mod api;
pub mod audit;
pub mod cache;
pub mod clients;
pub mod custom_tools;
pub mod http;
pub mod hub;
pub mod logging;
pub mod relay;
pub mod security;
pub mod server;
pub mod sources;
