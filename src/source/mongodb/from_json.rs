//! Values in Extended JSON as BSON, with keys in their order and every digit kept. The guard has bounded their depth.

use mongodb::bson::raw::CString;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{
    Binary, DateTime, RawArrayBuf, RawBson, RawDocumentBuf, Regex, Timestamp, Uuid,
};
use serde_json::value::RawValue;

use super::reading::{self, Reading, parse_string};
use crate::error::{Error, Result};
use crate::query::MongoQuery;

/// The keys of an object in their order, with their values still as text.
pub type Members<'a> = Vec<(String, &'a RawValue)>;

/// Converts a value. Every string and number inside that has this reading gets it.
pub fn value(json: &RawValue, reading: Reading) -> Result<RawBson> {
    if let Some(value) = reading.apply(json) {
        return Ok(value);
    }
    let text = json.get();
    Ok(match text.as_bytes().first() {
        Some(b'n') => RawBson::Null,
        Some(b't' | b'f') => RawBson::Boolean(text == "true"),
        Some(b'"') => parse_string(json)
            .ok_or_else(|| Error::invalid("a string holds half a surrogate pair"))?
            .into(),
        Some(b'[') => array(json, &|item| value(item, reading))?,
        Some(b'{') => {
            let members = MongoQuery::members(json)?;
            let Some((key, first)) = members.first() else {
                return Ok(RawDocumentBuf::new().into());
            };
            match parse_typed(key, first) {
                Some(Typed {
                    value: Some(value), ..
                }) if members.len() == 1 => value,
                Some(Typed { example, .. }) => {
                    return Err(Error::invalid(format!(
                        "{key} cannot be read. Write it as {{\"{key}\":{example}}}"
                    )));
                }
                None => document(&members, &|_, json| value(json, reading))?.into(),
            }
        }
        _ => reading::parse_number(text).ok_or_else(|| {
            Error::invalid(format!(
                r#"{text:.40} does not fit 64 bits. Write it as {{"$numberDecimal":"…"}}"#
            ))
        })?,
    })
}

/// The readings that change something in this value.
pub fn readings(json: &RawValue) -> Vec<Reading> {
    let inside = if is_array(json) {
        MongoQuery::members(json).ok()
    } else {
        object(json)
    };
    let Some(inside) = inside else {
        return Reading::OTHERS
            .into_iter()
            .filter(|reading| reading.apply(json).is_some())
            .collect();
    };
    let found: Vec<_> = inside
        .into_iter()
        .flat_map(|(_, json)| readings(json))
        .collect();
    Reading::OTHERS
        .into_iter()
        .filter(|reading| found.contains(reading))
        .collect()
}

/// Whether this is a string or number that has more than one reading.
pub fn is_ambiguous(json: &RawValue) -> bool {
    let is_scalar = parse_string(json).is_some() || reading::parse_number(json.get()).is_some();
    is_scalar && !readings(json).is_empty()
}

/// Gives the values as written, each followed by its other readings.
pub fn expand_readings<'a>(values: impl IntoIterator<Item = &'a RawValue>) -> Result<Vec<RawBson>> {
    let mut all = Vec::new();
    for json in values {
        all.push(value(json, Reading::AsWritten)?);
        for reading in readings(json) {
            all.push(value(json, reading)?);
        }
    }
    Ok(all)
}

/// The members of an object, unless it spells a value of some type, as `{"$date":…}` does.
pub fn object(json: &RawValue) -> Option<Members<'_>> {
    if !json.get().starts_with('{') {
        return None;
    }
    let members = MongoQuery::members(json).ok()?;
    let is_typed = members
        .first()
        .is_some_and(|(key, json)| parse_typed(key, json).is_some());
    (!is_typed).then_some(members)
}

pub fn is_array(json: &RawValue) -> bool {
    json.get().starts_with('[')
}

pub fn items(json: &RawValue) -> Result<Vec<&RawValue>> {
    Ok(MongoQuery::members(json)?
        .into_iter()
        .map(|(_, item)| item)
        .collect())
}

