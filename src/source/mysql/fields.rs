//! Values as they travel: the rows of both protocols, and the parameters of a prepared statement.

use std::array;
use std::borrow::Cow;

use mysql_common::constants::{ColumnFlags, ColumnType, Command};
use mysql_common::io::{BufMutExt, ParseBuf};
use mysql_common::packets::Column;

/// What stands for NULL in a row of the text protocol.
const NULL_MARK: u8 = 0xfb;

/// One value of a row in the binary protocol.
pub enum Field<'a> {
    Null,
    Integer(i64),
    /// An integer beyond `i64`.
    Digits(String),
    Float(f32),
    Double(f64),
    /// In the form that results have.
    Temporal(String),
    Bytes(Cow<'a, [u8]>),
}

/// A bound value, in the type under which it is sent.
pub enum Parameter<'a> {
    Null,
    Integer(i64),
    Double(f64),
    Decimal(&'a str),
    Text(Cow<'a, str>),
    Binary(Vec<u8>),
    DateTime(DateTime),
}

/// A date and time that need not exist, since MySQL stores dates whose month or day is 0.
pub struct DateTime {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
}

impl Field<'_> {
    pub fn unsigned(value: u64) -> Self {
        value
            .try_into()
            .map_or_else(|_| Self::Digits(value.to_string()), Self::Integer)
    }
}

/// `None` if the row does not fit its columns.
pub fn parse_binary_row<'a>(columns: &[Column], row: &'a [u8]) -> Option<Vec<Field<'a>>> {
    // The bitmap of NULLs starts at its third bit.
    const OFFSET: usize = 2;
    let mut rest = ParseBuf(row.get(1..)?);
    let nulls = rest.checked_eat((columns.len() + OFFSET).div_ceil(8))?;
    let fields = columns.iter().zip(OFFSET..).map(|(column, bit)| {
        let is_null = (nulls[bit / 8] >> (bit % 8)) & 1 == 1;
        if is_null {
            Some(Field::Null)
        } else {
            parse_field(column, &mut rest)
        }
    });
    fields.collect()
}

/// The first `N` values of a row in the text protocol. An empty one is `None`, as NULL is.
pub fn parse_text_row<const N: usize>(row: &[u8]) -> [Option<String>; N] {
    let mut rest = ParseBuf(row);
    array::from_fn(|_| {
        if let [NULL_MARK, after @ ..] = rest.0 {
            rest.0 = after;
            return None;
        }
        let bytes = rest
            .checked_eat_lenenc_str()
            .filter(|bytes| !bytes.is_empty())?;
        Some(String::from_utf8_lossy(bytes).into_owned())
    })
}

/// The command that runs a prepared statement. mysql_common's own can bind neither decimals nor binary strings.
pub fn encode_execute(statement: u32, wants_cursor: bool, parameters: &[Parameter<'_>]) -> Vec<u8> {
    let mut packet = vec![Command::COM_STMT_EXECUTE as u8];
    packet.extend(statement.to_le_bytes());
    packet.push(wants_cursor.into());
    // The number of iterations.
    packet.extend(1_u32.to_le_bytes());
    if parameters.is_empty() {
        return packet;
    }
    let mut nulls = vec![0; parameters.len().div_ceil(8)];
    for (index, parameter) in parameters.iter().enumerate() {
        if matches!(parameter, Parameter::Null) {
            nulls[index / 8] |= 1 << (index % 8);
        }
    }
    packet.extend(nulls);
    // The types follow.
    packet.push(1);
    for parameter in parameters {
        packet.extend([parameter.column_type() as u8, 0]);
    }
    for parameter in parameters {
        parameter.write(&mut packet);
    }
    packet
}

pub fn encode_fetch(statement: u32, rows: u32) -> Vec<u8> {
    let mut packet = vec![Command::COM_STMT_FETCH as u8];
    packet.extend(statement.to_le_bytes());
    packet.extend(rows.to_le_bytes());
    packet
}

impl Parameter<'_> {
    fn column_type(&self) -> ColumnType {
        match self {
            Self::Null => ColumnType::MYSQL_TYPE_NULL,
            Self::Integer(_) => ColumnType::MYSQL_TYPE_LONGLONG,
            Self::Double(_) => ColumnType::MYSQL_TYPE_DOUBLE,
            Self::Decimal(_) => ColumnType::MYSQL_TYPE_NEWDECIMAL,
            Self::Text(_) => ColumnType::MYSQL_TYPE_VAR_STRING,
            Self::Binary(_) => ColumnType::MYSQL_TYPE_BLOB,
            Self::DateTime(..) => ColumnType::MYSQL_TYPE_DATETIME,
        }
    }

    fn write(&self, packet: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Integer(value) => packet.extend(value.to_le_bytes()),
            Self::Double(value) => packet.extend(value.to_le_bytes()),
            Self::Decimal(digits) => packet.put_lenenc_str(digits.as_bytes()),
            Self::Text(text) => packet.put_lenenc_str(text.as_bytes()),
            Self::Binary(bytes) => packet.put_lenenc_str(bytes),
            Self::DateTime(time) => {
                let [low, high] = time.year.to_le_bytes();
                packet.put_lenenc_str(&[
                    low,
                    high,
                    time.month,
                    time.day,
                    time.hour,
                    time.minute,
                    time.second,
                ]);
            }
        }
    }
}

