//! Start-up, query times and idle cost, side by side.

use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::activity::Activity;
use crate::client::{Client, Reply};
use crate::contender::Contender;
use crate::data::{self, Database};
use crate::report::{
    Budget, mebibytes, print_budget, print_budget_head, print_figures, print_head,
};
use crate::turns::{median, take_turns};

const STARTS: u64 = 5;
const TURNS: u64 = 10;
const LOOKUPS_A_TURN: u64 = 30;
const BIG_QUERIES_A_TURN: u64 = 8;
/// An agent thinks between its calls, so a lookup must find the server asleep.
const PAUSE: Duration = Duration::from_millis(30);
/// Lets each server finish what it does after its first answer.
const SETTLE: Duration = Duration::from_secs(2);
const IDLE_WATCH: Duration = Duration::from_secs(3);

/// A running server, and the answers that it must give.
struct Runner {
    contender: Contender,
    client: Client,
    /// Every row, as this server should give it.
    table: Vec<Value>,
}

/// Each list has a figure for every build, and then for every peer. Times are in seconds.
struct Figures {
    start: Vec<f64>,
    lookup: Vec<f64>,
    lookup_processor: Vec<f64>,
    thousand: Vec<f64>,
    /// The peers have no masking, so this list has the builds alone.
    thousand_masked: Vec<f64>,
    idle_mib: Vec<f64>,
    idle_wakeups: Vec<f64>,
    idle_written_bytes: Vec<f64>,
    peak_mib: Vec<f64>,
}

pub fn compare(builds: &[Contender], database: &Database) {
    let all: Vec<Contender> = [builds, &Contender::PEERS]
        .concat()
        .iter()
        .map(|one| one.with_limit("max_result_bytes = 1000000"))
        .collect();
    let figures = Figures::measure(&all, builds.len(), database);
    print_head(database.engine(), &Contender::names(&all));
    figures.print();
    print_budget_head(database.engine(), builds);
    figures.print_budgets(builds.len(), database);
}

impl Figures {
    /// The first `builds` of `all` are rowgate's.
    fn measure(all: &[Contender], builds: usize, database: &Database) -> Self {
        let start = time_starts(all, database);
        let mut runners: Vec<Runner> = all
            .iter()
            .map(|one| Runner::start(one.clone(), database, data::row))
            .collect();

        thread::sleep(SETTLE);
        let idle_mib = runners
            .iter()
            .map(|runner| mebibytes(runner.client.footprint().resident_kib))
            .collect();
        let idle = watch_idle(&runners);
        let (lookup, lookup_processor) = time_lookups(&mut runners);

        // These start only now, since a second copy of a binary would take a share of the first one's code.
        for build in &all[..builds] {
            let masking = build.with_limit("enable_pii_masking = true");
            runners.push(Runner::start(masking, database, data::masked_row));
        }
        let mut thousand = time_thousand_rows(&mut runners);
        let thousand_masked = thousand.split_off(all.len());
        // Sampling would disturb such short calls, and the helpers that served them are still there.
        let peak_mib = runners[..all.len()]
            .iter()
            .map(|runner| mebibytes(runner.client.footprint().peak_kib))
            .collect();
        Self {
            start,
            lookup,
            lookup_processor,
            thousand,
            thousand_masked,
            idle_mib,
            idle_wakeups: idle.iter().map(|it| it.wakeups as f64).collect(),
            idle_written_bytes: idle.iter().map(|it| it.written_bytes as f64).collect(),
            peak_mib,
        }
    }

    fn print(&self) {
        let row = |label, figures: &[f64], cell: fn(f64) -> String| {
            print_figures(label, figures, self.start.len(), cell)
        };
        let millis = |seconds| format!("{:.2}", seconds * 1e3);
        let micros = |seconds| format!("{:.0}", seconds * 1e6);
        let tenths = |figure| format!("{figure:.1}");
        row("start to first answer, ms", &self.start, millis);
        row("one-row lookup after a pause, µs", &self.lookup, micros);
        row("its processor time, µs", &self.lookup_processor, micros);
        row("1,000 rows, ms", &self.thousand, millis);
        row("1,000 rows with masking, ms", &self.thousand_masked, millis);
        row("idle after a query, MiB", &self.idle_mib, tenths);
        row("peak over these queries, MiB", &self.peak_mib, tenths);
    }

