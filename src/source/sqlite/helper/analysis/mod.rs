//! Looks at a statement that compiles, for what SQLite would run with another meaning than its writer had in mind.
//!
//! | Module | Job |
//! |---|---|
//! | [`refusals`] | refuses what is wrong whatever the rows hold |
//! | [`warnings`] | warns of what is wrong for the values that the columns hold |
//! | [`printed`] | rewrites comparisons, so that a value which rowgate printed as a string finds its row |
//! | [`terms`], [`names`], [`origin`] | find each operator's two sides, and where their values come from |
//! | [`sampler`], [`source`] | read a column's first rows, or under access rules the first that the caller sees |

mod names;
mod origin;
mod printed;
mod refusals;
mod sampler;
mod source;
mod terms;
mod warnings;
mod words;

use std::time::Duration;

pub use refusals::{check_meaning, check_quoted_names};
use rusqlite::Connection;
pub use words::{is_among, quote_name};

use self::sampler::Sampler;
use super::{deadline, encoding};
use crate::error::Result;
use crate::source::sqlite::message::Query;

/// How long one statement's samples may take if a row filter applies, since its first rows may lie anywhere.
const FILTERED_SAMPLING_TIME: Duration = Duration::from_millis(100);

/// Passes each warning about the statement to `warn`, and gives the text to run if that is not the caller's own.
pub fn adapt(
    db: &Connection,
    query: &Query<'_>,
    warn: &mut dyn FnMut(&str),
) -> Result<Option<String>> {
    let sql = query.sql;
    deadline::set_early_stop(query.has_row_filter().then_some(FILTERED_SAMPLING_TIME));
    let mut sampler = Sampler::new(db, sql, query.clearance.as_deref());
    warnings::find(query, &mut sampler, warn);
    let rewritten = printed::rewrite(sql, &query.values, &mut sampler, warn);
    deadline::set_early_stop(None);
    let encoded = encoding::encode_strings(rewritten.as_deref().unwrap_or(sql))?;
    Ok(encoded.or(rewritten))
}
