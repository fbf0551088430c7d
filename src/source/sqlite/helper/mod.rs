//! The helper process, in which SQLite runs for one connection.
//!
//! One thread serves calls. The other, the watcher, does what must not wait for SQLite to end a long step: it gives
//! way to a writer, lets go of the file after the last call, and ends the process once nobody waits for it.
//!
//! A helper has one database, so its limits, its [`view`] of the file and its pipe to the [`parent`] are statics,
//! where SQLite's callbacks find them.

mod advice;
// On other systems `malloc` may align to 8 bytes only, or does not tell a block's size.
#[cfg(all(
    target_os = "linux",
    any(target_env = "musl", target_pointer_width = "64")
))]
mod allocator;
mod analysis;
mod attempts;
mod authorizer;
mod bind;
mod catalog;
mod cells;
mod cleared;
mod database;
mod deadline;
mod definitions;
mod encoding;
mod errors;
mod functions;
mod heap;
mod inspect;
mod paging;
mod parent;
mod read;
mod rough_rows;
#[cfg(test)]
mod rules_tests;
mod spill;
mod survey;
#[cfg(test)]
mod tests;
mod ties;
mod vfs;
mod view;
mod wording;
mod write;

use std::sync::Mutex;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{panic, process};

use self::database::{Database, Schema};
use self::write::OpenWrite;
use super::message::{self, Call, Outcome, Work};
use crate::error::Result;
use crate::os;
use crate::runtime::lock;

/// Twice what SQLite's deepest expression needs. A statement that needs more ends this process alone.
const STACK_BYTES: usize = 2 << 20;
const WATCH_PERIOD: Duration = Duration::from_millis(40);
/// Calls that come in a row keep the file open.
const REST_AFTER: Duration = Duration::from_millis(120);

/// The serving thread holds this lock for the length of a call.
static STATE: Mutex<State> = Mutex::new(State {
    database: None,
    write: None,
    last_call: None,
});

/// What the helper keeps from one call to the next.
struct State {
    database: Option<Database>,
    write: Option<OpenWrite>,
    /// When the last call ended. `None` once the helper is at rest.
    last_call: Option<Instant>,
}

/// The helper's `main`.
pub fn run() -> ! {
    os::become_helper(c"rowgate-sqlite");
    let parent_id = os::parent_id();
    let watcher = thread::current();
    let server = thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || {
            let outcome = panic::catch_unwind(|| serve(&watcher));
            let has_succeeded = matches!(outcome, Ok(Ok(())));
            process::exit(if has_succeeded { 0 } else { 1 });
        });
    if server.is_ok() {
        watch(parent_id);
    }
    process::exit(1)
}

fn serve(watcher: &Thread) -> std::io::Result<()> {
    #[cfg(all(
        target_os = "linux",
        any(target_env = "musl", target_pointer_width = "64")
    ))]
    allocator::install();
    heap::prepare();
    vfs::register();
    while let Some(bytes) = parent::next_call()? {
        let call: Call<'_> = message::parse(&bytes)?;
        let mut state = lock(&STATE);
        watcher.unpark();
        deadline::set(call.time_left);
        encoding::set(&call.settings.encoding);
        spill::begin_call(call.settings.temp_folder.as_deref());
        let outcome = state.answer(&call);
        let database = state.database.as_ref();
        parent::finish(outcome, database.map_or(0, Database::kept_schema_bytes));
        heap::give_back();
        state.last_call = Some(Instant::now());
    }
    // Closing an open write rolls it back.
    lock(&STATE).write = None;
    Ok(())
}

/// The watcher's loop. Returns when the process should end.
fn watch(parent_id: Option<u32>) {
    while os::parent_id() == parent_id {
        thread::sleep(WATCH_PERIOD);
        let Ok(mut state) = STATE.try_lock() else {
            if deadline::is_long_past() {
                return;
            }
            view::check();
            continue;
        };
        if state.rest_if_due() {
            drop(state);
            thread::park();
        }
    }
}

impl State {
    fn answer(&mut self, call: &Call<'_>) -> Result<Outcome> {
        let settings = &call.settings;
        let mut outcome = Outcome::default();
        let schema = match call.work {
            Work::Survey => Schema::Unparsed,
            _ => Schema::Parsed,
        };
        let mut attempt =
            |read: attempts::Read<'_>| attempts::run(&mut self.database, settings, schema, read);
        match &call.work {
            Work::Read(query) => attempt(&mut |database| {
                parent::start_again();
                read::run(database, query, settings)
            })?,
            Work::Relations(scan) => {
                let mut listing = catalog::Listing::default();
                attempt(&mut |database| {
                    heap::without_caching(|| listing.send(database, scan, settings))
                })?;
            }
            Work::Survey => attempt(&mut |database| {
                outcome.survey = heap::without_caching(|| survey::take(&database.db))
                    .map_err(|error| errors::explain_call(&error, None, settings.max_row_bytes))?;
                Ok(())
            })?,
            Work::Inspect { may_spill } => attempt(&mut |database| {
                outcome.health = inspect::check_health(database, *may_spill);
                Ok(())
            })?,
            Work::Write(request) => {
                let write = OpenWrite::begin(&mut self.database, settings)?;
                outcome.rows_affected = write.run(request, settings)?;
                outcome.indirect_rows = write.all_changes().saturating_sub(outcome.rows_affected);
                self.write = Some(write);
            }
            Work::Commit => write::commit(self.write.take(), settings)?,
            Work::RollBack => self.write = None,
            Work::Recover => write::recover(settings),
        }
        Ok(outcome)
    }

    /// Lets go of what must not be held between calls, and says whether there is nothing more to watch.
    fn rest_if_due(&mut self) -> bool {
        if self.write.is_some() {
            // rowgate has stalled before the commit, and the file's other writers are waiting.
            if !deadline::is_long_past() {
                return false;
            }
            self.write = None;
        }
        if self
            .last_call
            .is_some_and(|ended| ended.elapsed() < REST_AFTER)
        {
            return false;
        }
        self.last_call = None;
        if let Some(database) = &self.database
            && !database.is_worth_keeping()
        {
            self.database = None;
            heap::give_back();
        }
        true
    }
}
