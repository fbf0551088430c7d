//! The values of a row, and the cells that they become.

use std::ops::ControlFlow;

use crate::calendar::Date;
use crate::encoding::Encoding;
use crate::rows::{Cell, Sink};

/// Firebird counts days from 17 November 1858.
const DAYS_TO_1970: i64 = 40_587;
const TICKS_PER_SECOND: i64 = 10_000;
const TICKS_PER_DAY: i64 = 86_400 * TICKS_PER_SECOND;

#[derive(Clone)]
pub enum Datum {
    Null,
    Bool(bool),
    Integer(i64),
    Decimal(String),
    Float32(f32),
    Float64(f64),
    Temporal(String),
    /// In the connection's character set.
    Text(Vec<u8>),
    Binary(Vec<u8>),
    /// A BLOB that is still on the server.
    Blob {
        id: [u8; 8],
        is_text: bool,
    },
    /// The start of a BLOB, and the size of all of it.
    Head {
        bytes: Vec<u8>,
        size: usize,
        is_text: bool,
    },
}

impl Datum {
    /// Empty for a value that is neither text nor binary.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(bytes) | Self::Binary(bytes) | Self::Head { bytes, .. } => bytes,
            _ => &[],
        }
    }

    fn cell(&self, encoding: Encoding) -> Cell<'_> {
        match self {
            Self::Null => Cell::Null,
            Self::Bool(flag) => Cell::Bool(*flag),
            Self::Integer(number) => Cell::Integer(*number),
            Self::Decimal(digits) => Cell::Decimal(digits),
            Self::Float32(number) => Cell::Float32(*number),
            Self::Float64(number) => Cell::Float64(*number),
            Self::Temporal(text) => Cell::Temporal(text),
            Self::Text(bytes)
            | Self::Head {
                bytes,
                is_text: true,
                ..
            } => Cell::Encoded(bytes, encoding),
            Self::Binary(bytes) | Self::Head { bytes, .. } => Cell::Binary(bytes),
            Self::Blob { .. } => Cell::Text(b"(BLOB)"),
        }
    }
}

pub fn push(row: &[Datum], encoding: Encoding, sink: &mut Sink) -> ControlFlow<()> {
    sink.push(|out| {
        for datum in row {
            match datum {
                Datum::Head { size, .. } => out.head(datum.cell(encoding), *size, " bytes"),
                _ => out.cell(datum.cell(encoding)),
            }
        }
    })
}

/// An integer whose last digits stand after the point.
pub fn scaled(number: i64, decimals: u8) -> Datum {
    if decimals == 0 {
        return Datum::Integer(number);
    }
    let sign = if number < 0 { "-" } else { "" };
    let digits = format!("{:01$}", number.unsigned_abs(), usize::from(decimals) + 1);
    let (whole, fraction) = digits.split_at(digits.len() - usize::from(decimals));
    Datum::Decimal(format!("{sign}{whole}.{fraction}"))
}

pub fn date(day: i32) -> Datum {
    Datum::Temporal(iso_date(day.into()))
}

/// A time, or with a day a timestamp. One with an offset arrives in UTC, and is shown on the clock of its zone.
pub fn moment(day: Option<i32>, ticks: u32, offset_minutes: Option<i16>) -> Datum {
    let ticks = i64::from(ticks) + i64::from(offset_minutes.unwrap_or(0)) * 60 * TICKS_PER_SECOND;
    let date = day.map(|day| iso_date(i64::from(day) + ticks.div_euclid(TICKS_PER_DAY)) + "T");
    let mut text = date.unwrap_or_default();

    let seconds = ticks.rem_euclid(TICKS_PER_DAY) / TICKS_PER_SECOND;
    text += &format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    );
    text += format!(".{:04}", ticks.rem_euclid(TICKS_PER_SECOND))
        .trim_end_matches('0')
        .trim_end_matches('.');
    if let Some(minutes) = offset_minutes {
        let sign = if minutes < 0 { '-' } else { '+' };
        text += &format!(
            "{sign}{:02}:{:02}",
            minutes.unsigned_abs() / 60,
            minutes.unsigned_abs() % 60
        );
    }
    Datum::Temporal(text)
}

/// A number in a row of one of our own queries. NULL is 0.
pub fn integer(row: &[Datum], at: usize) -> i64 {
    if let Some(Datum::Integer(number)) = row.get(at) {
        *number
    } else {
        0
    }
}

/// A text in a row of one of our own queries, without its padding.
pub fn text(row: &[Datum], at: usize, encoding: Encoding) -> Option<String> {
    let text = super::response::decode_metadata(row.get(at)?.bytes().trim_ascii_end(), encoding);
    Some(text).filter(|text| !text.is_empty())
}

fn iso_date(day: i64) -> String {
    let Date { year, month, day } = Date::from_days(day - DAYS_TO_1970);
    format!("{year:04}-{month:02}-{day:02}")
}