fn parse_field<'a>(column: &Column, rest: &mut ParseBuf<'a>) -> Option<Field<'a>> {
    use ColumnType as Type;
    let mut integer = |width: usize| {
        let value = u64::from_le_bytes(pad_with_zeros(rest.checked_eat(width)?));
        if column.flags().contains(ColumnFlags::UNSIGNED_FLAG) {
            return Some(Field::unsigned(value));
        }
        let unused_bits = 64 - 8 * width;
        Some(Field::Integer((value << unused_bits) as i64 >> unused_bits))
    };
    Some(match column.column_type() {
        Type::MYSQL_TYPE_TINY => integer(1)?,
        Type::MYSQL_TYPE_SHORT | Type::MYSQL_TYPE_YEAR => integer(2)?,
        Type::MYSQL_TYPE_INT24 | Type::MYSQL_TYPE_LONG => integer(4)?,
        Type::MYSQL_TYPE_LONGLONG => integer(8)?,
        Type::MYSQL_TYPE_FLOAT => Field::Float(rest.checked_eat_f32_le()?),
        Type::MYSQL_TYPE_DOUBLE => Field::Double(rest.checked_eat_f64_le()?),
        Type::MYSQL_TYPE_DATE | Type::MYSQL_TYPE_NEWDATE => {
            Field::Temporal(format_date(rest.checked_eat_u8_str()?))
        }
        Type::MYSQL_TYPE_DATETIME | Type::MYSQL_TYPE_TIMESTAMP => {
            let bytes = rest.checked_eat_u8_str()?;
            let clock = format_clock(0, bytes.get(4..).unwrap_or_default());
            Field::Temporal(format!("{}T{clock}", format_date(bytes)))
        }
        Type::MYSQL_TYPE_TIME => {
            let [is_negative, a, b, c, d, time @ ..] =
                pad_with_zeros::<12>(rest.checked_eat_u8_str()?);
            let sign = if is_negative == 0 { "" } else { "-" };
            let days = u32::from_le_bytes([a, b, c, d]);
            Field::Temporal(format!("{sign}{}", format_clock(days, &time)))
        }
        _ => Field::Bytes(rest.checked_eat_lenenc_str()?.into()),
    })
}

/// The server leaves out the zeros at the end of a date or a time.
fn pad_with_zeros<const N: usize>(bytes: &[u8]) -> [u8; N] {
    array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
}

fn format_date(bytes: &[u8]) -> String {
    let [low, high, month, day] = pad_with_zeros(bytes);
    format!("{:04}-{month:02}-{day:02}", u16::from_le_bytes([low, high]))
}

fn format_clock(days: u32, bytes: &[u8]) -> String {
    let [hour, minute, second, micros @ ..] = pad_with_zeros::<7>(bytes);
    let mut text = format!(
        "{:02}:{minute:02}:{second:02}",
        u64::from(days) * 24 + u64::from(hour)
    );
    let micros = u32::from_le_bytes(micros);
    if micros > 0 {
        text += format!(".{micros:06}").trim_end_matches('0');
    }
    text
}
