use serde_json::{Value, json};

use crate::mongo_flood;
use crate::support::mongodb::{self, Database};
use crate::support::{Mcp, Suite, assert_contains, assert_lacks, serve, tests, wait_until};

pub fn register(suite: &mut Suite) {
    suite.add(
        mongodb::NEEDS,
        tests![
            every_type_reads_as_pymongo_writes_it_and_finds_itself,
            ids_dates_and_long_keys_are_converted_throughout,
            finds_project_sort_and_skip_and_pipelines_join,
            a_long_document_fails_only_the_call_that_needs_it,
            a_cancel_stops_a_later_batch,
            the_schema_tools_show_sampled_fields_and_indexes,
            masking_reaches_into_documents,
        ],
    );
}

pub fn open(setup: &str, keys: &str) -> (Database, Mcp) {
    let db = mongodb::database(setup);
    let mcp = serve(&db.dsn(), keys);
    (db, mcp)
}

/// The `n` of each document of `c` that the filter finds, which a `$match` must find too.
#[track_caller]
pub fn found(mcp: &mut Mcp, filter: &str) -> Vec<i64> {
    let answer = mcp
        .query(&format!(r#"{{"collection":"c","filter":{filter}}}"#))
        .json();
    assert_eq!(
        answer,
        mcp.query(&format!(
            r#"{{"collection":"c","pipeline":[{{"$match":{filter}}}]}}"#
        ))
        .json()
    );
    answer["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[0]["n"].as_i64().unwrap())
        .collect()
}

fn every_type_reads_as_pymongo_writes_it_and_finds_itself() {
    let (db, mut mcp) = open(
        r#"
values = [None, True, -7, Int64(2**53 - 1), 0.1, 3.0, float('-inf'), float('nan'), Decimal128('1.50'), 'ğ"\n\0😀',
    ObjectId(), datetime(2024, 1, 2, 3, 4, 5), datetime(2024, 1, 2, 3, 4, 5, 20000), datetime(1900, 1, 1),
    DatetimeMS(2**60), b'\xff\x00', Binary(b'u' * 16, 4), Regex('^a', 'i'), Timestamp(5, 6), MinKey(), MaxKey(),
    [1, [{}]], {'z': 1, 'a': 2}]
db.c.insert_many({'_id': n, 'n': n, 'v': v} for n, v in enumerate(values))"#,
        "",
    );
    let expected = db.python(
        "from bson import json_util
options = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
for document in db.get_collection('c', options).find(): print(json_util.dumps(document['v']))",
    );
    let answer = mcp.query(r#"{"collection":"c"}"#).json();
    assert_eq!(
        (&answer["columns"], &answer["row_count"]),
        (&json!(["document"]), &json!(23))
    );
    for (n, value) in expected.lines().enumerate() {
        assert_eq!(
            answer["rows"][n][0]["v"],
            serde_json::from_str::<Value>(value).unwrap()
        );
        assert_eq!(
            found(&mut mcp, &format!(r#"{{"v":{{"$eq":{value}}}}}"#)),
            [i64::try_from(n).unwrap()],
            "{value}"
        );
    }
}

fn ids_dates_and_long_keys_are_converted_throughout() {
    let (_db, mut mcp) = open(
        "
id = 'abcdefabcdefabcdefabcdef'
db.c.insert_many([
    {'n': 1, 'ref': ObjectId(id), 'key': 2**53, 'at': datetime(2030, 5, 6), 'parts': [{'of': ObjectId(id)}]},
    {'n': 2, 'ref': id, 'key': 2**53 + 1, 'at': datetime(2030, 5, 6, 7, 8)},
    {'n': 3, 'key': -2**63, 'whole': {'ref': ObjectId(id)}}])",
        "",
    );
    let cases: &[(&str, &[i64])] = &[
        (r#"{"ref":ID}"#, &[1, 2]),
        (r#"{"ref":{"$oid":ID}}"#, &[1]),
        (r#"{"ref":{"$ne":ID}}"#, &[3]),
        (r#"{"ref":{"$regex":ID}}"#, &[2]),
        (r#"{"ref":{"$gte":ID}}"#, &[1, 2]),
        (r#"{"$or":[{"ref":{"$in":[7,ID]}}]}"#, &[1, 2]),
        (r#"{"ref":{"$not":{"$in":[{"$oid":ID}]}}}"#, &[2, 3]),
        (r#"{"parts":{"$elemMatch":{"of":ID}}}"#, &[1]),
        (r#"{"whole":{"ref":ID}}"#, &[3]),
        (r#"{"key":9007199254740993}"#, &[2]),
        (
            r#"{"key":{"$in":[{"$numberLong":"9007199254740992"},-9223372036854775808]}}"#,
            &[1, 3],
        ),
        (r#"{"at":{"$date":"2030-05-06"}}"#, &[1]),
        (r#"{"at":{"$gt":{"$date":"2030-05-06 07:00"}}}"#, &[2]),
        (
            r#"{"at":{"$in":[{"$date":"2030-05-06T10:08:00+03:00"}]}}"#,
            &[2],
        ),
    ];
    for (filter, expected) in cases {
        assert_eq!(
            found(
                &mut mcp,
                &filter.replace("ID", r#""abcdefabcdefabcdefabcdef""#)
            ),
            *expected,
            "{filter}"
        );
    }
    let keys = mcp.rows(r#"{"collection":"c","filter":{"n":2},"projection":{"_id":0,"key":1}}"#);
    assert_eq!(keys, r#"[[{"key":{"$numberLong":"9007199254740993"}}]]"#);
    let query =
        r#"{"sort":{"n":":way"},"collection":"c","filter":{"at":":day","n":{"$in":":ns"}}}"#;
    let params = json!({"day": {"$date": "2030-05-06"}, "ns": [1, 2], "way": 1});
    assert_eq!(
        mcp.call("query_database", json!({"query": query, "params": params}))
            .json()["row_count"],
        1
    );
    for (value, advice) in [
        (r#"{"$date":"yesterday"}"#, "2024-01-02T03:04:05Z"),
        (r#"{"$oid":"abc"}"#, "$oid cannot be read"),
        ("9223372036854775808", "$numberDecimal"),
        (r#"{"$bigger":1}"#, "unknown operator: $bigger"),
    ] {
        assert_contains(
            &mcp.query(&format!(r#"{{"collection":"c","filter":{{"v":{value}}}}}"#))
                .error(),
            advice,
        );
    }
}

fn finds_project_sort_and_skip_and_pipelines_join() {
    let (db, mut mcp) = open(
        "
db.orders.insert_many({'_id': n, 'z': n % 2, 'a': n} for n in range(100))
db.lines.insert_many({'_id': n, 'at': [n, n]} for n in range(2))
db.lines.create_index([('at', '2d')])",
        "",
    );
    let page = r#""collection":"orders","sort":{"z":-1,"a":1},"skip":1,"limit":2"#;
    assert_eq!(
        mcp.rows(&format!("{{{page}}}")),
        r#"[[{"_id":3,"z":1,"a":3}],[{"_id":5,"z":1,"a":5}]]"#
    );
    assert_eq!(
        mcp.rows(&format!(r#"{{{page},"projection":{{"_id":1}}}}"#)),
        r#"[[{"_id":3}],[{"_id":5}]]"#
    );
    assert_eq!(
        mcp.query(r#"{"collection":"orders"}"#).json()["row_count"],
        100
    );
    assert_contains(
        &serve(&db.dsn(), "max_row_limit = 5")
            .query(r#"{"collection":"orders"}"#)
            .ok(),
        "sort and skip",
    );
    let nearest = r#"{"collection":"lines","filter":{"at":{"$near":[5,5]}},"limit":1}"#;
    assert_eq!(mcp.rows(nearest), r#"[[{"_id":1,"at":[1,1]}]]"#);
    let joined = r#"{"collection":"orders","pipeline":[{"$group":{"_id":"$z","sum":{"$sum":"$a"}}},{"$sort":{"_id":1}},
        {"$lookup":{"from":"lines","localField":"_id","foreignField":"_id","as":"l"}},{"$set":{"l":{"$size":"$l"}}}]}"#;
    assert_eq!(
        mcp.rows(joined),
        r#"[[{"_id":0,"sum":2450,"l":1}],[{"_id":1,"sum":2500,"l":1}]]"#
    );
    assert_eq!(
        mcp.rows(r#"{"collection":"orders","filter":{"a":-1}}"#),
        "[]"
    );
    assert_contains(&mcp.query(r#"{"collection":"ordres"}"#).error(), "orders");
    assert_contains(
        &mcp.query(&joined.replace("lines", "lnes")).error(),
        "no collection lnes",
    );
    let newest =
        r#"{"collection":"orders","sort":{"$natural":-1},"projection":{"_id":1},"limit":2}"#;
    assert_eq!(mcp.rows(newest), r#"[[{"_id":99}],[{"_id":98}]]"#);
    assert_eq!(
        mcp.rows(r#"{"collection":"lines","projection":{"at":{"$slice":1},"_id":0}}"#),
        r#"[[{"at":[0]}],[{"at":[1]}]]"#
    );
}

fn a_long_document_fails_only_the_call_that_needs_it() {
    let (_db, mut mcp) = open(
        "db.c.insert_many([{'_id': 1}, {'_id': 2, 'v': 'x' * 9000}])",
        "max_row_bytes = 8000",
    );
    for query in [
        r#"{"collection":"c"}"#,
        r#"{"collection":"c","projection":{"v":1}}"#,
    ] {
        assert_contains(
            &mcp.query(query).error(),
            "9022 bytes is longer than max_row_bytes",
        );
        let first = mcp
            .call("query_database", json!({"query": query, "limit": 1}))
            .json();
        assert_eq!(
            (&first["rows"], &first["truncated"]),
            (&json!([[{"_id": 1}]]), &json!(true))
        );
    }
}

fn a_cancel_stops_a_later_batch() {
    let (db, mut mcp) = open("db.item.insert_one({})", "query_timeout = '10m'");
    let id = mcp.send_query(mongo_flood!(
        r#",{"$match":{"$expr":{"$lt":[{"$add":["$a","$b"]},6]}}}"#
    ));
    let fetching = "print(len(db.client.admin.command('currentOp', op='getmore', ns=f'{db.name}.item')['inprog']))";
    wait_until("the second batch is being fetched", || {
        db.python(fetching) == "1"
    });
    mcp.cancel(id);
    wait_until("the server has stopped", || !db.is_working());
}

fn the_schema_tools_show_sampled_fields_and_indexes() {
    let (_db, mut mcp) = open(
        "
schema = {'description': 'work orders', 'properties': {'qty': {'description': 'pieces'}}}
db.create_collection('orders', validator={'$jsonSchema': schema})
db.orders.insert_many({'_id': n, 'qty': n} for n in range(200))
db.orders.insert_one({'_id': 200, 'qty': 1.5, 'to': {'city': 'private'}, 'parts': [{'sku': 1}], 'none': []})
db.orders.create_index([('qty', 1), ('to.city', -1)], unique=True, name='by_qty')
db.command('create', 'amounts', viewOn='orders', pipeline=[{'$project': {'qty': 1}}])
db.create_collection('readings', timeseries={'timeField': 'at'})
db.readings.insert_one({'at': datetime(2030, 1, 1)})",
        "",
    );
    let mut describe = |name| mcp.call("describe_table", json!({"table_name": name}));
    let orders = describe("orders");
    let columns = orders.json()["columns"].as_array().unwrap().clone();
    let fields: Vec<_> = columns
        .iter()
        .map(|column| format!("{} {}", column["name"], column["type"]))
        .collect();
    assert_eq!(
        fields.join(", ").replace('"', ""),
        "_id int, none array, parts array, parts.sku int, qty double|int, to object, to.city string"
    );
    assert_eq!(
        (&columns[4]["comment"], &orders.json()["primary_key"]),
        (&json!("pieces"), &json!(["_id"]))
    );
    assert_ne!(columns[4]["nullable"], columns[5]["nullable"]);
    for part in ["work orders", "201", "by_qty", r#"["qty","to.city"]"#] {
        assert_contains(&orders.ok(), part);
    }
    assert_contains(&describe("amounts").ok(), r#""qty""#);
    assert_contains(&describe("readings").ok(), r#""date""#);
    assert_lacks(&mcp.call("list_tables", json!({})).ok(), "system.");
}

fn masking_reaches_into_documents() {
    let (_db, mut mcp) = open(
        "db.c.insert_one({'_id': 1, 'to': [{'mail': 'ayse@example.test'}], 'at': datetime(2030, 5, 6, 7, 8, 9)})",
        "[security]\nenable_pii_masking = true",
    );
    let rows = mcp.rows(r#"{"collection":"c"}"#);
    assert_lacks(&rows, "ayse@example.test");
    assert_contains(&rows, "2030-05-06T07:08:09Z");
}