    fn print_budgets(&self, builds: usize, database: &Database) {
        let (start_budget, lookup_budget) = match database {
            Database::Sqlite(_) => (10.0, 2.0),
            Database::Postgres(_) => (3.0, 1.5),
        };
        let faster_peer = |times: &[f64]| {
            (builds..times.len())
                .min_by(|&a, &b| times[a].total_cmp(&times[b]))
                .unwrap()
        };
        let times_less = |label, budget, peer: f64, ours: &[f64]| {
            let ratios = ours[..builds].iter().map(|time| peer / time);
            print_budget(label, Budget::AtLeast(budget), ratios);
        };
        let peer = self.start[faster_peer(&self.start)];
        times_less(
            "start, times as fast as the faster peer",
            start_budget,
            peer,
            &self.start,
        );
        let peer = self.lookup[faster_peer(&self.lookup)];
        times_less("lookup, times as fast", lookup_budget, peer, &self.lookup);
        let peer = self.lookup_processor[faster_peer(&self.lookup)];
        times_less(
            "lookup, that peer's processor time over ours",
            3.0,
            peer,
            &self.lookup_processor,
        );
        let peer = self.thousand[faster_peer(&self.thousand)];
        times_less("1,000 rows, times as fast", 3.0, peer, &self.thousand);
        times_less(
            "1,000 rows with masking, times as fast",
            3.0,
            peer,
            &self.thousand_masked,
        );

        let at_most = |label, budget, figures: &[f64]| {
            print_budget(label, Budget::AtMost(budget), figures[..builds].to_vec());
        };
        at_most("idle, MiB", 5.0, &self.idle_mib);
        at_most("idle, wake-ups", 0.0, &self.idle_wakeups);
        at_most("idle, bytes written", 0.0, &self.idle_written_bytes);
    }
}

/// Median seconds from starting the process to its first row, for each server.
fn time_starts(all: &[Contender], database: &Database) -> Vec<f64> {
    let times = take_turns(all.len(), STARTS, |at, _| {
        let mut client = all[at].start(database);
        let reply = all[at].query(&mut client, &data::select(1, 1));
        let seconds = client.started.elapsed().as_secs_f64();
        assert_eq!(all[at].rows(&reply), [data::row(1)]);
        seconds
    });
    times.into_iter().map(median).collect()
}

/// What each server does while nothing is asked of it.
fn watch_idle(runners: &[Runner]) -> Vec<Activity> {
    let watches: Vec<_> = runners
        .iter()
        .map(|runner| Activity::watch(runner.client.pid()))
        .collect();
    thread::sleep(IDLE_WATCH);
    watches.into_iter().map(|watch| watch.finish()).collect()
}

/// For each server, a lookup's median seconds and its mean seconds on a processor.
/// The second figure includes the pause, so that waiting by spinning is counted.
fn time_lookups(runners: &mut [Runner]) -> (Vec<f64>, Vec<f64>) {
    let turns = take_turns(runners.len(), TURNS, |at, turn| {
        let runner = &mut runners[at];
        let watch = Activity::watch(runner.client.pid());
        let times = runner.run(&first_ids(turn, LOOKUPS_A_TURN), 1, PAUSE);
        (times, watch.finish().processor_time)
    });
    let summarize = |turns: Vec<(Vec<f64>, Duration)>| {
        let (times, processor_times): (Vec<_>, Vec<_>) = turns.into_iter().unzip();
        let processor_time: Duration = processor_times.into_iter().sum();
        let lookups = (TURNS * LOOKUPS_A_TURN) as f64;
        (
            median(times.concat()),
            processor_time.as_secs_f64() / lookups,
        )
    };
    turns.into_iter().map(summarize).unzip()
}

/// Median seconds of a query for 1,000 rows, for each server. The queries follow each other at once.
fn time_thousand_rows(runners: &mut [Runner]) -> Vec<f64> {
    let turns = take_turns(runners.len(), TURNS, |at, turn| {
        runners[at].run(&first_ids(turn, BIG_QUERIES_A_TURN), 1000, Duration::ZERO)
    });
    turns.iter().map(|times| median(times.concat())).collect()
}

/// The id at which each query of a turn starts. No id repeats, so no cache helps.
fn first_ids(turn: u64, calls: u64) -> Vec<u64> {
    (turn * calls..(turn + 1) * calls)
        .map(|call| call * 7919 % (data::ROWS - 1000))
        .collect()
}

impl Runner {
    fn start(contender: Contender, database: &Database, expected_row: fn(u64) -> Value) -> Self {
        let mut runner = Self {
            table: (0..data::ROWS).map(expected_row).collect(),
            client: contender.start(database),
            contender,
        };
        runner.run(&[1], 1, Duration::ZERO);
        runner
    }

    /// Asks for `count` rows from each id on, pausing before each query. It checks the answers afterwards.
    fn run(&mut self, firsts: &[u64], count: u64, pause: Duration) -> Vec<f64> {
        let ask = |&first| {
            thread::sleep(pause);
            self.contender
                .query(&mut self.client, &data::select(first, count))
        };
        let replies: Vec<Reply> = firsts.iter().map(ask).collect();
        // The last call's aftermath belongs to this turn, and not to the next server's.
        thread::sleep(pause);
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
