//! What callers learn of a schema. No I/O.
//!
//! The catalog is a [stream](stream) that passes a reader, which keeps only what it needs. One reader builds the
//! [map](map), which lists, search, joins and the prompt work from. A description is always read afresh.

mod class;
mod credentials;
mod definition;
mod description;
mod draft;
mod finder;
pub mod hint;
pub mod joins;
mod legends;
mod likeness;
mod map;
mod named;
mod nearest;
mod notes;
mod notes_check;
pub mod outline;
mod overview;
mod page;
mod probe;
mod profile;
mod routine_list;
mod sample;
mod search;
mod stream;
mod style;
mod table_list;
mod value_search;
mod words;

pub use class::Class;
pub use credentials::{holds_credential, holds_settings, may_name_settings};
pub use definition::censor;
pub use description::{Description, Fetcher};
pub use draft::Draft;
pub use finder::{RoutineFinder, TableFinder, parameter_key};
pub use legends::{Legends, Readable};
pub use map::{MappedTable, Mapper, SchemaMap};
pub use nearest::{Nearest, cut_name};
pub use notes::{FoldedName, TableNotes};
pub use notes_check::NotesCheck;
pub use overview::Order;
pub use page::{Head, Page};
pub use probe::{Probe, convert_for_column, has_order, list_orders};
pub use routine_list::RoutineList;
pub use sample::{Sample, Stored};
pub use search::Search;
pub use stream::{Reader, Selection};
pub use style::{LISTED_COMMENT_BYTES, Style};
pub use table_list::{ListRequest, TableList};
pub use value_search::{Gap, ValueSearch, choose_tables};
