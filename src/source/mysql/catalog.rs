//! Reads `information_schema`.
//!
//! Each scan is one sorted UNION: an object's own row comes first and its parts follow, so one object is held at
//! a time. Joining these tables would make MariaDB and MySQL 5.7 open every table once per row.

use super::names::to_literal;
use super::session::Session;
use super::{latin1, secrets, ties};
use crate::error::Result;
use crate::source::driver::Visit;
use crate::source::facts::{MAX_DEFINITION_BYTES, to_definition};
use crate::source::schema::{
    Column, Depth, ForeignKey, Index, Mode, Name, Parameter, Relation, RelationKind, Routine, Scan,
    Ties,
};

const SYSTEM_SCHEMAS: &str = "'information_schema', 'mysql', 'performance_schema', 'sys'";
/// Engines whose tables stand for another server's, or for files and services outside the database.
const FOREIGN_ENGINES: [&str; 7] = [
    "FEDERATED",
    "CONNECT",
    "SPIDER",
    "SPHINX",
    "S3",
    "OQGRAPH",
    "CASSANDRA",
];
const DETAILS: usize = 6;

/// The values of a line, in the order of its [`Part::details`]. Whoever reads them gives them names.
type Details = [Option<String>; DETAILS];
/// The schema, the object's name, the part's tag, and its details.
type Line = [Option<String>; 3 + DETAILS];

/// One branch of a scan. All but `tag` are SQL.
struct Part<'a> {
    /// Parts come in the order of their tags.
    tag: &'a str,
    table: &'a str,
    schema: &'a str,
    name: &'a str,
    /// Within an object: first by `group`, then by tag, then by `position`.
    group: &'a str,
    position: &'a str,
    details: &'a [&'a str],
}

const TABLE: Part<'_> = Part {
    tag: "0",
    table: "TABLES",
    schema: "TABLE_SCHEMA",
    name: "TABLE_NAME",
    group: "''",
    position: "0",
    details: &["TABLE_TYPE", "TABLE_COMMENT", "TABLE_ROWS", "ENGINE"],
};
const COLUMN: Part<'_> = Part {
    tag: "column",
    table: "COLUMNS",
    position: "ORDINAL_POSITION",
    details: &[
        "COLUMN_NAME",
        "COLUMN_TYPE",
        "IS_NULLABLE",
        "COLUMN_COMMENT",
        "COLUMN_DEFAULT",
        "EXTRA",
    ],
    ..TABLE
};
const KEY: Part<'_> = Part {
    tag: "key",
    table: "KEY_COLUMN_USAGE",
    group: "CONSTRAINT_NAME",
    details: &[
        "CONSTRAINT_NAME",
        "COLUMN_NAME",
        "REFERENCED_TABLE_SCHEMA",
        "REFERENCED_TABLE_NAME",
        "REFERENCED_COLUMN_NAME",
    ],
    ..COLUMN
};
const INDEX: Part<'_> = Part {
    tag: "index",
    table: "STATISTICS",
    group: "INDEX_NAME",
    position: "SEQ_IN_INDEX",
    ..TABLE
};
/// A generated column has no default, so its formula takes that place.
const COLUMN_WITH_FORMULA: Part<'_> = Part {
    details: &[
        "COLUMN_NAME",
        "COLUMN_TYPE",
        "IS_NULLABLE",
        "COLUMN_COMMENT",
        "COALESCE(CAST(IF(EXTRA LIKE '% GENERATED%', GENERATION_EXPRESSION, NULL) AS BINARY), \
         CAST(COLUMN_DEFAULT AS BINARY))",
        "EXTRA",
    ],
    ..COLUMN
};
/// Its text is empty for an account without SHOW VIEW.
const VIEW: Part<'_> = Part {
    tag: "view",
    table: "VIEWS",
    ..TABLE
};
/// A function and a procedure may share a name.
const ROUTINE: Part<'_> = Part {
    table: "ROUTINES",
    schema: "ROUTINE_SCHEMA",
    name: "ROUTINE_NAME",
    group: "ROUTINE_TYPE",
    details: &["ROUTINE_TYPE", "ROUTINE_COMMENT", "DTD_IDENTIFIER"],
    ..TABLE
};
const PARAMETER: Part<'_> = Part {
    tag: "parameter",
    table: "PARAMETERS",
    schema: "SPECIFIC_SCHEMA",
    name: "SPECIFIC_NAME",
    position: "ORDINAL_POSITION",
    details: &["PARAMETER_NAME", "PARAMETER_MODE", "DTD_IDENTIFIER"],
    ..ROUTINE
};

