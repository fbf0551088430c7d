//! MCP over standard input and output.

use std::io;
use std::rc::Rc;

use smol::channel::Receiver;
use smol::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use smol::{Unblock, future};
#[cfg(unix)]
use socket2::SockRef;

use super::outbox::{CALL_OVERHEAD, Outbox, Reply};
use crate::gateway::{Caller, CurrentGateway};
use crate::mcp::{Frame, LineFramer, Session};

const READ_BYTES: usize = 16 << 10;

/// Serves until the input ends and what was read has been answered, or until nobody is left to read an answer.
pub async fn serve(current: &CurrentGateway) -> io::Result<()> {
    #[cfg(unix)]
    let _restore = BlockingModes::save();
    let input = open_input();
    let output = open_output();
    let (outbox, unsent) = Outbox::new(&current.get());
    let reading = async {
        read(input, current, outbox).await?;
        future::pending().await
    };
    // The writer ends once the reader and every call have dropped their senders.
    let writing = future::or(write(output, unsent), wait_for_client_exit());
    match future::or(reading, writing).await {
        Err(error) if is_disconnection(&error) => Ok(()),
        outcome => outcome,
    }
}

fn is_disconnection(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
    )
}

async fn read(
    mut input: Box<dyn AsyncRead + Unpin>,
    current: &CurrentGateway,
    outbox: Outbox,
) -> io::Result<()> {
    let session = Rc::new(Session::default());
    let dispatch = |frame: Frame| {
        let bytes = if let Frame::Message(bytes) = &frame {
            bytes.len()
        } else {
            0
        };
        let session = session.clone();
        let caller = Caller::new(current.get(), None);
        let queued = caller.backlog().queued().reserve(bytes + CALL_OVERHEAD);
        outbox.answer(queued, async move {
            Some(session.handle(&caller, &frame).await?.json + "\n")
        });
    };
    // Not `fill_buf`: at the end of input it reads twice, and panics if the second read has to wait.
    let mut buffer = vec![0; READ_BYTES];
    let mut unread = 0..0;
    let mut framer = LineFramer::new(0);
    let queued = current.get().backlog().queued().clone();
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
async fn wait_for_client_exit() -> io::Result<()> {
    #[cfg(unix)]
    if let Some(output) = make_async(io::stdout()) {
        // The reactor reports a hang-up as readable. On a socket so are input and a half-close, and those would be
        // reported again at once, so from the first report on a thread waits for the hang-up alone.
        output.readable().await?;
        smol::unblock(|| crate::os::wait_for_hang_up(io::stdout())).await;
        return Ok(());
    }
    future::pending().await
}

fn open_input() -> Box<dyn AsyncRead + Unpin> {
    #[cfg(unix)]
    if let Some(pipe) = make_async(io::stdin()) {
        return Box::new(pipe);
    }
    Box::new(Unblock::with_capacity(READ_BYTES, io::stdin()))
}

fn open_output() -> Box<dyn AsyncWrite + Unpin> {
    #[cfg(unix)]
    if let Some(pipe) = make_async(io::stdout()) {
        return Box::new(pipe);
    }
    Box::new(Unblock::with_capacity(4 * READ_BYTES, io::stdout()))
}

/// Hands a pipe or a socket to the reactor, which makes it non-blocking. Anything else gives `None`: a file cannot be
/// polled, and a terminal is shared with the shell, so it must stay blocking.
#[cfg(unix)]
fn make_async(stream: impl std::os::fd::AsFd) -> Option<smol::Async<std::fs::File>> {
    use std::os::unix::fs::FileTypeExt;

    let file = std::fs::File::from(stream.as_fd().try_clone_to_owned().ok()?);
    let kind = file.metadata().ok()?.file_type();
    if !kind.is_fifo() && !kind.is_socket() {
        return None;
    }
    smol::Async::new(file).ok()
}

/// Puts back what [`make_async`] changes, since the programs that run next may share these pipes.
#[cfg(unix)]
struct BlockingModes {
    was_stdin_nonblocking: Option<bool>,
    was_stdout_nonblocking: Option<bool>,
}

#[cfg(unix)]
impl BlockingModes {
    fn save() -> Self {
        Self {
            was_stdin_nonblocking: SockRef::from(&io::stdin()).nonblocking().ok(),
            was_stdout_nonblocking: SockRef::from(&io::stdout()).nonblocking().ok(),
        }
    }
}

#[cfg(unix)]
impl Drop for BlockingModes {
    fn drop(&mut self) {
        if let Some(mode) = self.was_stdin_nonblocking {
            let _ = SockRef::from(&io::stdin()).set_nonblocking(mode);
        }
        if let Some(mode) = self.was_stdout_nonblocking {
            let _ = SockRef::from(&io::stdout()).set_nonblocking(mode);
        }
    }
}
