//! The agents that the config admits, in the order of their ids.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use smol::Timer;

use super::agent::Agent;
use super::scope::Scoped;
use crate::config::TokenHash;
use crate::gateway::{Caller, CurrentGateway};

const CLOSE_WAIT: Duration = Duration::from_secs(1);

pub struct Roster {
    pub current: Rc<CurrentGateway>,
    agents: RefCell<BTreeMap<String, Rc<Agent>>>,
    /// Of the config that `agents` follow.
    generation: Cell<Option<usize>>,
}

impl Roster {
    pub fn new(current: Rc<CurrentGateway>) -> Rc<Self> {
        Rc::new(Self {
            current,
            agents: RefCell::default(),
            generation: Cell::new(None),
        })
    }

    /// A token is good for its own id only.
    pub fn admit(&self, id: &str, token: &str) -> Option<Rc<Agent>> {
        let token = TokenHash::of(token);
        self.agents()
            .get(id)
            .filter(|agent| agent.token == token)
            .cloned()
    }

    pub fn is_known(&self, id: &str) -> bool {
        self.agents().contains_key(id)
    }

    pub fn find(&self, caller: &Caller, id: &str) -> Option<Scoped> {
        Scoped::new(caller, self.agents().get(id)?)
    }

    /// Those that the caller may use.
    pub fn visible<'a>(&self, caller: &'a Caller) -> impl Iterator<Item = Scoped> + use<'a> {
        self.all()
            .into_iter()
            .filter_map(|agent| Scoped::new(caller, &agent))
    }

    /// Those that a client may not use too, so none of their names may reach one.
    pub fn all(&self) -> Vec<Rc<Agent>> {
        self.agents().values().cloned().collect()
    }

    pub async fn follow_config(&self) {
        loop {
            drop(self.agents());
            self.current.next_reload().await;
        }
    }

    pub async fn close(&self) {
        let links: Vec<_> = self
            .agents()
            .values()
            .filter_map(|agent| agent.link.borrow().clone())
            .collect();
        links
            .iter()
            .for_each(|link| link.end(CloseCode::Away, "the hub is stopping"));
        let deadline = Instant::now() + CLOSE_WAIT;
        while links.iter().any(|link| Rc::strong_count(link) > 1) && Instant::now() < deadline {
            Timer::after(CLOSE_WAIT / 50).await;
        }
    }

    /// Brought up to date first, so that no request ever meets an agent that was revoked.
    fn agents(&self) -> Ref<'_, BTreeMap<String, Rc<Agent>>> {
        let gateway = self.current.get();
        if self.generation.replace(Some(gateway.generation())) != Some(gateway.generation()) {
            let mut before = self.agents.take();
            let agents = gateway.config().hub.agents.iter().map(|(id, token)| {
                let is_same = before.get(id).is_some_and(|agent| agent.token == *token);
                let agent = is_same.then(|| before.remove(id)).flatten();
                (
                    id.clone(),
                    agent.unwrap_or_else(|| Rc::new(Agent::new(id.clone(), *token))),
                )
            });
            self.agents.replace(agents.collect());
            for link in before
                .values()
                .filter_map(|revoked| revoked.link.borrow().clone())
            {
                link.end(CloseCode::Policy, "the token was revoked");
            }
        }
        self.agents.borrow()
    }
}
