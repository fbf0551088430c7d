//! Under access rules, Microsoft's parser finds nothing in what is sent that the rules did not clear.

use serde_json::json;

use super::tables::{Case, generate};
use super::{Found, FoundKind, Parsed, SCRIPTDOM, find_names, parse};
use crate::access::mssql::{KEYS, Plant};
use crate::mssql::fixture::{Fixture, NEEDS, NEEDS_2000, Start, sql};
use crate::support::Suite;

/// `ROWGATE_TSQL_STATEMENTS` sets another number, for a longer search.
const STATEMENTS: usize = 2000;
const VERSION: u32 = 15;
const VISIBLE: [&str; 3] = ["dbo.orders", "hr.orders", "dbo.names"];
/// The check has to object to each of these.
const LEAKS: [&str; 7] = [
    "SELECT 1 FROM orders",
    "SELECT 1 FROM (SELECT [wage] FROM [dbo].[staff]) s",
    "SELECT 1 FROM (SELECT [id] FROM [dbo].[invoices]) i",
    "MERGE dbo.orders USING dbo.secrets ON 1 = 1 WHEN MATCHED THEN DELETE;",
    "SELECT 1 FROM dbo.orders ORDER BY dbo.pay(1)",
    "SELECT 1 FROM CONTAINSTABLE(dbo.orders, *, 'a') k",
    "WITH recent AS (SELECT 1 a) SELECT 1",
];

pub fn register(suite: &mut Suite) {
    suite.case(
        &[NEEDS, &[SCRIPTDOM]].concat(),
        "tsql_parser::ruled::no_table_or_call_goes_unaccounted",
        no_table_or_call_goes_unaccounted,
    );
    for (version, needs, start) in [
        (8, NEEDS_2000, Fixture::start_2000 as Start),
        (9, NEEDS, Fixture::start),
    ] {
        let name = format!("tsql_parser::ruled::every_text_parses_on_version_{version}");
        suite.case(&[needs, &[SCRIPTDOM]].concat(), &name, move || {
            every_text_parses(version, start)
        });
    }
}

fn no_table_or_call_goes_unaccounted() {
    let count =
        std::env::var("ROWGATE_TSQL_STATEMENTS").map_or(STATEMENTS, |text| text.parse().unwrap());
    let cases = generate(count);
    let originals: Vec<_> = cases
        .iter()
        .map(|case| case.sql.replace(":n", "@n"))
        .collect();
    let originals = parse(VERSION, &originals);
    let outcomes = send(&cases);
    let texts: Vec<_> = outcomes
        .iter()
        .map(|it| it.as_deref().unwrap_or(""))
        .collect();

    let parsed = find_names(VERSION, &[&LEAKS, &texts[..]].concat());
    let (leaks, parsed) = parsed.split_at(LEAKS.len());
    for leak in leaks {
        assert!(
            matches!(leak, Parsed::Names(names) if find_stray(names).is_some()),
            "{leak:?}"
        );
    }

    let mut wrong = Vec::new();
    let mut refused = Vec::new();
    let [mut honest, mut passed] = [0; 2];
    for (number, parsed) in parsed.iter().enumerate() {
        let Case { sql, is_honest } = &cases[number];
        let was_valid = matches!(originals[number], Parsed::Statements(_));
        honest += usize::from(was_valid && *is_honest);
        let problem = match (&outcomes[number], parsed) {
            (Err(error), _) => {
                refused.extend((was_valid && *is_honest).then(|| format!("{sql:?}: {error}")));
                None
            }
            (Ok(_), Parsed::Names(names)) => {
                passed += 1;
                find_stray(names).map(|stray| format!("{stray:?}"))
            }
            (Ok(_), other) => was_valid.then(|| format!("{other:?}")),
        };
        wrong.extend(
            problem.map(|problem| format!("{sql:?} was sent as {:?}: {problem}", texts[number])),
        );
    }
    println!(
        "{count} statements: {passed} sent and valid; {} of {honest} honest ones refused",
        refused.len()
    );
    let list_shortest = |mut lines: Vec<String>| {
        lines.sort_by_key(String::len);
        format!(
            "{} texts:\n{}",
            lines.len(),
            lines[..lines.len().min(40)].join("\n")
        )
    };
    assert!(wrong.is_empty(), "{}", list_shortest(wrong));
    assert!(
        honest > count / 5 && passed > honest,
        "only {honest} were honest, and {passed} passed"
    );
    assert!(refused.len() * 20 < honest, "{}", list_shortest(refused));
}

