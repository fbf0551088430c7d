//! The lists of sources, tables, views and routines.

use std::ops::ControlFlow;
use std::time::Instant;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::page::{Entry, Page};
use super::{LISTED_COMMENT_BYTES, Style, mode_name};
use crate::config::SourceConfig;
use crate::error::{Error, Result};
use crate::gateway::nearest::fold;
use crate::gateway::{Gateway, clipped, procedure};
use crate::source::schema::{Column, Depth, Mode, Name, Relation, RelationKind, Routine, Scan};
use crate::source::{Connection, Job};

/// Every word is looked for in every name and comment, so these bound the work.
const SEARCH_WORDS: usize = 16;
const SEARCH_BYTES: usize = 1024;
const MATCHES_SHOWN: usize = 8;
const VIEW_COLUMNS_SHOWN: usize = 40;

pub struct Listing<'a> {
    pub source: Option<&'a str>,
    pub subject: Subject,
    pub search: &'a str,
    pub offset: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Tables,
    Views,
    Procedures,
}

impl Gateway {
    pub fn list_sources(&self, offset: usize) -> String {
        let mut page = Page::new(
            self.page_head(),
            "sources",
            offset,
            self.config().limits.max_result_bytes,
        );
        for source in self.sources() {
            page.add("sources", source.name, || {
                Entry::default()
                    .field("name", source.name)
                    .field("engine", source.engine)
                    .field(
                        "description",
                        clipped(source.description, 4 * LISTED_COMMENT_BYTES, None),
                    )
                    .field("writable", source.writable)
                    .field(
                        "procedures_may_write",
                        source.procedures_may_write.then_some(true),
                    )
            });
        }
        page.finish(true, "")
    }

    pub async fn list(&self, listing: Listing<'_>) -> Result<String> {
        let Listing {
            subject, offset, ..
        } = listing;
        let source = self.find(listing.source)?;
        let style = self.style(source)?;
        let page = Page::new(self.page_head(), subject.key(), offset, style.max_bytes);
        let job = Lister {
            subject,
            search: Search::new(listing.search)?,
            style,
            page,
            config: source.config().clone(),
        };
        Ok(self
            .run(source, job, self.deadline(source))
            .await?
            .page
            .finish(true, ", or narrow with search"))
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

struct Lister {
    subject: Subject,
    search: Search,
    style: Style,
    page: Page,
    config: SourceConfig,
}

#[async_trait(?Send)]
impl Job for Lister {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        let Self {
            subject,
            search,
            style,
            page,
            config,
        } = self;
        if *subject == Subject::Procedures {
            let mut visit = |routine: Routine| {
                let parameters = routine
                    .parameters
                    .iter()
                    .map(|parameter| parameter.name.as_str());
                if search.matches(
                    &routine.name,
                    routine.comment.as_deref().into_iter().chain(parameters),
                ) {
                    page.add(subject.key(), &routine.name.name, || {
                        routine_entry(style, config, &routine)
                    });
                }
                ControlFlow::Continue(())
            };
            return connection.routines(&mut visit, deadline).await;
        }
        let tables = *subject == Subject::Tables;
        let mut visit = |relation: Relation| {
            let texts = relation
                .comment
                .as_deref()
                .into_iter()
                .chain(relation.columns.iter().flat_map(texts));
            if search.matches(&relation.name, texts) {
                page.add(subject.key(), &relation.name.name, || {
                    relation_entry(style, search, &relation)
                });
            }
            ControlFlow::Continue(())
        };
        connection
            .relations(
                &Scan {
                    tables,
                    views: !tables,
                    only: None,
                    depth: Depth::Keys,
                },
                &mut visit,
                deadline,
            )
            .await
    }
}

/// Words that must each appear somewhere in an object, in any letter case.
struct Search(Vec<String>);

impl Search {
    fn new(text: &str) -> Result<Self> {
        // Models write LIKE patterns, globs and quoted names out of habit.
        let words = text
            .split(|c: char| c.is_whitespace() || "%*\"`[]".contains(c))
            .filter(|word| !word.is_empty());
        let words: Vec<String> = words.take(SEARCH_WORDS + 1).map(fold).collect();
        if words.len() > SEARCH_WORDS || text.len() > SEARCH_BYTES {
            return Err(Error::invalid(format!(
                "search takes at most {SEARCH_WORDS} words and {SEARCH_BYTES} bytes"
            )));
        }
        Ok(Self(words))
    }

