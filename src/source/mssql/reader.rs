//! Follows the tokens of one answer as its packets arrive, from [MS-TDS]. It holds one packet and one row at a time.

use std::ops::Range;

use super::channel::Channel;
use super::columns::Column;
use super::packet::Fields;
use super::values::Datum;
use super::wire::{Fault, ServerError, malformed};
use crate::encoding::Encoding;

/// Tokens.
const OFFSET: u8 = 0x78;
const RETURN_STATUS: u8 = 0x79;
pub const COLUMNS: u8 = 0x81;
const TOTAL_COLUMNS: u8 = 0x88;
const TABLE_NAMES: u8 = 0xa4;
const COLUMN_INFO: u8 = 0xa5;
const ORDER: u8 = 0xa9;
pub const ERROR: u8 = 0xaa;
pub const INFO: u8 = 0xab;
const RETURN_VALUE: u8 = 0xac;
const ROW: u8 = 0xd1;
/// A row that starts with a bitmap of its NULLs, and leaves those out.
pub const SPARSE_ROW: u8 = 0xd2;
const TOTAL_ROW: u8 = 0xd3;
pub const ENV_CHANGE: u8 = 0xe3;
const SESSION_STATE: u8 = 0xe4;
pub const DONE: u8 = 0xfd;
const DONE_PROC: u8 = 0xfe;
const DONE_IN_PROC: u8 = 0xff;

/// The bits of a DONE token's status.
const MORE: usize = 0x01;
const FAILED: usize = 0x102;
pub const ATTENTION: usize = 0x20;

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

pub struct Reader<'a> {
    pub channel: &'a mut Channel,
    rules: Rules,
    bytes_wanted: usize,
    pub columns: Vec<Column>,
    /// The columns of each COMPUTE clause, under its number.
    totals: Vec<(usize, Vec<Column>)>,
    pub row: Row,
    first_error: Option<ServerError>,
    pub remarks: Remarks,
}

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

#[derive(Default)]
pub struct Row {
    bytes: Vec<u8>,
    /// Each value's place in `bytes`, and its size on the server. `None` is NULL.
    values: Vec<Option<(Range<usize>, usize)>>,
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

    /// After an error of the server's it gives no more results, and fails with that error in place of `End`.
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
        let Some((range, size)) = self.row.values[at].clone() else {
            return Ok(Datum::Null);
        };
        let whole = (range.len() < size).then_some(size);
        self.columns[at].form.decode(&self.row.bytes[range], whole)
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
                let limits = [self.bytes_wanted, self.rules.max_row_bytes];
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
        self.channel.skip(self.channel.tds.done_bytes() - 3).await?;
        if !self.channel.has_ended().await? {
            return Ok(None);
        }
        if token == DONE_IN_PROC || status & (MORE | ATTENTION) != 0 {
            return Err(malformed("it ends before the request has"));
        }
        if status & FAILED != 0 && self.first_error.is_none() {
            return Err(malformed("it reports a failure and gives no reason"));
        }
        Ok(Some(Token::End))
    }

    /// Passes over a token that is of no use here.
    async fn skip_token(&mut self, token: u8) -> Result<(), Fault> {
        let limits = [0, self.rules.max_row_bytes];
        match token {
            ORDER | TABLE_NAMES | COLUMN_INFO => self.channel.skip_counted(2, 1).await?,
            SESSION_STATE => self.channel.skip_counted(4, 1).await?,
            RETURN_STATUS | OFFSET => self.channel.skip(4).await?,
            RETURN_VALUE => {
                // Its place, name and status.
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
                let held: usize = self.totals.iter().map(|(_, columns)| columns.len()).sum();
                // Each column starts with its function and that function's operand.
                let columns = self.read_columns(count, 3, MAX_COLUMNS - held).await?;
                self.totals.push((id, columns));
                self.remarks.had_totals = true;
            }
            TOTAL_ROW => {
                let id = self.channel.number(2).await?;
                let totals = self.totals.iter().find(|(known, _)| *known == id);
                self.row
                    .read(
                        self.channel,
                        totals.map_or(&[], |(_, columns)| columns),
                        &[],
                        limits,
                    )
                    .await?;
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
        self.values[at].clone().map(|(range, _)| &self.bytes[range])
    }

    /// `nulls` is a bitmap of the values that the row leaves out.
    async fn read(
        &mut self,
        channel: &mut Channel,
        columns: &[Column],
        nulls: &[u8],
        [bytes_wanted, max_row_bytes]: [usize; 2],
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
                _ => {
                    column
                        .read_value(channel, &mut self.bytes, bytes_wanted, max_row_bytes)
                        .await?
                }
            };
            self.values
                .push(size.map(|size| (start..self.bytes.len(), size)));
        }
        Ok(())
    }
}
