//! `db_execute_query`

use serde::Serialize;
use serde_json::value::RawValue;

use super::common::{self, ALIAS, Copies, FOR_ANY_CALLER};
use crate::compat::aliases::placeholders::{self, Style};
use crate::compat::aliases::store::Policy;
use crate::error::{Error, Result};
use crate::gateway::{Access, Call, Query, WriteMode};
use crate::json::{self, Encoded, List};
use crate::mcp::Object;
use crate::mcp::tools::ValueType::{Integer, Text, TextOrObject};
use crate::mcp::tools::{Answer, Argument, Hints, Invocation, Role, Tool};
use crate::query::{self, Params};
use crate::rows::{Layout, Remarks, ResultSet};

pub const DEFAULT_LIMIT: i64 = 10;

const FAILED: &str = "Query execution failed";
const EMPTY_FILTER: &str = "Empty queries not allowed to prevent large results";
/// Room for the members of [`Data`] around the rows, with the longest numbers.
const FRAME_BYTES: usize = 112;

pub static EXECUTE_QUERY: Tool = Tool {
    name: "db_execute_query",
    description: "Run one SQL statement, or find documents in a MongoDB collection. Writes and DDL are \
        refused unless db_security_status allows them. If truncated is true, raise limit or narrow the query.",
    arguments: &[
        ALIAS,
        Argument::required(
            "query",
            TextOrObject,
            "SQL, or a MongoDB filter that is not empty",
        )
        .with_role(Role::Statement),
        Argument::optional(
            "params",
            Text,
            "Values for %(name)s or :name placeholders, as a JSON object",
        ),
        Argument::optional("collection", Text, "Required on MongoDB"),
        Argument::optional("oracle_schema", Text, "The current schema, on Oracle"),
        Argument {
            default: Some(DEFAULT_LIMIT),
            ..Argument::optional("limit", Integer, "Most rows to return")
        },
    ],
    hints: Hints {
        read_only: false,
        destructive: Some(true),
        idempotent: Some(false),
        open_world: true,
    },
    family: FOR_ANY_CALLER,
    run: Some(|it| Box::pin(async { common::frame(&EXECUTE_QUERY, it, run(it).await) })),
};

/// What the tool, or the command of the same name, is asked to run.
pub struct Request<'a> {
    pub alias: &'a str,
    /// SQL, or the JSON text of a MongoDB filter.
    pub query: &'a str,
    /// The JSON text of an object or an array.
    pub params: Option<&'a str>,
    pub collection: Option<&'a str>,
    pub oracle_schema: Option<&'a str>,
    /// It is brought within 1 and `MCP_DB_MAX_ROWS`.
    pub limit: i64,
    /// One of the two layouts that write rows as objects.
    pub layout: Layout,
    pub copies: Copies,
}

/// The tool's result.
#[derive(Serialize)]
struct Data<'a> {
    data: Encoded<'a>,
    /// The rows in `data`, or those that a write changed if it returned no result set.
    row_count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated: Option<bool>,
    #[serde(flatten)]
    remarks: Option<&'a Remarks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows_affected: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'static str>,
}

/// The gateway's form of a MongoDB `find`.
#[derive(Serialize)]
struct Find<'a> {
    collection: &'a str,
    filter: &'a RawValue,
}

pub async fn execute_query(call: &Call<'_>, request: Request<'_>) -> Result<Answer> {
    let (access, db_type) = common::open(call, request.alias, request.copies)?;
    let max_bytes = access.max_result_bytes().saturating_sub(FRAME_BYTES);
    let access = access.with_max_result_bytes(max_bytes);
    let limit = usize::try_from(request.limit.max(1)).unwrap_or(usize::MAX);
    let query = Query {
        sql: request.query,
        limit: Some(limit.min(Policy::from_env().max_rows)),
        layout: request.layout,
        ..Query::default()
    };
    if db_type == "mongo" {
        return find_documents(&access, request.collection, query).await;
    }
    let is_oracle = db_type == "oracle";
    let (params, style) = read_params(request.params)?;
    let rewrite = |dialect, sql: &str, params: &Params| {
        placeholders::name_placeholders(dialect, sql, params, style)
    };
    let query = Query {
        params,
        rewrite: Some(&rewrite),
        schema: request
            .oracle_schema
            .filter(|schema| is_oracle && !schema.is_empty()),
        lower_case_names: is_oracle,
        ..query
    };
    read_or_write(&access, query)
        .await
        .map_err(|error| common::introduce(error, FAILED))
}

