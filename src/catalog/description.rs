//! All that is known of one table or view.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;

use super::joins::LikelyJoin;
use super::notes::TableNotes;
use super::page::Page;
use super::profile::{Profile, find_disuse};
use super::sample::Sample;
use super::stream::{Reader, Selection};
use super::style::{NOTE_BYTES, Style, relation_kind};
use super::words::plain;
use crate::config::notes::Notes;
use crate::json::{self, Members};
use crate::source::schema::{Column, Depth, Name, Relation, Scan};

const ENUM_LABELS_SHOWN: usize = 200;
/// What a column of the primary key takes beyond its name: quotes that may be escaped, and a comma.
const KEY_COLUMN_OVERHEAD: usize = 6;
/// Unused columns are folded only in a table with more columns, and by a sample with more rows, than this.
const FOLD_ABOVE: usize = 20;
/// Room for the keys of the lists of folded columns.
const FOLDED_KEYS_BYTES: usize = 120;
/// Parts of the names of flags that a query must heed, even if no row of the sample has them set.
const FLAG_PARTS: &str =
    "cancel delet void activ valid enabl disabl archiv closed revers storn iptal silin aktif pasif";
/// The most that a column's commonest values take.
const COMMON_BYTES: usize = 300;

/// Reads the one relation that has exactly this name.
pub struct Fetcher {
    name: Name,
    pub relation: Option<Relation>,
}

/// All that has been learnt of one table or view.
pub struct Description {
    pub relation: Relation,
    pub notes: Arc<Notes>,
    /// It has no columns if none was taken.
    pub sample: Sample,
    pub likely_joins: Vec<LikelyJoin>,
    pub warnings: Vec<String>,
}

/// What every page of a description starts with.
#[derive(Serialize)]
struct Head {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    name: String,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    definition: Option<String>,
    #[serde(skip_serializing_if = "json::is_default")]
    definition_cut: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    row_estimate: Option<u64>,
    #[serde(skip_serializing_if = "json::is_default")]
    partitions: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    primary_key: Vec<String>,
    /// The number of the key's columns, if some are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    primary_key_length: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sample: Option<Extent>,
}

/// Which rows the columns' values come from.
#[derive(Serialize)]
struct Extent {
    rows_read: usize,
    covers: &'static str,
}

/// An item of `columns`.
#[derive(Serialize)]
struct ColumnEntry<'a> {
    name: String,
    r#type: &'a str,
    nullable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    values: &'a [String],
    /// The number of an enum's labels, if some are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    value_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    legend: Option<Members<String, String>>,
    /// The number of a legend's codes, if some are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    legend_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sample: Option<Profile>,
}

/// An item of `foreign_keys`.
#[derive(Serialize)]
struct ForeignKeyEntry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<String>,
    references: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    referenced_columns: Vec<String>,
}

/// An item of `indexes`.
#[derive(Serialize)]
struct IndexEntry<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    columns: &'a [String],
    unique: bool,
}

impl Description {
    /// One page. `offset` counts columns, folded or not, then foreign keys, then indexes, then likely joins.
    ///
    /// Each page has a sample of its own, so no offset may depend on what that shows.
    pub fn to_page(&self, style: &Style, offset: usize) -> impl Serialize + use<> {
        let relation = &self.relation;
        let notes = TableNotes::find(&self.notes, &relation.name);
        let note = notes.note();
        let folds = relation.columns.len() > FOLD_ABOVE && self.sample.row_count() > FOLD_ABOVE;
        let max_bytes = style.max_bytes - if folds { FOLDED_KEYS_BYTES } else { 0 };
        // The head must leave room for the columns.
        let mut text_bytes = NOTE_BYTES;
        let mut head = Head::new(self, note.as_deref(), style, offset, text_bytes);
        while json::to_string(&head).len() > max_bytes / 2 && text_bytes > 32 {
            text_bytes /= 2;
            head = Head::new(self, note.as_deref(), style, offset, text_bytes);
        }
        let mut page = Page::new(head, "columns", offset, max_bytes);
        for column in &relation.columns {
            let disuse = (folds && !self.matters(column, &notes))
                .then(|| find_disuse(&self.sample, column))
                .flatten();
            let name = style.quote(&column.name);
            match disuse {
                Some((list, value)) => page.add(list, &column.name, || match value {
                    Some(value) => format!("{name} = {}", value.text()),
                    None => name,
                }),
                None => page.add("columns", &column.name, || {
                    ColumnEntry::new(column, &self.sample, &notes, style)
                }),
            }
        }
        for key in &relation.foreign_keys {
            page.add("foreign_keys", &key.target.name, || ForeignKeyEntry {
                name: key.constraint.as_deref(),
                columns: style.quote_all(&key.columns),
                references: style.spell(&key.target),
                referenced_columns: style.quote_all(&key.target_columns),
            });
        }
        for index in &relation.indexes {
            page.add("indexes", &index.name, || IndexEntry {
                name: &index.name,
                columns: &index.columns,
                unique: index.unique,
            });
        }
        let first_join = page.count();
        for (position, column) in relation.columns.iter().enumerate() {
            page.skip_to(first_join + position);
            let name = style.quote(&column.name);
            let joins = self.likely_joins.iter();
            for join in joins.filter(|join| join.columns.first() == Some(&name)) {
                page.add("likely_joins", &join.references, || join);
            }
        }
        page.finish("")
    }

