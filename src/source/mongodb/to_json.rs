//! BSON as relaxed Extended JSON, written straight from the server's bytes.

use std::time::{Duration, UNIX_EPOCH};

use mongodb::bson::raw::RawIter;
use mongodb::bson::{Bson, RawBsonRef, RawDocument};

use crate::error::{Error, Result};
use crate::rows::push_json_string;

/// The server's own limit.
const MAX_DEPTH: usize = 200;
/// Past this a client that reads numbers as doubles would change a key.
const MAX_PLAIN_INTEGER: u64 = (1 << 53) - 1;
const MILLIS_TO_YEAR_10000: u64 = 253_402_300_800_000;

/// The text of one document's cell.
pub struct Json {
    pub text: String,
    /// Past this length the rest of the document is left out, since escapes can make it six times as long.
    bytes_wanted: usize,
    pub has_replaced_bytes: bool,
}

impl Json {
    pub fn new(document: &RawDocument, bytes_wanted: usize) -> Result<Self> {
        let text = String::with_capacity(document.as_bytes().len().min(bytes_wanted));
        let mut json = Self {
            text,
            bytes_wanted,
            has_replaced_bytes: false,
        };
        write_value(&mut json, RawBsonRef::Document(document), 0)?;
        Ok(json)
    }

    /// Whether the document fitted. If not, only the first `bytes_wanted` of the text are right.
    pub fn is_whole(&self) -> bool {
        self.text.len() <= self.bytes_wanted
    }
}

pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::engine(format!(
        "the server sent a document that cannot be read: {cause}"
    ))
}

fn write_value(json: &mut Json, value: RawBsonRef<'_>, depth: usize) -> Result<()> {
    let wanted = json.bytes_wanted;
    match value {
        RawBsonRef::Document(document) => {
            write_elements(json, document.iter_elements(), ['{', '}'], depth)?
        }
        RawBsonRef::Array(array) => write_elements(json, array.iter_elements(), ['[', ']'], depth)?,
        RawBsonRef::JavaScriptCodeWithScope(script) => {
            json.text.push_str(r#"{"$code":"#);
            push_json_string(&mut json.text, script.code);
            json.text.push_str(r#","$scope":"#);
            write_elements(json, script.scope.iter_elements(), ['{', '}'], depth)?;
            json.text.push('}');
        }
        RawBsonRef::String(text) | RawBsonRef::Symbol(text) => {
            push_json_string(&mut json.text, &text[..text.ceil_char_boundary(wanted)]);
        }
        RawBsonRef::Binary(binary) => {
            json.text.push_str(r#"{"$binary":{"base64":""#);
            let start = binary.bytes.get(..wanted).unwrap_or(binary.bytes);
            data_encoding::BASE64.encode_append(start, &mut json.text);
            json.text.push_str(r#"","subType":""#);
            data_encoding::HEXLOWER.encode_append(&[binary.subtype.into()], &mut json.text);
            json.text.push_str(r#""}}"#);
        }
        _ => write_scalar(&mut json.text, value),
    }
    Ok(())
}

fn write_elements(
    json: &mut Json,
    elements: RawIter<'_>,
    [open, close]: [char; 2],
    depth: usize,
) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(malformed("it nests too deep"));
    }
    json.text.push(open);
    for (index, element) in elements.enumerate() {
        if !json.is_whole() {
            break;
        }
        let element = element.map_err(malformed)?;
        if index > 0 {
            json.text.push(',');
        }
        if open == '{' {
            push_json_string(&mut json.text, element.key().as_str());
            json.text.push(':');
        }
        match element.value() {
            Ok(inner) => write_value(json, inner, depth + 1)?,
            // The server stores text that is not UTF-8 as it is given.
            Err(_) => {
                json.has_replaced_bytes = true;
                let repaired = element.value_utf8_lossy().map_err(malformed)?;
                write_value(json, repaired.as_raw_bson_ref(), depth + 1)?;
            }
        }
    }
    json.text.push(close);
    Ok(())
}

fn write_scalar(out: &mut String, value: RawBsonRef<'_>) {
    match value {
        RawBsonRef::Boolean(truth) => out.push_str(if truth { "true" } else { "false" }),
        RawBsonRef::Int32(number) => out.push_str(itoa::Buffer::new().format(number)),
        RawBsonRef::Int64(number) if number.unsigned_abs() <= MAX_PLAIN_INTEGER => {
            out.push_str(itoa::Buffer::new().format(number));
        }
        RawBsonRef::Int64(number) => write_tagged(out, "$numberLong", &number.to_string()),
        RawBsonRef::Double(number) if number.is_finite() => {
            out.push_str(zmij::Buffer::new().format(number))
        }
        RawBsonRef::Double(number) => write_tagged(
            out,
            "$numberDouble",
            &number.to_string().replace("inf", "Infinity"),
        ),
        RawBsonRef::Decimal128(number) => write_tagged(out, "$numberDecimal", &number.to_string()),
        RawBsonRef::ObjectId(id) => write_tagged(out, "$oid", &id.to_hex()),
        RawBsonRef::DateTime(date) => write_date(out, date.timestamp_millis()),
        RawBsonRef::Timestamp(stamp) => {
            *out += &format!(
                r#"{{"$timestamp":{{"t":{},"i":{}}}}}"#,
                stamp.time, stamp.increment
            );
        }
        RawBsonRef::RegularExpression(regex) => {
            out.push_str(r#"{"$regularExpression":{"pattern":"#);
            push_json_string(out, regex.pattern.as_str());
            out.push_str(r#","options":"#);
            push_json_string(out, regex.options.as_str());
            out.push_str("}}");
        }
        RawBsonRef::JavaScriptCode(code) => write_tagged(out, "$code", code),
        RawBsonRef::MinKey => out.push_str(r#"{"$minKey":1}"#),
        RawBsonRef::MaxKey => out.push_str(r#"{"$maxKey":1}"#),
        // The crate shows a pointer's parts only as text.
        RawBsonRef::DbPointer(_) => {
            let text = Bson::try_from(value).map(|pointer| pointer.to_string());
            push_json_string(out, &text.unwrap_or_default());
        }
        _ => out.push_str("null"),
    }
}

fn write_date(out: &mut String, millis: i64) {
    let Some(since_1970) = u64::try_from(millis)
        .ok()
        .filter(|millis| *millis < MILLIS_TO_YEAR_10000)
    else {
        out.push_str(r#"{"$date":"#);
        write_tagged(out, "$numberLong", itoa::Buffer::new().format(millis));
        out.push('}');
        return;
    };
    let format = if millis % 1000 == 0 {
        humantime::format_rfc3339_seconds
    } else {
        humantime::format_rfc3339_millis
    };
    write_tagged(
        out,
        "$date",
        &format(UNIX_EPOCH + Duration::from_millis(since_1970)).to_string(),
    );
}

fn write_tagged(out: &mut String, tag: &str, text: &str) {
    out.extend(["{\"", tag, "\":"]);
    push_json_string(out, text);
    out.push('}');
}
