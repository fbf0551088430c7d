//! A projection or an expression as BSON.
//!
//! An expression compares across types, and holds every date to be greater than every string. So a bare value in a
//! comparison takes the [`Reading`] that fits the type of the other side.

use std::collections::BTreeMap;

use mongodb::bson::{RawArrayBuf, RawBson, RawDocumentBuf, rawdoc};
use serde_json::value::RawValue;

use super::filter;
use super::from_json::{self, every_reading, is_array, is_open, items, readings};
use super::indexable::{self, Comparison};
use super::reading::Reading;
use crate::error::Result;
use crate::query::MongoQuery;

/// The variable that holds the other side of a comparison.
const OTHER_SIDE: &str = "$$rowgate_other";

pub fn document(json: &RawValue) -> Result<RawDocumentBuf> {
    from_json::document(&MongoQuery::members(json)?, &member)
}

pub fn convert(json: &RawValue) -> Result<RawBson> {
    if let Some(comparison) = Comparison::parse(json) {
        return comparison.convert().map(RawBson::from);
    }
    match from_json::object(json).as_deref() {
        Some([(operator, operands)]) if operator == "$and" && is_array(operands) => {
            conjunction(operands)
        }
        Some([(operator, operands)]) if is_comparison(operator) && is_array(operands) => {
            comparison(operator, operands)?
                .map_or_else(|| document(json), Ok)
                .map(RawBson::from)
        }
        Some(_) => document(json).map(RawBson::from),
        None if is_array(json) => from_json::array(json, &convert),
        None => from_json::value(json, Reading::Id),
    }
}

pub fn member(key: &str, json: &RawValue) -> Result<RawBson> {
    match key {
        "$literal" | "$search" => from_json::value(json, Reading::AsWritten),
        "$elemMatch" => filter::projected_match(json),
        _ => convert(json),
    }
}

/// The ends of a range on one field are converted together. They cannot fail, so they may go first.
fn conjunction(operands: &RawValue) -> Result<RawBson> {
    let mut ranges = BTreeMap::<_, Vec<_>>::new();
    let mut others = Vec::new();
    for operand in items(operands)? {
        match Comparison::parse(operand).filter(Comparison::is_range) {
            Some(end) => ranges.entry(end.field.clone()).or_default().push(end),
            None => others.push(convert(operand)),
        }
    }
    let ranges = ranges
        .iter()
        .map(|(field, ends)| indexable::range(field, ends).map(RawBson::from));
    Ok(rawdoc! { "$and": ranges.chain(others).collect::<Result<RawArrayBuf>>()? }.into())
}

fn is_comparison(operator: &str) -> bool {
    matches!(
        operator,
        "$eq" | "$ne" | "$gt" | "$gte" | "$lt" | "$lte" | "$cmp" | "$in"
    )
}

/// `None` if neither side is a bare value with another reading.
fn comparison(operator: &str, operands: &RawValue) -> Result<Option<RawDocumentBuf>> {
    let [left, right] = items(operands)?[..] else {
        return Ok(None);
    };
    if operator == "$in" {
        return membership(left, right);
    }
    let (other, sides) = if is_open(right) {
        (left, [OTHER_SIDE.into(), fitted(right)?])
    } else if is_open(left) {
        (right, [fitted(left)?, OTHER_SIDE.into()])
    } else {
        return Ok(None);
    };
    let mut comparison = RawDocumentBuf::new();
    comparison.append(from_json::name(operator)?, RawArrayBuf::from_iter(sides));
    with_other_side(other, comparison).map(Some)
}

fn with_other_side(other: &RawValue, body: RawDocumentBuf) -> Result<RawDocumentBuf> {
    Ok(rawdoc! { "$let": { "vars": { "rowgate_other": convert(other)? }, "in": body } })
}

fn membership(value: &RawValue, list: &RawValue) -> Result<Option<RawDocumentBuf>> {
    if is_array(list) {
        let mut widened = Vec::new();
        for item in items(list)? {
            widened.extend(if is_open(item) {
                every_reading([item])?
            } else {
                vec![convert(item)?]
            });
        }
        return Ok(Some(
            rawdoc! { "$in": [convert(value)?, RawArrayBuf::from_iter(widened)] },
        ));
    }
    if !is_open(value) {
        return Ok(None);
    }
    let tests = every_reading([value])?
        .into_iter()
        .map(|value| rawdoc! { "$in": [value, OTHER_SIDE] });
    with_other_side(list, rawdoc! { "$or": RawArrayBuf::from_iter(tests) }).map(Some)
}

/// An expression that gives the reading of the other side's type.
fn fitted(json: &RawValue) -> Result<RawBson> {
    let has_type = |name: &str| rawdoc! { "$eq": [{ "$type": OTHER_SIDE }, name] };
    let mut branches = RawArrayBuf::new();
    for reading in readings(json) {
        let case = match reading {
            Reading::AsWritten => continue,
            Reading::Id => has_type("objectId"),
            Reading::Date => has_type("date"),
            Reading::Binary => has_type("binData"),
            Reading::Decimal => has_type("decimal"),
            Reading::Number => rawdoc! { "$isNumber": OTHER_SIDE },
        };
        branches.push(rawdoc! { "case": case, "then": from_json::value(json, reading)? });
    }
    let as_written = from_json::value(json, Reading::AsWritten)?;
    Ok(rawdoc! { "$switch": { "branches": branches, "default": as_written } }.into())
}
