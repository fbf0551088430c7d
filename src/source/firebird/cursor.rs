//! Runs the session's prepared statement, and reads its rows.

use std::ops::ControlFlow;

use super::describe::{Description, Type};
use super::message::{self, Argument};
use super::session::{DRAIN_TIME, Session};
use super::values::Datum;
use super::wire::STOP_TIME;
use super::{blob, op};
use crate::error::{Error, Result};

const BATCH_ROWS: usize = 200;
/// Rows with BLOBs are held until their batch has ended, since only then can the server be asked for a BLOB.
const HELD_BYTES: usize = 512 << 10;
/// What a held value takes besides its text.
const DATUM_BYTES: usize = 64;
const END_OF_CURSOR: u32 = 100;

pub type EachRow<'a> = &'a mut dyn FnMut(&[Datum]) -> ControlFlow<()>;

/// How much of a result is wanted.
#[derive(Clone, Copy)]
pub struct Appetite {
    pub rows: usize,
    pub row_bytes: usize,
    pub blob_bytes: usize,
    /// Whether the statement runs to its end even when no more rows are wanted.
    pub must_finish: bool,
}

struct Reader<'a> {
    description: &'a Description,
    appetite: Appetite,
    visit: EachRow<'a>,
    /// Set once no more rows are wanted, to what the caller is told.
    outcome: Option<Result<()>>,
}

impl Appetite {
    /// For rowgate's own queries, whose rows are short and have no BLOBs.
    pub const ALL: Self = Self {
        rows: usize::MAX,
        row_bytes: usize::MAX,
        blob_bytes: 0,
        must_finish: false,
    };
}

pub fn run(
    session: &mut Session,
    description: &Description,
    arguments: Vec<Argument>,
    appetite: Appetite,
    visit: EachRow<'_>,
) -> Result<()> {
    let layout = message::row_layout(&description.columns)?;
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
    message::put_arguments(session.request(&head)?, &arguments);

    let mut reader = Reader {
        description,
        appetite,
        visit,
        outcome: None,
    };
    if gives_one_row {
        session.wire.put_bytes(&layout).put(&[0]);
        reader.read_only_row(session)?;
    } else {
        session.response()?;
        if description.has_cursor() {
            reader.read_cursor(session, &layout)?;
        }
    }
    // The limits on unwanted rows must not reach the call's next statement.
    session.set_limits(None, None);
    reader.outcome.unwrap_or(Ok(()))
}

/// The first row of one of rowgate's own queries. It is empty if there is none.
pub fn first_row(session: &mut Session, sql: &str) -> Result<Vec<Datum>> {
    let description = session.prepare(sql)?;
    let mut first = Vec::new();
    run(
        session,
        &description,
        Vec::new(),
        Appetite::ALL,
        &mut |row| {
            first = row.to_vec();
            ControlFlow::Break(())
        },
    )?;
    Ok(first)
}

pub fn too_long(appetite: Appetite) -> Error {
    let remedy = "select fewer columns, or part of a long value with SUBSTRING";
    Error::engine(format!(
        "a row is longer than max_row_bytes ({}); {remedy}",
        appetite.row_bytes
    ))
}

impl Reader<'_> {
    fn read_only_row(&mut self, session: &mut Session) -> Result<()> {
        let mut operation = session.next_operation()?;
        let mut only = None;
        if operation == op::SQL_RESPONSE {
            if session.wire.number()? > 0 {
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
        let types = || {
            self.description
                .columns
                .iter()
                .map(|column| column.data_type)
        };
        let has_blobs = types().any(|data_type| matches!(data_type, Type::Blob { .. }));
        let mut batch_rows = if self.appetite.must_finish {
            BATCH_ROWS
        } else {
            self.appetite.rows
        };
        if has_blobs {
            let width = |data_type| {
                if let Type::Text { bytes, .. } = data_type {
                    bytes.into()
                } else {
                    0
                }
            };
            batch_rows = batch_rows
                .min(HELD_BYTES / types().map(|it| DATUM_BYTES + width(it)).sum::<usize>());
        }
        let batch_rows = batch_rows.clamp(1, BATCH_ROWS);

        session.has_unread_rows = true;
        while session.has_unread_rows && !self.is_stopping() {
            let statement = session.statement()?;
            session
                .request(&[op::FETCH, statement])?
                .put_bytes(layout)
                .put(&[0, batch_rows as u32]);
            let mut held = Vec::new();
            let batch = self.read_batch(session, batch_rows, has_blobs.then_some(&mut held));
            // Once the answer is complete, it does not matter what became of the rows after it.
            if batch.is_err() && !self.is_stopping() {
                return batch;
            }
            held.into_iter().for_each(|row| self.deliver(session, row));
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
                return Err(session.wire.unexpected(operation));
            }
            session.has_unread_rows = session.wire.number()? != END_OF_CURSOR;
            if session.wire.number()? == 0 {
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
            self.appetite.row_bytes,
        )
    }

    fn deliver(&mut self, session: &mut Session, row: Option<Vec<Datum>>) {
        if self.outcome.is_some() {
            return;
        }
        let row = row.ok_or_else(|| too_long(self.appetite));
        self.outcome = match row.and_then(|row| blob::load_all(session, row, self.appetite)) {
            Ok(row) => (self.visit)(&row).is_break().then_some(Ok(())),
            Err(error) => Some(Err(error)),
        };
        if self.is_stopping() {
            session.set_limits(Some(DRAIN_TIME), Some(STOP_TIME));
        }
    }

    fn is_stopping(&self) -> bool {
        self.outcome
            .as_ref()
            .is_some_and(|outcome| outcome.is_err() || !self.appetite.must_finish)
    }
}
