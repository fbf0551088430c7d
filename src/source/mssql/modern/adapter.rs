//! Stands between tiberius and the server, and relabels the columns that the crate would get wrong.
//!
//! The crate turns money into a float, lacks some code pages, fails on a byte that does not decode, and holds a
//! long value whole. So it is told that such a column is binary and NULL, and the value stays with the reader.

use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use smol::future;
use smol::io::{AsyncRead, AsyncWrite};

use crate::runtime::lock;
use crate::source::mssql::columns::Column;
use crate::source::mssql::fault::Fault;
use crate::source::mssql::form::{Form, Frame};
use crate::source::mssql::packet;
use crate::source::mssql::reader::{Reader, Token};
use crate::source::mssql::tds::data_type::VARBINARY;
use crate::source::mssql::tds::env_change::PACKET_SIZE;
use crate::source::mssql::tds::message::REPLY;
use crate::source::mssql::tds::token::{COLUMNS, DONE, ENV_CHANGE, SPARSE_ROW};

/// A DONE token that ends an answer.
pub const ENDING: [u8; 13] = [DONE, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
/// How much of a request the crate may write before that is sent on.
const MAX_UNSENT_BYTES: usize = 32 << 10;

/// The stream that the crate is given. It wakes no task: [`Self::drive`] polls the crate after each step.
#[derive(Clone, Default)]
pub struct Adapter(Arc<Mutex<Buffers>>);

/// What waits between the crate and the channel.
#[derive(Default)]
struct Buffers {
    /// Packets for the crate, of one token at a time.
    unread: Vec<u8>,
    /// Packets for the server.
    unsent: Vec<u8>,
}

/// Whether the crate never sees this column's values.
pub fn is_relabelled(column: &Column) -> bool {
    matches!(column.form, Form::Money) || !matches!(column.frame, Frame::Fixed(_) | Frame::Byte)
}

impl Adapter {
    /// Runs a future of the crate's to its end: sends what it writes, and hands it one token whenever it waits.
    pub async fn drive<T>(
        &self,
        reader: &mut Reader<'_>,
        work: impl Future<Output = T>,
    ) -> Result<T, Fault> {
        let mut work = pin!(work);
        loop {
            if let Some(outcome) = future::poll_once(&mut work).await {
                return Ok(outcome);
            }
            self.step(reader).await?;
        }
    }

    /// Gives the crate a whole message, or the end of the one that it is reading.
    pub fn end_message(&self, message: &[u8]) {
        self.buffers().unread.extend(packet::frame(REPLY, message));
    }

    pub fn take_unsent(&self) -> Vec<u8> {
        std::mem::take(&mut self.buffers().unsent)
    }

    async fn step(&self, reader: &mut Reader<'_>) -> Result<(), Fault> {
        let unsent = self.take_unsent();
        if !unsent.is_empty() {
            return reader.channel.send(&unsent).await;
        }
        let token = match reader.next_token().await? {
            Token::Columns => encode_columns(&reader.columns),
            Token::Row => encode_row(reader),
            Token::Change(body) => encode_change(&body),
            Token::End => {
                self.end_message(&ENDING);
                return Ok(());
            }
        };
        packet::frame_part(REPLY, &token, &mut self.buffers().unread);
        Ok(())
    }

    fn buffers(&self) -> MutexGuard<'_, Buffers> {
        lock(&self.0)
    }
}

/// Encodes the token that settles the size of a packet.
pub fn encode_packet_size_change(packet_bytes: usize) -> Vec<u8> {
    let digits = packet_bytes.to_string();
    let size = [&[digits.len() as u8][..], &packet::utf16(&digits)].concat();
    // The new size, and then the old one.
    encode_change(&[&[PACKET_SIZE][..], &size, &size].concat())
}

/// Makes a token of the body of an ENVCHANGE.
fn encode_change(body: &[u8]) -> Vec<u8> {
    [&[ENV_CHANGE][..], &(body.len() as u16).to_le_bytes(), body].concat()
}

fn encode_columns(columns: &[Column]) -> Vec<u8> {
    /// No alias type, and the flag that allows NULL.
    const HEAD: [u8; 6] = [0, 0, 0, 0, 1, 0];
    const BINARY: [u8; 3] = [VARBINARY, 1, 0];
    const NO_NAME: u8 = 0;
    let mut token = vec![COLUMNS];
    token.extend((columns.len() as u16).to_le_bytes());
    for column in columns {
        token.extend(HEAD);
        token.extend_from_slice(if is_relabelled(column) {
            &BINARY
        } else {
            &column.description
        });
        token.push(NO_NAME);
    }
    token
}

fn encode_row(reader: &Reader<'_>) -> Vec<u8> {
    let mut token = vec![SPARSE_ROW];
    token.resize(1 + reader.columns.len().div_ceil(8), 0);
    for (at, column) in reader.columns.iter().enumerate() {
        match reader.row.raw(at).filter(|_| !is_relabelled(column)) {
            None => token[1 + at / 8] |= 1 << (at % 8),
            Some(bytes) => {
                token.extend((column.frame == Frame::Byte).then_some(bytes.len() as u8));
                token.extend_from_slice(bytes);
            }
        }
    }
    token
}

impl AsyncRead for Adapter {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let unread = &mut self.buffers().unread;
        if unread.is_empty() {
            return Poll::Pending;
        }
        let read = io::Read::read(&mut unread.as_slice(), buffer)?;
        unread.drain(..read);
        Poll::Ready(Ok(read))
    }
}

impl AsyncWrite for Adapter {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let unsent = &mut self.buffers().unsent;
        if unsent.len() >= MAX_UNSENT_BYTES {
            return Poll::Pending;
        }
        unsent.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
