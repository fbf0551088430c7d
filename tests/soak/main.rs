//! `make soak`: mixed calls over stdio, HTTP and the relay link, while everything around rowgate fails in turn.
//!
//! The argument is the number of calls. `ROWGATE_TEST_BIN` names the binary, which needs the `hub` feature.

#[path = "../e2e/support/mod.rs"]
pub mod support;

mod calls;
mod clients;
mod plant;
mod valve;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use calls::Tally;
use plant::{Plant, Process};
use support::{Usage, wait_until};

/// What the allocator may keep beyond what it kept after the warm-up.
const SLACK_KIB: u64 = 2048;
/// Longer than `idle_timeout`, `query_timeout` and the wait for a client that does not read.
const QUIET: Duration = Duration::from_secs(20);

fn main() {
    let calls: u64 = env::args()
        .nth(1)
        .and_then(|calls| calls.parse().ok())
        .expect("run `make soak`");
    let mut plant = Plant::start();
    let started = Instant::now();
    run(&mut plant, calls / 10);
    let before = at_rest(&mut plant);
    let tallies = run(&mut plant, calls);
    let after = at_rest(&mut plant);

    println!(
        "{} s with the warm-up; failures: {:?}",
        started.elapsed().as_secs(),
        plant.faults.done
    );
    for (transport, tally) in ["stdio", "HTTP", "relay"].iter().zip(&tallies) {
        println!("{transport}: {tally:?}");
        assert!(
            tally.right.load(Relaxed) > tally.outages.load(Relaxed),
            "{transport} was down most of the time"
        );
    }
    assert!(
        plant.faults.done.values().all(|times| *times > 0),
        "too few calls to meet every failure"
    );
    assert!(
        plant.audit_lost() > 0.0,
        "the audit log's disk never filled"
    );
    for ((Process { name, pid }, before), after) in plant.processes().iter().zip(before).zip(after)
    {
        println!("{name}: from {before:?} to {after:?}");
        wait_until("threads and descriptors are as at the start", || {
            let now = Usage::of(*pid);
            now.threads <= before.threads && now.descriptors <= before.descriptors
        });
        assert!(
            after.resident_kib <= before.resident_kib + SLACK_KIB,
            "{name} has grown"
        );
    }
}

/// A third of `calls` over each transport, with faults until the last is answered.
fn run(plant: &mut Plant, calls: u64) -> [Tally; 3] {
    let tallies = [(); 3].map(|()| Tally::new(calls.div_ceil(3)));
    let Plant {
        stdio,
        http,
        hub,
        faults,
        ..
    } = plant;
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| faults.repeat_until(&is_over));
        let mut clients = vec![scope.spawn(|| clients::over_stdio(stdio, &tallies[0]))];
        for (door, tally) in [(&*http, &tallies[1]), (&*hub, &tallies[2])] {
            clients.extend((0..4).map(|_| scope.spawn(move || clients::over_http(door, tally))));
        }
        let failed = clients
            .into_iter()
            .filter_map(|client| client.join().err())
            .count();
        is_over.store(true, Relaxed);
        assert_eq!(failed, 0, "clients failed");
    });
    tallies
}

/// With every fault over, each source must answer on each transport. Then the connections are left to close.
fn at_rest(plant: &mut Plant) -> [Usage; 4] {
    clients::assert_all_serve(&mut plant.stdio, [&plant.http, &plant.hub]);
    thread::sleep(QUIET);
    plant.processes().map(|process| Usage::of(process.pid))
}
