//! The relay's server side: agents dial in, and clients reach all of them through one MCP endpoint.
//!
//! Each file uses only those in the rows below its own, and those after it in its row:
//!
//! | Files | Job |
//! |---|---|
//! | `fleet`, `proxy`, `status`, `login` | the routes |
//! | `fanout`, `choice`, `merge` | one query on many agents |
//! | `connection`, `tool_call`, `health`, `remote` | what is said to one agent, and heard from it |
//! | `roster`, `scope`, `agent` | the agents, and what each client may see of them |
//! | `link`, `frames` | one agent's open calls, and its WebSocket |

mod agent;
mod choice;
mod connection;
mod fanout;
mod fleet;
mod frames;
mod health;
mod link;
mod login;
mod merge;
mod proxy;
mod remote;
mod roster;
mod scope;
mod status;
mod tool_call;

use std::rc::Rc;

use async_trait::async_trait;

use fleet::Fleet;
use proxy::AgentProxy;
use roster::Roster;
use scope::ScopedAgent;

use crate::gateway::{Caller, CurrentGateway};
use crate::transport::http::{Exchange, Request, Response, Site, only_get, text};

/// The routes of a hub, and the state behind them.
pub struct Hub {
    roster: Rc<Roster>,
    turns: fanout::Turns,
}

impl Hub {
    pub fn new(current: &Rc<CurrentGateway>) -> Self {
        Self {
            roster: Roster::new(current.clone()),
            turns: fanout::Turns::default(),
        }
    }

    /// Follows each reload, for as long as it is polled.
    pub async fn follow_config(&self) {
        self.roster.follow_config().await;
    }

    /// Tells the agents that the hub is leaving, so that they dial again at once.
    pub async fn close(&self) {
        self.roster.close().await;
    }

    /// An agent that the client may not use looks like one that is not there.
    fn find_agent(&self, caller: &Caller, id: &str) -> Result<ScopedAgent, Response> {
        let found = self.roster.find(caller, id);
        found.ok_or_else(|| text(404, "no such agent"))
    }
}

#[async_trait(?Send)]
impl Site for Hub {
    async fn route(&self, exchange: &Exchange<'_>, request: Request) -> Result<Response, Response> {
        let uri = request.uri().clone();
        let route: Vec<&str> = uri.path().split_terminator('/').skip(1).take(4).collect();
        match route[..] {
            ["ws", "agent"] => return login::upgrade(&self.roster, exchange, &request),
            [] => {
                only_get(&request)?;
                return Ok(match exchange.client(&request) {
                    Ok(_) => status::serve_page(),
                    Err(_) => status::ask_for_token(),
                });
            }
            _ => {}
        }
        let client = exchange.client(&request)?;
        let caller = &client.caller;
        match route[..] {
            ["mcp"] => {
                let fleet = Fleet {
                    roster: &self.roster,
                    turns: &self.turns,
                    caller,
                };
                exchange.mcp(&client, request, &fleet).await
            }
            ["agents", id, "mcp"] => {
                let to = self.find_agent(caller, id)?;
                let proxy = AgentProxy { to, caller };
                exchange.mcp(&client, request, &proxy).await
            }
            ["agents", id, "metrics"] => {
                only_get(&request)?;
                let agent = self.find_agent(caller, id)?;
                exchange.begin_call();
                status::serve_agent_metrics(&agent).await
            }
            ["status.json"] => {
                only_get(&request)?;
                status::serve_json(&self.roster, caller, uri.query().unwrap_or_default())
            }
            ["metrics"] => {
                only_get(&request)?;
                Ok(status::serve_hub_metrics(&self.roster, caller))
            }
            _ => Err(text(
                404,
                "the routes are /, /status.json, /mcp, /metrics, /agents/ID/mcp and /agents/ID/metrics",
            )),
        }
    }
}
