//! Bound values as the server takes them: text, in the form that their type reads. It undoes what `values` prints.

use serde_json::value::RawValue;

use super::types::{Scalar, Type, oid};
use crate::query::{Dialect, Lexer, TokenKind, Value};
use crate::rows::push_json_string;

/// A bound value, with what decides the type and the text in which it is sent.
#[derive(Clone, Copy)]
pub struct Parameter<'a> {
    value: &'a Value,
    /// The type that the server is told.
    pub oid: u32,
    /// The type that the server settled on.
    pub kind: Type,
    /// Whether it is an operand of `+`, `-`, `*` or `/`. As a `real` it would make the whole calculation less exact.
    pub is_in_arithmetic: bool,
    is_cast: bool,
}

/// The server infers the type from where the parameter stands.
const INFERRED: u32 = 0;
const ARITHMETIC: &[&str] = &["+", "-", "*", "/"];

/// The types of number literals. Each holds those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NumberType {
    Integer,
    BigInt,
    Numeric,
}

impl NumberType {
    fn oid(self) -> u32 {
        match self {
            Self::Integer => oid::INT4,
            Self::BigInt => oid::INT8,
            Self::Numeric => oid::NUMERIC,
        }
    }

    fn array_oid(self) -> u32 {
        match self {
            Self::Integer => oid::INT4_ARRAY,
            Self::BigInt => oid::INT8_ARRAY,
            Self::Numeric => oid::NUMERIC_ARRAY,
        }
    }
}

impl<'a> Parameter<'a> {
    /// Typed as the same literal in SQL would be.
    pub fn new(value: &'a Value) -> Self {
        let oid = match (value, number_type(value)) {
            (Value::Bool(_), _) => oid::BOOL,
            (Value::List(_), Some(number)) => number.array_oid(),
            (_, Some(number)) => number.oid(),
            (_, None) => INFERRED,
        };
        Self {
            value,
            oid,
            kind: Type::of(Scalar::Text),
            is_in_arithmetic: false,
            is_cast: false,
        }
    }

    pub fn inferred(self) -> Self {
        Self {
            oid: INFERRED,
            ..self
        }
    }

    pub fn typed_text(value: &'a Value) -> Self {
        Self {
            oid: oid::TEXT,
            ..Self::new(value)
        }
    }

    /// Settles on `text` where the server could infer nothing, as in `$1 IS NULL`. False if it had a type.
    pub fn fall_back_to_text(&mut self) -> bool {
        let was_open = self.oid == INFERRED;
        if was_open {
            self.oid = oid::TEXT;
        }
        was_open
    }

    pub fn is_typed_as_literal(&self) -> bool {
        !matches!(self.oid, INFERRED | oid::TEXT)
    }

    /// Whether it is how some `real` is printed, and yet differs from that number.
    pub fn may_be_real(&self) -> bool {
        !self.is_in_arithmetic && is_rounded_real(self.value)
    }

    /// The text to send. `None` is NULL.
    pub fn text(&self) -> Option<String> {
        match self.value {
            Value::Null => None,
            // Under a cast a string is the text of a document, as a literal is.
            Value::Text(text)
                if self.kind.scalar == Scalar::Json && (self.is_cast || is_json_text(text)) =>
            {
                Some(text.clone())
            }
            value => Some(format_input(value, self.kind)),
        }
    }
}

