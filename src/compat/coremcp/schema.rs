//! Every table of a source in one answer, in the shape of CoreMCP's `get_schema`.
//!
//! Most of that text is the same few phrases. Each is held as one control character, which JSON never contains, and
//! is spelled out only as the answer is sent.

use std::ops::ControlFlow;

use crate::catalog::{Reader, Selection, Style};
use crate::error::{Error, Result};
use crate::gateway::Access;
use crate::rows::push_json_string;
use crate::source::schema::{Depth, Name, Relation, Scan};

/// The format has no pages. This holds 5,000 tables of about 40 columns.
const MAX_BYTES: usize = 16 << 20;
const COMMENT_BYTES: usize = 2000;
/// The character 0 stands for the first, and so on. They end before the tab, which JSON may contain.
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

/// Takes about `max_bytes` of JSON from the start of a message, with the phrases of an export spelled out.
pub fn take_spelled_out(rest: &mut &str, max_bytes: usize) -> String {
    let mut json = String::new();
    while json.len() < max_bytes && !rest.is_empty() {
        let head = &rest[..rest.ceil_char_boundary(max_bytes - json.len())];
        let plain = head
            .bytes()
            .position(|byte| usize::from(byte) < PHRASES.len())
            .unwrap_or(head.len());
        let phrase = head
            .as_bytes()
            .get(plain)
            .map(|byte| PHRASES[usize::from(*byte)]);
        json.extend([&head[..plain], phrase.unwrap_or_default()]);
        *rest = &rest[plain + usize::from(phrase.is_some())..];
    }
    json
}

/// Appends a JSON array to `out`, which saves a copy of something this large. It is whole, or an error.
/// The text must pass [`take_spelled_out`] before it is sent.
pub async fn export_tables(access: &Access<'_>, mut out: String) -> Result<String> {
    let _only_one = access.wait_for_whole_schema().await?;
    // Growing would copy the text. Memory that is never written to costs nothing.
    let _ = out.try_reserve_exact(MAX_BYTES);
    out.push('[');
    let export = Export {
        style: access.style()?,
        out,
        saved_bytes: 0,
    };
    let export = access.scan(export).await?;
    if export.is_too_large() {
        let limit = MAX_BYTES >> 20;
        return Err(Error::engine(format!(
            "the schema is larger than {limit} MiB; use the paged tool list_tables"
        )));
    }
    Ok(export.out + "]")
}

struct Export {
    style: Style,
    out: String,
    /// How much longer `out` is once it is spelled out.
    saved_bytes: usize,
}

impl Reader for Export {
    fn selection(&self) -> Selection {
        Selection::Relations(Scan {
            tables: true,
            views: false,
            only: None,
            depth: Depth::Keys,
        })
    }

    fn read_relation(&mut self, table: Relation) -> ControlFlow<()> {
        self.write(&table);
        if self.is_too_large() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

impl Export {
    fn is_too_large(&self) -> bool {
        self.out.len() + self.saved_bytes > MAX_BYTES
    }

    fn write(&mut self, table: &Relation) {
        self.text(r#"{"Name":"#, &plain(&table.name));
        self.out += r#","Columns":["#;
        for column in &table.columns {
            self.text(r#"{"Name":"#, &column.name);
            self.text(r#","DataType":"#, &column.data_type);
            let lead = match column.nullable {
                true => r#","IsNullable":true,"Description":"#,
                false => r#","IsNullable":false,"Description":"#,
            };
            let comment = self
                .style
                .show_text(column.comment.as_deref(), COMMENT_BYTES);
            self.text(lead, &comment.unwrap_or_default());
            self.out.push('}');
        }
        self.out += r#"],"ForeignKeys":["#;
        for key in &table.foreign_keys {
            for (column, target) in key.columns.iter().zip(&key.target_columns) {
                self.text(r#"{"ColumnName":"#, column);
                self.text(r#","ReferencedTable":"#, &plain(&key.target));
                self.text(r#","ReferencedColumn":"#, target);
                self.text(
                    r#","ConstraintName":"#,
                    key.constraint.as_deref().unwrap_or_default(),
                );
                self.out.push('}');
            }
        }
        self.out += r#"],"PrimaryKeys":["#;
        table
            .primary_key
            .iter()
            .for_each(|column| self.text("", column));
        self.out += "]}";
    }

    /// Writes `lead` and a string, after a comma if that starts a further item of an array.
    fn text(&mut self, lead: &str, text: &str) {
        if !lead.starts_with(',') && !self.out.ends_with('[') {
            self.out.push(',');
        }
        match (0_u8..).zip(PHRASES).find(|(_, phrase)| *phrase == lead) {
            Some((code, _)) => {
                self.out.push(char::from(code));
                self.saved_bytes += lead.len() - 1;
            }
            None => self.out += lead,
        }
        push_json_string(&mut self.out, text);
    }
}

/// Without quotes, and with its schema only where the name alone would not reach it.
fn plain(name: &Name) -> String {
    match &name.schema {
        Some(schema) if !name.visible => format!("{schema}.{}", name.name),
        _ => name.name.clone(),
    }
}
