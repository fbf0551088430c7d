//! Access rules on SQL Server, against the scripted server, whose `modelled.py` runs the SQL on SQLite.

use serde_json::json;

use crate::mssql::fixture::{Fixture, NEEDS, Start, sql};
use crate::mssql::on_both;
use crate::support::{Mcp, Scratch, Suite, assert_contains, assert_lacks, tests};

pub const KEYS: &str = "readonly = false\nallow_writes = true\nallow_cascades = true
[[access]]
hide_tables = ['secret*']
hide_columns = ['staff.wage']
row_filters = { invoices = 'branch = 3' }";

/// What the twins share.
const VISIBLE: &str = "
    CREATE TABLE dbo.staff (id int, name text, wage int, yearly int AS (wage * 12), twice int AS (id * 2));
    CREATE TABLE dbo.invoices (id int, branch int, total int);
    CREATE TABLE dbo.orders (id int, name text, total int);
    CREATE TABLE hr.orders (id int, name text);
    CREATE VIEW dbo.names AS SELECT id, name FROM staff;
    INSERT INTO dbo.orders VALUES (1, 'bolt', 5);
    INSERT INTO dbo.invoices VALUES (1, 3, 10);";
const HIDDEN: &str = "
    INSERT INTO dbo.staff VALUES (1, 'Ada', 900);
    INSERT INTO dbo.invoices VALUES (2, 4, 77);
    CREATE TABLE dbo.secrets (id int, name text);
    CREATE VIEW dbo.wages AS SELECT id, wage FROM staff;
    CREATE VIEW dbo.sealed AS SELECT id FROM orders;
    CREATE TABLE dbo.dtproperties (id int);
    INSERT INTO facts VALUES ('sealed', 'encrypted', NULL), ('dtproperties', 'shipped', NULL);";
const OTHER_HIDDEN: &str = "INSERT INTO dbo.staff VALUES (1, 'Ada', 5);";

/// What came after SQL Server 2000.
const NEWER: &str = "
    CREATE TABLE dbo.staff_past (id int, name text, wage int, since int);
    CREATE TABLE dbo.MSSQL_DroppedLedgerTable_pay (id int);
    CREATE TABLE dbo.lake (id int);
    CREATE TABLE cdc.dbo_staff_CT (wage int);
    CREATE VIEW dbo.jobs AS SELECT * FROM orders;
    CREATE VIEW dbo.people AS SELECT * FROM staff;
    CREATE VIEW dbo.afar AS SELECT * FROM orders;
    INSERT INTO dbo.staff_past VALUES (1, 'Ada', 800, 2020);
    INSERT INTO facts VALUES ('staff', 'history', 'staff_past'), ('lake', 'external', NULL), ('since', 'hidden', NULL),
      ('jobs', 'synonym', '[plant].[dbo].[orders]'), ('people', 'synonym', '[staff]'),
      ('afar', 'synonym', '[other].[dbo].[orders]');";

pub fn register(suite: &mut Suite) {
    suite.add(NEEDS, tests![follows_synonyms_and_history]);
    on_both!(
        suite,
        twins_give_the_same_answers,
        notices_a_change_with_no_further_round_trip,
        changes_only_what_leads_to_nothing_hidden
    );
}

/// The scripted server, and the script that describes its database.
pub struct Plant {
    pub server: Fixture,
    folder: Scratch,
}

impl Plant {
    pub fn start(start: Start, options: &[&str], more: &str) -> Self {
        let folder = Scratch::new();
        let script = folder.write("plant.sql", [VISIBLE, HIDDEN, more].concat());
        let server = start(&[&["--database", &script], options].concat());
        Self { server, folder }
    }

    fn replace(&self, parts: &[&str]) {
        self.folder
            .write("plant.sql", [VISIBLE, &parts.concat()].concat());
    }
}

#[track_caller]
fn assert_missing(mcp: &mut Mcp, table: &str) {
    let error = mcp.query(&format!("SELECT * FROM {table}")).error();
    assert_contains(&error, "not found");
}

