//! `rowgate execute-query`, `list-collections` and `security-status`

use std::path::{Path, PathBuf};
use std::time::Duration;

use argh::FromArgs;

use super::{json, report};
use crate::cli::{Failure, Outcome, logger, with_signals};
use crate::compat::aliases::store::Store;
use crate::compat::aliases::tools::{self, Copies};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::gateway::{Call, Caller};
use crate::mcp::tools::Answer;
use crate::rows::Layout;

// A script has no context window to protect, and expects every row up to its limit.
const RESULT_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(600);

/// Run one statement or MongoDB filter on an alias, and print the result as JSON.
#[derive(FromArgs)]
#[argh(
    subcommand,
    name = "execute-query",
    help_triggers("-h", "--help", "help")
)]
pub struct ExecuteQuery {
    /// the alias; also --database_alias
    #[argh(option)]
    database_alias: String,
    /// SQL, or a MongoDB filter as JSON
    #[argh(option)]
    query: String,
    /// the values of the placeholders, as a JSON object or array
    #[argh(option)]
    params: Option<String>,
    /// the MongoDB collection
    #[argh(option)]
    collection: Option<String>,
    /// the current schema on Oracle; also --oracle_schema
    #[argh(option)]
    oracle_schema: Option<String>,
    /// the most rows, 10 by default
    #[argh(option, default = "tools::DEFAULT_LIMIT")]
    limit: i64,
    /// a config file for masking and the audit log; none is searched for
    #[argh(option, short = 'c', arg_name = "FILE")]
    config: Option<PathBuf>,
}

/// List the collections of a MongoDB alias.
#[derive(FromArgs)]
#[argh(
    subcommand,
    name = "list-collections",
    help_triggers("-h", "--help", "help")
)]
pub struct ListCollections {
    /// the alias; also --database_alias
    #[argh(option)]
    database_alias: String,
    /// a config file for masking and the audit log; none is searched for
    #[argh(option, short = 'c', arg_name = "FILE")]
    config: Option<PathBuf>,
}

/// Show what the MCP_DB_* variables allow.
#[derive(FromArgs)]
#[argh(
    subcommand,
    name = "security-status",
    help_triggers("-h", "--help", "help")
)]
pub struct SecurityStatus {}

impl ExecuteQuery {
    pub fn run(self) -> Outcome {
        let request = tools::Request {
            alias: &self.database_alias,
            query: &self.query,
            params: self.params.as_deref(),
            collection: self.collection.as_deref(),
            oracle_schema: self.oracle_schema.as_deref(),
            limit: self.limit,
            layout: Layout::SpacedObjects,
            copies: Copies::One,
        };
        print(run_tool(
            self.config.as_deref(),
            "execute-query",
            async |call| {
                call.note_request(Some(&self.database_alias), Some(&self.query));
                tools::execute_query(call, request).await
            },
        )?)
    }
}

impl ListCollections {
    pub fn run(self) -> Outcome {
        print(run_tool(
            self.config.as_deref(),
            "list-collections",
            async |call| {
                call.note_source(&self.database_alias);
                tools::list_collections(call, &self.database_alias, Copies::One).await
            },
        )?)
    }
}

impl SecurityStatus {
    pub fn run(self) -> Outcome {
        print(Ok(Answer::json(&tools::Status::of_variables())))
    }
}

/// Runs one tool on the store's aliases.
pub(super) fn run_tool(
    file: Option<&Path>,
    name: &str,
    tool: impl AsyncFnOnce(&Call<'_>) -> Result<Answer>,
) -> Result<Result<Answer>, Failure> {
    let mut config =
        logger::configure(|| Config::load_for_aliases(file)).map_err(Failure::config)?;
    let limits = &mut config.defaults.limits;
    limits.max_result_bytes = RESULT_BYTES;
    limits.max_cell_bytes = limits.max_row_bytes;
    with_signals(config, async |gateway, signalled| {
        let work = async {
            // The gateway only warns of a store that it cannot read.
            Store::locate()?.list()?;
            let caller = Caller::new(gateway.clone(), None).with_timeout(Some(TIMEOUT));
            Call::audit(&caller, name, async |call| tool(call).await).await
        };
        let stopped = async {
            signalled.await;
            Err(Error::engine("interrupted"))
        };
        Ok(smol::future::or(work, stopped).await)
    })
}

fn print(result: Result<Answer>) -> Outcome {
    report(result.map(|answer| json::indent(&answer.text)))
}
