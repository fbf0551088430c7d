//! Runs requests on a wire, stops them, and cleans up after them.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use smol::channel::{self, Receiver};
use smol::future;

use super::catalog::{Found, VersionCheck};
use super::channel::Channel;
use super::fault::{Fault, ServerError};
use super::reader::{Reader, Remarks, Rules};
use super::request::{self, Purpose};
use super::wire::{Event, Request, Take, Wire};
use crate::error::{Error, Kind, Result};
use crate::runtime;
use crate::source::driver::{FIRST_ANSWER, Interrupt};

/// How long the server has to confirm an attention and roll back. After it, closing the connection does both.
const CLEAN_UP: Duration = Duration::from_secs(5);

/// The catalog's queries keep their rows under this, and must pass a lower `max_row_bytes`.
const CATALOG_ROW_BYTES: usize = 8060;

/// The numbers of the errors that rowgate has more to say about.
const INVALID_COLUMN_NAME: u32 = 207;
const INVALID_OBJECT_NAME: u32 = 208;
const DATE_OUT_OF_RANGE: u32 = 242;
const DEADLOCK_VICTIM: u32 = 1205;
const LOCK_TIMEOUT: u32 = 1222;

/// A connection that is logged in, and what it needs before it can serve another request.
pub struct Session {
    channel: Channel,
    wire: Box<dyn Wire>,
    rules: Rules,
    state: State,
    /// Whether the connection has waited in the pool since the server last answered.
    was_idle: bool,
    interrupt: Interrupt,
    /// Closes when the call is cancelled or runs out of time.
    abandoned: Receiver<()>,
}

/// What the last request has left behind.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Clean,
    InTransaction(Purpose),
    /// The server is still sending rows that nobody wants.
    Sending,
    /// The server may still be working, and its answer can no longer be followed.
    OutOfStep,
    /// Good only for closing.
    Spent,
    Closed,
}

impl Session {
    pub fn new(channel: Channel, wire: Box<dyn Wire>, rules: Rules, interrupt: &Interrupt) -> Self {
        let (signal, abandoned) = channel::bounded(1);
        interrupt.on_abandon(move || drop(signal));
        Self {
            channel,
            wire,
            rules,
            state: State::Clean,
            was_idle: false,
            interrupt: interrupt.clone(),
            abandoned,
        }
    }

    /// Runs one request, after the prelude for its purpose. It stops the server if the call is abandoned.
    pub async fn run(
        &mut self,
        purpose: Purpose,
        request: Request<'_>,
        take: Take<'_>,
        deadline: Instant,
    ) -> Result<Remarks> {
        self.run_checked(None, purpose, request, take, deadline)
            .await
    }

    /// As [`Self::run`], but the request is sent only if `check`, which goes with the prelude, passes.
    pub async fn run_checked(
        &mut self,
        check: Option<VersionCheck<'_>>,
        purpose: Purpose,
        request: Request<'_>,
        take: Take<'_>,
        deadline: Instant,
    ) -> Result<Remarks> {
        // The probes of one call share a transaction.
        let is_started = purpose == Purpose::Probe && self.state == State::InTransaction(purpose);
        if !is_started && !self.clean_up().await {
            return Err(Error::new(
                Kind::Stale,
                "the connection to SQL Server was lost",
            ));
        }
        let abandoned = self.abandoned.clone();
        let work = async {
            if !is_started {
                self.start(purpose, check, deadline).await?;
            }
            self.perform(purpose, request, take).await
        };
        let give_up = async {
            _ = abandoned.recv().await;
            None
        };
        if let Some(outcome) = future::or(give_up, async { Some(work.await) }).await {
            return outcome;
        }
        if !matches!(self.state, State::OutOfStep | State::Closed) {
            // The request was never sent.
            self.interrupt.confirm_stop();
            self.state = State::Spent;
        }
        self.clean_up().await;
        Err(Error::new(Kind::Disconnected, "the call was abandoned"))
    }

