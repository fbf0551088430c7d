//! A filter as BSON, in which each bare value matches under every one of its [`Reading`]s.
//!
//! A test for equality becomes `$in` or `$nin`. A range matches only values of its own type, so it is repeated
//! for each reading, with both of its ends together so that an index can serve it. The server takes an operator
//! that stands twice in one condition as two that must both hold.

use mongodb::bson::raw::cstr;
use mongodb::bson::{RawArrayBuf, RawBson, RawDocumentBuf, rawdoc};
use serde_json::value::RawValue;

use super::expression;
use super::from_json::{self, Members, expand_readings, is_array, items, name, readings};
use super::reading::{self, Reading};
use crate::error::{Error, Result};
use crate::query::MongoQuery;

/// For all the readings of one condition. Each level of nested `$not` can multiply them.
const MAX_REPEATED_BYTES: usize = 2 << 20;

/// How many of a bare value's readings a filter tries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Every,
    /// 24 hex digits are an id, and all else is as written. The filter keeps its shape, which some queries need.
    One,
}

pub fn convert(json: &RawValue, width: Width) -> Result<RawDocumentBuf> {
    let mut filter = RawDocumentBuf::new();
    let mut choices = Vec::new();
    for (key, json) in MongoQuery::members(json)? {
        let name = name(&key)?;
        // An `_id` is never an array, so it gives no position.
        let width = if key == "_id" { Width::Every } else { width };
        match (key.as_str(), find_operators(json)) {
            ("$and" | "$or" | "$nor", _) if is_array(json) => {
                filter.append(
                    name,
                    from_json::array(json, &|clause| convert_if_object(clause, width))?,
                );
            }
            ("$expr", _) => filter.append(name, expression::convert(json)?),
            _ if key.starts_with('$') => {
                filter.append(name, from_json::value(json, Reading::AsWritten)?)
            }
            (_, Some(operators)) => {
                match <[_; 1]>::try_from(build_conditions(&operators, width)?) {
                    Ok([only]) => filter.append(name, only),
                    Err(several) => {
                        let clauses = several.into_iter().map(|condition| {
                            let mut clause = RawDocumentBuf::new();
                            clause.append(&name, condition);
                            clause
                        });
                        choices.push(rawdoc! { "$or": RawArrayBuf::from_iter(clauses) });
                    }
                }
            }
            _ if readings(json).is_empty() => {
                filter.append(name, from_json::value(json, Reading::AsWritten)?)
            }
            _ if width == Width::One => filter.append(name, from_json::value(json, Reading::Id)?),
            _ => filter.append(name, rawdoc! { "$in": list_readings([json])? }),
        }
    }
    if choices.is_empty() {
        return Ok(filter);
    }
    choices.push(filter);
    Ok(rawdoc! { "$and": RawArrayBuf::from_iter(choices) })
}

/// Converts a filter. Anything but an object is left for the server to turn down.
pub fn convert_if_object(json: &RawValue, width: Width) -> Result<RawBson> {
    match from_json::object(json) {
        Some(_) => convert(json, width).map(RawBson::from),
        None => from_json::value(json, Reading::AsWritten),
    }
}

/// Whether a projection's `.$` gives the same element when every reading is tried.
///
/// The position comes from the last test that matches an array. The server sorts tests by operator, so `$in` in
/// place of an equality can change which is last. A choice of ranges gives no position at all.
pub fn keeps_position(json: &RawValue) -> bool {
    let mut members = from_json::object(json).unwrap_or_default();
    members.retain(|(key, _)| key != "_id");
    let [(key, json)] = &members[..] else {
        return false;
    };
    let is_one_test = |operators: Members<'_>| matches!(&operators[..], [(key, _)] if key == "$eq" || key == "$in");
    !key.starts_with('$') && find_operators(json).is_none_or(is_one_test)
}

/// Converts the `$elemMatch` of a projection, where there is no room for a choice of conditions.
pub fn convert_projected_match(json: &RawValue) -> Result<RawBson> {
    let Some(operators) = find_operators(json) else {
        return convert_if_object(json, Width::Every);
    };
    let only =
        <[_; 1]>::try_from(build_conditions(&operators, Width::Every)?).map(|[only]| only.into());
    only.map_err(|_| {
        Error::invalid(
            "this range could mean strings or another type. Use $filter in a pipeline, or write the type, as in \
             {\"$date\":\"…\"}",
        )
    })
}

/// Builds one condition for each reading. A value meets the operators if it meets any one of them.
fn build_conditions(operators: &Members<'_>, width: Width) -> Result<Vec<RawDocumentBuf>> {
    if operators.iter().any(asks_for_strings) {
        return Ok(vec![build_string_condition(operators)?]);
    }
    if width == Width::One {
        return Ok(vec![build_narrow_condition(operators)?]);
    }
    let mut conditions = vec![build_condition(operators, Reading::AsWritten)?];
    for reading in [Reading::Id, Reading::Date, Reading::Binary, Reading::Number] {
        if has_range(operators, reading) {
            conditions.push(build_condition(operators, reading)?);
            let bytes: usize = conditions.iter().map(|it| it.as_bytes().len()).sum();
            if bytes > MAX_REPEATED_BYTES {
                return Err(Error::invalid(
                    r#"the filter is too large. Write the type of each range's ends, as in {"$date":"…"}"#,
                ));
            }
        }
    }
    Ok(conditions)
}

