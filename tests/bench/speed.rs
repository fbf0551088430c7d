//! Start-up and query times, side by side.

use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::client::{Client, Reply};
use crate::contender::Contender;
use crate::data::{self, Database};
use crate::{mebibytes, median, print_head, print_row, verdict};

const STARTS: u64 = 5;
/// Each server has this many turns, so that a busy spell of the machine hits all of them.
const TURNS: u64 = 10;
const LOOKUPS_A_TURN: u64 = 300;
const BIG_QUERIES_A_TURN: u64 = 8;
const IDLE_BUDGET_MIB: f64 = 6.0;

struct Runner {
    contender: Contender,
    client: Client,
    /// Every row, as this server should give it.
    table: Vec<Value>,
}

pub fn compare(builds: &[Contender], database: &Database) {
    let all = [builds, &[Contender::Toolbox, Contender::Dbhub]].concat();
    let all: Vec<Contender> = all
        .iter()
        .map(|one| one.with_limit("max_result_bytes = 1000000"))
        .collect();
    let masking = all[..builds.len()]
        .iter()
        .map(|build| build.with_limit("enable_pii_masking = true"));
    let start = time_starts(&all, database);
    let mut runners: Vec<Runner> = all
        .iter()
        .map(|one| Runner::start(one.clone(), database, false))
        .collect();

    // Gives each server time to finish what it does after its first answer.
    thread::sleep(Duration::from_millis(500));
    let idle: Vec<f64> = runners
        .iter()
        .map(|runner| mebibytes(runner.client.footprint().resident_kib))
        .collect();
    // These start only now, since a second copy of a binary would take a share of the first one's code.
    runners.extend(masking.map(|build| Runner::start(build, database, true)));
    let lookup = time_queries(&mut runners[..all.len()], 1, LOOKUPS_A_TURN);
    let thousand = time_queries(&mut runners, 1000, BIG_QUERIES_A_TURN);
    // Sampling would disturb such short calls, and the helpers that served them are still there.
    let peak: Vec<f64> = runners
        .iter()
        .map(|runner| mebibytes(runner.client.footprint().peak_kib))
        .collect();
    let (thousand, masked) = thousand.split_at(all.len());

    let names: Vec<&str> = all.iter().map(Contender::name).collect();
    print_head(database.engine(), &names);
    for (label, figures, scale, decimals) in [
        ("start to first answer, ms", &start[..], 1e3, 1),
        ("one-row lookup, µs", &lookup, 1e6, 0),
        ("1,000 rows, ms", thousand, 1e3, 2),
        ("1,000 rows with masking, ms", masked, 1e3, 2),
        ("idle after a query, MiB", &idle, 1.0, 1),
        ("peak over these queries, MiB", &peak, 1.0, 1),
    ] {
        let cell = |at| {
            figures
                .get(at)
                .map_or(String::new(), |x: &f64| format!("{:.decimals$}", x * scale))
        };
        print_row(label, (0..all.len()).map(cell));
    }

    let toolbox = builds.len();
    let dbhub = builds.len() + 1;
    let faster_peer = |times: &[f64]| times[toolbox].min(times[dbhub]);
    let (start_budget, lookup_budget) = match database {
        Database::Sqlite(_) => (10.0, 2.0),
        Database::Postgres(_) => (3.0, 1.25),
    };
    print_head(
        &format!("{}: budgets", database.engine()),
        &[&["budget"], &names[..toolbox]].concat(),
    );
    for (label, peer, times, budget) in [
        (
            "start, times as fast as MCP Toolbox",
            start[toolbox],
            &start[..],
            start_budget,
        ),
        (
            "lookup, times as fast as the faster peer",
            faster_peer(&lookup),
            &lookup,
            lookup_budget,
        ),
        ("1,000 rows, the same", faster_peer(thousand), thousand, 3.0),
        (
            "1,000 rows with masking, the same",
            faster_peer(thousand),
            masked,
            3.0,
        ),
    ] {
        let ratios = times[..toolbox].iter().map(|time| peer / time);
        let cells = ratios.map(|ratio| format!("{ratio:.2} {}", verdict(ratio >= budget)));
        print_row(label, [budget.to_string()].into_iter().chain(cells));
    }
    let cells = idle[..toolbox]
        .iter()
        .map(|mib| format!("{mib:.1} {}", verdict(*mib <= IDLE_BUDGET_MIB)));
    print_row(
        "idle, MiB",
        [IDLE_BUDGET_MIB.to_string()].into_iter().chain(cells),
    );
}

/// Median seconds from starting the process to its first row, for each server.
fn time_starts(all: &[Contender], database: &Database) -> Vec<f64> {
    take_turns(all.len(), STARTS, |at, _| {
        let mut client = all[at].start(database);
        let reply = all[at].query(&mut client, &data::select(1, 1));
        let seconds = client.started.elapsed().as_secs_f64();
        assert_eq!(all[at].rows(&reply), [data::row(1, false)]);
        vec![seconds]
    })
}

/// Median seconds of a query for `count` rows, for each server. No two queries of a server are the same.
fn time_queries(runners: &mut [Runner], count: u64, calls: u64) -> Vec<f64> {
    take_turns(runners.len(), TURNS, |at, turn| {
        let firsts =
            (turn * calls..(turn + 1) * calls).map(|call| call * 7919 % (data::ROWS - 1000));
        runners[at].run(&firsts.collect::<Vec<_>>(), count)
    })
}

/// The median of each server's samples. The order rotates, and a first turn that warms caches is not counted.
fn take_turns(
    servers: usize,
    turns: u64,
    mut sample: impl FnMut(usize, u64) -> Vec<f64>,
) -> Vec<f64> {
    let mut samples = vec![Vec::new(); servers];
    for turn in 0..=turns {
        for at in (0..servers).map(|n| (n + turn as usize) % servers) {
            let times = sample(at, turn);
            if turn > 0 {
                samples[at].extend(times);
            }
        }
    }
    samples.into_iter().map(median).collect()
}

impl Runner {
    fn start(contender: Contender, database: &Database, is_masked: bool) -> Self {
        let table = (0..data::ROWS).map(|id| data::row(id, is_masked)).collect();
        let mut runner = Self {
            client: contender.start(database),
            contender,
            table,
        };
        runner.run(&[1], 1);
        runner
    }

    /// Asks back to back, and checks every answer afterwards.
    fn run(&mut self, firsts: &[u64], count: u64) -> Vec<f64> {
        let ask = |&first| {
            self.contender
                .query(&mut self.client, &data::select(first, count))
        };
        let replies: Vec<Reply> = firsts.iter().map(ask).collect();
        for (reply, &first) in replies.iter().zip(firsts) {
            let is_right =
                self.contender.rows(reply) == self.table[first as usize..][..count as usize];
            assert!(
                is_right,
                "{} gave a wrong answer: {:.500}",
                self.contender.name(),
                reply.text()
            );
        }
        replies.iter().map(|reply| reply.seconds).collect()
    }
}
