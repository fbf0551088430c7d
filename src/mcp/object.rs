//! A peer's JSON object, read one member at a time, so that numbers keep their digits and nothing is copied.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// No object of the protocol comes near this, and it keeps a message's index smaller than the message.
const MOST_MEMBERS: usize = 1024;

/// The members of a JSON object, with their values not yet parsed.
#[derive(Default)]
pub struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

/// A JSON string, which is borrowed unless it has escapes.
#[derive(Clone, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Gives the text of a JSON string, or `None` for any other value.
pub fn read_string(value: &RawValue) -> Option<Cow<'_, str>> {
    let text: Text = serde_json::from_str(value.get()).ok()?;
    Some(text.0)
}

impl<'a> Object<'a> {
    pub fn new(value: &'a RawValue) -> Option<Self> {
        serde_json::from_str(value.get()).ok()
    }

    /// Lowers every key, so that a lower-case one finds a member in any case.
    pub fn in_any_case(mut self) -> Self {
        for (key, _) in self
            .0
            .iter_mut()
            .filter(|(key, _)| key.0.contains(|c: char| c.is_ascii_uppercase()))
        {
            key.0.to_mut().make_ascii_lowercase();
        }
        self
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| &*key.0)
    }

    /// A `null` counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.raw(key).filter(|value| value.get() != "null")
    }

    pub fn string(&self, key: &str) -> Option<Cow<'a, str>> {
        read_string(self.raw(key)?)
    }

    /// The same object with one member put in or replaced.
    #[cfg(feature = "hub")]
    pub fn with(&self, key: &'a str, value: &'a RawValue) -> Self {
        let others = self.0.iter().filter(|(other, _)| other.0 != key).cloned();
        Self(others.chain([(Text(key.into()), value)]).collect())
    }

    /// Like [`Self::get`], but a `null` counts as there. Of two members with one key the last counts.
    pub(super) fn raw(&self, key: &str) -> Option<&'a RawValue> {
        self.0
            .iter()
            .rev()
            .find(|(name, _)| name.0 == key)
            .map(|(_, value)| *value)
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            if self.0.len() == MOST_MEMBERS {
                return Err(serde::de::Error::custom("too many members"));
            }
            self.0.push(member);
        }
        Ok(self)
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (&key.0, value)))
    }
}
