//! SQLite: a file opened read-only, or the built-in demo database.
//!
//! The engine runs in a [`helper`] process, one for each connection. No limit of SQLite's bounds how deep it recurses
//! or how long one step takes, so only a process can always be stopped, and can crash without ending the others.
//! This side sends it calls, pushes its rows into the sink, and shares out the [`temp_space`].

mod helper;
mod message;
mod process;
pub mod settings;
mod temp_space;

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::time::Instant;

use async_trait::async_trait;
pub use helper::run as run_helper;
pub use process::HELPER_COMMAND;
use smol::future;

use self::message::{Call, Field, Outcome, Query, Reply, Settings, Work, WriteRequest};
use self::process::Helper;
use self::temp_space::Claim;
use super::driver::{Connection, Driver, Health, Interrupt, Rollback, Target, Visit};
use super::schema::{Relation, Scan, Survey};
use crate::config::TempConfig;
use crate::encoding::Encoding;
use crate::engine;
use crate::error::{Error, Result};
use crate::query::{Clearance, Statement, Value, Write};
use crate::rows::{Cell, Row, Sink};

pub static DRIVER: Driver = Driver {
    engine: &engine::SQLITE,
    blocks: false,
    check_dsn: |credentials, source| settings::Settings::new(credentials, source).map(drop),
    connect: |target| {
        Box::pin(async { Ok(Box::new(Sqlite::connect(target)?) as Box<dyn Connection>) })
    },
};

/// The resident memory of a helper that has no database open.
const IDLE_HELPER_BYTES: usize = 3 << 20;

/// A connection as the pool sees it. The helper holds SQLite's own.
struct Sqlite {
    /// `None` before the first call, and after a helper has ended.
    helper: Option<Helper>,
    interrupt: Interrupt,
    settings: Settings,
    /// Whether the DSN rules out writes.
    is_read_only: bool,
    temp: TempConfig,
    /// The deadline of the last call. A commit has none of its own.
    deadline: Instant,
    kept_schema_bytes: usize,
    encoding: Encoding,
    /// The rows that the last write's triggers and cascades changed.
    indirect_rows: u64,
}

/// Where a call's answer goes.
enum Receiver<'a, 'visit> {
    Rows(&'a mut Sink, Encoding),
    Relations(&'a mut (dyn FnMut(Relation) -> ControlFlow<()> + 'visit)),
    Nowhere,
}

impl Sqlite {
    /// Opens nothing: the helper looks at the path at each call.
    fn connect(target: &Target<'_>) -> Result<Self> {
        let config = target.config;
        let dsn = target.credentials.dsn.reveal().trim();
        let is_demo = dsn.eq_ignore_ascii_case("demo:");
        let encoding = config.encoding.unwrap_or(Encoding::UTF_8);
        let mut file = None;
        let mut is_read_only = false;
        if !is_demo {
            let named = settings::Settings::new(target.credentials, config)?;
            named.refuse_mistaken_slashes()?;
            is_read_only = named.is_read_only;
            file = Some(named.file.into());
        }
        let settings = Settings {
            file,
            temp_folder: config.temp.folder.clone().map(Into::into),
            encoding: encoding.name().to_owned(),
            max_row_bytes: config.limits.max_row_bytes,
            max_schema_bytes: config.limits.max_schema_bytes,
        };
        Ok(Self {
            helper: None,
            interrupt: target.interrupt.clone(),
            settings,
            is_read_only,
            temp: config.temp.clone(),
            deadline: target.deadline,
            kept_schema_bytes: 0,
            encoding,
            indirect_rows: 0,
        })
    }

    /// Runs work that cannot start again once its answer has begun, so that being displaced fails it.
    async fn call(&mut self, work: Work<'_>, receiver: Receiver<'_, '_>) -> Result<Outcome> {
        self.call_unless_displaced(work, receiver)
            .await
            .unwrap_or_else(|| {
                Err(Error::engine(
                    "other queries needed the temporary space, so this call was undone; try again",
                ))
            })
    }

