//! A pipeline's stage as BSON: its filters, the pipelines inside it, and its expressions.

use mongodb::bson::{RawBson, RawDocumentBuf};
use serde_json::value::RawValue;

use super::filter::{self, Width};
use super::{expression, from_json};
use crate::error::Result;
use crate::query::MongoQuery;

pub fn convert(json: &RawValue, width: Width) -> Result<RawDocumentBuf> {
    from_json::document(&MongoQuery::members(json)?, &|stage, json| {
        convert_body(stage, json, width)
    })
}

fn convert_body(stage: &str, json: &RawValue, width: Width) -> Result<RawBson> {
    let option = |key: &str, json: &RawValue| match (stage, key) {
        ("$geoNear", "query") | ("$graphLookup", "restrictSearchWithMatch") => {
            filter::convert_if_object(json, width)
        }
        ("$facet", _) | ("$lookup" | "$unionWith", "pipeline") if from_json::is_array(json) => {
            from_json::array(json, &|inner| convert(inner, width).map(RawBson::from))
        }
        _ => expression::convert(json),
    };
    match (stage, from_json::object(json)) {
        ("$match", _) => filter::convert_if_object(json, width),
        ("$geoNear" | "$graphLookup" | "$facet" | "$lookup" | "$unionWith", Some(options)) => {
            from_json::document(&options, &option).map(RawBson::from)
        }
        _ => expression::convert_member(stage, json),
    }
}
