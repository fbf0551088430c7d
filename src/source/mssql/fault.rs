//! The ways in which a request fails, before they are worded for the caller.

use super::packet::Fields;

/// An error of this class or a higher one ends the session.
const FATAL_CLASS: u8 = 20;

/// Why a request gave no whole answer.
pub enum Fault {
    /// The first error of a request that has ended. After any other fault the wire is out of step.
    Server(ServerError),
    /// A row is longer than `max_row_bytes`.
    LongRow,
    /// Text outside ASCII, in a collation that rowgate does not know.
    UnknownCodePage,
    /// The connection failed, or its bytes are not TDS.
    Broken(String),
}

/// An error or a warning, as the server sent it.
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
        // TDS 7.2 widened the line number.
        let line = token.number(4).or_else(|| token.number(2))? as u32;
        Some(Self {
            number,
            class,
            line,
            procedure,
            message,
        })
    }

    /// Whether the server ends the session after this error.
    pub fn is_fatal(&self) -> bool {
        self.class >= FATAL_CLASS
    }
}

pub fn malformed(reason: &str) -> Fault {
    Fault::Broken(format!("the answer is not TDS: {reason}"))
}
