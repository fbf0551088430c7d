//! What Streamable HTTP adds to a message: headers that must agree with it, and a status for its reply.

use std::borrow::Cow;

use async_trait::async_trait;

use super::codec::{self, Incoming, Message, Request};
use super::host::Service;
use super::reply::{Fault, HEADER_MISMATCH, INVALID_REQUEST, PARSE_ERROR, Reply, UNKNOWN_METHOD};
use super::revision::Revision;
use super::session::Session;
use crate::gateway::{ByteBudget, Caller};

/// `MCP-Protocol-Version`, `Mcp-Method` and `Mcp-Name`, trimmed.
pub struct Headers<'a> {
    pub version: Option<&'a str>,
    pub method: Option<&'a str>,
    pub name: Option<&'a str>,
}

/// A message whose headers are in order.
pub struct Post<'a> {
    incoming: Incoming<'a>,
    revision: Revision,
}

/// What goes back over HTTP.
pub struct Posted {
    pub status: u16,
    pub body: String,
}

/// Holds requests back while earlier answers are unread. It waits inside the session, where a cancellation reaches it.
struct Paced<'a> {
    service: &'a dyn Service,
    unsent: &'a ByteBudget,
}

impl Posted {
    /// The refusal of a message that was not read.
    pub fn refusal(status: u16, reason: &str) -> Self {
        Self {
            status,
            body: Fault::new(INVALID_REQUEST, reason).reply(None).json,
        }
    }
}

impl<'a> Post<'a> {
    pub fn new(headers: &Headers<'_>, body: &'a [u8]) -> Result<Self, Posted> {
        let incoming = codec::decode(body);
        let named = headers
            .version
            .map_or(Some(Revision::Mar2025), Revision::named);
        let refuse = |fault: Fault, id| Posted {
            status: 400,
            body: fault.reply(id).json,
        };
        let revision = match (&incoming, named) {
            (Incoming::Single(Message::Request(request)), _) => {
                revision_of(request, headers, named)
                    .map_err(|fault| refuse(fault, Some(request.id)))?
            }
            (_, Some(revision)) => revision,
            (_, None) => {
                return Err(refuse(
                    Revision::unsupported(headers.version.unwrap_or_default()),
                    None,
                ));
            }
        };
        Ok(Self { incoming, revision })
    }

    /// Whether it stands alone, whatever session its headers name.
    pub fn is_modern(&self) -> bool {
        self.revision == Revision::Modern
    }

    pub fn is_handshake(&self) -> bool {
        !self.is_modern()
            && matches!(&self.incoming, Incoming::Single(Message::Request(it)) if it.method == "initialize")
    }

    /// Whether it asks for nothing. It may be the cancellation that ends an overload.
    pub fn is_notification(&self) -> bool {
        matches!(
            self.incoming,
            Incoming::Single(Message::Notification { .. } | Message::Ignored)
        )
    }

    /// Starts a session for a message that belongs to no earlier session.
    pub fn new_session(&self) -> Session {
        Session::speaking(self.revision)
    }

    pub fn refuse(&self, status: u16, reason: &str) -> Posted {
        Posted {
            status,
            body: Fault::new(INVALID_REQUEST, reason)
                .reply(self.incoming.id())
                .json,
        }
    }

    pub async fn answer(
        self,
        session: &Session,
        service: &dyn Service,
        unsent: &ByteBudget,
    ) -> Posted {
        let is_modern = self.is_modern();
        let Some(reply) = session
            .answer(&Paced { service, unsent }, self.incoming)
            .await
        else {
            return Posted {
                status: 202,
                body: String::new(),
            };
        };
        let status = match reply.fault_code {
            Some(PARSE_ERROR | INVALID_REQUEST) => 400,
            Some(UNKNOWN_METHOD) if is_modern => 404,
            _ => 200,
        };
        Posted {
            status,
            body: reply.json,
        }
    }
}

#[async_trait(?Send)]
impl Service for Paced<'_> {
    fn caller(&self) -> &Caller {
        self.service.caller()
    }

    async fn answer(&self, revision: Revision, request: &Request<'_>) -> Result<Reply, Fault> {
        self.unsent.room().await;
        self.service.answer(revision, request).await
    }
}

/// `named` is `None` if the header names an unknown version.
fn revision_of(
    request: &Request<'_>,
    headers: &Headers<'_>,
    named: Option<Revision>,
) -> Result<Revision, Fault> {
    let Some(declared) = Revision::version_declared_by(request)? else {
        return match named {
            Some(Revision::Modern) => Err(Revision::missing_meta()),
            Some(revision) => Ok(revision),
            // A newer client learns from the answer which version to speak.
            None if request.method == "initialize" => Ok(Revision::Nov2025),
            None => Err(Revision::unsupported(headers.version.unwrap_or_default())),
        };
    };
    let subject = match &*request.method {
        "tools/call" | "prompts/get" => request.params.string("name"),
        "resources/read" => request.params.string("uri"),
        _ => None,
    };
    let mismatch = |header| {
        Err(Fault::new(
            HEADER_MISMATCH,
            format!("{header} is missing or differs from the body"),
        ))
    };
    if headers.version != Some(&declared) {
        mismatch("MCP-Protocol-Version")
    } else if headers.method != Some(&request.method) {
        mismatch("Mcp-Method")
    } else if subject.is_some() && headers.name.and_then(decode_name) != subject {
        mismatch("Mcp-Name")
    } else if declared == Revision::Modern.name() {
        Ok(Revision::Modern)
    } else {
        Err(Revision::unsupported(&declared))
    }
}

fn decode_name(name: &str) -> Option<Cow<'_, str>> {
    match name
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    {
        Some(encoded) => String::from_utf8(data_encoding::BASE64.decode(encoded.as_bytes()).ok()?)
            .ok()
            .map(Cow::Owned),
        None => Some(name.into()),
    }
}
