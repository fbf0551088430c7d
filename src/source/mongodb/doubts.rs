//! Strings and numbers in a query that were perhaps meant as dates, and match none.

use serde_json::value::RawValue;

use super::date;
use super::filter::is_range;
use super::from_json::{self, is_array, items, readings};
use super::reading::{self, Reading};
use crate::rows::Sink;

const YEARS: std::ops::Range<f64> = 1970.0..2100.0;
/// A day written as 20250301 is above this, and so is a Unix time.
const LEAST_TIME: f64 = 19_700_101.0;

/// Looks through a filter, a projection or a pipeline, at any depth.
pub fn warn(json: &RawValue, sink: &mut Sink) {
    for item in items_or_none(json) {
        warn(item, sink);
    }
    for (key, json) in from_json::object(json).unwrap_or_default() {
        if is_range(&key) {
            let ends = items_or_none(json)
                .into_iter()
                .chain([json])
                .filter_map(reading::parse_string);
            for end in ends.filter(|end| !end.starts_with('$') && date::is_misspelt(end)) {
                sink.warn(&format!(
                    "{end:?} is no date in ISO 8601, so it was compared as text. Write a date as \
                     \"2025-03-01T06:00:00Z\"."
                ));
            }
        }
        if key == "$bucket" && has_date_strings_for_boundaries(json) {
            sink.warn(
                "If the field holds dates, none falls between the boundaries of $bucket, which are strings. \
                 Write a date as {\"$date\":\"…\"}.",
            );
        }
        warn(json, sink);
    }
}

/// Adds the fields that a filter tests with a Unix time, a year, a pattern of digits or a misspelt date. Each is right
/// for a field of numbers or strings, so only the stored values can tell.
pub fn find_suspect_fields(json: &RawValue, found: &mut Vec<String>) {
    for item in items_or_none(json) {
        find_suspect_fields(item, found);
    }
    for (key, json) in from_json::object(json).unwrap_or_default() {
        if matches!(&*key, "$match" | "$and" | "$or" | "$nor") {
            find_suspect_fields(json, found);
        } else if !key.starts_with('$') && may_stand_for_date("$eq", json) {
            found.push(key);
        }
    }
}

pub fn warn_of_date_field(field: &str, sink: &mut Sink) {
    sink.warn(&format!(
        "The field {field:?} holds dates, which match no number, pattern or other text. Give a range of dates in \
         ISO 8601, as in {{\"$gte\":\"2025-03-01\",\"$lt\":\"2025-04-01\"}}."
    ));
}

fn may_stand_for_date(operator: &str, json: &RawValue) -> bool {
    if let Some(operators) = from_json::object(json) {
        return operators
            .iter()
            .any(|(key, json)| key.starts_with('$') && may_stand_for_date(key, json));
    }
    match reading::parse_string(json) {
        Some(pattern) if operator == "$regex" => {
            pattern.bytes().filter(u8::is_ascii_digit).count() >= 2
        }
        // `warn` sees to the ends of ranges.
        Some(text) => !is_range(operator) && date::is_misspelt(&text),
        None if is_range(operator) => json
            .get()
            .parse::<f64>()
            .is_ok_and(|number| YEARS.contains(&number) || number >= LEAST_TIME),
        None => items_or_none(json)
            .into_iter()
            .any(|item| may_stand_for_date(operator, item)),
    }
}

/// Boundaries are constants of one type, so they cannot have several readings.
fn has_date_strings_for_boundaries(bucket: &RawValue) -> bool {
    let options = from_json::object(bucket).unwrap_or_default();
    options
        .iter()
        .any(|(key, json)| key == "boundaries" && readings(json).contains(&Reading::Date))
}

fn items_or_none(json: &RawValue) -> Vec<&RawValue> {
    if is_array(json) {
        items(json).unwrap_or_default()
    } else {
        Vec::new()
    }
}