pub async fn scan_relations(
    session: &mut Session,
    database: Option<&str>,
    scan: &Scan,
    visit: Visit<'_, Relation>,
) -> Result<()> {
    let expression = if session.variables.has_expression_indexes() {
        "EXPRESSION"
    } else {
        "NULL"
    };
    // COMMENT says only that an index is disabled.
    let is_ordered = format!(
        "INDEX_TYPE IN ('BTREE', 'LSMTREE') AND COLUMN_NAME IS NOT NULL AND SUB_PART IS NULL \
         AND LENGTH(COALESCE(COMMENT, '')) = 0 AND {}",
        session.variables.test_index_is_used()
    );
    let index = Part {
        details: &[
            "INDEX_NAME",
            "COLUMN_NAME",
            "NON_UNIQUE",
            expression,
            &is_ordered,
        ],
        ..INDEX
    };
    // A row that is too long to receive or to sort would fail the whole scan.
    let room = MAX_DEFINITION_BYTES.min(session.max_row_bytes / 2);
    let room = format!("LEAST({room}, @@sort_buffer_size DIV 4)");
    let mut definition = format!("LEFT(CAST(VIEW_DEFINITION AS BINARY), {room})");
    let mut column = COLUMN;
    if scan.is_for_rules {
        // A part of a definition does not show all that the view reads.
        definition = format!("IF(LENGTH(VIEW_DEFINITION) < {room}, {definition}, NULL)");
        column = COLUMN_WITH_FORMULA;
    }
    let view = Part {
        details: &[&definition],
        ..VIEW
    };
    // Any more detail makes the server open each table, and a view has none.
    let kind_only = Part {
        details: &["TABLE_TYPE"],
        ..TABLE
    };
    let parts: &[_] = match scan.depth {
        Depth::Names => &[kind_only],
        Depth::Keys if !scan.tables => &[kind_only, column],
        Depth::Full if !scan.tables => &[kind_only, column, view],
        Depth::Keys => &[TABLE, column, KEY],
        Depth::Full if scan.views => &[TABLE, column, KEY, index, view],
        Depth::Full => &[TABLE, column, KEY, index],
    };
    let recode = make_recoder(session);
    let variables = session.variables.clone();
    let start = |name: Name, [kind, comment, rows, engine, ..]: Details| {
        let is_view = kind.as_deref() == Some("VIEW");
        let is_sequence = kind.as_deref() == Some("SEQUENCE");
        let is_wanted = if is_view {
            scan.views
        } else {
            scan.tables && (!is_sequence || (scan.is_for_rules && scan.only.is_some()))
        };
        // The server's own comparison may ignore case. Some servers keep every name in lower case.
        let is_named = scan.only.as_ref().is_none_or(|only| match &only.schema {
            Some(schema) if scan.is_for_rules => {
                variables.is_same_table_name(&only.name, &name.name)
                    && variables
                        .is_same_table_name(schema, name.schema.as_deref().unwrap_or_default())
            }
            Some(_) => only.name == name.name && only.schema == name.schema,
            None => only.name == name.name || only.name.to_lowercase() == name.name,
        });
        let is_system = scan.is_for_rules && ties::is_system(&name);
        let is_foreign = if scan.is_for_rules {
            !is_system && (is_sequence || !ties::is_self_contained(engine.as_deref()))
        } else {
            is_foreign(engine.as_deref())
        };
        (is_wanted && is_named).then(|| Relation {
            ties: Ties {
                is_system,
                ..Ties::default()
            },
            name,
            kind: if is_view {
                RelationKind::View
            } else {
                RelationKind::Table
            },
            // A view's comment is always the word VIEW.
            comment: comment
                .filter(|it| !is_view && !secrets::is_secret_comment(engine.as_deref(), it))
                .map(recode),
            row_estimate: rows.and_then(|rows| rows.parse().ok()).filter(|_| !is_view),
            is_foreign: !is_view && scan.depth > Depth::Names && is_foreign,
            has_unordered_key: matches!(engine.as_deref(), Some("MEMORY" | "ndbcluster")),
            ..Relation::default()
        })
    };
    let add = |relation: &mut Relation, tag: &str, details: Details| match tag {
        "column" => {
            let mut details = details;
            let [.., default, extra] = &mut details;
            let is_generated = extra.as_ref().is_some_and(|it| it.contains(" GENERATED"));
            let formula = (scan.is_for_rules && is_generated)
                .then(|| default.take().unwrap_or_default())
                .and_then(|text| ties::to_formula(text, variables.has_data_dictionary()));
            relation.columns.push(Column {
                formula,
                ..to_column(details, recode)
            });
        }
        "key" => add_key(relation, details, database),
        "view" => {
            let [text, ..] = details;
            relation.definition = text.and_then(to_definition);
        }
        _ => add_index(relation, details),
    };
    let sql = build_query(parts, database, scan.only.as_ref());
    assemble(session, sql, database, &start, &add, visit).await
}

