//! The crate's connection, used so that its waits end and its panics fail only the call.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};
use std::{mem, thread};

use oracledb::{Config, Cursor, DbError, ErrorKind, ExecResult, Metadata, Row, ToDbValue};

use super::settings::Settings;
use super::tunnel::Tunnel;
use super::verifier::Verifier;
use crate::error::{Error, Kind, Result, Step};
use crate::query::Clearance;
use crate::source::driver::{FIRST_ANSWER, Target};

/// The most rows in one fetch, and about the most bytes, since the crate holds several copies of each.
const BATCH_ROWS: usize = 100;
const BATCH_BYTES: usize = 1 << 20;
/// What the crate spends on a value, besides its bytes.
const VALUE_BYTES: usize = 100;
/// The pool interrupts a call at its deadline. The crate's own timeout comes after, as a second line.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(2);

/// The session was killed, the instance is going down, or the link is lost.
const FATAL_CODES: &[usize] = &[
    28, 31, 603, 1012, 1033, 1034, 1089, 1090, 1092, 2396, 2399, 3113, 3114, 3135, 12537, 12547,
];
/// The password is missing, wrong or expired, or the account is locked or may not log in this way.
const LOGIN_CODES: &[usize] = &[1005, 1017, 1045, 28000, 28001, 28009, NO_SHARED_METHOD];
const NO_SHARED_METHOD: usize = 28040;
const INVALID_IDENTIFIER: usize = 904;
const NO_SUCH_TABLE: usize = 942;
const DEFINITION_CHANGED: usize = 1466;

/// Whether a statement reads or writes. A write is refused where a read gets a warning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// The values of a statement, in the order of its placeholders.
pub type Binds = [Box<dyn ToDbValue>];

/// A connection that is logged in, and the tunnel that it runs through.
pub struct Session {
    /// Logs off when dropped, so it comes before the tunnel.
    pub connection: oracledb::Connection,
    pub tunnel: Tunnel,
    /// Whether the database's character set has every letter.
    pub is_unicode: bool,
    /// Whether the session has served a call, so a firewall may have dropped it since.
    pub is_reused: bool,
}

/// Holds one of the crate's statements or cursors, and leaks it during a panic.
///
/// A panic in the crate poisons its lock. Their `drop` would then panic again, which aborts the process.
pub struct Guarded<T>(Vec<T>);

impl Session {
    pub async fn open(target: &Target<'_>) -> Result<Self> {
        let settings = Settings::new(target.credentials, target.config)?;
        let tunnel = Tunnel::open(&settings, target).await?;
        // A cached statement would keep its cursor open, and the schema that it was parsed in.
        let config = Config::default()
            .set_stmtcachesize(0)
            .set_credentials(&settings.user, settings.password.reveal());
        let connection = config
            .set_program("rowgate")
            .and_then(|config| config.set_connect_string(&tunnel.descriptor))
            .and_then(oracledb::connect)
            .map_err(|error| explain_login(&error, tunnel.verifier()))?;
        Ok(Self {
            connection,
            tunnel,
            is_unicode: true,
            is_reused: false,
        })
    }

    /// Bounds each wait from here on.
    pub fn set_deadline(&self, deadline: Instant) -> Result<(), oracledb::Error> {
        let time_left = deadline.saturating_duration_since(Instant::now());
        self.connection
            .set_call_timeout(Some(time_left + TIMEOUT_MARGIN))
    }

    /// Starts a call by proving that the connection lives.
    pub fn begin(&self, deadline: Instant) -> Result<()> {
        self.begin_with(deadline, || self.connection.ping())
    }

    /// Starts a call with something that the server answers at once, and that is safe to do again.
    pub fn begin_with(
        &self,
        deadline: Instant,
        first: impl FnOnce() -> Result<(), oracledb::Error>,
    ) -> Result<()> {
        let limited = match self.is_reused {
            true => self.connection.set_call_timeout(Some(FIRST_ANSWER)),
            false => self.set_deadline(deadline),
        };
        let begun = limited
            .and_then(|()| first())
            .and_then(|()| self.set_deadline(deadline));
        begun.map_err(|error| self.explain(&error, Kind::Stale))
    }

    pub fn execute(&self, sql: &str, binds: &Binds) -> Result<ExecResult, oracledb::Error> {
        // A cursor that comes back takes this batch size, before its columns are known.
        let builder = self
            .connection
            .statement(sql)?
            .exclude_from_cache()
            .fetch_lobs()
            .fetch_array_size(16);
        Guarded::new(builder.build()?).execute(&borrow_all(binds))
    }

