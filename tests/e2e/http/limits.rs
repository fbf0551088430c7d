//! Sizes, numbers and waits are bounded, and a client that passes a bound pays for it alone.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{DEMO, PING};
use crate::support::http::{
    ANONYMOUS, Client, Connection, NEEDS, Request, Response, Server, Token,
};
use crate::support::{
    LEGACY, MODERN, Need, Suite, assert_contains, postgres, process_status, program,
    rowgate_behind, tests, wait_until,
};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[NEEDS, postgres::NEEDS].concat(),
        tests![
            slow_peers_are_cut_off_and_slow_calls_are_not,
            unread_answers_leave_the_source_to_others
        ],
    );
    suite.add(
        NEEDS,
        tests![
            bodies_and_headers_are_bounded,
            idle_connections_make_way,
            unfinished_bodies_cost_only_their_client,
            an_idle_connection_keeps_no_answer_in_memory,
        ],
    );
    suite.add(
        &[NEEDS, &[Need::Feature("postgres")]].concat(),
        tests![
            a_full_queue_gives_503_at_once,
            a_client_past_its_share_gets_429_at_once,
            bound_values_count_in_their_clients_share
        ],
    );
    let prlimit = Need::Program("prlimit", "apt install util-linux");
    suite.add(
        &[NEEDS, &[prlimit]].concat(),
        tests![with_no_descriptor_left_the_answer_is_503],
    );
    suite.add(
        &[NEEDS, &[Need::Feature("mysql")]].concat(),
        tests![a_batch_binds_its_values_a_few_at_a_time],
    );
}

/// Gives the server, a token for the client that misbehaves, and one for a bystander.
fn two_clients(sources: &str) -> (Server, Token, Token) {
    let hog = Token::new();
    let other = Token::new();
    let config = format!(
        "{sources}{}{}",
        hog.client("hog", &["*"]),
        other.client("other", &["demo"])
    );
    (Server::with_config(&config), hog, other)
}

fn padded(message: &str, bytes: usize) -> String {
    message.to_owned() + &" ".repeat(bytes - message.len())
}

fn bodies_and_headers_are_bounded() {
    let server = Server::anonymous(&format!("[security]\nmax_request_bytes = 100000\n{DEMO}"));
    let of_size = |bytes| Request::post("/mcp", padded(PING, bytes));
    of_size(100_000).send(server.port).expect(200);
    for request in [
        of_size(100_001),
        of_size(3_000_000),
        of_size(50).header("Content-Length", 1u64 << 40),
    ] {
        assert_contains(
            &request.send(server.port).expect(413).body,
            "max_request_bytes",
        );
    }
    let chunked = Request::post("/mcp", "")
        .without("Content-Length")
        .header("Transfer-Encoding", "chunked");
    let mut endless = chunked.begin(server.port);
    endless.write(format!("1000\r\n{}\r\n", padded("", 0x1000)).repeat(30));
    endless.response().expect(413);

    of_size(50)
        .header("Cookie", "c".repeat(15_000))
        .send(server.port)
        .expect(200);
    of_size(50)
        .header("Cookie", "c".repeat(17_000))
        .send(server.port)
        .expect(431);
    (0..100)
        .fold(of_size(50), |request, n| {
            request.header(&format!("X-{n}"), n)
        })
        .send(server.port)
        .expect(431);
    Request::get("/not a path").send(server.port).expect(400);
    assert_eq!(server.mcp(None, MODERN).rows("SELECT 1"), "[[1]]");
}

fn idle_connections_make_way() {
    let (server, hog, other) = two_clients(DEMO);
    let ping = |token| Request::post("/mcp", PING).token(Some(token));
    let get_in = |token| {
        let mut served = None;
        wait_until("a client gets in", || {
            let mut connection = ping(token).begin(server.port);
            served = (connection.response().status == 200).then_some(connection);
            served.is_some()
        });
        served.unwrap()
    };
    let closed =
        |connections: &[Connection]| connections.iter().filter(|it| it.is_readable()).count();

    let mut silent: Vec<_> = (0..300).map(|_| Connection::open(server.port)).collect();
    wait_until("only 256 without a token are left", || {
        closed(&silent) >= 44
    });
    get_in(&other);
    assert!(closed(&silent) <= 46, "it got in only when they timed out");
    let mut turned_away = silent
        .iter_mut()
        .filter(|it| it.is_readable())
        .flat_map(|it| it.try_response());
    assert_eq!(
        turned_away
            .next()
            .unwrap()
            .expect(503)
            .header("Retry-After"),
        Some("1")
    );
    drop(silent);

    let idle: Vec<_> = (0..520).map(|_| get_in(&hog)).collect();
    let _served = get_in(&other);
    wait_until("only 512 are left", || closed(&idle) >= 9);
    assert!(closed(&idle) < 100, "it got in only when they timed out");
}

