//! Gives an argument the JSON type that the API declares, since many callers send only strings.

use serde_json::value::RawValue;

use crate::rows::push_json_string;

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
    /// Appends the value as JSON with its digits untouched. One that does not fit is left for the API to judge.
    pub fn push(self, out: &mut String, value: &RawValue) {
        let json = value.get();
        match (self, Self::of(json)) {
            (Self::Text, Self::Number | Self::Boolean) => push_json_string(out, json),
            (Self::Number | Self::Boolean | Self::Nested, Self::Text) => {
                let text: String = serde_json::from_str(json).unwrap_or_default();
                let inner = serde_json::from_str::<&RawValue>(&text).map(RawValue::get);
                out.push_str(
                    inner
                        .ok()
                        .filter(|inner| Self::of(inner) == self)
                        .unwrap_or(json),
                );
            }
            _ => out.push_str(json),
        }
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
            let mut out = String::new();
            shape.push(&mut out, serde_json::from_str(given).unwrap());
            assert_eq!(out, sent);
        }
    }
}
