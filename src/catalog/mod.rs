//! What callers learn of a schema. No I/O.
//!
//! The catalog is a [stream](stream) that passes a reader, which keeps only what fits in one answer. Nothing is
//! cached, so an answer is never stale, and a large schema costs time rather than memory.

mod description;
mod finder;
mod listing;
mod nearest;
pub mod outline;
mod page;
mod search;
mod stream;
mod style;

pub use description::{Fetcher, describe};
pub use finder::{RoutineFinder, TableFinder, parameter_key};
pub use listing::{Lister, Subject};
pub use nearest::{Nearest, cut_name, fold};
pub use page::{Head, Page};
pub use stream::{Reader, Selection};
pub use style::{LISTED_COMMENT_BYTES, Style};
