//! One WebSocket connection from an agent.
//!
//! The connection's own thread reads and writes all the time, as a real relay would, so that pings are answered
//! while the test does something else. The test holds a [`Link`], which talks to that thread through channels.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, mem, thread};

use smol::channel::{self, Receiver, Sender};
use smol::future::{self, FutureExt};
use smol::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::super::PATIENCE;
use super::super::listener::within;
use super::frame::{self, Frame, violation};
use super::valve::Valve;

/// The codes that RFC 6455 reserves for a close frame without a code, and for no close frame at all.
const NO_CODE: u16 = 1005;
const NO_CLOSE_FRAME: u16 = 1006;

/// Dropping it drops the connection.
pub struct Link {
    /// The path that the agent asked for.
    pub path: String,
    pub valve: Valve,
    writer: Writer,
    messages: Receiver<String>,
    pongs: Receiver<Vec<u8>>,
    status: Arc<Status>,
    /// The connection ends when this is closed.
    stop: Sender<()>,
}

/// What the future that serves a link reports to its [`Link`].
#[derive(Default)]
struct Status {
    is_write_blocked: AtomicBool,
    has_sent_close: AtomicBool,
    /// The code of the agent's close frame, or why none came.
    ending: OnceLock<io::Result<u16>>,
}

impl Link {
    /// Gives the handle, and the future that serves the connection until it ends.
    pub fn open(
        stream: impl AsyncRead + AsyncWrite + Unpin,
        path: String,
    ) -> (Self, impl Future<Output = ()>) {
        let (queue, queued) = channel::unbounded();
        let (message_sender, messages) = channel::unbounded();
        let (pong_sender, pongs) = channel::unbounded();
        let (stop, stopped) = channel::bounded(1);
        let (running, ended) = channel::bounded(1);
        let valve = Valve::default();
        let status = Arc::new(Status::default());
        let writer = Writer { queue, ended };
        let (input, output) = smol::io::split(stream);
        let input = valve.wrap(input);
        let reader = Reader {
            messages: message_sender,
            pongs: pong_sender,
            writer: writer.clone(),
            status: status.clone(),
        };
        let link = Self {
            path,
            valve,
            writer,
            messages,
            pongs,
            status: status.clone(),
            stop,
        };
        let serve = async move {
            let stop = async { stopped.recv().await.unwrap_or(()) };
            stop.or(reader.run(input))
                .or(write_queued(output, queued, &status))
                .await;
            drop(running);
        };
        (link, serve)
    }

    /// Returns once the operating system has taken the bytes.
    #[track_caller]
    pub fn write(&self, bytes: Vec<u8>) {
        let is_written =
            within(PATIENCE, self.writer.write(bytes)).expect("the agent reads in time");
        assert!(
            is_written,
            "the link is closed: {:?}",
            self.status.ending.get()
        );
    }

    /// Writes `bytes` again and again in the background, until the link ends.
    pub fn flood(&self, bytes: Vec<u8>) {
        let writer = self.writer.clone();
        thread::spawn(move || while smol::block_on(writer.write(bytes.clone())) {});
    }

    pub fn is_write_blocked(&self) -> bool {
        self.status.is_write_blocked.load(Ordering::SeqCst)
    }

    /// Messages that came before the link ended can still be had after it.
    #[track_caller]
    pub fn receive_within(&self, time: Duration) -> Option<String> {
        match within(time, self.messages.recv())? {
            Ok(text) => Some(text),
            Err(_) => panic!("the link is closed: {:?}", self.status.ending.get()),
        }
    }

    #[track_caller]
    pub fn ping(&self) {
        let payload = fastrand::u32(..).to_be_bytes();
        self.write(frame::encode(frame::PING, &payload));
        let pong = within(PATIENCE, self.pongs.recv()).expect("a pong in time");
        assert_eq!(pong.expect("a pong before the link ends"), payload);
    }

    /// Sends a close frame, unless the agent was quicker, and waits for the link to end.
    #[track_caller]
    pub fn close(&self, code: u16, reason: &str) {
        let payload = [&code.to_be_bytes(), reason.as_bytes()].concat();
        self.writer.queue_close(&payload, &self.status);
        self.wait_for_end();
    }

    /// Drops the connection with no close frame.
    #[track_caller]
    pub fn cut(&self) {
        self.stop.close();
        self.wait_for_end();
    }

