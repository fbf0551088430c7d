//! In CoreMCP's place: `coremcp.yaml`, where it is found, its variables, and `dummy://`.

mod mistakes;
mod untrusted;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    LEGACY, Mcp, Need, Outcome, Rowgate, Scratch, Suite, assert_contains, assert_lacks, rowgate,
    tests,
};

const YAML: Need = Need::Feature("yaml");
const THREE_ROWS: &str = "VALUES (1), (2), (3)";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[],
        tests![
            without_a_config_every_tool_says_how_to_add_a_source,
            the_dummy_has_a_catalog_and_procedures,
            logging_is_configurable,
            yaml_needs_its_feature
        ],
    );
    suite.add(
        &[YAML],
        tests![the_search_has_an_order, flags_may_precede_the_command],
    );
    suite.add(
        &[YAML, Need::Feature("sqlite")],
        tests![
            values_are_read_loosely,
            variables_override_the_file,
            a_pattern_counts_unless_it_is_turned_off
        ],
    );
    mistakes::register(suite);
    untrusted::register(suite);
}

/// `rowgate ARGS -c FILE` with this YAML.
fn with_yaml(args: &[&str], yaml: &str) -> Rowgate {
    rowgate(args)
        .file("plant.yaml", yaml)
        .args(&["-c", "plant.yaml"])
}

fn serve(yaml: &str) -> Mcp {
    Mcp::start(with_yaml(&["serve"], yaml), LEGACY)
}

fn dummy(name: &str) -> String {
    format!("sources:\n  - name: {name}\n    type: dummy\n")
}

fn row_count(mcp: &mut Mcp, source: &str) -> usize {
    let rows = mcp
        .call(
            "query_database",
            json!({"source_name": source, "query": THREE_ROWS}),
        )
        .json();
    rows.as_array().unwrap().len()
}

fn without_a_config_every_tool_says_how_to_add_a_source() {
    let mut mcp = Mcp::serve(&[]);
    assert_contains(
        &mcp.result("tools/list", json!({})).to_string(),
        "query_database",
    );
    for (tool, arguments) in [
        (
            "query_database",
            json!({"query": "SELECT sum(amount) FROM payment"}),
        ),
        (
            "query_database",
            json!({"source_name": "dummy", "query": "SELECT 1"}),
        ),
        ("list_tables", json!({})),
        ("list_sources", json!({})),
    ] {
        assert_contains(&mcp.call(tool, arguments).error(), "rowgate serve NAME=DSN");
    }
    assert_contains(&mcp.finish().stderr, "warning: no sources");
    assert_contains(
        &rowgate(&["serve", "-c", "coremcp.yaml"]).run().failure(2),
        "cannot read",
    );
    assert_contains(
        &rowgate(&["serve", "-c", "."]).run().failure(2),
        "holds none of",
    );
}

