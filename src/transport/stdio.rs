//! MCP over standard input and output.

use std::io;
use std::rc::Rc;

use smol::channel::Receiver;
use smol::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use smol::{Unblock, future};

use super::outbox::{CALL_OVERHEAD, Outbox, Reply};
use crate::gateway::CurrentGateway;
use crate::mcp::{Frame, LineFramer, Session};

const READ_BYTES: usize = 16 << 10;

/// Serves until the input ends and what was read has been answered, or until nobody is left to read an answer.
pub async fn serve(current: &CurrentGateway) -> io::Result<()> {
    #[cfg(unix)]
    let _restore = BlockingModes::save();
    let (input, output) = (Input::open(), output());
    let (outbox, unsent) = Outbox::new(&current.get());
    let reading = async {
        read(input, current, outbox).await?;
        future::pending().await
    };
    // The writer ends once the reader and every call have dropped their senders.
    let writing = future::or(write(output, unsent), reader_gone());
    match future::or(reading, writing).await {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
            ) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

async fn read(mut input: Input, current: &CurrentGateway, outbox: Outbox) -> io::Result<()> {
    let session = Rc::new(Session::default());
    let dispatch = |frame: Frame| {
        let bytes = if let Frame::Message(bytes) = &frame {
            bytes.len()
        } else {
            0
        };
        let (session, gateway) = (session.clone(), current.get());
        let queued = gateway.queued().hold(bytes + CALL_OVERHEAD);
        outbox.answer(queued, async move {
            Some(session.handle(&gateway, &frame).await? + "\n")
        });
    };
    // Not `fill_buf`: at the end of input it reads twice, and panics if the second read has to wait.
    let (mut buffer, mut unread) = (vec![0; READ_BYTES], 0..0);
    let mut framer = LineFramer::new(0);
    let queued = current.get().queued().clone();
    loop {
        queued.room().await;
        outbox.room().await;
        if unread.is_empty() {
            unread = 0..input.read(&mut buffer).await?;
        }
        if unread.is_empty() {
            framer.finish().into_iter().for_each(dispatch);
            return Ok(());
        }
        framer.max_bytes = current.get().config().max_request_bytes;
        let (taken, frame) = framer.feed(&buffer[unread.clone()]);
        unread.start += taken;
        frame.into_iter().for_each(dispatch);
        // Input that never pauses must not starve the calls and the writer.
        future::yield_now().await;
    }
}

async fn write(
    mut output: Box<dyn AsyncWrite + Unpin>,
    replies: Receiver<Reply>,
) -> io::Result<()> {
    while let Ok(reply) = replies.recv().await {
        output.write_all(reply.text.as_bytes()).await?;
        output.flush().await?;
    }
    Ok(())
}

/// Ends when the client closes its end of the output, or dies. A write would show that only once a query had ended.
async fn reader_gone() -> io::Result<()> {
    #[cfg(unix)]
    if polled(io::stdout()).is_some() {
        crate::runtime::hung_up(io::stdout()).await;
        return Ok(());
    }
    future::pending().await
}

enum Input {
    #[cfg(unix)]
    Pipe(std::fs::File),
    Other(Unblock<io::Stdin>),
}

impl Input {
    fn open() -> Self {
        #[cfg(unix)]
        if let Some(pipe) = polled(io::stdin()) {
            return Self::Pipe(pipe);
        }
        Self::Other(Unblock::with_capacity(READ_BYTES, io::stdin()))
    }

    async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            #[cfg(unix)]
            Self::Pipe(pipe) => loop {
                crate::runtime::readable(io::stdin()).await;
                match io::Read::read(pipe, buffer) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    outcome => return outcome,
                }
            },
            Self::Other(stream) => stream.read(buffer).await,
        }
    }
}

fn output() -> Box<dyn AsyncWrite + Unpin> {
    #[cfg(unix)]
    if let Some(pipe) = polled(io::stdout()).and_then(|pipe| smol::Async::new(pipe).ok()) {
        return Box::new(pipe);
    }
    Box::new(Unblock::with_capacity(4 * READ_BYTES, io::stdout()))
}

/// Pipes and sockets are used without blocking, which saves two thread hand-offs per call.
/// A file cannot be polled, and a terminal is shared with the shell, so it must stay blocking.
#[cfg(unix)]
fn polled(stream: impl std::os::fd::AsFd) -> Option<std::fs::File> {
    use std::os::unix::fs::FileTypeExt;

    let file = std::fs::File::from(stream.as_fd().try_clone_to_owned().ok()?);
    let kind = file.metadata().ok()?.file_type();
    let is_pollable = kind.is_fifo() || kind.is_socket();
    (is_pollable && socket2::SockRef::from(&file).set_nonblocking(true).is_ok()).then_some(file)
}

/// Puts back what [`polled`] changes, since the programs that run next may share these pipes.
#[cfg(unix)]
struct BlockingModes([Option<bool>; 2]);

#[cfg(unix)]
impl BlockingModes {
    fn save() -> Self {
        use socket2::SockRef;
        Self([
            SockRef::from(&io::stdin()).nonblocking().ok(),
            SockRef::from(&io::stdout()).nonblocking().ok(),
        ])
    }
}

#[cfg(unix)]
impl Drop for BlockingModes {
    fn drop(&mut self) {
        use socket2::SockRef;
        for (stream, was) in [SockRef::from(&io::stdin()), SockRef::from(&io::stdout())]
            .iter()
            .zip(self.0)
        {
            let _ = was.map(|nonblocking| stream.set_nonblocking(nonblocking));
        }
    }
}
