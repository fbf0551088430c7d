//! A statement with bound values, as a call of `sp_executesql`.

use crate::source::mssql::collation::Collation;
use crate::source::mssql::packet::utf16;
use crate::source::mssql::tds::NO_LENGTH;
use crate::source::mssql::tds::data_type::{
    DECIMAL, IMAGE, NTEXT, NULLABLE_BIT, NULLABLE_FLOAT, NULLABLE_INTEGER, NVARCHAR, VARBINARY,
};
use crate::source::mssql::wire::Argument;

/// No name, the procedure's number, and no options.
const EXECUTE_SQL: [u8; 6] = [0xff, 0xff, 10, 0, 0, 0];
/// A longer value has to be `ntext` or `image`, which few operators take.
const MAX_SHORT_BYTES: u16 = 8000;

pub fn encode_call(sql: &str, arguments: &[Argument], Collation(collation): Collation) -> Vec<u8> {
    let mut declarations = Vec::new();
    let mut values = Vec::new();
    for (number, argument) in (1..).zip(arguments) {
        let name = format!("@P{number}");
        let (data_type, value) = encode(argument, collation);
        declarations.push(format!("{name} {data_type}"));
        values.extend(encode_parameter(&name, &value));
    }
    let encode_text =
        |text: &str| encode_parameter("", &encode_long(NTEXT, &collation, &utf16(text)));
    let sql = encode_text(sql);
    let declarations = encode_text(&declarations.join(","));
    [&EXECUTE_SQL[..], &sql, &declarations, &values].concat()
}

/// Encodes a parameter with the status 0, which makes it an input.
fn encode_parameter(name: &str, value: &[u8]) -> Vec<u8> {
    [&[name.len() as u8][..], &utf16(name), &[0], value].concat()
}

/// Gives the type as T-SQL declares it, and the type and value as they travel.
fn encode(argument: &Argument, collation: [u8; Collation::BYTES]) -> (String, Vec<u8>) {
    let is_short = |bytes: &[u8]| bytes.len() <= MAX_SHORT_BYTES.into();
    let (data_type, value) = match argument {
        Argument::Null => ("NVARCHAR(4000)", encode_short(NVARCHAR, &collation, None)),
        Argument::Bool(value) => ("BIT", encode_sized(NULLABLE_BIT, &[], &[u8::from(*value)])),
        // Many functions, such as DATEADD, want an int.
        Argument::Integer(value) => match i32::try_from(*value) {
            Ok(small) => (
                "INT",
                encode_sized(NULLABLE_INTEGER, &[], &small.to_le_bytes()),
            ),
            Err(_) => (
                "BIGINT",
                encode_sized(NULLABLE_INTEGER, &[], &value.to_le_bytes()),
            ),
        },
        Argument::Real(value) => (
            "REAL",
            encode_sized(NULLABLE_FLOAT, &[], &value.to_le_bytes()),
        ),
        Argument::Float(value) => (
            "FLOAT",
            encode_sized(NULLABLE_FLOAT, &[], &value.to_le_bytes()),
        ),
        Argument::Decimal { units, scale } => return encode_decimal(*units, *scale),
        Argument::Text(text) => match utf16(text) {
            bytes if is_short(&bytes) => (
                "NVARCHAR(4000)",
                encode_short(NVARCHAR, &collation, Some(&bytes)),
            ),
            bytes => ("NTEXT", encode_long(NTEXT, &collation, &bytes)),
        },
        Argument::Binary(bytes) if is_short(bytes) => {
            ("VARBINARY(8000)", encode_short(VARBINARY, &[], Some(bytes)))
        }
        Argument::Binary(bytes) => ("IMAGE", encode_long(IMAGE, &[], bytes)),
    };
    (data_type.into(), value)
}

fn encode_decimal(units: i128, scale: u8) -> (String, Vec<u8>) {
    let size = units.unsigned_abs();
    let precision = scale.max(size.checked_ilog10().unwrap_or(0) as u8 + 1);
    let width = match precision {
        ..=9 => 4,
        10..=19 => 8,
        20..=28 => 12,
        _ => 16,
    };
    let value = [&[u8::from(units >= 0)], &size.to_le_bytes()[..width]].concat();
    (
        format!("DECIMAL({precision}, {scale})"),
        encode_sized(DECIMAL, &[precision, scale], &value),
    )
}

fn encode_sized(code: u8, details: &[u8], value: &[u8]) -> Vec<u8> {
    let length = value.len() as u8;
    [&[code, length], details, &[length], value].concat()
}

fn encode_short(code: u8, collation: &[u8], value: Option<&[u8]>) -> Vec<u8> {
    let length = value
        .map_or(NO_LENGTH, |value| value.len() as u16)
        .to_le_bytes();
    [
        &[code][..],
        &MAX_SHORT_BYTES.to_le_bytes(),
        collation,
        &length,
        value.unwrap_or_default(),
    ]
    .concat()
}

fn encode_long(code: u8, collation: &[u8], value: &[u8]) -> Vec<u8> {
    let length = (value.len() as u32).to_le_bytes();
    [&[code][..], &length, collation, &length, value].concat()
}
