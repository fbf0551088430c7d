//! A parameter is compared as it was given.

use serde_json::{Value, json};

use super::Tests;
use crate::support::firebird::Version;
use crate::support::{Answer, Mcp, assert_contains, serve};

pub const TESTS: Tests = &[
    ("parameters_keep_their_digits", parameters_keep_their_digits),
    (
        "nothing_is_rounded_or_cut_before_it_is_compared",
        nothing_is_rounded_or_cut_before_it_is_compared,
    ),
    (
        "a_parameter_means_the_same_beside_any_other",
        a_parameter_means_the_same_beside_any_other,
    ),
    ("a_row_count_is_never_cast", a_row_count_is_never_cast),
    (
        "a_zone_is_honoured_or_refused",
        a_zone_is_honoured_or_refused,
    ),
];

fn parameters_keep_their_digits(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE t (qty INT, price NUMERIC(9,2), code VARCHAR(4)); INSERT INTO t VALUES (2, 100, '?');",
    );
    let mut mcp = serve(&db.dsn(), "");
    for (query, value, rows) in [
        (
            "SELECT qty FROM t WHERE code = '?' AND qty > :v",
            json!(1.5),
            "[[2]]",
        ),
        ("SELECT qty FROM t WHERE qty = :v", json!(2.4), "[]"),
        (
            "SELECT qty FROM t WHERE qty IN (:v)",
            json!([1, 2.4, 1.6]),
            "[]",
        ),
        (
            "SELECT qty FROM t WHERE qty NOT IN (:v)",
            json!([]),
            "[[2]]",
        ),
        (
            "SELECT qty FROM t WHERE qty BETWEEN :v AND 9 AND price > :v",
            json!(-0.5),
            "[[2]]",
        ),
        ("SELECT qty FROM t WHERE qty < :v", json!(1e100), "[[2]]"),
        ("SELECT price * :v FROM t", json!(0.075), r#"[["7.50000"]]"#),
        (
            "SELECT qty FROM t WHERE :v IS NULL OR qty = :v",
            json!(null),
            "[[2]]",
        ),
    ] {
        let answer = mcp.call(
            "query_database",
            json!({"query": query, "params": {"v": value}}),
        );
        assert_eq!(answer.rows(), rows, "{query}");
    }
}