    /// Gives `None` if the helper was ended so that other queries could have its temporary space.
    async fn call_unless_displaced(
        &mut self,
        work: Work<'_>,
        receiver: Receiver<'_, '_>,
    ) -> Option<Result<Outcome>> {
        let claim = match work {
            Work::Read(_) => Claim::restartable(),
            _ => Claim::one_shot(),
        };
        let exchanged = async { Some(self.exchange(work, receiver, &claim).await) };
        let displaced = async {
            claim.wait_until_displaced().await;
            None
        };
        match future::or(exchanged, displaced).await {
            Some(Ok(answer)) => Some(answer),
            Some(Err(_broken_pipe)) => Some(Err(self.helper.take()?.end().await)),
            None => {
                self.helper.take()?.end().await;
                None
            }
        }
    }

    /// Sends one call, starting a helper if need be, and handles its replies up to the last.
    ///
    /// The outer error means that the helper is no longer there to talk to.
    async fn exchange(
        &mut self,
        work: Work<'_>,
        mut receiver: Receiver<'_, '_>,
        claim: &Claim,
    ) -> std::io::Result<Result<Outcome>> {
        let helper = match self.helper.take().filter(Helper::is_running) {
            Some(helper) => helper,
            None => match Helper::start(&self.interrupt) {
                Ok(helper) => helper,
                Err(error) => return Ok(Err(error)),
            },
        };
        let helper = self.helper.insert(helper);
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        if matches!(work, Work::Write(_)) {
            helper.recover_if_ended(&self.settings);
        }
        let call = Call {
            settings: self.settings.clone(),
            time_left,
            work,
        };
        helper.send(&call).await?;

        // `Break` once the receiver has had enough, or has turned the answer down.
        let mut flow = ControlFlow::Continue(());
        let mut refusal = None;
        loop {
            match helper.receive().await? {
                Reply::WantsMore => helper.send(&flow.is_continue()).await?,
                Reply::NeedsSpace(request) => {
                    let verdict = claim.grow(&request, &self.temp).await;
                    helper.send(&verdict).await?;
                }
                Reply::Done {
                    outcome,
                    kept_schema_bytes,
                } => {
                    self.kept_schema_bytes = kept_schema_bytes;
                    return Ok(refusal.map_or(outcome, Err));
                }
                Reply::StartsAgain => {
                    receiver.clear();
                    flow = ControlFlow::Continue(());
                    refusal = None;
                }
                part if flow.is_continue() => {
                    flow = receiver.take(part).unwrap_or_else(|error| {
                        refusal = Some(error);
                        ControlFlow::Break(())
                    });
                }
                _ => {}
            }
        }
    }
}

#[async_trait(?Send)]
impl Connection for Sqlite {
    async fn read(
        &mut self,
        statement: &Statement,
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        self.deadline = deadline;
        loop {
            let work = Work::Read(build_query(
                statement.text(),
                statement.values(),
                statement.clearance(),
                sink,
            ));
            let receiver = Receiver::Rows(sink, self.encoding);
            if let Some(outcome) = self.call_unless_displaced(work, receiver).await {
                return outcome.map(drop);
            }
            sink.clear();
            temp_space::wait_until_all_free().await;
        }
    }

    async fn write(&mut self, write: &Write, sink: &mut Sink, deadline: Instant) -> Result<u64> {
        if self.is_read_only {
            return Err(Error::refused(
                "the source's DSN opens the file read-only; its owner can remove that option to allow writes",
            ));
        }
        self.deadline = deadline;
        let work = Work::Write(WriteRequest {
            query: build_query(write.text(), write.values(), write.clearance(), sink),
            changes_schema: write.effects().changes_schema,
            is_bounded: write.is_bounded(),
        });
        let outcome = self.call(work, Receiver::Rows(sink, self.encoding)).await?;
        self.indirect_rows = outcome.indirect_rows;
        Ok(outcome.rows_affected)
    }

