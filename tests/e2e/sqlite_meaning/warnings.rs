//! Comparisons and divisions that draw a warning on SQLite, and sound ones that draw none.

use serde_json::{Value, json};

use super::{ask, open};
use crate::sqlite::{NEEDS, NUMBERS};
use crate::support::{Mcp, Suite, assert_contains, assert_lacks, tests};

const SHOP: &str = "
    CREATE TABLE invoice (id INTEGER PRIMARY KEY, at DATETIME, day DATE, total NUMERIC(10, 2), zip TEXT, year INT);
    INSERT INTO invoice VALUES (1, '2021-01-01 00:00:00', '2021-01-01', 1.98, '70174', 2021),
                               (2, '2024-12-02 10:30:00', '2024-12-02', 3.96, '01.12.2024', 2024);
    CREATE TABLE r (id, ts TEXT);
    INSERT INTO r VALUES (1, '2026-12-05T12:00:00');
    CREATE TABLE events (id, ts);
    INSERT INTO events VALUES (1, 1797000000)";
const TIMES: &str = "
    CREATE TABLE r (ts TEXT, iso TEXT, unix INTEGER, v REAL, price DECIMAL(10, 2), end);
    INSERT INTO r VALUES ('2024-01-02 03:04:05', '2024-01-02T03:04:05Z', 1704164645, 1.5, 5.00, '03:04');
    CREATE VIEW recent AS SELECT * FROM r";

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            doubtful_times_and_divisions_draw_a_warning,
            sound_statements_draw_none,
            a_time_that_meets_another_form_draws_a_warning,
            a_bare_date_ends_a_range_wrongly_only_at_midnight,
            everyday_queries_on_times_draw_none,
            a_name_is_followed_to_its_own_column,
            a_number_in_quotes_draws_a_warning_where_it_stays_text
        ],
    );
}

/// With empty `advice`, there must be no warning.
fn assert_advice(mcp: &mut Mcp, sql: &str, value: impl Into<Value>, advice: &str) {
    let warnings = &ask(mcp, sql, value).json()["warnings"];
    let is_right = if advice.is_empty() {
        warnings.is_null()
    } else {
        warnings.to_string().contains(advice)
    };
    assert!(is_right, "{sql}: {warnings}");
}

fn doubtful_times_and_divisions_draw_a_warning() {
    let (_folder, mut mcp) = open(TIMES, "");
    for (sql, advice) in [
        (
            "SELECT ts - lag(ts) OVER (ORDER BY ts) FROM r",
            "ts is a time stored as text",
        ),
        (
            "SELECT 24 * (max(a.\"ts\") - min(a.ts)) FROM recent a",
            "unixepoch(x) - unixepoch(y)",
        ),
        (
            "SELECT b - a FROM (SELECT min(iso) AS a, max(iso) AS b FROM r)",
            "b is a time",
        ),
        ("SELECT avg(end) FROM r", "end is a time"),
        (
            "SELECT * FROM r WHERE ts >= '2024-01-02T00:00:00'",
            "datetime() around both",
        ),
        (
            "SELECT * FROM r WHERE ts BETWEEN '2024-01-01' AND :p",
            "datetime() around both",
        ),
        (
            "SELECT datetime(iso) AS iso FROM r WHERE datetime('now', '-1 day') < iso",
            "datetime() around both",
        ),
        (
            "SELECT * FROM r WHERE iso IN ('2024-01-02 03:04:05')",
            "datetime() around both",
        ),
        ("SELECT * FROM r WHERE ts < iso", "datetime() around both"),
        (
            "SELECT * FROM r WHERE unix > '2024-01-01'",
            "compares a number with a time",
        ),
        (
            "SELECT * FROM r WHERE ts > unixepoch() - 86400",
            "compares a number with a time",
        ),
        (
            "SELECT * FROM r WHERE ts < 1700000000",
            "compares a number with a time",
        ),
        (
            "SELECT * FROM r WHERE ts > strftime('%Y-%m-%dT%H:%M', 'now')",
            "datetime() around both",
        ),
        ("SELECT ts / 3600 FROM r", "ts is a time"),
        ("SELECT CAST(1 AS decimal)/3", "CAST(x AS REAL)"),
        (
            "SELECT CAST(unix AS NUMERIC(10, 2)) * 100 / 7 FROM r",
            "CAST(x AS REAL)",
        ),
        ("SELECT sum(price) / count(*) FROM r", "CAST(x AS REAL)"),
    ] {
        let answer = ask(&mut mcp, sql, "2024-01-02T12:00").json();
        assert!(
            answer["warnings"].to_string().contains(advice),
            "{sql}: {answer}"
        );
    }
    for sql in [
        "SELECT \"tz\" FROM r",
        "SELECT 1 FROM r WHERE \"tz\" > 1 UNION SELECT 2",
        "SELECT v FROM recent ORDER BY \"tz\"",
    ] {
        assert_contains(&mcp.query(sql).error(), "no such column: tz");
    }
}

