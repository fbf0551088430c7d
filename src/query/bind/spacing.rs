//! Oracle's client library searches the text for placeholders of its own, and loses track of quotes and comments in
//! a few places. A space there keeps it right, and means nothing to the server.

use crate::query::lexer::{Kind, Token};

/// Whether a space must come before `token`, where `before` is the token or comment before it.
pub fn oracle_needs_space(before: Token, token: Token) -> bool {
    let could_hide_text =
        before.end() == token.start && token.text.starts_with(['\'', '"', '`', '-', '/', '#']);
    // It skips the character after a placeholder, and takes a minus right after a line comment for another.
    (could_hide_text && before.kind == Kind::Parameter)
        || (before.text.starts_with("--") && token.is("-"))
}
