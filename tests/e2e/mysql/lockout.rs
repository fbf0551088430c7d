//! A stale password must not lock an account that MySQL locks after three failures in a row.

use serde_json::json;

use crate::support::mysql::{Database, Flavor};
use crate::support::{Answer, Mcp, Suite, assert_contains, serve, tests, wait_until};

const LOCKING: &str = "FAILED_LOGIN_ATTEMPTS 3 PASSWORD_LOCK_TIME UNBOUNDED";
const NEW_PASSWORD: &str = "changed-4c1d";

pub fn register(suite: &mut Suite) {
    suite.add(
        Flavor::MySql.needs(),
        tests![
            sources_of_one_account_share_its_two_tries,
            a_login_to_stop_a_query_counts_too,
            a_denied_database_holds_up_no_other_source
        ],
    );
}

/// Sources named `s0`, `s1` and so on.
fn serve_all(dsns: &[&str]) -> Mcp {
    let source = |(number, dsn)| format!("[[sources]]\nname = 's{number}'\ndsn = '{dsn}'\n");
    Mcp::with_config(&dsns.iter().enumerate().map(source).collect::<String>())
}

fn ask(mcp: &mut Mcp, source: usize) -> Answer {
    mcp.call(
        "query_database",
        json!({"source_name": format!("s{source}"), "query": "SELECT 1"}),
    )
}

fn change_password(db: &Database) {
    db.sql(&format!(
        "ALTER USER {} IDENTIFIED BY '{NEW_PASSWORD}'",
        db.name
    ));
}

#[track_caller]
fn assert_not_locked(db: &Database) {
    assert_eq!(
        serve(&db.dsn_as(&db.name, NEW_PASSWORD), "").rows("SELECT 1"),
        "[[1]]"
    );
}

fn sources_of_one_account_share_its_two_tries() {
    let db = Flavor::MySql.database("");
    let dsn = db.reader(LOCKING);
    change_password(&db);
    let (server, _) = dsn.rsplit_once('/').unwrap();
    let mut mcp = serve_all(&[
        &dsn,
        &format!("{server}/mes"),
        &format!("{server}/erp?ssl-mode=required"),
    ]);
    wait_until("every source waits for a day", || {
        let errors = [0, 1, 2].map(|source| ask(&mut mcp, source).error());
        errors
            .iter()
            .all(|error| error.contains("the next try is in 24 h"))
    });
    assert_not_locked(&db);
}

fn a_login_to_stop_a_query_counts_too() {
    let db = Flavor::MySql.database("");
    let mut mcp = serve(&db.reader(LOCKING), "");
    let id = mcp.send_query("SELECT SLEEP(2)");
    wait_until("the server is working", || db.running() > 0);
    change_password(&db);
    mcp.cancel(id);
    wait_until("logins pause for a day", || {
        mcp.query("SELECT 1")
            .text
            .contains("the next try is in 24 h")
    });
    assert_not_locked(&db);
}

fn a_denied_database_holds_up_no_other_source() {
    let db = Flavor::MySql.database("");
    let dsn = db.reader(LOCKING);
    let (server, _) = dsn.rsplit_once('/').unwrap();
    let mut mcp = serve_all(&[&format!("{server}/mysql"), &dsn]);
    for _ in 0..4 {
        assert_contains(&ask(&mut mcp, 0).error(), "(open): ERROR 1044");
    }
    assert_eq!(ask(&mut mcp, 1).rows(), "[[1]]");
}
