//! The one way in which a client's tool call goes to one agent: put on record, sent, read and counted.

use std::borrow::Cow;
use std::time::Instant;

use serde::Serialize;

use super::agent::Agent;
use super::remote::{self, Remote, Reply};
use super::scope::ScopedAgent;
use crate::engine;
use crate::error::{Error, Result};
use crate::gateway::{Call, Flag};
use crate::link::Capability;
use crate::mcp::Revision;
use crate::mcp::tools::{self, Answer, Arguments, Family, Role, Tool};
use crate::query::Language;

pub const METHOD: &str = "tools/call";
pub const QUERY_DATABASE: &str = "query_database";

/// A call whose audit line is open, on its way to an agent.
pub struct ToolCall<'a> {
    call: &'a Call<'a>,
    /// `None` for a custom tool, whose arguments are values whatever their names.
    tool: Option<&'static Tool>,
    arguments: &'a Arguments<'a>,
}

/// Proof that a call has passed [`ToolCall::permit`].
pub struct Permitted {
    deadline: Instant,
}

/// The `params` of a tool call that the hub words itself.
#[derive(Serialize)]
pub struct ToolParams<'a, A> {
    pub name: &'a str,
    pub arguments: A,
}

impl<'a> ToolCall<'a> {
    pub fn new(call: &'a Call<'a>, name: &str, arguments: &'a Arguments<'a>) -> Self {
        // At an agent, the name of a hub's own tool can only be that of a custom tool.
        let tool = tools::find(name).filter(|tool| !matches!(tool.family, Family::Fleet));
        Self {
            call,
            tool,
            arguments,
        }
    }

    /// The source that the arguments name.
    pub fn find_source(&self) -> Option<Cow<'a, str>> {
        self.tool?.find_argument(Role::Source, self.arguments)
    }

    /// Notes the statement. Its values are blanked by the rules of its engine, if the agent has listed the source.
    pub fn note_statement(&self, to: Option<&ScopedAgent>, source_at_agent: &str) {
        if self.call.is_audited()
            && let Some(tool) = self.tool
            && let Some(statement) = tool.find_argument(Role::Statement, self.arguments)
        {
            // An agent could name another engine than its own, but it sees the statement anyway.
            let source = to.and_then(|to| to.find_source(source_at_agent));
            let engine = source.and_then(|source| engine::find(&source.listed.engine));
            // Whatever is not SQL is blanked by the strictest rule, that for an unknown language.
            let dialect = engine.and_then(|engine| engine.dialect());
            self.call
                .note_statement(dialect.map(Language::Sql), &statement);
        }
    }

    /// Refuses what the hub must not send, and announces a write. Nothing can be sent without what this gives.
    pub async fn permit(&self, agent: &Agent) -> Result<Permitted> {
        self.refuse_unknown_offset(agent)?;
        let deadline = remote::choose_deadline(self.call.caller());
        if self.may_write() {
            self.announce_write(deadline).await?;
        }
        Ok(Permitted { deadline })
    }

    /// Sends the call. `params` are those of `tools/call`. Pass the outcome to [`Self::finish`].
    pub async fn send(
        &self,
        to: &ScopedAgent,
        revision: Revision,
        params: &impl Serialize,
        Permitted { deadline }: Permitted,
    ) -> Result<Reply> {
        let remote = Remote {
            to,
            revision,
            method: METHOD,
            params,
            deadline,
            may_write: self.may_write(),
        };
        remote.send().await
    }

    /// Reads the tool's answer from the outcome of [`Self::send`], and puts it into the audit line and the figures.
    pub fn finish(&self, agent: &Agent, outcome: &Result<Reply>) -> Result<Answer> {
        let answer = match outcome {
            Ok(reply) => reply.read_answer(),
            Err(error) => Err(error.clone()),
        };
        agent.count_call(&answer);
        if let Ok(answer) = &answer
            && let Some(rows) = answer.summary.rows
        {
            self.call.note_rows(rows);
        }
        answer
    }

    fn may_write(&self) -> bool {
        self.tool.is_some_and(|tool| !tool.hints.read_only)
    }

    /// An agent that does not know `offset` ignores it, and its first page would pass for a later one.
    fn refuse_unknown_offset(&self, agent: &Agent) -> Result<()> {
        let is_query = self.tool.is_some_and(|tool| tool.name == QUERY_DATABASE);
        let skips_rows = is_query && !matches!(self.arguments.offset(), Ok(0));
        if skips_rows && !agent.require_link()?.has(Capability::QueryOffset) {
            return Err(Error::invalid(format!(
                "agent {} runs a rowgate whose query_database has no offset. Page in the query, with ORDER BY and OFFSET",
                agent.id
            )));
        }
        Ok(())
    }

    /// Puts what may write on the disk before it is sent, or refuses it.
    async fn announce_write(&self, deadline: Instant) -> Result<()> {
        if self.is_dry_run() {
            self.call.note_flag(Flag::DryRun);
        }
        self.call.announce_write(deadline).await.map(drop)
    }

    /// A tool that does not take `dry_run` ignores it, and runs in earnest.
    fn is_dry_run(&self) -> bool {
        let declared = self.tool.map_or(&[][..], |tool| tool.arguments);
        declared.iter().any(|argument| argument.name == "dry_run")
            && self.arguments.flag("dry_run").unwrap_or(false)
    }
}
