//! Many clients at once over HTTP, driven by wrk.

use std::env;
use std::process::Command;

use serde::Deserialize;
use serde_json::json;

use crate::contender::{Contender, POOL_SIZE};
use crate::data::{self, COLUMNS, Database};
use crate::report::{Budget, mebibytes, print_budget, print_budget_head, print_head, print_row};
use crate::support::device::host;
use crate::support::http::Token;
use crate::support::{Daemon, Footprint, Scratch, free_port, program};

const CONNECTIONS: u32 = 200;
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/load.lua");

/// What the script prints.
#[derive(Deserialize)]
struct Run {
    right: f64,
    wrong: u64,
    /// Connections that failed, and requests that timed out.
    lost: u64,
    micros: f64,
    median_micros: f64,
    p99_micros: f64,
    #[serde(skip)]
    peak_mib: f64,
}

impl Run {
    fn answers_a_second(&self) -> f64 {
        self.right / self.micros * 1e6
    }
}

pub fn compare(builds: &[Contender], database: &Database) {
    let seconds =
        env::var("LOAD_SECONDS").map_or(60, |text| text.parse().expect("LOAD_SECONDS is a number"));
    let all = [builds, &[Contender::Toolbox]].concat();
    let runs: Vec<Run> = all
        .iter()
        .map(|contender| load(contender, database, seconds))
        .collect();
    let names = Contender::names(&all);
    print_head(
        &format!(
            "{} over HTTP, {CONNECTIONS} connections, {seconds} s",
            database.engine()
        ),
        &names,
    );
    let row = |label, cell: fn(&Run) -> String| print_row(label, runs.iter().map(cell));
    row("answers, all of them right", |run| run.right.to_string());
    row("answers a second", |run| {
        format!("{:.0}", run.answers_a_second())
    });
    row("median wait, ms", |run| {
        format!("{:.1}", run.median_micros / 1e3)
    });
    row("99th percentile, ms", |run| {
        format!("{:.1}", run.p99_micros / 1e3)
    });
    row("peak memory, MiB", |run| format!("{:.1}", run.peak_mib));

    if matches!(database, Database::Postgres(_)) {
        let (toolbox, ours) = runs.split_last().unwrap();
        print_budget_head("PostgreSQL over HTTP", builds);
        print_budget(
            &format!("answers a second over MCP Toolbox's, with pools of {POOL_SIZE}"),
            Budget::Above(1.0),
            ours.iter()
                .map(|run| run.answers_a_second() / toolbox.answers_a_second()),
        );
    }
}

fn load(contender: &Contender, database: &Database, seconds: u32) -> Run {
    let home = Scratch::new();
    let port = free_port();
    let token = Token::new();
    let mut server = Daemon::start(&contender.listening(database, &home, port, &token));
    server.wait_for_port(port);
    let cases: String = (0..data::ROWS).map(|id| case(contender, id)).collect();
    let mut wrk = Command::new(program("wrk").expect("wrk is installed: apt install wrk"));
    wrk.args([
        "-t1",
        &format!("-c{CONNECTIONS}"),
        &format!("-d{seconds}s"),
        "--timeout=30s",
        "-s",
        SCRIPT,
    ]);
    for header in [
        "Content-Type: application/json",
        "Accept: application/json, text/event-stream",
        "MCP-Protocol-Version: 2025-06-18",
        &format!("Authorization: Bearer {}", token.text),
    ] {
        wrk.args(["-H", header]);
    }
    wrk.args([
        &format!("http://127.0.0.1:{port}/mcp"),
        "--",
        &home.write("cases", cases),
    ]);
    let (outcome, peak_kib) = Footprint::peak_kib_during(server.pid(), || host(&mut wrk));
    let example = outcome.stderr.clone();
    let run: Run = serde_json::from_str(outcome.success().lines().last().unwrap()).unwrap();
    let name = contender.name();
    let Run {
        right, wrong, lost, ..
    } = &run;
    assert!(
        *right > 0.0 && wrong + lost == 0,
        "{name}: {right} right, {wrong} wrong, {lost} lost: {example:.500}"
    );
    Run {
        peak_mib: mebibytes(peak_kib),
        ..run
    }
}

/// A line for the script: the lookup of one row, and that whole row as this server spells it.
fn case(contender: &Contender, id: u64) -> String {
    let (tool, arguments) = contender.call_for(&data::select(id, 1));
    let row = data::row(id);
    let text = match contender {
        Contender::Rowgate { .. } => format!(r#""rows":[{row}]"#),
        _ => {
            let members = COLUMNS
                .iter()
                .zip(0..)
                .map(|(name, at)| format!(r#""{name}":{}"#, row[at]));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
    };
    format!(
        "{}\t{}\n",
        json!({"name": tool, "arguments": arguments}),
        text.replace('"', "\\\"")
    )
}
