//! What the driver needs of a protocol once it is logged in, whichever version of TDS that is.

use std::ops::ControlFlow;

use async_trait::async_trait;

use super::fault::Fault;
use super::reader::Reader;
use super::values::Datum;

/// One version of TDS: it writes requests, and turns the tokens of their answers into events.
#[async_trait(?Send)]
pub trait Wire {
    /// Sends a request on the reader's channel, and reads its results until they end or `take` breaks.
    async fn run(
        &mut self,
        request: Request<'_>,
        reader: &mut Reader<'_>,
        take: Take<'_>,
    ) -> Result<(), Fault>;
}

/// A statement with its bound values.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The statement, whose placeholders are `@P1` and so on.
    pub sql: &'a str,
    pub arguments: &'a [Argument],
    /// How much of a long value is worth keeping.
    pub bytes_wanted: usize,
}

impl<'a> Request<'a> {
    pub fn batch(sql: &'a str) -> Self {
        Self {
            sql,
            arguments: &[],
            bytes_wanted: usize::MAX,
        }
    }
}

/// Receives the events of an answer, and breaks once it wants no more.
pub type Take<'a> = &'a mut dyn FnMut(Event<'_>) -> ControlFlow<()>;

/// One step of an answer.
pub enum Event<'a> {
    /// The start of a result set.
    Columns(&'a [&'a str]),
    Row(&'a [Datum<'a>]),
}

/// A bound value, in the type that it is sent as.
#[derive(Debug, PartialEq)]
pub enum Argument {
    Null,
    Bool(bool),
    Integer(i64),
    Decimal { units: i128, scale: u8 },
    Real(f32),
    Float(f64),
    Text(String),
    Binary(Vec<u8>),
}
