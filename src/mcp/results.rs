//! The result of each MCP method, with the members that its revision has.

use serde::Serialize;

use super::reply::{Id, Reply};
use super::revision::Revision;
use super::tools::Declaration;
use crate::config::Config;
use crate::json::{self, Encoded};

/// How long a client may keep a list or a resource.
const CACHE_MILLIS: u32 = 60_000;

/// The members that one method's result has of its own.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Members<'a> {
    Empty {},
    Handshake {
        protocol_version: &'static str,
        server_info: ServerInfo<'a>,
        capabilities: Capabilities,
        instructions: &'a str,
    },
    Discovery {
        supported_versions: [&'static str; 1],
        capabilities: Capabilities,
        instructions: &'a str,
    },
    Tools {
        tools: &'a [Declaration<'a>],
    },
    ToolResult {
        content: &'a [Content<'a>],
        #[serde(skip_serializing_if = "json::is_default")]
        is_error: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        structured_content: Option<Encoded<'a>>,
    },
    Prompts {
        prompts: &'a [Prompt],
    },
    Prompt {
        description: &'static str,
        messages: [PromptMessage<'a>; 1],
    },
    Resources {
        resources: &'a [Resource],
        #[serde(skip_serializing_if = "Option::is_none")]
        next_cursor: Option<String>,
    },
    ResourceTemplates {
        resource_templates: [(); 0],
    },
    ResourceContents {
        contents: [ResourceText<'a>; 1],
    },
}

/// The name and version that the config gives this server.
#[derive(Serialize)]
pub struct ServerInfo<'a> {
    name: &'a str,
    version: &'a str,
}

/// The server has tools, prompts and resources, and sends no notice of their changes.
#[derive(Default, Serialize)]
pub struct Capabilities {
    tools: NoOptions,
    prompts: NoOptions,
    resources: NoOptions,
}

/// An empty object.
#[derive(Default, Serialize)]
struct NoOptions {}

/// A block of a tool's result or of a prompt.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Content<'a> {
    /// The text is a JSON string already, escaped by [`rows::quote`](crate::rows::quote).
    Text { text: Encoded<'a> },
}

/// An item of `prompts/list`.
#[derive(Serialize)]
pub struct Prompt {
    pub name: &'static str,
    pub description: &'static str,
}

/// An item of a prompt's `messages`.
#[derive(Serialize)]
pub struct PromptMessage<'a> {
    pub role: &'static str,
    pub content: Content<'a>,
}

/// An item of `resources/list`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub uri: String,
    pub name: String,
    pub description: String,
    pub mime_type: &'static str,
}

/// An item of a resource's `contents`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceText<'a> {
    pub uri: &'a str,
    pub mime_type: &'static str,
    pub text: &'a str,
}

/// Writes the replies to one request.
#[derive(Clone, Copy)]
pub struct Responder<'a> {
    pub id: Id<'a>,
    pub revision: Revision,
    pub config: &'a Config,
}

/// A whole result. All but `members` exist only in the revision without a handshake.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WholeResult<'a> {
    #[serde(flatten)]
    members: Members<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_ms: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_scope: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_type: Option<&'static str>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Meta<'a>>,
}

/// A result's `_meta`.
#[derive(Serialize)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/serverInfo")]
    server_info: ServerInfo<'a>,
}

impl<'a> Responder<'a> {
    pub fn server_info(&self) -> ServerInfo<'a> {
        ServerInfo {
            name: &self.config.server.name,
            version: &self.config.server.version,
        }
    }

    pub fn reply(&self, members: Members<'_>) -> Reply {
        let is_modern = self.revision == Revision::Modern;
        let is_cacheable =
            is_modern && !matches!(members, Members::ToolResult { .. } | Members::Prompt { .. });
        let result = WholeResult {
            members,
            ttl_ms: is_cacheable.then_some(CACHE_MILLIS),
            cache_scope: is_cacheable.then_some("private"),
            result_type: is_modern.then_some("complete"),
            meta: is_modern.then(|| Meta {
                server_info: self.server_info(),
            }),
        };
        Reply::result(self.id, &result)
    }
}
