//! The byte stream to a server, cut into packets.

use std::io;
use std::ops::Range;

use smol::future;
use smol::io::{AsyncReadExt, AsyncWriteExt};

use crate::net::Stream;

const INBOX_BYTES: usize = 16 << 10;
const HEADER_BYTES: usize = 4;
/// A frame of this length is followed by more of the same packet.
const FULL_FRAME: usize = 0xff_ffff;
/// COM_QUIT, with its header.
const GOODBYE: [u8; 5] = [1, 0, 0, 0, 1];

/// A connection's packets, which travel in frames of at most 16 MiB.
///
/// Holds one packet of at most `max_bytes`, and 16 KiB that were read ahead.
pub struct Link {
    stream: Stream,
    inbox: Box<[u8]>,
    /// The part of `inbox` that has not been taken yet.
    unread: Range<usize>,
    packet: Vec<u8>,
    max_bytes: usize,
    /// How much of the current frame is still to come. `None` between frames.
    frame_left: Option<usize>,
    has_more_frames: bool,
    is_skipping: bool,
    /// The number of the next frame that is sent.
    sequence: u8,
}

/// What [`Link::receive`] found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// The packet is in [`Link::packet`].
    Whole,
    /// The packet is known by its length alone. The next [`Link::receive`] passes over it.
    TooLong,
}

impl Link {
    pub fn new(stream: Stream, max_bytes: usize) -> Self {
        Self {
            stream,
            inbox: vec![0; INBOX_BYTES].into(),
            unread: 0..0,
            packet: Vec::new(),
            max_bytes,
            frame_left: None,
            has_more_frames: false,
            is_skipping: false,
            sequence: 0,
        }
    }

    /// Goes on inside TLS. Whatever was read ahead came without its protection, and is dropped.
    pub async fn wrap<E>(
        self,
        secure: impl AsyncFnOnce(Stream) -> Result<Stream, E>,
    ) -> Result<Self, E> {
        Ok(Self {
            stream: secure(self.stream).await?,
            unread: 0..0,
            ..self
        })
    }

    /// Cancel-safe: a later call goes on where this one was dropped.
    pub async fn receive(&mut self) -> io::Result<Arrival> {
        loop {
            if let Some(arrival) = self.take_from_inbox() {
                return Ok(arrival);
            }
            self.inbox.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            match self.stream.read(&mut self.inbox[self.unread.end..]).await? {
                0 => {
                    return Err(io::Error::new(
                        io::ErrorKind::UnexpectedEof,
                        "the server hung up",
                    ));
                }
                count => self.unread.end += count,
            }
        }
    }

    pub fn packet(&self) -> &[u8] {
        &self.packet
    }

    /// Sends the first packet of an exchange.
    pub async fn send_command(&mut self, payload: &[u8]) -> io::Result<()> {
        self.sequence = 0;
        self.packet.clear();
        self.packet.shrink_to(INBOX_BYTES);
        self.send(payload).await
    }

    /// Sends the answer to the last packet.
    pub async fn send(&mut self, mut payload: &[u8]) -> io::Result<()> {
        loop {
            let (frame, rest) = payload.split_at(payload.len().min(FULL_FRAME));
            let mut header = (frame.len() as u32).to_le_bytes();
            header[3] = self.sequence;
            self.sequence = self.sequence.wrapping_add(1);
            // A short frame leaves in one piece, and a long one is not copied.
            let (head, tail) = frame.split_at(frame.len().min(INBOX_BYTES));
            self.stream.write_all(&[&header, head].concat()).await?;
            self.stream.write_all(tail).await?;
            if frame.len() < FULL_FRAME {
                return self.stream.flush().await;
            }
            payload = rest;
        }
    }

    /// Says goodbye, and waits for the server to hang up.
    pub async fn close(&mut self) {
        if self.stream.write_all(&GOODBYE).await.is_ok() && self.stream.flush().await.is_ok() {
            while self.receive().await.is_ok() {}
        }
    }

    /// Says goodbye if that needs no wait. Without one, the server logs an aborted connection.
    pub fn close_at_once(&mut self) {
        future::block_on(future::poll_once(self.close()));
    }

    fn take_from_inbox(&mut self) -> Option<Arrival> {
        loop {
            match self.frame_left {
                None => {
                    let header = *self.inbox[self.unread.clone()].first_chunk::<HEADER_BYTES>()?;
                    self.unread.start += HEADER_BYTES;
                    if !self.begin_frame(header) {
                        return Some(Arrival::TooLong);
                    }
                }
                Some(0) => {
                    self.frame_left = None;
                    if !self.has_more_frames && !self.is_skipping {
                        return Some(Arrival::Whole);
                    }
                }
                Some(_) if self.unread.is_empty() => return None,
                Some(left) => {
                    let count = left.min(self.unread.len());
                    if !self.is_skipping {
                        self.packet
                            .extend_from_slice(&self.inbox[self.unread.start..][..count]);
                    }
                    self.unread.start += count;
                    self.frame_left = Some(left - count);
                }
            }
        }
    }

    /// False for the frame with which a packet passes the limit.
    fn begin_frame(&mut self, [low, middle, high, sequence]: [u8; HEADER_BYTES]) -> bool {
        if !self.has_more_frames {
            self.packet.clear();
            self.is_skipping = false;
        }
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        self.frame_left = Some(length);
        self.has_more_frames = length == FULL_FRAME;
        self.sequence = sequence.wrapping_add(1);
        if self.is_skipping {
            return true;
        }
        self.is_skipping = self.packet.len() + length > self.max_bytes;
        if !self.is_skipping {
            self.packet.reserve_exact(length);
        }
        !self.is_skipping
    }
}
