//! What a source's queries are written in.

use std::borrow::Cow;

use super::Dialect;

/// The language of a source's queries, which decides the guard that reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Sql(Dialect),
    GraphQl,
    /// A find or a pipeline, as one JSON object.
    Mongo,
    /// The source takes no queries, only calls to its procedures.
    None,
}

impl Language {
    /// Writes a name from the catalog as a query must spell it.
    pub fn quote_name(self, name: &str) -> Cow<'_, str> {
        match self {
            Self::Sql(dialect) => dialect.quote_name(name),
            Self::GraphQl | Self::Mongo | Self::None => name.into(),
        }
    }
}
