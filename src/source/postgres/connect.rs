//! Opens a connection to the first of the DSN's servers that answers and has the wanted role.

use std::time::Instant;

use super::clearance::Prepared;
use super::session::Session;
use super::settings::{Role, Server, Settings};
use super::survey::LastStamp;
use super::type_cache::TypeCache;
use super::wire::{self, Fault};
use super::{Postgres, encoding, link, login};
use crate::error::{Error, Result, Step};
use crate::source::connect::Failover;
use crate::source::driver::{Connection, Target};

pub async fn connect(target: &Target<'_>) -> Result<Box<dyn Connection>> {
    let settings = Settings::new(target.credentials, target.config)?;
    if settings.is_host_assumed {
        log::warn!(
            "source {}: the DSN names no host, so rowgate connects to this machine; add host={} if that is meant",
            target.config.name,
            settings.servers[0].host
        );
    }
    let roles = match settings.role {
        Role::PreferPrimary => vec![Role::Primary, Role::Any],
        Role::PreferStandby => vec![Role::Standby, Role::Any],
        role => vec![role],
    };
    let attempts = roles.len() * settings.servers.len();
    let mut failover = Failover::new(attempts, settings.connect_timeout, target.deadline);
    for role in roles {
        failover.forget_failures();
        for server in &settings.servers {
            let deadline = failover.begin_attempt();
            match open(&settings, server, role, deadline, target).await {
                Ok(mut session) => {
                    return Ok(Box::new(Postgres {
                        login_warnings: std::mem::take(&mut session.wire.warnings),
                        session,
                        types: TypeCache::default(),
                        max_row_bytes: target.config.limits.max_row_bytes,
                        allow_cascades: target.config.allow_cascades,
                        indirect_rows: 0,
                        last_stamp: LastStamp::default(),
                        prepared: Prepared::default(),
                    }));
                }
                Err(error) => failover.note_failure(error)?,
            }
        }
    }
    Err(failover.into_error())
}

async fn open(
    settings: &Settings,
    server: &Server,
    role: Role,
    deadline: Instant,
    target: &Target<'_>,
) -> Result<Session> {
    let wire = login::log_in(settings, server, deadline, target).await?;
    let raw = encoding::choose(
        &wire.server_encoding,
        settings.session.client_encoding.as_deref(),
        target.config.encoding,
    )?;
    let started = Session::start(wire, raw, settings, target.interrupt).await;
    let session = started.map_err(|fault| explain_start(fault, settings))?;
    let fits = match role {
        Role::ReadWrite => !session.facts.is_read_only,
        Role::ReadOnly => session.facts.is_read_only,
        Role::Primary => !session.facts.is_standby,
        Role::Standby => session.facts.is_standby,
        Role::Any | Role::PreferPrimary | Role::PreferStandby => true,
    };
    if !fits {
        let message = format!(
            "{}:{} is not what target_session_attrs asks for",
            server.host, server.port
        );
        return Err(Error::connect(Step::Open, message));
    }
    Ok(session)
}

/// The error of a session that logged in but could not run its first query.
fn explain_start(fault: Fault, settings: &Settings) -> Error {
    match fault {
        Fault::Unsendable(error) => Error::connect(Step::Config, error.message),
        Fault::Server(error) if !error.is_fatal && !settings.session.values.is_empty() => {
            let name = error.unknown_setting();
            let explained = name.and_then(|name| settings.session.explain_unknown(name));
            explained.unwrap_or_else(|| {
                let note = "the server refused one of the DSN's settings";
                Error::connect(Step::Config, format!("{note}: {}", error.describe()))
            })
        }
        Fault::Server(error) => Error::connect(Step::Open, error.describe()),
        Fault::Io(error) => link::no_answer(&error),
        Fault::LongRow(_) => link::no_answer(&wire::malformed()),
    }
}
