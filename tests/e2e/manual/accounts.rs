//! The accounts of docs/security.md, made on real servers from the page's own text.

use serde_json::json;

use super::Page;
use crate::support::mysql::Flavor;
use crate::support::{
    Suite, assert_contains, assert_lacks, firebird, mongodb, postgres, rowgate, serve, tests,
};

/// Other tests share these servers, and have a `reader` of their own.
const USER: &str = "manual_reader";
const PASSWORD: &str = "change-me";
const TABLES: &str =
    "CREATE TABLE orders (id int); CREATE TABLE staff (id int, name varchar(9), pay int); COMMIT;
                      INSERT INTO orders VALUES (7); INSERT INTO staff VALUES (1, 'Ada', 900);";

pub fn register(suite: &mut Suite) {
    suite.add(postgres::NEEDS, tests![on_postgres]);
    suite.add(firebird::NEEDS, tests![on_firebird]);
    suite.add(mongodb::NEEDS, tests![on_mongodb]);
    for flavor in Flavor::BOTH {
        suite.case(
            flavor.needs(),
            &format!("manual::accounts::on_{}", flavor.name()),
            move || on_mysql(flavor),
        );
    }
}

fn script(engine: &str) -> String {
    Page::read("docs/security.md").section(engine).blocks[0]
        .1
        .replace("reader", USER)
}

fn assert_only_reads(dsn: &str, orders: &str, names: &str, staff: &str, denial: &str) {
    assert_lacks(&rowgate(&["check", dsn]).run().success(), "the account");
    let mut mcp = serve(dsn, "readonly = false\nallow_writes = true");
    assert_eq!(mcp.rows(&format!("SELECT * FROM {orders}")), "[[7]]");
    assert_eq!(
        mcp.rows(&format!("SELECT id, name FROM {names}")),
        r#"[[1,"Ada"]]"#
    );
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": names}))
            .ok()
            .to_lowercase(),
        r#":"id""#,
    );
    assert_contains(
        &mcp.query(&format!("SELECT pay FROM {staff}")).error(),
        denial,
    );
    let write = json!({"query": format!("DELETE FROM {orders} WHERE id = 7")});
    assert_contains(&mcp.call("execute_write", write).error(), denial);
}

fn on_postgres() {
    let db = postgres::database(&format!(
        "CREATE SCHEMA mes; SET search_path = mes; {TABLES}"
    ));
    db.sql(&script("PostgreSQL"));
    assert_lacks(
        &rowgate(&["check", &db.dsn_as(USER, PASSWORD)])
            .run()
            .success(),
        "temp_file_limit",
    );
    assert_only_reads(
        &db.dsn_as(USER, PASSWORD),
        "mes.orders",
        "mes.staff",
        "mes.staff",
        "permission denied",
    );
}

fn on_mysql(flavor: Flavor) {
    let db = flavor.database(TABLES);
    db.sql(&script("MySQL and MariaDB").replace("plant.", &format!("{}.", db.name)));
    assert_only_reads(
        &db.dsn_as(USER, PASSWORD),
        "orders",
        "staff",
        "staff",
        "command denied",
    );
}

fn on_firebird() {
    let db = firebird::database("", &format!("{TABLES}\n{}", script("Firebird")));
    assert_only_reads(
        &db.dsn_as(USER, PASSWORD),
        "orders",
        "staff_names",
        "staff",
        "no permission",
    );
}

fn on_mongodb() {
    let db = mongodb::database(
        "db.orders.insert_one({'_id': 7}); db.staff.insert_one({'name': 'Ada', 'pay': 900})",
    );
    db.python(
        &script("MongoDB")
            .replace("db.runCommand", "db.command")
            .replace("plant", &db.name),
    );
    let dsn = format!(
        "mongodb://{USER}:{PASSWORD}@127.0.0.1:{}/{}",
        db.port, db.name
    );
    assert_lacks(&rowgate(&["check", &dsn]).run().success(), "the account");
    let mut mcp = serve(&dsn, "");
    assert_eq!(mcp.rows(r#"{"collection":"orders"}"#), r#"[[{"_id":7}]]"#);
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": "orders"}))
            .ok(),
        "_id",
    );
    let names = mcp.rows(r#"{"collection":"staff_names"}"#);
    assert_contains(&names, "Ada");
    assert_lacks(&names, "pay");
    assert_contains(
        &mcp.query(r#"{"collection":"staff"}"#).error(),
        "not authorized",
    );
}
