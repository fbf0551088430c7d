//! One attachment to a database, with at most one transaction and one statement.

use std::time::{Duration, Instant};

use rsfbclient_core::ibase;

use super::describe::{self, Description};
use super::response::{MAX_DATA_BYTES, Omission, Response, format_lines, info_items, info_number};
use super::settings::Settings;
use super::wire::{CANCEL_INTERVAL, STOP_TIME, Wire};
use super::{login, op};
use crate::encoding::Encoding;
use crate::error::{Error, Kind, Result, Step};
use crate::net::tcp::Keepalive;
use crate::rows::Sink;
use crate::source::connect::Address;
use crate::source::driver::{FIRST_ANSWER, Interrupt, Target};

const MAX_LOCK_WAIT_SECONDS: u64 = 5;
/// How long the server may work on rows that nobody wants, before a cancel is worth a new connection.
pub const DRAIN_TIME: Duration = Duration::from_millis(250);
/// Stands for the statement that the packet before made.
const NEWEST_HANDLE: u32 = 0xFFFF;
/// The on-disk structure of Firebird 4.
const STRUCTURE_WITH_WIDE_TYPES: u64 = 13;
const FIRST_USER_TABLE: u64 = 128;
/// The server keeps this size in 16 bits. It holds the counts of 5,000 tables.
const DATABASE_INFO_BYTES: u32 = 32_000;
/// Room for a statement's counts of rows.
const STATEMENT_INFO_BYTES: u32 = 128;

/// What can be asked about a database or a statement.
mod info {
    pub const STRUCTURE_VERSION: u8 = 32;
    pub const DIALECT: u8 = 62;
    /// Inserts, updates and deletes of this attachment, for each table.
    pub const TABLE_CHANGES: [u8; 3] = [25, 26, 27];
    pub const STATEMENT_ROWS: u8 = 23;
    /// The inserts, updates and deletes among those.
    pub const STATEMENT_CHANGES: [u8; 3] = [14, 15, 16];
}

/// An attached database. Dropping it rolls back and detaches.
pub struct Session {
    pub wire: Wire,
    pub settings: Settings,
    pub is_local: bool,
    /// The database is of dialect 1, where no exact number has more than 9 digits.
    pub is_dialect_1: bool,
    /// The database has INT128, DECFLOAT and time zones.
    pub has_wide_types: bool,
    /// The server has rows of a cursor left, and may be looking for them unasked.
    pub has_unread_rows: bool,
    /// The server's warnings since the transaction began.
    pub warnings: Vec<String>,
    pub omission: Omission,
    database: u32,
    transaction: Option<u32>,
    /// What the open transaction may do.
    access: Access,
    statement: Option<u32>,
    /// How many answers the server holds back until the next one.
    deferred: usize,
    /// False after a write or a call of a routine, which are likely to leave something that a rollback does not clear.
    is_clean: bool,
    is_reused: bool,
    /// When the waits that have no limit of their own give up.
    deadline: Option<Instant>,
    interrupt: Interrupt,
}

/// Whether a transaction may write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// How long the coming waits for the server may last.
#[derive(Clone, Copy)]
pub struct WaitLimits {
    /// After this, the server is asked to stop what it is doing.
    pub cancel_after: Option<Duration>,
    /// After this, the wait fails and the wire is broken.
    pub give_up_after: Option<Duration>,
}

impl WaitLimits {
    pub const NONE: Self = Self {
        cancel_after: None,
        give_up_after: None,
    };
}

impl Session {
    pub async fn open(target: &Target<'_>) -> Result<Self> {
        let settings = Settings::new(target.credentials, target.config)?;
        let own_limit = settings.connect_timeout.map(|limit| Instant::now() + limit);
        let deadline = own_limit.map_or(target.deadline, |limit| limit.min(target.deadline));
        let address = Address::host(&settings.host, settings.port);
        let dialing = target
            .dialer
            .dial(&address, Some(Keepalive::default()), deadline);
        let socket = dialing.await?.into_async()?;
        let is_local = socket.route().is_local();
        let mut wire = Wire::new(socket, target.interrupt);
        wire.give_up_at = Some(deadline);
        let mut session = Self {
            database: login::attach(&mut wire, &settings, is_local)?,
            wire,
            settings,
            is_local,
            is_dialect_1: false,
            has_wide_types: false,
            has_unread_rows: false,
            warnings: Vec::new(),
            omission: Omission::Nothing,
            transaction: None,
            access: Access::Read,
            statement: None,
            deferred: 0,
            is_clean: true,
            is_reused: false,
            deadline: None,
            interrupt: target.interrupt.clone(),
        };
        let facts = session.ask_database(&[info::DIALECT, info::STRUCTURE_VERSION]);
        let facts = facts.map_err(|error| Error::connect(Step::Open, error.message))?;
        for (tag, value) in info_items(&facts, &[]) {
            match tag {
                info::DIALECT => session.is_dialect_1 = info_number(value) == 1,
                _ => session.has_wide_types = info_number(value) >= STRUCTURE_WITH_WIDE_TYPES,
            }
        }
        session.set_waits(WaitLimits::NONE);
        Ok(session)
    }

