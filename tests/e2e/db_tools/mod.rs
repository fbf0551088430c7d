//! custom-mcp-database's tools, over MCP.

mod writes;

use serde_json::{Value, json};

use crate::support::{
    LEGACY, Mcp, Need, REVISIONS, Rowgate, Scratch, Suite, assert_contains, assert_lacks, mongodb,
    postgres, rowgate, tests,
};

const SQLITE: Need = Need::Feature("sqlite");
const WRITES: [(&str, &str); 2] = [("MCP_DB_READONLY", "0"), ("MCP_DB_ALLOW_WRITES", "1")];
const DDL: [(&str, &str); 2] = [("MCP_DB_READONLY", "0"), ("MCP_DB_ALLOW_DDL", "1")];
const BOTH: [(&str, &str); 3] = [WRITES[0], WRITES[1], DDL[1]];
const PARTS: &str = "CREATE TABLE parts (id int PRIMARY KEY, name text);
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30)
    INSERT INTO parts SELECT i, 'part ' || i FROM n;";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[SQLITE],
        tests![
            each_command_lists_its_group_and_calls_both,
            a_result_fits_the_cap_in_every_revision,
            limit_has_a_default_and_a_ceiling,
            a_bad_mongodb_request_is_answered_without_a_server,
            admin_tools_take_only_permitted_references
        ],
    );
    suite.add(
        &[&[SQLITE], mongodb::NEEDS].concat(),
        tests![mongodb_data_is_always_a_list_of_objects],
    );
    writes::register(suite);
}

/// A store whose one alias is `db`.
struct Store(Scratch);

impl Store {
    fn new(db_type: &str, params: Value) -> Self {
        Self::in_folder(Scratch::new(), db_type, params)
    }

    fn in_folder(folder: Scratch, db_type: &str, params: Value) -> Self {
        let sql = format!(
            "CREATE TABLE connections (alias TEXT PRIMARY KEY, db_type TEXT NOT NULL, params_json TEXT NOT NULL);
             INSERT INTO connections VALUES ('db', '{db_type}', '{params}')"
        );
        folder.sqlite("store", &sql);
        Self(folder)
    }

    fn sqlite() -> Self {
        let folder = Scratch::new();
        let params = json!({"dbname": folder.sqlite("plant.db", PARTS)});
        Self::in_folder(folder, "sqlite", params)
    }

    fn server(db_type: &str, port: u16, dbname: &str) -> Self {
        let user = postgres::USER;
        let password = postgres::PASSWORD;
        let params = json!({"host": "127.0.0.1", "port": port, "user": user, "password": password, "dbname": dbname});
        Self::new(db_type, params)
    }

    fn with(&self, command: Rowgate, variables: &[(&str, &str)]) -> Rowgate {
        let command = command.env("MCP_DB_CONFIG", self.0.file("store"));
        variables
            .iter()
            .fold(command, |command, (name, value)| command.env(name, value))
    }

    fn run(&self, variables: &[(&str, &str)]) -> Mcp {
        Mcp::start(self.with(rowgate(&["run"]), variables), LEGACY)
    }
}

