//! `describe_table`

use super::answer::Answer;
use super::declaration::{Hints, ValueType};
use super::tool::{Argument, Invocation, OFFSET, SOURCE, Tool, WITH_QUERIES};
use crate::catalog::{self, Fetcher, cut_name};
use crate::error::{Error, Result};

const TABLE: Argument = Argument::required("table_name", ValueType::Text, "name or schema.name");

pub static TOOL: Tool = Tool {
    name: "describe_table",
    description: "Show a table's or view's columns, keys, indexes and comments.",
    arguments: &[SOURCE, TABLE, OFFSET],
    hints: Hints::READS,
    family: WITH_QUERIES,
    run: Some(|invocation| Box::pin(describe(invocation))),
};

async fn describe(invocation: &Invocation<'_>) -> Result<Answer> {
    let table = invocation.arguments.required_text(TABLE.name)?;
    let offset = invocation.arguments.offset()?;
    let access = invocation.open_source()?;
    let name = access.find_table(&table).await?;
    let Some(relation) = access.scan(Fetcher::new(name)).await?.relation else {
        return Err(Error::invalid(format!(
            "Table not found: {}. It was just dropped.",
            cut_name(&table)
        )));
    };
    let warnings = invocation.call.warnings();
    Ok(Answer::json(&catalog::describe(
        &relation,
        &access.style()?,
        offset,
        warnings,
    )))
}