async fn run(invocation: &Invocation<'_>) -> Result<Answer> {
    let arguments = &invocation.arguments;
    let alias = arguments.required_text(ALIAS.name)?;
    let query = arguments.query()?;
    let params = arguments.json("params");
    if params
        .as_ref()
        .is_some_and(|json| json.trim_start().starts_with('['))
    {
        return Err(Error::invalid(
            r#"params must be an object, such as {"id": 7} for %(id)s"#,
        ));
    }
    let collection = arguments.text("collection")?;
    let oracle_schema = arguments.text("oracle_schema")?;
    let request = Request {
        alias: &alias,
        query: &query,
        params: params.as_deref(),
        collection: collection.as_deref(),
        oracle_schema: oracle_schema.as_deref(),
        limit: arguments.integer("limit")?.unwrap_or(DEFAULT_LIMIT),
        layout: Layout::Objects,
        copies: Copies::of(invocation),
    };
    execute_query(invocation.call, request).await
}

async fn read_or_write(access: &Access<'_>, query: Query<'_>) -> Result<Answer> {
    if !access.is_write(&query)? {
        return Ok(Data::of(&access.read(query).await?.into_result()).answer());
    }
    let written = access.write(query, WriteMode::Unbounded).await?;
    let result = written.table.into_result();
    let data = if result.columns.is_empty() {
        Data {
            row_count: written.affected.unwrap_or_default(),
            remarks: Some(&result.remarks),
            ..Data::EMPTY
        }
    } else {
        Data {
            rows_affected: written.affected.filter(|_| result.note.is_some()),
            ..Data::of(&result)
        }
    };
    Ok(data.answer())
}

/// `query` holds the filter. This tool has no projection, sort or skip.
async fn find_documents(
    access: &Access<'_>,
    collection: Option<&str>,
    query: Query<'_>,
) -> Result<Answer> {
    let filter = read_filter(query.sql)?;
    if query::read_members(filter).is_ok_and(|members| members.is_empty()) {
        return Ok(Data {
            error: Some(EMPTY_FILTER),
            ..Data::EMPTY
        }
        .answer());
    }
    let collection = collection
        .filter(|name| !name.is_empty())
        .ok_or_else(|| Error::invalid("MongoDB query requires a 'collection' to be specified."))?;
    let find = json::to_string(&Find { collection, filter });
    let result = match access
        .read(Query {
            sql: &find,
            ..query
        })
        .await
    {
        Ok(table) => table
            .with_advice("The operator can raise that cap.", "Narrow the filter.")
            .into_result(),
        // To MongoDB, a collection that nothing was written to yet is empty.
        Err(error) if error.unknown_table.is_some() => {
            return Ok(Data {
                truncated: Some(false),
                ..Data::EMPTY
            }
            .answer());
        }
        Err(error) => return Err(common::introduce(error, FAILED)),
    };
    let mut documents = List::default();
    for row in result.each_row() {
        documents.push(Encoded(unwrap_document(row).unwrap_or(row)));
    }
    Ok(Data {
        data: documents.encoded(),
        ..Data::of(&result)
    }
    .answer())
}

/// Takes the document out of its row. One that was cut or masked is a string, and stays in its row, so that `data`
/// holds only objects.
fn unwrap_document(row: &str) -> Option<&str> {
    let row: Object = serde_json::from_str(row).ok()?;
    Some(row.get("document")?.get()).filter(|json| json.starts_with('{'))
}

fn read_filter(json: &str) -> Result<&RawValue> {
    let refuse = |reason: &dyn std::fmt::Display| {
        Error::invalid(format!("Invalid MongoDB filter JSON: {reason}"))
    };
    let filter: &RawValue = serde_json::from_str(json).map_err(|error| refuse(&error))?;
    if !filter.get().starts_with('{') {
        return Err(refuse(
            &r#"it must be an object, such as {"status": "open"}"#,
        ));
    }
    Ok(filter)
}

fn read_params(json: Option<&str>) -> Result<(Params, Style)> {
    let Some(json) = json.filter(|json| !json.trim().is_empty()) else {
        return Ok((Params::default(), Style::Keyed));
    };
    let json = serde_json::from_str(json)
        .map_err(|error| Error::invalid(format!("params is not valid JSON: {error}")))?;
    placeholders::read_params(json)
}

impl<'a> Data<'a> {
    const EMPTY: Self = Self {
        data: Encoded("[]"),
        row_count: 0,
        truncated: None,
        remarks: None,
        rows_affected: None,
        note: None,
        error: None,
    };

    fn of(result: &'a ResultSet) -> Self {
        Self {
            data: result.rows(),
            row_count: result.row_count() as u64,
            truncated: Some(result.note.is_some()),
            remarks: Some(&result.remarks),
            // Clients know what `truncated` alone means: there are more rows than `limit`.
            note: result
                .note
                .as_deref()
                .filter(|_| !result.is_only_row_capped),
            ..Self::EMPTY
        }
    }

    fn answer(&self) -> Answer {
        Answer::json(self).with_row_count(Some(self.row_count))
    }
}
