//! `x REGEXP pattern`, which SQLite turns into `regexp(pattern, x)`.
//!
//! regex-lite knows the case and the class of ASCII letters only. Where that could change an answer, the
//! statement fails and says what to write.

use std::borrow::Cow;
use std::ffi::CStr;

use regex_lite::{Regex, RegexBuilder};
use rusqlite::functions::Context;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Result, ffi};

use super::budget::{Budget, Reservation};
use super::{encoding, failure};

/// Bounds the parser's memory, which the size limits do not cover.
const MAX_PATTERN_BYTES: usize = 4096;

/// regex-lite does not tell how large a compiled pattern is, so these limits are tried in turn.
const SIZE_LIMITS: [usize; 4] = [4 << 10, 16 << 10, 64 << 10, 256 << 10];

/// With this at its start, a pattern asks for ASCII's rules. regex-lite accepts the flag and ignores it.
const ASCII_FLAG: &str = "(?-u)";

const LETTER_CLASSES: [&str; 8] = [
    "alnum:]", "alpha:]", "graph:]", "lower:]", "print:]", "upper:]", "word:]", "punct:]",
];

pub fn evaluate(call: &Context<'_>, budget: &Budget) -> Result<Value> {
    // SQLite keeps the compiled pattern for as long as the argument is constant.
    let pattern = match call.get_aux::<Pattern>(0)? {
        Some(pattern) => pattern,
        None => match as_text(call.get_raw(0)) {
            Some(source) => call.set_aux(0, Pattern::compile(&source, budget)?)?,
            None => return Ok(Value::Null),
        },
    };
    match as_text(call.get_raw(1)) {
        Some(text) => Ok(Value::Integer(pattern.is_match(&text)?.into())),
        None => Ok(Value::Null),
    }
}

/// A compiled pattern, with its share of the memory budget.
struct Pattern {
    regex: Regex,
    needs_ascii_letters: bool,
    _memory: Reservation,
}

impl Pattern {
    fn compile(source: &str, budget: &Budget) -> Result<Self> {
        if source.len() > MAX_PATTERN_BYTES {
            return Err(failure(format!(
                "the REGEXP pattern is longer than {MAX_PATTERN_BYTES} bytes"
            )));
        }
        let (regex, size) = build(source)?;
        let uses = if source.starts_with(ASCII_FLAG) {
            Features::default()
        } else {
            Features::find(source)
        };
        if uses.ignores_case && uses.other_letters {
            return Err(failure(
                "(?i) in REGEXP ignores the case of A to Z only; leave it out and write both cases of each \
                 letter, as in [şŞ][uU]"
                    .to_owned(),
            ));
        }
        // Matching takes a table as large as the compiled pattern for each group, and some working space.
        let mut memory = Reservation::new(budget);
        memory.grow_to(size.saturating_mul(regex.captures_len() + 4))?;
        Ok(Self {
            regex,
            needs_ascii_letters: uses.letter_classes,
            _memory: memory,
        })
    }

    fn is_match(&self, text: &str) -> Result<bool> {
        if self.needs_ascii_letters && text.contains(|c: char| !c.is_ascii() && c.is_alphabetic()) {
            return Err(failure(format!(
                "\\w, \\b and classes such as [[:alpha:]] in REGEXP know only the letters A to Z, and a value has \
                 others; list the letters, as in [a-zçş], use \\S and (^|\\s), or start the pattern with \
                 {ASCII_FLAG} to mean A to Z"
            )));
        }
        Ok(self.regex.is_match(text))
    }
}

/// Compiles the pattern, and gives it with a size that it does not exceed.
fn build(source: &str) -> Result<(Regex, usize)> {
    let mut reason = String::new();
    for limit in SIZE_LIMITS {
        match RegexBuilder::new(source).size_limit(limit).build() {
            Ok(regex) => return Ok((regex, limit)),
            Err(error) => reason = error.to_string(),
        }
    }
    Err(failure(format!(
        "the REGEXP pattern is not valid: {reason}"
    )))
}

/// What a pattern uses that depends on the alphabet. In doubt, a feature counts as used.
#[derive(Default)]
struct Features {
    ignores_case: bool,
    /// It names a letter beyond ASCII that has another case.
    other_letters: bool,
    letter_classes: bool,
}

impl Features {
    fn find(source: &str) -> Self {
        let mut uses = Self::default();
        let mut chars = source.chars();
        while let Some(c) = chars.next() {
            let rest = chars.as_str();
            match c {
                '\\' => match chars.next() {
                    Some('w' | 'W' | 'b' | 'B' | '<' | '>') => uses.letter_classes = true,
                    // `\x00` to `\x7f` are ASCII.
                    Some('x')
                        if chars
                            .as_str()
                            .starts_with(|digit| matches!(digit, '0'..='7')) => {}
                    Some('x' | 'u' | 'U') => uses.other_letters = true,
                    _ => {}
                },
                '(' => {
                    // Flags after a `-` are switched off.
                    let flags = rest.strip_prefix('?').unwrap_or_default();
                    uses.ignores_case |= flags
                        .bytes()
                        .take_while(u8::is_ascii_alphabetic)
                        .any(|flag| flag == b'i');
                }
                '[' => {
                    let class = rest
                        .strip_prefix(':')
                        .unwrap_or_default()
                        .trim_start_matches('^');
                    uses.letter_classes |=
                        LETTER_CLASSES.iter().any(|name| class.starts_with(name));
                }
                _ => uses.other_letters |= !c.is_ascii() && (c.is_lowercase() || c.is_uppercase()),
            }
        }
        uses
    }
}

