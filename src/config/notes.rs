//! The owner's notes on one source, from its `notes_file`.

use crate::pattern::Caseless;

/// What the owner knows and the schema does not say. A text that was not given is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    pub about: String,
    pub tables: Vec<TableNote>,
    pub columns: Vec<ColumnNote>,
    pub examples: Vec<Example>,
    /// The names of the entries that say nothing yet, as written. Only a new draft looks at them.
    pub unfilled: Vec<String>,
}

/// One `[[tables]]` entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableNote {
    pub line: usize,
    pub name: Caseless,
    pub note: String,
    pub also_called: Vec<String>,
}

/// One `[[columns]]` entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ColumnNote {
    pub line: usize,
    pub name: ColumnPattern,
    pub note: String,
    pub unit: String,
    pub also_called: Vec<String>,
    /// Each stored value, and what it means.
    pub legend: Vec<(String, String)>,
    pub references: Option<ColumnPattern>,
}

/// `TABLE.COLUMN`, where the table may have its schema before it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ColumnPattern {
    pub table: Caseless,
    pub column: Caseless,
}

/// One `[[examples]]` entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Example {
    #[serde(skip)]
    pub line: usize,
    pub question: String,
    pub query: String,
}

impl ColumnPattern {
    /// How much of a table's and a column's name it spells out.
    pub fn exactness(&self) -> usize {
        self.table.exactness() + self.column.exactness()
    }
}

impl ColumnNote {
    /// The texts that a search looks in.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let meanings = self.legend.iter().map(|(_, meaning)| meaning);
        let texts = self.also_called.iter().chain([&self.note]).chain(meanings);
        texts.map(String::as_str)
    }
}