    fn matches<'a>(&self, name: &Name, texts: impl Iterator<Item = &'a str>) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let mut all = match &name.schema {
            Some(schema) if !name.visible || self.0.iter().any(|word| word.contains('.')) => {
                format!("{schema}.{}", name.name)
            }
            _ => name.name.clone(),
        };
        all.extend(texts.flat_map(|text| ["\n", text]));
        let all = fold(&all);
        self.0.iter().all(|word| all.contains(word))
    }

    fn touches(&self, column: &Column) -> bool {
        self.0
            .iter()
            .any(|word| texts(column).any(|text| fold(text).contains(word)))
    }
}

fn texts(column: &Column) -> impl Iterator<Item = &str> {
    [column.name.as_str()]
        .into_iter()
        .chain(column.comment.as_deref())
}

fn relation_entry(style: &Style, search: &Search, relation: &Relation) -> Entry {
    let mut entry = Entry::default().field("name", style.name(&relation.name));
    entry = entry.field("column_count", relation.columns.len());
    if relation.kind == RelationKind::Table {
        entry = entry
            .field("primary_key", style.words(&relation.primary_key))
            .field(
                "foreign_key_count",
                Some(relation.foreign_keys.len()).filter(|&count| count > 0),
            )
            .field(
                "partitions",
                Some(relation.partitions).filter(|&count| count > 0),
            );
    } else {
        let columns = relation
            .columns
            .iter()
            .take(VIEW_COLUMNS_SHOWN)
            .map(|column| {
                let required = if column.nullable { "" } else { " NOT NULL" };
                format!(
                    "{} {}{required}",
                    style.word(&column.name),
                    column.data_type
                )
                .trim_end()
                .to_owned()
            });
        entry = entry
            .field(
                "materialized",
                (relation.kind == RelationKind::MaterializedView).then_some(true),
            )
            .field("columns", columns.collect::<Vec<_>>());
    }
    let matching = relation
        .columns
        .iter()
        .filter(|column| search.touches(column))
        .take(MATCHES_SHOWN);
    entry
        .field("row_estimate", relation.row_estimate)
        .field("comment", style.brief(relation.comment.as_deref()))
        .field(
            "matching_columns",
            matching
                .map(|column| style.word(&column.name))
                .collect::<Vec<_>>(),
        )
}

fn routine_entry(style: &Style, config: &SourceConfig, routine: &Routine) -> Entry {
    let parameters = routine.parameters.iter().map(|parameter| {
        Entry::default()
            .field("name", parameter.name.as_str())
            .field("type", parameter.data_type.as_str())
            .field("mode", mode_name(parameter))
            .field("optional", parameter.has_default.then_some(true))
    });
    Entry::default()
        .field("name", style.name(&routine.name))
        .field(
            "kind",
            if routine.is_function {
                "function"
            } else {
                "procedure"
            },
        )
        .list("parameters", parameters)
        .field("returns", style.brief(routine.returns.as_deref()))
        .field("comment", style.brief(routine.comment.as_deref()))
        .field(
            "example",
            procedure::permit(config, routine)
                .ok()
                .map(|()| example(style, routine)),
        )
}

/// The arguments of an `execute_procedure` call, with each type standing in for its value.
fn example(style: &Style, routine: &Routine) -> Value {
    let parameters = routine.parameters.iter().enumerate();
    let params: Map<_, _> = parameters
        .filter(|(_, parameter)| parameter.mode != Mode::Out && !parameter.has_default)
        .map(|(at, parameter)| {
            (
                procedure::parameter_key(at, parameter),
                format!("<{}>", parameter.data_type).into(),
            )
        })
        .collect();
    json!({"procedure_name": style.name(&routine.name), "params": params})
}
