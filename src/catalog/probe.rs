//! The statement that reads a few rows of one table, in each engine's language.

use super::class::Class;
use super::sample::Stored;
use super::style::Style;
use crate::error::{Error, Result};
use crate::query::{Dialect, Language, Params, split_decimal};
use crate::rows;
use crate::source::schema::{Column, Relation};

/// A long text is cut at the server to this many characters, which is past all that masking reads of it.
const FETCHED_CHARS: usize = 1400;
/// SQLite loads all of a value to cut it, so an ellipsis stands for one that is larger than this.
const SQLITE_LOADED_BYTES: usize = 250_000;
const ROWID: &str = "_rowid_";

/// One bounded read of a table.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub relation: &'a Relation,
    pub columns: &'a [&'a Column],
    /// Columns that an index keeps in this order.
    pub order: &'a [String],
    pub is_backwards: bool,
    /// If there are any, only rows whose first column has one of these values.
    pub among: &'a [Stored<'a>],
    /// Without `among`, only rows whose first column is not null.
    pub skips_nulls: bool,
    pub rows: usize,
}

impl<'a> Probe<'a> {
    /// Reads whichever rows the engine comes to first.
    pub fn new(relation: &'a Relation, columns: &'a [&'a Column], rows: usize) -> Self {
        Self {
            relation,
            columns,
            order: &[],
            is_backwards: false,
            among: &[],
            skips_nulls: false,
            rows,
        }
    }

    /// Whether no two rows can be equal in its order.
    pub fn has_unique_order(&self) -> bool {
        !self.order.is_empty() && (self.order == self.relation.primary_key || self.order == [ROWID])
    }

    /// Writes the statement, and the values that it binds.
    pub fn write(&self, style: &Style) -> Result<(String, Params)> {
        let among: Vec<_> = self.among.iter().map(|value| value.0).collect();
        let among = format!("[{}]", among.join(","));
        let dialect = match style.language {
            Language::Sql(dialect) => dialect,
            #[cfg(feature = "mongodb")]
            Language::Mongo => return Ok((self.write_pipeline(&among), Params::default())),
            _ => return Err(Error::invalid("this source has no rows to sample")),
        };
        let select = |column: &&Column| select_column(dialect, column, style);
        let columns: Vec<_> = self.columns.iter().map(select).collect();
        let table = style.spell(&self.relation.name);
        let mut rest = format!("{} FROM {table}", columns.join(", "));
        let mut params = Params::default();
        if let (Some(first), [_, ..]) = (self.columns.first(), self.among) {
            rest += &format!(" WHERE {} IN (:among)", style.quote(&first.name));
            let list = serde_json::from_str(&among).map_err(|it| Error::invalid(it.to_string()))?;
            params = Params::from_members(vec![("among".into(), list)])?;
        } else if let Some(first) = self.columns.first().filter(|_| self.skips_nulls) {
            rest += &format!(" WHERE {} IS NOT NULL", style.quote(&first.name));
        }
        let direction = if self.is_backwards { " DESC" } else { "" };
        for (position, column) in self.order.iter().enumerate() {
            // With its table, the name means the indexed column and not the cut text that is selected under it.
            let lead = if position == 0 { " ORDER BY" } else { "," };
            rest += &format!("{lead} {table}.{}{direction}", style.quote(column));
        }
        let rows = self.rows;
        let sql = match dialect {
            Dialect::TSql => format!("SELECT TOP {rows} {rest}"),
            Dialect::Firebird => format!("SELECT FIRST {rows} {rest}"),
            Dialect::Oracle => {
                format!("SELECT * FROM (SELECT {rest}) sampled WHERE ROWNUM <= {rows}")
            }
            _ => format!("SELECT {rest} LIMIT {rows}"),
        };
        Ok((sql, params))
    }

    /// Each document that this gives has one member, the array of the columns' values.
    #[cfg(feature = "mongodb")]
    fn write_pipeline(&self, among: &str) -> String {
        let mut stages = String::new();
        if let (Some(first), [_, ..]) = (self.columns.first(), self.among) {
            let field = rows::quote(&first.name);
            stages += &format!(r#"{{"$match":{{{field}:{{"$in":{among}}}}}}},"#);
        } else if let Some(first) = self.columns.first().filter(|_| self.skips_nulls) {
            let field = rows::quote(&first.name);
            stages += &format!(r#"{{"$match":{{{field}:{{"$ne":null}}}}}},"#);
        }
        if let Some(field) = self.order.first() {
            let direction = if self.is_backwards { -1 } else { 1 };
            stages += &format!(r#"{{"$sort":{{{}:{direction}}}}},"#, rows::quote(field));
        }
        let select = |column: &&Column| {
            let field = rows::quote(&format!("${}", column.name));
            let is_text = format!(r#"{{"$eq":[{{"$type":{field}}},"string"]}}"#);
            format!(
                r#"{{"$cond":[{is_text},{{"$substrCP":[{field},0,{FETCHED_CHARS}]}},{field}]}}"#
            )
        };
        let values: Vec<_> = self.columns.iter().map(select).collect();
        format!(
            r#"{{"collection":{},"pipeline":[{stages}{{"$limit":{}}},{{"$project":{{"_id":0,"row":[{}]}}}}]}}"#,
            rows::quote(&self.relation.name.name),
            self.rows,
            values.join(",")
        )
    }
}

/// The columns by which the engine reaches both ends of a table without a sort. The first is likeliest to end in the
/// newest rows. Only an index's first column is taken, since its others may run the opposite way.
pub fn list_orders(relation: &Relation, language: Language) -> Vec<String> {
    let is = |dialect| language == Language::Sql(dialect);
    // Only PostgreSQL is sure to merge the indexes of partitions.
    if !relation.is_stored() || (relation.partitions > 0 && !is(Dialect::Postgres)) {
        return Vec::new();
    }
    let find = |key: &[String]| {
        let mut columns = relation.columns.iter();
        let column = columns.find(|it| Some(&it.name) == key.first())?;
        Some((column, Class::of(&column.data_type)))
    };
    // Firebird walks a key in one direction only. A text key may be a prefix on MySQL, and on Oracle the session
    // may sort text in another way than the index does.
    let key = find(&relation.primary_key).filter(|(_, class)| {
        let is_doubtful_text = class.is_text() && (is(Dialect::MySql) || is(Dialect::Oracle));
        !relation.has_unordered_key && !is(Dialect::Firebird) && !is_doubtful_text
    });
    let ordered = relation.indexes.iter().filter(|index| index.is_ordered);
    // An Oracle index has no entry for a null.
    let indexed = ordered
        .filter_map(|index| find(&index.columns))
        .filter(|(column, class)| !is(Dialect::Oracle) || !(column.nullable || class.is_text()));
    let rank = |class| match class {
        Class::Time => 0,
        Class::Integer | Class::Decimal => 1,
        _ => 2,
    };
    let best_index = indexed.min_by_key(|&(_, class)| rank(class));
    // A key that is a name or a UUID says nothing of which rows are new.
    let best = match (key, best_index) {
        (Some((_, class)), Some((_, Class::Time))) if rank(class) == 2 => best_index,
        _ => key.or(best_index),
    };
    let hides_rowid = |column: &Column| column.name.eq_ignore_ascii_case(ROWID);
    let rowid = (is(Dialect::Sqlite) && !relation.columns.iter().any(hides_rowid)).then_some(ROWID);
    let names = [rowid, best.map(|(column, _)| column.name.as_str())];
    names.into_iter().flatten().map(String::from).collect()
}

/// Whether an index gives the rows in the order of this column, nulls aside.
pub fn has_order(relation: &Relation, column: &Column, language: Language) -> bool {
    let alone = Relation {
        columns: vec![Column {
            nullable: false,
            ..column.clone()
        }],
        ..relation.clone()
    };
    list_orders(&alone, language).contains(&column.name)
}

/// Writes a value as JSON of the column's own type, or gives `None` if the column cannot hold it.
/// For a value of another type the server would convert, and so read, every row.
pub fn convert_for_column(value: Stored<'_>, column: &Column) -> Option<String> {
    let digits = value.as_key();
    let integer = digits.parse::<i64>().ok().map(|number| number.to_string());
    match Class::of(&column.data_type) {
        _ if value.is_null() || value.0.starts_with(['[', '{']) => None,
        Class::Integer => integer,
        Class::Decimal | Class::Float => integer.or_else(|| {
            split_decimal(&digits)?;
            serde_json::from_str::<f64>(&digits).ok().map(|_| digits)
        }),
        Class::Text | Class::LongText => Some(rows::quote(&value.text())),
        _ => Some(value.0.into()),
    }
}

/// Keeps a server from sending all of a long text.
fn select_column(dialect: Dialect, column: &Column, style: &Style) -> String {
    let name = style.quote(&column.name);
    let start = match (Class::of(&column.data_type), dialect) {
        (Class::LongText | Class::Other, Dialect::Sqlite) => format!(
            "CASE WHEN octet_length({name}) > {SQLITE_LOADED_BYTES} THEN '…' \
             WHEN octet_length({name}) > {FETCHED_CHARS} THEN substr({name}, 1, {FETCHED_CHARS}) ELSE {name} END"
        ),
        (Class::LongText, Dialect::TSql) => format!("SUBSTRING({name}, 1, {FETCHED_CHARS})"),
        // Without the cast each value would be a BLOB, and cost round trips of its own.
        (Class::LongText, Dialect::Firebird) => format!(
            "CAST(SUBSTRING({name} FROM 1 FOR {FETCHED_CHARS}) AS VARCHAR({FETCHED_CHARS}))"
        ),
        (Class::LongText, _) => format!("substr({name}, 1, {FETCHED_CHARS})"),
        _ => return name,
    };
    format!("{start} AS {name}")
}

#[cfg(test)]
mod tests {
    use super::Dialect::{Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
    use super::*;
    use crate::source::schema::Index;

    fn column(name: &str, data_type: &str) -> Column {
        Column {
            name: name.into(),
            data_type: data_type.into(),
            nullable: name == "at",
            ..Column::default()
        }
    }

    #[test]
    fn no_order_is_chosen_that_would_sort_a_table() {
        let index = |column: &str, is_ordered| Index {
            columns: vec![column.into()],
            is_ordered,
            ..Index::default()
        };
        let keyed = |key: &str| Relation {
            columns: vec![
                column("id", "int"),
                column("code", "char(3)"),
                column("at", "date"),
            ],
            primary_key: vec![key.into(), "at".into()],
            ..Relation::default()
        };
        let indexed = |key| Relation {
            indexes: vec![index("id", false), index("code", true), index("at", true)],
            ..keyed(key)
        };
        let partitioned = Relation {
            partitions: 2,
            ..indexed("id")
        };
        let hashed = Relation {
            has_unordered_key: true,
            ..keyed("id")
        };
        for (relation, dialect, expected) in [
            (keyed("id"), Sqlite, "_rowid_ id"),
            (keyed("id"), Firebird, ""),
            (keyed("code"), MySql, ""),
            (keyed("code"), TSql, "code"),
            (indexed("id"), TSql, "id"),
            (indexed("code"), TSql, "at"),
            (indexed("code"), Oracle, ""),
            (partitioned.clone(), TSql, ""),
            (partitioned, Postgres, "id"),
            (hashed, TSql, ""),
        ] {
            let orders = list_orders(&relation, Language::Sql(dialect));
            assert_eq!(orders.join(" "), expected, "{dialect:?}");
        }
    }

    #[test]
    fn a_value_is_looked_up_only_in_its_columns_type() {
        for (value, data_type, expected) in [
            ("7", "varchar(9)", Some(r#""7""#)),
            (r#""007""#, "int", Some("7")),
            (r#""7.00""#, "bigint", Some("7")),
            ("7.5", "int", None),
            (r#""7.50""#, "numeric(9,2)", Some("7.50")),
            (r#""7 OR 1""#, "numeric", None),
            (r#"{"$ne":1}"#, "long", None),
        ] {
            let converted = convert_for_column(Stored(value), &column("a", data_type));
            assert_eq!(converted.as_deref(), expected, "{value} {data_type}");
        }
    }
}
