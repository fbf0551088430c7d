//! Values whose meaning depends on the type that they meet. `ledger.py` plays the server's rules of conversion.

use serde_json::{Value, json};

use super::fixture::{Fixture, NEEDS, Start, sql};
use super::on_both;
use crate::support::{Answer, Mcp, Suite, assert_contains, tests};

const TURKISH: &[&str] = &["--language", "Turkish"];

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            a_date_whose_type_stays_open_draws_a_warning,
            few_values_cost_a_probe,
            a_date_is_followed_through_functions,
            each_built_date_is_judged_by_itself,
            a_grouped_date_is_judged_by_where_it_goes,
            a_separator_gets_an_n_only_beside_nvarchar
        ],
    );
    on_both!(
        suite,
        views_keep_their_date_order_and_iso_dates_are_right,
        every_printed_value_finds_its_row,
        hex_is_binary_only_for_a_binary_column,
        writes_store_what_was_meant,
        encoding_applies_to_values_for_varchar,
        a_literal_keeps_letters_that_the_code_page_lacks,
    );
}

fn find(mcp: &mut Mcp, filter: &str, value: &Value) -> Answer {
    let query = format!("SELECT id FROM ledger WHERE {filter}");
    let params = if filter.contains(":v") {
        json!({"v": value})
    } else {
        json!({})
    };
    mcp.call("query_database", json!({"query": query, "params": params}))
}

