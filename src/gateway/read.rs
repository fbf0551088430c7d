//! A read: policy, then cache, then source, then sink.

use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::access::Access;
use super::call::{Call, Flag};
use super::policy::Query;
use super::run::Cause;
use crate::error::{Error, Result};
use crate::query::{Clearance, Language, Params, Statement, Template};
use crate::rows::{Layout, Sink, Table};
use crate::rules::Author;
use crate::runtime;
use crate::source::{Connection, Job};

/// Runs one statement into its sink.
pub(super) struct Read {
    pub statement: Statement,
    pub sink: Sink,
}

impl<'a> Access<'a> {
    /// Runs one statement that only reads.
    pub async fn read(&self, mut query: Query<'_>) -> Result<Table> {
        self.call
            .note_statement(self.policy.language().ok(), query.sql);
        let statement = self
            .policy
            .check_read(&query)
            .map_err(|error| self.policy.mask_and_cut(error))?;
        self.call.warn(query.params.find_misquoted(query.sql));
        // The statement has its own copy of the values, and only that is counted while the call waits.
        query.params = Params::default();
        let sql = query.sql;
        let read = async |statement| match self.config().cache_ttl {
            Some(ttl) => self.read_through_cache(&query, statement, ttl).await,
            None => self.read_afresh(&query, statement).await,
        };
        let (table, visible) = match self.clear_and_run(statement, Author::Caller, read).await {
            Ok(read) => read,
            Err(error) => return Err(Box::pin(self.suggest_names(error, sql)).await),
        };
        let mut table = self.add_notes(table, sql, &visible);
        self.add_warnings(&mut table);
        self.call.note_result(&table);
        Ok(table)
    }

    /// Fills a custom tool's template, and reads it as an ordinary query. `given` has an entry for each input.
    pub async fn read_for_tool(
        call: &'a Call<'a>,
        name: &str,
        given: &[Option<&str>],
        layout: Layout,
    ) -> Result<Table> {
        // Only a template from the config may reach a source that takes no other queries.
        let tool = call.caller().find_custom_tool(name);
        let tool = tool.ok_or_else(|| Error::invalid("there is no such custom tool"))?;
        let access = Self::open_any(call, Some(&tool.source))?;
        let Language::Sql(dialect) = access.policy.language()? else {
            return Err(Error::invalid(
                "this tool's source takes no SQL; mend the config",
            ));
        };
        let sql = Template::parse(dialect, &tool.query, &tool.inputs)?.fill(given)?;
        // The text can be many times the size of the request that the queue has counted.
        let _queued = access.reserve_growth(2 * sql.len());
        access
            .read(Query {
                sql: &sql,
                layout,
                ..Query::default()
            })
            .await
    }

    async fn read_through_cache(
        &self,
        query: &Query<'_>,
        statement: Statement,
        ttl: Duration,
    ) -> Result<Table> {
        let caller = self.call.caller();
        let gateway = caller.gateway();
        let cache = &gateway.process.cache;
        // The sight stands for the source's limits, for masking and for the access rules.
        let settings = (
            self.policy.sight(),
            self.limits.max_result_bytes,
            query.limit,
            query.offset,
            query.layout,
            query.lower_case_names,
            query.wants_hint,
        );
        let key = format!("{settings:?}{statement:?}");
        let _queued = self.reserve_growth(key.len());
        // A hit costs no database any time, but it is one more answer in memory.
        runtime::until(self.deadline, caller.backlog().unsent().room())
            .await
            .ok_or_else(|| self.time_out(Cause::AnswersUnread))?;
        match cache.get(key, ttl) {
            Ok((table, age)) => {
                gateway.metrics().count(|figures| figures.cache_hits += 1);
                self.call.note_flag(Flag::Cached);
                Ok(table.with_age(age))
            }
            Err(miss) => {
                gateway.metrics().count(|figures| figures.cache_misses += 1);
                let table = self.read_afresh(query, statement).await?;
                cache.put(miss, &table, gateway.config().cache_bytes);
                Ok(table)
            }
        }
    }

    async fn read_afresh(&self, query: &Query<'_>, statement: Statement) -> Result<Table> {
        let (sink, _queued) = self.admit(query, statement.text(), statement.values());
        let sink = sink
            .with_room_for_age(self.config().cache_ttl.is_some())
            .with_clearance(statement.share_clearance());
        let read = self.run(Read { statement, sink }).await?;
        let table = read.sink.finish();
        if query.wants_hint && query.offset == 0 {
            return Ok(self.add_hint(table, read.statement.original()).await);
        }
        Ok(table)
    }
}

#[async_trait(?Send)]
impl Job for Read {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        let outcome = connection
            .read(&self.statement, &mut self.sink, deadline)
            .await;
        outcome.map_err(|error| Clearance::restore_error(self.statement.clearance(), error))
    }
}
