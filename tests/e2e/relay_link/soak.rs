//! Cuts the link again and again, over TLS and through a proxy. `ROWGATE_LINK_CUTS` says how often.

use std::env;

use super::{LONG_QUERY, assert_serves, run_sql, secure_relay};
use crate::relay_protocol::ENDLESS;
use crate::support::proxy::Proxy;
use crate::support::relay::{NEEDS, Relay};
use crate::support::{Suite, Usage, tests, wait_until};

/// What the allocator may keep of a few long replies.
const SLACK_KIB: u64 = 1536;

pub fn register(suite: &mut Suite) {
    suite.add(NEEDS, tests![comes_back_after_every_cut_and_leaks_nothing]);
}

fn comes_back_after_every_cut_and_leaks_nothing() {
    let asked: Option<usize> = env::var("ROWGATE_LINK_CUTS")
        .ok()
        .map(|cuts| cuts.parse().unwrap());
    let (mut relay, config, _pki) = secure_relay("127.0.0.1", &["127.0.0.1"]);
    let proxy = Proxy::start();
    let config = format!("{config}proxy = '{}'\nsilence_timeout = '4s'", proxy.url());
    let agent = relay.agent().config(&config).daemon();
    let measure = |when: &str| {
        let usage = Usage::of(agent.pid());
        if asked.is_some() {
            println!(
                "{when}: VmRSS {} KiB, {} threads, {} descriptors",
                usage.resident_kib, usage.threads, usage.descriptors
            );
        }
        usage
    };
    relay.accept();
    assert_serves(&mut relay);
    let idle = measure("idle with the link up, after one query");

    let cuts = asked.unwrap_or(30);
    let mut warm = 0;
    for tenth in 1..=10 {
        for round in (tenth - 1) * cuts / 10..tenth * cuts / 10 {
            cut(&mut relay, round);
            relay.accept();
            assert_serves(&mut relay);
        }
        let usage = measure(&format!("after {} cuts", tenth * cuts / 10));
        if tenth <= 3 {
            warm = usage.resident_kib.max(warm);
        }
    }
    assert_eq!(proxy.tunnels(), cuts + 1);
    // The pool may have opened its second connection.
    wait_until("threads and descriptors are as at the start", || {
        let now = Usage::of(agent.pid());
        now.threads <= idle.threads + 1 && now.descriptors <= idle.descriptors + 1
    });
    let end = measure("at the end");
    assert!(
        end.resident_kib <= warm + SLACK_KIB,
        "from {warm} KiB to {end:?}"
    );
}

fn cut(relay: &mut Relay, round: usize) {
    // Black holes are the rarest, because each takes a whole silence_timeout.
    match (round % 50, round % 4) {
        (3, _) => relay.stop_reading(),
        (28, _) => {
            relay.stop_reading();
            relay.send(run_sql("lost", LONG_QUERY));
        }
        (_, 0) => {
            relay.cut_after(1000 + round * 7919 % 250_000);
            relay.send(run_sql("halved", LONG_QUERY));
        }
        (_, 1) => {
            relay.send(run_sql("abandoned", ENDLESS));
            relay.ping();
            relay.cut_after(0);
        }
        (_, 2) => relay.close(1001, "restarting"),
        _ => relay.cut_after(0),
    }
}