fn twins_give_the_same_answers(start: Start) {
    let plant = Plant::start(start, &[], "");
    let ask_all = || {
        let mut mcp = plant.server.serve(KEYS);
        for (query, rows) in [
            ("SELECT * FROM STAFF", r#"[["1","Ada","2"]]"#),
            ("SELECT dbo.staff.name FROM plant..staff", r#"[["Ada"]]"#),
            ("SELECT name FROM [plant].[dbo].[names]", r#"[["Ada"]]"#),
            ("SELECT SUM(total + 0) FROM invoices", r#"[["10"]]"#),
            ("SELECT COUNT(*) FROM hr.orders", r#"[["0"]]"#),
        ] {
            assert_eq!(mcp.rows(query), rows, "{query}");
        }
        let mut answers = Vec::new();
        for query in [
            "SELECT wage FROM staff",
            "SELECT yearly FROM staff",
            "SELECT * FROM secrets",
            "SELECT * FROM wages",
            "SELECT * FROM sealed",
            "SELECT * FROM dtproperties",
            "SELECT * FROM sysobjects",
            "SELECT * FROM dbo.sysobjects",
            "SELECT * FROM other.dbo.orders",
            "SELECT * FROM link.plant.dbo.orders",
            "SELECT OBJECT_ID('secrets')",
            "SELECT @@DBTS",
            "SELECT %%physloc%% FROM orders",
            "SELECT * FROM orders FOR SYSTEM_TIME ALL",
            "SELECT * FROM orders OPTION (QUERYTRACEON 2363)",
        ] {
            answers.push(mcp.query(query).error());
        }
        for error in &answers[answers.len() - 4..] {
            assert_contains(error, "access rules");
        }
        for tool in ["list_tables", "list_views"] {
            answers.push(mcp.call(tool, json!({})).ok());
        }
        for table in ["staff", "invoices", "wages", "secrets"] {
            answers.push(
                mcp.call("describe_table", json!({"table_name": table}))
                    .text,
            );
        }
        answers
    };
    let answers = ask_all();
    plant.replace(&[OTHER_HIDDEN]);
    assert_eq!(answers, ask_all());
}

fn follows_synonyms_and_history() {
    let long = format!(
        "CREATE VIEW dbo.long AS SELECT id FROM orders /*{}*/;",
        "-".repeat(70_000)
    );
    let plant = Plant::start(Fixture::start, &[], &[NEWER, &long].concat());
    let mut mcp = plant.server.serve(KEYS);
    assert_eq!(mcp.rows("SELECT * FROM staff_past"), r#"[["1","Ada"]]"#);
    assert_eq!(mcp.rows("SELECT since FROM staff_past"), r#"[["2020"]]"#);
    assert_eq!(mcp.rows("SELECT name FROM jobs"), r#"[["bolt"]]"#);
    for table in [
        "people",
        "afar",
        "lake",
        "long",
        "cdc.dbo_staff_CT",
        "MSSQL_DroppedLedgerTable_pay",
    ] {
        assert_missing(&mut mcp, table);
    }
    let mut mcp = plant.server.serve(
        "[[access]]\nallow_tables = ['*', 'sys.sysobjects']\nhide_columns = ['people.wage']",
    );
    assert_eq!(mcp.rows("SELECT * FROM people"), r#"[["1","Ada","2"]]"#);
    assert_eq!(
        mcp.rows("SELECT name FROM sysobjects WHERE name = 'lake'"),
        r#"[["lake"]]"#
    );

    plant.replace(&["CREATE TABLE dbo.string_split (id int);"]);
    let error = mcp.query("SELECT * FROM string_split('a,b', ',')").error();
    assert_contains(&error, "allow_functions");
}

fn notices_a_change_with_no_further_round_trip(start: Start) {
    let view = |column| format!("CREATE VIEW dbo.pay AS SELECT {column} AS n FROM staff;");
    let plant = Plant::start(start, &[], &view("id"));
    let mut mcp = plant.server.serve(KEYS);
    assert_eq!(mcp.rows("SELECT n FROM pay"), r#"[["1"]]"#);
    plant.replace(&[HIDDEN, &view("wage")]);
    assert_missing(&mut mcp, "pay");

    mcp.query("SELECT id AS one FROM orders").ok();
    mcp.query("SELECT id AS two FROM orders").ok();
    let requests = plant.server.events("request");
    let texts = requests
        .iter()
        .map(sql)
        .skip_while(|it| !it.contains("AS one"));
    let between: Vec<_> = texts
        .skip(1)
        .take_while(|it| !it.contains("AS two"))
        .collect();
    let [rollback, prelude] = between[..] else {
        panic!("{between:#?}");
    };
    assert_contains(rollback, "ROLLBACK");
    assert_contains(prelude, "OBJECT_ID(N'[dbo].[orders]')");
}

fn changes_only_what_leads_to_nothing_hidden(start: Start) {
    let more = "
        CREATE TABLE dbo.watched (id int);
        CREATE TRIGGER dbo.note AFTER DELETE ON watched BEGIN SELECT 1; END;
        CREATE TABLE dbo.sites (id int);
        CREATE TABLE dbo.secret_visits (site int REFERENCES sites);";
    let plant = Plant::start(start, &[], more);
    let mut mcp = plant.server.serve(KEYS);
    let mut delete = |table: &str| {
        let query = format!("DELETE FROM {table} WHERE id = 1");
        mcp.call("execute_write", json!({"query": query}))
    };
    delete("orders").ok();
    for table in ["watched", "sites", "staff", "invoices", "names"] {
        let error = delete(table).error();
        assert_contains(&error, "access rules");
        assert_lacks(&error, "secret");
    }
}
