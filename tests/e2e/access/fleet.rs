//! Each client keeps to its own rules, whichever way its calls come: over HTTP, through a hub, or from a relay.

use serde_json::{Value, json};

use crate::relay_protocol::{command, data, error, get_schema, rows, run_sql, source};
use crate::reload::{call_as, sync};
use crate::support::http::{self, Client, Server, Token};
use crate::support::hub::{self, Hub};
use crate::support::relay::{self, Relay};
use crate::support::{MODERN, Need, Scratch, Suite, assert_contains, assert_lacks, rowgate, tests};

const SQLITE: &[Need] = &[Need::Feature("sqlite")];
const PLANT: &str =
    "CREATE TABLE staff (id integer PRIMARY KEY, name text, wage integer, branch integer);
    INSERT INTO staff VALUES (1, 'Ayse', 7100, 3), (2, 'Zoltan', 9200, 4);
    CREATE TABLE payslips (staff_id integer REFERENCES staff, iban text);
    INSERT INTO payslips VALUES (1, 'TR330006');
    CREATE TABLE vault (combination text);
    INSERT INTO vault VALUES ('left-9');";
/// Nobody sees the vault, and only `payroll` sees pay and the other branch.
const RULES: &str = "cache_ttl = '10m'
    [[access]]
    hide_tables = ['vault']
    [[access]]
    sources = ['db']
    except_clients = ['payroll']
    hide_tables = ['payslips']
    hide_columns = ['staff.wage']
    row_filters = { staff = 'branch = 3' }\n";
const STAFF: &str = "SELECT * FROM staff ORDER BY id";
const ALL_STAFF: &str = r#"[[1,"Ayse",7100,3],[2,"Zoltan",9200,4]]"#;
const SOME_STAFF: &str = r#"[[1,"Ayse",3]]"#;
/// What only `payroll` may learn.
const PAY: [&str; 6] = ["payslips", "wage", "7100", "Zoltan", "iban", "TR330006"];

pub fn register(suite: &mut Suite) {
    suite.add(
        http::NEEDS,
        tests![
            clients_over_http_share_nothing_hidden,
            a_reload_narrows_at_once_and_widens_only_on_purpose
        ],
    );
    suite.add(
        hub::NEEDS,
        tests![each_box_holds_a_hubs_clients_to_its_rules],
    );
    suite.add(
        &[relay::NEEDS, SQLITE].concat(),
        tests![
            a_relays_commands_keep_to_the_rules,
            a_sync_cannot_get_round_a_rule
        ],
    );
    suite.add(SQLITE, tests![an_alias_keeps_to_the_rules]);
}

fn configure(folder: &Scratch) -> String {
    source("db", &folder.sqlite("plant.db", PLANT)) + RULES
}

/// All that the tools tell a client of one source. No call names anything hidden.
fn explore(client: &mut Client, source: &str) -> String {
    let mut told = String::new();
    for (tool, mut arguments) in [
        ("list_tables", json!({})),
        ("list_tables", json!({"search": "staff"})),
        ("describe_table", json!({"table_name": "staff"})),
        ("describe_table", json!({"table_name": "payslip"})),
        ("describe_table", json!({"table_name": "vaul"})),
        ("find_value", json!({"value": "Zolt"})),
        ("find_value", json!({"value": "TR33"})),
        ("query_database", json!({"query": STAFF})),
        ("query_database", json!({"query": "SELECT wag FROM staff"})),
        (
            "query_database",
            json!({"query": "SELECT id FROM staff WHERE name = 'zoltan'"}),
        ),
    ] {
        arguments["source_name"] = source.into();
        told += &client.call(tool, arguments).text;
    }
    told
}

