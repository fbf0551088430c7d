//! The `[[access]]` sections.

use std::sync::Arc;

use crate::config::keys::keys;
use crate::config::notes::ColumnPattern;
use crate::config::notes_file::{WrittenName, to_column_pattern, to_table_pattern};
use crate::config::read;
use crate::config::section::Section;
use crate::config::text::{CURLY_QUOTES, ODD_SPACES};
use crate::config::tree::Value;
use crate::engine::{Engine, Location};
use crate::error::{Error, Result};
use crate::pattern::{Caseless, fold};
use crate::query::Language;

/// The keys that say what is hidden. Anywhere but in an entry they would hide nothing.
pub const RULE_KEYS: [&str; 5] = [
    "allow_tables",
    "hide_tables",
    "hide_columns",
    "row_filters",
    "allow_functions",
];
const MAX_ENTRIES: usize = 256;
/// Of one key. Each table is held against each pattern.
const MAX_PATTERNS: usize = 1024;
const MAX_PATTERN_BYTES: usize = 512;
/// A condition is copied into a statement once for each mention of its table.
const MAX_CONDITION_BYTES: usize = 4096;
/// The wildcards and separators of SQL, shells and regular expressions.
const FOREIGN_MARKS: [char; 10] = ['%', '?', ',', ';', '|', '^', '\\', '{', '!', '\''];

