//! Which routines a source's settings let run. No I/O.

use crate::catalog::cut_name;
use crate::error::{Error, Result};
use crate::pattern::{self, fold};
use crate::source::schema::Routine;

/// The part of a policy that judges routines. It can move to a connection's thread with a scan.
pub(super) struct RoutineRules {
    /// Why no routine that may write can run, if none can.
    pub closed: Option<Error>,
    /// The folded patterns of `procedures`, if the source has that key.
    pub patterns: Option<Vec<String>>,
}

impl RoutineRules {
    /// Passes a routine that the source's settings let run.
    pub fn check(&self, routine: &Routine) -> Result<()> {
        if let Some(refusal) = self.closed.as_ref().filter(|_| !routine.only_reads) {
            return Err(refusal.clone());
        }
        let Some(patterns) = &self.patterns else {
            return Ok(());
        };
        let name = &routine.name;
        let qualified = name
            .schema
            .as_ref()
            .map(|schema| fold(&format!("{schema}.{}", name.name)));
        // A bare pattern must not reach a namesake in another schema.
        let bare = (name.visible || name.schema.is_none()).then(|| fold(&name.name));
        let is_listed =
            |spelling: &String| patterns.iter().any(|it| pattern::matches(it, spelling));
        if qualified.iter().chain(&bare).any(is_listed) {
            return Ok(());
        }
        Err(Error::refused(format!(
            "{} is not among this source's `procedures`",
            cut_name(&name.name)
        )))
    }
}
