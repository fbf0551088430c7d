//! The BSON values that a bare JSON string or number can stand for.
//!
//! A field has no declared type, and MongoDB never matches a date with a string. So a query tries each reading.

use std::cmp::Ordering;

use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Binary, Decimal128, RawBson, Uuid};
use serde_json::value::RawValue;

use super::date;

/// The most digits that the fraction of a double has when it is written out.
const EXACT_DIGITS: usize = 1074;

/// One way to take a bare value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// What the JSON says.
    AsWritten,
    Id,
    Date,
    Binary,
    /// A fraction, or an integer past 64 bits, with every digit.
    Decimal,
    /// An integer, or the nearest double.
    Number,
}

impl Reading {
    pub const OTHERS: [Self; 5] = [
        Self::Id,
        Self::Date,
        Self::Binary,
        Self::Decimal,
        Self::Number,
    ];

    /// `None` if this is no string or number, or cannot be read in this way.
    pub fn apply(self, json: &RawValue) -> Option<RawBson> {
        let Some(text) = parse_string(json) else {
            return parse_decimal(json.get())
                .filter(|_| self == Self::Decimal)
                .map(RawBson::Decimal128);
        };
        match self {
            Self::AsWritten => None,
            Self::Id => ObjectId::parse_str(&text).ok().map(RawBson::ObjectId),
            Self::Date => date::parse(&text).map(RawBson::DateTime),
            Self::Binary => parse_binary(&text).map(RawBson::Binary),
            Self::Decimal => parse_decimal(&text).map(RawBson::Decimal128),
            Self::Number if matches!(&*text, "Infinity" | "-Infinity" | "NaN") => {
                text.parse().ok().map(RawBson::Double)
            }
            Self::Number => parse_number(&text).or_else(|| Self::Decimal.apply(json)),
        }
    }
}

/// Chooses the one number that divides doubles and decimals alike, as the end of a range.
///
/// The double nearest to 19.99 is just below it, so it would count the decimal 19.99 as greater than 19.99.
pub fn choose_bound(operator: &str, digits: &str) -> Option<RawBson> {
    let RawBson::Double(double) = parse_number(digits)? else {
        return None;
    };
    let shortest = double.abs().to_string();
    if significant_digits(digits) != significant_digits(&shortest) {
        return parse_decimal(digits).map(RawBson::Decimal128);
    }
    if double.fract() == 0.0 {
        return Some(RawBson::Double(double));
    }
    // Both have the same digits before the point, so their order as text is their order in size.
    let exact = format!("{:.EXACT_DIGITS$}", double.abs());
    let size = exact.trim_end_matches('0').cmp(&shortest);
    let order = if double < 0.0 { size.reverse() } else { size };
    let unwanted = if matches!(operator, "$gt" | "$lte") {
        Ordering::Less
    } else {
        Ordering::Greater
    };
    if order == unwanted {
        parse_decimal(digits).map(RawBson::Decimal128)
    } else {
        Some(RawBson::Double(double))
    }
}

/// Takes only what JSON takes for a number, so a code such as `007` is none.
pub fn parse_number(text: &str) -> Option<RawBson> {
    if !is_number(text) {
        return None;
    }
    if text.contains(['.', 'e', 'E']) {
        return text
            .parse::<f64>()
            .ok()
            .filter(|number| number.is_finite())
            .map(RawBson::Double);
    }
    text.parse()
        .map(RawBson::Int32)
        .or_else(|_| text.parse().map(RawBson::Int64))
        .ok()
}

pub fn parse_string(json: &RawValue) -> Option<String> {
    json.get()
        .starts_with('"')
        .then(|| serde_json::from_str(json.get()).ok())?
}

fn parse_decimal(text: &str) -> Option<Decimal128> {
    (is_number(text) && text.parse::<i64>().is_err()).then(|| text.parse().ok())?
}

/// Reads a UUID, or base64 that its padding tells from a word.
fn parse_binary(text: &str) -> Option<Binary> {
    if text.ends_with('=') {
        return Binary::from_base64(text, None).ok();
    }
    Uuid::parse_str(text)
        .ok()
        .filter(|_| text.contains('-'))
        .map(Binary::from_uuid)
}

fn is_number(text: &str) -> bool {
    text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        && serde_json::from_str::<&RawValue>(text).is_ok_and(|json| json.get() == text)
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa
        .replace(['-', '.'], "")
        .trim_matches('0')
        .to_owned()
}
