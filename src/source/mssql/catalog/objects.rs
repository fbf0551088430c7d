//! Puts tables and routines together from the catalog's rows, which come one object after another.

use std::ops::ControlFlow;

use super::queries::{Detail, Field};
use super::versions::hash_version;
use crate::source::driver::Visit;
use crate::source::facts::{MAX_DEFINITION_BYTES, to_definition};
use crate::source::schema::{
    Column, Depth, ForeignKey, Index, Mode, Name, Parameter, Relation, RelationKind, Routine, Scan,
    Ties,
};

/// The codes of the types of object.
const VIEWS_AND_SYNONYMS: [&str; 2] = ["V", "SN"];
const PROCEDURES: [&str; 2] = ["P", "PC"];
const SCALAR_FUNCTIONS: [&str; 2] = ["FN", "FS"];
const TABLE_FUNCTIONS: [&str; 3] = ["IF", "TF", "FT"];

/// Holds the table or view whose rows are being read.
pub struct Relations {
    current: Option<Relation>,
    /// The size of the current view's whole text on the server, in a scan for rules.
    text_bytes: Option<usize>,
    /// Whether the rows tell the users' objects from the server's.
    has_ties: bool,
}

impl Relations {
    pub fn new(scan: &Scan) -> Self {
        Self {
            current: None,
            text_bytes: None,
            has_ties: scan.is_for_rules && scan.depth >= Depth::Keys,
        }
    }

    /// Visits the previous relation if `row` starts another.
    pub fn push(&mut self, row: &[Option<String>], visit: Visit<'_, Relation>) -> ControlFlow<()> {
        let ObjectRow {
            name,
            object_type,
            detail,
            fields,
        } = ObjectRow::read(row);
        if let Some(finished) = self.current.take_if(|relation| relation.name != name) {
            visit(complete(finished, self.text_bytes.take()))?;
        }
        let kind = if VIEWS_AND_SYNONYMS.contains(&object_type) {
            RelationKind::View
        } else {
            RelationKind::Table
        };
        let relation = self.current.get_or_insert_with(|| Relation {
            name,
            kind,
            ties: Ties {
                is_system: self.has_ties,
                ..Ties::default()
            },
            ..Relation::default()
        });
        match detail {
            Some(Detail::Comment) => relation.comment = fields.optional(Field::ObjectComment),
            Some(Detail::RowEstimate) => {
                relation.row_estimate = fields.text(Field::RowCount).parse().ok();
                // A table that is not partitioned counts as one partition.
                let partitions = fields.text(Field::PartitionCount).parse().ok();
                relation.partitions = partitions.filter(|&count| count > 1).unwrap_or(0);
            }
            Some(Detail::Column) => relation.columns.push(Column {
                formula: None,
                is_invisible: false,
                name: fields.text(Field::Name).into(),
                data_type: fields.data_type(),
                nullable: fields.flag(Field::IsNullable),
                comment: fields.optional(Field::ColumnComment),
                default: fields.optional(Field::ColumnDefault),
                enum_labels: Vec::new(),
            }),
            Some(Detail::Key) => add_key_column(relation, fields),
            Some(Detail::ForeignKey) => add_foreign_key_column(&mut relation.foreign_keys, fields),
            Some(Detail::Definition) => {
                *relation.definition.get_or_insert_default() += fields.text(Field::Text);
                self.text_bytes = fields.text(Field::TextBytes).parse().ok();
            }
            Some(Detail::External) => relation.is_foreign = true,
            Some(detail @ (Detail::Formula | Detail::Invisible)) => {
                mark_column(&mut relation.columns, detail, fields)
            }
            Some(Detail::Ancestor) => relation.ties.ancestors.push(fields.target()),
            Some(Detail::Referrer) => add_foreign_key_column(&mut relation.ties.referrers, fields),
            Some(Detail::Ties) => add_ties(&mut relation.ties, fields),
            Some(Detail::FreeOfTriggers) => relation.ties.is_free_of_triggers = true,
            Some(Detail::Parameter) | None => {}
        }
        ControlFlow::Continue(())
    }

    /// Visits the last relation, once the rows have ended.
    pub fn finish(self, visit: Visit<'_, Relation>) {
        if let Some(last) = self.current {
            _ = visit(complete(last, self.text_bytes));
        }
    }
}

/// Judges a view's text, now that all its pieces have come. If its size is given, it is kept whole or not at all.
fn complete(mut relation: Relation, text_bytes: Option<usize>) -> Relation {
    let is_whole = |text: &String| {
        text_bytes.is_none_or(|bytes| {
            text.len() <= MAX_DEFINITION_BYTES && bytes == 2 * text.encode_utf16().count()
        })
    };
    relation.definition = relation.definition.filter(is_whole).and_then(to_definition);
    relation
}

fn mark_column(columns: &mut [Column], detail: Detail, fields: Fields<'_>) {
    let name = fields.text(Field::KeyColumn);
    if let Some(column) = columns.iter_mut().find(|column| column.name == name) {
        match detail {
            Detail::Formula => column.formula = Some(fields.text(Field::Text).into()),
            _ => column.is_invisible = true,
        }
    }
}

fn add_ties(ties: &mut Ties, fields: Fields<'_>) {
    // Which rules a history table follows is unknown if the account cannot see its table.
    let is_orphan = fields.flag(Field::IsHistory) && ties.ancestors.is_empty();
    ties.is_system = !fields.flag(Field::IsUsers) || is_orphan;
    ties.database = fields.optional(Field::Database);
    ties.version = fields
        .optional(Field::Version)
        .map(|text| hash_version(&text));
}