    /// Whether a column is shown in full even if the sample has nothing in it.
    fn matters(&self, column: &Column, notes: &TableNotes<'_>) -> bool {
        let relation = &self.relation;
        let name = &column.name;
        let plain = plain(name);
        relation.primary_key.contains(name)
            || relation
                .foreign_keys
                .iter()
                .any(|it| it.columns.contains(name))
            || column.comment.as_ref().is_some_and(|it| !it.is_empty())
            || !notes.of_column(name).is_empty()
            || FLAG_PARTS.split(' ').any(|part| plain.contains(part))
    }
}

impl Fetcher {
    pub fn new(name: Name) -> Self {
        Self {
            name,
            relation: None,
        }
    }
}

impl Reader for Fetcher {
    fn selection(&self) -> Selection {
        Selection::Relations(Scan {
            is_for_rules: false,
            is_for_write: false,
            tables: true,
            views: true,
            only: Some(self.name.clone()),
            depth: Depth::Full,
        })
    }

    fn read_relation(&mut self, relation: Relation) -> ControlFlow<()> {
        self.relation = Some(relation);
        ControlFlow::Continue(())
    }
}

impl Head {
    /// Each free text takes at most `text_bytes`.
    fn new(
        description: &Description,
        note: Option<&str>,
        style: &Style,
        offset: usize,
        text_bytes: usize,
    ) -> Self {
        let relation = &description.relation;
        // The head is on every page, so a long key must leave room for the columns.
        let mut primary_key = style.quote_all(&relation.primary_key);
        let mut key_bytes = 0;
        primary_key.retain(|name| {
            key_bytes += name.len() + KEY_COLUMN_OVERHEAD;
            key_bytes <= style.max_bytes / 4
        });
        let key_length = relation.primary_key.len();
        let cut = |text: &String| json::cut_to_fit(text, text_bytes).into_owned();
        let show = |text: Option<&str>| style.show_text(text, text_bytes).as_ref().map(cut);
        let sql = relation.definition.as_deref().filter(|_| offset == 0);
        let sql_bytes = (2 * text_bytes).min(style.max_bytes / 4);
        let definition = sql.map(|sql| match &style.masker {
            Some(masker) => masker.mask(sql.trim(), sql_bytes + 1),
            None => (sql.trim().into(), false),
        });
        let sample = &description.sample;
        let extent = Extent {
            rows_read: sample.row_count(),
            covers: match () {
                () if sample.is_whole && sample.row_count() == 0 => {
                    "the whole table, which has no rows"
                }
                () if sample.is_whole => "the whole table",
                () if sample.has_both_ends => "only the first and last rows of a larger table",
                () => "only the first rows of a larger table",
            },
        };
        Self {
            warnings: description.warnings.iter().map(cut).collect(),
            note: show(note),
            definition_cut: (definition.as_ref())
                .is_some_and(|(sql, is_cut)| *is_cut || json::string_len(sql) > sql_bytes),
            definition: definition.map(|(sql, _)| json::cut_to_fit(&sql, sql_bytes).into()),
            sample: (!sample.columns.is_empty()).then_some(extent),
            name: style.spell(&relation.name),
            kind: relation_kind(relation.kind),
            comment: show(relation.comment.as_deref()),
            row_estimate: relation.shown_row_estimate(),
            partitions: relation.partitions,
            primary_key_length: (key_length > primary_key.len()).then_some(key_length),
            primary_key,
        }
    }
}

impl<'a> ColumnEntry<'a> {
    fn new(column: &'a Column, sample: &Sample, notes: &TableNotes<'_>, style: &Style) -> Self {
        let meaning = notes.meaning(&column.name);
        let labels = &column.enum_labels;
        let share = style.max_bytes / 8;
        let show = |text: &str| style.show_briefly(Some(text)).unwrap_or_default();
        let mut legend = Vec::new();
        let mut legend_bytes = 0;
        for (code, text) in meaning.legend {
            let pair = (show(code), show(text));
            legend_bytes += json::string_len(&pair.0) + json::string_len(&pair.1) + ":,".len();
            if legend_bytes > share.min(NOTE_BYTES) {
                break;
            }
            legend.push(pair);
        }
        Self {
            name: style.quote(&column.name),
            r#type: &column.data_type,
            nullable: column.nullable,
            note: style.show_text(meaning.note.as_deref(), NOTE_BYTES),
            unit: style.show_briefly(meaning.unit),
            legend_count: (legend.len() < meaning.legend.len()).then_some(meaning.legend.len()),
            legend: (!legend.is_empty()).then_some(Members(legend)),
            sample: Profile::new(sample, &column.name, share.min(COMMON_BYTES)),
            default: style.show_text(column.default.as_deref(), NOTE_BYTES),
            values: &labels[..labels.len().min(ENUM_LABELS_SHOWN)],
            value_count: (labels.len() > ENUM_LABELS_SHOWN).then_some(labels.len()),
            comment: style.show_text(column.comment.as_deref(), NOTE_BYTES),
        }
    }
}
