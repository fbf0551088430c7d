//! What `rowgate check` says of a database.

use super::database::Database;
use super::{errors, spill};
use crate::source::Health;

/// From here on, a second connection costs enough memory to mention.
const COSTLY_SCHEMA: usize = 4 << 20;

pub fn check_health(database: &Database, may_spill: bool) -> Health {
    let mut warnings = Vec::new();
    let storage = match &database.path {
        None => "in memory",
        Some(_) if database.is_wal() => "journal mode wal",
        Some(path) => {
            warnings.push(format!(
                "the file is not in WAL mode, so a program that writes to it needs a busy timeout, and long queries \
                 may fail while it writes; if one does, run once: {}",
                errors::wal_switch_command(path)
            ));
            "journal mode delete"
        }
    };
    if database.schema_bytes > COSTLY_SCHEMA {
        warnings.push(format!(
            "each open connection holds about {} MiB of parsed schema; if memory is short, keep max_connections at 1 \
             for this source",
            database.schema_bytes >> 20
        ));
    }
    if may_spill
        && database.path.is_some()
        && let Err(reason) = spill::create_on_disk()
    {
        warnings.push(format!("large sorts will fail, since {reason}"));
    }
    Health {
        summary: format!("SQLite {}, {storage}", rusqlite::version()),
        warnings,
    }
}
