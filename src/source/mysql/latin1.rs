//! Text that the server takes for latin1, and that is really in the source's `encoding`.
//!
//! The server's latin1 is Windows-1252 with a letter for every byte. So any bytes can pass through the connection
//! as the letters that latin1 has for them.

use encoding_rs::WINDOWS_1252;
use mysql_common::collations::{Collation, CollationId};

use crate::encoding::Encoding;
use crate::error::{Error, Result};

/// The letters that the server must be sent, so that a latin1 column gets the bytes of `text`.
pub fn to_latin1(text: &str, encoding: Encoding) -> Result<String> {
    let bytes = encoding.encode(text)?;
    let (letters, _) = WINDOWS_1252.decode_without_bom_handling(&bytes);
    Ok(letters.into_owned())
}

/// Converts a string literal as [`to_latin1`] does, and escapes the backslashes that this makes. In Shift JIS, GBK
/// and Big5 a letter can end in the byte of one.
pub fn to_latin1_literal(
    literal: &str,
    encoding: Encoding,
    backslash_escapes: bool,
) -> Result<String> {
    let mut text = String::new();
    for letter in literal.chars() {
        let letters = to_latin1(letter.encode_utf8(&mut [0; 4]), encoding)?;
        if backslash_escapes && !letter.is_ascii() {
            text += &letters.replace('\\', r"\\");
        } else {
            text += &letters;
        }
    }
    Ok(text)
}

/// What a comment or a default of the catalog says, if it reached the server as latin1.
pub fn from_latin1(text: &str, encoding: Encoding) -> Option<String> {
    let (bytes, _, is_beyond_latin1) = WINDOWS_1252.encode(text);
    let (decoded, has_errors) = encoding.decode(&bytes);
    (!is_beyond_latin1 && !has_errors).then(|| decoded.into_owned())
}

/// How to read a column that comes as it is stored.
pub fn stored_encoding(
    collation: u16,
    source_encoding: Encoding,
    column: &str,
) -> Result<Encoding> {
    // MariaDB's NO PAD collations are 1024 above their models, and its UCA 14 ones for UTF-8 start at 2048.
    let collation = match collation {
        2048..2560 | 576..640 => return Ok(Encoding::UTF_8),
        1024..2048 => collation - 1024,
        _ => collation,
    };
    let collation = Collation::resolve(CollationId::from(collation));
    let encoding = match collation.charset() {
        "latin1" => Some(source_encoding),
        "utf8" | "utf8mb3" | "utf8mb4" | "ascii" => Some(Encoding::UTF_8),
        "euckr" => Encoding::for_label("euc-kr"),
        "ujis" => Encoding::for_label("euc-jp"),
        "koi8r" => Encoding::for_label("koi8-r"),
        "koi8u" => Encoding::for_label("koi8-u"),
        name => Encoding::for_label(name),
    };
    encoding.ok_or_else(|| {
        Error::engine(format!(
            "the column '{column}' is in the character set {}, which a source with `encoding` cannot read; \
             select CAST(… AS CHAR)",
            collation.charset()
        ))
    })
}
