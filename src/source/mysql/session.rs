//! One connection's transactions. Each starts by making its settings, and ends with a reset of the session.

use std::io;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use mysql_common::constants::Command;
use mysql_common::packets::Column;
use smol::channel::{self, Receiver};
use smol::future;

use super::fields::{self, Field, Parameter};
use super::login::{Connector, Login};
use super::screen::Screen;
use super::stop::{Stopper, WhenRefused};
use super::variables::{Access, TIMEOUT_MARGIN, Variables};
use super::warnings::Warnings;
use super::wire::{self, Reply, Request, ServerError, Summary, Wire};
use super::{bits, code};
use crate::error::{Error, Kind, Result, Step};
use crate::runtime;
use crate::source::driver::{FIRST_ANSWER, Interrupt, Rollback, Target};

/// How long a reset or a goodbye may take, and the stop of a statement whose rows are no longer wanted.
const CLEAN_UP_TIME: Duration = Duration::from_secs(2);
/// How long past the deadline the server is waited for. Its own timeout should have ended the statement by then.
const OVERTIME: Duration = Duration::from_secs(5);
/// How long an abandoned login may go on. A server shuts out a host that breaks off too many.
const LOGIN_GRACE: Duration = Duration::from_secs(1);

/// A logged-in connection, whose every wait ends when its call is abandoned.
pub struct Session {
    wire: Wire,
    stopper: Stopper,
    interrupt: Interrupt,
    /// Closes when the call is abandoned.
    abandonment: Receiver<()>,
    pub variables: Variables,
    pub tls_summary: Option<String>,
    pub max_row_bytes: usize,
    /// Set for a statement that has passed access rules.
    pub screen: Option<Screen>,
    access: Access,
    deadline: Instant,
    /// When the wait for the server's next packet ends.
    answer_limit: Instant,
    state: State,
}

/// What a running statement tells its [`Listener`].
pub enum Event<'a, 'row> {
    /// A result begins. `is_stored` says that the server reads its rows out of a table of its own.
    Columns {
        columns: &'a [Column],
        is_stored: bool,
    },
    Row(&'a [Column], &'a mut [Field<'row>]),
}

/// Takes a statement's results. `Break` ends the statement.
pub type Listener<'a> = &'a mut dyn FnMut(Event<'_, '_>) -> Result<ControlFlow<()>>;

/// How a statement ended that the server accepted.
pub struct Outcome {
    pub summary: Summary,
    pub warnings: Warnings,
}

/// Whether a session has served a call, and whether it has been reset since.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    New,
    InTransaction,
    Reset,
}

impl Session {
    pub async fn open(mut connector: Connector, target: &Target<'_>) -> Result<Self> {
        let assignments = connector.settings.assignments.clone();
        let (abandon, abandonment) = channel::bounded::<()>(1);
        target.interrupt.on_abandon(move || _ = abandon.close());
        let login = async {
            let Login {
                mut wire,
                id,
                tls_summary,
            } = connector.log_in(target.deadline).await?;
            let stopper = Stopper::new(connector, target.account.clone(), &mut wire, id);
            let stopper = runtime::until(target.deadline, stopper).await;
            let stopper =
                stopper.ok_or_else(|| Error::connect(Step::Open, "the server fell silent"))?;
            Ok((wire, stopper, tls_summary))
        };
        let give_up = async {
            abandonment.recv().await.ok();
            target.interrupt.confirm_stop();
            smol::Timer::after(LOGIN_GRACE).await;
            Err(Error::new(Kind::Disconnected, "the call was abandoned"))
        };
        let (wire, stopper, tls_summary) = future::or(login, give_up).await?;
        let mut session = Self {
            wire,
            stopper,
            interrupt: target.interrupt.clone(),
            abandonment,
            variables: Variables::new(target.config.encoding, assignments),
            tls_summary,
            max_row_bytes: target.config.limits.max_row_bytes,
            screen: None,
            access: Access::Catalog,
            deadline: target.deadline,
            answer_limit: target.deadline,
            state: State::New,
        };
        if let Some(statement) = session.variables.build_assignments() {
            let command = wire::encode_query(&statement);
            let assigned = session.exchange(Request::Results, &command).await;
            assigned.map_err(explain_failed_assignment)?;
        }
        let mut variables = session.variables.clone();
        let learned = session
            .for_each_row(&Variables::query(), &mut |row| variables.learn(row))
            .await;
        learned.map_err(|error| Error::connect(Step::Open, error.message))?;
        session.variables = variables;
        Ok(session)
    }

