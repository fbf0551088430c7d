//! The clients. Every wait of theirs has a limit, so a hang fails the run.

use std::thread;
use std::time::{Duration, Instant};

use crate::calls::{Call, SOURCES, Tally};
use crate::support::http::{Client, Connection, Token};
use crate::support::{MODERN, Mcp, wait_until};

/// Keeps an outage, whose calls fail at once, from using up the run.
const AFTER_OUTAGE: Duration = Duration::from_millis(100);
const BEFORE_GIVING_UP: Duration = Duration::from_millis(5);
/// Past `query_timeout`.
const NOT_READING: Duration = Duration::from_secs(3);
const BETWEEN_STALLS: Duration = Duration::from_secs(20);

/// An MCP endpoint, and a token for the clients that behave and one for the client that does not.
#[derive(Clone)]
pub struct Door {
    pub port: u16,
    pub path: &'static str,
    pub tokens: [Token; 2],
}

pub fn over_stdio(mcp: &mut Mcp, tally: &Tally) {
    let mut stalled = Instant::now();
    loop {
        let mut calls: Vec<Call> = (0..8).map_while(|_| tally.next()).collect();
        if calls.is_empty() {
            return;
        }
        let stalls = stalled.elapsed() > BETWEEN_STALLS;
        calls.extend((0..if stalls { 100 } else { 0 }).map(|_| Call::long("file")));
        let ids: Vec<u64> = calls
            .iter()
            .map(|call| mcp.send_call(call.tool, call.arguments.clone()))
            .collect();
        if stalls {
            thread::sleep(NOT_READING);
            stalled = Instant::now();
        }
        let mut met_outage = false;
        for (call, id) in calls.iter().zip(ids) {
            if call.is_endless() {
                thread::sleep(BEFORE_GIVING_UP);
                mcp.cancel(id);
            } else {
                met_outage |= tally.judge(call, &mcp.answer(id));
            }
        }
        if met_outage {
            thread::sleep(AFTER_OUTAGE);
        }
    }
}

pub fn over_http(door: &Door, tally: &Tally) {
    let mut client = door.client(0);
    let mut connection = Connection::open(door.port);
    while let Some(call) = tally.next() {
        let request = client.prepare_call(call.tool, call.arguments.clone());
        if call.is_endless() {
            let _hangs_up = request.begin(door.port);
            thread::sleep(BEFORE_GIVING_UP);
            continue;
        }
        let response = connection.send(&request);
        assert_eq!(response.json()["id"], client.last_id);
        if tally.judge(&call, &response.answer()) {
            thread::sleep(AFTER_OUTAGE);
        }
    }
}

/// Asks for more than the kernel buffers, and reads none of it.
pub fn stall(door: &Door) -> Connection {
    let mut client = door.client(1);
    let mut connection = Connection::open(door.port);
    connection
        .stream()
        .set_write_timeout(Some(AFTER_OUTAGE))
        .unwrap();
    let call = Call::long("file");
    connection.write(
        client
            .prepare_call(call.tool, call.arguments)
            .bytes()
            .repeat(600),
    );
    connection
}

pub fn assert_all_serve(mcp: &mut Mcp, doors: [&Door; 2]) {
    for call in SOURCES.map(|source| Call::lookup(source, 7)) {
        wait_until("stdio serves", || {
            call.is_answered_by(&mcp.call(call.tool, call.arguments.clone()))
        });
        for mut client in doors.map(|door| door.client(0)) {
            wait_until("HTTP serves", || {
                call.is_answered_by(&client.call(call.tool, call.arguments.clone()))
            });
        }
    }
}

impl Door {
    fn client(&self, token: usize) -> Client {
        Client::start(self.port, self.path, Some(&self.tokens[token]), MODERN)
    }
}
