//! What the catalog's queries share in every version: their layout, and the pieces that they are built from.
//!
//! A row starts with its object's schema, name, visibility and type. The number of a [`Detail`] follows, and then
//! the [`Field`]s of that detail.

use crate::source::mssql::request::quote;
use crate::source::mssql::target::WriteTarget;
use crate::source::schema::Scan;

/// The text of each query, for the server's major version.
pub struct Queries {
    /// One row: `1` for a sysadmin, how many tables the account can change, and one of them.
    pub account: fn() -> String,
    /// The rows that [`super::Relations`] reads.
    pub relations: fn(&Scan, u32) -> String,
    /// The rows that [`super::Routines`] reads.
    pub routines: fn(u32) -> String,
    /// The rest of a SELECT of one row, which changes with the schema and waits for no lock.
    pub stamp: &'static str,
    /// Given the ids of a write's tables as a list, statements whose rows [`super::describe_effect`] reads.
    pub effects: fn(&WriteTarget, &str) -> Vec<String>,
    /// Given ids as a list, the name and version of each of those objects.
    pub versions: fn(&str) -> String,
}

/// What a row says about its object. An object's rows come in this order.
#[derive(Clone, Copy)]
pub enum Detail {
    Comment = 1,
    RowEstimate,
    Column,
    Key,
    ForeignKey,
    Parameter,
    /// A piece of a view's text.
    Definition,
    /// It has no fields, and marks a table whose rows lie outside the database.
    External,
    /// From here on they are for access rules. This one gives the expression of a computed column.
    Formula,
    /// Names a column that `SELECT *` leaves out.
    Invisible,
    Ancestor,
    /// A foreign key that refers to the object.
    Referrer,
    /// An object without such a row is the server's own.
    Ties,
    /// It has no fields.
    FreeOfTriggers,
}

impl Detail {
    pub fn from_number(number: &str) -> Option<Self> {
        let number: u8 = number.parse().ok()?;
        let all = [
            Self::Comment,
            Self::RowEstimate,
            Self::Column,
            Self::Key,
            Self::ForeignKey,
            Self::Parameter,
            Self::Definition,
            Self::External,
            Self::Formula,
            Self::Invisible,
            Self::Ancestor,
            Self::Referrer,
            Self::Ties,
            Self::FreeOfTriggers,
        ];
        all.into_iter().find(|detail| *detail as u8 == number)
    }
}

/// A value of a [`Detail`]. The query and its reader both go by these names.
#[derive(Clone, Copy)]
pub enum Field {
    ObjectComment,
    RowCount,
    PartitionCount,
    /// The name of a column, an index, a foreign key or a parameter.
    Name,
    TypeName,
    TypeBytes,
    Precision,
    Scale,
    IsNullable,
    ColumnComment,
    ColumnDefault,
    KeyColumn,
    IsPrimary,
    IsUnique,
    IsOrdered,
    TargetColumn,
    TargetSchema,
    TargetTable,
    TargetIsVisible,
    IsOutput,
    IsReadOnly,
    Text,
    /// The size of the whole text that a piece is from.
    TextBytes,
    Version,
    Database,
    IsUsers,
    IsHistory,
}

/// The characters that each column of fields holds. They keep a row under the 8,060 bytes that a sort can hold.
const SLOT_WIDTHS: [usize; 8] = [1100, 128, 128, 128, 128, 128, 1100, 500];

/// The characters in one piece of a view's text.
pub const PIECE_LENGTH: usize = 1024;

impl Field {
    /// The column that carries this field. Fields of different details share one, since all are in one UNION.
    pub fn slot(self) -> usize {
        match self {
            Self::Name | Self::ObjectComment | Self::RowCount | Self::Text | Self::Version => 0,
            Self::TypeName | Self::KeyColumn | Self::PartitionCount | Self::Database => 1,
            Self::TypeBytes
            | Self::IsPrimary
            | Self::TargetColumn
            | Self::TextBytes
            | Self::IsUsers => 2,
            Self::Precision | Self::IsUnique | Self::TargetSchema | Self::IsHistory => 3,
            Self::Scale | Self::IsOrdered | Self::TargetTable => 4,
            Self::IsNullable | Self::TargetIsVisible | Self::IsOutput => 5,
            Self::ColumnComment | Self::IsReadOnly => 6,
            Self::ColumnDefault => 7,
        }
    }
}

/// One branch of the UNION that gives the objects' details.
pub struct Part {
    head: String,
    fields: [String; SLOT_WIDTHS.len()],
    from: String,
}

impl Part {
    /// `id` is the object's, and `item` and `place` are the numbers that sort its rows.
    pub fn new(detail: Detail, [id, item, place]: [&str; 3], from: &str) -> Self {
        let part = detail as u8;
        Self {
            head: format!("SELECT {id} AS id, {part} AS part, {item} AS item, {place} AS place"),
            fields: SLOT_WIDTHS.map(|_| "NULL".into()),
            from: from.into(),
        }
    }

    /// Adds the expression that gives a field.
    pub fn with(mut self, field: Field, expression: &str) -> Self {
        self.fields[field.slot()] = expression.into();
        self
    }

