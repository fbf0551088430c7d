//! `/agents/ID/mcp`: one agent's own server. Each request goes to it as it came, under an id of the hub's.

use async_trait::async_trait;

use super::remote::{self, Remote, Reply};
use super::scope::ScopedAgent;
use super::tool_call::{self, ToolCall};
use crate::error::{Error, Result};
use crate::gateway::{Call, Caller};
use crate::mcp::tools::Arguments;
use crate::mcp::{self, Fault, Object, Request, Responder, Revision, Service};

/// Passes one client's requests to one agent.
pub struct AgentProxy<'a> {
    pub to: ScopedAgent,
    pub caller: &'a Caller,
}

#[async_trait(?Send)]
impl Service for AgentProxy<'_> {
    fn caller(&self) -> &Caller {
        self.caller
    }

    async fn answer(&self, revision: Revision, request: &Request<'_>) -> Result<mcp::Reply, Fault> {
        let outcome = match &*request.method {
            tool_call::METHOD => self.call_tool(revision, request).await,
            "prompts/get" | "resources/read" => self.read_schema(revision, request).await,
            _ => self.send(revision, request).await,
        };
        match outcome {
            Ok(reply) => Ok(mcp::Reply::result(request.id, &reply.body?)),
            // The hub's own failure is worded as a tool's, so that the model reads it.
            Err(error) if request.method == tool_call::METHOD => {
                let responder = Responder {
                    id: request.id,
                    revision,
                    config: self.caller.config(),
                };
                Ok(mcp::reply_for_tool(responder, Err(error)))
            }
            Err(error) => Err(Fault::internal(&error)),
        }
    }
}

/// The client gets the agent's reply as it is, a failure too. So each audited method keeps that reply aside, and
/// gives [`Call::audit`] only the verdict on it.
impl AgentProxy<'_> {
    async fn call_tool(&self, revision: Revision, request: &Request<'_>) -> Result<Reply> {
        let params = &request.params;
        let name = params.string("name").unwrap_or(tool_call::METHOD.into());
        let given = params.get("arguments").and_then(Object::new);
        let arguments = Arguments(given.unwrap_or_default());
        let agent = &self.to.agent;

        let mut outcome = Err(remote::unreadable_error());
        let _verdict = Call::audit(self.caller, &name, async |call| {
            let tool_call = ToolCall::new(call, &name, &arguments);
            let source = tool_call.find_source();
            match &source {
                Some(source) => call.note_source(&self.to.name_at_hub(source)),
                None => call.note_source(&agent.id),
            }
            tool_call.note_statement(Some(&self.to), &source.unwrap_or_default());
            outcome = match tool_call.permit(agent).await {
                Ok(permitted) => tool_call.send(&self.to, revision, params, permitted).await,
                Err(refusal) => Err(refusal),
            };
            let answer = tool_call.finish(agent, &outcome);
            judge_request(&outcome).and(answer)
        })
        .await;
        outcome
    }

    async fn read_schema(&self, revision: Revision, request: &Request<'_>) -> Result<Reply> {
        let agent = &self.to.agent;
        let mut outcome = Err(remote::unreadable_error());
        let verdict = Call::audit(self.caller, &request.method, async |call| {
            call.note_source(&agent.id);
            outcome = self.send(revision, request).await;
            judge_request(&outcome)
        })
        .await;
        agent.count_call(&verdict);
        outcome
    }

    /// Sends a request that changes nothing.
    async fn send(&self, revision: Revision, request: &Request<'_>) -> Result<Reply> {
        let remote = Remote {
            to: &self.to,
            revision,
            method: &request.method,
            params: &request.params,
            deadline: remote::choose_deadline(self.caller),
            may_write: false,
        };
        remote.send().await
    }
}

/// Fails if the request got no result. The client worded it, so a JSON-RPC error is the client's mistake.
fn judge_request(outcome: &Result<Reply>) -> Result<()> {
    match outcome.as_ref().map(|reply| &reply.body) {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(fault)) => Err(Error::invalid(&fault.message)),
        Err(error) => Err(error.clone()),
    }
}
