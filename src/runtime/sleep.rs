//! Where the executor's thread sleeps: in one `poll` of the pipes that tasks read and of one that other threads ring.
//!
//! smol's reactor keeps its own thread for sockets and timers. Sleeping in it took some twenty system calls a query.

use std::cell::{Cell, RefCell};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use rustix::event::{PollFd, PollFlags, Timespec};
use smol::future;

use super::{ANSWER_DUE, linger};

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const RUNG: u8 = 2;

thread_local! {
    /// An entry dies with the future that waits.
    static READERS: RefCell<Vec<Weak<Reader>>> = const { RefCell::new(Vec::new()) };
}

/// A task that waits for a pipe.
struct Reader {
    pipe: Box<dyn AsFd>,
    awaited: PollFlags,
    is_ready: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

struct Bell {
    state: AtomicU8,
    rope: PipeWriter,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        if self.state.swap(RUNG, Ordering::AcqRel) == ASLEEP {
            let _ = (&self.rope).write_all(&[0]);
        }
    }
}

pub fn block_on<T>(main: impl Future<Output = T>) -> T {
    let (mut ear, rope) = io::pipe().expect("two file descriptors are free at the start");
    let bell = Arc::new(Bell {
        state: AtomicU8::new(AWAKE),
        rope,
    });
    let waker = Waker::from(bell.clone());
    let mut main = pin!(main);
    loop {
        bell.state.swap(AWAKE, Ordering::AcqRel);
        if let Poll::Ready(outcome) = main.as_mut().poll(&mut Context::from_waker(&waker)) {
            return outcome;
        }
        if let Some(due) = ANSWER_DUE.get() {
            linger(due, || bell.state.load(Ordering::Acquire) == AWAKE);
        }
        let readers = waiting_readers();
        let is_idle = bell
            .state
            .compare_exchange(AWAKE, ASLEEP, Ordering::AcqRel, Ordering::Acquire)
            .is_ok();
        if !is_idle && readers.is_empty() {
            continue;
        }
        let mut watched = vec![PollFd::new(&ear, PollFlags::IN)];
        watched.extend(
            readers
                .iter()
                .map(|reader| PollFd::new(&reader.pipe, reader.awaited)),
        );
        // After a signal nothing is ready, and the loop comes round again.
        let _ = rustix::event::poll(&mut watched, (!is_idle).then_some(&Timespec::default()));
        bell.state.swap(AWAKE, Ordering::AcqRel);
        let was_rung = !watched[0].revents().is_empty();
        for (reader, watched) in readers.iter().zip(&watched[1..]) {
            if !watched.revents().is_empty() {
                reader.is_ready.set(true);
                reader.waker.take().into_iter().for_each(Waker::wake);
            }
        }
        if was_rung {
            let _ = ear.read(&mut [0; 16]);
        }
    }
}

/// Waits until a pipe has bytes or has ended, so that one read of it will not block.
pub async fn readable(pipe: impl AsFd + 'static) {
    wait_for(Box::new(pipe), PollFlags::IN).await;
}

/// Waits until the other end of a pipe or a local socket is closed.
pub async fn hung_up(pipe: impl AsFd + 'static) {
    wait_for(Box::new(pipe), PollFlags::HUP).await;
}

async fn wait_for(pipe: Box<dyn AsFd>, awaited: PollFlags) {
    let reader = Rc::new(Reader {
        pipe,
        awaited,
        is_ready: Cell::new(false),
        waker: Cell::new(None),
    });
    READERS.with_borrow_mut(|readers| readers.push(Rc::downgrade(&reader)));
    future::poll_fn(|cx| {
        if reader.is_ready.get() {
            return Poll::Ready(());
        }
        reader.waker.set(Some(cx.waker().clone()));
        Poll::Pending
    })
    .await;
}

fn waiting_readers() -> Vec<Rc<Reader>> {
    READERS.with_borrow_mut(|readers| {
        readers.retain(|reader| {
            reader
                .upgrade()
                .is_some_and(|reader| !reader.is_ready.get())
        });
        readers.iter().filter_map(Weak::upgrade).collect()
    })
}
