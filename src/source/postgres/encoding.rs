//! Who converts text: the server, or rowgate where the server cannot be trusted with it.

use crate::encoding::Encoding;
use crate::error::{Error, Result, Step};

/// In these encodings the second byte of a letter can be a backslash or a brace, which the server would take for
/// its own.
const UNSAFE_IN_SQL: [&str; 4] = ["Shift_JIS", "Big5", "GBK", "gb18030"];

/// The encoding in which rowgate exchanges the stored bytes, or `None` if the server converts them to UTF-8.
///
/// `database` and `client_encoding` are PostgreSQL's names, and `configured` is the source's `encoding`.
pub fn choose(
    database: &str,
    client_encoding: Option<&str>,
    configured: Option<Encoding>,
) -> Result<Option<Encoding>> {
    let is_unlabelled = database == "SQL_ASCII";
    let of_dsn = match client_encoding.map(normalise).as_deref() {
        None | Some("AUTO") => None,
        // It asks for the bytes as they are.
        Some("SQLASCII") => configured.or(Some(Encoding::UTF_8)),
        Some(name) => {
            let unknown =
                || config_error("client_encoding names no encoding that rowgate knows; remove it");
            // Where the server converts, every client encoding stands for the same text.
            Some(find_by_name(name).ok_or_else(unknown)?).filter(|_| is_unlabelled)
        }
    };
    if of_dsn
        .zip(configured)
        .is_some_and(|(one, other)| one != other)
    {
        return Err(config_error(
            "client_encoding and encoding disagree; keep one of them",
        ));
    }
    match configured.or(of_dsn) {
        Some(chosen) if database == "UTF8" && chosen != Encoding::UTF_8 => Err(config_error(
            "this database holds only UTF-8; remove encoding",
        )),
        _ if database == "UTF8" => Ok(None),
        Some(chosen) if UNSAFE_IN_SQL.contains(&chosen.name()) => Err(config_error(&format!(
            "PostgreSQL cannot read SQL in {} safely",
            chosen.name()
        ))),
        Some(chosen) => Ok(Some(chosen)),
        None if is_unlabelled => Ok(Some(Encoding::UTF_8)),
        // These leave some bytes undefined. The server stores such a byte, and then fails every query that meets it.
        None if database.starts_with("WIN")
            || database.starts_with("ISO_")
            || database == "LATIN3" =>
        {
            Ok(find_by_name(&normalise(database)))
        }
        None => Ok(None),
    }
}

/// The encoding in which to read the catalog's stored bytes, though the server converts all else.
///
/// The EUC encodings have user-defined letters that the server cannot convert, and one in a comment would fail a
/// whole listing. rowgate cannot write every letter that they do have, so statements are left to the server.
pub fn for_catalog(database: &str) -> Option<Encoding> {
    matches!(database, "EUC_JP" | "EUC_KR" | "EUC_CN")
        .then(|| find_by_name(&normalise(database)))
        .flatten()
}

/// PostgreSQL ignores case and punctuation in an encoding's name.
fn normalise(name: &str) -> String {
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_uppercase())
        .collect()
}

fn find_by_name(name: &str) -> Option<Encoding> {
    Encoding::for_label(match name {
        "UNICODE" => "utf-8",
        "LATIN7" => "iso-8859-13",
        "LATIN8" => "iso-8859-14",
        "LATIN9" => "iso-8859-15",
        "LATIN10" => "iso-8859-16",
        "KOI8R" => "koi8-r",
        "KOI8U" => "koi8-u",
        "EUCJP" => "euc-jp",
        "EUCCN" => "gbk",
        "EUCKR" | "UHC" => "euc-kr",
        _ => name,
    })
}

fn config_error(message: &str) -> Error {
    Error::connect(Step::Config, message)
}
