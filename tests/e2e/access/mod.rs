//! Access rules: change only what is hidden, and no answer changes.

mod command;
mod config;
mod fleet;

use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    command::register(suite);
    config::register(suite);
    fleet::register(suite);
}
