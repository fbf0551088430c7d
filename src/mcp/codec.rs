//! JSON-RPC messages. Decoding borrows from the input, and a reply is written once, as text.

use std::borrow::Cow;
use std::fmt::{self, Write};

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::frame::Skimmer;
use crate::rows::push_json_string;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const UNKNOWN_METHOD: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;
pub const UNKNOWN_RESOURCE: i32 = -32002;
pub const HEADER_MISMATCH: i32 = -32020;
pub const UNSUPPORTED_VERSION: i32 = -32022;

const DEEPEST_NESTING: usize = 64;
/// Every reply of a batch is held until the last is ready.
const LARGEST_BATCH: usize = 64;
/// No object of the protocol comes near this, and it keeps a message's index smaller than the message.
const MOST_MEMBERS: usize = 1024;
/// How much of a caller's text an error repeats.
const ECHO_BYTES: usize = 200;

pub enum Incoming<'a> {
    Single(Message<'a>),
    Batch(Vec<Message<'a>>),
}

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

pub struct Request<'a> {
    pub id: Id<'a>,
    pub method: Cow<'a, str>,
    pub params: Object<'a>,
}

/// A string or an integer, as the JSON text that it arrived in.
#[derive(Clone, Copy)]
pub struct Id<'a>(&'a str);

/// The members of a JSON object, with their values not yet parsed.
#[derive(Default)]
pub struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A JSON-RPC error.
pub struct Fault {
    code: i32,
    message: String,
    /// JSON text.
    data: Option<String>,
}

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
        let id = object
            .ok()
            .and_then(|object| Id::new(object.get("id")?.get()));
        return invalid(
            id,
            INVALID_REQUEST,
            &format!("JSON may nest {DEEPEST_NESTING} deep at most"),
        );
    }
    if !text.starts_with('[') {
        return Incoming::Single(message(object.ok()));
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
                .map(|item| message(Object::new(item)))
                .collect(),
        ),
        _ => invalid(
            None,
            INVALID_REQUEST,
            &format!("a batch holds 1 to {LARGEST_BATCH} messages"),
        ),
    }
}

/// The reply to a message that will not be handled, or `None` if none is due.
pub fn refusal(bytes: &[u8], reason: &str) -> Option<String> {
    match decode(bytes) {
        Incoming::Single(Message::Notification { .. } | Message::Ignored) => None,
        incoming => Some(Fault::new(INVALID_REQUEST, reason).reply(incoming.id())),
    }
}

/// The same for a message that was not read.
pub fn bare_refusal(reason: &str) -> String {
    Fault::new(INVALID_REQUEST, reason).reply(None)
}

