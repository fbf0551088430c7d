//! Values in Extended JSON as BSON, with keys in their order and every digit kept. The guard has bounded their depth.

use mongodb::bson::raw::CString;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{
    Binary, DateTime, RawArrayBuf, RawBson, RawDocumentBuf, Regex, Timestamp, Uuid,
};
use serde_json::value::RawValue;

use super::reading::{self, Reading, string};
use crate::error::{Error, Result};
use crate::query::MongoQuery;

pub type Members<'a> = Vec<(String, &'a RawValue)>;

/// Every string and number inside that has this reading gets it.
pub fn value(json: &RawValue, reading: Reading) -> Result<RawBson> {
    if let Some(value) = reading.apply(json) {
        return Ok(value);
    }
    let text = json.get();
    Ok(match text.as_bytes().first() {
        Some(b'n') => RawBson::Null,
        Some(b't' | b'f') => RawBson::Boolean(text == "true"),
        Some(b'"') => string(json)
            .ok_or_else(|| Error::invalid("a string holds half a surrogate pair"))?
            .into(),
        Some(b'[') => array(json, &|item| value(item, reading))?,
        Some(b'{') => {
            let members = MongoQuery::members(json)?;
            match members
                .first()
                .and_then(|(key, json)| Some((key, typed(key, json)?)))
            {
                Some((_, (Some(value), _))) if members.len() == 1 => value,
                Some((key, (_, example))) => {
                    return Err(Error::invalid(format!(
                        "{key} cannot be read. Write it as {{\"{key}\":{example}}}"
                    )));
                }
                None => document(&members, &|_, json| value(json, reading))?.into(),
            }
        }
        _ => reading::number(text).ok_or_else(|| {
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
pub fn is_open(json: &RawValue) -> bool {
    let is_scalar = string(json).is_some() || reading::number(json.get()).is_some();
    is_scalar && !readings(json).is_empty()
}

/// The values as written, each followed by its other readings.
pub fn every_reading<'a>(values: impl IntoIterator<Item = &'a RawValue>) -> Result<Vec<RawBson>> {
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
    let members = json
        .get()
        .starts_with('{')
        .then(|| MongoQuery::members(json).ok())??;
    members
        .first()
        .is_none_or(|(key, json)| typed(key, json).is_none())
        .then_some(members)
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

/// For a key that names a type: the value, if it is well formed, and an example of one that is.
fn typed(key: &str, json: &RawValue) -> Option<(Option<RawBson>, &'static str)> {
    let digits = || string(json).unwrap_or_else(|| json.get().to_owned());
    Some(match key {
        "$oid" => (Reading::Id.apply(json), r#""65a1f0c2e4b0a1b2c3d4e5f6""#),
        "$date" => (
            date(json).map(RawBson::DateTime),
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
        "$binary" => (binary(json), r#"{"base64":"AQI=","subType":"00"}"#),
        "$regularExpression" => (regex(json), r#"{"pattern":"^a","options":"i"}"#),
        "$timestamp" => (timestamp(json), r#"{"t":1704164645,"i":1}"#),
        "$minKey" => (Some(RawBson::MinKey), "1"),
        "$maxKey" => (Some(RawBson::MaxKey), "1"),
        _ => return None,
    })
}

/// Milliseconds since 1970, or ISO 8601.
fn date(json: &RawValue) -> Option<DateTime> {
    let Some(text) = string(json) else {
        let millis = member(json, "$numberLong")
            .and_then(string)
            .unwrap_or_else(|| json.get().to_owned());
        return millis.parse().ok().map(DateTime::from_millis);
    };
    super::date::parse(&text)
}

fn binary(json: &RawValue) -> Option<RawBson> {
    let subtype =
        BinarySubtype::from(u8::from_str_radix(&string(member(json, "subType")?)?, 16).ok()?);
    Binary::from_base64(string(member(json, "base64")?)?, subtype)
        .ok()
        .map(RawBson::Binary)
}

fn regex(json: &RawValue) -> Option<RawBson> {
    let pattern = string(member(json, "pattern")?)?.try_into().ok()?;
    let options = member(json, "options")
        .and_then(string)
        .unwrap_or_default()
        .try_into()
        .ok()?;
    Some(Regex { pattern, options }.into())
}

fn timestamp(json: &RawValue) -> Option<RawBson> {
    let part = |name| member(json, name)?.get().parse().ok();
    Some(
        Timestamp {
            time: part("t")?,
            increment: part("i")?,
        }
        .into(),
    )
}

fn member<'a>(json: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    MongoQuery::members(json)
        .ok()?
        .into_iter()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value)
}