fn the_dummy_has_a_catalog_and_procedures() {
    let mut mcp =
        Mcp::with_config("[[sources]]\nname = 'd'\ndsn = 'dummy://any thing'\nreadonly = false");
    let tables = mcp.call("list_tables", json!({})).ok();
    assert_contains(&tables, "users");
    assert_lacks(&tables, "vw_");
    assert_contains(
        &mcp.call("list_views", json!({})).ok(),
        "vw_customer_orders",
    );
    let orders = mcp
        .call("describe_table", json!({"table_name": "ORDERS"}))
        .ok();
    assert_contains(&orders, "decimal(10,2)");
    assert_contains(&orders, "FK_orders_users");
    assert_contains(&mcp.call("list_procedures", json!({})).ok(), "TotalAmount");
    let call = json!({"procedure_name": "sp_GetUserOrders", "params": r#"{"UserID":"1"}"#});
    assert_contains(
        &mcp.call("execute_procedure", call).ok(),
        "Procedure sp_GetUserOrders executed",
    );
}

fn logging_is_configurable() {
    let serve = |logging: &str| {
        let idle_pattern = "[[security.pii_patterns]]\npattern = 'x'";
        rowgate(&["serve", "dummy://x"]).config(&format!("[logging]\n{logging}\n{idle_pattern}"))
    };
    let log = serve("format = 'json'").run().stderr;
    let records: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        records
            .iter()
            .map(|record| &record["level"])
            .collect::<Vec<_>>(),
        ["warning", "info"]
    );
    assert_contains(records[0]["message"].as_str().unwrap(), "nothing is masked");
    assert_eq!(serve("level = 'error'").run().stderr, "");
    assert_contains(
        &serve("level = 'error'")
            .env("ROWGATE_LOG", "info")
            .run()
            .stderr,
        "info: serving",
    );
    assert_contains(
        &serve("level = 'loud'").run().failure(2),
        "logging.level: must be one of",
    );
}

fn yaml_needs_its_feature() {
    let check = with_yaml(&["check"], &dummy("d")).run();
    match rowgate(&["version"]).run().success().contains("yaml") {
        true => assert_contains(&check.success(), "d: ok"),
        false => assert_contains(&check.failure(2), "feature `yaml`"),
    }
}

fn the_search_has_an_order() {
    let installed = Scratch::new();
    let cwd = Scratch::new();
    let mut words = Rowgate::words();
    let copy = installed.file("coremcp");
    // A copy written by this process could still be open in a child of another test, and so fail to start.
    assert!(
        Command::new("cp")
            .args([&words.pop().unwrap(), &copy])
            .status()
            .unwrap()
            .success()
    );
    words.push(copy);
    let check = |args: &[&str]| -> Outcome {
        let mut program = rowgate(&[]);
        program.command = Command::new(&words[0]);
        program
            .command
            .args(&words[1..])
            .env_clear()
            .env("HOME", program.home.path());
        program.dir(cwd.path()).args(&["check"]).args(args).run()
    };
    let found = |args: &[&str]| {
        let outcome = check(args);
        let is_trusted = !outcome.stderr.contains("working directory");
        (
            outcome
                .success()
                .lines()
                .nth(1)
                .unwrap()
                .split(':')
                .next()
                .unwrap()
                .to_owned(),
            is_trusted,
        )
    };
    let by_name = ["-c", "coremcp.yaml"];

    cwd.write("coremcp.yml", dummy("cwd"));
    assert_eq!(found(&[]), ("cwd".into(), false));
    assert_eq!(found(&by_name), ("cwd".into(), true));
    installed.write("coremcp.yaml", dummy("installed"));
    assert_eq!(found(&[]), ("installed".into(), true));
    assert_eq!(found(&by_name), ("cwd".into(), false));
    let with_dsn = ["-c", "coremcp.yaml", "dummy://x"];
    check(&with_dsn).success();
    let rules = "\naccess:\n  - hide_tables: [staff]\n";
    cwd.write("coremcp.yml", dummy("cwd") + rules);
    assert_contains(&check(&with_dsn).failure(2), "take no DSN beside it");
    cwd.write("coremcp.yml", dummy("cwd"));
    assert_eq!(found(&["-c", "."]), ("cwd".into(), true));
    fs::rename(cwd.file("coremcp.yml"), cwd.file("settings")).unwrap();
    assert_eq!(found(&by_name), ("installed".into(), true));
    assert_eq!(found(&["-c", "settings"]), ("cwd".into(), true));
    installed.write(
        "rowgate.toml",
        "[[sources]]\nname = 'native'\ntype = 'dummy'",
    );
    assert_eq!(found(&[]), ("native".into(), true));
}

fn flags_may_precede_the_command() {
    for args in [
        &["-c", "a.yml", "serve", "-t", "stdio"][..],
        &["--config=a.yml", "-t", "stdio", "serve"],
    ] {
        let mut mcp = Mcp::start(rowgate(args).file("a.yml", dummy("early")), LEGACY);
        assert_contains(&mcp.call("list_sources", json!({})).ok(), "early");
    }
    assert_contains(
        &rowgate(&["-c", "a.yml", "version"]).run().success(),
        "features:",
    );
}

fn values_are_read_loosely() {
    let yaml = r#"
x-base: &base {dsn: "demo:", max_row_limit: 1}
x-more: &more {max_row_limit: 3, READONLY: "1"}
Server: {Name: 007, port: 8080, version: ~}
logging:
SECURITY:
  Max_Row_Limit: "2"
  pii_patterns:
  allowed_keywords: [EXPLAIN]
sources:
  - {name: 10, <<: [*base, *more]}
  - {name: "erp/main: ş", Max_Row_Limit: 0, <<: *base}
  -
"#;
    let mut mcp = Mcp::spawn(with_yaml(&["serve"], yaml));
    assert_eq!(mcp.initialize(LEGACY)["serverInfo"]["name"], "007");
    assert_eq!(
        [
            row_count(&mut mcp, "10"),
            row_count(&mut mcp, "erp/main: ş")
        ],
        [1, 2]
    );
    assert_lacks(&mcp.finish().stderr, "warning");
}

fn variables_override_the_file() {
    let yaml = "security: {max_row_limit: 1}\nsources: [{name: d, dsn: 'demo:'}]";
    let with_limit =
        |value| with_yaml(&["serve"], yaml).env("COREMCP_SECURITY_MAX_ROW_LIMIT", value);
    for (value, rows) in [("2", 2), ("", 1), ("-1", 3)] {
        assert_eq!(
            row_count(&mut Mcp::start(with_limit(value), LEGACY), "d"),
            rows,
            "{value}"
        );
    }
    assert_contains(
        &with_limit("many").run().failure(2),
        "COREMCP_SECURITY_MAX_ROW_LIMIT: must be",
    );
    let masked = with_limit("").env("COREMCP_SECURITY_ENABLE_PII_MASKING", "TRUE");
    assert_lacks(
        &Mcp::start(masked, LEGACY)
            .query("SELECT 'ayse@example.test' AS a")
            .ok(),
        "ayse",
    );

    let native = rowgate(&["serve", "demo:"]).env("COREMCP_SECURITY_MAX_ROW_LIMIT", "1");
    assert_eq!(Mcp::start(native, LEGACY).rows(THREE_ROWS), "[[1],[2],[3]]");
}

fn a_pattern_counts_unless_it_is_turned_off() {
    let mut mcp = serve(
        "sources: [{name: d, dsn: 'demo:'}]
security:
  enable_pii_masking: yes
  pii_patterns:
    - {name: first, pattern: one, replacement: '', enabled: true}
    - {name: second, pattern: two}
    - {name: third, pattern: three, enabled: false}",
    );
    assert_eq!(
        mcp.query("SELECT 'one two three' AS a").ok(),
        r#"[{"a":"***MASKED*** ***MASKED*** three"}]"#
    );
    let all_off = "security: {enable_pii_masking: yes, pii_patterns: [{pattern: x, enabled: no}]}";
    let mut mcp = serve(&format!("sources: [{{name: d, dsn: 'demo:'}}]\n{all_off}"));
    assert_eq!(
        mcp.query("SELECT 'ann@example.test' AS a").ok(),
        r#"[{"a":"***@***.***"}]"#
    );
}
