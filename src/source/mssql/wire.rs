//! What the driver needs of a protocol once it is logged in, whichever version of TDS that is.

use std::ops::ControlFlow;

use async_trait::async_trait;

use super::packet::Fields;
use super::reader::Reader;
use super::values::Datum;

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

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Its placeholders are `@P1` and so on.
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

pub type Take<'a> = &'a mut dyn FnMut(Event<'_>) -> ControlFlow<()>;

pub enum Event<'a> {
    /// The start of a result set.
    Columns(&'a [&'a str]),
    Row(&'a [Datum<'a>]),
}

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

pub enum Fault {
    /// The first error of a request that has ended. After any other fault the wire is out of step.
    Server(ServerError),
    LongRow,
    /// Text outside ASCII, in a collation that rowgate does not know.
    UnknownCodePage,
    Broken(String),
}

/// An error or a warning.
pub struct ServerError {
    pub number: u32,
    class: u8,
    pub line: u32,
    pub procedure: String,
    pub message: String,
}

impl ServerError {
    /// Reads the body of an ERROR or INFO token.
    pub fn read(mut token: Fields<'_>) -> Option<Self> {
        let number = token.number(4)? as u32;
        let _state = token.number(1)?;
        let class = token.number(1)? as u8;
        let message = token.text(2)?;
        let _server = token.text(1)?;
        let procedure = token.text(1)?;
        // TDS 7.2 widened it.
        let line = token.number(4).or_else(|| token.number(2))? as u32;
        Some(Self {
            number,
            class,
            line,
            procedure,
            message,
        })
    }

    /// Whether the server ends the session after it.
    pub fn is_fatal(&self) -> bool {
        self.class >= 20
    }
}

pub fn malformed(reason: &str) -> Fault {
    Fault::Broken(format!("the answer is not TDS: {reason}"))
}
