//! The collections of a database, and those of the server's own that no query may read.

use std::ops::ControlFlow;
use std::time::Instant;

use mongodb::bson::{RawDocument, rawdoc};

use super::link::Database;
use super::to_json::malformed;
use crate::error::{Error, Result};

const MAX_COLLECTIONS: usize = 50_000;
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

/// How the collections start that the server makes for encrypted indexes, `$out` and map-reduce.
const WORKING_PREFIXES: [&str; 3] = ["enxcol_.", "tmp.agg_out.", "tmp.mr."];

/// A collection or a view that the account may read.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collection {
    pub name: String,
    pub storage: Storage,
}

/// How the server keeps a collection's documents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Storage {
    Plain,
    View,
    /// A time series, or a collection of which the kind is not known.
    Other,
}

/// Lists the collections in order. Asked this way, the server needs no right beyond reading the collection.
pub async fn list(
    database: &Database,
    only: Option<&str>,
    deadline: Instant,
) -> Result<Vec<Collection>> {
    let filter = only
        .map(|name| rawdoc! { "name": name })
        .unwrap_or_default();
    let command = rawdoc! { "listCollections": 1, "filter": filter, "nameOnly": true, "authorizedCollections": true };
    let mut names = Vec::new();
    let mut each = |entry: &RawDocument| {
        let name = entry.get_str("name").map_err(malformed)?;
        if names.len() == MAX_COLLECTIONS {
            return Err(Error::engine(format!(
                "more than {MAX_COLLECTIONS} collections; use an account that sees fewer"
            )));
        }
        let storage = match entry.get_str("type") {
            Ok("collection") | Err(_) => Storage::Plain,
            Ok("view") => Storage::View,
            Ok(_) => Storage::Other,
        };
        if !may_hold_secrets(database.name(), name, storage) {
            names.push(Collection {
                name: name.to_owned(),
                storage,
            });
        }
        Ok(ControlFlow::Continue(()))
    };
    database
        .visit_documents(command, deadline, &mut each)
        .await?;
    names.sort_unstable();
    Ok(names)
}

/// Whether a collection is the server's own, or may hold a copy of what another one has.
pub fn is_system(database: &str, collection: &str) -> bool {
    HOLD_SECRETS.iter().any(|(own, _)| *own == database)
        || WORKING_PREFIXES.iter().any(|it| collection.starts_with(it))
}

/// A view in `admin` can show `system.users` under any name.
fn may_hold_secrets(database: &str, collection: &str, storage: Storage) -> bool {
    let is_named =
        |name: &str| collection == name || (name.ends_with('.') && collection.starts_with(name));
    collection.starts_with("system.")
        || HOLD_SECRETS
            .iter()
            .any(|(own, name)| *own == database && (storage == Storage::View || is_named(name)))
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
    if list(database, Some(collection), deadline).await?.is_empty() {
        return Err(Error::refused(format!(
            "the database {} is the server's own, and holds accounts and keys. Use a collection that list_tables shows",
            database.name()
        )));
    }
    Ok(())
}
