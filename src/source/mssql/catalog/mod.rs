//! The schema: one ordered query per scan, all of it text, and the reading of its rows.

mod sys_views;
#[cfg(feature = "mssql2000")]
mod system_tables;

use std::ops::ControlFlow;

use super::target::Target;
use crate::source::driver::Visit;
use crate::source::schema::{
    Column, ForeignKey, Index, Mode, Name, Parameter, Relation, RelationKind, Routine, Scan,
};

/// The text of each query, for the server's major version.
pub struct Queries {
    /// One row for [`account_warnings`]: `1` for a sysadmin, how many tables the account can change, and one of them.
    pub account: fn() -> String,
    /// The rows that [`Relations`] reads.
    pub relations: fn(&Scan, u32) -> String,
    /// The rows that [`Routines`] reads.
    pub routines: fn(u32) -> String,
    /// Given the ids of a write's tables as a list, statements whose rows [`effect`] reads.
    effects: fn(&Target, &str) -> Vec<String>,
}

pub fn queries(major: u32) -> Queries {
    match major {
        #[cfg(feature = "mssql2000")]
        ..=8 => system_tables::QUERIES,
        _ => sys_views::QUERIES,
    }
}

/// What `rowgate check` says about the row of [`Queries::account`].
pub fn account_warnings(row: &[Option<String>]) -> Vec<String> {
    let row = Row(row);
    let power = if row.flag(0) {
        "is a sysadmin".to_owned()
    } else if row.number(1) > 0 {
        format!(
            "can change {} tables, such as {}",
            row.number(1),
            row.text(2)
        )
    } else {
        return Vec::new();
    };
    vec![format!(
        "the account {power}; use a login that is in db_datareader alone"
    )]
}

/// Asks for the triggers and cascades that a write may set off. `None` if it changes no table.
pub fn effects_query(target: &Target, major: u32) -> Option<String> {
    let mut ids = String::new();
    let mut statements = Vec::new();
    for table in target
        .tables
        .iter()
        .filter(|table| !table.is_empty())
        .map(|table| literal(table))
    {
        ids += &format!(", OBJECT_ID({table})");
        if table.matches('.').count() > 1 {
            statements.push(format!(
                "SELECT 'foreign' AS effect, {table} WHERE PARSENAME({table}, 3) <> DB_NAME()"
            ));
        }
    }
    statements.extend((queries(major).effects)(target, ids.strip_prefix(", ")?));
    Some(statements.join(";\n"))
}

/// Words a row of [`effects_query`], which holds a kind of effect and one or two names.
pub fn effect(row: &[Option<String>]) -> String {
    let row = Row(row);
    let name = row.text(1);
    match row.text(0) {
        "trigger" => format!("the trigger {name} runs on {}", row.text(2)),
        "cascade" => format!("the foreign key {name} cascades into {}", row.text(2)),
        "hidden" => {
            format!(
                "foreign keys that the account cannot see without VIEW DEFINITION may cascade from {name}"
            )
        }
        "foreign" => {
            format!("{name} is in another database, where it may have triggers or cascades")
        }
        _ => format!(
            "{name} is a view or a synonym, and the table behind it may have triggers or cascades"
        ),
    }
}

