//! Every table of a source in one answer, in the shape of CoreMCP's `get_schema`.

use std::ops::ControlFlow;

use serde::Serialize;

use super::abbreviation::AbbreviatedList;
use crate::catalog::{Reader, Selection, Style};
use crate::error::{Error, Result};
use crate::gateway::Access;
use crate::json;
use crate::source::schema::{Depth, Name, Relation, Scan};

/// The format has no pages. This holds 5,000 tables of about 40 columns.
const MAX_BYTES: usize = 16 << 20;
const COMMENT_BYTES: usize = 2000;

/// An item of `schema`. The keys of these three types are the phrases in [`abbreviation`](super::abbreviation).
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Table<'a> {
    name: String,
    columns: Vec<Column<'a>>,
    foreign_keys: Vec<ForeignKeyColumn<'a>>,
    primary_keys: &'a [String],
}

/// An item of a table's `Columns`.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Column<'a> {
    name: &'a str,
    data_type: &'a str,
    is_nullable: bool,
    description: String,
}

/// An item of a table's `ForeignKeys`. A key has one for each of its columns.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ForeignKeyColumn<'a> {
    column_name: &'a str,
    referenced_table: String,
    referenced_column: &'a str,
    constraint_name: &'a str,
}

/// Collects the tables as the driver hands them over.
struct Export {
    style: Style,
    tables: AbbreviatedList,
}

/// Gives every table of the source or an error, and never a part.
pub async fn export_tables(access: &Access<'_>) -> Result<AbbreviatedList> {
    let _only_one = access.wait_for_whole_schema().await?;
    let export = Export {
        style: access.style()?,
        tables: AbbreviatedList::with_room(MAX_BYTES),
    };
    let export = access.scan(export).await?;
    if export.is_too_large() {
        let limit = MAX_BYTES >> 20;
        return Err(Error::engine(format!(
            "the schema is larger than {limit} MiB; use the paged tool list_tables"
        )));
    }
    Ok(export.tables)
}

impl Reader for Export {
    fn selection(&self) -> Selection {
        Selection::Relations(Scan {
            is_for_rules: false,
            is_for_write: false,
            tables: true,
            views: false,
            only: None,
            depth: Depth::Keys,
        })
    }

    fn read_relation(&mut self, relation: Relation) -> ControlFlow<()> {
        let table = Table::new(&relation, &self.style);
        self.tables.push(json::to_string(&table));
        if self.is_too_large() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

impl Export {
    fn is_too_large(&self) -> bool {
        self.tables.full_len() > MAX_BYTES
    }
}

impl<'a> Table<'a> {
    fn new(relation: &'a Relation, style: &Style) -> Self {
        let mut columns = Vec::new();
        for column in &relation.columns {
            let comment = style.show_text(column.comment.as_deref(), COMMENT_BYTES);
            columns.push(Column {
                name: &column.name,
                data_type: &column.data_type,
                is_nullable: column.nullable,
                description: comment.unwrap_or_default(),
            });
        }
        let mut foreign_keys = Vec::new();
        for key in &relation.foreign_keys {
            for (column, target) in key.columns.iter().zip(&key.target_columns) {
                foreign_keys.push(ForeignKeyColumn {
                    column_name: column,
                    referenced_table: show_name(&key.target),
                    referenced_column: target,
                    constraint_name: key.constraint.as_deref().unwrap_or_default(),
                });
            }
        }
        Self {
            name: show_name(&relation.name),
            columns,
            foreign_keys,
            primary_keys: &relation.primary_key,
        }
    }
}

/// Shows a table's name without quotes, and with its schema only where the name alone would not reach it.
fn show_name(name: &Name) -> String {
    match &name.schema {
        Some(schema) if !name.visible => format!("{schema}.{}", name.name),
        _ => name.name.clone(),
    }
}
