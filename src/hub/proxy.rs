//! `/agents/ID/mcp`: one agent's own server. Each request goes to it as it came, under an id of the hub's.

use async_trait::async_trait;

use super::audit;
use super::remote::{self, Remote, Reply};
use super::scope::Scoped;
use crate::error::{Error, Result};
use crate::gateway::{Call, Caller};
use crate::json;
use crate::mcp::tools::Arguments;
use crate::mcp::{self, Fault, Object, Request, Revision, Service};

pub struct AgentProxy<'a> {
    pub agent: Scoped,
    pub caller: &'a Caller,
}

#[async_trait(?Send)]
impl Service for AgentProxy<'_> {
    fn caller(&self) -> &Caller {
        self.caller
    }

    async fn answer(&self, revision: Revision, request: &Request<'_>) -> Result<mcp::Reply, Fault> {
        let (method, params) = (&*request.method, &json::to_string(&request.params));
        let tool = request
            .params
            .string("name")
            .filter(|_| method == "tools/call");
        let (deadline, may_write) = (
            remote::deadline(self.caller),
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
            Ok(reply) => reply.map(|result| mcp::Reply::result(request.id, &result)),
            Err(error) if method == "tools/call" => Ok(mcp::reply_for_tool(
                mcp::Responder {
                    id: request.id,
                    revision,
                    config: self.caller.config(),
                },
                Err(error),
            )),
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
        let agent = &self.agent.agent;
        let mut reply = None;
        let outcome = Call::audit(self.caller, name, async |call| {
            let arguments = request
                .params
                .get("arguments")
                .filter(|_| audit::has_known_arguments(name));
            let arguments = Arguments(arguments.and_then(Object::new).unwrap_or_default());
            let source = arguments
                .0
                .string("source_name")
                .or(arguments.0.string("database_alias"));
            call.note_source(
                &source
                    .as_ref()
                    .map_or(agent.id.clone(), |source| format!("{}/{source}", agent.id)),
            );
            audit::note_statement(
                call,
                source.as_deref().map(|source| (&self.agent, source)),
                &arguments,
            );
            remote::refuse_unknown_offset(agent, name, &arguments)?;
            audit::announce(call, name, &arguments, remote.deadline).await?;
            match reply.insert(remote.send().await?) {
                Ok(result) if tool.is_some() => audit::note_rows(call, &remote::answer_in(result)?),
                Ok(_) => {}
                Err(fault) => return Err(Error::invalid(&fault.message)),
            }
            Ok(())
        })
        .await;
        agent.count(outcome.is_ok());
        reply.ok_or_else(|| outcome.err().unwrap_or_else(remote::unreadable))
    }
}
