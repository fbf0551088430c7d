//! The tokens that can hide anything inside them: strings, quoted names and comments.

use super::{Flaw, Kind, Scan, continues_word, is_space, span};
use crate::query::Dialect::{self, Firebird, MySql, Oracle, Postgres, Sqlite, TSql};

/// The length of the comment that starts `text`, if one does.
pub fn comment(dialect: Dialect, text: &str) -> Result<Option<usize>, Flaw> {
    match (text.as_bytes(), dialect) {
        ([b'/', b'*', b'!', ..] | [b'/', b'*', b'M' | b'm', b'!', ..], MySql) => {
            Err(Flaw::ExecutableComment)
        }
        ([b'/', b'*', ..], _) => {
            block_comment(text.as_bytes(), matches!(dialect, Postgres | TSql)).map(Some)
        }
        ([b'-', b'-', next, ..], MySql) if *next != b' ' && !next.is_ascii_control() => Ok(None),
        ([b'-', b'-', ..], _) | ([b'#', ..], MySql) => line_comment(dialect, text).map(Some),
        _ => Ok(None),
    }
}

/// A string or name that starts with its opening quote.
pub fn plain(dialect: Dialect, text: &str) -> Scan {
    let name = |end: Option<usize>| end.map(|end| (Kind::QuotedName, end)).ok_or(Flaw::OpenName);
    match (text.as_bytes()[0], dialect) {
        (b'\'', _) | (b'"', MySql) => string(dialect, text, 0, dialect == MySql),
        (b'[', Sqlite) => name(text.find(']').map(|at| at + 1)),
        (b'[', _) => name(closing(text, 0, b']', false)),
        (quote, _) => name(closing(text, 0, quote, false)),
    }
}

/// A string or name behind a prefix such as `N` or `E`, if the word that ends at `word_end` is one.
pub fn prefixed(dialect: Dialect, text: &str, word_end: usize) -> Option<Scan> {
    let (word, after) = text.split_at(word_end);
    let is = |prefix: &str| word.eq_ignore_ascii_case(prefix);
    Some(match (after.as_bytes(), dialect) {
        ([b'&', b'\'', ..], Postgres) if is("u") => string(dialect, text, 2, false),
        ([b'&', b'"', ..], Postgres) if is("u") => unicode_name(text),
        ([b'\'', ..], Postgres) if is("e") => string(dialect, text, 1, true),
        ([b'\'', ..], Oracle | Firebird) if is("q") || (dialect == Oracle && is("nq")) => {
            q_string(text, word_end)
        }
        ([b'\'', ..], _) if has_prefix(dialect, word) => string(dialect, text, 1, dialect == MySql),
        _ => return None,
    })
}

/// PostgreSQL's `$tag$...$tag$`, or a lone `$`.
pub fn dollar(text: &str) -> Scan {
    let tag_end = 1 + span(&text[1..], |c| c != '$' && continues_word(Postgres, c));
    if !text[tag_end..].starts_with('$') {
        return Ok((Kind::Symbol, 1));
    }
    let (tag, body) = text.split_at(tag_end + 1);
    body.find(tag)
        .map(|at| (Kind::String, at + 2 * tag.len()))
        .ok_or(Flaw::OpenString)
}

fn has_prefix(dialect: Dialect, word: &str) -> bool {
    match word {
        "n" | "N" => !matches!(dialect, Sqlite | Firebird),
        "x" | "X" => !matches!(dialect, TSql | Oracle),
        "b" | "B" => matches!(dialect, Postgres | MySql),
        _ => false,
    }
}

fn line_comment(dialect: Dialect, text: &str) -> Result<usize, Flaw> {
    let end = span(text, |c| c != '\n' && (c != '\r' || dialect != Postgres));
    let in_doubt =
        matches!(dialect, TSql | Oracle | Firebird) && text[..end].trim_end().contains('\r');
    if in_doubt {
        Err(Flaw::LoneReturn)
    } else {
        Ok(end)
    }
}

fn block_comment(text: &[u8], nests: bool) -> Result<usize, Flaw> {
    let (mut at, mut depth) = (2, 1_usize);
    while depth > 0 {
        match text.get(at..at + 2).ok_or(Flaw::OpenComment)? {
            b"*/" => (at, depth) = (at + 2, depth - 1),
            b"/*" if nests => (at, depth) = (at + 2, depth + 1),
            _ => at += 1,
        }
    }
    Ok(at)
}

/// The offset just past the quote that closes the one at `open`. A doubled quote closes nothing.
fn closing(text: &str, open: usize, quote: u8, backslash_escapes: bool) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = open + 1;
    loop {
        match *bytes.get(at)? {
            b'\\' if backslash_escapes => at += 2,
            byte if byte != quote => at += 1,
            _ if bytes.get(at + 1) == Some(&quote) => at += 2,
            _ => return Some(at + 1),
        }
    }
}

fn string(dialect: Dialect, text: &str, mut open: usize, backslash_escapes: bool) -> Scan {
    loop {
        let end = closing(text, open, text.as_bytes()[open], backslash_escapes)
            .ok_or(Flaw::OpenString)?;
        match (dialect == Postgres)
            .then(|| continuation(&text[end..]))
            .flatten()
        {
            Some(gap) => open = end + gap,
            None => return Ok((Kind::String, end)),
        }
    }
}

/// PostgreSQL joins a string to one on a later line, and reads both by the first one's escape rules.
fn continuation(text: &str) -> Option<usize> {
    let mut at = 0;
    loop {
        at += span(&text[at..], |c| is_space(Postgres, c));
        if !text[at..].starts_with("--") {
            return (text[at..].starts_with('\'') && text[..at].contains(['\n', '\r']))
                .then_some(at);
        }
        at += line_comment(Postgres, &text[at..]).ok()?;
    }
}

fn q_string(text: &str, open: usize) -> Scan {
    let mut body = text[open + 1..].chars();
    let close = match body.next().ok_or(Flaw::OpenString)? {
        '[' => ']',
        '(' => ')',
        '{' => '}',
        '<' => '>',
        // Engines differ on these as delimiters.
        other if other == '\'' || other.is_whitespace() => return Err(Flaw::Character),
        other => other,
    };
    while let Some(c) = body.next() {
        if c == close && body.as_str().starts_with('\'') {
            return Ok((Kind::String, text.len() - body.as_str().len() + 1));
        }
    }
    Err(Flaw::OpenString)
}

/// `U&"..."`. The token takes in any `UESCAPE '!'` clause, since that decides which name it is.
fn unicode_name(text: &str) -> Scan {
    const CLAUSE: &str = "uescape";
    let end = closing(text, 2, b'"', false).ok_or(Flaw::OpenName)?;
    let keyword = skip_blanks(text, end)?;
    let keyword_end = keyword + super::word_length(Postgres, &text[keyword..]);
    if !text[keyword..keyword_end].eq_ignore_ascii_case(CLAUSE) {
        return Ok((Kind::QuotedName, end));
    }
    let open = skip_blanks(text, keyword_end)?;
    if text[open..].starts_with('\'') && string(Postgres, text, open, false)?.1 == open + 3 {
        Ok((Kind::QuotedName, open + 3))
    } else {
        Err(Flaw::UnicodeEscape)
    }
}

fn skip_blanks(text: &str, mut at: usize) -> Result<usize, Flaw> {
    loop {
        at += span(&text[at..], |c| is_space(Postgres, c));
        match comment(Postgres, &text[at..])? {
            Some(length) => at += length,
            None => return Ok(at),
        }
    }
}
