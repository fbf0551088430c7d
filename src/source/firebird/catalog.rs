//! Reads the system tables. A block on the server sends one row for each object, and then one for each of its parts.

use std::ops::ControlFlow;

use super::cursor::{self, Appetite};
use super::message::Argument;
use super::parameters::BIGINT;
use super::session::Session;
use super::types::FieldType;
use super::values::{self, Datum, integer};
use crate::encoding::Encoding;
use crate::error::Result;
use crate::source::driver::Visit;
use crate::source::schema::{
    Column, Depth, ForeignKey, Index, Mode, Name, Parameter, Relation, RelationKind, Routine, Scan,
};

/// Text comes in the character set NONE, which leaves it in the catalog's own UTF-8 on any connection.
fn outputs() -> String {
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

/// One row of [`outputs`]. The tag says what the other fields mean.
struct Entry {
    tag: String,
    name: String,
    other: Option<String>,
    note: Option<String>,
    detail: Option<String>,
    flag: bool,
    amount: i64,
    data_type: String,
}

pub fn relations(session: &mut Session, scan: &Scan, visit: Visit<'_, Relation>) -> Result<()> {
    let inputs = "with_tables BOOLEAN = ?, with_views BOOLEAN = ?, with_keys BOOLEAN = ?, \
                  wanted VARCHAR(63) CHARACTER SET UTF8 = ?";
    let sql = format!(
        "EXECUTE BLOCK ({inputs}) {} BEGIN {} END",
        outputs(),
        include_str!("relations.sql")
    );
    let mut arguments =
        Vec::from([scan.tables, scan.views, scan.depth > Depth::Names].map(Argument::Bool));
    arguments.push(match &scan.only {
        Some(only) => Argument::Text(session.encoding().encode(&only.name)?.into_owned()),
        None => Argument::Null,
    });
    gather(session, &sql, arguments, relation, add_to_relation, visit)
}

pub fn routines(session: &mut Session, visit: Visit<'_, Routine>) -> Result<()> {
    let sql = format!(
        "EXECUTE BLOCK {} BEGIN {} END",
        outputs(),
        include_str!("routines.sql")
    );
    gather(session, &sql, Vec::new(), routine, add_to_routine, visit)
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
    let description = session.prepare(sql)?;
    cursor::run(
        session,
        &description,
        arguments,
        Appetite::ALL,
        &mut |row| {
            let entry = Entry::new(row, encoding);
            if let Some(next) = start(&entry) {
                open.take().map_or(ControlFlow::Continue(()), &mut *visit)?;
                open = Some(next);
            } else if let Some(object) = &mut open {
                add(object, entry);
            }
            ControlFlow::Continue(())
        },
    )?;
    if let Some(last) = open {
        let _ = visit(last);
    }
    Ok(())
}

fn relation(entry: &Entry) -> Option<Relation> {
    (entry.tag == "relation").then(|| Relation {
        name: name(None, entry.name.clone()),
        kind: if entry.flag {
            RelationKind::View
        } else {
            RelationKind::Table
        },
        comment: entry.note.clone(),
        row_estimate: u64::try_from(entry.amount).ok().filter(|rows| *rows > 0),
        ..Relation::default()
    })
}

fn add_to_relation(relation: &mut Relation, entry: Entry) {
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
        "PRIMARY KEY" => relation.primary_key.push(detail),
        "FOREIGN KEY" => {
            let (keys, constraint) = (&mut relation.foreign_keys, Some(entry.name));
            let mut key = keys
                .pop_if(|key| key.constraint == constraint)
                .unwrap_or_else(|| ForeignKey {
                    constraint,
                    target: name(None, entry.other.unwrap_or_default()),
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
            }),
        },
    }
}

/// A package stands where other engines have a schema. A selectable procedure returns `TABLE`.
fn routine(entry: &Entry) -> Option<Routine> {
    matches!(entry.tag.as_str(), "procedure" | "function").then(|| Routine {
        name: name(entry.other.clone(), entry.name.clone()),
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

fn name(package: Option<String>, name: String) -> Name {
    Name {
        visible: package.is_none(),
        schema: package,
        name,
    }
}

impl Entry {
    fn new(row: &[Datum], encoding: Encoding) -> Self {
        let text = |at| values::text(row, at, encoding);
        let other = text(2);
        let amount = integer(row, 6);
        let field = FieldType {
            code: integer(row, 7),
            sub_type: integer(row, 8),
            scale: integer(row, 9),
            precision: integer(row, 10),
            characters: amount,
            charset: other.clone(),
            is_array: integer(row, 11) > 0,
        };
        Self {
            tag: text(0).unwrap_or_default(),
            name: text(1).unwrap_or_default(),
            other,
            note: text(3),
            detail: text(4),
            flag: integer(row, 5) > 0,
            amount,
            data_type: field.name(),
        }
    }
}
