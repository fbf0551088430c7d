//! `execute_write`

use serde::Serialize;

use super::answer::Answer;
use super::arguments::Arguments;
use super::declaration::{Hints, ValueType};
use super::tool::{Argument, Family, Invocation, PARAMS, SOURCE, SQL, Tool};
use crate::error::{Error, Result};
use crate::gateway::{Flag, Query, WriteMode};
use crate::json;
use crate::rows::{Compact, Remarks};

/// Room for the members of [`Report`] around the rows, with the longest numbers.
const FRAME_BYTES: usize = 216;

const DRY_RUN: Argument = Argument::optional(
    "dry_run",
    ValueType::Boolean,
    "Count the rows, then roll back",
);

pub static TOOL: Tool = Tool {
    name: "execute_write",
    description: "Run and commit one statement that changes a writable source. UPDATE and DELETE need a \
        WHERE. A change to too many rows is rolled back.",
    arguments: &[SOURCE, SQL, PARAMS, DRY_RUN],
    hints: Hints::DESTROYS,
    family: Family::Standard {
        is_offered: |offer| offer.writes,
    },
    run: Some(|invocation| Box::pin(execute(invocation))),
};

/// The tool's result.
#[derive(Serialize)]
struct Report<'a> {
    rows_affected: Option<u64>,
    committed: bool,
    #[serde(skip_serializing_if = "json::is_default")]
    other_rows_affected: u64,
    #[serde(skip_serializing_if = "json::is_default")]
    dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    #[serde(flatten)]
    returned: Returned<'a>,
}

/// What the statement gave back besides its count.
#[derive(Serialize)]
#[serde(untagged)]
enum Returned<'a> {
    Rows(Compact<'a>),
    NoRows(&'a Remarks),
}

async fn execute(invocation: &Invocation<'_>) -> Result<Answer> {
    let arguments = &invocation.arguments;
    let is_dry_run = arguments.flag(DRY_RUN.name)?;
    let query = Query {
        sql: &arguments.required_text(SQL.name)?,
        params: arguments.params()?,
        ..Query::default()
    };
    refuse_stray_dry_run(arguments, &query)?;

    if is_dry_run {
        invocation.call.note_flag(Flag::DryRun);
    }
    let access = invocation.open_source()?;
    let max_bytes = access.max_result_bytes().saturating_sub(FRAME_BYTES);
    let mode = if is_dry_run {
        WriteMode::DryRun
    } else {
        WriteMode::Bounded
    };
    let written = access
        .with_max_result_bytes(max_bytes)
        .write(query, mode)
        .await?;

    let result = written
        .table
        .with_advice(
            "Query the row to see it all.",
            "Do not repeat the write for the rest.",
        )
        .into_result();
    let warn =
        |bound| format!("More than max_affected_rows ({bound}): a real run would be rolled back.");
    let report = Report {
        rows_affected: written.affected,
        committed: !is_dry_run,
        other_rows_affected: written.indirect,
        dry_run: is_dry_run,
        warning: written.passed_bound.map(warn),
        returned: match result.columns.is_empty() {
            true => Returned::NoRows(&result.remarks),
            false => Returned::Rows(result.compact()),
        },
    };
    Ok(Answer::json(&report).with_row_count(written.affected))
}

/// A misspelt or misplaced `dry_run` would be ignored like any other, and commit what was meant as a trial.
fn refuse_stray_dry_run(arguments: &Arguments<'_>, query: &Query<'_>) -> Result<()> {
    let is_misspelt = arguments
        .0
        .keys()
        .any(|name| name != DRY_RUN.name && is_like_dry_run(name));
    let in_params = query.params.names().find(|name| is_like_dry_run(name));
    let is_misplaced = in_params.is_some_and(|name| !query.sql.contains(name));
    if is_misspelt || is_misplaced {
        return Err(Error::invalid(
            "nothing ran. Write the argument as dry_run, beside query and not in params",
        ));
    }
    Ok(())
}

fn is_like_dry_run(name: &str) -> bool {
    let letters = name.chars().filter(|c| c.is_alphanumeric());
    letters.map(|c| c.to_ascii_lowercase()).eq("dryrun".chars())
}
