//! The one table of tools. A new tool is a file beside this one, and an entry in [`TOOLS`].

mod answer;
mod arguments;
mod custom;
mod declaration;
mod describe_table;
mod execute_procedure;
mod execute_write;
mod find_value;
mod list_objects;
mod list_sources;
mod query_database;
#[cfg(feature = "hub")]
mod query_fleet;
mod tool;

pub use answer::Answer;
pub use arguments::Arguments;
pub use declaration::{Declaration, Hints, ValueType};
pub use tool::{Argument, Family, Invocation, Role, Tool};

#[cfg(feature = "sqlite")]
use crate::compat::aliases::tools as db;
use crate::error::Result;
use crate::gateway::{Caller, Policy};

/// Every built-in tool, in the order of `tools/list`.
static TOOLS: &[&Tool] = &[
    &list_sources::TOOL,
    &query_database::TOOL,
    &list_objects::TABLES,
    &describe_table::TOOL,
    &find_value::TOOL,
    &list_objects::VIEWS,
    &list_objects::PROCEDURES,
    &execute_procedure::TOOL,
    &execute_write::TOOL,
    #[cfg(feature = "hub")]
    &query_fleet::TOOL,
    #[cfg(feature = "sqlite")]
    &db::LIST_ALIASES,
    #[cfg(feature = "sqlite")]
    &db::EXECUTE_QUERY,
    #[cfg(feature = "sqlite")]
    &db::LIST_COLLECTIONS,
    #[cfg(feature = "sqlite")]
    &db::SECURITY_STATUS,
    #[cfg(feature = "sqlite")]
    &db::ADD_DATABASE,
    #[cfg(feature = "sqlite")]
    &db::REMOVE_DATABASE,
];

pub fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().copied().find(|tool| tool.name == name)
}

/// Declares the tools that a box shows this caller, the operator's own included.
pub fn list(caller: &Caller) -> Vec<Declaration<'_>> {
    let config = caller.config();
    let mut offer = caller.offer();
    // Without any source the tools are still listed, so that their errors can say how to add one.
    offer.queries |= config.is_unconfigured;
    offer.samples |= config.is_unconfigured;
    // The offer itself also goes to a hub, for clients who may have other rules.
    let has_calls =
        |it: Policy<'_>| it.offer().calls && (it.rules().is_none() || it.opens_procedures());
    offer.calls = caller.sources().any(has_calls);
    let is_listed = |tool: &&&Tool| match tool.family {
        Family::Standard { is_offered } => !config.server.lists_db_tools && is_offered(offer),
        Family::Aliases { is_offered } => config.server.lists_db_tools && is_offered(caller),
        #[cfg(feature = "hub")]
        Family::Fleet => false,
    };
    let has_several_sources = caller.sources().nth(1).is_some();
    let closes_explain = caller.sources().any(|policy| !policy.allows_explain());
    let built_in = TOOLS
        .iter()
        .filter(is_listed)
        .filter(|tool| caller.find_custom_tool(tool.name).is_none())
        .map(
            |tool| match tool.name == query_database::TOOL.name && closes_explain {
                true => query_database::WITHOUT_EXPLAIN.declare(has_several_sources),
                false => tool.declare(has_several_sources),
            },
        );
    built_in
        .chain(caller.custom_tools().map(custom::declare))
        .collect()
}

/// Declares the tools of a hub whose agents together make this offer.
#[cfg(feature = "hub")]
pub fn list_for_fleet(offer: crate::gateway::Offer) -> Vec<Declaration<'static>> {
    let is_listed = |tool: &&&Tool| match tool.family {
        Family::Standard { is_offered } => is_offered(offer),
        Family::Aliases { .. } => false,
        Family::Fleet => true,
    };
    TOOLS
        .iter()
        .filter(is_listed)
        .map(|tool| tool.declare(true))
        .collect()
}

/// Runs a tool on a box, or gives `None` if this caller has no such tool.
///
/// A standard tool runs even if it is not listed, since its refusal names the setting that it lacks.
pub async fn run(name: &str, invocation: &Invocation<'_>) -> Option<Result<Answer>> {
    let caller = invocation.call.caller();
    // An operator's tool goes before a built-in one of the same name, so that a new release breaks no config.
    if let Some(tool) = caller.find_custom_tool(name) {
        return Some(custom::run(invocation.call, tool, &invocation.arguments).await);
    }
    let tool = find(name)?;
    let run = tool.runner_for(caller)?;
    tool.note_arguments(invocation);
    Some(match (tool.family, caller.require_sources()) {
        (Family::Standard { .. }, Err(error)) => Err(error),
        _ => run(invocation).await,
    })
}
