//! Writes a call's arguments into a request, where each stays a value.

use hyper::HeaderMap;
use hyper::header::{COOKIE, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::value::RawValue;

use super::operation::{Format, Input, Operation, Place, Style};
use crate::error::{Error, Result};
use crate::query::members;
use crate::rows::push_json_string;
use crate::source::api::{Client, Request, is_plain_segment};
use crate::source::call::Call;

const IN_VALUE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
/// The fixed text of a path keeps its punctuation, as in OData's `/Pumps('{id}')`.
const IN_PATH: &AsciiSet = &IN_VALUE
    .remove(b'/')
    .remove(b'%')
    .remove(b':')
    .remove(b'@')
    .remove(b'$')
    .remove(b'(')
    .remove(b')')
    .remove(b'\'')
    .remove(b',')
    .remove(b';')
    .remove(b'=');
/// Headers that carry the account, frame the message, or make a server act on another method or URL.
const RESERVED_HEADERS: [&str; 14] = [
    "accept",
    "accept-encoding",
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "te",
    "transfer-encoding",
    "upgrade",
];
const RESERVED_PREFIXES: [&str; 6] = [
    "proxy-",
    "x-forwarded-",
    "x-http-method",
    "x-method-override",
    "x-original-",
    "x-rewrite-",
];
/// Many frameworks take this parameter for the request's method.
const METHOD_OVERRIDE: &str = "_method";
/// hyper's own limit is just above this, and repeating a key can multiply a value's size.
const MAX_QUERY_BYTES: usize = 60_000;
const MAX_FORM_BYTES: usize = 4 << 20;

pub fn request(client: &Client, operation: &Operation, call: &Call) -> Result<Request> {
    let mut given = Vec::new();
    for input in &operation.inputs {
        let named = call
            .parameters()
            .find(|(parameter, _)| parameter.name == input.column.name);
        // Null can be said only in JSON.
        let in_json = matches!(input.place, Place::Field | Place::WholeBody)
            && operation
                .body
                .as_ref()
                .is_some_and(|body| body.format == Format::Json);
        match named
            .and_then(|(_, value)| value)
            .filter(|value| in_json || value.get() != "null")
        {
            Some(value) => given.push((input, typed(input, value)?)),
            None if input.column.nullable => {}
            None => {
                return Err(Error::invalid(format!(
                    "missing required parameter: {}",
                    input.column.name
                )));
            }
        }
    }
    let at = |place| {
        given
            .iter()
            .filter(move |(input, _)| input.place == place)
            .map(|(input, value)| (*input, &**value))
    };

    let mut target = path(&operation.path, &at(Place::Path).collect::<Vec<_>>())?;
    let query = pairs(at(Place::Query), MAX_QUERY_BYTES)?;
    if !query.is_empty() {
        target.extend(["?", &query]);
    }
    let mut request = client.request(operation.method.clone(), &target, operation.only_reads());
    for (input, value) in at(Place::Header) {
        let value = if input.style == Style::Json {
            value.get().into()
        } else {
            items(value)?.join(",")
        };
        let (Ok(name), Ok(value)) = (
            HeaderName::try_from(&input.key),
            HeaderValue::try_from(value),
        ) else {
            let problem =
                "goes into a header, so it cannot hold a line break or a control character";
            return Err(Error::refused(format!("{} {problem}", input.column.name)));
        };
        request.headers.insert(name, value);
    }
    let cookies = pairs(at(Place::Cookie), MAX_QUERY_BYTES)?.replace('&', "; ");
    request.headers.extend(
        cookies
            .parse()
            .ok()
            .filter(|_| !cookies.is_empty())
            .map(|value: HeaderValue| (COOKIE, value)),
    );

    let whole = at(Place::WholeBody).next();
    let has_content = whole.is_some() || at(Place::Field).next().is_some();
    if let Some(body) = operation
        .body
        .as_ref()
        .filter(|body| body.is_required || has_content)
    {
        let content = match (body.format, whole) {
            (Format::Json, Some((_, value))) => value.get().into(),
            (Format::Json, None) => object(at(Place::Field)),
            (Format::Form, _) => pairs(at(Place::Field).chain(whole), MAX_FORM_BYTES)?,
            (Format::Text, _) => whole.map(|(_, value)| text(value)).unwrap_or_default(),
        };
        request.body = Some((body.media_type.clone(), content.into()));
    }
    Ok(request)
}

/// Whether a caller may not set this, whatever the document says.
pub fn is_reserved(place: Place, key: &str, configured: &HeaderMap) -> bool {
    // Servers that follow CGI take `_` and `-` for the same.
    let fold = |name: &str| name.to_ascii_lowercase().replace('_', "-");
    match place {
        Place::Header => {
            let name = fold(key);
            RESERVED_HEADERS.contains(&&*name)
                || RESERVED_PREFIXES
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
                || configured.keys().any(|known| fold(known.as_str()) == name)
                || HeaderName::try_from(key).is_err()
        }
        Place::Cookie => configured.contains_key(COOKIE),
        // PHP drops leading spaces, and reads `.` as `_`.
        Place::Query | Place::Field => key
            .trim()
            .replace('.', "_")
            .eq_ignore_ascii_case(METHOD_OVERRIDE),
        Place::Path | Place::WholeBody => false,
    }
}

/// The pieces of a path: fixed text, each with the name of the parameter that follows it.
pub fn template(path: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    path.split_inclusive('}').map(|piece| {
        match piece
            .strip_suffix('}')
            .and_then(|piece| piece.split_once('{'))
        {
            Some((fixed, key)) => (fixed, Some(key)),
            None => (piece, None),
        }
    })
}

/// A string's content, and any other value as it is written.
pub fn text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into())
}

