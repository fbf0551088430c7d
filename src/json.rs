//! The one place where a value becomes JSON text. Modules hand each other types, and the edge calls [`to_string`].

use std::borrow::Cow;
use std::io;

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

const QUOTES: usize = 2;

/// Text that rowgate itself has encoded as JSON, such as a result's rows. [`to_string`] copies it as it is.
///
/// serde_json's `RawValue` would parse every result again to prove that it is JSON. Use that for a peer's text.
#[derive(Clone, Copy)]
pub struct Encoded<'a>(pub &'a str);

/// An object whose keys are known only at run time. Its members keep their order.
pub struct Members<K, V>(pub Vec<(K, V)>);

/// An array that is encoded as it grows, for an answer that must know its size after each item.
pub struct List(String);

/// Writes compact JSON, with the members of a struct in the order of its fields.
pub fn to_string(value: &impl Serialize) -> String {
    let mut bytes = Vec::with_capacity(256);
    let mut serializer = serde_json::Serializer::with_formatter(&mut bytes, CopyEncoded);
    value
        .serialize(&mut serializer)
        .expect("memory takes any write, and every key is text");
    String::from_utf8(bytes).expect("JSON is UTF-8")
}

/// For `skip_serializing_if`, on a member that appears only when it is not false, zero or empty.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The length of `text` as a JSON string, with its quotes.
pub fn string_len(text: &str) -> usize {
    text.chars().map(escaped_len).sum::<usize>() + QUOTES
}

/// Cuts `text` so that it takes at most `max_bytes` as a JSON string. What was cut ends in an ellipsis.
pub fn cut_to_fit(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() < max_bytes && string_len(text) <= max_bytes {
        return text.into();
    }
    let mut bytes = string_len("…");
    let kept = text.chars().take_while(|&c| {
        bytes += escaped_len(c);
        bytes <= max_bytes
    });
    kept.chain(['…']).collect()
}

fn escaped_len(c: char) -> usize {
    match c {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
        '\0'..'\u{20}' => r"\u0000".len(),
        _ => c.len_utf8(),
    }
}

impl List {
    pub fn push(&mut self, Encoded(item): Encoded<'_>) {
        let comma = if self.is_empty() { "" } else { "," };
        self.0.pop();
        self.0.extend([comma, item, "]"]);
    }

    pub fn encoded(&self) -> Encoded<'_> {
        Encoded(&self.0)
    }

    fn is_empty(&self) -> bool {
        self.0 == "[]"
    }
}

impl Default for List {
    fn default() -> Self {
        Self("[]".into())
    }
}

impl Serialize for List {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.encoded().serialize(serializer)
    }
}

impl<K: Serialize, V: Serialize> Serialize for Members<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl Serialize for Encoded<'_> {
    /// JSON has no bytes, so serde's method for them is free to carry this text to [`CopyEncoded`].
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.as_bytes())
    }
}

/// serde_json's compact format, but for the text of an [`Encoded`].
struct CopyEncoded;

impl Formatter for CopyEncoded {
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        json: &[u8],
    ) -> io::Result<()> {
        out.write_all(json)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_text_fits_with_its_escapes() {
        let text = "a\"é\n\u{1}\\𝄞z\u{7f}";
        assert_eq!(string_len(text), to_string(&text).len());
        assert_eq!(cut_to_fit(text, string_len(text)), text);
        assert_eq!(cut_to_fit(text, 11), "a\"é…");
        for max_bytes in string_len("…")..string_len(text) {
            let cut = cut_to_fit(text, max_bytes);
            assert!(cut.ends_with('…') && to_string(&cut).len() <= max_bytes);
        }
    }

    #[test]
    fn encoded_text_is_copied_and_other_text_is_escaped() {
        let text = r#"[1.50,"é"]"#;
        assert_eq!(
            to_string(&(Encoded(text), text)),
            r#"[[1.50,"é"],"[1.50,\"é\"]"]"#
        );
    }
}
