//! Access rules: change only what is hidden, and no answer changes.

mod config;

use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    config::register(suite);
}
