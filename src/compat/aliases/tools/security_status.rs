//! `db_security_status`

use serde::Serialize;

use super::common::{self, FOR_ANY_CALLER, READS};
use crate::compat::aliases::store::Policy;
use crate::error::Result;
use crate::gateway::Caller;
use crate::mcp::tools::{Answer, Invocation, Tool};

pub static SECURITY_STATUS: Tool = Tool {
    name: "db_security_status",
    description: "Show whether writes and DDL are allowed, and the most rows that a query can return.",
    arguments: &[],
    hints: READS,
    family: FOR_ANY_CALLER,
    run: Some(|it| Box::pin(async { report(it) })),
};

/// The tool's result.
#[derive(Serialize)]
pub struct Status {
    readonly: bool,
    allow_writes: bool,
    allow_ddl: bool,
    max_rows: usize,
    mongo_javascript_blocked: bool,
}

fn report(invocation: &Invocation<'_>) -> Result<Answer> {
    let status = Status::of_caller(invocation.call.caller());
    let answer = common::answer_with_warnings(invocation.call, status);
    common::frame(&SECURITY_STATUS, invocation, Ok(answer))
}

impl Status {
    /// What the `MCP_DB_*` variables allow.
    pub fn of_variables() -> Self {
        let policy = Policy::from_env();
        Self {
            readonly: policy.readonly,
            allow_writes: policy.allow_writes,
            allow_ddl: policy.allow_ddl,
            max_rows: policy.max_rows,
            mongo_javascript_blocked: true,
        }
    }

    /// What a caller can change with any of its tools, on configured sources too.
    fn of_caller(caller: &Caller) -> Self {
        let mut status = Self::of_variables();
        if !caller.config().server.use_aliases {
            status.readonly = true;
            status.allow_writes = false;
            status.allow_ddl = false;
        }
        // Access rules close DDL, whatever the variables say.
        let aliases = || caller.sources().filter(|it| it.config().alias.is_some());
        if aliases().next().is_some() && aliases().all(|it| it.rules().is_some()) {
            status.allow_ddl = false;
        }
        for policy in caller.sources() {
            let source = policy.config();
            let takes_writes = policy.offer().writes;
            if source.alias.is_none() && (takes_writes || policy.opens_procedures()) {
                status.readonly = false;
                status.allow_writes = true;
                status.allow_ddl |= takes_writes && source.allow_ddl && policy.rules().is_none();
            }
        }
        let caps = caller
            .sources()
            .map(|policy| policy.config().limits.max_row_limit);
        status.max_rows = status.max_rows.min(caps.max().unwrap_or(usize::MAX));
        status
    }
}