pub async fn scan_routines(
    session: &mut Session,
    database: Option<&str>,
    visit: Visit<'_, Routine>,
) -> Result<()> {
    let recode = make_recoder(session);
    let start = |name, [kind, comment, returns, ..]: Details| {
        let is_function = kind.as_deref() == Some("FUNCTION");
        // The other kinds are MariaDB's packages.
        (is_function || kind.as_deref() == Some("PROCEDURE")).then(|| Routine {
            name,
            is_function,
            comment: comment.map(recode),
            returns,
            ..Routine::default()
        })
    };
    let add = |routine: &mut Routine, _: &str, [name, mode, data_type, ..]: Details| {
        let mode = match mode.as_deref() {
            Some("OUT") => Mode::Out,
            Some("INOUT") => Mode::InOut,
            _ => Mode::In,
        };
        // A function's result is listed as a parameter without a name.
        if let Some(name) = name {
            routine.parameters.push(Parameter {
                name,
                data_type: data_type.unwrap_or_default(),
                mode,
                has_default: false,
            });
        }
    };
    let sql = build_query(&[ROUTINE, PARAMETER], database, None);
    assemble(session, sql, database, &start, &add, visit).await
}

/// The condition on a column of schemas' names that passes those which the catalog shows.
pub fn filter_schemas(column: &str, database: Option<&str>) -> String {
    match database {
        Some(_) => format!("{column} = DATABASE()"),
        None => format!("{column} NOT IN ({SYSTEM_SCHEMAS})"),
    }
}

