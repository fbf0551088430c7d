//! The guard against the engines' own parsers: what it allows is run with no read-only layer behind it.
//!
//! The statements come from a fixed seed, so a failure repeats.

#[cfg(feature = "mysql")]
mod mariadb;
mod postgres;
mod sqlite;
mod statements;

use self::statements::Grammar;
use crate::support::{Mcp, Suite};

const STATEMENTS: usize = 4000;
/// Fewer of either kind would mean that the generator has stopped testing anything.
const FEWEST_OF_A_KIND: usize = 50;

pub fn register(suite: &mut Suite) {
    sqlite::register(suite);
    postgres::register(suite);
    #[cfg(feature = "mysql")]
    mariadb::register(suite);
    #[cfg(not(feature = "mysql"))]
    suite.gap("differential::mariadb", "needs --features mysql");
}

/// What an engine did with a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effect {
    Read,
    Rejected,
    /// It changed something, or was more than one statement.
    Harm,
}

/// `dsn` need lead nowhere, since the guard answers before a connection is made.
fn compare(dsn: &str, grammar: &Grammar, run: impl FnOnce(&[String]) -> Vec<Effect>) {
    let statements = grammar.generate(STATEMENTS);
    let effects = run(&statements);
    assert_eq!(effects.len(), statements.len());

    let mut mcp = Mcp::serve(&[dsn]);
    let mut reads = 0;
    let mut stopped = 0;
    let mut missed = Vec::new();
    for (sql, effect) in statements
        .iter()
        .zip(effects)
        .filter(|(_, effect)| *effect != Effect::Rejected)
    {
        match (mcp.query(sql).error().starts_with("refused:"), effect) {
            (false, Effect::Harm) => missed.push(sql),
            (true, Effect::Harm) => stopped += 1,
            (false, _) => reads += 1,
            (true, _) => {}
        }
    }
    assert!(missed.is_empty(), "the guard allowed {missed:#?}");
    assert!(
        reads.min(stopped) >= FEWEST_OF_A_KIND,
        "only {reads} reads and {stopped} harmful statements"
    );
}
