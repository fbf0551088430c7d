//! Runs a write, and counts what it changed through triggers and cascades from the transaction's statistics.

use std::time::Instant;

use super::parameters::Parameter;
use super::wire::Fault;
use super::{Postgres, catalog};
use crate::error::{Error, Kind, Result};
use crate::query::{Clearance, Dialect, Lexer, Value, Write};
use crate::rows::Sink;

/// Parsing a write locks its targets, those under a view too. `$1` holds its events as `pg_trigger.tgtype` does.
const SIDE_EFFECT: &str = "WITH RECURSIVE target(id) AS (
      SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock'
      UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN target ON inhparent = id)
    SELECT format('the trigger %I on %s may change other rows', tgname, tgrelid::regclass)
      FROM pg_catalog.pg_trigger JOIN target ON tgrelid = id
      WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgtype & $1 > 0
    UNION ALL SELECT format('the rule %I on %s may change other rows', rulename, ev_class::regclass)
      FROM pg_catalog.pg_rewrite JOIN target ON ev_class = id WHERE ev_type <> '1'
    UNION ALL SELECT format('the foreign key %I cascades into %s', conname, conrelid::regclass)
      FROM pg_catalog.pg_constraint JOIN target ON confrelid = id
      WHERE $1 & 8 > 0 AND confdeltype IN ('c', 'n', 'd') OR $1 & 16 > 0 AND confupdtype IN ('c', 'n', 'd')
    LIMIT 1";
/// The bit of each kind of write in `pg_trigger.tgtype`.
const EVENTS: [(&str, i64); 3] = [("insert", 4), ("delete", 8), ("update", 16)];

/// Running totals of one backend.
struct Tally {
    /// Whether `track_counts` is on.
    is_kept: bool,
    changed: u64,
    added_to_partitions: u64,
    deleted_from_partitions: u64,
    /// The tables that were changed in a way that `changed` leaves out.
    uncounted_tables: u64,
}

impl Postgres {
    /// Runs `sql` to its end in a transaction that may write, and gives the rows that it reported.
    pub(super) async fn change(
        &mut self,
        sql: &str,
        clearance: Option<&Clearance>,
        parameters: &mut [Parameter<'_>],
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<u64> {
        self.session.may_write = true;
        let fields = self.prepare(sql, clearance, parameters, deadline).await?;
        self.fetch(&fields, parameters, sink).await?;
        Ok(self.session.wire.affected)
    }

    /// Runs a write as [`Self::change`] does, and leaves in `indirect_rows` what else it changed.
    pub(super) async fn change_and_count(
        &mut self,
        write: &Write,
        parameters: &mut [Parameter<'_>],
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<u64> {
        let effects = write.effects();
        self.session.may_write = true;
        let fields = self
            .prepare(write.text(), write.clearance(), parameters, deadline)
            .await?;
        let before = self.read_tally().await?;
        if !before.is_kept && effects.hides_rows {
            return Err(Error::refused(
                "with track_counts off, a write inside another statement cannot be counted. Send it alone",
            ));
        }
        self.session
            .parse(write.text(), parameters)
            .await
            .map_err(|fault| self.explain_lost(fault))?;
        self.fetch(&fields, parameters, sink).await?;
        let reported = self.session.wire.affected;
        // Deferred triggers would otherwise run after the count.
        self.session
            .run_command("SET CONSTRAINTS ALL IMMEDIATE")
            .await
            .map_err(|fault| self.explain_lost(fault))?;
        let after = self.read_tally().await?;

        let was_switched_off = self.session.facts.tracks_counts && !after.is_kept;
        if !self.allow_cascades
            && (was_switched_off || after.uncounted_tables > before.uncounted_tables)
        {
            return Err(Error::refused(
                "the write set off changes that cannot be counted against max_affected_rows, such as a TRUNCATE \
                 or rows of a foreign table, and was rolled back. It needs allow_cascades = true in this \
                 source's config",
            ));
        }
        let mut changed = after.changed.saturating_sub(before.changed);
        if effects.is_update {
            // A row that moves to another partition is both deleted and added.
            let added = after
                .added_to_partitions
                .saturating_sub(before.added_to_partitions);
            let deleted = after
                .deleted_from_partitions
                .saturating_sub(before.deleted_from_partitions);
            changed = changed.saturating_sub(added.min(deleted).min(reported));
        }
        // The count that the server reports for a write inside another statement is that of the outer one.
        let direct = if effects.hides_rows {
            changed
        } else {
            reported
        };
        self.indirect_rows = changed.saturating_sub(direct);
        Ok(direct)
    }

    /// A trigger, rule or foreign key that the write may set off. The write is parsed but not run.
    pub(super) async fn find_side_effect(
        &mut self,
        write: &Write,
        deadline: Instant,
    ) -> Result<Option<String>> {
        let mut parameters: Vec<_> = write.values().iter().map(Parameter::new).collect();
        self.session.may_write = true;
        self.prepare(write.text(), write.clearance(), &mut parameters, deadline)
            .await?;
        let mut lexer = Lexer::new(Dialect::Postgres, write.text());
        let mut events = 0;
        while let Some(token) = lexer.next_code() {
            if let Some((_, bit)) = EVENTS.iter().find(|(word, _)| token.is(word)) {
                events |= bit;
            }
        }
        let found = self
            .session
            .query_record(SIDE_EFFECT, &[Parameter::new(&Value::Integer(events))])
            .await;
        let found = found.map_err(|fault| self.explain_lost(fault))?;
        let [effect] = found.columns();
        let effect = effect.text();
        Ok((!effect.is_empty()).then(|| format!("track_counts is off and {effect}")))
    }

    async fn read_tally(&mut self) -> Result<Tally> {
        let query = tally_query(self.session.facts.version);
        let row = self
            .session
            .query_record(&query, &[])
            .await
            .map_err(|fault| self.explain_lost(fault))?;
        let [is_kept, changed, added, deleted, uncounted_tables] = row.columns();
        Ok(Tally {
            is_kept: is_kept.flag(),
            changed: changed.number(),
            added_to_partitions: added.number(),
            deleted_from_partitions: deleted.number(),
            uncounted_tables: uncounted_tables.number(),
        })
    }

    /// The error of a step after which the call must not start again.
    pub(super) fn explain_lost(&mut self, fault: Fault) -> Error {
        self.session.explain(fault, Kind::Disconnected)
    }
}

/// Asks for a [`Tally`]. The statistics miss a TRUNCATE and the rows of a foreign table, but each leaves a lock behind.
fn tally_query(version: u32) -> String {
    let is_partition = catalog::is_partition(version);
    format!(
        "SELECT pg_catalog.current_setting('track_counts')::bool, sum(added + updated + deleted),
           sum(added) FILTER (WHERE is_partition), sum(deleted) FILTER (WHERE is_partition),
           (SELECT count(*) FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_class c ON c.oid = l.relation
             WHERE l.pid = pg_backend_pid() AND c.relpersistence <> 't'
               AND (c.relkind = 'r' AND l.mode = 'AccessExclusiveLock'
                 OR c.relkind = 'f' AND l.mode = 'RowExclusiveLock' AND NOT {is_partition}))
         FROM (SELECT {is_partition} AS is_partition, pg_stat_get_xact_tuples_inserted(oid) added,
             pg_stat_get_xact_tuples_updated(oid) updated, pg_stat_get_xact_tuples_deleted(oid) deleted
           FROM pg_catalog.pg_class c WHERE relkind = 'r' AND relpersistence <> 't' AND oid >= 16384) tables"
    )
}
