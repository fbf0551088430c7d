//! Finds the call that a reply answers, when the reply was too long to keep and only its start is left.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

/// Reads an envelope and its payload member by member, and keeps the last numeric `id` that it has passed.
struct IdFinder<'a>(&'a mut Option<u64>);

/// Gives the id of the JSON-RPC reply in a message that begins with `start`, if the id stands that early.
pub fn find_reply_id(start: &[u8]) -> Option<u64> {
    let mut id = None;
    // The parser fails where the text breaks off.
    let _ = IdFinder(&mut id).deserialize(&mut serde_json::Deserializer::from_slice(start));
    id
}

impl<'de> DeserializeSeed<'de> for IdFinder<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for IdFinder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            match key.as_str() {
                "payload" => return members.next_value_seed(IdFinder(self.0)),
                "id" => *self.0 = members.next_value::<Value>()?.as_u64(),
                _ => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
