//! A bare string or number in a query finds the dates, decimals and other values that it spells.

use serde_json::{Value, json};

use super::queries::{found, open};
use crate::support::{Suite, assert_contains, mongodb, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        mongodb::NEEDS,
        tests![
            in_a_filter,
            in_an_expression,
            a_range_still_uses_its_index,
            an_expression_still_uses_its_index,
            a_positional_projection_keeps_its_element,
            a_search_keeps_the_index_that_it_needs,
            dates_are_read_in_every_iso_form_or_warned_of,
            a_date_field_that_meets_no_date_draws_a_warning
        ],
    );
}

const DOCUMENTS: &str = "
from uuid import UUID
february, march = datetime(2025, 2, 1), datetime(2025, 3, 5, 6)
db.c.insert_many([
    {'n': 1, 'at': february, 'price': Decimal128('19.99'), 'key': 2**53 + 1, 'all': [february], 'parts': [{'at': february}]},
    {'n': 2, 'at': march, 'price': 19.99, 'key': Binary.from_uuid(UUID(int=7)), 'all': [february, march], 'parts': [{'at': march}]},
    {'n': 3, 'at': '2025-02-01T00:00:00Z', 'price': Decimal128('0.1'), 'key': b'\\xff\\x00', 'group': {'day': february}},
    {'n': 4, 'at': '2025-03-05T06:00:00Z', 'price': 0.1, 'key': '9007199254740993'},
    {'n': 5, 'price': 20, 'key': 7}])";

