//! `LIKE` and `GLOB` for a source with an `encoding`. SQLite's own take most bytes that are not UTF-8 for one letter.

use std::ffi::CString;

use rusqlite::functions::Context;
use rusqlite::types::Value;
use rusqlite::{Result, ffi};

use super::failure;
use super::regexp::as_text;

/// Each name with its number of arguments. The third is the `ESCAPE`.
pub const FUNCTIONS: [(&str, i32); 3] = [("like", 2), ("like", 3), ("glob", 2)];

#[expect(unsafe_code, reason = "rusqlite does not wrap SQLite's matchers")]
pub fn evaluate(call: &Context<'_>, is_glob: bool) -> Result<Value> {
    let mut escape = 0;
    if call.len() == 3 {
        let Some(text) = as_text(call.get_raw(2)) else {
            return Ok(Value::Null);
        };
        let letter: char = text
            .parse()
            .map_err(|_| failure("ESCAPE expression must be a single character".to_owned()))?;
        escape = letter.into();
    }
    let (Some(pattern), Some(text)) = (argument(call, 0), argument(call, 1)) else {
        return Ok(Value::Null);
    };
    // SAFETY: both end with a NUL, and are only read.
    let difference = unsafe {
        if is_glob {
            ffi::sqlite3_strglob(pattern.as_ptr(), text.as_ptr())
        } else {
            ffi::sqlite3_strlike(pattern.as_ptr(), text.as_ptr(), escape)
        }
    };
    Ok(Value::Integer((difference == 0).into()))
}

/// As UTF-8, up to any NUL, where SQLite stops too.
fn argument(call: &Context<'_>, index: usize) -> Option<CString> {
    CString::new(as_text(call.get_raw(index))?.split('\0').next()?).ok()
}
