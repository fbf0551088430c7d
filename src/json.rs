//! The one place where a value becomes JSON text. Modules hand each other types, and the edge calls [`to_string`].

use std::io;

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

/// Text that rowgate itself has encoded as JSON, such as a result's rows. [`to_string`] copies it as it is.
///
/// serde_json's `RawValue` would parse every result again to prove that it is JSON. Use that for a peer's text.
#[derive(Clone, Copy)]
pub struct Encoded<'a>(pub &'a str);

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
    fn encoded_text_is_copied_and_other_text_is_escaped() {
        let text = r#"[1.50,"é"]"#;
        assert_eq!(
            to_string(&(Encoded(text), text)),
            r#"[[1.50,"é"],"[1.50,\"é\"]"]"#
        );
    }
}
