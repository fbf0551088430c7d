//! SQLite: the functions that rowgate adds, and the hints for what only other engines have.

use serde_json::json;

use crate::sqlite::{NEEDS, NUMBERS};
use crate::support::{Mcp, Scratch, Suite, assert_contains, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            summarises_readings_by_the_hour,
            a_files_own_schema_may_use_the_math_functions,
            percentiles_are_exact_beyond_their_buffer,
            a_functions_error_reaches_the_caller,
            another_engines_sql_gets_sqlites_spelling,
            the_hints_for_an_unknown_collation_work,
            the_hint_for_an_old_full_text_table_works,
        ],
    );
}

fn summarises_readings_by_the_hour() {
    let folder = Scratch::new();
    let mut mcp = Mcp::serve(&[&folder.sqlite(
        "a.db",
        "CREATE TABLE r (ts, tag, v);
         INSERT INTO r VALUES ('2024-01-02T06:10:00+03:00', 'pump1', 1), (1704165600, 'pump2', 4),
           (1704166200000, 'pump1', 7), ('2024-01-02 04:00:00', 'pump1', 9), ('2024-01-02 04:01:00', 'fan', 0)",
    )]);
    let sql = "SELECT time_bucket(:width, ts), median(v), stddev(v), sqrt(min(v))
               FROM r WHERE tag REGEXP :tags GROUP BY 1";
    let params = json!({"width": "1 hour", "tags": r"^pump\d$"});
    assert_eq!(
        mcp.call("query_database", json!({"query": sql, "params": params}))
            .rows(),
        r#"[["2024-01-02 03:00:00",4.0,3.0,1.0],["2024-01-02 04:00:00",9.0,null,3.0]]"#
    );
}

fn a_files_own_schema_may_use_the_math_functions() {
    let folder = Scratch::new();
    // The SQLite that makes this file has no sqrt(), so the name goes in afterwards.
    let mut mcp = Mcp::serve(&[&folder.sqlite(
        "a.db",
        "CREATE TABLE r (v, root AS (abs(v))); INSERT INTO r VALUES (6.25);
         CREATE VIEW squares AS SELECT pow(root, 2) FROM r;
         PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'abs', 'sqrt')",
    )]);
    assert_eq!(mcp.rows("SELECT * FROM r, squares"), "[[6.25,2.5,6.25]]");
}

fn percentiles_are_exact_beyond_their_buffer() {
    let mut mcp = Mcp::serve(&["demo:"]);
    // 100,003 is prime, so `v` is each number from 0 to 100,002 once.
    let shuffled = format!("{NUMBERS}, r(v) AS (SELECT i * 7919 % 100003 FROM n LIMIT 100003)");
    let sql =
        format!("{shuffled} SELECT median(v), percentile(v, 25), percentile_disc(v, 0.75) FROM r");
    assert_eq!(mcp.rows(&sql), "[[50001.0,25000.5,75001.0]]");
}

fn a_functions_error_reaches_the_caller() {
    let mut mcp = Mcp::serve(&["demo:"]);
    for (call, message) in [
        (
            "time_bucket('1 day', '01/02/2024')",
            "cannot read '01/02/2024' as a time",
        ),
        ("stddev('n/a')", "input to stddev() is not a finite number"),
        ("percentile(1, 200)", "is not between 0.0 and 100.0"),
        ("'Ş' REGEXP '(?i)ş'", "write both cases"),
    ] {
        assert_contains(&mcp.query(&format!("SELECT {call}")).error(), message);
    }
}

