//! The guard for MongoDB: passes one find or one pipeline of reading stages, written as a JSON object.
//!
//! Keys are judged after their escapes are decoded, and every one is judged, repeats included.

use std::collections::BTreeSet;

use serde_json::value::RawValue;

use super::params::parse_members;
use super::{Params, Statement};
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 50;
const MAX_BOUND_BYTES: usize = 1 << 20;

const FORMAT: &str = r#"A MongoDB query is one JSON object. To find: {"collection":"orders","filter":{"qty":{"$gt":5}},"projection":{"qty":1},"sort":{"qty":-1},"skip":0}, where only collection is required. To aggregate: {"collection":"orders","pipeline":[{"$group":{"_id":"$line","n":{"$sum":1}}}]}. Write an id as {"$oid":"…"} and a date as {"$date":"2024-01-02T03:04:05Z"}"#;

/// Access rules rely on [`Guard::check_stage`] to know each of these that can name a collection.
const READING_STAGES: &str = "$addFields $bucket $bucketAuto $count $densify $facet $fill $geoNear \
    $graphLookup $group $limit $lookup $match $project $redact $replaceRoot $replaceWith $sample $search \
    $searchMeta $set $setWindowFields $skip $sort $sortByCount $unionWith $unset $unwind $vectorSearch";

/// The keys with which Extended JSON spells a value.
const TYPE_KEYS: &str = "$binary $date $maxKey $minKey $numberDecimal $numberDouble $numberInt $numberLong $oid \
    $regularExpression $timestamp $uuid";

/// The parts of a query. It has a `pipeline` or the parts of a find, never both.
#[derive(Default)]
pub struct MongoQuery<'a> {
    pub collection: String,
    pub filter: Option<&'a RawValue>,
    pub projection: Option<&'a RawValue>,
    pub sort: Option<&'a RawValue>,
    pub skip: Option<i64>,
    pub limit: Option<i64>,
    pub pipeline: Option<&'a RawValue>,
}

impl Statement {
    /// Guards a MongoDB query, writes each parameter in place of its `":name"`, and guards the outcome again.
    pub fn mongo(text: &str, params: &Params, blocked: &[String]) -> Result<Self> {
        let query = MongoQuery::parse(text)?;
        let mut guard = Guard {
            params,
            blocked,
            is_find: query.pipeline.is_none(),
            bound: Vec::new(),
            collections: BTreeSet::new(),
        };
        guard.check_collection(&query.collection)?;
        if let Some(filter) = query.filter {
            guard.check_value(filter, Place::Conditions, 1)?;
        }
        for part in [query.projection, query.sort, query.pipeline]
            .into_iter()
            .flatten()
        {
            guard.check_value(part, Place::Expression, 1)?;
        }
        if let Some(pipeline) = query.pipeline {
            guard.check_pipeline(pipeline)?;
        }
        if guard.bound.is_empty() {
            return Ok(Self::new(text.to_owned(), Vec::new()));
        }
        let bound_text = substitute(text, guard.bound)?;
        Self::mongo(&bound_text, &Params::default(), blocked)
    }
}

impl<'a> MongoQuery<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let json: &RawValue =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
                refuse_with_format(&format!(
                    "this source takes JSON, not SQL or shell syntax ({error})"
                ))
            })?;
        let mut query = Self::default();
        let mut given = Vec::new();
        for (key, value) in Self::members(require_object("the query", json)?)? {
            match key.as_str() {
                _ if given.contains(&key) => {
                    return Err(refuse_with_format(&format!("{key} is given twice")));
                }
                "collection" => {
                    query.collection = serde_json::from_str(value.get()).unwrap_or_default()
                }
                "projection" | "sort" | "skip" | "limit" | "pipeline" if value.get() == "null" => {}
                "filter" => query.filter = Some(require_object(&key, value)?),
                "projection" => query.projection = Some(require_object(&key, value)?),
                "sort" => query.sort = Some(require_object(&key, value)?),
                "skip" => query.skip = Some(parse_count(&key, value)?),
                "limit" => query.limit = Some(parse_count(&key, value)?),
                "pipeline" => query.pipeline = Some(value),
                _ => {
                    return Err(refuse_with_format(&format!(
                        "{key:.40} is not a part of a read"
                    )));
                }
            }
            given.push(key);
        }
        if query.collection.is_empty() {
            return Err(refuse_with_format(
                "collection must be the name of a collection; list_tables shows them",
            ));
        }
        let finds = query.filter.or(query.projection).or(query.sort).is_some();
        if query.pipeline.is_some() && (finds || query.skip.or(query.limit).is_some()) {
            return Err(refuse_with_format(
                "a pipeline stands alone; use its stages $match, $project, $sort and $skip",
            ));
        }
        Ok(query)
    }

    /// Finds the collections that the pipeline joins, at any depth. The query must be a [`Statement`]'s, which bounds
    /// that depth. A stage that the guard does not know is an error, so none can go unseen.
    pub fn find_joined(&self) -> Result<BTreeSet<String>> {
        let mut guard = Guard {
            params: &Params::default(),
            blocked: &[],
            is_find: false,
            bound: Vec::new(),
            collections: BTreeSet::new(),
        };
        if let Some(pipeline) = self.pipeline {
            guard.check_pipeline(pipeline)?;
        }
        Ok(guard.collections)
    }

    /// The members of an object in their order, or the elements of an array under empty keys.
    pub fn members(json: &RawValue) -> Result<Vec<(String, &RawValue)>> {
        parse_members(json)
            .map_err(|error| Error::invalid(format!("the query cannot be read: {error}")))
    }
}

