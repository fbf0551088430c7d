//! Access rules: change only what is hidden, and no answer changes.

mod command;
mod config;
mod fleet;
mod mongodb;
mod postgres;
mod sqlite;
mod tools;

use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    command::register(suite);
    config::register(suite);
    fleet::register(suite);
    mongodb::register(suite);
    sqlite::register(suite);
    tools::register(suite);
    postgres::register(suite);
}
