//! What the guard allows is one SELECT to Microsoft's parser, and rewriting keeps a valid query valid.

use std::collections::BTreeMap;

use serde_json::json;

use super::statements::{Case, generate};
use super::{Parsed, SCRIPTDOM, parse};
use crate::mssql::fixture::{Fixture, NEEDS, sql};
use crate::support::Suite;

/// `ROWGATE_TSQL_STATEMENTS` sets another number, for a longer search.
const STATEMENTS: usize = 4000;
/// Fewer of a kind would mean that the generator has stopped testing anything.
const FEWEST_OF_A_KIND: usize = 200;

pub fn register(suite: &mut Suite) {
    // The scripted SQL Server 2000 hangs up on newer syntax, so its parser reads what 2005 was sent.
    for versions in [&[9, 8][..], &[15, 11]] {
        let name = format!(
            "tsql_parser::generated::only_one_valid_select_reaches_version_{}",
            versions[0]
        );
        suite.case(&[NEEDS, &[SCRIPTDOM]].concat(), &name, move || {
            only_one_valid_select_is_sent(versions)
        });
    }
}

/// The first of `versions` is the server's.
fn only_one_valid_select_is_sent(versions: &[u32]) {
    let count =
        std::env::var("ROWGATE_TSQL_STATEMENTS").map_or(STATEMENTS, |text| text.parse().unwrap());
    let cases = generate(count);
    let (numbers, sent): (Vec<_>, Vec<_>) = send(versions[0], &cases).into_iter().unzip();
    let originals = parse(
        versions[0],
        &cases.iter().map(|case| &case.unpaged).collect::<Vec<_>>(),
    );

    let mut wrong = Vec::new();
    for &version in versions {
        for ((parsed, text), &number) in parse(version, &sent).iter().zip(&sent).zip(&numbers) {
            let was_valid = version == versions[0] && is_one_select(&originals[number]);
            if !is_one_select(parsed) && (was_valid || matches!(parsed, Parsed::Statements(_))) {
                wrong.push(format!(
                    "{:?} was sent as {text:?}: on {version}, {parsed:?}",
                    cases[number].sql
                ));
            }
        }
    }
    assert!(
        wrong.is_empty(),
        "{} texts:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(40)].join("\n")
    );

    let reads = originals
        .iter()
        .filter(|parsed| is_one_select(parsed))
        .count();
    let harmful = originals
        .iter()
        .filter(|parsed| matches!(parsed, Parsed::Statements(_)))
        .count()
        - reads;
    let sent_reads = numbers
        .iter()
        .filter(|&&number| is_one_select(&originals[number]))
        .count();
    println!(
        "{count} statements: {harmful} harmful, {reads} reads, of which {sent_reads} were sent"
    );
    assert!(
        harmful.min(sent_reads) >= FEWEST_OF_A_KIND,
        "only {harmful} harmful and {sent_reads} reads"
    );
    assert!(
        sent_reads * 2 > reads,
        "only {sent_reads} of {reads} reads were sent"
    );
}

/// What the server got for each case that rowgate let through, by the case's number.
fn send(version: u32, cases: &[Case]) -> BTreeMap<usize, String> {
    let server = Fixture::start(&["--version", &format!("{version}.0.2000")]);
    let mut mcp = server.serve("");
    for (number, case) in cases.iter().enumerate() {
        let query = format!("/*case {number}*/{}", case.sql);
        mcp.call(
            "query_database",
            json!({"query": query, "params": {"n": 3}}),
        );
    }
    let requests = server.events("request");
    let numbered = |text: &str| {
        let (number, _) = text.split_once("/*case ")?.1.split_once("*/")?;
        Some((number.parse().unwrap(), text.to_owned()))
    };
    requests.iter().map(sql).filter_map(numbered).collect()
}

fn is_one_select(parsed: &Parsed) -> bool {
    let Parsed::Statements(kinds) = parsed else {
        return false;
    };
    kinds
        .iter()
        .skip_while(|kind| *kind == "DeclareVariable")
        .eq(["Select"])
}
