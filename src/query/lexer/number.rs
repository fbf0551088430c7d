//! Numbers. A keyword may follow one with no space (`1DELETE`), so where it ends matters.

use super::{Flaw, Kind, Scan, continues_word, span, word_length};
use crate::query::Dialect::{self, MySql, Oracle, Postgres, TSql};

pub fn scan(dialect: Dialect, text: &str) -> Scan {
    let joined = |at: usize| text[at..].starts_with(|c| continues_word(dialect, c));
    let alone = |end: usize| {
        if joined(end) {
            Err(Flaw::JoinedNumber)
        } else {
            Ok((Kind::Number, end))
        }
    };
    let separator = |c: char| c == '_' && dialect == Postgres;
    let digits = |at: usize| at + span(&text[at..], |c| c.is_ascii_digit() || separator(c));

    if text.starts_with("0x") || text.starts_with("0X") {
        let end = 2 + span(&text[2..], |c| c.is_ascii_hexdigit() || separator(c));
        return if dialect == MySql && joined(end) {
            Ok((Kind::Word, word_length(dialect, text)))
        } else {
            alone(end)
        };
    }
    let whole = digits(0);
    let mut end = if text[whole..].starts_with('.') {
        digits(whole + 1)
    } else {
        whole
    };
    if text[end..].starts_with(['e', 'E']) {
        let sign = end + 1 + usize::from(text[end + 1..].starts_with(['+', '-']));
        match dialect {
            _ if text[sign..].starts_with(|c: char| c.is_ascii_digit()) => end = digits(sign),
            // `1e` is a whole float here.
            TSql => return alone(sign),
            // MySQL drops `1.e` from the text, which would hide `f 1.e(` as a call.
            MySql if end > whole => return Err(Flaw::JoinedNumber),
            _ => {}
        }
    }
    match dialect {
        MySql if end == whole && joined(end) => Ok((Kind::Word, word_length(dialect, text))),
        Oracle if text[end..].starts_with(['f', 'F', 'd', 'D']) => alone(end + 1),
        // Before version 16 the underscore starts a name.
        Postgres if text[..end].contains('_') => alone(end),
        _ => Ok((Kind::Number, end)),
    }
}
