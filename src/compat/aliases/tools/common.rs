//! What the `db_*` tools have in common: how they find an alias, and how they frame a result or an error.

use serde::Serialize;

use crate::error::{Error, Kind, Result};
use crate::gateway::{Access, Call, Policy};
use crate::mcp::tools::{Answer, Argument, Family, Hints, Invocation, Role, Tool, ValueType};
use crate::mcp::{Revision, cut_echo};

pub const ALIAS: Argument =
    Argument::required("database_alias", ValueType::Text, "From db_list_aliases")
        .with_role(Role::Source);
pub const FOR_ANY_CALLER: Family = Family::Aliases {
    is_offered: |_| true,
};
/// The hints of a tool that only reads. These tools state all four hints.
pub const READS: Hints = Hints {
    read_only: true,
    destructive: Some(false),
    idempotent: Some(true),
    open_world: false,
};

/// How often a result is sent. Its copies share `max_result_bytes`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copies {
    One,
    /// The result goes into `structuredContent` too.
    Two,
}

/// A result that is no query's, with the call's warnings before its own members.
#[derive(Serialize)]
struct Warned<T> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(flatten)]
    members: T,
}

impl Copies {
    pub fn of(invocation: &Invocation<'_>) -> Self {
        if invocation.revision >= Revision::Jun2025 {
            Self::Two
        } else {
            Self::One
        }
    }

    /// The bytes that each copy may take.
    pub fn share(self, max_bytes: usize) -> usize {
        match self {
            Self::One => max_bytes,
            Self::Two => max_bytes / 2,
        }
    }
}

/// Gives a tool's outcome the form that the older tool's clients know.
pub fn frame(tool: &Tool, invocation: &Invocation<'_>, outcome: Result<Answer>) -> Result<Answer> {
    match outcome {
        Ok(answer) => Ok(Answer {
            is_structured: Copies::of(invocation) == Copies::Two,
            ..answer
        }),
        Err(error) => Err(error.after(&format!("Error executing tool {}", tool.name))),
    }
}

pub fn answer_with_warnings(call: &Call<'_>, members: impl Serialize) -> Answer {
    Answer::json(&Warned {
        warnings: call.warnings(),
        members,
    })
}

/// Opens an alias, and gives its type too. Every source that takes queries counts as an alias.
pub fn open<'a>(call: &'a Call<'a>, alias: &str, copies: Copies) -> Result<(Access<'a>, &'a str)> {
    let policy = call
        .caller()
        .sources()
        .find(|policy| policy.config().name == alias);
    let policy = policy.ok_or_else(|| {
        Error::invalid(format!(
            "Database alias '{}' not found in configuration.",
            cut_echo(alias)
        ))
    })?;
    let access = Access::open(call, Some(alias))?;
    let max_bytes = copies.share(access.max_result_bytes());
    Ok((access.with_max_result_bytes(max_bytes), name_type(policy)))
}

/// A source's type as the older tool spells it.
pub fn name_type(policy: Policy<'_>) -> &str {
    match (&policy.config().alias, policy.config().engine_name()) {
        (Some(alias), _) => &alias.db_type,
        (None, "mongodb") => "mongo",
        (None, engine) => engine,
    }
}

/// Puts `failure` before what went wrong at the database. A refusal or a mistake in the request stands alone.
pub fn introduce(error: Error, failure: &str) -> Error {
    match error.kind {
        Kind::Refused | Kind::Invalid => error,
        _ => error.after(failure),
    }
}
