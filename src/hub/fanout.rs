//! `query_fleet`: one read on many agents, a bounded number at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use super::Hub;
use super::choice::{self, Target};
use super::merge::{AgentOutcome, Merge};
use super::remote;
use crate::config::Limits;
use crate::error::{Error, Kind, Result};
use crate::fair_semaphore::FairSemaphore;
use crate::gateway::{Call, Caller, Flag};
use crate::mcp::tools::{Answer, Arguments};
use crate::rows::quote;
use crate::runtime;

const ARGUMENTS: &[&str] = &["source_name", "query", "params", "agents", "limit"];
/// The query and its parameters, which are copied for each agent.
const LONGEST_QUERY: usize = 64 << 10;
/// The patterns in `agents`, which are tried on each agent.
const LONGEST_PATTERNS: usize = 4 << 10;

/// Each client runs `max_concurrent_calls` fleet queries at once. Its others wait, and nobody else's do.
#[derive(Default)]
pub struct Turns(RefCell<HashMap<String, Rc<FairSemaphore>>>);

/// What the workers of one query share.
struct Job {
    waiting: RefCell<Vec<Target>>,
    /// The members of the arguments that are the same for every agent, as JSON text.
    arguments: String,
    merge: RefCell<Merge>,
    first_error: RefCell<Option<Error>>,
    deadline: Instant,
}

pub async fn query_fleet(hub: &Hub, call: &Call<'_>, arguments: &Arguments<'_>) -> Result<Answer> {
    let caller = call.caller();
    let deadline = Instant::now() + caller.config().limits.query_timeout;
    let source = arguments.required_text("source_name")?;
    let sql = arguments.query()?;
    call.note_source(&source);
    call.note_statement(None, &sql);
    let wanted = arguments
        .text("agents")?
        .filter(|text| !text.trim().is_empty())
        .unwrap_or("*".into());
    let params = arguments
        .0
        .get("params")
        .map(|json| format!(r#","params":{json}"#))
        .unwrap_or_default();
    let members = format!(r#""query":{}{params}"#, quote(&sql));
    if members.len() > LONGEST_QUERY {
        return Err(Error::invalid(format!(
            "query and params may take {LONGEST_QUERY} bytes together"
        )));
    }
    if wanted.len() > LONGEST_PATTERNS {
        return Err(Error::invalid(format!(
            "agents may take {LONGEST_PATTERNS} bytes. Use * for many ids"
        )));
    }
    let limits = caller.config().limits;
    let max_row_limit = limits
        .max_row_limit
        .min(arguments.count("limit", 1)?.unwrap_or(usize::MAX));

    let turns = hub.turns.of(caller);
    let late = || {
        Error::new(
            Kind::Timeout,
            "timed out behind this client's other fleet queries. Send fewer at once",
        )
    };
    let _turn = runtime::until(deadline, turns.acquire(None))
        .await
        .ok_or_else(late)?;
    let mut merge = Merge::new(&Limits {
        max_row_limit,
        ..limits
    });
    if let Some(warning) = arguments.warn_of_unknown(ARGUMENTS) {
        merge.warn(&warning);
    }
    let waiting = choice::choose(&hub.roster, caller, &source, wanted.trim(), &mut merge)?;
    let workers = waiting.len().min(caller.config().hub.fleet_concurrency);
    let (waiting, merge) = (RefCell::new(waiting), RefCell::new(merge));
    let job = Rc::new(Job {
        waiting,
        arguments: members,
        merge,
        first_error: RefCell::default(),
        deadline,
    });
    // Tasks, so that an answer wakes only its own worker. Dropping them cancels the calls.
    let workers: Vec<_> = (0..workers)
        .map(|_| runtime::spawn(job.clone().work()))
        .collect();
    for worker in workers {
        worker.await;
    }

    let merged = job.merge.replace(Merge::new(&limits)).finish();
    call.note_rows(merged.rows as u64);
    if !merged.is_whole {
        call.note_flag(Flag::Partial);
    }
    if merged.answered > 0 {
        return Ok(Answer::text(merged.json));
    }
    let cause = job
        .first_error
        .take()
        .unwrap_or(Error::new(Kind::Stale, "no agent answered"));
    let room = limits
        .max_result_bytes
        .saturating_sub(merged.json.len() + "refused: \n".len());
    Err(Error {
        message: format!(
            "{}\n{}",
            super::agent::cut(&cause.message, room),
            merged.json
        ),
        ..cause
    })
}

impl Job {
    async fn work(self: Rc<Self>) {
        while let Some(Target { to, source }) = self.next() {
            let limit = self.merge.borrow().rows_wanted();
            let arguments = format!(
                r#"{{"source_name":{},{},"limit":{limit}}}"#,
                quote(&source),
                self.arguments
            );
            let outcome = match Instant::now() < self.deadline {
                true => remote::call_tool(&to, "query_database", &arguments, self.deadline).await,
                false => Err(Error::new(
                    Kind::Timeout,
                    "timed out (the hub's query_timeout)",
                )),
            };
            let (id, mut merge) = (&to.agent.id, self.merge.borrow_mut());
            match outcome {
                Ok(answer) => merge.add(id, &answer.text),
                Err(error) => {
                    let fate = if error.kind == Kind::Timeout {
                        AgentOutcome::TimedOut
                    } else {
                        AgentOutcome::Failed(error.to_string())
                    };
                    merge.record(id, fate);
                    self.first_error.borrow_mut().get_or_insert(error);
                }
            }
        }
    }

    fn next(&self) -> Option<Target> {
        self.waiting.borrow_mut().pop()
    }
}

impl Turns {
    fn of(&self, caller: &Caller) -> Rc<FairSemaphore> {
        let mut turns = self.0.borrow_mut();
        turns.retain(|_, turns| Rc::strong_count(turns) > 1);
        let new = || FairSemaphore::new(caller.config().max_concurrent_calls);
        turns
            .entry(caller.name().unwrap_or_default().into())
            .or_insert_with(new)
            .clone()
    }
}
