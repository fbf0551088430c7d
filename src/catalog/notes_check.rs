//! Holds the owner's notes against a schema.

use super::map::{MappedTable, SchemaMap};
use super::named::Named;
use super::nearest::Nearest;
use super::notes::FoldedName;
use super::words::hide_numbers;
use crate::config::notes::{ColumnPattern, Notes};
use crate::pattern::{Caseless, fold};
use crate::query::{Dialect, Language, Lexer, Token, TokenKind};

/// How the tables start that an engine has for itself, with their schemas.
const BUILT_IN_TABLES: &str = "sqlite_ pg_ sys information_schema. mysql. performance_schema. rdb$ mon$ \
    dual all_ user_ dba_ v$";
/// Words that stand where a column could, and that some dialect does not reserve.
const NO_COLUMNS: &str = "year quarter month week day hour minute second epoch dow doy yy yyyy qq mm wk dd \
    dw hh mi ss weekday date datetime int varchar nvarchar max nolock rowid rownum level sysdate systimestamp \
    current_date current_time current_timestamp true false";
/// A column follows one of these, or an operator. An alias does not.
const BEFORE_COLUMN: &[&str] = &[
    "select", "distinct", "where", "and", "or", "not", "by", "on", "having", "when", "then", "else",
];

/// The notes of one source, and its schema.
pub struct NotesCheck<'a> {
    map: &'a SchemaMap,
    /// Those of the tables, from their first use on.
    names: Vec<FoldedName>,
    /// Each problem, after the number of its line.
    problems: Vec<(usize, String)>,
}

impl<'a> NotesCheck<'a> {
    /// Finds each name in the notes that the schema lacks, and gives its line.
    pub fn run(notes: &Notes, map: &'a SchemaMap, language: Language) -> Vec<(usize, String)> {
        let mut check = Self {
            map,
            names: Vec::new(),
            problems: Vec::new(),
        };
        for table in &notes.tables {
            check.find_tables(table.line, "", &table.name);
        }
        for column in &notes.columns {
            check.check_column(column.line, "", &column.name);
            if let Some(target) = &column.references {
                check.check_column(column.line, "references: ", target);
            }
        }
        for example in &notes.examples {
            check.check_example(example.line, language, &example.query);
        }
        check.problems
    }

    /// Whether the schema has every table and column that a query seems to name.
    pub fn finds_all_names(map: &'a SchemaMap, language: Language, query: &str) -> bool {
        let mut check = Self {
            map,
            names: Vec::new(),
            problems: Vec::new(),
        };
        check.check_example(0, language, query);
        check.problems.is_empty()
    }

