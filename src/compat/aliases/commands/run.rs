//! `rowgate run`

use std::env;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use argh::FromArgs;

use crate::cli::{Failure, Outcome, serve};
use crate::compat::aliases::store::Store;
use crate::config::Config;

/// Serve the aliases over MCP on stdio, with the db_* tools.
#[derive(FromArgs)]
#[argh(subcommand, name = "run", help_triggers("-h", "--help", "help"))]
pub struct Run {
    /// a config file for limits, masking and further sources; none is searched for
    #[argh(option, short = 'c', arg_name = "FILE")]
    config: Option<PathBuf>,
}

impl Run {
    pub fn run(self) -> Outcome {
        let load = |_: Option<&Config>| {
            let mut config = Config::load_for_aliases(self.config.as_deref())?;
            config.server.name = "database_mcp".into();
            config.server.lists_db_tools = true;
            Ok(config)
        };
        let store = Store::locate().map_err(Failure::config)?;
        serve::over_stdio(&load, &|_| {
            format!(
                "serving the aliases of {} over stdio",
                store.path().display()
            )
        })
    }
}

/// Whether no command means `run`. A person who types a bare `rowgate` wants the help.
pub fn is_default() -> bool {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    program.ends_with("custom-mcp-database")
        || program.ends_with("mcp-db")
        || !io::stdin().is_terminal()
}
