//! SQL Server's values as cells.

use std::borrow::Cow;
use std::fmt::{self, Write};

use crate::calendar::Date;
use crate::rows::{Cell, Row};
use crate::sql;

/// One value as the wire gave it.
#[derive(Clone, Copy)]
pub enum Datum<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Decimal {
        units: i128,
        scale: u8,
    },
    /// Money whose last digits were lost, to the nearest whole.
    Rounded(i64),
    Float32(f32),
    Float64(f64),
    Moment(Moment),
    Guid(u128),
    Text(&'a str),
    Binary(&'a [u8]),
    /// More of a long value than can be shown, and the bytes that the whole has on the server.
    #[cfg(feature = "mssql2000")]
    TextStart(&'a str, usize),
    #[cfg(feature = "mssql2000")]
    BinaryStart(&'a [u8], usize),
}

/// A date, a time, or both. With an offset, they are in UTC.
#[derive(Clone, Copy)]
pub struct Moment {
    /// Since 0001-01-01.
    pub days: Option<i64>,
    /// Tenths of a microsecond since midnight.
    pub ticks: Option<i64>,
    pub offset_minutes: Option<i16>,
}

impl Datum<'_> {
    /// The bytes of a value that can be long.
    pub fn length(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Binary(bytes) => bytes.len(),
            #[cfg(feature = "mssql2000")]
            Self::TextStart(text, _) => text.len(),
            #[cfg(feature = "mssql2000")]
            Self::BinaryStart(bytes, _) => bytes.len(),
            _ => 0,
        }
    }

    /// A cell of a catalog query.
    pub fn to_text(self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.into()),
            Self::Integer(number) => Some(number.to_string()),
            _ => None,
        }
    }

    pub fn push(self, row: &mut Row<'_>, repairs_turkish: bool, scratch: &mut String) {
        let repaired = |text| if repairs_turkish { sql::repair_turkish(text) } else { Cow::Borrowed(text) };
        match self {
            Self::Null => row.cell(Cell::Null),
            Self::Bool(value) => row.cell(Cell::Bool(value)),
            Self::Integer(value) => row.cell(Cell::Integer(value)),
            Self::Float32(value) => row.cell(Cell::Float32(value)),
            Self::Float64(value) => row.cell(Cell::Float64(value)),
            Self::Binary(bytes) => row.cell(Cell::Binary(bytes)),
            Self::Decimal { units, scale } => row.cell(Cell::Decimal(decimal(units, scale.into(), scratch))),
            Self::Moment(moment) => row.cell(Cell::Temporal(spell(scratch, format_args!("{moment}")))),
            Self::Rounded(whole) => {
                let text = format_args!("~{whole} (rounded; CAST it AS decimal(19,4) for every digit)");
                row.cell(Cell::Decimal(spell(scratch, text)));
            }
            Self::Guid(guid) => {
                spell(scratch, format_args!("{guid:032X}"));
                [20, 16, 12, 8].into_iter().for_each(|at| scratch.insert(at, '-'));
                row.cell(Cell::Text(scratch.as_bytes()));
            }
            Self::Text(text) => row.cell(Cell::Text(repaired(text).as_bytes())),
            #[cfg(feature = "mssql2000")]
            Self::TextStart(text, size) => row.head(Cell::Text(repaired(text).as_bytes()), size, " bytes"),
            #[cfg(feature = "mssql2000")]
            Self::BinaryStart(bytes, size) => row.head(Cell::Binary(bytes), size, " bytes"),
        }
    }
}

impl Moment {
    const MINUTE: i64 = 60 * Self::SECOND;
    const SECOND: i64 = 10_000_000;
    const DAY: i64 = 24 * 60 * Self::MINUTE;

    /// The server counts three-hundredths of a second, and shows them rounded to milliseconds.
    pub fn datetime(days: i32, fragments: u32) -> Self {
        Self::since_1900(days.into(), (i64::from(fragments) * 10 + 1) / 3 * (Self::SECOND / 1000))
    }

    pub fn smalldatetime(days: u16, minutes: u16) -> Self {
        Self::since_1900(days.into(), i64::from(minutes) * Self::MINUTE)
    }

    fn since_1900(days: i64, ticks: i64) -> Self {
        const DAYS_TO_1900: i64 = 693_595;
        Self { days: Some(DAYS_TO_1900 + days), ticks: Some(ticks), offset_minutes: None }
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let local = self.ticks.unwrap_or(0) + i64::from(self.offset_minutes.unwrap_or(0)) * Self::MINUTE;
        if let Some(days) = self.days {
            let first_day = Date { year: 1, month: 1, day: 1 }.to_days();
            let Date { year, month, day } = Date::from_days(first_day + days + local.div_euclid(Self::DAY));
            write!(f, "{year:04}-{month:02}-{day:02}{}", if self.ticks.is_some() { "T" } else { "" })?;
        }
        if self.ticks.is_some() {
            let (seconds, mut fraction) =
                (local.rem_euclid(Self::DAY) / Self::SECOND, local.rem_euclid(Self::SECOND));
            write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
            if fraction > 0 {
                let mut digits = 7;
                while fraction % 10 == 0 {
                    (fraction, digits) = (fraction / 10, digits - 1);
                }
                write!(f, ".{fraction:0digits$}")?;
            }
        }
        self.offset_minutes.map_or(Ok(()), |offset| {
            let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
            write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)
        })
    }
}

fn decimal(units: i128, scale: usize, scratch: &mut String) -> &str {
    let (sign, width) = (if units < 0 { "-" } else { "" }, scale + 1);
    spell(scratch, format_args!("{sign}{:0width$}", units.unsigned_abs()));
    if scale > 0 {
        scratch.insert(scratch.len() - scale, '.');
    }
    scratch
}

fn spell<'a>(scratch: &'a mut String, text: fmt::Arguments<'_>) -> &'a str {
    scratch.clear();
    // Writing to a string cannot fail.
    let _ = scratch.write_fmt(text);
    scratch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_can_move_the_date() {
        let moment = Moment { days: Some(693_595), ticks: Some(1_200), offset_minutes: Some(-30) };
        assert_eq!(moment.to_string(), "1899-12-31T23:30:00.00012-00:30");
    }

    #[test]
    fn decimals_keep_their_scale_and_sign() {
        for (units, scale, text) in [(-5, 3, "-0.005"), (0, 2, "0.00"), (1200, 0, "1200"), (1200, 2, "12.00")]
        {
            assert_eq!(decimal(units, scale, &mut String::new()), text);
        }
    }
}
