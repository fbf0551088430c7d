//! MongoDB 4.4 and later: finds and reading pipelines, each document as one JSON value.

#[cfg_attr(windows, path = "no_bridge.rs")]
mod bridge;
mod catalog;
mod collections;
mod command;
mod connect;
mod date;
mod doubts;
mod expression;
mod filter;
mod from_json;
mod hello;
mod indexable;
mod link;
mod members;
#[cfg(all(test, unix))]
#[expect(dead_code, reason = "it is here to be compiled and tested")]
mod no_bridge;
mod options;
mod preference;
mod reading;
mod settings;
mod stage;
mod stop;
mod survey;
mod to_json;
mod transport;

use std::ops::ControlFlow;
use std::time::Instant;

use async_trait::async_trait;
use mongodb::bson::RawDocument;

use self::command::{Entry, Read};
use self::filter::Width;
use self::link::{Database, Link};
use self::to_json::Json;
use super::driver::{Connection, Driver, Health, Visit};
use super::schema::{Relation, Scan, Survey};
use crate::engine;
use crate::error::{Error, Result};
use crate::query::{MongoQuery, Statement};
use crate::rows::{Cell, Sink};

pub static DRIVER: Driver = Driver {
    engine: &engine::MONGODB,
    blocks: true,
    check_dsn: |credentials, source| settings::Settings::new(credentials, source).map(drop),
    connect: |target| {
        Box::pin(async move {
            let (link, database) = connect::open(target).await?;
            let max_row_bytes = target.config.limits.max_row_bytes;
            Ok(Box::new(Mongo {
                link,
                database,
                max_row_bytes,
            }) as Box<dyn Connection>)
        })
    },
};

/// Up to here a document is converted whole, so that the mark of a cut gives the length of its JSON.
const WHOLE_JSON_BYTES: usize = 256 << 10;

const ONE_READING: &str = "With .$ in a projection, or this text or geospatial index, a bare value in a filter matches \
    one type only: 24 hex digits an ObjectId, another string a string, and a fraction a double. If the field holds \
    another type, write it, as in {\"$date\":\"…\"}.";

/// One connection to MongoDB.
struct Mongo {
    // Dropped before the link, whose runtime the client needs to the last.
    database: Database,
    link: Link,
    max_row_bytes: usize,
}

#[async_trait(?Send)]
impl Connection for Mongo {
    async fn read(
        &mut self,
        statement: &Statement,
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        let query = MongoQuery::parse(statement.text())?;
        let rows_wanted = sink.rows_wanted();
        let build = |width| command::build(&query, width, rows_wanted, self.max_row_bytes);
        let mut width = command::choose_width(&query);
        let Read { command, form } = build(width)?;
        let database = &self.database;
        let max_row_bytes = self.max_row_bytes;
        self.link.run(deadline, async {
            database.wake().await?;
            collections::refuse_secrets(database, &query.collection, deadline).await?;
            for joined in query.find_joined()? {
                collections::refuse_secrets(database, &joined, deadline).await?;
                catalog::require(database, &joined, deadline).await?;
            }
            let misread_fields = find_misread_fields(database, &query, deadline).await?;
            // The sink is left untouched until the server answers, so that a stale connection can be replaced.
            let is_empty = std::cell::Cell::new(true);
            let mut each = |element: &RawDocument| {
                if is_empty.take() {
                    name_column(sink)?;
                }
                push(sink, form.read_entry(element)?, max_row_bytes)
            };
            let batch = form.batch_documents();
            let mut outcome = database
                .visit_in_batches(command, batch, deadline, &mut each)
                .await;
            // A compound text index needs a plain equality, and a partial index the very values that it holds.
            if width == Width::Every
                && is_empty.get()
                && outcome.is_err()
                && database.lacked_index()
            {
                width = Width::One;
                outcome = database
                    .visit_in_batches(build(width)?.command, batch, deadline, &mut each)
                    .await;
            }
            outcome?;
            if is_empty.get() {
                catalog::require(database, &query.collection, deadline).await?;
                name_column(sink)?;
            }
            if width == Width::One && build(Width::One)?.command != build(Width::Every)?.command {
                sink.warn(ONE_READING);
            }
            for json in [query.filter, query.projection, query.pipeline]
                .into_iter()
                .flatten()
            {
                doubts::warn(json, sink);
            }
            for field in &misread_fields {
                doubts::warn_of_date_field(field, sink);
            }
            Ok(())
        })
    }

