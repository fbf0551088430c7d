//! The server's end of a WebSocket. The library reads and writes the frame headers, but the buffers are ours: its
//! own keep the size of the largest message for the life of a connection, which a hub cannot afford 5,000 times.

use std::io::{self, Cursor};
use std::time::Duration;

use async_tungstenite::tungstenite::protocol::frame::FrameHeader;
use async_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};
use smol::Timer;
use smol::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

/// Holds a heartbeat. A longer read goes straight into its message.
const BUFFER_BYTES: usize = 512;
/// A message grows by this much at a time, so a length that is only announced costs nothing.
const STEP_BYTES: usize = 64 << 10;
/// How much is kept of a message that is too long.
const START_BYTES: usize = 512;
/// The pause after each piece that is skipped or tiny, so that a message without end cannot keep the thread busy.
const PAUSE: Duration = Duration::from_millis(1);
const DRAIN_BYTES: u64 = 1 << 20;
const LONGEST_CONTROL: u64 = 125;
const LONGEST_HEADER: usize = 14;

/// Joins an agent's frames into messages.
pub struct Reader {
    stream: BufReader<Box<dyn AsyncRead + Unpin>>,
    /// The fragments so far, between which a control frame may come.
    message: Vec<u8>,
    /// The length of those fragments, with what was not kept. `None` between messages.
    length: Option<u64>,
    has_closed: bool,
}

/// A whole message, or a control frame.
pub enum Received {
    Message(Vec<u8>),
    /// The start of a message that was skipped.
    TooLong(Vec<u8>),
    Ping(Vec<u8>),
    Pong,
    Close,
}

/// The header of a frame that an agent may send: masked, and with no extension.
struct Header {
    opcode: OpCode,
    is_final: bool,
    mask: [u8; 4],
    length: u64,
}

impl Reader {
    pub fn new(stream: impl AsyncRead + Unpin + 'static) -> Self {
        Self {
            stream: BufReader::with_capacity(BUFFER_BYTES, Box::new(stream)),
            message: Vec::new(),
            length: None,
            has_closed: false,
        }
    }

    /// Once this is dropped half-way, the reader is good only for [`Self::drain`].
    pub async fn next(&mut self, max_bytes: usize) -> io::Result<Received> {
        loop {
            let Header {
                opcode,
                is_final,
                mask,
                length,
            } = self.read_header().await?;
            match (opcode, self.length) {
                (OpCode::Control(kind), _) if is_final && length <= LONGEST_CONTROL => {
                    let mut payload = Vec::new();
                    read_unmasked(&mut self.stream, &mut payload, length as usize, mask).await?;
                    return Ok(match kind {
                        Control::Ping => Received::Ping(payload),
                        Control::Pong => Received::Pong,
                        _ => {
                            self.has_closed = true;
                            Received::Close
                        }
                    });
                }
                (OpCode::Data(Data::Text | Data::Binary), None)
                | (OpCode::Data(Data::Continue), Some(_)) => {}
                _ => return Err(protocol_error("a frame is out of place")),
            }
            let total = self.length.unwrap_or(0).saturating_add(length);
            let is_too_long = total > max_bytes as u64;
            let mut left = length;
            while left > 0 {
                let step = left.min(STEP_BYTES as u64);
                read_unmasked(&mut self.stream, &mut self.message, step as usize, mask).await?;
                left -= step;
                if is_too_long {
                    self.message.truncate(START_BYTES);
                    self.message.shrink_to_fit();
                    Timer::after(PAUSE).await;
                }
                smol::future::yield_now().await;
            }
            self.length = (!is_final).then_some(total);
            if is_final {
                let message = std::mem::take(&mut self.message);
                return Ok(if is_too_long {
                    Received::TooLong(message)
                } else {
                    Received::Message(message)
                });
            }
            if length < BUFFER_BYTES as u64 {
                Timer::after(PAUSE).await;
            }
        }
    }

    /// Reads up to the peer's close frame, after which it waits for this end to hang up. If the frames make no
    /// sense, reads up to the end of the stream.
    pub async fn drain(mut self) -> io::Result<()> {
        while !self.has_closed && self.next(0).await.is_ok() {
            smol::future::yield_now().await;
        }
        if !self.has_closed {
            smol::io::copy(self.stream.take(DRAIN_BYTES), smol::io::sink()).await?;
        }
        Ok(())
    }

    /// Reads a byte at a time, since a header's length shows only as it is parsed.
    async fn read_header(&mut self) -> io::Result<Header> {
        let invalid = || protocol_error("a frame's header is not valid");
        let mut bytes = [0; LONGEST_HEADER];
        for count in 1..=bytes.len() {
            self.stream.read_exact(&mut bytes[count - 1..count]).await?;
            let parsed = FrameHeader::parse(&mut Cursor::new(&bytes[..count]));
            let Some((header, length)) = parsed.map_err(|_| invalid())? else {
                continue;
            };
            if header.rsv1 || header.rsv2 || header.rsv3 {
                break;
            }
            return Ok(Header {
                opcode: header.opcode,
                is_final: header.is_final,
                mask: header.mask.ok_or_else(invalid)?,
                length,
            });
        }
        Err(invalid())
    }
}

pub fn encode_text(message: &str) -> Vec<u8> {
    encode(OpCode::Data(Data::Text), message.as_bytes())
}

pub fn encode_pong(payload: &[u8]) -> Vec<u8> {
    encode(OpCode::Control(Control::Pong), payload)
}

pub fn encode_close(code: CloseCode, reason: &str) -> Vec<u8> {
    encode(
        OpCode::Control(Control::Close),
        &[&u16::from(code).to_be_bytes(), reason.as_bytes()].concat(),
    )
}

pub async fn write(stream: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    stream.write_all(frame).await?;
    stream.flush().await
}

fn encode(opcode: OpCode, payload: &[u8]) -> Vec<u8> {
    let header = FrameHeader {
        opcode,
        ..FrameHeader::default()
    };
    let mut frame = Vec::with_capacity(LONGEST_HEADER + payload.len());
    // Writing to a vector cannot fail.
    let _ = header.format(payload.len() as u64, &mut frame);
    frame.extend_from_slice(payload);
    frame
}

/// Every piece of a frame but its last must be a multiple of four bytes.
async fn read_unmasked(
    stream: &mut (impl AsyncRead + Unpin),
    out: &mut Vec<u8>,
    length: usize,
    mask: [u8; 4],
) -> io::Result<()> {
    let start = out.len();
    out.resize(start + length, 0);
    stream.read_exact(&mut out[start..]).await?;
    for (at, byte) in out[start..].iter_mut().enumerate() {
        *byte ^= mask[at % 4];
    }
    Ok(())
}

fn protocol_error(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}