    pub fn connector(&self) -> &Connector {
        &self.stopper.connector
    }

    /// Opens a transaction. Nothing of the caller's has been sent yet, so a dead connection is only stale.
    pub async fn begin(&mut self, access: Access, deadline: Instant) -> Result<()> {
        self.begin_with(access, deadline, "", &mut |_| {}).await
    }

    /// Opens a transaction, and runs `script` in the same round trip. Each statement of it starts with a semicolon.
    pub async fn begin_with(
        &mut self,
        access: Access,
        deadline: Instant,
        script: &str,
        visit: &mut dyn FnMut([Option<String>; 2]),
    ) -> Result<()> {
        if !self.reset().await {
            return Err(Error::new(Kind::Stale, "the connection to MySQL was lost"));
        }
        self.answer_limit = match self.state {
            State::New => deadline,
            _ => Instant::now() + FIRST_ANSWER,
        };
        self.access = access;
        self.deadline = deadline;
        self.state = State::InTransaction;
        let mut zone = None;
        let mut take = |row| match zone {
            None => zone = Some(row),
            Some(_) => visit(row),
        };
        let opening = self.variables.build_opening(access, deadline) + script;
        let opened = self.for_each_row(&opening, &mut take).await;
        self.variables.learn_zone(zone.unwrap_or_default());
        self.answer_limit = deadline + OVERTIME;
        opened.map_err(|error| match error.kind {
            Kind::Disconnected => Error {
                kind: Kind::Stale,
                ..error
            },
            _ => error,
        })
    }

    /// Has the server check a statement's syntax, names and privileges.
    pub async fn prepare(&mut self, sql: &str) -> Result<()> {
        let command = wire::encode_command(Command::COM_STMT_PREPARE, sql.as_bytes());
        self.exchange(Request::Prepare, &command).await
    }

    /// Runs one statement of the caller's. It is prepared, since a prepared text can hold one statement only.
    pub async fn run(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
        listener: Listener<'_>,
    ) -> Result<Outcome> {
        let mut warnings = Warnings::default();
        self.prepare(sql).await?;
        let wants_cursor = bits::wants_cursor(sql, &self.wire.columns, self.variables.flavor());
        if self.wire.summary.warnings > 0 {
            self.fetch_warnings(&mut warnings, self.wire.summary.warnings)
                .await?;
        }

        if let Some(screen) = &mut self.screen {
            screen.has_met_rows = true;
        }
        let request = if wants_cursor {
            Request::Cursor
        } else {
            Request::Results
        };
        let command = fields::encode_execute(self.wire.statement, wants_cursor, parameters);
        self.send(request, &command).await?;
        let mut flow = self.stream(listener).await;
        if self.wire.summary.has_cursor && matches!(flow, Ok(ControlFlow::Continue(()))) {
            let rows = u32::try_from(self.access.max_rows()).unwrap_or(u32::MAX);
            let command = fields::encode_fetch(self.wire.statement, rows);
            self.send(Request::Fetch, &command).await?;
            flow = self.stream(listener).await;
        }
        let is_cut_short = !self.wire.is_idle() && !self.wire.is_lost();
        if is_cut_short {
            let limit = Instant::now() + CLEAN_UP_TIME;
            let has_stopped = self
                .stopper
                .stop(&mut self.wire, limit, WhenRefused::GiveUp)
                .await;
            if !has_stopped {
                self.wire.close().await;
            }
        }
        if flow?.is_continue() && Instant::now() >= self.deadline {
            return Err(timeout_error());
        }

        let summary = self.wire.summary.clone();
        if self.wire.is_lost() {
            warnings.note_unread();
        } else if summary.warnings > 0 || self.stopper.has_killed {
            // The error that ends a killed statement has no count of warnings.
            self.fetch_warnings(&mut warnings, summary.warnings).await?;
        }
        Ok(Outcome { summary, warnings })
    }

