//! A config file as values with line numbers, whatever its format.

use std::path::Path;

use crate::error::Error;

/// The syntax of a config file, which also settles how strictly it is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Every mistake is an error.
    Toml,
    /// Keys may have any letter case, and what exposes nothing is only a warning.
    Yaml,
}

/// Keys and their values, in the order of the file.
pub type Table = Vec<Entry>;

/// One key of a table. Its node's line is that of the key.
#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub node: Node,
}

/// A value and its place. It has no `Debug`, because any text may be a secret.
#[derive(Clone)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

/// What a key or an item of a list holds, before a reader has given it a meaning.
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
    /// Tells the format by the file's extension, or else by its first line that says anything.
    pub fn of(path: &Path, text: &str) -> Self {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let first_line = text
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty() && !line.starts_with('#'))
            .unwrap_or_default();
        let first_mark = first_line.matches([':', '=', '[']).next();
        let looks_like_yaml = first_line.starts_with(['-', '%', '{']) || first_mark == Some(":");
        match extension.to_str() {
            Some("yaml" | "yml") => Self::Yaml,
            Some("toml") => Self::Toml,
            _ if looks_like_yaml => Self::Yaml,
            _ => Self::Toml,
        }
    }
}

/// An error in the form `FILE:LINE: KEY: PROBLEM`.
pub fn error_at(path: &Path, line: usize, key: &str, problem: &str) -> Error {
    let path = path.display();
    let separator = if key.is_empty() { "" } else { ": " };
    Error::invalid(format!("{path}:{line}: {key}{separator}{problem}"))
}
