//! Protocol messages over a link. A message's length is checked before any of it is buffered.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use bytes::{BufMut, BytesMut};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;

use super::link::Link;
pub use super::message::{Body, Record, ServerError, malformed};
use super::parameters::Parameter;
use crate::encoding::Encoding;
use crate::error::Error;
use crate::query::Clearance;
use crate::rows::Sink;

pub const AUTHENTICATION: u8 = b'R';
pub const BACKEND_KEY: u8 = b'K';
pub const DATA_ROW: u8 = b'D';
pub const ERROR: u8 = b'E';
pub const PARAMETER_DESCRIPTION: u8 = b't';
pub const PARAMETER_STATUS: u8 = b'S';
pub const PORTAL_SUSPENDED: u8 = b's';
pub const READY: u8 = b'Z';
pub const ROW_DESCRIPTION: u8 = b'T';
const COMMAND_COMPLETE: u8 = b'C';
const NOTICE: u8 = b'N';
const NOTIFICATION: u8 = b'A';
const PARSE: u8 = b'P';

/// A tag and a length.
const HEADER_BYTES: usize = 5;
const BUFFER_BYTES: usize = 16 << 10;
/// The rest of a longer error or notice is skipped: a failed cast quotes its whole input.
const MAX_ERROR_BYTES: usize = 16 << 10;
/// For messages other than rows and errors. The widest row description takes 140 kB.
const MAX_MESSAGE_BYTES: usize = 256 << 10;

/// Frames messages in both directions, and counts the requests that the server has yet to answer.
pub struct Wire {
    pub link: Link,
    /// Messages that the next [`Wire::send`] writes.
    pub out: BytesMut,
    pub max_row_bytes: usize,
    /// The rows that the last completed statement reported.
    pub affected: u64,
    /// What the server said at login.
    pub server_encoding: String,
    pub major_version: u32,
    /// The encoding of statements, parameters, results and messages.
    pub encoding: Encoding,
    /// The server's warnings that nobody has taken yet.
    pub warnings: Vec<String>,
    /// That of the current statement, if access rules have rewritten it.
    pub clearance: Option<Box<Clearance>>,
    /// A write failed, so the server may hold part of a message.
    pub is_out_of_step: bool,
    buffer: Vec<u8>,
    unread: Range<usize>,
    body: Range<usize>,
    /// Bytes of the last message that are still to be thrown away.
    skip: usize,
    /// Requests whose closing `READY` has not come yet.
    pending: usize,
    /// The requests in `out`.
    queued: usize,
}

/// Why an exchange failed. The session turns it into the call's error.
#[derive(Debug)]
pub enum Fault {
    Io(io::Error),
    Server(Box<ServerError>),
    /// A row of this many bytes.
    LongRow(usize),
    /// A statement or value that the server cannot be given, or may not run. Nothing of it has run.
    Unsendable(Error),
}

impl Wire {
    pub fn new(link: Link) -> Self {
        Self {
            link,
            out: BytesMut::new(),
            max_row_bytes: MAX_MESSAGE_BYTES,
            affected: 0,
            server_encoding: String::new(),
            major_version: 0,
            encoding: Encoding::UTF_8,
            warnings: Vec::new(),
            clearance: None,
            is_out_of_step: false,
            buffer: vec![0; BUFFER_BYTES],
            unread: 0..0,
            body: 0..0,
            skip: 0,
            pending: 0,
            queued: 0,
        }
    }

    /// Queues SQL of our own, which may be several statements.
    pub fn queue_query(&mut self, sql: &str) -> io::Result<()> {
        self.queued += 1;
        frontend::query(sql, &mut self.out)
    }

