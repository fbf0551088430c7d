//! Strings that stand for other types, and national text.

use serde_json::json;

use crate::support::firewall::Firewall;
use crate::support::oracle::{self, Mirror};
use crate::support::{Answer, Mcp, Suite, assert_contains, assert_lacks, serve, tests};

const SCHEMA: &[&str] = &[
    "CREATE TABLE t (id NUMBER(9), code CHAR(10), note VARCHAR2(30), tag RAW(4), made DATE, title NVARCHAR2(9))",
    r"INSERT INTO t VALUES (1, 'ABC', '0xbeef', HEXTORAW('BEEF'), DATE '2020-01-02', 'ış\')",
    "CREATE SYNONYM other_name FOR t",
];

pub fn register(suite: &mut Suite) {
    suite.add(
        oracle::NEEDS,
        tests![
            a_string_takes_the_type_of_its_column,
            a_date_with_its_year_last_is_not_misread,
            minds_the_character_sets
        ],
    );
}

fn find(mcp: &mut Mcp, from: &str, value: &str) -> Answer {
    mcp.call(
        "query_database",
        json!({"query": format!("SELECT id FROM {from}"), "params": {"v": value}}),
    )
}

/// The stand-in ignores padding in any comparison, so for CHAR this also reads what was sent.
fn a_string_takes_the_type_of_its_column() {
    let mirror = Mirror::start(SCHEMA, &[]);
    let firewall = Firewall::before(mirror.port);
    let mut mcp = serve(
        &firewall.reroute(&mirror.dsn()),
        "readonly = false\nallow_writes = true",
    );
    for (from, value, sent) in [
        (
            "t WHERE code = :v",
            "ABC",
            "code = CAST(:1 AS CHAR(3 CHAR))",
        ),
        (
            "t WHERE UPPER(code) IN (:v)",
            "ABC ",
            "IN (CAST(:1 AS CHAR(4 CHAR)))",
        ),
        (
            "other_name x WHERE :v = x.code",
            "ABC",
            "CAST(:1 AS CHAR(3 CHAR)) = x.code",
        ),
        (
            "t WHERE code IS NOT NULL AND note = :v",
            "0xbeef",
            "note = :1",
        ),
        ("t WHERE note = :v AND tag = :v", "0xbeef", "tag = :2"),
        (
            "t WHERE made BETWEEN :v AND :v",
            "2020-01-02T03:00:00+03:00",
            "2020-01-02 00:00:00",
        ),
    ] {
        let answer = find(&mut mcp, from, value);
        assert_eq!(answer.rows(), "[[1]]", "{from}");
        assert_lacks(&answer.ok(), "warnings");
        assert_contains(&firewall.sent(), sent);
    }
    assert_contains(
        &find(&mut mcp, "t WHERE RAWTOHEX(tag) = :v", "0xbeef").ok(),
        "was sent as text",
    );

    // These have the name of a DATE column, and hold text.
    let day = "TO_CHAR(made, 'YYYY-MM-DD')";
    for query in [
        format!("WITH d AS (SELECT id, {day} AS made FROM t) SELECT id FROM d WHERE made = :v"),
        format!(
            "WITH d (id, made) AS (SELECT id, {day} FROM t) SELECT id FROM d WHERE made IN (:v)"
        ),
        format!("SELECT id FROM (SELECT id, {day} made FROM t) d WHERE :v = d.made"),
    ] {
        let answer = mcp.call(
            "query_database",
            json!({"query": query, "params": {"v": "2020-01-02"}}),
        );
        assert_eq!(answer.rows(), "[[1]]", "{query}");
    }

    let moment = "2020-01-02T03:04:05+01:00";
    let insert = "INSERT INTO t (id, note, made, tag) VALUES (2, :moment, :moment, :tag)";
    mcp.call(
        "execute_write",
        json!({"query": insert, "params": {"moment": moment, "tag": "0x00ff"}}),
    )
    .ok();
    let stored = mcp
        .query("SELECT note, made, tag FROM t WHERE id = 2")
        .json();
    assert_eq!(
        stored["rows"],
        json!([[moment, "2020-01-02T02:04:05", "0x00ff"]])
    );
}

/// The stand-in would not misread these, so this shows only that they do not reach it unannounced.
fn a_date_with_its_year_last_is_not_misread() {
    let mirror = Mirror::start(SCHEMA, &[]);
    let mut mcp = serve(&mirror.dsn(), "readonly = false\nallow_writes = true");
    for date in [
        "01-DEC-26",
        "01.12.26",
        "1/12/2020 06:00",
        "01 December 2020",
    ] {
        assert_contains(
            &find(&mut mcp, "t WHERE made >= :v", date).error(),
            "the year first",
        );
        assert_contains(
            &mcp.query(&format!("SELECT id FROM t WHERE made >= '{date}'"))
                .error(),
            "the year first",
        );
        assert_lacks(&find(&mut mcp, "t WHERE note = :v", date).ok(), "warnings");
        assert_contains(
            &find(&mut mcp, "t WHERE TRIM(note) = :v", date).ok(),
            "the year first",
        );
    }
    let told = find(
        &mut mcp,
        "t WHERE made = TO_DATE(:v, 'DD.MM.YYYY')",
        "02.01.2020",
    );
    assert_eq!(told.rows(), "[[1]]");
    assert_lacks(&told.ok(), "warnings");
    for sound in [
        "note LIKE '10.1.10.%'",
        "TRIM(note) = '10.1.10.5'",
        "TO_CHAR(made, 'DD.MM.YY') = '02.01.20'",
    ] {
        assert_lacks(
            &mcp.query(&format!("SELECT id FROM t WHERE {sound}")).ok(),
            "warnings",
        );
    }
    for row in [
        "(id, made) VALUES (2, '01-DEC-26')",
        "VALUES (2, 'A', 'added', NULL, '01-DEC-26', NULL)",
    ] {
        let insert = json!({"query": format!("INSERT INTO t {row}")});
        assert_contains(&mcp.call("execute_write", insert).error(), "the year first");
    }
    mcp.call(
        "execute_write",
        json!({"query": "INSERT INTO t (id, note) VALUES (2, '01-DEC-26')"}),
    )
    .ok();
}

/// The stand-in only claims these character sets.
fn minds_the_character_sets() {
    let mirror = Mirror::start(SCHEMA, &[]);
    mirror.backend.sql(
        "ALTER VIEW sys.nls_database_parameters RENAME TO seerdb_parameters;
         CREATE VIEW sys.nls_database_parameters (parameter, value) AS
         VALUES ('NLS_CHARACTERSET', 'WE8MSWIN1252'), ('NLS_NCHAR_CHARACTERSET', 'UTF8')",
    );
    let firewall = Firewall::before(mirror.port);
    let mut mcp = serve(&firewall.reroute(&mirror.dsn()), "");
    assert_contains(
        &mcp.query("SELECT title FROM t").error(),
        "CAST(TITLE AS VARCHAR2",
    );
    assert_eq!(
        mcp.rows("SELECT CAST(title AS VARCHAR2(4000)) FROM t"),
        r#"[["ış\\"]]"#
    );
    assert_eq!(find(&mut mcp, "t WHERE title = :v", r"ış\").rows(), "[[1]]");
    assert_contains(&firewall.sent(), r"\0131\015F\005C");
}