    async fn indirect_rows(&mut self, _deadline: Instant) -> Result<u64> {
        Ok(self.indirect_rows)
    }

    async fn commit(&mut self) -> Result<()> {
        self.call(Work::Commit, Receiver::Nowhere).await.map(drop)
    }

    async fn roll_back(&mut self) -> Result<Rollback> {
        if self.helper.is_some() {
            self.call(Work::RollBack, Receiver::Nowhere).await?;
        }
        Ok(Rollback::Whole)
    }

    async fn relations(
        &mut self,
        scan: &Scan,
        visit: Visit<'_, Relation>,
        deadline: Instant,
    ) -> Result<()> {
        self.deadline = deadline;
        self.call(Work::Relations(scan.clone()), Receiver::Relations(visit))
            .await
            .map(drop)
    }

    async fn survey(&mut self, deadline: Instant) -> Result<Survey> {
        self.deadline = deadline;
        Ok(self.call(Work::Survey, Receiver::Nowhere).await?.survey)
    }

    async fn inspect(&mut self, deadline: Instant) -> Result<Health> {
        self.deadline = deadline;
        let work = Work::Inspect {
            may_spill: self.temp.max_bytes > 0,
        };
        Ok(self.call(work, Receiver::Nowhere).await?.health)
    }

    async fn reset(&mut self) -> bool {
        // A write that its caller gave up before the commit is still open.
        let has_written = self.helper.as_ref().is_some_and(Helper::needs_recovery);
        if has_written && self.roll_back().await.is_err() {
            return false;
        }
        self.helper.iter().for_each(Helper::forget_recovery);
        true
    }

    fn idle_bytes(&self) -> usize {
        self.helper
            .as_ref()
            .map_or(0, |_| IDLE_HELPER_BYTES + self.kept_schema_bytes)
    }
}

impl Drop for Sqlite {
    /// Clears the interrupt. Its action holds the interrupt itself, so neither would be freed.
    fn drop(&mut self) {
        self.interrupt.clear();
    }
}

impl Receiver<'_, '_> {
    fn take(&mut self, part: Reply<'_>) -> Result<ControlFlow<()>> {
        Ok(match (self, part) {
            (Self::Rows(sink, _), Reply::Columns(names)) => {
                sink.set_columns(names)?;
                ControlFlow::Continue(())
            }
            (Self::Rows(sink, _), Reply::Warning(text)) => {
                sink.warn(text);
                ControlFlow::Continue(())
            }
            (Self::Rows(sink, encoding), Reply::Row(fields)) => sink.push(|row| {
                fields
                    .iter()
                    .for_each(|field| push_field(row, field, *encoding))
            }),
            (Self::Relations(visit), Reply::Relation(relation)) => visit(*relation),
            _ => ControlFlow::Continue(()),
        })
    }

    fn clear(&mut self) {
        if let Self::Rows(sink, _) = self {
            sink.clear();
        }
    }
}

fn build_query<'a>(
    sql: &'a str,
    values: &'a [Value],
    clearance: Option<&'a Clearance>,
    sink: &Sink,
) -> Query<'a> {
    Query {
        sql,
        values: values.into(),
        clearance: clearance.map(Cow::Borrowed),
        rows_wanted: sink.rows_wanted(),
        bytes_wanted: sink.bytes_wanted(),
    }
}

#[cfg_attr(size_first, optimize(speed))]
fn push_field(row: &mut Row<'_>, field: &Field<'_>, encoding: Encoding) {
    let (cell, value) = match field {
        Field::Null => return row.cell(Cell::Null),
        Field::Integer(integer) => return row.cell(Cell::Integer(*integer)),
        Field::Real(real) => return row.cell(Cell::Float64(*real)),
        Field::Text(text) => (Cell::Encoded(text.start, encoding), text),
        Field::Blob(blob) => (Cell::Binary(blob.start), blob),
    };
    if value.start.len() < value.size {
        row.head(cell, value.size, " bytes")
    } else {
        row.cell(cell)
    }
}