/// Builds a condition in which the ends of ranges have this `reading`.
fn build_condition(members: &Members<'_>, reading: Reading) -> Result<RawDocumentBuf> {
    let element_match = |json: &RawValue| match find_operators(json) {
        Some(inner) => build_condition(&inner, reading).map(RawBson::from),
        None => convert_if_object(json, Width::Every),
    };
    let mut condition = RawDocumentBuf::new();
    for (key, json) in members {
        let name = name(key)?;
        match (key.as_str(), find_operators(json)) {
            (key, _) if is_range(key) => {
                condition.append(name, convert_range_end(key, json, reading)?)
            }
            ("$not", Some(inner)) => {
                for negated in build_conditions(&inner, Width::Every)? {
                    condition.append(&name, negated);
                }
            }
            ("$elemMatch", _) => condition.append(name, element_match(json)?),
            ("$eq", _) if !readings(json).is_empty() => {
                condition.append(cstr!("$in"), list_readings([*json])?)
            }
            ("$ne", _) if !readings(json).is_empty() => {
                condition.append(cstr!("$nin"), list_readings([*json])?)
            }
            ("$in" | "$nin", _) if is_array(json) => {
                condition.append(name, list_readings(items(json)?)?)
            }
            ("$all", _) if is_array(json) && !readings(json).is_empty() => {
                for item in items(json)? {
                    match find_operators(item).as_deref() {
                        Some([(key, inner)]) if key == "$elemMatch" => {
                            condition.append(cstr!("$elemMatch"), element_match(inner)?);
                        }
                        _ => condition.append(cstr!("$in"), list_readings([item])?),
                    }
                }
            }
            _ => condition.append(name, from_json::value(json, Reading::AsWritten)?),
        }
    }
    Ok(condition)
}

fn asks_for_strings((key, json): &(String, &RawValue)) -> bool {
    key == "$type" && json.get() == r#""string""#
}

/// A comparison with a string implies the type, whose own test would give `.$` the position of the first string.
fn build_string_condition(members: &Members<'_>) -> Result<RawDocumentBuf> {
    let mut members = members.clone();
    if members
        .iter()
        .any(|(key, json)| (key == "$eq" || is_range(key)) && reading::parse_string(json).is_some())
    {
        members.retain(|member| !asks_for_strings(member));
    }
    from_json::document(&members, &|_, json| {
        from_json::value(json, Reading::AsWritten)
    })
}

/// The filter inside an `$elemMatch` has every reading even here, as its shape matters to nothing outside.
fn build_narrow_condition(members: &Members<'_>) -> Result<RawDocumentBuf> {
    from_json::document(members, &|key, json| match (key, find_operators(json)) {
        ("$not" | "$elemMatch", Some(inner)) => build_narrow_condition(&inner).map(RawBson::from),
        ("$elemMatch", None) => convert_if_object(json, Width::Every),
        ("$eq" | "$ne" | "$in" | "$nin" | "$all", _) => from_json::value(json, Reading::Id),
        _ if is_range(key) => convert_range_end(key, json, Reading::Id),
        _ => from_json::value(json, Reading::AsWritten),
    })
}

pub fn convert_range_end(operator: &str, json: &RawValue, reading: Reading) -> Result<RawBson> {
    let quoted = reading::parse_string(json).filter(|_| reading == Reading::Number);
    let bound = reading::choose_bound(operator, quoted.as_deref().unwrap_or(json.get()));
    bound.map_or_else(|| from_json::value(json, reading), Ok)
}

/// Whether this reading changes the end of a range. A negated range sees to its own readings.
fn has_range(members: &Members<'_>, reading: Reading) -> bool {
    let is_inside = |json| find_operators(json).is_some_and(|inner| has_range(&inner, reading));
    members.iter().any(|(key, json)| match key.as_str() {
        "$elemMatch" => is_inside(json),
        "$all" => items(json).is_ok_and(|items| items.into_iter().any(is_inside)),
        key => is_range(key) && readings(json).contains(&reading),
    })
}

pub fn is_range(operator: &str) -> bool {
    matches!(operator, "$gt" | "$gte" | "$lt" | "$lte")
}

fn list_readings<'a>(values: impl IntoIterator<Item = &'a RawValue>) -> Result<RawArrayBuf> {
    Ok(RawArrayBuf::from_iter(expand_readings(values)?))
}

/// Finds the operators on one value. A document to compare with whole has none, and neither has a DBRef or a filter.
fn find_operators(json: &RawValue) -> Option<Members<'_>> {
    let is_operator = |key: &str| {
        key.starts_with('$') && !matches!(key, "$ref" | "$and" | "$or" | "$nor" | "$expr")
    };
    from_json::object(json)
        .filter(|members| members.first().is_some_and(|(key, _)| is_operator(key)))
}