fn with_no_descriptor_left_the_answer_is_503() {
    let limit = [
        program("prlimit").unwrap().display().to_string(),
        "--nofile=48".into(),
    ];
    let server = Server::start(
        rowgate_behind(&limit, &["serve", "-t", "http"]).config(&format!("{ANONYMOUS}{DEMO}")),
    );
    let query = server.mcp(None, MODERN).prepare_query("SELECT 1");
    let ping = Request::post("/mcp", PING);
    let mut open = Vec::new();
    let refusal = loop {
        let mut connection = Connection::open(server.port);
        match connection.send(&ping) {
            response if response.status == 200 => open.push(connection),
            refusal => break refusal,
        }
        assert!(open.len() < 48);
    };
    assert_eq!(refusal.expect(503).header("Retry-After"), Some("1"));
    let _silent: Vec<_> = (0..20).map(|_| Connection::open(server.port)).collect();
    query.send(server.port).expect(503);
    assert!(
        !open.iter().any(Connection::is_readable),
        "it was answered only when others timed out"
    );
    // A call that needs a descriptor of its own fails, and does not wait for one.
    assert_contains(&open[0].send(&query).answer().error(), "open files");
    drop(open);
    wait_until("it serves again", || ping.send(server.port).status == 200);
    wait_until("it queries again", || {
        !query.send(server.port).answer().is_error
    });
}

fn unfinished_bodies_cost_only_their_client() {
    let (server, hog, other) = two_clients(DEMO);
    let unfinished =
        Request::post("/mcp", padded("", (1 << 20) - 1)).header("Content-Length", 1 << 20);
    let mut stalled: Vec<_> = (0..4)
        .map(|_| unfinished.clone().token(Some(&hog)).begin(server.port))
        .collect();
    wait_until("all but one are refused", || {
        stalled.iter().filter(|it| it.is_readable()).count() >= 3
    });
    assert_eq!(server.mcp(Some(&other), MODERN).rows("SELECT 1"), "[[1]]");
    let statuses = stalled
        .iter_mut()
        .filter(|it| it.is_readable())
        .flat_map(|it| it.try_response());
    assert_eq!(
        statuses
            .take(3)
            .map(|response| response.status)
            .collect::<Vec<_>>(),
        [429; 3]
    );
}

fn an_idle_connection_keeps_no_answer_in_memory() {
    let server = Server::anonymous(&format!(
        "[security]\nmax_result_bytes = 1000000\nmax_cell_bytes = 500000\n{DEMO}"
    ));
    let request = server
        .mcp(None, MODERN)
        .prepare_query("SELECT hex(zeroblob(200000))");
    let answered = || {
        let mut connection = Connection::open(server.port);
        assert!(connection.send(&request).body.len() > 400_000);
        connection
    };
    let _first = [answered(), answered()];
    let before = process_status(server.daemon.pid(), "VmRSS");
    let _idle: Vec<_> = (0..40).map(|_| answered()).collect();
    let grown_kib = process_status(server.daemon.pid(), "VmRSS").saturating_sub(before);
    assert!(grown_kib < 40 * 400 / 2, "{grown_kib} KiB");
}

/// A source whose server never answers, so that calls wait at no cost.
fn mute_source() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let dsn = format!("postgresql://reader@{}/db", listener.local_addr().unwrap());
    (
        listener,
        format!(
            "{DEMO}[[sources]]\nname = 'mute'\ndsn = '{dsn}'\nquery_timeout = '10m'\nmax_connections = 1\n"
        ),
    )
}