    pub fn encoding(&self) -> Encoding {
        self.settings.charset.encoding
    }

    /// Keeps a transaction of the same kind that this call has begun already.
    pub fn begin(&mut self, access: Access, deadline: Instant) -> Result<()> {
        if self.transaction.is_some() && self.access == access {
            return Ok(());
        }
        self.roll_back()?;
        self.access = access;
        let options = build_transaction_options(access, deadline);
        self.is_clean &= access == Access::Read;
        self.warnings.clear();

        let database = self.database;
        self.start_request(&[op::TRANSACTION, database])?
            .put_bytes(&options);
        self.set_waits(WaitLimits {
            cancel_after: None,
            give_up_after: self.is_reused.then_some(FIRST_ANSWER),
        });
        let begun = self.read_response();
        self.set_waits(WaitLimits::NONE);
        let begun = begun.map_err(|error| Error {
            kind: Kind::Stale,
            ..error
        })?;
        self.transaction = Some(begun.handle);
        Ok(())
    }

    /// A transaction that fails to commit stays open, for the rollback.
    pub fn commit(&mut self) -> Result<()> {
        let transaction = self.transaction()?;
        self.start_request(&[op::COMMIT, transaction])?;
        self.read_response()?;
        self.transaction = None;
        Ok(())
    }

    /// Replaces the session's statement.
    pub fn prepare(&mut self, sql: &str) -> Result<Description> {
        let sql = self.encoding().encode(sql)?;
        let transaction = self.transaction()?;
        let database = self.database;
        self.free_statement();
        self.start_request(&[op::ALLOCATE_STATEMENT, database])?;
        self.wire.put(&[
            op::PREPARE_STATEMENT,
            transaction,
            NEWEST_HANDLE,
            ibase::SQL_DIALECT_V6,
        ]);
        self.wire
            .put_bytes(&sql)
            .put_bytes(describe::REQUEST)
            .put(&[MAX_DATA_BYTES as u32]);
        let allocated = self.read_response();
        let prepared = self.read_response();
        self.statement = Some(allocated?.handle);
        Description::parse(&prepared?.data, self.encoding())
    }

    /// The rows that the statement itself changed.
    pub fn count_statement_changes(&mut self) -> Result<u64> {
        let statement = self.statement()?;
        self.start_request(&[op::INFO_SQL, statement, 0])?
            .put_bytes(&[info::STATEMENT_ROWS])
            .put(&[STATEMENT_INFO_BYTES]);
        let data = self.read_response()?.data;
        let counts = info_items(&data, &[]).flat_map(|(_, counts)| info_items(counts, &[]));
        let changes = counts.filter(|(tag, _)| info::STATEMENT_CHANGES.contains(tag));
        Ok(changes
            .map(|(_, count)| info_number(count))
            .fold(0, u64::saturating_add))
    }

    /// The rows of users' tables that this attachment has changed so far, by any means.
    pub fn count_all_changes(&mut self) -> Result<u64> {
        let data = self.ask_database(&info::TABLE_CHANGES)?;
        let lists: Vec<_> = info_items(&data, &[])
            .filter(|(tag, _)| info::TABLE_CHANGES.contains(tag))
            .collect();
        if lists.len() != info::TABLE_CHANGES.len() {
            return Err(Error::engine(
                "the server did not count the rows that were changed",
            ));
        }
        // Each entry is a table's number in two bytes, and its count in four.
        let entries = lists.iter().flat_map(|(_, list)| list.chunks_exact(6));
        let of_users = entries.filter(|entry| info_number(&entry[..2]) >= FIRST_USER_TABLE);
        Ok(of_users.map(|entry| info_number(&entry[2..])).sum())
    }

    /// Starts a packet, unless the call has been abandoned.
    pub fn start_request(&mut self, head: &[u32]) -> Result<&mut Wire> {
        if self.wire.is_abandoned() {
            return Err(Error::new(Kind::Disconnected, "the call was abandoned"));
        }
        Ok(self.wire.put(head))
    }

    /// Adds a packet whose answer comes with the next one, and does not matter.
    pub fn defer(&mut self, packet: &[u32]) {
        self.wire.put(packet);
        self.deferred += 1;
    }

    pub fn read_response(&mut self) -> Result<Response> {
        let operation = self.next_operation()?;
        self.finish_response(operation)
    }

    /// The code of the next packet that answers a request.
    pub fn next_operation(&mut self) -> Result<u32> {
        while self.deferred > 0 {
            self.deferred -= 1;
            match self.wire.next_operation()? {
                op::RESPONSE => Response::read(&mut self.wire, self.settings.charset.encoding)?,
                other => return Err(self.wire.fail_unexpected(other)),
            };
        }
        self.wire.next_operation()
    }

