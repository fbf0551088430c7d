//! `list_sources`

use serde::Serialize;

use super::answer::Answer;
use super::declaration::Hints;
use super::tool::{Invocation, OFFSET, Tool, WITH_QUERIES};
use crate::catalog::{Head, LISTED_COMMENT_BYTES, Page};
use crate::error::Result;
use crate::{json, rows};

const DESCRIPTION_BYTES: usize = 4 * LISTED_COMMENT_BYTES;

pub static TOOL: Tool = Tool {
    name: "list_sources",
    description: "List the databases, each with its engine (the SQL dialect) and description.",
    arguments: &[OFFSET],
    hints: Hints::READS,
    family: WITH_QUERIES,
    run: Some(|invocation| Box::pin(async { list(invocation) })),
};

/// An item of `sources`.
#[derive(Serialize)]
struct SourceEntry<'a> {
    name: &'a str,
    engine: &'static str,
    description: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    about: String,
    /// Whether the source takes `execute_write`.
    writable: bool,
    #[serde(skip_serializing_if = "json::is_default")]
    procedures_may_write: bool,
}

fn list(
    Invocation {
        call, arguments, ..
    }: &Invocation<'_>,
) -> Result<Answer> {
    let caller = call.caller();
    let head = Head {
        warnings: call.warnings(),
    };
    let max_bytes = caller.config().limits.max_result_bytes;
    let mut page = Page::new(head, "sources", arguments.offset()?, max_bytes);
    for policy in caller.sources() {
        let source = policy.config();
        page.add("sources", &source.name, || SourceEntry {
            name: &source.name,
            engine: source.engine_name(),
            description: rows::shorten(&source.description, DESCRIPTION_BYTES, None),
            about: json::cut_to_fit(&policy.about(), max_bytes / 4).into(),
            writable: policy.offer().writes,
            procedures_may_write: policy.opens_procedures(),
        });
    }
    Ok(Answer::json(&page.with_total().finish("")))
}
