//! The one executor that runs all protocol work.

mod linger;
#[cfg(unix)]
mod sleep;

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use event_listener::Event;
pub use linger::linger;
#[cfg(unix)]
pub use sleep::{hung_up, readable};
#[cfg(not(unix))]
use smol as sleep;
use smol::future::{self, BoxedLocal, FutureExt};
use smol::{LocalExecutor, Task, Timer};

/// Most calls end well within this.
const TICK: Duration = Duration::from_millis(50);
/// Enough for a lookup on a database nearby.
const QUICK_ANSWER: Duration = Duration::from_millis(1);

static TICKED: Event = Event::new();

thread_local! {
    // Leaked, so that no task is dropped in the middle of the thread's teardown.
    static EXECUTOR: &'static LocalExecutor<'static> = Box::leak(Box::default());
    static IS_TICKING: Cell<bool> = const { Cell::new(false) };
    /// Until then the executor lingers before it sleeps.
    static ANSWER_DUE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Runs `main`, and every spawned task beside it, until `main` ends.
pub fn block_on<T>(main: impl Future<Output = T>) -> T {
    sleep::block_on(EXECUTOR.with(|executor| *executor).run(main))
}

/// Starts a task on this thread's executor. Dropping the handle cancels it.
pub fn spawn(task: impl Future<Output = ()> + 'static) -> Task<()> {
    EXECUTOR.with(|executor| executor.spawn(Box::pin(task)))
}

/// Gives `None`, and drops `work`, if the deadline comes first.
pub async fn until<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    future::or(async { Some(work.await) }, async {
        Timer::at(deadline).await;
        None
    })
    .await
}

/// [`until`] for the executor's busiest waits. Setting a timer wakes the reactor's thread, so these share one
/// short timer, and only work that outlasts it sets its own.
pub async fn until_lazily<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    future::or(async { Some(work.await) }, async {
        if deadline > Instant::now() + TICK {
            next_tick().await;
        }
        Timer::at(deadline).await;
        None
    })
    .await
}

async fn next_tick() {
    let ticked = TICKED.listen();
    if !IS_TICKING.replace(true) {
        spawn(async {
            Timer::after(TICK).await;
            IS_TICKING.set(false);
            TICKED.notify(usize::MAX);
        })
        .detach();
    }
    ticked.await;
}

/// Waits for what another thread has just been asked for.
pub async fn answer_of_thread<T>(answer: impl Future<Output = T>) -> T {
    ANSWER_DUE.set(Some(Instant::now() + QUICK_ANSWER));
    let answer = answer.await;
    ANSWER_DUE.set(None);
    answer
}

/// Runs `task` up to its first wait right now, and the rest in the background.
///
/// Messages started this way take effect in the order they arrived.
pub fn start(task: impl Future<Output = ()> + 'static) {
    let mut task: BoxedLocal<()> = Box::pin(task);
    if task
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()))
        .is_pending()
    {
        spawn(task).detach();
    }
}

/// Runs a few futures side by side and gives their outputs in order. Each wake polls all that remain.
pub async fn join_all<F: Future>(work: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    let mut slots: Vec<_> = work
        .into_iter()
        .map(|work| (Some(Box::pin(work)), None))
        .collect();
    future::poll_fn(|cx| {
        for (pending, output) in &mut slots {
            if let Some(Poll::Ready(value)) = pending.as_mut().map(|work| work.as_mut().poll(cx)) {
                (*pending, *output) = (None, Some(value));
            }
        }
        if slots.iter().all(|(pending, _)| pending.is_none()) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
    slots.into_iter().filter_map(|(_, output)| output).collect()
}

/// Gives `None` if `work` panics.
pub async fn catch_panic<T>(work: impl Future<Output = T>) -> Option<T> {
    AssertUnwindSafe(work).catch_unwind().await.ok()
}
