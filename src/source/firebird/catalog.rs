//! Reads the system tables. A block on the server sends one row for each object, and then one for each of its parts.

use std::collections::HashMap;
use std::ops::ControlFlow;

use super::message::Argument;
use super::parameters::BIGINT;
use super::response::decode_metadata;
use super::session::Session;
use super::types::FieldType;
use super::values::{self, Datum};
use super::{clearance, cursor, rough_rows};
use crate::encoding::Encoding;
use crate::error::Result;
use crate::source::driver::Visit;
use crate::source::facts::{MAX_DEFINITION_BYTES, to_definition};
use crate::source::schema::{
    Column, Depth, ForeignKey, Index, Mode, Name, Parameter, Relation, RelationKind, Routine, Scan,
};

/// What both blocks return and declare. Text comes in the character set NONE, which leaves it in the catalog's own
/// UTF-8 on any connection.
fn block_header() -> String {
    format!(
        "RETURNS (tag VARCHAR(11) CHARACTER SET NONE, name VARCHAR(252) CHARACTER SET NONE,
          other VARCHAR(252) CHARACTER SET NONE, note VARCHAR(8000) CHARACTER SET NONE,
          detail VARCHAR(8000) CHARACTER SET NONE, flag INT, amount {BIGINT},
          code INT, subtype INT, scale INT, digits INT, dimensions INT) AS
        DECLARE parent TYPE OF COLUMN RDB$RELATIONS.RDB$RELATION_NAME;
        DECLARE pack TYPE OF COLUMN RDB$RELATIONS.RDB$RELATION_NAME;
        DECLARE remark TYPE OF COLUMN RDB$RELATIONS.RDB$DESCRIPTION;
        DECLARE is_function INT;"
    )
}

/// One row of [`block_header`]. The tag says what the other fields mean.
struct Entry {
    tag: String,
    name: String,
    /// A routine's package, a foreign key's other table, or a value's character set.
    other: Option<String>,
    /// A comment, or a foreign key's target column.
    note: Option<String>,
    /// A column's default or formula, or the column of a key or an index.
    detail: Option<String>,
    /// A piece of a view's text, which may end within a letter.
    piece: Vec<u8>,
    /// Marks a view, a system table, a NOT NULL column, a unique index, a selectable procedure, or a parameter with a default.
    flag: bool,
    /// A table's estimated rows or its version, or a text's length.
    amount: i64,
    data_type: String,
}

/// A table or view whose rows are being read.
struct OpenRelation {
    relation: Relation,
    /// As much of a view's text as has come.
    text: Vec<u8>,
}

pub fn scan_relations(
    session: &mut Session,
    scan: &Scan,
    visit: Visit<'_, Relation>,
) -> Result<()> {
    let inputs = "with_tables BOOLEAN = ?, with_views BOOLEAN = ?, with_keys BOOLEAN = ?, \
                  with_details BOOLEAN = ?, with_system BOOLEAN = ?, wanted VARCHAR(63) CHARACTER SET UTF8 = ?";
    let mut body = include_str!("relations.sql").to_owned();
    if scan.is_for_rules {
        let ties = include_str!("ties.sql").replace("/* version */", clearance::VERSION);
        body = body.replace("/* ties */", &ties);
    }
    let sql = format!(
        "EXECUTE BLOCK ({inputs}) {}
         DECLARE is_external INT;
         DECLARE view_source TYPE OF COLUMN RDB$RELATIONS.RDB$VIEW_SOURCE;
         DECLARE view_bytes BLOB SUB_TYPE TEXT CHARACTER SET NONE;
         DECLARE max_text_bytes INT = {MAX_DEFINITION_BYTES};
         BEGIN {body} END",
        block_header()
    );
    let with_keys = scan.depth > Depth::Names;
    let wanted = match &scan.only {
        Some(only) => Argument::Text(session.encoding().encode(&only.name)?.into_owned()),
        None => Argument::Null,
    };
    let arguments = vec![
        Argument::Bool(scan.tables),
        Argument::Bool(scan.views),
        Argument::Bool(with_keys),
        Argument::Bool(scan.depth == Depth::Full),
        Argument::Bool(scan.is_for_rules && scan.only.is_some()),
        wanted,
    ];
    let mut guesses = HashMap::new();
    if with_keys && scan.tables && scan.only.is_none() {
        guesses = rough_rows::guess(session)?;
    }
    let encoding = session.encoding();
    let mut finish = |OpenRelation { relation, text }| {
        // A part of a definition does not show all that the view reads.
        let is_wanted = !scan.is_for_rules || text.len() < MAX_DEFINITION_BYTES;
        visit(Relation {
            rough_rows: guesses.remove(&relation.name.name),
            definition: to_definition(decode_text(&text, encoding)).filter(|_| is_wanted),
            ..relation
        })
    };
    gather(
        session,
        &sql,
        arguments,
        start_relation,
        add_to_relation,
        &mut finish,
    )
}

pub fn scan_routines(session: &mut Session, visit: Visit<'_, Routine>) -> Result<()> {
    let sql = format!(
        "EXECUTE BLOCK {} BEGIN {} END",
        block_header(),
        include_str!("routines.sql")
    );
    gather(
        session,
        &sql,
        Vec::new(),
        start_routine,
        add_to_routine,
        visit,
    )
}

