//! Rows and parameters on the wire. The client lays out each message in BLR, and the server converts to or from that.

use super::charset::OCTETS;
use super::describe::{Column, Type};
use super::values::{self, Datum};
use super::wire::Wire;
use crate::encoding::Encoding;
use crate::error::{Error, Result};

/// The longest text outside a BLOB.
pub const MAX_TEXT_BYTES: usize = 32_765;
/// Room for an INT128 or a DECFLOAT, which the server is asked to write out.
const DIGITS_BYTES: u8 = 64;

/// The codes of BLR, Firebird's binary language for the layout of a message.
mod blr {
    pub const SHORT: u8 = 7;
    pub const QUAD: u8 = 9;
    pub const FLOAT: u8 = 10;
    pub const DATE: u8 = 12;
    pub const TIME: u8 = 13;
    pub const TEXT: u8 = 14;
    pub const TEXT_IN_CHARSET: u8 = 15;
    pub const INT64: u8 = 16;
    pub const BOOLEAN: u8 = 23;
    pub const DOUBLE: u8 = 27;
    pub const TIME_WITH_OFFSET: u8 = 30;
    pub const TIMESTAMP_WITH_OFFSET: u8 = 31;
    pub const TIMESTAMP: u8 = 35;
    pub const VARYING: u8 = 37;
    pub const VARYING_IN_CHARSET: u8 = 38;
    /// Version 5, begin, message 0.
    pub const HEAD: [u8; 4] = [5, 2, 4, 0];
    /// End, end of command.
    pub const TAIL: [u8; 2] = [255, 76];
}

/// A parameter's value as it is sent.
pub enum Argument {
    Null,
    Bool(bool),
    Integer(i64),
    Double(f64),
    /// In the connection's character set.
    Text(Vec<u8>),
    Binary(Vec<u8>),
    /// A BLOB that has been stored on the server.
    Blob([u8; 8]),
}

pub fn put_arguments(wire: &mut Wire, arguments: &[Argument]) {
    if arguments.is_empty() {
        wire.put_bytes(&[]).put(&[0, 0]);
        return;
    }
    let types = arguments.iter().map(|argument| match argument {
        Argument::Null => vec![blr::TEXT, 0, 0],
        Argument::Bool(_) => vec![blr::BOOLEAN],
        Argument::Integer(_) => vec![blr::INT64, 0],
        Argument::Double(_) => vec![blr::DOUBLE],
        Argument::Text(bytes) => append_length(&[blr::TEXT], bytes.len()),
        Argument::Binary(bytes) => append_length(&[blr::TEXT_IN_CHARSET, OCTETS, 0], bytes.len()),
        Argument::Blob(_) => vec![blr::QUAD, 0],
    });
    let mut nulls = vec![0; arguments.len().div_ceil(8)];
    for (at, argument) in arguments.iter().enumerate() {
        nulls[at / 8] |= u8::from(matches!(argument, Argument::Null)) << (at % 8);
    }
    // The layout, the message's number, and the count of messages.
    wire.put_bytes(&build_layout(types.collect()))
        .put(&[0, 1])
        .put_fixed(&nulls);
    for argument in arguments {
        match argument {
            Argument::Null => continue,
            Argument::Bool(flag) => wire.put_fixed(&[u8::from(*flag)]),
            Argument::Integer(number) => wire.put_fixed(&number.to_be_bytes()),
            Argument::Double(number) => wire.put_fixed(&number.to_be_bytes()),
            Argument::Text(bytes) | Argument::Binary(bytes) => wire.put_fixed(bytes),
            Argument::Blob(id) => wire.put_fixed(id),
        };
    }
}

/// The layout that [`read_row`] reads.
pub fn build_row_layout(columns: &[Column]) -> Result<Vec<u8>> {
    let types = columns.iter().map(encode_type).collect::<Result<_>>()?;
    Ok(build_layout(types))
}

/// The BLR of the type in which a column is fetched.
fn encode_type(column: &Column) -> Result<Vec<u8>> {
    Ok(match column.data_type {
        Type::Boolean => vec![blr::BOOLEAN],
        Type::Exact {
            bytes: ..=8,
            decimals,
        } => vec![blr::INT64, decimals.wrapping_neg()],
        Type::Exact { .. } | Type::DecFloat | Type::Null => vec![blr::VARYING, DIGITS_BYTES, 0],
        Type::Float => vec![blr::FLOAT],
        Type::Double => vec![blr::DOUBLE],
        Type::Date => vec![blr::DATE],
        Type::Time { is_zoned: false } => vec![blr::TIME],
        Type::Time { is_zoned: true } => vec![blr::TIME_WITH_OFFSET],
        Type::Timestamp { is_zoned: false } => vec![blr::TIMESTAMP],
        Type::Timestamp { is_zoned: true } => vec![blr::TIMESTAMP_WITH_OFFSET],
        Type::Text { bytes, charset, .. } => {
            append_length(&[blr::VARYING_IN_CHARSET, charset, 0], bytes.into())
        }
        Type::Blob(_) => vec![blr::QUAD, 0],
        Type::Unsupported => {
            let name = &column.name;
            return Err(Error::engine(format!(
                "{name} is an array, which cannot be read whole. Leave it out, or select its elements, as in {name}[1]"
            )));
        }
    })
}

