//! Counts the rows that a write's triggers and cascades changed.
//!
//! The session's status counters show what triggers did, to any account. Cascades happen inside InnoDB, and show
//! only in its count of a transaction's changes, which takes the PROCESS privilege to read.

use std::sync::atomic::{AtomicU64, Ordering};

use super::cascades::{self, RowEvents};
use super::change::Change;
use super::grants::Grants;
use super::names;
use super::session::Session;
use super::variables::Flavor;
use crate::error::{Error, Result};
use crate::rows::Sink;
use crate::source::driver::Rollback;

const COUNTERS: &str = "SHOW SESSION STATUS WHERE Variable_name IN ('Handler_write', 'Handler_update', \
    'Handler_delete', 'Created_tmp_tables', 'Com_insert', 'Com_insert_select', 'Com_replace', \
    'Com_replace_select', 'Com_update', 'Com_update_multi', 'Com_delete', 'Com_delete_multi')";
/// InnoDB renews its list of transactions only after nobody has read it for 100 ms. So writers that wait for
/// it all read on the same tick of the server's clock, five times a second, and leave it alone in between.
const UNTIL_NEXT_TICK: &str = "SLEEP((200000 - MICROSECOND(NOW(6)) % 200000) * 0.000001)";
const MAX_READS: u32 = 12;
const WHY_UPPER_BOUND: &str =
    "the statement used a temporary table, whose rows MySQL counts together with those of triggers";

/// What is known before a write.
pub struct WriteContext {
    change: Change,
    grants: Grants,
}

/// A write that has run, and is not committed yet.
pub struct Tally {
    context: WriteContext,
    /// What the statement did with its triggers, and without its cascades.
    all: Counters,
    /// What the statement did by itself.
    own: Counters,
    /// Whether `all` has the rows of the server's temporary tables too, and so is only an upper bound.
    is_upper_bound: bool,
}

/// The session's status counters at one time, or their growth between two times.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    inserted: u64,
    updated: u64,
    deleted: u64,
    /// Statements that write, those inside triggers and functions too.
    statements: u64,
    temporary_tables: u64,
}

impl WriteContext {
    pub async fn new(session: &mut Session, sql: &str) -> Result<Self> {
        Ok(Self {
            change: Change::parse(sql)?,
            grants: Grants::read(session).await?,
        })
    }

    pub async fn uncounted_effect(&self, session: &mut Session) -> Result<Option<String>> {
        if self.grants.has_process {
            return Ok(None);
        }
        let cascade = cascades::find_for_statement(session, &self.change, &self.grants).await?;
        Ok(cascade.map(|cascade| format!("{cascade}; the account lacks the PROCESS privilege")))
    }
}

impl Counters {
    pub async fn read(session: &mut Session) -> Result<Self> {
        let mut counters = Self::default();
        let mut add = |row: [Option<String>; 2]| {
            let [name, value] = row.map(Option::unwrap_or_default);
            let counter = match name.as_str() {
                "Handler_write" => &mut counters.inserted,
                "Handler_update" => &mut counters.updated,
                "Handler_delete" => &mut counters.deleted,
                "Created_tmp_tables" => &mut counters.temporary_tables,
                _ => &mut counters.statements,
            };
            *counter = counter.saturating_add(value.parse().unwrap_or(0));
        };
        session.for_each_row(COUNTERS, &mut add).await?;
        Ok(counters)
    }

    pub fn since(self, before: Self) -> Self {
        Self {
            inserted: self.inserted.saturating_sub(before.inserted),
            updated: self.updated.saturating_sub(before.updated),
            deleted: self.deleted.saturating_sub(before.deleted),
            statements: self.statements.saturating_sub(before.statements),
            temporary_tables: self
                .temporary_tables
                .saturating_sub(before.temporary_tables),
        }
    }

    fn has_nested_writes(self) -> bool {
        self.statements > 1
    }

    fn rows(self) -> u64 {
        self.inserted
            .saturating_add(self.updated)
            .saturating_add(self.deleted)
    }
}

impl Tally {
    /// `changed` is the server's own count for the statement.
    pub fn new(
        context: WriteContext,
        all: Counters,
        sql: &str,
        changed: u64,
        flavor: Flavor,
    ) -> Self {
        let mut own = Counters::default();
        if names::starts_with(sql, &["update"]) {
            own.updated = changed;
        } else if names::starts_with(sql, &["delete"]) {
            own.deleted = changed;
        } else {
            own.inserted = changed;
        }
        // MariaDB has separate counters for its temporary tables.
        let is_upper_bound =
            flavor == Flavor::MySql && all.has_nested_writes() && all.temporary_tables > 0;
        Self {
            context,
            all,
            own,
            is_upper_bound,
        }
    }

    pub fn warn(&self, sink: &mut Sink) {
        if self.is_upper_bound && !self.context.grants.has_process {
            sink.warn(&format!(
                "Triggers ran, and their rows are left out of the count: {WHY_UPPER_BOUND}."
            ));
        }
    }

