//! Reads the rows that the queries of the catalog give.

use std::io;

use super::message::from_json;
use super::ties;
use crate::source::schema::{
    Column, ForeignKey, Index, Mode, Name, Parameter, Relation, RelationKind, Routine, Ties,
};

/// Reads a row of `catalog::relations_query`.
pub fn parse_relation(row: &str) -> io::Result<Relation> {
    let (name, kind, details, ties): (NameRow, String, Option<DetailsRow>, Option<TiesRow>) =
        from_json(row)?;
    let (comment, storage, access, columns, primary_key, foreign_keys, indexes, definition) =
        details.unwrap_or_default();
    let (row_estimate, rough_rows, partitions, has_foreign_part) = storage;
    let (has_unordered_key, has_row_security, has_hidden_columns) = access;
    let is_foreign = kind == "f" || has_foreign_part;
    let kind = match kind.as_str() {
        "v" => RelationKind::View,
        "m" => RelationKind::MaterializedView,
        _ => RelationKind::Table,
    };
    let mut relation = Relation {
        ties: Default::default(),
        name: to_name(name),
        kind,
        comment,
        row_estimate,
        rough_rows: rough_rows.filter(|_| !is_foreign),
        is_foreign,
        partitions,
        has_unordered_key,
        has_row_security,
        has_hidden_columns,
        columns: convert_all(columns, to_column),
        primary_key: primary_key.unwrap_or_default(),
        foreign_keys: convert_all(foreign_keys, to_foreign_key),
        indexes: convert_all(indexes, to_index),
        definition: None,
    };
    if let Some(sql) = definition {
        relation.set_definition(sql);
    }
    if let Some(ties) = ties {
        add_ties(&mut relation, ties);
    }
    Ok(relation)
}

/// Reads a row of `catalog::routines_query`.
pub fn parse_routine(row: &str) -> io::Result<Routine> {
    let (name, is_function, comment, returns, parameters) = from_json(row)?;
    Ok(Routine {
        only_reads: false,
        name: to_name(name),
        is_function,
        comment,
        parameters: convert_all(parameters, to_parameter),
        returns,
    })
}

// The server sends arrays, which spares a large catalog the names of their members. Each function below names them.

/// What `json_agg` gives, which is NULL for no rows.
type List<T> = Option<Vec<T>>;
/// The array that `catalog::details` builds and [`parse_relation`] reads.
type DetailsRow = (
    Option<String>,
    (Option<u64>, Option<u64>, u32, bool),
    (bool, bool, bool),
    List<ColumnRow>,
    List<String>,
    List<ForeignKeyRow>,
    List<IndexRow>,
    Option<String>,
);
/// The array that [`ties::describe`] builds.
type TiesRow = (
    bool,
    String,
    List<NameRow>,
    List<NameRow>,
    bool,
    List<NameRow>,
    bool,
    List<ForeignKeyRow>,
    List<(String, String)>,
    i64,
);
/// A [`Name`] as the server sends it.
type NameRow = (String, String, bool);
/// A [`Column`] as the server sends it.
type ColumnRow = (
    String,
    String,
    bool,
    Option<String>,
    Option<String>,
    List<String>,
);
/// A [`ForeignKey`] as the server sends it.
type ForeignKeyRow = (String, Vec<String>, NameRow, Vec<String>);
/// An [`Index`] as the server sends it.
type IndexRow = (String, Vec<String>, bool, bool);
/// A routine's [`Parameter`] as the server sends it.
type ParameterRow = (String, String, String, bool);

fn convert_all<R, T>(rows: List<R>, convert: fn(R) -> T) -> Vec<T> {
    rows.unwrap_or_default().into_iter().map(convert).collect()
}

fn add_ties(relation: &mut Relation, row: TiesRow) {
    let (
        is_system,
        database,
        ancestors,
        heirs,
        has_foreign_heir,
        calls,
        is_free_of_triggers,
        referrers,
        formulas,
        sum,
    ) = row;
    relation.is_foreign |= has_foreign_heir;
    for (name, formula) in formulas.unwrap_or_default() {
        if let Some(column) = relation.columns.iter_mut().find(|it| it.name == name) {
            // A column may have both an expression and a domain's calls.
            column.formula = Some(match column.formula.take() {
                Some(calls) if !formula.is_empty() => format!("{calls}, {formula}"),
                _ => formula,
            });
        }
    }
    relation.ties = Ties {
        version: Some(ties::to_version(
            sum,
            ancestors.is_some() || heirs.is_some(),
        )),
        is_system,
        is_elsewhere: false,
        database: Some(database),
        ancestors: convert_all(ancestors, to_name),
        heirs: convert_all(heirs, to_name),
        calls: convert_all(calls, to_name),
        is_free_of_triggers,
        referrers: convert_all(referrers, to_foreign_key),
    };
}

fn to_name((schema, name, visible): NameRow) -> Name {
    Name {
        schema: Some(schema),
        name,
        visible,
    }
}

fn to_column((name, data_type, nullable, comment, default, labels): ColumnRow) -> Column {
    Column {
        formula: None,
        is_invisible: false,
        name,
        data_type,
        nullable,
        comment,
        default,
        enum_labels: labels.unwrap_or_default(),
    }
}

fn to_foreign_key((constraint, columns, target, target_columns): ForeignKeyRow) -> ForeignKey {
    ForeignKey {
        constraint: Some(constraint),
        columns,
        target: to_name(target),
        target_columns,
    }
}

fn to_index((name, columns, unique, is_ordered): IndexRow) -> Index {
    Index {
        name,
        columns,
        unique,
        is_ordered,
    }
}

fn to_parameter((name, data_type, mode, has_default): ParameterRow) -> Parameter {
    let mode = match mode.as_str() {
        "o" => Mode::Out,
        "b" => Mode::InOut,
        _ => Mode::In,
    };
    Parameter {
        name,
        data_type,
        mode,
        has_default,
    }
}
