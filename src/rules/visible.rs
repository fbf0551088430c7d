//! A table that the rules let a caller see, in the terms that a statement is rewritten in.

use std::rc::Rc;

use super::graph::{Graph, is_same_database};
use super::restriction::Restriction;
use super::{Rewrite, Rules, to_name};
use crate::catalog::Class;
use crate::query::{ClearedTable, Dialect, Path, References, TokenKind, VisiblePart, to_key};
use crate::source::schema::{Column, ForeignKey, Name, Relation, RelationKind};

/// What one caller may see of one table or view.
#[derive(Default)]
pub struct VisibleTable {
    pub name: Name,
    /// The quoted name with its schema, which can stand for nothing else.
    pub path: String,
    pub columns: Vec<VisibleColumn>,
    /// Whether a derived table takes its place.
    pub is_narrowed: bool,
    /// All of its row filters, as one condition.
    pub filter: Option<String>,
    /// Whether the filter reads a table. An engine may then apply it as late as a join.
    pub filter_has_query: bool,
    pub filter_has_hidden_column: bool,
    /// Whether the engine works out anything on a hidden row that could fail or warn. Only for MySQL and Firebird.
    pub may_quote_hidden_rows: bool,
    /// The positions in `columns` of its primary key, if all of that is visible.
    pub key: Vec<usize>,
    /// Whether an index could put its rows in the order of a hidden column.
    pub has_hidden_order: bool,
    /// Whether SQLite's `rowid` tells nothing that is hidden.
    pub has_rowid: bool,
    /// The table itself first, and then all that it reads.
    pub cleared: Vec<ClearedTable>,
    /// Why it takes no writes, in words for a caller, if it takes none.
    pub write_problem: Option<&'static str>,
    pub foreign_keys: Vec<ForeignKey>,
    pub referrers: Vec<ForeignKey>,
    /// Whether its driver notices when it changes, so that it may be remembered.
    pub is_lasting: bool,
    database: Option<String>,
}

/// One column that a caller may see.
#[derive(PartialEq)]
pub struct VisibleColumn {
    pub name: String,
    pub quoted: String,
    /// The name after [`to_key`].
    pub key: String,
    pub data_type: String,
    pub class: Class,
    pub is_computed: bool,
    /// Whether `SELECT *` leaves it out.
    pub is_invisible: bool,
}

impl VisibleColumn {
    fn new(column: &Column, relation: &Relation, dialect: Dialect) -> Self {
        Self {
            name: column.name.clone(),
            quoted: dialect.quote_always(&column.name),
            key: to_key(&column.name),
            data_type: column.data_type.clone(),
            class: Class::of(&column.data_type),
            is_computed: column.formula.is_some() || relation.kind == RelationKind::View,
            is_invisible: column.is_invisible,
        }
    }
}

impl VisibleTable {
    /// `relation` is the one at `position` in the graph, and has been judged visible.
    pub fn new(graph: &Graph, position: usize, relation: Relation, dialect: Dialect) -> Self {
        let restrictions = &graph.nodes[position].restrictions;
        let is_hidden = |column: &str| restrictions.iter().any(|it| it.hides(column));
        let mut columns = Vec::new();
        for column in &relation.columns {
            if is_hidden(&column.name) {
                continue;
            }
            columns.push(VisibleColumn::new(column, &relation, dialect));
        }
        let filter = join_filters(restrictions);
        let hides_something = filter.is_some() || columns.len() < relation.columns.len();
        // A derived table would cost a full-text table its searches, so a wide pattern alone does not bring one.
        let may_hide = restrictions.iter().any(|it| it.may_hide_columns) && !relation.is_foreign;

        let find = |name: &String| columns.iter().position(|it| it.name == *name);
        let key: Option<Vec<_>> = relation.primary_key.iter().map(find).collect();
        let cleared = graph.list_cleared(position);
        // A view gives its rows in the order in which it reads its tables.
        let is_read = |name: &Name| {
            let mut tables = cleared.iter();
            tables.any(|it| it.name == name.name && it.schema == name.schema)
        };
        let mut nodes = graph.nodes.iter();
        let has_hidden_order = nodes.any(|node| node.has_hidden_order && is_read(&node.name));
        let is_table = relation.kind == RelationKind::Table && !relation.is_foreign;
        let write_problem = match relation.ties.is_free_of_triggers {
            _ if hides_something => Some("the access rules show only a part of it"),
            _ if !is_table => Some("the access rules let only tables be changed"),
            false => Some("it may have a trigger, whose work the access rules cannot follow"),
            true => None,
        };
        // Unless it is a column, a rowid counts the hidden rows too.
        let is_rowid = |key: &[usize]| matches!(key, &[at] if columns[at].data_type.eq_ignore_ascii_case("integer"));
        let shows_rowid = key
            .as_ref()
            .is_some_and(|key| filter.is_none() || is_rowid(key));
        // MySQL works out a computed column before it filters.
        let computes_early = dialect == Dialect::MySql && columns.iter().any(|it| it.is_computed);
        let may_quote_hidden_rows = matches!(dialect, Dialect::MySql | Dialect::Firebird)
            && filter.as_ref().is_some_and(|filter| {
                !is_table
                    || computes_early
                    || !is_plain_filter(&graph.rules, dialect, &relation, filter)
            });
        let schema = relation.name.schema.iter();
        let parts = schema.chain([&relation.name.name]);
        let parts: Vec<_> = parts.map(|part| dialect.quote_always(part)).collect();
        Self {
            path: parts.join("."),
            is_narrowed: hides_something || may_hide || has_hidden_order,
            has_hidden_order,
            has_rowid: dialect == Dialect::Sqlite && is_table && shows_rowid,
            key: key
                .filter(|_| !relation.has_unordered_key)
                .unwrap_or_default(),
            is_lasting: cleared.iter().all(|it| it.version.is_some()),
            columns,
            filter,
            filter_has_query: false,
            filter_has_hidden_column: false,
            may_quote_hidden_rows,
            cleared,
            write_problem,
            name: relation.name,
            foreign_keys: relation.foreign_keys,
            referrers: relation.ties.referrers,
            database: relation.ties.database,
        }
    }

