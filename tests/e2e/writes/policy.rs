//! Which sources take a write, and what is on record of it.

use serde_json::{Value, json};

use super::{SQLITE, TABLE, WRITABLE, committed, dry_run, on_sqlite, parts, write};
use crate::support::{
    LEGACY, Mcp, Scratch, Suite, assert_contains, postgres, rowgate, serve, tests, wait_until,
};

const INSERT: &str = "INSERT INTO part VALUES (1, 0)";

pub fn register(suite: &mut Suite) {
    suite.add(
        SQLITE,
        tests![
            both_keys_are_needed,
            each_source_has_its_own_rights,
            a_dry_run_is_never_misread,
            the_status_tells_of_every_way_to_write
        ],
    );
    suite.add(postgres::NEEDS, tests![allow_writes_opens_no_procedure]);
    suite.add(
        &[SQLITE, postgres::NEEDS].concat(),
        tests![the_variables_do_not_open_it],
    );
}

fn declaration(mcp: &mut Mcp) -> Option<Value> {
    let tools = mcp.result("tools/list", json!({}))["tools"].take();
    tools
        .as_array()
        .unwrap()
        .iter()
        .find(|tool| tool["name"] == "execute_write")
        .cloned()
}

fn both_keys_are_needed() {
    let (dsn, _db) = on_sqlite();
    for (keys, warning) in [
        ("", ""),
        ("readonly = false", ""),
        (
            "allow_writes = true",
            "sources.allow_writes: has no effect without readonly = false",
        ),
        (
            "readonly = false\nallow_ddl = true",
            "sources.allow_ddl: has no effect without allow_writes = true",
        ),
    ] {
        let mcp = &mut serve(&dsn, keys);
        assert_eq!(declaration(mcp), None, "{keys}");
        assert_contains(
            &write(mcp, INSERT).error(),
            "readonly = false and allow_writes = true",
        );
        assert_eq!(
            mcp.call("list_sources", json!({})).json()["sources"][0]["writable"],
            false
        );
        wait_until(warning, || mcp.stderr().contains(warning));
    }
    assert_eq!(
        declaration(&mut serve(&dsn, WRITABLE)).unwrap()["annotations"]["destructiveHint"],
        true
    );
    assert_eq!(parts(&dsn, "id > 0"), 0);
}

fn allow_writes_opens_no_procedure() {
    let db = postgres::database(&format!(
        "{TABLE}; CREATE PROCEDURE refill() LANGUAGE sql AS '{INSERT}'; CREATE PROCEDURE purge() LANGUAGE sql AS ''"
    ));
    let call = |mcp: &mut Mcp, name| mcp.call("execute_procedure", json!({"procedure_name": name}));
    let mcp = &mut serve(&db.dsn(), WRITABLE);
    assert!(
        !mcp.result("tools/list", json!({}))
            .to_string()
            .contains("execute_procedure")
    );
    assert_contains(&call(mcp, "refill").error(), "`procedures`");
    assert_eq!(db.sql("SELECT count(*) FROM part WHERE id = 1"), "0");

    let mcp = &mut serve(&db.dsn(), &format!("{WRITABLE}procedures = ['refill']"));
    assert_contains(&call(mcp, "purge").error(), "`procedures`");
    call(mcp, "refill").ok();
    assert_eq!(db.sql("SELECT count(*) FROM part WHERE id = 1"), "1");
}

fn the_status_tells_of_every_way_to_write() {
    let (dsn, _db) = on_sqlite();
    let with_ddl = format!("{WRITABLE}allow_ddl = true");
    for (keys, expected) in [
        ("", [true, false, false]),
        ("readonly = false", [false, true, false]),
        (WRITABLE, [false, true, false]),
        (&with_ddl, [false, true, true]),
    ] {
        let status = serve(&dsn, keys)
            .call("db_security_status", json!({}))
            .json();
        assert_eq!(
            ["readonly", "allow_writes", "allow_ddl"].map(|key| status[key] == true),
            expected,
            "{keys}"
        );
    }
}

fn each_source_has_its_own_rights() {
    let (dsn, _db) = on_sqlite();
    let mcp = &mut serve(
        &dsn,
        &format!("{WRITABLE}[[sources]]\nname = 'view'\ndsn = '{dsn}'"),
    );
    let sources = mcp.call("list_sources", json!({})).json()["sources"].take();
    assert_eq!(
        [&sources[0]["writable"], &sources[1]["writable"]],
        [true, false]
    );
    assert_contains(&write(mcp, INSERT).error(), "source_name is required");
    let mut to = |source| {
        mcp.call(
            "execute_write",
            json!({"source_name": source, "query": INSERT}),
        )
    };
    assert_contains(
        &to("view").error(),
        "refused: 'view' does not take execute_write",
    );
    assert_eq!(to("db").json(), committed(1));
}

fn a_dry_run_is_never_misread() {
    let folder = Scratch::new();
    let dsn = folder.sqlite("plant.db", TABLE);
    let log = folder.file("audit.log");
    let mcp = &mut serve(&dsn, &format!("{WRITABLE}[audit]\npath = '{log}'"));
    assert_eq!(dry_run(mcp, INSERT).json()["rows_affected"], 1);
    let first: Value =
        serde_json::from_str(folder.read("audit.log").lines().next().unwrap()).unwrap();
    assert_eq!(
        (&first["outcome"], &first["dry_run"]),
        (&json!("started"), &json!(true))
    );
    assert_eq!(
        mcp.call("execute_write", json!({"query": INSERT, "dry_run": "True"}))
            .json()["committed"],
        false
    );
    for (key, value) in [
        ("dry_run", json!("yes")),
        ("dry_run", json!(1)),
        ("dry_run", json!("")),
        ("dryRun", json!(true)),
        ("DryRun", json!(true)),
        ("DRY_RUN", json!(true)),
        ("params", json!({"dry_run": true})),
    ] {
        assert_contains(
            &mcp.call("execute_write", json!({"query": INSERT, key: value}))
                .error(),
            "dry_run",
        );
    }
    assert_eq!(parts(&dsn, "id > 0"), 0);
    let as_value =
        json!({"query": "INSERT INTO part VALUES (1, :dry_run)", "params": {"dry_run": 0}});
    assert_eq!(mcp.call("execute_write", as_value).json(), committed(1));
}

fn the_variables_do_not_open_it() {
    let folder = Scratch::new();
    let db = postgres::database(TABLE);
    let command = |args: &[&str]| {
        let command = rowgate(args).env("MCP_DB_CONFIG", folder.file("store"));
        command
            .env("MCP_DB_READONLY", "0")
            .env("MCP_DB_ALLOW_WRITES", "1")
            .env("MCP_DB_ALLOW_DDL", "1")
    };
    command(&[
        "add-db",
        "--alias",
        "db",
        "--type",
        "postgres",
        "--host",
        "127.0.0.1",
        "--port",
        &db.port.to_string(),
    ])
    .args(&[
        "--user",
        postgres::USER,
        "--password",
        postgres::PASSWORD,
        "--dbname",
        &db.name,
    ])
    .run()
    .success();
    assert_contains(
        &write(&mut Mcp::start(command(&["run"]), LEGACY), INSERT).error(),
        "it is an alias",
    );
    let mcp = &mut Mcp::start(command(&["serve", &db.dsn()]), LEGACY);
    assert_eq!(declaration(mcp), None);
    assert_contains(&write(mcp, INSERT).error(), "refused:");
    assert_eq!(db.sql("SELECT count(*) FROM part"), "0");
}
