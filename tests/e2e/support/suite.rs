//! The list of tests. It runs those whose needs are met, and shows the rest as ignored.

use std::env;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use libtest_mimic::{Arguments, Completion, Trial};

use super::skipped::{Remedy, Skipped};
use super::{Need, postgres};

/// Pairs test functions with their names, for [`Suite::add`].
#[macro_export]
macro_rules! tests {
    ($($test:path),+ $(,)?) => {
        &[$((concat!(module_path!(), "::", stringify!($test)), $test as fn())),+]
    };
}
pub use tests;

/// The tests that the modules have registered, and a count of those that were skipped.
#[derive(Default)]
pub struct Suite {
    trials: Vec<Trial>,
    skipped: Arc<Mutex<Skipped>>,
}

impl Suite {
    /// Adds the functions listed with `tests![..]`.
    pub fn add(&mut self, needs: &[Need], tests: &[(&str, fn())]) {
        for &(path, test) in tests {
            self.case(needs, path.trim_start_matches("e2e::"), test);
        }
    }

    /// Adds one test under a name of the caller's making, as for each row of a table.
    pub fn case(&mut self, needs: &[Need], name: &str, test: impl FnOnce() + Send + 'static) {
        let mut needs = needs.to_vec();
        // What cannot be installed comes first, so that the summary promises no more than installing gives.
        // Reference material comes before all else, since its absence is never a failure.
        needs.sort_by_key(|need| (need.is_installable(), !matches!(need, Need::Reference(..))));
        let skipped = self.skipped.clone();
        self.trials.push(Trial::ignorable_test(name, move || {
            let Some((need, missing)) = needs.iter().find_map(|need| Some((need, need.unmet()?)))
            else {
                test();
                return Ok(Completion::Completed);
            };
            let reason = format!("needs {missing}");
            let requires_all = env::var("ROWGATE_REQUIRE_ALL").is_ok_and(|all| all == "1");
            if requires_all && !matches!(need, Need::Reference(..)) {
                return Err(reason.into());
            }
            let remedy = if need.is_installable() {
                Remedy::Install
            } else {
                Remedy::Other
            };
            skipped.lock().unwrap().count(remedy, &missing);
            Ok(Completion::ignored_with(reason))
        }));
    }

    /// Lists a test that cannot be run on any machine, so that it shows as ignored with the reason.
    pub fn gap(&mut self, name: &str, reason: &'static str) {
        let skipped = self.skipped.clone();
        self.trials.push(Trial::ignorable_test(name, move || {
            skipped.lock().unwrap().count(Remedy::None, reason);
            Ok(Completion::ignored_with(reason))
        }));
    }

    /// A filter with commas picks the tests whose names start with any of its parts.
    pub fn run(mut self) -> ExitCode {
        let mut arguments = Arguments::from_args();
        if let Some(starts) = arguments.filter.take_if(|filter| filter.contains(',')) {
            self.trials.retain(|trial| {
                starts
                    .split(',')
                    .any(|start| trial.name().starts_with(start))
            });
        }
        let conclusion = libtest_mimic::run(&arguments, self.trials);
        super::mongodb::stop_shared();
        postgres::stop_shared();
        super::firebird::stop_shared();
        super::mysql::stop_shared();
        print!("{}", self.skipped.lock().unwrap());
        conclusion.exit_code()
    }
}