/// Holds the procedure or function whose rows are being read. Parameters lose their `@`.
#[derive(Default)]
pub struct Routines(Option<Routine>);

impl Routines {
    /// Visits the previous routine if `row` starts another.
    pub fn push(&mut self, row: &[Option<String>], visit: Visit<'_, Routine>) -> ControlFlow<()> {
        let ObjectRow {
            mut name,
            object_type,
            detail,
            fields,
        } = ObjectRow::read(row);
        // A scalar function can be called only with its schema.
        name.visible &= !SCALAR_FUNCTIONS.contains(&object_type);
        if let Some(finished) = self.0.take_if(|routine| routine.name != name) {
            visit(finished)?;
        }
        let routine = self.0.get_or_insert_with(|| Routine {
            name,
            is_function: !PROCEDURES.contains(&object_type),
            returns: TABLE_FUNCTIONS
                .contains(&object_type)
                .then(|| "table".into()),
            ..Routine::default()
        });
        match detail {
            Some(Detail::Comment) => routine.comment = fields.optional(Field::ObjectComment),
            Some(Detail::Parameter) => add_parameter(routine, fields),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Visits the last routine, once the rows have ended.
    pub fn finish(self, visit: Visit<'_, Routine>) {
        let _ = self.0.map(visit);
    }
}

/// Gives the first columns of a row, for the caller to name. One that is NULL or missing is empty.
pub fn first_columns<const N: usize>(row: &[Option<String>]) -> [&str; N] {
    std::array::from_fn(|at| text_at(row, at).unwrap_or_default())
}

fn text_at(row: &[Option<String>], at: usize) -> Option<&str> {
    row.get(at)?.as_deref()
}

/// One row about an object.
struct ObjectRow<'a> {
    name: Name,
    object_type: &'a str,
    /// `None` if the object has no details, or the scan asked for none.
    detail: Option<Detail>,
    fields: Fields<'a>,
}

impl<'a> ObjectRow<'a> {
    fn read(row: &'a [Option<String>]) -> Self {
        let head @ [schema, name, is_visible, object_type, detail] = first_columns(row);
        Self {
            name: Name {
                schema: (!schema.is_empty()).then(|| schema.into()),
                name: name.into(),
                visible: is_visible == "1",
            },
            object_type: object_type.trim_end(),
            detail: Detail::from_number(detail),
            fields: Fields(row.get(head.len()..).unwrap_or_default()),
        }
    }
}

/// The columns of a row that carry the fields of its detail.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a [Option<String>]);

impl<'a> Fields<'a> {
    fn optional(self, field: Field) -> Option<String> {
        text_at(self.0, field.slot()).map(Into::into)
    }

    fn text(self, field: Field) -> &'a str {
        text_at(self.0, field.slot()).unwrap_or_default()
    }

    fn number(self, field: Field) -> i64 {
        self.text(field).parse().unwrap_or_default()
    }

    fn flag(self, field: Field) -> bool {
        self.number(field) == 1
    }

    /// The other table of a foreign key or a lineage.
    fn target(self) -> Name {
        Name {
            schema: self.optional(Field::TargetSchema),
            name: self.text(Field::TargetTable).into(),
            visible: self.flag(Field::TargetIsVisible),
        }
    }

    /// The type of a column or parameter, as a declaration spells it.
    fn data_type(self) -> String {
        let name = self.text(Field::TypeName);
        let bytes = self.number(Field::TypeBytes);
        let precision = self.number(Field::Precision);
        let scale = self.number(Field::Scale);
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

fn add_key_column(relation: &mut Relation, fields: Fields<'_>) {
    let name = fields.text(Field::Name);
    let column = fields.text(Field::KeyColumn).to_owned();
    match relation.indexes.last_mut() {
        _ if fields.flag(Field::IsPrimary) => {
            relation.primary_key.push(column);
            relation.has_unordered_key = !fields.flag(Field::IsOrdered);
        }
        Some(index) if index.name == name => index.columns.push(column),
        _ => relation.indexes.push(Index {
            name: name.into(),
            columns: vec![column],
            unique: fields.flag(Field::IsUnique),
            is_ordered: fields.flag(Field::IsOrdered),
        }),
    }
}

fn add_foreign_key_column(keys: &mut Vec<ForeignKey>, fields: Fields<'_>) {
    let constraint = fields.optional(Field::Name);
    let target = fields.target();
    // Keys in two schemas may share a name.
    if keys
        .last()
        .is_none_or(|key| key.constraint != constraint || key.target != target)
    {
        keys.push(ForeignKey {
            constraint,
            target,
            ..ForeignKey::default()
        });
    }
    if let Some(key) = keys.last_mut() {
        key.columns.push(fields.text(Field::KeyColumn).into());
        key.target_columns
            .push(fields.text(Field::TargetColumn).into());
    }
}

/// A scalar function's result is a parameter without a name.
fn add_parameter(routine: &mut Routine, fields: Fields<'_>) {
    let name = fields.text(Field::Name);
    let mut data_type = fields.data_type();
    if name.is_empty() {
        routine.returns = Some(data_type);
        return;
    }
    if fields.flag(Field::IsReadOnly) {
        data_type += " READONLY";
    }
    // An OUTPUT parameter takes a value too.
    let mode = if fields.flag(Field::IsOutput) {
        Mode::InOut
    } else {
        Mode::In
    };
    routine.parameters.push(Parameter {
        name: name.strip_prefix('@').unwrap_or(name).into(),
        data_type,
        mode,
        // The catalog does not record T-SQL defaults.
        has_default: false,
    });
}
