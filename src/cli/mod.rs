//! The command line: one file per command, or per group of small ones.

mod access;
mod answer;
mod arguments;
mod check;
mod client_config;
#[cfg(feature = "relay")]
mod connect;
#[cfg(feature = "hub")]
mod hub;
#[cfg(feature = "http")]
mod listen;
pub mod logger;
mod query;
mod reload;
mod schema;
pub mod serve;
#[cfg(any(feature = "relay", feature = "http"))]
mod service;
mod table;
mod task;
pub mod terminal;
#[cfg(feature = "tls")]
mod token;
#[cfg(feature = "http")]
mod token_file;
mod unattended;
mod version;

use std::process::ExitCode;
use std::rc::Rc;

use argh::FromArgs;
use async_signal::{Signal, Signals};
use smol::future::{self, BoxedLocal};
use smol::stream::StreamExt;

#[cfg(feature = "sqlite")]
use crate::compat::aliases::commands as aliases;
use crate::config::Config;
use crate::error::Error;
use crate::gateway::Gateway;
use crate::{os, runtime};

pub fn main() -> ExitCode {
    os::ignore_file_size_signal();
    #[cfg(feature = "sqlite")]
    if std::env::args_os()
        .skip(1)
        .eq([crate::source::sqlite::HELPER_COMMAND])
    {
        crate::source::sqlite::run_helper();
    }
    logger::install();
    let (status, message) = match run() {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Reported) => return ExitCode::FAILURE,
        Err(Failure::Failed(message)) => (1, message),
        Err(Failure::Usage(message)) => (2, message),
    };
    terminal::print_error(&message);
    ExitCode::from(status)
}

/// Lets AI agents read databases over MCP without seeing a credential.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help", "help"),
    example = "{command_name} serve demo:"
)]
struct Rowgate {
    #[argh(subcommand)]
    command: Command,
}

/// Every command of this build.
#[derive(FromArgs)]
#[argh(subcommand)]
enum Command {
    Serve(serve::Serve),
    #[cfg(feature = "relay")]
    Connect(connect::Connect),
    Query(query::Query),
    Tables(schema::Tables),
    Describe(schema::Describe),
    Notes(schema::Notes),
    Access(access::Access),
    Check(check::Check),
    ClientConfig(client_config::ClientConfig),
    #[cfg(feature = "sqlite")]
    Run(aliases::Run),
    #[cfg(feature = "sqlite")]
    Setup(aliases::Setup),
    #[cfg(feature = "sqlite")]
    AddDb(aliases::AddDb),
    #[cfg(feature = "sqlite")]
    RemoveDb(aliases::RemoveDb),
    #[cfg(feature = "sqlite")]
    ListAliases(aliases::ListAliases),
    #[cfg(feature = "sqlite")]
    ExecuteQuery(aliases::ExecuteQuery),
    #[cfg(feature = "sqlite")]
    ListCollections(aliases::ListCollections),
    #[cfg(feature = "sqlite")]
    SecurityStatus(aliases::SecurityStatus),
    #[cfg(feature = "hub")]
    Hub(hub::Hub),
    #[cfg(feature = "tls")]
    Token(token::Token),
    Version(version::Version),
}

/// Why a command did not succeed.
pub enum Failure {
    /// Exit status 1.
    Failed(String),
    /// Exit status 1, and the command has said why.
    Reported,
    /// Exit status 2: the command line or the config is wrong.
    Usage(String),
}

/// How a command ended.
pub type Outcome = Result<(), Failure>;

impl Failure {
    pub fn config(error: Error) -> Self {
        Self::Usage(error.message)
    }

    fn interrupted() -> Outcome {
        Err(Self::Failed("interrupted".into()))
    }
}

fn run() -> Outcome {
    let arguments = arguments::normalize(std::env::args_os().skip(1))?;
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match Rowgate::from_args(&["rowgate"], &arguments) {
        Ok(Rowgate { command }) => match command {
            Command::Serve(serve) => serve.run(),
            #[cfg(feature = "relay")]
            Command::Connect(connect) => connect.run(),
            Command::Query(query) => query.run(),
            Command::Tables(command) => command.run(),
            Command::Describe(command) => command.run(),
            Command::Notes(command) => command.run(),
            Command::Access(command) => command.run(),
            Command::Check(check) => check.run(),
            Command::ClientConfig(command) => command.run(),
            #[cfg(feature = "sqlite")]
            Command::Run(command) => command.run(),
            #[cfg(feature = "sqlite")]
            Command::Setup(command) => command.run(),
            #[cfg(feature = "sqlite")]
            Command::AddDb(command) => command.run(),
            #[cfg(feature = "sqlite")]
            Command::RemoveDb(command) => command.run(),
            #[cfg(feature = "sqlite")]
            Command::ListAliases(command) => command.run(),
            #[cfg(feature = "sqlite")]
            Command::ExecuteQuery(command) => command.run(),
            #[cfg(feature = "sqlite")]
            Command::ListCollections(command) => command.run(),
            #[cfg(feature = "sqlite")]
            Command::SecurityStatus(command) => command.run(),
            #[cfg(feature = "hub")]
            Command::Hub(hub) => hub.run(),
            #[cfg(feature = "tls")]
            Command::Token(token) => token.run(),
            Command::Version(version) => version.run(),
        },
        Err(help) if help.status.is_ok() => {
            terminal::print(|out| writeln!(out, "{}", help.output.trim_end()))
        }
        Err(mistake) => Err(arguments::usage_error(&mistake.output, &arguments)),
    }
}

/// Runs `work` on a new gateway, then closes it. `None` means that SIGINT or SIGTERM came first.
fn with_gateway(
    config: Config,
    work: impl AsyncFnOnce(&Rc<Gateway>) -> Outcome,
) -> Option<Outcome> {
    let outcome = with_signals(config, async |gateway, signalled| {
        let stopped = async {
            signalled.await;
            Ok(None)
        };
        future::or(async { work(gateway).await.map(Some) }, stopped).await
    });
    outcome.transpose()
}

/// Runs `work` on a new gateway, then closes it. The work ends by itself once the future it is given says that a signal came.
pub fn with_signals<T>(
    config: Config,
    work: impl AsyncFnOnce(&Rc<Gateway>, BoxedLocal<()>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut signals = watch_signals(os::STOP_SIGNALS)?;
    let gateway = Gateway::new(config, "cli").map_err(Failure::config)?;
    runtime::block_on(async {
        let outcome = work(
            &gateway,
            Box::pin(async move { drop(signals.next().await) }),
        )
        .await;
        gateway.close().await;
        crate::source::wait_for_tunnels();
        outcome
    })
}

fn watch_signals(kinds: &[Signal]) -> Result<Signals, Failure> {
    Signals::new(kinds)
        .map_err(|error| Failure::Failed(format!("cannot watch for signals: {error}")))
}
