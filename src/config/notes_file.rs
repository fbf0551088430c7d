//! Reads a source's `notes_file`, in the stored format notes 1.

use std::path::Path;

use super::notes::{ColumnNote, ColumnPattern, Example, Notes, TableNote};
use super::section::{Origin, Quirks, Section};
use super::tree::{Format, Value};
use super::{file, read, toml_syntax};
use crate::error::Result;
use crate::pattern::Caseless;

/// The notes stay in memory, where they take up to about four times this.
pub const MAX_NOTES_BYTES: u64 = 256 << 10;
const KEY: &str = "notes_file";

/// Reads the file that `source` names. With `has_paths`, as on MongoDB, a dot may stand within a column's name.
pub fn load(source: &Section<'_>, path: &Path, has_paths: bool) -> Result<Notes> {
    if file::is_misplaced_dsn(path) {
        return Err(source.error(KEY, "must be the path of a file"));
    }
    let text = file::read_text(path, MAX_NOTES_BYTES)
        .map_err(|error| source.error(KEY, &format!("cannot read {}: {error}", path.display())))?;
    let entries = toml_syntax::parse(path, &text)?;
    let origin = Origin {
        file: path,
        base_dir: Default::default(),
        format: Format::Toml,
        is_trusted: true,
        quirks: Quirks {
            list_ignored_keys: |_| &[],
            find_override: |_, _| None,
        },
        resembles_safeguard: |_| false,
    };
    let root = &mut Section::root(&origin, &entries);
    let mut notes = Notes {
        about: read_text(root, "about")?,
        ..Notes::default()
    };
    let tables = root.open_list("tables")?;
    let columns = root.open_list("columns")?;
    let examples = root.open_list("examples")?;
    root.reject_unknown()?;
    for mut section in tables {
        add_table(&mut notes, &mut section)?;
    }
    for mut section in columns {
        add_column(&mut notes, &mut section, has_paths)?;
    }
    for mut section in examples {
        add_example(&mut notes, &mut section)?;
    }
    Ok(notes)
}

fn add_table(notes: &mut Notes, section: &mut Section<'_>) -> Result<()> {
    let name = read_text(section, "name")?;
    let table = TableNote {
        line: section.line_of("name"),
        name: to_table_pattern(&split_name(&name)),
        note: read_text(section, "note")?,
        also_called: read_synonyms(section)?,
    };
    section.reject_unknown()?;
    if table.name.written.is_empty() {
        return Err(section.error("name", "is missing; give a table's name or a pattern"));
    }
    if table.note.is_empty() && table.also_called.is_empty() {
        notes.unfilled.push(name);
    } else {
        notes.tables.push(table);
    }
    Ok(())
}

fn add_column(notes: &mut Notes, section: &mut Section<'_>, has_paths: bool) -> Result<()> {
    let name = read_text(section, "name")?;
    let references = read_text(section, "references")?;
    let mut column = ColumnNote {
        line: section.line_of("name"),
        note: read_text(section, "note")?,
        unit: read_text(section, "unit")?,
        also_called: read_synonyms(section)?,
        ..ColumnNote::default()
    };
    if let Some(legend) = section.ask("legend") {
        let problem = r#"must give a text for each code, as in { 0 = "in use", 1 = "closed" }"#;
        add_codes(&mut column.legend, None, &legend)
            .ok_or_else(|| section.error("legend", problem))?;
    }
    section.reject_unknown()?;
    let to_pattern = |key: &str, name: &str| {
        let problem = "must be TABLE.COLUMN, where * stands for any text";
        to_column_pattern(name, has_paths).ok_or_else(|| section.error(key, problem))
    };
    column.name = to_pattern("name", &name)?;
    if !references.is_empty() {
        column.references = Some(to_pattern("references", &references)?);
    }
    if references.is_empty() && column.unit.is_empty() && column.texts().all(str::is_empty) {
        notes.unfilled.push(name);
    } else {
        notes.columns.push(column);
    }
    Ok(())
}

fn add_example(notes: &mut Notes, section: &mut Section<'_>) -> Result<()> {
    let example = Example {
        line: section.line_of("query"),
        question: read_text(section, "question")?,
        query: read_text(section, "query")?,
    };
    section.reject_unknown()?;
    let problem = "is missing; an example has a question and a query";
    match (example.question.is_empty(), example.query.is_empty()) {
        (true, true) => {}
        (true, false) => return Err(section.error("question", problem)),
        (false, true) => return Err(section.error("query", problem)),
        (false, false) => notes.examples.push(example),
    }
    Ok(())
}

fn read_text(section: &mut Section<'_>, key: &str) -> Result<String> {
    let text = read::trimmed_text(section, key)?.unwrap_or_default();
    Ok(text.replace("\r\n", "\n"))
}

