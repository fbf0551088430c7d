//! Cells, and the sink that masks, cuts and encodes them. No I/O.

mod document;
mod escape;
mod mask;
mod misread;
mod row;
mod sink;
mod table;
#[cfg(test)]
mod tests;
mod warnings;

pub use escape::push_json_string;
pub use mask::Masker;
pub use row::Row;
pub use sink::Sink;
pub use table::Table;
pub use warnings::Warnings;

use crate::encoding::Encoding;

/// One value, borrowed from the driver's buffer.
#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    /// The exact digits of a decimal, of money, or of an integer beyond `i64`.
    Decimal(&'a str),
    Float32(f32),
    Float64(f64),
    /// A date, time, timestamp or interval, already in its final form. Never masked.
    Temporal(&'a str),
    /// Text that should be UTF-8. Bytes that are not become U+FFFD, and draw a warning.
    Text(&'a [u8]),
    /// The same, in any encoding.
    Encoded(&'a [u8], Encoding),
    Binary(&'a [u8]),
    /// A document that the engine vouches for as JSON.
    Json(&'a str),
}

/// How a row is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Rows are fitted to [`Table::into_compact`].
    #[default]
    Arrays,
    /// Rows are fitted to [`Table::into_objects`].
    Objects,
    /// The same, with a space for the `T` of a timestamp, as Python prints one.
    SpacedObjects,
}

/// At most `max_bytes` of `text`, ending on a character boundary, and whether that is less than all of it.
fn clip(text: &str, max_bytes: usize) -> (&str, bool) {
    (
        &text[..text.floor_char_boundary(max_bytes)],
        text.len() > max_bytes,
    )
}
