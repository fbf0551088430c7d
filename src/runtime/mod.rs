//! The one executor that runs all protocol work.

use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use smol::future::{self, BoxedLocal, FutureExt};
use smol::{LocalExecutor, Task, Timer};

thread_local! {
    // Leaked, so that no task is dropped in the middle of the thread's teardown.
    static EXECUTOR: &'static LocalExecutor<'static> = Box::leak(Box::default());
}

/// Runs `main`, and every spawned task beside it, until `main` ends.
pub fn block_on<T>(main: impl Future<Output = T>) -> T {
    smol::block_on(EXECUTOR.with(|executor| *executor).run(main))
}

/// Starts a task on this thread's executor. Dropping the handle cancels it.
pub fn spawn(task: impl Future<Output = ()> + 'static) -> Task<()> {
    EXECUTOR.with(|executor| executor.spawn(Box::pin(task)))
}

/// Gives `None`, and drops `work`, if the deadline comes first.
pub async fn until<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    let timeout = async {
        Timer::at(deadline).await;
        None
    };
    future::or(async { Some(work.await) }, timeout).await
}

/// Runs `task` up to its first wait right now, and the rest in the background.
///
/// Messages started this way take effect in the order they arrived.
pub fn start(task: impl Future<Output = ()> + 'static) {
    let mut task: BoxedLocal<()> = Box::pin(task);
    // The executor polls the task again with a real waker, so no wake is lost.
    let mut context = Context::from_waker(Waker::noop());
    if task.as_mut().poll(&mut context).is_pending() {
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
                *pending = None;
                *output = Some(value);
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

/// Locks a mutex even if a holder has panicked, since a panic fails one call and the process goes on.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
