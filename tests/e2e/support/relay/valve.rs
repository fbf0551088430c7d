//! A reader that a test can pause, or cut after a number of bytes.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

use smol::io::AsyncRead;

/// The test's handle. A change holds for every read after the call returns.
#[derive(Clone, Default)]
pub struct Valve(Arc<Mutex<State>>);

/// What a [`Valve`] and its [`Reader`] share.
#[derive(Default)]
struct State {
    is_paused: bool,
    paused_reader: Option<Waker>,
    bytes_until_cut: Option<usize>,
}

impl Valve {
    pub fn wrap<R>(&self, reader: R) -> Reader<R> {
        Reader {
            inner: reader,
            valve: self.clone(),
        }
    }

    pub fn pause(&self) {
        self.0.lock().unwrap().is_paused = true;
    }

    pub fn resume(&self) {
        let mut state = self.0.lock().unwrap();
        state.is_paused = false;
        if let Some(reader) = state.paused_reader.take() {
            reader.wake();
        }
    }

    pub fn cut_after(&self, bytes: usize) {
        self.0.lock().unwrap().bytes_until_cut = Some(bytes);
    }
}

/// A stream whose reading a [`Valve`] can pause or cut.
pub struct Reader<R> {
    inner: R,
    valve: Valve,
}

impl<R: AsyncRead + Unpin> AsyncRead for Reader<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let Self { inner, valve } = self.get_mut();
        let mut state = valve.0.lock().unwrap();
        if state.is_paused {
            state.paused_reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        let count = ready!(Pin::new(inner).poll_read(context, buffer))?;
        if let Some(left) = &mut state.bytes_until_cut {
            if count >= *left {
                return Poll::Ready(Err(io::Error::other("the test cut the link")));
            }
            *left -= count;
        }
        Poll::Ready(Ok(count))
    }
}