    /// Gives the agent's close code, and fails if the agent broke the protocol.
    #[track_caller]
    pub fn wait_for_end(&self) -> u16 {
        within(PATIENCE, self.writer.wait_for_end()).expect("the link ends in time");
        match self.status.ending.get() {
            Some(Ok(code)) => *code,
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                panic!("the agent broke the protocol: {error}")
            }
            _ => NO_CLOSE_FRAME,
        }
    }
}

/// Bytes to write, and where to say whether that worked.
type Queued = (Vec<u8>, Sender<bool>);

/// Hands bytes to [`write_queued`].
#[derive(Clone)]
struct Writer {
    queue: Sender<Queued>,
    /// Nothing is sent on this. It closes when the connection has ended.
    ended: Receiver<()>,
}

impl Writer {
    fn queue(&self, bytes: Vec<u8>) -> Receiver<bool> {
        let (report, outcome) = channel::bounded(1);
        // If the link has ended, `report` is dropped here, and `outcome` shows that.
        let _ = self.queue.try_send((bytes, report));
        outcome
    }

    /// Each side sends one close frame, whichever of them starts.
    fn queue_close(&self, payload: &[u8], status: &Status) {
        if !status.has_sent_close.swap(true, Ordering::SeqCst) {
            self.queue(frame::encode(frame::CLOSE, payload));
        }
    }

    /// Whether the bytes were written before the link ended.
    async fn write(&self, bytes: Vec<u8>) -> bool {
        let outcome = self.queue(bytes);
        let ended = async {
            self.wait_for_end().await;
            outcome.try_recv().ok()
        };
        async { outcome.recv().await.ok() }.or(ended).await == Some(true)
    }

    async fn wait_for_end(&self) {
        let _ = self.ended.recv().await;
    }
}

/// A failed write does not end the link, since the agent's close frame may still be waiting to be read.
async fn write_queued(
    mut output: impl AsyncWrite + Unpin,
    queued: Receiver<Queued>,
    status: &Status,
) {
    while let Ok((bytes, report)) = queued.recv().await {
        let mut write = pin!(async {
            output.write_all(&bytes).await?;
            output.flush().await
        });
        let outcome = match future::poll_once(&mut write).await {
            Some(outcome) => outcome,
            None => {
                status.is_write_blocked.store(true, Ordering::SeqCst);
                write.await
            }
        };
        status.is_write_blocked.store(false, Ordering::SeqCst);
        let _ = report.try_send(outcome.is_ok());
    }
    let _ = output.close().await;
}

/// Sorts the agent's frames, and answers those that the protocol itself must answer.
struct Reader {
    messages: Sender<String>,
    pongs: Sender<Vec<u8>>,
    writer: Writer,
    status: Arc<Status>,
}

impl Reader {
    async fn run(self, input: impl AsyncRead + Unpin) {
        let ending = self.read_until_close(input).await;
        if self.status.ending.get_or_init(|| ending).is_ok() {
            // The writer ends the link, once it has sent our own close frame.
            self.writer.queue.close();
            future::pending().await
        }
    }

    async fn read_until_close(&self, mut input: impl AsyncRead + Unpin) -> io::Result<u16> {
        let mut message = Vec::new();
        let mut next_data_opcode = frame::TEXT;
        loop {
            let Frame {
                opcode,
                is_final,
                payload,
            } = frame::read(&mut input).await?;
            match opcode {
                frame::PING => drop(self.writer.queue(frame::encode(frame::PONG, &payload))),
                frame::PONG => drop(self.pongs.try_send(payload)),
                frame::CLOSE => {
                    self.writer.queue_close(&payload, &self.status);
                    return Ok(payload
                        .first_chunk()
                        .map_or(NO_CODE, |code| u16::from_be_bytes(*code)));
                }
                _ if opcode != next_data_opcode => {
                    return Err(violation("a frame is not part of a text"));
                }
                _ if is_final => {
                    message.extend(payload);
                    let text = String::from_utf8(mem::take(&mut message));
                    let _ = self
                        .messages
                        .try_send(text.map_err(|_| violation("a text is not UTF-8"))?);
                    next_data_opcode = frame::TEXT;
                }
                _ => {
                    message.extend(payload);
                    next_data_opcode = frame::CONTINUATION;
                }
            }
        }
    }
}
