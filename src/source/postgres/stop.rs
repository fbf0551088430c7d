//! Ends a session, and waits until the server has ended it too, so that its place in the pool is truly free.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use postgres_protocol::message::frontend;

use super::wire::Wire;

/// A cancel request is lost if it comes between two messages, so it is repeated, at twice the pause each time.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A query that runs on for this long catches cancellations, or is stuck sending.
const STUCK_AFTER: Duration = Duration::from_millis(300);
/// A host that has taken no cancel request for this long counts as dead.
const DEAD_HOST: Duration = Duration::from_secs(3);
/// How long a backend may take to exit once it has nothing to do.
const EXIT_TIME: Duration = Duration::from_secs(1);

/// What is at the other end of a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Backend,
    /// A pooler forgets the cancel key of a client that hangs up, and its hanging up says nothing of the query.
    Pooler,
}

/// Says whether the server showed that its work has ended. It gives up after `patience`.
pub async fn end_session(wire: &mut Wire, peer: Peer, patience: Duration) -> bool {
    wire.link.ignore_interrupt();
    let started = Instant::now();
    let mut last_heard = started;
    let mut pause = FIRST_PAUSE;
    while wire.is_busy() {
        if started.elapsed() > patience || last_heard.elapsed() > DEAD_HOST {
            log::warn!(
                "PostgreSQL did not confirm a cancellation; the query is left to its statement_timeout"
            );
            return false;
        }
        let is_stuck = started.elapsed() > STUCK_AFTER;
        // No signal wakes a backend that is blocked in a write, but closing the socket does.
        if is_stuck && wire.is_skipping() {
            return false;
        }
        // With client_connection_check_interval, this ends the backend in a way that no function can catch.
        if is_stuck && peer == Peer::Backend {
            wire.link.hang_up();
        }
        if wire.link.cancel().await {
            last_heard = Instant::now();
        }
        wire.link.set_deadline(Instant::now() + pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
        match wire.drain().await {
            Err(error) if error.kind() != ErrorKind::TimedOut => {
                return peer == Peer::Backend && error.kind() == ErrorKind::UnexpectedEof;
            }
            _ => {}
        }
    }

    // Without a goodbye the server logs each closed connection as a fault.
    wire.link.set_deadline(Instant::now() + EXIT_TIME);
    wire.out.clear();
    frontend::terminate(&mut wire.out);
    if !wire.is_out_of_step {
        wire.send().await.ok();
    }
    wire.link.hang_up();
    // A backend keeps its socket open until its process has gone.
    while wire.link.read(&mut [0; 256]).await.is_ok() {}
    !wire.is_out_of_step
}
