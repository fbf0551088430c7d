//! All that exists only for the users of the two tools that rowgate replaces.
//!
//! This code may use any other module. The others name it only at the few seams that `tests/e2e/layers.rs` lists.

pub mod aliases;
pub mod coremcp;
