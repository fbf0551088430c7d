//! `rowgate serve`

use std::path::PathBuf;

use argh::FromArgs;
use smol::future;

use super::unattended::{self, Load};
use super::{Failure, Outcome};
#[cfg(feature = "http")]
use super::{listen, service};
use crate::config::Config;
#[cfg(feature = "http")]
use crate::transport::http;
use crate::transport::stdio;

/// Serve the sources over MCP.
#[derive(FromArgs)]
#[argh(subcommand, name = "serve", help_triggers("-h", "--help", "help"))]
#[argh(
    example = "{command_name} plant=postgresql://reader@db.example.test/plant /var/log/line4.db"
)]
pub struct Serve {
    /// the config file; without it and without a DSN, rowgate.toml or coremcp.yaml is searched for
    #[argh(option, short = 'c', arg_name = "FILE")]
    config: Option<PathBuf>,

    /// stdio (the default) or http
    #[argh(
        option,
        short = 't',
        arg_name = "NAME",
        default = "Transport::Stdio",
        from_str_fn(parse_transport)
    )]
    transport: Transport,

    /// the address to listen on, for -t http; or listen in [http], or else 127.0.0.1:8080
    #[argh(option, arg_name = "ADDR")]
    listen: Option<String>,

    /// a database URL, the path of a SQLite file, or demo:
    #[argh(positional, arg_name = "[NAME=]DSN")]
    dsns: Vec<String>,
}

/// The value of `--transport`.
enum Transport {
    Stdio,
    Http,
}

impl Serve {
    pub fn run(self) -> Outcome {
        let load =
            |_: Option<&Config>| Config::load_for_serving(self.config.as_deref(), &self.dsns);
        match self.transport {
            Transport::Stdio if self.listen.is_some() => {
                Err(Failure::Usage("--listen goes with -t http".into()))
            }
            Transport::Stdio => over_stdio(&load, &|config| describe_service(config, "over stdio")),
            #[cfg(feature = "http")]
            Transport::Http => over_http(&|before| {
                listen::prepare(
                    listen::Command::Serve,
                    load(before)?,
                    self.listen.as_deref(),
                    before,
                )
            }),
            #[cfg(not(feature = "http"))]
            Transport::Http => Err(Failure::Usage(
                "this build lacks the `http` feature; use -t stdio".into(),
            )),
        }
    }
}

#[cfg(feature = "http")]
fn over_http(load: Load<'_>) -> Outcome {
    unattended::run("http", load, async |current, stopped| {
        let (url, _serving) =
            listen::start(current, std::rc::Rc::new(http::Plain { offers_mcp: true }))?;
        log::info!(
            "{}",
            describe_service(current.get().config(), &format!("at {url}/mcp"))
        );
        let _watchdog = service::report_ready();
        stopped.await;
        Ok(())
    })
}

pub fn over_stdio(load: Load<'_>, started: &dyn Fn(&Config) -> String) -> Outcome {
    unattended::run("stdio", load, async |current, stopped| {
        log::info!("{}", started(current.get().config()));
        let served = stdio::serve(current);
        let stopped = async {
            stopped.await;
            Ok(())
        };
        future::or(served, stopped)
            .await
            .map_err(|error| Failure::Failed(format!("stdio failed: {error}")))
    })
}

fn describe_service(config: &Config, place: &str) -> String {
    let aliases = config.server.use_aliases.then_some("the aliases");
    let names: Vec<_> = config
        .sources
        .iter()
        .map(|source| &*source.name)
        .chain(aliases)
        .collect();
    let origin = config
        .path
        .as_ref()
        .map(|path| format!(" with {}", path.display()))
        .unwrap_or_default();
    let names = if names.is_empty() {
        "no source".into()
    } else {
        names.join(", ")
    };
    format!("serving {names} {place}{origin}")
}

fn parse_transport(name: &str) -> Result<Transport, String> {
    match &*name.to_ascii_lowercase() {
        "stdio" => Ok(Transport::Stdio),
        "http" => Ok(Transport::Http),
        _ => Err("use stdio or http".into()),
    }
}
