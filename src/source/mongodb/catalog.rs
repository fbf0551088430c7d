//! Collections and views as relations, with fields that the server works out from a sample.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use mongodb::bson::{Bson, Document, RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};
use mongodb::options::Tls;

use super::collections::may_hold_secrets;
use super::link::Database;
use super::to_json::malformed;
use crate::error::{Error, Kind, Result};
use crate::source::driver::{Health, Visit};
use crate::source::schema::{Column, Depth, Index, Name, Relation, RelationKind, Scan};

/// How many of the oldest documents are sampled, and as many of the newest.
const SAMPLE: i32 = 50;
const FIELD_LEVELS: u32 = 3;
const MAX_FIELDS: i32 = 300;
const MAX_COLLECTIONS: usize = 50_000;
/// A view may have to read everything to give its first document.
const VIEW_SAMPLE_TIME: Duration = Duration::from_secs(2);

pub async fn relations(
    database: &Database,
    scan: &Scan,
    visit: Visit<'_, Relation>,
    deadline: Instant,
) -> Result<()> {
    let only = scan.only.as_ref().map(|only| only.name.as_str());
    for (name, stored_as) in names(database, only, deadline).await? {
        let kind = if stored_as == "view" {
            RelationKind::View
        } else {
            RelationKind::Table
        };
        if !(if kind == RelationKind::View {
            scan.views
        } else {
            scan.tables
        }) {
            continue;
        }
        let mut relation = Relation {
            name: Name::bare(name),
            kind,
            ..Relation::default()
        };
        if scan.depth >= Depth::Keys {
            describe(database, &mut relation, stored_as == "collection", deadline).await?;
        }
        if scan.depth == Depth::Full && kind == RelationKind::Table {
            relation.indexes = optional(indexes(database, &relation.name.name, deadline).await)?;
        }
        if visit(relation).is_break() {
            break;
        }
    }
    Ok(())
}

/// Fails if there is no such collection, which the server itself treats as an empty one.
pub async fn require(database: &Database, collection: &str, deadline: Instant) -> Result<()> {
    if !names(database, Some(collection), deadline)
        .await
        .is_ok_and(|names| names.is_empty())
    {
        return Ok(());
    }
    let error = Error::engine(format!(
        "the database {} has no collection {collection:.128}",
        database.name()
    ));
    Err(Error {
        unknown_table: Some(collection.to_owned()),
        ..error
    })
}

pub async fn health(database: &Database, deadline: Instant) -> Result<Health> {
    // Fails for an account that may read nothing, which a login alone does not show.
    let is_empty = names(database, None, deadline).await?.is_empty();
    let build = database.ask(rawdoc! { "buildInfo": 1 }, deadline).await?;
    let status = database
        .ask(
            rawdoc! { "connectionStatus": 1, "showPrivileges": true },
            deadline,
        )
        .await?;
    let list = |name| {
        status
            .get_document("authInfo")
            .and_then(|info| info.get_array(name))
            .into_iter()
            .flatten()
    };
    let writes = |privilege: &Document| {
        let mut actions = privilege
            .get_array("actions")
            .into_iter()
            .flatten()
            .filter_map(Bson::as_str);
        actions.any(|action| {
            matches!(
                action,
                "insert" | "update" | "remove" | "dropCollection" | "anyAction"
            )
        })
    };
    let mut warnings = Vec::new();
    if list("authenticatedUsers").next().is_none() {
        warnings.push(
            "the server asks for no login, so anyone can write; turn on access control".to_owned(),
        );
    } else if list("authenticatedUserPrivileges")
        .filter_map(Bson::as_document)
        .any(writes)
    {
        warnings.push("the account can write; use one that has only the role `read`".to_owned());
    }
    if is_empty {
        warnings.push(format!(
            "the account sees no collection in {}; check the name and its roles",
            database.name()
        ));
    }
    let transport = match &database.tls {
        Tls::Disabled => "no TLS",
        Tls::Enabled(tls) if tls.allow_invalid_certificates == Some(true) => {
            "TLS (certificate not verified)"
        }
        Tls::Enabled(_) => "TLS (authority and name verified)",
    };
    let version = build.get_str("version").unwrap_or_default();
    Ok(Health {
        summary: format!("MongoDB {version}, {transport}"),
        warnings,
    })
}

