//! What the hub's audit log learns of a tool call that an agent answers.

use std::time::Instant;

use super::remote::may_write;
use super::scope::Scoped;
use crate::config::dialect_of;
use crate::error::Result;
use crate::gateway::{Call, Flag};
use crate::mcp::tools::{Answer, Arguments};
use crate::mcp::{self};
use crate::query::Language;

pub fn is_standard(tool: &str) -> bool {
    mcp::tools::find(tool)
        .is_some_and(|tool| matches!(tool.family, mcp::tools::Family::Standard { .. }))
}

/// Not a custom tool, whose arguments are values whatever their names.
pub fn has_known_arguments(tool: &str) -> bool {
    is_standard(tool) || tool == "db_execute_query"
}

/// `to` is where it goes, if that is known: the agent, and its name for the source.
pub fn note_statement(call: &Call<'_>, to: Option<(&Scoped, &str)>, arguments: &Arguments<'_>) {
    if !call.is_audited() {
        return;
    }
    if let Some(statement) = arguments
        .query()
        .ok()
        .or(arguments.0.string("procedure_name"))
    {
        // An agent could name another engine than its own, but it sees the statement anyway.
        let source =
            to.and_then(|(agent, name)| agent.sources().find(|source| source.name == name));
        let dialect = source.and_then(|source| dialect_of(&source.engine));
        call.note_statement(dialect.map(Language::Sql), &statement);
    }
}

/// Puts what may write on the disk before it is sent, or refuses it.
pub async fn announce(
    call: &Call<'_>,
    tool: &str,
    arguments: &Arguments<'_>,
    deadline: Instant,
) -> Result<()> {
    if tool == "execute_write" && arguments.flag("dry_run").unwrap_or(false) {
        call.note_flag(Flag::DryRun);
    }
    if may_write(tool) {
        call.announce_write(deadline).await?;
    }
    Ok(())
}

/// Finds the count without parsing the rows.
pub fn note_rows(call: &Call<'_>, answer: &Answer) {
    let text = &answer.text;
    let count = text
        .strip_prefix(r#"{"rows_affected":"#)
        .or_else(|| Some(text.rsplit_once(r#","row_count":"#)?.1));
    if let Some(rows) = count.and_then(|rest| rest.split([',', '}']).next()?.parse().ok()) {
        call.note_rows(rows);
    }
}
