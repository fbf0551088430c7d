//! The content of the server's messages.

use std::io;

use serde::de::DeserializeOwned;

use super::sqlstate;
use crate::encoding::Encoding;
use crate::query::{Clearance, Dialect, Lexer};

/// An error or a notice.
#[derive(Debug, Default)]
pub struct ServerError {
    pub code: String,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// Where the fault is, in characters of the statement, from 1.
    pub position: Option<usize>,
    /// The same place in the caller's text, if access rules have rewritten that.
    restored_position: Option<usize>,
    /// The server closes the connection after it.
    pub is_fatal: bool,
    /// The severity in English, whatever the server's language.
    severity: String,
    /// The C function that sent it.
    routine: String,
}

/// The unread part of a message.
#[derive(Clone, Copy)]
pub struct Body<'a>(pub &'a [u8]);

/// The row of a query of ours, as text. A NULL is empty, and so is every value if there was no row.
#[derive(Default)]
pub struct Record(Vec<String>);

/// One value of a [`Record`].
#[derive(Clone, Copy)]
pub struct RecordValue<'a>(&'a str);

impl<'a> Body<'a> {
    #[cfg_attr(size_first, optimize(speed))]
    pub fn bytes(&mut self, count: usize) -> io::Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(malformed)
    }

    #[cfg_attr(size_first, optimize(speed))]
    pub fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| malformed())
    }

    pub fn count(&mut self) -> io::Result<usize> {
        Ok(u16::from_be_bytes(self.array()?).into())
    }

    #[cfg_attr(size_first, optimize(speed))]
    pub fn int32(&mut self) -> io::Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn oid(&mut self) -> io::Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn until_nul(&mut self) -> io::Result<&'a [u8]> {
        let text = self.bytes(memchr::memchr(0, self.0).ok_or_else(malformed)?)?;
        self.bytes(1)?;
        Ok(text)
    }

    /// One value of a row; `None` is NULL.
    #[cfg_attr(size_first, optimize(speed))]
    pub fn value(&mut self) -> io::Result<Option<&'a [u8]>> {
        match usize::try_from(self.int32()?) {
            Ok(length) => self.bytes(length).map(Some),
            Err(_) => Ok(None),
        }
    }
}

impl ServerError {
    /// `fields` may end in the middle of one.
    pub fn parse(fields: &[u8], encoding: Encoding) -> Self {
        let mut error = Self::default();
        let fields = fields.split(|byte| *byte == 0);
        for (kind, value) in fields.filter_map(<[u8]>::split_first) {
            let value = encoding.decode(value).0.into_owned();
            match kind {
                // The second is never translated, but a pooler sends only the first.
                b'S' | b'V' => error.severity = value,
                b'R' => error.routine = value,
                b'C' => error.code = value,
                b'M' => error.message = value,
                b'D' => error.detail = Some(value),
                b'H' => error.hint = Some(value),
                b'P' => error.position = value.parse().ok(),
                _ => {}
            }
        }
        error.is_fatal = matches!(&*error.severity, "FATAL" | "PANIC");
        error
    }

    /// Makes an error in a rewritten statement fit the caller's text.
    pub fn restore(&mut self, clearance: &Clearance) {
        let Some(offset) = self.position.and_then(|position| position.checked_sub(1)) else {
            return;
        };
        let restored = clearance.restore_position(offset);
        self.restored_position = Some(restored + 1);
        // Within a replacement the real table is in scope. Only a row filter can miss a column there, and the server
        // would name it and suggest hidden ones.
        let is_replaced = offset > 0
            && clearance.restore_position(offset - 1) == clearance.restore_position(offset + 1);
        if is_replaced && self.code == sqlstate::UNDEFINED_COLUMN {
            self.message =
                "a row filter of the access rules names a column that its table lacks".into();
            self.position = None;
            self.detail = None;
            self.hint = None;
        }
    }

    /// Whether a notice bears on the answer. The server's own do, such as that of a name which it has cut short.
    /// A function's plain `RAISE NOTICE` only reports progress.
    pub fn raises_doubt(&self) -> bool {
        let is_chatter =
            self.code == sqlstate::SUCCESSFUL_COMPLETION && self.routine == "exec_stmt_raise";
        self.severity == "WARNING" || (self.severity == "NOTICE" && !is_chatter)
    }

    /// The name in `relation "x" does not exist`.
    pub fn unknown_table(&self) -> Option<String> {
        self.quoted_name(sqlstate::UNDEFINED_TABLE)
            .map(str::to_owned)
    }

