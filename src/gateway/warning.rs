//! A warning about the call itself, such as an argument that was ignored, on its way into any kind of answer.

use super::{Entry, Gateway};
use crate::rows::{Layout, Table};

impl Gateway {
    pub fn with_warning(&self, warning: Option<String>) -> Self {
        Self {
            warning: warning.map(Into::into),
            ..self.clone()
        }
    }

    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// The first fields of a page.
    pub fn page_head(&self) -> Entry {
        Entry::default().field("warnings", Vec::from_iter(self.warning()))
    }

    /// Adds the call's warning, and that for a placeholder in quotes. Neither may go into the cache.
    pub(super) fn warned(
        &self,
        mut table: Table,
        misquoted: Option<String>,
        layout: Layout,
    ) -> Table {
        for warning in self.warning().into_iter().chain(misquoted.as_deref()) {
            table.warn(warning, layout);
        }
        table
    }
}
