//! A call to a routine, checked against the catalog.

use serde_json::value::RawValue;

use super::schema::{Parameter, Routine};

/// A routine and the arguments to run it with.
pub struct Call {
    /// Comes from the driver's own catalog, so no name in a call comes from the caller.
    pub routine: Routine,
    /// One per parameter of the routine: its JSON, or `None` if the caller left it out.
    pub arguments: Vec<Option<Box<RawValue>>>,
}

impl Call {
    pub fn parameters(&self) -> impl Iterator<Item = (&Parameter, Option<&RawValue>)> {
        self.routine
            .parameters
            .iter()
            .zip(self.arguments.iter().map(Option::as_deref))
    }
}
