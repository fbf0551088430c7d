//! CoreMCP's commands over the relay link, to the letter.

mod schema;

use serde_json::{Value, json};

use crate::support::relay::{self, Relay};
use crate::support::{
    Daemon, Need, Scratch, Suite, assert_contains, assert_lacks, free_port, postgres, tests,
    wait_until,
};

pub const PLANT: &str = "CREATE TABLE site (id integer NOT NULL PRIMARY KEY);
    CREATE TABLE staff (id integer NOT NULL PRIMARY KEY, mail text,
        site_id integer, CONSTRAINT fk_site FOREIGN KEY (site_id) REFERENCES site);
    CREATE VIEW everyone AS SELECT * FROM staff;
    INSERT INTO staff VALUES (1, 'ayse@example.test', NULL), (2, 'b', NULL), (3, 'c', NULL);";
/// A SQLite query that runs until it is stopped.
pub const ENDLESS: &str =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
/// Its next query can run only once the one before has stopped, which no timeout does for it.
pub const ONE_CONNECTION: &str =
    "[[sources]]\nname = 'db'\ndsn = 'demo:'\nmax_connections = 1\nquery_timeout = '10m'\n";
const STRICT: &str = "max_row_limit = 2\nenable_pii_masking = true\nmax_cell_bytes = 32\n";

pub fn register(suite: &mut Suite) {
    suite.add(
        &needs(&[Need::Feature("sqlite")]),
        tests![
            each_answer_has_its_exact_shape,
            each_error_has_its_exact_text,
            fields_match_in_any_case_and_odd_ones_are_passed_over,
            sqlite_takes_the_one_path,
            the_command_timeout_stops_a_sqlite_query,
            a_large_result_is_cut_at_the_relays_own_cap
        ],
    );
    suite.add(
        &needs(postgres::NEEDS),
        tests![
            postgres_takes_the_one_path,
            list_sources_tells_the_true_state,
            the_command_timeout_stops_the_query
        ],
    );
    schema::register(suite);
}

pub fn needs(others: &[Need]) -> Vec<Need> {
    [relay::NEEDS, others].concat()
}

pub fn source(name: &str, dsn: &str) -> String {
    format!("[[sources]]\nname = '{name}'\ndsn = '{dsn}'\n")
}

/// Gives the payload of the answer.
#[track_caller]
pub fn command(relay: &mut Relay, payload: Value) -> Value {
    relay.send(json!({"id": "c-1", "type": "command", "timestamp": 1, "payload": payload}));
    let mut answer = relay.receive();
    assert_eq!(keys(&answer), ["id", "payload", "timestamp", "type"]);
    assert!(answer["id"].as_str().unwrap().parse::<u64>().is_ok() && answer["timestamp"].is_u64());
    let (kind, fields) = match answer["payload"]["success"].as_bool().unwrap() {
        true => ("response", ["command_id", "data", "success"]),
        false => ("error", ["command_id", "error", "success"]),
    };
    assert_eq!(
        (answer["type"].as_str(), keys(&answer["payload"])),
        (Some(kind), fields.to_vec())
    );
    assert_eq!(answer["payload"]["command_id"], "c-1");
    answer["payload"].take()
}

#[track_caller]
pub fn run_sql(relay: &mut Relay, source: &str, sql: &str) -> Value {
    command(
        relay,
        json!({"command_type": "run_sql", "source": source, "query": sql}),
    )
}

#[track_caller]
pub fn get_schema(relay: &mut Relay, source: &str) -> Value {
    command(
        relay,
        json!({"command_type": "get_schema", "source": source}),
    )
}

#[track_caller]
pub fn data(mut payload: Value) -> Value {
    assert_eq!(payload["success"], true, "{payload}");
    payload["data"].take()
}

#[track_caller]
pub fn rows(payload: Value) -> Value {
    data(payload)["data"]["Rows"].take()
}

#[track_caller]
pub fn error(payload: Value) -> String {
    payload["error"]
        .as_str()
        .unwrap_or_else(|| panic!("expected an error: {:.500}", payload.to_string()))
        .into()
}

fn keys(object: &Value) -> Vec<&str> {
    let mut keys: Vec<_> = object
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .collect();
    keys.sort_unstable();
    keys
}

fn with_sqlite(sql: &str, keys: &str) -> (Relay, Daemon, Scratch) {
    let folder = Scratch::new();
    let (relay, agent) = Relay::with_agent(&(source("db", &folder.sqlite("plant.db", sql)) + keys));
    (relay, agent, folder)
}