fn sound_statements_draw_none() {
    let (_folder, mut mcp) = open(TIMES, "");
    for sql in [
        "SELECT unix - lag(unix) OVER (ORDER BY ts), v - 1, -v, ts || '-' FROM r",
        "SELECT ts - lag(ts) OVER (ORDER BY ts) FROM (SELECT unixepoch(ts) AS ts FROM r)",
        "SELECT julianday(iso) - julianday(ts), CASE WHEN v > 1 THEN 1 END - 1 FROM r",
        "SELECT * FROM r WHERE ts >= '2024-01-02 00:00' AND iso < :p AND iso > '2024-01-01'",
        "SELECT * FROM r WHERE datetime(iso) > datetime('now') OR unix > unixepoch(:p)",
        "SELECT * FROM r WHERE unix > 1700000000 AND unixepoch(ts) > unixepoch() - 60 AND unix > strftime('%s', ts)",
        "SELECT CAST(1 AS REAL) / 3, price / 2.0, price / v, 1.0 * price / 2, unix / 60 FROM r",
    ] {
        assert_lacks(&ask(&mut mcp, sql, "2024-01-02T12:00").ok(), "warnings");
    }
}

fn a_time_that_meets_another_form_draws_a_warning() {
    let (_folder, mut mcp) = open(SHOP, "");
    for (condition, value, advice) in [
        ("at >= :p", json!("01.12.2024"), "YYYY-MM-DD"),
        ("at >= :p", json!("12/1/24"), "YYYY-MM-DD"),
        (":p < day", json!("2024/12/01"), "YYYY-MM-DD"),
        ("date(at) = :p", json!("2024-12-2"), "YYYY-MM-DD"),
        ("at > :p", json!("2024-1-15"), "YYYY-MM-DD"),
        ("at > :p", json!("2024-12-02 9:00"), "YYYY-MM-DD"),
        ("at < :p", json!("Dec 1, 2024"), "YYYY-MM-DD"),
        ("at < :p", json!("20241201"), "YYYY-MM-DD"),
        ("at LIKE :p", json!("01.12.2024%"), "YYYY-MM-DD"),
        ("at > :p", json!(2024), "a number with a time"),
        ("at > :p", json!(12), "a number with a time"),
        ("at < :p", json!(2_460_000.5), "a number with a time"),
        ("day IN (:p)", json!(20_241_202), "a number with a time"),
        ("at >= :p", json!("2024"), "a number with a time"),
        ("at = :p", json!("2021-01-01"), "bare date"),
        ("at NOT IN ('x', :p)", json!("2024-12-02"), "bare date"),
        ("at = date(:p)", json!("2024-12-02"), "bare date"),
        ("day = :p", json!("2024-12-02 00:00:00"), "bare date"),
        ("strftime('%Y', at) = :p", json!(2021), "CAST(strftime"),
        (
            "strftime('%s', at) > :p",
            json!(1_797_000_000),
            "CAST(strftime",
        ),
        (
            "strftime('%s', at) > strftime('%s', 'now') - :p",
            json!(60),
            "CAST(strftime",
        ),
        (
            "unixepoch(at) + :p > strftime('%s', 'now')",
            json!(60),
            "CAST(strftime",
        ),
        ("strftime('%w', at) IN (:p, 6)", json!(0), "CAST(strftime"),
        (
            "CASE strftime('%w', at) WHEN :p THEN 1 END",
            json!(0),
            "CAST(strftime",
        ),
        ("month BETWEEN 1 AND :p", json!(3), "CAST(strftime"),
    ] {
        let sql = format!("SELECT strftime('%m', at) month FROM invoice WHERE {condition}");
        let literal = value.to_string().replace('"', "'");
        assert_advice(&mut mcp, &sql.replace(":p", &literal), 0, advice);
        assert_advice(&mut mcp, &sql, value, advice);
    }
}