    pub fn finish_response(&mut self, operation: u32) -> Result<Response> {
        if operation != op::RESPONSE {
            return Err(self.wire.fail_unexpected(operation));
        }
        let mut response = Response::read(&mut self.wire, self.settings.charset.encoding)?;
        response.omit(self.omission);
        if !response.warnings.is_empty() && self.warnings.len() < Sink::MAX_WARNINGS {
            self.warnings.push(format_lines(&response.warnings));
        }
        response.into_result()
    }

    pub fn transaction(&self) -> Result<u32> {
        self.transaction
            .ok_or_else(|| Error::new(Kind::Internal, "no transaction is open"))
    }

    pub fn statement(&self) -> Result<u32> {
        self.statement
            .ok_or_else(|| Error::new(Kind::Internal, "no statement is prepared"))
    }

    /// An abandoned call keeps its own limits.
    pub fn set_waits(&mut self, limits: WaitLimits) {
        if !self.wire.is_abandoned() {
            let from_now = |wait| Instant::now() + wait;
            self.wire.cancel_at = limits.cancel_after.map(from_now);
            self.wire.give_up_at = limits.give_up_after.map(from_now).or(self.deadline);
        }
    }

    /// Limits work outside a call, which nobody would abandon.
    pub fn finish_by<T>(&mut self, deadline: Instant, work: impl FnOnce(&mut Self) -> T) -> T {
        self.deadline = Some(deadline);
        self.set_waits(WaitLimits::NONE);
        let outcome = work(self);
        self.deadline = None;
        self.set_waits(WaitLimits::NONE);
        outcome
    }

    /// Rolls the call back. Gives false if the attachment must not serve another.
    pub fn end_call(&mut self) -> bool {
        self.is_reused = true;
        self.omission = Omission::Nothing;
        let has_unread_rows = std::mem::take(&mut self.has_unread_rows);
        self.set_waits(WaitLimits {
            cancel_after: has_unread_rows.then_some(DRAIN_TIME),
            give_up_after: Some(STOP_TIME),
        });
        let is_rolled_back = self.roll_back().is_ok();
        self.set_waits(WaitLimits::NONE);
        is_rolled_back && self.is_clean && !self.wire.has_cancelled
    }

    pub fn roll_back(&mut self) -> Result<()> {
        // A prepared statement keeps others from altering its tables.
        self.free_statement();
        if let Some(transaction) = self.transaction {
            self.wire.put(&[op::ROLLBACK, transaction]);
            self.read_response()?;
            self.transaction = None;
        }
        Ok(())
    }

    fn free_statement(&mut self) {
        if let Some(statement) = self.statement.take() {
            self.defer(&[op::FREE_STATEMENT, statement, ibase::DSQL_drop.into()]);
        }
    }

    fn ask_database(&mut self, items: &[u8]) -> Result<Vec<u8>> {
        let database = self.database;
        self.start_request(&[op::INFO_DATABASE, database, 0])?
            .put_bytes(items)
            .put(&[DATABASE_INFO_BYTES]);
        Ok(self.read_response()?.data)
    }

    fn detach(&mut self) -> Result<()> {
        self.roll_back()?;
        self.wire.put(&[op::DETACH, self.database]);
        self.read_response().map(drop)
    }
}

/// Waits until the server has ended the session, so that it never has more of them than the pool has slots.
impl Drop for Session {
    fn drop(&mut self) {
        self.set_waits(WaitLimits {
            cancel_after: Some(CANCEL_INTERVAL),
            give_up_after: Some(STOP_TIME),
        });
        // A cancel that came late for the work may hit the rollback instead.
        if self.detach().or_else(|_| self.detach()).is_ok() && self.wire.is_abandoned() {
            self.interrupt.confirm_stop();
        }
        // Without a goodbye the server writes an error to its log.
        self.wire.put(&[op::DISCONNECT]).flush().ok();
    }
}

/// A read sees one snapshot. A write sees what others have committed. Both wait only briefly for a lock.
fn build_transaction_options(access: Access, deadline: Instant) -> Vec<u8> {
    let seconds = deadline.saturating_duration_since(Instant::now()).as_secs();
    let mut options = vec![ibase::isc_tpb_version3, ibase::isc_tpb_wait];
    options.extend([
        ibase::isc_tpb_lock_timeout,
        1,
        seconds.clamp(1, MAX_LOCK_WAIT_SECONDS) as i8,
    ]);
    match access {
        Access::Read => options.extend([ibase::isc_tpb_read, ibase::isc_tpb_concurrency]),
        Access::Write => {
            options.extend([
                ibase::isc_tpb_write,
                ibase::isc_tpb_read_committed,
                ibase::isc_tpb_rec_version,
            ]);
        }
    }
    options.into_iter().map(i8::cast_unsigned).collect()
}
