//! Runs a read until one attempt has seen a single state of the file from start to end.

use std::path::Path;
use std::thread;
use std::time::Duration;

use super::database::{Database, Schema};
use super::view::{self, Access, Lost, ViewError};
use super::{deadline, errors};
use crate::error::{Error, Kind, Result};
use crate::source::sqlite::message::Settings;

const MOST_ATTEMPTS: u32 = 10;
/// Each copy writes the whole file to the temporary folder.
const MOST_COPIES: u32 = 3;
/// A commit that slips by, or a writer that closes, may be a single event. Only if it repeats is a copy worth its cost.
const MISSES_BEFORE_A_COPY: u32 = 2;
/// How often to look again at a file that is missing, empty or damaged, before that is reported. The pauses come to 0.3
/// s at least.
const MOST_LOOKS: u32 = 3;
/// The writer closes the old file, and sets up the new one. A query that met no more was too slow by itself.
const CHANGES_OF_A_ROTATION: u32 = 2;
/// Lets a rotation or a copy over the file finish. It grows with each attempt.
const PAUSE_AFTER_A_CHANGE: Duration = Duration::from_millis(50);

/// One attempt at a read. It must take back what an earlier attempt has sent, or go on after it.
pub type Read<'a> = &'a mut dyn FnMut(&Database) -> Result<()>;

/// Runs `read` until an attempt counts. `slot` holds the database that the last call left open, if any.
pub fn run(
    slot: &mut Option<Database>,
    settings: &Settings,
    schema: Schema,
    read: Read<'_>,
) -> Result<()> {
    let mut last_loss = None;
    let mut copies = 0;
    let mut looks = 0;
    let mut changes = 0;
    let mut remark = String::new();
    for attempt in 1..=MOST_ATTEMPTS {
        let wants_copy = match last_loss {
            Some(Lost::Outrun) => true,
            Some(Lost::MissedCommit | Lost::Checkpointed) => attempt > MISSES_BEFORE_A_COPY,
            Some(Lost::Changed) | None => false,
        };
        let access = if wants_copy && copies < MOST_COPIES {
            copies += 1;
            Access::Copy
        } else {
            Access::InPlace
        };
        let lost = match try_once(slot, settings, access, schema, read) {
            Ok(()) => return Ok(()),
            Err(ViewError::Lost(lost)) => {
                changes += u32::from(is_part_of_rotation(lost));
                lost
            }
            Err(ViewError::NoRoom(error)) => {
                // The writer may yet pause for long enough.
                copies = MOST_COPIES;
                remark = format!("\nA copy of the file could not be made: {}", error.message);
                continue;
            }
            Err(ViewError::Unready(_)) if looks < MOST_LOOKS && deadline::allows_waiting() => {
                looks += 1;
                Lost::Changed
            }
            Err(ViewError::Failed(error)) if error.kind == Kind::Timeout => {
                let loss = last_loss
                    .filter(|loss| !is_part_of_rotation(*loss) || changes > CHANGES_OF_A_ROTATION);
                let loss = loss.or(view::has_given_way().then_some(Lost::Outrun));
                if loss.is_none() {
                    return Err(error);
                }
                let remark = "\nIt ran until query_timeout.";
                return Err(explain_giving_up(loss, settings, remark));
            }
            Err(ViewError::Failed(error) | ViewError::Unready(error)) => return Err(error),
        };
        last_loss = Some(lost);
        *slot = None;
        if !deadline::allows_waiting() {
            if is_part_of_rotation(lost) && changes <= CHANGES_OF_A_ROTATION {
                return Err(errors::timed_out());
            }
            break;
        }
        if lost == Lost::Changed {
            thread::sleep(PAUSE_AFTER_A_CHANGE * attempt);
        }
    }
    Err(explain_giving_up(last_loss, settings, &remark))
}

fn try_once(
    slot: &mut Option<Database>,
    settings: &Settings,
    access: Access,
    schema: Schema,
    read: Read<'_>,
) -> Result<(), ViewError> {
    // Dropping a database that is out of date closes its view, which must come before the next one opens.
    let kept = slot.take().filter(|database| database.resume());
    let is_parsed = kept.is_some() || schema == Schema::Parsed;
    let database = match kept {
        Some(database) => database,
        None => Database::open(settings, access, schema)?,
    };
    let outcome = read(&database);
    let lacks_table = outcome
        .as_ref()
        .is_err_and(|error| error.unknown_table.is_some() || error.is_outdated);
    // A writer that has just rotated its file has yet to make the tables.
    let is_new = lacks_table && database.has_no_tables();
    // Whatever SQLite made of a file that changed under it does not count, and neither does an error.
    view::finish()?;
    if access == Access::InPlace && is_parsed {
        *slot = Some(database);
    }
    match outcome {
        Ok(()) => Ok(()),
        Err(error) if is_new => Err(ViewError::Unready(error)),
        Err(error) => Err(ViewError::Failed(error)),
    }
}

fn is_part_of_rotation(loss: Lost) -> bool {
    matches!(loss, Lost::Changed | Lost::Checkpointed)
}

fn explain_giving_up(loss: Option<Lost>, settings: &Settings, remark: &str) -> Error {
    let file = Path::new(settings.file.as_deref().unwrap_or_default());
    let advice = match loss {
        Some(Lost::Outrun | Lost::MissedCommit) => format!(
            "the query kept giving way to a program that writes to the file, and could not finish. Narrow the query, \
             or switch the file to WAL mode, where readers and writers do not wait for each other: {}",
            errors::wal_switch_command(file)
        ),
        Some(Lost::Checkpointed) => "the query kept giving way to a program that opens, writes and closes the file, \
                                     and could not finish. Narrow the query, or have that program keep the file open"
            .to_owned(),
        Some(Lost::Changed) | None => "the file kept being replaced or overwritten while it was read; try again".to_owned(),
    };
    Error::engine(advice + remark)
}
