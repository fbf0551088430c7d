//! Interrupts the server's work, and waits until it shows that the work has ended.
//!
//! The client sends an interrupt marker and a reset marker. Once the server has given up the call, it sends a reset
//! marker of its own and then the call's error, ORA-01013.

use std::io;
use std::time::{Duration, Instant};

use smol::io::{AsyncReadExt, AsyncWriteExt};

use super::listener::{DATA, MARKER, TYPE_AT};
use crate::net::Stream;
use crate::runtime;

pub const INTERRUPT: [u8; 11] = [0, 0, 0, 11, MARKER, 0, 0, 0, 1, 0, 3];
const RESET: [u8; 11] = [0, 0, 0, 11, MARKER, 0, 0, 0, 1, 0, 2];
const END_OF_FILE: [u8; 10] = [0, 0, 0, 10, DATA, 0, 0, 0, 0, 0x40];
const STOP_TIME: Duration = Duration::from_secs(5);
/// How long the server then has to end the session.
const CLOSE_TIME: Duration = Duration::from_millis(500);

/// Follows the packets in the bytes that the server sends.
#[derive(Default)]
pub struct PacketWatcher {
    /// The start of the current packet, up to the length of a marker.
    head: Vec<u8>,
    /// How much of the current packet has passed.
    passed: usize,
    has_reset: bool,
    has_stopped: bool,
}

/// Interrupts the call, and says whether the server confirmed the stop.
pub async fn interrupt(server: &mut Stream, mut watch: PacketWatcher) -> bool {
    // The server also resets the link for each ordinary error.
    watch.has_reset = false;
    watch.has_stopped = false;
    let mut buffer = vec![0; 16 << 10];
    let stopped = async {
        server.write_all(&[INTERRUPT, RESET].concat()).await?;
        server.flush().await?;
        while !watch.has_stopped {
            match server.read(&mut buffer).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => watch.follow(&buffer[..count]),
            }
        }
        io::Result::Ok(())
    };
    let outcome = runtime::until(Instant::now() + STOP_TIME, stopped).await;
    matches!(outcome, Some(Ok(())))
}

/// Asks the server to end the session, and waits for it to close the connection.
pub async fn close(mut server: Stream) {
    let closed = async {
        server.write_all(&END_OF_FILE).await?;
        server.flush().await?;
        smol::io::copy(&mut server, smol::io::sink()).await
    };
    runtime::until(Instant::now() + CLOSE_TIME, closed).await;
}

impl PacketWatcher {
    pub fn follow(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let length = self
                .head
                .first_chunk()
                .map(|length| (u32::from_be_bytes(*length) as usize).max(TYPE_AT + 1));
            let count = (length.unwrap_or(TYPE_AT) - self.passed).min(bytes.len());
            let (piece, rest) = bytes.split_at(count);
            self.head
                .extend(piece.iter().take(RESET.len() - self.head.len()));
            self.passed += count;
            bytes = rest;
            if length == Some(self.passed) {
                self.has_stopped |= self.has_reset && self.head[TYPE_AT] == DATA;
                self.has_reset |= self.head[TYPE_AT] == MARKER && self.head.last() == RESET.last();
                self.head.clear();
                self.passed = 0;
            }
        }
    }
}
