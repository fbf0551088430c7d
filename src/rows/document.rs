//! JSON held in a value: compacted and masked token by token, so that digits stay untouched.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::mask::{LOOKAHEAD, Masker};
use super::{clip, push_json_string};

/// A deeper document is given as a string, since parsers refuse deep nesting.
const MAX_DEPTH: usize = 64;

/// The part of a valid document that can matter to a value of `max_bytes`.
pub(super) struct Document<'a> {
    text: &'a str,
    /// Whether the document goes on past `text`.
    partial: bool,
    max_bytes: usize,
}

/// What [`Document::rewrite`] changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// Drops white space, and masks strings and numbers.
    Compact,
    /// Masks strings and numbers.
    InPlace,
    /// Masks only the strings that have escapes, which a search of the raw text cannot read.
    EscapedStrings,
}

/// What [`Document::rewrite`] did, and found on the way.
#[derive(Default)]
pub(super) struct Rewritten {
    pub masked: bool,
    pub cut: bool,
    pub too_deep: bool,
}

impl<'a> Document<'a> {
    /// Checks the syntax of the part within [`Self::reach`], and gives `None` if that is not JSON.
    pub fn new(text: &'a str, max_bytes: usize) -> Option<Self> {
        let (text, partial) = clip(text, Self::max_bytes_read(max_bytes));
        // Half a number would count as a syntax error, not as an early end.
        let checked = if partial {
            text.trim_end_matches(['-', '+', '.', 'e', 'E'])
        } else {
            text
        };
        match serde_json::from_str::<IgnoredAny>(checked) {
            Err(error) if !(partial && error.is_eof()) => None,
            _ => Some(Self {
                text,
                partial,
                max_bytes,
            }),
        }
    }

    /// The most source bytes that are read. From the last token on, that is enough for `max_bytes` and the
    /// masker's lookahead even if every character is a six-byte escape.
    pub fn max_bytes_read(max_bytes: usize) -> usize {
        let longest_string = max_bytes.saturating_add(2 * LOOKAHEAD).saturating_mul(6);
        Self::last_token_offset(max_bytes).saturating_add(longest_string)
    }

    /// Replaces the contents of `out` with at most `max_bytes` of the document.
    pub fn rewrite(&self, pass: Pass, masker: Option<&Masker>, out: &mut String) -> Rewritten {
        out.clear();
        let mut result = Rewritten::default();
        let mut at = 0;
        let mut depth = 0;
        while at < self.text.len() && !result.cut {
            if at > Self::last_token_offset(self.max_bytes) {
                result.cut = true;
                break;
            }
            let token = first_token(&self.text[at..]);
            at += token.len();
            let mut replacement = None;
            match (token.as_bytes()[0], masker) {
                (b' ' | b'\t' | b'\n' | b'\r', _) if pass == Pass::Compact => continue,
                (b'[' | b'{', _) => depth += 1,
                (b']' | b'}', _) => depth -= 1,
                (b'"', Some(masker)) if pass != Pass::EscapedStrings || token.contains('\\') => {
                    let room = self.max_bytes.saturating_sub(out.len());
                    if let (Cow::Owned(masked), cut) = masker.mask_plain(&unescape(token), room) {
                        replacement = Some(masked);
                        result.cut = cut;
                    }
                }
                (b'-' | b'0'..=b'9', Some(masker))
                    if pass != Pass::EscapedStrings && !token.contains(['e', 'E']) =>
                {
                    replacement = masker.mask_number(token);
                }
                _ => {}
            }
            match replacement {
                Some(masked) => {
                    push_json_string(out, &masked);
                    if result.cut {
                        // The string was cut short, so it has no closing quote.
                        out.pop();
                    }
                    result.masked = true;
                }
                None => out.push_str(token),
            }
            result.too_deep |= depth > MAX_DEPTH;
            result.cut |= out.len() > self.max_bytes;
        }
        result.cut |= self.partial;
        out.truncate(out.floor_char_boundary(self.max_bytes));
        result
    }

    /// The offset past which no token is begun. It leaves room for a document that is mostly indentation.
    fn last_token_offset(max_bytes: usize) -> usize {
        max_bytes.saturating_mul(4).saturating_add(LOOKAHEAD)
    }
}

/// A string, a number or one character from the start of `text`, which is not empty.
fn first_token(text: &str) -> &str {
    let bytes = text.as_bytes();
    let mut end = 1;
    match bytes[0] {
        b'"' => {
            while let Some(&byte) = bytes.get(end) {
                end += if byte == b'\\' { 2 } else { 1 };
                if byte == b'"' {
                    break;
                }
            }
        }
        b'-' | b'0'..=b'9' => {
            while let Some(b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-') = bytes.get(end) {
                end += 1;
            }
        }
        _ => {}
    }
    &text[..text.ceil_char_boundary(end)]
}

/// The text of a string token. Unlike a parser it takes one that stops short or holds half a surrogate pair.
fn unescape(token: &str) -> Cow<'_, str> {
    let inside = &token[1..];
    let inside = inside.strip_suffix('"').unwrap_or(inside);
    if !inside.contains('\\') {
        return Cow::Borrowed(inside);
    }
    let mut units = Vec::with_capacity(inside.len());
    let mut source = inside.encode_utf16();
    while let Some(unit) = source.next() {
        if unit != u16::from(b'\\') {
            units.push(unit);
            continue;
        }
        units.push(match source.next().map(|letter| letter as u8) {
            Some(b'n') => 0x0a,
            Some(b'r') => 0x0d,
            Some(b't') => 0x09,
            Some(b'b') => 0x08,
            Some(b'f') => 0x0c,
            Some(b'u') => source
                .by_ref()
                .take(4)
                .filter_map(|digit| char::from(digit as u8).to_digit(16))
                .fold(0, |unit, digit| (unit << 4) | digit as u16),
            Some(itself) => u16::from(itself),
            None => break,
        });
    }
    Cow::Owned(String::from_utf16_lossy(&units))
}