    /// Counts the rows of triggers and cascades.
    ///
    /// `room` is what the cap leaves for these rows, and `None` if the statement's own have passed it.
    ///
    /// Unless `allow_cascades`, rolls back and refuses if it turns out that rows went uncounted.
    pub async fn indirect_rows(
        self,
        session: &mut Session,
        room: Option<u64>,
        allow_cascades: bool,
    ) -> Result<u64> {
        if self.context.grants.has_process
            && self.needs_innodb(session).await?
            && let Some(in_innodb) = count_rows_in_innodb(session).await?
        {
            return self.count_beyond_own(session, in_innodb).await;
        }
        let Some(room) = room.filter(|_| !allow_cascades) else {
            return Ok(self.known_by_triggers());
        };
        let Some(doubt) = self.find_doubt(session, room).await? else {
            return Ok(self.known_by_triggers());
        };
        let ending = match session.roll_back().await? {
            Rollback::Whole => "It was rolled back",
            Rollback::Partial => {
                "It was rolled back, but its changes to a table without transactions stay"
            }
        };
        let other_way = if self.context.grants.has_process {
            "another try, since other clients kept InnoDB's count from being renewed"
        } else {
            "an account with the PROCESS privilege"
        };
        Err(Error::refused(format!(
            "the rows of the write's triggers and cascades could not be counted against max_affected_rows: \
             {doubt}. {ending}. Such a write needs allow_cascades = true in this source's config, or {other_way}"
        )))
    }

    fn most_by_triggers(&self) -> u64 {
        if self.all.has_nested_writes() {
            self.all.rows().saturating_sub(self.own.rows())
        } else {
            0
        }
    }

    fn known_by_triggers(&self) -> u64 {
        if self.is_upper_bound {
            0
        } else {
            self.most_by_triggers()
        }
    }

    fn may_cascade_itself(&self) -> bool {
        self.context.change.alters_rows() && self.own.rows() > 0
    }

    /// The catalog can hide a key, a trigger or a view's tables, so its silence is no reason to skip the count.
    async fn needs_innodb(&self, session: &mut Session) -> Result<bool> {
        if self.all.has_nested_writes() {
            return Ok(self.is_upper_bound || self.all.updated > 0 || self.all.deleted > 0);
        }
        if !self.may_cascade_itself() {
            return Ok(false);
        }
        // A write to another engine would never show in InnoDB's list.
        let tables = self.context.change.find_tables(session).await?;
        Ok(tables.is_empty() || tables.iter().any(|table| table.is_view || table.is_innodb))
    }

    async fn count_beyond_own(&self, session: &mut Session, in_innodb: u64) -> Result<u64> {
        let by_triggers = self.known_by_triggers();
        // InnoDB knows nothing of a trigger's rows in a table of another engine.
        let rows = in_innodb.saturating_sub(self.own.rows()).max(by_triggers);
        // It counts a row twice whose primary key has changed. Only the catalog can tell that from a cascade.
        let may_be_twice =
            !self.is_upper_bound && (1..=self.all.updated).contains(&(rows - by_triggers));
        if may_be_twice
            && self.find_own_cascade(session).await?.is_none()
            && self.find_nested_cascade(session).await?.is_none()
        {
            return Ok(by_triggers);
        }
        Ok(rows)
    }

    /// Why the session's counters do not show that the write kept to the cap.
    async fn find_doubt(&self, session: &mut Session, room: u64) -> Result<Option<String>> {
        if self.is_upper_bound && self.most_by_triggers() > room {
            return Ok(Some(WHY_UPPER_BOUND.into()));
        }
        // Without PROCESS, this was asked before the write.
        if self.context.grants.has_process
            && let Some(cascade) = self.find_own_cascade(session).await?
        {
            return Ok(Some(cascade));
        }
        // The updates that seem to be a trigger's may be those of a GROUP BY, so no key is to blame.
        let cascade = self.find_nested_cascade(session).await?;
        Ok(cascade.map(|cascade| {
            if self.is_upper_bound {
                WHY_UPPER_BOUND.into()
            } else {
                cascade
            }
        }))
    }

    async fn find_own_cascade(&self, session: &mut Session) -> Result<Option<String>> {
        if !self.may_cascade_itself() {
            return Ok(None);
        }
        cascades::find_for_statement(session, &self.context.change, &self.context.grants).await
    }

    async fn find_nested_cascade(&self, session: &mut Session) -> Result<Option<String>> {
        let has_nested_writes = self.all.has_nested_writes();
        let events = RowEvents {
            deletes: has_nested_writes && self.all.deleted > self.own.deleted,
            updates: has_nested_writes && self.all.updated > self.own.updated,
        };
        cascades::find_for_triggers(session, &self.context.change, &self.context.grants, events)
            .await
    }
}

/// `None` if InnoDB gave no list that is newer than the write.
async fn count_rows_in_innodb(session: &mut Session) -> Result<Option<u64>> {
    static WRITES: AtomicU64 = AtomicU64::new(0);
    // The list has each transaction's current statement, so a fresh one has a query with this mark.
    let mark = format!("SELECT {},", WRITES.fetch_add(1, Ordering::Relaxed));
    for _ in 0..MAX_READS {
        let query = format!(
            "{mark} trx_query, trx_rows_modified FROM information_schema.INNODB_TRX \
             WHERE trx_mysql_thread_id = CONNECTION_ID()"
        );
        let mut rows = None;
        let mut take = |[_, statement, count]: [Option<String>; 3]| {
            let is_fresh = statement.is_some_and(|it| it.starts_with(&mark));
            rows = count.filter(|_| is_fresh).and_then(|it| it.parse().ok());
        };
        session.for_each_row(&query, &mut take).await?;
        if rows.is_some() {
            return Ok(rows);
        }
        // The sleep has the mark too, so that a list which someone else renews meanwhile will do.
        let sleep = format!("{mark} {UNTIL_NEXT_TICK}");
        session.for_each_row(&sleep, &mut |[_, _]| {}).await?;
    }
    Ok(None)
}
