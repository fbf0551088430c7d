//! Every text that rowgate sends parses for its server's version.

use serde_json::{Value, json};

use super::{Parsed, SCRIPTDOM, parse};
use crate::mssql::fixture::{Fixture, NEEDS, NEEDS_2000, sql};
use crate::support::{Mcp, Suite, rowgate};

/// Each with the first version on which rowgate must send it.
const QUERIES: &[(u32, &str)] = &[
    (
        8,
        "SELECT * FROM machines WHERE a = :text AND b = :n AND c = :null AND d = :exact AND e = :flag",
    ),
    (
        8,
        "SELECT * FROM machines WHERE a = :day OR b = :time OR c = :bytes OR d = '2026-01-02' OR e = 'çağ'",
    ),
    (
        8,
        "SELECT id FROM machines WHERE id IN (:ids) AND name NOT IN (:none);",
    ),
    (
        8,
        "SELECT id FROM machines WHERE (id, name) IN (:pairs) OR (id, name) NOT IN (:none)",
    ),
    (
        8,
        "DECLARE @a int, @b varchar(9); SELECT DISTINCT name FROM machines WHERE id = @a LIMIT :n",
    ),
    (8, "SELECT TOP (:n) id FROM machines"),
    (
        8,
        "SELECT id FROM machines ORDER BY id FETCH FIRST 5 ROWS ONLY",
    ),
    (
        8,
        "SELECT id, [Load] FROM machines UNION SELECT 1, 2 ORDER BY [Load] DESC LIMIT 3",
    ),
    (
        8,
        "(SELECT [dump] FROM machines ORDER BY id LIMIT 1) UNION ALL (SELECT 2)",
    ),
    (
        9,
        "SELECT Id, [Load], [dump], \"disk\", m.[precision], 1 'stoplist' FROM machines m ORDER BY Id LIMIT 10 OFFSET 10",
    ),
    (
        9,
        "WITH m AS (SELECT id FROM machines) SELECT id, id FROM m ORDER BY 1 OFFSET :n ROWS FETCH NEXT ROW ONLY",
    ),
    (
        9,
        "SELECT id FROM machines UNION (SELECT id FROM machines ORDER BY name LIMIT 2 OFFSET 1)",
    ),
    (9, "SELECT id FROM machines EXCEPT SELECT 1 OFFSET 2"),
    (
        10,
        "DECLARE @a int = :n; WITH m AS (SELECT id FROM machines) SELECT id FROM m WHERE id = @a LIMIT 1, 2",
    ),
];
const WRITES: &[(u32, &str)] = &[
    (8, "DELETE FROM stock WHERE id <= 2 -- old"),
    (
        8,
        "UPDATE stock SET name = :text WHERE id <= 2 AND (id, name) IN (:pairs);",
    ),
    (
        8,
        "INSERT INTO stock (id) SELECT id FROM stock WHERE id <= 2 ORDER BY id LIMIT :n",
    ),
    (
        8,
        "DELETE FROM stock WHERE id IN (SELECT id FROM stock WHERE id <= 2 ORDER BY id LIMIT 2)",
    ),
    (9, "DELETE FROM stock WHERE id <= 2 LIMIT 1"),
    (9, "UPDATE stock SET name = NULL WHERE id <= 2 LIMIT :n"),
];
/// The driver has the server compile variants of these, or asks the catalog about their tables.
const PROBED: &[(u32, &str)] = &[
    (
        8,
        "SELECT * FROM machines WHERE a NOT LIKE N'ş%' AND d IN (:day, '2026-03-04') AND b=:bytes -- end",
    ),
    (
        8,
        "SELECT * FROM machines WHERE d >= CONVERT(char(10), GETDATE(), 120) OR d = a + '-01-02'",
    ),
    (
        8,
        "SELECT ISNULL(:day, :day), ISNULL(:null, '2026-03-04'), NULLIF(:day, '') FROM machines",
    ),
    (
        8,
        "SELECT LEFT(CONVERT(char(10), d, 120), 10) FROM machines GROUP BY CONVERT(char(10), d, 120)",
    ),
    (
        8,
        "UPDATE plant.dbo.stock SET name = :null, b = :bytes, [it's] = :day WHERE id <= 2",
    ),
    (
        9,
        "WITH m AS (SELECT id FROM machines WHERE d > :day) SELECT id FROM m",
    ),
    (
        10,
        "DECLARE @d datetime = :day; SELECT id FROM machines WHERE d = @d",
    ),
    (
        10,
        "MERGE stock s USING machine m ON s.id = m.id WHEN MATCHED THEN UPDATE SET d = :day",
    ),
];
const KEYS: &str =
    "readonly = false\nallow_writes = true\nallow_cascades = true\nprocedures = ['*']";

