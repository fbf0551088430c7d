//! `rowgate client-config`

use std::path::PathBuf;
use std::{env, path};

use argh::FromArgs;
use serde::Serialize;

use super::{Failure, Outcome, terminal};
use crate::config::Config;
use crate::json::Members;

/// An MCP client, and how its config names a server.
struct Client {
    name: &'static str,
    file: &'static str,
    /// The key under which it lists its servers.
    list: &'static str,
    /// Whether an entry needs `"type": "stdio"`.
    names_transport: bool,
}

/// How a client starts one server.
#[derive(Serialize)]
struct ServerEntry {
    args: Vec<String>,
    command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<&'static str>,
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
                path_to_text(path::absolute(found.as_ref().unwrap_or(file)))?,
            ]);
        }
        let server = ServerEntry {
            args: arguments,
            command: path_to_text(env::current_exe())?,
            r#type: client.names_transport.then_some("stdio"),
        };
        let snippet = Members(vec![(client.list, Members(vec![("rowgate", server)]))]);
        terminal::print(|out| {
            serde_json::to_writer_pretty(&mut *out, &snippet)?;
            writeln!(out)
        })?;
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

fn path_to_text(path: std::io::Result<PathBuf>) -> Result<String, Failure> {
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
