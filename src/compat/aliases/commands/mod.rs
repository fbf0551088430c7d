//! custom-mcp-database's commands. Its scripts look for `Error: ` on stdout, so failures go there.

pub mod flags;
mod json;
mod manage;
mod prompt;
mod query;
mod run;
mod setup;

pub use manage::{AddDb, ListAliases, RemoveDb};
pub use query::{ExecuteQuery, ListCollections, SecurityStatus};
pub use run::{Run, is_default};
pub use setup::Setup;

use crate::cli::{Failure, Outcome, terminal};
use crate::error::Result;

fn say(text: &str) -> Outcome {
    terminal::print(|out| {
        text.split('\n')
            .try_for_each(|line| writeln!(out, "{}", terminal::escape(line)))
    })
}

fn report(outcome: Result<String>) -> Outcome {
    match outcome {
        Ok(text) => say(&text),
        Err(error) => say(&format!("Error: {error}")).and(Err(Failure::Reported)),
    }
}
