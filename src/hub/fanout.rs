//! `query_fleet`: one read on many agents, a bounded number at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use serde::Serialize;
use serde_json::value::RawValue;

use super::choice::{self, Target};
use super::merge::{AgentOutcome, Merge, Merged};
use super::remote::{OWN_REVISION, Remote};
use super::roster::Roster;
use super::tool_call::{self, QUERY_DATABASE, ToolParams};
use crate::config::Limits;
use crate::error::{Error, Kind, Result};
use crate::fair_semaphore::FairSemaphore;
use crate::gateway::{Call, Caller, Flag};
use crate::json;
use crate::link::lenient::cut;
use crate::mcp::tools::{Answer, Arguments, Tool};
use crate::runtime;

/// The argument that `query_fleet` takes without declaring it.
const LIMIT: &str = "limit";
/// The bytes of the query and its parameters, which are copied for each agent.
const LONGEST_QUERY: usize = 64 << 10;
/// The bytes of the patterns in `agents`, which are tried on each agent.
const LONGEST_PATTERNS: usize = 4 << 10;

/// Each client runs `max_concurrent_calls` fleet queries at once. Its others wait, and nobody else's do.
#[derive(Default)]
pub struct Turns(RefCell<HashMap<String, Rc<FairSemaphore>>>);

/// The arguments of `query_fleet`, checked.
struct FleetQuery {
    source: String,
    agents: String,
    statement: Statement,
    limit: Option<usize>,
}

/// The arguments that are the same for every agent.
#[derive(Serialize)]
struct Statement {
    query: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<Box<RawValue>>,
}

/// The arguments of `query_database` at one agent.
#[derive(Serialize)]
struct AgentArguments<'a> {
    source_name: &'a str,
    #[serde(flatten)]
    statement: &'a Statement,
    limit: usize,
}

/// What the workers of one query share.
struct Job {
    /// The agents that are yet to be asked, the first one last.
    waiting: RefCell<Vec<Target>>,
    statement: Statement,
    merge: RefCell<Merge>,
    first_error: RefCell<Option<Error>>,
    deadline: Instant,
}

/// `tool` is this tool's entry in the table.
pub async fn query_fleet(
    roster: &Roster,
    turns: &Turns,
    tool: &Tool,
    call: &Call<'_>,
    arguments: &Arguments<'_>,
) -> Result<Answer> {
    let caller = call.caller();
    let limits = caller.config().limits;
    let deadline = Instant::now() + limits.query_timeout;
    let query = FleetQuery::read(call, arguments)?;

    let turns = turns.find_or_add(caller);
    let Some(_turn) = runtime::until(deadline, turns.acquire(None)).await else {
        let message = "timed out behind this client's other fleet queries. Send fewer at once";
        return Err(Error::new(Kind::Timeout, message));
    };
    let mut merge = Merge::new(&Limits {
        max_row_limit: limits.max_row_limit.min(query.limit.unwrap_or(usize::MAX)),
        ..limits
    });
    let declared = tool.arguments.iter().map(|argument| argument.name);
    let known: Vec<_> = declared.chain([LIMIT]).collect();
    if let Some(warning) = arguments.warn_of_unknown(&known) {
        merge.warn(&warning);
    }
    let targets = choice::choose(
        roster,
        caller,
        &query.source,
        query.agents.trim(),
        &mut merge,
    )?;
    let job = Rc::new(Job {
        waiting: RefCell::new(targets),
        statement: query.statement,
        merge: RefCell::new(merge),
        first_error: RefCell::default(),
        deadline,
    });
    job.run(caller.config().hub.fleet_concurrency).await;

    let merged = job.merge.borrow_mut().finish();
    call.note_rows(merged.rows as u64);
    if !merged.is_whole {
        call.note_flag(Flag::Partial);
    }
    if merged.answered == 0 {
        return Err(explain_no_answer(job.first_error.take(), &merged, &limits));
    }
    Ok(Answer::text(merged.json).with_row_count(Some(merged.rows as u64)))
}

