//! `/mcp`: the usual tools over every agent's sources, each named `AGENT/SOURCE`.

use std::rc::Rc;

use async_trait::async_trait;

use super::agent::Source;
use super::remote::{self, Remote};
use super::scope::Scoped;
use super::{Hub, audit, fanout};
use crate::error::{Error, Kind, Result};
use crate::gateway::{self, Entry, Gateway, Nearest, Page, SourceOffer};
use crate::mcp::{
    self, Answer, Arguments, Fault, Host, Object, Request, Revision, Service, echoed, quoted,
};

pub struct Fleet<'a> {
    pub hub: &'a Hub,
    pub gateway: &'a Gateway,
}

/// A source under its name at the hub.
struct Listed {
    name: String,
    at: Scoped,
    source: Rc<Source>,
}

#[async_trait(?Send)]
impl Service for Fleet<'_> {
    fn gateway(&self) -> &Gateway {
        self.gateway
    }

    async fn answer(&self, revision: Revision, request: &Request<'_>) -> Result<String, Fault> {
        mcp::answer(self, self.gateway, revision, request).await
    }
}

#[async_trait(?Send)]
impl Host for Fleet<'_> {
    fn advice(&self, _: &Gateway) -> &'static str {
        "Sources are named AGENT/SOURCE. Find tables with list_tables and describe_table, then read one source with \
         query_database, or the same source at every agent with query_fleet. Sources:"
    }

    fn sources<'a>(&'a self, _: &'a Gateway) -> Box<dyn Iterator<Item = (String, String)> + 'a> {
        Box::new(
            self.listed()
                .map(|Listed { name, source, .. }| (name, source.engine.clone())),
        )
    }

    /// An agent may dial in at any time, and a client keeps the list of tools that it first got.
    fn offers_queries(&self, _: &Gateway) -> bool {
        true
    }

    fn tools(&self, _: &Gateway, revision: Revision) -> String {
        let mut offer = SourceOffer {
            queries: true,
            calls: false,
            writes: false,
        };
        for Listed { source, .. } in self.listed() {
            (offer.calls, offer.writes) =
                (offer.calls || source.calls, offer.writes || source.writes);
        }
        mcp::fleet_tools(offer, revision)
    }

    async fn call_tool(
        &self,
        gateway: &Gateway,
        _: Revision,
        name: &str,
        arguments: Object<'_>,
    ) -> Option<Result<Answer>> {
        Some(match name {
            "list_sources" => self.list_sources(&Arguments(arguments)),
            "query_fleet" => fanout::query_fleet(self.hub, gateway, arguments).await,
            _ if mcp::is_built_in(name) => self.forward(gateway, name, &Arguments(arguments)).await,
            _ => return None,
        })
    }

    async fn outline(&self, gateway: &Gateway, name: &str) -> Result<String> {
        let (to, source) = self.find(name)?;
        let params = &format!(r#"{{"uri":{}}}"#, quoted(&mcp::schema_uri(source)));
        let (revision, deadline) = (Revision::Nov2025, remote::deadline(gateway));
        let remote = Remote {
            to: &to,
            revision,
            method: "resources/read",
            params,
            deadline,
            may_write: false,
        };
        let result = remote.result().await?;
        let contents = Object::new(&result).and_then(|result| result.get("contents"));
        let [first] = contents
            .and_then(|list| serde_json::from_str::<[Object; 1]>(list.get()).ok())
            .unwrap_or_default();
        let text = first.string("text").ok_or_else(remote::unreadable)?;
        Ok(text.replacen(
            gateway::HEADING,
            &format!("{}{}/", gateway::HEADING, to.agent.id),
            1,
        ))
    }

    async fn outline_all(&self, gateway: &Gateway) -> String {
        let names: Vec<_> = self.listed().map(|listed| listed.name).collect();
        let outline = async |at: usize, _| {
            let heading = || format!("{}{}\n", gateway::HEADING, names[at].escape_debug());
            self.outline(gateway, &names[at])
                .await
                .map(Into::into)
                .map_err(|error| (heading(), error))
        };
        gateway::shared_outlines(
            gateway.config().limits.max_result_bytes,
            names.len(),
            outline,
        )
        .await
    }
}

