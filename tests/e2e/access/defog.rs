//! Honest queries that other people wrote: rules must not get in the way of Defog's evaluation set.

use std::path::Path;
use std::{env, fs};

use crate::support::postgres::{self, Database};
use crate::support::{Answer, Need, Suite, serve, tests};

const DEFOG: Need = Need::Reference(
    "ROWGATE_DEFOG",
    "a folder with defog-data's .sql files and sql-eval's PostgreSQL questions",
);
const QUESTION_FILES: [(&str, &str); 3] = [
    (
        "questions_gen",
        "question, query, db_name, category, instructions",
    ),
    ("instruct_basic", "db_name, category, question, query"),
    (
        "instruct_advanced",
        "db_name, category, question, instructions, query, full_instructions",
    ),
];
/// These hide nothing, but make rowgate put a derived table in the place of every table.
const IDLE_RULES: &str =
    "[[access]]\nhide_columns = ['*.no_such']\nrow_filters = { '*' = '1 = 1' }";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[postgres::NEEDS, &[DEFOG]].concat(),
        tests![rules_spoil_under_one_in_a_hundred_honest_queries],
    );
}

/// The queries that ran without rules, and what went wrong with them under rules.
#[derive(Default)]
struct Tally {
    honest: usize,
    faults: Vec<String>,
}

/// Rules that hide a part of a database, and a script that deletes the same part.
struct Hiding {
    rules: String,
    script: String,
}

fn rules_spoil_under_one_in_a_hundred_honest_queries() {
    let folder = env::var("ROWGATE_DEFOG").unwrap();
    let mut idle = Tally::default();
    let mut hiding = Tally::default();
    let mut total = 0;
    for (name, questions) in read_questions(&folder) {
        let queries: Vec<String> = questions.iter().flat_map(|text| expand(text)).collect();
        total += queries.len();
        let dump = fs::read_to_string(Path::new(&folder).join(name + ".sql")).unwrap();
        let database = postgres::database(&format!("{dump}; ANALYZE"));
        let ask = |rules: &str| -> Vec<Answer> {
            let mut mcp = serve(&database.dsn(), rules);
            queries.iter().map(|sql| mcp.query(sql)).collect()
        };
        idle.add(&queries, &ask(IDLE_RULES), &ask(""));

        // A query names nothing hidden if it still runs once that is gone. It must then give the same rows.
        let plan = plan_hiding(&database);
        let answers = ask(&plan.rules);
        database.sql(&plan.script);
        hiding.add(&queries, &answers, &ask(""));
    }
    idle.print("rules that hide nothing", total);
    hiding.print("rules that hide a table, columns and rows", total);
    assert!(idle.honest * 100 >= total * 95, "too few queries ran");
    assert!(
        (total / 2..idle.honest).contains(&hiding.honest),
        "too much or nothing was hidden"
    );
    for tally in [idle, hiding] {
        assert!(tally.faults.len() * 100 < tally.honest);
    }
}

impl Tally {
    fn add(&mut self, queries: &[String], answers: &[Answer], expected: &[Answer]) {
        let read = |answer: &Answer| {
            let table = answer.table();
            let mut rows = table.split_rows();
            rows.sort();
            (table.columns, rows)
        };
        for ((sql, answer), expected) in queries.iter().zip(answers).zip(expected) {
            if expected.is_error {
                continue;
            }
            self.honest += 1;
            if answer.is_error || read(answer) != read(expected) {
                let fault = format!(
                    "{sql}\n  gives {:.300}\n  and not {:.300}",
                    answer.text, expected.text
                );
                self.faults.push(fault);
            }
        }
    }

    fn print(&self, rules: &str, total: usize) {
        println!(
            "Under {rules}, {} of {total} queries are honest, and {} of those fail or give another result.",
            self.honest,
            self.faults.len()
        );
        for fault in &self.faults {
            println!("{fault}");
        }
    }
}

/// Hides the last table, the last column of every third table, and about a quarter of the rows of every second one.
fn plan_hiding(database: &Database) -> Hiding {
    let listing = database.sql(
        "SELECT table_schema || '.' || table_name, string_agg(column_name, '|' ORDER BY ordinal_position)
         FROM information_schema.columns WHERE table_schema NOT IN ('pg_catalog', 'information_schema')
         GROUP BY 1 ORDER BY 1",
    );
    let mut tables: Vec<Vec<&str>> = listing
        .lines()
        .map(|line| line.split('|').collect())
        .collect();
    let hidden_table = tables.pop().unwrap()[0];
    // This setting turns foreign keys off.
    let mut script =
        format!("SET session_replication_role = replica; DROP TABLE {hidden_table} CASCADE;");
    let mut columns = Vec::new();
    let mut filters = String::new();
    for (number, names) in tables.iter().enumerate() {
        let (table, first, last) = (names[0], names[1], names[names.len() - 1]);
        if number % 2 == 0 {
            let condition = format!("md5(concat({first})) < 'c'");
            script += &format!("DELETE FROM {table} WHERE NOT {condition};");
            filters += &format!("{table:?} = {condition:?}\n");
        }
        if number % 3 == 0 {
            script += &format!("ALTER TABLE {table} DROP \"{last}\" CASCADE;");
            columns.push(format!("{table}.{last}"));
        }
    }
    let rules = format!(
        "[[access]]\nhide_tables = [{hidden_table:?}]\nhide_columns = {columns:?}\n[access.row_filters]\n{filters}"
    );
    Hiding { rules, script }
}

/// Each database's name, with the `query` field of its questions. PostgreSQL reads the CSV.
fn read_questions(folder: &str) -> Vec<(String, Vec<String>)> {
    let mut script = String::from(
        "CREATE TABLE questions (db_name text, query text, question text, category text, instructions text,
           full_instructions text);\n",
    );
    for (file, columns) in QUESTION_FILES {
        script += &format!(
            "\\copy questions ({columns}) FROM '{folder}/{file}_postgres.csv' CSV HEADER\n"
        );
    }
    let json = postgres::database(&script).sql(
        "SELECT json_agg(json_build_array(db_name, queries))
         FROM (SELECT db_name, json_agg(query) AS queries FROM questions GROUP BY 1 ORDER BY 1) grouped",
    );
    serde_json::from_str(&json).unwrap()
}

/// A field has several right queries, with `;` between them. In each, `{a, b}` offers columns, which are all taken
/// here, and `{}` repeats them.
fn expand(field: &str) -> Vec<String> {
    let fill = |query: &str| {
        let inside = query.split(['{', '}']).nth(1).unwrap_or_default();
        query.replace("{}", inside).replace(['{', '}'], "")
    };
    let queries = field.split(';').filter(|query| !query.trim().is_empty());
    queries.map(fill).collect()
}
