//! `make bench`: rowgate, MCP Toolbox and DBHub take turns on the same databases. docs/performance.md has the method.
//!
//! The first argument is the part, `speed`, `aggregate`, `schema`, `knowing`, `memory`, `growth`, `readings`,
//! `access` or `http`. Each other is `NAME=PATH` of a rowgate binary. The first of those is the static one, which the
//! budgets are for. A wrong answer fails the run; a missed budget is only shown.

#[path = "../e2e/support/mod.rs"]
pub mod support;

mod access;
mod activity;
mod aggregate;
mod client;
mod contender;
mod data;
mod growth;
mod knowing;
mod load;
mod memory;
mod readings;
mod report;
mod schema;
mod sets;
mod speed;
mod turns;
mod varied;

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

    // These parts need no PostgreSQL.
    match &*part {
        "knowing" => return knowing::score(&builds),
        "readings" => return readings::compare(&builds),
        _ => {}
    }
    let files = Scratch::new();
    let server = postgres::Server::builder().start();
    let both_engines = || [Database::sqlite(&files), Database::postgres(&server)];
    match &*part {
        "speed" => {
            let floor = client::floor() * 1e6;
            println!(
                "The client alone takes {floor:.0} µs a call, which every time below includes."
            );
            for database in both_engines() {
                speed::compare(&builds, &database);
            }
        }
        "aggregate" => aggregate::compare(&builds, &files, &server),
        "schema" => {
            let erps = Database::erps(&files, &server);
            for (erp, varied) in erps.iter().zip(varied::create(&files, &server)) {
                schema::measure(&builds, erp, &varied);
            }
        }
        "memory" => memory::measure(&builds, &files, &server),
        "growth" => growth::measure(&builds[0], &files, &Database::sqlite(&files)),
        "access" => access::measure(&builds[0], &files, &server),
        "http" => {
            for database in both_engines() {
                load::compare(&builds, &database);
            }
        }
        _ => panic!(
            "the parts are speed, aggregate, schema, knowing, memory, growth, readings, access and http"
        ),
    }
}