    /// Whether it is in the database that a name gives, if that gives one.
    pub fn is_in_database_of(&self, path: &Path) -> bool {
        is_same_database(path.database().as_deref(), self.database.as_deref())
    }

    /// A query that shows whether the filter works by itself. Within another query, a name that the table lacks
    /// would stand for a column of the caller's.
    pub fn write_filter_trial(&self) -> Option<String> {
        let filter = self.filter.as_ref()?;
        let path = &self.path;
        Some(format!("SELECT 1 FROM {path} WHERE 1 = 0 AND {filter}"))
    }

    /// Clears the columns that the filter uses, and gives the names of the other tables that it reads.
    ///
    /// It gives `None` for a filter that a caller could have a part in, or that ends its own parenthesis.
    pub fn admit_filter(&mut self, dialect: Dialect) -> Option<Vec<Name>> {
        let Some(filter) = &self.filter else {
            return Some(Vec::new());
        };
        let sql = format!("SELECT {filter}");
        let found = References::find_in_view(dialect, &sql).ok()?;
        let tokens = &found.tokens;
        let is_input = |at| {
            let kind = tokens.get(at).kind;
            let inputs = [
                TokenKind::Parameter,
                TokenKind::Positional,
                TokenKind::Variable,
            ];
            inputs.contains(&kind)
        };
        let mut outermost = tokens.outermost(1..tokens.count());
        if (0..tokens.count()).any(is_input)
            || !outermost.all(|at| tokens.get(at).is_any(&["(", "and"]))
        {
            return None;
        }
        let is_used = |key: String| found.names.iter().any(|name| name.key == key);
        let hidden = &mut self.cleared[0].hidden_columns;
        let count = hidden.len();
        hidden.retain(|column| !is_used(to_key(column)));
        self.filter_has_hidden_column = hidden.len() < count;
        self.filter_has_query = found.selects.len() > 1;
        let paths = found.catalog_tables().map(|table| &table.path);
        Some(paths.map(|it| to_name(it.qualifier(), it.last())).collect())
    }

    /// Clears a table that the filter reads.
    pub fn add_filter_table(&mut self, name: Name) {
        self.cleared.push(ClearedTable {
            schema: name.schema,
            name: name.name,
            is_vouched_for: true,
            ..ClearedTable::default()
        });
    }

    /// Whether a filter that worked for `earlier` needs no new trial.
    pub fn has_same_shape(&self, earlier: &Self) -> bool {
        self.columns == earlier.columns && self.cleared == earlier.cleared
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let keys = self.foreign_keys.len() + self.referrers.len();
        400 + 200 * self.columns.len() + 150 * self.cleared.len() + 300 * keys
    }
}

/// Whether a filter has only the comparisons that a caller too may make of hidden rows.
fn is_plain_filter(rules: &Rules, dialect: Dialect, relation: &Relation, filter: &str) -> bool {
    let columns = relation.columns.iter();
    let whole = VisibleTable {
        columns: columns
            .map(|it| VisibleColumn::new(it, relation, dialect))
            .collect(),
        ..VisibleTable::default()
    };
    let tables = [Some(Rc::new(whole))];
    let name = dialect.quote_always(&relation.name.name);
    let sql = format!("SELECT 1 FROM {name} WHERE {filter}");
    References::find(dialect, &sql, false)
        .is_ok_and(|found| Rewrite::new(rules, &found, &[], &tables).is_bare())
}

impl Graph {
    /// A node and all that it reads, each once.
    fn list_cleared(&self, position: usize) -> Vec<ClearedTable> {
        let mut reached = vec![(position, false)];
        let mut cleared = Vec::new();
        while let Some(&(position, is_below_vouched)) = reached.get(cleared.len()) {
            let node = &self.nodes[position];
            let restrictions = node.restrictions.iter();
            // To name a table exactly is only to allow it.
            let vouches = restrictions.clone().any(|it| it.vouches.any()) && node.is_derived;
            let hidden = restrictions.clone().flat_map(|it| &it.hidden_columns);
            let hidden = hidden.filter(|_| !is_below_vouched);
            let hidden_columns: Vec<_> = hidden.map(|(name, _)| name.clone()).collect();
            cleared.push(ClearedTable {
                schema: node.name.schema.clone(),
                name: node.name.name.clone(),
                version: node.version,
                visible: (!is_below_vouched).then(|| VisiblePart {
                    hidden_columns: hidden_columns.clone(),
                    filter: join_filters(&node.restrictions),
                }),
                hidden_columns,
                is_filtered: restrictions.clone().any(|it| !it.filters.is_empty()),
                is_vouched_for: vouches || is_below_vouched,
            });
            for target in node.reads.iter().filter_map(|it| self.find_target(it)) {
                let next = (target, vouches || is_below_vouched);
                if !reached.contains(&next) {
                    reached.push(next);
                }
            }
        }
        cleared
    }
}

fn join_filters(restrictions: &[Restriction]) -> Option<String> {
    let filters = restrictions.iter().flat_map(|it| &it.filters);
    // The line break ends a comment that the owner may have put last.
    let filters: Vec<_> = filters.map(|filter| format!("({filter}\n)")).collect();
    (!filters.is_empty()).then(|| filters.join(" AND "))
}
