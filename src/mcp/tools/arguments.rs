//! A tool's arguments, read as real clients send them.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::mcp::object::{Object, read_string};
use crate::query::Params;

/// How many unknown arguments a warning names, and how much of each name.
const MOST_NAMED: usize = 5;
const NAME_BYTES: usize = 24;

/// The arguments of one call. An unknown one draws a warning and never a refusal, because some clients add their own.
pub struct Arguments<'a>(pub Object<'a>);

impl<'a> Arguments<'a> {
    /// Words the warning for the arguments that are not among `known`, if there are any.
    pub fn warn_of_unknown(&self, known: &[&str]) -> Option<String> {
        let is_unknown = |name: &&str| !known.contains(name) && self.0.get(name).is_some();
        let show = |name: &str| {
            name[..name.floor_char_boundary(NAME_BYTES)].replace(char::is_control, " ")
        };
        let mut unknown = self.0.keys().filter(is_unknown);
        let named: Vec<_> = unknown.by_ref().take(MOST_NAMED).map(show).collect();
        if named.is_empty() {
            return None;
        }
        let more = if unknown.next().is_some() {
            " and more"
        } else {
            ""
        };
        let takes = if known.is_empty() {
            "none".into()
        } else {
            known.join(", ")
        };
        Some(format!(
            "Ignored arguments: {}{more}. This tool takes {takes}.",
            named.join(", ")
        ))
    }

    /// The argument `offset`, which is 0 if absent.
    pub fn offset(&self) -> Result<usize> {
        Ok(self.count("offset", 0)?.unwrap_or_default())
    }

    /// The argument `query`. A MongoDB query is JSON, so it may come as an object.
    pub fn query(&self) -> Result<Cow<'a, str>> {
        self.text_or_object("query")
    }

    /// A required argument that is a string, or an object as its JSON text.
    pub(super) fn text_or_object(&self, name: &str) -> Result<Cow<'a, str>> {
        match self.0.get(name).map(RawValue::get) {
            Some(object) if object.starts_with('{') => Ok(object.into()),
            _ => self.required_text(name),
        }
    }

    pub fn text(&self, name: &str) -> Result<Option<Cow<'a, str>>> {
        let text = |value: &'a RawValue| {
            read_string(value).ok_or_else(|| {
                Error::invalid(if value.get().starts_with('"') {
                    format!("{name} holds half of a \\u surrogate pair. Send the whole character")
                } else {
                    format!("{name} must be a string")
                })
            })
        };
        self.0.get(name).map(text).transpose()
    }

    pub fn required_text(&self, name: &str) -> Result<Cow<'a, str>> {
        self.text(name)?
            .ok_or_else(|| Error::invalid(format!("{name} is required")))
    }

    pub fn count(&self, name: &str, least: u8) -> Result<Option<usize>> {
        let Some(json) = self.json(name) else {
            return Ok(None);
        };
        match serde_json::from_str::<f64>(&json) {
            // The cast saturates, and the caps then lower it.
            Ok(number) if number.fract() == 0.0 && number >= least.into() => {
                Ok(Some(number as usize))
            }
            _ => Err(Error::invalid(format!(
                "{name} must be a whole number, {least} or more"
            ))),
        }
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        let Some(json) = self.json(name) else {
            return Ok(None);
        };
        match serde_json::from_str::<f64>(&json) {
            Ok(number) if number.fract() == 0.0 => Ok(Some(number as i64)),
            _ => Err(Error::invalid(format!("{name} must be a whole number"))),
        }
    }

    /// A boolean argument, which is false if absent.
    pub fn flag(&self, name: &str) -> Result<bool> {
        if self.0.get(name).is_none() {
            return Ok(false);
        }
        let word = self.json(name).unwrap_or_default().trim().to_lowercase();
        word.parse()
            .map_err(|_| Error::invalid(format!("{name} must be true or false")))
    }

    pub fn params(&self) -> Result<Params> {
        let Some(json) = self.json("params") else {
            return Ok(Params::default());
        };
        match serde_json::from_str::<&RawValue>(&json) {
            Ok(object) if object.get().starts_with('{') => Params::from_json(object),
            _ => Err(Error::invalid(
                r#"params must be an object, such as {"id": 7} for :id"#,
            )),
        }
    }

    /// The JSON text of an argument that is not a string, which clients sometimes wrap in one.
    pub fn json(&self, name: &str) -> Option<Cow<'a, str>> {
        let value = self.0.get(name)?;
        Some(read_string(value).unwrap_or(value.get().into()))
            .filter(|json| !json.trim().is_empty())
    }
}