fn typed(input: &Input, value: &RawValue) -> Result<Box<RawValue>> {
    let mut json = String::new();
    input.shape.push(&mut json, value);
    RawValue::from_string(json)
        .map_err(|error| Error::invalid(format!("{}: {error}", input.column.name)))
}

fn path(pattern: &str, given: &[(&Input, &RawValue)]) -> Result<String> {
    let mut path = String::new();
    for (fixed, key) in template(pattern) {
        path.extend(utf8_percent_encode(fixed, IN_PATH));
        let Some((input, value)) = given.iter().find(|(input, _)| Some(&*input.key) == key) else {
            continue;
        };
        let value = joined(&items(value)?, ",");
        if value.is_empty() || !is_plain_segment(&value) {
            return Err(Error::refused(format!(
                "{} goes into the URL's path, so it cannot be empty or only dots, or hold a slash or a control \
                 character",
                input.column.name
            )));
        }
        path.push_str(&value);
    }
    Ok(path)
}

/// A query string or a form.
fn pairs<'a>(
    given: impl Iterator<Item = (&'a Input, &'a RawValue)>,
    max_bytes: usize,
) -> Result<String> {
    let mut out = String::new();
    let mut push = |key: &str, encoded: String| {
        if is_reserved(Place::Query, key, &HeaderMap::new()) {
            return Err(Error::refused(format!(
                "{METHOD_OVERRIDE} would change the request's method"
            )));
        }
        out.extend([
            if out.is_empty() { "" } else { "&" },
            &encode(key),
            "=",
            &encoded,
        ]);
        let too_long = || {
            Error::invalid(format!(
                "the parameters take over {max_bytes} bytes; send fewer"
            ))
        };
        if out.len() > max_bytes {
            Err(too_long())
        } else {
            Ok(())
        }
    };
    for (Input { key, style, .. }, value) in given {
        match style {
            Style::Json => push(key, encode(value.get()))?,
            Style::Joined(separator) => push(key, joined(&items(value)?, separator))?,
            Style::Repeated | Style::Deep if value.get().starts_with('{') => {
                for (field, value) in members(value)? {
                    let key = if *style == Style::Deep {
                        format!("{key}[{field}]")
                    } else {
                        field
                    };
                    items(value)?
                        .iter()
                        .try_for_each(|item| push(&key, encode(item)))?;
                }
            }
            Style::Repeated | Style::Deep => items(value)?
                .iter()
                .try_for_each(|item| push(key, encode(item)))?,
        }
    }
    Ok(out)
}

fn object<'a>(fields: impl Iterator<Item = (&'a Input, &'a RawValue)>) -> String {
    let mut out = String::from("{");
    for (input, value) in fields {
        if out.len() > 1 {
            out.push(',');
        }
        push_json_string(&mut out, &input.key);
        out.extend([":", value.get()]);
    }
    out + "}"
}

/// A scalar alone, an array's elements, or an object's keys and values in turn.
fn items(value: &RawValue) -> Result<Vec<String>> {
    if !value.get().starts_with(['[', '{']) {
        return Ok(vec![text(value)]);
    }
    let has_keys = value.get().starts_with('{');
    let members = members(value)?.into_iter();
    Ok(members
        .flat_map(|(key, value)| has_keys.then_some(key).into_iter().chain([text(value)]))
        .collect())
}

fn joined(items: &[String], separator: &str) -> String {
    items
        .iter()
        .map(|item| encode(item))
        .collect::<Vec<_>>()
        .join(separator)
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, IN_VALUE).to_string()
}