    /// Gives the tables that a pattern fits, and reports it if there are none.
    fn find_tables(&mut self, line: usize, lead: &str, pattern: &Caseless) -> Vec<MappedTable<'a>> {
        if self.names.is_empty() {
            self.names = self
                .map
                .tables()
                .map(|it| FoldedName::new(&it.name()))
                .collect();
        }
        let tables = self.map.tables();
        let tables: Vec<_> = tables
            .filter(|it| self.names[it.position].fits(pattern))
            .collect();
        if tables.is_empty() {
            let written = &pattern.written;
            let mut nearest = Nearest::new(written.rsplit('.').next().unwrap_or_default());
            let has_star = written.contains('*');
            for table in self.map.tables() {
                if !has_star {
                    nearest.offer(table.bare_name(), || qualify(table, pattern.has_dot()));
                } else if table.first_of_family() == table.position {
                    let name = hide_numbers(table.bare_name());
                    nearest.offer(&name, || name.clone());
                }
            }
            self.report(line, format!("{lead}no table fits {written}"), &nearest);
        }
        tables
    }

    fn check_column(&mut self, line: usize, lead: &str, pattern: &ColumnPattern) {
        let tables = self.find_tables(line, lead, &pattern.table);
        self.check_column_of(line, lead, &pattern.column, &tables);
    }

    fn check_column_of(
        &mut self,
        line: usize,
        lead: &str,
        column: &Caseless,
        tables: &[MappedTable<'_>],
    ) {
        let mut nearest = Nearest::new(&column.written);
        let mut is_offered = vec![false; self.map.text_count()];
        for id in tables.iter().flat_map(|it| it.columns()).map(|it| it.name) {
            let name = self.map.text(id);
            if !std::mem::replace(&mut is_offered[id as usize], true) {
                if column.matches(&fold(name)) {
                    return;
                }
                nearest.offer(name, || name.into());
            }
        }
        if let [first, others @ ..] = tables {
            let place = if others.is_empty() {
                ""
            } else {
                " or the other tables"
            };
            let (table, column) = (first.bare_name(), &column.written);
            self.report(
                line,
                format!("{lead}no column of {table}{place} fits {column}"),
                &nearest,
            );
        }
    }

    fn check_example(&mut self, line: usize, language: Language, query: &str) {
        let lead = "example: ";
        let named = Named::find(language, query);
        let dialect = match language {
            Language::Sql(dialect) => Some(dialect),
            _ => None,
        };
        let mut tables = Vec::new();
        for (schema, name) in &named.tables {
            let is_made = dialect.is_some_and(|it| is_anywhere(it, query, name, makes_table));
            let table = self.map.find(schema.as_deref(), name).filter(|_| !is_made);
            let spelled = fold(
                &schema
                    .iter()
                    .fold(name.clone(), |name, it| format!("{it}.{name}")),
            );
            let is_built_in = BUILT_IN_TABLES.split(' ').any(|it| spelled.starts_with(it));
            if table.is_none() && !is_made && !is_built_in {
                self.find_tables(line, lead, &Caseless::new(name));
            }
            tables.push(table);
        }
        // A collection's fields are known only from a sample.
        let Some(dialect) = dialect else { return };
        for (column, positions) in &named.columns {
            let owners: Option<Vec<_>> = positions.iter().map(|&at| tables[at]).collect();
            let is_keyword = NO_COLUMNS
                .split(' ')
                .any(|it| it.eq_ignore_ascii_case(column));
            // A subquery may name a column of the query around it.
            let has_it = |it: &Option<MappedTable<'_>>| {
                it.is_some_and(|it| it.find_column(column).is_some())
            };
            let is_elsewhere =
                tables.iter().any(has_it) && is_anywhere(dialect, query, column, is_unqualified);
            if !is_keyword && !is_elsewhere && !is_anywhere(dialect, query, column, is_no_operand) {
                self.check_column_of(
                    line,
                    lead,
                    &Caseless::new(column),
                    &owners.unwrap_or_default(),
                );
            }
        }
    }

    fn report(&mut self, line: usize, problem: String, nearest: &Nearest) {
        let problem = format!("{problem}. {}", nearest.advice(""));
        let problem = (line, problem.trim_end().to_owned());
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}

fn qualify(table: MappedTable<'_>, with_schema: bool) -> String {
    match with_schema {
        true => table.name().to_string(),
        false => table.bare_name().into(),
    }
}

/// Whether `name` stands anywhere in a place that `test` picks, by the token before it and the text after it.
fn is_anywhere(
    dialect: Dialect,
    sql: &str,
    name: &str,
    test: fn(Token<'_>, Lexer<'_>) -> bool,
) -> bool {
    let mut lexer = Lexer::new(dialect, sql);
    let mut previous = Token::NONE;
    while let Some(token) = lexer.next_code() {
        let spelling = token.text.trim_matches(['"', '`', '[', ']']);
        if spelling.eq_ignore_ascii_case(name) && test(previous, lexer.clone()) {
            return true;
        }
        previous = token;
    }
    false
}

/// Picks the name of a common table expression or of a function.
fn makes_table(_: Token<'_>, mut rest: Lexer<'_>) -> bool {
    let next = rest.next_code().unwrap_or(Token::NONE);
    next.is("(") || (next.is("as") && rest.peek_code().is_any(&["(", "materialized", "not"]))
}

fn is_unqualified(previous: Token<'_>, _: Lexer<'_>) -> bool {
    !previous.is(".")
}

/// Picks an alias where it is given, and a keyword such as those in `DATE '2026-01-01'` and `PARTITION BY`.
fn is_no_operand(previous: Token<'_>, rest: Lexer<'_>) -> bool {
    let next = rest.peek_code();
    let follows_operator = previous.kind == TokenKind::Symbol && !previous.is_any(&[")", "::"]);
    let is_keyword = next.is("by") || matches!(next.kind, TokenKind::String | TokenKind::Number);
    is_keyword || !(follows_operator || previous.is_any(BEFORE_COLUMN))
}
