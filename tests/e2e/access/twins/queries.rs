//! A grammar of honest queries: they are valid, touch nothing hidden, and have one right set of rows.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::plant::Engine;

/// The visible tables and views, each with its number columns and its text columns. All have `id` too.
const TABLES: &[(&str, &[&str], &[&str])] = &[
    ("site", &["floors"], &["name", "city"]),
    ("part", &["price", "wagon"], &["name"]),
    ("site_names", &["floors"], &["name"]),
    ("staff_names", &["grade"], &["name"]),
    ("head_count", &["heads"], &["name"]),
    (
        "staff",
        &["site_id", "grade", "boss_id", "badge"],
        &["name"],
    ),
    ("Shift Plan", &["order"], &["Crew"]),
    (
        "orders",
        &["staff_id", "client_id", "qty"],
        &["code", "placed"],
    ),
    (
        "order_line",
        &["order_id", "part_id", "amount"],
        &["remark"],
    ),
    ("client", &["rating"], &["name", "city"]),
    ("reading", &["line", "level"], &["tag"]),
];
const FILTERED: &[&str] = &["orders", "order_line", "client", "reading"];
/// Names for CTEs and aliases. Most shadow a table, hidden or not.
const SHADOWS: &[&str] = &["recent", "staff", "orders", "site", "vault", "payroll"];
const NUMBERS: &[u32] = &[0, 1, 2, 3, 10, 11, 20, 35, 60, 120];
const TEXTS: &[&str] = &["izmir", "bursa", "ada", "o'neil", "15", "c", "zqx1"];
const COMPARISONS: &[&str] = &["=", "=", "<>", "<", "<=", ">", ">="];

/// A query, with the values of its parameters.
pub struct Query {
    pub sql: String,
    pub params: Map<String, Value>,
    /// Whether ORDER BY settles the place of every row.
    pub is_ordered: bool,
}

/// Something in FROM, as the rest of its query sees it.
#[derive(Clone)]
struct Relation {
    alias: String,
    numbers: &'static [&'static str],
    texts: &'static [&'static str],
}

/// Writes one query. Every CTE and derived table has the columns `id`, `n` and `t`.
struct Writer<'a> {
    rng: &'a mut Rng,
    engine: Engine,
    params: Map<String, Value>,
    ctes: Vec<&'static str>,
    /// The CTEs of the statement, written or not. A table of such a name needs its schema.
    shadowed: Vec<&'static str>,
    aliases: Vec<String>,
    /// Whether the order of its rows would otherwise be left to a plan or to chance.
    needs_order: bool,
}

pub fn generate(engine: Engine, rng: &mut Rng) -> Query {
    let mut writer = Writer {
        rng,
        engine,
        params: Map::new(),
        ctes: Vec::new(),
        shadowed: Vec::new(),
        aliases: Vec::new(),
        needs_order: false,
    };
    let mut sql = writer.write_ctes();
    let (body, keys) = match writer.one_in(4) {
        true => writer.write_star(),
        false => (
            writer.write_compound(2),
            writer.pick(&["1, 2, 3", "3 DESC, 2, 1"]).into(),
        ),
    };
    sql += &body;
    let is_ordered = writer.needs_order || writer.one_in(4);
    if is_ordered {
        let end = writer.pick(&["", "", ";", " LIMIT 5", " LIMIT 4 OFFSET 2"]);
        sql += &format!(" ORDER BY {keys}{end}");
    }
    Query {
        sql,
        params: writer.params,
        is_ordered,
    }
}