pub fn register(suite: &mut Suite) {
    for version in 8..=15 {
        let needs = [if version == 8 { NEEDS_2000 } else { NEEDS }, &[SCRIPTDOM]].concat();
        let name = format!("tsql_parser::sent::every_text_parses_on_version_{version}");
        suite.case(&needs, &name, move || every_text_parses(version));
    }
}

/// The login puts the day first, so that the driver also asks for the types that dates meet.
fn every_text_parses(version: u32) {
    let server = match version {
        8 => Fixture::start_2000(&["--language", "Turkish"]),
        _ => Fixture::start(&[
            "--version",
            &format!("{version}.0.2000"),
            "--language",
            "Turkish",
        ]),
    };
    rowgate(&["check", &server.dsn("")]).run().success();
    let mut mcp = server.serve(KEYS);
    read_the_catalog(&mut mcp);
    call_procedures(&mut mcp, version);
    for (tool, statements) in [("query_database", QUERIES), ("execute_write", WRITES)] {
        for (_, query) in statements.iter().filter(|(since, _)| *since <= version) {
            let answer = mcp.call(tool, with_params(query));
            // The script has no count for some writes, which it was sent all the same.
            assert!(
                !answer.is_error || answer.text.contains("no count of rows"),
                "{query}: {}",
                answer.text
            );
        }
    }
    // With these keys the driver sends other settings, and asks the catalog about a write's cascades.
    let mut mcp = server
        .serve("readonly = false\nallow_writes = true\nno_lock = true\nnormalize_turkish = true");
    mcp.call("query_database", with_params(QUERIES[1].1)).ok();
    mcp.query("SELECT * FROM gone").error();
    for (_, query) in WRITES {
        mcp.call("execute_write", with_params(query));
    }
    mcp.call(
        "execute_write",
        json!({"query": WRITES[0].1, "dry_run": true}),
    );
    for (_, query) in PROBED.iter().filter(|(since, _)| *since <= version) {
        let mut mcp = server.serve("readonly = false\nallow_writes = true\nencoding = 'cp1254'");
        let tool = if query.contains("machines") {
            "query_database"
        } else {
            "execute_write"
        };
        mcp.call(tool, with_params(query));
    }
    mcp.finish();

    let mut texts: Vec<_> = server.events("request").iter().flat_map(texts_of).collect();
    texts.sort();
    texts.dedup();
    assert!(texts.len() > 20, "{texts:#?}");
    for (parsed, text) in parse(version, &texts).iter().zip(&texts) {
        if let Parsed::Error(error) = parsed {
            panic!("{error}: {text}");
        }
    }
}

fn with_params(query: &str) -> Value {
    let params = json!({"text": "it's", "n": 2, "null": null, "exact": 1.25, "flag": true, "bytes": "0xff00",
        "day": "2026-01-02", "time": "2026-01-02T03:04:05.25", "ids": [1, 2], "none": [],
        "pairs": [[1, "a"], [2, "b"]]});
    json!({"query": query, "params": params})
}

fn read_the_catalog(mcp: &mut Mcp) {
    for tool in ["list_views", "list_procedures"] {
        mcp.call(tool, json!({})).ok();
    }
    for table in mcp.call("list_tables", json!({})).json()["tables"]
        .as_array()
        .unwrap()
    {
        mcp.call("describe_table", json!({"table_name": table["name"]}))
            .ok();
    }
    mcp.call("describe_table", json!({"table_name": "[it's]]]"}))
        .error();
    mcp.call("list_tables", json!({"search": "order"})).ok();
}

fn call_procedures(mcp: &mut Mcp, version: u32) {
    let mut call = |name, params| {
        mcp.call(
            "execute_procedure",
            json!({"procedure_name": name, "params": params}),
        )
    };
    call(
        "CloseDay",
        json!({"Plant": "x", "Shift": null, "Total": 1.5}),
    )
    .ok();
    call("LongReport", json!({})).ok();
    if version > 8 {
        call("Margin", json!({}));
    }
}

/// A batch or the text inside `sp_executesql`, and that call's list of parameters as a procedure would declare it.
fn texts_of(request: &Value) -> Vec<String> {
    let declarations = request["declarations"]
        .as_str()
        .filter(|list| !list.is_empty());
    let procedure = declarations.map(|list| format!("CREATE PROCEDURE p {list} AS RETURN"));
    procedure
        .into_iter()
        .chain([sql(request).to_owned()])
        .collect()
}