fn mute_call(id: usize) -> String {
    let params = json!({"name": "query_database", "arguments": {"source_name": "mute", "query": "SELECT 1"}});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string()
}

/// Adds waiting calls, with the ids 0, 1 and so on, until a slightly longer ping is refused.
fn fill_queue(client: &Client) -> (Vec<Connection>, Response) {
    let mut calls = Vec::new();
    for id in 0..300 {
        calls.push(
            client
                .carrying(padded(&mute_call(id), 8000))
                .begin(client.port),
        );
        let probe = client.carrying(padded(PING, 8100)).send(client.port);
        if probe.status != 200 {
            assert_eq!(probe.header("Retry-After"), Some("1"));
            assert!(!calls[0].is_readable());
            return (calls, probe);
        }
    }
    panic!("the queue has no bound");
}

fn a_full_queue_gives_503_at_once() {
    let (_database, sources) = mute_source();
    let server = Server::anonymous(&sources);
    let client = server.mcp(None, LEGACY);
    let (mut calls, refusal) = fill_queue(&client);
    assert_contains(&refusal.expect(503).body, "too many calls are waiting");
    assert!(calls.len() > 150, "{}", calls.len());
    Request::get("/healthz").send(server.port).expect(200);
    assert!(server.metric(None, "rowgate_overloads_total") >= 1.0);
    for id in [5, 6] {
        client.cancel(id);
        calls[id as usize].response().expect(202);
    }
    client.carrying(PING).send(server.port).expect(200);
}

fn a_client_past_its_share_gets_429_at_once() {
    let (_database, sources) = mute_source();
    let (server, hog, other) = two_clients(&sources);
    let hog = server.mcp(Some(&hog), "2025-03-26");
    let mut other = server.mcp(Some(&other), MODERN);
    let (calls, refusal) = fill_queue(&hog);
    assert_contains(&refusal.expect(429).body, "this client");
    assert_eq!(other.rows("SELECT 1"), "[[1]]");
    drop(calls);
    wait_until("its calls have gone", || {
        hog.carrying(padded(PING, 1 << 20)).send(server.port).status == 200
    });

    let batch = hog.carrying(format!(
        "[{}]",
        (0..64).map(mute_call).collect::<Vec<_>>().join(",")
    ));
    let mut batches = [batch.begin(server.port), batch.begin(server.port)];
    wait_until("one batch is refused", || {
        batches.iter().any(Connection::is_readable)
    });
    batches
        .iter_mut()
        .find(|it| it.is_readable())
        .unwrap()
        .response()
        .expect(429);
    assert_eq!(other.rows("SELECT 1"), "[[1]]");
}

fn bound_values_count_in_their_clients_share() {
    let (_database, sources) = mute_source();
    let (server, hog, other) = two_clients(&sources);
    let mut hog = server.mcp(Some(&hog), MODERN);
    let mut other = server.mcp(Some(&other), MODERN);
    let arguments = json!({"source_name": "mute", "query": "SELECT 1 IN (:ids)", "params": {"ids": vec![1; 32_000]}});
    let mut calls: Vec<_> = (0..3)
        .map(|_| {
            hog.prepare_call("query_database", arguments.clone())
                .begin(server.port)
        })
        .collect();
    wait_until("a call is refused", || {
        calls.iter().any(Connection::is_readable)
    });
    assert_eq!(other.rows("SELECT 1"), "[[1]]");
    calls
        .iter_mut()
        .find(|it| it.is_readable())
        .unwrap()
        .response()
        .expect(429);
}

/// MySQL needs a copy of a value for each use, so each of these small calls grows to 4 MB.
fn a_batch_binds_its_values_a_few_at_a_time() {
    let (_database, sources) = mute_source();
    let server = Server::anonymous(
        &sources
            .replace("postgresql:", "mysql:")
            .replace("10m", "50ms"),
    );
    let query = format!("SELECT {}", [":v"; 500].join(","));
    let arguments =
        json!({"source_name": "mute", "query": query, "params": {"v": "x".repeat(8000)}});
    let params = json!({"name": "query_database", "arguments": arguments});
    let call = |id| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
    let before = process_status(server.daemon.pid(), "VmHWM");
    let replies =
        Request::post("/mcp", json!((0..32).map(call).collect::<Vec<_>>())).send(server.port);
    assert_eq!(replies.expect(200).json().as_array().unwrap().len(), 32);
    let grown_kib = process_status(server.daemon.pid(), "VmHWM") - before;
    assert!(grown_kib < 32 * 4000 / 3, "{grown_kib} KiB");
}

