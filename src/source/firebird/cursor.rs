//! Runs the session's prepared statement, and reads its rows.

use std::ops::ControlFlow;

use super::describe::{Column, Description, Type};
use super::limits::FetchLimits;
use super::message::{self, Argument};
use super::session::{DRAIN_TIME, Session, WaitLimits};
use super::values::Datum;
use super::wire::STOP_TIME;
use super::{blob, op};
use crate::error::Result;

const BATCH_ROWS: usize = 200;
/// Rows with BLOBs are held until their batch has ended, since only then can the server be asked for a BLOB.
const HELD_BYTES: usize = 512 << 10;
/// What a held value takes besides its text.
const DATUM_BYTES: usize = 64;
const END_OF_CURSOR: u32 = 100;

/// Takes each row of a result, and says whether it wants another.
pub type EachRow<'a> = &'a mut dyn FnMut(&[Datum]) -> ControlFlow<()>;

/// Reads one statement's rows, and hands them to `visit` until it wants no more.
struct Reader<'a> {
    description: &'a Description,
    limits: FetchLimits,
    visit: EachRow<'a>,
    /// Set once no more rows are wanted, to what the caller is told.
    outcome: Option<Result<()>>,
}

/// Runs the prepared statement with `arguments`, and gives `visit` its rows.
pub fn run(
    session: &mut Session,
    description: &Description,
    arguments: Vec<Argument>,
    limits: FetchLimits,
    visit: EachRow<'_>,
) -> Result<()> {
    let layout = message::build_row_layout(&description.columns)?;
    let arguments = arguments
        .into_iter()
        .map(|argument| blob::store_if_long(session, argument));
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    let gives_one_row = !description.has_cursor() && !description.columns.is_empty();
    let operation = if gives_one_row {
        op::EXECUTE2
    } else {
        op::EXECUTE
    };
    let head = [operation, session.statement()?, session.transaction()?];
    message::put_arguments(session.start_request(&head)?, &arguments);

    let mut reader = Reader {
        description,
        limits,
        visit,
        outcome: None,
    };
    if gives_one_row {
        session.wire.put_bytes(&layout).put(&[0]);
        reader.read_only_row(session)?;
    } else {
        session.read_response()?;
        if description.has_cursor() {
            reader.read_cursor(session, &layout)?;
        }
    }
    // The limits on unwanted rows must not reach the call's next statement.
    session.set_waits(WaitLimits::NONE);
    reader.outcome.unwrap_or(Ok(()))
}

/// Runs one of rowgate's own queries.
pub fn run_own(
    session: &mut Session,
    sql: &str,
    arguments: Vec<Argument>,
    visit: EachRow<'_>,
) -> Result<()> {
    let description = session.prepare(sql)?;
    run(session, &description, arguments, FetchLimits::NONE, visit)
}

/// The first row of one of rowgate's own queries. It is empty if there is none.
pub fn fetch_first_row(session: &mut Session, sql: &str) -> Result<Vec<Datum>> {
    let mut first = Vec::new();
    run_own(session, sql, Vec::new(), &mut |row| {
        first = row.to_vec();
        ControlFlow::Break(())
    })?;
    Ok(first)
}

/// The most memory that a row takes while it is held, before its BLOBs are loaded.
fn held_row_bytes(columns: &[Column]) -> usize {
    let text_bytes = |column: &Column| match column.data_type {
        Type::Text { bytes, .. } => usize::from(bytes),
        _ => 0,
    };
    columns
        .iter()
        .map(|column| DATUM_BYTES + text_bytes(column))
        .sum()
}

impl Reader<'_> {
    fn read_only_row(&mut self, session: &mut Session) -> Result<()> {
        let mut operation = session.next_operation()?;
        let mut only = None;
        if operation == op::SQL_RESPONSE {
            if session.wire.read_number()? > 0 {
                only = Some(self.read_row(session)?);
            }
            operation = session.next_operation()?;
        }
        session.finish_response(operation)?;
        if let Some(row) = only {
            self.deliver(session, row);
        }
        Ok(())
    }

    fn read_cursor(&mut self, session: &mut Session, layout: &[u8]) -> Result<()> {
        let columns = &self.description.columns;
        let is_blob = |column: &Column| matches!(column.data_type, Type::Blob(_));
        let has_blobs = columns.iter().any(is_blob);
        let mut batch_rows = if self.limits.must_finish {
            BATCH_ROWS
        } else {
            self.limits.rows
        };
        if has_blobs {
            batch_rows = batch_rows.min(HELD_BYTES / held_row_bytes(columns));
        }
        let batch_rows = batch_rows.clamp(1, BATCH_ROWS);

        session.has_unread_rows = true;
        while session.has_unread_rows && !self.is_stopping() {
            let statement = session.statement()?;
            session
                .start_request(&[op::FETCH, statement])?
                .put_bytes(layout)
                .put(&[0, batch_rows as u32]);
            let mut held = Vec::new();
            let batch = self.read_batch(session, batch_rows, has_blobs.then_some(&mut held));
            // Once the answer is complete, it does not matter what became of the rows after it.
            if batch.is_err() && !self.is_stopping() {
                return batch;
            }
            for row in held {
                self.deliver(session, row);
            }
        }
        Ok(())
    }

    /// Delivers each row as it arrives, unless there is a list to hold them in.
    fn read_batch(
        &mut self,
        session: &mut Session,
        batch_rows: usize,
        mut held: Option<&mut Vec<Option<Vec<Datum>>>>,
    ) -> Result<()> {
        for _ in 0..=batch_rows {
            let operation = session.next_operation()?;
            if operation != op::FETCH_RESPONSE {
                session.finish_response(operation)?;
                return Err(session.wire.fail_unexpected(operation));
            }
            session.has_unread_rows = session.wire.read_number()? != END_OF_CURSOR;
            let rows_in_packet = session.wire.read_number()?;
            if rows_in_packet == 0 {
                return Ok(());
            }
            let row = self.read_row(session)?;
            match &mut held {
                Some(held) => held.push(row),
                None => self.deliver(session, row),
            }
        }
        Err(session
            .wire
            .fail("the server sent more rows than were asked for"))
    }

    fn read_row(&self, session: &mut Session) -> Result<Option<Vec<Datum>>> {
        let encoding = session.encoding();
        message::read_row(
            &mut session.wire,
            &self.description.columns,
            encoding,
            self.limits.row_bytes,
        )
    }

    fn deliver(&mut self, session: &mut Session, row: Option<Vec<Datum>>) {
        if self.outcome.is_some() {
            return;
        }
        let row = row.ok_or_else(|| self.limits.row_too_long());
        self.outcome = match row.and_then(|row| blob::load_all(session, row, self.limits)) {
            Ok(row) => (self.visit)(&row).is_break().then_some(Ok(())),
            Err(error) => Some(Err(error)),
        };
        if self.is_stopping() {
            session.set_waits(WaitLimits {
                cancel_after: Some(DRAIN_TIME),
                give_up_after: Some(STOP_TIME),
            });
        }
    }

    fn is_stopping(&self) -> bool {
        self.outcome
            .as_ref()
            .is_some_and(|outcome| outcome.is_err() || !self.limits.must_finish)
    }
}
