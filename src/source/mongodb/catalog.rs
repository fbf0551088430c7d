//! Collections and views as relations, with fields that the server works out from a sample.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use mongodb::bson::{Bson, Document, RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};

use super::collections::{Collection, Storage, is_system, list};
use super::link::Database;
use super::to_json::{Json, malformed};
use crate::error::{Error, Kind, Result};
use crate::source::driver::{Health, Visit};
use crate::source::facts::{MAX_DEFINITION_BYTES, to_definition};
use crate::source::product;
use crate::source::schema::{Column, Depth, Index, Name, Relation, RelationKind, Scan};

/// How many of the oldest documents are sampled, and as many of the newest.
const SAMPLE: i32 = 50;
const FIELD_LEVELS: u32 = 3;
const MAX_FIELDS: i32 = 300;

/// A view may have to read everything to give its first document.
const VIEW_SAMPLE_TIME: Duration = Duration::from_secs(2);

pub async fn scan_relations(
    database: &Database,
    scan: &Scan,
    visit: Visit<'_, Relation>,
    deadline: Instant,
) -> Result<()> {
    let only = scan.only.as_ref().map(|only| only.name.as_str());
    for Collection { name, storage } in list(database, only, deadline).await? {
        let kind = match storage {
            Storage::View if scan.views => RelationKind::View,
            Storage::Plain | Storage::Other if scan.tables => RelationKind::Table,
            _ => continue,
        };
        let mut relation = Relation {
            name: Name::bare(name),
            kind,
            ..Relation::default()
        };
        relation.ties.is_system =
            scan.is_for_rules && is_system(database.name(), &relation.name.name);
        if scan.depth >= Depth::Keys {
            describe(database, &mut relation, storage, deadline).await?;
        }
        if scan.depth == Depth::Full && kind == RelationKind::Table {
            relation.indexes =
                default_if_denied(fetch_indexes(database, &relation.name.name, deadline).await)?;
        }
        // Rules judge a view at the depth of names, at which no document is sampled.
        if (scan.depth == Depth::Full || scan.is_for_rules) && kind == RelationKind::View {
            let name = &relation.name.name;
            let definition = fetch_definition(database, name, scan.is_for_rules, deadline).await;
            relation.definition = default_if_denied(definition)?;
        }
        if visit(relation).is_break() {
            break;
        }
    }
    Ok(())
}

/// Fails if there is no such collection, which the server itself treats as an empty one.
pub async fn require(database: &Database, collection: &str, deadline: Instant) -> Result<()> {
    let found = list(database, Some(collection), deadline).await;
    let is_missing = found.is_ok_and(|found| found.is_empty());
    if !is_missing {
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

pub async fn check_health(database: &Database, deadline: Instant) -> Result<Health> {
    let build = database.ask(rawdoc! { "buildInfo": 1 }, deadline).await?;
    let version = build.get_str("version").unwrap_or_default();
    product::MONGODB.check_version(version)?;
    // Fails for an account that may read nothing, which a login alone does not show.
    let is_empty = list(database, None, deadline).await?.is_empty();
    let status = database
        .ask(
            rawdoc! { "connectionStatus": 1, "showPrivileges": true },
            deadline,
        )
        .await?;
    let auth_info = |name| {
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
    if auth_info("authenticatedUsers").next().is_none() {
        warnings.push(
            "the server asks for no login, so anyone can write; turn on access control".to_owned(),
        );
    } else if auth_info("authenticatedUserPrivileges")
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
    Ok(Health {
        summary: format!("MongoDB {version}, {}", database.security),
        warnings,
    })
}

/// Finds the fields that hold only dates in the first documents. A sample that fails or is slow finds none.
pub async fn find_date_fields(
    database: &Database,
    collection: &str,
    deadline: Instant,
) -> Result<Vec<String>> {
    let sample_by = deadline.min(Instant::now() + VIEW_SAMPLE_TIME);
    let columns = match sample_fields(database, collection, Storage::Other, sample_by).await {
        Err(error) if error.kind == Kind::Timeout && sample_by < deadline => Vec::new(),
        outcome => default_if_denied(outcome)?,
    };
    Ok(columns
        .into_iter()
        .filter(|column| column.data_type == "date")
        .map(|column| column.name)
        .collect())
}

/// Only a plain collection has an index on `_id` and a count that costs nothing.
async fn describe(
    database: &Database,
    relation: &mut Relation,
    storage: Storage,
    deadline: Instant,
) -> Result<()> {
    let name = relation.name.name.clone();
    let is_plain = storage == Storage::Plain;
    let sample_by = if is_plain {
        deadline
    } else {
        deadline.min(Instant::now() + VIEW_SAMPLE_TIME)
    };
    match sample_fields(database, &name, storage, sample_by).await {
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
    let command = rawdoc! { "count": name.as_str() };
    let count = default_if_denied(database.ask(command, deadline).await)?;
    let count = count
        .get_i64("n")
        .or_else(|_| count.get_i32("n").map(i64::from));
    relation.row_estimate = count.ok().and_then(|count| count.try_into().ok());
    let mut each = |entry: &RawDocument| {
        if let Some(schema) = descend(entry, ["options", "validator", "$jsonSchema"]) {
            annotate(relation, schema);
        }
        Ok(ControlFlow::Continue(()))
    };
    let command = rawdoc! { "listCollections": 1, "filter": { "name": name.as_str() } };
    default_if_denied(database.visit_documents(command, deadline, &mut each).await)
}

/// Takes comments from the descriptions in a collection's validator.
fn annotate(relation: &mut Relation, schema: &RawDocument) {
    let description = |schema: &RawDocument| schema.get_str("description").ok().map(str::to_owned);
    relation.comment = description(schema).or(relation.comment.take());
    for column in &mut relation.columns {
        let path = column.name.split('.').flat_map(|part| ["properties", part]);
        column.comment = descend(schema, path).and_then(description);
    }
}

fn descend<'a, 'k>(
    document: &'a RawDocument,
    path: impl IntoIterator<Item = &'k str>,
) -> Option<&'a RawDocument> {
    path.into_iter()
        .try_fold(document, |document, key| document.get_document(key).ok())
}

/// Samples a collection's fields. Only names and types cross the network, so neither large nor personal values do.
async fn sample_fields(
    database: &Database,
    name: &str,
    storage: Storage,
    deadline: Instant,
) -> Result<Vec<Column>> {
    let mut stages = RawArrayBuf::new();
    stages.push(rawdoc! { "$limit": SAMPLE });
    if storage == Storage::Plain {
        let newest = rawdoc! { "coll": name, "pipeline": [{ "$sort": { "_id": -1 } }, { "$limit": SAMPLE }] };
        stages.push(rawdoc! { "$unionWith": newest });
    }
    stages.push(rawdoc! { "$project": { "field": express_fields("$$ROOT", "", 1) } });
    stages.push(rawdoc! { "$unwind": "$field" });
    let group = rawdoc! { "_id": "$field.path", "types": { "$addToSet": "$field.type" }, "seen": { "$sum": 1 } };
    stages.push(rawdoc! { "$group": group });
    stages.push(rawdoc! { "$sort": { "seen": -1, "_id": 1 } });
    stages.push(rawdoc! { "$limit": MAX_FIELDS });

    let mut columns = Vec::new();
    let mut most_seen = 0;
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
    database
        .visit_documents(command, deadline, &mut each)
        .await?;
    columns.sort_unstable_by(|a, b| (a.name != "_id", &a.name).cmp(&(b.name != "_id", &b.name)));
    Ok(columns)
}

/// Builds an expression for the `{path, type}` of each field of `object`. An array is judged by its first element.
fn express_fields(object: &str, prefix: &str, level: u32) -> RawDocumentBuf {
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
            "in": { "$cond": [is_object, express_fields("$$inner", "$$prefix", level + 1), []] },
        } });
    }
    let members = rawdoc! { "$slice": [{ "$objectToArray": object }, MAX_FIELDS] };
    rawdoc! { "$reduce": { "input": members, "initialValue": [], "in": { "$concatArrays": lists } } }
}

