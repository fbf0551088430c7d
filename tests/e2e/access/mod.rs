//! Access rules: change only what is hidden, and no answer changes.

mod command;
mod config;
mod defog;
mod firebird;
mod fleet;
mod indirect;
mod mongodb;
pub mod mssql;
mod mysql;
mod oracle;
mod postgres;
mod sqlite;
mod tools;
mod twins;

use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    command::register(suite);
    config::register(suite);
    defog::register(suite);
    fleet::register(suite);
    indirect::register(suite);
    mongodb::register(suite);
    sqlite::register(suite);
    tools::register(suite);
    postgres::register(suite);
    firebird::register(suite);
    mysql::register(suite);
    mssql::register(suite);
    oracle::register(suite);
    twins::register(suite);
}