/// What `CAST(value AS TEXT)` gives, with U+FFFD for bytes that are not UTF-8.
pub fn as_text(value: ValueRef<'_>) -> Option<Cow<'_, str>> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Some(integer.to_string().into()),
        ValueRef::Real(real) => Some(real_as_text(real).into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(encoding::current().decode(bytes).0),
    }
}

#[expect(
    unsafe_code,
    reason = "rusqlite cannot read a real as text, and Rust would spell it differently"
)]
fn real_as_text(real: f64) -> String {
    let mut buffer = [0_u8; 32];
    // SAFETY: the call writes at most the given length, and the format takes exactly one double.
    unsafe {
        ffi::sqlite3_snprintf(
            buffer.len() as i32,
            buffer.as_mut_ptr().cast(),
            c"%!.17g".as_ptr(),
            real,
        )
    };
    CStr::from_bytes_until_nul(&buffer)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_fails, database, rows};

    #[test]
    fn matches_anywhere_in_any_kind_of_value() {
        let db = database("");
        for (calls, expected) in [
            (
                r"'pump 12' REGEXP 'p \d+$', 'pump' REGEXP '^u', regexp('^p', 'pump')",
                "1 0 1",
            ),
            (
                "'Pump' REGEXP 'pump', 'Pump' REGEXP '(?i)pump', 'a' NOT REGEXP 'b'",
                "0 1 1",
            ),
            (
                "NULL REGEXP 'a', 'a' REGEXP NULL, '' REGEXP ''",
                "NULL NULL 1",
            ),
            (
                r"-12 REGEXP '^-12$', 2.0 REGEXP '^2\.0$', 123 REGEXP 2",
                "1 1 1",
            ),
            (
                "CAST(x'61ff62' AS TEXT) REGEXP '^a.b$', x'610062' REGEXP 'b$', 'ş' REGEXP '^.$'",
                "1 1 1",
            ),
        ] {
            assert_eq!(rows(&db, &format!("SELECT {calls}")), expected, "{calls}");
        }
        assert_eq!(
            rows(
                &db,
                "SELECT 'b' REGEXP column1 FROM (VALUES ('a'), ('b'), (NULL))"
            ),
            "0, 1, NULL"
        );
    }

    #[test]
    fn a_real_is_spelled_as_sqlite_spells_it() {
        let db = database("");
        for real in [
            0.1,
            0.1 + 0.2,
            49.47,
            -1e20,
            1.5e-7,
            1e15,
            f64::MIN,
            f64::INFINITY,
        ] {
            let expected: String = db
                .query_row("SELECT CAST(? AS TEXT)", [real], |row| row.get(0))
                .unwrap();
            assert_eq!(super::real_as_text(real), expected);
        }
    }

    #[test]
    fn a_bad_or_huge_pattern_is_an_error() {
        let db = database("");
        for (pattern, part) in [
            ("'(a'", "the REGEXP pattern is not valid: found open group"),
            ("'(?=a)'", "look-around is not supported"),
            ("'(a{1000}){1000}'", "size limit"),
            ("printf('%.*c', 5000, 'a')", "longer than 4096 bytes"),
            (
                "replace(printf('%.*c', 1000, 'a'), 'a', '(a)')",
                "need more than 4 MiB",
            ),
        ] {
            assert_fails(&db, &format!("SELECT 'a' REGEXP {pattern}"), part);
        }
    }

    #[test]
    fn letters_beyond_ascii_give_the_right_answer_or_an_error() {
        let db = database("");
        for pattern in ["(?i)ş", "(?si:[а-я])", r"(?i)\x{15f}", r"(?i)\xe7"] {
            assert_fails(
                &db,
                &format!("SELECT 'Şu' REGEXP '{pattern}'"),
                "as in [şŞ][uU]",
            );
        }
        for pattern in [r"^\w+$", r"\bu", "^[[:alpha:]]+$", "[[:^upper:]]"] {
            assert_fails(
                &db,
                &format!("SELECT 'şu' REGEXP '{pattern}'"),
                "know only the letters A to Z",
            );
        }
        for pattern in [
            "[şŞ][uU]",
            "^[a-zçş]+ ",
            r"(^|\s)\S+",
            r"(?-u)\bu",
            "(?i)U 5°",
            r"\\w|u",
            "(?-i)ş",
        ] {
            assert_eq!(
                rows(&db, &format!("SELECT 'şu 5°' REGEXP '{pattern}'")),
                "1",
                "{pattern}"
            );
        }
        assert_eq!(rows(&db, r"SELECT 'at 5°C' REGEXP '\bC'"), "1");
    }
}
