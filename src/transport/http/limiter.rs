//! How many connections may be open, and how long each may keep the server waiting.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use event_listener::Event;
use smol::{Timer, future};

use crate::gateway::Reservation;
use crate::net::Stream;

const MOST_CONNECTIONS: usize = 512;
/// Connections that have shown no token yet.
const MOST_UNAUTHENTICATED: usize = 256;
/// Connections that are being told that there is no room. Further ones are just closed.
const MOST_TURNED_AWAY: usize = 128;
/// The time for TLS and the first request's head.
const UNAUTHENTICATED_TIME: Duration = Duration::from_secs(10);
/// A peer that has kept the server waiting for this long makes way for a newcomer, so that it locks nobody out.
const GRACE: Duration = Duration::from_secs(1);
/// While unauthenticated peers come and go, newcomers wait their turn in the kernel's backlog. Once no permit has come free for
/// this long, they are refused.
const STANDSTILL: Duration = Duration::from_millis(500);
const LOOK_AGAIN: Duration = Duration::from_millis(5);
/// The time for a body, for taking a response, and for the next request's head.
const PEER_TIME: Duration = Duration::from_secs(15);

/// Gives each open connection a permit, and evicts the slowest peer when a newcomer finds none.
pub struct ConnectionLimiter {
    most_connections: usize,
    /// Refusing a fleet that dials at once would send it into ever longer back-offs, still in step. So a hub's
    /// newcomers wait through a standstill, which [`GRACE`] ends.
    is_for_a_fleet: bool,
    /// The peers of the open connections, oldest first.
    open: RefCell<Vec<Rc<Peer>>>,
    /// Each connection that is being refused holds a clone.
    turned_away: Rc<()>,
    /// When a newcomer last found a free permit.
    had_room: Cell<Instant>,
}

/// Ends every connection when it is dropped, which stops their queries.
pub struct EvictOnDrop(pub Rc<ConnectionLimiter>);

/// The right to keep one connection open, until this is dropped.
pub struct Permit {
    limiter: Rc<ConnectionLimiter>,
    peer: Rc<Peer>,
}

/// Takes over a connection after a `101` response, with what was read past the request.
pub type Successor = Box<dyn FnOnce(Stream, Vec<u8>) -> future::BoxedLocal<()>>;

/// The other end of one connection, and how long the server will still wait for it.
pub struct Peer {
    is_unauthenticated: Cell<bool>,
    /// The deadline never moves to an earlier time.
    deadline: Cell<Instant>,
    /// When the server began to wait for its next step. On a slow link, a whole login takes longer than [`GRACE`].
    turn_began: Cell<Instant>,
    /// A call has a time limit of its own.
    is_in_call: Cell<bool>,
    evicted: Event,
    is_evicted: Cell<bool>,
    is_responding: Cell<bool>,
    /// What the response counts against until it has been written.
    held: RefCell<Vec<Reservation>>,
    pub successor: Cell<Option<Successor>>,
}

impl ConnectionLimiter {
    pub fn new(capacity: usize) -> Rc<Self> {
        Rc::new(Self {
            most_connections: capacity * MOST_CONNECTIONS,
            is_for_a_fleet: capacity > 1,
            open: RefCell::default(),
            turned_away: Rc::default(),
            had_room: Cell::new(Instant::now()),
        })
    }

    /// Waits for a permit. `None` means that the connection has to be refused.
    pub async fn enter(self: &Rc<Self>) -> Option<Permit> {
        loop {
            let permit = self.try_enter();
            let is_full = self.open.borrow().len() >= self.most_connections;
            let is_at_standstill =
                !self.is_for_a_fleet && self.had_room.get().elapsed() > STANDSTILL;
            if permit.is_some() || is_full || is_at_standstill {
                return permit;
            }
            Timer::after(LOOK_AGAIN).await;
        }
    }

