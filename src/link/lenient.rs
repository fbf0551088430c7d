//! Reads what a peer sent as CoreMCP does: a key matches in any letter case, and a value of the wrong type is absent.

use serde::de::value::{Error, StrDeserializer};
use serde::de::{Deserialize, DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use crate::mcp::Object;

/// Gives the members of a JSON object, or `None` if `value` is something else.
pub fn read_object(value: &RawValue) -> Option<Object<'_>> {
    Object::new(value).map(Object::in_any_case)
}

/// Gives the items of a JSON array that has `most` at most. They are counted first, since tiny items would take
/// many times the memory of their text.
pub fn read_list<'a, T: Deserialize<'a>>(value: &'a RawValue, most: usize) -> Option<Vec<T>> {
    let counted: Vec<IgnoredAny> = serde_json::from_str(value.get()).ok()?;
    if counted.len() > most {
        return None;
    }
    serde_json::from_str(value.get()).ok()
}

/// Gives the variant of an enum that a JSON string names, or `None` for a name that this release does not know.
pub(super) fn read_variant<T: DeserializeOwned>(value: &RawValue) -> Option<T> {
    let name: String = serde_json::from_str(value.get()).ok()?;
    T::deserialize(StrDeserializer::<Error>::new(&name)).ok()
}

/// Gives the whole number that a member holds.
pub(super) fn read_number<T: std::str::FromStr>(object: &Object<'_>, key: &str) -> Option<T> {
    object.get(key)?.get().parse().ok()
}

/// Keeps the whole characters in the first `max_bytes` of a peer's text.
pub fn cut(text: &str, max_bytes: usize) -> String {
    text[..text.floor_char_boundary(max_bytes)].into()
}
