//! The command that runs a query, written so that no batch of its answer is large.
//!
//! The crate holds a batch whole, and twice for a moment. The server fills one up to 16 MB, and can be given only a
//! number of documents. So a long document is followed by fillers, which use up the batch's places.

use mongodb::bson::raw::cstr;
use mongodb::bson::{RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};
use serde_json::value::RawValue;

use super::filter::{self, Width};
use super::link::BATCH_DOCUMENTS;
use super::to_json::malformed;
use super::{expression, from_json, stage};
use crate::error::Result;
use crate::query::MongoQuery;

/// Three large documents fill a result of the default size, so no more of them are fetched.
const FIRST_BATCH: i32 = 3;
/// A document takes one place for each of these. A batch is thus 512 KiB and one document at most.
const PLACE_BYTES: i32 = 16 << 10;

/// The command for a query, and the form of its answer.
pub struct Read {
    pub command: RawDocumentBuf,
    pub form: Form,
}

/// Which command a query runs as.
#[derive(Clone, Copy)]
pub enum Form {
    Pipeline,
    /// A find can have no fillers, so each batch is one document.
    Find,
}

/// One element of a batch.
pub enum Entry<'a> {
    Document(&'a RawDocument),
    /// The size of a document that the server kept back, as it is longer than `max_row_bytes`.
    Withheld(usize),
    Filler,
}

/// Builds a query's command. A find runs as a pipeline where that means the same.
pub fn build(
    query: &MongoQuery<'_>,
    width: Width,
    rows_wanted: usize,
    max_row_bytes: usize,
) -> Result<Read> {
    let wanted = i64::from(i32::try_from(rows_wanted).unwrap_or(i32::MAX));
    let limit = query
        .limit
        .filter(|limit| *limit > 0)
        .map_or(wanted, |limit| limit.min(wanted));
    let skip = query.skip.unwrap_or(0);
    let filter = query
        .filter
        .map(|json| filter::convert(json, width))
        .transpose()?
        .unwrap_or_default();
    let projection = query
        .projection
        .map(expression::convert_document)
        .transpose()?
        .unwrap_or_default();
    let sort = query
        .sort
        .map(expression::convert_document)
        .transpose()?
        .unwrap_or_default();
    if needs_find(query) {
        let command = rawdoc! {
            "find": query.collection.as_str(), "filter": filter, "projection": projection, "sort": sort,
            "skip": skip, "limit": limit, "batchSize": 1,
        };
        return Ok(Read {
            command,
            form: Form::Find,
        });
    }

    let mut command =
        rawdoc! { "aggregate": query.collection.as_str(), "cursor": { "batchSize": FIRST_BATCH } };
    let mut stages = RawArrayBuf::new();
    if let Some(pipeline) = query.pipeline {
        for json in from_json::items(pipeline)? {
            stages.push(stage::convert(json, width)?);
        }
    } else {
        stages.push(rawdoc! { "$match": filter });
        if matches!(sort.get("$natural"), Ok(Some(_))) {
            command.append(cstr!("hint"), sort);
        } else if !sort.is_empty() {
            stages.push(rawdoc! { "$sort": sort });
        }
        stages.push(rawdoc! { "$skip": skip });
    }
    // The server takes `$out` and `$merge` only as the last stage, so these also keep it from writing.
    stages.push(rawdoc! { "$limit": limit });
    if !projection.is_empty() {
        stages.push(rawdoc! { "$project": projection });
    }
    stages.push(rawdoc! { "$replaceWith": { "entry": express_entries(max_row_bytes) } });
    stages.push(rawdoc! { "$unwind": "$entry" });
    command.append(cstr!("pipeline"), stages);
    Ok(Read {
        command,
        form: Form::Pipeline,
    })
}

/// Chooses the most readings that leave the query its meaning.
pub fn choose_width(query: &MongoQuery<'_>) -> Width {
    let is_positional = query
        .projection
        .is_some_and(|json| json.get().contains(".$"));
    if is_positional && !query.filter.is_some_and(filter::keeps_position) {
        Width::One
    } else {
        Width::Every
    }
}

impl Form {
    pub fn batch_documents(self) -> u32 {
        match self {
            Self::Pipeline => BATCH_DOCUMENTS,
            Self::Find => 1,
        }
    }

    pub fn read_entry(self, element: &RawDocument) -> Result<Entry<'_>> {
        if matches!(self, Self::Find) {
            return Ok(Entry::Document(element));
        }
        Ok(match element.get("entry").map_err(malformed)? {
            Some(RawBsonRef::Document(document)) => Entry::Document(document),
            Some(RawBsonRef::Int64(size)) => {
                Entry::Withheld(usize::try_from(size).map_err(malformed)?)
            }
            Some(RawBsonRef::Int32(_)) => Entry::Filler,
            _ => return Err(malformed("it is not what the pipeline gives")),
        })
    }
}

/// Whether the query has an operator that a pipeline lacks, or reads in another way.
fn needs_find(query: &MongoQuery<'_>) -> bool {
    let mentions =
        |json: Option<&RawValue>, text| json.is_some_and(|json| json.get().contains(text));
    mentions(query.filter, "$near")
        || ["$slice", "$elemMatch", "$meta", ".$"]
            .into_iter()
            .any(|text| mentions(query.projection, text))
}

/// Builds an expression for a document's [`Entry`] and its fillers.
fn express_entries(max_row_bytes: usize) -> RawDocumentBuf {
    let is_too_long =
        rawdoc! { "$gt": ["$$size", i64::try_from(max_row_bytes).unwrap_or(i64::MAX)] };
    let whole_places = rawdoc! { "$trunc": { "$divide": ["$$size", PLACE_BYTES] } };
    let fillers =
        rawdoc! { "$range": [0, { "$min": [whole_places, i64::from(BATCH_DOCUMENTS) - 1] }] };
    rawdoc! { "$let": {
        "vars": { "size": { "$bsonSize": "$$ROOT" } },
        "in": { "$cond": [is_too_long, { "$toLong": "$$size" }, { "$concatArrays": [["$$ROOT"], fillers] }] },
    } }
}
