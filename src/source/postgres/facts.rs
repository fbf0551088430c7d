//! What a server says of itself and of the account, asked once for each connection.

use super::wire::{Fault, Record, Wire};
use crate::error::Error;
use crate::source::product;

/// What decides how a transaction is opened, and which catalog columns exist.
#[derive(Default)]
pub struct Facts {
    /// `server_version_num`, such as 150004.
    pub version: u32,
    pub is_standby: bool,
    pub is_read_only: bool,
    /// The account's own limits in milliseconds, or 0. Ours never loosen them.
    pub statement_timeout: u64,
    pub lock_timeout: u64,
    /// Whether the server counts the rows that a transaction changes.
    pub tracks_counts: bool,
    pub has_temp_file_limit: bool,
    pub may_limit_temp_files: bool,
    /// Whether a backend can notice in mid-query that its client has left.
    pub can_check_client: bool,
    /// The process that served the first query. Behind a pooler it is not the one in the cancel key.
    pub backend: i32,
}

impl Facts {
    /// `major` is the first number of the server's version.
    pub fn query(major: u32) -> String {
        let may_limit_temp_files = match major {
            15.. => "has_parameter_privilege('temp_file_limit', 'SET')",
            _ => "current_setting('is_superuser')::bool",
        };
        format!(
            "SELECT current_setting('server_version_num'), pg_is_in_recovery(),
               current_setting('default_transaction_read_only')::bool,
               (extract(epoch FROM current_setting('statement_timeout')::interval) * 1000)::bigint,
               (extract(epoch FROM current_setting('lock_timeout')::interval) * 1000)::bigint,
               current_setting('track_counts')::bool, current_setting('temp_file_limit') <> '-1',
               {may_limit_temp_files}, {major} >= 14 AND version() LIKE '%linux%', pg_backend_pid()"
        )
    }

    /// The SQL that keeps a transaction from compiling its queries. One of a large catalog looks costly enough for
    /// that, which takes longer than running it.
    pub fn turn_jit_off(&self) -> &'static str {
        if self.version >= 110_000 {
            "SET LOCAL jit=off;"
        } else {
            ""
        }
    }

    /// Reads the row of [`Facts::query`].
    pub fn new(row: &Record) -> Self {
        let [
            version,
            is_standby,
            is_read_only_by_default,
            statement_timeout,
            lock_timeout,
            tracks_counts,
            has_temp_file_limit,
            may_limit_temp_files,
            can_check_client,
            backend,
        ] = row.columns();
        Self {
            version: version.text().parse().unwrap_or_default(),
            is_standby: is_standby.flag(),
            is_read_only: is_standby.flag() || is_read_only_by_default.flag(),
            statement_timeout: statement_timeout.number(),
            lock_timeout: lock_timeout.number(),
            tracks_counts: tracks_counts.flag(),
            has_temp_file_limit: has_temp_file_limit.flag(),
            may_limit_temp_files: may_limit_temp_files.flag(),
            can_check_client: can_check_client.flag(),
            backend: backend.text().parse().unwrap_or_default(),
        }
    }
}

/// Gives the error for a server that is too old, on which even [`Facts::query`] may fail.
pub async fn find_too_old(wire: &mut Wire) -> Result<Option<Error>, Fault> {
    // From 10 on, the first number tells, which saves a round trip.
    if wire.major_version >= 10 {
        return Ok(None);
    }
    wire.queue_query("SHOW server_version")?;
    wire.send().await?;
    let row = wire.last_record().await?;
    let [version] = row.columns();
    Ok(product::POSTGRESQL.check_version(version.text()).err())
}
