//! Reads JSON-RPC messages. A message borrows from the input, and its `params` stay unparsed until they are used.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::frame::Skimmer;
use super::object::Object;
use super::reply::{Fault, INVALID_PARAMS, INVALID_REQUEST, Id, PARSE_ERROR};

const DEEPEST_NESTING: usize = 64;
/// Every reply of a batch is held until the last is ready.
const LARGEST_BATCH: usize = 64;
/// How much of a caller's text an error repeats.
const ECHO_BYTES: usize = 200;

/// What one line or request body holds.
pub enum Incoming<'a> {
    Single(Message<'a>),
    Batch(Vec<Message<'a>>),
}

/// One JSON-RPC message.
pub enum Message<'a> {
    Request(Request<'a>),
    Notification {
        method: Cow<'a, str>,
        params: Object<'a>,
    },
    /// A stray response, or a notification that makes no sense. Neither is answered.
    Ignored,
    Invalid(Option<Id<'a>>, Fault),
}

/// A message that is due a reply.
pub struct Request<'a> {
    pub id: Id<'a>,
    pub method: Cow<'a, str>,
    pub params: Object<'a>,
}

/// Never fails: what is wrong with the bytes becomes a [`Message::Invalid`].
pub fn decode(bytes: &[u8]) -> Incoming<'_> {
    let invalid =
        |id, code, message: &str| Incoming::Single(Message::Invalid(id, Fault::new(code, message)));
    let Ok(text) = str::from_utf8(bytes) else {
        return invalid(None, PARSE_ERROR, "the message is not UTF-8");
    };
    let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
    let object = serde_json::from_str::<Object>(text);
    if object.is_err()
        && let Err(error) = serde_json::from_str::<&RawValue>(text)
    {
        return invalid(
            None,
            PARSE_ERROR,
            &format!("the message is not JSON: {error}"),
        );
    }
    if is_too_deep(text) {
        let id = object.ok().and_then(|object| Id::new(object.get("id")?));
        return invalid(
            id,
            INVALID_REQUEST,
            &format!("JSON may nest {DEEPEST_NESTING} deep at most"),
        );
    }
    if !text.starts_with('[') {
        return Incoming::Single(read_message(object.ok()));
    }
    // Counted first, which allocates nothing: a list of tiny items would be eight times the size of its text.
    let count = serde_json::from_str::<Vec<IgnoredAny>>(text).map_or(0, |items| items.len());
    match (1..=LARGEST_BATCH)
        .contains(&count)
        .then(|| serde_json::from_str::<Vec<&RawValue>>(text))
    {
        Some(Ok(items)) => Incoming::Batch(
            items
                .into_iter()
                .map(|item| read_message(Object::new(item)))
                .collect(),
        ),
        _ => invalid(
            None,
            INVALID_REQUEST,
            &format!("a batch holds 1 to {LARGEST_BATCH} messages"),
        ),
    }
}

/// Builds the reply to a message that will not be handled, or `None` if none is due.
#[cfg(feature = "relay")]
pub fn refuse(bytes: &[u8], reason: &str) -> Option<super::reply::Reply> {
    match decode(bytes) {
        Incoming::Single(Message::Notification { .. } | Message::Ignored) => None,
        incoming => Some(Fault::new(INVALID_REQUEST, reason).reply(incoming.id())),
    }
}

/// Cuts a caller's text to what an error may repeat of it.
pub fn cut_echo(text: &str) -> &str {
    &text[..text.floor_char_boundary(ECHO_BYTES)]
}

fn is_too_deep(text: &str) -> bool {
    let mut openings = memchr::memchr2_iter(b'{', b'[', text.as_bytes());
    if openings.nth(DEEPEST_NESTING).is_none() {
        return false;
    }
    let mut skimmer = Skimmer::default();
    skimmer.feed(text.as_bytes());
    skimmer.deepest > DEEPEST_NESTING
}

fn read_message(object: Option<Object<'_>>) -> Message<'_> {
    let invalid = |id, message| Message::Invalid(id, Fault::new(INVALID_REQUEST, message));
    let Some(object) = object else {
        return invalid(None, "a message is a JSON-RPC object");
    };
    if object.raw("method").is_none()
        && (object.raw("result").is_some() || object.raw("error").is_some())
    {
        return Message::Ignored;
    }
    let id = match object.raw("id").map(Id::new) {
        Some(None) => return invalid(None, "id must be a string or an integer"),
        id => id.flatten(),
    };
    if object.string("jsonrpc").as_deref() != Some("2.0") {
        return invalid(id, "jsonrpc must be \"2.0\"");
    }
    let Some(method) = object.string("method") else {
        return invalid(id, "method must be a string");
    };
    match (
        id,
        object
            .get("params")
            .map_or(Some(Object::default()), Object::new),
    ) {
        (Some(id), Some(params)) => Message::Request(Request { id, method, params }),
        (Some(_), None) => {
            Message::Invalid(id, Fault::new(INVALID_PARAMS, "params must be an object"))
        }
        (None, Some(params)) => Message::Notification { method, params },
        (None, None) => Message::Ignored,
    }
}

impl<'a> Incoming<'a> {
    pub fn id(&self) -> Option<Id<'a>> {
        match self {
            Self::Single(Message::Request(request)) => Some(request.id),
            Self::Single(Message::Invalid(id, _)) => *id,
            _ => None,
        }
    }
}