/// Each case is a filter, the value of `:v`, and the ids that it finds without a warning.
#[track_caller]
fn assert_finds(mcp: &mut Mcp, cases: &Value) {
    for case in cases.as_array().unwrap() {
        let answer = find(mcp, case[0].as_str().unwrap(), &case[1]).json();
        let ids: Value = answer["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row[0].clone())
            .collect();
        assert_eq!(
            (&ids, &answer["warnings"]),
            (&case[2], &Value::Null),
            "{case}"
        );
    }
}

fn probes(server: &Fixture) -> usize {
    server
        .events("request")
        .iter()
        .filter(|request| sql(request).starts_with("IF 1 = 0"))
        .count()
}

fn views_keep_their_date_order_and_iso_dates_are_right(start: Start) {
    let server = start(TURKISH);
    let cases = json!([
        ["booked = '2024-03-05'", null, [1]],
        ["booked = N'2024/3/5 00:00'", null, [1]],
        ["booked = :v", "2024-03-05", [1]],
        ["booked = :v", "2024-03-25 10:00:00.003", [3]],
        [
            "booked >= '2024-03-06 10:00:00' AND booked < '2024-04-01'",
            null,
            [3]
        ],
        ["booked IN (:v)", ["2024-03-05", "2024-05-03"], [1, 2]],
        ["note = '2024-03-05'", null, [1]],
        ["note = :v AND booked = :v", "2024-03-05", [1]],
    ]);
    // The view compares with '05.03.2024', which is in row 1 for a Turkish login and in row 2 for an English one.
    for (parameters, view) in [("", "[[1]]"), ("&language=us_english", "[[2]]")] {
        let mut mcp = super::serve(&server.dsn(parameters), "");
        assert_finds(&mut mcp, &cases);
        assert_eq!(mcp.rows("SELECT id FROM march"), view);
    }
}

fn a_date_whose_type_stays_open_draws_a_warning() {
    let server = Fixture::start(TURKISH);
    let mut mcp = server.serve("");
    let declared = |data_type: &str| {
        format!("DECLARE @d {data_type} = '2024-03-05'; SELECT id FROM ledger WHERE booked = @d")
    };
    let answer = mcp.query(&declared("datetime")).json();
    assert_eq!(
        (&answer["rows"], &answer["warnings"]),
        (&json!([[1]]), &Value::Null)
    );
    for query in [
        &declared("varchar(10)"),
        "SELECT EOMONTH('2024-03-05') FROM ledger",
    ] {
        assert_contains(
            &mcp.query(query).json()["warnings"].to_string(),
            "'20240305'",
        );
    }
    for settled in [
        "UPPER('2024-03-05' COLLATE DATABASE_DEFAULT)",
        "CONVERT(datetime, '2024-03-05', 120)",
    ] {
        let query = format!("SELECT {settled} FROM ledger");
        assert_eq!(mcp.query(&query).json()["warnings"], Value::Null);
        assert_eq!(sql(&server.request("ledger")), query);
    }
    assert_contains(
        &find(&mut mcp, "gone = '2024-03-05'", &Value::Null).error(),
        "Invalid column name",
    );

    for built in [
        "FORMAT(GETDATE(), 'yyyy-MM-01')",
        "CONVERT(char(10), GETDATE(), 120)",
        "CONCAT(id, '-03-05')",
        "CONCAT(2024, '-', id, '-', 5)",
        "CONCAT_WS('-', 2024, id, 5)",
        "STR(id) + '-03-05'",
        "STR(id) + '-' + STR(id) + '-1'",
    ] {
        let mut warnings = |column: &str| {
            mcp.query(&format!(
                "SELECT {built} FROM ledger WHERE {column} >= {built}"
            ))
            .json()["warnings"]
                .take()
        };
        assert_contains(&warnings("booked").to_string(), "builds such a text");
        assert_eq!(warnings("note"), Value::Null);
    }

    // A server that finds fault with nothing says nothing about a type.
    let lazy = Fixture::start(&[TURKISH, &["--lazy"]].concat());
    let answer = find(&mut lazy.serve(""), "booked = '2024-03-05'", &Value::Null);
    assert_contains(&answer.json()["warnings"].to_string(), "'20240305'");
}

fn warnings(mcp: &mut Mcp, query: &str) -> String {
    mcp.query(query).json()["warnings"].to_string()
}

fn a_date_is_followed_through_functions() {
    let server = Fixture::start(TURKISH);
    let mut mcp = server.serve("");
    let cases = json!([
        ["booked = ISNULL(:v, '2024-03-05')", null, [1]],
        ["booked = ISNULL(:v, '2024-03-05')", "2024-05-03", [2]],
        ["note = ISNULL(:v, '2024-03-05')", null, [1]],
        ["booked = NULLIF(:v, '2024-03-05')", "2024-05-03", [2]],
        ["booked = NULLIF(:v, '2024-03-05')", "2024-03-05", []],
    ]);
    assert_finds(&mut mcp, &cases);
    for (filter, advice) in [
        (
            "booked = ISNULL(:v, COALESCE(:v, '2024-03-05'))",
            "'20240305'",
        ),
        ("booked = LTRIM(COALESCE(:v, '2024-03-05'))", "'20240305'"),
        (
            "booked = ISNULL(:v, FORMAT(GETDATE(), 'yyyy-MM-01'))",
            "builds such a text",
        ),
        (
            "booked = LEFT(CONVERT(char(10), GETDATE(), 120), 10)",
            "builds such a text",
        ),
        ("stamp = ISNULL(:v, '0xff00')", "binary or text"),
    ] {
        assert_contains(
            &find(&mut mcp, filter, &Value::Null).json()["warnings"].to_string(),
            advice,
        );
    }
    for compared in [
        "SUM(CASE WHEN note >= '2024-03-05' THEN 1 END)",
        "AVG(CASE WHEN note IN ('2024-03-05') THEN 1 END)",
        "AVG(CASE note WHEN '2024-03-05' THEN 1 END)",
        "HASHBYTES('MD5', CONCAT(id, '-', note, '-', title))",
        "LEN(NULLIF(note, '2024-03-05'))",
        "'Month ' + LEFT(CONVERT(char(10), booked, 120), 7)",
    ] {
        assert_eq!(
            warnings(&mut mcp, &format!("SELECT {compared} FROM ledger")),
            "null",
            "{compared}"
        );
    }
}

fn each_built_date_is_judged_by_itself() {
    let server = Fixture::start(TURKISH);
    let mut mcp = server.serve("");
    let mut warnings = |columns: &[&str]| {
        let tests: Vec<_> = columns
            .iter()
            .map(|name| format!("{name} >= FORMAT(GETDATE(), 'yyyy-MM-01')"))
            .collect();
        warnings(
            &mut mcp,
            &format!("SELECT id FROM ledger WHERE {}", tests.join(" AND ")),
        )
    };
    assert_contains(&warnings(&["due"; 65]), "builds such a text");
    assert_eq!(probes(&server), 0);
    assert_contains(&warnings(&["due", "booked"]), "builds such a text");
    assert_eq!(warnings(&["due", "note", "due"]), "null");

    let inner = "SELECT MIN(booked) FROM ledger WHERE booked >= FORMAT(GETDATE(), 'yyyy-MM-01')";
    let nested = mcp
        .query(&format!("SELECT CONVERT(char(10), ({inner}), 120)"))
        .json();
    assert_contains(&nested["warnings"].to_string(), "builds such a text");
}

fn a_grouped_date_is_judged_by_where_it_goes() {
    let server = Fixture::start(TURKISH);
    let mut mcp = server.serve("readonly = false\nallow_writes = true");
    for key in [
        "CONVERT(varchar(10), booked, 120)",
        "CASE WHEN id = 1 THEN '2024-03-05' END",
    ] {
        for clause in ["GROUP BY", "ORDER BY"] {
            assert_eq!(
                warnings(
                    &mut mcp,
                    &format!("SELECT {key} FROM ledger {clause} {key}")
                ),
                "null"
            );
        }
        let mut insert = |column: &str| {
            let query =
                format!("INSERT INTO ledger ({column}) SELECT {key} FROM ledger GROUP BY {key}");
            mcp.call("execute_write", json!({"query": query}))
        };
        assert_eq!(insert("note").json()["rows_affected"], 1);
        assert_contains(&insert("booked").error(), "as 3 May");
    }
}

fn a_separator_gets_an_n_only_beside_nvarchar() {
    let server = Fixture::start(&[]);
    let mut mcp = server.serve("");
    let query = "SELECT STRING_AGG(note, ' → ') FROM ledger";
    assert_contains(&warnings(&mut mcp, query), "loses the letters");
    assert_eq!(sql(&server.request("ledger")), query);
    assert_eq!(
        warnings(&mut mcp, "SELECT STRING_AGG(title, ' → ') FROM ledger"),
        "null"
    );
    assert_contains(sql(&server.request("ledger")), "N' → '");
    assert_eq!(
        warnings(&mut mcp, "SELECT STRING_AGG(note, ' · ') FROM ledger"),
        "null"
    );
}

fn few_values_cost_a_probe() {
    let server = Fixture::start(&[]);
    let cases = json!([
        ["booked = :v", "2024-03-05", [1]],
        ["title = :v", "Ayşe", [3]],
        ["price = :v", 1.01, [1]]
    ]);
    let mut mcp = server.serve("");
    assert_finds(&mut mcp, &cases);
    assert_finds(&mut mcp, &cases);
    assert_eq!(
        (
            probes(&server),
            server.transcript().matches("MONTH(").count()
        ),
        (0, 1)
    );

    let stamps: Vec<_> = (0..500)
        .map(|number| format!("0x{:04x}", 0xff00 - number))
        .collect();
    assert_finds(&mut mcp, &json!([["stamp IN (:v)", stamps, [1]]]));
    assert_eq!(probes(&server), 1);
}

fn every_printed_value_finds_its_row(start: Start) {
    let server = start(TURKISH);
    let mut mcp = server.serve("");
    let table = mcp.query("SELECT * FROM ledger").json();
    assert_eq!(table["row_count"], 3);
    for row in table["rows"].as_array().unwrap() {
        for (name, value) in table["columns"]
            .as_array()
            .unwrap()
            .iter()
            .zip(row.as_array().unwrap())
        {
            assert_finds(
                &mut mcp,
                &json!([[format!("{} = :v", name.as_str().unwrap()), value, [row[0]]]]),
            );
        }
    }
    // As text it would be rounded to 1.01 first.
    assert_finds(
        &mut mcp,
        &json!([
            ["price > :v", "1.005", [1]],
            ["note = :v", "1.005", []],
            ["id < :v", "1.5", [1]]
        ]),
    );
}

fn hex_is_binary_only_for_a_binary_column(start: Start) {
    let server = start(&[]);
    let cases = json!([
        ["stamp = :v AND title = :v", "0xff00", [1]],
        ["stamp = '0xFF00' AND title = '0xff00'", null, [1]],
        ["stamp = CAST(:v AS varbinary(8))", "0xff00", [1]],
        ["stamp = :v", null, []],
    ]);
    assert_finds(&mut server.serve(""), &cases);
}

fn writes_store_what_was_meant(start: Start) {
    let server = start(TURKISH);
    let mut mcp = server.serve("readonly = false\nallow_writes = true\nencoding = 'cp1254'");
    let params = json!({"day": "2024-03-05", "hex": "0xff00", "none": null, "name": "Ayşe"});
    let mut insert = |values: &str| {
        let query = format!("INSERT INTO ledger (booked, note, title, stamp) VALUES {values}");
        mcp.call("execute_write", json!({"query": query, "params": params}))
    };
    let rows =
        "(:day, :day, :hex, :hex), (:none, :name, :name, :none), ('2024-03-05', 'ş', 'ş', NULL)";
    assert_eq!(insert(rows).json()["rows_affected"], 3);
    let day = "2024-03-05 00:00:00";
    let cells = [
        day,
        "2024-03-05",
        "0xff00",
        "ff00",
        "None",
        "Ayþe",
        "Ayşe",
        "None",
        day,
        "þ",
        "ş",
        "None",
    ];
    assert_eq!(server.events("stored")[0]["cells"], json!(cells));

    assert_contains(
        &insert("(NULL, UPPER(:day), NULL, NULL)").error(),
        "'20240305'",
    );
    let fraction = json!({"query": "INSERT INTO ledger (id) VALUES (:v)", "params": {"v": "1.5"}});
    assert_contains(
        &mcp.call("execute_write", fraction).error(),
        "Conversion failed",
    );
    assert_eq!(server.events("stored").len(), 1);
}

fn a_literal_keeps_letters_that_the_code_page_lacks(start: Start) {
    let server = start(&[]);
    server
        .serve("")
        .query("SELECT * FROM customers WHERE a IN ('Насос', 'Müller', 'it''s 漢')")
        .ok();
    assert_contains(
        sql(&server.request("FROM customers")),
        "( N'Насос', 'Müller',  N'it''s 漢')",
    );
}

fn encoding_applies_to_values_for_varchar(start: Start) {
    let server = start(&[]);
    let mut mcp = server.serve("encoding = 'cp1254'");
    let cases = json!([
        ["note = :v AND title = :v", "Ayşe", [3]],
        ["note = 'Ayşe' AND title = 'Ayşe'", null, [3]],
        ["note LIKE N'%ş%' AND title LIKE N'%ş%'", null, [3]],
    ]);
    assert_finds(&mut mcp, &cases);
    assert_contains(
        &find(&mut mcp, "note = :v", &json!("Насос")).error(),
        "has no 'Н'",
    );
    assert_contains(
        &find(&mut mcp, "note = UPPER(:v)", &json!("ş")).json()["warnings"].to_string(),
        "`encoding`",
    );
}
