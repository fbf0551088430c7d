//! A statement that may write: guard, then policy, then one attempt on the source, then commit or rollback.

use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use async_trait::async_trait;

use super::cache::Invalidation;
use super::read::refuse_blocked_words;
use super::{Gateway, Query};
use crate::config::SourceConfig;
use crate::error::{Error, Kind, Result};
use crate::query::{self, Effects, Language, Write};
use crate::rows::{Sink, Table};
use crate::source::{Connection, Job, Rollback, Source};

const UNKNOWN: &str = "\nThe outcome of the write is unknown: check before sending it again.";
const PARTLY_KEPT: &str = "The rollback could not undo its changes to a table without transactions, such as a \
                           MyISAM one. They stay: check the data before sending it again.";

/// Says whether a source may be changed in this way. Its refusal names the setting that would permit it.
pub type Permit<'a> = &'a dyn Fn(&SourceConfig, Effects) -> Result<()>;

pub struct Executed {
    /// Has no columns if the statement gave no result set.
    pub table: Table,
    /// `None` for a read, and for guarded DDL, whose rows no engine counts in full.
    pub affected: Option<u64>,
    /// What triggers and cascades changed beyond that. Counted only for a guarded write.
    pub indirect: u64,
}

/// When a write is rolled back although it succeeded. By default, never.
#[derive(Clone, Copy, Default)]
struct CommitRule {
    max_rows: Option<u64>,
    /// Whether it may run although `max_rows` cannot be held for its cascades and triggers.
    allow_cascades: bool,
    is_dry_run: bool,
}

/// How a write ended that the engine accepted.
#[derive(Clone, Copy, Default)]
struct Ending {
    affected: u64,
    indirect: u64,
    /// `None` after a commit.
    rollback: Option<Rollback>,
}

impl Gateway {
    /// Whether any source takes [`Self::execute_guarded`].
    pub fn offers_writes(&self) -> bool {
        self.open_sources().any(|source| takes_writes(source))
    }

    /// Runs a read as [`Self::query`] does, and anything else only if `permit` agrees. A write is committed.
    pub async fn execute(&self, query: Query<'_>, permit: Permit<'_>) -> Result<Executed> {
        let source = self.find_for(&query)?;
        self.note_query(source, &query);
        match permitted(source, &query, permit).map_err(|error| self.mask_and_cut(source, error))? {
            Some(write) => {
                self.change(source, query, write, CommitRule::default())
                    .await
            }
            None => Ok(Executed {
                table: self.read(source, query).await?,
                affected: None,
                indirect: 0,
            }),
        }
    }

    /// Runs a write within the source's own settings. Also gives the bound, if a dry run passed it.
    pub async fn execute_guarded(
        &self,
        query: Query<'_>,
        is_dry_run: bool,
    ) -> Result<(Executed, Option<u64>)> {
        if is_dry_run {
            self.note_flag("dry_run");
        }
        let source = self.find_for(&query)?;
        self.note_query(source, &query);
        let write = guarded(source, &query, is_dry_run)
            .map_err(|error| self.mask_and_cut(source, error))?;
        let max_rows = write
            .effects()
            .changes_rows
            .then_some(source.config().max_affected_rows as u64);
        let terms = CommitRule {
            max_rows,
            allow_cascades: source.config().allow_cascades,
            is_dry_run,
        };
        let done = self.change(source, query, write, terms).await?;
        let total = done
            .affected
            .unwrap_or_default()
            .saturating_add(done.indirect);
        let passed = max_rows.filter(|&max_rows| total > max_rows);
        Ok((
            Executed {
                affected: max_rows.and(done.affected),
                ..done
            },
            passed,
        ))
    }

    async fn change(
        &self,
        source: &Rc<Source>,
        query: Query<'_>,
        write: Write,
        terms: CommitRule,
    ) -> Result<Executed> {
        let deadline = self.deadline(source);
        let layout = query.layout;
        let misquoted = query.params.misquoted(query.sql);
        let (sink, _queued) = self.admit(source, query, write.text(), write.values());
        let waits_for_commit = write.waits_for_commit();
        let _invalidation = self.announce_write(deadline).await?;
        let caller = Waiting(Progress::default());
        let change = Change {
            write,
            terms,
            sink,
            progress: caller.0.clone(),
            ending: Ending::default(),
            _invalidation,
        };
        let mut error = match self.run(source, change, deadline).await {
            Ok(Change { sink, ending, .. }) => {
                self.note_rows(ending.total());
                terms.judge(ending)?;
                let Ending {
                    affected, indirect, ..
                } = ending;
                return Ok(Executed {
                    table: self.warned(sink.finish(), misquoted, layout),
                    affected: Some(affected),
                    indirect,
                });
            }
            Err(error) => error,
        };
        let stage = caller.0.move_to(Stage::Abandoned);
        if matches!(
            error.kind,
            Kind::Timeout | Kind::Disconnected | Kind::Internal
        ) {
            error.message += match stage {
                Stage::Committing => UNKNOWN,
                Stage::Running if !waits_for_commit => UNKNOWN,
                _ => "\nThe write was not committed.",
            };
        }
        Err(self.with_table_advice(source, error, deadline).await)
    }
}

/// Only a config file can say so: neither an alias nor a relay's source ever has `allow_writes`.
pub(super) fn takes_writes(source: &Source) -> bool {
    let config = source.config();
    config.allow_writes
        && !config.readonly
        && source
            .driver()
            .is_ok_and(|driver| matches!(driver.engine.language, Language::Sql(_)))
}