/// Visits each object when the next one starts.
fn gather<T>(
    session: &mut Session,
    sql: &str,
    arguments: Vec<Argument>,
    start: fn(&Entry) -> Option<T>,
    add: fn(&mut T, Entry),
    visit: Visit<'_, T>,
) -> Result<()> {
    let mut open = None;
    let encoding = session.encoding();
    cursor::run_own(session, sql, arguments, &mut |row| {
        let entry = Entry::new(row, encoding);
        if let Some(next) = start(&entry) {
            if let Some(finished) = open.take() {
                visit(finished)?;
            }
            open = Some(next);
        } else if let Some(object) = &mut open {
            add(object, entry);
        }
        ControlFlow::Continue(())
    })?;
    if let Some(last) = open {
        let _ = visit(last);
    }
    Ok(())
}

fn start_relation(entry: &Entry) -> Option<OpenRelation> {
    let relation = (entry.tag == "relation").then(|| Relation {
        name: to_name(None, entry.name.clone()),
        kind: if entry.flag {
            RelationKind::View
        } else {
            RelationKind::Table
        },
        comment: entry.note.clone(),
        row_estimate: u64::try_from(entry.amount).ok().filter(|rows| *rows > 0),
        ..Relation::default()
    })?;
    Some(OpenRelation {
        relation,
        text: Vec::new(),
    })
}

/// A text that was cut within its last letter is still UTF-8.
fn decode_text(bytes: &[u8], encoding: Encoding) -> String {
    let end = match str::from_utf8(bytes) {
        Err(error) if error.error_len().is_none() && bytes.len() > MAX_DEFINITION_BYTES => {
            error.valid_up_to()
        }
        _ => bytes.len(),
    };
    decode_metadata(bytes[..end].trim_ascii(), encoding)
}

fn add_to_relation(OpenRelation { relation, text }: &mut OpenRelation, entry: Entry) {
    let detail = entry.detail.unwrap_or_default();
    match entry.tag.as_str() {
        "column" => relation.columns.push(Column {
            name: entry.name,
            data_type: entry.data_type,
            nullable: !entry.flag,
            comment: entry.note,
            default: detail
                .trim_start()
                .get("DEFAULT".len()..)
                .map(|value| value.trim().to_owned()),
            ..Column::default()
        }),
        "external" => relation.is_foreign = true,
        "text" => text.extend(entry.piece),
        "ordered" => {
            for index in &mut relation.indexes {
                index.is_ordered |= index.columns.first() == Some(&detail);
            }
        }
        "version" => {
            relation.ties.is_system = entry.flag;
            relation.ties.version = Some(entry.amount.unsigned_abs());
        }
        "formula" => {
            if let Some(column) = relation.columns.iter_mut().find(|it| it.name == entry.name) {
                column.formula = Some(detail);
            }
        }
        "call" => relation.ties.calls.push(to_name(entry.other, entry.name)),
        "untriggered" => relation.ties.is_free_of_triggers = true,
        "PRIMARY KEY" => relation.primary_key.push(detail),
        tag @ ("FOREIGN KEY" | "referrer") => {
            let keys = match tag {
                "referrer" => &mut relation.ties.referrers,
                _ => &mut relation.foreign_keys,
            };
            let constraint = Some(entry.name);
            let mut key = keys
                .pop_if(|key| key.constraint == constraint)
                .unwrap_or_else(|| ForeignKey {
                    constraint,
                    target: to_name(None, entry.other.unwrap_or_default()),
                    ..ForeignKey::default()
                });
            key.columns.push(detail);
            key.target_columns.extend(entry.note);
            keys.push(key);
        }
        _ => match relation.indexes.last_mut() {
            Some(index) if index.name == entry.name => index.columns.push(detail),
            _ => relation.indexes.push(Index {
                name: entry.name,
                columns: vec![detail],
                unique: entry.flag,
                is_ordered: false,
            }),
        },
    }
}

/// A package stands where other engines have a schema. A selectable procedure returns `TABLE`.
fn start_routine(entry: &Entry) -> Option<Routine> {
    matches!(entry.tag.as_str(), "procedure" | "function").then(|| Routine {
        name: to_name(entry.other.clone(), entry.name.clone()),
        is_function: entry.tag == "function",
        comment: entry.note.clone(),
        returns: entry.flag.then(|| "TABLE".to_owned()),
        ..Routine::default()
    })
}

fn add_to_routine(routine: &mut Routine, entry: Entry) {
    let Entry {
        tag,
        name,
        data_type,
        flag,
        ..
    } = entry;
    match tag.as_str() {
        "result" => routine.returns = Some(data_type),
        "in" => routine.parameters.push(Parameter {
            name,
            data_type,
            mode: Mode::In,
            has_default: flag,
        }),
        _ => routine.parameters.push(Parameter {
            name,
            data_type,
            mode: Mode::Out,
            has_default: false,
        }),
    }
}

fn to_name(package: Option<String>, name: String) -> Name {
    Name {
        visible: package.is_none(),
        schema: package,
        name,
    }
}

impl Entry {
    fn new(row: &[Datum], encoding: Encoding) -> Self {
        let [
            tag,
            name,
            other,
            note,
            detail,
            flag,
            amount,
            code,
            sub_type,
            scale,
            digits,
            dimensions,
        ] = values::columns(row);
        let other = other.text(encoding);
        let amount = amount.integer();
        let field = FieldType {
            code: code.integer(),
            sub_type: sub_type.integer(),
            scale: scale.integer(),
            precision: digits.integer(),
            characters: amount,
            charset: other.clone(),
            is_array: dimensions.integer() > 0,
        };
        Self {
            tag: tag.text(encoding).unwrap_or_default(),
            name: name.text(encoding).unwrap_or_default(),
            other,
            note: note.text(encoding),
            detail: detail.text(encoding),
            piece: detail.bytes().to_vec(),
            flag: flag.integer() > 0,
            amount,
            data_type: field.name(),
        }
    }
}
