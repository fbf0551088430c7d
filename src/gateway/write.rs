//! The one write: policy, then the audit log, then one attempt on the source.

use super::access::Access;
use super::policy::{Query, WriteMode};
use super::transaction::Transaction;
use crate::error::{Kind, Result};
use crate::rows::Table;

/// What a write did, or in a dry run would have done.
pub struct Written {
    /// The rows that the statement returned. It has no columns if there was no result set.
    pub table: Table,
    /// `None` for bounded DDL, whose rows no engine counts in full.
    pub affected: Option<u64>,
    /// What triggers and cascades changed beyond that. Only a bounded write counts them.
    pub indirect: u64,
    /// The source's `max_affected_rows`, if a dry run changed more.
    pub passed_bound: Option<u64>,
}

impl Access<'_> {
    /// Whether a statement is one for [`Self::write`], for a tool that takes both kinds.
    pub fn is_write(&self, query: &Query<'_>) -> Result<bool> {
        self.policy
            .is_write(query)
            .map_err(|error| self.policy.mask_and_cut(error))
    }

    /// Runs one statement that writes, and commits it if the source's settings for this mode allow.
    pub async fn write(&self, query: Query<'_>, mode: WriteMode) -> Result<Written> {
        self.call
            .note_statement(self.policy.language().ok(), query.sql);
        let (write, rule) = self
            .policy
            .check_write(&query, mode)
            .map_err(|error| self.policy.mask_and_cut(error))?;
        self.call.warn(query.params.find_misquoted(query.sql));
        let sql = query.sql;
        let write = match self.clear_write(write).await {
            Ok(write) => write,
            Err(error) => return Err(Box::pin(self.suggest_names(error, sql)).await),
        };
        let (sink, _queued) = self.admit(&query, write.text(), write.values());
        let sink = sink.with_clearance(write.share_clearance());
        drop(query);

        let invalidation = self.call.announce_write(self.deadline).await?;
        let (transaction, waiter) = Transaction::new(write, rule, sink, invalidation);
        let (sink, ending) = match self.run(transaction).await {
            Ok(transaction) => transaction.finish(),
            Err(mut error) => {
                let aftermath = waiter.give_up();
                if matches!(
                    error.kind,
                    Kind::Timeout | Kind::Disconnected | Kind::Internal
                ) {
                    error.message += aftermath;
                }
                return Err(Box::pin(self.suggest_names(error, sql)).await);
            }
        };
        self.call.caller().gateway().process.hints.clear();
        self.call.note_rows(ending.total());
        rule.judge(ending)?;
        let mut table = sink.finish();
        self.add_warnings(&mut table);
        let is_counted = mode == WriteMode::Unbounded || rule.max_rows.is_some();
        Ok(Written {
            table,
            affected: is_counted.then_some(ending.affected),
            indirect: ending.indirect,
            passed_bound: rule.max_rows.filter(|&max_rows| ending.total() > max_rows),
        })
    }
}
