//! rowgate lets AI agents read databases over the Model Context Protocol without seeing a credential.
//!
//! The product is the `rowgate` binary; this library holds its code and promises only [`main`].

// Shared code serves every driver, so a build with fewer than the default ones does not use all of it.
#![cfg_attr(not(all(unix, feature = "default")), allow(dead_code, unused_imports))]
// The armv7 release is optimised for size alone, but for the functions that every cell or token passes through.
#![cfg_attr(size_first, feature(optimize_attribute))]

mod catalog;
mod cli;
mod compat;
mod config;
mod encoding;
mod engine;
mod error;
mod fair_semaphore;
#[cfg(any(fuzzing, all(test, feature = "full")))]
pub mod fuzz;
mod gateway;
#[cfg(feature = "hub")]
mod hub;
mod json;
#[cfg(feature = "relay")]
mod link;
mod mcp;
mod net;
mod os;
mod pattern;
mod query;
mod rows;
mod rules;
mod runtime;
mod source;
mod transport;

/// Runs the command line of this process and returns its exit status.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
