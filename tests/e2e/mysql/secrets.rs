//! Credentials that the server stores.

use serde_json::json;

use super::Test;
use crate::support::mysql::{Flavor, PASSWORD, Server, USER};
use crate::support::{Suite, assert_contains, assert_lacks, serve};

pub const ON_ALL: &[Test] = &[(
    "a_bare_name_is_no_way_to_the_accounts",
    a_bare_name_is_no_way_to_the_accounts,
)];

/// Debian's MariaDB has the engines for remote tables in other packages.
pub fn register(suite: &mut Suite) {
    for flavor in [Flavor::MySql, Flavor::MySql57] {
        let name = format!(
            "mysql::a_remote_table_keeps_its_password::{}",
            flavor.name()
        );
        suite.case(flavor.needs(), &name, move || {
            a_remote_table_keeps_its_password(flavor)
        });
    }
}

fn a_bare_name_is_no_way_to_the_accounts(flavor: Flavor) {
    let db = flavor.database("CREATE TABLE user (id int)");
    assert_eq!(serve(&db.dsn(), "").rows("SELECT * FROM user"), "[]");
    let mut mcp = serve(
        &db.dsn().replace(&db.name, "mysql"),
        "readonly = false\nallow_writes = true",
    );
    for table in [
        "user",
        "`USER`",
        "db, user u",
        "(servers)",
        "global_priv",
        "slave_master_info",
    ] {
        assert_contains(
            &mcp.query(&format!("SELECT * FROM {table}")).error(),
            "credentials",
        );
    }
    let copy = json!({"query": format!("INSERT INTO {}.user SELECT 1 FROM user", db.name)});
    assert_contains(&mcp.call("execute_write", copy).error(), "credentials");
    assert_eq!(
        mcp.rows("SELECT user() > '', count(*) FROM time_zone"),
        "[[1,0]]"
    );
}

/// The remote server is the same one. It is not shared, since such a table closes a part of the catalog to all.
fn a_remote_table_keeps_its_password(flavor: Flavor) {
    const REMOTE_PASSWORD: &str = "far-90d1";
    let server = Server::start(flavor, &[]);
    let db = server.database("CREATE TABLE near (id int) COMMENT 'A password is no secret here'");
    let connection = format!(
        "mysql://far:{REMOTE_PASSWORD}@127.0.0.1:{}/{}/near",
        db.port, db.name
    );
    db.sql(&format!(
        "CREATE TABLE far (id int) ENGINE = FEDERATED CONNECTION = '{connection}'"
    ));
    let mut mcp = serve(&db.dsn_as(USER, PASSWORD), "");
    let definition = mcp.query("SHOW CREATE TABLE far").ok();
    assert_contains(&definition, "ENGINE=FEDERATED");
    assert_lacks(&definition, REMOTE_PASSWORD);
    assert_contains(&mcp.query("SHOW CREATE TABLE near").ok(), "no secret");
    let status = mcp.query("SHOW TABLE STATUS").ok();
    assert_contains(&status, "no secret");
    assert_lacks(&status, REMOTE_PASSWORD);

    // This is where Spider takes its login from.
    db.sql(&format!(
        r#"CREATE TABLE web (id int) ENGINE = FEDERATED CONNECTION = '{connection}' COMMENT 'password "{REMOTE_PASSWORD}"';
           CREATE USER far IDENTIFIED BY '{REMOTE_PASSWORD}'; GRANT SELECT ON near TO far"#
    ));
    for query in [
        "SHOW TABLE STATUS",
        "SELECT hex(table_comment) FROM information_schema.TABLES",
        "SELECT t.* FROM information_schema.`tables` t",
    ] {
        assert_contains(&mcp.query(query).error(), "another server's password");
    }
    assert_eq!(
        mcp.rows("SELECT count(*) FROM information_schema.TABLES WHERE engine = 'FEDERATED'"),
        "[[2]]"
    );
    for (tool, arguments) in [
        ("list_tables", json!({})),
        ("describe_table", json!({"table_name": "web"})),
    ] {
        assert_lacks(&mcp.call(tool, arguments).ok(), REMOTE_PASSWORD);
    }
}
