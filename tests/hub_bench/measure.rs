//! What is measured, in order. Every answer is checked.

use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::fleet::{FLOOD, LARGE, STALL, USUAL, rows_of};
use crate::site::{self, Site};
use crate::support::http::Request;
use crate::support::wait_until;
use crate::wire::{Connection, Reply};

/// One heartbeat of each agent.
const HOLD: Duration = Duration::from_secs(30);
/// Well within the 15 s after which the hub closes a stalled client's connections.
const CALLING: Duration = Duration::from_secs(5);
/// Longer than five waits of an agent.
const LONGEST_RETURN: Duration = Duration::from_secs(200);
const RUNS: usize = 5;
/// All that one client may have waiting for one agent.
const CALLS_EACH: usize = 64;

/// One row of the printed table.
pub struct Figure {
    pub label: String,
    pub value: f64,
    pub decimals: usize,
    pub budget: Option<f64>,
}

/// Milliseconds of a call to the real agent through the hub, and of the same call to a rowgate directly.
struct Latency {
    through_hub: Vec<f64>,
    direct: Vec<f64>,
}

pub fn all(mut site: Site) -> Vec<Figure> {
    let mut figures = Vec::new();
    let mut note = |label: &str, value, decimals, budget| {
        eprintln!("{label}: {value:.decimals$}");
        figures.push(Figure {
            label: label.into(),
            value,
            decimals,
            budget,
        });
    };
    thread::sleep(HOLD);
    note(
        "memory with all online, MiB",
        site.mebibytes("VmRSS"),
        0,
        None,
    );

    let calm = Latency::measure(&site);
    note(
        "a call without the hub, median, ms",
        percentile(&calm.direct, 50),
        2,
        None,
    );
    note(
        "added by the hub to the median, ms",
        calm.added(50),
        2,
        Some(1.0),
    );
    note("added to the 99th percentile, ms", calm.added(99), 2, None);
    note(
        &format!("`query_fleet` over {} agents, s", site.near().len()),
        ask_near(&site),
        2,
        Some(2.0),
    );
    note("`query_fleet` over all, s", ask_all(&site), 2, None);
    note("`/status.json`, ms", time_status(&site), 1, None);
    note("`tools/list`, ms", time_tools(&site), 1, None);

    let mut waiting = make_trouble(&site);
    let troubled = Latency::measure(&site);
    note(
        "in trouble: added to the median, ms",
        troubled.added(50),
        2,
        Some(1.0),
    );
    note(
        "in trouble: added to the 99th percentile, ms",
        troubled.added(99),
        2,
        None,
    );
    note(
        "in trouble: the smaller `query_fleet`, s",
        ask_near(&site),
        2,
        Some(2.0),
    );
    assert!(
        waiting
            .probes
            .iter_mut()
            .all(|it| it.is_silent_for(Duration::from_millis(1))),
        "the trouble ended"
    );
    assert_eq!(site.fleet.links(), site.ids.len() + 2, "a link was lost");

    let peak = site.mebibytes("VmHWM");
    let failures = site.fleet.failures();
    note(
        "all back after a restart, s",
        restart(&mut site),
        1,
        Some(60.0),
    );
    note(
        "dials that failed on the way",
        (site.fleet.failures() - failures) as f64,
        0,
        None,
    );
    ask_all(&site);
    note(
        "peak memory, MiB",
        peak.max(site.mebibytes("VmHWM")),
        0,
        Some(256.0),
    );
    let load = fs::read_to_string("/proc/loadavg").unwrap();
    note(
        "the machine's load average",
        load.split(' ').next().unwrap().parse().unwrap(),
        1,
        None,
    );
    figures
}

impl Latency {
    /// The two take turns call by call, so that a busy spell of the machine hits both.
    fn measure(site: &Site) -> Self {
        let mut routes = [
            (site.hub.open(), "real/db", Vec::new()),
            (site.direct.open(), "db", Vec::new()),
        ];
        let end = Instant::now() + CALLING;
        for number in (0..).take_while(|_| Instant::now() < end) {
            for (connection, source, millis) in &mut routes {
                let reply = connection.send(&query("admin", source, &format!("SELECT {number}")));
                assert_eq!(reply.answer().rows(), format!("[[{number}]]"));
                millis.push(reply.millis);
            }
        }
        let [through_hub, direct] = routes.map(|(.., millis)| millis);
        Self {
            through_hub,
            direct,
        }
    }

    fn added(&self, percent: usize) -> f64 {
        percentile(&self.through_hub, percent) - percentile(&self.direct, percent)
    }
}

