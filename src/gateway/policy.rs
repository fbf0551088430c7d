//! The one policy: what a caller may do at a source, and what it may see of the outcome. No I/O.
//!
//! Every read, write, routine and catalog scan is judged here. `clear` then applies the access rules, which need the
//! catalog.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use super::routine_rules::RoutineRules;
use super::transaction::CommitRule;
use crate::catalog::{Class, Probe, Style, holds_credential};
use crate::compat;
use crate::config::{AccessRule, Limits, SourceConfig};
use crate::engine;
use crate::error::{Error, Result};
use crate::pattern::fold;
use crate::query::{self, Dialect, Language, Params, Statement, Write};
use crate::rows::{self, Layout, Masker, Sink};
use crate::rules::{self, Rules};
use crate::source::Source;
use crate::source::schema::Column;

/// Clients cut an error near 11,000 characters.
const ERROR_BYTES: usize = 8000;

/// The rules for one caller at one source. It tells of the source, but gives no way to it.
#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub(super) source: &'a Rc<Source>,
    masker: Option<&'a Arc<Masker>>,
    standing: Standing<'a>,
}

/// What decides which access rules apply to a caller.
#[derive(Clone, Copy)]
pub(super) struct Standing<'a> {
    pub client: Option<&'a str>,
    /// All entries of the config.
    pub entries: &'a [Arc<AccessRule>],
    /// The number of reloads before that config.
    pub generation: usize,
}

/// The same for all callers who see a source alike. Whatever is remembered of a source is kept under one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sight {
    pub source_id: usize,
    /// Stands for the masking and the access rules of one config.
    pub generation: usize,
    /// It is 0 without rules.
    pub rules_id: u64,
}

/// A statement that has passed the guard, and has yet to pass the access rules in `clear`.
pub(super) struct Guarded<T>(pub T);

/// A statement as a caller sent it, and how the caller wants its rows.
#[derive(Default)]
pub struct Query<'a> {
    pub sql: &'a str,
    pub params: Params,
    pub limit: Option<usize>,
    /// The number of rows to pass over.
    pub offset: usize,
    pub layout: Layout,
    /// On Oracle, the schema that is current for this statement.
    pub schema: Option<&'a str>,
    pub lower_case_names: bool,
    /// Whether an empty result or a zero count may cost a look at the filtered columns.
    pub wants_hint: bool,
    pub rewrite: Option<Rewrite<'a>>,
}

/// Turns another style of placeholder into `:name`, before any check sees the text.
pub type Rewrite<'a> = &'a dyn Fn(Dialect, &str, &Params) -> Result<String>;

/// How a caller asks to write. Each mode has its own settings that permit it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteMode {
    /// The statement needs a filter, and is rolled back if it changes more than `max_affected_rows`.
    Bounded,
    /// Like `Bounded`, but it is always rolled back.
    DryRun,
    /// The statement is committed whatever it changes. Only an alias can permit that.
    Unbounded,
}

/// Which of the built-in tools a source, or any of several, takes.
#[derive(Clone, Copy, Default)]
pub struct Offer {
    pub queries: bool,
    pub samples: bool,
    pub calls: bool,
    pub writes: bool,
}

impl<'a> Policy<'a> {
    pub const ABOUT_BYTES: usize = 600;

    pub(super) fn new(
        source: &'a Rc<Source>,
        masker: &'a Arc<Masker>,
        standing: Standing<'a>,
    ) -> Self {
        Self {
            source,
            masker: source.config().enable_pii_masking.then_some(masker),
            standing,
        }
    }