/// The fields that hold only dates in the first documents. A sample that fails or is slow finds none.
pub async fn date_fields(
    database: &Database,
    collection: &str,
    deadline: Instant,
) -> Result<Vec<String>> {
    let sample_by = deadline.min(Instant::now() + VIEW_SAMPLE_TIME);
    let columns = match fields(database, collection, false, sample_by).await {
        Err(error) if error.kind == Kind::Timeout && sample_by < deadline => Vec::new(),
        outcome => optional(outcome)?,
    };
    Ok(columns
        .into_iter()
        .filter(|column| column.data_type == "date")
        .map(|column| column.name)
        .collect())
}

/// Each name with its type, in order. Asked this way, it needs no right beyond reading the collection.
pub async fn names(
    database: &Database,
    only: Option<&str>,
    deadline: Instant,
) -> Result<Vec<(String, String)>> {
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
        let stored_as = entry.get_str("type").unwrap_or("collection");
        if !may_hold_secrets(database.name(), name, stored_as == "view") {
            names.push((name.to_owned(), stored_as.to_owned()));
        }
        Ok(ControlFlow::Continue(()))
    };
    database.each(command, deadline, &mut each).await?;
    names.sort_unstable();
    Ok(names)
}

/// Only a plain collection has an index on `_id` and a count that costs nothing.
async fn describe(
    database: &Database,
    relation: &mut Relation,
    is_plain: bool,
    deadline: Instant,
) -> Result<()> {
    let name = relation.name.name.clone();
    let sample_by = if is_plain {
        deadline
    } else {
        deadline.min(Instant::now() + VIEW_SAMPLE_TIME)
    };
    match fields(database, &name, is_plain, sample_by).await {
        Err(error)
            if error.kind == Kind::Engine
                || (error.kind == Kind::Timeout && sample_by < deadline) =>
        {
            relation.comment = Some(format!(
                "Its fields could not be sampled: {}",
                error.message
            ));
        }
        fields => relation.columns = fields?,
    }
    if !is_plain {
        return Ok(());
    }
    relation.primary_key = vec!["_id".to_owned()];
    let count = optional(
        database
            .ask(rawdoc! { "count": name.as_str() }, deadline)
            .await,
    )?;
    let count = count
        .get_i64("n")
        .or_else(|_| count.get_i32("n").map(i64::from));
    relation.row_estimate = count.ok().and_then(|count| count.try_into().ok());
    let mut each = |entry: &RawDocument| {
        if let Some(schema) = inside(entry, ["options", "validator", "$jsonSchema"]) {
            annotate(relation, schema);
        }
        Ok(ControlFlow::Continue(()))
    };
    let command = rawdoc! { "listCollections": 1, "filter": { "name": name.as_str() } };
    optional(database.each(command, deadline, &mut each).await)
}

/// Takes comments from the descriptions in a collection's validator.
fn annotate(relation: &mut Relation, schema: &RawDocument) {
    let description = |schema: &RawDocument| schema.get_str("description").ok().map(str::to_owned);
    relation.comment = description(schema).or(relation.comment.take());
    for column in &mut relation.columns {
        let path = column.name.split('.').flat_map(|part| ["properties", part]);
        column.comment = inside(schema, path).and_then(description);
    }
}

fn inside<'a, 'k>(
    document: &'a RawDocument,
    path: impl IntoIterator<Item = &'k str>,
) -> Option<&'a RawDocument> {
    path.into_iter()
        .try_fold(document, |document, key| document.get_document(key).ok())
}