/// Median seconds.
fn ask_near(site: &Site) -> f64 {
    let rows = |id: &String| rows_of(id).map(|[line, minutes]| json!([id, line, minutes]));
    let expected: Value = site.near().iter().flat_map(rows).collect();
    let is_right = |answer: &Value| answer["rows"] == expected && answer["truncated"] == false;
    median_millis(site, &query_fleet("near-*"), |reply| {
        is_right(&reply.answer().json())
    }) / 1e3
}

/// Seconds. The default caps cut the rows of a large fleet, and each that is left must be its agent's.
fn ask_all(site: &Site) -> f64 {
    let reply = site
        .hub
        .open()
        .send(&query_fleet(if site.ids == site.near() {
            "near-*"
        } else {
            "near-*,plant-*"
        }));
    let answer = reply.answer().json();
    assert_eq!(
        answer["agents_answered"],
        site.ids.len(),
        "{}",
        answer["note"]
    );
    let rows: Vec<(String, usize, usize)> = serde_json::from_value(answer["rows"].clone()).unwrap();
    assert!(
        !rows.is_empty()
            && rows
                .iter()
                .all(|(id, line, minutes)| rows_of(id).contains(&[*line, *minutes]))
    );
    reply.millis / 1e3
}

fn time_status(site: &Site) -> f64 {
    let request = Request::get("/status.json").token(Some(&site::token("admin")));
    median_millis(site, &request, |reply| {
        reply.json()["online"] == site.ids.len() + 3
    })
}

fn time_tools(site: &Site) -> f64 {
    let request = site::request("admin", "tools/list", json!({}));
    median_millis(site, &request, |reply| {
        reply.json()["result"].to_string().contains("query_fleet")
    })
}

/// It lasts while these connections are open.
struct Trouble {
    /// Calls that the hub cannot answer until then.
    probes: Vec<Connection>,
    _unread: Vec<Connection>,
}

/// One agent hangs with a client's full share of calls, one floods, and another client stops reading its answers.
fn make_trouble(site: &Site) -> Trouble {
    let begin = |request: Request, times| {
        let mut connection = site.hub.open();
        connection.write(&request.bytes().repeat(times));
        connection
    };
    let mut probes: Vec<_> = (0..CALLS_EACH)
        .map(|_| begin(query("eager", "slow/db", STALL), 1))
        .collect();
    probes.push(begin(query("eager", "loud/db", FLOOD), 1));
    let source = |id| format!("{id}/db");
    let _unread = site
        .ids
        .iter()
        .take(4)
        .map(|id| begin(query("stalled", &source(id), LARGE), 32))
        .collect();
    wait_until("the hub holds back the stalled client's calls", || {
        let mut probe = begin(query("stalled", "real/db", "SELECT 1"), 1);
        let is_held = probe.is_silent_for(Duration::from_secs(2));
        probes.extend(is_held.then_some(probe));
        is_held
    });
    let refusal = site
        .hub
        .open()
        .send(&query("eager", "slow/db", STALL))
        .answer()
        .error();
    assert!(refusal.contains("is busy"), "{refusal}");
    Trouble { probes, _unread }
}

/// Seconds from SIGTERM until the new hub has the last agent online.
fn restart(site: &mut Site) -> f64 {
    let expected = site.fleet.links() + site.ids.len();
    let start = Instant::now();
    site.restart_hub();
    while site.fleet.links() < expected {
        assert!(
            start.elapsed() < LONGEST_RETURN,
            "{} agents are not back",
            expected - site.fleet.links()
        );
        thread::sleep(Duration::from_millis(20));
    }
    start.elapsed().as_secs_f64()
}

fn median_millis(site: &Site, request: &Request, is_right: impl Fn(&Reply) -> bool) -> f64 {
    let mut connection = site.hub.open();
    let millis = [(); RUNS].map(|()| {
        let reply = connection.send(request);
        assert!(
            is_right(&reply),
            "a wrong answer: {:.1000}",
            reply.json().to_string()
        );
        reply.millis
    });
    percentile(&millis, 50)
}

fn query(client: &str, source: &str, sql: &str) -> Request {
    let arguments = json!({"source_name": source, "query": sql});
    site::request(
        client,
        "tools/call",
        json!({"name": "query_database", "arguments": arguments}),
    )
}

fn query_fleet(agents: &str) -> Request {
    let arguments = json!({"source_name": "db", "query": USUAL, "agents": agents});
    site::request(
        "admin",
        "tools/call",
        json!({"name": "query_fleet", "arguments": arguments}),
    )
}

fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() * percent / 100]
}