fn in_a_filter() {
    let (_db, mut mcp) = open(DOCUMENTS, "");
    let cases: &[(&str, &[i64])] = &[
        (r#"{"at":{"$gte":"2025-03-01T00:00:00Z"}}"#, &[2, 4]),
        (
            r#"{"at":{"$gte":"2025-02","$lt":"2025-03-01"},"n":{"$gt":0}}"#,
            &[1, 3],
        ),
        (r#"{"at":{"$gte":{"$date":"2025-03-01"}}}"#, &[2]),
        (r#"{"at":{"$gte":"2025-03-01","$type":"string"}}"#, &[4]),
        (r#"{"at":"2025-03-05T06:00:00Z"}"#, &[2, 4]),
        (r#"{"at":{"$ne":"2025-03-05T06:00:00Z"}}"#, &[1, 3, 5]),
        (
            r#"{"at":{"$nin":["2025-02-01T00:00:00Z"],"$ne":"2025-03-05T06:00:00Z"}}"#,
            &[5],
        ),
        (r#"{"at":{"$not":{"$gte":"2025-03-01"}}}"#, &[1, 3, 5]),
        (r#"{"$nor":[{"at":{"$lt":"2025-03-01"}}]}"#, &[2, 4, 5]),
        (
            r#"{"$or":[{"n":1},{"n":2}],"at":{"$gt":"2025-03-01"}}"#,
            &[2],
        ),
        (r#"{"all":{"$elemMatch":{"$gt":"2025-03-01"}}}"#, &[2]),
        (
            r#"{"all":{"$elemMatch":{"$not":{"$lt":"2025-03-01"}}}}"#,
            &[2],
        ),
        (
            r#"{"all":{"$all":["2025-02-01","2025-03-05 06:00"]}}"#,
            &[2],
        ),
        (
            r#"{"all":{"$all":[{"$elemMatch":{"$gt":"2025-03-01"}}]}}"#,
            &[2],
        ),
        (
            r#"{"parts":{"$elemMatch":{"at":{"$lt":"2025-03-01"}}}}"#,
            &[1],
        ),
        (r#"{"group":{"day":"2025-02-01"}}"#, &[3]),
        (r#"{"price":19.99}"#, &[1, 2]),
        (r#"{"price":"0.10"}"#, &[3, 4]),
        (r#"{"price":{"$gt":19.99}}"#, &[5]),
        (r#"{"price":{"$gte":"19.99"}}"#, &[1, 2, 5]),
        (r#"{"price":{"$gte":0.1,"$lte":19.99}}"#, &[1, 2, 3, 4]),
        (r#"{"price":{"$lt":0.1}}"#, &[]),
        (r#"{"key":"9007199254740993"}"#, &[1, 4]),
        (r#"{"key":"00000000-0000-0000-0000-000000000007"}"#, &[2]),
        (r#"{"key":"/wA="}"#, &[3]),
        (r#"{"key":"007"}"#, &[]),
    ];
    for (filter, expected) in cases {
        assert_eq!(found(&mut mcp, filter), *expected, "{filter}");
    }
    let query = r#"{"collection":"c","filter":{"at":{"$gte":":from"}}}"#;
    let answer = mcp.call(
        "query_database",
        json!({"query": query, "params": {"from": "2025-03-01"}}),
    );
    assert_eq!(answer.json()["row_count"], 2);
}

fn in_an_expression() {
    let (_db, mut mcp) = open(DOCUMENTS, "");
    for (test, expected) in [
        (r#"{"$gte":["$at","2025-03-01T00:00:00Z"]}"#, [2, 4]),
        (r#"{"$lt":["2025-03-01","$at"]}"#, [2, 4]),
        (r#"{"$in":["$at",["2025-02-01T00:00:00Z"]]}"#, [1, 3]),
        (r#"{"$in":["2025-02-01",{"$ifNull":["$all",[]]}]}"#, [1, 2]),
        (r#"{"$eq":["$price",19.99]}"#, [1, 2]),
        (r#"{"$lte":["$price",0.1]}"#, [3, 4]),
        (
            r#"{"$and":[{"$gt":["$price","0.1"]},{"$lte":["$price",19.99]}]}"#,
            [1, 2],
        ),
        (
            r#"{"$and":[{"$gte":["$at","2025-02"]},{"$gt":["2025-03","$at"]}]}"#,
            [1, 3],
        ),
        (r#"{"$eq":[{"$substr":["$at",0,10]},"2025-02-01"]}"#, [1, 3]),
    ] {
        let stages = format!(r#"{{"$match":{{"$expr":{test}}}}},{{"$project":{{"_id":0,"n":1}}}}"#);
        let answer = mcp
            .query(&format!(r#"{{"collection":"c","pipeline":[{stages}]}}"#))
            .json();
        assert_eq!(
            answer["rows"],
            json!(expected.map(|n| [json!({"n": n})])),
            "{test}"
        );
    }
    let bucket =
        r#"{"$bucket":{"groupBy":"$at","boundaries":["2025-02-01","2025-04-01"],"default":0}}"#;
    let answer = mcp
        .query(&format!(r#"{{"collection":"c","pipeline":[{bucket}]}}"#))
        .json();
    assert_contains(&answer["warnings"].to_string(), "If the field holds dates");
}

fn a_range_still_uses_its_index() {
    let (db, mut mcp) = open(
        "
db.c.insert_many({'_id': n, 'at': DatetimeMS(n * 86400000)} for n in range(3000))
db.c.create_index('at')
db.command('profile', 2)",
        "",
    );
    let week = r#"{"collection":"c","filter":{"at":{"$gte":"1975-01-01","$lt":"1975-01-08"}},"sort":{"at":-1},"limit":2}"#;
    assert_contains(&mcp.rows(week), "1975-01-07");
    let keys = db.python(
        "print(db.system.profile.find_one({'appName': 'rowgate', 'command.aggregate': 'c'})['keysExamined'])",
    );
    assert!(keys.parse::<u32>().unwrap() < 12, "{keys}");
}

fn an_expression_still_uses_its_index() {
    let (db, mut mcp) = open(
        "
db.c.insert_many({'code': str(n), 'p': n, 'at': DatetimeMS(n * 86400000)} for n in range(3000))
for field in ['code', 'p', 'at']: db.c.create_index(field)
db.one.insert_one({})
db.command('profile', 2)",
        "",
    );
    let tests = [
        json!({"$eq": ["$code", "123"]}),
        json!({"$eq": ["123", "$p"]}),
        json!({"$gt": ["$p", 2998.5]}),
        json!({"$gt": ["$code", "998"]}),
        json!({"$lt": ["$at", "1970-01-02"]}),
        json!({"$and": [{"$gte": ["$at", "1975-01-01"]}, {"$lt": ["$at", "1975-01-02"]}]}),
    ];
    for test in &tests {
        let stages = json!([{"$match": {"$expr": test}}]);
        let join =
            json!([{"$lookup": {"from": "c", "pipeline": stages, "as": "c"}}, {"$unwind": "$c"}]);
        for query in [
            json!({"collection": "c", "pipeline": stages}),
            json!({"collection": "one", "pipeline": join}),
        ] {
            assert_eq!(
                mcp.query(&query.to_string()).json()["row_count"],
                1,
                "{query}"
            );
        }
    }
    let examined = db.python(
        "ours = {'appName': 'rowgate', 'command.aggregate': {'$in': ['c', 'one']}}
for it in db.system.profile.find(ours, ['docsExamined', 'keysExamined']):
    print(max(it['docsExamined'], it['keysExamined']))",
    );
    assert_eq!(examined.lines().count(), tests.len() * 2);
    assert!(
        examined
            .lines()
            .all(|count| count.parse::<u32>().unwrap() < 8),
        "{examined}"
    );
}

fn has_warning(answer: &Value, words: &str) -> bool {
    answer["warnings"].to_string().contains(words)
}

fn a_positional_projection_keeps_its_element() {
    let (_db, mut mcp) = open(
        "
db.c.insert_one({'_id': 1, 'k': ['1', '7'], 'it': [
    {'c': '100', 'd': '2025-04-01', 'at': datetime(2025, 4, 1)},
    {'c': '500', 'd': '2025-06-01', 'at': datetime(2025, 6, 1)}]})",
        "",
    );
    for (filter, is_warned) in [
        (json!({"it.c": {"$gte": "400"}, "k": "1"}), true),
        (
            json!({"it.at": {"$gte": {"$date": "2025-05-01"}}, "k": "1"}),
            true,
        ),
        (json!({"it.d": {"$gte": "2025-05-01"}}), true),
        (
            json!({"it.d": {"$gte": "2025-05-01", "$type": "string"}}),
            false,
        ),
        (json!({"_id": "1", "it.at": "2025-06-01"}), false),
        (
            json!({"it": {"$elemMatch": {"at": {"$gte": "2025-05-01"}}}}),
            false,
        ),
    ] {
        let query = json!({"collection": "c", "filter": filter, "projection": {"it.$": 1}});
        let answer = mcp.query(&query.to_string()).json();
        assert_eq!(answer["rows"][0][0]["it"][0]["c"], "500", "{filter}");
        assert_eq!(has_warning(&answer, "one type only"), is_warned, "{filter}");
    }
}

fn a_search_keeps_the_index_that_it_needs() {
    let (_db, mut mcp) = open(
        "
db.c.insert_many({'day': day, 't': 'hello', 'at': [1, 1]} for day in ['2025-05-05', '2025-05-06', ObjectId('ab' * 12)])
db.c.create_index([('day', 1), ('t', 'text')])
db.c.create_index([('at', '2dsphere')], partialFilterExpression={'day': '2025-05-05'})
db.one.insert_one({})",
        "",
    );
    let text = |day: Value| json!({"day": day, "$text": {"$search": "hello"}});
    let day = json!("2025-05-05");
    let point = json!({"type": "Point", "coordinates": [1, 1]});
    let join = json!({"from": "c", "pipeline": [{"$match": text(day.clone())}], "as": "c"});
    let near = json!({"near": point, "distanceField": "d", "query": {"day": day}});
    for (query, is_warned) in [
        (
            json!({"collection": "c", "filter": text(day.clone())}),
            true,
        ),
        (
            json!({"collection": "c", "filter": text(json!("ab".repeat(12)))}),
            true,
        ),
        (
            json!({"collection": "c", "filter": text(json!({"$eq": day, "$type": "string"}))}),
            false,
        ),
        (
            json!({"collection": "c", "filter": {"day": day, "at": {"$near": {"$geometry": point}}}}),
            true,
        ),
        (
            json!({"collection": "c", "pipeline": [{"$geoNear": near}]}),
            true,
        ),
        (
            json!({"collection": "one", "pipeline": [{"$lookup": join}, {"$unwind": "$c"}]}),
            true,
        ),
    ] {
        let answer = mcp.query(&query.to_string()).json();
        assert_eq!(answer["row_count"], 1, "{query}");
        assert_eq!(has_warning(&answer, "one type only"), is_warned, "{query}");
    }
}

fn dates_are_read_in_every_iso_form_or_warned_of() {
    let (_db, mut mcp) = open(
        "
db.c.insert_many([{'n': 1, 'at': datetime(2025, 2, 28, 21)}, {'n': 2, 'at': datetime(2025, 3, 1)},
    {'n': 3, 'at': datetime(2025, 1, 1)}, {'n': 4, 'at': datetime(2025, 3, 1, 0, 0, 30, 500000)}])",
        "",
    );
    for (date, n) in [
        ("2025-03-01T00:00:00+0300", 1),
        ("2025-03-01T00:00+03:00", 1),
        ("2025-03-01T00+03", 1),
        ("2025-02-28 17:30:00 -0330", 1),
        ("2025-02-28T20:30,0-00:30", 1),
        ("20250228T210000Z", 1),
        ("2025-02-28T24:00", 2),
        ("20250301", 2),
        ("2025-060", 2),
        ("2025-W09-6", 2),
        ("2025W013", 3),
        ("2025", 3),
        ("2025-03-01t00:00:30,5000000000z", 4),
    ] {
        assert_eq!(
            found(
                &mut mcp,
                &json!({"at": {"$gte": date, "$lte": date}}).to_string()
            ),
            [n],
            "{date}"
        );
    }
    for (end, is_warned) in [
        ("01.03.2025", true),
        ("3/1/25 06:00", true),
        ("2025-3-1", true),
        ("2025-02-30", true),
        ("2025-03-01T25:00", true),
        ("1 March 2025", true),
        ("ISODate('2025-03-01')", true),
        ("2025-03-01", false),
        ("2025.5", false),
        ("10.0.0.1", false),
    ] {
        for filter in [
            json!({"at": {"$gte": end}}),
            json!({"$expr": {"$gte": ["$at", end]}}),
        ] {
            let query = json!({"collection": "c", "pipeline": [{"$match": filter}]});
            assert_eq!(
                has_warning(&mcp.query(&query.to_string()).json(), "ISO 8601"),
                is_warned,
                "{filter}"
            );
        }
    }
}

fn a_date_field_that_meets_no_date_draws_a_warning() {
    let (_db, mut mcp) = open(
        "db.c.insert_one({'log': {'at': datetime(2025, 3, 1)}, 'text': '01.03.2025', 'unix': 1740787200})",
        "",
    );
    for (condition, sound_field) in [
        (json!("01.03.2025"), "text"),
        (json!({"$in": ["01.03.2025"]}), "text"),
        (json!({"$ne": "02.03.2025"}), "text"),
        (json!({"$regex": "2025"}), "text"),
        (json!({"$gte": 1_740_787_200}), "unix"),
        (json!({"$not": {"$lt": 2025}}), "unix"),
    ] {
        for field in ["log.at", sound_field] {
            let filter = json!({"$or": [{field: condition}]});
            let find = json!({"collection": "c", "filter": filter});
            let pipeline =
                json!({"collection": "c", "pipeline": [{"$match": filter}, {"$count": "n"}]});
            for query in [find, pipeline] {
                // The query goes as an object here, and as its text in the other tests.
                let answer = mcp.call("query_database", json!({"query": query})).json();
                assert_eq!(
                    has_warning(&answer, "holds dates"),
                    field == "log.at",
                    "{query}"
                );
                assert!(field == "log.at" || answer["row_count"] == 1, "{query}");
            }
        }
    }
}