    async fn relations(
        &mut self,
        scan: &Scan,
        visit: Visit<'_, Relation>,
        deadline: Instant,
    ) -> Result<()> {
        self.link.run(deadline, async {
            self.database.wake().await?;
            catalog::scan_relations(&self.database, scan, visit, deadline).await
        })
    }

    async fn survey(&mut self, deadline: Instant) -> Result<Survey> {
        self.link.run(deadline, async {
            self.database.wake().await?;
            survey::take(&self.database, deadline).await
        })
    }

    async fn inspect(&mut self, deadline: Instant) -> Result<Health> {
        self.link.run(deadline, async {
            self.database.wake().await?;
            catalog::check_health(&self.database, deadline).await
        })
    }

    async fn reset(&mut self) -> bool {
        self.link
            .run(Instant::now() + link::GRACE, self.database.settle())
            .is_ok()
    }
}

/// Finds the fields of dates that the query tests with something that is no date.
async fn find_misread_fields(
    database: &Database,
    query: &MongoQuery<'_>,
    deadline: Instant,
) -> Result<Vec<String>> {
    let mut suspects = Vec::new();
    for json in [query.filter, query.pipeline].into_iter().flatten() {
        doubts::find_suspect_fields(json, &mut suspects);
    }
    if suspects.is_empty() {
        return Ok(suspects);
    }
    let mut fields = catalog::find_date_fields(database, &query.collection, deadline).await?;
    fields.retain(|field| suspects.contains(field));
    Ok(fields)
}

fn name_column(sink: &mut Sink) -> Result<()> {
    sink.advise_on_cut("Ask for fewer fields with a projection.");
    sink.advise_on_paging("Filter, aggregate, or page with sort and skip.");
    sink.set_columns(["document"])
}

fn push(sink: &mut Sink, entry: Entry<'_>, max_row_bytes: usize) -> Result<ControlFlow<()>> {
    let document = match entry {
        Entry::Filler => return Ok(ControlFlow::Continue(())),
        Entry::Withheld(size) => return push_too_long(sink, size, max_row_bytes),
        Entry::Document(document) => document,
    };
    let size = document.as_bytes().len();
    if size > max_row_bytes {
        return push_too_long(sink, size, max_row_bytes);
    }
    let json = Json::new(document, sink.bytes_wanted().max(WHOLE_JSON_BYTES))?;
    let mut is_shown = false;
    let flow = sink.push(|row| {
        is_shown = true;
        if json.is_whole() {
            row.cell(Cell::Json(&json.text));
        } else {
            row.head(
                Cell::Text(json.text.as_bytes()),
                size.max(json.text.len()),
                " bytes",
            );
        }
    });
    if is_shown && json.has_replaced_bytes {
        sink.warn("A string holds bytes that are not UTF-8. They were replaced with U+FFFD.");
    }
    Ok(flow)
}

/// A document that is skipped, or that only shows that there are more, fails nothing.
fn push_too_long(sink: &mut Sink, size: usize, max_row_bytes: usize) -> Result<ControlFlow<()>> {
    let mut is_wanted = false;
    let flow = sink.push(|_| is_wanted = true);
    if !is_wanted {
        return Ok(flow);
    }
    Err(Error::engine(format!(
        "a document of {size} bytes is longer than max_row_bytes ({max_row_bytes}). \
         Leave its large fields out with a projection"
    )))
}
