//! What the hub knows of one agent. All that an agent says of itself is untrusted, and is kept only cut to size.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use super::link::Link;
use crate::config::TokenHash;
use crate::error::{Error, Kind, Result};
use crate::gateway::Figures;
use crate::link::lenient::cut;
use crate::link::to_relay::Login;
use crate::link::{Catalog, CatalogSource};

/// How many of the sources in a health report are looked at.
const MOST_REPORTED: usize = 1024;
const HOSTNAME_BYTES: usize = 256;
const VERSION_BYTES: usize = 64;

/// An agent that the config admits, whether or not it is online.
pub struct Agent {
    pub id: String,
    pub token: TokenHash,
    link: RefCell<Option<Rc<Link>>>,
    pub facts: RefCell<Facts>,
    /// Calls that went through this hub, and those of them that failed.
    pub calls: Cell<u64>,
    pub errors: Cell<u64>,
}

/// What the agent last said of itself. It is kept while the agent is offline.
#[derive(Default)]
pub struct Facts {
    pub version: String,
    pub hostname: String,
    pub memory_bytes: Option<u64>,
    pub asked_for_health: Option<Instant>,
    /// When the link that ended last had last carried anything.
    left: Option<Instant>,
    catalog: Option<Rc<[Rc<Source>]>>,
}

/// One of an agent's sources.
pub struct Source {
    pub listed: CatalogSource,
    /// Whether its database could be reached, as the last health check had it.
    pub up: Cell<Option<bool>>,
}

/// Whether an agent takes calls, and if not, why.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Online,
    /// It has logged in, and has not listed its sources yet.
    Connecting,
    Offline,
    NeverSeen,
}

/// When an agent was last heard.
pub struct LastSeen {
    /// The time in RFC 3339.
    pub time: String,
    pub seconds_ago: u64,
}

impl Agent {
    pub fn new(id: String, token: TokenHash) -> Self {
        Self {
            id,
            token,
            link: RefCell::default(),
            facts: RefCell::default(),
            calls: Cell::new(0),
            errors: Cell::new(0),
        }
    }

    /// `None` until the agent has listed its sources.
    pub fn catalog(&self) -> Option<Rc<[Rc<Source>]>> {
        self.facts.borrow().catalog.clone()
    }

    pub fn link(&self) -> Option<Rc<Link>> {
        self.link.borrow().clone()
    }

    pub fn state(&self) -> State {
        match self.link() {
            Some(link) if link.is_ready() => State::Online,
            Some(_) => State::Connecting,
            None if self.facts.borrow().left.is_some() => State::Offline,
            None => State::NeverSeen,
        }
    }

    pub fn is_online(&self) -> bool {
        self.state() == State::Online
    }

    /// Gives the link that takes the agent's calls, or fails at once.
    pub fn require_link(&self) -> Result<Rc<Link>> {
        let problem = match self.link() {
            Some(link) if link.is_ready() => return Ok(link),
            Some(_) => {
                "is connecting; try again. If this lasts, the program at that end is not rowgate"
                    .into()
            }
            None => match self.last_seen() {
                Some(LastSeen { time, seconds_ago }) => {
                    let age = humantime::format_duration(Duration::from_secs(seconds_ago));
                    format!("is offline; last seen {time}, {age} ago")
                }
                None => "is offline; never seen since this hub started".into(),
            },
        };
        let message = format!("agent {} {problem}", self.id);
        Err(Error::new(Kind::Stale, message))
    }

    pub fn last_seen(&self) -> Option<LastSeen> {
        let heard = match self.link() {
            Some(link) => link.last_heard(),
            None => self.facts.borrow().left?,
        };
        let age = heard.elapsed();
        let time = SystemTime::now().checked_sub(age)?;
        let time = humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH));
        Some(LastSeen {
            time: time.to_string(),
            seconds_ago: age.as_secs(),
        })
    }

    /// Makes this the agent's link, and gives the one that it replaces.
    pub fn attach(&self, link: Rc<Link>) -> Option<Rc<Link>> {
        self.link.replace(Some(link))
    }

    /// Lets go of a link that has ended, unless another has already replaced it.
    pub fn detach(&self, ended: &Rc<Link>) {
        self.facts.borrow_mut().left = Some(ended.last_heard());
        let mut link = self.link.borrow_mut();
        link.take_if(|link| Rc::ptr_eq(link, ended));
    }

    pub fn count_call<T>(&self, outcome: &Result<T>) {
        self.calls.set(self.calls.get() + 1);
        if outcome.is_err() {
            self.errors.set(self.errors.get() + 1);
        }
    }

    pub fn learn_login(&self, login: &Login) {
        let mut facts = self.facts.borrow_mut();
        facts.version = cut(&login.version, VERSION_BYTES);
        facts.hostname = cut(&login.hostname, HOSTNAME_BYTES);
        facts.asked_for_health = None;
    }

    pub fn learn_catalog(&self, catalog: Catalog) {
        let sources = catalog.sources.into_iter().map(|listed| {
            let up = Cell::new(None);
            Rc::new(Source { listed, up })
        });
        self.facts.borrow_mut().catalog = Some(sources.collect());
    }

    pub fn learn_health(&self, figures: &Figures) {
        self.facts.borrow_mut().memory_bytes = figures.memory_bytes;
        for source in self.catalog().unwrap_or_default().iter() {
            let mut reported = figures.sources.iter().take(MOST_REPORTED);
            let report = reported.find(|it| it.name == source.name());
            source.up.set(report.and_then(|it| it.up));
        }
    }
}

impl Source {
    /// Its name at the agent, without `AGENT/`.
    pub fn name(&self) -> &str {
        &self.listed.name
    }
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Online => "online",
            Self::Connecting => "connecting",
            Self::Offline => "offline",
            Self::NeverSeen => "never seen",
        }
    }
}
