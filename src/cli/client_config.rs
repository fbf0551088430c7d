//! `rowgate client-config`

use std::path::PathBuf;
use std::{env, path};

use argh::FromArgs;
use serde_json::json;

use super::{Failure, Outcome, terminal};
use crate::config::Config;

struct Client {
    name: &'static str,
    file: &'static str,
    /// The key under which it lists its servers.
    list: &'static str,
    names_transport: bool,
}

const CLAUDE_DESKTOP_FILE: &str = if cfg!(target_os = "macos") {
    "~/Library/Application Support/Claude/claude_desktop_config.json"
} else if cfg!(windows) {
    r"%APPDATA%\Claude\claude_desktop_config.json"
} else {
    "~/.config/Claude/claude_desktop_config.json"
};

static CLIENTS: [Client; 6] = [
    Client::plain("claude-desktop", CLAUDE_DESKTOP_FILE),
    Client {
        names_transport: true,
        ..Client::plain("claude-code", ".mcp.json in the project's folder")
    },
    Client::plain("cursor", "~/.cursor/mcp.json"),
    Client {
        name: "vscode",
        file: ".vscode/mcp.json in the workspace",
        list: "servers",
        names_transport: true,
    },
    Client::plain("windsurf", "~/.codeium/windsurf/mcp_config.json"),
    Client::plain("gemini-cli", "~/.gemini/settings.json"),
];

/// Print the snippet that makes an MCP client start rowgate.
#[derive(FromArgs)]
#[argh(
    subcommand,
    name = "client-config",
    help_triggers("-h", "--help", "help")
)]
pub struct ClientConfig {
    /// the config file to name in the snippet; without it, rowgate searches for one as it starts
    #[argh(option, short = 'c', arg_name = "FILE")]
    config: Option<PathBuf>,

    /// serve the aliases, with `run` in place of `serve`
    #[argh(switch)]
    aliases: bool,

    /// claude-desktop, claude-code, cursor, vscode, windsurf or gemini-cli
    #[argh(positional, arg_name = "CLIENT")]
    client: String,
}

impl ClientConfig {
    pub fn run(self) -> Outcome {
        let Some(client) = CLIENTS
            .iter()
            .find(|client| client.name.eq_ignore_ascii_case(&self.client))
        else {
            let names = CLIENTS.each_ref().map(|client| client.name);
            return Err(Failure::Usage(format!(
                "CLIENT is one of {}",
                names.join(", ")
            )));
        };
        let mut arguments = vec![if self.aliases { "run" } else { "serve" }.to_owned()];
        if let Some(file) = &self.config {
            // Loading it also keeps a DSN that was given in its place out of the snippet.
            let found = Config::load_for_relay(Some(file))
                .map_err(Failure::config)?
                .path;
            arguments.extend([
                "-c".into(),
                text_of(path::absolute(found.as_ref().unwrap_or(file)))?,
            ]);
        }
        let mut server = json!({"command": text_of(env::current_exe())?, "args": arguments});
        if client.names_transport {
            server["type"] = "stdio".into();
        }
        terminal::print(|out| writeln!(out, "{:#}", json!({client.list: {"rowgate": server}})))?;
        terminal::print_to_stderr(&format!(
            "Merge this into {}, and restart the client.\n",
            client.file
        ));
        Ok(())
    }
}

impl Client {
    const fn plain(name: &'static str, file: &'static str) -> Self {
        Self {
            name,
            file,
            list: "mcpServers",
            names_transport: false,
        }
    }
}

fn text_of(path: std::io::Result<PathBuf>) -> Result<String, Failure> {
    let path =
        path.map_err(|error| Failure::Failed(format!("cannot find a full path: {error}")))?;
    let unfit = || {
        Failure::Failed(format!(
            "{} is not UTF-8, so JSON cannot hold it",
            path.display()
        ))
    };
    path.to_str().map(String::from).ok_or_else(unfit)
}
