//! The inputs in `tests/cases`, each with its right answer.

mod coremcp;
mod guard;
mod values;

use crate::support::mysql::Flavor;
use crate::support::{Need, Suite, postgres, tests};
use values::values_come_out_as_expected;

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("yaml")],
        tests![coremcp::the_sample_loads_and_its_tools_answer],
    );
    suite.add(
        &[Need::Feature("sqlite")],
        tests![guard::sqlite_runs_each_allowed_case],
    );
    suite.case(&[Need::Feature("sqlite")], "cases::values::sqlite", || {
        values_come_out_as_expected("sqlite", "demo:");
    });
    suite.case(postgres::NEEDS, "cases::values::postgres", || {
        values_come_out_as_expected("postgres", &postgres::database("").dsn());
    });
    for flavor in Flavor::BOTH {
        suite.case(
            flavor.needs(),
            &format!("cases::values::{}", flavor.name()),
            move || {
                values_come_out_as_expected("mysql", &flavor.database("").dsn());
            },
        );
    }
}
