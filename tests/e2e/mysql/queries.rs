//! Values, parameters, and what a call leaves behind.

use serde_json::json;

use super::{Test, warnings};
use crate::support::mysql::Flavor;
use crate::support::{assert_contains, serve, wait_until};

pub const ON_ALL: &[Test] = &[
    ("stored_values_are_exact", stored_values_are_exact),
    (
        "parameters_keep_their_type_and_digits",
        parameters_keep_their_type_and_digits,
    ),
    (
        "nothing_is_left_for_the_next_call",
        nothing_is_left_for_the_next_call,
    ),
    (
        "the_server_has_limits_of_its_own",
        the_server_has_limits_of_its_own,
    ),
    ("a_namesake_lends_no_type", a_namesake_lends_no_type),
    (
        "a_value_takes_the_form_of_its_column",
        a_value_takes_the_form_of_its_column,
    ),
    ("bits_are_never_guessed", bits_are_never_guessed),
    ("errors_say_what_to_do", errors_say_what_to_do),
];

fn stored_values_are_exact(flavor: Flavor) {
    let json = if flavor != Flavor::MariaDb {
        r#"{"a":[1,2]}"#
    } else {
        r#""{\"a\": [1, 2]}""#
    };
    let cases = [
        ("date", "'0000-00-00'", r#""0000-00-00""#),
        ("date", "'2020-07-00'", r#""2020-07-00""#),
        ("datetime", "'0000-00-00'", r#""0000-00-00T00:00:00""#),
        (
            "timestamp(6)",
            "'2030-01-02 00:00:00.000070'",
            r#""2030-01-02T00:00:00.00007""#,
        ),
        ("time", "'838:59:59'", r#""838:59:59""#),
        ("time(3)", "'-00:00:00.5'", r#""-00:00:00.5""#),
        ("time", "'-100:02:03'", r#""-100:02:03""#),
        ("year", "1999", "1999"),
        ("tinyint unsigned", "255", "255"),
        ("mediumint", "-8388608", "-8388608"),
        ("int unsigned", "4294967295", "4294967295"),
        (
            "bigint unsigned",
            "9223372036854775808",
            r#""9223372036854775808""#,
        ),
        ("bit(1)", "1", "1"),
        ("bit(12)", "49", "49"),
        ("bit(64)", "~0", r#""18446744073709551615""#),
        ("float", "16.1", "16.1"),
        (
            "decimal(40,30)",
            "-1e-30",
            r#""-0.000000000000000000000000000001""#,
        ),
        ("json", r#"'{"a": [1, 2]}'"#, json),
        ("enum('on','off')", "'off'", r#""off""#),
        ("set('a','b')", "'b,a'", r#""a,b""#),
        ("text CHARACTER SET latin5", "'Iğdır'", r#""Iğdır""#),
        ("varchar(9) COLLATE utf8mb4_bin", "'🔩'", r#""🔩""#),
        ("blob", "'ok'", r#""0x6f6b""#),
        (
            "point",
            "POINT(0, 0)",
            r#""0x00000000010100000000000000000000000000000000000000""#,
        ),
    ];
    let columns: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(at, case)| format!("c{at} {}", case.0))
        .collect();
    let db = flavor.database(&format!(
        "SET sql_mode = ''; CREATE TABLE t ({}); INSERT INTO t VALUES ({})",
        columns.join(", "),
        cases.map(|case| case.1).join(", ")
    ));
    let mut mcp = serve(&db.dsn(), "");
    assert_eq!(
        mcp.rows("SELECT * FROM t"),
        format!("[[{}]]", cases.map(|case| case.2).join(","))
    );
    if flavor != Flavor::MariaDb {
        let lookup =
            json!({"query": "SELECT 1 FROM t WHERE c17 = :v", "params": {"v": {"a": [1, 2]}}});
        assert_eq!(mcp.call("query_database", lookup).rows(), "[[1]]");
    }
    assert_eq!(
        mcp.rows("SELECT (SELECT c13 FROM t), max(c13), max(ifnull(c13, c13)) + 0 FROM t"),
        "[[49,49,49]]"
    );
}

fn parameters_keep_their_type_and_digits(flavor: Flavor) {
    let db = flavor.database(
        "CREATE TABLE t (id int, day date, amount decimal(30,2));
         INSERT INTO t VALUES (1, '2030-01-02', 12345678901234567890.01), (2, '2030-01-03', 12345678901234567890.02)",
    );
    let mut mcp = serve(&db.dsn(), "");
    for (query, params, rows) in [
        (
            "SELECT id FROM t WHERE day > :v",
            json!({"v": "2030-01-02"}),
            "[[2]]",
        ),
        (
            "SELECT amount + :v FROM t WHERE id = :id",
            json!({"v": 0.1, "id": "1"}),
            r#"[["12345678901234567890.11"]]"#,
        ),
        (
            "SELECT id FROM t WHERE id IN (:v) ORDER BY id LIMIT :n",
            json!({"v": [2, 1], "n": 1}),
            "[[1]]",
        ),
        (
            "SELECT :v = ~0, :w IS NULL, :x > 1e200",
            json!({"v": u64::MAX, "w": null, "x": 1e300}),
            "[[1,1,1]]",
        ),
        (
            "SELECT 'a:b', :v AS `c:d` # :e",
            json!({"v": "\\'"}),
            r#"[["a:b","\\'"]]"#,
        ),
    ] {
        assert_eq!(
            mcp.call("query_database", json!({"query": query, "params": params}))
                .rows(),
            rows,
            "{query}"
        );
    }
}

fn a_namesake_lends_no_type(flavor: Flavor) {
    let db = flavor.database(
        "CREATE TABLE rd (id int, temp float); INSERT INTO rd VALUES (1, 16.1), (2, 16.14), (3, 20);
         CREATE TABLE fixed (id int, temp decimal(4,1)); INSERT INTO fixed VALUES (1, 16.1);
         CREATE TABLE goal (aim decimal(4,1)); INSERT INTO goal VALUES (16.1)",
    );
    let mut cases = vec![
        (
            "SELECT id, ROUND(AVG(temp), 1) AS temp FROM rd GROUP BY id HAVING temp >= :v",
            3,
        ),
        (
            "SELECT id FROM (SELECT id, ROUND(temp, 1) temp FROM rd) x WHERE temp >= :v",
            3,
        ),
        (
            "SELECT id FROM (SELECT ROUND(temp, 1) 'temp', id FROM rd) rd WHERE rd.temp >= :v",
            3,
        ),
        (
            "SELECT id FROM fixed t WHERE t.temp = :v UNION ALL SELECT id FROM rd t WHERE t.temp > 19",
            2,
        ),
        (
            "SELECT 1 FROM (SELECT temp FROM rd UNION ALL SELECT aim FROM goal) x WHERE temp >= :v",
            4,
        ),
        // These do meet the stored column.
        ("SELECT ROUND(temp) AS temp FROM rd r WHERE r.temp = :v", 1),
        (
            "SELECT DISTINCT temp FROM (SELECT id, temp FROM rd) x WHERE x.temp = :v",
            1,
        ),
        (
            "SELECT 1 FROM (SELECT temp FROM rd WHERE temp = :v UNION ALL SELECT aim FROM goal) x",
            2,
        ),
    ];
    if flavor != Flavor::MySql57 {
        cases.push((
            "WITH c (temp) AS (SELECT ROUND(temp, 1) FROM rd) SELECT 1 FROM c WHERE temp >= :v",
            3,
        ));
        cases.push((
            "WITH c AS (SELECT aim AS temp FROM goal) SELECT 1 FROM c t WHERE t.temp = :v UNION ALL SELECT 1 FROM rd t",
            4,
        ));
    }
    if flavor == Flavor::MySql {
        cases.push((
            "SELECT 1 FROM (SELECT ROUND(temp, 1) FROM rd) AS x (temp) WHERE temp >= :v",
            3,
        ));
    }
    let mut mcp = serve(&db.dsn(), "readonly = false\nallow_writes = true");
    for (query, rows) in cases {
        let answer = mcp.call(
            "query_database",
            json!({"query": query, "params": {"v": 16.1}}),
        );
        assert_eq!(
            answer.json()["rows"].as_array().unwrap().len(),
            rows,
            "{query}"
        );
    }
    let query = "DELETE FROM rd WHERE id IN (SELECT id FROM (SELECT id, ROUND(temp, 1) temp FROM rd LIMIT 9) x WHERE temp < :v)";
    mcp.call(
        "execute_write",
        json!({"query": query, "params": {"v": 16.1}}),
    )
    .ok();
    assert_eq!(db.sql("SELECT count(*) FROM rd"), "3");
}

fn a_value_takes_the_form_of_its_column(flavor: Flavor) {
    let db = flavor.database(
        "CREATE TABLE raw (id int, v blob, f float, d decimal(30,2)); CREATE TABLE note (id int, v text);
         INSERT INTO raw VALUES (1, x'ff00', 16.1, 12345678901234567890.01); INSERT INTO note VALUES (1, '0xff00')",
    );
    let mut mcp = serve(&db.dsn(), "readonly = false\nallow_writes = true");
    let params = json!({"v": "0xff00", "f": 16.1, "near": ["12345678901234567890.02", "1"], "list": ["0x", "0xFF00"]});
    for (condition, count) in [
        ("r.v = :v AND n.v = :v", 1),
        (":v = r.v AND `n`.`v` <=> :v", 1),
        ("r.v IN (:list) AND r.v BETWEEN :v AND :v", 1),
        ("r.v NOT IN (:list)", 0),
        ("r.v = UNHEX(SUBSTRING(:v, 3))", 1),
        ("f >= :f AND f <= :f", 1),
        ("d IN (:near)", 0),
        ("ROUND(COALESCE(f, 0), 1) = :f AND f * :f > 0", 1),
    ] {
        let query =
            format!("SELECT count(*) FROM raw AS r JOIN note n USING (id) WHERE {condition}");
        let answer = mcp.call("query_database", json!({"query": query, "params": params}));
        assert_eq!(answer.rows(), format!("[[{count}]]"), "{condition}");
        assert_eq!(warnings(&answer), "", "{condition}");
    }
    for (from, advice) in [
        ("raw WHERE left(v, 2) = :v", "UNHEX"),
        ("raw WHERE COALESCE(f, 0) = :f", "ROUND"),
        ("(SELECT id, f AS x FROM raw) s WHERE x <= :f", "ROUND"),
        ("raw WHERE IFNULL(d, 0) IN (:near)", "DECIMAL"),
    ] {
        let open = json!({"query": format!("SELECT id FROM {from}"), "params": params});
        assert_contains(&warnings(&mcp.call("query_database", open)), advice);
    }

    for query in [
        "INSERT INTO raw (v, id) VALUES (:v, 2), (:v, least(3, 4))",
        "INSERT raw VALUES (4, :v, :f, NULL)",
        "INSERT INTO raw SET id = 5, v = :v",
        "INSERT INTO note VALUES (2, :v)",
    ] {
        mcp.call("execute_write", json!({"query": query, "params": params}))
            .ok();
    }
    assert_eq!(
        db.sql("SELECT count(*) FROM raw WHERE v = x'ff00'; SELECT count(*) FROM note WHERE v = '0xff00'"),
        "5\n2"
    );
}

fn bits_are_never_guessed(flavor: Flavor) {
    let db = flavor.database(
        "CREATE TABLE t (id int, b bit(8), f bit(1)); INSERT INTO t VALUES (1, 48, 1), (2, 200, 0), (3, 1, 1);
         CREATE VIEW v AS SELECT id, coalesce(b) AS b FROM t;
         CREATE PROCEDURE plain() SELECT b, coalesce(f) FROM t ORDER BY id;
         CREATE PROCEDURE doubtful() SELECT coalesce(b) FROM t WHERE id = 3",
    );
    let mut mcp = serve(&db.dsn(), "readonly = false\nprocedures = ['*']");
    assert_eq!(
        mcp.rows("SELECT b FROM v ORDER BY id DESC"),
        "[[1],[200],[48]]"
    );
    assert_eq!(
        mcp.rows("SELECT max(f), if(id > 0, f, NULL) FROM t GROUP BY id, f ORDER BY id"),
        "[[1,1],[0,0],[1,1]]"
    );
    for (id, value) in [(1, 48), (2, 200), (3, 1)] {
        let answer = mcp.query(&format!(
            "SELECT (SELECT b FROM t WHERE id = {id}), count(*) FROM t"
        ));
        if flavor == Flavor::MariaDb && id == 3 {
            assert_contains(&answer.error(), "CAST(");
        } else {
            assert_eq!(answer.rows(), format!("[[{value},3]]"));
        }
    }
    let page = mcp.call(
        "query_database",
        json!({"query": "SELECT b, 1 / 0 FROM v ORDER BY id", "limit": 1}),
    );
    assert_eq!(page.rows(), "[[48,null]]");
    assert_contains(&warnings(&page), "Division by 0");
    let mut call = |name| mcp.call("execute_procedure", json!({"procedure_name": name}));
    assert_eq!(call("plain").rows(), "[[48,1],[200,0],[1,1]]");
    assert_contains(&call("doubtful").error(), "CAST(");
}

fn nothing_is_left_for_the_next_call(flavor: Flavor) {
    let db = flavor.database(
        "CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2), (3), (4);
         DELIMITER //
         CREATE FUNCTION litter() RETURNS int BEGIN
           SET @note = 'left', SESSION div_precision_increment = 9; RETURN GET_LOCK(DATABASE(), 0);
         END",
    );
    let mut mcp = serve(&db.dsn(), "max_row_limit = 1");
    let id = mcp.rows("SELECT CONNECTION_ID()");
    assert_eq!(mcp.rows("SELECT litter() FROM t"), "[[1]]");
    wait_until("the lock is free", || {
        db.sql("SELECT IS_FREE_LOCK(DATABASE())") == "1"
    });
    // This would wait for a transaction that had read the table.
    db.sql("SET lock_wait_timeout = 50; DROP TABLE t");
    assert_eq!(mcp.rows("SELECT @note, 1 / 3"), r#"[[null,"0.3333"]]"#);
    for _ in 0..2 {
        assert_eq!(mcp.rows("SELECT (@n := coalesce(@n, 0) + 1) = 1"), "[[1]]");
    }
    assert_eq!(mcp.rows("SELECT CONNECTION_ID()"), id);

    db.sql(&format!("KILL {}", id.trim_matches(['[', ']'])));
    assert_ne!(mcp.rows("SELECT CONNECTION_ID()"), id);
}

fn the_server_has_limits_of_its_own(flavor: Flavor) {
    let dsn = flavor.database("").dsn();
    let seconds = if flavor != Flavor::MariaDb {
        "@@max_execution_time / 1000"
    } else {
        "@@max_statement_time"
    };
    let limits = format!(
        "SELECT {seconds} BETWEEN 1 AND 41, @@lock_wait_timeout <= 20, @@innodb_lock_wait_timeout <= 20, \
         @@sql_select_limit"
    );
    assert_eq!(
        serve(&dsn, "query_timeout = '40s'").rows(&limits),
        "[[1,1,1,1001]]"
    );
    // Interrupted, this gives a row and no error.
    assert_contains(
        &serve(&dsn, "query_timeout = '2s'")
            .query("SELECT SLEEP(60)")
            .error(),
        "query_timeout",
    );
}

fn errors_say_what_to_do(flavor: Flavor) {
    let db = flavor.database("CREATE TABLE pallet (n int)");
    let mut mcp = serve(&db.dsn(), "max_row_bytes = 5000");
    assert_contains(&mcp.query("SELECT * FROM palet").error(), "pallet");
    assert_contains(
        &mcp.query("SELECT m FROM pallet").error(),
        "ERROR 1054 (42S22): Unknown column 'm'",
    );
    assert_contains(
        &mcp.query("SELECT repeat('x', 6000)").error(),
        "max_row_bytes (5000)",
    );
    assert_eq!(mcp.rows("SELECT 10/'2' = 5, 'a:b'"), r#"[[1,"a:b"]]"#);
    assert_eq!(
        mcp.rows(&format!("SELECT length('{}') AS n", "x".repeat(6000))),
        "[[6000]]"
    );
    for statement in [
        "SHOW TABLES",
        "DESCRIBE pallet",
        "EXPLAIN SELECT * FROM pallet",
        "SHOW CREATE TABLE pallet",
        "CHECKSUM TABLE pallet",
    ] {
        assert_eq!(mcp.query(statement).json()["row_count"], 1, "{statement}");
    }
    if flavor == Flavor::MariaDb {
        assert_contains(&mcp.query("ANALYZE SELECT * FROM pallet").ok(), "r_rows");
    }
}