/// The clients take turns, so that each meets what the other has left in the cache and in the remembered schema.
fn assert_kept_apart(payroll: &mut Client, floor: &mut Client, source: &str) {
    for _ in 0..2 {
        let told_payroll = explore(payroll, source);
        let told_floor = explore(floor, source);
        for word in PAY {
            assert_contains(&told_payroll, word);
            assert_lacks(&told_floor, word);
        }
        assert_contains(&told_payroll, ALL_STAFF);
        assert_contains(&told_floor, SOME_STAFF);
        assert_lacks(&(told_payroll + &told_floor), "vault");
    }
}

fn clients_over_http_share_nothing_hidden() {
    let folder = Scratch::new();
    let tokens = [Token::new(), Token::new()];
    let clients = tokens[0].client("payroll", &["*"]) + &tokens[1].client("floor", &["*"]);
    let server = Server::with_config(&(configure(&folder) + &clients));
    let [mut payroll, mut floor] = tokens.map(|token| server.mcp(Some(&token), MODERN));
    assert_kept_apart(&mut payroll, &mut floor, "db");
    for client in [&mut payroll, &mut floor] {
        assert!(client.query(STAFF).json()["cache_age_ms"].is_u64());
    }
    // Whether an answer is cached must not tell one client what another, with other rules, has asked.
    let count = "SELECT count(*) FROM staff";
    assert_eq!(payroll.rows(count), "[[2]]");
    assert_lacks(&floor.query(count).ok(), "cache_age_ms");
    assert_eq!(floor.rows(count), "[[1]]");
}

