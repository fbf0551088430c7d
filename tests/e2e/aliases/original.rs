//! rowgate beside custom-mcp-database 0.6.2, on one store and one real database.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{SQLITE, Store};
use crate::support::mysql::{self, Flavor};
use crate::support::{
    LEGACY, Mcp, Need, Rowgate, Suite, assert_contains, mongodb, postgres, program, tests, tool,
};

const ORIGINAL: Need = Need::Other(
    || original().is_some(),
    "mcp-db: pip install custom-mcp-database==0.6.2",
);
const VARIABLES: [(&str, &str); 4] = [
    ("MCP_DB_READONLY", "0"),
    ("MCP_DB_ALLOW_WRITES", " Yes"),
    ("MCP_DB_MAX_ROWS", "12"),
    ("MCP_DB_ALLOW_ADMIN_TOOLS", "1"),
];
const ALL: &str = "SELECT * FROM parts ORDER BY id";

pub fn register(suite: &mut Suite) {
    let with = |server: &[Need]| [&[SQLITE, ORIGINAL], server].concat();
    suite.add(&with(postgres::NEEDS), tests![agrees_on_postgres]);
    suite.add(&with(Flavor::MariaDb.needs()), tests![agrees_on_mariadb]);
    suite.add(&with(mongodb::NEEDS), tests![agrees_on_mongodb]);
}

fn original() -> Option<PathBuf> {
    let installed = tool("custom-mcp-database/bin/mcp-db");
    if installed.is_file() {
        Some(installed)
    } else {
        program("mcp-db")
    }
}

/// Each program adds an alias of the same database, and is then asked about the one that the other added.
struct Pair {
    store: Store,
    secret: String,
    servers: Vec<Mcp>,
}

impl Pair {
    fn new(flags: &str, secret: &str) -> Self {
        let mut pair = Self {
            store: Store::new(),
            secret: secret.into(),
            servers: Vec::new(),
        };
        for (side, alias) in ["b", "a"].into_iter().enumerate() {
            let words: Vec<_> = ["add-db", "--alias", alias]
                .into_iter()
                .chain(flags.split(' '))
                .collect();
            let printed = pair.command(side).args(&words).run().success();
            assert_eq!(printed, format!("Database '{alias}' added successfully.\n"));
        }
        pair.servers = (0..2)
            .map(|side| Mcp::start(pair.command(side), LEGACY))
            .collect();
        pair
    }

    /// Side 0 is rowgate.
    fn command(&self, side: usize) -> Rowgate {
        let mut command = self.store.command(&[]);
        if side == 1 {
            command.command = Command::new(original().unwrap());
            command
                .command
                .env_clear()
                .env("XDG_CONFIG_HOME", self.store.0.path());
        }
        command.command.envs(VARIABLES);
        command.env("SECRET", &self.secret)
    }

    /// Both programs must print the same bytes, among them `expected`.
    #[track_caller]
    fn print_alike(&self, args: &[&str], expected: &str) {
        let [ours, theirs] = [0, 1].map(|side| self.command(side).args(args).run().stdout);
        assert_eq!(ours, theirs, "{args:?}");
        assert_contains(&ours, expected);
    }

    #[track_caller]
    fn answer_alike(&mut self, tool: &str, mut arguments: Value) -> String {
        let [ours, theirs] = [(0, "a"), (1, "b")].map(|(side, alias)| {
            if tool == "db_execute_query" && arguments["database_alias"] != "nobody" {
                arguments["database_alias"] = alias.into();
            }
            let answer = self.servers[side].call(tool, arguments.clone());
            let text = if answer.is_error {
                answer.text.clone().into()
            } else {
                answer.json()
            };
            (
                answer.is_error,
                text,
                answer.result["structuredContent"].clone(),
            )
        });
        assert_eq!(ours, theirs, "{tool} {arguments}");
        ours.1.to_string()
    }

    #[track_caller]
    fn query_alike(&mut self, query: &str, params: Value, limit: i64) {
        let answer = self.answer_alike(
            "db_execute_query",
            json!({"query": query, "params": params, "limit": limit}),
        );
        assert_contains(&answer, "row_count");
    }
}