fn build_query(parts: &[Part<'_>], database: Option<&str>, only: Option<&Name>) -> String {
    let mut branches = Vec::new();
    for part in parts {
        let Part {
            tag,
            table,
            schema,
            name,
            group,
            position,
            details,
        } = part;
        // The catalog's columns differ in collation, which a UNION refuses. Bytes also sort alike everywhere.
        let bytes = |sql: &str| format!("CAST({sql} AS BINARY)");
        let details =
            (0..DETAILS).map(|at| format!("{} d{at}", bytes(details.get(at).unwrap_or(&"NULL"))));
        let filter = match (only, database) {
            (Some(only), _) => {
                let own_schema =
                    to_literal(only.schema.as_deref().or(database).unwrap_or_default());
                format!(
                    "{schema} = {own_schema} AND {name} = {}",
                    to_literal(&only.name)
                )
            }
            (None, _) => filter_schemas(schema, database),
        };
        branches.push(format!(
            "SELECT {} s, {} n, '{tag}' t, {}, {} g, {position} p FROM information_schema.{table} WHERE {filter}",
            bytes(schema),
            bytes(name),
            details.collect::<Vec<_>>().join(", "),
            bytes(group),
        ));
    }
    branches.join(" UNION ALL ") + " ORDER BY s, n, g, t, p"
}

/// Builds each object from its lines. After a `Break` the rest is read and dropped: the server's work is done by
/// then, and the same call may scan again.
async fn assemble<T>(
    session: &mut Session,
    sql: String,
    database: Option<&str>,
    start: &dyn Fn(Name, Details) -> Option<T>,
    add: &dyn Fn(&mut T, &str, Details),
    visit: Visit<'_, T>,
) -> Result<()> {
    let mut current = None;
    let mut current_schema = None;
    let mut current_name = None;
    let mut is_done = false;
    let mut take_line = |[schema, name, tag, details @ ..]: Line| {
        let tag = tag.unwrap_or_default();
        if tag == TABLE.tag {
            if let Some(finished) = current.take() {
                is_done |= visit(finished).is_break();
            }
            current_schema = schema.clone();
            current_name = name.clone();
            let name = Name {
                schema,
                name: name.unwrap_or_default(),
                visible: database.is_some(),
            };
            current = start(name, details).filter(|_| !is_done);
        } else if let Some(object) = &mut current
            && schema == current_schema
            && name == current_name
        {
            add(object, &tag, details);
        }
    };
    session.for_each_row(&sql, &mut take_line).await?;
    if let Some(last) = current {
        let _ = visit(last);
    }
    Ok(())
}

/// Applies the source's `encoding` to a comment, a default or a list of labels. A name stays as the server has it,
/// since a query must spell it so.
fn make_recoder(session: &Session) -> impl Fn(String) -> String + Copy + use<> {
    let encoding = session.variables.encoding;
    move |text| {
        encoding
            .and_then(|encoding| latin1::from_latin1(&text, encoding))
            .unwrap_or(text)
    }
}

/// A table that the server cannot open shows no engine. That is how one looks whose other server is away.
fn is_foreign(engine: Option<&str>) -> bool {
    engine.is_none_or(|engine| {
        FOREIGN_ENGINES
            .iter()
            .any(|it| it.eq_ignore_ascii_case(engine))
    })
}

fn to_column(details: Details, recode: impl Fn(String) -> String + Copy) -> Column {
    let [name, data_type, nullable, comment, default, extra] = details;
    let is_filled_in = |extra: &String| {
        ["auto_increment", " GENERATED"]
            .iter()
            .any(|word| extra.contains(word))
    };
    Column {
        formula: None,
        is_invisible: extra.as_ref().is_some_and(|it| it.contains("INVISIBLE")),
        name: name.unwrap_or_default(),
        // The type of an ENUM or SET lists its labels.
        data_type: recode(data_type.unwrap_or_default()),
        nullable: nullable.as_deref() == Some("YES"),
        comment: comment.map(recode),
        // MariaDB spells out the default of a nullable column.
        default: default
            .filter(|default| default != "NULL")
            .map(recode)
            .or(extra.filter(is_filled_in)),
        enum_labels: Vec::new(),
    }
}

fn add_key(relation: &mut Relation, details: Details, database: Option<&str>) {
    let [constraint, column, schema, table, target_column, _] = details;
    let Some(name) = table else {
        if constraint.as_deref() == Some("PRIMARY") {
            relation.primary_key.extend(column);
        }
        return;
    };
    let last_key = relation.foreign_keys.last();
    if last_key.is_none_or(|key| key.constraint != constraint) {
        let visible = database.is_some() && schema == relation.name.schema;
        let target = Name {
            schema,
            name,
            visible,
        };
        relation.foreign_keys.push(ForeignKey {
            constraint,
            target,
            ..ForeignKey::default()
        });
    }
    if let Some(key) = relation.foreign_keys.last_mut() {
        key.columns.extend(column);
        key.target_columns.extend(target_column);
    }
}

fn add_index(relation: &mut Relation, details: Details) {
    let [name, column, non_unique, expression, is_ordered, _] = details;
    let Some(name) = name.filter(|name| name != "PRIMARY") else {
        return;
    };
    let last_index = relation.indexes.last();
    if last_index.is_none_or(|index| index.name != name) {
        relation.indexes.push(Index {
            name,
            columns: Vec::new(),
            unique: non_unique.as_deref() == Some("0"),
            is_ordered: is_ordered.as_deref() == Some("1"),
        });
    }
    if let Some(index) = relation.indexes.last_mut() {
        index.columns.extend(column.or(expression));
    }
}
