//! The relay's server side: agents dial in, and clients reach all of them through one MCP endpoint.

mod agent;
mod audit;
mod choice;
mod fanout;
mod fleet;
mod frames;
mod link;
mod login;
mod merge;
mod proxy;
mod remote;
mod roster;
mod scope;
mod status;

use std::rc::Rc;

use async_trait::async_trait;

use fleet::Fleet;
use proxy::AgentProxy;
use roster::Roster;

use crate::gateway::CurrentGateway;
use crate::transport::http::{Exchange, Request, Response, Site, only_get, text};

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
}

#[async_trait(?Send)]
impl Site for Hub {
    async fn route(&self, exchange: &Exchange<'_>, request: Request) -> Result<Response, Response> {
        let uri = request.uri().clone();
        let route: Vec<&str> = uri.path().split_terminator('/').skip(1).take(4).collect();
        match route[..] {
            ["ws", "agent"] => return login::upgrade(&self.roster, exchange, &request),
            [] => {
                return only_get(&request)
                    .map(|()| status::page(exchange.client(&request).is_ok()));
            }
            _ => {}
        }
        let client = exchange.client(&request)?;
        let caller = &client.caller;
        // One that the client may not use looks like one that is not there.
        let agent = |id| {
            self.roster
                .find(caller, id)
                .ok_or_else(|| text(404, "no such agent"))
        };
        match route[..] {
            ["mcp"] => {
                exchange
                    .mcp(&client, request, &Fleet { hub: self, caller })
                    .await
            }
            ["agents", id, "mcp"] => {
                exchange
                    .mcp(
                        &client,
                        request,
                        &AgentProxy {
                            agent: agent(id)?,
                            caller,
                        },
                    )
                    .await
            }
            ["agents", id, "metrics"] => {
                only_get(&request)?;
                let agent = agent(id)?;
                exchange.begin_call();
                status::agent_metrics(&agent).await
            }
            ["status.json"] => {
                only_get(&request).and_then(|()| status::json(&self.roster, caller, uri.query()))
            }
            ["metrics"] => only_get(&request).map(|()| status::hub_metrics(&self.roster, caller)),
            _ => Err(text(
                404,
                "the routes are /, /status.json, /mcp, /metrics, /agents/ID/mcp and /agents/ID/metrics",
            )),
        }
    }
}
