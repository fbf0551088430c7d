//! What each engine's rules are told about a name in the query.

use crate::query::name::Name;

/// A name in the query that may be a catalog's.
pub struct Mention<'a> {
    pub schema: Option<Name>,
    pub name: Name,
    /// As written, with its schema.
    pub path: &'a str,
}
