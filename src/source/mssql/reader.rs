//! Follows the tokens of one answer as its packets arrive, from [MS-TDS]. It holds one packet and one row at a time.

use std::ops::Range;

use super::channel::Channel;
use super::columns::{Column, RowLimits};
use super::fault::{Fault, ServerError, malformed};
use super::packet::Fields;
use super::tds::done;
use super::tds::token::*;
use super::values::Datum;
use crate::encoding::Encoding;

/// The server's own limit for a SELECT. Here it covers the columns of its COMPUTE clauses too.
const MAX_COLUMNS: usize = 4096;
const NO_COLUMNS: usize = 0xffff;

/// The messages that cast doubt on an answer: an overflow, a division by zero or a domain error that gave NULL, a
/// statement that was cut off, NULLs that an aggregate passed over, and words that a full-text search ignored.
/// The others, such as those of PRINT, only report.
const DOUBTS: [u32; 6] = [3606, 3607, 3621, 3622, 8153, 9927];

/// The source's settings that bear on an answer.
#[derive(Clone, Copy)]
pub struct Rules {
    pub encoding: Option<Encoding>,
    pub max_row_bytes: usize,
}

/// Reads one answer from a channel.
pub struct Reader<'a> {
    pub channel: &'a mut Channel,
    rules: Rules,
    bytes_wanted: usize,
    pub columns: Vec<Column>,
    totals: Vec<Totals>,
    pub row: Row,
    first_error: Option<ServerError>,
    pub remarks: Remarks,
}

/// What a wire has to act on. The reader deals with the other tokens itself.
pub enum Token {
    /// A result set starts, with [`Reader::columns`].
    Columns,
    /// [`Reader::row`] has been filled.
    Row,
    /// The body of an ENVCHANGE, such as the start of a transaction.
    Change(Vec<u8>),
    End,
}

/// What an answer held besides its rows.
#[derive(Default)]
pub struct Remarks {
    /// The first message with each number in [`DOUBTS`].
    pub warnings: Vec<ServerError>,
    /// Whether rows of a COMPUTE clause were left out.
    pub had_totals: bool,
    /// The error that a probe met.
    pub rejection: Option<ServerError>,
}

/// The current row, whose buffers the next one reuses.
#[derive(Default)]
pub struct Row {
    bytes: Vec<u8>,
    /// One for each column. `None` is NULL.
    values: Vec<Option<Stored>>,
}

/// Where a value is in [`Row::bytes`].
struct Stored {
    range: Range<usize>,
    /// The value's size on the server, which is larger if it was read in part.
    size: usize,
}

/// The columns of one COMPUTE clause.
struct Totals {
    id: usize,
    columns: Vec<Column>,
}

impl<'a> Reader<'a> {
    /// `bytes_wanted` is how much of a long value is worth keeping.
    pub fn new(channel: &'a mut Channel, rules: Rules, bytes_wanted: usize) -> Self {
        Self {
            channel,
            rules,
            bytes_wanted,
            columns: Vec::new(),
            totals: Vec::new(),
            row: Row::default(),
            first_error: None,
            remarks: Remarks::default(),
        }
    }

    /// Reads on to the next token that matters. After an error of the server's it gives no more results, and fails
    /// with that error in place of `End`.
    pub async fn next_token(&mut self) -> Result<Token, Fault> {
        loop {
            let outcome = self.read_token().await;
            match (outcome, self.first_error.take()) {
                (Ok(Some(Token::End)), Some(error)) => return Err(Fault::Server(error)),
                // After a fatal error the server hangs up without ending its answer.
                (Err(_), Some(error)) if error.is_fatal() => return Err(Fault::Server(error)),
                (Err(fault), _) => return Err(fault),
                (Ok(Some(token)), error)
                    if error.is_none() || matches!(token, Token::Change(_)) =>
                {
                    self.first_error = error;
                    return Ok(token);
                }
                (Ok(_), error) => self.first_error = error,
            }
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.columns.iter().map(|column| &*column.name).collect()
    }

    /// The value of the current row in that column.
    pub fn datum(&self, at: usize) -> Result<Datum<'_>, Fault> {
        let Some(Stored { range, size }) = &self.row.values[at] else {
            return Ok(Datum::Null);
        };
        let whole = (range.len() < *size).then_some(*size);
        let bytes = &self.row.bytes[range.clone()];
        self.columns[at].form.decode(bytes, whole)
    }

    async fn read_token(&mut self) -> Result<Option<Token>, Fault> {
        match self.channel.number(1).await? as u8 {
            COLUMNS => {
                let count = self.channel.number(2).await?;
                if count != NO_COLUMNS {
                    self.totals.clear();
                    self.columns = self.read_columns(count, 0, MAX_COLUMNS).await?;
                    return Ok(Some(Token::Columns));
                }
            }
            token @ (ROW | SPARSE_ROW) => {
                let bitmap_bytes = if token == ROW {
                    0
                } else {
                    self.columns.len().div_ceil(8)
                };
                let nulls = self.channel.bytes(bitmap_bytes).await?;
                let limits = RowLimits {
                    bytes_wanted: self.bytes_wanted,
                    max_row_bytes: self.rules.max_row_bytes,
                };
                self.row
                    .read(self.channel, &self.columns, &nulls, limits)
                    .await?;
                return Ok(Some(Token::Row));
            }
            token @ (DONE | DONE_PROC | DONE_IN_PROC) => return self.read_done(token).await,
            ENV_CHANGE => return Ok(Some(Token::Change(self.read_body().await?))),
            ERROR => {
                let error = self.read_message().await?;
                self.first_error.get_or_insert(error);
            }
            INFO => {
                let message = self.read_message().await?;
                let warnings = &mut self.remarks.warnings;
                if DOUBTS.contains(&message.number)
                    && warnings.iter().all(|it| it.number != message.number)
                {
                    warnings.push(message);
                }
            }
            token => self.skip_token(token).await?,
        }
        Ok(None)
    }