fn a_bare_date_ends_a_range_wrongly_only_at_midnight() {
    let schema = format!(
        "{SHOP}; CREATE TABLE plain (ts TEXT); CREATE TABLE keyed (ts TEXT PRIMARY KEY);
         {NUMBERS} INSERT INTO plain SELECT datetime('2026-12-01 08:00', i || ' seconds') FROM n LIMIT 150000;
         INSERT INTO keyed SELECT replace(ts, ' ', 'T') FROM plain"
    );
    let (_folder, mut mcp) = open(&schema, "");
    for (rows, day, advice) in [
        ("invoice WHERE at <= :p", "2021-01-01", "bare date"),
        (
            "invoice WHERE at > date(:p, '-1 day')",
            "2021-01-02",
            "bare date",
        ),
        ("invoice WHERE :p >= at", "2021-01-01", "bare date"),
        (
            "invoice WHERE at BETWEEN '2020-01-01' AND :p",
            "2021-01-01",
            "bare date",
        ),
        (
            "invoice WHERE at BETWEEN :p AND '2021-12-31'",
            "2021-01-01",
            "",
        ),
        (
            "invoice WHERE at >= :p OR at < :p OR :p <= at OR day <= :p",
            "2021-01-01",
            "",
        ),
        (
            "invoice WHERE at <= :p OR at > date('now')",
            "2024-12-02",
            "",
        ),
        ("keyed WHERE ts > :p", "2026-12-03", "bare date"),
        ("keyed WHERE ts > :p", "2026-12-01", ""),
        ("plain WHERE ts > :p", "2026-12-03", "bare date"),
    ] {
        assert_advice(
            &mut mcp,
            &format!("SELECT count(*) FROM {rows}"),
            day,
            advice,
        );
    }
}

fn everyday_queries_on_times_draw_none() {
    let (_folder, mut mcp) = open(SHOP, "");
    for sql in [
        "SELECT sum(total) / count(*), total / 2, id / total FROM invoice",
        "SELECT * FROM invoice WHERE id > 2024 OR total >= 1.5 OR zip IN (70174, '70174', '01.12.2024')",
        "SELECT * FROM invoice WHERE date(at) = :p OR day = :p OR day = date('now') OR at = '2021-01-01 00:00:00'",
        "SELECT * FROM invoice WHERE at >= '2024-12' OR at LIKE '2024-1%' OR at LIKE '2024%' OR at > ''",
        "SELECT * FROM invoice WHERE coalesce(at, 0) > 0 OR length(at) > 10 OR day BETWEEN :p AND :p",
        "SELECT * FROM r WHERE ts >= '2026' AND ts < '9999'",
        "SELECT 1 FROM invoice GROUP BY id HAVING max(at) >= '2024' AND sum(strftime('%s', at)) > 5",
        "SELECT * FROM invoice WHERE strftime('%Y', at) IN ('2021', '2024') OR strftime('%Y', at) = year",
        "SELECT * FROM invoice WHERE strftime('%d.%m.%Y', at) = '01.12.2024' OR strftime('%F', at) = :p",
        "SELECT * FROM invoice WHERE CAST(strftime('%Y', at) AS INT) = 2021 OR strftime('%H', at) + 0 > 8",
        "SELECT strftime('%s', 'now') - strftime('%s', at) > 60, strftime('%s', at) < strftime('%s') FROM invoice",
        "SELECT CASE strftime('%w', at) WHEN '0' THEN 1 ELSE 2 END FROM invoice",
        "SELECT strftime('%Y', at) year FROM invoice WHERE year = 2021",
    ] {
        assert_advice(&mut mcp, sql, "2021-01-01", "");
    }
}

