//! `/mcp`: the usual tools over every agent's sources, each named `AGENT/SOURCE`.

use std::rc::Rc;

use async_trait::async_trait;

use super::agent::Source;
use super::remote::{self, Remote};
use super::scope::Scoped;
use super::{Hub, audit, fanout};
use crate::catalog::outline::{self, HEADING, Outline};
use crate::catalog::{Nearest, Page};
use crate::error::{Error, Kind, Result};
use crate::gateway::{Call, Caller, Offer};
use crate::json;
use crate::mcp::tools::{self, Answer, Arguments, Declaration, Invocation};
use crate::mcp::{
    self, Advice, Fault, Host, Object, Reply, Request, Revision, Service, SourceName, cut_echo,
};
use crate::rows::quote;

/// What the hub's `list_sources` says before its list.
#[derive(serde::Serialize)]
struct Head {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "json::is_default")]
    agents_not_yet_seen: usize,
}

/// An item of the hub's `sources`.
#[derive(serde::Serialize)]
struct SourceEntry<'a> {
    name: &'a str,
    engine: &'a str,
    description: &'a str,
    writable: bool,
    online: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_seen: Option<String>,
}

pub struct Fleet<'a> {
    pub hub: &'a Hub,
    pub caller: &'a Caller,
}

/// A source under its name at the hub.
struct Listed {
    name: String,
    at: Scoped,
    source: Rc<Source>,
}

#[async_trait(?Send)]
impl Service for Fleet<'_> {
    fn caller(&self) -> &Caller {
        self.caller
    }

    async fn answer(&self, revision: Revision, request: &Request<'_>) -> Result<Reply, Fault> {
        mcp::answer(self, revision, request).await
    }
}

#[async_trait(?Send)]
impl Host for Fleet<'_> {
    fn advice(&self) -> Advice {
        Advice::new(
            "Sources are named AGENT/SOURCE. Find tables with list_tables and describe_table, then read one source with \
         query_database, or the same source at every agent with query_fleet. Sources:",
        )
    }

    fn list_sources(&self) -> Box<dyn Iterator<Item = SourceName> + '_> {
        Box::new(self.listed().map(|Listed { name, source, .. }| SourceName {
            name,
            engine: source.engine.clone(),
        }))
    }

    /// An agent may dial in at any time, and a client keeps the list of tools that it first got.
    fn offers_queries(&self) -> bool {
        true
    }

    fn list_tools(&self) -> Vec<Declaration<'_>> {
        let mut offer = Offer {
            queries: true,
            ..Offer::default()
        };
        for Listed { source, .. } in self.listed() {
            offer.calls |= source.calls;
            offer.writes |= source.writes;
        }
        tools::list_for_fleet(offer)
    }

    async fn call_tool(&self, name: &str, invocation: &Invocation<'_>) -> Option<Result<Answer>> {
        let Invocation {
            call, arguments, ..
        } = invocation;
        Some(match name {
            "list_sources" => self.answer_list_sources(arguments),
            "query_fleet" => fanout::query_fleet(self.hub, call, arguments).await,
            _ if audit::is_standard(name) => self.forward(call, name, arguments).await,
            _ => return None,
        })
    }

    async fn outline(&self, _: &Call<'_>, name: &str) -> Result<String> {
        let caller = self.caller;
        let (to, source) = self.find(name)?;
        let params = &format!(r#"{{"uri":{}}}"#, quote(&mcp::schema_uri(source)));
        let (revision, deadline) = (Revision::Nov2025, remote::deadline(caller));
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
        Ok(text.replacen(HEADING, &format!("{}{}/", HEADING, to.agent.id), 1))
    }

    async fn outline_all(&self, call: &Call<'_>) -> String {
        let names: Vec<_> = self.listed().map(|listed| listed.name).collect();
        let read = async |index: usize, _| match self.outline(call, &names[index]).await {
            Ok(text) => text.into(),
            Err(error) => Outline::unavailable(
                &format!("{HEADING}{}\n", names[index].escape_debug()),
                &error,
            ),
        };
        outline::join(
            self.caller.config().limits.max_result_bytes,
            names.len(),
            read,
        )
        .await
    }
}

impl Fleet<'_> {
    fn listed(&self) -> impl Iterator<Item = Listed> {
        self.hub.roster.visible(self.caller).flat_map(|at| {
            at.sources().map(move |source| Listed {
                name: format!("{}/{}", at.agent.id, source.name),
                at: at.clone(),
                source,
            })
        })
    }

    /// From what the agents last said, so it asks none of them.
    fn answer_list_sources(&self, arguments: &Arguments<'_>) -> Result<Answer> {
        let offset = arguments.count("offset", 0)?.unwrap_or_default();
        let unseen = self
            .hub
            .roster
            .visible(self.caller)
            .filter(|it| it.agent.catalog().is_none())
            .count();
        let head = Head {
            warnings: Vec::from_iter(arguments.warn_of_unknown(&["offset"])),
            agents_not_yet_seen: unseen,
        };
        let mut page = Page::new(
            head,
            "sources",
            offset,
            self.caller.config().limits.max_result_bytes,
        );
        for Listed {
            name,
            at: Scoped { agent, .. },
            source,
        } in self.listed()
        {
            page.add("sources", &name, || SourceEntry {
                name: &name,
                engine: &source.engine,
                description: &source.description,
                writable: source.writes,
                online: agent.is_online(),
                last_seen: agent
                    .last_seen()
                    .filter(|_| !agent.is_online())
                    .map(|(time, _)| time),
            });
        }
        Ok(Answer::json(&page.with_total().finish("")))
    }

    async fn forward(
        &self,
        call: &Call<'_>,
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
        call.note_source(&name);
        let found = self.find(&name);
        audit::note_statement(
            call,
            found.as_ref().ok().map(|(to, source)| (to, *source)),
            arguments,
        );
        let (to, source) = found?;
        remote::refuse_unknown_offset(&to.agent, tool, arguments)?;
        let deadline = remote::deadline(self.caller);
        audit::announce(call, tool, arguments, deadline).await?;
        let source_json =
            serde_json::value::to_raw_value(source).map_err(|_| remote::unreadable())?;
        let arguments = json::to_string(&arguments.0.with("source_name", &source_json));
        match remote::call_tool(&to, tool, &arguments, deadline).await {
            // The agent would suggest names without its own in front.
            Err(error)
                if error.kind == Kind::Engine && !to.sources().any(|it| it.name == source) =>
            {
                Err(self.not_found(&name))
            }
            outcome => outcome.inspect(|answer| audit::note_rows(call, answer)),
        }
    }

    /// The source need not be listed: the agent may have gained it a moment ago, and is the judge of that.
    fn find<'n>(&self, name: &'n str) -> Result<(Scoped, &'n str)> {
        let found = name.split_once('/').and_then(|(id, source)| {
            let scoped = self.hub.roster.find(self.caller, id)?;
            (!source.is_empty() && scoped.identity.may_use(source)).then_some((scoped, source))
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
        Error::invalid(format!("Source not found: {}. {advice}", cut_echo(name)))
    }
}
