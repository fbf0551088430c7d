//! `make bench`: rowgate, MCP Toolbox and DBHub take turns on the same databases. docs/performance.md has the method.
//!
//! The first argument is the part, `speed`, `memory`, `growth`, `readings` or `http`.
//! Each other is `NAME=PATH` of a rowgate binary.
//! A wrong answer fails the run; a missed budget is only shown.

#[path = "../e2e/support/mod.rs"]
pub mod support;

mod client;
mod contender;
mod data;
mod growth;
mod load;
mod memory;
mod readings;
mod speed;

use std::{env, fs, thread};

use contender::Contender;
use data::Database;
use support::{Scratch, postgres};

/// What rowgate and its helpers may take together, with one call at a time.
const PEAK_BUDGET_MIB: f64 = 16.0;

fn main() {
    let part = env::args().nth(1).unwrap_or_default();
    let builds: Vec<Contender> = env::args()
        .skip(2)
        .map(|argument| Contender::rowgate(&argument))
        .collect();
    assert!(
        !builds.is_empty(),
        "name a binary as rowgate=PATH, or run `make bench`"
    );
    let load = fs::read_to_string("/proc/loadavg").unwrap();
    let cores = thread::available_parallelism().unwrap();
    println!(
        "{}, {cores} cores, load {}",
        env::consts::ARCH,
        load.split(' ').next().unwrap()
    );

    // This part alone needs no PostgreSQL.
    if part == "readings" {
        return readings::compare(&builds);
    }
    let files = Scratch::new();
    let server = postgres::Server::builder().start();
    let databases = [Database::sqlite(&files), Database::postgres(&server)];
    match &*part {
        "speed" => {
            let floor = client::floor() * 1e6;
            println!(
                "The client alone takes {floor:.0} µs a call, which every time below includes."
            );
            databases
                .iter()
                .for_each(|database| speed::compare(&builds, database));
        }
        "memory" => memory::measure(&builds, &files, &server),
        "growth" => growth::measure(&builds[0], &files, &databases[0]),
        "http" => databases
            .iter()
            .for_each(|database| load::compare(&builds, database)),
        _ => panic!("the parts are speed, memory, growth, readings and http"),
    }
}

fn print_row(label: &str, cells: impl IntoIterator<Item = String>) {
    println!(
        "| {label} | {} |",
        cells.into_iter().collect::<Vec<_>>().join(" | ")
    );
}

fn print_head(label: &str, names: &[&str]) {
    println!();
    print_row(label, names.iter().map(|name| name.to_string()));
    println!("|---|{}", "---:|".repeat(names.len()));
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

fn mebibytes(kib: u64) -> f64 {
    kib as f64 / 1024.0
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
