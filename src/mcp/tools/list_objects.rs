//! `list_tables`, `list_views` and `list_procedures`

use super::answer::Answer;
use super::declaration::{Hints, ValueType};
use super::tool::{Argument, Invocation, OFFSET, SOURCE, Tool, WITH_QUERIES};
use crate::catalog::{Lister, Subject};
use crate::error::Result;

const SEARCH: Argument = Argument::optional(
    "search",
    ValueType::Text,
    "Words in names, columns or comments",
);

pub static TABLES: Tool = Tool {
    name: "list_tables",
    description: "List or search tables, with keys, row estimates and comments.",
    arguments: &[SOURCE, SEARCH, OFFSET],
    hints: Hints::READS,
    family: WITH_QUERIES,
    run: Some(|invocation| Box::pin(list(invocation, Subject::Tables))),
};

pub static VIEWS: Tool = Tool {
    name: "list_views",
    description: "List or search views, with their columns.",
    run: Some(|invocation| Box::pin(list(invocation, Subject::Views))),
    ..TABLES
};

pub static PROCEDURES: Tool = Tool {
    name: "list_procedures",
    description: "List or search stored procedures and functions, with their parameters.",
    run: Some(|invocation| Box::pin(list(invocation, Subject::Procedures))),
    ..TABLES
};

async fn list(invocation: &Invocation<'_>, subject: Subject) -> Result<Answer> {
    let search = invocation.arguments.text(SEARCH.name)?.unwrap_or_default();
    let offset = invocation.arguments.offset()?;
    let access = invocation.open_source()?;
    let warnings = invocation.call.warnings();
    let lister = Lister::new(subject, &search, offset, access.style()?, warnings)?;
    Ok(Answer::json(&access.scan(lister).await?.finish()))
}
