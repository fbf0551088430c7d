//! Finds a server and logs in, once.

use std::io;
use std::time::{Duration, Instant};

use mongodb::Client;
use mongodb::bson::rawdoc;
use mongodb::error::{Error as Fault, ErrorKind};
use mongodb::event::EventHandler;
use mongodb::event::sdam::SdamEvent;
use mongodb::options::{AuthMechanism, ClientOptions, ServerMonitoringMode, Tls};
use smol::{channel, future};

use super::link::{Database, Link};
use super::settings::{Settings, is_socket};
use super::stop::WorkTracker;
use crate::config::AllowedHost;
use crate::config::dsn::Host;
use crate::engine;
use crate::error::{Error, Kind, Result, Step};
use crate::net::{tcp, tls};
use crate::source::driver::Target;

/// A server that has gone shows in the next call, so the crate need not look.
const HEARTBEAT: Duration = Duration::from_secs(3600);
/// The most failed heartbeats that wait to be read. A replica set has at most 50 members.
const FAILURES_HELD: usize = 64;

const USER_NOT_FOUND: i32 = 11;
const AUTHENTICATION_FAILED: i32 = 18;
const MECHANISM_UNAVAILABLE: i32 = 334;
const LOGIN_CODES: [i32; 3] = [USER_NOT_FOUND, AUTHENTICATION_FAILED, MECHANISM_UNAVAILABLE];

pub async fn open(target: &Target<'_>) -> Result<(Link, Database)> {
    let settings = Settings::new(target.credentials, target.config)?;
    let hosts = choose_hosts(&settings, target).await?;
    let mut link = Link::new(target.interrupt)?;
    let tracker = link.tracker.clone();
    let (client, database) = link.run(
        target.deadline,
        log_in(&settings, &hosts, &tracker, target.deadline),
    )?;
    link.adopt(client);
    Ok((link, database))
}

/// Chooses the servers to tell the crate of, one of which answers. A confined source gets only that one.
async fn choose_hosts(settings: &Settings, target: &Target<'_>) -> Result<Vec<Host>> {
    if settings.is_srv || settings.hosts.iter().any(is_socket) {
        return Ok(settings.hosts.clone());
    }
    let mut failures = Vec::new();
    let mut kind = Kind::Connect(Step::Tcp);
    for (tried, host) in settings.hosts.iter().enumerate() {
        let deadline = tcp::share(target.deadline, settings.hosts.len() - tried);
        let port = host.port.unwrap_or(engine::MONGODB.default_port());
        let reached = tcp::connect(&host.name, port, None, deadline).await;
        let peer = reached.and_then(|stream| {
            stream
                .get_ref()
                .peer_addr()
                .map_err(|error| Error::connect(Step::Tcp, error.to_string()))
        });
        // The crate looks a name up again, so it gets one only if any answer would be allowed.
        let is_listed = |entry: &AllowedHost| matches!(entry, AllowedHost::Name(name) if name.eq_ignore_ascii_case(&host.name));
        let by_name = target
            .config
            .allow_hosts
            .as_ref()
            .is_none_or(|allowed| allowed.iter().any(is_listed));
        match peer {
            Ok(_) if !settings.is_confined => return Ok(settings.hosts.clone()),
            Ok(_) if by_name => return Ok(vec![host.clone()]),
            Ok(peer) => {
                return Ok(vec![Host {
                    name: peer.ip().to_string(),
                    port: Some(peer.port()),
                }]);
            }
            Err(error) => {
                kind = error.kind;
                failures.push(error.message);
            }
        }
    }
    Err(Error::new(kind, failures.join("; ")))
}

async fn log_in(
    settings: &Settings,
    hosts: &[Host],
    tracker: &WorkTracker,
    deadline: Instant,
) -> Result<(Client, Database)> {
    let explain = |fault| explain(&fault, settings);
    let mut options = build_options(settings, hosts, deadline)
        .await
        .map_err(explain)?;
    let (report, failures) = channel::bounded(FAILURES_HELD);
    options.sdam_event_handler = Some(EventHandler::callback(move |event| {
        if let SdamEvent::ServerHeartbeatFailed(event) = event {
            report.try_send((event.server_address, event.failure)).ok();
        }
    }));
    options.cmap_event_handler = Some(tracker.recorder());
    let mut seeds = options.hosts.clone();
    let criteria = options.selection_criteria.clone();
    let client = Client::with_options(options).map_err(explain)?;
    let database = Database::new(&client, settings, criteria, tracker);
    // The crate would go on trying until its time is up, and then bury the cause.
    let all_failed = async {
        while let Ok((address, failure)) = failures.recv().await {
            seeds.retain(|seed| *seed != address);
            if seeds.is_empty() {
                return Err(failure);
            }
        }
        future::pending().await
    };
    future::or(database.send(rawdoc! { "ping": 1 }), all_failed)
        .await
        .map_err(explain)?;
    Ok((client, database))
}

