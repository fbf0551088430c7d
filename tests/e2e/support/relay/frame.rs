//! WebSocket frames as a server reads and writes them (RFC 6455, section 5).
//!
//! This shares no code with rowgate's WebSocket library, so the two cannot agree on a mistake.

use std::io;

use smol::io::{AsyncRead, AsyncReadExt};

pub const CONTINUATION: u8 = 0;
pub const TEXT: u8 = 1;
pub const CLOSE: u8 = 8;
pub const PING: u8 = 9;
pub const PONG: u8 = 10;

const FINAL_BIT: u8 = 0x80;
const RESERVED_BITS: u8 = 0x70;
const MASKED_BIT: u8 = 0x80;
/// In place of a length, these say that the length follows.
const TWO_BYTE_LENGTH: u8 = 126;
const EIGHT_BYTE_LENGTH: u8 = 127;

/// One WebSocket frame from the agent.
pub struct Frame {
    pub opcode: u8,
    /// Whether this frame ends its message.
    pub is_final: bool,
    pub payload: Vec<u8>,
}

/// A whole message in one frame.
pub fn encode(opcode: u8, payload: &[u8]) -> Vec<u8> {
    let mut bytes = vec![FINAL_BIT | opcode];
    match payload.len() {
        length @ 0..126 => bytes.push(length as u8),
        length @ 126..65_536 => {
            bytes.push(TWO_BYTE_LENGTH);
            bytes.extend((length as u16).to_be_bytes());
        }
        length => {
            bytes.push(EIGHT_BYTE_LENGTH);
            bytes.extend((length as u64).to_be_bytes());
        }
    }
    bytes.extend(payload);
    bytes
}

pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Frame> {
    let [first, second] = read_array(stream).await?;
    if first & RESERVED_BITS != 0 {
        return Err(violation("a reserved bit is set"));
    }
    if second & MASKED_BIT == 0 {
        return Err(violation("a frame is not masked"));
    }
    let length = match second & !MASKED_BIT {
        TWO_BYTE_LENGTH => u16::from_be_bytes(read_array(stream).await?).into(),
        EIGHT_BYTE_LENGTH => u64::from_be_bytes(read_array(stream).await?),
        length => length.into(),
    };
    let mask: [u8; 4] = read_array(stream).await?;
    let mut payload = vec![0; length as usize];
    stream.read_exact(&mut payload).await?;
    for (place, byte) in payload.iter_mut().enumerate() {
        *byte ^= mask[place % 4];
    }
    Ok(Frame {
        opcode: first & 0x0f,
        is_final: first & FINAL_BIT != 0,
        payload,
    })
}

/// The error for an agent that breaks the protocol.
pub fn violation(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

async fn read_array<const N: usize>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}
