//! The `[[access]]` sections.

use std::sync::Arc;

use crate::config::keys::keys;
use crate::config::notes::ColumnPattern;
use crate::config::notes_file::{split_name, to_column_pattern, to_table_pattern};
use crate::config::read;
use crate::config::section::Section;
use crate::config::tree::Value;
use crate::error::Result;
use crate::pattern::{Caseless, fold};

keys! {
    /// One entry of the access rules. Every entry that fits a call applies, so an entry can only narrow.
    #[derive(Debug, PartialEq, Eq)]
    pub struct AccessRule {
        pub sources: Vec<Caseless> = everything() => read_patterns,
        /// A caller without a name has the empty one.
        pub clients: Vec<Caseless> = everything() => read_patterns,
        pub except_clients: Vec<Caseless> = Vec::new() => read_patterns,
        pub allow_tables: Vec<Caseless> = everything() => read_object_patterns,
        pub hide_tables: Vec<Caseless> = Vec::new() => read_object_patterns,
        pub hide_columns: Vec<ColumnPattern> = Vec::new() => read_column_patterns,
        pub row_filters: Vec<RowFilter> = Vec::new() => read_row_filters,
        /// The database's own functions and procedures, which rules otherwise shut out.
        pub allow_functions: Vec<Caseless> = Vec::new() => read_object_patterns,
        /// Where the entry starts in its file.
        pub line: usize = 0,
    }
}

/// The condition that a row of some tables must meet to be seen.
#[derive(Debug, PartialEq, Eq)]
pub struct RowFilter {
    pub table: Caseless,
    /// SQL in the source's own dialect.
    pub condition: String,
}

impl AccessRule {
    pub fn covers_source(&self, source: &str) -> bool {
        fits(&self.sources, source)
    }

    pub fn covers_client(&self, client: Option<&str>) -> bool {
        let client = client.unwrap_or_default();
        fits(&self.clients, client) && !fits(&self.except_clients, client)
    }
}

pub fn read(sections: Vec<Section<'_>>) -> Result<Vec<Arc<AccessRule>>> {
    let mut rules = Vec::new();
    for mut section in sections {
        let mut rule = AccessRule {
            line: section.line_of(""),
            ..AccessRule::default()
        };
        rule.read_keys(&mut section)?;
        section.reject_unknown()?;
        rules.push(Arc::new(rule));
    }
    Ok(rules)
}

fn everything() -> Vec<Caseless> {
    vec![Caseless::new("*")]
}

fn fits(patterns: &[Caseless], name: &str) -> bool {
    let name = fold(name);
    patterns.iter().any(|pattern| pattern.matches(&name))
}

fn read_patterns(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<Caseless>>> {
    let texts = read::texts(section, key)?;
    Ok(texts.map(|texts| texts.iter().map(|text| Caseless::new(text)).collect()))
}

fn read_object_patterns(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<Caseless>>> {
    let to_pattern = |text: &String| to_table_pattern(&split_name(text));
    let texts = read::texts(section, key)?;
    Ok(texts.map(|texts| texts.iter().map(to_pattern).collect()))
}

fn read_column_patterns(
    section: &mut Section<'_>,
    key: &str,
) -> Result<Option<Vec<ColumnPattern>>> {
    let Some(texts) = read::texts(section, key)? else {
        return Ok(None);
    };
    let patterns = texts.iter().map(|text| to_column_pattern(text, false));
    let problem = r#"takes TABLE.COLUMN, such as "staff.wage", or "*.wage" for every table"#;
    match patterns.collect() {
        None => Err(section.error(key, problem)),
        patterns => Ok(patterns),
    }
}

fn read_row_filters(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<RowFilter>>> {
    let Some(value) = section.ask(key) else {
        return Ok(None);
    };
    let mut filters = Vec::new();
    let problem = r#"must give a condition for each table, as in { orders = "branch = 3" }"#;
    add_filters(&mut filters, None, &value).ok_or_else(|| section.error(key, problem))?;
    Ok(Some(filters))
}

/// TOML reads the bare key `sales.orders` as a table within a table.
fn add_filters(filters: &mut Vec<RowFilter>, table: Option<&str>, value: &Value) -> Option<()> {
    match value {
        Value::Table(entries) => entries.iter().try_for_each(|entry| {
            let start = table.map(|table| format!("{table}.")).unwrap_or_default();
            add_filters(filters, Some(&(start + &entry.key)), &entry.node.value)
        }),
        Value::Text(condition) if !condition.trim().is_empty() => {
            filters.push(RowFilter {
                table: to_table_pattern(&split_name(table?)),
                condition: condition.trim().into(),
            });
            Some(())
        }
        _ => None,
    }
}
