//! The collections that a MongoDB query reads. Rules hide only whole ones, so no query has to be rewritten.

use crate::error::Result;
use crate::query::{MongoQuery, Params, Statement};
use crate::source::schema::Name;

/// Lists them once each, the query's own first. It fails for a query that the guard would refuse.
pub fn list_collections(text: &str) -> Result<Vec<Name>> {
    let statement = Statement::mongo(text, &Params::default(), &[])?;
    let query = MongoQuery::parse(statement.text())?;
    let mut joined = query.find_joined()?;
    joined.remove(&query.collection);
    let names = [query.collection].into_iter().chain(joined);
    Ok(names.map(Name::bare).collect())
}