/// Tests whether an update may assign the column with this name.
fn is_assigned(target: &Target, column: &str) -> String {
    match &target.columns {
        _ if !target.updates => "1 = 0".into(),
        Some(names) if !names.is_empty() => {
            format!(
                "{column} IN ({})",
                names
                    .iter()
                    .map(|name| literal(name))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        _ => "1 = 1".into(),
    }
}

/// Puts tables and views together from the rows of [`Queries::relations`].
#[derive(Default)]
pub struct Relations(Option<Relation>);

impl Relations {
    /// Visits the previous relation if `row` starts another.
    pub fn push(&mut self, row: &[Option<String>], visit: Visit<'_, Relation>) -> ControlFlow<()> {
        let (name, kind, part, row) = Row(row).split();
        self.0
            .take_if(|relation| relation.name != name)
            .map_or(ControlFlow::Continue(()), visit)?;
        let kind = if kind == "V" {
            RelationKind::View
        } else {
            RelationKind::Table
        };
        let relation = self.0.get_or_insert_with(|| Relation {
            name,
            kind,
            ..Relation::default()
        });
        match part {
            COMMENT => relation.comment = row.optional(0),
            ROW_ESTIMATE => relation.row_estimate = row.text(0).parse().ok(),
            COLUMN => relation.columns.push(Column {
                name: row.text(0).into(),
                data_type: row.data_type(),
                nullable: row.flag(5),
                comment: row.optional(6),
                default: row.optional(7),
                enum_labels: Vec::new(),
            }),
            KEY if row.flag(2) => relation.primary_key.push(row.text(1).into()),
            KEY => match relation
                .indexes
                .last_mut()
                .filter(|index| index.name == row.text(0))
            {
                Some(index) => index.columns.push(row.text(1).into()),
                None => relation.indexes.push(Index {
                    name: row.text(0).into(),
                    columns: vec![row.text(1).into()],
                    unique: row.flag(3),
                }),
            },
            FOREIGN_KEY => add_foreign_key_column(&mut relation.foreign_keys, row),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Visits the last relation, once the rows have ended.
    pub fn finish(self, visit: Visit<'_, Relation>) {
        let _ = self.0.map(visit);
    }
}

/// Puts procedures and functions together from the rows of [`Queries::routines`]. Parameters lose their `@`.
#[derive(Default)]
pub struct Routines(Option<Routine>);

impl Routines {
    /// Visits the previous routine if `row` starts another.
    pub fn push(&mut self, row: &[Option<String>], visit: Visit<'_, Routine>) -> ControlFlow<()> {
        let (mut name, kind, part, row) = Row(row).split();
        // A scalar function can be called only with its schema.
        name.visible &= !matches!(kind, "FN" | "FS");
        self.0
            .take_if(|routine| routine.name != name)
            .map_or(ControlFlow::Continue(()), visit)?;
        let routine = self.0.get_or_insert_with(|| Routine {
            name,
            is_function: !matches!(kind, "P" | "PC"),
            returns: matches!(kind, "IF" | "TF" | "FT").then(|| "table".into()),
            ..Routine::default()
        });
        match part {
            COMMENT => routine.comment = row.optional(0),
            PARAMETER if row.text(0).is_empty() => routine.returns = Some(row.data_type()),
            PARAMETER => routine.parameters.push(Parameter {
                name: row.text(0).strip_prefix('@').unwrap_or(row.text(0)).into(),
                data_type: row.data_type() + if row.flag(6) { " READONLY" } else { "" },
                // An OUTPUT parameter takes a value too.
                mode: if row.flag(5) { Mode::InOut } else { Mode::In },
                // The catalog does not record T-SQL defaults.
                has_default: false,
            }),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Visits the last routine, once the rows have ended.
    pub fn finish(self, visit: Visit<'_, Routine>) {
        let _ = self.0.map(visit);
    }
}

/// What a row says about its object.
const COMMENT: i64 = 1;
const ROW_ESTIMATE: i64 = 2;
const COLUMN: i64 = 3;
const KEY: i64 = 4;
const FOREIGN_KEY: i64 = 5;
const PARAMETER: i64 = 6;
/// The most fields that one part has.
const FIELDS: usize = 8;

#[derive(Clone, Copy)]
struct Row<'a>(&'a [Option<String>]);

impl<'a> Row<'a> {
    /// The object's name and type, the part, and the part's own fields.
    fn split(self) -> (Name, &'a str, i64, Self) {
        (
            self.name(0),
            self.text(3).trim_end(),
            self.number(4),
            Self(self.0.get(5..).unwrap_or_default()),
        )
    }

    fn name(self, at: usize) -> Name {
        Name {
            schema: self.optional(at),
            name: self.text(at + 1).into(),
            visible: self.flag(at + 2),
        }
    }

    fn optional(self, at: usize) -> Option<String> {
        self.0.get(at).cloned().flatten()
    }

    fn text(self, at: usize) -> &'a str {
        self.0
            .get(at)
            .and_then(Option::as_deref)
            .unwrap_or_default()
    }

    fn number(self, at: usize) -> i64 {
        self.text(at).parse().unwrap_or_default()
    }

    fn flag(self, at: usize) -> bool {
        self.number(at) == 1
    }

    /// As a declaration spells it, from its name, bytes, precision and scale.
    fn data_type(self) -> String {
        let (name, bytes, precision, scale) =
            (self.text(1), self.number(2), self.number(3), self.number(4));
        match name {
            "varchar" | "nvarchar" | "varbinary" if bytes < 0 => format!("{name}(max)"),
            "char" | "varchar" | "binary" | "varbinary" => format!("{name}({bytes})"),
            "nchar" | "nvarchar" => format!("{name}({})", bytes / 2),
            "decimal" | "numeric" => format!("{name}({precision},{scale})"),
            "time" | "datetime2" | "datetimeoffset" => format!("{name}({scale})"),
            // Under its old name it would be taken for a point in time.
            "timestamp" => "rowversion".into(),
            _ => name.into(),
        }
    }
}

fn add_foreign_key_column(keys: &mut Vec<ForeignKey>, row: Row<'_>) {
    let constraint = row.optional(0);
    if keys.last().is_none_or(|key| key.constraint != constraint) {
        keys.push(ForeignKey {
            constraint,
            target: row.name(3),
            ..ForeignKey::default()
        });
    }
    if let Some(key) = keys.last_mut() {
        key.columns.push(row.text(1).into());
        key.target_columns.push(row.text(2).into());
    }
}

/// Picks the objects `o` of a scan, given their type's column and the test that a bare name reaches one.
fn relations_filter(scan: &Scan, type_column: &str, visible: &str) -> String {
    let kinds = match (scan.tables, scan.views) {
        (true, true) => "'U', 'V'",
        (true, false) => "'U'",
        (false, true) => "'V'",
        (false, false) => "''",
    };
    let mut filter = format!("{type_column} IN ({kinds})");
    if let Some(only) = &scan.only {
        let place = match &only.schema {
            Some(schema) => format!("s.name = {}", literal(schema)),
            None => format!("{visible} = N'1'"),
        };
        filter += &format!(" AND o.name = {} AND {place}", literal(&only.name));
    }
    filter
}

/// One branch of the UNION that gives the objects' details.
struct Part {
    head: String,
    fields: Vec<String>,
    from: String,
}

/// `order` is the object's id and two numbers that sort its rows.
fn part(part: i64, [id, item, place]: [&str; 3], fields: &[&str], from: &str) -> Part {
    let head = format!("SELECT {id} AS id, {part} AS part, {item} AS item, {place} AS place");
    Part {
        head,
        fields: fields.iter().map(|&field| field.into()).collect(),
        from: from.into(),
    }
}

/// What `parts` add to the select list, the joins and the order of a query for the objects numbered `id`.
fn join_parts(parts: &[Part], id: &str, collate: &str) -> [String; 3] {
    if parts.is_empty() {
        return Default::default();
    }
    let branch = |Part { head, fields, from }: &Part| {
        let mut select = head.clone();
        for at in 0..FIELDS {
            // Comments and defaults come last. The widths keep a row under the 8,060 bytes that a sort can hold.
            let width = match at {
                0 | 6 => 1100,
                7 => 500,
                _ => 128,
            };
            let field = fields.get(at).map_or("NULL", String::as_str);
            select += &format!(", CONVERT(nvarchar({width}), {field}){collate} AS f{at}");
        }
        format!("{select} FROM {from}")
    };
    let union = parts
        .iter()
        .map(branch)
        .collect::<Vec<_>>()
        .join("\nUNION ALL ");
    [
        (0..FIELDS).fold(", CONVERT(nvarchar(2), d.part)".into(), |all, at| {
            format!("{all}, d.f{at}")
        }),
        format!("LEFT JOIN ({union}) d ON d.id = {id}"),
        ", d.part, d.item, d.place".into(),
    ]
}

fn literal(text: &str) -> String {
    format!("N'{}'", text.replace('\'', "''"))
}