/// One pass over the JSON of a query, which judges each key and collects the parameters and the collections.
struct Guard<'a> {
    params: &'a Params,
    blocked: &'a [String],
    is_find: bool,
    bound: Vec<Binding<'a>>,
    collections: BTreeSet<String>,
}

/// One use of a parameter.
struct Binding<'a> {
    /// The `":name"`, as a slice of the query, so that its address gives its offset.
    placeholder: &'a str,
    value: &'a RawValue,
}

/// Where a value stands, which decides what a parameter may be there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// A filter, whose keys are fields.
    Conditions,
    /// What a filter compares a field with. A document or a string that starts with `$` is a value here.
    Operand,
    Expression,
}

impl Place {
    /// The place of the value under `key`, which is empty for the element of an array.
    fn inside(self, key: &str) -> Self {
        match (self, key) {
            (_, "") => self,
            (Self::Expression, "$match") => Self::Conditions,
            (Self::Expression, _) | (_, "$expr") => Self::Expression,
            (_, "$and" | "$or" | "$nor" | "$elemMatch") => Self::Conditions,
            _ => Self::Operand,
        }
    }
}

impl<'a> Guard<'a> {
    fn check_value(&mut self, json: &'a RawValue, place: Place, depth: usize) -> Result<()> {
        if let Some(text) = decode_string(json) {
            if let Some((_, value)) = text
                .strip_prefix(':')
                .and_then(|name| self.params.get(name))
            {
                if !stays_a_value(value, place, depth) {
                    return Err(Error::refused(format!(
                        "the parameter {text:.64} would be read as an operator or a field. \
                         Give a plain value or a list of them, or write it in the query"
                    )));
                }
                self.bound.push(Binding {
                    placeholder: json.get(),
                    value,
                });
            }
            // In an expression this names a field.
            return if text.starts_with('$') {
                self.check_name(&text)
            } else {
                Ok(())
            };
        }
        if !json.get().starts_with(['{', '[']) {
            return Ok(());
        }
        if depth > MAX_DEPTH {
            return Err(Error::refused(format!(
                "the query nests more than {MAX_DEPTH} deep. Flatten it"
            )));
        }
        for (key, value) in MongoQuery::members(json)? {
            self.check_key(&key)?;
            self.check_value(value, place.inside(&key), depth + 1)?;
        }
        Ok(())
    }

    fn check_key(&self, key: &str) -> Result<()> {
        let reason = match key.trim().to_lowercase().as_str() {
            "$where" | "$function" | "$accumulator" | "$eval" | "$code" | "mapreduce" => {
                "runs JavaScript on the server. Use query or aggregation operators"
            }
            "$out" | "$merge" => {
                "writes to a collection. Leave it out, and the documents are returned"
            }
            "$expr" if self.is_find => {
                r#"is not taken in a find. Use "pipeline":[{"$match":{"$expr":…}}]"#
            }
            // Some of these run JavaScript.
            name if name.starts_with("$_") => {
                "is internal to the server. Use a documented operator"
            }
            // BSON ends a key there, so the server would read another key than the guard did.
            name if name.contains('\0') => "holds a NUL, which no field name can",
            _ => return self.check_name(key),
        };
        Err(Error::refused(format!(
            "{:.40} {reason}",
            key.escape_debug().to_string()
        )))
    }

    /// [`Self::check_value`] has bounded the depth.
    fn check_pipeline(&mut self, json: &RawValue) -> Result<()> {
        if !json.get().starts_with('[') {
            return Err(refuse_with_format("a pipeline must be an array of stages"));
        }
        for (_, stage) in MongoQuery::members(json)? {
            match MongoQuery::members(require_object("a stage", stage)?)?.as_slice() {
                [(name, body)] => self.check_stage(name, body)?,
                _ => {
                    return Err(refuse_with_format(
                        "each stage must be an object with one key",
                    ));
                }
            }
        }
        Ok(())
    }