fn each_answer_has_its_exact_shape() {
    let (mut relay, _agent, _folder) = with_sqlite(PLANT, "");
    let read = data(run_sql(
        &mut relay,
        "db",
        "SELECT mail, id FROM staff WHERE id = 2",
    ));
    assert_eq!(
        keys(&read),
        ["data", "execution_time", "source", "timestamp"]
    );
    assert_eq!(
        read["data"],
        json!({"Columns": ["mail", "id"], "Rows": [{"mail": "b", "id": 2}]})
    );
    assert!(
        read["source"] == "db" && read["execution_time"].is_u64() && read["timestamp"].is_u64()
    );
    let empty = data(run_sql(&mut relay, "db", "SELECT id FROM site"));
    assert_eq!(empty["data"], json!({"Columns": ["id"], "Rows": []}));

    let schema = data(get_schema(&mut relay, "db"));
    assert_eq!(
        keys(&schema),
        ["retrieval_time", "schema", "source", "timestamp"]
    );
    let id = json!({"Name": "id", "DataType": "INTEGER", "IsNullable": false, "Description": ""});
    let site = json!({"Name": "site", "Columns": [id], "ForeignKeys": [], "PrimaryKeys": ["id"]});
    assert_eq!(
        (
            &schema["schema"][0],
            schema["schema"].as_array().unwrap().len()
        ),
        (&site, 2)
    );
    let key = &schema["schema"][1]["ForeignKeys"][0];
    assert_eq!(
        [
            &key["ColumnName"],
            &key["ReferencedTable"],
            &key["ReferencedColumn"]
        ],
        ["site_id", "site", "id"]
    );

    let listed = data(command(&mut relay, json!({"command_type": "list_sources"})));
    assert_eq!(
        listed,
        json!({"count": 1, "sources": [{"name": "db", "status": "connected"}]})
    );
    let mut health = data(command(&mut relay, json!({"command_type": "health_check"})));
    assert!(
        health
            .as_object_mut()
            .unwrap()
            .remove("metrics")
            .unwrap()
            .is_object()
    );
    assert_eq!(
        health,
        json!({"sources": 1, "status": "healthy", "timestamp": health["timestamp"].as_u64().unwrap()})
    );

    relay.send(json!({"type": "ping"}));
    let alive = relay.receive();
    assert_eq!(
        (&alive["type"], &alive["payload"]),
        (&json!("heartbeat"), &json!({"status": "alive"}))
    );
}

fn each_error_has_its_exact_text() {
    let (mut relay, _agent, _folder) = with_sqlite(PLANT, "");
    for (payload, text) in [
        (json!([1]), "Invalid command payload: not an object"),
        (
            json!({"command_type": "run_sql", "query": 7}),
            "Invalid command payload: query must be a string",
        ),
        (
            json!({"command_type": "reboot"}),
            "unknown command type: reboot",
        ),
        (json!(null), "unknown command type: "),
        (
            json!({"command_type": "run_sql"}),
            "source name is required for SQL execution",
        ),
        (
            json!({"command_type": "run_sql", "source": "db", "query": null}),
            "query is required for SQL execution",
        ),
        (
            json!({"command_type": "get_schema"}),
            "source name is required for schema retrieval",
        ),
        (
            json!({"command_type": "get_schema", "source": "DB"}),
            "source not found: DB",
        ),
        (
            json!({"command_type": "run_sql", "source": "erp", "query": "SELECT 1"}),
            "source not found: erp",
        ),
    ] {
        assert_eq!(error(command(&mut relay, payload)), text);
    }
    let listed =
        json!({"command_type": "run_sql", "source": "db", "query": "SELECT 1", "params": [1]});
    assert!(error(command(&mut relay, listed)).starts_with("Invalid command payload: params"));
    assert_contains(
        &error(run_sql(&mut relay, "db", "SELECT * FROM staf")),
        "no such table: staf",
    );
}

fn fields_match_in_any_case_and_odd_ones_are_passed_over() {
    let (mut relay, _agent, _folder) = with_sqlite(PLANT, "");
    relay.send(json!({"id": "x", "type": "firmware", "payload": {}}));
    let payload = json!({"Command_Type": "run_sql", "SOURCE": "db", "Query": "SELECT :N AS n", "PARAMS": {"N": 7}, "x": []});
    for timestamp in [json!(1_780_000_000.25), json!("noon"), json!(null)] {
        relay.send(
            json!({"ID": "a\"ğ", "Type": "command", "TimeStamp": timestamp, "Payload": payload, "hop": 2}),
        );
        let mut answer = relay.receive();
        assert_eq!(answer["payload"]["command_id"], "a\"ğ");
        assert_eq!(rows(answer["payload"].take()), json!([{"n": 7}]));
    }
    relay.send(json!({"type": "command", "payload": {"command_type": "health_check"}}));
    assert_eq!(relay.receive()["payload"]["command_id"], "");
}

fn sqlite_takes_the_one_path() {
    let (mut relay, agent, _folder) =
        with_sqlite(PLANT, &format!("{STRICT}[logging]\nlevel = 'debug'"));
    assert_takes_the_one_path(&mut relay, &agent);
}

