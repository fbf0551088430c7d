//! An aggregate over 2,000,000 rows, where the engine does the work and the server should add nothing.

use serde_json::{Value, json};

use crate::client::Client;
use crate::contender::Contender;
use crate::data::Database;
use crate::report::{Budget, print_budget, print_budget_head, print_figures, print_head};
use crate::support::{Scratch, postgres};
use crate::turns::{median, take_turns};

const ROWS: u64 = 2_000_000;
const TAGS: u64 = 200;
const TURNS: u64 = 5;
/// The casts are there because DBHub gives PostgreSQL's `bigint` as text.
const QUERY: &str = "SELECT tag, CAST(count(*) AS integer) AS samples, CAST(sum(level) AS integer) AS total \
    FROM sample GROUP BY tag ORDER BY tag";
const COLUMNS: [&str; 3] = ["tag", "samples", "total"];

pub fn compare(builds: &[Contender], files: &Scratch, server: &postgres::Server) {
    let script = format!(
        "CREATE TABLE sample (id integer, tag integer, level integer);
         WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {ROWS})
         INSERT INTO sample SELECT i, i % {TAGS}, i % 977 FROM n; ANALYZE;"
    );
    compare_on(
        builds,
        &Database::Sqlite(files.sqlite("samples.db", &script)),
    );
    compare_on(builds, &Database::Postgres(server.database(&script)));
}

fn compare_on(builds: &[Contender], database: &Database) {
    let all = [builds, &Contender::PEERS].concat();
    let expected: Vec<Value> = (0..TAGS).map(expected_row).collect();
    let mut clients: Vec<Client> = all.iter().map(|one| one.start(database)).collect();
    let times = take_turns(all.len(), TURNS, |at, _| {
        let reply = all[at].query(&mut clients[at], QUERY);
        let rows = all[at].try_rows(&reply, &COLUMNS).unwrap();
        assert_eq!(rows, expected, "{} gave a wrong answer", all[at].name());
        reply.seconds
    });
    let times: Vec<f64> = times.into_iter().map(median).collect();

    print_head(database.engine(), &Contender::names(&all));
    print_figures(
        "an aggregate over 2,000,000 rows, ms",
        &times,
        all.len(),
        |seconds| format!("{:.0}", seconds * 1e3),
    );
    let (ours, peers) = times.split_at(builds.len());
    let faster_peer = peers.iter().copied().fold(f64::INFINITY, f64::min);
    print_budget_head(database.engine(), builds);
    print_budget(
        "the aggregate's time over the faster peer's",
        Budget::AtMost(1.1),
        ours.iter().map(|time| time / faster_peer),
    );
}

fn expected_row(tag: u64) -> Value {
    let ids = (tag..ROWS).step_by(TAGS as usize);
    let total: u64 = ids.map(|id| id % 977).sum();
    json!([tag, ROWS / TAGS, total])
}
