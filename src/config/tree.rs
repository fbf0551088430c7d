//! A config file as values with line numbers, whatever its format.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use crate::error::{Error, Result};

pub const CURLY_QUOTES: [char; 4] = ['“', '”', '‘', '’'];
/// No-break and zero-width spaces, which come with text that is pasted from a page or a document.
pub const ODD_SPACES: [char; 5] = ['\u{a0}', '\u{202f}', '\u{200b}', '\u{2060}', '\u{feff}'];
pub const BACKSLASH_ADVICE: &str = "; put text with a backslash in 'single quotes'";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Toml,
    /// Read as CoreMCP reads it: leniently, and with its defaults.
    Yaml,
}

/// Keys and their values, in the order of the file.
pub type Table = Vec<(String, Node)>;

/// Has no `Debug`: any text may be a secret.
#[derive(Clone)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

#[derive(Clone)]
pub enum Value {
    /// A YAML scalar or a variable, as written. Its key decides whether it is text, a number or a flag.
    Loose(String),
    /// A YAML key without a value.
    #[cfg(feature = "yaml")]
    Null,
    Text(String),
    Integer(i64),
    Bool(bool),
    List(Vec<Node>),
    Table(Table),
    /// A TOML fraction or date, as written.
    Written(String),
    /// A huge integer, which no key takes.
    Other,
}

impl Format {
    /// By the file's extension, or else by its first line that says anything.
    pub fn of(path: &Path, text: &str) -> Self {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let first = text
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty() && !line.starts_with('#'));
        let looks_like_yaml = first.is_some_and(|line| {
            line.starts_with(['-', '%', '{']) || line.matches([':', '=', '[']).next() == Some(":")
        });
        match extension.to_str() {
            Some("yaml" | "yml") => Self::Yaml,
            Some("toml") => Self::Toml,
            _ if looks_like_yaml => Self::Yaml,
            _ => Self::Toml,
        }
    }

    pub fn parse(self, path: &Path, text: &str) -> Result<Table> {
        match self {
            Self::Toml => from_toml(path, text),
            #[cfg(feature = "yaml")]
            Self::Yaml => crate::compat::coremcp::yaml::parse(path, text),
            #[cfg(not(feature = "yaml"))]
            Self::Yaml => Err(Error::invalid(format!(
                "{}: this rowgate reads only TOML; use a build that has the cargo feature `yaml`",
                path.display()
            ))),
        }
    }
}

fn from_toml(path: &Path, text: &str) -> Result<Table> {
    let lines = Lines(memchr::memchr_iter(b'\n', text.as_bytes()).collect());
    match DeTable::parse(text) {
        Ok(table) => Ok(convert_table(table.into_inner(), &lines)),
        // The error's `Display` would quote the line, secret and all.
        Err(error) => {
            let line = lines.at(error.span().map_or(0, |span| span.start));
            let source = text.lines().nth(line - 1).unwrap_or_default();
            let advice = advice(error.message(), source).unwrap_or_default();
            let problem = format!("not valid TOML: {}{advice}", error.message());
            Err(located(path, line, leading_key(source), &problem))
        }
    }
}

pub fn is_quote(character: char) -> bool {
    matches!(character, '"' | '\'') || CURLY_QUOTES.contains(&character)
}

/// An error in the form `FILE:LINE: KEY: PROBLEM`.
pub fn located(path: &Path, line: usize, key: &str, problem: &str) -> Error {
    let separator = if key.is_empty() { "" } else { ": " };
    Error::invalid(format!(
        "{}:{line}: {key}{separator}{problem}",
        path.display()
    ))
}

/// What to add to a parser's `message` about `line`.
pub fn advice(message: &str, line: &str) -> Option<&'static str> {
    Some(if line.contains(CURLY_QUOTES) {
        "; use straight quotes, not curly ones"
    } else if line.contains(ODD_SPACES) {
        "; this line has no-break spaces or invisible characters, so type it again"
    } else if line.contains('\r') {
        "; save the file with LF or CRLF line endings"
    } else if line.starts_with("```") {
        "; remove the ``` lines that were pasted with it"
    } else if line.contains('\\')
        && ["escape", "unicode", "hex"]
            .iter()
            .any(|word| message.contains(word))
    {
        BACKSLASH_ADVICE
    } else {
        return None;
    })
}

/// The offset of each line feed.
struct Lines(Vec<usize>);

impl Lines {
    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}

fn convert_table(table: DeTable<'_>, lines: &Lines) -> Table {
    let mut entries = Table::new();
    for (key, value) in table {
        let line = lines.at(key.span().start);
        let node = Node {
            line,
            value: convert(value.into_inner(), lines),
        };
        let position = entries.partition_point(|(_, other)| other.line <= line);
        entries.insert(position, (key.into_inner().into_owned(), node));
    }
    entries
}

fn convert(value: DeValue<'_>, lines: &Lines) -> Value {
    match value {
        DeValue::String(text) => Value::Text(text.into_owned()),
        DeValue::Integer(digits) => i64::from_str_radix(digits.as_str(), digits.radix())
            .map_or(Value::Other, Value::Integer),
        DeValue::Boolean(flag) => Value::Bool(flag),
        DeValue::Array(items) => Value::List(
            items
                .into_iter()
                .map(|item| Node {
                    line: lines.at(item.span().start),
                    value: convert(item.into_inner(), lines),
                })
                .collect(),
        ),
        DeValue::Table(table) => Value::Table(convert_table(table, lines)),
        DeValue::Float(digits) => Value::Written(digits.as_str().into()),
        DeValue::Datetime(moment) => Value::Written(moment.to_string()),
    }
}

/// The key of a `key = value` line, if it looks like one of ours and so not like a piece of a secret.
fn leading_key(line: &str) -> &str {
    let key = line.split_once('=').map_or("", |(key, _)| key.trim());
    if key
        .bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
    {
        key
    } else {
        ""
    }
}