/// Gives the first cause, and after it the result that lists how each agent fared.
fn explain_no_answer(first_error: Option<Error>, merged: &Merged, limits: &Limits) -> Error {
    let cause = first_error.unwrap_or(Error::new(Kind::Stale, "no agent answered"));
    let taken = merged.json.len() + "refused: \n".len();
    let room = limits.max_result_bytes.saturating_sub(taken);
    let message = format!("{}\n{}", cut(&cause.message, room), merged.json);
    // The cause's lead is left out: it is an agent's text, which nothing here has cut.
    Error::new(cause.kind, message)
}

impl FleetQuery {
    /// Notes the source and the statement as soon as they are read, so that a call that fails here has them too.
    fn read(call: &Call<'_>, arguments: &Arguments<'_>) -> Result<Self> {
        let source = arguments.required_text("source_name")?.into_owned();
        let statement = Statement {
            query: arguments.query()?.into_owned(),
            params: arguments.0.get("params").map(RawValue::to_owned),
        };
        call.note_source(&source);
        call.note_statement(None, &statement.query);
        let agents = match arguments.text("agents")? {
            Some(list) if !list.trim().is_empty() => list.into_owned(),
            _ => "*".into(),
        };
        if json::to_string(&statement).len() - "{}".len() > LONGEST_QUERY {
            return Err(Error::invalid(format!(
                "query and params may take {LONGEST_QUERY} bytes together"
            )));
        }
        if agents.len() > LONGEST_PATTERNS {
            return Err(Error::invalid(format!(
                "agents may take {LONGEST_PATTERNS} bytes. Use * for many ids"
            )));
        }
        Ok(Self {
            source,
            agents,
            statement,
            limit: arguments.count(LIMIT, 1)?,
        })
    }
}

impl Job {
    /// The workers are tasks, so that an answer wakes only its own. Dropping them cancels the calls.
    async fn run(self: &Rc<Self>, most_at_once: usize) {
        let count = self.waiting.borrow().len().min(most_at_once);
        let start_worker = |_| runtime::spawn(self.clone().work());
        let workers: Vec<_> = (0..count).map(start_worker).collect();
        for worker in workers {
            worker.await;
        }
    }

    async fn work(self: Rc<Self>) {
        while let Some(target) = self.take_next() {
            let id = &target.to.agent.id;
            match self.ask(&target).await {
                Ok(answer) => self.merge.borrow_mut().add(id, &answer.text),
                Err(error) => {
                    let outcome = match error.kind {
                        Kind::Timeout => AgentOutcome::TimedOut,
                        _ => AgentOutcome::Failed(error.to_string()),
                    };
                    self.merge.borrow_mut().record(id, outcome);
                    self.first_error.borrow_mut().get_or_insert(error);
                }
            }
        }
    }

    fn take_next(&self) -> Option<Target> {
        self.waiting.borrow_mut().pop()
    }

    async fn ask(&self, Target { to, source }: &Target) -> Result<Answer> {
        if Instant::now() >= self.deadline {
            let message = "timed out (the hub's query_timeout)";
            return Err(Error::new(Kind::Timeout, message));
        }
        let params = ToolParams {
            name: QUERY_DATABASE,
            arguments: AgentArguments {
                source_name: source,
                statement: &self.statement,
                limit: self.merge.borrow().rows_wanted(),
            },
        };
        let remote = Remote {
            to,
            revision: OWN_REVISION,
            method: tool_call::METHOD,
            params: &params,
            deadline: self.deadline,
            may_write: false,
        };
        let answer = remote.send().await.and_then(|reply| reply.read_answer());
        to.agent.count_call(&answer);
        answer
    }
}

impl Turns {
    fn find_or_add(&self, caller: &Caller) -> Rc<FairSemaphore> {
        let mut clients = self.0.borrow_mut();
        clients.retain(|_, turns| Rc::strong_count(turns) > 1);
        let name = caller.name().unwrap_or_default();
        let new = || FairSemaphore::new(caller.config().max_concurrent_calls);
        clients.entry(name.into()).or_insert_with(new).clone()
    }
}
