//! One slot of a pool: connects, runs jobs, and lets go of a connection that has died.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use async_trait::async_trait;

use super::account::Account;
use super::driver::{Connection, Driver, Interrupt, Target};
use crate::config::{AccountKey, Credentials, SourceConfig};
use crate::error::{Error, Kind, Result, Step};
use crate::runtime;

/// The work of one call. It moves to the connection and comes back holding its result.
#[async_trait(?Send)]
pub trait Job: Any + Send {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()>;
}

/// What the sessions of one source have in common.
pub struct Endpoint {
    pub config: SourceConfig,
    /// The number of reloads that the last call to ask for a connection had seen.
    pub generation: AtomicUsize,
    /// That of the last login. Holding it keeps its rejections counted while no session is open.
    account: Mutex<Option<Arc<Account>>>,
}

pub struct Session {
    endpoint: Arc<Endpoint>,
    driver: &'static Driver,
    interrupt: Interrupt,
    open: Option<Open>,
}

struct Open {
    connection: Box<dyn Connection>,
    credentials: Credentials,
    account: Arc<Account>,
}

impl Endpoint {
    pub fn new(config: SourceConfig) -> Self {
        Self {
            config,
            generation: AtomicUsize::new(0),
            account: Mutex::default(),
        }
    }

    pub fn keep_account_of(&self, earlier: &Self) {
        *self.account() = earlier.account().clone();
    }

    fn account(&self) -> MutexGuard<'_, Option<Arc<Account>>> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Session {
    pub fn new(endpoint: Arc<Endpoint>, driver: &'static Driver, interrupt: Interrupt) -> Self {
        Self {
            endpoint,
            driver,
            interrupt,
            open: None,
        }
    }

    /// Runs the job, or without one connects. No secret is left in the error.
    pub async fn run(&mut self, job: Option<&mut dyn Job>, deadline: Instant) -> Result<()> {
        let outcome = runtime::catch_panic(async {
            match job {
                Some(job) => self.perform(job, deadline).await,
                None => self.connect(deadline).await,
            }
        })
        .await
        .unwrap_or_else(|| {
            Err(Error::new(
                Kind::Internal,
                format!("the {} driver failed on this call", self.driver.engine.name),
            ))
        });
        if let Err(Error {
            kind: Kind::Stale | Kind::Disconnected | Kind::Internal | Kind::Connect(_),
            ..
        }) = outcome
        {
            self.disconnect();
        }
        outcome
    }

    /// Cleans up after a job whose answer has already been handed back.
    pub async fn reset(&mut self) {
        if let Some(open) = &mut self.open
            && runtime::catch_panic(open.connection.reset()).await != Some(true)
        {
            self.disconnect();
        }
    }

    pub fn idle_bytes(&self) -> usize {
        self.open
            .as_ref()
            .map_or(0, |open| open.connection.idle_bytes())
    }

    async fn perform(&mut self, job: &mut dyn Job, deadline: Instant) -> Result<()> {
        if self.interrupt.has_fired() {
            return Err(abandoned());
        }
        self.interrupt.forget_confirmation();
        let Open {
            connection,
            credentials,
            account,
        } = self.open.as_mut().ok_or_else(no_connection)?;
        let outcome = job.run(connection.as_mut(), deadline).await;
        if matches!(
            outcome,
            Err(Error {
                kind: Kind::Connect(Step::Login),
                ..
            })
        ) {
            account.note_rejected_call();
        }
        outcome.map_err(|error| redacted(error, credentials))
    }

    async fn connect(&mut self, deadline: Instant) -> Result<()> {
        let config = &self.endpoint.config;
        let credentials = config.credentials(self.driver.engine.name)?;
        let account = Account::find(AccountKey::new(
            config,
            self.driver.engine.name,
            &credentials,
        ));
        *self.endpoint.account() = Some(account.clone());
        account.note_generation(self.endpoint.generation.load(Ordering::Relaxed));
        let attempt = account
            .begin_login()
            .await
            .map_err(|error| redacted(error, &credentials))?;
        if self.interrupt.has_fired() {
            return Err(abandoned());
        }
        let target = Target {
            config,
            credentials: &credentials,
            account: &account,
            deadline,
            interrupt: &self.interrupt,
        };
        let mut outcome = (self.driver.connect)(&target)
            .await
            .map_err(|error| redacted(error, &credentials));
        attempt.end(outcome.as_mut().err());
        self.open = Some(Open {
            connection: outcome?,
            credentials,
            account,
        });
        Ok(())
    }

    fn disconnect(&mut self) {
        self.open = None;
        self.interrupt.clear();
    }
}

impl Drop for Session {
    /// The interrupt's action may hold the interrupt itself, and then neither would ever be freed.
    fn drop(&mut self) {
        self.disconnect();
    }
}

pub fn no_connection() -> Error {
    Error::new(Kind::Stale, "the connection has closed")
}

/// Nothing was sent, so nothing is left running.
fn abandoned() -> Error {
    Error::new(Kind::Timeout, "the call was abandoned")
}

fn redacted(error: Error, credentials: &Credentials) -> Error {
    Error {
        message: credentials.redact(&error.message),
        ..error
    }
}
