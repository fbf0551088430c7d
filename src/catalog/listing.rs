//! The lists of tables, views and routines.

use std::ops::ControlFlow;

use serde::Serialize;

use super::finder::parameter_key;
use super::page::{Head, Page};
use super::search::Search;
use super::stream::{Reader, Selection};
use super::style::{Style, mode_name, routine_kind};
use crate::error::Result;
use crate::json::{self, Members};
use crate::source::schema::{Column, Depth, Mode, Relation, RelationKind, Routine, Scan};

const MATCHES_SHOWN: usize = 8;
const VIEW_COLUMNS_SHOWN: usize = 40;

/// What a list is of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Tables,
    Views,
    Procedures,
}

/// Reads a catalog into one page of the objects that match a search.
pub struct Lister {
    subject: Subject,
    search: Search,
    style: Style,
    page: Page<Head>,
}

/// An item of `tables` or `views`.
#[derive(Default, Serialize)]
struct RelationEntry {
    name: String,
    column_count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    primary_key: Vec<String>,
    #[serde(skip_serializing_if = "json::is_default")]
    foreign_key_count: usize,
    #[serde(skip_serializing_if = "json::is_default")]
    partitions: u32,
    #[serde(skip_serializing_if = "json::is_default")]
    materialized: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    row_estimate: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    matching_columns: Vec<String>,
}

/// An item of `procedures`.
#[derive(Serialize)]
struct RoutineEntry<'a> {
    name: String,
    kind: &'static str,
    parameters: Vec<ParameterEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    returns: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
    /// Given only for a routine that the caller may run.
    #[serde(skip_serializing_if = "Option::is_none")]
    example: Option<Example>,
}

/// An item of a routine's `parameters`.
#[derive(Serialize)]
struct ParameterEntry<'a> {
    name: &'a str,
    r#type: &'a str,
    mode: &'static str,
    #[serde(skip_serializing_if = "json::is_default")]
    optional: bool,
}

/// The arguments of an `execute_procedure` call, with each type standing in for its value.
#[derive(Serialize)]
struct Example {
    procedure_name: String,
    params: Members<String, String>,
}

impl Lister {
    pub fn new(
        subject: Subject,
        search: &str,
        offset: usize,
        style: Style,
        warnings: Vec<String>,
    ) -> Result<Self> {
        Ok(Self {
            subject,
            search: Search::new(search)?,
            page: Page::new(Head { warnings }, subject.key(), offset, style.max_bytes),
            style,
        })
    }

    pub fn finish(self) -> Page<Head> {
        self.page.with_total().finish(", or narrow with search")
    }
}

impl Reader for Lister {
    fn selection(&self) -> Selection {
        match self.subject {
            Subject::Procedures => Selection::Routines,
            subject => Selection::Relations(Scan {
                tables: subject == Subject::Tables,
                views: subject == Subject::Views,
                only: None,
                depth: Depth::Keys,
            }),
        }
    }

    fn read_relation(&mut self, relation: Relation) -> ControlFlow<()> {
        if self.search.matches_relation(&relation) {
            let entry = || RelationEntry::new(&relation, &self.style, &self.search);
            self.page
                .add(self.subject.key(), &relation.name.name, entry);
        }
        ControlFlow::Continue(())
    }

    fn read_routine(&mut self, routine: Routine, may_run: bool) -> ControlFlow<()> {
        if self.search.matches_routine(&routine) {
            let entry = || RoutineEntry {
                example: may_run.then(|| Example::new(&routine, &self.style)),
                ..RoutineEntry::new(&routine, &self.style)
            };
            self.page.add(self.subject.key(), &routine.name.name, entry);
        }
        ControlFlow::Continue(())
    }
}

impl Subject {
    fn key(self) -> &'static str {
        match self {
            Self::Tables => "tables",
            Self::Views => "views",
            Self::Procedures => "procedures",
        }
    }
}

impl RelationEntry {
    fn new(relation: &Relation, style: &Style, search: &Search) -> Self {
        let matching = relation
            .columns
            .iter()
            .filter(|column| search.touches(column));
        let mut entry = Self {
            name: style.spell(&relation.name),
            column_count: relation.columns.len(),
            row_estimate: relation.row_estimate,
            comment: style.show_briefly(relation.comment.as_deref()),
            matching_columns: matching
                .take(MATCHES_SHOWN)
                .map(|column| style.quote(&column.name))
                .collect(),
            ..Self::default()
        };
        if relation.kind == RelationKind::Table {
            entry.primary_key = style.quote_all(&relation.primary_key);
            entry.foreign_key_count = relation.foreign_keys.len();
            entry.partitions = relation.partitions;
        } else {
            let shown = relation.columns.iter().take(VIEW_COLUMNS_SHOWN);
            entry.columns = shown.map(|column| declare(column, style)).collect();
            entry.materialized = relation.kind == RelationKind::MaterializedView;
        }
        entry
    }
}

impl<'a> RoutineEntry<'a> {
    fn new(routine: &'a Routine, style: &Style) -> Self {
        let parameters = routine.parameters.iter().map(|parameter| ParameterEntry {
            name: &parameter.name,
            r#type: &parameter.data_type,
            mode: mode_name(parameter.mode),
            optional: parameter.has_default,
        });
        Self {
            name: style.spell(&routine.name),
            kind: routine_kind(routine),
            parameters: parameters.collect(),
            returns: style.show_briefly(routine.returns.as_deref()),
            comment: style.show_briefly(routine.comment.as_deref()),
            example: None,
        }
    }
}

impl Example {
    fn new(routine: &Routine, style: &Style) -> Self {
        let params = routine
            .parameters
            .iter()
            .enumerate()
            .filter(|(_, parameter)| parameter.mode != Mode::Out && !parameter.has_default)
            .map(|(position, parameter)| {
                (
                    parameter_key(parameter, position),
                    format!("<{}>", parameter.data_type),
                )
            });
        Self {
            procedure_name: style.spell(&routine.name),
            params: Members(params.collect()),
        }
    }
}

/// Writes a view's column as `CREATE TABLE` would.
fn declare(column: &Column, style: &Style) -> String {
    let required = if column.nullable { "" } else { " NOT NULL" };
    let declaration = format!(
        "{} {}{required}",
        style.quote(&column.name),
        column.data_type
    );
    declaration.trim_end().to_owned()
}