    /// Adds the name of the other table `t`, whose schema is `u`.
    pub fn with_target(self, visible: &str) -> Self {
        self.with(Field::TargetSchema, "u.name")
            .with(Field::TargetTable, "t.name")
            .with(Field::TargetIsVisible, visible)
    }

    fn to_select(&self, collate: &str) -> String {
        let mut select = self.head.clone();
        for (slot, field) in self.fields.iter().enumerate() {
            let width = SLOT_WIDTHS[slot];
            select += &format!(", CONVERT(nvarchar({width}), {field}){collate} AS f{slot}");
        }
        format!("{select} FROM {}", self.from)
    }
}

/// Builds the part that gives views' text `text`, in pieces that fit a slot. It takes up to `count` of each row of
/// `table`, and `item` sorts those rows.
pub fn select_definitions(table: &str, [id, item, text]: [&str; 3], count: usize) -> Part {
    let mut numbers = "SELECT 0 AS n".to_owned();
    for number in 1..count {
        numbers += &format!(" UNION ALL SELECT {number}");
    }
    let from =
        format!("{table} JOIN ({numbers}) z ON z.n * {PIECE_LENGTH} * 2 < DATALENGTH({text})");
    let piece = format!("SUBSTRING({text}, z.n * {PIECE_LENGTH} + 1, {PIECE_LENGTH})");
    Part::new(Detail::Definition, [id, item, "z.n"], &from).with(Field::Text, &piece)
}

/// Builds the part that gives the formula `text` of each column `c`, unless it is too long for a slot.
pub fn select_formula(id: &str, text: &str, from: &str) -> Part {
    let whole = format!("CASE WHEN DATALENGTH({text}) <= {PIECE_LENGTH} * 2 THEN {text} END");
    Part::new(Detail::Formula, [id, "0", "0"], from)
        .with(Field::KeyColumn, "c.name")
        .with(Field::Text, &whole)
}

/// What the parts add to the select list, the joins and the order of a query for objects.
#[derive(Default)]
pub struct Clauses {
    pub fields: String,
    pub join: String,
    pub order: String,
}

/// Joins `parts` to the objects whose id is in the column `id`.
pub fn join_parts(parts: &[Part], id: &str, collate: &str) -> Clauses {
    if parts.is_empty() {
        return Clauses::default();
    }
    let branches: Vec<_> = parts.iter().map(|part| part.to_select(collate)).collect();
    let union = branches.join("\nUNION ALL ");
    let mut fields = ", CONVERT(nvarchar(2), d.part)".to_owned();
    for slot in 0..SLOT_WIDTHS.len() {
        fields += &format!(", d.f{slot}");
    }
    Clauses {
        fields,
        join: format!("LEFT JOIN ({union}) d ON d.id = {id}"),
        order: ", d.part, d.item, d.place".into(),
    }
}

/// Picks the objects `o` of a scan, given their columns of id and type, and the test that a bare name reaches one.
pub fn filter_relations(scan: &Scan, [id_column, type_column]: [&str; 2], visible: &str) -> String {
    let kinds = match (scan.tables, scan.views) {
        (true, true) => "'U', 'V'",
        (true, false) => "'U'",
        (false, true) => "'V'",
        (false, false) => "''",
    };
    let more_kinds = match (scan.is_for_rules, scan.tables, scan.views) {
        (true, true, true) => ", 'S', 'SN'",
        (true, false, true) => ", 'SN'",
        _ => "",
    };
    let mut filter = format!("{type_column} IN ({kinds}{more_kinds})");
    if let Some(only) = &scan.only {
        let place = match &only.schema {
            // The server knows best what a name reaches: `dbo.sysobjects` is a view in `sys`.
            schema if scan.is_for_rules => {
                format!(
                    "{id_column} = {}",
                    select_object_id(schema.as_deref(), &only.name)
                )
            }
            Some(schema) => format!("s.name = {}", quote_text(schema)),
            None => format!("{visible} = N'1'"),
        };
        filter += &format!(" AND o.name = {} AND {place}", quote_text(&only.name));
    }
    filter
}

/// Builds the condition that an update may assign the column whose name `column` gives.
pub fn test_assignment(target: &WriteTarget, column: &str) -> String {
    match &target.columns {
        _ if !target.updates => "1 = 0".into(),
        Some(names) if !names.is_empty() => {
            let names: Vec<_> = names.iter().map(|name| quote_text(name)).collect();
            format!("{column} IN ({})", names.join(", "))
        }
        _ => "1 = 1".into(),
    }
}

/// Builds the expression that gives the id of what a query reaches by this name.
pub fn select_object_id(schema: Option<&str>, name: &str) -> String {
    let path = match schema {
        Some(schema) => format!("{}.{}", quote(schema), quote(name)),
        None => quote(name),
    };
    format!("OBJECT_ID({})", quote_text(&path))
}

/// Whether a scan finds the server's own objects too.
pub fn finds_system_objects(scan: &Scan) -> bool {
    scan.is_for_rules && scan.only.is_some()
}

pub fn quote_text(text: &str) -> String {
    format!("N'{}'", text.replace('\'', "''"))
}
