//! Runs a session beside its caller: as a task, or on a thread of its own if the driver blocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use smol::channel::{self, Receiver, Sender};
use smol::{Task, future};

use super::driver::{Driver, Interrupt};
use super::session::{Endpoint, Job, Session};
use crate::error::{Error, Kind, Result};
use crate::net::reach;
use crate::runtime;

/// Room for a driver's deepest document. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 1 << 20;
/// How long an interrupted task has to tell its server, before it is dropped.
const TASK_GRACE: Duration = Duration::from_secs(1);
/// How long a thread stays awake after a job, for calls that come in a row.
const NEXT_JOB: Duration = Duration::from_micros(200);
/// What a session holds even with no connection: its task or the pages that its thread has touched.
const SESSION_BYTES: usize = 32 << 10;

pub struct Worker {
    jobs: Sender<(Box<dyn Job>, Instant)>,
    /// Closes when the session ends.
    outcomes: Receiver<Result<Box<dyn Job>>>,
    interrupt: Interrupt,
    /// The connection's, as of its last job.
    idle_bytes: Arc<AtomicUsize>,
    /// `None` for a thread.
    task: Option<Task<()>>,
}

impl Worker {
    pub fn spawn(endpoint: Arc<Endpoint>, driver: &'static Driver) -> Result<Self> {
        let (jobs, inbox) = channel::bounded::<(Box<dyn Job>, Instant)>(1);
        let (outbox, outcomes) = channel::bounded(1);
        let interrupt = Interrupt::default();
        let session_interrupt = interrupt.clone();
        let idle_bytes = Arc::new(AtomicUsize::new(0));
        let session_idle_bytes = idle_bytes.clone();
        let hosts = endpoint.config.allow_hosts.clone();
        let serve = move || {
            reach::confined(hosts, async move {
                let mut session = Session::new(endpoint, driver, session_interrupt);
                while let Ok((mut job, deadline)) = inbox.recv().await {
                    let outcome = session.run(job.as_mut(), deadline).await;
                    session_idle_bytes.store(session.idle_bytes(), Ordering::Relaxed);
                    if outbox.try_send(outcome.map(|()| job)).is_err() {
                        break;
                    }
                    session.reset().await;
                    if driver.blocks {
                        runtime::linger(Instant::now() + NEXT_JOB, || inbox.is_empty());
                    }
                }
            })
        };
        if !driver.blocks {
            return Ok(Self { jobs, outcomes, interrupt, idle_bytes, task: Some(runtime::spawn(serve())) });
        }
        thread::Builder::new()
            .name(driver.name.into())
            .stack_size(STACK_BYTES)
            .spawn(move || future::block_on(serve()))
            .map_err(|error| Error::new(Kind::Internal, format!("cannot start a thread: {error}")))?;
        Ok(Self { jobs, outcomes, interrupt, idle_bytes, task: None })
    }

    /// If this future is dropped, the worker is good only for [`Self::stop`].
    pub async fn run(&self, job: Box<dyn Job>, deadline: Instant) -> Result<Box<dyn Job>> {
        let ended = || Error::new(Kind::Internal, "the connection's thread has ended");
        self.jobs.try_send((job, deadline)).map_err(|_| ended())?;
        let outcome = match self.task {
            Some(_) => self.outcomes.recv().await,
            None => runtime::answer_of_thread(self.outcomes.recv()).await,
        };
        outcome.map_err(|_| ended())?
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
        let ended = async || while self.outcomes.recv().await.is_ok() {};
        if grace.is_zero() || runtime::until(Instant::now() + grace, ended()).await.is_none() {
            let interrupt = self.interrupt.clone();
            let told = smol::unblock(move || interrupt.fire()).await;
            if self.task.is_none() {
                ended().await;
            } else if told {
                runtime::until(Instant::now() + TASK_GRACE, ended()).await;
            }
        }
    }
}