    pub async fn commit(&mut self) -> Result<()> {
        // A write can leave a temporary table behind.
        self.state = State::Spent;
        self.run_command("COMMIT TRANSACTION")
            .await
            .map(drop)
            .map_err(|fault| self.explain(fault, Kind::Disconnected))
    }

    /// Ends a call, and says whether the connection can serve another.
    pub async fn reset(&mut self) -> bool {
        self.was_idle = true;
        self.clean_up().await
    }

    /// Stops what is running and rolls back. If the connection cannot serve again, it waits for the server to close
    /// it, so that the session which takes its place is never one too many.
    async fn clean_up(&mut self) -> bool {
        if matches!(self.state, State::Clean | State::Closed) {
            return self.state == State::Clean;
        }
        let state = std::mem::replace(&mut self.state, State::Closed);
        let steps = async {
            let is_in_step = match state {
                State::InTransaction(_) => true,
                State::Sending => self.channel.cancel().await,
                State::OutOfStep => {
                    if self.channel.cancel().await && self.abandoned.is_closed() {
                        self.interrupt.confirm_stop();
                    }
                    false
                }
                _ => false,
            };
            if is_in_step && self.run_command(request::ROLLBACK).await.is_ok() {
                self.state = State::Clean;
            } else {
                self.channel.hang_up().await;
            }
        };
        runtime::until(Instant::now() + CLEAN_UP, steps).await;
        self.state == State::Clean
    }

    /// Sends the settings and opens the transaction, which the server does at once.
    async fn start(
        &mut self,
        purpose: Purpose,
        check: Option<VersionCheck<'_>>,
        deadline: Instant,
    ) -> Result<()> {
        self.state = State::Spent;
        let answer_by = std::mem::take(&mut self.was_idle).then(|| Instant::now() + FIRST_ANSWER);
        let mut prelude = request::build_prelude(purpose, deadline);
        if let Some(check) = &check {
            prelude.extend([";\n", &check.sql]);
        }
        let answer = match answer_by {
            Some(limit) => runtime::until(limit, self.run_command(&prelude)).await,
            None => Some(self.run_command(&prelude).await),
        };
        let answer = answer
            .unwrap_or_else(|| Err(Fault::Broken("the server no longer answers on it".into())));
        let found = answer.map_err(|fault| self.explain(fault, Kind::Stale))?;
        self.state = State::InTransaction(purpose);
        check.map_or(Ok(()), |check| check.judge(&found))
    }

