//! One connection's transactions.
//!
//! Every setting is local to a transaction, and behind a pooler no statement outlives one. So a pooler may hand each
//! transaction to another backend.

use std::io;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use postgres_protocol::message::frontend;

use super::facts::{self, Facts};
use super::opening;
use super::parameters::Parameter;
use super::settings::Settings;
use super::sqlstate;
use super::stop::{self, Peer};
use super::wire::{self, Fault, Record, Wire};
use crate::encoding::Encoding;
use crate::error::{Error, Kind, Result};
use crate::source::driver::{FIRST_ANSWER, Interrupt};

/// As a limit on the rows of [`Session::execute`], this is none.
pub const ALL_ROWS: i32 = 0;

/// A session's advisory locks outlive a rollback. Both go in one message, to reach the same backend.
const CLEAN_UP: &str = "ROLLBACK;SELECT pg_catalog.pg_advisory_unlock_all()";

/// How long unwanted rows may go on arriving before cancelling is cheaper than keeping the connection.
const DRAIN_TIME: Duration = Duration::from_millis(100);
const CLEAN_UP_TIME: Duration = Duration::from_secs(2);
/// How long a query that ignores cancellations keeps its place in the pool.
const STOP_TIME: Duration = Duration::from_secs(15);
/// Lets the server's own timeout come first, which keeps the connection.
const TIMEOUT_LAG: Duration = Duration::from_millis(50);
/// A longer statement could block its sender on a dead link, so it waits for the transaction to open.
const MAX_PIPELINED_BYTES: usize = 8 << 10;
/// A connection whose first call was cancelled may wait for long before it is used.
const NEW_FOR: Duration = Duration::from_secs(30);
/// Catalog rows per round trip, which is also the most that an early stop wastes.
const CATALOG_BATCH: i32 = 250;
const MAX_CATALOG_ROW_BYTES: usize = 4 << 20;

/// A logged-in connection. Dropping it stops whatever runs on the server.
pub struct Session {
    pub wire: Wire,
    pub facts: Facts,
    /// The error of every call, if the server lacks the settings that open a transaction.
    too_old: Option<Error>,
    /// Whether text travels as it is stored, unconverted by the server.
    pub is_raw: bool,
    interrupt: Interrupt,
    /// What opens every transaction, as SQL: the DSN's server settings, then ours.
    settings: String,
    opened: Instant,
    /// When the current call must end.
    deadline: Instant,
    state: State,
    /// Set for a call that may write. What it commits can include settings, so no other call follows it.
    pub may_write: bool,
}

/// Where a session stands between its login and its end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    New,
    /// Between calls, or in a call that the server has yet to answer. A firewall may have dropped the link.
    Idle,
    InTransaction,
    /// Good only for ending.
    Broken,
    Ended {
        is_confirmed: bool,
    },
}

/// What the server made of a statement.
#[derive(Default)]
pub struct Description {
    pub parameter_oids: Vec<u32>,
    pub fields: Vec<Field>,
    /// The rows of the questions that were sent behind it.
    pub answers: Vec<Record>,
}

/// A column of a result.
pub struct Field {
    pub name: String,
    pub type_oid: u32,
}

impl Session {
    /// With `raw`, text travels as it is stored and is in that encoding. Otherwise the server converts it.
    pub async fn start(
        mut wire: Wire,
        raw: Option<Encoding>,
        settings: &Settings,
        interrupt: &Interrupt,
    ) -> Result<Self, Fault> {
        wire.encoding = raw.unwrap_or(Encoding::UTF_8);
        let mut sql = opening::dsn_settings(settings, raw)?;
        let too_old = facts::find_too_old(&mut wire).await?;
        let mut facts = Facts::default();
        if too_old.is_none() {
            if let Some(schema) = &settings.session.schema {
                sql += &opening::choose_schema(&mut wire, schema, &sql, raw).await?;
            }
            wire.queue_query(&format!(
                "START TRANSACTION READ ONLY;{sql}{};ROLLBACK",
                Facts::query(wire.major_version)
            ))?;
            wire.send().await?;
            // The facts are the last row, after one for each setting.
            facts = Facts::new(&wire.last_record().await?);
        }

        Ok(Self {
            settings: sql + &opening::own_settings(settings, &facts),
            wire,
            facts,
            too_old,
            is_raw: raw.is_some(),
            interrupt: interrupt.clone(),
            opened: Instant::now(),
            deadline: Instant::now(),
            state: State::New,
            may_write: false,
        })
    }

