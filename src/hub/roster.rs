//! The agents that the config admits, in the order of their ids.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use smol::Timer;

use super::agent::Agent;
use super::link::Ending;
use super::scope::ScopedAgent;
use crate::config::TokenHash;
use crate::gateway::{Caller, CurrentGateway};

const CLOSE_WAIT: Duration = Duration::from_secs(1);

/// Every agent of the config in force.
pub struct Roster {
    pub current: Rc<CurrentGateway>,
    agents: RefCell<BTreeMap<String, Rc<Agent>>>,
    /// The generation of the config that `agents` follow.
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

    pub fn find(&self, caller: &Caller, id: &str) -> Option<ScopedAgent> {
        ScopedAgent::new(caller, self.agents().get(id)?)
    }

    /// The agents that the caller may use.
    pub fn visible<'a>(&self, caller: &'a Caller) -> impl Iterator<Item = ScopedAgent> + use<'a> {
        self.all()
            .into_iter()
            .filter_map(|agent| ScopedAgent::new(caller, &agent))
    }

    /// Includes the agents that a client may not use, so none of these names may reach a client unchecked.
    pub fn all(&self) -> Vec<Rc<Agent>> {
        self.agents().values().cloned().collect()
    }

    pub async fn follow_config(&self) {
        loop {
            self.catch_up();
            self.current.next_reload().await;
        }
    }

    /// Ends every link, and waits a moment for the close frames to go out.
    pub async fn close(&self) {
        let links: Vec<_> = self.agents().values().filter_map(|it| it.link()).collect();
        for link in &links {
            link.end(Ending::new(CloseCode::Away, "the hub is stopping"));
        }
        let deadline = Instant::now() + CLOSE_WAIT;
        while links.iter().any(|link| Rc::strong_count(link) > 1) && Instant::now() < deadline {
            Timer::after(CLOSE_WAIT / 50).await;
        }
    }

    /// The agents are brought up to date first, so that no request ever meets one that was revoked.
    fn agents(&self) -> Ref<'_, BTreeMap<String, Rc<Agent>>> {
        self.catch_up();
        self.agents.borrow()
    }

    /// Applies a config that has changed. An agent keeps its link if it keeps its id and its token.
    fn catch_up(&self) {
        let gateway = self.current.get();
        let generation = Some(gateway.generation());
        if self.generation.replace(generation) == generation {
            return;
        }
        let before = self.agents.take();
        let mut agents = self.agents.borrow_mut();
        for (id, token) in &gateway.config().hub.agents {
            let agent = match before.get(id) {
                Some(agent) if agent.token == *token => agent.clone(),
                _ => Rc::new(Agent::new(id.clone(), *token)),
            };
            agents.insert(id.clone(), agent);
        }
        for (id, old) in &before {
            let is_kept = agents.get(id).is_some_and(|new| Rc::ptr_eq(new, old));
            if !is_kept && let Some(link) = old.link() {
                link.end(Ending::new(CloseCode::Policy, "the token was revoked"));
            }
        }
    }
}