    /// Queues a statement to be parsed. The library's function takes only UTF-8.
    pub fn queue_parse(&mut self, sql: &[u8], parameter_oids: &[u32]) -> io::Result<()> {
        let too_long = |_| io::Error::new(io::ErrorKind::InvalidInput, "it is too long");
        let count = u16::try_from(parameter_oids.len()).map_err(too_long)?;
        let length = i32::try_from(8 + sql.len() + 4 * parameter_oids.len()).map_err(too_long)?;
        if sql.contains(&0) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "it holds a NUL",
            ));
        }
        self.out.put_u8(PARSE);
        self.out.put_i32(length);
        // The statement has no name.
        self.out.put_u8(0);
        self.out.put_slice(sql);
        self.out.put_u8(0);
        self.out.put_u16(count);
        parameter_oids.iter().for_each(|oid| self.out.put_u32(*oid));
        Ok(())
    }

    /// Writes the message that gives a parsed statement its parameters, with text for those and for its results.
    pub fn bind(
        &self,
        statement: &str,
        parameters: &[Parameter<'_>],
        out: &mut BytesMut,
    ) -> Result<(), Fault> {
        let mut values = Vec::with_capacity(parameters.len());
        for parameter in parameters {
            let value = match parameter.text() {
                Some(text) => Some(self.encode(&text)?.into_owned()),
                None => None,
            };
            values.push(value);
        }
        let write = |value: Option<Vec<u8>>, out: &mut BytesMut| {
            let Some(value) = value else {
                return Ok(IsNull::Yes);
            };
            out.put_slice(&value);
            Ok(IsNull::No)
        };
        frontend::bind("", statement, None, values, write, None, out).map_err(|_| {
            io::Error::new(io::ErrorKind::InvalidInput, "there are too many parameters").into()
        })
    }

    pub fn encode<'a>(&self, text: &'a str) -> Result<Cow<'a, [u8]>, Fault> {
        let bytes = self.encoding.encode(text).map_err(Fault::Unsendable)?;
        // EUC-JP writes a yen sign as a backslash, which would end a string elsewhere than the guard saw.
        let backslashes = |bytes: &[u8]| memchr::memchr_iter(b'\\', bytes).count();
        if self.encoding != Encoding::UTF_8 && backslashes(&bytes) != backslashes(text.as_bytes()) {
            return Err(Fault::Unsendable(Error::invalid(
                "this source's encoding cannot hold that text",
            )));
        }
        Ok(bytes)
    }

    /// Ends a run of extended-protocol messages.
    pub fn queue_sync(&mut self) {
        self.queued += 1;
        frontend::sync(&mut self.out);
    }

    /// Sends nothing for a call that is late or abandoned.
    pub async fn send(&mut self) -> io::Result<()> {
        let requests = std::mem::take(&mut self.queued);
        let mut sent = self.link.check_limits();
        if sent.is_ok() {
            self.pending += requests;
            sent = self.link.write(&self.out).await;
            self.is_out_of_step |= sent.is_err();
        }
        self.out.clear();
        sent
    }

    /// The tag of the next message, whose content is then in [`Wire::body`]. After a timeout it can be called again.
    pub async fn next(&mut self) -> Result<u8, Fault> {
        loop {
            while self.skip > 0 {
                self.fill(1).await?;
                self.skip -= self.consume(self.skip.min(self.unread.len())).len();
            }
            self.fill(HEADER_BYTES).await?;
            let mut header = Body(&self.buffer[self.unread.clone()]);
            let [tag] = header.array()?;
            // The length on the wire counts its own four bytes.
            let length = usize::try_from(header.int32()?).map_err(|_| malformed())?;
            let length = length.checked_sub(4).ok_or_else(malformed)?;
            let kept = match tag {
                NOTIFICATION => 0,
                ERROR | NOTICE => length.min(MAX_ERROR_BYTES),
                DATA_ROW if length > self.max_row_bytes => {
                    self.skip = HEADER_BYTES + length;
                    return Err(Fault::LongRow(length));
                }
                DATA_ROW => length,
                _ if length > MAX_MESSAGE_BYTES => return Err(malformed().into()),
                _ => length,
            };
            self.fill(HEADER_BYTES + kept).await?;
            self.consume(HEADER_BYTES);
            self.body = self.consume(kept);
            self.skip = length - kept;
            match tag {
                NOTICE => self.note_notice(),
                ERROR => {
                    return Err(Fault::Server(self.read_error().into()));
                }
                COMMAND_COMPLETE => {
                    let tag = String::from_utf8_lossy(self.body().until_nul()?);
                    let last_word = tag.rsplit(' ').next().unwrap_or_default();
                    self.affected = last_word.parse().unwrap_or(0);
                }
                READY => self.pending = self.pending.saturating_sub(1),
                _ => {}
            }
            if !matches!(tag, NOTICE | NOTIFICATION) {
                return Ok(tag);
            }
        }
    }

    pub fn body(&self) -> Body<'_> {
        Body(&self.buffer[self.body.clone()])
    }

    /// Whether the server may still be working on a request.
    pub fn is_busy(&self) -> bool {
        self.pending > 0
    }

    /// Whether the server is in the middle of a message that is too long to keep.
    pub fn is_skipping(&self) -> bool {
        self.skip > 0
    }

    /// Reads until every request has ended, or until one fails.
    pub async fn finish(&mut self) -> Result<(), Fault> {
        while self.is_busy() {
            self.next().await?;
        }
        Ok(())
    }

    /// Reads as [`Wire::finish`] does, and gives the last row that came.
    pub async fn last_record(&mut self) -> Result<Record, Fault> {
        let mut record = Record::default();
        while self.is_busy() {
            if self.next().await? == DATA_ROW {
                record = Record::parse(self.body(), self.encoding)?;
            }
        }
        Ok(record)
    }

    /// Throws away what is left of every request, errors included.
    pub async fn drain(&mut self) -> io::Result<()> {
        let max_row_bytes = std::mem::take(&mut self.max_row_bytes);
        let outcome = loop {
            match self.finish().await {
                Ok(()) => break Ok(()),
                Err(Fault::Io(error)) => break Err(error),
                Err(_) => {}
            }
        };
        self.max_row_bytes = max_row_bytes;
        outcome
    }

    /// Gives back the memory that one long row or statement took.
    pub fn shrink(&mut self) {
        if self.buffer.len() > BUFFER_BYTES && self.unread.is_empty() {
            self.buffer = vec![0; BUFFER_BYTES];
            self.unread = 0..0;
            self.body = 0..0;
        }
        if self.out.capacity() > BUFFER_BYTES {
            self.out = BytesMut::new();
        }
    }

    fn read_error(&self) -> ServerError {
        let mut error = ServerError::parse(self.body().0, self.encoding);
        if let Some(clearance) = &self.clearance {
            error.restore(clearance);
        }
        error
    }

    fn note_notice(&mut self) {
        if self.warnings.len() >= Sink::MAX_WARNINGS {
            return;
        }
        let notice = self.read_error();
        let text = notice.describe();
        if notice.raises_doubt() && !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
    }

    async fn fill(&mut self, wanted: usize) -> io::Result<()> {
        if self.unread.len() >= wanted {
            return Ok(());
        }
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        if self.buffer.len() < wanted {
            self.buffer.reserve_exact(wanted - self.buffer.len());
            self.buffer.resize(wanted, 0);
        }
        while self.unread.end < wanted {
            self.unread.end += self.link.read(&mut self.buffer[self.unread.end..]).await?;
        }
        Ok(())
    }

    fn consume(&mut self, count: usize) -> Range<usize> {
        self.unread.start += count;
        self.unread.start - count..self.unread.start
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