fn another_engines_sql_gets_sqlites_spelling() {
    let folder = Scratch::new();
    let mut mcp = Mcp::serve(&[&folder.sqlite("a.db", "CREATE TABLE r (t, s, x)")]);
    for (query, spelling) in [
        (
            "date_trunc('hour', t), avg(x) FROM r GROUP BY 1",
            "time_bucket('1 hour', t)",
        ),
        ("date_trunc(hour, t) FROM r", "time_bucket('1 hour', t)"),
        (
            "time_bucket(INTERVAL '5 minutes', t) FROM r",
            "width as plain text",
        ),
        (
            "time_bucket('1 day', t, 'Europe/Berlin') FROM r",
            "shift the time",
        ),
        ("TRUNC(t, 'DD') FROM r", "time_bucket('1 day', t)"),
        (
            "x FROM r WHERE t > now() - INTERVAL '1 day'",
            "datetime('now', '-7 days')",
        ),
        (
            "x FROM r WHERE t > DATE_SUB(NOW(), INTERVAL 7 DAY)",
            "datetime('now', '-7 days')",
        ),
        ("t + INTERVAL '1 day' FROM r", "datetime(t, '+3 hours')"),
        (
            "avg(x) OVER (ORDER BY t RANGE INTERVAL '1 hour' PRECEDING) FROM r",
            "RANGE 3600 PRECEDING",
        ),
        ("DATEADD(day, -1, t) FROM r", "datetime(t, '+3 hours')"),
        (
            "DATEDIFF(minute, t, t) FROM r",
            "unixepoch(u) - unixepoch(t)",
        ),
        ("SYSDATE FROM r", "datetime('now')"),
        ("CURRENT_DATE()", "date('now')"),
        ("EXTRACT(HOUR FROM t) FROM r", "strftime('%Y', t)"),
        ("EXTRACT(EPOCH FROM t) FROM r", "unixepoch(t)"),
        ("x FROM r WHERE t > TIMESTAMP '2024-01-02'", "as plain text"),
        ("t AT TIME ZONE 'UTC' FROM r", "no named zones"),
        ("t::date FROM r", "date(x) for a date"),
        ("avg(x)::numeric FROM r", "CAST(x AS REAL)"),
        ("CONVERT(date, t) FROM r", "date(t)"),
        ("ISNULL(x, 0) FROM r", "coalesce(x, y)"),
        ("SUBSTRING(s FROM 2) FROM r", "substr(s, 2, 3)"),
        ("POSITION('a' IN s) FROM r", "instr(s, 'part')"),
        ("x FROM r WHERE s ILIKE 'a%'", "s LIKE 'a%'"),
        ("x FROM r WHERE s NOT ILIKE 'a%'", "s LIKE 'a%'"),
        ("s RLIKE 'a' FROM r", "REGEXP"),
        ("x FROM r WHERE s ~ '^a'", "REGEXP"),
        ("x FROM r WHERE s ~* '^a'", "REGEXP"),
        ("x FROM r WHERE s SIMILAR TO 'a'", "REGEXP"),
        ("x FROM r WHERE x = ANY(ARRAY[1, 2])", "x IN (1, 2)"),
        (
            "group_concat(s SEPARATOR ';') FROM r",
            "group_concat(s, ', '",
        ),
        (
            "percentile_cont(0.5) WITHIN GROUP (ORDER BY x) FROM r",
            "percentile_cont(x, 0.95)",
        ),
        ("TOP 5 x FROM r", "LIMIT 10"),
        ("TOP (5) * FROM r", "LIMIT 10"),
        ("x FROM r FETCH FIRST 5 ROWS ONLY", "LIMIT 10"),
        (
            "x FROM r ORDER BY x OFFSET 5 ROWS FETCH NEXT 5 ROWS ONLY",
            "LIMIT 10",
        ),
        ("x FROM r WHERE ROWNUM <= 5", "LIMIT 10"),
        ("DISTINCT ON (s) s, x FROM r", "row_number()"),
        ("x FROM r QUALIFY row_number() OVER () = 1", "row_number()"),
        ("s, sum(x) FROM r GROUP BY ALL", "GROUP BY 1"),
        ("s, sum(x) FROM r GROUP BY s WITH ROLLUP", "UNION ALL"),
        ("* FROM generate_series(1, 3)", "WITH RECURSIVE"),
        ("1 FROM dual", "without FROM"),
    ] {
        let error = mcp.query(&format!("SELECT {query}")).error();
        assert!(error.contains(spelling), "{query}: {error}");
    }
}

fn the_hints_for_an_unknown_collation_work() {
    for collation in ["LOCALIZED", "UNICODE", "natural_order"] {
        let folder = Scratch::new();
        let setup = format!(
            "CREATE TABLE people (name TEXT COLLATE RTRIM, age); CREATE INDEX by_name ON people (name);
             INSERT INTO people VALUES ('Bo', 30), ('al', 40);
             CREATE TABLE keyed (name TEXT COLLATE RTRIM PRIMARY KEY) WITHOUT ROWID;
             PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'RTRIM', '{collation}')"
        );
        let mut mcp = Mcp::serve(&[&folder.sqlite("a.db", &setup)]);
        for (failing, advice, advised, rows) in [
            (
                "name FROM people ORDER BY name",
                "COLLATE NOCASE",
                "name FROM people ORDER BY name COLLATE NOCASE",
                r#"[["al"],["Bo"]]"#,
            ),
            (
                "age FROM people WHERE name = 'Bo'",
                "COLLATE NOCASE",
                "age FROM people WHERE name COLLATE NOCASE = 'Bo'",
                "[[30]]",
            ),
            (
                "* FROM (SELECT name FROM people WHERE age = 30)",
                "subquery",
                "* FROM (SELECT name COLLATE NOCASE FROM people WHERE age = 30)",
                r#"[["Bo"]]"#,
            ),
            (
                "count(*) FROM people",
                "NOT INDEXED",
                "count(*) FROM people NOT INDEXED",
                "[[2]]",
            ),
            (
                "name FROM people INDEXED BY by_name",
                "INDEXED BY",
                "name FROM people",
                r#"[["Bo"],["al"]]"#,
            ),
        ] {
            assert_contains(&mcp.query(&format!("SELECT {failing}")).error(), advice);
            assert_eq!(mcp.rows(&format!("SELECT {advised}")), rows);
        }
        assert_contains(&mcp.query("SELECT * FROM keyed").error(), "WITHOUT ROWID");
    }
}

fn the_hint_for_an_old_full_text_table_works() {
    for module in ["fts3", "FTS4"] {
        let folder = Scratch::new();
        // The SQLite that makes this file lacks the module too, so the tables are laid out as it would lay them out.
        let setup = format!(
            "CREATE TABLE notes_content (docid INTEGER PRIMARY KEY, 'c0body');
             INSERT INTO notes_content VALUES (1, 'a word'), (2, 'other');
             PRAGMA writable_schema = ON;
             INSERT INTO sqlite_schema
             VALUES ('table', 'notes', 'notes', 0, 'CREATE VIRTUAL TABLE notes USING {module}(body)')"
        );
        let mut mcp = Mcp::serve(&[&folder.sqlite("a.db", &setup)]);
        let error = mcp
            .query("SELECT * FROM notes WHERE notes MATCH 'word'")
            .error();
        let advised = error
            .split('`')
            .nth(1)
            .unwrap_or_else(|| panic!("no hint in {error}"));
        assert_eq!(mcp.rows(advised), r#"[[1,"a word"]]"#);
    }
}
