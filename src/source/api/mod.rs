//! What the REST and GraphQL drivers share: the DSN, an HTTP client that stays inside a base URL, and typed values.

mod address;
mod client;
mod paging;
mod recode;
mod reply;
mod settings;
mod shape;

use std::ops::ControlFlow;

#[cfg(feature = "rest")]
pub use address::{Address, is_plain_segment};
pub use client::{Client, Request};
pub use reply::Reply;
pub use shape::Shape;

use super::driver::Visit;
use super::schema::{Relation, Scan};

/// Longer descriptions are manuals, and a catalog stays in memory while its connection is open.
const COMMENT_BYTES: usize = 1000;

pub fn comment(text: &str) -> Option<String> {
    let text = text.trim();
    (!text.is_empty()).then(|| text[..text.floor_char_boundary(COMMENT_BYTES)].into())
}

/// An API has tables and no views.
pub fn visit_tables(
    scan: &Scan,
    tables: impl Iterator<Item = Relation>,
    visit: Visit<'_, Relation>,
) {
    if scan.tables {
        let wanted = |table: &Relation| {
            scan.only
                .as_ref()
                .is_none_or(|only| only.name == table.name.name)
        };
        let _: ControlFlow<()> = tables.filter(wanted).try_for_each(visit);
    }
}