fn server_flags(db_type: &str, port: u16, user: &str, dbname: &str) -> String {
    format!(
        "--type {db_type} --host 127.0.0.1 --port {port} --user {user} --dbname {dbname} --password-env SECRET"
    )
}

fn declared(mcp: &mut Mcp) -> BTreeSet<String> {
    let listed = mcp.result("tools/list", json!({}));
    let facts = listed["tools"].as_array().unwrap().iter().map(|tool| {
        let schema = &tool["inputSchema"];
        let arguments: BTreeSet<_> = schema["properties"].as_object().unwrap().keys().collect();
        let hints = ["readOnly", "destructive", "idempotent", "openWorld"]
            .map(|hint| &tool["annotations"][format!("{hint}Hint")]);
        json!([tool["name"], arguments, schema["required"], hints]).to_string()
    });
    facts.collect()
}

fn agrees_on_postgres() {
    let db = postgres::database(
        "CREATE TABLE parts AS SELECT id, 'ğ😀\"' || id AS name, id * 1.50 AS price, date '2024-01-02' + id AS day,
         timestamp '2024-01-02 03:04:05' AS at, '2024-01-02T03:04:05' AS text FROM generate_series(1, 15) id",
    );
    let mut pair = Pair::new(
        &server_flags("postgres", db.port, postgres::USER, &db.name),
        postgres::PASSWORD,
    );
    assert_eq!(
        declared(&mut pair.servers[0]),
        declared(&mut pair.servers[1])
    );
    for (tool, arguments) in [
        ("db_list_aliases", json!({})),
        ("db_security_status", json!({})),
        ("db_list_collections", json!({"database_alias": "a"})),
        ("db_remove_database", json!({"alias": "nobody"})),
        (
            "db_execute_query",
            json!({"database_alias": "nobody", "query": "SELECT 1"}),
        ),
        (
            "db_execute_query",
            json!({"query": ALL, "oracle_schema": "not one"}),
        ),
    ] {
        pair.answer_alike(tool, arguments);
    }
    let values = r#"SELECT 0.25::float8 AS f, true AS b, NULL AS "N", ARRAY[1, 2] AS a, '{"k": [1]}'::jsonb AS j"#;
    let filtered =
        "SELECT id, id %% 2 AS odd, 'a%%' AS mark FROM parts WHERE id = ANY(%(ids)s) AND id > %(least)s
                    AND day + INTERVAL %(span)s > %(day)s ORDER BY id";
    let echo = "SELECT %(t)s AS t, %(n)s AS n, %(b)s AS b, %(none)s AS none";
    for (query, params, limit) in [
        (values, Value::Null, 10),
        (ALL, Value::Null, 0),
        (ALL, Value::Null, 500),
        (
            "SELECT 'a%%' AS mark FROM parts WHERE id = 1;",
            Value::Null,
            1,
        ),
        ("SELECT * FROM parts WHERE false", Value::Null, 1),
        (
            filtered,
            json!({"ids": [1, 2, 3], "least": "1", "span": "1 day", "day": "2024-01-02"}),
            10,
        ),
        (
            "SELECT date '2024-01-09' - interval '%(n)s days' AS at, '%%(n)s %%%(n)s' AS t",
            json!({"n": 3}),
            1,
        ),
        (
            echo,
            json!(r#"{"t": "it's %s", "n": 7, "b": true, "none": null, "unused": 1}"#),
            10,
        ),
        (
            "UPDATE parts SET name = %(name)s WHERE id < 4",
            json!({"name": "new"}),
            1,
        ),
        (
            "UPDATE parts SET name = 'old' WHERE id = 4 RETURNING name",
            Value::Null,
            10,
        ),
    ] {
        pair.query_alike(query, params, limit);
    }
    pair.print_alike(&["list-aliases"], "Alias: a, Type: postgres");
    pair.print_alike(&["security-status"], r#""max_rows": 12"#);
    pair.print_alike(
        &["list-collections", "--database_alias", "a"],
        "Error: Alias 'a' is not a MongoDB",
    );
    let query = "SELECT * FROM parts WHERE day > %s AND id > %s ORDER BY id";
    let args = [
        "execute-query",
        "--database=a",
        "--query",
        query,
        "--params",
        r#"["2024-01-03", 4]"#,
    ];
    pair.print_alike(&args, r#""at": "2024-01-02 03:04:05""#);
}

fn agrees_on_mariadb() {
    let db = Flavor::MariaDb.database(
        "CREATE TABLE parts AS SELECT seq AS id, concat('ğ😀', seq) AS name, seq * 1.50 AS price, 0.25e0 AS share,
         DATE '2024-01-02' + INTERVAL seq DAY AS day, TIMESTAMP '2024-01-02 03:04:05' AS at FROM seq_1_to_9",
    );
    let mut pair = Pair::new(
        &server_flags("mysql", db.port, mysql::USER, &db.name),
        mysql::PASSWORD,
    );
    let filtered =
        "SELECT id % 2 AS odd, %(text)s AS text FROM parts WHERE name LIKE 'ğ%' AND day > %(day)s
                    ORDER BY id LIMIT %(n)s";
    for (query, params, limit) in [
        (ALL, Value::Null, 10),
        (ALL, Value::Null, 8),
        (
            "SELECT id FROM parts WHERE name LIKE '%%(n)s%'",
            json!({"n": 3}),
            10,
        ),
        ("SHOW TABLES", Value::Null, 10),
        (
            filtered,
            json!({"text": "it's \\ %s", "day": "2024-01-05", "n": 3}),
            10,
        ),
        (
            "INSERT INTO parts SELECT * FROM parts WHERE id > %(id)s LIMIT 2",
            json!({"id": 6}),
            1,
        ),
        (
            "UPDATE parts SET share = share + 1 WHERE id < 4",
            Value::Null,
            1,
        ),
    ] {
        pair.query_alike(query, params, limit);
    }
    let query = "SELECT * FROM parts WHERE id = %s";
    let args = [
        "execute-query",
        "--database=b",
        "--query",
        query,
        "--params",
        "[5]",
    ];
    pair.print_alike(&args, r#""at": "2024-01-02 03:04:05""#);
}

fn agrees_on_mongodb() {
    let db = mongodb::database(
        "db.events.insert_many([{'_id': ObjectId('%024x' % n), 'n': n, 'name': f':part{n}', 'f': n / 4, 'big': Int64(n),
            'at': datetime(2024, 1, 2, 3, 4, 5, 250000 * (n % 2)), 'price': Decimal128('1.50'), 'raw': b'ab',
            'in': {'tags': ['ğ', None], 'none': {}}} for n in range(15)])",
    );
    // The account is in `admin`, and this URI leaves that unsaid.
    let uri = format!("mongodb://root:{}@127.0.0.1:{}", mongodb::PASSWORD, db.port);
    let mut pair = Pair::new(
        &format!("--type mongo --dbname {} --uri-env SECRET", db.name),
        &uri,
    );
    let id = format!("{:024x}", 11);
    for (collection, filter, expected) in [
        ("events", json!({"n": {"$gte": 0}}), r#""row_count":10"#),
        ("events", json!({"_id": id}), ":part11"),
        (
            "events",
            json!({"$or": [{"_id": {"$oid": id}}, {"n": 2}]}),
            r#""row_count":2"#,
        ),
        (
            "events",
            json!(r#"{"name": {"$regex": "T14$", "$options": "i"}}"#),
            ":part14",
        ),
        ("events", json!({"name": ":part3"}), ":part3"),
        ("events", json!({"n": -1}), r#""row_count":0"#),
        ("missing", json!({"n": 1}), r#""row_count":0"#),
        ("events", json!({}), "Empty queries"),
    ] {
        let arguments = json!({"collection": collection, "query": filter, "params": {"part3": 1}});
        assert_contains(&pair.answer_alike("db_execute_query", arguments), expected);
    }
    assert_contains(
        &pair.answer_alike("db_list_collections", json!({"database_alias": "a"})),
        "events",
    );
    let args = [
        "execute-query",
        "--database=a",
        "--collection=events",
        "--query",
        r#"{"n": {"$lt": 2}}"#,
    ];
    pair.print_alike(&args, r#""$date": "2024-01-02T03:04:05.250Z""#);
}
