//! `/agents/ID/mcp`: one agent's own server. Each request goes to it as it came, under an id of the hub's.

use async_trait::async_trait;

use super::audit;
use super::remote::{self, Remote, Reply};
use super::scope::Scoped;
use crate::error::Result;
use crate::gateway::{Gateway, Outcome};
use crate::mcp::{self, Arguments, Fault, Object, Request, Revision, Service};

pub struct AgentProxy<'a> {
    pub agent: Scoped,
    pub gateway: &'a Gateway,
}

#[async_trait(?Send)]
impl Service for AgentProxy<'_> {
    fn gateway(&self) -> &Gateway {
        self.gateway
    }

    async fn answer(&self, revision: Revision, request: &Request<'_>) -> Result<String, Fault> {
        let (method, params) = (&*request.method, &request.params.to_json(None));
        let tool = request
            .params
            .string("name")
            .filter(|_| method == "tools/call");
        let (deadline, may_write) = (
            remote::deadline(self.gateway),
            tool.as_deref().is_some_and(remote::may_write),
        );
        let remote = Remote {
            to: &self.agent,
            revision,
            method,
            params,
            deadline,
            may_write,
        };
        let outcome = match method {
            "tools/call" | "prompts/get" | "resources/read" => {
                self.recorded(tool.as_deref(), request, &remote).await
            }
            _ => remote.send().await,
        };
        match outcome {
            Ok(reply) => reply.map(|result| mcp::result_reply(request.id, result.get())),
            Err(error) if method == "tools/call" => {
                Ok(mcp::tool_error(self.gateway, revision, request, error))
            }
            Err(error) => Err(Fault::internal(&error)),
        }
    }
}

impl AgentProxy<'_> {
    async fn recorded(
        &self,
        tool: Option<&str>,
        request: &Request<'_>,
        remote: &Remote<'_>,
    ) -> Result<Reply> {
        let name = tool.unwrap_or(&request.method);
        let call = self.gateway.begin(name);
        let (gateway, agent) = (call.gateway(), &self.agent.agent);
        let arguments = request
            .params
            .get("arguments")
            .filter(|_| audit::has_known_arguments(name));
        let arguments = Arguments(arguments.and_then(Object::new).unwrap_or_default());
        let source = arguments
            .0
            .string("source_name")
            .or(arguments.0.string("database_alias"));
        gateway.note_source(
            &source
                .as_ref()
                .map_or(agent.id.clone(), |source| format!("{}/{source}", agent.id)),
        );
        audit::note_statement(
            gateway,
            source.as_deref().map(|source| (&self.agent, source)),
            &arguments,
        );
        let sent = async {
            remote::refuse_unknown_offset(agent, name, &arguments)?;
            audit::announce(gateway, name, &arguments, remote.deadline).await?;
            remote.send().await
        };
        let sent = sent.await;
        let outcome = match &sent {
            Ok(Ok(result)) if tool.is_some() => match remote::answer_in(result) {
                Ok(answer) => {
                    audit::note_rows(gateway, &answer);
                    Outcome::Ok
                }
                Err(error) => error.kind.into(),
            },
            Ok(Ok(_)) => Outcome::Ok,
            Ok(Err(_)) => Outcome::Invalid,
            Err(error) => error.kind.into(),
        };
        agent.count(outcome == Outcome::Ok);
        call.end_as(outcome).await;
        sent
    }
}
