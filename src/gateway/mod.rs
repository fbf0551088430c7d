//! The one path from any transport or command to a database.
//!
//! Each type on the path holds the one before it, and cannot be made without it, so no entry point can skip a step:
//!
//! | Type | Stands for | Adds |
//! |---|---|---|
//! | `Process` | the whole run | the audit log, the figures and the cache |
//! | [`Gateway`] | one config, until a reload | the sources, and the limit on calls |
//! | [`Caller`] | one sender of one message | only the sources that it may use |
//! | [`Call`] | one tool call or command | its audit line |
//! | [`Access`] | that call at one source | the [`Policy`], and the only methods that reach a database |

mod access;
mod audit;
mod backlog;
mod byte_budget;
mod cache;
mod call;
mod caller;
mod clear;
mod current;
mod describe;
mod find_value;
mod hint;
mod joins;
mod judge;
mod map;
mod map_memory;
mod metrics;
mod notes;
mod policy;
mod procedure;
mod process;
mod read;
mod recent_hints;
mod report;
mod routine_rules;
mod rule_memory;
mod run;
mod sample;
#[cfg(feature = "mongodb")]
mod sample_documents;
mod scan;
mod service;
mod sources;
mod transaction;
mod turns;
mod write;
mod write_target;

pub use access::Access;
pub use backlog::Backlog;
#[cfg(feature = "http")]
pub use byte_budget::Full;
pub use byte_budget::{ByteBudget, Reservation};
pub use call::{Call, Flag};
pub use caller::{Caller, Identity};
pub use current::CurrentGateway;
pub use metrics::Figures;
#[cfg(feature = "http")]
pub use metrics::LATENCY_MS;
pub use policy::{Offer, Policy, Query, WriteMode};
pub use service::Gateway;
pub use sources::SourceStore;
