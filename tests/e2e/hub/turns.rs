//! One greedy client costs only itself: at a box's own port, and through a hub, where all share the box's one link.

use serde_json::{Value, json};

use super::fake::Fake;
use super::prepare;
use crate::support::http::{Client, Connection, Request, Server, Token};
use crate::support::hub::{DEMO, Hub, NEEDS};
use crate::support::postgres::{self, Database};
use crate::support::{Daemon, MODERN, Suite, assert_contains, tests, wait_until};

const LARGE_QUERY: &str = "SELECT pg_sleep(500), 'x' IN (:ids)";

/// How the clients reach the box.
#[derive(Clone, Copy, Debug)]
enum Route {
    Direct,
    ThroughHub,
}

pub fn register(suite: &mut Suite) {
    let needs = [NEEDS, postgres::NEEDS].concat();
    for route in [Route::Direct, Route::ThroughHub] {
        let name = |test| format!("hub::turns::{test}::{route:?}");
        suite.case(&needs, &name("many_bound_values"), move || {
            many_bound_values(route)
        });
        suite.case(&needs, &name("turns_at_a_source"), move || {
            takes_turns(route, "", 1, "slow")
        });
        suite.case(&needs, &name("turns_among_all_calls"), move || {
            takes_turns(route, "max_concurrent_calls = 1", 12, "db")
        });
    }
    suite.add(
        &needs,
        tests![one_large_call_leaves_room_under_the_same_token],
    );
    suite.add(NEEDS, tests![long_requests_leave_the_link_to_others]);
}

/// A box with the sources `db` and `slow`, and two clients of it.
struct Site {
    greedy: Client,
    other: Client,
    /// What a source's name starts with on this route.
    prefix: &'static str,
    _processes: Vec<Daemon>,
}

impl Site {
    fn start(route: Route, db: &Database, security: &str, connections: usize) -> Self {
        let config = format!(
            "[security]\nquery_timeout = '10m'\n{security}\n{DEMO}\
             [[sources]]\nname = 'slow'\ndsn = '{}'\nmax_connections = {connections}\n",
            db.dsn()
        );
        let tokens = [Token::new(), Token::new()];
        let clients = tokens[0].client("greedy", &["*"]) + &tokens[1].client("other", &["*"]);
        let (server, agent) = match route {
            Route::Direct => (Server::with_config(&(config + &clients)), None),
            Route::ThroughHub => {
                let hub = Hub::start(
                    &["box"],
                    &format!("[security]\nquery_timeout = '10m'{clients}"),
                );
                let agent = hub.agent("box", &config);
                (hub.server, Some(agent))
            }
        };
        let [greedy, other] = tokens.map(|token| server.mcp(Some(&token), MODERN));
        let prefix = if agent.is_some() { "box/" } else { "" };
        Self {
            greedy,
            other,
            prefix,
            _processes: agent.into_iter().chain([server.daemon]).collect(),
        }
    }

    fn greedy_call(&mut self, sql: &str, params: Value) -> Connection {
        let arguments =
            json!({"source_name": format!("{}slow", self.prefix), "query": sql, "params": params});
        self.greedy
            .prepare_call("query_database", arguments)
            .begin(self.greedy.port)
    }

    fn other_call(&mut self, source: &str) -> Request {
        prepare(
            &mut self.other,
            &format!("{}{source}", self.prefix),
            "SELECT 1",
        )
    }
}

/// Once they are bound, one request is larger than the box's whole queue.
fn large_params() -> Value {
    json!({"ids": (0..25_000).map(|number| format!("{number:036}")).collect::<Vec<_>>()})
}

fn one_large_call_leaves_room_under_the_same_token() {
    let db = postgres::database("");
    let server = Server::anonymous(&format!("[[sources]]\nname = 'db'\ndsn = '{}'", db.dsn()));
    let mut client = server.mcp(None, MODERN);
    let large = client.prepare_call(
        "query_database",
        json!({"query": LARGE_QUERY, "params": large_params()}),
    );
    let _running = large.begin(server.port);
    wait_until("the large call runs", || db.running("pg_sleep") == 1);
    assert_eq!(client.rows("SELECT 1"), "[[1]]");
}

fn many_bound_values(route: Route) {
    let db = postgres::database("");
    let mut site = Site::start(route, &db, "", 1);
    let _running = site.greedy_call(LARGE_QUERY, large_params());
    wait_until("the large call runs", || db.running("pg_sleep") == 1);
    assert_eq!(
        site.other_call("db").send(site.other.port).answer().rows(),
        "[[1]]"
    );
    assert_contains(
        &site.greedy_call("SELECT 2", json!({})).response().body,
        "too many calls",
    );
}

/// Each slow call runs until the test ends it, so the order of service does not depend on time.
fn takes_turns(route: Route, security: &str, connections: usize, source: &str) {
    let db = postgres::database("");
    let mut site = Site::start(route, &db, security, connections);
    let port = site.other.port;
    let first = site.greedy_call("SELECT pg_sleep(500)", json!({}));
    wait_until("the first call runs", || db.running("pg_sleep") == 1);
    let queued: Vec<_> = (0..11)
        .map(|_| site.greedy_call("SELECT pg_sleep(501)", json!({})))
        .collect();
    // The box refuses this itself, so what was sent before it has arrived.
    let settle = |site: &mut Site| {
        site.greedy_call("DROP TABLE t", json!({}))
            .response()
            .answer()
            .error()
    };
    settle(&mut site);
    let mut waiting = site.other_call(source).begin(port);
    settle(&mut site);
    assert!(!waiting.is_readable());
    drop(first);
    assert_eq!(waiting.response().answer().rows(), "[[1]]");
    assert!(!queued.iter().any(Connection::is_readable));
}

/// The agent reads nothing, as on a slow link, so the greedy client's messages pile up in the hub.
fn long_requests_leave_the_link_to_others() {
    let token = Token::new();
    let hub = Hub::start(
        &["box"],
        &format!(
            "[security]\nquery_timeout = '10m'{}",
            token.client("greedy", &["*"])
        ),
    );
    let mut agent = Fake::online(&hub, "box");
    let long = prepare(
        &mut hub.server.mcp(Some(&token), MODERN),
        "box/db",
        &"x".repeat(900_000),
    );
    wait_until("the agent is busy for the greedy client", || {
        let mut abandoned = long.begin(hub.port);
        abandoned
            .stream()
            .shutdown(std::net::Shutdown::Write)
            .unwrap();
        abandoned.rest().contains("is busy")
    });
    let mut waiting = prepare(&mut hub.mcp("/mcp", MODERN), "box/db", "SELECT 1").begin(hub.port);
    let call = std::iter::repeat_with(|| agent.call())
        .find(|call| call["client"]["name"] == "admin")
        .unwrap();
    agent.answer(&call, "served");
    assert_eq!(waiting.response().answer().ok(), "served");
}
