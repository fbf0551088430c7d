//! The relay's messages: `{"id","type","timestamp","payload"}`. No I/O.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::{Duration, SystemTime};

use serde::de::{Deserialize, IgnoredAny};
use serde_json::value::RawValue;

use super::identity;
use crate::config::Secret;
use crate::gateway::{Caller, Offer};
use crate::mcp::Object;
use crate::rows::quote;

/// Fields are found in any letter case, and one that is missing or of the wrong type is empty.
pub struct Envelope<'a> {
    pub id: Cow<'a, str>,
    pub kind: Cow<'a, str>,
    pub payload: Option<&'a RawValue>,
    pub client: Option<&'a RawValue>,
    pub revision: Option<Cow<'a, str>>,
    pub reply_to: Option<Cow<'a, str>>,
}

/// An id is repeated in the answer, so it must not be able to outgrow one.
const LONGEST_ID: usize = 256;
pub const DESCRIPTION_BYTES: usize = 400;
pub const BUSY: &str = "the agent is busy: too many calls are waiting. Try again shortly";
/// The close code for a link whose id has logged in again.
pub const REPLACED: u16 = 4409;

impl<'a> Envelope<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let fields = serde_json::from_slice::<Object>(bytes).ok()?.in_any_case();
        let id = fields
            .get("id")
            .map(|id| fields.string("id").unwrap_or(id.get().into()))
            .unwrap_or_default();
        (id.len() <= LONGEST_ID).then(|| Self {
            id,
            kind: fields.string("type").unwrap_or_default(),
            payload: fields.get("payload"),
            client: fields.get("client"),
            revision: fields.string("revision"),
            reply_to: fields.string("reply_to"),
        })
    }

    /// What its call keeps while it waits.
    pub fn held_bytes(&self) -> usize {
        [self.payload, self.client]
            .into_iter()
            .flatten()
            .map(|part| part.get().len())
            .sum()
    }
}

/// The members of a JSON object, or `None` if `value` is something else.
pub fn fields(value: &RawValue) -> Option<Object<'_>> {
    Object::new(value).map(Object::in_any_case)
}

/// The items of a JSON array of `most` at most. Counted first, since tiny items would outgrow their text.
pub fn list<'a, T: Deserialize<'a>>(value: &'a RawValue, most: usize) -> Option<Vec<T>> {
    let count = serde_json::from_str::<Vec<IgnoredAny>>(value.get())
        .ok()?
        .len();
    (count <= most).then(|| serde_json::from_str(value.get()).ok())?
}

/// Opens a message. The caller adds the payload, any further fields, and `}`.
pub fn open(kind: &str) -> String {
    thread_local!(static LAST_ID: Cell<u128> = const { Cell::new(0) });
    // Ids are the time in nanoseconds, kept distinct where the clock is coarse or is set back.
    let id = since_epoch().as_nanos().max(LAST_ID.get() + 1);
    LAST_ID.set(id);
    format!(
        r#"{{"id":"{id}","type":"{kind}","timestamp":{},"payload":"#,
        now()
    )
}

/// In whole Unix seconds.
pub fn now() -> u64 {
    since_epoch().as_secs()
}

pub fn auth(token: &Secret, agent_id: &str) -> String {
    let (token, agent_id, hostname) = (
        quote(token.reveal()),
        quote(agent_id),
        quote(&identity::hostname()),
    );
    let version = env!("CARGO_PKG_VERSION");
    format!(
        r#"{}{{"token":{token},"agent_id":{agent_id},"version":"{version}","hostname":{hostname}}}}}"#,
        open("auth")
    )
}

pub fn heartbeat(sources: usize) -> String {
    format!(
        r#"{}{{"sources":{sources},"timestamp":{}}}}}"#,
        open("heartbeat"),
        now()
    )
}

/// The payload of a `catalog` message.
pub fn catalog(caller: &Caller) -> String {
    let sources = caller.all_sources().map(|view| {
        let source = view.config();
        let Offer {
            queries,
            calls,
            writes,
        } = view.offer();
        let (name, engine) = (
            quote(&source.name),
            source.engine_name().unwrap_or("unknown"),
        );
        let description =
            quote(&source.description[..source.description.floor_char_boundary(DESCRIPTION_BYTES)]);
        let tools = format!(r#""queries":{queries},"calls":{calls},"writes":{writes}"#);
        format!(r#"{{"name":{name},"engine":"{engine}","description":{description},{tools}}}"#)
    });
    let (sources, limit) = (
        sources.collect::<Vec<_>>().join(","),
        caller.config().max_request_bytes,
    );
    format!(r#"{{"sources":[{sources}],"max_request_bytes":{limit},"query_offset":true}}"#)
}

pub fn alive() -> String {
    open("heartbeat") + r#"{"status":"alive"}}"#
}

/// Opens the answer to a command. The caller adds its `data` and `}}`.
pub fn open_response(command_id: &str) -> String {
    format!(
        r#"{}{{"command_id":{},"success":true,"data":"#,
        open("response"),
        quote(command_id)
    )
}

pub fn error(command_id: &str, message: &str) -> String {
    format!(
        r#"{}{{"command_id":{},"success":false,"error":{}}}}}"#,
        open("error"),
        quote(command_id),
        quote(message)
    )
}

pub fn mcp(reply: &str, reply_to: &str) -> String {
    [
        &open("mcp"),
        reply,
        r#","reply_to":"#,
        &quote(reply_to),
        "}",
    ]
    .concat()
}

fn since_epoch() -> Duration {
    SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
}
