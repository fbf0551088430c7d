//! Values on their way out, and parameters on their way in.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::serve;
use crate::support::postgres::{self, NEEDS, PASSWORD, USER};
use crate::support::{Need, Scratch, Suite, assert_contains, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            every_type_follows_its_rule_whatever_the_server_settings,
            offsets_keep_their_minutes_and_seconds,
            other_encodings_arrive_as_utf8,
            parameters_compare_without_casts,
            a_parameter_is_a_real_only_beside_one,
        ],
    );
    let locales = Need::Machine(
        || Path::new(GERMAN).is_file(),
        "locale sources: apt install locales",
    );
    suite.add(
        &[NEEDS, &[locales]].concat(),
        tests![money_comes_back_where_a_comma_is_the_point],
    );
}

const GERMAN: &str = "/usr/share/i18n/locales/de_DE";

const TYPES: &str = "CREATE TYPE mood AS ENUM ('calm', '{odd, one}'); CREATE TYPE pair AS (n int, t text);
    CREATE DOMAIN amount AS numeric(6,2); CREATE DOMAIN positive AS amount; CREATE DOMAIN trio AS int[];";

const VALUES: &[(&str, &str)] = &[
    (
        "true, NULL::bool, 7::int2, 4000000000::oid, 2^53::int8 > 0",
        "true,null,7,4000000000,true",
    ),
    (
        "9007199254740993::int8, -0.50::numeric, 'NaN'::numeric",
        r#""9007199254740993","-0.50","NaN""#,
    ),
    (
        "0.1::float8 + 0.2::float8, 1.1::float4, '-inf'::float4",
        r#"0.30000000000000004,1.1,"-Infinity""#,
    ),
    (
        "(-1234567.8)::money, ARRAY[1000.05::money]",
        r#""-1234567.80",["1000.05"]"#,
    ),
    (
        "date '2025-03-04', timestamp '2025-03-04 05:06:07.08'",
        r#""2025-03-04","2025-03-04T05:06:07.08""#,
    ),
    (
        "date '0044-03-15 BC', timestamp '0001-12-31 23:00 BC'",
        r#""-0043-03-15","0000-12-31T23:00:00""#,
    ),
    (
        "date '12345-01-02', '-infinity'::timestamptz",
        r#""+12345-01-02","-infinity""#,
    ),
    (
        "timetz '10:00-03', timetz '10:00:00.5+05:45'",
        r#""10:00:00-03:00","10:00:00.5+05:45""#,
    ),
    (
        "interval '-1 day 2 hours', time '24:00'",
        r#""-1 days +02:00:00","24:00:00""#,
    ),
    (
        r"'\xc0ffee'::bytea, 'a\', 'é'::char(2)",
        r#""0xc0ffee","a\\","é ""#,
    ),
    (
        r#"'{"a":1.0e2}'::json, ARRAY['{"b":"x\"y"}'::json]"#,
        r#"{"a":1.0e2},[{"b":"x\"y"}]"#,
    ),
    (
        "'{odd, one}'::mood, enum_range(NULL::mood)",
        r#""{odd, one}",["calm","{odd, one}"]"#,
    ),
    (
        "1.5::positive, ARRAY[2::positive, NULL]",
        r#""1.50",["2.00",null]"#,
    ),
    (
        "'{1,2}'::trio, ARRAY['{1,2}'::trio, '{3}'::trio]",
        "[1,2],[[1,2],[3]]",
    ),
    (
        "ARRAY[(1, 'a b')::pair], ARRAY[ROW(2)]",
        r#"["(1,\"a b\")"],["(2)"]"#,
    ),
    (
        "'[0:1][5:5]={{t},{NULL}}'::bool[], '{}'::date[]",
        "[[true],[null]],[]",
    ),
    (
        r"ARRAY['NULL', '', '\', ' }', NULL]",
        r#"["NULL","","\\"," }",null]"#,
    ),
    (
        "ARRAY[box '(1,1),(0,0)', box '(3,3),(2,2)']",
        r#"["(1,1),(0,0)","(3,3),(2,2)"]"#,
    ),
    (
        "'1 2'::int2vector, point(1, 2), 'pg_class'::regclass",
        r#""1 2","(1,2)","pg_class""#,
    ),
];

fn every_type_follows_its_rule_whatever_the_server_settings() {
    let hostile = [
        "DateStyle = 'German'",
        "IntervalStyle = sql_standard",
        "bytea_output = escape",
        "extra_float_digits = -10",
        "standard_conforming_strings = off",
        "client_encoding = LATIN1",
        "array_nulls = off",
        "client_min_messages = debug5",
        "default_transaction_isolation = serializable",
    ];
    for settings in [&[][..], &hostile] {
        let db = postgres::database(TYPES);
        for setting in settings {
            db.sql(&format!("ALTER DATABASE {} SET {setting}", db.name));
        }
        let mut mcp = serve(&db.dsn(), "");
        for (select, row) in VALUES {
            assert_eq!(
                mcp.rows(&format!("SELECT {select}")),
                format!("[[{row}]]"),
                "{select}"
            );
        }
    }
}

fn offsets_keep_their_minutes_and_seconds() {
    let db = postgres::database("");
    let mut mcp = serve(&format!("{}?timezone=Asia/Kathmandu", db.dsn()), "");
    assert_eq!(
        mcp.rows("SELECT timestamptz '2025-01-01 00:00Z', timestamptz '0002-01-01 00:00Z BC'"),
        r#"[["2025-01-01T05:45:00+05:45","-0001-01-01T05:41:16+05:41:16"]]"#
    );
}

