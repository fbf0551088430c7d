//! The values of a row, and the cells that they become.

use std::ops::ControlFlow;

use chrono::{Datelike, NaiveDate};

use super::describe::Content;
use super::response::decode_metadata;
use crate::encoding::Encoding;
use crate::rows::{Cell, Sink};

/// Firebird counts days from this one.
const DAY_ZERO: NaiveDate = NaiveDate::from_ymd_opt(1858, 11, 17).expect("the date exists");
/// The Gregorian calendar repeats after 400 years.
const DAYS_PER_400_YEARS: i64 = 146_097;
const TICKS_PER_SECOND: i64 = 10_000;
const TICKS_PER_DAY: i64 = 86_400 * TICKS_PER_SECOND;

/// A value of a row. It owns its bytes, since a row with BLOBs is held while they are fetched.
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
        content: Content,
    },
    /// The start of a BLOB, and the size of all of it.
    Head {
        bytes: Vec<u8>,
        size: usize,
        content: Content,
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

    /// A number in a row of one of our own queries. NULL is 0.
    pub fn integer(&self) -> i64 {
        match self {
            Self::Integer(number) => *number,
            _ => 0,
        }
    }

    /// A text in a row of one of our own queries, without its padding. NULL and empty text are `None`.
    pub fn text(&self, encoding: Encoding) -> Option<String> {
        let text = decode_metadata(self.bytes().trim_ascii_end(), encoding);
        (!text.is_empty()).then_some(text)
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
                content: Content::Text,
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
pub fn scale(number: i64, decimals: u8) -> Datum {
    if decimals == 0 {
        return Datum::Integer(number);
    }
    let sign = if number < 0 { "-" } else { "" };
    let digits = format!("{:01$}", number.unsigned_abs(), usize::from(decimals) + 1);
    let (whole, fraction) = digits.split_at(digits.len() - usize::from(decimals));
    Datum::Decimal(format!("{sign}{whole}.{fraction}"))
}

pub fn format_date(day: i32) -> Datum {
    Datum::Temporal(format_day(day.into()))
}

/// A time, or with a day a timestamp. One with an offset arrives in UTC, and is shown on the clock of its zone.
pub fn format_time(day: Option<i32>, ticks: u32, offset_minutes: Option<i16>) -> Datum {
    let ticks = i64::from(ticks) + i64::from(offset_minutes.unwrap_or(0)) * 60 * TICKS_PER_SECOND;
    let date = day.map(|day| format_day(i64::from(day) + ticks.div_euclid(TICKS_PER_DAY)) + "T");
    let mut text = date.unwrap_or_default();

    let seconds = ticks.rem_euclid(TICKS_PER_DAY) / TICKS_PER_SECOND;
    text += &format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    );
    let fraction = format!(".{:04}", ticks.rem_euclid(TICKS_PER_SECOND));
    text += fraction.trim_end_matches('0').trim_end_matches('.');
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

/// The first `N` values of a row of ours, for the caller to name in the order of its select list. Missing ones are NULL.
pub fn columns<const N: usize>(row: &[Datum]) -> [&Datum; N] {
    std::array::from_fn(|index| row.get(index).unwrap_or(&Datum::Null))
}

/// A damaged database can hold any day, also one beyond chrono's range. So whole cycles of 400 years are set aside.
fn format_day(day: i64) -> String {
    let cycles = day.div_euclid(DAYS_PER_400_YEARS);
    let day_of_cycle = day.rem_euclid(DAYS_PER_400_YEARS) as i32;
    let date = NaiveDate::from_num_days_from_ce_opt(DAY_ZERO.num_days_from_ce() + day_of_cycle)
        .unwrap_or(DAY_ZERO);
    let year = i64::from(date.year()) + 400 * cycles;
    format!("{year:04}-{:02}-{:02}", date.month(), date.day())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_day_has_a_date() {
        for (day, date) in [
            (0, "1858-11-17"),
            (-1, "1858-11-16"),
            (51_603, "2000-02-29"),
            (-678_575, "0001-01-01"),
            (2_973_483, "9999-12-31"),
            (2_973_484, "10000-01-01"),
            (-678_942, "-001-12-31"),
            (i32::MAX, "5881469-05-27"),
            (i32::MIN, "-5877752-05-08"),
        ] {
            assert_eq!(format_day(day.into()), date);
        }
    }
}