keys! {
    /// One entry of the access rules. Every entry that fits a call applies, so an entry can only narrow.
    #[derive(Debug, PartialEq, Eq)]
    pub struct AccessRule {
        pub sources: Vec<Caseless> = everything() => read_scope,
        /// A caller without a name has the empty one.
        pub clients: Vec<Caseless> = everything() => read_scope,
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

/// What is wrong with one item of a list, in words that follow its number.
type Problem = &'static str;

impl AccessRule {
    pub fn covers_source(&self, source: &str) -> bool {
        fits(&self.sources, source)
    }

    pub fn covers_client(&self, client: Option<&str>) -> bool {
        let client = client.unwrap_or_default();
        fits(&self.clients, client) && !fits(&self.except_clients, client)
    }

    /// Whether no choice of a name can get a source past this entry.
    pub fn covers_every_source(&self) -> bool {
        self.covers_source("")
    }

    /// Fails if this entry cannot be enforced on a source of this engine, and says what to write.
    pub fn check_engine(&self, source: &str, engine: &Engine) -> Result<(), String> {
        let hides_parts = !self.hide_columns.is_empty() || !self.row_filters.is_empty();
        let (lack, remedy) = match (engine.location, engine.language) {
            (Location::Api | Location::BuiltIn, _) => ("has no tables to hide", ""),
            (_, Language::Mongo) if hides_parts => (
                "takes no hide_columns or row_filters",
                ", or hide whole collections with hide_tables",
            ),
            _ => return Ok(()),
        };
        Err(format!(
            "the {} source {source} {lack}; give this entry a sources = [...] that leaves it out{remedy}",
            engine.name
        ))
    }
}

pub fn read(sections: Vec<Section<'_>>) -> Result<Vec<Arc<AccessRule>>> {
    let mut rules = Vec::new();
    for mut section in sections {
        if rules.len() == MAX_ENTRIES {
            let problem = format!("there may be {MAX_ENTRIES} entries at most");
            return Err(section.error("", &problem));
        }
        let mut rule = AccessRule {
            line: section.line_of(""),
            ..AccessRule::default()
        };
        rule.read_keys(&mut section)?;
        section.reject_any_unknown()?;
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

/// Reads `sources` or `clients`, where an empty list would turn the entry off unnoticed.
fn read_scope(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<Caseless>>> {
    let patterns = read_patterns(section, key)?;
    if patterns.as_ref().is_some_and(Vec::is_empty) {
        let problem = "is empty, so the entry would never apply; leave the key out to cover all";
        return Err(section.error(key, problem));
    }
    Ok(patterns)
}

fn read_patterns(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<Caseless>>> {
    read_list(section, key, |text| {
        if text.contains(FOREIGN_MARKS) {
            return Err("must be one name, and its only wildcard is *");
        }
        Ok(Caseless::new(text))
    })
}

fn read_object_patterns(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<Caseless>>> {
    read_list(section, key, to_object_pattern)
}

fn read_column_patterns(
    section: &mut Section<'_>,
    key: &str,
) -> Result<Option<Vec<ColumnPattern>>> {
    read_list(section, key, |text| {
        split_pattern(text, 4)?;
        to_column_pattern(text, false)
            .ok_or(r#"must be TABLE.COLUMN, such as "staff.wage", or "*.wage" for every table"#)
    })
}

fn read_row_filters(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<RowFilter>>> {
    let Some(value) = section.ask(key) else {
        return Ok(None);
    };
    let mut filters = Vec::new();
    match add_filters(&mut filters, None, &value) {
        Ok(()) => Ok(Some(filters)),
        Err(problem) => Err(item_error(section, key, filters.len(), problem)),
    }
}

fn read_list<T>(
    section: &mut Section<'_>,
    key: &str,
    convert: fn(&str) -> Result<T, Problem>,
) -> Result<Option<Vec<T>>> {
    let Some(texts) = read::texts(section, key)? else {
        return Ok(None);
    };
    let mut patterns = Vec::new();
    for (index, text) in texts.iter().enumerate() {
        let pattern = check_item(index, text).and_then(|()| convert(text));
        patterns.push(pattern.map_err(|problem| item_error(section, key, index, problem))?);
    }
    Ok(Some(patterns))
}

/// TOML reads the bare key `sales.orders` as a table within a table.
fn add_filters(
    filters: &mut Vec<RowFilter>,
    table: Option<&str>,
    value: &Value,
) -> Result<(), Problem> {
    match (value, table) {
        (Value::Table(entries), _) if table.is_none() || !entries.is_empty() => {
            let start = table.map(|table| format!("{table}.")).unwrap_or_default();
            entries.iter().try_for_each(|entry| {
                let table = start.clone() + entry.key.trim();
                add_filters(filters, Some(&table), &entry.node.value)
            })
        }
        (Value::Text(text) | Value::Loose(text), Some(table)) if !text.trim().is_empty() => {
            check_item(filters.len(), table)?;
            let first_word = text.split_whitespace().next().unwrap_or_default();
            if first_word.eq_ignore_ascii_case("where") {
                return Err("must be the condition alone, without WHERE");
            }
            if text.len() > MAX_CONDITION_BYTES {
                return Err("has a condition of more than 4096 bytes");
            }
            filters.push(RowFilter {
                table: to_object_pattern(table)?,
                condition: text.trim().into(),
            });
            Ok(())
        }
        _ => Err(r#"must give a table its condition, as in { orders = "branch = 3" }"#),
    }
}

fn check_item(index: usize, text: &str) -> Result<(), Problem> {
    let is_odd = |c: char| c.is_control() || ODD_SPACES.contains(&c) || CURLY_QUOTES.contains(&c);
    Err(match text {
        "" => "is empty",
        _ if index >= MAX_PATTERNS => "is one too many; let * stand for several names",
        _ if text.len() > MAX_PATTERN_BYTES => "is longer than 512 bytes",
        _ if text.contains(is_odd) => "has a curly quote or an invisible character; type it again",
        _ => return Ok(()),
    })
}

fn to_object_pattern(text: &str) -> Result<Caseless, Problem> {
    Ok(to_table_pattern(&split_pattern(text, 3)?))
}

/// Splits a name into its parts. What was most likely meant otherwise is refused, since it would match nothing.
fn split_pattern(text: &str, most_parts: usize) -> Result<Vec<String>, Problem> {
    let name = WrittenName::read(text);
    let has_empty_end = [name.parts.first(), name.parts.last()].contains(&Some(&String::new()));
    Err(match &name.unquoted {
        _ if name.has_open_quote => "has a quote or a bracket that is not closed",
        rest if rest.contains(FOREIGN_MARKS) => {
            "must be one name, and its only wildcard is *; put a name that has a mark such as % in [brackets]"
        }
        rest if has_empty_end || rest.contains(" .") => "needs a name right before and after a dot",
        _ if name.parts.len() > most_parts => {
            "has too many dots; put a name that has one in [brackets]"
        }
        _ => return Ok(name.parts),
    })
}

fn item_error(section: &Section<'_>, key: &str, index: usize, problem: Problem) -> Error {
    section.error(key, &format!("item {} {problem}", index + 1))
}
