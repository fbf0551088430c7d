//! `execute_write`. This file holds what every engine promises, `policy` who may write, and `engines` the rest.

mod cutter;
mod engines;
mod policy;

use std::any::Any;

use serde_json::{Value, json};

use self::cutter::{Trigger, holds};
use crate::support::mysql::Flavor;
use crate::support::oracle::Mirror;
use crate::support::{
    Answer, Mcp, Need, Scratch, Suite, assert_contains, firebird, oracle, postgres, serve,
};

const WRITABLE: &str = "readonly = false\nallow_writes = true\nmax_affected_rows = 3\n";
const SQLITE: &[Need] = &[Need::Feature("sqlite")];
const TABLE: &str = "CREATE TABLE part (id int NOT NULL PRIMARY KEY, stock int)";

/// A DSN without encryption, and whatever keeps its database alive.
type Started = (String, Box<dyn Any>);

/// How to start one engine for the tests of writes, and where it differs from the others.
struct Engine {
    name: &'static str,
    needs: &'static [Need],
    /// Starts a database with an empty [`TABLE`].
    start: fn() -> Started,
    is_commit: Option<Trigger>,
    rolls_back_ddl: bool,
}

pub fn register(suite: &mut Suite) {
    let mysql = |flavor: Flavor, start| Engine {
        name: flavor.name(),
        needs: flavor.needs(),
        start,
        is_commit: Some(|bytes| bytes.ends_with(b"COMMIT")),
        rolls_back_ddl: false,
    };
    for Engine {
        name,
        needs,
        start,
        is_commit,
        rolls_back_ddl,
    } in [
        Engine {
            name: "sqlite",
            needs: SQLITE,
            start: on_sqlite,
            is_commit: None,
            rolls_back_ddl: true,
        },
        Engine {
            name: "postgres",
            needs: postgres::NEEDS,
            start: on_postgres,
            is_commit: Some(|bytes| bytes.ends_with(b"COMMIT\0")),
            rolls_back_ddl: true,
        },
        mysql(Flavor::MySql, || on_mysql(Flavor::MySql)),
        mysql(Flavor::MariaDb, || on_mysql(Flavor::MariaDb)),
        Engine {
            name: "firebird",
            needs: firebird::NEEDS,
            start: on_firebird,
            // Operation 30 and a transaction's handle.
            is_commit: Some(|bytes| bytes.len() == 8 && bytes.starts_with(&[0, 0, 0, 30])),
            rolls_back_ddl: true,
        },
        Engine {
            name: "oracle",
            needs: oracle::NEEDS,
            start: on_oracle,
            // A call of function 14 ends the packet.
            is_commit: Some(|bytes| bytes.ends_with(&[3, 14, 0, 0])),
            rolls_back_ddl: false,
        },
    ] {
        let named = |test| format!("writes::{name}::{test}");
        suite.case(needs, &named("bounds_and_dry_runs"), move || {
            bounds_and_dry_runs(start())
        });
        suite.case(needs, &named("ddl"), move || ddl(start(), rolls_back_ddl));
        if let Some(is_commit) = is_commit {
            suite.case(needs, &named("cut_at_commit"), move || {
                cut_at_commit(start(), is_commit)
            });
        }
    }
    engines::register(suite);
    policy::register(suite);
}

fn on_sqlite() -> Started {
    let folder = Scratch::new();
    (folder.sqlite("plant.db", TABLE), Box::new(folder))
}

fn on_postgres() -> Started {
    let db = postgres::database(TABLE);
    (db.dsn() + "?sslmode=disable", Box::new(db))
}

fn on_mysql(flavor: Flavor) -> Started {
    let db = flavor.database(TABLE);
    (db.dsn() + "?ssl-mode=disabled", Box::new(db))
}

fn on_firebird() -> Started {
    let server = firebird::Server::start(
        firebird::Version::Three,
        "WireCrypt = Disabled\nAuthServer = Srp256",
    );
    let db = server.database("", &format!("{TABLE};"));
    (db.dsn(), Box::new((db, server)))
}

fn on_oracle() -> Started {
    let mirror = Mirror::start(&[TABLE], &[]);
    (mirror.dsn(), Box::new(mirror))
}

fn write(mcp: &mut Mcp, sql: &str) -> Answer {
    mcp.call("execute_write", json!({"query": sql}))
}

fn dry_run(mcp: &mut Mcp, sql: &str) -> Answer {
    mcp.call("execute_write", json!({"query": sql, "dry_run": true}))
}

fn committed(rows: impl Into<Value>) -> Value {
    json!({"rows_affected": rows.into(), "committed": true})
}

