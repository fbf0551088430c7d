//! Logins, stops and lost connections.

use std::time::Duration;
use std::{fs, thread};

use super::Tests;
use crate::support::firebird::{PASSWORD, Server, Version};
use crate::support::firewall::Firewall;
use crate::support::{assert_contains, assert_lacks, rowgate, serve, wait_until};

const ONE_ROW: &str = "SELECT 1 FROM rdb$database";
const SLOW: &str =
    "SELECT COUNT(*) FROM rdb$types a, rdb$types b, rdb$types c, rdb$types d, rdb$types e";

pub const TESTS: Tests = &[
    ("a_role_gives_its_rights", a_role_gives_its_rights),
    ("check_names_what_to_mend", check_names_what_to_mend),
    (
        "a_wrong_password_is_known_among_several_login_methods",
        a_wrong_password_is_known_among_several_login_methods,
    ),
    (
        "a_reader_stops_its_own_query_at_a_cap",
        a_reader_stops_its_own_query_at_a_cap,
    ),
    ("a_read_leaves_nothing_behind", a_read_leaves_nothing_behind),
    ("logs_in_without_encryption", logs_in_without_encryption),
    ("no_cancel_is_lost_in_a_race", no_cancel_is_lost_in_a_race),
];

/// These wait for seconds, and do not depend on the version.
pub const WAITING_TESTS: Tests = &[
    (
        "a_silently_dropped_connection_is_replaced",
        a_silently_dropped_connection_is_replaced,
    ),
    (
        "a_frozen_server_frees_the_connection",
        a_frozen_server_frees_the_connection,
    ),
];

fn a_role_gives_its_rights(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE t (n INT); CREATE ROLE clerk; GRANT SELECT ON t TO clerk; GRANT clerk TO reader;",
    );
    let dsn = db.dsn_as("reader", PASSWORD);
    assert_contains(
        &serve(&dsn, "").query("SELECT n FROM t").error(),
        "no permission",
    );
    let mut mcp = serve(&(dsn + "?role=clerk"), "");
    assert_eq!(mcp.rows("SELECT n FROM t"), "[]");
    assert_eq!(
        mcp.rows("SELECT n FROM t"),
        "[]",
        "the role outlasts a call"
    );
}

fn check_names_what_to_mend(version: Version) {
    let db = version.database("", "CREATE TABLE t (n INT); GRANT UPDATE ON t TO reader;");
    let check = |dsn: String| {
        rowgate(&["check"])
            .config(&format!("[[sources]]\nname = 'db'\ndsn = '{dsn}'"))
            .run()
    };
    let report = check(db.dsn_as("reader", PASSWORD) + "?wire_crypt=required").success();
    for part in [
        "wire encryption (Arc4)",
        "can write to 1 of the tables",
        "encoding = ",
    ] {
        assert_contains(&report, part);
    }
    let error = serve(&db.dsn_as("reader", "wrong-9d"), "")
        .query("SELECT 1 FROM t")
        .error();
    assert_contains(&error, "(login)");
    assert_lacks(&error, "wrong-9d");
    assert_contains(
        &serve(&(db.dsn() + "x"), "")
            .query("SELECT 1 FROM t")
            .error(),
        "(open)",
    );
}

fn a_wrong_password_is_known_among_several_login_methods(version: Version) {
    let server = Server::start(version, "AuthServer = Srp256, Srp");
    let db = server.database("", "");
    assert_contains(
        &serve(&db.dsn_as("reader", "wrong-9d"), "")
            .query(ONE_ROW)
            .error(),
        "(login)",
    );
    assert_eq!(
        serve(&db.dsn_as("reader", PASSWORD), "").rows(ONE_ROW),
        "[[1]]"
    );
}

