//! The summary of skipped tests that ends a run.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

/// How many tests were skipped for each missing thing. A test counts once, under the first thing that it lacks.
#[derive(Default)]
pub struct Skipped {
    counts: BTreeMap<(Remedy, String), usize>,
}

/// What would let a skipped test run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    Install,
    /// Root, a cargo feature, or material from outside the repository.
    Other,
    /// The test cannot run on any machine.
    None,
}

impl Skipped {
    pub fn count(&mut self, remedy: Remedy, missing: &str) {
        *self.counts.entry((remedy, missing.into())).or_default() += 1;
    }

    /// The largest count comes first.
    fn rows(&self, wanted: Remedy) -> Vec<(usize, &str)> {
        let counts = self
            .counts
            .iter()
            .filter(|((remedy, _), _)| *remedy == wanted);
        let mut rows: Vec<_> = counts
            .map(|((_, missing), count)| (*count, missing.as_str()))
            .collect();
        rows.sort_by_key(|(count, _)| Reverse(*count));
        rows
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (remedy, heading) in [
            (Remedy::None, "Skipped for a known gap"),
            (
                Remedy::Other,
                "Skipped for want of something that cannot be installed",
            ),
            (Remedy::Install, "Skipped for want of a server or a tool"),
        ] {
            let rows = self.rows(remedy);
            if rows.is_empty() {
                continue;
            }
            let total: usize = rows.iter().map(|(count, _)| count).sum();
            writeln!(out, "{heading}: {total}")?;
            for (count, missing) in rows {
                writeln!(out, "{count:6}  {missing}")?;
            }
            if remedy == Remedy::Install {
                writeln!(
                    out,
                    "To install all of these on Debian 12, run: .ci/run install"
                )?;
            }
        }
        Ok(())
    }
}
