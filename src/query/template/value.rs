//! A custom tool's parameters, and the values that each type takes.

use chrono::NaiveDate;

use crate::error::{Error, Result};

const MAX_NAME_CHARS: usize = 64;
/// The longest name on any engine.
const MAX_IDENTIFIER_BYTES: usize = 128;
/// Up to here a float holds every integer.
const MAX_EXACT_FLOAT: f64 = (1_u64 << 53) as f64;

/// One parameter that a custom tool declares.
#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub description: String,
    pub kind: InputType,
    pub required: bool,
    pub default: Option<String>,
}

/// The declared type of an [`Input`], which decides what text it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputType {
    String,
    Integer,
    Number,
    Date,
    Identifier,
}

impl Input {
    pub fn is_name(name: &str) -> bool {
        name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().count() <= MAX_NAME_CHARS
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'))
    }

    /// The value in its plain form, or else the default. Empty if there is neither and none is needed.
    pub fn check(&self, given: Option<&str>) -> Result<String> {
        let given = given.filter(|text| self.kind == InputType::String || !text.trim().is_empty());
        match given.or(self.default.as_deref()).unwrap_or_default() {
            "" if !self.required => Ok(String::new()),
            text => self.convert(self.kind, text),
        }
    }

    pub(super) fn convert(&self, kind: InputType, text: &str) -> Result<String> {
        if text.is_empty() {
            return Err(Error::invalid(format!(
                "Missing required parameter: {}",
                self.name
            )));
        }
        let trimmed = text.trim();
        let (value, rule) = match kind {
            InputType::String => (
                (!text.contains('\0')).then(|| text.into()),
                "must hold no NUL character",
            ),
            InputType::Integer => (
                normalize_integer(trimmed),
                "must be a whole number that fits 64 bits",
            ),
            InputType::Number => (
                normalize_number(trimmed),
                "must be a finite number, such as 12.5",
            ),
            InputType::Date => (
                is_date(trimmed).then(|| trimmed.into()),
                "must be a real date, as YYYY-MM-DD",
            ),
            InputType::Identifier => (
                is_identifier(trimmed).then(|| trimmed.into()),
                "must be one name of up to 128 ASCII letters, digits and _",
            ),
        };
        value.ok_or_else(|| self.invalid(rule))
    }

    pub fn invalid(&self, rule: &str) -> Error {
        Error::invalid(format!("Invalid parameter \"{}\": {rule}", self.name))
    }
}

/// Takes `7.0` and `1e3` too, since some clients write every JSON number as a float.
fn normalize_integer(text: &str) -> Option<String> {
    let digits = match text.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|byte| byte == b'0') => whole,
        _ => text,
    };
    let integer = digits.parse().ok().or_else(|| parse_with_exponent(text))?;
    Some(integer.to_string())
}

/// Reads a text such as `1e3`, if it is exactly an integer.
fn parse_with_exponent(text: &str) -> Option<i64> {
    let float: f64 = text.parse().ok()?;
    let is_exact = float.fract() == 0.0 && float.abs() < MAX_EXACT_FLOAT;
    (is_exact && text.contains(['e', 'E'])).then_some(float as i64)
}

/// A plain decimal keeps every digit.
fn normalize_number(text: &str) -> Option<String> {
    let float = text.parse().ok().filter(|float: &f64| float.is_finite())?;
    let digits = text.strip_prefix('-').unwrap_or(text);
    let is_padded = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let is_plain = digits.split('.').all(is_digits) && !is_padded;
    Some(if is_plain {
        text.to_owned()
    } else {
        float.to_string()
    })
}

/// Takes only `YYYY-MM-DD` with every digit, from the year 1 on, which all engines read alike.
fn is_date(text: &str) -> bool {
    let mut parts = text.splitn(3, '-');
    let mut take_number = |length| -> Option<u16> {
        let digits = parts
            .next()
            .filter(|part| part.len() == length && is_digits(part))?;
        digits.parse().ok()
    };
    let (Some(year @ 1..), Some(month), Some(day)) =
        (take_number(4), take_number(2), take_number(2))
    else {
        return false;
    };
    NaiveDate::from_ymd_opt(year.into(), month.into(), day.into()).is_some()
}

fn is_identifier(text: &str) -> bool {
    (1..=MAX_IDENTIFIER_BYTES).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