/// Gives a view's source and pipeline, as `{"viewOn":…,"pipeline":[…]}` or as the query that they amount to.
async fn fetch_definition(
    database: &Database,
    view: &str,
    as_query: bool,
    deadline: Instant,
) -> Result<Option<String>> {
    let mut definition = None;
    let mut each = |entry: &RawDocument| {
        let options = entry.get_document("options").map_err(malformed)?;
        let query = as_query.then(|| to_query(options)).transpose()?;
        let shown = query.as_deref().unwrap_or(options);
        definition = to_definition(Json::new(shown, MAX_DEFINITION_BYTES)?.text);
        Ok(ControlFlow::Continue(()))
    };
    let command = rawdoc! { "listCollections": 1, "filter": { "name": view } };
    database
        .visit_documents(command, deadline, &mut each)
        .await?;
    Ok(definition)
}

fn to_query(view_options: &RawDocument) -> Result<RawDocumentBuf> {
    let collection = view_options.get_str("viewOn").map_err(malformed)?;
    let pipeline = view_options.get_array("pipeline").map_err(malformed)?;
    Ok(rawdoc! { "collection": collection, "pipeline": pipeline.to_owned() })
}

/// Whether an index holds every document by the plain value of its first field, and the planner may use it.
fn is_ordered(index: &RawDocument) -> bool {
    let is_set = |option| {
        !matches!(
            index.get(option),
            Ok(None | Some(RawBsonRef::Boolean(false)))
        )
    };
    let is_special = ["partialFilterExpression", "sparse", "hidden", "collation"]
        .into_iter()
        .any(is_set);
    // A direction is a number, and any other kind of key has a name.
    let is_plain_key = |key: &RawDocument| {
        key.iter()
            .flatten()
            .all(|(field, how)| how.as_str().is_none() && !field.as_str().ends_with("$**"))
    };
    !is_special && index.get_document("key").is_ok_and(is_plain_key)
}

async fn fetch_indexes(
    database: &Database,
    collection: &str,
    deadline: Instant,
) -> Result<Vec<Index>> {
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
        // The index on `_id` is shown as the primary key.
        if name != "_id_" {
            indexes.push(Index {
                name,
                columns: columns.collect(),
                unique: index.get_bool("unique").unwrap_or(false),
                is_ordered: is_ordered(index),
            });
        }
        Ok(ControlFlow::Continue(()))
    };
    database
        .visit_documents(rawdoc! { "listIndexes": collection }, deadline, &mut each)
        .await?;
    Ok(indexes)
}

/// Leaves out a fact that the account may not see.
pub fn default_if_denied<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.kind == Kind::Engine => Ok(T::default()),
        outcome => outcome,
    }
}
