//! `rowgate hub`

use std::path::PathBuf;
use std::rc::Rc;

use argh::FromArgs;
use smol::future;

use super::{Outcome, listen, service, unattended};
use crate::config::Config;
use crate::hub;

/// Descriptors beyond one for each agent: clients, logins, the logs.
const SPARE_DESCRIPTORS: u64 = 512;

/// Run the relay that puts a fleet of agents behind one MCP endpoint.
#[derive(FromArgs)]
#[argh(subcommand, name = "hub", help_triggers("-h", "--help", "help"))]
pub struct Hub {
    /// the config file, with [[hub.agents]] and [[clients]]
    #[argh(option, short = 'c', arg_name = "FILE")]
    config: PathBuf,

    /// the address to listen on; or listen in [http], or else 127.0.0.1:8080
    #[argh(option, arg_name = "ADDR")]
    listen: Option<String>,
}

impl Hub {
    pub fn run(self) -> Outcome {
        let load = |before: Option<&Config>| {
            let config = Config::load_for_hub(&self.config)?;
            let config =
                listen::prepare(listen::Command::Hub, config, self.listen.as_deref(), before)?;
            make_room_for(config.hub.agents.len());
            Ok(config)
        };
        unattended::run("hub", &load, async |current, stopped| {
            let hub = Rc::new(hub::Hub::new(current));
            let (url, serving) = listen::start(current, hub.clone())?;
            log::info!(
                "the hub is at {url}/mcp, for {} agents",
                current.get().config().hub.agents.len()
            );
            let _watchdog = service::report_ready();
            future::or(stopped, hub.follow_config()).await;
            drop(serving);
            hub.close().await;
            Ok(())
        })
    }
}

/// The usual soft limit of 1,024 descriptors is less than a fleet needs.
fn make_room_for(agents: usize) {
    let needed = agents as u64 + SPARE_DESCRIPTORS;
    if let Some(limit) = crate::os::raise_open_file_limit().filter(|&limit| limit < needed) {
        log::warn!(
            "this process may open {limit} files and needs {needed}; raise LimitNOFILE or ulimit -n"
        );
    }
}
