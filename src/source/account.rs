//! Keeps a stale password from locking the account.
//!
//! Servers lock an account after some failures in a row, often three, however much time lies between them. So the
//! rejections in a row and the logins under way are together never more than two, until a day or a reload has passed.
//! The server counts by account, so all sources that log in as one account share one count.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use event_listener::Event;

use crate::config::AccountKey;
use crate::error::{Error, Kind, Result, Step};
use crate::runtime::lock;

/// The first rejection may come from a password that is being changed at this moment.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONG_WAIT: Duration = Duration::from_secs(24 * 3600);
const REMEDY: &str = "Correct the password, or reload or restart rowgate to try sooner";

/// Each source keeps the account of its last login alive, so there are about as many as there are sources.
static ACCOUNTS: Mutex<Vec<Weak<Account>>> = Mutex::new(Vec::new());

/// The logins of one account with one password.
pub struct Account {
    key: AccountKey,
    state: Mutex<State>,
    attempt_ended: Event,
}

/// The right to log in once.
pub struct Attempt<'a>(&'a Account);

/// An account's count. It is told the time, so that tests need no clock.
#[derive(Default)]
struct State {
    last: Outcome,
    under_way: usize,
    /// The number of reloads seen so far.
    generation: usize,
}

/// What the server made of the last login that it judged.
#[derive(Default)]
enum Outcome {
    #[default]
    Unknown,
    Accepted,
    Rejected {
        message: String,
        next_try: Instant,
    },
}

impl Account {
    /// Finds the account that another source holds, or starts a new count.
    pub fn find(key: AccountKey) -> Arc<Self> {
        let mut accounts = lock(&ACCOUNTS);
        accounts.retain(|account| account.strong_count() > 0);
        let mut living = accounts.iter().filter_map(Weak::upgrade);
        if let Some(known) = living.find(|account| account.key == key) {
            return known;
        }
        let account = Arc::new(Self {
            key,
            state: Mutex::default(),
            attempt_ended: Event::new(),
        });
        accounts.push(Arc::downgrade(&account));
        account
    }

    /// Waits for other attempts that may yet be rejected. Fails while logins are paused.
    pub async fn begin_login(&self) -> Result<Attempt<'_>> {
        loop {
            let ended = self.attempt_ended.listen();
            if self.state().begin(Instant::now())? {
                return Ok(Attempt(self));
            }
            ended.await;
        }
    }

    /// Allows one more try if the config was reloaded since the last call.
    pub fn note_generation(&self, generation: usize) {
        let mut state = self.state();
        if generation > state.generation {
            state.generation = generation;
            if let Outcome::Rejected { next_try, .. } = &mut state.last {
                *next_try = Instant::now();
            }
        }
    }

    /// Counts a rejection in the middle of a call, which comes from a driver that logs in again by itself.
    /// It starts no wait, since an API may turn a good key down for one operation.
    pub fn note_rejected_call(&self) {
        let mut state = self.state();
        if matches!(state.last, Outcome::Accepted) {
            state.last = Outcome::Rejected {
                message: String::new(),
                next_try: Instant::now(),
            };
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Attempt<'_> {
    /// Records how the login ended. A `failure` that starts the long wait gets the remedy added to its message.
    pub fn end(self, failure: Option<&mut Error>) {
        self.0.state().record(failure, Instant::now());
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.0.state().under_way -= 1;
        self.0.attempt_ended.notify(usize::MAX);
    }
}

impl State {
    /// Counts a new attempt as under way, or gives false if another must end first.
    fn begin(&mut self, now: Instant) -> Result<bool> {
        let most_at_once = match &self.last {
            Outcome::Rejected { message, next_try } if now < *next_try => {
                return Err(explain_pause(message, *next_try - now));
            }
            Outcome::Accepted => 2,
            _ => 1,
        };
        let may_begin = self.under_way < most_at_once;
        if may_begin {
            self.under_way += 1;
        }
        Ok(may_begin)
    }

    fn record(&mut self, failure: Option<&mut Error>, now: Instant) {
        match failure {
            None => self.last = Outcome::Accepted,
            Some(error) if error.kind == Kind::Connect(Step::Login) => {
                let message = error.message.clone();
                let mut wait = FIRST_WAIT;
                if matches!(self.last, Outcome::Rejected { .. }) {
                    wait = LONG_WAIT;
                    error.message += &format!(
                        " (to keep the account from being locked, logins pause for a day. {REMEDY})"
                    );
                }
                self.last = Outcome::Rejected {
                    message,
                    next_try: now + wait,
                };
            }
            // A server that is full or out of reach has not judged the password.
            Some(_) => {}
        }
    }
}

fn explain_pause(message: &str, left: Duration) -> Error {
    let wait = match left.as_secs() + 1 {
        seconds @ ..=3600 => format!("{seconds} s"),
        seconds => format!("{} h", seconds.div_ceil(3600)),
    };
    let pause =
        format!("to keep the account from being locked, the next try is in {wait}. {REMEDY}");
    Error::connect(Step::Login, format!("{message} ({pause})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail(state: &mut State, step: Step, now: Instant) {
        assert!(state.begin(now).unwrap());
        state.record(Some(&mut Error::connect(step, "no")), now);
        state.under_way -= 1;
    }

    #[test]
    fn after_two_rejections_there_is_one_try_a_day() {
        let mut state = State::default();
        let mut now = Instant::now();
        for wait in [FIRST_WAIT, LONG_WAIT, LONG_WAIT] {
            fail(&mut state, Step::Login, now);
            assert!(state.begin(now + wait - Duration::from_secs(1)).is_err());
            now += wait;
            // This neither counts nor starts the count again.
            fail(&mut state, Step::Tcp, now);
        }
        assert!(state.begin(now).unwrap());
    }
}