/// Reads `also_called`, which is a list or one text.
fn read_synonyms(section: &mut Section<'_>) -> Result<Vec<String>> {
    let key = "also_called";
    let mut entries = section.entries().iter();
    let is_one = entries.any(|it| it.key == key && matches!(it.node.value, Value::Text(_)));
    let mut synonyms = match is_one {
        true => vec![read_text(section, key)?],
        false => read::texts(section, key)?.unwrap_or_default(),
    };
    synonyms.retain(|text| !text.is_empty());
    Ok(synonyms)
}

/// Adds the codes that have a meaning. TOML reads the code in `1.5 = "half"` as a key within a table.
fn add_codes(legend: &mut Vec<(String, String)>, code: Option<&str>, value: &Value) -> Option<()> {
    let meaning = match value {
        Value::Table(entries) => {
            return entries.iter().try_for_each(|entry| {
                let start = code.map(|code| format!("{code}.")).unwrap_or_default();
                add_codes(legend, Some(&(start + &entry.key)), &entry.node.value)
            });
        }
        Value::Text(text) | Value::Written(text) => text.trim().replace("\r\n", "\n"),
        Value::Integer(number) => number.to_string(),
        Value::Bool(flag) => flag.to_string(),
        _ => return None,
    };
    let code = code?;
    if !meaning.is_empty() {
        legend.push((code.into(), meaning));
    }
    Some(())
}

pub(super) fn to_column_pattern(name: &str, has_paths: bool) -> Option<ColumnPattern> {
    let parts = split_name(name);
    let (table, column) = parts.split_at(if has_paths { 1 } else { parts.len() - 1 });
    let pattern = ColumnPattern {
        table: to_table_pattern(table),
        column: Caseless::new(&column.join(".")),
    };
    (!pattern.table.written.is_empty() && !pattern.column.written.is_empty()).then_some(pattern)
}

/// Leaves out a database's name before the schema's, and the empty schema of `erp..orders`.
pub(super) fn to_table_pattern(parts: &[String]) -> Caseless {
    match parts {
        [.., schema, table] if !schema.is_empty() => Caseless::new(&format!("{schema}.{table}")),
        [.., table] => Caseless::new(table),
        [] => Caseless::default(),
    }
}

fn split_name(name: &str) -> Vec<String> {
    WrittenName::read(name).parts
}

/// A name, split at the dots that stand outside quotes and brackets.
pub(super) struct WrittenName {
    /// One at least, without their quotes.
    pub parts: Vec<String>,
    /// All that stood outside quotes.
    pub unquoted: String,
    pub has_open_quote: bool,
}

impl WrittenName {
    pub fn read(name: &str) -> Self {
        let mut parts = Vec::new();
        let mut part = String::new();
        let mut unquoted = String::new();
        let mut closer = None;
        let mut chars = name.chars().peekable();
        while let Some(c) = chars.next() {
            if closer.is_none() {
                unquoted.push(c);
            }
            match closer {
                Some(mark) if c == mark && chars.next_if_eq(&mark).is_none() => closer = None,
                None if c == '.' => parts.push(std::mem::take(&mut part)),
                None if part.is_empty() && c == ' ' => {}
                None if part.is_empty() && matches!(c, '"' | '`') => closer = Some(c),
                None if part.is_empty() && c == '[' => closer = Some(']'),
                _ => part.push(c),
            }
        }
        parts.push(part);
        Self {
            parts,
            unquoted,
            has_open_quote: closer.is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::to_column_pattern;

    #[test]
    fn a_name_is_read_as_any_engine_quotes_it() {
        let read = |name, has_paths| {
            let pattern = to_column_pattern(name, has_paths)?;
            Some(format!(
                "{}|{}",
                pattern.table.written, pattern.column.written
            ))
        };
        for (name, parts) in [
            ("LG_*.ACTIVE", "LG_*|ACTIVE"),
            ("[dbo].[Order Details].[No.]", "dbo.Order Details|No."),
            ("erp.dbo.t.c", "dbo.t|c"),
            ("erp..t.c", "t|c"),
            (r#""a""b".`c.d`"#, r#"a"b|c.d"#),
            ("t.[a]]b]", "t|a]b"),
            ("t.Temp [C]", "t|Temp [C]"),
        ] {
            assert_eq!(read(name, false).as_deref(), Some(parts));
        }
        assert_eq!(read("orders.ship.city", true).unwrap(), "orders|ship.city");
        for name in ["", "ACTIVE", "t.", ".c", "[t.c"] {
            assert_eq!(read(name, false), None, "{name}");
            assert_eq!(read(name, true), None, "{name}");
        }
    }
}
