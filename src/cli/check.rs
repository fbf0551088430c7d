//! `rowgate check`

use std::path::PathBuf;

use argh::FromArgs;
use smol::future;

use super::terminal::{self, escape};
use super::{Failure, Outcome, logger, with_gateway};
use crate::config::{Config, SourceConfig};
use crate::error::{Error, Kind, Result, Step};
use crate::gateway::{Access, Call, Caller};
use crate::rows::flatten;
use crate::runtime;
use crate::source::{self, Health};
#[cfg(feature = "relay")]
use crate::transport::relay::{self, Relay};

/// Read the config, try each source and the relay, and say what to mend.
#[derive(FromArgs)]
#[argh(subcommand, name = "check", help_triggers("-h", "--help", "help"))]
pub struct Check {
    /// the config file; without it and without a DSN, rowgate.toml or coremcp.yaml is searched for
    #[argh(option, short = 'c', arg_name = "FILE")]
    config: Option<PathBuf>,

    /// only read the config, and connect to nothing
    #[argh(switch)]
    offline: bool,

    /// a database URL, the path of a SQLite file, or demo:
    #[argh(positional, arg_name = "[NAME=]DSN")]
    dsns: Vec<String>,
}

impl Check {
    pub fn run(self) -> Outcome {
        let load = || match self.config.as_deref() {
            // The relay may be named by a flag of `connect`, and supply every source.
            file @ Some(_) if self.offline && self.dsns.is_empty() => Config::load_for_relay(file),
            file => Config::load(file, &self.dsns),
        };
        let mut config = logger::configure(load).map_err(Failure::config)?;
        if let Some(path) = &config.path {
            terminal::print(|out| writeln!(out, "config: {}", escape(&path.to_string_lossy())))?;
        }
        let source_count = config.sources.len();
        // Sources that hang must not use up the time of those behind them.
        config.max_concurrent_calls = source_count.max(1);

        with_gateway(config, async |gateway| {
            let mut idle_patterns = gateway.find_idle_source_patterns();
            idle_patterns.extend(gateway.config().find_idle_client_patterns());
            if !idle_patterns.is_empty() {
                return Err(Failure::Usage(idle_patterns.join("\n")));
            }
            if self.offline {
                gateway
                    .config()
                    .sources
                    .iter()
                    .for_each(warn_of_unusable_dsn);
                let relay = if gateway.config().relay.server.is_some() {
                    "configured"
                } else {
                    "none"
                };
                return terminal::print(|out| {
                    writeln!(out, "sources: {source_count}\nrelay: {relay}")
                });
            }
            let caller = Caller::new(gateway.clone(), None);
            let inspections = gateway.config().sources.iter().map(async |source| {
                let name = &source.name;
                let health = Call::audit(&caller, "check", async |call| {
                    Access::inspect(call, name).await
                });
                report_source(source, health.await)
            });
            let (sources, relay) = future::zip(
                runtime::join_all(inspections),
                check_relay(gateway.config()),
            )
            .await;
            let mut failed = 0;
            for has_failed in sources {
                failed += usize::from(has_failed?);
            }
            // A source that is down may have what a pattern fits, and its account is spared another failed login.
            let rules_failed = failed == 0 && check_rules(&caller).await?;
            if let Some(problem) = gateway.audit_problem() {
                return Err(Failure::Failed(problem));
            }
            match (failed, relay?) {
                _ if rules_failed => Err(Failure::Failed("the access rules failed".into())),
                (0, false) => Ok(()),
                (0, true) => Err(Failure::Failed("the relay failed".into())),
                _ => Err(Failure::Failed(format!(
                    "{failed} of {source_count} sources failed"
                ))),
            }
        })
        .unwrap_or_else(Failure::interrupted)
    }
}

/// A DSN's options are otherwise read only when its source connects. The secrets that it refers to may not be here yet.
fn warn_of_unusable_dsn(config: &SourceConfig) {
    let mut secrets = [&config.dsn].into_iter().chain(&config.password);
    if config.check_trust().is_ok() && secrets.any(|secret| secret.read("").is_err()) {
        return;
    }
    let outcome = config
        .engine()
        .and_then(|engine| source::check_dsn(engine, &config.credentials(engine)?, config));
    if let Err(error) = outcome {
        log::warn!("source {} cannot connect: {}", config.name, error.message);
    }
}