/// The parts that meet `condition`, as another session sees them.
fn parts(dsn: &str, condition: &str) -> u64 {
    serve(dsn, "")
        .query(&format!("SELECT id FROM part WHERE {condition}"))
        .json()["row_count"]
        .as_u64()
        .unwrap()
}

fn bounds_and_dry_runs((dsn, _db): Started) {
    let mcp = &mut serve(&dsn, WRITABLE);
    for id in 1..=5 {
        let insert = json!({"query": "INSERT INTO part VALUES (:id, 10)", "params": {"id": id}});
        assert_eq!(mcp.call("execute_write", insert).json(), committed(1));
    }
    let tried = dry_run(mcp, "DELETE FROM part WHERE id <= 3").json();
    assert_eq!(
        tried,
        json!({"rows_affected": 3, "committed": false, "dry_run": true})
    );
    let tried = dry_run(mcp, "UPDATE part SET stock = 0 WHERE id > 0").json();
    assert_eq!(tried["rows_affected"], 5);
    assert_contains(tried["warning"].as_str().unwrap(), "max_affected_rows (3)");
    for (sql, complaint) in [
        (
            "UPDATE part SET stock = 0 WHERE id <= 4",
            "refused: the statement affected 4 rows",
        ),
        (
            "UPDATE part SET stock = 10 WHERE id <= 4",
            "refused: the statement affected 4 rows",
        ),
        (
            "DELETE FROM part WHERE 1 = 1 -- all",
            "refused: the statement affected 5 rows",
        ),
        (
            "INSERT INTO part SELECT id + 10, 0 FROM part WHERE id < 10",
            "and was rolled back",
        ),
        ("DELETE FROM part", "needs a WHERE"),
        (
            "UPDATE part SET stock = (SELECT 0 FROM part WHERE id = 1)",
            "needs a WHERE",
        ),
        (
            "DELETE FROM part WHERE id = 1; DELETE FROM part WHERE id = 2",
            "second statement",
        ),
        ("DROP TABLE part", "allow_ddl"),
        ("TRUNCATE TABLE part", "allow_ddl"),
        ("SELECT id FROM part", "query_database"),
    ] {
        assert_contains(&write(mcp, sql).error(), complaint);
    }
    write(mcp, "INSERT INTO part VALUES (1, 0)").error();
    assert_contains(
        &mcp.query("DELETE FROM part WHERE id = 1").error(),
        "refused:",
    );

    // This commit must not carry along anything that went before it.
    let update =
        json!({"query": "UPDATE part SET stock = 7 WHERE id > :least", "params": {"least": 2.5}});
    assert_eq!(mcp.call("execute_write", update).json(), committed(3));
    assert_eq!(
        ["stock = 7", "stock = 10", "id > 0"].map(|condition| parts(&dsn, condition)),
        [3, 2, 5]
    );
}

fn ddl((dsn, _db): Started, rolls_back: bool) {
    let mcp = &mut serve(&dsn, &format!("{WRITABLE}allow_ddl = true"));
    let create = "CREATE TABLE bin (id int)";
    if rolls_back {
        assert_eq!(dry_run(mcp, create).json()["committed"], false);
    } else {
        assert_contains(
            &dry_run(mcp, create).error(),
            "refused: this statement has no dry run",
        );
    }
    mcp.query("SELECT id FROM bin").error();
    assert_eq!(write(mcp, create).json(), committed(Value::Null));
    assert_eq!(mcp.rows("SELECT id FROM bin"), "[]");
}

fn cut_at_commit((dsn, _db): Started, is_commit: Trigger) {
    assert_eq!(
        write(&mut serve(&dsn, WRITABLE), "INSERT INTO part VALUES (1, 0)").json(),
        committed(1)
    );
    let is_update: Trigger = |bytes| holds(bytes, b"stock + 1");
    for trigger in [is_commit, is_update] {
        let mcp = &mut serve(&cutter::through(&dsn, trigger), WRITABLE);
        // The pool retries only on a connection that it has used before.
        let before = mcp.rows("SELECT stock FROM part");
        let answer = write(mcp, "UPDATE part SET stock = stock + 1 WHERE id = 1");
        let is_first = before == "[[0]]";
        if is_first {
            assert_contains(&answer.error(), "The outcome of the write is unknown");
        }
        // PostgreSQL is sent the text before anything runs, so there the second cut only costs a connection.
        let ran_anew = !is_first && dsn.starts_with("postgres");
        assert_eq!(answer.is_error, !ran_anew);
        assert_eq!(
            mcp.rows("SELECT stock FROM part"),
            if ran_anew { "[[2]]" } else { "[[1]]" }
        );
    }
}
