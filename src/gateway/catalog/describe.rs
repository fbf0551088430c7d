//! Finds one table by a name as a person would write it, and describes it.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Instant;

use async_trait::async_trait;

use super::page::{Entry, Page};
use super::{Finder, Style, kind_name};
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::gateway::nearest::shortened;
use crate::source::schema::{Depth, Name, Relation, Scan};
use crate::source::{Connection, Job, Source};

const COMMENT_BYTES: usize = 2000;
const ENUM_LABELS_SHOWN: usize = 200;
const ALL_NAMES: Scan = Scan {
    tables: true,
    views: true,
    only: None,
    depth: Depth::Names,
};
const NO_SUGGESTION: &str = "Use list_tables with search to find it.";

impl Gateway {
    /// `offset` counts columns, then foreign keys, then indexes.
    pub async fn describe_table(
        &self,
        source: Option<&str>,
        table: &str,
        offset: usize,
    ) -> Result<String> {
        let source = self.find(source)?;
        let deadline = self.deadline(source);
        let mut lookup = self
            .run(
                source,
                Finder::<()>::new(table, self.style(source)?),
                deadline,
            )
            .await?;
        let (name, _) = lookup
            .take("Table", NO_SUGGESTION)
            .map_err(|error| self.mask_and_cut(source, error))?;
        match self
            .run(
                source,
                Fetch {
                    name,
                    relation: None,
                },
                deadline,
            )
            .await?
            .relation
        {
            Some(relation) => Ok(description(
                self.page_head(),
                &lookup.style,
                &relation,
                offset,
            )),
            None => Err(Error::invalid(format!(
                "Table not found: {}. It was just dropped.",
                shortened(table)
            ))),
        }
    }

    /// Adds the nearest names to an engine's complaint about an unknown table.
    pub(in crate::gateway) async fn with_table_advice(
        &self,
        source: &Rc<Source>,
        mut error: Error,
        deadline: Instant,
    ) -> Error {
        if let (Some(table), Ok(style)) = (&error.unknown_table, self.style(source))
            && let Ok(lookup) = self
                .run(source, Finder::<()>::new(table, style), deadline)
                .await
        {
            error.message.push('\n');
            error.message += &lookup
                .style
                .brief(Some(&lookup.nearest.advice(NO_SUGGESTION)))
                .unwrap_or_default();
        }
        error
    }
}

#[async_trait(?Send)]
impl Job for Finder<()> {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        let mut visit = |relation: Relation| {
            self.consider(relation.name, ());
            ControlFlow::Continue(())
        };
        connection.relations(&ALL_NAMES, &mut visit, deadline).await
    }
}

struct Fetch {
    name: Name,
    relation: Option<Relation>,
}

#[async_trait(?Send)]
impl Job for Fetch {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        let scan = Scan {
            only: Some(self.name.clone()),
            depth: Depth::Full,
            ..ALL_NAMES
        };
        let mut visit = |relation| {
            self.relation = Some(relation);
            ControlFlow::Continue(())
        };
        connection.relations(&scan, &mut visit, deadline).await
    }
}

fn description(head: Entry, style: &Style, relation: &Relation, offset: usize) -> String {
    let text = |text: &Option<String>| style.text(text.as_deref(), COMMENT_BYTES);
    // The head is on every page, so a long key must leave room for the columns.
    let (mut key, mut key_bytes) = (style.words(&relation.primary_key), 0);
    key.retain(|name| {
        key_bytes += name.len() + 6;
        key_bytes <= style.max_bytes / 4
    });
    let key_length = Some(relation.primary_key.len()).filter(|&length| length > key.len());
    let head = head
        .field("name", style.name(&relation.name))
        .field("kind", kind_name(relation.kind))
        .field("comment", text(&relation.comment))
        .field("row_estimate", relation.row_estimate)
        .field(
            "partitions",
            Some(relation.partitions).filter(|&count| count > 0),
        )
        .field("primary_key", key)
        .field("primary_key_length", key_length);
    let mut page = Page::new(head, "columns", offset, style.max_bytes);
    for column in &relation.columns {
        page.add("columns", &column.name, || {
            let labels = &column.enum_labels;
            Entry::default()
                .field("name", style.word(&column.name))
                .field("type", column.data_type.as_str())
                .field("nullable", column.nullable)
                .field("default", text(&column.default))
                .field("values", &labels[..labels.len().min(ENUM_LABELS_SHOWN)])
                .field(
                    "value_count",
                    Some(labels.len()).filter(|&count| count > ENUM_LABELS_SHOWN),
                )
                .field("comment", text(&column.comment))
        });
    }
    for key in &relation.foreign_keys {
        page.add("foreign_keys", &key.target.name, || {
            Entry::default()
                .field("name", key.constraint.as_deref())
                .field("columns", style.words(&key.columns))
                .field("references", style.name(&key.target))
                .field("referenced_columns", style.words(&key.target_columns))
        });
    }
    for index in &relation.indexes {
        page.add("indexes", &index.name, || {
            Entry::default()
                .field("name", index.name.as_str())
                .field("columns", index.columns.as_slice())
                .field("unique", index.unique)
        });
    }
    page.finish(false, "")
}
