//! The owner's legends, units and notes for the columns that a query names, to stand beside its result.

use super::map::{Lookup, MappedTable, SchemaMap};
use super::named::Named;
use super::notes::{FoldedName, Meaning, TableNotes};
use super::style::{NOTE_BYTES, Style};
use crate::config::notes::Notes;
use crate::json;
use crate::pattern::fold;
use crate::rows::{self, Table};
use crate::source::schema::Name;

/// More would not fit beside a result anyway.
const MOST_FOUND: usize = 100;
/// Of the tables behind one view, those behind other views included.
const MOST_BEHIND_VIEW: usize = 32;
/// The tables that one text names.
const MOST_NAMED: usize = 3;
/// A text is not cut shorter than this to make room for later ones.
const LEAST_BYTES: usize = 160;
/// Holds the words that say how many codes or columns are left out.
const MORE_BYTES: usize = 48;

/// Where the notes for one query come from, and how they are shown.
pub struct Legends<'a> {
    pub notes: &'a Notes,
    /// If a map is at hand, it tells which table has a column, and what a view reads.
    pub map: Option<&'a SchemaMap>,
    pub style: Style,
    pub names_tables: bool,
    /// Under access rules, the only tables and columns that get notes. A query can give any name to its own values.
    pub readable: Option<&'a [Readable<'a>]>,
}

/// A table that access rules have let a query read.
pub struct Readable<'a> {
    pub name: Name,
    /// `None` stands for all.
    pub columns: Option<Vec<&'a str>>,
}

/// A table that has notes on its columns, and that a name in the query stands for.
struct Origin<'a> {
    /// The position of that name in [`Named::tables`].
    mention: usize,
    label: String,
    notes: TableNotes<'a>,
    /// The table that the query names, and the one with the notes. They differ for a view.
    mapped: Option<[MappedTable<'a>; 2]>,
    /// The columns of the table that the query names, if access rules have told them.
    columns: Option<&'a [&'a str]>,
}

/// What the notes say of one column of the query.
struct Found<'a> {
    /// The tables of the query for which this holds.
    tables: Vec<&'a str>,
    column: &'a str,
    meaning: Meaning<'a>,
}

impl<'a> Legends<'a> {
    /// Writes the texts for the result's `notes`, those with a legend or a unit first.
    pub fn write(&self, query: &str, result: &Table) -> Vec<String> {
        let mut named = Named::find(self.style.language, query);
        let origins = self.find_origins(&named);
        if !named.starred.is_empty() {
            let names = match self.style.language {
                #[cfg(feature = "mongodb")]
                crate::query::Language::Mongo => list_fields(&origins, result),
                _ => result.column_names().to_vec(),
            };
            // A bare star may stand in a subquery, and then a column that the query names is known better from there.
            let is_bare = named.starred.len() == named.tables.len();
            let is_known = |name: &&String| {
                is_bare
                    && named
                        .columns
                        .iter()
                        .any(|(known, _)| known.eq_ignore_ascii_case(name))
                    && names.iter().filter(|other| other == name).count() == 1
            };
            let passed_on = names.iter().filter(|name| !is_known(name));
            let passed_on: Vec<_> = passed_on
                .map(|name| (name.clone(), named.starred.clone()))
                .collect();
            named.columns.extend(passed_on);
        }
        let mut found = Vec::new();
        for (column, tables) in &named.columns {
            let rivals = origins.iter().filter(|it| tables.contains(&it.mention));
            for origin in rivals.filter(|origin| origin.may_have(column)) {
                add(&mut found, origin, column);
            }
        }
        self.fit(&found, query, result)
    }