    /// Opens a cursor that has fetched nothing yet, with a batch size that suits the width of its rows.
    pub fn query(
        &self,
        sql: &str,
        binds: &Binds,
        rows_wanted: usize,
    ) -> Result<Guarded<Cursor>, oracledb::Error> {
        // Without prefetching no row is decoded in `query`, where the statement cannot be guarded.
        let open = |batch: usize| {
            let builder = self
                .connection
                .statement(sql)?
                .exclude_from_cache()
                .fetch_lobs()
                .prefetch_rows(0);
            builder
                .fetch_array_size(batch as u32)
                .build()?
                .query(&borrow_all(binds))
                .map(Guarded::new)
        };
        let batch = rows_wanted.clamp(1, BATCH_ROWS);
        let cursor = open(batch)?;
        let row_bytes = cursor
            .columns()
            .iter()
            .map(width)
            .fold(1, usize::saturating_add);
        // A character can take four bytes, and the whole batch must pass the tunnel's limit.
        let fitting = (BATCH_BYTES.min(self.tunnel.max_answer_bytes / 4) / row_bytes).max(1);
        if fitting >= batch {
            return Ok(cursor);
        }
        // The size is fixed before the columns are known. Oracle leaves a query's work to the first fetch.
        drop(cursor);
        open(fitting)
    }

    /// Gives the rows of a query of ours.
    pub fn rows(&self, sql: &str, binds: &Binds) -> Result<impl Iterator<Item = Result<Row>>> {
        let failed = |error| self.explain(&error, Kind::Disconnected);
        let mut cursor = self.query(sql, binds, BATCH_ROWS).map_err(failed)?;
        Ok(std::iter::from_fn(move || {
            Some(cursor.next()?.map_err(failed))
        }))
    }

    /// Gives the first row of a query of ours.
    pub fn first_row(&self, sql: &str, binds: &Binds) -> Result<Option<Row>> {
        let failed = |error| self.explain(&error, Kind::Disconnected);
        let mut cursor = self.query(sql, binds, 1).map_err(failed)?;
        cursor.next().transpose().map_err(failed)
    }

    /// Words the failure of the statement that the caller had `written`, which went to the server as `sent`.
    pub fn explain_statement(
        &self,
        error: &oracledb::Error,
        written: &str,
        sent: &str,
        clearance: Option<&Clearance>,
    ) -> Error {
        let Some(rejection) = as_rejection(error) else {
            return self.explain(error, Kind::Disconnected);
        };
        let offset = rejection.offset();
        let split = sent.split_at_checked(offset).filter(|_| offset > 0);
        // A position would count any casts too, which the caller never wrote.
        let position = split
            .filter(|_| sent == written)
            .map(|(before, _)| before.chars().count())
            .map(|at| 1 + clearance.map_or(at, |clearance| clearance.restore_position(at)));
        let mut error = explain_rejection(rejection, position);
        if rejection.code() == NO_SUCH_TABLE {
            error.unknown_table = find_table_name(rejection, split.map(|(_, after)| after));
        }
        if rejection.code() == INVALID_IDENTIFIER {
            error.unknown_column = find_column_name(rejection);
        }
        error
    }

    /// Words a failure for the caller. `lost` is what a broken connection counts as.
    pub fn explain(&self, error: &oracledb::Error, lost: Kind) -> Error {
        if let Some(rejection) = as_rejection(error) {
            return explain_rejection(rejection, None);
        }
        // After any other failure, part of an answer may be unread.
        self.tunnel.cut();
        match error.kind() {
            _ if self.tunnel.has_overflowed() => Error::engine(format!(
                "a row is longer than {} bytes, the most that max_row_bytes allows on Oracle; select fewer \
                 columns, or leave out the LONG or JSON one",
                self.tunnel.max_answer_bytes
            )),
            ErrorKind::DbError(error) => Error::new(lost, message(error)),
            ErrorKind::CallTimeoutExceeded
            | ErrorKind::DeadConnection
            | ErrorKind::NotConnected
            | ErrorKind::StreamOperation
            | ErrorKind::UnableToRecover => {
                Error::new(lost, format!("the connection to Oracle was lost: {error}"))
            }
            ErrorKind::UnsupportedDbType(_) | ErrorKind::InvalidEncodedString => {
                Error::engine(format!(
                    "a column cannot be read ({error}); select it as text, with XMLSERIALIZE, TO_CHAR or ASCIISTR"
                ))
            }
            _ => Error::engine(format!("the Oracle driver failed: {error}")),
        }
    }
}

impl<T> Guarded<T> {
    pub fn new(value: T) -> Self {
        Self(vec![value])
    }
}

