//! A statement with bound values, as a call of `sp_executesql`.

use crate::source::mssql::collation::Collation;
use crate::source::mssql::columns::{
    BIT, DECIMAL, FLOAT, IMAGE, INTEGER, NO_LENGTH, NTEXT, NVARCHAR, VARBINARY,
};
use crate::source::mssql::packet::utf16;
use crate::source::mssql::wire::Argument;

/// No name, the procedure's number, and no options.
const EXECUTE_SQL: [u8; 6] = [0xff, 0xff, 10, 0, 0, 0];
/// A longer value has to be `ntext` or `image`, which few operators take.
const MAX_SHORT_BYTES: u16 = 8000;

pub fn execute_sql(sql: &str, arguments: &[Argument], Collation(collation): Collation) -> Vec<u8> {
    let (mut declarations, mut values) = (Vec::new(), Vec::new());
    for (number, argument) in (1..).zip(arguments) {
        let name = format!("@P{number}");
        let (data_type, value) = encode(argument, collation);
        declarations.push(format!("{name} {data_type}"));
        values.extend(parameter(&name, &value));
    }
    let [sql, declarations] = [sql, &declarations.join(",")]
        .map(|text| parameter("", &long(NTEXT, &collation, &utf16(text))));
    [&EXECUTE_SQL[..], &sql, &declarations, &values].concat()
}

/// Its status, 0, makes it an input.
fn parameter(name: &str, value: &[u8]) -> Vec<u8> {
    [&[name.len() as u8][..], &utf16(name), &[0], value].concat()
}

/// The type as T-SQL declares it, and the type and value as they travel.
fn encode(argument: &Argument, collation: [u8; Collation::BYTES]) -> (String, Vec<u8>) {
    let is_short = |bytes: &[u8]| bytes.len() <= MAX_SHORT_BYTES.into();
    let (data_type, value) = match argument {
        Argument::Null => ("NVARCHAR(4000)", short(NVARCHAR, &collation, None)),
        Argument::Bool(value) => ("BIT", sized(BIT, &[], &[u8::from(*value)])),
        // Many functions, such as DATEADD, want an int.
        Argument::Integer(value) => match i32::try_from(*value) {
            Ok(small) => ("INT", sized(INTEGER, &[], &small.to_le_bytes())),
            Err(_) => ("BIGINT", sized(INTEGER, &[], &value.to_le_bytes())),
        },
        Argument::Real(value) => ("REAL", sized(FLOAT, &[], &value.to_le_bytes())),
        Argument::Float(value) => ("FLOAT", sized(FLOAT, &[], &value.to_le_bytes())),
        Argument::Decimal { units, scale } => return decimal(*units, *scale),
        Argument::Text(text) => match utf16(text) {
            bytes if is_short(&bytes) => {
                ("NVARCHAR(4000)", short(NVARCHAR, &collation, Some(&bytes)))
            }
            bytes => ("NTEXT", long(NTEXT, &collation, &bytes)),
        },
        Argument::Binary(bytes) if is_short(bytes) => {
            ("VARBINARY(8000)", short(VARBINARY, &[], Some(bytes)))
        }
        Argument::Binary(bytes) => ("IMAGE", long(IMAGE, &[], bytes)),
    };
    (data_type.into(), value)
}

fn decimal(units: i128, scale: u8) -> (String, Vec<u8>) {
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
        sized(DECIMAL, &[precision, scale], &value),
    )
}

fn sized(code: u8, details: &[u8], value: &[u8]) -> Vec<u8> {
    let length = value.len() as u8;
    [&[code, length], details, &[length], value].concat()
}

fn short(code: u8, collation: &[u8], value: Option<&[u8]>) -> Vec<u8> {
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

fn long(code: u8, collation: &[u8], value: &[u8]) -> Vec<u8> {
    let length = (value.len() as u32).to_le_bytes();
    [&[code][..], &length, collation, &length, value].concat()
}