impl Fleet<'_> {
    fn listed(&self) -> impl Iterator<Item = Listed> {
        self.hub.roster.visible(self.gateway).flat_map(|at| {
            at.sources().map(move |source| Listed {
                name: format!("{}/{}", at.agent.id, source.name),
                at: at.clone(),
                source,
            })
        })
    }

    /// From what the agents last said, so it asks none of them.
    fn list_sources(&self, arguments: &Arguments<'_>) -> Result<Answer> {
        let offset = arguments.count("offset", 0)?.unwrap_or_default();
        let unseen = self
            .hub
            .roster
            .visible(self.gateway)
            .filter(|it| it.agent.catalog().is_none())
            .count();
        let head = self
            .gateway
            .with_warning(arguments.ignored(&["offset"]))
            .page_head();
        let head = head.field(
            "agents_not_yet_seen",
            Some(unseen).filter(|&count| count > 0),
        );
        let mut page = Page::new(
            head,
            "sources",
            offset,
            self.gateway.config().limits.max_result_bytes,
        );
        for Listed {
            name,
            at: Scoped { agent, .. },
            source,
        } in self.listed()
        {
            page.add("sources", &name, || {
                Entry::default()
                    .field("name", &*name)
                    .field("engine", &*source.engine)
                    .field("description", &*source.description)
                    .field("writable", source.writes)
                    .field("online", agent.is_online())
                    .field(
                        "last_seen",
                        agent
                            .last_seen()
                            .filter(|_| !agent.is_online())
                            .map(|(time, _)| time),
                    )
            });
        }
        Ok(page.finish(true, "").into())
    }

    async fn forward(
        &self,
        gateway: &Gateway,
        tool: &str,
        arguments: &Arguments<'_>,
    ) -> Result<Answer> {
        let name = match arguments
            .text("source_name")?
            .filter(|name| !name.is_empty())
        {
            Some(name) => name.into_owned(),
            None => self.only_source()?,
        };
        gateway.note_source(&name);
        let found = self.find(&name);
        audit::note_statement(
            gateway,
            found.as_ref().ok().map(|(to, source)| (to, *source)),
            arguments,
        );
        let (to, source) = found?;
        remote::refuse_unknown_offset(&to.agent, tool, arguments)?;
        let deadline = remote::deadline(gateway);
        audit::announce(gateway, tool, arguments, deadline).await?;
        let arguments = arguments.0.to_json(Some(("source_name", &quoted(source))));
        match remote::call_tool(&to, tool, &arguments, deadline).await {
            // The agent would suggest names without its own in front.
            Err(error)
                if error.kind == Kind::Engine && !to.sources().any(|it| it.name == source) =>
            {
                Err(self.not_found(&name))
            }
            outcome => outcome.inspect(|answer| audit::note_rows(gateway, answer)),
        }
    }

    /// The source need not be listed: the agent may have gained it a moment ago, and is the judge of that.
    fn find<'n>(&self, name: &'n str) -> Result<(Scoped, &'n str)> {
        let found = name.split_once('/').and_then(|(id, source)| {
            let scoped = self.hub.roster.find(self.gateway, id)?;
            (!source.is_empty() && scoped.caller.may_use(source)).then_some((scoped, source))
        });
        found.ok_or_else(|| self.not_found(name))
    }

    fn only_source(&self) -> Result<String> {
        let mut listed = self.listed();
        match (listed.next(), listed.next()) {
            (Some(only), None) => Ok(only.name),
            _ => Err(Error::invalid(
                "source_name is required, as AGENT/SOURCE from list_sources",
            )),
        }
    }

    fn not_found(&self, name: &str) -> Error {
        let mut nearest = Nearest::new(name);
        // Comparing is slow enough to matter with thousands of names.
        self.listed()
            .take(2000)
            .for_each(|listed| nearest.offer(&listed.name, || listed.name.clone()));
        let advice = nearest.advice("Give AGENT/SOURCE from list_sources.");
        Error::invalid(format!("Source not found: {}. {advice}", echoed(name)))
    }
}
