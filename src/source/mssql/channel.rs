//! A session's packets: whole messages go out, and an answer comes in as a stream of fields.
//!
//! A read can be dropped at any point. That loses the place among the fields, but never the one among the packets.

use std::io;

use smol::future;
use smol::io::{AsyncReadExt, AsyncWriteExt};

use super::fault::{Fault, malformed};
use super::packet::{self, HEADER_BYTES, LAST};
use super::settings::Tds;
use super::tds::{done, message, token};
use crate::net::Stream;

/// While an answer keeps coming, other calls get the thread after this much.
const TURN_BYTES: usize = 32 << 10;
/// Enough for a DONE token of any version.
const ENDING_BYTES: usize = 13;
const ATTENTION_PACKET: [u8; HEADER_BYTES] =
    [message::ATTENTION, LAST, 0, HEADER_BYTES as u8, 0, 0, 1, 0];

/// The stream of a session that is logged in, with the one packet that is being read.
pub struct Channel {
    stream: Stream,
    pub tds: Tds,
    /// Stays set if a message was dropped half sent.
    is_sending: bool,
    /// The current packet with its header, 64 KiB at most.
    packet: Vec<u8>,
    /// How much of a packet has come while it is not whole, and otherwise 0.
    arrived: usize,
    /// Where the next field starts.
    at: usize,
    is_last: bool,
    /// The last bytes of the packets so far.
    ending: [u8; ENDING_BYTES],
    read_this_turn: usize,
}

impl Channel {
    pub fn new(stream: Stream, tds: Tds) -> Self {
        Self {
            stream,
            tds,
            is_sending: false,
            packet: Vec::new(),
            arrived: 0,
            at: 0,
            is_last: true,
            ending: [0; ENDING_BYTES],
            read_this_turn: 0,
        }
    }

    /// Sends the packets of a request, or the next of them. The last answer must have been read to its end.
    pub async fn send(&mut self, packets: &[u8]) -> Result<(), Fault> {
        self.at = self.packet.len();
        self.is_last = false;
        self.write(packets).await
    }

    /// Sends an attention, and says whether the server confirmed it. The caller bounds the wait.
    ///
    /// Every message ends with a DONE, so the confirmation can be found without following the tokens before it.
    /// It comes as a message of its own if the request had ended already.
    pub async fn cancel(&mut self) -> bool {
        if self.write(&ATTENTION_PACKET).await.is_err() {
            return false;
        }
        loop {
            self.is_last = false;
            if self.skip_message().await.is_err() {
                return false;
            }
            if let [token::DONE, status, ..] = self.ending[ENDING_BYTES - self.tds.done_bytes()..]
                && usize::from(status) & done::ATTENTION != 0
            {
                return true;
            }
        }
    }

    /// Closes this side, and waits until the server has closed its own. The caller bounds the wait.
    pub async fn hang_up(&mut self) {
        if self.stream.close().await.is_ok() {
            while self.receive().await.is_ok() {}
        }
    }

    /// Reads a little-endian number of up to four bytes.
    pub async fn number(&mut self, width: usize) -> Result<usize, Fault> {
        let mut number = [0; size_of::<usize>()];
        let mut filled = 0;
        let mut add = |bytes: &[u8]| {
            number[filled..][..bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        };
        self.pass(width, &mut add).await?;
        Ok(usize::from_le_bytes(number))
    }

    pub async fn bytes(&mut self, count: usize) -> Result<Vec<u8>, Fault> {
        let mut all = Vec::new();
        self.append(count, &mut all).await?;
        Ok(all)
    }

    /// Reads `count` bytes onto `all`. Memory is taken as the bytes arrive, and not on the word of `count`.
    pub async fn append(&mut self, count: usize, all: &mut Vec<u8>) -> Result<(), Fault> {
        self.pass(count, &mut |bytes| all.extend_from_slice(bytes))
            .await
    }

    pub async fn skip(&mut self, count: usize) -> Result<(), Fault> {
        self.pass(count, &mut |_| ()).await
    }

    /// Skips a count that is `width` bytes wide, and that many items of `item_bytes`.
    pub async fn skip_counted(&mut self, width: usize, item_bytes: usize) -> Result<(), Fault> {
        let count = self.number(width).await?;
        self.skip(count.saturating_mul(item_bytes)).await
    }

    /// Whether the message has no more fields. Its last packet can be empty.
    pub async fn has_ended(&mut self) -> Result<bool, Fault> {
        while self.at == self.packet.len() && !self.is_last {
            self.receive().await?;
        }
        Ok(self.at == self.packet.len())
    }

    /// Lets the server finish a request whose answer cannot be read.
    pub async fn skip_message(&mut self) -> Result<(), Fault> {
        self.check_not_sending()?;
        while !self.is_last {
            self.receive().await?;
        }
        Ok(())
    }

    async fn write(&mut self, packets: &[u8]) -> Result<(), Fault> {
        self.check_not_sending()?;
        self.is_sending = true;
        self.stream.write_all(packets).await.map_err(to_fault)?;
        self.stream.flush().await.map_err(to_fault)?;
        self.is_sending = false;
        Ok(())
    }

    /// The server runs no part of a message that it has not got whole, and would take more bytes for the rest.
    fn check_not_sending(&self) -> Result<(), Fault> {
        if self.is_sending {
            Err(Fault::Broken("a request was sent in part".into()))
        } else {
            Ok(())
        }
    }

    /// Hands the next `count` bytes to `take`, in as many pieces as they span packets.
    async fn pass(&mut self, mut count: usize, take: &mut dyn FnMut(&[u8])) -> Result<(), Fault> {
        while count > 0 {
            if self.has_ended().await? {
                return Err(malformed("it is cut short"));
            }
            let piece = count.min(self.packet.len() - self.at);
            take(&self.packet[self.at..][..piece]);
            self.at += piece;
            count -= piece;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<(), Fault> {
        if self.read_this_turn > TURN_BYTES {
            self.read_this_turn = 0;
            future::yield_now().await;
        }
        self.fill(HEADER_BYTES).await?;
        let header = std::array::from_fn(|at| self.packet[at]);
        let body_bytes = packet::body_length(header).map_err(to_fault)?;
        self.fill(HEADER_BYTES + body_bytes).await?;
        self.read_this_turn += self.arrived;
        self.arrived = 0;
        self.at = HEADER_BYTES;
        self.is_last = packet::is_last(header);

        let body = &self.packet[HEADER_BYTES..];
        let fresh = body.len().min(ENDING_BYTES);
        self.ending.rotate_left(fresh);
        self.ending[ENDING_BYTES - fresh..].copy_from_slice(&body[body.len() - fresh..]);
        Ok(())
    }

    /// Reads until `length` bytes of the packet have come.
    async fn fill(&mut self, length: usize) -> Result<(), Fault> {
        while self.arrived < length {
            self.packet.resize(length, 0);
            let room = &mut self.packet[self.arrived..];
            match self.stream.read(room).await.map_err(to_fault)? {
                0 => return Err(Fault::Broken("the server closed the connection".into())),
                read => self.arrived += read,
            }
        }
        Ok(())
    }
}

fn to_fault(error: io::Error) -> Fault {
    Fault::Broken(error.to_string())
}
