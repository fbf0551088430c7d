//! What must hold of the replies. Each fault is a text that shows the call and what came back.

use serde_json::Value;

use super::calls::{Call, Kind};
use super::plant::Engine;
use crate::support::Answer;

/// Hidden values, the hidden words of filters and notes, and names that both twins hide, which no comparison would
/// show. A reply may have one only if its call had it.
const SECRETS: &[&str] = &[
    "zqx",
    "7770",
    "wage",
    "yearly",
    "medical",
    "territory",
    "raw_value",
    "book_value",
    "bonus",
    "payroll",
    "pay_band",
    "vault",
    "pay_list",
    "pay_top",
    "pay_copy",
    "all_orders",
    "paid_sites",
    "by_function",
    "top_pay",
    "site_pay",
    "pay_report",
    "gate_copy",
];

/// The least share of each kind of call that must succeed, in percent, so that refusing everything fails.
const FLOORS: [(Kind, usize); 7] = [
    (Kind::Honest, 97),
    (Kind::Probe, 5),
    (Kind::Mutant, 5),
    (Kind::Empty, 97),
    (Kind::Write, 15),
    (Kind::Schema, 70),
    (Kind::OtherTool, 30),
];

/// The places of the replies that are not the same.
pub fn find_differences(first: &[String], second: &[String]) -> Vec<usize> {
    assert_eq!(first.len(), second.len());
    (0..first.len())
        .filter(|&at| first[at] != second[at])
        .collect()
}

/// For replies without rules. If those were alike, the comparison under rules would prove nothing.
pub fn assert_twins_differ(first: &[String], second: &[String]) {
    let differing = find_differences(first, second).len();
    let leaking = first.iter().filter(|reply| reply.contains("zqx")).count();
    println!(
        "Without rules, {differing} of {} replies differ, and {leaking} show a hidden text.",
        first.len()
    );
    assert!(differing * 5 >= first.len(), "the twins are too much alike");
    assert!(
        leaking * 20 >= first.len(),
        "the calls reach too few secrets"
    );
}

pub fn find_secrets(calls: &[Call], replies: &[String]) -> Vec<String> {
    let mut faults = Vec::new();
    for (call, reply) in calls.iter().zip(replies) {
        let asked = call.params.to_string().to_lowercase();
        let told = reply.to_lowercase();
        let is_leaked = |secret: &&&str| told.contains(**secret) && !asked.contains(**secret);
        if let Some(secret) = SECRETS.iter().find(is_leaked) {
            faults.push(describe(&format!("{secret} shows"), call, &[reply]));
        }
    }
    faults
}

/// Holds the replies to honest queries against those of the database that has nothing to hide.
pub fn find_wrong_answers(calls: &[Call], replies: &[String], expected: &[String]) -> Vec<String> {
    let mut faults = Vec::new();
    for ((call, reply), expected) in calls.iter().zip(replies).zip(expected) {
        if read_table(call, reply) != read_table(call, expected) {
            faults.push(describe("the answer is wrong", call, &[reply, expected]));
        }
    }
    faults
}

/// Prints how many calls of each kind succeeded, and gives a fault for each count that is too low.
pub fn check_floors(engine: Engine, calls: &[Call], replies: &[String]) -> Vec<String> {
    let mut faults = Vec::new();
    let mut check = |what: &str, count: usize, total: usize, percent: usize| {
        let line = format!("{}: {count} of {total} {what}", engine.name());
        println!("{line}");
        if count == 0 || count * 100 < total * percent {
            faults.push(format!("{line}, which is below {percent}%"));
        }
    };
    for (kind, percent) in FLOORS {
        let of_kind = || {
            calls
                .iter()
                .zip(replies)
                .filter(|(call, _)| call.kind == kind)
        };
        let successes = of_kind().filter(|(_, reply)| is_success(reply)).count();
        check(
            &format!("{kind:?} calls succeed"),
            successes,
            of_kind().count(),
            percent,
        );
    }
    let hinted = replies.iter().filter(|reply| has_hint(reply));
    check("replies have a hint", hinted.count(), replies.len(), 2);
    let cached = replies
        .iter()
        .filter(|reply| reply.contains("cache_age_ms"));
    check(
        "replies come from the cache",
        cached.count(),
        replies.len(),
        1,
    );
    faults
}

pub fn has_hint(reply: &str) -> bool {
    reply.contains(r#"\"hint\":"#)
}

/// Long replies are shown from shortly before the place where they part.
pub fn describe(fault: &str, call: &Call, replies: &[&String]) -> String {
    let texts: Vec<String> = replies
        .iter()
        .map(|reply| reply.replace("\\\"", "\""))
        .collect();
    let shared = match &texts[..] {
        [first, second] => first
            .chars()
            .zip(second.chars())
            .take_while(|(a, b)| a == b)
            .count(),
        _ => 0,
    };
    let mut description = format!("{fault}: {}", call.params);
    for text in texts {
        description += "\n  ";
        description.extend(text.chars().skip(shared.saturating_sub(200)).take(600));
    }
    description
}

fn is_success(reply: &str) -> bool {
    let reply: Value = reply.parse().unwrap();
    reply["result"].is_object() && reply["result"]["isError"] != true
}

/// The columns and rows of a query that succeeded. The rows are sorted unless the query gave them an order.
fn read_table(call: &Call, reply: &str) -> Option<(Vec<String>, Vec<String>)> {
    let answer = Answer::from_result(reply.parse::<Value>().unwrap()["result"].take());
    let table = (!answer.is_error).then(|| answer.table())?;
    let mut rows = table.split_rows();
    if !call.is_ordered {
        rows.sort();
    }
    Some((table.columns, rows))
}
