//! TDS packets, and the exchanges before a session begins.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use smol::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use smol::net::TcpStream;

use crate::net::Stream;

pub const REPLY: u8 = 0x04;
pub const LOGIN: u8 = 0x10;
pub const PRELOGIN: u8 = 0x12;

pub const HEADER_BYTES: usize = 8;
/// The size in force until the login has settled another.
pub const PACKET_BYTES: usize = 4096;
const MAX_REPLY_BYTES: usize = 64 << 10;
pub const LAST: u8 = 1;

/// One message as packets.
pub fn frame(kind: u8, message: &[u8]) -> Vec<u8> {
    frame_in(PACKET_BYTES, kind, message)
}

pub fn frame_in(packet_bytes: usize, kind: u8, message: &[u8]) -> Vec<u8> {
    let mut packets = Vec::new();
    let chunks = message.chunks(packet_bytes - HEADER_BYTES);
    let count = chunks.len();
    for (number, chunk) in (1..).zip(chunks) {
        push_packet(
            kind,
            if number == count { LAST } else { 0 },
            number as u8,
            chunk,
            &mut packets,
        );
    }
    packets
}

/// Appends a part of a message that is not its last.
pub fn frame_part(kind: u8, part: &[u8], packets: &mut Vec<u8>) {
    for chunk in part.chunks(PACKET_BYTES - HEADER_BYTES) {
        push_packet(kind, 0, 0, chunk, packets);
    }
}

fn push_packet(kind: u8, status: u8, number: u8, body: &[u8], packets: &mut Vec<u8>) {
    let [high, low] = ((body.len() + HEADER_BYTES) as u16).to_be_bytes();
    packets.extend([kind, status, high, low, 0, 0, number, 0]);
    packets.extend(body);
}

pub async fn send(stream: &mut Stream, kind: u8, message: &[u8]) -> io::Result<()> {
    stream.write_all(&frame(kind, message)).await?;
    stream.flush().await
}

pub async fn receive(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let mut message = Vec::new();
    loop {
        let mut header = [0; HEADER_BYTES];
        stream.read_exact(&mut header).await?;
        let start = message.len();
        let end = start + body_length(header)?;
        if end > MAX_REPLY_BYTES {
            return Err(malformed());
        }
        message.resize(end, 0);
        stream.read_exact(&mut message[start..]).await?;
        if header[1] & LAST != 0 {
            return Ok(message);
        }
    }
}

pub fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the answer is not TDS")
}

pub fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Half of a surrogate pair becomes U+FFFD, and the flag says whether there was one.
pub fn from_utf16(bytes: &[u8]) -> (String, bool) {
    let (text, had_errors) = encoding_rs::UTF_16LE.decode_without_bom_handling(bytes);
    (text.into_owned(), had_errors)
}

/// Takes little-endian fields off the front of a message.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// A number of up to four bytes.
    pub fn number(&mut self, width: usize) -> Option<usize> {
        Some(
            self.bytes(width)?
                .iter()
                .rev()
                .fold(0, |number, &byte| number << 8 | usize::from(byte)),
        )
    }

    /// UTF-16 after its length, which is `width` bytes wide.
    pub fn text(&mut self, width: usize) -> Option<String> {
        let units = self.number(width)?;
        Some(from_utf16(self.bytes(units * 2)?).0)
    }
}

/// Carries a TLS handshake inside PRELOGIN packets, and whatever follows it bare.
pub struct Tunnel {
    socket: TcpStream,
    handshake_is_over: Arc<AtomicBool>,
    /// The server wants each flight as one message, so it is held back until its answer is read.
    flight: Vec<u8>,
    unsent: Vec<u8>,
    header: [u8; HEADER_BYTES],
    header_read: usize,
    body_left: usize,
}

impl Tunnel {
    pub fn new(socket: TcpStream, handshake_is_over: Arc<AtomicBool>) -> Self {
        let (flight, unsent, header) = Default::default();
        Self {
            socket,
            handshake_is_over,
            flight,
            unsent,
            header,
            header_read: 0,
            body_left: 0,
        }
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let mut socket = Pin::new(&mut this.socket);
        if this.handshake_is_over.load(Ordering::Relaxed) {
            return socket.poll_read(cx, buffer);
        }
        this.unsent
            .extend(frame(PRELOGIN, &std::mem::take(&mut this.flight)));
        while !this.unsent.is_empty() {
            let sent = ready!(socket.as_mut().poll_write(cx, &this.unsent))?;
            this.unsent.drain(..sent);
        }
        while this.body_left == 0 {
            match ready!(
                socket
                    .as_mut()
                    .poll_read(cx, &mut this.header[this.header_read..])
            )? {
                0 => return Poll::Ready(Ok(0)),
                read => this.header_read += read,
            }
            if this.header_read == HEADER_BYTES {
                (this.header_read, this.body_left) = (0, body_length(this.header)?);
            }
        }
        let room = buffer.len().min(this.body_left);
        let read = ready!(socket.poll_read(cx, &mut buffer[..room]))?;
        this.body_left -= read;
        Poll::Ready(Ok(read))
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.handshake_is_over.load(Ordering::Relaxed) {
            return Pin::new(&mut self.socket).poll_write(cx, bytes);
        }
        self.flight.extend(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_close(cx)
    }
}

pub fn body_length([kind, _, high, low, ..]: [u8; HEADER_BYTES]) -> io::Result<usize> {
    let length = usize::from(u16::from_be_bytes([high, low])).checked_sub(HEADER_BYTES);
    length
        .filter(|_| matches!(kind, REPLY | PRELOGIN))
        .ok_or_else(malformed)
}
