//! `LIKE` and `GLOB` for a source with an `encoding`. SQLite's own take most bytes that are not UTF-8 for one letter.

use std::ffi::CString;

use rusqlite::functions::Context;
use rusqlite::types::Value;
use rusqlite::{Result, ffi};

use super::failure;
use super::regexp::as_text;

pub const FUNCTIONS: [(&str, Matcher); 3] = [
    ("like", Matcher::Like),
    ("like", Matcher::LikeWithEscape),
    ("glob", Matcher::Glob),
];

/// Which operator a function stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Matcher {
    Like,
    /// Its third argument is the `ESCAPE` character.
    LikeWithEscape,
    Glob,
}

impl Matcher {
    pub fn arguments(self) -> i32 {
        if self == Self::LikeWithEscape { 3 } else { 2 }
    }
}

#[expect(unsafe_code, reason = "rusqlite does not wrap SQLite's matchers")]
pub fn evaluate(call: &Context<'_>, matcher: Matcher) -> Result<Value> {
    let mut escape = 0;
    if matcher == Matcher::LikeWithEscape {
        let Some(text) = as_text(call.get_raw(2)) else {
            return Ok(Value::Null);
        };
        let letter: char = text
            .parse()
            .map_err(|_| failure("ESCAPE expression must be a single character".to_owned()))?;
        escape = letter.into();
    }
    let Some(pattern) = read_argument(call, 0) else {
        return Ok(Value::Null);
    };
    let Some(text) = read_argument(call, 1) else {
        return Ok(Value::Null);
    };
    // SAFETY: both end with a NUL, and are only read.
    let difference = unsafe {
        if matcher == Matcher::Glob {
            ffi::sqlite3_strglob(pattern.as_ptr(), text.as_ptr())
        } else {
            ffi::sqlite3_strlike(pattern.as_ptr(), text.as_ptr(), escape)
        }
    };
    Ok(Value::Integer((difference == 0).into()))
}

/// Reads an argument as UTF-8, up to any NUL, where SQLite stops too.
fn read_argument(call: &Context<'_>, index: usize) -> Option<CString> {
    let text = as_text(call.get_raw(index))?;
    let before_nul = text.split('\0').next()?;
    CString::new(before_nul).ok()
}