    fn try_enter(self: &Rc<Self>) -> Option<Permit> {
        let mut open = self.open.borrow_mut();
        let unauthenticated = open.iter().filter(|peer| peer.is_unauthenticated()).count();
        let has_too_many_unauthenticated = unauthenticated >= MOST_UNAUTHENTICATED;
        if open.len() >= self.most_connections || has_too_many_unauthenticated {
            let now = Instant::now();
            // Evicting a peer with a token would not lower the number of those without one.
            let (slowest, _) = open
                .iter()
                .enumerate()
                .filter(|(_, peer)| peer.is_unauthenticated() || !has_too_many_unauthenticated)
                .filter(|(_, peer)| peer.delay(now) > GRACE)
                .max_by_key(|(_, peer)| (peer.is_unauthenticated(), peer.delay(now)))?;
            open.remove(slowest).evict();
        } else {
            self.had_room.set(Instant::now());
        }
        let peer = Rc::new(Peer {
            is_unauthenticated: Cell::new(true),
            deadline: Cell::new(Instant::now() + UNAUTHENTICATED_TIME),
            turn_began: Cell::new(Instant::now()),
            is_in_call: Cell::new(false),
            evicted: Event::new(),
            is_evicted: Cell::new(false),
            is_responding: Cell::new(false),
            held: RefCell::default(),
            successor: Cell::new(None),
        });
        open.push(peer.clone());
        Some(Permit {
            limiter: self.clone(),
            peer,
        })
    }

    /// Permits a refusal to be sent. Keep what this gives for as long as that connection is open.
    pub fn turn_away(&self) -> Option<Rc<()>> {
        (Rc::strong_count(&self.turned_away) <= MOST_TURNED_AWAY).then(|| self.turned_away.clone())
    }
}

impl Drop for EvictOnDrop {
    fn drop(&mut self) {
        self.0.open.borrow().iter().for_each(|peer| peer.evict());
    }
}

impl Permit {
    pub fn peer(&self) -> &Rc<Peer> {
        &self.peer
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.limiter
            .open
            .borrow_mut()
            .retain(|peer| !Rc::ptr_eq(peer, &self.peer));
    }
}

impl Peer {
    /// Ends when the connection has to go.
    pub async fn expired(&self) {
        let evicted = async {
            if !self.is_evicted.get() {
                self.evicted.listen().await;
            }
        };
        let late = async {
            loop {
                Timer::at(self.deadline.get()).await;
                // A peer may send its next request without having read the last response.
                if self.is_in_call.get() && !self.is_responding.get() {
                    self.expect_more();
                }
                if self.deadline.get() <= Instant::now() {
                    return;
                }
            }
        };
        future::or(evicted, late).await;
    }

    pub fn is_unauthenticated(&self) -> bool {
        self.is_unauthenticated.get()
    }

    /// Notes that the peer has shown a valid token.
    pub fn authenticate(&self) {
        self.is_unauthenticated.set(false);
        self.expect_more();
    }

    pub fn begin_call(&self) {
        self.is_in_call.set(true);
    }

    pub fn hold_until_sent(&self, held: impl IntoIterator<Item = Reservation>) {
        self.held.borrow_mut().extend(held);
    }

    pub fn begin_response(&self) {
        self.is_in_call.set(false);
        self.is_responding.set(true);
        self.expect_more();
    }

    /// Notes that all of the response has been written.
    pub fn end_response(&self) {
        if self.is_responding.replace(false) {
            self.held.take();
            self.expect_more();
        }
    }

    /// How long the server has been waiting for the peer.
    fn delay(&self, now: Instant) -> Duration {
        if self.is_in_call.get() && !self.is_responding.get() {
            return Duration::ZERO;
        }
        now - self.turn_began.get()
    }

    fn evict(&self) {
        self.is_evicted.set(true);
        self.evicted.notify(1);
    }

    /// Starts the peer's turn, and gives it time for its next step if it is authenticated.
    pub fn expect_more(&self) {
        self.turn_began.set(Instant::now());
        if !self.is_unauthenticated() {
            self.deadline.set(Instant::now() + PEER_TIME);
        }
    }
}
