//! The one catalog stream. Whatever is said of a schema passes through here.

use std::any::Any;
use std::time::Instant;

use async_trait::async_trait;

use super::access::Access;
use super::policy::RoutineRules;
use crate::catalog::{Reader, Selection, Style, TableFinder};
use crate::error::{Error, Kind, Result};
use crate::source::schema::Name;
use crate::source::{Connection, Job};

/// Streams a catalog past a reader.
struct Scan {
    reader: Box<dyn Reader>,
    routine_rules: RoutineRules,
}

impl Access<'_> {
    /// How a reader is to spell, mask and cut what it shows.
    pub fn style(&self) -> Result<Style> {
        self.policy.build_style(&self.limits)
    }

    /// Streams the catalog past `reader`, and gives the reader back with what it kept.
    pub async fn scan<R: Reader>(&self, reader: R) -> Result<R> {
        let reader: Box<dyn Any> = self.scan_boxed(Box::new(reader)).await?;
        match reader.downcast() {
            Ok(reader) => Ok(*reader),
            Err(_) => Err(Error::new(
                Kind::Internal,
                "another call's reader came back",
            )),
        }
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

    /// Adds the nearest names to an engine's complaint about an unknown table.
    pub(super) async fn suggest_tables(&self, mut error: Error) -> Error {
        // A source that has only custom tools keeps its tables' names to itself.
        if self.config().allow_queries
            && let Some(table) = &error.unknown_table
            && let Ok(style) = self.style()
            && let Ok(finder) = self.scan(TableFinder::new(table, style)).await
        {
            error.message.push('\n');
            error.message += &finder.advice();
        }
        error
    }

    async fn scan_boxed(&self, reader: Box<dyn Reader>) -> Result<Box<dyn Reader>> {
        let routine_rules = self.policy.routine_rules();
        Ok(self
            .run(Scan {
                reader,
                routine_rules,
            })
            .await?
            .reader)
    }
}

#[async_trait(?Send)]
impl Job for Scan {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        match self.reader.selection() {
            Selection::Relations(scan) => {
                let mut visit = |relation| self.reader.read_relation(relation);
                connection.relations(&scan, &mut visit, deadline).await
            }
            Selection::Routines => {
                let mut visit = |routine| {
                    let may_run = self.routine_rules.check(&routine).is_ok();
                    self.reader.read_routine(routine, may_run)
                };
                connection.routines(&mut visit, deadline).await
            }
        }
    }
}
