//! Takes a job to a connection: the waits on the way, the deadline, and the form that a failure is given.

use std::any::Any;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use smol::future;

use super::turns::Turn;
use super::{Gateway, clipped};
use crate::error::{Error, Kind, Result, Step};
use crate::rows::Masker;
use crate::runtime;
use crate::source::{Connection, Health, Job, Lease, Source};

/// Clients cut an error near 11,000 characters.
const ERROR_BYTES: usize = 8000;
/// Lets a driver that stops at the deadline say which step it was stuck in.
const DRIVER_LEAD: Duration = Duration::from_millis(100);
/// The calls of a peer that has left its answers unread for this long give their turn at a source to others.
const READER_PATIENCE: Duration = Duration::from_millis(100);
/// How long the answer to a late call waits for the server to confirm that the query has stopped.
const CONFIRMATION_WAIT: Duration = Duration::from_secs(1);

// What became of a call whose time ran out.
const BUSY: &str = "other calls kept every connection busy. Try again, with fewer calls at once";
pub(super) const UNREAD: &str =
    "the client has not read earlier answers. Read them, then try again";
const SILENT: &str = "the database gave no working connection. Check its server and the network";
const STOPPED: &str = "the query was stopped. Narrow it, or filter on an indexed column";
const UNCONFIRMED: &str = "the server has not confirmed a stop, so the query may still be running. Narrow it, or \
                           check the server and the network";

/// How far a call has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Queued,
    AnswersUnread,
    Connecting,
    Running,
}

/// One call on its way. The lease outlives the wait, so that a late query can be followed until it stops.
struct Trip {
    stage: Stage,
    lease: Option<Lease>,
    job: Option<Box<dyn Job>>,
    deadline: Instant,
}

impl Gateway {
    pub async fn inspect(&self, source: &str) -> Result<Health> {
        let source = self.find_any(Some(source))?;
        Ok(self
            .run(source, Inspect(Health::default()), self.deadline(source))
            .await?
            .0)
    }

    /// The only way to a connection. The error is masked and cut.
    pub(super) async fn run<J: Job>(
        &self,
        source: &Rc<Source>,
        job: J,
        deadline: Instant,
    ) -> Result<J> {
        let done = self.run_boxed(source, Box::new(job), deadline).await?;
        done.and_then(|job| (job as Box<dyn Any>).downcast().ok())
            .map(|job| *job)
            .ok_or_else(|| Error::new(Kind::Internal, "another call's job came back"))
    }

    async fn run_boxed(
        &self,
        source: &Rc<Source>,
        job: Box<dyn Job>,
        deadline: Instant,
    ) -> Result<Option<Box<dyn Job>>> {
        let mut trip = Trip {
            stage: Stage::Queued,
            lease: None,
            job: Some(job),
            deadline,
        };
        let outcome =
            runtime::until_lazily(deadline + DRIVER_LEAD, self.travel(source, &mut trip)).await;
        let error = match (outcome, trip.stage) {
            (Some(Ok(())), _) => {
                source.is_up.set(Some(true));
                return Ok(trip.job);
            }
            (Some(Err(error)), _)
                if error.kind != Kind::Timeout || Instant::now() + DRIVER_LEAD < deadline =>
            {
                error
            }
            (_, Stage::Queued) => self.timed_out(source, BUSY),
            (_, Stage::AnswersUnread) => self.timed_out(source, UNREAD),
            (_, Stage::Connecting) => {
                Error::connect(Step::Open, self.timed_out(source, SILENT).message)
            }
            // A driver reports a timeout only when the server has stopped the query.
            (Some(_), Stage::Running) => self.timed_out(source, STOPPED),
            (None, Stage::Running) => {
                let is_stopped = match trip.lease {
                    Some(lease) => lease.stop(CONFIRMATION_WAIT).await,
                    None => false,
                };
                self.timed_out(source, if is_stopped { STOPPED } else { UNCONFIRMED })
            }
        };
        match error.kind {
            Kind::Connect(_) | Kind::Stale | Kind::Disconnected => source.is_up.set(Some(false)),
            _ if trip.stage == Stage::Running => source.is_up.set(Some(true)),
            _ => {}
        }
        log::debug!(
            "a call to {} failed: {:?}",
            source.config().name,
            error.kind
        );
        Err(self.mask_and_cut(source, error))
    }

    async fn travel(&self, source: &Rc<Source>, trip: &mut Trip) -> Result<()> {
        let Trip {
            stage, deadline, ..
        } = trip;
        // The source's own slot comes first, so calls queued on a slow source hold up no other.
        let lease = loop {
            *stage = Stage::Queued;
            let lease = source.lease(self.caller()).await;
            *stage = Stage::AnswersUnread;
            if self.unsent().room_within(READER_PATIENCE).await {
                break trip.lease.insert(lease);
            }
            drop(lease);
            self.unsent().room().await;
        };
        let mut turn = self.take_turn(source, stage, *deadline).await?;
        if lease.reuse() {
            *stage = Stage::Running;
            match lease.run(&mut trip.job, *deadline).await {
                Err(error) if error.kind == Kind::Stale => {}
                outcome => return outcome,
            }
        }

        *stage = Stage::Connecting;
        {
            let mut connecting = pin!(lease.connect(self.generation(), *deadline));
            let connected = async { (&mut connecting).await.map(|()| None) };
            let stepped_aside = async { Ok(Some(self.shared.calls.step_aside(source).await)) };
            if let Some(_aside) = future::or(connected, stepped_aside).await? {
                drop(turn);
                connecting.await?;
                turn = self.take_turn(source, stage, *deadline).await?;
            }
        }
        *stage = Stage::Running;
        let outcome = lease.run(&mut trip.job, *deadline).await;
        drop(turn);
        outcome
    }

    async fn take_turn(
        &self,
        source: &Source,
        stage: &mut Stage,
        deadline: Instant,
    ) -> Result<Rc<Turn>> {
        *stage = Stage::Queued;
        let turn = self.shared.calls.take(source, self.caller()).await;
        if Instant::now() >= deadline {
            Err(Error::new(Kind::Timeout, ""))
        } else {
            Ok(turn)
        }
    }

    pub(super) fn timed_out(&self, source: &Source, cause: &str) -> Error {
        let limit = self.limits(source).query_timeout;
        let setting = if self.timeout.is_some() {
            "the command's timeout"
        } else {
            "query_timeout"
        };
        Error::new(
            Kind::Timeout,
            format!("timed out after {limit:?} ({setting}): {cause}."),
        )
    }

    pub(super) fn masker(&self, source: &Source) -> Option<&Arc<Masker>> {
        Some(&self.shared.masker).filter(|_| source.config().enable_pii_masking)
    }

    /// An engine's message can quote a value, so it is masked and cut like one.
    pub(super) fn mask_and_cut(&self, source: &Source, error: Error) -> Error {
        // Half the cap leaves room for a prefix and for advice.
        let max_bytes = ERROR_BYTES.min(source.config().limits.max_result_bytes / 2);
        Error {
            message: clipped(&error.message, max_bytes, self.masker(source)),
            ..error
        }
    }
}

struct Inspect(Health);

#[async_trait(?Send)]
impl Job for Inspect {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        self.0 = connection.inspect(deadline).await?;
        Ok(())
    }
}
