//! Runs a session beside its caller: as a task, or on a thread of its own if the driver blocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use smol::channel::{self, Receiver, Sender};
use smol::lock::SemaphoreGuardArc;
use smol::{Task, future};

use super::driver::{Driver, Interrupt};
use super::session::{Endpoint, Job, Session};
use crate::error::{Error, Kind, Result};
use crate::net::egress;
use crate::runtime;

/// Room for a driver's deepest document. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 1 << 20;
/// How long an interrupted session may take to end. Each driver gives up sooner by itself, so this is a last resort.
const LONGEST_STOP: Duration = Duration::from_secs(60);
/// What a session holds even with no connection: its task or the pages that its thread has touched.
const SESSION_BYTES: usize = 32 << 10;

/// A job to run, or with `None` the order to connect.
type Order = Option<Box<dyn Job>>;

pub struct Worker {
    jobs: Sender<(Order, Instant)>,
    /// Closes when the session ends.
    outcomes: Receiver<(Order, Result<()>)>,
    interrupt: Interrupt,
    /// The connection's, as of its last job.
    idle_bytes: Arc<AtomicUsize>,
    /// `None` for a thread.
    task: Option<Task<()>>,
    /// This session's share of `max_connections`.
    _permit: SemaphoreGuardArc,
}

impl Worker {
    pub fn spawn(
        endpoint: Arc<Endpoint>,
        driver: &'static Driver,
        permit: SemaphoreGuardArc,
    ) -> Result<Self> {
        let (jobs, inbox) = channel::bounded::<(Order, Instant)>(1);
        let (outbox, outcomes) = channel::bounded(1);
        let interrupt = Interrupt::default();
        let session_interrupt = interrupt.clone();
        let idle_bytes = Arc::new(AtomicUsize::new(0));
        let session_idle_bytes = idle_bytes.clone();
        let hosts = endpoint.config.allow_hosts.clone();
        let serve = move || {
            egress::with_allow_list(hosts, async move {
                let mut session = Session::new(endpoint, driver, session_interrupt);
                while let Ok((mut job, deadline)) = inbox.recv().await {
                    let has_job = job.is_some();
                    let outcome = session.run(job.as_deref_mut(), deadline).await;
                    session_idle_bytes.store(session.idle_bytes(), Ordering::Relaxed);
                    if outbox.try_send((job, outcome)).is_err() {
                        break;
                    }
                    if has_job {
                        session.reset().await;
                    }
                }
                // The connection has closed before `outcomes` does, which frees its slot.
                drop(session);
                drop(outbox);
            })
        };
        let task = if driver.blocks {
            thread::Builder::new()
                .name(driver.engine.name.into())
                .stack_size(STACK_BYTES)
                .spawn(move || future::block_on(serve()))
                .map_err(|error| {
                    Error::new(Kind::Internal, format!("cannot start a thread: {error}"))
                })?;
            None
        } else {
            Some(runtime::spawn(serve()))
        };
        Ok(Self {
            jobs,
            outcomes,
            interrupt,
            idle_bytes,
            task,
            _permit: permit,
        })
    }

    /// If this future is dropped, the worker is good only for [`Self::finishes_within`] and [`Self::stop`].
    pub async fn run(&self, order: &mut Order, deadline: Instant) -> Result<()> {
        let ended = || Error::new(Kind::Internal, "the connection's thread has ended");
        self.jobs
            .try_send((order.take(), deadline))
            .map_err(|_| ended())?;
        let (returned, outcome) = self.outcomes.recv().await.map_err(|_| ended())?;
        *order = returned;
        outcome
    }

    /// Waits for the order whose caller has left. If it ends in time, the worker can take another.
    pub async fn finishes_within(&self, wait: Duration) -> bool {
        runtime::until(Instant::now() + wait, self.outcomes.recv())
            .await
            .is_some()
    }

    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    pub fn idle_bytes(&self) -> usize {
        SESSION_BYTES + self.idle_bytes.load(Ordering::Relaxed)
    }

    pub fn is_alive(&self) -> bool {
        !self.jobs.is_closed()
    }

    /// Lets the session close its connection within `grace`, interrupts it otherwise, and waits for its end.
    pub async fn stop(self, grace: Duration) {
        self.jobs.close();
        if !grace.is_zero()
            && runtime::until(Instant::now() + grace, self.ended())
                .await
                .is_some()
        {
            return;
        }
        // At once, so that a job which has not begun never does.
        let action = self.interrupt.fire();
        // A task that cannot be told is dropped instead.
        if action.is_none() && self.task.is_some() {
            return;
        }
        let stopping = async {
            if let Some(action) = action {
                smol::unblock(action).await;
            }
            self.ended().await;
        };
        if runtime::until(Instant::now() + LONGEST_STOP, stopping)
            .await
            .is_none()
        {
            log::warn!("a connection would not end; its place in the pool goes to another");
        }
    }

    async fn ended(&self) {
        while let Ok((_, outcome)) = self.outcomes.recv().await {
            // A driver reports a timeout only when the server has stopped the query.
            if outcome.is_err_and(|error| error.kind == Kind::Timeout) {
                self.interrupt.confirm_stop();
            }
        }
    }
}