    pub fn config(&self) -> &'a SourceConfig {
        self.source.config()
    }

    /// Fails if the engine is unknown, or this build has no driver for it.
    pub fn language(&self) -> Result<Language> {
        Ok(self.source.driver()?.engine.language)
    }

    /// The access rules of this caller at this source, if there are any.
    pub fn rules(&self) -> Option<Rules> {
        let Standing {
            client, entries, ..
        } = self.standing;
        if entries.is_empty() {
            return None;
        }
        let language = self.language().unwrap_or(Language::None);
        Rules::find(entries, &self.config().name, client, language)
    }

    /// Fails if the source's engine cannot keep these entries. That of an alias or a `dsn_file` shows only now.
    pub(super) fn check_engine(&self, entries: &[Arc<AccessRule>]) -> Result<()> {
        for entry in entries {
            let engine = self.source.driver()?.engine;
            if let Err(problem) = entry.check_engine(&self.config().name, engine) {
                return Err(Error::refused(format!(
                    "the access rules in line {} of the config cannot be kept: {problem}",
                    entry.line
                )));
            }
        }
        Ok(())
    }

    /// The policy for what only the owner reads, at a terminal.
    pub(super) fn without_rules(mut self) -> Self {
        self.standing.entries = &[];
        self
    }

    /// Whether the access rules, if there are any, let a query's plan be shown.
    pub fn allows_explain(&self) -> bool {
        self.rules().is_none_or(|rules| rules.allows_explain())
    }

    /// Whether both the source's settings and the access rules could let a routine run that may write.
    pub fn opens_procedures(&self) -> bool {
        self.config().opens_procedures() && self.rules().is_none_or(|it| it.allows_some_function())
    }

    pub(super) fn sight(&self) -> Sight {
        Sight {
            source_id: self.source.id,
            generation: self.standing.generation,
            rules_id: self.rules().map_or(0, |rules| rules.id),
        }
    }

    /// What the owner says of the whole source, masked and on one short line. It is empty if there is nothing.
    pub fn about(&self) -> String {
        self.sieve_about(&self.rules().map(|it| it.entries).unwrap_or_default())
    }

    /// The same for a hub, which shows one text to all its clients. Every entry for the source counts.
    #[cfg(feature = "relay")]
    pub fn about_for_anyone(&self) -> String {
        let mut entries = self.standing.entries.to_vec();
        entries.retain(|entry| entry.covers_source(&self.config().name));
        self.sieve_about(&entries)
    }

    pub fn offer(&self) -> Offer {
        let config = self.config();
        if !config.allow_queries {
            return Offer::default();
        }
        let language = self.language().ok();
        let is_sql = matches!(language, Some(Language::Sql(_)));
        // An API has operations that only read. A database cannot say that of a routine.
        let is_api = matches!(language, Some(Language::GraphQl | Language::None));
        Offer {
            queries: true,
            samples: self.allows_samples(),
            calls: config.opens_procedures() || is_api,
            // Only a config file can set `allow_writes`, so neither an alias nor a relay's source has it.
            writes: config.allow_writes && !config.readonly && is_sql,
        }
    }

    /// Passes a statement that only reads.
    pub(super) fn check_read(&self, query: &Query<'_>) -> Result<Guarded<Statement>> {
        let config = self.config();
        let statement = match self.language()? {
            Language::Sql(dialect) => {
                let mut sql = self.refuse_blocked_words(dialect, query)?;
                if dialect == Dialect::TSql && config.normalize_turkish {
                    sql = query::fold_turkish(&sql).into();
                }
                Statement::read(dialect, &sql, &query.params)?.in_schema(query.schema)
            }
            #[cfg(feature = "mongodb")]
            Language::Mongo => Statement::mongo(query.sql, &query.params, &config.blocked_keywords),
            #[cfg(feature = "graphql")]
            Language::GraphQl => {
                Statement::graphql(query.sql, &query.params, &config.blocked_keywords)
            }
            _ => Err(Error::invalid(
                "this source takes no SQL; see list_procedures",
            )),
        };
        statement.map(Guarded)
    }

    /// Whether the source lets rowgate read any rows unasked.
    pub fn allows_samples(&self) -> bool {
        let has_rows = matches!(self.language(), Ok(Language::Sql(_) | Language::Mongo));
        let is_dummy = self.config().engine_name() == engine::DUMMY.name;
        has_rows && !is_dummy && self.config().sample_values && self.config().allow_queries
    }

    /// Refuses a search of the source's values, unless it allows samples.
    pub(super) fn check_samples(&self) -> Result<()> {
        match self.config().sample_values {
            _ if self.allows_samples() => Ok(()),
            true => Err(Error::invalid("this source has no tables to search")),
            false => Err(Error::refused(
                "this source has sample_values = false. Use query_database",
            )),
        }
    }

    /// Whether a column's values may be read unasked.
    pub(super) fn may_sample(&self, column: &Column) -> bool {
        let class = Class::of(&column.data_type);
        class != Class::Bulky
            && !holds_credential(&column.name, class)
            && !self.blocks(&column.name)
    }

    /// Whether `blocked_keywords` keeps queries from using this name.
    fn blocks(&self, name: &str) -> bool {
        let keywords = &self.config().blocked_keywords;
        match self.language() {
            _ if keywords.is_empty() => false,
            Ok(Language::Sql(dialect)) => {
                query::refuse_blocked(dialect, &dialect.quote_name(name), keywords).is_err()
            }
            #[cfg(feature = "mongodb")]
            Ok(Language::Mongo) => {
                let query = format!(r#"{{"collection":{}}}"#, rows::quote(name));
                Statement::mongo(&query, &Params::default(), keywords).is_err()
            }
            _ => false,
        }
    }

    /// Passes a probe of what may be read unasked. Its statement then passes [`Self::check_read`] like any other.
    pub(super) fn check_probe(&self, probe: &Probe<'_>, may_read_views: bool) -> Result<()> {
        let has_columns = !probe.columns.is_empty();
        let may_sample = probe.columns.iter().all(|column| self.may_sample(column));
        let may_read = probe.relation.is_stored() || may_read_views;
        if self.allows_samples() && may_read && has_columns && may_sample {
            return Ok(());
        }
        Err(Error::refused("these rows are not read unasked"))
    }

    /// Whether a statement would write. Only SQL can.
    pub(super) fn is_write(&self, query: &Query<'_>) -> Result<bool> {
        let Language::Sql(dialect) = self.language()? else {
            return Ok(false);
        };
        let sql = self.refuse_blocked_words(dialect, query)?;
        Ok(!query::find_effects(dialect, &sql)?.is_read())
    }

    /// Passes a write that the source's settings permit, and says when it may be committed.
    pub(super) fn check_write(
        &self,
        query: &Query<'_>,
        mode: WriteMode,
    ) -> Result<(Guarded<Write>, CommitRule)> {
        let config = self.config();
        let dialect = self.check_write_mode(mode)?;
        let sql = self.refuse_blocked_words(dialect, query)?;
        let effects = query::find_effects(dialect, &sql)?;
        if effects.is_read() {
            return Err(Error::invalid(
                "this statement only reads. Send it to query_database",
            ));
        }
        let bind = || Write::new(dialect, &sql, &query.params)?.in_schema(query.schema);
        if mode == WriteMode::Unbounded {
            compat::aliases::check_write(config, effects)?;
            return Ok((Guarded(bind()?), CommitRule::default()));
        }
        if effects.changes_schema && !config.allow_ddl {
            return Err(Error::refused(
                "DDL, TRUNCATE and grants need allow_ddl = true in this source's config",
            ));
        }
        let rule = CommitRule {
            max_rows: effects
                .changes_rows
                .then_some(config.max_affected_rows as u64),
            allow_cascades: config.allow_cascades,
            is_dry_run: mode == WriteMode::DryRun,
        };
        Ok((Guarded(bind()?.check_bounded(rule.is_dry_run)?), rule))
    }

    /// Refuses at once if no routine of this source could run, which spares a scan of its catalog.
    pub(super) fn check_calls(&self) -> Result<()> {
        if self.offer().calls {
            Ok(())
        } else {
            Err(self.refuse_routines())
        }
    }

    pub(super) fn routine_rules(&self) -> RoutineRules {
        let config = self.config();
        let fold_all =
            |patterns: &Vec<String>| patterns.iter().map(|pattern| fold(pattern)).collect();
        RoutineRules {
            closed: (!config.opens_procedures()).then(|| self.refuse_routines()),
            patterns: config.procedures.as_ref().map(fold_all),
        }
    }

    /// Builds the sink that masks and cuts this source's rows. `limit` is the caller's own row limit.
    pub(super) fn build_sink(&self, limits: &Limits, limit: Option<usize>, layout: Layout) -> Sink {
        let sink = Sink::new(limits, limit, layout);
        match self.masker {
            Some(masker) => sink.with_masker(masker.clone(), &self.config().unmasked_columns),
            None => sink,
        }
    }

    /// Builds the style that masks and cuts this source's catalog.
    pub(super) fn build_style(&self, limits: &Limits) -> Result<Style> {
        Ok(Style {
            language: self.language()?,
            masker: self.masker.cloned(),
            max_bytes: limits.max_result_bytes,
        })
    }

    /// An engine's message can quote a value, so it is masked and cut like one.
    pub(super) fn mask_and_cut(&self, error: Error) -> Error {
        // Half the cap leaves room for a prefix and for advice.
        let max_bytes = ERROR_BYTES.min(self.config().limits.max_result_bytes / 2);
        let masker = self.masker.map(Arc::as_ref);
        Error {
            message: rows::shorten(&error.message, max_bytes, masker),
            ..error
        }
    }

    fn sieve_about(&self, entries: &[Arc<AccessRule>]) -> String {
        let about = rules::sieve_text(entries, &self.config().notes.about, "");
        let masker = self.masker.map(Arc::as_ref);
        rows::shorten(&rows::flatten(&about), Self::ABOUT_BYTES, masker)
    }

    /// Gives the dialect, unless the source takes no write in this mode whatever the statement is.
    fn check_write_mode(&self, mode: WriteMode) -> Result<Dialect> {
        let config = self.config();
        let reason = match self.language()? {
            Language::Sql(dialect) if mode == WriteMode::Unbounded || self.offer().writes => {
                return Ok(dialect);
            }
            _ if config.alias.is_some() => {
                "it is an alias, and only db_execute_query writes to those"
            }
            Language::Sql(_) => "that needs readonly = false and allow_writes = true in its config",
            _ => "it is no SQL database",
        };
        Err(Error::refused(format!(
            "'{}' does not take execute_write: {reason}",
            config.name
        )))
    }

    /// Gives the query's text for the guard, unless it has one of the source's blocked words.
    fn refuse_blocked_words<'q>(
        &self,
        dialect: Dialect,
        query: &Query<'q>,
    ) -> Result<Cow<'q, str>> {
        let sql = match query.rewrite {
            Some(rewrite) => Cow::Owned(rewrite(dialect, query.sql, &query.params)?),
            None => Cow::Borrowed(query.sql),
        };
        query::refuse_blocked(dialect, &sql, &self.config().blocked_keywords)?;
        Ok(sql)
    }

    fn refuse_routines(&self) -> Error {
        let reason = if self.config().readonly {
            "is read-only; a procedure that may write needs readonly = false"
        } else {
            "opens no procedure; one that may write must be among this source's `procedures`"
        };
        Error::refused(format!("Source '{}' {reason}", self.config().name))
    }
}

impl Offer {
    /// The tools that either of the two takes.
    pub fn union(self, other: Self) -> Self {
        Self {
            queries: self.queries || other.queries,
            samples: self.samples || other.samples,
            calls: self.calls || other.calls,
            writes: self.writes || other.writes,
        }
    }
}