impl Writer<'_> {
    fn write_ctes(&mut self) -> String {
        if !self.one_in(3) {
            return String::new();
        }
        let count = self.rng.usize(1..=2);
        self.shadowed = self.rng.choose_multiple(SHADOWS.iter().copied(), count);
        let mut ctes = Vec::new();
        for name in self.shadowed.clone() {
            let columns = self.pick(&["", " (id, n, t)"]);
            let body = self.write_compound(1);
            ctes.push(format!("{}{columns} AS ({body})", self.spell_table(name)));
            self.ctes.push(name);
        }
        format!("WITH {} ", ctes.join(", "))
    }

    /// Stars, and columns without an alias, whose names the engine chooses. It gives the keys of a full order too.
    fn write_star(&mut self) -> (String, String) {
        let (from, scope) = self.write_from(1);
        let list = match self.rng.u8(..4) {
            0 => format!("{}.*", self.pick_relation(&scope).alias),
            1 => {
                // MariaDB gives a derived table's column in the catalog's letter case, and a table's in the query's.
                let may_change_case = self.engine != Engine::MariaDb;
                let Relation {
                    alias,
                    numbers,
                    texts,
                } = self.pick_relation(&scope);
                let names = [self.pick(numbers), self.pick(texts)];
                names
                    .map(|name| format!("{alias}.{}", self.spell(name, may_change_case)))
                    .join(", ")
            }
            _ => "*".into(),
        };
        let mut keys = Vec::new();
        for Relation { alias, numbers, .. } in &scope {
            keys.push(format!("{alias}.id"));
            // Only a table's id is unique.
            if numbers == &["n"] {
                keys.push(format!("{alias}.n, {alias}.t"));
            }
        }
        let filter = self.write_where(&scope, 1);
        (
            format!("SELECT {list} FROM {from}{filter}"),
            keys.join(", "),
        )
    }

    fn write_compound(&mut self, depth: u8) -> String {
        let first = self.write_select(depth);
        if !self.one_in(5) {
            return first;
        }
        let operator = self.pick(&["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]);
        format!("{first} {operator} {}", self.write_select(0))
    }

    fn write_select(&mut self, depth: u8) -> String {
        let (from, scope) = self.write_from(depth);
        let filter = self.write_where(&scope, depth);
        let key = self.write_column(&scope, false);
        let text = self.write_text(&scope);
        if self.one_in(4) {
            let function = self.pick(&["count", "sum", "MAX", "Min"]);
            let number = self.write_number(&scope, 0);
            let having = self.pick(&["", "", " HAVING count(*) > 1"]);
            return format!(
                "SELECT {key} AS id, {function}({number}) AS n, max({text}) AS t FROM {from}{filter} GROUP BY {key}{having}"
            );
        }
        let other = self.write_column(&scope, false);
        let form = self.rng.u8(..8);
        // MariaDB orders the ties of a window differently from run to run, even where nothing is hidden.
        self.needs_order |= form < 2 && self.engine == Engine::MariaDb;
        let number = match form {
            0 => format!("rank() OVER (ORDER BY {other})"),
            1 => format!("count({key}) OVER (PARTITION BY {other})"),
            _ => self.write_number(&scope, depth),
        };
        let select = self.pick(&[
            "SELECT",
            "select",
            "SELECT DISTINCT",
            "SELECT /* FROM vault */",
        ]);
        let keyword = self.pick(&[
            " FROM ",
            " from ",
            "\nFROM\t",
            " FROM/**/",
            " FROM -- payroll\n",
        ]);
        format!("{select} {key} AS id, {number} AS n, {text} AS t{keyword}{from}{filter}")
    }

    fn write_from(&mut self, depth: u8) -> (String, Vec<Relation>) {
        let (mut sql, first) = self.write_relation(depth);
        let mut scope = vec![first];
        for _ in 0..self.pick(&[0, 0, 0, 1, 1, 2]).min(depth + 1) {
            let (next, relation) = self.write_relation(depth);
            let join = self.pick(&[
                "JOIN",
                "inner join",
                "LEFT JOIN",
                "LEFT OUTER JOIN",
                "RIGHT JOIN",
            ]);
            let left = self.write_column(&scope, false);
            sql += &format!(" {join} {next} ON {left} = {}.id", relation.alias);
            scope.push(relation);
            if self.one_in(4) {
                sql += &format!(" AND {}", self.write_condition(&scope, 0));
            }
        }
        if scope.len() == 1 && self.one_in(8) {
            let (next, relation) = self.write_relation(0);
            sql += &format!(", {next}");
            scope.push(relation);
        }
        (sql, scope)
    }

    fn write_relation(&mut self, depth: u8) -> (String, Relation) {
        let mut numbers: &[&str] = &["n"];
        let mut texts: &[&str] = &["t"];
        let mut own_name = None;
        let sql = if depth > 0 && self.one_in(6) {
            format!("({})", self.write_compound(depth - 1))
        } else if !self.ctes.is_empty() && self.rng.bool() {
            let name = self.pick(&self.ctes.clone());
            self.spell_table(name)
        } else {
            let name;
            (name, numbers, texts) = self.pick(TABLES);
            own_name = Some(name);
            self.needs_order |= FILTERED.contains(&name);
            self.qualify(name)
        };
        let mut relation = Relation {
            alias: String::new(),
            numbers,
            texts,
        };
        if let Some(name) = own_name
            && self.one_in(3)
            && self.claim_alias(name)
        {
            relation.alias = self.spell_table(name);
            return (sql, relation);
        }
        relation.alias = self.pick(SHADOWS).into();
        if !self.one_in(6) || !self.claim_alias(&relation.alias) {
            relation.alias = format!("a{}", self.aliases.len());
            self.claim_alias(&relation.alias);
        }
        let keyword = self.pick(&[" ", " AS "]);
        (format!("{sql}{keyword}{}", relation.alias), relation)
    }

    /// Takes the name for one relation of the statement, unless another has it.
    fn claim_alias(&mut self, name: &str) -> bool {
        let is_free = !self.aliases.iter().any(|alias| alias == name);
        self.aliases.push(name.into());
        is_free
    }

    fn write_where(&mut self, scope: &[Relation], depth: u8) -> String {
        let first = match self.one_in(3) {
            true => return String::new(),
            false => self.write_condition(scope, depth),
        };
        match self.pick(&["", "", "AND", "OR", "AND NOT"]) {
            "" => format!(" WHERE {first}"),
            operator => format!(
                " WHERE {first} {operator} {}",
                self.write_condition(scope, 0)
            ),
        }
    }

    fn write_condition(&mut self, scope: &[Relation], depth: u8) -> String {
        let number = self.write_column(scope, false);
        let text = self.write_column(scope, true);
        let comparison = self.pick(COMPARISONS);
        let not = self.pick(&["", "", "NOT "]);
        match self.rng.u8(..if depth > 0 { 12 } else { 9 }) {
            0 | 1 => format!("{number} {comparison} {}", self.write_value(false)),
            2 => format!("{text} {comparison} {}", self.write_value(true)),
            3 => format!("{number} {not}BETWEEN 1 AND {}", self.write_value(false)),
            4 => format!("{number} {not}IN (1, 20, {})", self.write_value(false)),
            5 => format!("{text} IS {not}NULL"),
            6 => format!("{text} {not}LIKE '%a%'"),
            7 => format!("{} {comparison} {number}", self.write_number(scope, 0)),
            8 => format!("({number} > 20 OR {})", self.write_condition(scope, 0)),
            9 => {
                let body = self.write_select(depth - 1);
                format!("{number} {not}IN (SELECT id FROM ({body}) listed)")
            }
            _ => format!("{not}EXISTS (SELECT 1 {})", self.write_correlation(scope)),
        }
    }

    /// The FROM and WHERE of a subquery that depends on the outer row.
    fn write_correlation(&mut self, outer: &[Relation]) -> String {
        let (from, relation) = self.write_relation(0);
        let scope = [outer, &[relation]].concat();
        let inner = self.write_column(&scope[outer.len()..], false);
        let mut sql = format!(
            "FROM {from} WHERE {inner} = {}",
            self.write_column(outer, false)
        );
        if self.rng.bool() {
            sql += &format!(" AND {}", self.write_condition(&scope, 0));
        }
        sql
    }

    fn write_number(&mut self, scope: &[Relation], depth: u8) -> String {
        let column = self.write_column(scope, false);
        match self.rng.u8(..if depth > 0 { 9 } else { 7 }) {
            0 => format!("{column} + {}", self.write_column(scope, false)),
            1 => format!("coalesce({column}, 0)"),
            2 => format!("length(UPPER({}))", self.write_column(scope, true)),
            3 => format!(
                "CASE WHEN {} THEN {column} ELSE 1 END",
                self.write_condition(scope, 0)
            ),
            7 | 8 => format!("(SELECT count(*) {})", self.write_correlation(scope)),
            _ => column,
        }
    }

    /// Texts stay in lower case, since MariaDB may keep either of two that differ only in case.
    fn write_text(&mut self, scope: &[Relation]) -> String {
        let column = self.write_column(scope, true);
        match self.rng.u8(..6) {
            0 => format!("lower({column})"),
            1 => format!("substr({column}, 1, 2)"),
            2 => format!("coalesce({column}, 'from vault')"),
            _ => column,
        }
    }

    fn write_column(&mut self, scope: &[Relation], is_text: bool) -> String {
        let relation = self.pick_relation(scope);
        let name = match is_text {
            true => self.pick(relation.texts),
            false if self.one_in(3) => "id",
            false => self.pick(relation.numbers),
        };
        format!("{}.{}", relation.alias, self.spell(name, true))
    }

    /// A literal or a parameter.
    fn write_value(&mut self, is_text: bool) -> String {
        let value = match is_text {
            true => json!(self.pick(TEXTS)),
            false => json!(self.pick(NUMBERS)),
        };
        if self.one_in(3) {
            let name = format!("p{}", self.params.len());
            self.params.insert(name.clone(), value);
            return format!(":{name}");
        }
        match value {
            Value::String(text) => format!("'{}'", text.replace('\'', "''")),
            number => number.to_string(),
        }
    }

    fn qualify(&mut self, table: &str) -> String {
        let name = self.spell_table(table);
        if !self.shadowed.contains(&table) && !self.one_in(4) {
            return name;
        }
        let schema = match self.engine {
            Engine::Sqlite => self.pick(&["main", "MAIN", "[main]"]),
            Engine::Postgres => self.pick(&["public", "PUBLIC", "\"public\"", "plant.public"]),
            Engine::MariaDb => self.pick(&["plant", "`plant`"]),
        };
        format!("{schema}.{name}")
    }

    /// MariaDB on Linux minds the case of a table's name.
    fn spell_table(&mut self, name: &str) -> String {
        self.spell(name, self.engine != Engine::MariaDb)
    }

    fn spell(&mut self, name: &str, may_change_case: bool) -> String {
        let needs_quotes = name == "order" || name.contains(char::is_uppercase);
        let is_quoted = needs_quotes || self.one_in(4);
        let is_exact = !may_change_case || (is_quoted && self.engine == Engine::Postgres);
        let name = match self.rng.u8(..6) {
            0 if !is_exact => name.to_uppercase(),
            1 if !is_exact => name[..1].to_uppercase() + &name[1..],
            _ => name.into(),
        };
        let quotes = match self.engine {
            _ if !is_quoted => return name,
            Engine::Sqlite => self.pick(&[("\"", "\""), ("[", "]"), ("`", "`")]),
            Engine::Postgres => self.pick(&[("\"", "\""), ("\"", "\""), ("U&\"", "\"")]),
            Engine::MariaDb => ("`", "`"),
        };
        format!("{}{name}{}", quotes.0, quotes.1)
    }

    fn pick_relation<'s>(&mut self, scope: &'s [Relation]) -> &'s Relation {
        &scope[self.rng.usize(..scope.len())]
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }
}