/// Only names and types cross the network, so neither large nor personal values do.
async fn fields(
    database: &Database,
    name: &str,
    is_plain: bool,
    deadline: Instant,
) -> Result<Vec<Column>> {
    let mut stages = RawArrayBuf::new();
    stages.push(rawdoc! { "$limit": SAMPLE });
    if is_plain {
        let newest = rawdoc! { "coll": name, "pipeline": [{ "$sort": { "_id": -1 } }, { "$limit": SAMPLE }] };
        stages.push(rawdoc! { "$unionWith": newest });
    }
    stages.push(rawdoc! { "$project": { "field": fields_of("$$ROOT", "", 1) } });
    stages.push(rawdoc! { "$unwind": "$field" });
    let group = rawdoc! { "_id": "$field.path", "types": { "$addToSet": "$field.type" }, "seen": { "$sum": 1 } };
    stages.push(rawdoc! { "$group": group });
    stages.push(rawdoc! { "$sort": { "seen": -1, "_id": 1 } });
    stages.push(rawdoc! { "$limit": MAX_FIELDS });

    let (mut columns, mut most_seen) = (Vec::new(), 0);
    let mut each = |field: &RawDocument| {
        let seen = field.get_i32("seen").map_err(malformed)?;
        most_seen = seen.max(most_seen);
        let types = field.get_array("types").map_err(malformed)?;
        let mut types: Vec<_> = types
            .into_iter()
            .flatten()
            .filter_map(RawBsonRef::as_str)
            .collect();
        let nullable = seen < most_seen || types.contains(&"null");
        if types.len() > 1 {
            types.retain(|name| *name != "null");
        }
        types.sort_unstable();
        let name = field.get_str("_id").map_err(malformed)?.to_owned();
        columns.push(Column {
            name,
            data_type: types.join("|"),
            nullable,
            ..Column::default()
        });
        Ok(ControlFlow::Continue(()))
    };
    let command =
        rawdoc! { "aggregate": name, "pipeline": stages, "cursor": { "batchSize": MAX_FIELDS } };
    database.each(command, deadline, &mut each).await?;
    columns.sort_unstable_by(|a, b| (a.name != "_id", &a.name).cmp(&(b.name != "_id", &b.name)));
    Ok(columns)
}

/// An expression for the `{path, type}` of each field of `object`. An array is judged by its first element.
fn fields_of(object: &str, prefix: &str, level: u32) -> RawDocumentBuf {
    let path = rawdoc! { "$concat": [prefix, "$$this.k"] };
    let mut lists = RawArrayBuf::new();
    lists.push("$$value");
    lists.push(RawArrayBuf::from_iter([
        rawdoc! { "path": path.clone(), "type": { "$type": "$$this.v" } },
    ]));
    if level < FIELD_LEVELS {
        let inner =
            rawdoc! { "$cond": [{ "$isArray": "$$this.v" }, { "$first": "$$this.v" }, "$$this.v"] };
        let is_object = rawdoc! { "$eq": [{ "$type": "$$inner" }, "object"] };
        lists.push(rawdoc! { "$let": {
            "vars": { "inner": inner, "prefix": { "$concat": [path, "."] } },
            "in": { "$cond": [is_object, fields_of("$$inner", "$$prefix", level + 1), []] },
        } });
    }
    let members = rawdoc! { "$slice": [{ "$objectToArray": object }, MAX_FIELDS] };
    rawdoc! { "$reduce": { "input": members, "initialValue": [], "in": { "$concatArrays": lists } } }
}

async fn indexes(database: &Database, collection: &str, deadline: Instant) -> Result<Vec<Index>> {
    let mut indexes = Vec::new();
    let mut each = |index: &RawDocument| {
        let name = index.get_str("name").map_err(malformed)?.to_owned();
        let keys = index
            .get_document("key")
            .map_err(malformed)?
            .iter()
            .flatten();
        let columns = keys.map(|(field, how)| match how.as_str() {
            Some(how) => format!("{field} ({how})"),
            None => field.to_string(),
        });
        // That one is the primary key.
        if name != "_id_" {
            indexes.push(Index {
                name,
                columns: columns.collect(),
                unique: index.get_bool("unique").unwrap_or(false),
            });
        }
        Ok(ControlFlow::Continue(()))
    };
    database
        .each(rawdoc! { "listIndexes": collection }, deadline, &mut each)
        .await?;
    Ok(indexes)
}

/// A fact that the account may not see is left out.
fn optional<T: Default>(outcome: Result<T>) -> Result<T> {
    outcome.or_else(|error| {
        if error.kind == Kind::Engine {
            Ok(T::default())
        } else {
            Err(error)
        }
    })
}
