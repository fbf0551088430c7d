//! Schema discovery. The catalog streams past a reader that keeps only what fits in one answer.

mod describe;
mod export;
mod finder;
mod listing;
mod names;
mod outline;
mod page;

use std::sync::Arc;

pub use export::take_spelled_out;
pub use finder::Finder;
pub use listing::{Listing, Subject};
pub use outline::{HEADING, shared_outlines};
pub use page::{Entry, Page};

use super::{Gateway, clipped};
use crate::error::Result;
use crate::query::Language;
use crate::rows::Masker;
use crate::source::Source;
use crate::source::schema::{Mode, Name, Parameter, RelationKind};

/// A comment in a list is cut here. `describe_table` gives more of it.
const LISTED_COMMENT_BYTES: usize = 300;

/// How one source's names and comments are shown.
#[derive(Clone)]
pub struct Style {
    language: Language,
    masker: Option<Arc<Masker>>,
    max_bytes: usize,
}

impl Gateway {
    pub(super) fn style(&self, source: &Source) -> Result<Style> {
        Ok(Style {
            language: source.driver()?.engine.language,
            masker: self.masker(source).cloned(),
            max_bytes: source.config().limits.max_result_bytes,
        })
    }
}

impl Style {
    /// Spelled as a query has to spell it.
    fn word(&self, name: &str) -> String {
        self.language.quote_name(name).into_owned()
    }

    fn words(&self, names: &[String]) -> Vec<String> {
        names.iter().map(|name| self.word(name)).collect()
    }

    fn name(&self, name: &Name) -> String {
        match &name.schema {
            Some(schema) if !name.visible => {
                format!("{}.{}", self.word(schema), self.word(&name.name))
            }
            _ => self.word(&name.name),
        }
    }

    /// Free text from the catalog, which can hold personal data like any value.
    fn text(&self, text: Option<&str>, max_bytes: usize) -> Option<String> {
        let text = text.map(str::trim).filter(|text| !text.is_empty())?;
        Some(clipped(
            text,
            max_bytes.min(self.max_bytes / 8),
            self.masker.as_ref(),
        ))
    }

    fn brief(&self, comment: Option<&str>) -> Option<String> {
        self.text(comment, LISTED_COMMENT_BYTES)
    }
}

fn kind_name(kind: RelationKind) -> &'static str {
    match kind {
        RelationKind::Table => "table",
        RelationKind::View => "view",
        RelationKind::MaterializedView => "materialized view",
    }
}

fn mode_name(parameter: &Parameter) -> &'static str {
    match parameter.mode {
        Mode::In => "IN",
        Mode::Out => "OUT",
        Mode::InOut => "INOUT",
    }
}