/// Notes what stands beside each parameter in `sql`.
pub fn note_places(sql: &str, parameters: &mut [Parameter<'_>]) {
    if parameters.is_empty() {
        return;
    }
    let mut lexer = Lexer::new(Dialect::Postgres, sql);
    let mut follows_arithmetic = false;
    let mut previous: Option<usize> = None;
    while let Some(token) = lexer.next_code() {
        if token.is_any(&["(", ")"]) {
            continue;
        }
        let is_arithmetic = token.is_any(ARITHMETIC);
        if let Some(parameter) = previous.and_then(|index| parameters.get_mut(index)) {
            parameter.is_in_arithmetic |= is_arithmetic;
            parameter.is_cast |= token.is_any(&["::", "as"]);
        }
        let number = token
            .text
            .strip_prefix('$')
            .filter(|_| token.kind == TokenKind::Positional);
        previous = number.and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
        if let Some(parameter) = previous.and_then(|index| parameters.get_mut(index)) {
            parameter.is_in_arithmetic |= follows_arithmetic;
        }
        follows_arithmetic = is_arithmetic;
    }
}

/// The type of a number, or of the widest in a list of nothing but numbers and NULLs.
fn number_type(value: &Value) -> Option<NumberType> {
    match value {
        Value::Integer(number) if i32::try_from(*number).is_ok() => Some(NumberType::Integer),
        Value::Integer(_) => Some(NumberType::BigInt),
        Value::Number(_) => Some(NumberType::Numeric),
        Value::List(items) => {
            let mut widths = items
                .iter()
                .filter(|item| **item != Value::Null)
                .map(number_type);
            let first = widths.next()??;
            widths.try_fold(first, |widest, width| Some(widest.max(width?)))
        }
        Value::Null | Value::Bool(_) | Value::Text(_) => None,
    }
}

fn is_rounded_real(value: &Value) -> bool {
    let number = match value {
        Value::Integer(number) => *number as f64,
        Value::Number(digits) => digits.parse().unwrap_or_default(),
        Value::List(items) => return items.iter().any(is_rounded_real),
        Value::Null | Value::Bool(_) | Value::Text(_) => return false,
    };
    let real = number as f32;
    f64::from(real) != number && zmij::Buffer::new().format(real).parse() == Ok(number)
}

/// What the input function of `kind` reads as this value.
fn format_input(value: &Value, kind: Type) -> String {
    let is_json = kind.scalar == Scalar::Json && kind.arrays == 0;
    match value {
        Value::Null => "null".to_owned(),
        Value::Bool(flag) => flag.to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Number(digits) => digits.clone(),
        // The text of a whole array is in the server's own form.
        Value::Text(text) if kind.arrays > 0 => text.clone(),
        Value::Text(text) => format_scalar(text, kind.scalar).unwrap_or_else(|| text.clone()),
        Value::List(items) if is_json => {
            format!("[{}]", join(items, b',', &|item| format_input(item, kind)))
        }
        Value::List(items) => {
            let elements = join(items, kind.delimiter, &|item| format_element(item, kind));
            format!("{{{elements}}}")
        }
    }
}

fn format_element(item: &Value, array: Type) -> String {
    // An inner list is another dimension, unless an element can itself be one.
    let has_dimensions = array.arrays <= 1 && array.scalar != Scalar::Json;
    match item {
        Value::Null => "NULL".to_owned(),
        Value::List(_) if has_dimensions => format_input(item, array),
        _ => {
            let text = format_input(item, array.element());
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
    }
}

fn join(items: &[Value], delimiter: u8, format: &dyn Fn(&Value) -> String) -> String {
    let mut text = String::new();
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            text.push(char::from(delimiter));
        }
        text += &format(item);
    }
    text
}

/// Undoes how `values` prints a scalar. `None` if the server reads `text` as it is.
fn format_scalar(text: &str, scalar: Scalar) -> Option<String> {
    match scalar {
        Scalar::Bytea => {
            let digits = text.strip_prefix("0x")?;
            digits
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit())
                .then(|| format!("\\x{digits}"))
        }
        Scalar::Date => format_date(text),
        // In some locales a full stop parts thousands.
        Scalar::Money { point, .. } => {
            let (whole, fraction) = text.split_once('.')?;
            let is_plain = |part: &str| {
                part.bytes()
                    .all(|byte| byte.is_ascii_digit() || byte == b'-')
            };
            (is_plain(whole) && is_plain(fraction))
                .then(|| format!("{whole}{}{fraction}", char::from(point)))
        }
        // An object has become its text on the way here. Any other string is a JSON string.
        Scalar::Json if !(text.starts_with('{') && is_valid_json(text)) => {
            let mut json = String::new();
            push_json_string(&mut json, text);
            Some(json)
        }
        _ => None,
    }
}

/// Text that is meant as a document. A broken object counts, so that the server rejects it instead of storing it.
fn is_json_text(text: &str) -> bool {
    let start = text.trim_start();
    start.starts_with('{') || (start.starts_with(['[', '"']) && is_valid_json(text))
}

fn is_valid_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

/// ISO 8601 counts 1 BC as year 0, and gives a sign to a year outside 0 to 9999.
fn format_date(text: &str) -> Option<String> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (digits, rest) = unsigned
        .split_once('-')
        .filter(|(digits, _)| digits.len() >= 4)?;
    let year: u32 = digits.parse().ok()?;
    if year == 0 || text.starts_with('-') {
        return Some(format!("{:04}-{rest} BC", year.checked_add(1)?));
    }
    Some(unsigned.to_owned())
}
