//! Calls to an agent: what the hub sends, and how it reads what comes back.

use std::rc::Rc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::agent::{Agent, cut};
use super::link::{Pending, Unsent};
use super::scope::Scoped;
use crate::error::{Error, Kind, Result};
use crate::gateway::{Caller, Figures};
use crate::mcp::tools::{Answer, Arguments};
use crate::mcp::{Fault, Object, Revision};
use crate::rows::quote;
use crate::runtime;
use crate::transport::relay::envelope;

/// Lets an agent with the same `query_timeout` say where its call was stuck.
const LONGEST_LEAD: Duration = Duration::from_secs(2);
const HEALTH_TIME: Duration = Duration::from_secs(10);
const REPORT_BYTES: usize = 128 << 10;
/// Holds the longest error of an agent, with the advice after it.
const ERROR_BYTES: usize = 10_000;
const DOUBT: &str = "\nThe outcome of any write is unknown: check before sending it again.";

/// One request, for one client.
pub struct Remote<'a> {
    pub to: &'a Scoped,
    pub revision: Revision,
    pub method: &'a str,
    /// JSON text.
    pub params: &'a str,
    pub deadline: Instant,
    pub may_write: bool,
}

/// A JSON-RPC reply.
pub type Reply = std::result::Result<Box<RawValue>, Fault>;

pub fn deadline(caller: &Caller) -> Instant {
    let timeout = caller.config().limits.query_timeout;
    Instant::now() + timeout + LONGEST_LEAD.min(timeout / 10)
}

impl Remote<'_> {
    /// An error is the hub's own. Dropping this cancels the call at the agent.
    pub async fn send(&self) -> Result<Reply> {
        let Self {
            to,
            revision,
            method,
            params,
            ..
        } = self;
        let (client, method, revision) = (client(to), quote(method), revision.name());
        let mut pending = start(&to.agent, Some(to), |id| {
            let request =
                format!(r#"{{"jsonrpc":"2.0","id":{id},"method":{method},"params":{params}}}"#);
            format!(
                r#"{{"id":"{id}","type":"mcp",{client},"revision":"{revision}","payload":{request}}}"#
            )
        })?;
        let cancel = r#""jsonrpc":"2.0","method":"notifications/cancelled""#;
        pending.on_abandon = Some(format!(
            r#"{{"type":"mcp",{client},"payload":{{{cancel},"params":{{"requestId":{}}}}}}}"#,
            pending.id()
        ));
        match self.reply(pending).await {
            Ok(Err(fault)) if fault.message == envelope::BUSY => Err(busy(&to.agent)),
            // It was sent, so without a readable answer nobody here knows what became of it.
            Err(error) if self.may_write => Err(Error {
                message: error.message + DOUBT,
                ..error
            }),
            reply => reply,
        }
    }

    /// For a reader that has no use for a protocol error's code.
    pub async fn result(&self) -> Result<Box<RawValue>> {
        self.send()
            .await?
            .map_err(|fault| Error::engine(cut(&fault.message, ERROR_BYTES)))
    }

    async fn reply(&self, pending: Pending) -> Result<Reply> {
        let reply = finish(&self.to.agent, pending, self.deadline).await?;
        let members = Object::new(&reply).unwrap_or_default();
        match (
            members.get("result"),
            members.get("error").and_then(Fault::read),
        ) {
            (Some(result), _) if result.get().starts_with('{') => Ok(Ok(result.to_owned())),
            (_, Some(fault)) => Ok(Err(fault)),
            _ => Err(unreadable()),
        }
    }
}

pub fn may_write(tool: &str) -> bool {
    matches!(
        tool,
        "execute_write" | "execute_procedure" | "db_execute_query"
    )
}

/// An agent that does not know `offset` ignores it, and its first page would pass for a later one.
pub fn refuse_unknown_offset(agent: &Agent, tool: &str, arguments: &Arguments<'_>) -> Result<()> {
    let skips_rows =
        tool == "query_database" && !matches!(arguments.count("offset", 0), Ok(None | Some(0)));
    if skips_rows && !agent.ready_link()?.takes_offset() {
        return Err(Error::invalid(format!(
            "agent {} runs a rowgate whose query_database has no offset. Page in the query, with ORDER BY and OFFSET",
            agent.id
        )));
    }
    Ok(())
}

