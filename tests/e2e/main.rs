//! End-to-end tests: each one drives the real `rowgate` binary against servers that it starts on loopback.
//!
//! Run some with `cargo test --test e2e FILTER`. To add a module, declare it below, add one line to `main`,
//! and let it register plain functions that panic on failure, with what they need:
//!
//! ```ignore
//! use crate::support::{Mcp, Need, Suite, postgres, tests};
//!
//! pub fn register(suite: &mut Suite) {
//!     suite.add(postgres::NEEDS, tests![reads_a_row, keeps_digits]);
//!     suite.add(&[Need::Feature("mysql"), Need::Program("mariadbd", "apt install mariadb-server")], tests![..]);
//! }
//!
//! fn reads_a_row() {
//!     let db = postgres::database("CREATE TABLE t (n int); INSERT INTO t VALUES (7)");
//!     let mut mcp = Mcp::serve(&[&db.dsn()]);
//!     assert_eq!(mcp.rows("SELECT n FROM t"), "[[7]]");
//!     assert_contains(&mcp.query("DELETE FROM t").error(), "refused:");
//! }
//! ```
//!
//! A test whose needs are not met shows as ignored, and the run ends with a count of what was missing. List
//! every program that a test starts, apart from the base ones in `tests/bare.sh`.
//!
//! | In `support` | Gives |
//! |---|---|
//! | `rowgate`, `Rowgate` | the command, in an empty environment and a home folder of its own |
//! | `Mcp` | a client over stdio, in either protocol era, with a limit on every wait |
//! | `Scratch` | a temporary folder with text files and SQLite databases |
//! | `readings` | a logger's SQLite file, six questions with their answers, and the logger |
//! | `Footprint` | the memory and processor time of a process with its children |
//! | `postgres` | a database on a shared server, or a private server to configure and restart |
//! | `http` | a rowgate that listens, tokens, and clients for HTTP and for MCP over it |
//! | `relay` | a relay for `rowgate connect` to dial |
//! | `proxy`, `pki` | an HTTP proxy, and certificates |
//! | `ssh` | a jump host, and a client that is set up for it |
//! | `hub` | a hub, and agents that dial it |
//! | `device` | a throwaway box with only BusyBox, to install on |
//! | `Daemon`, `free_port` | any other server, stopped even if the tests are killed |
//! | `wait_until`, `assert_contains` | waiting and checking |
//!
//! | Variable | Effect |
//! |---|---|
//! | `ROWGATE_REQUIRE_ALL=1` | an unmet need fails the test, unless it is a `Need::Reference` |
//! | `ROWGATE_TOOLS` | where `.ci/run install` put its tools, if not in `target/tools` |
//! | `ROWGATE_PATH_ONLY=1` | servers are looked for on `PATH` alone, and not in Debian's folders too |
//! | `ROWGATE_TEST_BIN` | the binary to test, in place of the one that cargo built |
//! | `ROWGATE_TEST_RUNNER` | words to put before the binary, such as `qemu-arm` |

pub mod support;

mod access;
mod aliases;
mod api;
mod api_limits;
mod arguments;
mod audit;
mod boards;
mod cache;
mod caps;
mod cases;
mod cli;
mod client_config;
mod config;
mod conformance;
mod coremcp;
mod custom_tools;
mod db_tools;
mod differential;
mod firebird;
mod footprint_support;
mod guard;
mod http;
mod hub;
mod install;
mod jump_host;
mod knowing;
mod layers;
mod manual;
mod masking;
mod mongodb;
mod mssql;
mod mysql;
mod old_tls;
mod oracle;
mod outside;
mod packaging;
mod pool;
mod postgres;
mod pressure;
mod procedures;
mod protocol;
mod readings_support;
mod relay_link;
mod relay_mcp;
mod relay_protocol;
mod relay_sync;
mod reload;
mod saved_files;
mod sqlite;
mod sqlite_files;
mod sqlite_functions;
mod sqlite_helpers;
mod sqlite_logger;
mod sqlite_meaning;
mod sqlite_sorts;
mod sqlite_survey;
mod surveys;
mod tools;
mod tsql_parser;
mod windows;
mod worst_case;
mod writes;
mod wrong_port;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut suite = support::Suite::default();
    access::register(&mut suite);
    aliases::register(&mut suite);
    api::register(&mut suite);
    api_limits::register(&mut suite);
    arguments::register(&mut suite);
    audit::register(&mut suite);
    boards::register(&mut suite);
    cache::register(&mut suite);
    reload::register(&mut suite);
    caps::register(&mut suite);
    cases::register(&mut suite);
    cli::register(&mut suite);
    client_config::register(&mut suite);
    config::register(&mut suite);
    conformance::register(&mut suite);
    coremcp::register(&mut suite);
    custom_tools::register(&mut suite);
    db_tools::register(&mut suite);
    differential::register(&mut suite);
    firebird::register(&mut suite);
    footprint_support::register(&mut suite);
    guard::register(&mut suite);
    http::register(&mut suite);
    hub::register(&mut suite);
    install::register(&mut suite);
    jump_host::register(&mut suite);
    knowing::register(&mut suite);
    manual::register(&mut suite);
    layers::register(&mut suite);
    masking::register(&mut suite);
    mongodb::register(&mut suite);
    mssql::register(&mut suite);
    mysql::register(&mut suite);
    old_tls::register(&mut suite);
    oracle::register(&mut suite);
    postgres::register(&mut suite);
    protocol::register(&mut suite);
    relay_mcp::register(&mut suite);
    relay_protocol::register(&mut suite);
    relay_sync::register(&mut suite);
    outside::register(&mut suite);
    readings_support::register(&mut suite);
    relay_link::register(&mut suite);
    saved_files::register(&mut suite);
    sqlite::register(&mut suite);
    sqlite_files::register(&mut suite);
    sqlite_helpers::register(&mut suite);
    sqlite_logger::register(&mut suite);
    sqlite_meaning::register(&mut suite);
    sqlite_sorts::register(&mut suite);
    sqlite_survey::register(&mut suite);
    sqlite_functions::register(&mut suite);
    packaging::register(&mut suite);
    pool::register(&mut suite);
    pressure::register(&mut suite);
    surveys::register(&mut suite);
    tools::register(&mut suite);
    tsql_parser::register(&mut suite);
    procedures::register(&mut suite);
    windows::register(&mut suite);
    worst_case::register(&mut suite);
    writes::register(&mut suite);
    wrong_port::register(&mut suite);
    suite.run()
}