fn a_number_in_quotes_draws_a_warning_where_it_stays_text() {
    let (_folder, mut mcp) = open(SHOP, "");
    for from in [
        "invoice GROUP BY zip HAVING sum(total) > :p",
        "invoice GROUP BY zip HAVING count(*) >= :p",
        "invoice WHERE total * id < :p",
        "invoice WHERE abs(total) IN (:p)",
        "invoice WHERE :p = coalesce(total, 0)",
        "events WHERE id = :p",
    ] {
        let sql = format!("SELECT 1 FROM {from}");
        assert_advice(&mut mcp, &sql, "1.00", "a number with a text");
        assert_advice(
            &mut mcp,
            &sql.replace(":p", "'-2'"),
            0,
            "a number with a text",
        );
        assert_advice(&mut mcp, &sql, 1.5, "");
    }
    for condition in [
        "total > :p",
        "zip = :p",
        "max(zip, '') > :p",
        "CAST(total * 2 AS REAL) > :p",
        "id + 1 LIKE :p",
    ] {
        assert_advice(
            &mut mcp,
            &format!("SELECT 1 FROM invoice WHERE {condition}"),
            "1.00",
            "",
        );
    }
}

fn a_name_is_followed_to_its_own_column() {
    let (_folder, mut mcp) = open(SHOP, "");
    for sql in [
        "SELECT count(*) FROM (SELECT datetime(ts) ts FROM r) WHERE ts >= '2026-12-05 12:00:00'",
        "WITH x(ts) AS (SELECT unixepoch(ts) FROM r) SELECT max(ts) - min(ts) FROM x",
        "WITH x(id, ts) AS (SELECT * FROM events) SELECT ts - 1, (SELECT max(ts) FROM r) FROM x",
        "WITH a AS (SELECT datetime(ts) ts FROM r WHERE ts > '2026-12-05T01:00'),
              b AS (SELECT unixepoch(ts) ts FROM a) SELECT max(ts) - min(ts) FROM (SELECT * FROM b)",
        "SELECT max(e.ts) - min(e.ts), max(r.ts) FROM events e JOIN r USING (id)",
        "SELECT ts - 1 FROM events WHERE id IN (SELECT id FROM r WHERE ts > '2026-01-01')",
        "SELECT ts - 1, (SELECT max(ts) FROM r) FROM events, invoice",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT i / 2 FROM n",
    ] {
        assert_advice(&mut mcp, sql, 0, "");
    }
    for sql in [
        "SELECT max(a.ts) - min(a.ts), max(e.ts) FROM events AS e LEFT JOIN r a ON a.id = e.id",
        "SELECT (SELECT r.ts - e.ts FROM events e) FROM r",
        "SELECT b - a FROM (SELECT min(ts) a, max(ts) b FROM r)",
        "WITH x(n, t) AS MATERIALIZED (SELECT id, ts FROM r) SELECT y.t - 1 FROM (SELECT x.* FROM x) y",
        "SELECT ts - 1 FROM events UNION SELECT ts - 1 FROM r",
    ] {
        assert_advice(&mut mcp, sql, 0, "is a time stored as text");
    }
}
