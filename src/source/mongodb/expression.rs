//! A projection or an expression as BSON.
//!
//! An expression compares across types, and holds every date to be greater than every string. So a bare value in a
//! comparison takes the [`Reading`] that fits the type of the other side.

use std::collections::BTreeMap;

use mongodb::bson::{RawArrayBuf, RawBson, RawDocumentBuf, rawdoc};
use serde_json::value::RawValue;

use super::filter;
use super::from_json::{self, expand_readings, is_ambiguous, is_array, items, readings};
use super::indexable::{self, Comparison};
use super::reading::Reading;
use crate::error::Result;
use crate::query::MongoQuery;

/// The variable that holds the other side of a comparison.
const OTHER_SIDE: &str = "$$rowgate_other";

pub fn convert_document(json: &RawValue) -> Result<RawDocumentBuf> {
    from_json::document(&MongoQuery::members(json)?, &convert_member)
}

pub fn convert(json: &RawValue) -> Result<RawBson> {
    if let Some(comparison) = Comparison::parse(json) {
        return comparison.convert().map(RawBson::from);
    }
    match from_json::object(json).as_deref() {
        Some([(operator, operands)]) if operator == "$and" && is_array(operands) => {
            convert_conjunction(operands)
        }
        Some([(operator, operands)]) if is_comparison(operator) && is_array(operands) => {
            convert_comparison(operator, operands)?
                .map_or_else(|| convert_document(json), Ok)
                .map(RawBson::from)
        }
        Some(_) => convert_document(json).map(RawBson::from),
        None if is_array(json) => from_json::array(json, &convert),
        None => from_json::value(json, Reading::Id),
    }
}

pub fn convert_member(key: &str, json: &RawValue) -> Result<RawBson> {
    match key {
        "$literal" | "$search" => from_json::value(json, Reading::AsWritten),
        "$elemMatch" => filter::convert_projected_match(json),
        _ => convert(json),
    }
}

/// The ends of a range on one field are converted together. They cannot fail, so they may go first.
fn convert_conjunction(operands: &RawValue) -> Result<RawBson> {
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
        .map(|(field, ends)| indexable::convert_range(field, ends).map(RawBson::from));
    Ok(rawdoc! { "$and": ranges.chain(others).collect::<Result<RawArrayBuf>>()? }.into())
}

fn is_comparison(operator: &str) -> bool {
    matches!(
        operator,
        "$eq" | "$ne" | "$gt" | "$gte" | "$lt" | "$lte" | "$cmp" | "$in"
    )
}

/// Gives `None` if neither side is a bare value with another reading.
fn convert_comparison(operator: &str, operands: &RawValue) -> Result<Option<RawDocumentBuf>> {
    let [left, right] = items(operands)?[..] else {
        return Ok(None);
    };
    if operator == "$in" {
        return convert_membership(left, right);
    }
    let (other, sides) = if is_ambiguous(right) {
        (left, [OTHER_SIDE.into(), fit_to_other_side(right)?])
    } else if is_ambiguous(left) {
        (right, [fit_to_other_side(left)?, OTHER_SIDE.into()])
    } else {
        return Ok(None);
    };
    let mut comparison = RawDocumentBuf::new();
    comparison.append(from_json::name(operator)?, RawArrayBuf::from_iter(sides));
    bind_other_side(other, comparison).map(Some)
}

fn bind_other_side(other: &RawValue, body: RawDocumentBuf) -> Result<RawDocumentBuf> {
    Ok(rawdoc! { "$let": { "vars": { "rowgate_other": convert(other)? }, "in": body } })
}

fn convert_membership(value: &RawValue, list: &RawValue) -> Result<Option<RawDocumentBuf>> {
    if is_array(list) {
        let mut widened = Vec::new();
        for item in items(list)? {
            widened.extend(if is_ambiguous(item) {
                expand_readings([item])?
            } else {
                vec![convert(item)?]
            });
        }
        return Ok(Some(
            rawdoc! { "$in": [convert(value)?, RawArrayBuf::from_iter(widened)] },
        ));
    }
    if !is_ambiguous(value) {
        return Ok(None);
    }
    let tests = expand_readings([value])?
        .into_iter()
        .map(|value| rawdoc! { "$in": [value, OTHER_SIDE] });
    bind_other_side(list, rawdoc! { "$or": RawArrayBuf::from_iter(tests) }).map(Some)
}

/// Builds an expression that gives the reading of the other side's type.
fn fit_to_other_side(json: &RawValue) -> Result<RawBson> {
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
