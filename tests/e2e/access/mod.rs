//! Access rules: change only what is hidden, and no answer changes.

use crate::support::Suite;

pub fn register(_suite: &mut Suite) {}
