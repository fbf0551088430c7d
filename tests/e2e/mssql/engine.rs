//! Tests that need a server to run their SQL: two stand-ins that others wrote, and a real one if it is named.

use std::env;
use std::process::Command;

use serde_json::json;

use super::serve;
use crate::support::{Daemon, Mcp, Need, Scratch, Suite, assert_contains, free_port};

/// A named test that takes a DSN.
type Test = (&'static str, fn(&str));

const EVERYWHERE: &[Test] = &[
    (
        "reads_values_and_binds_parameters",
        reads_values_and_binds_parameters,
    ),
    ("limit_gives_the_right_page", limit_gives_the_right_page),
    (
        "no_call_sees_what_the_last_one_left",
        no_call_sees_what_the_last_one_left,
    ),
];

const UNION: Test = ("limit_covers_a_whole_union", limit_covers_a_whole_union);

pub fn register(suite: &mut Suite) {
    let driver = Need::Feature("mssql");
    let bridge = [
        driver,
        Need::Program("pysqlbridge", "pip install pysqlbridge"),
    ];
    let iridium = [
        driver,
        Need::Program("iridium-server", "cargo install iridium_server"),
    ];
    let mut add = |needs: &[Need], server: &str, (name, test): Test, start: fn(fn(&str))| {
        suite.case(
            needs,
            &format!("mssql::engine::{server}::{name}"),
            move || start(test),
        );
    };
    for &test in EVERYWHERE {
        add(&bridge, "pysqlbridge", test, on_pysqlbridge);
        add(&iridium, "iridium", test, on_iridium);
    }
    add(
        &bridge,
        "pysqlbridge",
        ("encrypts_everything", encrypts_everything),
        on_pysqlbridge,
    );
    add(&bridge, "pysqlbridge", UNION, on_pysqlbridge);
    // CI has no real server and allows no skipped test, so these exist only when one is named.
    if env::var_os("ROWGATE_TEST_MSSQL").is_some() {
        let only_real: &[Test] = &[
            UNION,
            ("reads_the_catalog", reads_the_catalog),
            ("keeps_digits", keeps_digits),
            ("fits_values", fits_values),
        ];
        for &test in EVERYWHERE.iter().chain(only_real) {
            add(&[driver], "real", test, |test| {
                test(&env::var("ROWGATE_TEST_MSSQL").unwrap())
            });
        }
    }
}

const PASSWORD: &str = "stand-in-Secret";
/// The numbers 1 to 5 and a second 5, from no table.
const NUMBERS: &str = "(SELECT 1 AS n UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 UNION ALL SELECT 5 \
                       UNION ALL SELECT 5) AS t";

fn on_pysqlbridge(test: fn(&str)) {
    let folder = Scratch::new();
    let table = json!({"name": "unused", "csv": folder.write("unused.csv", "n\n1\n")});
    let config = json!({"logins": [{"user": "reader", "password": PASSWORD}], "tables": [table]});
    let mut command = Command::new("pysqlbridge");
    command
        .args(["--config", &folder.write("bridge.json", config.to_string())])
        .current_dir(folder.path());
    on_stand_in(&mut command, "", test);
}

/// Its TLS does not work.
fn on_iridium(test: fn(&str)) {
    let folder = Scratch::new();
    let mut command = Command::new("iridium-server");
    command
        .args([
            "--memory",
            "--no-tls",
            "--user",
            "reader",
            "--password",
            PASSWORD,
        ])
        .current_dir(folder.path());
    on_stand_in(&mut command, "encrypt=disable", test);
}

fn on_stand_in(command: &mut Command, parameters: &str, test: fn(&str)) {
    let port = free_port();
    let mut server =
        Daemon::start(command.args(["--host", "127.0.0.1", "--port", &port.to_string()]));
    server.wait_for_log("listening on");
    test(&format!(
        "sqlserver://reader:{PASSWORD}@127.0.0.1:{port}?{parameters}"
    ));
}

fn reads_values_and_binds_parameters(dsn: &str) {
    let mut mcp = serve(dsn, "no_lock = true");
    let table = mcp.query("SELECT 7 AS a, N'Çağrı' AS b, NULL AS c").table();
    assert_eq!(table.columns, ["a", "b", "c"]);
    assert_eq!(table.rows.get(), r#"[[7,"Çağrı",null]]"#);
    let query = format!("SELECT n, :word AS word FROM {NUMBERS} WHERE n = :wanted");
    let answer = mcp.call(
        "query_database",
        json!({"query": query, "params": {"word": "it's ş", "wanted": 3}}),
    );
    assert_eq!(answer.rows(), r#"[[3,"it's ş"]]"#);
}

fn limit_gives_the_right_page(dsn: &str) {
    let mut mcp = serve(dsn, "");
    for (sql, rows) in [
        (
            format!("SELECT n FROM {NUMBERS} ORDER BY n LIMIT 2"),
            "[[1],[2]]",
        ),
        (
            format!("SELECT DISTINCT n FROM {NUMBERS} ORDER BY n DESC LIMIT 2"),
            "[[5],[4]]",
        ),
        (
            format!("SELECT n FROM {NUMBERS} ORDER BY n LIMIT 2 OFFSET 1"),
            "[[2],[3]]",
        ),
        (
            format!("WITH c AS (SELECT n FROM {NUMBERS}) SELECT n FROM c ORDER BY n LIMIT 1"),
            "[[1]]",
        ),
    ] {
        assert_eq!(mcp.rows(&sql), rows, "{sql}");
    }
}

/// iridium ignores whatever follows a UNION's last SELECT, so it cannot run this.
fn limit_covers_a_whole_union(dsn: &str) {
    let sql = format!("SELECT n FROM {NUMBERS} UNION SELECT 9 ORDER BY n DESC LIMIT 2");
    assert_eq!(serve(dsn, "").rows(&sql), "[[9],[5]]");
}

fn no_call_sees_what_the_last_one_left(dsn: &str) {
    let mut mcp = serve(dsn, "max_row_limit = 2");
    let capped = mcp
        .query(&format!("SELECT n FROM {NUMBERS} ORDER BY n"))
        .table();
    assert_eq!((capped.rows.get(), capped.truncated), ("[[1],[2]]", true));
    assert_eq!(mcp.rows("SELECT 8 AS n"), "[[8]]");
    assert_contains(
        &mcp.query("SELECT n FROM rowgate_has_no_such_table").error(),
        "rowgate_has_no_such_table",
    );
    assert_eq!(mcp.rows("SELECT 9 AS n"), "[[9]]");
}

fn encrypts_everything(dsn: &str) {
    let mut trusting = serve(
        &format!("{dsn}encrypt=true&TrustServerCertificate=true"),
        "",
    );
    assert_eq!(trusting.rows("SELECT 1 AS n"), "[[1]]");
    assert_contains(
        &serve(&format!("{dsn}encrypt=true"), "")
            .query("SELECT 1 AS n")
            .error(),
        "certificate",
    );
}

/// The database must hold a table.
fn reads_the_catalog(dsn: &str) {
    let mut mcp = serve(dsn, "");
    let list = |mcp: &mut Mcp, what: &str| {
        mcp.call(&format!("list_{what}"), json!({})).json()[what].take()
    };
    assert!(list(&mut mcp, "views").is_array() && list(&mut mcp, "procedures").is_array());
    let name = list(&mut mcp, "tables")[0]["name"].take();
    let described = mcp
        .call("describe_table", json!({"table_name": name}))
        .json();
    let selected = mcp
        .query(&format!(
            "SELECT TOP 0 * FROM {}",
            name.as_str().expect("a table")
        ))
        .table();
    assert_eq!(
        described["columns"].as_array().unwrap().len(),
        selected.columns.len()
    );
}

fn keeps_digits(dsn: &str) {
    let sql = "SELECT CAST('922337203685477.5807' AS money), CAST('-0.05' AS decimal(38, 2)),
        CAST('9999-12-31T23:59:59.997' AS datetime), CAST(CAST(7 AS int) AS sql_variant)";
    assert_eq!(
        serve(dsn, "").rows(sql),
        r#"[["922337203685477.5807","-0.05","9999-12-31T23:59:59.997",7]]"#
    );
}

fn fits_values(dsn: &str) {
    let table = "(SELECT CAST('20240305' AS datetime) AS d, '2024-03-05' AS t, 0xff00 AS b, '0xff00' AS h) AS x";
    let query =
        format!("SELECT 1 FROM {table} WHERE d = :day AND t = :day AND b = :hex AND h = :hex");
    let arguments = json!({"query": query, "params": {"day": "2024-03-05", "hex": "0xff00"}});
    let separator = if dsn.contains("://") {
        if dsn.contains('?') { '&' } else { '?' }
    } else {
        ';'
    };
    let answer = serve(&format!("{dsn}{separator}language=German"), "")
        .call("query_database", arguments)
        .json();
    assert_eq!(
        (&answer["rows"], &answer["warnings"]),
        (&json!([[1]]), &json!(null))
    );
}