fn unread_answers_leave_the_source_to_others() {
    let db = postgres::database("");
    let (server, hog, other) = two_clients(&format!(
        "[security]\nmax_result_bytes = 20000000\n[[sources]]\nname = 'demo'\ndsn = '{}'\nmax_connections = 1\n",
        db.dsn()
    ));
    let mut hog = server.mcp(Some(&hog), MODERN);
    let mut other = server.mcp(Some(&other), MODERN);
    // More than the kernel buffers.
    let long = "SELECT repeat('x', 16000) FROM pg_sleep(2), generate_series(1, 800)";
    let mut unread = hog.prepare_query(long).begin(server.port);
    wait_until("the long call runs", || db.running("pg_sleep") == 1);
    let mut behind = hog.prepare_query("SELECT 8").begin(server.port);
    wait_until("the long answer is on its way", || unread.is_readable());
    assert_eq!(other.rows("SELECT 1"), "[[1]]");
    // It would have been cut off by now, had the other client waited for it.
    unread.response().expect(200);
    assert_eq!(behind.response().answer().rows(), "[[8]]");
}

/// Every wait for a time limit is here, side by side.
fn slow_peers_are_cut_off_and_slow_calls_are_not() {
    let db = postgres::database("");
    let (server, hog, other) = two_clients(&format!(
        "[security]\nmax_result_bytes = 20000000\n{DEMO}[[sources]]\nname = 'db'\ndsn = '{}'\nquery_timeout = '5m'\n",
        db.dsn()
    ));
    let mut hog = server.mcp(Some(&hog), LEGACY);
    let mut other = server.mcp(Some(&other), LEGACY);
    let mut begin = |sql: &str| {
        hog.prepare_call("query_database", json!({"source_name": "db", "query": sql}))
            .begin(server.port)
    };
    let mut long_call = begin("SELECT 7 FROM pg_sleep(16)");
    wait_until("the long call runs", || db.running("pg_sleep") == 1);
    let start = Instant::now();

    let silent = Connection::open(server.port);
    let mut dripping = Connection::open(server.port);
    dripping.write("POST /mcp HTTP/1.1\r\nCookie: ");
    let mut half_body = other
        .carrying("{")
        .header("Content-Length", 100_000)
        .begin(server.port);
    let mut idle = Connection::open(server.port);
    idle.send(&other.carrying(PING)).expect(200);
    // More than the kernel buffers.
    let mut unread = begin("SELECT repeat('x', 16000) FROM generate_series(1, 800)");
    wait_until("the long answer is on its way", || unread.is_readable());
    let mut held_back = begin("SELECT 8");
    let mut given_up = begin("SELECT 9");
    wait_until("a call that is held back is cancelled", || {
        hog.cancel(hog.last_id);
        given_up.is_readable()
    });
    given_up.response().expect(202);
    assert_eq!(other.rows("SELECT 1"), "[[1]]");
    assert!(!held_back.is_readable());

    let mut closed_after = [None; 4];
    wait_until("the slow peers are cut off", || {
        dripping.write("c");
        half_body.write(" ");
        for (time, connection) in closed_after
            .iter_mut()
            .zip([&silent, &dripping, &half_body, &idle])
        {
            *time = time.or_else(|| connection.is_readable().then(|| start.elapsed()));
        }
        closed_after.iter().all(Option::is_some)
    });
    for (time, seconds) in closed_after.into_iter().zip([10, 10, 15, 15]) {
        assert!(
            time >= Some(Duration::from_secs(seconds)),
            "{closed_after:?}"
        );
    }
    assert_eq!(held_back.response().answer().rows(), "[[8]]");
    assert!(unread.try_response().is_err());
    assert_eq!(long_call.response().answer().rows(), "[[7]]");
}