pub fn array(json: &RawValue, convert: &dyn Fn(&RawValue) -> Result<RawBson>) -> Result<RawBson> {
    let mut array = RawArrayBuf::new();
    for item in items(json)? {
        array.push(convert(item)?);
    }
    Ok(array.into())
}

pub fn document(
    members: &Members<'_>,
    convert: &dyn Fn(&str, &RawValue) -> Result<RawBson>,
) -> Result<RawDocumentBuf> {
    let mut document = RawDocumentBuf::new();
    for (key, json) in members {
        document.append(name(key)?, convert(key, json)?);
    }
    Ok(document)
}

pub fn name(key: &str) -> Result<CString> {
    CString::try_from(key).map_err(|_| Error::invalid("a key holds a NUL"))
}

/// A value under a key that names its type, such as `$date`.
struct Typed {
    /// `None` if it is malformed.
    value: Option<RawBson>,
    /// A value of this type that is well formed.
    example: &'static str,
}

/// Gives `None` if the key names no type.
fn parse_typed(key: &str, json: &RawValue) -> Option<Typed> {
    let digits = || parse_string(json).unwrap_or_else(|| json.get().to_owned());
    let (value, example) = match key {
        "$oid" => (Reading::Id.apply(json), r#""65a1f0c2e4b0a1b2c3d4e5f6""#),
        "$date" => (
            parse_date(json).map(RawBson::DateTime),
            r#""2024-01-02T03:04:05Z""#,
        ),
        "$numberInt" => (digits().parse().ok().map(RawBson::Int32), r#""7""#),
        "$numberLong" => (
            digits().parse().ok().map(RawBson::Int64),
            r#""9007199254740993""#,
        ),
        "$numberDouble" => (digits().parse().ok().map(RawBson::Double), r#""1.5""#),
        "$numberDecimal" => (digits().parse().ok().map(RawBson::Decimal128), r#""1.50""#),
        "$uuid" => {
            let uuid = Uuid::parse_str(digits())
                .ok()
                .map(|uuid| Binary::from_uuid(uuid).into());
            (uuid, r#""00112233-4455-6677-8899-aabbccddeeff""#)
        }
        "$binary" => (parse_binary(json), r#"{"base64":"AQI=","subType":"00"}"#),
        "$regularExpression" => (parse_regex(json), r#"{"pattern":"^a","options":"i"}"#),
        "$timestamp" => (parse_timestamp(json), r#"{"t":1704164645,"i":1}"#),
        "$minKey" => (Some(RawBson::MinKey), "1"),
        "$maxKey" => (Some(RawBson::MaxKey), "1"),
        _ => return None,
    };
    Some(Typed { value, example })
}

/// Reads milliseconds since 1970, or ISO 8601.
fn parse_date(json: &RawValue) -> Option<DateTime> {
    let Some(text) = parse_string(json) else {
        let millis = find_member(json, "$numberLong")
            .and_then(parse_string)
            .unwrap_or_else(|| json.get().to_owned());
        return millis.parse().ok().map(DateTime::from_millis);
    };
    super::date::parse(&text)
}

fn parse_binary(json: &RawValue) -> Option<RawBson> {
    // Extended JSON allows one hex digit here as well as two.
    let subtype = u8::from_str_radix(&parse_string(find_member(json, "subType")?)?, 16).ok()?;
    Binary::from_base64(
        parse_string(find_member(json, "base64")?)?,
        BinarySubtype::from(subtype),
    )
    .ok()
    .map(RawBson::Binary)
}

fn parse_regex(json: &RawValue) -> Option<RawBson> {
    let pattern = parse_string(find_member(json, "pattern")?)?
        .try_into()
        .ok()?;
    let options = find_member(json, "options")
        .and_then(parse_string)
        .unwrap_or_default()
        .try_into()
        .ok()?;
    Some(Regex { pattern, options }.into())
}

fn parse_timestamp(json: &RawValue) -> Option<RawBson> {
    let part = |name| find_member(json, name)?.get().parse().ok();
    Some(
        Timestamp {
            time: part("t")?,
            increment: part("i")?,
        }
        .into(),
    )
}

fn find_member<'a>(json: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    MongoQuery::members(json)
        .ok()?
        .into_iter()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value)
}
