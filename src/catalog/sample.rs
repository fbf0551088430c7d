//! A few rows of one table, masked like any result.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::value::RawValue;

use super::class::Class;
use super::credentials::{
    REDACTED, carries_credential, holds_settings, is_credential_setting, may_name_settings,
};
use super::map::Lookup;
use crate::json;
use crate::pattern::fold;
use crate::rows::{self, ResultSet};
use crate::source::schema::{Column, Relation};

/// The cells that one or two probes gave.
#[derive(Default)]
pub struct Sample {
    /// The names of the columns that were read.
    pub columns: Vec<String>,
    /// Whether these are all the rows that there are.
    pub is_whole: bool,
    /// Whether the last rows of the table are among them, and not only the first.
    pub has_both_ends: bool,
    /// For each column, whether a value of it is hidden in whole or in part.
    masked: Vec<bool>,
    /// For each column that may hold the values of settings, its class.
    settings: Vec<Option<Class>>,
    /// Whether a column that may hold their names went unread, so that any of them may be a credential.
    lacks_names: bool,
    /// The JSON of each cell, row after row, and where each ends.
    cells: String,
    ends: Vec<u32>,
}

/// One value as a query's result shows it, in JSON.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stored<'a>(pub &'a str);

impl Sample {
    pub fn new(relation: &Relation, columns: &[&Column]) -> Self {
        let is_unread = |column: &Column| columns.iter().all(|it| it.name != column.name);
        let to_class = |it: &&Column| holds_settings(it).then(|| Class::of(&it.data_type));
        Self {
            settings: columns.iter().map(to_class).collect(),
            lacks_names: relation.has_hidden_columns
                || relation
                    .columns
                    .iter()
                    .any(|it| may_name_settings(it) && is_unread(it)),
            columns: columns.iter().map(|column| column.name.clone()).collect(),
            masked: vec![false; columns.len()],
            ..Self::default()
        }
    }

    /// Adds the first `most` rows of a probe's result.
    pub fn add_rows(&mut self, result: &ResultSet, most: usize) {
        for (position, is_masked) in self.masked.iter_mut().enumerate() {
            *is_masked |= result.masked_columns.contains(&position);
        }
        // Growing step by step would leave copies behind in the heap.
        self.cells.reserve(result.rows().0.len());
        self.ends
            .reserve(most.min(result.row_count()) * self.columns.len());
        for row in result.each_row().take(most) {
            let cells: Vec<&RawValue> = serde_json::from_str(row).unwrap_or_default();
            if cells.len() != self.columns.len() {
                continue;
            }
            // A table of settings has the name of a credential in one column, and the credential in another.
            let is_credential = |class| {
                let mut texts = cells.iter().filter(|cell| cell.get().starts_with('"'));
                self.lacks_names
                    || texts.any(|it| is_credential_setting(&Stored(it.get()).text(), class))
            };
            for (position, cell) in cells.iter().enumerate() {
                let is_hidden = self.settings[position].is_some_and(is_credential)
                    || carries_credential(&Stored(cell.get()).text());
                self.masked[position] |= is_hidden;
                self.cells += if is_hidden { REDACTED } else { cell.get() };
                self.ends.push(self.cells.len() as u32);
            }
        }
    }

    /// Puts the rows in an order that only their values decide.
    pub fn forget_order(&mut self) {
        let cells = std::mem::take(&mut self.cells);
        let ends = std::mem::take(&mut self.ends);
        let cell = |at: usize| {
            let start = at.checked_sub(1).map_or(0, |before| ends[before]);
            &cells[start as usize..ends[at] as usize]
        };
        let width = self.columns.len().max(1);
        let row = |row: usize| (row * width..(row + 1) * width).map(cell);
        let spell = |at| row(at).flat_map(|cell| [cell, ","]).collect();
        let alike = Lookup::new(&mut (0..ends.len() / width).map(spell));
        for cell in alike.groups().flatten().flat_map(row) {
            self.cells += cell;
            self.ends.push(self.cells.len() as u32);
        }
    }

    /// Whether masking has changed a value of this column.
    pub fn is_masked(&self, column: &str) -> bool {
        self.find(column).is_some_and(|at| self.masked[at])
    }

    /// The position of a column, if it was read.
    pub fn find(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|name| name == column)
    }

    pub fn row_count(&self) -> usize {
        self.ends.len() / self.columns.len().max(1)
    }

    /// A column's value in each row, nulls too. There are none if it was not read.
    pub fn values(&self, column: &str) -> impl Iterator<Item = Stored<'_>> {
        let cells = self.find(column).unwrap_or(self.ends.len())..self.ends.len();
        cells.step_by(self.columns.len().max(1)).map(|cell| {
            let start = cell.checked_sub(1).map_or(0, |before| self.ends[before]);
            Stored(&self.cells[start as usize..self.ends[cell] as usize])
        })
    }

    /// A column's distinct values other than null, each with its count, in the order in which they first come.
    pub fn tally(&self, column: &str) -> Vec<(Stored<'_>, usize)> {
        let mut positions: HashMap<&str, usize> = HashMap::new();
        let mut counts = Vec::new();
        for value in self.values(column).filter(|value| !value.is_null()) {
            let position = *positions.entry(value.0).or_insert(counts.len());
            if position == counts.len() {
                counts.push((value, 0));
            }
            counts[position].1 += 1;
        }
        counts
    }
}

impl<'a> Stored<'a> {
    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    /// A string without its quotes and escapes, or else the JSON.
    pub fn text(self) -> Cow<'a, str> {
        let inner = self.0.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        match inner {
            Some(inner) if !inner.contains('\\') => inner.into(),
            _ => serde_json::from_str(self.0).map_or(self.0.into(), Cow::Owned),
        }
    }

    /// The JSON, or if that is longer than `max_bytes`, the start of its text as a string.
    pub fn cut(self, max_bytes: usize) -> String {
        if self.0.len() <= max_bytes {
            return self.0.into();
        }
        rows::quote(&json::cut_to_fit(self.text().trim_end(), max_bytes))
    }

    /// The value as joins compare it: `7`, `"7.00"` and `"7  "` are the same, and letter case does not matter.
    pub fn as_key(self) -> String {
        let text = self.text();
        let fraction = self.number().and(text.split_once('.'));
        match fraction.filter(|(_, digits)| digits.bytes().all(|digit| digit == b'0')) {
            Some((whole, _)) => whole.into(),
            None => fold(text.trim_end()),
        }
    }

    /// The value as a number, also if it came as a string, as a decimal does.
    pub fn number(self) -> Option<f64> {
        self.text().parse().ok().filter(|it: &f64| it.is_finite())
    }
}
