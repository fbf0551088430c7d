//! The SQL Server driver, against the scripted server in `tests/fixtures/tds` and two independent stand-ins.
//!
//! With a DSN in `ROWGATE_TEST_MSSQL`, the tests in `engine` also run on that server. They only read.

mod connect;
mod engine;
pub mod fixture;
mod legacy;
mod parameters;
mod peers;
mod queries;
mod schema;
mod stops;
mod strings;
mod values;
mod writes;

use crate::support::{Rowgate, Suite, rowgate, serve};

pub fn register(suite: &mut Suite) {
    connect::register(suite);
    engine::register(suite);
    legacy::register(suite);
    parameters::register(suite);
    peers::register(suite);
    queries::register(suite);
    schema::register(suite);
    stops::register(suite);
    strings::register(suite);
    values::register(suite);
    writes::register(suite);
}

/// Adds tests that take a [`fixture::Start`]: each once for a later server, and once for SQL Server 2000.
macro_rules! on_both {
    ($suite:expr, $($test:ident),+ $(,)?) => {$(
        let name = concat!(module_path!(), "::", stringify!($test)).trim_start_matches("e2e::");
        $suite.case($crate::mssql::fixture::NEEDS, name, || $test(Fixture::start));
        $suite.case($crate::mssql::fixture::NEEDS_2000, &format!("{name}_on_2000"), || $test(Fixture::start_2000));
    )+};
}
pub(crate) use on_both;

fn query(dsn: &str, sql: &str) -> Rowgate {
    rowgate(&["query", "--json", dsn, sql])
}
