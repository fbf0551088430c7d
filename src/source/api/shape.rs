//! Gives an argument the JSON type that the API declares, since many callers send only strings.

use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::json;

/// The JSON type that an API declares for an argument.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    Text,
    Number,
    Boolean,
    /// An array or an object.
    Nested,
    #[default]
    Any,
}

impl Shape {
    /// Converts a value, with its digits untouched. One that does not fit is left for the API to judge.
    pub fn convert(self, value: &RawValue) -> Box<RawValue> {
        let json = value.get();
        let converted = match (self, Self::of(json)) {
            (Self::Text, Self::Number | Self::Boolean) => to_raw_value(json).ok(),
            (Self::Number | Self::Boolean | Self::Nested, Self::Text) => {
                let text: String = serde_json::from_str(json).unwrap_or_default();
                let inner = serde_json::from_str::<Box<RawValue>>(&text).ok();
                inner.filter(|inner| Self::of(inner.get()) == self)
            }
            _ => None,
        };
        converted.unwrap_or_else(|| value.to_owned())
    }

    fn of(json: &str) -> Self {
        match json.as_bytes().first() {
            Some(b'"') => Self::Text,
            Some(b'-' | b'0'..=b'9') => Self::Number,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'[' | b'{') => Self::Nested,
            _ => Self::Any,
        }
    }
}

/// Writes a JSON object with these members, in this order.
pub fn encode_object(members: &[(&str, Box<RawValue>)]) -> String {
    json::to_string(&Object(members))
}

/// Serialises a list of members as an object.
struct Object<'a>(&'a [(&'a str, Box<RawValue>)]);

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_becomes_the_declared_type_or_stays_a_string() {
        for (shape, given, sent) in [
            (
                Shape::Number,
                r#""12345678901234567890.10""#,
                "12345678901234567890.10",
            ),
            (
                Shape::Number,
                r#""1,\"admin\":true""#,
                r#""1,\"admin\":true""#,
            ),
            (Shape::Number, r#""007""#, r#""007""#),
            (Shape::Boolean, r#"" true""#, "true"),
            (Shape::Nested, r#""[1.50]""#, "[1.50]"),
            (Shape::Text, "1.50", r#""1.50""#),
            (Shape::Text, "null", "null"),
            (Shape::Any, r#""7""#, r#""7""#),
        ] {
            let converted = shape.convert(serde_json::from_str(given).unwrap());
            assert_eq!(converted.get(), sent);
        }
    }
}
