//! Whole collections are hidden on a real MongoDB server.

use serde_json::json;

use crate::support::{
    Answer, Mcp, Suite, assert_contains, assert_lacks, mongodb, rowgate, serve, tests,
};

const HELPERS: &str = "
def view(name, on, *pipeline): db.command('create', name, viewOn=on, pipeline=list(pipeline))
def join(name): return {'$lookup': {'from': name, 'localField': 'line', 'foreignField': '_id', 'as': 'joined'}}";

const OPEN: &str = "
db.orders.insert_many([{'_id': 1, 'line': 'A', 'staff': 7}, {'_id': 2, 'line': 'B', 'staff': 8}])
db.lines.insert_one({'_id': 'A', 'hall': 'north'})
view('halls', 'orders', join('lines'))
view('first_hall', 'halls', {'$limit': 1})";

const HIDDEN: &str = "
db.payroll.insert_one({'_id': 7, 'wage': 4100})
db.create_collection('pay_series', timeseries={'timeField': 'at'})
db['enxcol_.payroll.esc'].insert_one({'wage': 1})
view('direct', 'payroll')
view('indirect', 'direct')
view('joined', 'orders', join('payroll'))
view('nested', 'orders', {'$facet': {'all': [{'$unionWith': {'coll': 'lines', 'pipeline': [join('direct')]}}]}})
view('scripts', 'system.js')
view('counted', 'orders', {'$collStats': {'count': {}}})";

const HIDDEN_NAMES: &str =
    "payroll pay_series enxcol_.payroll.esc direct indirect joined nested scripts counted";

/// The stages that can read another collection, which is `NAME`.
const JOINS: &[&str] = &[
    r#"{"$lookup":{"from":"NAME","pipeline":[],"as":"x"}}"#,
    r#"{"$lookup":{"from":"lines","from":"NAME","pipeline":[],"as":"x"}}"#,
    r#"{"$lookup":{"fr\u006fm":"NAME","pipeline":[],"as":"x"}}"#,
    r#"{"$lookup":{"from":":name","pipeline":[],"as":"x"}}"#,
    r#"{"$lookup":{"from":"lines","pipeline":[{"$unionWith":"NAME"}],"as":"x"}}"#,
    r#"{"$graphLookup":{"from":"NAME","startWith":7,"connectFromField":"a","connectToField":"_id","as":"x"}}"#,
    r#"{"$unionWith":"NAME"}"#,
    r#"{"$facet":{"x":[{"$unionWith":{"coll":"NAME"}}]}}"#,
];

pub fn register(suite: &mut Suite) {
    suite.add(
        mongodb::NEEDS,
        tests![
            a_hidden_collection_is_like_a_missing_one,
            only_allowed_collections_are_read_and_judging_reads_none
        ],
    );
}

fn a_hidden_collection_is_like_a_missing_one() {
    let db = mongodb::database(&format!("{HELPERS}{OPEN}"));
    let rules = "[[access]]\nhide_tables = ['PAY*']";
    let mut mcp = serve(&db.dsn(), rules);
    let without = ask_everything(&mut mcp);
    db.python(&format!("{HELPERS}{HIDDEN}"));
    for (with, without) in ask_everything(&mut mcp).iter().zip(&without) {
        assert_eq!(with, without);
    }

    let listed = mcp.call("db_list_collections", json!({"database_alias": "db"}));
    assert_eq!(
        listed.json()["collections"],
        json!(["first_hall", "halls", "lines", "orders"])
    );
    assert_contains(&mcp.rows(r#"{"collection":"first_hall"}"#), "north");
    assert_contains(&mcp.query(r#"{"collection":"order"}"#).error(), "orders");
    let described = mcp.call("describe_table", json!({"table_name": "orders"}));
    assert_eq!(described.json()["sample"]["rows_read"], 2);
    for stage in JOINS
        .iter()
        .filter(|it| !it.contains(r#""from":"lines","from""#))
    {
        join(&mut mcp, stage, "lines").ok();
    }

    db.python("db.command('collMod', 'halls', viewOn='payroll', pipeline=[])");
    mcp.query(r#"{"collection":"first_hall"}"#).error();
    assert_lacks(&mcp.call("list_views", json!({})).ok(), "wage");
}

fn only_allowed_collections_are_read_and_judging_reads_none() {
    let db = mongodb::database(&format!(
        "{HELPERS}{OPEN}{HIDDEN}\ndb.command('profile', 2)"
    ));
    let rules = "[[access]]\nallow_tables = ['ord*', 'hall*', 'direct']";
    let mut mcp = serve(&db.dsn(), rules);
    assert_contains(&mcp.rows(r#"{"collection":"orders"}"#), "staff");
    // The owner answers for a view that the rules name exactly.
    assert_contains(&mcp.rows(r#"{"collection":"direct"}"#), "4100");
    for name in ["lines", "halls", "payroll", "indirect"] {
        let error = mcp.query(&json!({"collection": name}).to_string()).error();
        assert_lacks(&error, "north");
    }
    let reads = "print([it['command']['aggregate'] for it in db.system.profile.find({'command.aggregate': {'$exists': 1}})])";
    assert_eq!(db.python(reads), "['orders', 'direct']");

    let config = format!("[[sources]]\nname = 'db'\ndsn = '{}'\n{rules}", db.dsn());
    let report = rowgate(&["access", "db"]).config(&config).run().success();
    assert_contains(&report, "it reads lines, which is hidden");
}

fn ask_everything(mcp: &mut Mcp) -> Vec<String> {
    let mut answers = Vec::new();
    for name in HIDDEN_NAMES.split(' ') {
        answers.push(mcp.query(&json!({"collection": name}).to_string()).error());
        answers.push(join(mcp, JOINS[0], name).error());
        let described = mcp.call("describe_table", json!({"table_name": name}));
        answers.push(described.error());
        let find = json!({"database_alias": "db", "collection": name, "query": {"_id": 7}});
        answers.push(mcp.call("db_execute_query", find).text);
    }
    for stage in JOINS {
        answers.push(join(mcp, stage, "payroll").error());
    }
    for (tool, arguments) in [
        ("list_tables", json!({})),
        ("list_tables", json!({"search": "wage payroll"})),
        ("list_views", json!({})),
        ("describe_table", json!({"table_name": "orders"})),
        ("find_value", json!({"value": "4100"})),
        ("find_value", json!({"value": "4100", "tables": "direct"})),
    ] {
        let mut answer = mcp.call(tool, arguments).text;
        if let Some(clock) = answer.find(r#""now":"#) {
            answer.replace_range(clock..clock + 33, "");
        }
        answers.push(answer);
    }
    answers
}

fn join(mcp: &mut Mcp, stage: &str, name: &str) -> Answer {
    let stage = stage.replace("NAME", name);
    let query = format!(r#"{{"collection":"orders","pipeline":[{stage}]}}"#);
    mcp.call(
        "query_database",
        json!({"query": query, "params": {"name": name}}),
    )
}
