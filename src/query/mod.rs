//! A query as tokens: the lexer, the guards for SQL, MongoDB and GraphQL, parameter binding and rewrites. No I/O.

mod bind;
mod blank;
mod blocked;
mod clearance;
#[cfg(any(feature = "mysql", feature = "oracle"))]
mod defined;
mod dialect;
pub mod filters;
#[cfg(feature = "graphql")]
mod graphql;
mod guard;
mod language;
mod lexer;
mod mentions;
#[cfg(feature = "mongodb")]
mod mongo;
mod name;
mod paging;
mod params;
mod quoting;
mod references;
mod secrets;
mod statement;
mod template;
#[cfg(test)]
mod tests;
mod turkish;
mod words;

pub use blank::blank_values;
pub use blocked::refuse_blocked;
pub use clearance::{Clearance, ClearedTable, Replacement, VisiblePart};
#[cfg(any(feature = "mysql", feature = "oracle"))]
pub use defined::Defined;
pub use dialect::Dialect;
#[cfg(feature = "graphql")]
pub use graphql::is_name as is_graphql_name;
pub use guard::{Effects, find_effects, is_reading_pragma};
pub use language::Language;
pub use lexer::{Kind as TokenKind, Lexer, Token};
pub use mentions::{Mentions, Rows, TableMention};
#[cfg(feature = "mongodb")]
pub use mongo::MongoQuery;
pub use name::strip_accents;
pub use params::{Params, Value, parse_binary, read_members, split_decimal};
pub use references::{NameReference, Path, Place, References, Role, TableReference, to_key};
pub use statement::{Statement, Write};
pub use template::{Input, InputType, Template};
pub use turkish::{fold_turkish, repair_turkish};
