//! What stands behind the protocol: a gateway's own sources, or on a hub those of its agents.

use async_trait::async_trait;

use super::answer::Answer;
use super::codec::{Fault, Object, Request};
use super::revision::Revision;
use super::{custom_tools, methods, tools};
use crate::error::Result;
use crate::gateway::Gateway;

/// Answers a session's requests.
#[async_trait(?Send)]
pub trait Service {
    /// Holds the config and the limits.
    fn gateway(&self) -> &Gateway;

    /// Gives the whole reply.
    async fn answer(&self, revision: Revision, request: &Request<'_>) -> Result<String, Fault>;
}

/// What [`methods::answer`] asks. The gateway is the caller's view, and holds the record of the call.
#[async_trait(?Send)]
pub trait Host {
    /// How to go about it, up to where the sources are named.
    fn advice(&self, gateway: &Gateway) -> &'static str;

    /// The name and engine of each that takes queries.
    fn sources<'a>(
        &'a self,
        gateway: &'a Gateway,
    ) -> Box<dyn Iterator<Item = (String, String)> + 'a>;

    fn offers_queries(&self, gateway: &Gateway) -> bool;

    /// The declarations, as the items of a JSON array.
    fn tools(&self, gateway: &Gateway, revision: Revision) -> String;

    /// `None` if there is no such tool.
    async fn call_tool(
        &self,
        gateway: &Gateway,
        revision: Revision,
        name: &str,
        arguments: Object<'_>,
    ) -> Option<Result<Answer>>;

    async fn outline(&self, gateway: &Gateway, source: &str) -> Result<String>;

    async fn outline_all(&self, gateway: &Gateway) -> String;
}

struct Local;

#[async_trait(?Send)]
impl Service for Gateway {
    fn gateway(&self) -> &Gateway {
        self
    }

    async fn answer(&self, revision: Revision, request: &Request<'_>) -> Result<String, Fault> {
        methods::answer(&Local, &self.with_aliases(), revision, request).await
    }
}

#[async_trait(?Send)]
impl Host for Local {
    fn advice(&self, gateway: &Gateway) -> &'static str {
        if gateway.config().server.lists_db_tools {
            "Find databases with db_list_aliases, then query one with db_execute_query;"
        } else if gateway.config().is_unconfigured {
            "No database is configured yet: list_sources says how to add one;"
        } else if gateway.offers_queries() {
            "Find tables with list_tables and describe_table, then read with query_database. Sources:"
        } else {
            "Each tool runs one fixed query;"
        }
    }

    fn sources<'a>(
        &'a self,
        gateway: &'a Gateway,
    ) -> Box<dyn Iterator<Item = (String, String)> + 'a> {
        Box::new(
            gateway
                .sources()
                .map(|source| (source.name.into(), source.engine.into())),
        )
    }

    fn offers_queries(&self, gateway: &Gateway) -> bool {
        gateway.offers_queries()
    }

    fn tools(&self, gateway: &Gateway, revision: Revision) -> String {
        tools::list(gateway, revision)
    }

    async fn call_tool(
        &self,
        gateway: &Gateway,
        _revision: Revision,
        name: &str,
        arguments: Object<'_>,
    ) -> Option<Result<Answer>> {
        #[cfg(feature = "sqlite")]
        if let Some(tool) = crate::compat::aliases::tools::find(gateway, name) {
            note_request(gateway, &arguments, &["database_alias", "alias"]);
            return Some(tool.call(gateway, _revision, arguments).await);
        }
        if let Some(tool) = tools::find(name) {
            note_request(gateway, &arguments, &["source_name"]);
            return Some(tool.call(gateway, arguments).await);
        }
        let tool = custom_tools::find(gateway, name)?;
        gateway.note_source(&tool.source);
        Some(custom_tools::call(gateway, tool, arguments).await)
    }

    async fn outline(&self, gateway: &Gateway, source: &str) -> Result<String> {
        gateway.outline(source).await
    }

    async fn outline_all(&self, gateway: &Gateway) -> String {
        gateway.outline_all().await
    }
}

/// Not for a custom tool, whose arguments are values whatever their names.
fn note_request(gateway: &Gateway, arguments: &Object<'_>, source_keys: &[&str]) {
    if !gateway.is_audited() {
        return;
    }
    let (source, query) = (
        source_keys.iter().find_map(|key| arguments.string(key)),
        arguments.string("query"),
    );
    if source.is_some() || query.is_some() {
        gateway.note_request(source.as_deref(), query.as_deref());
    }
}