    /// Runs SQL of ours to its end, and gives the first `N` values of each row as text. In a read, a query
    /// without a LIMIT is cut at the caller's row cap.
    pub async fn for_each_row<const N: usize>(
        &mut self,
        sql: &str,
        visit: &mut dyn FnMut([Option<String>; N]),
    ) -> Result<()> {
        let command = wire::encode_query(sql);
        self.send(Request::Results, &command).await?;
        let mut outcome = Ok(());
        while let Some(reply) = self.next().await? {
            match reply {
                Reply::Row => visit(fields::parse_text_row(self.wire.row())),
                Reply::LongRow => outcome = Err(long_row_error(self.max_row_bytes)),
                Reply::Columns | Reply::Failed(_) => {}
            }
        }
        outcome
    }

    pub async fn commit(&mut self) -> Result<()> {
        let command = wire::encode_query("COMMIT");
        self.exchange(Request::Results, &command).await
    }

    /// The one warning that ROLLBACK gives says that a table kept its changes.
    pub async fn roll_back(&mut self) -> Result<Rollback> {
        let command = wire::encode_query("ROLLBACK");
        self.exchange(Request::Results, &command).await?;
        Ok(if self.wire.summary.warnings == 0 {
            Rollback::Whole
        } else {
            Rollback::Partial
        })
    }

    /// Rolls back, and clears the session's variables, locks, temporary tables and prepared statements.
    pub async fn reset(&mut self) -> bool {
        if self.stopper.has_killed {
            self.close().await;
        } else if self.state == State::InTransaction {
            self.state = State::Reset;
            self.answer_limit = Instant::now() + CLEAN_UP_TIME;
            return self
                .exchange(Request::Results, &[Command::COM_RESET_CONNECTION as u8])
                .await
                .is_ok();
        }
        self.wire.is_idle()
    }

