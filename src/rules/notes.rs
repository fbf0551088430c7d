//! The owner's own words and queries, without those that tell of something hidden.
//!
//! Only the rules and the visible schema decide, so nothing here shows whether a hidden thing exists. An entry on a
//! hidden table or column needs no sieve, since notes are looked up only for visible ones.

use std::sync::Arc;

use super::{Rules, to_name};
use crate::catalog::{NotesCheck, SchemaMap};
use crate::config::AccessRule;
use crate::config::notes::Notes;
use crate::pattern::{self, Caseless, fold};
use crate::query::{Language, NameReference, Path, References, TableReference, to_key};

/// Stands for a custom tool's placeholder, which is judged only once it is filled.
const INPUT: &str = "rowgate_input";

impl Rules {
    /// Takes the sentences that name something hidden out of every free text.
    pub fn sieve_notes(&self, notes: &Notes) -> Notes {
        let mut notes = notes.clone();
        notes.about = sieve_text(&self.entries, &notes.about, "");
        for entry in &mut notes.tables {
            entry.note = sieve_text(&self.entries, &entry.note, &entry.name.written);
        }
        for entry in &mut notes.columns {
            entry.note = sieve_text(&self.entries, &entry.note, &entry.name.table.written);
        }
        notes
    }

    /// Whether one of the owner's examples reads only what `map`, which is the caller's, has.
    pub fn shows_example(&self, query: &str, map: &SchemaMap) -> bool {
        let tables = match self.language {
            Language::Sql(dialect) => {
                let found = References::find(dialect, query, false).ok();
                let open = found.filter(|found| !self.closes(found));
                let name = |it: &TableReference| to_name(it.path.qualifier(), it.path.last());
                open.map(|found| found.catalog_tables().map(name).collect())
            }
            #[cfg(feature = "mongodb")]
            Language::Mongo => super::mongo::list_collections(query).ok(),
            _ => None,
        };
        let is_mapped = |name: &_| map.find_meant(name).is_some();
        tables.is_some_and(|tables: Vec<_>| tables.iter().all(is_mapped))
            && NotesCheck::finds_all_names(map, self.language, query)
    }

    /// Whether a custom tool's query names something hidden or closed, whatever its arguments are.
    pub fn closes_template(&self, template: &str) -> bool {
        let mut sql = String::new();
        for piece in template.split("{{") {
            match piece.split_once("}}") {
                Some((_, rest)) => sql.extend([INPUT, rest]),
                None => sql += piece,
            }
        }
        let found = self.dialect().map(|it| References::find(it, &sql, false));
        matches!(found, Some(Ok(found)) if self.closes(&found))
    }

    /// Whether the names alone show that a statement cannot run.
    fn closes(&self, found: &References<'_>) -> bool {
        let is_fixed = |path: &Path| !path.parts.iter().any(|part| fold(part).contains(INPUT));
        let mut entries = self.entries.iter();
        let allows_by_schema = entries.any(|it| it.allow_tables.iter().any(Caseless::has_dot));
        let closes_table = |table: &TableReference| {
            let name = to_name(table.path.qualifier(), table.path.last());
            let is_hidden_column = |column: &NameReference| {
                let qualifier = column.path.qualifier();
                is_fixed(&column.path)
                    && qualifier.is_none_or(|it| to_key(it) == to_key(&table.called))
                    && !found.tokens.before(column.path.span.start, 1).is("as")
                    && self.hides_column(&name, column.path.last())
            };
            // A bare name may be in a schema that is allowed.
            let is_known = is_fixed(&table.path) && !(name.visible && allows_by_schema);
            (is_known && self.hides_table(&name)) || found.names.iter().any(is_hidden_column)
        };
        let calls = found.calls.iter().filter(|call| !found.is_harmless(call));
        let mut own_calls = calls.map(|call| &call.path).filter(|path| is_fixed(path));
        (found.is_explained && !self.allows_explain())
            || own_calls.any(|it| !self.allows_function(&to_name(it.qualifier(), it.last())))
            || found.catalog_tables().any(closes_table)
    }
}

/// Takes the sentences that name something hidden out of a text. `table` is the one that it is about, if any.
pub fn sieve_text(entries: &[Arc<AccessRule>], text: &str, table: &str) -> String {
    let lines = text.split_inclusive('\n');
    let sentences = lines.flat_map(|line| line.split_inclusive(". "));
    let kept: String = sentences
        .filter(|sentence| !names_hidden(entries, sentence, table))
        .collect();
    match kept.len() < text.len() {
        true => kept.trim_end().into(),
        false => kept,
    }
}

/// A column's name may be an ordinary word, so it counts only where its table is named or meant.
fn names_hidden(entries: &[Arc<AccessRule>], sentence: &str, table: &str) -> bool {
    let sentence = fold(sentence);
    let table = fold(table);
    let words = sentence.split(|c: char| !c.is_alphanumeric() && !"_$*".contains(c));
    let has = |pattern: &Caseless, also: &str| {
        let pattern = fold(&pattern.written);
        let own_name = match pattern.rsplit_once('.') {
            Some((schema, "*")) => schema,
            Some((_, name)) => name,
            None => &pattern,
        };
        let fits = |word: &str| pattern::matches(own_name, word);
        words.clone().any(fits) || also.split('.').any(fits)
    };
    entries.iter().any(|entry| {
        let mut columns = entry.hide_columns.iter();
        entry.hide_tables.iter().any(|it| has(it, ""))
            || columns.any(|it| has(&it.column, "") && has(&it.table, &table))
    })
}