fn names(mcp: &mut Mcp) -> String {
    let listed = mcp.result("tools/list", json!({}));
    listed["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

fn each_command_lists_its_group_and_calls_both() {
    let store = Store::sqlite();
    let mut run = store.run(&[]);
    assert_eq!(
        names(&mut run),
        "db_list_aliases db_execute_query db_list_collections db_security_status"
    );
    assert_eq!(run.rows("SELECT count(*) FROM parts"), "[[30]]");

    let mut serve = Mcp::start(store.with(rowgate(&["serve", "plant=demo:"]), &[]), LEGACY);
    assert_lacks(&names(&mut serve), "db_");
    let aliases = serve.call("db_list_aliases", json!({})).ok();
    assert_eq!(
        aliases,
        r#"{"aliases":[{"alias":"plant","type":"sqlite"}]}"#
    );
    let answer = serve.call(
        "db_execute_query",
        json!({"database_alias": "plant", "query": "SELECT 1 AS A"}),
    );
    assert_eq!(
        answer.ok(),
        r#"{"data":[{"A":1}],"row_count":1,"truncated":false}"#
    );
}

fn a_result_fits_the_cap_in_every_revision() {
    let file = Scratch::new();
    let dsn = file.sqlite("plant.db", PARTS);
    let toml =
        format!("[security]\nmax_result_bytes = 1024\n[[sources]]\nname = 'db'\ndsn = '{dsn}'");
    for revision in REVISIONS {
        let mut mcp = Mcp::start(rowgate(&["serve"]).config(&toml), revision);
        for sql in [
            "SELECT *, name AS again FROM parts",
            "SELECT printf('%5000s', name) AS long FROM parts",
        ] {
            let answer = mcp.call(
                "db_execute_query",
                json!({"database_alias": "db", "query": sql, "limit": 99}),
            );
            let result = answer.json();
            let structured = answer.result.get("structuredContent");
            assert_eq!(structured, (revision >= "2025-06-18").then_some(&result));
            assert!(
                answer.text.len() * (1 + usize::from(structured.is_some())) <= 1024,
                "{}",
                answer.text
            );
            assert_eq!(
                result["row_count"],
                result["data"].as_array().unwrap().len()
            );
            assert!(
                result["row_count"] != 0 && result["truncated"] == true,
                "{result}"
            );
            assert_contains(result["note"].as_str().unwrap(), "max_result_bytes");
        }
    }
}

fn limit_has_a_default_and_a_ceiling() {
    let store = Store::sqlite();
    let mut mcp = store.run(&[("MCP_DB_MAX_ROWS", "20")]);
    for (limit, rows) in [
        (json!(null), 10),
        (json!(-3), 1),
        (json!("15"), 15),
        (json!(500), 20),
    ] {
        let arguments =
            json!({"database_alias": "db", "query": "SELECT id FROM parts", "limit": limit});
        let result = mcp.call("db_execute_query", arguments).json();
        assert_eq!(
            (&result["row_count"], &result["truncated"]),
            (&json!(rows), &json!(true))
        );
    }
}

fn a_bad_mongodb_request_is_answered_without_a_server() {
    let store = Store::new("mongo", json!({"dbname": "events", "uri_env": "NOT_SET"}));
    let mut mcp = store.run(&[]);
    let mut find = |query| {
        mcp.call(
            "db_execute_query",
            json!({"database_alias": "db", "query": query}),
        )
    };
    let empty =
        r#"{"data":[],"row_count":0,"error":"Empty queries not allowed to prevent large results"}"#;
    assert_eq!(
        [find(json!({})).ok(), find(json!(" { } ")).ok()],
        [empty; 2]
    );
    assert_contains(&find(json!("[1]")).error(), "must be an object");
    assert_contains(
        &find(json!(r#"{"a": 1}, "pipeline": []"#)).error(),
        "Invalid MongoDB filter JSON",
    );
    assert_contains(&find(json!({"a": 1})).error(), "requires a 'collection'");
}

fn admin_tools_take_only_permitted_references() {
    let store = Store::sqlite();
    let new = |host: &str, secret: &str| json!({"alias": "erp", "db_type": "postgres", "host": host, "port": 1, "user": "u", "dbname": "d", secret: "ERP_PW"});
    let call = json!({"name": "db_remove_database", "arguments": {"alias": "db"}});
    let on = [
        ("MCP_DB_ALLOW_ADMIN_TOOLS", "1"),
        ("MCP_DB_ALLOWED_REFERENCES", "ERP_PW@erp.example.test"),
    ];
    let without_aliases = Mcp::start(store.with(rowgate(&["serve", "demo:"]), &on), LEGACY);
    for mut mcp in [store.run(&[]), without_aliases] {
        assert_contains(
            &mcp.request("tools/call", call.clone())["error"].to_string(),
            "unknown tool",
        );
    }

    let mut mcp = store.run(&on);
    assert_contains(&names(&mut mcp), "db_add_database db_remove_database");
    let mut add = |host, secret| mcp.call("db_add_database", new(host, secret));
    assert_contains(
        &add("other.example.test", "password_env").error(),
        "MCP_DB_ALLOWED_REFERENCES",
    );
    assert_contains(
        &add("erp.example.test", "password").error(),
        "takes no secret",
    );
    let added = add("erp.example.test", "password_env").ok();
    assert_eq!(added, r#"{"status":"Database 'erp' added successfully."}"#);
    let removed = mcp.call("db_remove_database", json!({"alias": "db"})).ok();
    assert_eq!(
        removed,
        r#"{"status":"Database 'db' removed successfully."}"#
    );
    let aliases = mcp.call("db_list_aliases", json!({})).json();
    assert_eq!(
        aliases,
        json!({"aliases": [{"alias": "erp", "type": "postgres"}]})
    );
}

fn mongodb_data_is_always_a_list_of_objects() {
    let db = mongodb::database(
        "db.logs.insert_many([{'_id': n, 'text': 'ğ' * size} for n, size in enumerate([1, 9000] + [3000] * 8)])",
    );
    let store = Store::new("mongo", json!({"dbname": db.name, "uri": db.dsn()}));
    let mut mcp = store.run(&BOTH);
    let mut find = |collection: &str, filter: Value| {
        mcp.call(
            "db_execute_query",
            json!({"database_alias": "db", "collection": collection, "query": filter}),
        )
    };
    assert_eq!(
        find("none", json!({"a": 1})).ok(),
        r#"{"data":[],"row_count":0,"truncated":false}"#
    );
    assert_contains(
        &find("logs", json!({"$or": [{"$WHERE": "true"}]})).error(),
        "refused:",
    );

    let all = json!({"_id": {"$gte": 0}});
    let answer = find("logs", all.clone());
    let result = answer.json();
    assert!(
        answer.text.len() <= 24_000 && result["truncated"] == true,
        "{result:.200}"
    );
    assert_eq!(result["data"][0], json!({"_id": 0, "text": "ğ"}));
    assert!(
        result["data"][1]["document"]
            .as_str()
            .unwrap()
            .ends_with("…[cut from 18019 bytes]")
    );
    let note = result["note"].as_str().unwrap();
    assert_contains(note, "max_cell_bytes");
    assert_lacks(note, "projection");

    // A script gets every document whole.
    let command = [
        "execute-query",
        "--database",
        "db",
        "--collection",
        "logs",
        "--query",
        &all.to_string(),
    ];
    let printed: Value =
        serde_json::from_str(&store.with(rowgate(&command), &[]).run().success()).unwrap();
    assert_eq!(
        (&printed["row_count"], &printed["truncated"]),
        (&json!(10), &json!(false))
    );
    assert_eq!(printed["data"][1]["text"], "ğ".repeat(9000));
}
