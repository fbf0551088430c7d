//! TDS packets, and the exchanges before a session begins.

use std::io;

use smol::io::{AsyncReadExt, AsyncWriteExt};

use super::tds::message::{PRELOGIN, REPLY};
use crate::net::Stream;

pub const HEADER_BYTES: usize = 8;
/// The size in force until the login has settled another.
pub const PACKET_BYTES: usize = 4096;
const MAX_REPLY_BYTES: usize = 64 << 10;
/// The status bit of the packet that ends a message.
pub const LAST: u8 = 1;

/// Cuts one message into packets of the size that a login starts with.
pub fn frame(kind: u8, message: &[u8]) -> Vec<u8> {
    frame_in(PACKET_BYTES, kind, message)
}

pub fn frame_in(packet_bytes: usize, kind: u8, message: &[u8]) -> Vec<u8> {
    let mut packets = Vec::new();
    let chunks = message.chunks(packet_bytes - HEADER_BYTES);
    let count = chunks.len();
    for (number, chunk) in (1..).zip(chunks) {
        let status = if number == count { LAST } else { 0 };
        push_packet(kind, status, number as u8, chunk, &mut packets);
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
        if is_last(header) {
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

/// Decodes UTF-16. Half of a surrogate pair becomes U+FFFD.
pub fn from_utf16(bytes: &[u8]) -> String {
    let (text, _had_errors) = encoding_rs::UTF_16LE.decode_without_bom_handling(bytes);
    text.into_owned()
}

/// Takes little-endian fields off the front of a message.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// Takes a number of up to four bytes.
    pub fn number(&mut self, width: usize) -> Option<usize> {
        let highest_first = self.bytes(width)?.iter().rev();
        Some(highest_first.fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Takes UTF-16 after its length, which is `width` bytes wide.
    pub fn text(&mut self, width: usize) -> Option<String> {
        let units = self.number(width)?;
        Some(from_utf16(self.bytes(units * 2)?))
    }
}

pub fn body_length([kind, _, high, low, ..]: [u8; HEADER_BYTES]) -> io::Result<usize> {
    let length = usize::from(u16::from_be_bytes([high, low])).checked_sub(HEADER_BYTES);
    length
        .filter(|_| matches!(kind, REPLY | PRELOGIN))
        .ok_or_else(malformed)
}

/// Whether the packet with this header ends its message.
pub fn is_last([_, status, ..]: [u8; HEADER_BYTES]) -> bool {
    status & LAST != 0
}
