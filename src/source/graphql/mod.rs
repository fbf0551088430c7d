//! A GraphQL API. Its types are tables, its root fields are procedures, and it takes documents as queries.

mod schema;

use std::ops::ControlFlow;
use std::time::Instant;

use async_trait::async_trait;
use hyper::Method;
use hyper::header::HeaderValue;
use serde::Deserialize;
use serde_json::value::RawValue;

use self::schema::{INTROSPECTION, Schema};
use super::api::{self, Client, Reply, Request};
use super::call::Call;
use super::driver::{Connection, Driver, Health, Target, Visit};
use super::schema::{Relation, Routine, Scan};
use crate::engine;
use crate::error::{Error, Kind, Result, Step};
use crate::query::{Statement, Value, members};
use crate::rows::{Cell, Sink, push_json_string};

pub static DRIVER: Driver = Driver {
    engine: &engine::GRAPHQL,
    blocks: false,
    connect: |target| Box::pin(connect(target)),
};

/// Errors in a list repeat for each of its elements.
const ERRORS_SHOWN: usize = 10;

struct GraphQl {
    client: Client,
    /// Read when first needed: a query needs none, and some servers give none.
    schema: Option<Schema>,
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    errors: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Complaint {
    message: String,
}

/// Proves the key with the cheapest query there is, so that the pool can space out a wrong one.
async fn connect(target: &Target<'_>) -> Result<Box<dyn Connection>> {
    let mut client = Client::new(target)?;
    let probe = request(&client, "{__typename}", "{}", true);
    match client
        .send(probe, target.deadline)
        .await
        .and_then(|reply| answer(&judged(reply)?).map(drop))
    {
        Ok(()) => Ok(Box::new(GraphQl {
            client,
            schema: None,
        })),
        Err(error) if matches!(error.kind, Kind::Connect(_) | Kind::Timeout) => Err(error),
        Err(error) => Err(Error::connect(Step::Open, error.message)),
    }
}

impl GraphQl {
    async fn schema(&mut self, deadline: Instant) -> Result<&Schema> {
        let schema = match self.schema.take() {
            Some(schema) => schema,
            None => {
                let request = Request {
                    is_catalog: true,
                    ..request(&self.client, INTROSPECTION, "{}", true)
                };
                let reply = judged(self.client.send(request, deadline).await?)?;
                whole_data(&reply).and_then(Schema::read).map_err(|error| {
                    Error::engine(format!(
                        "introspection failed, so only query_database works here: {error}"
                    ))
                })?
            }
        };
        Ok(self.schema.insert(schema))
    }

    async fn run(&mut self, request: Request, sink: &mut Sink, deadline: Instant) -> Result<()> {
        let reply = judged(self.client.send(request, deadline).await?)?;
        let answer = answer(&reply)?;
        match answer.complaints() {
            Some(complaints) if answer.has_data() => {
                sink.warn_of_loss(&format!("Parts of the answer are missing. {complaints}"));
            }
            Some(complaints) => return Err(Error::engine(complaints)),
            None => {}
        }
        reply.add_warnings(sink);
        let data = answer.data.map_or("null", RawValue::get);
        sink.advise_on_cut("Send a query with fewer fields, or with filter or paging arguments.");
        sink.set_columns(["data"])?;
        let _: ControlFlow<()> = sink.push(|row| row.cell(Cell::Json(data)));
        Ok(())
    }
}

#[async_trait(?Send)]
impl Connection for GraphQl {
    async fn read(
        &mut self,
        statement: &Statement,
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        let variables = if let [Value::Text(variables)] = statement.values() {
            variables
        } else {
            "{}"
        };
        self.run(
            request(&self.client, statement.text(), variables, true),
            sink,
            deadline,
        )
        .await
    }

    async fn relations(
        &mut self,
        scan: &Scan,
        visit: Visit<'_, Relation>,
        deadline: Instant,
    ) -> Result<()> {
        api::visit_tables(scan, self.schema(deadline).await?.tables(), visit);
        Ok(())
    }

    async fn routines(&mut self, visit: Visit<'_, Routine>, deadline: Instant) -> Result<()> {
        let _: ControlFlow<()> = self.schema(deadline).await?.routines().try_for_each(visit);
        Ok(())
    }

    async fn call(
        &mut self,
        call: &Call,
        rows: &mut Sink,
        _: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        let (document, variables) = self.schema(deadline).await?.operation(call)?;
        self.run(
            request(&self.client, &document, &variables, call.routine.only_reads),
            rows,
            deadline,
        )
        .await
    }

    async fn inspect(&mut self, deadline: Instant) -> Result<Health> {
        let count = self
            .schema(deadline)
            .await
            .map(|schema| schema.routines().count());
        let listed = count
            .as_ref()
            .map_or_else(|_| String::new(), |count| format!(", {count} operations"));
        let mut health = self.client.health(&format!("GraphQL{listed}"));
        health
            .warnings
            .extend(count.err().map(|error| format!("{:.300}", error.message)));
        Ok(health)
    }

    async fn reset(&mut self) -> bool {
        self.client.is_fresh()
    }
}

fn request(client: &Client, document: &str, variables: &str, only_reads: bool) -> Request {
    let mut body = String::from(r#"{"query":"#);
    push_json_string(&mut body, document);
    body.extend([r#","variables":"#, variables, "}"]);
    let body = Some((HeaderValue::from_static("application/json"), body.into()));
    Request {
        body,
        ..client.request(Method::POST, "", only_reads)
    }
}

/// Servers give a document's own mistakes with status 200, 400 or 422.
fn judged(reply: Reply) -> Result<Reply> {
    let has_errors = || {
        answer(&reply).is_ok_and(|answer| answer.errors.is_some_and(|errors| !errors.is_empty()))
    };
    if matches!(reply.status, 400 | 422) && has_errors() {
        Ok(reply)
    } else {
        reply.success()
    }
}

fn answer(reply: &Reply) -> Result<Answer<'_>> {
    let answer = serde_json::from_slice::<Answer>(&reply.body).ok();
    answer
        .filter(|answer| answer.data.is_some() || answer.errors.is_some())
        .ok_or_else(|| {
            let Reply {
                status, media_type, ..
            } = reply;
            Error::engine(format!(
                "the answer ({status}, {media_type:.60}) is not GraphQL; check the source's URL"
            ))
        })
}

/// The data of an answer that must be whole.
fn whole_data(reply: &Reply) -> Result<&str> {
    let answer = answer(reply)?;
    match answer.complaints() {
        Some(complaints) => Err(Error::engine(complaints)),
        None => Ok(answer.data.map_or("null", RawValue::get)),
    }
}

impl Answer<'_> {
    /// Whether any root field has a value.
    fn has_data(&self) -> bool {
        let fields = self
            .data
            .and_then(|data| members(data).ok())
            .unwrap_or_default();
        fields.iter().any(|(_, value)| value.get() != "null")
    }

    fn complaints(&self) -> Option<String> {
        let errors = self.errors.as_ref().filter(|errors| !errors.is_empty())?;
        let message = |error: &&RawValue| {
            serde_json::from_str(error.get())
                .map_or_else(|_| error.get().into(), |Complaint { message }| message)
        };
        let mut messages: Vec<String> = errors.iter().take(ERRORS_SHOWN).map(message).collect();
        messages.dedup();
        messages.extend(
            (errors.len() > ERRORS_SHOWN).then(|| format!("{} errors in all", errors.len())),
        );
        // The gateway masks this and cuts it well before the end.
        Some(format!("GraphQL errors: {:.16000}", messages.join("; ")))
    }
}