/// `None` for what is no write. Only SQL can be one.
fn permitted(source: &Source, query: &Query<'_>, permit: Permit<'_>) -> Result<Option<Write>> {
    let Language::Sql(dialect) = source.driver()?.engine.language else {
        return Ok(None);
    };
    let sql = refuse_blocked_words(source.config(), dialect, query)?;
    let effects = query::effects(dialect, &sql)?;
    if effects.is_read() {
        return Ok(None);
    }
    permit(source.config(), effects)?;
    Write::new(dialect, &sql, &query.params)?
        .in_schema(query.schema)
        .map(Some)
}

fn guarded(source: &Source, query: &Query<'_>, is_dry_run: bool) -> Result<Write> {
    if !takes_writes(source) {
        let reason = match source.driver()?.engine.language {
            _ if source.config().alias.is_some() => {
                "it is an alias, and only db_execute_query writes to those"
            }
            Language::Sql(_) => "that needs readonly = false and allow_writes = true in its config",
            _ => "it is no SQL database",
        };
        return Err(Error::refused(format!(
            "'{}' does not take execute_write: {reason}",
            source.config().name
        )));
    }
    let permit = |config: &SourceConfig, effects: Effects| match effects.changes_schema
        && !config.allow_ddl
    {
        true => Err(Error::refused(
            "DDL, TRUNCATE and grants need allow_ddl = true in this source's config",
        )),
        false => Ok(()),
    };
    permitted(source, query, &permit)?
        .ok_or_else(|| Error::invalid("this statement only reads. Send it to query_database"))?
        .guarded(is_dry_run)
}

impl Ending {
    fn total(self) -> u64 {
        self.affected.saturating_add(self.indirect)
    }
}

impl CommitRule {
    fn allows_commit(self, affected: u64) -> bool {
        !self.is_dry_run && self.max_rows.is_none_or(|max_rows| affected <= max_rows)
    }

    /// Fails unless the write ended as its caller asked.
    fn judge(self, ending: Ending) -> Result<()> {
        let max_rows = self.max_rows.unwrap_or_default();
        let excess = || {
            let share = match ending.indirect {
                0 => String::new(),
                rows => format!(" ({rows} of them through triggers and cascades)"),
            };
            format!(
                "the statement affected {} rows{share}, more than max_affected_rows ({max_rows})",
                ending.total()
            )
        };
        match (ending.rollback, self.is_dry_run) {
            (None, _) | (Some(Rollback::Whole), true) => Ok(()),
            (Some(Rollback::Whole), false) => Err(Error::refused(format!(
                "{}, and was rolled back. Narrow its WHERE",
                excess()
            ))),
            (Some(Rollback::Partial), true) => {
                Err(Error::engine(format!("The dry run wrote. {PARTLY_KEPT}")))
            }
            (Some(Rollback::Partial), false) => {
                Err(Error::engine(format!("{}. {PARTLY_KEPT}", excess())))
            }
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Unsent,
    Running,
    Committing,
    /// Nobody waits for the write any more. This stage is final.
    Abandoned,
}

/// Settles the race between a connection that is about to commit and a caller who gives up.
#[derive(Clone, Default)]
struct Progress(Arc<Mutex<Stage>>);

/// The caller's end. Dropping it, as a cancellation does, forbids whatever step has not begun.
struct Waiting(Progress);

impl Progress {
    /// Gives the stage before.
    fn move_to(&self, next: Stage) -> Stage {
        let mut stage = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if *stage == Stage::Abandoned {
            *stage
        } else {
            std::mem::replace(&mut *stage, next)
        }
    }

    fn begin(&self, step: Stage, deadline: Instant) -> Result<()> {
        if Instant::now() >= deadline || self.move_to(step) == Stage::Abandoned {
            return Err(Error::new(Kind::Timeout, "the write was stopped"));
        }
        Ok(())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.move_to(Stage::Abandoned);
    }
}

struct Change {
    write: Write,
    terms: CommitRule,
    sink: Sink,
    progress: Progress,
    ending: Ending,
    _invalidation: Invalidation,
}

#[async_trait(?Send)]
impl Job for Change {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        if self.terms.is_dry_run {
            connection.check_undoable(&self.write, deadline).await?;
        }
        let is_counted = self.terms.max_rows.is_some();
        if is_counted
            && !self.terms.allow_cascades
            && let Some(effect) = connection.uncounted_effect(&self.write, deadline).await?
        {
            return Err(Error::refused(format!(
                "{effect}, and those rows cannot be counted against max_affected_rows. Nothing ran. Such a \
                 write needs allow_cascades = true in this source's config"
            )));
        }
        self.progress.begin(Stage::Running, deadline)?;
        let affected = match connection
            .write(&self.write, &mut self.sink, deadline)
            .await
        {
            Ok(affected) => affected,
            Err(mut error) => {
                match error.kind {
                    // The one failure that the pool retries: the connection was dead before the statement was sent.
                    Kind::Stale => _ = self.progress.move_to(Stage::Unsent),
                    Kind::Engine | Kind::Invalid => match connection.roll_back().await {
                        Ok(Rollback::Whole) => {}
                        Ok(Rollback::Partial) => error.message += &format!("\n{PARTLY_KEPT}"),
                        Err(_) => error.kind = Kind::Disconnected,
                    },
                    _ => {}
                }
                return Err(error);
            }
        };
        self.ending.affected = affected;
        if is_counted {
            // The statement has been sent, so the pool must not take a failure here for leave to try again.
            self.ending.indirect =
                connection
                    .indirect_rows(deadline)
                    .await
                    .map_err(|error| match error.kind {
                        Kind::Stale => Error {
                            kind: Kind::Disconnected,
                            ..error
                        },
                        _ => error,
                    })?;
        }
        if self.terms.allows_commit(self.ending.total()) {
            self.progress.begin(Stage::Committing, deadline)?;
            connection.commit().await?;
        } else {
            self.ending.rollback = Some(connection.roll_back().await?);
        }
        Ok(())
    }
}
