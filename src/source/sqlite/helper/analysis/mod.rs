//! Looks at a statement that compiles, for what SQLite would run with another meaning than its writer had in mind.
//!
//! | Module | Job |
//! |---|---|
//! | [`refusals`] | refuses what is wrong whatever the rows hold |
//! | [`warnings`] | warns of what is wrong for the values that the columns hold |
//! | [`printed`] | rewrites comparisons, so that a value which rowgate printed as a string finds its row |
//! | [`terms`], [`names`], [`origin`] | find each operator's two sides, and where their values come from |
//! | [`sampler`] | reads a column's first rows |

mod names;
mod origin;
mod printed;
mod refusals;
mod sampler;
mod terms;
mod warnings;
mod words;

pub use refusals::{check_meaning, check_quoted_names};
use rusqlite::Connection;
pub use words::{is_among, quote_name};

use self::sampler::Sampler;
use super::encoding;
use crate::error::Result;
use crate::query::Value;

/// Passes each warning about the statement to `warn`, and gives the text to run if that is not the caller's own.
pub fn adapt(
    db: &Connection,
    sql: &str,
    values: &[Value],
    warn: &mut dyn FnMut(&str),
) -> Result<Option<String>> {
    let mut sampler = Sampler::new(db, sql);
    warnings::find(sql, values, &mut sampler, warn);
    let rewritten = printed::rewrite(sql, values, &mut sampler, warn);
    let encoded = encoding::encode_strings(rewritten.as_deref().unwrap_or(sql))?;
    Ok(encoded.or(rewritten))
}