    fn find_origins(&self, named: &Named) -> Vec<Origin<'a>> {
        let mut origins = Vec::new();
        for (mention, (schema, name)) in named.tables.iter().enumerate() {
            let written = Name {
                schema: schema.clone(),
                name: name.clone(),
                visible: schema.is_none(),
            };
            let readable = self
                .readable
                .map(|all| all.iter().find(|it| it.is_called(&written)));
            if matches!(readable, Some(None)) {
                continue;
            }
            let readable = readable.flatten();
            let mut add = |name: Name, mapped: Option<[MappedTable<'a>; 2]>| {
                let mut label = match &name.schema {
                    Some(schema) if !name.visible => format!("{schema}.{}", name.name),
                    _ => name.name.clone(),
                };
                // A view can give the same name to other values, which the map does not know.
                if let Some([view, _]) =
                    mapped.filter(|[one, other]| one.position != other.position)
                {
                    label = format!("If {} passes it on, {label}", view.bare_name());
                }
                let notes = TableNotes::find(self.notes, &name);
                if !notes.columns.is_empty() {
                    origins.push(Origin {
                        mention,
                        label,
                        notes,
                        mapped,
                        columns: readable.and_then(|it| it.columns.as_deref()),
                    });
                }
            };
            match (
                self.map
                    .zip(self.map.and_then(|map| map.find_meant(&written))),
                readable,
            ) {
                (Some((map, table)), _) => {
                    for behind in map.find_read_by(table, MOST_BEHIND_VIEW) {
                        add(behind.name(), Some([table, behind]));
                    }
                }
                (None, Some(table)) => add(table.name.clone(), None),
                (None, None) => {
                    for name in self.guess_names(schema, name) {
                        add(name, None);
                    }
                }
            }
        }
        origins
    }

    /// Without a map, a bare name may be in any schema for which the notes have it. The label then says which.
    fn guess_names(&self, schema: &Option<String>, name: &str) -> Vec<Name> {
        let in_schema = |schema: Option<String>| Name {
            visible: schema.as_ref().is_none_or(|it| it.contains('*')),
            schema,
            name: name.into(),
        };
        let mut names = Vec::new();
        for note in self.notes.columns.iter().filter(|_| schema.is_none()) {
            if let Some((schema, _)) = note.name.table.written.split_once('.') {
                let name = in_schema(Some(schema.into()));
                if !names.contains(&name) && FoldedName::new(&name).fits(&note.name.table) {
                    names.push(name);
                }
            }
        }
        if names.is_empty() {
            names.push(in_schema(schema.clone()));
        }
        names
    }

    fn fit(&self, found: &[Found<'_>], query: &str, result: &Table) -> Vec<String> {
        let texts: Vec<_> = found.iter().map(|it| self.show(it, &it.meaning)).collect();
        let mut room = result.notes_room().saturating_sub(MORE_BYTES);
        let even_share = room / found.len().max(1);
        let mut shown = Vec::new();
        for (position, (it, text)) in found.iter().zip(&texts).enumerate() {
            let later = texts[position + 1..].iter();
            let kept: usize = later.map(|it| measure(it).min(even_share)).sum();
            let share = room.saturating_sub(kept).max(LEAST_BYTES).min(room);
            let text = if measure(text) <= share {
                text.clone()
            } else if share >= LEAST_BYTES {
                self.shorten(it, share, &list_seen(it.column, query, result))
            } else {
                let left = found.len() - position;
                shown.push(format!("describe_table has notes on {left} more columns."));
                break;
            };
            room -= measure(&text);
            shown.push(text);
        }
        shown
    }

    /// Leaves out codes until the rest fits, first those that neither the query nor the result has.
    fn shorten(&self, found: &Found<'_>, share: usize, seen: &Lookup) -> String {
        let whole = found.meaning.legend;
        let without_codes = Meaning {
            legend: &[],
            note: None,
            ..found.meaning
        };
        let mut room =
            share.saturating_sub(measure(&self.show(found, &without_codes)) + MORE_BYTES);
        let mut legend = Vec::new();
        for wants_seen in [true, false] {
            for entry @ (code, meaning) in whole {
                let bytes = measure(code) + measure(meaning);
                if seen.find(code).next().is_some() == wants_seen && bytes <= room {
                    room -= bytes;
                    legend.push(entry.clone());
                }
            }
        }
        let more = match whole.len() - legend.len() {
            0 => String::new(),
            left => format!("; {left} more codes, shown when in a result"),
        };
        let meaning = Meaning {
            legend: &legend,
            note: found.meaning.note.clone(),
            ..found.meaning
        };
        let text = self.show(found, &meaning);
        json::cut_to_fit(&text, share - more.len() - ",".len()).into_owned() + &more
    }

    fn show(&self, found: &Found<'_>, meaning: &Meaning<'_>) -> String {
        let tables = found.tables.iter().filter(|_| self.names_tables);
        let mut names: Vec<_> = tables
            .take(MOST_NAMED)
            .map(|table| format!("{table}.{}", found.column))
            .collect();
        if names.is_empty() || found.tables.len() > MOST_NAMED {
            names.push(
                if names.is_empty() {
                    found.column
                } else {
                    "…"
                }
                .into(),
            );
        }
        let text = meaning.in_one_line().unwrap_or_default();
        let text = rows::shorten(&text, NOTE_BYTES, self.style.masker.as_deref());
        format!("{}: {text}", names.join(", "))
    }
}