    async fn perform(
        &mut self,
        purpose: Purpose,
        request: Request<'_>,
        take: Take<'_>,
    ) -> Result<Remarks> {
        self.state = State::OutOfStep;
        let mut flow = ControlFlow::Continue(());
        let mut rules = self.rules;
        if purpose == Purpose::Catalog {
            rules.max_row_bytes = rules.max_row_bytes.max(CATALOG_ROW_BYTES);
        }
        let mut reader = Reader::new(&mut self.channel, rules, request.bytes_wanted);
        let mut take_and_note = |event: Event<'_>| {
            flow = take(event);
            flow
        };
        let outcome = self
            .wire
            .run(request, &mut reader, &mut take_and_note)
            .await;
        let remarks = reader.remarks;
        let mut note = "";
        self.state = match (&outcome, purpose) {
            (Err(Fault::LongRow | Fault::UnknownCodePage), Purpose::Routine) => {
                note = match self.channel.skip_message().await {
                    Ok(()) => ". The routine ran to its end, so do not repeat it",
                    Err(_) => ". The routine may have done part of its work",
                };
                State::Spent
            }
            // Most errors end one statement, and the routine goes on. Line 0 is a mistake in the arguments.
            (Err(Fault::Server(error)), Purpose::Routine)
                if error.line > 0 && !error.procedure.is_empty() =>
            {
                note = ". The routine may have done the rest of its work: check before calling it again";
                State::Spent
            }
            // A routine can leave anything behind: locks, cursors, an open transaction, another identity.
            (_, Purpose::Routine) => State::Spent,
            (Ok(()), _) if flow.is_break() => State::Sending,
            (Ok(()) | Err(Fault::Server(_)), _) => State::InTransaction(purpose),
            (Err(_), _) => State::OutOfStep,
        };
        match outcome {
            Ok(()) => Ok(remarks),
            Err(Fault::Server(error)) if purpose == Purpose::Probe && !error.is_fatal() => {
                Ok(Remarks {
                    rejection: Some(error),
                    ..remarks
                })
            }
            Err(fault) => {
                let mut error = self.explain(fault, Kind::Disconnected);
                error.message += note;
                if error.kind == Kind::Disconnected && self.state == State::OutOfStep {
                    // The pool closes this connection without a reset, and the server may still be working.
                    self.clean_up().await;
                }
                Err(error)
            }
        }
    }

    /// Runs a batch of rowgate's own. Only one with a [`VersionCheck`] gives rows.
    async fn run_command(&mut self, sql: &str) -> Result<Vec<Found>, Fault> {
        let rules = Rules {
            max_row_bytes: CATALOG_ROW_BYTES,
            ..self.rules
        };
        let mut reader = Reader::new(&mut self.channel, rules, CATALOG_ROW_BYTES);
        let mut found = Vec::new();
        let mut take = |event: Event<'_>| {
            if let Event::Row([name, version]) = event {
                found.push(Found::read(name.to_text(), version.to_text()));
            }
            ControlFlow::Continue(())
        };
        self.wire
            .run(Request::batch(sql), &mut reader, &mut take)
            .await?;
        Ok(found)
    }

    /// Words a fault for the caller. `lost` is what a broken connection means at this point.
    fn explain(&self, fault: Fault, lost: Kind) -> Error {
        match fault {
            Fault::Server(error) => {
                let kind = if error.is_fatal() { lost } else { Kind::Engine };
                let ServerError {
                    number,
                    line,
                    procedure,
                    message,
                    ..
                } = error;
                let advice = match number {
                    DATE_OUT_OF_RANGE => {
                        "; the login's order of day and month applies, so write a date as '20240305'"
                    }
                    DEADLOCK_VICTIM | LOCK_TIMEOUT => {
                        "; another session holds the rows, so try again or read fewer of them"
                    }
                    _ => "",
                };
                let place = if procedure.is_empty() {
                    procedure
                } else {
                    format!(" of {procedure}")
                };
                let mut error = Error::new(
                    kind,
                    format!("{message} (error {number}, line {line}{place}){advice}"),
                );
                let name = find_quoted_name(&message).map(Into::into);
                match number {
                    INVALID_COLUMN_NAME => error.unknown_column = name,
                    INVALID_OBJECT_NAME => error.unknown_table = name,
                    LOCK_TIMEOUT => error.is_lock_wait = true,
                    _ => {}
                }
                error
            }
            Fault::LongRow => Error::engine(format!(
                "a row is longer than max_row_bytes ({}); leave out its long columns, or take a part with SUBSTRING",
                self.rules.max_row_bytes
            )),
            Fault::UnknownCodePage => Error::engine(
                "rowgate does not know the code page of a char, varchar or text value; select CAST(column AS \
                 nvarchar(4000)), or have the source's owner name the code page with the key `encoding`",
            ),
            Fault::Broken(problem) => Error::new(
                lost,
                format!("the connection to SQL Server broke: {problem}"),
            ),
        }
    }
}

/// Finds the name in "Invalid object name 'x'.", whose quotes depend on the login's language.
fn find_quoted_name(message: &str) -> Option<&str> {
    let quotes = ['\'', '"'];
    Some(message.split_once(quotes)?.1.rsplit_once(quotes)?.0)
}
