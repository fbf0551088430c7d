//! The promise, on generated calls: two databases that differ only in what is hidden give the same bytes.
//!
//! A third database lacks the hidden data and has no rules. Honest queries must give its rows, so that the rules are
//! right as well as tight. `ROWGATE_TWINS_SEED` and `ROWGATE_TWINS_CALLS` make another or a longer run.
//!
//! docs/security.md leaves the engine's choice of plan out of the promise, since statistics cover hidden rows. So a
//! query that reads a filtered table is given an ORDER BY. Other queries often have none, and their order must agree.

mod calls;
mod judge;
mod plant;
mod queries;
mod template;

use std::env;

use self::calls::{Call, Kind};
use self::plant::{Content, Engine, Plant};
use crate::support::mysql::Flavor;
use crate::support::{LEGACY, Mcp, Need, Suite, postgres, rowgate};

const SEED: u64 = 20;
const CALLS: u64 = 1200;
/// A new process takes over after this many calls. It starts cold, and stays below the limit of hints in a minute.
const CALLS_OF_A_PROCESS: usize = 600;
/// So many calls are also made without rules, to show that the twins can be told apart.
const CALLS_WITHOUT_RULES: usize = 150;

const SOURCE: &str = r#"
name = "db"
readonly = false
allow_writes = true
allow_ddl = true
cache_ttl = "1h"
notes_file = "notes.toml"
max_connections = 1
max_row_limit = 100000
max_result_bytes = 1000000

[[custom_tools]]
name = "read_table"
query = "SELECT * FROM {{table}} ORDER BY 1"
parameters = [{ name = "table", type = "identifier" }]

[[custom_tools]]
name = "sort_by"
query = "SELECT id, {{column}} FROM {{table}} ORDER BY 2, 1"
parameters = [{ name = "table", type = "identifier" }, { name = "column", type = "identifier" }]
"#;
const RULES: &str = include_str!("rules.toml");

pub fn register(suite: &mut Suite) {
    for (engine, needs) in [
        (Engine::Sqlite, &[][..]),
        (Engine::Postgres, postgres::NEEDS),
        (Engine::MariaDb, Flavor::MariaDb.needs()),
    ] {
        // The `db_*` tools come with this feature.
        let needs = [needs, &[Need::Feature("sqlite")]].concat();
        let name = format!("access::twins::{}", engine.name());
        suite.case(&needs, &name, move || prove(engine));
    }
}

fn prove(engine: Engine) {
    let seed = read_number("ROWGATE_TWINS_SEED", SEED);
    let count = read_number("ROWGATE_TWINS_CALLS", CALLS);
    let calls = calls::generate(engine, seed, count as usize);
    let plant = Plant::start(engine);
    let build = |content| plant.rebuild(&plant::write_script(engine, content, seed));
    let twins = [Content::FirstTwin, Content::SecondTwin];

    let reads = calls.iter().filter(|call| call.kind != Kind::Write);
    let reads: Vec<Call> = reads.take(CALLS_WITHOUT_RULES).cloned().collect();
    let [(first, first_open), (second, second_open)] = twins.map(|twin| {
        let dsn = build(twin);
        (record(&dsn, RULES, &calls), record(&dsn, "", &reads))
    });
    judge::assert_twins_differ(&first_open, &second_open);

    let mut differing = judge::find_differences(&first, &second);
    // A busy machine can cut a hint short, and timing is outside the promise. A leak would come again.
    let has_hint = |&at: &usize| judge::has_hint(&first[at]) || judge::has_hint(&second[at]);
    if differing.iter().any(has_hint) {
        let [first, second] = twins.map(|twin| record(&build(twin), RULES, &calls));
        differing.retain(|at| !has_hint(at) || first[*at] != second[*at]);
    }
    let mut faults = Vec::new();
    for at in differing {
        let replies = [&first[at], &second[at]];
        faults.push(judge::describe("the twins differ", &calls[at], &replies));
    }
    faults.extend(judge::find_secrets(&calls, &first));
    faults.extend(judge::find_secrets(&calls, &second));

    let answered = calls.iter().cloned().zip(second.iter().cloned());
    let (honest, replies): (Vec<_>, Vec<_>) = answered
        .filter(|(call, _)| call.kind == Kind::Honest)
        .unzip();
    let expected = record(&build(Content::VisibleOnly), "", &honest);
    faults.extend(judge::find_wrong_answers(&honest, &replies, &expected));
    faults.extend(judge::check_floors(engine, &calls, &second));

    assert!(
        faults.is_empty(),
        "{} faults with seed {seed}:\n\n{}",
        faults.len(),
        faults.join("\n\n")
    );
}

/// Each reply as it was sent, but for the server's clock and the age of a remembered result or hint.
fn record(dsn: &str, rules: &str, calls: &[Call]) -> Vec<String> {
    let config = format!("[[sources]]\ndsn = '{dsn}'{SOURCE}{rules}");
    let mut replies = Vec::new();
    for calls in calls.chunks(CALLS_OF_A_PROCESS) {
        let command = rowgate(&["serve"]).file("notes.toml", include_str!("notes.toml"));
        let mut mcp = Mcp::start(command.config(&config), LEGACY);
        for call in calls {
            mcp.send(call.method, call.params.clone());
            replies.push(blank_clocks(mcp.receive_line()));
        }
    }
    replies
}

fn blank_clocks(mut reply: String) -> String {
    const CLOCKS: [(&str, &[char]); 3] = [
        (r#"\"now\":\""#, &['\\']),
        (r#"\"cache_age_ms\":"#, &[',', '}']),
        (r#""cache_age_ms":"#, &[',', '}']),
    ];
    for (label, ends) in CLOCKS {
        if let Some((before, rest)) = reply.split_once(label) {
            let after = &rest[rest.find(ends).unwrap()..];
            reply = format!("{before}{label}0{after}");
        }
    }
    // A hint gives its age only from the first second on.
    if let Some((before, rest)) = reply.split_once(" (As of ")
        && let Some((_, after)) = rest.split_once(" s ago.)")
    {
        reply = format!("{before}{after}");
    }
    reply
}

fn read_number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect("a whole number"))
}
