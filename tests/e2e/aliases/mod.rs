//! The alias store and custom-mcp-database's commands.

mod original;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::{
    LEGACY, Mcp, Need, Outcome, PYTHON3, Rowgate, Scratch, Suite, assert_contains, assert_lacks,
    program, rowgate, tests,
};

const SQLITE: Need = Need::Feature("sqlite");

pub fn register(suite: &mut Suite) {
    suite.add(
        &[SQLITE],
        tests![
            only_adding_creates_the_store_and_it_is_private,
            parallel_writers_lose_nothing,
            what_a_killed_writer_left_is_undone,
            flags_go_by_prefix_and_mistakes_keep_secrets,
            a_running_server_follows_the_store,
            serve_offers_aliases_only_when_told,
            reads_the_sample_store,
        ],
    );
    suite.add(
        &[SQLITE, PYTHON3],
        tests![setup_hides_the_secret_and_tests_the_alias],
    );
    original::register(suite);
}

/// A folder for an alias store of the test's own.
struct Store(Scratch);

impl Store {
    fn new() -> Self {
        let folder = Scratch::new();
        folder.write("line.db", "");
        Self(folder)
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("custom-mcp-database/mcp_config.sqlite3")
    }

    fn command(&self, args: &[&str]) -> Rowgate {
        rowgate(args).env("XDG_CONFIG_HOME", self.0.path())
    }

    fn run(&self, words: &str) -> Outcome {
        self.command(&words.split(' ').collect::<Vec<_>>())
            .dir(self.0.path())
            .run()
    }

    fn add(&self, alias: &str) -> String {
        self.run(&format!(
            "add-db --alias {alias} --type sqlite --dbname line.db"
        ))
        .success()
    }
}

