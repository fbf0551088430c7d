//! What a MongoDB source may cost this machine and its server, and what it never shows.

use std::time::{Duration, Instant};

use super::queries::open;
use crate::mongo_flood;
use crate::support::firewall::Firewall;
use crate::support::mongodb::{self, Database};
use crate::support::{Mcp, Suite, assert_contains, assert_lacks, serve, tests, wait_until};

pub fn register(suite: &mut Suite) {
    suite.add(
        mongodb::NEEDS,
        tests![
            large_documents_keep_to_the_budget,
            stored_credentials_never_come_out,
            cancelled_work_has_ended_before_the_next_call,
            a_timeout_says_stopped_only_if_the_server_did,
            a_dropped_idle_connection_is_replaced,
            replaced_bytes_draw_a_warning,
        ],
    );
}

const SLOW: &str = mongo_flood!(r#",{"$count":"n"}"#);
const ONE_ROW: &str = r#"{"collection":"item"}"#;

/// The bound is on growth. A release build starts from about 6 MiB of the 16 that a call may take.
fn large_documents_keep_to_the_budget() {
    let db = mongodb::database(
        "
db.item.insert_one({})
db.c.insert_many({'_id': n, 'v': 'x' * (1_000_000 if n > 2 else 1), 'list': [1]} for n in range(24))
db.longest.insert_many({'_id': n, 'v': '\\1' * 4_000_000} for n in range(3))",
    );
    for (query, calls) in [
        (r#"{"collection":"c"}"#, 1),
        (r#"{"collection":"c"}"#, 4),
        (r#"{"collection":"c","projection":{"v":1}}"#, 1),
        (
            r#"{"collection":"c","projection":{"list":{"$slice":1}}}"#,
            1,
        ),
        (r#"{"collection":"longest"}"#, 1),
    ] {
        let mut mcp = Mcp::with_config(&format!(
            "[[sources]]\nname = 'db'\ndsn = '{}'\nmax_connections = 4",
            db.dsn()
        ));
        mcp.rows(ONE_ROW);
        let before = mcp.peak_kib();
        let ids: Vec<_> = (0..calls).map(|_| mcp.send_query(query)).collect();
        for id in ids {
            assert_contains(&mcp.answer(id).ok(), "…[cut from ");
        }
        let grown = mcp.peak_kib() - before;
        println!("mongodb: {calls} of {query} add {grown} KiB");
        assert!(
            grown < if calls == 1 { 10 << 10 } else { 16 << 10 },
            "{calls} of {query} add {grown} KiB"
        );
    }
    let mut mcp = serve(&db.dsn(), "max_cell_bytes = 20");
    assert_eq!(mcp.query(r#"{"collection":"c"}"#).json()["row_count"], 24);
}

fn stored_credentials_never_come_out() {
    let db = mongodb::database(
        "
client.admin.command('create', 'accounts', viewOn='system.users', pipeline=[])
client.admin.notes.insert_one({'_id': 1})",
    );
    let mut admin = serve(
        &Database {
            name: "admin".into(),
            port: db.port,
        }
        .dsn(),
        "",
    );
    assert_eq!(admin.rows(r#"{"collection":"notes"}"#), r#"[[{"_id":1}]]"#);
    for query in [
        r#"{"collection":"system.users"}"#,
        r#"{"collection":"system.keys"}"#,
        r#"{"collection":"accounts"}"#,
        r#"{"collection":"notes","pipeline":[{"$facet":{"f":[{"$unionWith":"accounts"}]}}]}"#,
    ] {
        assert_contains(&admin.query(query).error(), "refused: ");
    }
    let mut local = serve(
        &Database {
            name: "local".into(),
            port: db.port,
        }
        .dsn(),
        "",
    );
    for name in ["oplog.rs", "startup_log"] {
        assert_contains(
            &local
                .query(&format!(r#"{{"collection":"{name}"}}"#))
                .error(),
            "refused: ",
        );
    }
}

/// The firewall never passes a close on, so only rowgate's own kill can end the work.
fn cancelled_work_has_ended_before_the_next_call() {
    let db = mongodb::database(
        "
db.item.insert_one({})
db.command('createUser', 'reader', pwd='pw', roles=['read'], mechanisms=['SCRAM-SHA-1'])",
    );
    let firewall = Firewall::before(db.port);
    firewall.hide_closes();
    let dsn = firewall.reroute(&format!(
        "mongodb://reader:pw@127.0.0.1:{}/{}",
        db.port, db.name
    ));
    let mut mcp = serve(&dsn, "query_timeout = '10m'");
    for micros in [0, 300, 1000, 3000, 100_000] {
        mcp.rows(ONE_ROW);
        let id = mcp.send_query(SLOW);
        std::thread::sleep(Duration::from_micros(micros));
        mcp.cancel(id);
    }
    mcp.rows(ONE_ROW);
    assert!(!db.is_working());
}

fn a_timeout_says_stopped_only_if_the_server_did() {
    let db = mongodb::database("db.item.insert_one({})");
    let firewall = Firewall::before(db.port);
    let dsn = firewall.reroute(&db.dsn());
    let mut mcp = serve(&dsn, "query_timeout = '6s'");
    mcp.rows(ONE_ROW);
    let id = mcp.send_query(SLOW);
    wait_until("the server is working", || db.is_working());
    // Neither the server's own timeout nor a new connection gets through.
    firewall.forget_connections();
    drop(firewall);
    assert_contains(&mcp.answer(id).error(), "has not confirmed");
    assert_contains(
        &serve(&db.dsn(), "query_timeout = '4s'").query(SLOW).error(),
        "the query was stopped",
    );
}

fn a_dropped_idle_connection_is_replaced() {
    let db = mongodb::database("db.item.insert_one({})");
    let firewall = Firewall::before(db.port);
    let dsn = firewall.reroute(&db.dsn());
    let mut mcp = serve(&dsn, "query_timeout = '50s'");
    mcp.rows(ONE_ROW);
    firewall.forget_connections();
    let started = Instant::now();
    assert_eq!(mcp.query(ONE_ROW).json()["row_count"], 1);
    assert!(started.elapsed() < Duration::from_secs(30));
}

fn replaced_bytes_draw_a_warning() {
    let (db, mut mcp) = open(
        "
from bson.raw_bson import RawBSONDocument
db.c.insert_one(RawBSONDocument(encode({'_id': 1, 'v': 'a?b'}).replace(b'?', b'\\xfe')))
db.item.insert_one({})",
        "",
    );
    assert_contains(
        &mcp.query(r#"{"collection":"c"}"#).json()["warnings"].to_string(),
        "U+FFFD",
    );
    assert_lacks(&mcp.query(ONE_ROW).ok(), "warnings");
    assert_contains(
        &serve(&db.dsn(), "encoding = 'latin1'")
            .query(ONE_ROW)
            .error(),
        "`encoding`",
    );
}
