//! The types of the columns that a statement may name, as far as they decide how a value must be sent.

use std::collections::{HashMap, HashSet};

use super::names::{self, Names, lower_name};
use super::operands::Operand;
use super::session::Session;
use crate::error::Result;
use crate::query::{Defined, Dialect, Token};

/// The most columns that are held. With more, none is known.
const MAX_COLUMNS: usize = 20_000;

/// The column types that need a value sent in the same form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Binary,
    Float,
    /// Numbers with more digits than a double has.
    Exact,
    Date,
    Json,
    Latin1,
    Other,
}

/// The columns of every table that a statement may name. All names are in lower case.
#[derive(Default)]
pub struct Columns {
    by_name: HashMap<String, Vec<Column>>,
    /// The tables that each word follows, which makes it their alias if it qualifies a column.
    aliases: HashMap<String, HashSet<String>>,
    defined: Defined,
}

/// One table's column of some name.
struct Column {
    table: String,
    /// Its place in an INSERT that lists no columns.
    index: Option<usize>,
    class: Class,
}

impl Class {
    /// `data_type` may have a length and attributes.
    pub fn from_type(data_type: &str, character_set: Option<&str>) -> Self {
        match data_type.split(['(', ' ']).next().unwrap_or_default() {
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" => {
                Self::Binary
            }
            "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring"
            | "multipolygon" | "geometrycollection" | "geomcollection" => Self::Binary,
            "float" => Self::Float,
            "decimal" | "bigint" | "bit" => Self::Exact,
            "date" | "datetime" | "timestamp" => Self::Date,
            "json" => Self::Json,
            _ if character_set == Some("latin1") => Self::Latin1,
            _ => Self::Other,
        }
    }
}

impl Columns {
    pub async fn look_up(session: &mut Session, sql: &str) -> Result<Self> {
        let query = format!(
            "SELECT TABLE_NAME, COLUMN_NAME, DATA_TYPE, CHARACTER_SET_NAME, EXTRA, TABLE_SCHEMA \
             FROM information_schema.COLUMNS WHERE {} ORDER BY TABLE_SCHEMA, TABLE_NAME, ORDINAL_POSITION LIMIT {MAX_COLUMNS}",
            Names::parse(names::tokens(sql))?.filter("TABLE_SCHEMA", "TABLE_NAME"),
        );
        let mut columns = Self::default();
        let mut widths = HashMap::<String, usize>::new();
        let mut count = 0;
        let screen = session.screen.clone();
        let mut add = |row: [Option<String>; 6]| {
            count += 1;
            let row = row.map(Option::unwrap_or_default);
            let [table, name, .., schema] = &row;
            if screen
                .as_ref()
                .is_some_and(|it| !it.has_column(schema, table, name))
            {
                return;
            }
            let [table, name, data_type, character_set, extra, _] = row.map(|it| it.to_lowercase());
            let width = widths.entry(table.clone()).or_default();
            let index = (!extra.contains("invisible")).then_some(*width);
            *width += usize::from(index.is_some());
            let class = Class::from_type(&data_type, Some(&character_set));
            columns.by_name.entry(name).or_default().push(Column {
                table,
                index,
                class,
            });
        };
        session.for_each_row(&query, &mut add).await?;
        if count == MAX_COLUMNS {
            return Ok(Self::default());
        }
        columns.defined = Defined::of(Dialect::MySql, sql);
        let words = names::tokens(sql)
            .filter(|token| !token.is("as"))
            .map(lower_name);
        for pair in words.clone().zip(words.skip(1)) {
            if let (Some(table), Some(alias)) = pair
                && (widths.contains_key(&table) || columns.defined.has_table(&table))
            {
                columns.aliases.entry(alias).or_default().insert(table);
            }
        }
        Ok(columns)
    }

    /// The class of an operand. `None` unless all the columns that it could be agree.
    pub fn class_of(&self, operand: Operand<'_>) -> Option<Class> {
        let candidates: Vec<_> = match operand {
            Operand::Column { qualifier, name } => self.find_by_name(qualifier, name)?,
            Operand::Position { table, index } => {
                let table = lower_name(table)?;
                self.all()
                    .filter(|column| column.index == Some(index) && column.table == table)
                    .collect()
            }
        };
        let class = candidates.first()?.class;
        candidates
            .iter()
            .all(|column| column.class == class)
            .then_some(class)
    }

    pub fn has_latin1(&self) -> bool {
        self.all().any(|column| column.class == Class::Latin1)
    }

    /// Whether `sql` holds the name of a column of this class.
    pub fn names_one_of(&self, class: Class, sql: &str) -> bool {
        let named = names::tokens(sql).filter_map(|token| self.by_name.get(&lower_name(token)?));
        named.flatten().any(|column| column.class == class)
    }

    /// The stored columns that a name could be. `None` if it could be one that the statement defines.
    fn find_by_name(&self, qualifier: Option<Token<'_>>, token: Token<'_>) -> Option<Vec<&Column>> {
        let name = lower_name(token)?;
        let all = self.by_name.get(&name)?;
        let qualifier = qualifier.and_then(lower_name).unwrap_or_default();
        let aliased = self.aliases.get(&qualifier).into_iter().flatten();
        let tables: HashSet<_> = aliased.chain([&qualifier]).collect();
        let qualified: Vec<_> = all
            .iter()
            .filter(|column| tables.contains(&column.table))
            .collect();
        if !qualified.is_empty() && !tables.iter().any(|table| self.defined.has_table(table)) {
            return Some(qualified);
        }
        (!self.defined.has_column(&name, token.start)).then(|| all.iter().collect())
    }

    fn all(&self) -> impl Iterator<Item = &Column> {
        self.by_name.values().flatten()
    }
}
