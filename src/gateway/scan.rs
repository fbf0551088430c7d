//! The one catalog stream. Whatever is said of a schema passes through here.

use std::any::Any;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::access::Access;
use super::routine_rules::RoutineRules;
use crate::catalog::{Fetcher, Reader, Selection, Style, TableFinder, hint};
use crate::error::{Error, Kind, Result};
use crate::query::{Language, Mentions, Rows, TableMention};
use crate::rules::{Rules, Shown};
use crate::source::schema::{Depth, Name, Relation, Routine};
use crate::source::{Connection, Job};

/// Each table of a query that is looked at costs a read of the catalog.
pub(super) const MOST_MENTIONS: usize = 8;
/// For finding the columns that are nearest to an unknown one.
const COLUMN_TIME: Duration = Duration::from_secs(1);

/// Streams a catalog past a reader.
struct Scan {
    reader: Box<dyn Reader>,
    routine_rules: RoutineRules,
    /// The caller's access rules, if there are any, and the relations that they show.
    sieve: Option<(Rules, Arc<Shown>)>,
}

impl Access<'_> {
    /// How a reader is to spell, mask and cut what it shows.
    pub fn style(&self) -> Result<Style> {
        self.policy.build_style(&self.limits)
    }

    /// Streams what the caller may see of the catalog past `reader`, and gives the reader back with what it kept.
    pub async fn scan<R: Reader>(&self, reader: R) -> Result<R> {
        downcast(self.scan_with_rules(Box::new(reader)).await?)
    }

    /// The same for the reader of the rules themselves, which is shown everything.
    pub(super) async fn scan_without_rules<R: Reader>(&self, reader: R) -> Result<R> {
        downcast(self.scan_boxed(Box::new(reader), None).await?)
    }

    /// Waits for the right to keep a whole schema in memory, which one call at a time has.
    #[cfg(feature = "relay")]
    pub async fn wait_for_whole_schema(&self) -> Result<crate::fair_semaphore::FairPermit> {
        let caller = self.call.caller();
        let turn = caller
            .gateway()
            .process
            .whole_schemas
            .acquire(caller.name());
        let permit = crate::runtime::until(self.deadline, turn).await;
        permit.ok_or_else(|| self.time_out(super::run::Cause::AnotherSchema))
    }

    /// Finds one table or view by a name as a person would write it.
    pub async fn find_table(&self, name: &str) -> Result<Name> {
        let finder = self.scan(TableFinder::new(name, self.style()?)).await?;
        finder
            .into_name()
            .map_err(|error| self.policy.mask_and_cut(error))
    }

    /// Reads the table or view that a query names. It asks by the name, so a large schema costs no more.
    pub(super) async fn fetch_mentioned(&self, mention: &TableMention) -> Result<Option<Relation>> {
        if mention.rows != Rows::Catalog {
            return Ok(None);
        }
        let name = Name {
            schema: mention.schema.clone(),
            name: mention.name.clone(),
            visible: mention.schema.is_none(),
        };
        Ok(self.scan(Fetcher::new(name)).await?.relation)
    }

    /// Adds the nearest names to an engine's complaint about an unknown table or column in `sql`.
    pub(super) async fn suggest_names(&self, mut error: Error, sql: &str) -> Error {
        let advice = match (&error.unknown_table, &error.unknown_column) {
            // A source that has only custom tools keeps its names to itself.
            _ if !self.config().allow_queries => None,
            (Some(table), _) => self.suggest_tables(table).await,
            (_, Some(column)) => self.briefly(COLUMN_TIME).suggest_columns(column, sql).await,
            _ => None,
        };
        if let Some(advice) = advice {
            error.message.extend(["\n", &advice]);
        }
        error
    }

    async fn suggest_tables(&self, table: &str) -> Option<String> {
        let finder = TableFinder::new(table, self.style().ok()?);
        Some(self.scan(finder).await.ok()?.advice())
    }

    async fn suggest_columns(&self, column: &str, sql: &str) -> Option<String> {
        let style = self.style().ok()?;
        let Language::Sql(dialect) = style.language else {
            return None;
        };
        let mentions = Mentions::find(dialect, sql).tables;
        let mut tables = Vec::new();
        for mention in mentions.iter().take(MOST_MENTIONS) {
            let relation = self.fetch_mentioned(mention).await.ok()?;
            tables.extend(relation.map(|relation| (mention, relation)));
        }
        hint::suggest_columns(column, &tables, &self.config().notes, &style)
    }

    async fn scan_with_rules(&self, reader: Box<dyn Reader>) -> Result<Box<dyn Reader>> {
        match self.policy.rules() {
            Some(rules) => Box::pin(self.scan_visible(reader, rules)).await,
            None => self.scan_boxed(reader, None).await,
        }
    }

    async fn scan_visible(
        &self,
        mut reader: Box<dyn Reader>,
        rules: Rules,
    ) -> Result<Box<dyn Reader>> {
        let shown = match reader.selection() {
            Selection::Routines => Arc::default(),
            Selection::Relations(scan) => match &scan.only {
                None => self.list_shown(&rules).await?,
                Some(name) => {
                    if let Some(judged) = self.judge(&rules, name, Depth::Full).await? {
                        let _ = reader.read_relation(rules.sieve(judged.relation));
                    }
                    return Ok(reader);
                }
            },
        };
        self.scan_boxed(reader, Some((rules, shown))).await
    }

    async fn scan_boxed(
        &self,
        reader: Box<dyn Reader>,
        sieve: Option<(Rules, Arc<Shown>)>,
    ) -> Result<Box<dyn Reader>> {
        let routine_rules = self.policy.routine_rules();
        let scan = Scan {
            reader,
            routine_rules,
            sieve,
        };
        Ok(self.run(scan).await?.reader)
    }
}

#[async_trait(?Send)]
impl Job for Scan {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        let sieve = self.sieve.as_ref();
        match self.reader.selection() {
            Selection::Relations(mut scan) => {
                scan.is_for_rules |= sieve.is_some();
                let mut visit = |relation: Relation| match sieve {
                    None => self.reader.read_relation(relation),
                    Some((rules, shown)) if shown.has(&relation.name) => {
                        self.reader.read_relation(rules.sieve(relation))
                    }
                    Some(_) => ControlFlow::Continue(()),
                };
                connection.relations(&scan, &mut visit, deadline).await
            }
            Selection::Routines => {
                let mut visit = |routine: Routine| {
                    if sieve.is_some_and(|(rules, _)| !rules.allows_function(&routine.name)) {
                        return ControlFlow::Continue(());
                    }
                    let may_run = self.routine_rules.check(&routine).is_ok();
                    self.reader.read_routine(routine, may_run)
                };
                connection.routines(&mut visit, deadline).await
            }
        }
    }
}

fn downcast<R: Reader>(reader: Box<dyn Reader>) -> Result<R> {
    let reader = (reader as Box<dyn Any>).downcast();
    let mixed_up = |_| Error::new(Kind::Internal, "another call's reader came back");
    reader.map(|reader| *reader).map_err(mixed_up)
}