fn nothing_is_rounded_or_cut_before_it_is_compared(version: Version) {
    let db = version.database(
        "DEFAULT CHARACTER SET UTF8",
        "CREATE TABLE t (qty SMALLINT, price NUMERIC(9,2), f FLOAT, d DATE, m TIMESTAMP, c CHAR(3), v VARCHAR(3));
         CREATE INDEX by_qty ON t (qty); CREATE INDEX by_day ON t (d); CREATE INDEX by_text ON t (v);
         INSERT INTO t VALUES (2, 1.25, 16777216, '2020-01-02', '2020-01-02 03:04:05.25', 'ab', 'abç');",
    );
    let mut mcp = serve(&db.dsn(), "");
    for (condition, value, count) in [
        ("qty > :v", json!("1.5"), 1),
        ("qty = :v", json!("2.4"), 0),
        ("qty = :v", json!(" 1.6 "), 0),
        (
            "qty = :v",
            json!("2.000000000000000000000000000000000000000000"),
            1,
        ),
        ("qty IN (:v)", json!(["1.5", "2.4"]), 0),
        ("qty IN (:v)", json!((2..1400).collect::<Vec<_>>()), 1),
        ("qty < :v", json!(5_000_000_000u64), 1),
        ("qty * :v = 3", json!("1.5"), 1),
        ("qty / :v = 0.0", json!(3), 1),
        ("price = :v", json!("1.254"), 0),
        ("price < :v", json!("1.251"), 1),
        ("price < :v", json!(30_000_000), 1),
        ("f < :v", json!(16_777_217), 1),
        ("d < :v", json!("2020-01-02T00:00:01"), 1),
        ("d = :v", json!("2020-01-02T10:00"), 0),
        ("d = :v", json!("2020-01-02T00:00:00.000000"), 1),
        ("d + :v > m", json!(1), 1),
        ("m = :v", json!("2020-01-02T03:04:05.25"), 1),
        (
            "m = CAST(:v AS TIMESTAMP)",
            json!("2020-01-02T03:04:05.250000"),
            1,
        ),
        ("m > :v", json!("2020-01-02"), 1),
        ("v = :v", json!("abçd"), 0),
        ("v < :v", json!("abçd"), 1),
        ("v = :v", json!("ç".repeat(20_000)), 0),
        ("v LIKE :v", json!(format!("{}b_", "%".repeat(40))), 1),
        ("v STARTING WITH :v", json!("abçd"), 0),
        ("c = :v", json!("ab"), 1),
        ("c = :v", json!("ab x"), 0),
        ("COALESCE(:v, c) || '.' = 'a.'", json!("a"), 1),
    ] {
        let answer = count_where(&mut mcp, condition, &value);
        assert!(
            answer.text.contains(&format!("[[{count}]]")),
            "{condition}: {}",
            answer.text
        );
    }
    for (condition, value, error) in [
        ("m < :v", "2020-01-02T03:04:05.25001", "4 decimals"),
        (
            "qty < :v",
            "2.000000000000000000000000000000000000000001",
            "more digits",
        ),
        ("qty < :v", "many", "conversion error"),
        (":v = :v", "a", "CAST(:name"),
    ] {
        assert_contains(
            &count_where(&mut mcp, condition, &json!(value)).error(),
            error,
        );
    }
    let paged = json!({"query": "SELECT FIRST :n SKIP :s qty, :x FROM t", "params": {"n": 1, "s": 0, "x": 2.5}});
    assert_eq!(mcp.call("query_database", paged).rows(), r#"[[2,"2.5"]]"#);
}

fn a_parameter_means_the_same_beside_any_other(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE part (code VARCHAR(5), price NUMERIC(9,2), f FLOAT, wide DOUBLE PRECISION);
         INSERT INTO part VALUES ('5', 10, 0.1, 1); INSERT INTO part VALUES ('005', 20, 2, 2);
         INSERT INTO part VALUES ('5.0', 30, 3, 3);",
    );
    let mut mcp = serve(&db.dsn(), "readonly = false\nallow_writes = true");
    let too_precise: Value = serde_json::from_str(&format!("1.{}1", "0".repeat(40))).unwrap();
    for (condition, value) in [
        ("code = :v", json!(5)),
        (":v = code", json!(5)),
        ("code IN (:v)", json!((5..100).collect::<Vec<_>>())),
        ("code BETWEEN :v AND :v", json!(5)),
        ("f = :v", json!(0.1)),
        ("wide = :v", too_precise),
    ] {
        // The server refuses each of these columns until its own parameter has a type.
        for (column, shown) in [
            ("price * :x", r#""20.00""#),
            ("price * (:x)", r#""20.00""#),
            (":x", "2"),
            ("COALESCE(:x, :x) + :x * :x", "6"),
        ] {
            let query = format!("SELECT code, {column} FROM part WHERE {condition}");
            let answer = mcp.call(
                "query_database",
                json!({"query": query, "params": {"v": value, "x": 2}}),
            );
            assert_eq!(answer.rows(), format!(r#"[["5",{shown}]]"#), "{query}");
        }
    }

    let delete = "DELETE FROM part WHERE code = :c AND current_date + :n > current_date";
    mcp.call(
        "execute_write",
        json!({"query": delete, "params": {"c": 5, "n": 1}}),
    )
    .json();
    assert_eq!(
        mcp.rows("SELECT code FROM part ORDER BY price"),
        r#"[["005"],["5.0"]]"#
    );

    db.sql(
        "INSERT INTO part (code, price) VALUES ('5', 10); INSERT INTO part (code) VALUES ('A-1')",
    );
    let query = "SELECT code, price * :r FROM part WHERE code = :c";
    let answer = mcp.call(
        "query_database",
        json!({"query": query, "params": {"c": 5, "r": 1.2}}),
    );
    assert_eq!(answer.rows(), r#"[["5","12.000"]]"#);
}

fn a_row_count_is_never_cast(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE inv (total NUMERIC(9,2));
         INSERT INTO inv VALUES (10); INSERT INTO inv VALUES (20); INSERT INTO inv VALUES (30);",
    );
    let mut mcp = serve(&db.dsn(), "");
    let mut ask = |query: &str, n: Value| {
        mcp.call(
            "query_database",
            json!({"query": query, "params": {"r": 1.2, "n": n}}),
        )
    };
    for (head, tail, total) in [
        ("", "FETCH FIRST :n ROWS ONLY", "12.000"),
        (
            "",
            "offset :n rows fetch next /* page */ :n rows only",
            "24.000",
        ),
        ("", "ROWS :n", "12.000"),
        ("", "ROWS (1) TO :n", "12.000"),
        ("", "ROWS :n + 1 TO :n + :n", "24.000"),
        ("FIRST :n SKIP :n", "", "24.000"),
        ("FIRST (:n)", "", "12.000"),
    ] {
        // A number that stands alone needs a cast, like the operand.
        let query = format!("SELECT {head} total * :r, :r FROM inv ORDER BY total {tail}");
        for one in [json!(1), json!("1"), json!(1.0)] {
            assert_eq!(
                ask(&query, one).rows(),
                format!(r#"[["{total}","1.2"]]"#),
                "{query}"
            );
        }
        if !tail.contains('+') {
            assert_contains(&ask(&query, json!(1.5)).error(), "whole number");
        }
    }
    let star = "SELECT FIRST :n * FROM inv WHERE total > :r";
    assert_contains(&ask(star, json!(1.5)).error(), "whole number");
    let no_count = "SELECT :n FROM inv WHERE '1.2' SIMILAR TO :r ROWS 1";
    assert_eq!(ask(no_count, json!(7)).rows(), "[[7]]");
    if version == Version::Four {
        let tiles = "SELECT NTILE(:n) OVER (ORDER BY total), :r FROM inv ORDER BY total ROWS 1";
        assert_eq!(ask(tiles, json!(2)).rows(), r#"[[1,"1.2"]]"#);
    }
}

fn a_zone_is_honoured_or_refused(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE t (m TIMESTAMP); INSERT INTO t VALUES ('2020-01-02');",
    );
    let mut mcp = serve(&db.dsn(), "");
    if version == Version::Three {
        return assert_contains(
            &count_where(&mut mcp, "m < :v", &json!("2021-01-01T00:00:00Z")).error(),
            "zone",
        );
    }
    let istanbul = "TIMESTAMP '2020-01-02 01:04:05.25 Europe/Istanbul'";
    assert_eq!(
        mcp.rows(&format!(
            "SELECT {istanbul}, TIME '23:30 -05:30', CAST('1.50' AS DECFLOAT) FROM t"
        )),
        r#"[["2020-01-02T01:04:05.25+03:00","23:30:00-05:30","1.50"]]"#
    );
    let now = mcp
        .query("SELECT CURRENT_TIMESTAMP, CURRENT_TIME FROM t")
        .json()["rows"][0][0]
        .clone();
    for (condition, value) in [
        (
            &*format!("{istanbul} = :v"),
            json!("2020-01-01T22:04:05.25Z"),
        ),
        ("CAST(m AS DATE) < :v", json!("2020-01-04T00:00:00-03:00")),
        ("CURRENT_TIMESTAMP >= :v", now),
        (
            "CAST(1 AS DECFLOAT(16)) < :v",
            json!("1.00000000000000000001"),
        ),
        ("CAST(1 AS BIGINT) < :v", json!("1.00000000000000000001")),
    ] {
        assert_eq!(
            count_where(&mut mcp, condition, &value).rows(),
            "[[1]]",
            "{condition}"
        );
    }
}

fn count_where(mcp: &mut Mcp, condition: &str, value: &Value) -> Answer {
    let query = format!("SELECT COUNT(*) FROM t WHERE {condition}");
    mcp.call(
        "query_database",
        json!({"query": query, "params": {"v": value}}),
    )
}
