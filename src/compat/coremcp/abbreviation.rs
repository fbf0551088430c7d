//! Keeps a whole schema small in memory while it waits to be sent.
//!
//! Most of that JSON is the same few phrases. Each is held as one control character, which JSON never contains, and
//! is spelled out again piece by piece as the link sends the message. Any other message passes through unchanged.

use crate::json::Encoded;

/// Stands in a message for the array that [`AbbreviatedList::put_into`] puts there.
pub const PLACEHOLDER: Encoded<'static> = Encoded("\u{8}");

/// The character 0 stands for the first, and so on. They end before the placeholder and the tab.
const PHRASES: [&str; 8] = [
    r#"{"Name":"#,
    r#","DataType":"#,
    r#","IsNullable":true,"Description":"#,
    r#","IsNullable":false,"Description":"#,
    r#"{"ColumnName":"#,
    r#","ReferencedTable":"#,
    r#","ReferencedColumn":"#,
    r#","ConstraintName":"#,
];

/// A JSON array that is abbreviated as it grows.
pub struct AbbreviatedList {
    /// The items, with commas between them.
    items: String,
    full_len: usize,
}

impl AbbreviatedList {
    /// Reserves the room at once, since growing would copy the text. Memory that is never written to costs nothing.
    pub fn with_room(bytes: usize) -> Self {
        let mut items = String::new();
        let _ = items.try_reserve_exact(bytes);
        Self { items, full_len: 0 }
    }

    /// Adds the JSON text of one item.
    pub fn push(&mut self, mut item: String) {
        let comma = if self.items.is_empty() { "" } else { "," };
        self.full_len += comma.len() + item.len();
        for (code, phrase) in (0_u8..).zip(PHRASES) {
            item = item.replace(phrase, char::from(code).encode_utf8(&mut [0]));
        }
        self.items.extend([comma, &item]);
    }

    /// The length of the items once they are spelled out.
    pub fn full_len(&self) -> usize {
        self.full_len
    }

    /// Gives `message` with this array for its [`PLACEHOLDER`]. The array stays in its buffer, which saves a copy.
    pub fn put_into(self, message: &str) -> String {
        let (before, after) = message
            .split_once(PLACEHOLDER.0)
            .expect("the message has a placeholder");
        let mut text = self.items;
        text.insert_str(0, &[before, "["].concat());
        text.extend(["]", after]);
        text
    }
}

/// Takes about `max_bytes` of JSON from the start of a message, with its abbreviations spelled out.
pub fn take_spelled_out(rest: &mut &str, max_bytes: usize) -> String {
    let mut json = String::new();
    while json.len() < max_bytes && !rest.is_empty() {
        let head = &rest[..rest.ceil_char_boundary(max_bytes - json.len())];
        let is_code = |byte| usize::from(byte) < PHRASES.len();
        let taken = match head.bytes().position(is_code) {
            Some(at) => {
                let code = head.as_bytes()[at];
                json.extend([&head[..at], PHRASES[usize::from(code)]]);
                at + 1
            }
            None => {
                json.push_str(head);
                head.len()
            }
        };
        *rest = &rest[taken..];
    }
    json
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_the_same_once_it_is_spelled_out_in_pieces_of_any_size() {
        let item = r#"{"Name":"é{\"Name\":","DataType":"\b","IsNullable":true,"Description":""}"#;
        let mut list = AbbreviatedList::with_room(0);
        list.push(item.into());
        list.push(item.into());
        assert_eq!(list.full_len(), 2 * item.len() + 1);
        let message = list.put_into(&format!("[1,{},2]", PLACEHOLDER.0));
        assert!(message.len() < item.len());
        for max_bytes in 1..200 {
            let mut rest = message.as_str();
            let mut sent = String::new();
            while !rest.is_empty() {
                sent += &take_spelled_out(&mut rest, max_bytes);
            }
            assert_eq!(sent, format!("[1,[{item},{item}],2]"));
        }
    }
}
