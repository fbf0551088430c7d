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
const MOST_STRANGERS: usize = 256;
/// Connections that are being told that there is no room. Further ones are just closed.
const MOST_TURNED_AWAY: usize = 128;
/// For TLS and the first request's head.
const STRANGER_TIME: Duration = Duration::from_secs(10);
/// A peer that has kept the server waiting for this long makes way for a newcomer, so that it locks nobody out.
const GRACE: Duration = Duration::from_secs(1);
/// While strangers come and go, newcomers wait their turn in the kernel's backlog. Once no place has come free for
/// this long, they are refused.
const STANDSTILL: Duration = Duration::from_millis(500);
const LOOK_AGAIN: Duration = Duration::from_millis(5);
/// For a body, for taking a response, and for the next request's head.
const PEER_TIME: Duration = Duration::from_secs(15);

pub struct ConnectionLimiter {
    most_connections: usize,
    /// Refusing a fleet that dials at once would send it into ever longer back-offs, still in step. So a hub's
    /// newcomers wait through a standstill, which [`GRACE`] ends.
    is_for_a_fleet: bool,
    /// Oldest first.
    inside: RefCell<Vec<Rc<Peer>>>,
    turned_away: Rc<()>,
    /// When a newcomer last found a free place.
    had_room: Cell<Instant>,
}

/// Ends every connection when it is dropped, which stops their queries.
pub struct Opening(pub Rc<ConnectionLimiter>);

/// A connection's place, given up when this is dropped.
pub struct Permit(Rc<ConnectionLimiter>, Rc<Peer>);

/// Takes over a connection after a `101` response, with what was read past the request.
pub type Successor = Box<dyn FnOnce(Stream, Vec<u8>) -> future::BoxedLocal<()>>;

pub struct Peer {
    is_stranger: Cell<bool>,
    /// It never moves to an earlier time.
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
            inside: RefCell::default(),
            turned_away: Rc::default(),
            had_room: Cell::new(Instant::now()),
        })
    }

    pub async fn enter(self: &Rc<Self>) -> Option<Permit> {
        loop {
            let place = self.try_enter();
            let is_full = self.inside.borrow().len() >= self.most_connections;
            let is_at_standstill =
                !self.is_for_a_fleet && self.had_room.get().elapsed() > STANDSTILL;
            if place.is_some() || is_full || is_at_standstill {
                return place;
            }
            Timer::after(LOOK_AGAIN).await;
        }
    }

    fn try_enter(self: &Rc<Self>) -> Option<Permit> {
        let mut inside = self.inside.borrow_mut();
        let strangers = inside.iter().filter(|peer| peer.is_stranger()).count();
        if inside.len() >= self.most_connections || strangers >= MOST_STRANGERS {
            let now = Instant::now();
            let ranks = inside
                .iter()
                .zip(0..)
                .map(|(peer, at)| (peer.is_stranger(), peer.delay(now), at));
            let slow = ranks.filter(|&(is_stranger, delay, _)| {
                delay > GRACE && (is_stranger || strangers < MOST_STRANGERS)
            });
            let (_, _, slowest) = slow.max()?;
            inside.remove(slowest).evict();
        } else {
            self.had_room.set(Instant::now());
        }
        let peer = Rc::new(Peer {
            is_stranger: Cell::new(true),
            deadline: Cell::new(Instant::now() + STRANGER_TIME),
            turn_began: Cell::new(Instant::now()),
            is_in_call: Cell::new(false),
            evicted: Event::new(),
            is_evicted: Cell::new(false),
            is_responding: Cell::new(false),
            held: RefCell::default(),
            successor: Cell::new(None),
        });
        inside.push(peer.clone());
        Some(Permit(self.clone(), peer))
    }

    /// Keep what this gives for as long as the connection is open.
    pub fn turn_away(&self) -> Option<Rc<()>> {
        (Rc::strong_count(&self.turned_away) <= MOST_TURNED_AWAY).then(|| self.turned_away.clone())
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        self.0.inside.borrow().iter().for_each(|peer| peer.evict());
    }
}

impl Permit {
    pub fn peer(&self) -> &Rc<Peer> {
        &self.1
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0
            .inside
            .borrow_mut()
            .retain(|peer| !Rc::ptr_eq(peer, &self.1));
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

    pub fn is_stranger(&self) -> bool {
        self.is_stranger.get()
    }

    pub fn recognize(&self) {
        self.is_stranger.set(false);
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

    pub fn flushed(&self) {
        if self.is_responding.replace(false) {
            self.held.take();
            self.expect_more();
        }
    }

    /// For how long it has been the peer's turn.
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

    pub fn expect_more(&self) {
        self.turn_began.set(Instant::now());
        if !self.is_stranger() {
            self.deadline.set(Instant::now() + PEER_TIME);
        }
    }
}