fn postgres_takes_the_one_path() {
    let db = postgres::database(PLANT);
    let (mut relay, agent) =
        Relay::with_agent(&(source("db", &db.dsn()) + STRICT + "[logging]\nlevel = 'debug'"));
    assert_takes_the_one_path(&mut relay, &agent);
    assert_lacks(
        &error(run_sql(&mut relay, "db", "SELECT mail::int FROM staff")),
        "ayse@",
    );

    let mut numbered = |params| {
        let sql = "SELECT mail FROM staff WHERE id = $1";
        command(
            &mut relay,
            json!({"command_type": "run_sql", "source": "db", "query": sql, "params": params}),
        )
    };
    assert_eq!(rows(numbered(json!({"id": 2}))), json!([{"mail": "b"}]));
    assert_contains(
        &error(numbered(json!({"id": 2, "other": 3}))),
        "Write :name",
    );
}

fn assert_takes_the_one_path(relay: &mut Relay, agent: &Daemon) {
    let sql = "SELECT id FROM staff WHERE id > :z AND id < :a AND mail <> :m";
    let params = json!({"a": 3, "m": "' OR 1=1 --", "z": 1});
    let bound = json!({"command_type": "run_sql", "source": "db", "query": sql, "params": params});
    assert_eq!(rows(command(relay, bound)), json!([{"id": 2}]));

    for write in [
        "DELETE FROM staff",
        "SELECT 1; DELETE FROM staff",
        "WITH x AS (SELECT 1) DELETE FROM staff",
    ] {
        assert!(
            error(run_sql(relay, "db", write)).starts_with("query validation failed: "),
            "{write}"
        );
    }
    let cut = data(run_sql(relay, "db", "SELECT mail FROM staff ORDER BY id"));
    assert_eq!(
        cut["data"],
        json!({"Columns": ["mail"], "Rows": [{"mail": "***@***.***"}, {"mail": "b"}]})
    );
    assert_eq!(cut["truncated"], true);
    assert_contains(cut["note"].as_str().unwrap(), "max_row_limit");
    assert_eq!(
        data(run_sql(
            relay,
            "db",
            &format!("SELECT '{}' AS v", "x".repeat(99))
        ))["truncated"],
        true
    );
    assert_eq!(
        data(run_sql(relay, "db", "SELECT id FROM staff LIMIT 2")).get("truncated"),
        None
    );

    let twice = data(run_sql(relay, "db", "SELECT 1 AS a, 2 AS a, 3 AS a_2"));
    assert_eq!(
        twice["data"],
        json!({"Columns": ["a", "a_3", "a_2"], "Rows": [{"a": 1, "a_3": 2, "a_2": 3}]})
    );
    for private in ["staff", "1=1"] {
        assert_lacks(&agent.log(), private);
    }
}

fn a_large_result_is_cut_at_the_relays_own_cap() {
    let (mut relay, _agent, _folder) = with_sqlite(PLANT, "[relay]\nmax_result_bytes = 200000");
    let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT hex(zeroblob(500)) AS v FROM n";
    let cut = data(run_sql(&mut relay, "db", sql));
    assert!((190_000..=200_000).contains(&cut["data"]["Rows"].to_string().len()));
    assert_contains(cut["note"].as_str().unwrap(), "max_result_bytes (200000)");
}

fn list_sources_tells_the_true_state() {
    let mut server = postgres::Server::builder().start();
    let nowhere = source(
        "down",
        &format!("postgres://u:down-word@127.0.0.1:{}/d", free_port()),
    );
    let (mut relay, _agent) = Relay::with_agent(&(source("db", &server.admin().dsn()) + &nowhere));
    let mut assert_states = |expected: [&str; 2]| {
        let listed = data(command(&mut relay, json!({"command_type": "list_sources"})));
        assert_eq!(
            [
                &listed["sources"][0]["status"],
                &listed["sources"][1]["status"]
            ],
            expected,
            "{listed}"
        );
        assert_contains(
            listed["sources"][1]["error"].as_str().unwrap(),
            "refused the connection",
        );
        assert_lacks(&listed.to_string(), "down-word");
    };
    assert_states(["connected", "disconnected"]);
    server.stop();
    assert_states(["disconnected", "disconnected"]);
    server.restart();
    assert_states(["connected", "disconnected"]);
}

fn the_command_timeout_stops_a_sqlite_query() {
    let mut relay = Relay::start();
    let _agent = relay
        .agent()
        .args(&["--command-timeout", "1.5s"])
        .config(ONE_CONNECTION)
        .daemon();
    relay.accept();
    assert_contains(
        &error(run_sql(&mut relay, "db", ENDLESS)),
        "timed out after 1.5s",
    );
    assert_eq!(
        rows(run_sql(&mut relay, "db", "SELECT 1 AS n")),
        json!([{"n": 1}])
    );
}

fn the_command_timeout_stops_the_query() {
    let db = postgres::database("");
    let mut relay = Relay::start();
    let _agent = relay
        .agent()
        .args(&["--command-timeout", "1.5s"])
        .config(&source("db", &db.dsn()))
        .daemon();
    relay.accept();
    assert_contains(
        &error(run_sql(&mut relay, "db", "SELECT pg_sleep(600)")),
        "timed out after 1.5s",
    );
    wait_until("the query ends", || db.running("pg_sleep") == 0);
}