    fn check_stage(&mut self, name: &str, body: &RawValue) -> Result<()> {
        if !READING_STAGES.split(' ').any(|stage| stage == name) {
            return Err(Error::refused(format!(
                "{name:.40} is not among the reading stages: {READING_STAGES}"
            )));
        }
        if let ("$unionWith", Some(collection)) = (name, decode_string(body)) {
            return self.check_collection(&collection);
        }
        if !matches!(name, "$facet" | "$lookup" | "$graphLookup" | "$unionWith") {
            return Ok(());
        }
        for (key, value) in MongoQuery::members(require_object(name, body)?)? {
            match (key.as_str(), decode_string(value)) {
                (key, _) if name == "$facet" || key == "pipeline" => self.check_pipeline(value)?,
                ("from" | "coll", Some(collection)) => self.check_collection(&collection)?,
                ("from" | "coll" | "db", _) => {
                    return Err(Error::refused(format!(
                        "{name} can read only this source's database. Give a collection's name alone"
                    )));
                }
                (_, Some(field)) => self.check_name(&field)?,
                (_, None) => {}
            }
        }
        Ok(())
    }

    fn check_collection(&mut self, name: &str) -> Result<()> {
        if name.starts_with("system.") || name.contains(['$', '\0']) {
            return Err(Error::refused(
                "the server's own collections hold accounts, keys and other sessions' queries. \
                 Use one that list_tables shows",
            ));
        }
        self.collections.insert(name.into());
        self.check_name(name)
    }

    /// Refuses a blocked keyword that is the whole of a dotted name or some parts of it.
    fn check_name(&self, name: &str) -> Result<()> {
        let dotted =
            |name: &str| format!(".{}.", name.trim().trim_start_matches('$').to_lowercase());
        let blocks_name = |keyword: &str| {
            crate::pattern::matches(&format!("*{}*", dotted(keyword)), &dotted(name))
        };
        match self.blocked.iter().find(|keyword| blocks_name(keyword)) {
            Some(keyword) => Err(super::blocked::refusal(keyword)),
            None => Ok(()),
        }
    }
}

/// Whether the server would read this parameter as data at `place`, and not as an operator or a field.
fn stays_a_value(json: &RawValue, place: Place, depth: usize) -> bool {
    if !json.get().starts_with(['{', '[']) {
        return place == Place::Operand
            || !decode_string(json).is_some_and(|text| text.starts_with('$'));
    }
    let Ok(members) = MongoQuery::members(json) else {
        return false;
    };
    if matches!(&members[..], [(key, _)] if TYPE_KEYS.split(' ').any(|known| known == key)) {
        return true;
    }
    let is_field = |key: &str| !key.starts_with('$') || matches!(key, "$ref" | "$id" | "$db");
    depth <= MAX_DEPTH
        && (place == Place::Operand || json.get().starts_with('['))
        && members
            .iter()
            .all(|(key, inner)| is_field(key) && stays_a_value(inner, place, depth + 1))
}

fn substitute(text: &str, mut bound: Vec<Binding>) -> Result<String> {
    let lengths = bound.iter().map(|binding| binding.value.get().len());
    if lengths.fold(0, usize::saturating_add) > MAX_BOUND_BYTES {
        return Err(Error::invalid(format!(
            "the parameters add over {MAX_BOUND_BYTES} bytes. Send fewer"
        )));
    }
    bound.sort_unstable_by_key(|binding| binding.placeholder.as_ptr());
    let mut out = String::new();
    let mut copied = 0;
    for Binding { placeholder, value } in bound {
        let start = placeholder.as_ptr().addr() - text.as_ptr().addr();
        out.extend([&text[copied..start], value.get()]);
        copied = start + placeholder.len();
    }
    Ok(out + &text[copied..])
}

fn decode_string(json: &RawValue) -> Option<String> {
    if !json.get().starts_with('"') {
        return None;
    }
    serde_json::from_str(json.get()).ok()
}

fn require_object<'a>(what: &str, json: &'a RawValue) -> Result<&'a RawValue> {
    if json.get().starts_with('{') {
        Ok(json)
    } else {
        Err(refuse_with_format(&format!("{what} must be an object")))
    }
}

fn parse_count(what: &str, json: &RawValue) -> Result<i64> {
    let count = json.get().parse().ok().filter(|count| *count >= 0);
    count.ok_or_else(|| refuse_with_format(&format!("{what} must be a whole number, 0 or more")))
}

/// Refuses a query of the wrong shape, and shows the right one.
fn refuse_with_format(problem: &str) -> Error {
    Error::refused(format!("{problem}. {FORMAT}"))
}
