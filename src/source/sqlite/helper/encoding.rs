//! The source's `encoding`. SQLite keeps whatever bytes a program gave it as text, and takes them for UTF-8.

use std::borrow::Cow;
use std::cell::Cell;

use data_encoding::HEXLOWER;

use crate::encoding::Encoding;
use crate::error::Result;
use crate::query::{Dialect, Lexer, TokenKind};

thread_local! {
    static CURRENT: Cell<Encoding> = const { Cell::new(Encoding::UTF_8) };
}

pub fn set(name: &str) {
    CURRENT.set(Encoding::for_label(name).unwrap_or(Encoding::UTF_8));
}

pub fn current() -> Encoding {
    CURRENT.get()
}

pub fn is_utf8() -> bool {
    current() == Encoding::UTF_8
}

/// Decodes the schema's own text. UTF-8 is tried first, since the tool that made the tables has often used it.
pub fn decode_name(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| current().decode(bytes).0, Cow::Borrowed)
}

/// Writes each string that is not ASCII as its stored bytes. `None` if there is no such string.
pub fn encode_strings(sql: &str) -> Result<Option<String>> {
    if is_utf8() {
        return Ok(None);
    }
    let mut rewritten = String::new();
    let mut copied = 0;
    let mut is_alias = false;
    for token in Lexer::new(Dialect::Sqlite, sql) {
        if token.kind == TokenKind::String && !token.text.is_ascii() && !is_alias {
            let text = token.text[1..token.text.len() - 1].replace("''", "'");
            let hex = HEXLOWER.encode(&current().encode(&text)?);
            // Unlike a CAST, this has no affinity, as the string had none.
            rewritten.extend([&sql[copied..token.start], "(x'", &hex, "' || '')"]);
            copied = token.end();
        }
        is_alias = token.is("as");
    }
    Ok((copied > 0).then(|| rewritten + &sql[copied..]))
}
