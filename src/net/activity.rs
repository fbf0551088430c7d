//! When a peer last gave a sign of life, judged by bytes, so that a long message on a slow link counts.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Instant;

use smol::io::{AsyncRead, AsyncWrite};

use crate::runtime::lock;

/// The time of a peer's last sign of life, shared with the stream that notes it.
#[derive(Clone)]
pub struct Activity(Arc<Mutex<Instant>>);

/// A stream that notes each sign of life in an [`Activity`].
pub struct Watched<S> {
    stream: S,
    activity: Activity,
    /// The last write found the buffer full.
    was_blocked: bool,
}

impl Activity {
    pub fn last(&self) -> Instant {
        *lock(&self.0)
    }

    fn note(&self) {
        *lock(&self.0) = Instant::now();
    }
}

impl<S> Watched<S> {
    pub fn new(stream: S) -> (Self, Activity) {
        let activity = Activity(Arc::new(Mutex::new(Instant::now())));
        let watched = Self {
            stream,
            activity: activity.clone(),
            was_blocked: false,
        };
        (watched, activity)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if matches!(outcome, Poll::Ready(Ok(1..))) {
            self.activity.note();
        }
        outcome
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.stream).poll_write(cx, bytes);
        // The kernel takes bytes for a dead peer too. Only a full buffer that drains shows that they arrive.
        if self.was_blocked && matches!(outcome, Poll::Ready(Ok(1..))) {
            self.activity.note();
        }
        self.was_blocked = outcome.is_pending();
        outcome
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(cx)
    }
}
