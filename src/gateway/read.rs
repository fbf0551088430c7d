//! A read: guard, then source, then sink.

use std::borrow::Cow;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::run::UNREAD;
use super::{Gateway, Reservation};
use crate::config::{Limits, SourceConfig};
use crate::error::{Error, Result};
use crate::query::{self, Dialect, Language, Params, Statement, Value};
use crate::rows::{Layout, Sink, Table};
use crate::runtime;
use crate::source::{Connection, Job, Source};

#[derive(Default)]
pub struct Query<'a> {
    /// May be left out when there is one source.
    pub source: Option<&'a str>,
    pub sql: &'a str,
    pub params: Params,
    pub limit: Option<usize>,
    /// The number of rows to pass over.
    pub offset: usize,
    pub layout: Layout,
    /// On Oracle, the schema that is current for this statement.
    pub schema: Option<&'a str>,
    pub lower_case_names: bool,
    /// Turns another style of placeholder into `:name`, before the guard sees the text.
    pub rewrite: Option<Rewrite<'a>>,
}

pub type Rewrite<'a> = &'a dyn Fn(Dialect, &str, &Params) -> Result<String>;

impl Gateway {
    pub async fn query(&self, query: Query<'_>) -> Result<Table> {
        self.read(self.find_for(&query)?, query).await
    }

    /// The statement is put on record even if there is no such source.
    pub(super) fn find_for(&self, query: &Query<'_>) -> Result<&Rc<Source>> {
        self.find(query.source)
            .inspect_err(|_| self.note_statement(None, query.sql))
    }

    pub(super) fn note_query(&self, source: &Source, query: &Query<'_>) {
        self.note_statement(
            source.driver().ok().map(|driver| driver.engine.language),
            query.sql,
        );
    }

    pub(super) async fn read(&self, source: &Rc<Source>, query: Query<'_>) -> Result<Table> {
        self.note_query(source, &query);
        let statement =
            guarded(source, &query).map_err(|error| self.mask_and_cut(source, error))?;
        let layout = query.layout;
        let misquoted = query.params.misquoted(query.sql);
        let table = match source.config().cache_ttl {
            Some(ttl) => {
                self.read_through_cache(source, query, statement, ttl)
                    .await?
            }
            None => {
                self.read_afresh(source, query, statement, self.deadline(source))
                    .await?
            }
        };
        let table = self.warned(table, misquoted, layout);
        self.note_result(&table);
        Ok(table)
    }

    async fn read_through_cache(
        &self,
        source: &Rc<Source>,
        query: Query<'_>,
        statement: Statement,
        ttl: Duration,
    ) -> Result<Table> {
        let Query {
            limit,
            offset,
            layout,
            lower_case_names,
            ..
        } = query;
        // The source's id and the generation stand for its limits and for the masking rules.
        let settings = (
            source.id,
            self.generation(),
            self.result_bytes,
            limit,
            offset,
            layout,
            lower_case_names,
        );
        let key = format!("{settings:?}{statement:?}");
        let (cache, _queued) = (&self.shared.process.cache, self.hold_growth(key.len()));
        // A hit costs no database any time, but it is one more answer in memory.
        let deadline = self.deadline(source);
        runtime::until(deadline, self.unsent().room())
            .await
            .ok_or_else(|| self.timed_out(source, UNREAD))?;
        match cache.get(key, ttl) {
            Ok((table, age)) => {
                self.metrics().count(|figures| figures.cache_hits += 1);
                self.note_flag("cached");
                Ok(table.aged(age))
            }
            Err(miss) => {
                self.metrics().count(|figures| figures.cache_misses += 1);
                let table = self.read_afresh(source, query, statement, deadline).await?;
                cache.put(miss, &table, self.config().cache_bytes);
                Ok(table)
            }
        }
    }

    async fn read_afresh(
        &self,
        source: &Rc<Source>,
        query: Query<'_>,
        statement: Statement,
        deadline: Instant,
    ) -> Result<Table> {
        let (sink, _queued) = self.admit(source, query, statement.text(), statement.values());
        let sink = sink.with_room_for_age(source.config().cache_ttl.is_some());
        match self.run(source, Read { statement, sink }, deadline).await {
            Ok(read) => Ok(read.sink.finish()),
            // The advice would name tables.
            Err(error) if !source.config().allow_queries => Err(error),
            Err(error) => Err(self.with_table_advice(source, error, deadline).await),
        }
    }

    /// Trades a query for its sink, once it has become this text and these values.
    pub(super) fn admit(
        &self,
        source: &Source,
        query: Query<'_>,
        text: &str,
        values: &[Value],
    ) -> (Sink, [Reservation; 2]) {
        let sink = self
            .sink(source, &self.limits(source), query.limit, query.layout)
            .with_offset(query.offset);
        // Parsed and bound values can be many times the size of the request that the queue has counted.
        let growth = text.len().saturating_sub(query.sql.len()) + footprint(values);
        (
            sink.with_lower_case_names(query.lower_case_names),
            self.hold_growth(growth),
        )
    }

    pub(super) fn sink(
        &self,
        source: &Source,
        limits: &Limits,
        limit: Option<usize>,
        layout: Layout,
    ) -> Sink {
        let config = source.config();
        let sink = Sink::new(limits, limit, layout);
        match self.masker(source) {
            Some(masker) => sink.masked(masker.clone(), &config.unmasked_columns),
            None => sink,
        }
    }
}

/// The query's text for the guard, unless it has one of the source's blocked words.
pub(super) fn refuse_blocked_words<'a>(
    config: &SourceConfig,
    dialect: Dialect,
    query: &Query<'a>,
) -> Result<Cow<'a, str>> {
    let sql = match query.rewrite {
        Some(rewrite) => Cow::Owned(rewrite(dialect, query.sql, &query.params)?),
        None => Cow::Borrowed(query.sql),
    };
    query::refuse_blocked(dialect, &sql, &config.blocked_keywords)?;
    Ok(sql)
}

fn guarded(source: &Source, query: &Query<'_>) -> Result<Statement> {
    match source.driver()?.engine.language {
        Language::Sql(dialect) => {
            let config = source.config();
            let sql = refuse_blocked_words(config, dialect, query)?;
            let folded = (dialect == Dialect::TSql && config.normalize_turkish)
                .then(|| query::fold_turkish(&sql));
            Statement::read(dialect, folded.as_deref().unwrap_or(&sql), &query.params)?
                .in_schema(query.schema)
        }
        #[cfg(feature = "mongodb")]
        Language::Mongo => {
            Statement::mongo(query.sql, &query.params, &source.config().blocked_keywords)
        }
        #[cfg(feature = "graphql")]
        Language::GraphQl => {
            Statement::graphql(query.sql, &query.params, &source.config().blocked_keywords)
        }
        _ => Err(Error::invalid(
            "this source takes no SQL; see list_procedures",
        )),
    }
}

fn footprint(values: &[Value]) -> usize {
    let owned = values.iter().map(|value| match value {
        Value::Number(text) | Value::Text(text) => text.capacity(),
        Value::List(items) => footprint(items),
        Value::Null | Value::Bool(_) | Value::Integer(_) => 0,
    });
    size_of_val(values) + owned.sum::<usize>()
}

struct Read {
    statement: Statement,
    sink: Sink,
}

#[async_trait(?Send)]
impl Job for Read {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        connection
            .read(&self.statement, &mut self.sink, deadline)
            .await
    }
}
