//! Writes a request's text in the source's `encoding`.

use percent_encoding::{percent_decode_str, percent_encode_byte};

use crate::encoding::Encoding;
use crate::error::Result;

/// Rewrites a path, a query or a form, whose letters beyond ASCII are percent-encoded UTF-8.
pub fn recode_escapes(text: &str, encoding: Encoding) -> Result<String> {
    let mut out = String::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let is_high = |escape: &&[u8]| {
            matches!(
                escape,
                [b'%', b'8'..=b'9' | b'A'..=b'F', b'0'..=b'9' | b'A'..=b'F']
            )
        };
        let length = 3 * rest.as_bytes().chunks(3).take_while(is_high).count();
        let (head, tail) = rest.split_at(length.max(first.len_utf8()));
        match percent_decode_str(head).decode_utf8() {
            Ok(letters) if length > 0 => {
                let bytes = encoding.encode(&letters)?;
                out.extend(bytes.iter().copied().map(percent_encode_byte));
            }
            _ => out.push_str(head),
        }
        rest = tail;
    }
    Ok(out)
}

pub fn recode_body(media_type: &[u8], body: &[u8], encoding: Encoding) -> Result<Vec<u8>> {
    let text = String::from_utf8_lossy(body);
    if media_type.starts_with(b"application/x-www-form-urlencoded") {
        return recode_escapes(&text, encoding).map(String::into_bytes);
    }
    Ok(encoding.encode(&text)?.into_owned())
}
