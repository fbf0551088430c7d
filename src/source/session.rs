//! One slot of a pool: connects when it must, runs jobs, and replaces a connection that has died.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use smol::lock::Mutex;

use super::driver::{Connection, Driver, Interrupt, Target};
use super::login::Login;
use crate::config::{Credentials, SourceConfig};
use crate::error::{Error, Kind, Result};
use crate::runtime;

/// The work of one call. It moves to the connection and comes back holding its result.
#[async_trait(?Send)]
pub trait Job: Any + Send {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()>;
}

/// What the sessions of one source have in common.
pub struct Endpoint {
    pub config: SourceConfig,
    pub login: Arc<Mutex<Login>>,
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
}

impl Session {
    pub fn new(endpoint: Arc<Endpoint>, driver: &'static Driver, interrupt: Interrupt) -> Self {
        Self { endpoint, driver, interrupt, open: None }
    }

    /// No secret is left in the error.
    pub async fn run(&mut self, job: &mut dyn Job, deadline: Instant) -> Result<()> {
        let reused = self.open.is_some();
        match self.attempt(job, deadline).await {
            Err(error) if error.kind == Kind::Stale && reused => self.attempt(job, deadline).await,
            outcome => outcome,
        }
    }

    /// Cleans up after a job whose answer has already been handed back.
    pub async fn reset(&mut self) {
        if let Some(open) = &mut self.open
            && runtime::survive(open.connection.reset()).await != Some(true)
        {
            self.disconnect();
        }
    }

    pub fn idle_bytes(&self) -> usize {
        self.open.as_ref().map_or(0, |open| open.connection.idle_bytes())
    }

    async fn attempt(&mut self, job: &mut dyn Job, deadline: Instant) -> Result<()> {
        let outcome = runtime::survive(async {
            let open = match self.open.take() {
                Some(open) => open,
                None => self.connect(deadline).await?,
            };
            let Open { connection, credentials } = self.open.insert(open);
            job.run(connection.as_mut(), deadline).await.map_err(|error| redacted(error, credentials))
        })
        .await
        .unwrap_or_else(|| {
            Err(Error::new(Kind::Internal, format!("the {} driver failed on this call", self.driver.name)))
        });
        if let Err(Error {
            kind: Kind::Stale | Kind::Disconnected | Kind::Internal | Kind::Connect(_), ..
        }) = outcome
        {
            self.disconnect();
        }
        outcome
    }

    async fn connect(&self, deadline: Instant) -> Result<Open> {
        if self.interrupt.has_fired() {
            return Err(Error::new(Kind::Disconnected, "the call was abandoned"));
        }
        let config = &self.endpoint.config;
        let credentials = config.credentials(self.driver.name)?;
        // Held across the attempt until a login has worked, so that parallel calls fail only one between them.
        let login = self.endpoint.login.lock().await;
        login.permit(&credentials, Instant::now())?;
        let unproven = (!matches!(*login, Login::Accepted)).then_some(login);

        let target = Target { config, credentials: &credentials, deadline, interrupt: &self.interrupt };
        let outcome = (self.driver.connect)(&target).await.map_err(|error| redacted(error, &credentials));

        let mut login = match unproven {
            Some(login) => login,
            None => self.endpoint.login.lock().await,
        };
        login.record(&credentials, outcome.as_ref().err(), Instant::now());
        Ok(Open { connection: outcome?, credentials })
    }

    fn disconnect(&mut self) {
        self.open = None;
        self.interrupt.clear();
    }
}

fn redacted(error: Error, credentials: &Credentials) -> Error {
    Error { message: credentials.redact(&error.message), ..error }
}