impl Readable<'_> {
    fn is_called(&self, written: &Name) -> bool {
        let is_in_schema = match (&written.schema, &self.name.schema) {
            (Some(one), Some(other)) => fold(one) == fold(other),
            _ => self.name.visible,
        };
        is_in_schema && fold(&written.name) == fold(&self.name.name)
    }
}

impl Origin<'_> {
    /// A pattern such as `*.status` also fits tables that lack the column. Only a map can tell, and it may be too
    /// old to have a new column, so it is not asked about a note that names this very table.
    fn may_have(&self, column: &str) -> bool {
        let is_it = |name: &&str| {
            name.eq_ignore_ascii_case(column) || (!name.is_ascii() && fold(name) == fold(column))
        };
        if self.columns.is_some_and(|names| !names.iter().any(is_it)) {
            return false;
        }
        let Some([named, noted]) = self.mapped else {
            return true;
        };
        let has_column = |table: MappedTable<'_>| table.find_column(column).is_some();
        let is_exact = || {
            let mut entries = self.notes.of_column(column).into_iter();
            entries.any(|it| !it.name.table.written.contains('*'))
        };
        (has_column(named) && has_column(noted)) || (named.position == noted.position && is_exact())
    }
}

fn add<'a>(found: &mut Vec<Found<'a>>, origin: &'a Origin<'a>, column: &'a str) {
    let meaning = origin.notes.meaning(column);
    if meaning == Meaning::default() || found.len() == MOST_FOUND {
        return;
    }
    let is_same = |it: &&mut Found<'_>| it.meaning == meaning && fold(it.column) == fold(column);
    if let Some(earlier) = found.iter_mut().find(is_same) {
        if !earlier.tables.contains(&&*origin.label) {
            earlier.tables.push(&origin.label);
        }
        return;
    }
    let is_urgent = |meaning: &Meaning<'_>| !meaning.legend.is_empty() || meaning.unit.is_some();
    let position = found.partition_point(|it| is_urgent(&it.meaning) >= is_urgent(&meaning));
    let new = Found {
        tables: vec![&origin.label],
        column,
        meaning,
    };
    found.insert(position, new);
}

/// The keys of a result's first documents, and the noted paths such as `ship.state` that they spell.
#[cfg(feature = "mongodb")]
fn list_fields(origins: &[Origin<'_>], result: &Table) -> Vec<String> {
    let documents = result.list_values("").concat();
    let keys = Named::find(crate::query::Language::Mongo, &documents).columns;
    let mut fields: Vec<_> = keys.into_iter().map(|(key, _)| key).collect();
    let known = Lookup::new(&mut fields.iter().map(|key| fold(key)));
    for note in origins.iter().flat_map(|it| &it.notes.columns) {
        let path = &note.name.column.written;
        if path
            .split('.')
            .all(|key| known.find(&fold(key)).next().is_some())
        {
            fields.push(path.clone());
        }
    }
    fields
}

/// The words of a query, and the values that its result has in a column.
fn list_seen(column: &str, query: &str, result: &Table) -> Lookup {
    const MOST_WORDS: usize = 2000;
    let words = query.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    let words = words.filter(|it| !it.is_empty()).take(MOST_WORDS);
    Lookup::new(&mut words.map(String::from).chain(result.list_values(column)))
}

/// What a text takes as an item of a JSON list.
fn measure(text: &str) -> usize {
    json::string_len(text) + ",".len()
}
