//! The collections that a query reads, and those of the server's own that no query may read.

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::value::RawValue;

use super::link::Database;
use super::{catalog, from_json, reading};
use crate::error::{Error, Result};
use crate::query::MongoQuery;

/// Copies of accounts and keys that are kept outside the `system.*` collections, which the guard refuses.
/// A name that ends with a dot is a prefix.
const HOLD_SECRETS: [(&str, &str); 7] = [
    ("admin", "temproles"),
    ("admin", "tempusers"),
    ("config", "external_validation_keys"),
    ("config", "image_collection"),
    ("local", "oplog."),
    ("local", "replset."),
    ("local", "startup_log"),
];

/// The collections that a pipeline joins, at any depth.
pub fn joined(query: &MongoQuery<'_>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    query
        .pipeline
        .into_iter()
        .for_each(|pipeline| add_joined(pipeline, &mut names));
    names
}

/// A view in `admin` can show `system.users` under any name.
pub fn may_hold_secrets(database: &str, collection: &str, is_view: bool) -> bool {
    let is_named =
        |name: &str| collection == name || (name.ends_with('.') && collection.starts_with(name));
    collection.starts_with("system.")
        || HOLD_SECRETS
            .iter()
            .any(|(own, name)| *own == database && (is_view || is_named(name)))
}

pub async fn refuse_secrets(
    database: &Database,
    collection: &str,
    deadline: Instant,
) -> Result<()> {
    if !HOLD_SECRETS.iter().any(|(own, _)| *own == database.name()) {
        return Ok(());
    }
    // The list leaves such collections out.
    if catalog::names(database, Some(collection), deadline)
        .await?
        .is_empty()
    {
        return Err(Error::refused(format!(
            "the database {} is the server's own, and holds accounts and keys. Use a collection that list_tables shows",
            database.name()
        )));
    }
    Ok(())
}

fn add_joined(pipeline: &RawValue, names: &mut BTreeSet<String>) {
    let stages = from_json::items(pipeline).unwrap_or_default();
    for (stage, body) in stages.into_iter().filter_map(from_json::object).flatten() {
        if stage == "$unionWith" {
            names.extend(reading::string(body));
        }
        for (key, json) in from_json::object(body).unwrap_or_default() {
            match (stage.as_str(), key.as_str()) {
                ("$facet", _) | ("$lookup" | "$unionWith", "pipeline") => add_joined(json, names),
                ("$lookup" | "$graphLookup", "from") | ("$unionWith", "coll") => {
                    names.extend(reading::string(json));
                }
                _ => {}
            }
        }
    }
}