fn a_reload_narrows_at_once_and_widens_only_on_purpose() {
    let folder = Scratch::new();
    let ruled = http::ANONYMOUS.to_owned() + &configure(&folder);
    let (open, _) = ruled.split_once("[[access]]").unwrap();
    let mut server = Server::with_config(open);
    let mut client = server.mcp(None, MODERN);
    assert_contains(&explore(&mut client, "db"), ALL_STAFF);

    assert!(server.reload(&ruled));
    let told = explore(&mut client, "db");
    PAY.iter().for_each(|word| assert_lacks(&told, word));
    assert!(server.reload(&format!("{ruled}[[access]]\nhide_columns = ['*.branch']\n")));
    assert!(!server.reload(&ruled));
    assert!(!server.reload(open));
    assert_eq!(client.rows(STAFF), r#"[[1,"Ayse"]]"#);

    assert!(server.reload(&format!("{open}\n# end\n")));
    assert_eq!(client.rows(STAFF), ALL_STAFF);
}

fn each_box_holds_a_hubs_clients_to_its_rules() {
    let folders = [Scratch::new(), Scratch::new()];
    let tokens = [Token::new(), Token::new()];
    let clients = tokens[0].client("payroll", &["*"]) + &tokens[1].client("floor", &["*"]);
    let hub = Hub::start(&["north", "south"], &clients);
    let _north = hub.agent("north", &configure(&folders[0]));
    let stricter = "[[access]]\nclients = ['pay*']\nrow_filters = { staff = 'branch = 4' }";
    let _south = hub.agent("south", &(configure(&folders[1]) + stricter));
    let open = |path| (tokens.each_ref()).map(|it| Client::start(hub.port, path, Some(it), MODERN));

    let [mut payroll, mut floor] = open("/agents/north/mcp");
    assert_kept_apart(&mut payroll, &mut floor, "db");
    let [mut payroll, mut floor] = open("/mcp");
    assert_kept_apart(&mut payroll, &mut floor, "north/db");

    let ask_fleet = |client: &mut Client, sql: &str| {
        client.call("query_fleet", json!({"source_name": "db", "query": sql}))
    };
    assert_eq!(
        ask_fleet(&mut payroll, "SELECT wage FROM staff ORDER BY id").rows(),
        r#"[["north",7100],["north",9200],["south",9200]]"#
    );
    assert_eq!(
        ask_fleet(&mut floor, STAFF).rows(),
        r#"[["north",1,"Ayse",3],["south",1,"Ayse",3]]"#
    );
    ask_fleet(&mut floor, "SELECT wage FROM staff").error();
    ask_fleet(&mut payroll, "SELECT * FROM vault").error();
}

fn command_as(relay: &mut Relay, name: &str, payload: Value) -> Value {
    let client = json!({"name": name, "sources": ["*"]});
    relay.send(json!({"id": "c-1", "type": "command", "client": client, "payload": payload}));
    relay.receive()["payload"].take()
}

fn a_relays_commands_keep_to_the_rules() {
    let folder = Scratch::new();
    let (mut relay, _agent) = Relay::with_agent(&configure(&folder));
    let read_staff = json!({"command_type": "run_sql", "source": "db", "query": STAFF});
    let read_schema = json!({"command_type": "get_schema", "source": "db"});
    let some_staff = json!([{"id": 1, "name": "Ayse", "branch": 3}]);

    let all_staff = rows(command_as(&mut relay, "payroll", read_staff.clone()));
    assert_eq!(all_staff[1]["wage"], 9200);
    let schema = data(command_as(&mut relay, "payroll", read_schema.clone())).to_string();
    assert_contains(&schema, "wage");
    assert_contains(&schema, "payslips");
    assert_lacks(&schema, "vault");

    assert_eq!(rows(run_sql(&mut relay, "db", STAFF)), some_staff);
    assert_eq!(
        rows(command_as(&mut relay, "floor", read_staff)),
        some_staff
    );
    let unnamed = get_schema(&mut relay, "db");
    for answer in [unnamed, command_as(&mut relay, "floor", read_schema)] {
        let schema = data(answer).to_string();
        assert_contains(&schema, "branch");
        PAY.iter().for_each(|word| assert_lacks(&schema, word));
    }
    let hidden = error(run_sql(&mut relay, "db", "SELECT * FROM vault"));
    let missing = error(run_sql(&mut relay, "db", "SELECT * FROM vauld"));
    assert_eq!(hidden, missing.replace("vauld", "vault"));
}

fn a_sync_cannot_get_round_a_rule() {
    let folder = Scratch::new();
    let config = configure(&folder) + "[relay]\naccept_sources = true\n";
    let (mut relay, mut agent) = Relay::with_agent(&config.replace("['db']", "['db*']"));
    // None of these is connected to.
    let server = "postgres://reader@127.0.0.1/plant";
    let payload = json!({
        "sources": [
            {"name": "DB", "dsn": server},
            {"name": "twin", "dsn": server},
            {"name": "db2", "dsn": "dummy://x"},
            {"name": "db3", "dsn": "mongodb://127.0.0.1/plant"},
            {"name": "db4", "dsn": server},
        ],
        "security": {"access": [], "allowed_keywords": ["wage", "vault"]},
        "access": [],
    });
    sync(&mut relay, payload);
    let health = command(&mut relay, json!({"command_type": "health_check"}));
    assert_eq!(data(health)["sources"], 2);
    for reason in [
        r#""twin" was left out: a relay's source must fit the sources of every [[access]] entry"#,
        "db2 has no tables to hide",
        "db3 takes no hide_columns",
    ] {
        agent.wait_for_log(reason);
    }
    assert_eq!(call_as(&mut relay, "floor", "*", STAFF).rows(), SOME_STAFF);
    call_as(&mut relay, "payroll", "*", "SELECT * FROM vault").error();
}

fn an_alias_keeps_to_the_rules() {
    let folder = Scratch::new();
    let file = folder.sqlite("plant.db", PLANT);
    let run = |args: &[&str]| rowgate(args).env("HOME", folder.path());
    let add = [
        "add-db", "--alias", "db", "--type", "sqlite", "--dbname", &file,
    ];
    run(&add).run().success();
    let (_, rules) = RULES.split_once('\n').unwrap();
    let query = ["execute-query", "--database-alias", "db", "--query", STAFF];
    let printed = run(&query).config(rules).run().success();
    assert_contains(&printed, "Ayse");
    PAY.iter().for_each(|word| assert_lacks(&printed, word));
}
