//! Numbers. A keyword may follow one with no space (`1DELETE`), so where it ends matters.

use super::{Flaw, Kind, Scan, continues_word, run_length, word_length};
use crate::query::Dialect::{self, MySql, Oracle, Postgres, TSql};

pub fn scan(dialect: Dialect, text: &str) -> Scan {
    let is_joined = |at: usize| text[at..].starts_with(|c| continues_word(dialect, c));
    let end_alone = |end: usize| {
        if is_joined(end) {
            Err(Flaw::JoinedNumber)
        } else {
            Ok((Kind::Number, end))
        }
    };
    let is_separator = |c: char| c == '_' && dialect == Postgres;
    let digits_end =
        |at: usize| at + run_length(&text[at..], |c| c.is_ascii_digit() || is_separator(c));

    if text.starts_with("0x") || (text.starts_with("0X") && dialect != MySql) {
        let end = 2 + run_length(&text[2..], |c| c.is_ascii_hexdigit() || is_separator(c));
        return if dialect == MySql && is_joined(end) {
            Ok((Kind::Word, word_length(dialect, text)))
        } else {
            end_alone(end)
        };
    }
    let whole = digits_end(0);
    let mut end = if text[whole..].starts_with('.') {
        digits_end(whole + 1)
    } else {
        whole
    };
    if text[end..].starts_with(['e', 'E']) {
        let has_sign = text[end + 1..].starts_with(['+', '-']);
        let exponent = end + 1 + usize::from(has_sign);
        match dialect {
            _ if text[exponent..].starts_with(|c: char| c.is_ascii_digit()) => {
                end = digits_end(exponent)
            }
            // `1e` is a whole float here.
            TSql => return end_alone(exponent),
            // MySQL drops `1.e` from the text, which would hide `f 1.e(` as a call.
            MySql if end > whole => return Err(Flaw::JoinedNumber),
            _ => {}
        }
    }
    match dialect {
        MySql if end == whole && is_joined(end) => Ok((Kind::Word, word_length(dialect, text))),
        Oracle if text[end..].starts_with(['f', 'F', 'd', 'D']) => end_alone(end + 1),
        // Before version 16 the underscore starts a name.
        Postgres if text[..end].contains('_') => end_alone(end),
        _ => Ok((Kind::Number, end)),
    }
}
