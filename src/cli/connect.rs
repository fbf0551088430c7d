//! `rowgate connect`

use std::path::PathBuf;
use std::time::Duration;

use argh::FromArgs;

use super::{Failure, Outcome, service, unattended};
use crate::config::{Config, Secret, SecretSource};
use crate::transport::relay::{self, Options, Relay};

/// Stands for "no deadline", since every wait has a limit.
const LONGEST_COMMAND: Duration = Duration::from_secs(24 * 3600);
const SHORTEST_DELAY: Duration = Duration::from_millis(1);

/// Serve the sources over an outbound link to a relay.
#[derive(FromArgs)]
#[argh(subcommand, name = "connect", help_triggers("-h", "--help", "help"))]
#[argh(example = "{command_name} -s wss://hub.example.test/ws/agent -r 0")]
pub struct Connect {
    /// the relay's ws:// or wss:// URL; or server in [relay]
    #[argh(option, short = 's', arg_name = "URL")]
    server: Option<String>,

    /// the token; token_file in [relay] or ROWGATE_RELAY_TOKEN keeps it out of ps
    #[argh(option, short = 't')]
    token: Option<String>,

    /// this agent's name at the relay; by default one that this box always generates alike
    #[argh(option, short = 'a', arg_name = "ID")]
    agent_id: Option<String>,

    /// failed attempts in a row before giving up, 10 by default; 0 is no limit
    #[argh(option, short = 'r', arg_name = "N", default = "10")]
    max_reconnect: u32,

    /// the first wait after a failed attempt, 5s by default; it then doubles
    #[argh(
        option,
        short = 'd',
        arg_name = "DELAY",
        default = "Duration::from_secs(5)",
        from_str_fn(parse_duration)
    )]
    reconnect_delay: Duration,

    /// the deadline of run_sql and get_schema, in place of query_timeout; 0 is 24h
    #[argh(option, arg_name = "TIME", from_str_fn(parse_duration))]
    command_timeout: Option<Duration>,

    /// serve /healthz and /metrics on this address; without it, no port is opened
    #[argh(option, arg_name = "ADDR")]
    listen: Option<String>,

    /// the config file; without it, rowgate.toml or coremcp.yaml is searched for
    #[argh(option, short = 'c', arg_name = "FILE")]
    config: Option<PathBuf>,
}

impl Connect {
    pub fn run(self) -> Outcome {
        #[cfg_attr(
            not(feature = "http"),
            expect(unused_variables, reason = "only a listener needs it")
        )]
        let load = |before: Option<&Config>| {
            let mut config = Config::load_for_relay(self.config.as_deref())?;
            let given = |flag: &Option<String>| flag.clone().filter(|text| !text.is_empty());
            let token = given(&self.token).map(|token| SecretSource::Literal(Secret::new(token)));
            let section = &mut config.relay;
            section.server = given(&self.server)
                .map(Secret::new)
                .or(section.server.take());
            section.token = token.or(section.token.take());
            section.agent_id = given(&self.agent_id).or(section.agent_id.take());
            Relay::new(&config)?;
            match self.listen.as_deref() {
                None => Ok(config),
                #[cfg(feature = "http")]
                address => {
                    super::listen::prepare(super::listen::Command::Connect, config, address, before)
                }
                #[cfg(not(feature = "http"))]
                _ => Err(crate::error::Error::invalid(
                    "--listen needs a build with the `http` feature",
                )),
            }
        };
        let options = Options {
            max_attempts: self.max_reconnect,
            reconnect_delay: self.reconnect_delay.max(SHORTEST_DELAY),
            command_timeout: self.command_timeout.map(|time| {
                if time.is_zero() {
                    LONGEST_COMMAND
                } else {
                    time
                }
            }),
            on_link: service::report_link,
        };
        unattended::run("relay", &load, async |current, stopped| {
            #[cfg(feature = "http")]
            let _monitoring = self
                .listen
                .is_some()
                .then(|| serve_metrics(current))
                .transpose()?;
            let _watchdog = service::report_ready();
            relay::serve(current, &options, stopped)
                .await
                .map_err(|error| Failure::Failed(error.to_string()))
        })
    }
}

#[cfg(feature = "http")]
fn serve_metrics(
    current: &std::rc::Rc<crate::gateway::CurrentGateway>,
) -> Result<smol::Task<()>, Failure> {
    let site = crate::transport::http::Plain { offers_mcp: false };
    let (url, serving) = super::listen::start(current, std::rc::Rc::new(site))?;
    log::info!("metrics are at {url}/metrics");
    Ok(serving)
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text)
        .ok()
        .filter(|duration| *duration <= LONGEST_COMMAND);
    duration.ok_or_else(|| "give a duration of up to 24h, such as 5s, 1m30s or 500ms".into())
}
