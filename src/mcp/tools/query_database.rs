//! `query_database`

use super::answer::Answer;
use super::declaration::{Hints, ValueType};
use super::tool::{Argument, Invocation, PARAMS, SOURCE, SQL, Tool, WITH_QUERIES, choose_layout};
use crate::error::Result;
use crate::gateway::Query;

pub static TOOL: Tool = Tool {
    name: "query_database",
    description: "Run one read-only SQL statement. Results are capped, so filter and aggregate in SQL. \
        Decimals and very large integers come as exact strings. EXPLAIN works on SQLite, PostgreSQL and MySQL.",
    arguments: &[
        SOURCE,
        SQL,
        PARAMS,
        Argument::optional("limit", ValueType::Integer, "Most rows to return"),
        Argument::optional(
            "offset",
            ValueType::Integer,
            "Rows to skip; use with ORDER BY",
        ),
    ],
    hints: Hints::READS,
    family: WITH_QUERIES,
    run: Some(|invocation| Box::pin(read(invocation))),
};

/// The tool as a caller is told of it whose access rules close EXPLAIN.
pub static WITHOUT_EXPLAIN: Tool = Tool {
    description: "Run one read-only SQL statement. Results are capped, so filter and aggregate in SQL. \
        Decimals and very large integers come as exact strings.",
    ..TOOL
};

async fn read(invocation: &Invocation<'_>) -> Result<Answer> {
    let arguments = &invocation.arguments;
    let layout = choose_layout(invocation.call.caller());
    let query = Query {
        sql: &arguments.query()?,
        params: arguments.params()?,
        limit: arguments.count("limit", 1)?,
        offset: arguments.offset()?,
        layout,
        wants_hint: true,
        ..Query::default()
    };
    let table = invocation.open_source()?.read(query).await?;
    Ok(Answer::rows(table.into_result(), layout))
}