    /// Hands one answer to the listener, until it ends or the listener has had enough.
    async fn stream(&mut self, listener: Listener<'_>) -> Result<ControlFlow<()>> {
        while let Some(reply) = self.next().await? {
            let columns = &self.wire.columns;
            let flow = match reply {
                Reply::Columns => listener(Event::Columns {
                    columns,
                    is_stored: self.wire.summary.has_cursor,
                })?,
                Reply::Row if self.wire.row().len() <= self.max_row_bytes => {
                    let row = fields::parse_binary_row(columns, self.wire.row());
                    let mut row = row.ok_or_else(|| lost_error(&wire::malformed()))?;
                    listener(Event::Row(columns, &mut row))?
                }
                _ => return Err(long_row_error(self.max_row_bytes)),
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn fetch_warnings(&mut self, warnings: &mut Warnings, count: u16) -> Result<()> {
        let mut listed = 0;
        let screen = self.screen.take();
        let mut add = |row| {
            listed += 1;
            warnings.add(row, screen.as_ref());
        };
        let fetched = self.for_each_row(Warnings::QUERY, &mut add).await;
        if !screen.as_ref().is_some_and(Screen::withholds_values) {
            warnings.note_unlisted(usize::from(count).saturating_sub(listed));
        }
        self.screen = screen;
        fetched?;
        Ok(())
    }

    /// Sends a command whose answer has no rows.
    async fn exchange(&mut self, request: Request, payload: &[u8]) -> Result<()> {
        self.send(request, payload).await?;
        while self.next().await?.is_some() {}
        Ok(())
    }

    async fn send(&mut self, request: Request, payload: &[u8]) -> Result<()> {
        let limit = self.answer_limit;
        let sent = wait(&self.abandonment, limit, self.wire.send(request, payload)).await;
        self.finish_wait(sent).await
    }

    /// Never gives [`Reply::Failed`].
    async fn next(&mut self) -> Result<Option<Reply>> {
        let reply = wait(&self.abandonment, self.answer_limit, self.wire.next()).await;
        match self.finish_wait(reply).await? {
            Some(Reply::Failed(error)) => Err(self.explain(error)),
            reply => Ok(reply),
        }
    }

    /// After any failure here the session is closed. So no COMMIT follows a killed `SLEEP()`, which reports success.
    async fn finish_wait<T>(&mut self, waited: Option<io::Result<T>>) -> Result<T> {
        let error = match waited {
            Some(Ok(value)) => return Ok(value),
            Some(Err(error)) => lost_error(&error),
            // The server runs nothing of a command that it got only in part.
            None if self.wire.is_lost() => lost_error(&"the call was abandoned"),
            None => {
                let has_stopped = self
                    .stopper
                    .stop(&mut self.wire, self.answer_limit, WhenRefused::KeepWaiting)
                    .await;
                if has_stopped {
                    self.interrupt.confirm_stop();
                    timeout_error()
                } else {
                    log::warn!(
                        "MySQL did not confirm the stop of a query, which is left to its own timeout"
                    );
                    Error::new(
                        Kind::Disconnected,
                        "the server did not confirm that the query was stopped",
                    )
                }
            }
        };
        self.close().await;
        Err(error)
    }

    /// Waits for the server to hang up, so that the session is gone before another takes its place.
    async fn close(&mut self) {
        runtime::until(Instant::now() + CLEAN_UP_TIME, self.wire.close()).await;
    }

    fn explain(&self, mut error: ServerError) -> Error {
        code::hide_secrets(error.code, &mut error.message);
        if let Some(screen) = &self.screen {
            screen.clean(error.code, &mut error.message);
        }
        if Instant::now() + TIMEOUT_MARGIN >= self.deadline {
            return timeout_error();
        }
        if code::DISCONNECTIONS.contains(&error.code) {
            return lost_error(&error);
        }
        Error {
            unknown_table: error.unknown_table(),
            unknown_column: error.unknown_column(),
            is_lock_wait: error.code == code::LOCK_WAIT_TIMEOUT,
            ..Error::engine(error.to_string())
        }
    }
}

/// `None` if the call is abandoned before `work` is done.
async fn wait<T>(
    abandonment: &Receiver<()>,
    limit: Instant,
    work: impl Future<Output = io::Result<T>>,
) -> Option<io::Result<T>> {
    // A stream of rows may never have to wait.
    if abandonment.is_closed() {
        return None;
    }
    let work = async {
        let silent = || {
            Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "the server did not answer",
            ))
        };
        Some(runtime::until(limit, work).await.unwrap_or_else(silent))
    };
    let abandoned = async {
        abandonment.recv().await.ok();
        None
    };
    future::or(work, abandoned).await
}

fn explain_failed_assignment(error: Error) -> Error {
    match error.kind {
        Kind::Engine => Error::connect(
            Step::Config,
            format!("the server refused a setting of the DSN: {}", error.message),
        ),
        _ => Error::connect(Step::Open, error.message),
    }
}

fn lost_error(cause: &dyn std::fmt::Display) -> Error {
    Error::new(
        Kind::Disconnected,
        format!("the connection to MySQL was lost: {cause}"),
    )
}

fn long_row_error(max_row_bytes: usize) -> Error {
    Error::engine(format!(
        "a row is longer than max_row_bytes ({max_row_bytes}); select fewer columns, or part of the long value \
         with LEFT()"
    ))
}

fn timeout_error() -> Error {
    Error::new(
        Kind::Timeout,
        "the query ran past query_timeout and was stopped; narrow it or add a filter",
    )
}
