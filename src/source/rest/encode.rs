//! Writes a call's arguments into a request, where each stays a value.

use hyper::HeaderMap;
use hyper::header::{COOKIE, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::value::RawValue;

use super::operation::{Format, Input, Operation, Place, Style};
use crate::error::{Error, Result};
use crate::query::read_members;

use crate::source::api::{self, Client, Content, Request, is_plain_segment};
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

/// An input, and the value that the call gives it.
struct Argument<'a> {
    input: &'a Input,
    value: Box<RawValue>,
}

pub fn build_request(client: &Client, operation: &Operation, call: &Call) -> Result<Request> {
    let arguments = match_arguments(operation, call)?;
    let at = |place| {
        arguments
            .iter()
            .filter(move |argument| argument.input.place == place)
    };

    let mut target = fill_path(&operation.path, &at(Place::Path).collect::<Vec<_>>())?;
    let query = encode_pairs(at(Place::Query), MAX_QUERY_BYTES)?;
    if !query.is_empty() {
        target.extend(["?", &query]);
    }
    let mut request = client.build_request(operation.method.clone(), &target, operation.purpose());
    for argument in at(Place::Header) {
        add_header(&mut request.headers, argument)?;
    }
    let cookies = encode_pairs(at(Place::Cookie), MAX_QUERY_BYTES)?.replace('&', "; ");
    if !cookies.is_empty()
        && let Ok(cookies) = cookies.parse()
    {
        request.headers.insert(COOKIE, cookies);
    }

    let whole = at(Place::WholeBody).next();
    let has_content = whole.is_some() || at(Place::Field).next().is_some();
    if let Some(body) = &operation.body
        && (body.is_required || has_content)
    {
        let text = match (body.format, whole) {
            (Format::Json, Some(whole)) => whole.value.get().into(),
            (Format::Json, None) => {
                let fields = at(Place::Field).map(|field| (&*field.input.key, field.value.clone()));
                api::encode_object(&fields.collect::<Vec<_>>())
            }
            (Format::Form, _) => encode_pairs(at(Place::Field).chain(whole), MAX_FORM_BYTES)?,
            (Format::Text, Some(whole)) => to_text(&whole.value),
            (Format::Text, None) => String::new(),
        };
        request.content = Some(Content {
            media_type: body.media_type.clone(),
            bytes: text.into(),
        });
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

/// Splits a path into its pieces: fixed text, each with the name of the parameter that follows it.
pub fn split_template(path: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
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

/// Gives a string's content, and any other value as it is written.
pub fn to_text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into())
}

/// Gives each input its value from the call, in the type that the API declares.
fn match_arguments<'a>(operation: &'a Operation, call: &Call) -> Result<Vec<Argument<'a>>> {
    let has_json_body = matches!(&operation.body, Some(body) if body.format == Format::Json);
    let mut arguments = Vec::new();
    for input in &operation.inputs {
        let name = &input.column.name;
        let named = call
            .parameters()
            .find(|(parameter, _)| parameter.name == *name);
        // Null can be said only in JSON.
        let takes_null = has_json_body && matches!(input.place, Place::Field | Place::WholeBody);
        match named {
            Some((_, Some(value))) if takes_null || value.get() != "null" => {
                let value = input.shape.convert(value);
                arguments.push(Argument { input, value });
            }
            _ if input.column.nullable => {}
            _ => {
                return Err(Error::invalid(format!(
                    "missing required parameter: {name}"
                )));
            }
        }
    }
    Ok(arguments)
}

fn add_header(headers: &mut HeaderMap, Argument { input, value }: &Argument<'_>) -> Result<()> {
    let text = if input.style == Style::Json {
        value.get().into()
    } else {
        flatten(value)?.join(",")
    };
    let name = HeaderName::try_from(&input.key);
    let (Ok(name), Ok(value)) = (name, HeaderValue::try_from(text)) else {
        let problem = "goes into a header, so it cannot hold a line break or a control character";
        return Err(Error::refused(format!("{} {problem}", input.column.name)));
    };
    headers.insert(name, value);
    Ok(())
}

fn fill_path(pattern: &str, given: &[&Argument<'_>]) -> Result<String> {
    let mut path = String::new();
    for (fixed, key) in split_template(pattern) {
        path.extend(utf8_percent_encode(fixed, IN_PATH));
        let argument = given.iter().find(|it| Some(&*it.input.key) == key);
        let Some(Argument { input, value }) = argument else {
            continue;
        };
        let value = encode_list(&flatten(value)?, ",");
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

/// Writes a query string or a form.
fn encode_pairs<'a>(
    given: impl Iterator<Item = &'a Argument<'a>>,
    max_bytes: usize,
) -> Result<String> {
    let mut out = String::new();
    let mut push = |key: &str, encoded: String| {
        if is_reserved(Place::Query, key, &HeaderMap::new()) {
            return Err(Error::refused(format!(
                "{METHOD_OVERRIDE} would change the request's method"
            )));
        }
        if !out.is_empty() {
            out.push('&');
        }
        out.extend([&encode(key), "=", &encoded]);
        if out.len() > max_bytes {
            return Err(Error::invalid(format!(
                "the parameters take over {max_bytes} bytes; send fewer"
            )));
        }
        Ok(())
    };
    for Argument { input, value } in given {
        let Input { key, style, .. } = input;
        match style {
            Style::Json => push(key, encode(value.get()))?,
            Style::Joined(separator) => push(key, encode_list(&flatten(value)?, separator))?,
            Style::Repeated | Style::Deep if value.get().starts_with('{') => {
                for (field, value) in read_members(value)? {
                    let key = if *style == Style::Deep {
                        format!("{key}[{field}]")
                    } else {
                        field
                    };
                    for item in flatten(value)? {
                        push(&key, encode(&item))?;
                    }
                }
            }
            Style::Repeated | Style::Deep => {
                for item in flatten(value)? {
                    push(key, encode(&item))?;
                }
            }
        }
    }
    Ok(out)
}

/// Gives a scalar alone, an array's elements, or an object's keys and values in turn.
fn flatten(value: &RawValue) -> Result<Vec<String>> {
    if !value.get().starts_with(['[', '{']) {
        return Ok(vec![to_text(value)]);
    }
    let has_keys = value.get().starts_with('{');
    let members = read_members(value)?.into_iter();
    Ok(members
        .flat_map(|(key, value)| has_keys.then_some(key).into_iter().chain([to_text(value)]))
        .collect())
}

fn encode_list(items: &[String], separator: &str) -> String {
    items
        .iter()
        .map(|item| encode(item))
        .collect::<Vec<_>>()
        .join(separator)
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, IN_VALUE).to_string()
}