/// `arguments` is JSON text.
pub async fn call_tool(
    to: &Scoped,
    name: &str,
    arguments: &str,
    deadline: Instant,
) -> Result<Answer> {
    let params = &format!(r#"{{"name":{},"arguments":{arguments}}}"#, quote(name));
    let (revision, may_write) = (Revision::Nov2025, may_write(name));
    let remote = Remote {
        to,
        revision,
        method: "tools/call",
        params,
        deadline,
        may_write,
    };
    let outcome = remote.result().await.and_then(|result| answer_in(&result));
    to.agent.count(outcome.is_ok());
    outcome
}

/// A tool error gets back the kind that it had at the agent.
pub fn answer_in(result: &RawValue) -> Result<Answer> {
    let result = Object::new(result).unwrap_or_default();
    let blocks: Vec<Object> = result
        .get("content")
        .and_then(|blocks| envelope::list(blocks, 2))
        .unwrap_or_default();
    let mut texts = blocks
        .iter()
        .filter_map(|block| Some(block.string("text")?.into_owned()));
    let text = texts.next().ok_or_else(unreadable)?;
    if result
        .get("isError")
        .is_none_or(|flag| flag.get() != "true")
    {
        return Ok(Answer {
            note: texts.next(),
            ..Answer::text(text)
        });
    }
    let text = cut(&text, ERROR_BYTES);
    // The `db_*` tools put their own words first.
    let cause = text
        .strip_prefix("Error executing tool ")
        .and_then(|rest| rest.split_once(": "));
    let cause = cause.map_or(&*text, |(_, cause)| {
        cause.trim_start_matches("Query execution failed: ")
    });
    Err(match cause.strip_prefix("refused: ") {
        Some(reason) => Error::refused(reason),
        None if cause.starts_with("timed out") => Error::new(Kind::Timeout, text),
        None if cause.starts_with("cannot connect") => Error::new(Kind::Disconnected, text),
        None => Error::engine(text),
    })
}

/// With a client, the figures name only its sources.
pub async fn health(agent: &Agent, scope: Option<&Scoped>) -> Result<Figures> {
    #[derive(Deserialize)]
    struct Response {
        data: Data,
    }
    #[derive(Deserialize)]
    struct Data {
        metrics: Figures,
    }
    let client = scope.map(|scope| client(scope) + ",").unwrap_or_default();
    let command = r#""payload":{"command_type":"health_check"}"#;
    let pending = start(agent, scope, |id| {
        format!(r#"{{"id":"{id}","type":"command",{client}{command}}}"#)
    })?;
    let response = finish(agent, pending, Instant::now() + HEALTH_TIME).await?;
    // A list of empty objects would be many times the size of its text.
    let response = Some(response.get()).filter(|json| json.len() <= REPORT_BYTES);
    let response: Option<Response> = response.and_then(|json| serde_json::from_str(json).ok());
    response
        .map(|response| response.data.metrics)
        .ok_or_else(unreadable)
}

/// Asks in the background, unless that was done a moment ago. Nothing asks on a timer, since links may be metered.
pub fn refresh_health(agent: &Rc<Agent>) {
    let mut facts = agent.facts.borrow_mut();
    if facts
        .asked_for_health
        .is_none_or(|asked| asked.elapsed() > HEALTH_TIME)
        && agent.is_online()
    {
        facts.asked_for_health = Some(Instant::now());
        let agent = agent.clone();
        runtime::spawn(async move {
            if let Ok(figures) = health(&agent, None).await {
                agent.learn_health(&figures);
            }
        })
        .detach();
    }
}

fn client(Scoped { identity, .. }: &Scoped) -> String {
    let sources: Vec<_> = identity
        .sources
        .iter()
        .map(|pattern| quote(pattern))
        .collect();
    format!(
        r#""client":{{"name":{},"sources":[{}]}}"#,
        quote(&identity.name),
        sources.join(",")
    )
}

fn start(
    agent: &Agent,
    scope: Option<&Scoped>,
    message: impl FnOnce(u64) -> String,
) -> Result<Pending> {
    let sent = agent
        .ready_link()?
        .call(scope.map(|scope| &*scope.identity.name), message);
    sent.map_err(|unsent| match unsent {
        Unsent::Busy => busy(agent),
        Unsent::TooLong(limit) => Error::invalid(format!(
            "the request is longer than max_request_bytes ({limit}) of agent {}",
            agent.id
        )),
    })
}

fn busy(agent: &Agent) -> Error {
    let message = format!(
        "agent {} is busy: too many calls are waiting. Nothing ran; try again shortly",
        agent.id
    );
    Error::new(Kind::Stale, message)
}

async fn finish(agent: &Agent, pending: Pending, deadline: Instant) -> Result<Box<RawValue>> {
    runtime::until(deadline, pending.answer())
        .await
        .unwrap_or_else(|| {
            let message = format!(
                "timed out (the hub's query_timeout): agent {} did not answer",
                agent.id
            );
            Err(Error::new(Kind::Timeout, message))
        })
}

pub fn unreadable() -> Error {
    Error::engine("the agent's answer cannot be read")
}