fn other_encodings_arrive_as_utf8() {
    let admin = postgres::database("");
    for (encoding, letter) in [("LATIN1", 'é'), ("SQL_ASCII", '\u{fffd}')] {
        let mut db = admin.clone();
        db.name = format!("{}_{}", admin.name, encoding.to_lowercase());
        admin.sql(&format!(
            "CREATE DATABASE {} TEMPLATE template0 ENCODING '{encoding}'",
            db.name
        ));
        db.sql(r"DO $$ BEGIN EXECUTE format('CREATE TABLE t AS SELECT %L::text %1$I', E'caf\xe9'); END $$");
        let mut mcp = serve(&db.dsn_as(USER, PASSWORD), "");
        let table = mcp.query("SELECT * FROM t").table();
        assert_eq!(table.columns, [format!("caf{letter}")]);
        assert_eq!(table.rows.get(), format!(r#"[["caf{letter}"]]"#));
        assert_contains(
            &mcp.call("describe_table", json!({"table_name": "t"})).ok(),
            &format!("caf{letter}"),
        );
    }
}

fn parameters_compare_without_casts() {
    let db = postgres::database(
        r#"CREATE TABLE t (n int, day date, tag text); INSERT INTO t VALUES (1, '2025-01-02', 'a"\'), (2, NULL, 'b')"#,
    );
    let mut mcp = serve(&db.dsn(), "");
    for (condition, value, rows) in [
        ("n = :x", json!("2"), "[[2]]"),
        ("n < :x", json!(1.5), "[[1]]"),
        ("n < :x", json!(5_000_000_000_u64), "[[1],[2]]"),
        ("day = :x", json!("2025-01-02"), "[[1]]"),
        ("left(tag, :x) = 'a'", json!(1), "[[1]]"),
        ("(n = 1) = :x", json!(false), "[[2]]"),
        ("n = ANY(:x)", json!([2, null, 0.5]), "[[2]]"),
        ("tag = ANY(:x)", json!(["a\"\\", "b,c"]), "[[1]]"),
        ("n = ANY(:x)", json!([]), "[]"),
        ("concat(tag, :x) = 'bc'", json!("c"), "[[2]]"),
        (":x IS NULL OR tag = :x", json!("b"), "[[2]]"),
        (":x IS NULL OR n = :x", json!(null), "[[1],[2]]"),
        (":x IS NOT NULL AND day >= :x", json!("2025-01-01"), "[[1]]"),
    ] {
        let query = format!("SELECT n FROM t WHERE {condition} ORDER BY n");
        assert_eq!(
            mcp.call(
                "query_database",
                json!({"query": query, "params": {"x": value}})
            )
            .rows(),
            rows,
            "{query}"
        );
    }
}

fn a_parameter_is_a_real_only_beside_one() {
    let db = postgres::database(
        r#"CREATE TABLE t (r real, n int, tag text, j jsonb); INSERT INTO t VALUES (1.1, 1, '10', '{"a":1}')"#,
    );
    let mut mcp = serve(&db.dsn(), "");
    let mut ask = |select: &str, x| {
        mcp.call(
            "query_database",
            json!({"query": format!("SELECT {select} FROM t"), "params": {"x": x}}),
        )
    };
    for (select, value, row) in [
        ("r > :x, r >= :x", json!(1.1), "false,true"),
        ("r = ANY(:x)", json!([1.1, 2]), "true"),
        ("r IN (:x)", json!([1.1]), "true"),
        ("n < :x", json!(1.1), "true"),
        ("n = ANY(:x)", json!([1.1, 1]), "true"),
        ("pg_typeof(r * (:x))", json!(1.1), r#""double precision""#),
        (":x, round(:x)", json!(1.1), r#""1.1","1""#),
        ("j @> :x", json!(r#"{"a":1}"#), "true"),
        ("j -> 'a' = :x", json!(1), "true"),
        ("j -> 'a' = :x::jsonb", json!("1"), "true"),
    ] {
        assert_eq!(ask(select, value).rows(), format!("[[{row}]]"), "{select}");
    }
    // As text, '10' would be less than 9.
    assert_contains(
        &ask("tag < :x", json!(9)).error(),
        "operator does not exist",
    );
    assert_contains(
        &ask("j = :x", json!("{broken")).error(),
        "invalid input syntax",
    );
}

fn money_comes_back_where_a_comma_is_the_point() {
    let locales = Scratch::new();
    let mut localedef = Command::new("localedef");
    assert!(
        localedef
            .args(["-f", "UTF-8", "-i", GERMAN, &locales.file("de_DE")])
            .status()
            .unwrap()
            .success()
    );
    assert!(
        Command::new("chmod")
            .arg("-R")
            .arg("a+rX")
            .arg(locales.path())
            .status()
            .unwrap()
            .success()
    );
    let builder =
        postgres::Server::builder().variable("LOCPATH", &locales.path().to_string_lossy());
    let server = builder.setting("lc_monetary", "de_DE").start();
    let mut mcp = serve(&server.admin().dsn(), "");
    let query = "SELECT m, m::text LIKE '%1.234,50%', m = :v FROM CAST(-1234.5 AS money) m";
    let answer = mcp.call(
        "query_database",
        json!({"query": query, "params": {"v": "-1234.50"}}),
    );
    assert_eq!(answer.rows(), r#"[["-1234.50",true,true]]"#);
}