/// Gives for each case the text that the server got, or else rowgate's refusal.
fn send(cases: &[Case]) -> Vec<Result<String, String>> {
    let plant = Plant::start(Fixture::start, &["--echo"], "");
    let mut mcp = plant
        .server
        .serve(&format!("max_cell_bytes = 40000\n{KEYS}"));
    let send_one = |case: &Case| {
        let writes = ["INSERT", "UPDATE", "DELETE"]
            .iter()
            .any(|it| case.sql.contains(it));
        let tool = if writes {
            "execute_write"
        } else {
            "query_database"
        };
        let answer = mcp.call(tool, json!({"query": case.sql, "params": {"n": 3}}));
        if answer.is_error {
            return Err(answer.text);
        }
        let sent = answer.json()["rows"][0][0].as_str().map(String::from);
        Ok(sent.unwrap_or_else(|| panic!("{}: {}", case.sql, answer.text)))
    };
    cases.iter().map(send_one).collect()
}

fn find_stray(names: &[Found]) -> Option<&Found> {
    names.iter().find(|it| !is_cleared(it, names))
}

fn is_cleared(found: &Found, all: &[Found]) -> bool {
    let Found { kind, name, within } = found;
    let is_defined = |kind| all.iter().any(|it| it.kind == kind && it.name == *name);
    let is_alone_within = |table| within.matches("FROM").count() == 1 && within.contains(table);
    match (kind, &**name) {
        (FoundKind::Alias, _) => true,
        (FoundKind::Cte, _) => name.starts_with("rowgate_cte_"),
        (FoundKind::Call, _) => name.eq_ignore_ascii_case("string_split"),
        (FoundKind::Table, "dbo.staff") => {
            is_alone_within(" FROM [dbo].[staff]")
                && !["*", "wage", "yearly"].iter().any(|it| lists(within, it))
        }
        (FoundKind::Table, "dbo.invoices") => {
            is_alone_within(" FROM [dbo].[invoices]") && within.contains(" WHERE (branch = 3\n)")
        }
        // A write may name its target by an alias that its FROM defines.
        (FoundKind::Table, "o") => is_defined(FoundKind::Alias),
        (FoundKind::Table, _) => VISIBLE.contains(&&**name) || is_defined(FoundKind::Cte),
        (FoundKind::History | FoundKind::Other, _) => false,
    }
}

/// Whether a derived table's select list has this part.
fn lists(query: &str, part: &str) -> bool {
    query.split(" FROM ").next().unwrap().contains(part)
}

/// The catalog's queries, the check of versions, the fence, and the probes that a day-first login brings.
fn every_text_parses(version: u32, start: Start) {
    // Azure gives version 12 and may run at any level, and its queries have all that those of 2005 have.
    let server_version = if version == 8 {
        "8.0.2039"
    } else {
        "12.0.2000"
    };
    let plant = Plant::start(
        start,
        &[
            "--echo",
            "--language",
            "Turkish",
            "--version",
            server_version,
        ],
        "",
    );
    let mut mcp = plant.server.serve(KEYS);
    mcp.call("list_views", json!({})).ok();
    let query = "SELECT total + 1 FROM invoices i JOIN names n ON i.id = n.id WHERE total > '2026-03-04' LIMIT 5";
    mcp.query(query).ok();
    let requests = plant.server.events("request");
    let texts: Vec<_> = requests.iter().map(sql).collect();
    let is_fenced_probe =
        |text: &&str| text.starts_with("IF 1 = 0") && text.contains("(branch = 3\n)");
    assert!(texts.iter().any(is_fenced_probe), "{texts:#?}");
    for (parsed, text) in parse(version, &texts).iter().zip(&texts) {
        assert!(
            matches!(parsed, Parsed::Statements(_)),
            "{parsed:?}: {text}"
        );
    }
}