fn only_adding_creates_the_store_and_it_is_private() {
    let store = Store::new();
    assert_eq!(
        store.run("list-aliases").success(),
        "No database aliases configured.\n"
    );
    let missing = store.run("remove-db --alias a");
    assert_eq!(
        (missing.code, &*missing.stdout),
        (Some(1), "Error: Database alias 'a' not found.\n")
    );
    assert_contains(&store.command(&[]).run().failure(0), "serving the aliases");
    assert!(!store.path().parent().unwrap().exists());

    let add = store
        .command(&["add-db", "--alias=a", "--type=mongo", "--dbname=d"])
        .stdin("mongodb://u:s3cret@127.0.0.1\r\n");
    assert_eq!(add.run().success(), "Database 'a' added successfully.\n");
    assert_eq!(
        fs::metadata(store.path()).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let bytes = || String::from_utf8_lossy(&fs::read(store.path()).unwrap()).into_owned();
    assert_contains(&bytes(), r#"s3cret@127.0.0.1""#);
    assert_eq!(
        store.run("remove-db --alias a").success(),
        "Database 'a' removed successfully.\n"
    );
    assert_lacks(&bytes(), "s3cret");
}

fn parallel_writers_lose_nothing() {
    let store = &Store::new();
    thread::scope(|scope| {
        for number in 0..6 {
            scope.spawn(move || store.add(&format!("a{number}")));
        }
    });
    assert_eq!(
        store
            .run("list-aliases")
            .success()
            .matches("Type: sqlite")
            .count(),
        6
    );
}

/// A copy taken in the middle of a transaction is what a kill leaves: changed pages, a journal and no lock.
fn what_a_killed_writer_left_is_undone() {
    let store = Store::new();
    let copy = Store::new();
    store.add("kept");
    let db = rusqlite::Connection::open(store.path()).unwrap();
    let write = "PRAGMA cache_size = 1; BEGIN; DELETE FROM connections;
                 INSERT INTO connections VALUES ('half', 'sqlite', hex(zeroblob(500000)))";
    db.execute_batch(write).unwrap();
    fs::create_dir(copy.path().parent().unwrap()).unwrap();
    for ending in ["sqlite3", "sqlite3-journal"] {
        fs::copy(
            store.path().with_extension(ending),
            copy.path().with_extension(ending),
        )
        .unwrap();
    }
    assert_eq!(
        copy.run("list-aliases").success(),
        "Configured database aliases:\n  - Alias: kept, Type: sqlite\n"
    );
}

fn flags_go_by_prefix_and_mistakes_keep_secrets() {
    let store = Store::new();
    store.add("a");
    let output = store
        .run("execute-query --database_alias x --database a --q=SELECT(7)AS[ğ] --l 1")
        .success();
    assert_contains(
        &output,
        "{\n  \"data\": [\n    {\n      \"\\u011f\": 7\n    }\n  ],",
    );
    assert_contains(&store.run("add-db --pass x").failure(2), "ambiguous");
    assert_lacks(
        &store.run("add-db --password two s3cret").failure(2),
        "s3cret",
    );
    assert_contains(
        &store
            .run("add-db --alias a --type mysql --encrypt true")
            .stdout,
        "for mssql only",
    );
    assert_contains(
        &store.run("add-db --alias a --type db2").failure(2),
        "firebird",
    );
}

fn a_running_server_follows_the_store() {
    let store = Store::new();
    let mut mcp = Mcp::start(store.command(&["run"]), LEGACY);
    let query = json!({"database_alias": "a", "query": "SELECT 1 AS n"});
    assert_contains(
        &mcp.call("db_execute_query", query.clone()).error(),
        "not found",
    );
    store.add("a");
    assert_eq!(
        mcp.call("db_execute_query", query.clone()).json()["data"],
        json!([{"n": 1}])
    );
    assert_eq!(mcp.rows("SELECT 2"), "[[2]]");
    store.run("remove-db --alias a").success();
    assert_contains(&mcp.call("db_execute_query", query).error(), "not found");
}

fn serve_offers_aliases_only_when_told() {
    let store = Store::new();
    store.add("laptop");
    store.add("plant");
    for is_on in [false, true] {
        let config =
            format!("[server]\nuse_aliases = {is_on}\n[[sources]]\nname = 'plant'\ndsn = 'demo:'");
        let mut mcp = Mcp::start(store.command(&["serve"]).config(&config), LEGACY);
        let sources = mcp.call("list_sources", json!({})).ok();
        assert_eq!(
            (
                sources.contains("laptop"),
                sources.matches("\"plant\"").count()
            ),
            (is_on, 1),
            "{sources}"
        );
        mcp.call(
            "query_database",
            json!({"source_name": "plant", "query": "SELECT * FROM machines"}),
        )
        .ok();
    }
}

fn setup_hides_the_secret_and_tests_the_alias() {
    let store = Store::new();
    let setup = |steps: Value| {
        let mut command = store.command(&[]);
        command.command = Command::new(program("python3").unwrap());
        command
            .command
            .args(["-c", include_str!("terminal.py"), &steps.to_string()])
            .args(Rowgate::words());
        command
            .args(&["setup"])
            .env("XDG_CONFIG_HOME", store.0.path())
            .dir(store.0.path())
            .run()
            .success()
    };
    let typing = |rest: &[[&str; 2]]| {
        let first = [
            ["Alias", "m\n"],
            ["> ", "4\n"],
            ["name: ", "d\n"],
            ["> ", "1\n"],
        ];
        setup(json!([&first, rest].concat()))
    };
    for screen in [
        setup(json!([["Alias", "\u{3}"]])),
        setup(json!([["Alias", "\u{4}"]])),
        typing(&[["(hidden)", "\u{3}"]]),
    ] {
        assert_contains(
            &screen,
            "Aborted. Nothing was saved.\r\nstatus 1, echo True",
        );
    }
    assert!(!store.path().exists());

    let screen = typing(&[
        ["(hidden)", "mongodb://u:s3cret@127.0.0.1\n"],
        ["Save", "\n"],
        ["Test", "n\n"],
    ]);
    assert_lacks(&screen, "s3cret");
    assert_contains(&screen, "uri: <hidden>");
    assert_contains(
        &String::from_utf8_lossy(&fs::read(store.path()).unwrap()),
        "s3cret",
    );
    for (file, verdict) in [
        ("line.db\n", "Connection OK.\r\nstatus 0"),
        ("none.db\n", "Connection test failed: "),
    ] {
        let steps = json!([
            ["Alias", "s\n"],
            ["> ", "7\n"],
            ["file: ", file],
            ["Save", "y\n"],
            ["Test", "\n"]
        ]);
        assert_contains(&setup(steps), verdict);
    }
}

fn reads_the_sample_store() {
    let store = Store::new();
    fs::create_dir(store.path().parent().unwrap()).unwrap();
    fs::write(
        store.path(),
        include_bytes!("../../cases/config/mcp_config.sqlite3"),
    )
    .unwrap();
    let mut mcp = Mcp::start(store.command(&["run"]), LEGACY);
    let aliases = mcp.call("db_list_aliases", json!({})).json();
    let types: Vec<_> = aliases["aliases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|alias| alias["type"].clone())
        .collect();
    assert_eq!(types, ["postgres", "mysql", "oracle", "mongo"]);
}
