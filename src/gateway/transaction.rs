//! A write on its connection: it runs once, and is then committed or rolled back by its rule.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;

use super::cache::Invalidation;
use crate::error::{Error, Kind, Result};
use crate::query::{Clearance, Write};
use crate::rows::Sink;
use crate::runtime::lock;
use crate::source::{Connection, Job, Rollback};

const UNKNOWN: &str = "\nThe outcome of the write is unknown: check before sending it again.";
const NOT_COMMITTED: &str = "\nThe write was not committed.";
const PARTLY_KEPT: &str = "The rollback could not undo its changes to a table without transactions, such as a \
                           MyISAM one. They stay: check the data before sending it again.";

/// The job that runs one write.
pub struct Transaction {
    write: Write,
    rule: CommitRule,
    sink: Sink,
    progress: Progress,
    ending: Ending,
    _invalidation: Invalidation,
}

/// The caller's end of a [`Transaction`]. Dropping it, as a cancellation does, forbids whatever step has not begun.
pub struct Waiter {
    progress: Progress,
    waits_for_commit: bool,
}

/// When a write is rolled back although it succeeded. By default it never is.
#[derive(Clone, Copy, Default)]
pub struct CommitRule {
    pub max_rows: Option<u64>,
    /// Whether the write may run although `max_rows` cannot be held for its cascades and triggers.
    pub allow_cascades: bool,
    pub is_dry_run: bool,
}

/// How a write ended that the engine accepted.
#[derive(Clone, Copy, Default)]
pub struct Ending {
    pub affected: u64,
    pub indirect: u64,
    /// `None` after a commit.
    rollback: Option<Rollback>,
}

impl Transaction {
    pub fn new(
        write: Write,
        rule: CommitRule,
        sink: Sink,
        invalidation: Invalidation,
    ) -> (Self, Waiter) {
        let progress = Progress::default();
        let waiter = Waiter {
            progress: progress.clone(),
            waits_for_commit: write.waits_for_commit(),
        };
        let transaction = Self {
            write,
            rule,
            sink,
            progress,
            ending: Ending::default(),
            _invalidation: invalidation,
        };
        (transaction, waiter)
    }

    pub fn finish(self) -> (Sink, Ending) {
        (self.sink, self.ending)
    }
}

impl Waiter {
    /// Forbids any further step, and says in a line of its own what became of the write.
    pub fn give_up(self) -> &'static str {
        match self.progress.move_to(Stage::Abandoned) {
            Stage::Committing => UNKNOWN,
            Stage::Running if !self.waits_for_commit => UNKNOWN,
            Stage::Unsent | Stage::Running | Stage::Abandoned => NOT_COMMITTED,
        }
    }
}

impl Ending {
    pub fn total(self) -> u64 {
        self.affected.saturating_add(self.indirect)
    }
}

impl CommitRule {
    fn allows_commit(self, affected: u64) -> bool {
        !self.is_dry_run && self.max_rows.is_none_or(|max_rows| affected <= max_rows)
    }

    /// Fails unless the write ended as its caller asked.
    pub fn judge(self, ending: Ending) -> Result<()> {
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

/// How far a write has come.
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

impl Progress {
    /// Moves on unless the write is abandoned, and gives the stage before.
    fn move_to(&self, next: Stage) -> Stage {
        let mut stage = lock(&self.0);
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

impl Drop for Waiter {
    fn drop(&mut self) {
        self.progress.move_to(Stage::Abandoned);
    }
}

#[async_trait(?Send)]
impl Job for Transaction {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        if self.rule.is_dry_run {
            connection.check_undoable(&self.write, deadline).await?;
        }
        let is_counted = self.rule.max_rows.is_some();
        if is_counted
            && !self.rule.allow_cascades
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
            Err(error) => {
                let mut error = Clearance::restore_error(self.write.clearance(), error);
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
            // The statement has been sent, so the pool must not take a failure here as permission to try again.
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
        if self.rule.allows_commit(self.ending.total()) {
            self.progress.begin(Stage::Committing, deadline)?;
            connection.commit().await?;
        } else {
            self.ending.rollback = Some(connection.roll_back().await?);
        }
        Ok(())
    }
}