/// `None` for a row with more text than `max_bytes`, which is read to its end but not kept.
pub fn read_row(
    wire: &mut Wire,
    columns: &[Column],
    encoding: Encoding,
    max_bytes: usize,
) -> Result<Option<Vec<Datum>>> {
    let nulls = wire.read_fixed(columns.len().div_ceil(8))?;
    let mut row = Vec::with_capacity(columns.len());
    let mut bytes = 0usize;
    for (at, column) in columns.iter().enumerate() {
        let is_null = (nulls[at / 8] >> (at % 8)) & 1 == 1;
        let datum = if is_null {
            Datum::Null
        } else {
            read_datum(wire, column.data_type, encoding)?
        };
        bytes = bytes.saturating_add(datum.bytes().len());
        if bytes <= max_bytes {
            row.push(datum);
        }
    }
    Ok((bytes <= max_bytes).then_some(row))
}

fn read_datum(wire: &mut Wire, data_type: Type, encoding: Encoding) -> Result<Datum> {
    Ok(match data_type {
        Type::Boolean => Datum::Bool(wire.read_array::<4>()?[0] != 0),
        Type::Exact {
            bytes: ..=8,
            decimals,
        } => values::scale(i64::from_be_bytes(wire.read_array()?), decimals),
        Type::Exact { .. } | Type::DecFloat | Type::Null | Type::Unsupported => {
            let digits =
                String::from_utf8_lossy(&wire.read_bytes(DIGITS_BYTES.into())?).into_owned();
            match (data_type, digits.parse()) {
                (Type::Exact { decimals: 0, .. }, Ok(integer)) => Datum::Integer(integer),
                _ => Datum::Decimal(digits),
            }
        }
        Type::Float => Datum::Float32(f32::from_be_bytes(wire.read_array()?)),
        Type::Double => Datum::Float64(f64::from_be_bytes(wire.read_array()?)),
        Type::Date => values::format_date(wire.read_number()?.cast_signed()),
        Type::Time { is_zoned } | Type::Timestamp { is_zoned } => {
            let day = match data_type {
                Type::Timestamp { .. } => Some(wire.read_number()?.cast_signed()),
                _ => None,
            };
            let ticks = wire.read_number()?;
            let offset_minutes = if is_zoned {
                Some(read_offset(wire)?)
            } else {
                None
            };
            values::format_time(day, ticks, offset_minutes)
        }
        Type::Text {
            bytes,
            charset: OCTETS,
            ..
        } => Datum::Binary(wire.read_bytes(bytes.into())?),
        Type::Text {
            bytes, is_padded, ..
        } => {
            let mut text = wire.read_bytes(bytes.into())?;
            if is_padded && text.len() > data_type.characters() {
                // A CHAR arrives padded to its length in bytes, which may be four times that in characters.
                let (decoded, _) = encoding.decode(&text);
                let excess = decoded
                    .chars()
                    .count()
                    .saturating_sub(data_type.characters());
                let spaces = text.iter().rev().take_while(|byte| **byte == b' ').count();
                text.truncate(text.len() - excess.min(spaces));
            }
            Datum::Text(text)
        }
        Type::Blob(content) => Datum::Blob {
            id: wire.read_array()?,
            content,
        },
    })
}

/// Minutes east of UTC. They follow the number of the zone.
fn read_offset(wire: &mut Wire) -> Result<i16> {
    let [.., high, low] = wire.read_array::<8>()?;
    Ok(i16::from_be_bytes([high, low]))
}

fn append_length(head: &[u8], length: usize) -> Vec<u8> {
    [head, &(length as u16).to_le_bytes()].concat()
}

/// Each value is followed by its NULL flag.
fn build_layout(types: Vec<Vec<u8>>) -> Vec<u8> {
    let mut layout = append_length(&blr::HEAD, 2 * types.len());
    for data_type in types {
        layout.extend(data_type);
        layout.extend([blr::SHORT, 0]);
    }
    layout.extend(blr::TAIL);
    layout
}