impl<T> Deref for Guarded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0[0]
    }
}

impl<T> DerefMut for Guarded<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0[0]
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if thread::panicking() {
            mem::forget(mem::take(&mut self.0));
        }
    }
}

/// Words a failed login. Only after a challenge for the 12c verifier can the server have seen the password.
fn explain_login(error: &oracledb::Error, verifier: Option<Verifier>) -> Error {
    let lacks_verifier = |cause: &str| {
        let remedy = "have its password set again with ALTER USER, where SQLNET.ALLOWED_LOGON_VERSION_SERVER is \
                      11 or more and SEC_CASE_SENSITIVE_LOGON is not false; PASSWORD_VERSIONS in DBA_USERS \
                      then lists 12C";
        let message = format!("{cause}, and rowgate needs the one of 12c; {remedy}");
        Error::connect(Step::LoginMethod, message)
    };
    match (verifier, error.kind()) {
        (Some(Verifier::Of11g), _) => {
            lacks_verifier("the account has only an 11g password verifier")
        }
        (Some(Verifier::Other), _) => lacks_verifier(
            "the server offers the account a password verifier of 10g or an unknown kind",
        ),
        (None, ErrorKind::DbError(error)) if error.code() == NO_SHARED_METHOD => {
            lacks_verifier("ORA-28040: the server allows none of the account's password verifiers")
        }
        (_, ErrorKind::DbError(error)) if LOGIN_CODES.contains(&error.code()) => {
            Error::connect(Step::Login, message(error))
        }
        (_, ErrorKind::DbError(error)) => Error::connect(Step::Open, message(error)),
        // The answer that the crate cannot read may be a rejection, so it counts as one.
        (_, ErrorKind::NotImplemented(what)) => {
            Error::connect(Step::Login, format!("the driver lacks {what}"))
        }
        _ => Error::connect(Step::Open, format!("the login broke off: {error}")),
    }
}

fn borrow_all(binds: &Binds) -> Vec<&dyn ToDbValue> {
    binds.iter().map(Box::as_ref).collect()
}

/// The most memory that one value of this column takes.
fn width(column: &Metadata) -> usize {
    match column.db_type() {
        oracledb::DB_TYPE_LONG
        | oracledb::DB_TYPE_LONG_RAW
        | oracledb::DB_TYPE_JSON
        | oracledb::DB_TYPE_OBJECT => BATCH_BYTES,
        oracledb::DB_TYPE_VECTOR => BATCH_BYTES / 4,
        oracledb::DB_TYPE_CLOB | oracledb::DB_TYPE_NCLOB | oracledb::DB_TYPE_BLOB => 4000,
        _ => VALUE_BYTES.saturating_add(column.max_size() as usize),
    }
}

/// Gives the first columns of a row as text, for the caller to name.
pub fn texts<const N: usize>(row: &Row) -> [Option<String>; N] {
    std::array::from_fn(|index| row.get(index).ok())
}

/// Gives the server's error, if the session lives on after it.
fn as_rejection(error: &oracledb::Error) -> Option<&DbError> {
    match error.kind() {
        ErrorKind::DbError(error) if !FATAL_CODES.contains(&error.code()) => Some(error),
        _ => None,
    }
}

fn explain_rejection(error: &DbError, position: Option<usize>) -> Error {
    let mut text = message(error);
    if let Some(position) = position {
        text += &format!("\nPosition: character {position}");
    }
    if error.code() == DEFINITION_CHANGED {
        text += "\nHint: the table was created or altered moments ago; try again in a few seconds.";
    }
    Error::engine(text)
}

/// From 23ai on the message names a missing table. Before, only the statement from the error's offset on does.
fn find_table_name(error: &DbError, from_offset: Option<&str>) -> Option<String> {
    if let Some(name) = message(error).rsplit('"').nth(1) {
        return Some(name.to_owned());
    }
    let mut words = from_offset?.split(|c: char| c.is_whitespace() || "(),".contains(c));
    Some(words.next()?.replace('"', ""))
}

/// The name in `ORA-00904: "T"."NAME": invalid identifier`, whose quotes are the same in every language.
fn find_column_name(error: &DbError) -> Option<String> {
    let first_line = error.message().lines().next()?;
    let name = first_line.split_once('"')?.1.rsplit_once('"')?.0;
    Some(name.replace("\".\"", "."))
}

/// The error's text, without the link to Oracle's site that 23ai adds.
fn message(error: &DbError) -> String {
    let lines = error.message().lines();
    let kept: Vec<_> = lines
        .filter(|line| !line.starts_with("Help: http"))
        .collect();
    kept.join("\n")
}