/// Holds the access rules against the schemas, and says whether they failed.
async fn check_rules(caller: &Caller) -> Result<bool, Failure> {
    let config = caller.config();
    if config.access.is_empty() || caller.all_sources().next().is_none() {
        return Ok(false);
    }
    let findings = Call::audit(caller, "check", async |call| {
        Box::pin(Access::check_rules(call)).await
    });
    let health = findings.await.and_then(|findings| {
        let mut failures = String::new();
        let mut warnings = Vec::new();
        for finding in findings {
            let problem = flatten(&finding.problem);
            let problem = config.access_error(&finding.entry, finding.key, &problem);
            match finding.is_failure {
                true => failures.extend(["\n", &problem.message]),
                false => warnings.push(problem.message),
            }
        }
        if !failures.is_empty() {
            return Err(Error::invalid(format!(
                "these rules do not do what they say{failures}"
            )));
        }
        let summary = "`rowgate access SOURCE` shows what a caller sees".into();
        Ok(Health { summary, warnings })
    });
    report("access", &health, |_| None)
}

/// Tries the relay if there is one, and says whether it failed.
async fn check_relay(config: &Config) -> Result<bool, Failure> {
    if config.relay.server.is_none() {
        return Ok(false);
    }
    #[cfg(feature = "relay")]
    let summary = async { relay::probe(&Relay::new(config)?).await }.await;
    #[cfg(not(feature = "relay"))]
    let summary = Err(Error::connect(
        Step::Config,
        "this build lacks the `relay` feature",
    ));
    report(
        "relay",
        &summary.map(|summary| Health {
            summary,
            warnings: Vec::new(),
        }),
        |_| None,
    )
}

/// Like [`report`], and names the source's jump host.
fn report_source(source: &SourceConfig, mut health: Result<Health>) -> Result<bool, Failure> {
    let Some(jump_host) = &source.ssh else {
        return report(&source.name, &health, suggest_remedy);
    };
    if let Ok(health) = &mut health {
        health.summary += &format!(", through the jump host {jump_host}");
    }
    report(&source.name, &health, suggest_remedy_behind_jump_host)
}

/// Prints what was found, and says whether it was a failure.
fn report(
    name: &str,
    health: &Result<Health>,
    remedy: fn(Kind) -> Option<&'static str>,
) -> Result<bool, Failure> {
    terminal::print(|out| match health {
        Ok(health) => {
            writeln!(out, "{name}: ok: {}", escape(&health.summary))?;
            health
                .warnings
                .iter()
                .try_for_each(|warning| writeln!(out, "  warning: {}", escape(warning)))
        }
        Err(error) => {
            let step = match error.kind {
                Kind::Connect(step) => format!(" at {step}"),
                _ => String::new(),
            };
            let lines: Vec<_> = error.message.lines().map(escape).collect();
            writeln!(out, "{name}: FAILED{step}: {}", lines.join("\n  "))?;
            remedy(error.kind).map_or(Ok(()), |remedy| writeln!(out, "  check: {remedy}"))
        }
    })?;
    Ok(health.is_err())
}

/// Says where to look, beyond what the driver's own message says.
fn suggest_remedy(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::Connect(Step::Config) => {
            "this source's DSN and the files and variables that it refers to"
        }
        Kind::Connect(Step::Dns) => {
            "the host name in the DSN and this machine's DNS, or use an IP address"
        }
        Kind::Connect(Step::Tcp) => {
            "the host and port, that the server listens there, and any firewall between"
        }
        Kind::Connect(Step::Tls) => {
            "the TLS settings in the DSN, the CA file, and this machine's clock"
        }
        Kind::Connect(Step::Login) => {
            "the user and password, and that the server admits them from this machine"
        }
        Kind::Connect(Step::LoginMethod) => {
            "how the server has set up this account; no login was tried, so none counts towards a lock-out"
        }
        Kind::Connect(Step::Open) => "the database's name or path, and that this user may read it",
        Kind::Timeout => "that the server is up and not overloaded, or raise query_timeout",
        _ => return None,
    })
}

/// The server's name and the way to it are then the jump host's affair.
fn suggest_remedy_behind_jump_host(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::Connect(Step::Ssh) => {
            "the key ssh, and that this account can log in to the jump host with a key and no question"
        }
        Kind::Connect(Step::Dns) => "the host name in the DSN, which the jump host looks up",
        Kind::Connect(Step::Tcp) => {
            "the host and port as the jump host sees them, and that the server listens there"
        }
        Kind::Connect(Step::Login) => {
            "the user and password, and that the server admits them from the jump host"
        }
        _ => return suggest_remedy(kind),
    })
}
