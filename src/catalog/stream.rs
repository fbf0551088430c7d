//! The seam between the gateway, which scans a catalog, and whatever reads it.

use std::any::Any;
use std::ops::ControlFlow;

use crate::source::schema::{Depth, Relation, Routine, Scan};

/// The part of a catalog that one scan covers.
pub enum Selection {
    Relations(Scan),
    Routines,
}

/// Takes a catalog's entries one at a time. `Break` ends the scan.
///
/// A reader moves to the connection's thread, and comes back with what it kept.
pub trait Reader: Any + Send {
    /// The entries that the reader wants.
    fn selection(&self) -> Selection;

    fn read_relation(&mut self, _relation: Relation) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// `may_run` says whether the policy lets this caller run the routine.
    fn read_routine(&mut self, _routine: Routine, _may_run: bool) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

impl Selection {
    /// Every table and view.
    pub fn all_relations(depth: Depth) -> Self {
        Self::Relations(Scan {
            is_for_rules: false,
            is_for_write: false,
            tables: true,
            views: true,
            only: None,
            depth,
        })
    }
}
