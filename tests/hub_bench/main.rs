//! `make hub-bench`: one hub under a simulated fleet, without TLS and with it. docs/hub-scale.md has the method.
//!
//! The arguments are the path of a rowgate with the `hub` feature, and the number of agents.
//! A wrong answer fails the run; a missed budget is only shown.

#[path = "../e2e/support/mod.rs"]
pub mod support;

// The agent's own, so that the simulated ones wait as it does.
#[path = "../../src/transport/relay/backoff.rs"]
#[expect(
    dead_code,
    unused_imports,
    reason = "its unit test and one of its methods have no use here"
)]
mod backoff;
mod fleet;
mod measure;
mod site;
mod wire;

use std::{env, fs, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use measure::Figure;
use site::Site;

fn main() {
    let usage = "give a binary and a number of agents, or run `make hub-bench`";
    let binary = fs::canonicalize(env::args().nth(1).expect(usage)).expect("the binary exists");
    let agents: usize = env::args()
        .nth(2)
        .and_then(|count| count.parse().ok())
        .expect(usage);
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    assert!(
        maximum.is_none_or(|most| most > agents as u64 + 512),
        "raise ulimit -Hn above the agents"
    );
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();

    println!(
        "{}, {} cores",
        env::consts::ARCH,
        thread::available_parallelism().unwrap()
    );
    let [plain, secure] =
        [false, true].map(|is_tls| measure::all(Site::start(&binary, agents, is_tls)));
    println!("\n| {agents} agents | budget | without TLS | with TLS |\n|---|---:|---:|---:|");
    for (plain, secure) in plain.iter().zip(&secure) {
        let budget = plain
            .budget
            .map(|budget| budget.to_string())
            .unwrap_or_default();
        println!(
            "| {} | {budget} | {} | {} |",
            plain.label,
            cell(plain),
            cell(secure)
        );
    }
}

fn cell(
    &Figure {
        value,
        decimals,
        budget,
        ..
    }: &Figure,
) -> String {
    let verdict = budget.map_or("", |budget| if value < budget { " met" } else { " MISSED" });
    format!("{value:.decimals$}{verdict}")
}
