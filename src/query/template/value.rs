//! A custom tool's parameters, and the values that each type takes.

use crate::error::{Error, Result};

const MAX_NAME_CHARS: usize = 64;
/// The longest name on any engine.
const MAX_IDENTIFIER_BYTES: usize = 128;
/// Up to here a float holds every integer.
const MAX_EXACT_FLOAT: f64 = (1_u64 << 53) as f64;

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub description: String,
    pub kind: InputType,
    pub required: bool,
    pub default: Option<String>,
}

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
            InputType::Integer => (integer(trimmed), "must be a whole number that fits 64 bits"),
            InputType::Number => (number(trimmed), "must be a finite number, such as 12.5"),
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

/// Some clients write every JSON number as a float.
fn integer(text: &str) -> Option<String> {
    let whole = text
        .split_once('.')
        .filter(|(_, zeros)| zeros.bytes().all(|byte| byte == b'0'));
    let scaled = || {
        let float: f64 = text.parse().ok().filter(|_| text.contains(['e', 'E']))?;
        (float.fract() == 0.0 && float.abs() < MAX_EXACT_FLOAT).then_some(float as i64)
    };
    whole
        .map_or(text, |(digits, _)| digits)
        .parse()
        .ok()
        .or_else(scaled)
        .map(|integer: i64| integer.to_string())
}

/// A plain decimal keeps every digit.
fn number(text: &str) -> Option<String> {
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

fn is_date(text: &str) -> bool {
    let mut parts = text.splitn(3, '-');
    let mut part = |length| {
        parts
            .next()
            .filter(|part| part.len() == length && is_digits(part))?
            .parse()
            .ok()
    };
    let (Some(year @ 1_u32..), Some(month @ 1..=12), Some(day)) = (part(4), part(2), part(2))
    else {
        return false;
    };
    let days = match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    };
    (1..=days).contains(&day)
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