    async fn read_done(&mut self, token: u8) -> Result<Option<Token>, Fault> {
        let status = self.channel.number(2).await?;
        // The rest, after one byte of kind and two of status, is the command and its count of rows.
        self.channel.skip(self.channel.tds.done_bytes() - 3).await?;
        if !self.channel.has_ended().await? {
            return Ok(None);
        }
        if token == DONE_IN_PROC || status & (done::MORE | done::ATTENTION) != 0 {
            return Err(malformed("it ends before the request has"));
        }
        if status & (done::ERROR | done::SERVER_ERROR) != 0 && self.first_error.is_none() {
            return Err(malformed("it reports a failure and gives no reason"));
        }
        Ok(Some(Token::End))
    }

    /// Passes over a token that is of no use here.
    async fn skip_token(&mut self, token: u8) -> Result<(), Fault> {
        let limits = RowLimits {
            bytes_wanted: 0,
            max_row_bytes: self.rules.max_row_bytes,
        };
        match token {
            ORDER | TABLE_NAMES | COLUMN_INFO => self.channel.skip_counted(2, 1).await?,
            SESSION_STATE => self.channel.skip_counted(4, 1).await?,
            RETURN_STATUS | OFFSET => self.channel.skip(4).await?,
            RETURN_VALUE => {
                // The parameter's position, name and status.
                self.channel.skip(2).await?;
                self.channel.skip_counted(1, 2).await?;
                self.channel.skip(1).await?;
                let column = Column::read_type(self.channel, None).await?;
                self.row.read(self.channel, &[column], &[], limits).await?;
            }
            TOTAL_COLUMNS => {
                let count = self.channel.number(2).await?;
                let id = self.channel.number(2).await?;
                // The columns after BY.
                self.channel.skip_counted(1, 2).await?;
                let held: usize = self.totals.iter().map(|totals| totals.columns.len()).sum();
                // Each column starts with its function and that function's operand.
                let columns = self.read_columns(count, 3, MAX_COLUMNS - held).await?;
                self.totals.push(Totals { id, columns });
                self.remarks.had_totals = true;
            }
            TOTAL_ROW => {
                let id = self.channel.number(2).await?;
                let totals = self.totals.iter().find(|totals| totals.id == id);
                let columns = totals.map_or(&[][..], |totals| &totals.columns);
                self.row.read(self.channel, columns, &[], limits).await?;
            }
            _ => {
                return Err(malformed(&format!(
                    "it holds the unknown token {token:#04x}"
                )));
            }
        }
        Ok(())
    }

    /// Each column follows `prefix` bytes that are of no use here.
    async fn read_columns(
        &mut self,
        count: usize,
        prefix: usize,
        most: usize,
    ) -> Result<Vec<Column>, Fault> {
        if !(1..=most).contains(&count) {
            return Err(malformed(&format!("it announces {count} columns")));
        }
        let mut columns = Vec::with_capacity(count);
        for _ in 0..count {
            self.channel.skip(prefix).await?;
            columns.push(Column::read(self.channel, self.rules.encoding).await?);
        }
        Ok(columns)
    }

    async fn read_body(&mut self) -> Result<Vec<u8>, Fault> {
        let length = self.channel.number(2).await?;
        self.channel.bytes(length).await
    }

    async fn read_message(&mut self) -> Result<ServerError, Fault> {
        let body = self.read_body().await?;
        ServerError::read(Fields(&body)).ok_or_else(|| malformed("a message is cut short"))
    }
}

impl Row {
    /// The bytes of the value in that column. `None` is NULL.
    pub fn raw(&self, at: usize) -> Option<&[u8]> {
        let stored = self.values[at].as_ref()?;
        Some(&self.bytes[stored.range.clone()])
    }

    /// `nulls` is a bitmap of the values that the row leaves out.
    async fn read(
        &mut self,
        channel: &mut Channel,
        columns: &[Column],
        nulls: &[u8],
        limits: RowLimits,
    ) -> Result<(), Fault> {
        if columns.is_empty() {
            return Err(malformed("a row comes before its columns"));
        }
        self.bytes.clear();
        self.values.clear();
        for (at, column) in columns.iter().enumerate() {
            let start = self.bytes.len();
            let size = match nulls.get(at / 8) {
                Some(byte) if (byte >> (at % 8)) & 1 == 1 => None,
                _ => column.read_value(channel, &mut self.bytes, limits).await?,
            };
            let range = start..self.bytes.len();
            self.values.push(size.map(|size| Stored { range, size }));
        }
        Ok(())
    }
}