async fn build_options(
    settings: &Settings,
    hosts: &[Host],
    deadline: Instant,
) -> Result<ClientOptions, Fault> {
    let mut options = ClientOptions::parse(settings.uri(hosts).as_str()).await?;
    options.credential = settings.credential.clone().map(|mut credential| {
        let is_external = matches!(
            credential.mechanism,
            Some(AuthMechanism::MongoDbX509 | AuthMechanism::Plain)
        );
        let usual = if is_external {
            "$external"
        } else if settings.is_srv {
            // What hosted clusters say in their TXT record, which the crate reads only for its own credential.
            "admin"
        } else {
            &settings.database
        };
        credential.source = Some(settings.auth_source.as_deref().unwrap_or(usual).to_owned());
        credential
    });
    options.tls = Some(settings.tls.clone());
    options.app_name.get_or_insert_with(|| "rowgate".to_owned());
    if settings.is_confined && options.load_balanced != Some(true) {
        options.direct_connection = Some(true);
    }
    // Ends before the call does, so that the reason can be told.
    let longest_wait = deadline
        .saturating_duration_since(Instant::now())
        .mul_f32(0.8);
    let asked = options.server_selection_timeout.unwrap_or(longest_wait);
    options.server_selection_timeout = Some(asked.min(longest_wait));
    // One connection, opened only by a call and never twice, so that no login happens behind the pool's back.
    options.min_pool_size = Some(0);
    options.max_pool_size = Some(1);
    options.retry_reads = Some(false);
    options.retry_writes = Some(false);
    options.heartbeat_freq = Some(HEARTBEAT);
    options.server_monitoring_mode = Some(ServerMonitoringMode::Poll);
    Ok(options)
}

fn explain(fault: &Fault, settings: &Settings) -> Error {
    let (step, message) = match &*fault.kind {
        ErrorKind::Authentication { message, .. } => (Step::Login, advise_on_login(message)),
        // The handshake itself can carry the login.
        ErrorKind::Command(error) if LOGIN_CODES.contains(&error.code) => {
            (Step::Login, advise_on_login(&error.message))
        }
        ErrorKind::InvalidArgument { message, .. } => (Step::Config, message.clone()),
        ErrorKind::InvalidTlsConfig { message, .. } => (Step::Config, message.clone()),
        ErrorKind::DnsResolve { message, .. } => (Step::Dns, message.clone()),
        ErrorKind::Io(error) => return explain_io(error, settings),
        ErrorKind::ServerSelection { message, .. } => {
            let advice = "no server fits replicaSet and readPreference; if this device cannot reach the members \
                          under the names that the replica set gives them, add directConnection=true";
            (Step::Open, format!("{advice} ({message:.600})"))
        }
        other => (Step::Open, other.to_string()),
    };
    Error::connect(step, message)
}

fn advise_on_login(message: &str) -> String {
    format!(
        "{message}; check the user and password, and add ?authSource=admin if the account was made there"
    )
}

fn explain_io(error: &io::Error, settings: &Settings) -> Error {
    use io::ErrorKind::{ConnectionRefused, NotFound, PermissionDenied, TimedOut};
    match (error.kind(), &settings.tls) {
        (NotFound | PermissionDenied, _) => Error::connect(
            Step::Config,
            format!("a socket or key file of the DSN cannot be opened: {error}"),
        ),
        (ConnectionRefused | TimedOut, _) => {
            Error::connect(Step::Tcp, format!("the server does not answer: {error}"))
        }
        (_, Tls::Disabled) => Error::connect(
            Step::Open,
            format!(
                "the server hung up ({error}); check the port, and add tls=true if it requires TLS"
            ),
        ),
        (_, Tls::Enabled(_)) => {
            let wording = tls::Options {
                trust: tls::Trust::Anyone,
                ca_setting: "tlsCAFile",
                ..Default::default()
            };
            let client = tls::Client::new(&wording).ok();
            let explained = client.and_then(|client| client.explain(error));
            let advice =
                "check that the server speaks TLS, and whether it wants a tlsCertificateKeyFile";
            explained.unwrap_or_else(|| {
                Error::connect(
                    Step::Tls,
                    format!("the handshake broke off: {error}; {advice}"),
                )
            })
        }
    }
}
