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
/// After each piece that is skipped or tiny, so that a message without end cannot keep the thread busy.
const PAUSE: Duration = Duration::from_millis(1);
const DRAIN_BYTES: u64 = 1 << 20;
const LONGEST_CONTROL: u64 = 125;

pub struct Reader {
    stream: BufReader<Box<dyn AsyncRead + Unpin>>,
    /// The fragments so far, between which a control frame may come.
    message: Vec<u8>,
    /// Their length, with what was not kept.
    length: Option<u64>,
    has_closed: bool,
}

pub enum Received {
    Message(Vec<u8>),
    /// The start of a message that was skipped.
    TooLong(Vec<u8>),
    Ping(Vec<u8>),
    Pong,
    Close,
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
            let (header, mask, length) = self.header().await?;
            match (header.opcode, self.length) {
                (OpCode::Control(kind), _) if header.is_final && length <= LONGEST_CONTROL => {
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
                _ => return Err(broken("a frame is out of place")),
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
            self.length = Some(total).filter(|_| !header.is_final);
            if header.is_final {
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

    async fn header(&mut self) -> io::Result<(FrameHeader, [u8; 4], u64)> {
        let mut bytes = [0; 14];
        for count in 1..=bytes.len() {
            self.stream.read_exact(&mut bytes[count - 1..count]).await?;
            match FrameHeader::parse(&mut Cursor::new(&bytes[..count])) {
                Ok(None) => {}
                Ok(Some((
                    header @ FrameHeader {
                        mask: Some(mask),
                        rsv1: false,
                        rsv2: false,
                        rsv3: false,
                        ..
                    },
                    length,
                ))) => {
                    return Ok((header, mask, length));
                }
                _ => break,
            }
        }
        Err(broken("a frame's header is not valid"))
    }
}

pub fn text(message: &str) -> Vec<u8> {
    frame(OpCode::Data(Data::Text), message.as_bytes())
}

pub fn pong(payload: &[u8]) -> Vec<u8> {
    frame(OpCode::Control(Control::Pong), payload)
}

pub fn close(code: CloseCode, reason: &str) -> Vec<u8> {
    frame(
        OpCode::Control(Control::Close),
        &[&u16::from(code).to_be_bytes(), reason.as_bytes()].concat(),
    )
}

pub async fn write(stream: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    stream.write_all(frame).await?;
    stream.flush().await
}

fn frame(opcode: OpCode, payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::with_capacity(payload.len() + 10);
    // Writing to a vector cannot fail.
    let _ = FrameHeader {
        opcode,
        ..FrameHeader::default()
    }
    .format(payload.len() as u64, &mut frame);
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
    out[start..]
        .iter_mut()
        .enumerate()
        .for_each(|(at, byte)| *byte ^= mask[at % 4]);
    Ok(())
}

fn broken(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}
