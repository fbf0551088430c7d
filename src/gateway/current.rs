//! The gateway in force, which a reload or a relay's sync replaces in one step. A call keeps the one it began with.

use std::cell::RefCell;
use std::rc::Rc;

use event_listener::{Event, EventListener};

use super::service::Gateway;
use crate::config::Config;
use crate::error::Result;

/// Gives a gateway the sources that its config, and whatever else has a say, call for.
pub type Arrange = Box<dyn Fn(&Gateway) -> Result<Gateway>>;

/// Points at the gateway that new messages go to.
pub struct CurrentGateway {
    gateway: RefCell<Rc<Gateway>>,
    arrange: RefCell<Arrange>,
    reloaded: Event,
}

impl CurrentGateway {
    pub fn new(gateway: Rc<Gateway>) -> Rc<Self> {
        let as_configured: Arrange = Box::new(|gateway| {
            let config = gateway.config();
            Ok(gateway.with_sources(config.sources.clone(), config.defaults.clone()))
        });
        Rc::new(Self {
            gateway: gateway.into(),
            arrange: as_configured.into(),
            reloaded: Event::new(),
        })
    }

    pub fn get(&self) -> Rc<Gateway> {
        self.gateway.borrow().clone()
    }

    /// Applies `arrange` now and after each reload. If it fails, nothing changes.
    pub fn rearrange(&self, arrange: Arrange) -> Result<()> {
        self.gateway.replace(Rc::new(arrange(&self.get())?));
        drop(self.arrange.replace(arrange));
        Ok(())
    }

    /// Puts a new config in force, and empties the cache. If it fails, nothing changes.
    pub fn reload(&self, config: Config) -> Result<()> {
        let reconfigured = self.get().with_config(config)?;
        let gateway = self.arrange.borrow()(&reconfigured)?;
        drop(gateway.process.cache.invalidate());
        self.gateway.replace(Rc::new(gateway));
        self.reloaded.notify(usize::MAX);
        Ok(())
    }

    pub fn next_reload(&self) -> EventListener {
        self.reloaded.listen()
    }
}