/// The first rows fill the answer, and the search for the next one never ends.
fn a_reader_stops_its_own_query_at_a_cap(version: Version) {
    let db = version.database("", "");
    let mut mcp = serve(&db.dsn_as("reader", PASSWORD), "query_timeout = '10m'");
    let query = "SELECT RPAD('', 4000, 'x') FROM rdb$types UNION ALL \
        SELECT MAX('y') FROM rdb$types a, rdb$types b, rdb$types c, rdb$types d, rdb$types e";
    assert_contains(&mcp.query(query).table().note.unwrap(), "max_result_bytes");
    wait_until("the server has stopped", || db.running() == 0);
    assert_eq!(mcp.rows("SELECT 1 FROM rdb$database"), "[[1]]");
}

fn a_read_leaves_nothing_behind(version: Version) {
    let db = version.database(
        "DEFAULT CHARACTER SET UTF8",
        "CREATE GLOBAL TEMPORARY TABLE scratch (n INT) ON COMMIT PRESERVE ROWS;
         CREATE ROLE clerk; GRANT clerk TO reader;
         CREATE VIEW marking (n) AS SELECT RDB$SET_CONTEXT('USER_SESSION', 'seen', 'yes') FROM rdb$database;
         SET TERM ^;
         CREATE TRIGGER greet ON CONNECT AS BEGIN RDB$SET_CONTEXT('USER_SESSION', 'site', 'north'); END^
         CREATE FUNCTION put (name VARCHAR(9), val VARCHAR(9)) RETURNS INT AS
           BEGIN RETURN RDB$SET_CONTEXT('USER_SESSION', name, val); END^
         CREATE FUNCTION fill RETURNS INT AS
           BEGIN IN AUTONOMOUS TRANSACTION DO INSERT INTO scratch VALUES (1); RETURN 1; END^
         CREATE FUNCTION promote RETURNS INT AS BEGIN EXECUTE STATEMENT 'SET ROLE clerk'; RETURN 1; END^
         SET TERM ;^
         GRANT ALL ON scratch TO reader; GRANT SELECT ON marking TO reader; GRANT EXECUTE ON FUNCTION put TO reader;
         GRANT EXECUTE ON FUNCTION fill TO reader; GRANT EXECUTE ON FUNCTION promote TO reader;",
    );
    let mut mcp = serve(&db.dsn_as("reader", PASSWORD), "");
    let state =
        "SELECT RDB$GET_CONTEXT('USER_SESSION', 'site'), RDB$GET_CONTEXT('USER_SESSION', 'seen'),
        TRIM(CURRENT_ROLE), (SELECT COUNT(*) FROM scratch) FROM rdb$database";
    for (query, fails) in [
        ("SELECT put('seen', 'ğ') FROM rdb$database", false),
        ("SELECT put('site', 'south') FROM rdb$database", false),
        ("SELECT put('site', NULL) FROM rdb$database", false),
        ("SELECT 1 / put('seen', 'yes') FROM rdb$database", true),
        ("SELECT put('seen', 'yes') FROM mon$attachments", false),
        ("SELECT n FROM marking", false),
        ("SELECT fill() FROM rdb$database", false),
        ("SELECT promote() FROM rdb$database", false),
    ] {
        let answer = mcp.query(query);
        assert_eq!(answer.is_error, fails, "{query}: {}", answer.text);
        assert_eq!(mcp.rows(state), r#"[["north",null,"NONE",0]]"#, "{query}");
    }

    let attachment = "SELECT CURRENT_CONNECTION FROM rdb$database";
    let first = mcp.rows(attachment);
    mcp.rows(state);
    mcp.rows("SELECT put('site', 'north') FROM rdb$database");
    assert_eq!(
        mcp.rows(attachment),
        first,
        "a call that changes nothing keeps its connection"
    );
}

fn logs_in_without_encryption(version: Version) {
    let server = Server::start(version, "WireCrypt = Disabled\nAuthServer = Srp");
    let db = server.database("", "");
    assert_eq!(serve(&db.dsn(), "").rows(ONE_ROW), "[[1]]");
    assert_contains(
        &serve(&db.dsn_as("reader", "wrong-9d"), "")
            .query(ONE_ROW)
            .error(),
        "(login)",
    );
    assert_contains(
        &serve(&(db.dsn() + "?wire_crypt=required"), "")
            .query(ONE_ROW)
            .error(),
        "does not encrypt",
    );
}

/// There is one slot, so the server must have ended each cancelled session before the next one asks.
fn no_cancel_is_lost_in_a_race(version: Version) {
    let db = version.database("", "");
    let mut mcp = serve(&db.dsn(), "query_timeout = '10m'");
    let ours = "SELECT COUNT(*) FROM MON$ATTACHMENTS WHERE MON$REMOTE_PROCESS = 'rowgate'";
    for round in 0..12 {
        assert_eq!(mcp.rows(ONE_ROW), "[[1]]");
        let id = mcp.send_query(SLOW);
        thread::sleep(Duration::from_micros(round * round * 100));
        mcp.cancel(id);
        assert_eq!(mcp.rows(ours), "[[1]]", "round {round}");
    }
    assert_eq!(db.running(), 0);
    let mut mcp = serve(&db.dsn(), "query_timeout = '2s'");
    wait_until("a query works", || !mcp.query(ONE_ROW).is_error);
    assert_contains(&mcp.query(SLOW).error(), "was stopped");
}

fn a_silently_dropped_connection_is_replaced(version: Version) {
    let db = version.database("", "");
    let firewall = Firewall::before(db.port());
    let mut mcp = serve(&firewall.reroute(&db.dsn()), "");
    assert_eq!(mcp.rows(ONE_ROW), "[[1]]");
    let others =
        "SELECT COUNT(*) FROM MON$TRANSACTIONS WHERE MON$ATTACHMENT_ID <> CURRENT_CONNECTION";
    wait_until("the read is rolled back", || db.sql(others) == "0");
    firewall.forget_connections();
    assert_eq!(mcp.rows(ONE_ROW), "[[1]]");
}

pub fn a_readable_password_stays_on_this_machine() {
    const HASH: &str = "QP3LMZ/MJh.";
    let server = Server::start(
        Version::Four,
        "WireCrypt = Enabled\nAuthServer = Srp256, Legacy_Auth",
    );
    server.add_legacy_account();
    let db = server.database("", "");
    let local = db.dsn_as("sysdba", "masterke");
    assert_eq!(serve(&local, "").rows(ONE_ROW), "[[1]]");

    let firewall = Firewall::beyond_loopback(db.port());
    let remote = firewall.reroute(&local);
    assert_contains(
        &serve(&remote, "").query(ONE_ROW).error(),
        "allow_cleartext_password=true",
    );
    let contrary = format!("{remote}?allow_cleartext_password=true&wire_crypt=required");
    assert_contains(
        &serve(&contrary, "").query(ONE_ROW).error(),
        "wire_crypt=required",
    );
    assert_lacks(&firewall.sent(), HASH);
    assert_eq!(
        serve(&format!("{remote}?allow_cleartext_password=true"), "").rows(ONE_ROW),
        "[[1]]"
    );
    assert_contains(&firewall.sent(), HASH);
    assert_lacks(&firewall.sent(), "masterke");
}

fn a_frozen_server_frees_the_connection(version: Version) {
    let server = Server::start(version, "");
    let db = server.database("", "");
    let mut mcp = serve(&db.dsn(), "query_timeout = '3s'");
    wait_until("a query works", || !mcp.query(ONE_ROW).is_error);
    let id = mcp.send_query(SLOW);
    wait_until("the server is working", || db.running() > 0);
    assert_eq!(driver_threads(mcp.pid()), 1);
    server.signal("STOP");
    let error = mcp.answer(id).error();
    wait_until("the connection's thread has ended", || {
        driver_threads(mcp.pid()) == 0
    });
    server.signal("CONT");
    assert_contains(&error, "query_timeout");
    assert_lacks(&error, "was stopped");
    wait_until("a query works again", || !mcp.query(ONE_ROW).is_error);
}

fn driver_threads(pid: u32) -> usize {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let names = threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
    names.filter(|name| name.starts_with("firebird")).count()
}