    /// The column that `sql` names in vain, with its qualifiers.
    ///
    /// The message has no quotes round a qualified name, and some languages put the table first. So the name is read
    /// from the statement, where the error has a position.
    pub fn unknown_column(&self, sql: &str) -> Option<String> {
        if self.code != sqlstate::UNDEFINED_COLUMN {
            return None;
        }
        self.read_name_at_position(sql)
            .or_else(|| self.quoted_name(&self.code).map(str::to_owned))
    }

    /// Reads a name with dots as the server does. Gives `None` unless the message has its last part too.
    fn read_name_at_position(&self, sql: &str) -> Option<String> {
        let (start, _) = sql.char_indices().nth(self.position?.checked_sub(1)?)?;
        let mut lexer = Lexer::at(Dialect::Postgres, sql, start);
        let mut name = String::new();
        loop {
            let text = lexer.next_code().filter(|token| token.is_name())?.text;
            let part = match text.strip_prefix('"') {
                Some(rest) => rest.strip_suffix('"')?.replace("\"\"", "\""),
                None => text.to_ascii_lowercase(),
            };
            name += &part;
            if !lexer.next_code().is_some_and(|token| token.is(".")) {
                return self.message.contains(&part).then_some(name);
            }
            name.push('.');
        }
    }

    /// The name in `unrecognized configuration parameter "x"`, or in the error for a malformed one.
    pub fn unknown_setting(&self) -> Option<&str> {
        self.quoted_name(sqlstate::UNDEFINED_OBJECT)
            .or(self.quoted_name(sqlstate::INVALID_NAME))
    }

    /// The first name in an error with this code, whichever quotes the server's language uses.
    fn quoted_name(&self, code: &str) -> Option<&str> {
        let name = self.message.split(['"', '«', '»']).nth(1)?;
        (self.code == code).then_some(name.trim())
    }

    /// Everything the server said.
    pub fn describe(&self) -> String {
        let mut text = format!("{} (SQLSTATE {})", self.message, self.code);
        if let Some(position) = self.restored_position.or(self.position) {
            text += &format!("\nPosition: character {position}");
        }
        for (label, line) in [("Detail", &self.detail), ("Hint", &self.hint)] {
            if let Some(line) = line {
                text += &format!("\n{label}: {line}");
            }
        }
        text
    }
}

impl Record {
    pub fn parse(mut row: Body<'_>, encoding: Encoding) -> io::Result<Self> {
        let mut values = Vec::new();
        for _ in 0..row.count()? {
            let bytes = row.value()?.unwrap_or_default();
            let (text, _) = encoding.decode(bytes);
            values.push(text.into_owned());
        }
        Ok(Self(values))
    }

    /// The first `N` values, for the caller to name in the order of its select list.
    pub fn columns<const N: usize>(&self) -> [RecordValue<'_>; N] {
        std::array::from_fn(|index| RecordValue(self.0.get(index).map_or("", String::as_str)))
    }
}

impl<'a> RecordValue<'a> {
    pub fn text(self) -> &'a str {
        self.0
    }

    pub fn flag(self) -> bool {
        self.0 == "t"
    }

    pub fn number(self) -> u64 {
        self.0.parse().unwrap_or_default()
    }
}

/// Reads a row that a query of ours has built as one JSON value.
pub fn from_json<T: DeserializeOwned>(row: &str) -> io::Result<T> {
    serde_json::from_str(row).map_err(|_| malformed())
}

pub fn malformed() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "the server sent a malformed message",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_column_is_found_in_any_language() {
        for (sql, position, message, name) in [
            ("SELECT Nme", 8, r#"column "nme" does not exist"#, "nme"),
            ("SELECT 'é', p . Nme", 13, "列p.nmeは存在しません", "p.nme"),
            (
                r#"SELECT s.p."N""me""#,
                8,
                r#"Spalte p.N"me existiert nicht"#,
                r#"s.p.N"me"#,
            ),
            (
                "UPDATE p SET nme = 1",
                14,
                r#"关系 "p" 的 "nme" 字段不存在"#,
                "nme",
            ),
            ("SELECT (rec).x", 9, "colonne « x » introuvable", "x"),
            ("… USING (x)", 0, "Spalte »x« aus der USING-Klausel", "x"),
        ] {
            let error = ServerError {
                code: sqlstate::UNDEFINED_COLUMN.into(),
                message: message.into(),
                position: Some(position).filter(|&position| position > 0),
                ..ServerError::default()
            };
            assert_eq!(error.unknown_column(sql).as_deref(), Some(name), "{sql}");
        }
    }
}