    /// In one round trip: opens a transaction, runs `setup`, has `sql` parsed and sends the messages in `questions`.
    ///
    /// Nothing of `sql` runs yet, so a connection that proves dead here is only stale.
    pub async fn begin(
        &mut self,
        setup: &str,
        sql: &str,
        parameters: &[Parameter<'_>],
        questions: &[u8],
        deadline: Instant,
    ) -> Result<Description, Fault> {
        if let Some(error) = &self.too_old {
            return Err(Fault::Unsendable(error.clone()));
        }
        let sql = self.wire.encode(sql)?;
        self.deadline = deadline;
        self.wire.link.set_deadline(deadline + TIMEOUT_LAG);
        self.wire.max_row_bytes = MAX_CATALOG_ROW_BYTES;
        self.wire.drain().await?;
        let rollback = if self.state == State::InTransaction {
            "ROLLBACK;"
        } else {
            ""
        };
        let access = if self.may_write { "" } else { ",READ ONLY" };
        self.wire.queue_query(&format!(
            "{rollback}START TRANSACTION ISOLATION LEVEL READ COMMITTED{access};{}{}{setup}",
            self.settings,
            opening::timeouts(&self.facts, deadline),
        ))?;
        let is_pipelined =
            sql.len() + 4 * parameters.len() + questions.len() <= MAX_PIPELINED_BYTES;
        if is_pipelined {
            self.queue_parse(&sql, parameters, questions)?;
        }
        self.open_transaction().await?;
        if !is_pipelined {
            self.queue_parse(&sql, parameters, questions)?;
            self.wire.send().await?;
        }
        self.read_description().await
    }

    /// Makes `sql` the statement that [`Session::execute`] runs.
    pub async fn parse(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Description, Fault> {
        self.queue_parse(&self.wire.encode(sql)?, parameters, &[])?;
        self.wire.send().await?;
        self.read_description().await
    }

    /// Runs the parsed statement, with text for parameters and results. The server stops after `max_rows`.
    pub async fn execute(
        &mut self,
        parameters: &[Parameter<'_>],
        max_rows: i32,
    ) -> Result<(), Fault> {
        let mut out = std::mem::take(&mut self.wire.out);
        self.wire.bind("", parameters, &mut out)?;
        self.wire.out = out;
        Ok(self.resume(max_rows).await?)
    }

    /// Runs the parsed statement, a query of ours whose rows are one JSON value each.
    pub async fn each_row(
        &mut self,
        parameters: &[Parameter<'_>],
        visit: &mut dyn FnMut(&str) -> io::Result<ControlFlow<()>>,
    ) -> Result<(), Fault> {
        self.wire.max_row_bytes = MAX_CATALOG_ROW_BYTES;
        self.execute(parameters, CATALOG_BATCH).await?;
        while self.wire.is_busy() {
            match self.wire.next().await? {
                wire::DATA_ROW => {
                    let mut row = self.wire.body();
                    row.count()?;
                    let bytes = row.value()?.unwrap_or_default();
                    let (json, _) = self.wire.encoding.decode(bytes);
                    if visit(&json)?.is_break() {
                        return Ok(self.wire.drain().await?);
                    }
                }
                wire::PORTAL_SUSPENDED => self.resume(CATALOG_BATCH).await?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Runs a query of ours that gives one row at most. It replaces the parsed statement.
    pub async fn query_record(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Record, Fault> {
        self.wire.max_row_bytes = MAX_CATALOG_ROW_BYTES;
        self.queue_parse(sql.as_bytes(), parameters, &[])?;
        self.execute(parameters, ALL_ROWS).await?;
        self.wire.last_record().await
    }

    /// Runs SQL of ours whose rows do not matter.
    pub async fn run_command(&mut self, sql: &str) -> Result<(), Fault> {
        self.wire.max_row_bytes = MAX_CATALOG_ROW_BYTES;
        self.wire.queue_query(sql)?;
        self.wire.send().await?;
        self.wire.finish().await
    }

    /// Whether the same backend serves every transaction, as it may not behind a pooler.
    pub fn has_own_backend(&self) -> bool {
        let key = self.wire.link.cancel_key;
        key.is_some_and(|key| key.process == self.facts.backend)
    }

    /// Ends whatever the last call left, and says whether the connection can serve another.
    pub async fn reset(&mut self) -> bool {
        if self.state != State::InTransaction || self.may_write {
            return matches!(self.state, State::New | State::Idle) && !self.may_write;
        }
        self.wire.link.set_deadline(Instant::now() + DRAIN_TIME);
        if self.wire.drain().await.is_err() {
            return false;
        }
        self.state = State::Idle;
        self.wire.link.set_deadline(Instant::now() + CLEAN_UP_TIME);
        let is_clean = self.run_command(CLEAN_UP).await.is_ok();
        if !is_clean && !self.interrupt.has_fired() {
            self.state = State::Ended {
                is_confirmed: false,
            };
        }
        self.wire.shrink();
        is_clean
    }

    /// The error of a call. `lost` is its kind if the connection is gone.
    pub fn explain(&mut self, fault: Fault, lost: Kind) -> Error {
        let is_late = Instant::now() + DRAIN_TIME >= self.deadline;
        let stopped = || {
            Error::new(
                Kind::Timeout,
                "the query ran past query_timeout and was stopped",
            )
        };
        match (&fault, self.state) {
            (_, State::Ended { .. }) => {}
            (Fault::Io(error), _) if error.kind() != io::ErrorKind::TimedOut => {
                self.state = State::Broken
            }
            (Fault::Server(error), _) if error.is_fatal => {
                self.state = State::Ended { is_confirmed: true }
            }
            _ => {}
        }
        match fault {
            Fault::Io(error)
                if error.kind() == io::ErrorKind::TimedOut
                    && (is_late || self.interrupt.has_fired()) =>
            {
                let unconfirmed =
                    "no answer came within query_timeout, and the query may still be running";
                if self.end() {
                    stopped()
                } else {
                    Error::new(Kind::Disconnected, unconfirmed)
                }
            }
            Fault::Io(error) if error.kind() == io::ErrorKind::InvalidInput => {
                Error::invalid(format!("the statement cannot be sent: {error}"))
            }
            Fault::Io(error) => Error::new(
                lost,
                format!("the connection to PostgreSQL was lost: {error}"),
            ),
            Fault::Server(error) if error.is_fatal => Error::new(
                lost,
                format!("PostgreSQL ended the connection: {}", error.describe()),
            ),
            Fault::Server(error) if error.code == sqlstate::QUERY_CANCELED && is_late => stopped(),
            Fault::Server(error) if error.code == sqlstate::UNTRANSLATABLE_CHARACTER => {
                Error::engine(format!(
                    "{}\nIf the stored text is in another encoding than its database says, the source's owner can name \
                 it with the key `encoding`.",
                    error.describe()
                ))
            }
            Fault::Unsendable(error) => error,
            Fault::Server(error) => Error {
                unknown_table: error.unknown_table(),
                is_lock_wait: error.code == sqlstate::LOCK_NOT_AVAILABLE,
                ..Error::engine(error.describe())
            },
            Fault::LongRow(bytes) => Error::engine(format!(
                "a row of {bytes} bytes is longer than max_row_bytes ({}); select fewer columns, or part of \
                 the long value with substr()",
                self.wire.max_row_bytes
            )),
        }
    }

    /// Sends what is queued, and reads the answer to the opening. The server gives that before it looks at the
    /// statement, so no lock can delay it, and silence means a dropped link.
    async fn open_transaction(&mut self) -> Result<(), Fault> {
        if self.state == State::New && self.opened.elapsed() > NEW_FOR {
            self.state = State::Idle;
        }
        let is_reused = self.state == State::Idle;
        if is_reused {
            // A short call keeps half of its time for a new connection.
            let half = self.deadline.saturating_duration_since(Instant::now()) / 2;
            let wait = half.clamp(FIRST_ANSWER / 6, FIRST_ANSWER);
            self.wire
                .link
                .set_deadline((Instant::now() + wait).min(self.deadline + TIMEOUT_LAG));
        } else {
            self.state = State::InTransaction;
        }
        let answer = async {
            self.wire.send().await?;
            while self.wire.next().await? != wire::READY {}
            Ok(())
        };
        match answer.await {
            Ok(()) => self.state = State::InTransaction,
            Err(fault) if !is_reused || self.interrupt.has_fired() => return Err(fault),
            // The account may have lost a right since it connected. A new connection learns what holds now.
            Err(Fault::Server(error)) if !error.is_fatal => {
                return Err(io::Error::other(error.describe()).into());
            }
            Err(fault) => {
                self.state = State::Ended {
                    is_confirmed: false,
                };
                return Err(fault);
            }
        }
        self.wire.link.set_deadline(self.deadline + TIMEOUT_LAG);
        self.wire.warnings.clear();
        Ok(())
    }

    fn queue_parse(
        &mut self,
        sql: &[u8],
        parameters: &[Parameter<'_>],
        questions: &[u8],
    ) -> io::Result<()> {
        let oids: Vec<_> = parameters.iter().map(|parameter| parameter.oid).collect();
        self.wire.queue_parse(sql, &oids)?;
        frontend::describe(b'S', "", &mut self.wire.out)?;
        self.wire.out.extend_from_slice(questions);
        self.wire.queue_sync();
        Ok(())
    }

    async fn read_description(&mut self) -> Result<Description, Fault> {
        let mut description = Description::default();
        while self.wire.is_busy() {
            let tag = self.wire.next().await?;
            let mut body = self.wire.body();
            if tag == wire::PARAMETER_DESCRIPTION {
                for _ in 0..body.count()? {
                    description.parameter_oids.push(body.oid()?);
                }
            } else if tag == wire::DATA_ROW {
                description
                    .answers
                    .push(Record::parse(body, self.wire.encoding)?);
            } else if tag == wire::ROW_DESCRIPTION {
                for _ in 0..body.count()? {
                    let name = self.wire.encoding.decode(body.until_nul()?).0.into_owned();
                    // The column's table and its number there.
                    body.bytes(6)?;
                    description.fields.push(Field {
                        name,
                        type_oid: body.oid()?,
                    });
                    // The type's size and modifier, and the format.
                    body.bytes(8)?;
                }
            }
        }
        Ok(description)
    }

    async fn resume(&mut self, max_rows: i32) -> io::Result<()> {
        frontend::execute("", max_rows, &mut self.wire.out)?;
        self.wire.queue_sync();
        self.wire.send().await
    }

    /// Stops whatever runs and logs out. True if the server showed that nothing runs any more.
    fn end(&mut self) -> bool {
        let is_confirmed = match self.state {
            State::Ended { is_confirmed } => is_confirmed,
            state => {
                let peer = if self.has_own_backend() {
                    Peer::Backend
                } else {
                    Peer::Pooler
                };
                let patience = if state == State::Idle {
                    FIRST_ANSWER
                } else {
                    STOP_TIME
                };
                smol::future::block_on(stop::end_session(&mut self.wire, peer, patience))
            }
        };
        self.state = State::Ended { is_confirmed };
        if is_confirmed {
            self.interrupt.confirm_stop();
        }
        is_confirmed
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}