/// Of a reply that was written here. A result is told by how it starts, and is not read.
pub fn error_code(reply: &str) -> Option<i32> {
    let mut rest = reply.strip_prefix(r#"{"jsonrpc":"2.0","#)?;
    if let Some(id) = rest.strip_prefix(r#""id":"#) {
        let mut values = serde_json::Deserializer::from_str(id).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        rest = id.get(values.byte_offset() + 1..)?;
    }
    rest.strip_prefix(r#""error":{"code":"#)?
        .split(',')
        .next()?
        .parse()
        .ok()
}

/// Opens a reply. The caller writes the members of the result and closes it with `}}`.
pub fn open_result(id: Id<'_>) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"result\":{{", id.0)
}

/// A whole reply. `result` is a JSON object.
pub fn result_reply(id: Id<'_>, result: &str) -> String {
    [&open_result(id), &result[1..], "}"].concat()
}

/// The text of a JSON string.
pub fn string(value: &RawValue) -> Option<Cow<'_, str>> {
    serde_json::from_str::<Text>(value.get())
        .ok()
        .map(|text| text.0)
}

pub fn quoted(text: &str) -> String {
    let mut json = String::new();
    push_json_string(&mut json, text);
    json
}

pub fn echoed(text: &str) -> &str {
    &text[..text.floor_char_boundary(ECHO_BYTES)]
}

fn is_too_deep(text: &str) -> bool {
    memchr::memchr2_iter(b'{', b'[', text.as_bytes())
        .nth(DEEPEST_NESTING)
        .is_some()
        && {
            let mut skimmer = Skimmer::default();
            skimmer.feed(text.as_bytes());
            skimmer.deepest > DEEPEST_NESTING
        }
}

fn message(object: Option<Object<'_>>) -> Message<'_> {
    let invalid = |id, message| Message::Invalid(id, Fault::new(INVALID_REQUEST, message));
    let Some(object) = object else {
        return invalid(None, "a message is a JSON-RPC object");
    };
    if object.raw("method").is_none()
        && (object.raw("result").is_some() || object.raw("error").is_some())
    {
        return Message::Ignored;
    }
    let id = match object.raw("id").map(|id| Id::new(id.get())) {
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

impl<'a> Id<'a> {
    pub fn new(json: &'a str) -> Option<Self> {
        let json = serde_json::from_str::<&RawValue>(json).ok()?.get();
        let is_integer = json
            .trim_start_matches('-')
            .bytes()
            .all(|byte| byte.is_ascii_digit());
        (is_integer || json.starts_with('"')).then_some(Self(json))
    }

    /// The same for every spelling of one id, and different for `7` and `"7"`.
    pub fn key(self) -> String {
        serde_json::from_str::<Text>(self.0)
            .map_or_else(|_| self.0.into(), |text| format!("\"{}", text.0))
    }
}

impl<'a> Object<'a> {
    pub fn new(value: &'a RawValue) -> Option<Self> {
        serde_json::from_str(value.get()).ok()
    }

    /// Lowers every key, so that a lower-case one finds a member in any case.
    pub fn in_any_case(mut self) -> Self {
        for (key, _) in self
            .0
            .iter_mut()
            .filter(|(key, _)| key.0.contains(|c: char| c.is_ascii_uppercase()))
        {
            key.0.to_mut().make_ascii_lowercase();
        }
        self
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| &*key.0)
    }

    /// A `null` counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.raw(key).filter(|value| value.get() != "null")
    }

    pub fn string(&self, key: &str) -> Option<Cow<'a, str>> {
        string(self.raw(key)?)
    }

    /// As JSON text again, with one member, a key and its JSON text, put in or replaced.
    pub fn to_json(&self, replaced: Option<(&str, &str)>) -> String {
        let members = self.0.iter().map(|(key, value)| (&*key.0, value.get()));
        let members = members
            .filter(|(key, _)| replaced.is_none_or(|(other, _)| other != *key))
            .chain(replaced);
        let members: Vec<_> = members
            .map(|(key, value)| format!("{}:{value}", quoted(key)))
            .collect();
        format!("{{{}}}", members.join(","))
    }

    fn raw(&self, key: &str) -> Option<&'a RawValue> {
        self.0
            .iter()
            .rev()
            .find(|(name, _)| name.0 == key)
            .map(|(_, value)| *value)
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            if self.0.len() == MOST_MEMBERS {
                return Err(serde::de::Error::custom("too many members"));
            }
            self.0.push(member);
        }
        Ok(self)
    }
}

impl Fault {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            data: None,
        }
    }

    pub fn internal(cause: &dyn fmt::Display) -> Self {
        Self::new(INTERNAL_ERROR, cause.to_string())
    }

    /// From the `error` of a peer's reply.
    pub fn read(json: &RawValue) -> Option<Self> {
        let error = Object::new(json)?;
        let fault = Self::new(
            error.get("code")?.get().parse().ok()?,
            error.string("message")?,
        );
        Some(Self {
            data: error.get("data").map(|data| data.get().into()),
            ..fault
        })
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn with_data(self, json: String) -> Self {
        Self {
            data: Some(json),
            ..self
        }
    }

    /// An unreadable id is left out: the schemas and the TypeScript clients reject `null`.
    pub fn reply(&self, id: Option<Id<'_>>) -> String {
        let mut reply = String::from("{\"jsonrpc\":\"2.0\",");
        if let Some(id) = id {
            let _ = write!(reply, "\"id\":{},", id.0);
        }
        let _ = write!(
            reply,
            "\"error\":{{\"code\":{},\"message\":{}",
            self.code,
            quoted(&self.message)
        );
        if let Some(data) = &self.data {
            let _ = write!(reply, ",\"data\":{data}");
        }
        reply + "}}"
    }
}
