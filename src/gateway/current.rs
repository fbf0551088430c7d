//! The gateway in force, which a reload or a relay's sync replaces in one step. A call keeps the one it began with.

use std::cell::RefCell;
use std::rc::Rc;

use event_listener::{Event, EventListener};

use super::Gateway;
use crate::config::Config;
use crate::error::Result;

/// Gives a gateway the sources that its config, and whatever else has a say, call for.
pub type Arrange = Box<dyn Fn(&Gateway) -> Result<Gateway>>;

pub struct CurrentGateway {
    gateway: RefCell<Gateway>,
    arrange: RefCell<Arrange>,
    reloaded: Event,
}

impl CurrentGateway {
    pub fn new(gateway: Gateway) -> Rc<Self> {
        let arrange: Arrange =
            Box::new(|gateway| Ok(gateway.with_sources(gateway.config().sources.clone())));
        Rc::new(Self {
            gateway: gateway.into(),
            arrange: arrange.into(),
            reloaded: Event::new(),
        })
    }

    pub fn get(&self) -> Gateway {
        self.gateway.borrow().clone()
    }

    /// Applies `arrange` now and after each reload. If it fails, nothing changes.
    pub fn rearrange(&self, arrange: Arrange) -> Result<()> {
        self.gateway.replace(arrange(&self.get())?);
        drop(self.arrange.replace(arrange));
        Ok(())
    }

    /// If it fails, nothing changes.
    pub fn reload(&self, config: Config) -> Result<()> {
        let gateway = self.arrange.borrow()(&self.get().with_config(config)?)?;
        drop(gateway.shared.process.cache.invalidation());
        self.gateway.replace(gateway);
        self.reloaded.notify(usize::MAX);
        Ok(())
    }

    pub fn next_reload(&self) -> EventListener {
        self.reloaded.listen()
    }
}
