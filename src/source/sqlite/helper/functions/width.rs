//! Reads the width of a time bucket.
//!
//! humantime does not fit: its month is 30.44 days, and it tells `m` from `M` by case alone.

use rusqlite::Result;
use rusqlite::types::ValueRef;

use self::Width::{Micros, Months};
use super::timestamp::{DAY, HOUR, MILLISECOND, MINUTE, SECOND};
use super::{as_real, describe, failure};

/// Keeps all arithmetic on buckets far from overflow.
const MAX_YEARS: i64 = 1000;

/// The names of each unit, and its width. A name may also have a plural `s`.
const UNITS: [(&str, Width); 10] = [
    ("us microsecond", Micros(1)),
    ("ms msec millisecond", Micros(MILLISECOND)),
    ("s sec second", Micros(SECOND)),
    ("m min minute", Micros(MINUTE)),
    ("h hr hour", Micros(HOUR)),
    ("d day", Micros(DAY)),
    ("w wk week", Micros(7 * DAY)),
    ("mo mon month", Months(1)),
    ("quarter", Months(3)),
    ("y yr year", Months(12)),
];

/// A bucket's width, which is always more than zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Micros(i64),
    Months(i64),
}

impl Width {
    /// Reads a number of seconds, or text such as `hour`, `15m` or `1 hour 30 minutes`.
    pub fn read(value: ValueRef<'_>) -> Result<Self> {
        let width = match value {
            ValueRef::Text(text) => str::from_utf8(text).ok().and_then(parse),
            other => as_real(other).and_then(|seconds| Micros(SECOND).times(seconds)),
        };
        width.ok_or_else(|| {
            failure(format!(
                "time_bucket(width, time) cannot use {} as the width; write a positive number of seconds, or \
                 text such as '15 minutes', '1 hour', '1 day', '1 week' or '1 month'",
                describe(value)
            ))
        })
    }

    /// Multiplies the width. Gives `None` unless the product is a whole number of microseconds or months, and within
    /// bounds.
    fn times(self, count: f64) -> Option<Self> {
        let (Micros(size) | Months(size)) = self;
        let product = size as f64 * count;
        let whole = product.round();
        // A count such as 0.1 is not exact in binary.
        if (product - whole).abs() > whole * 1e-12 {
            return None;
        }
        let width = match self {
            Micros(_) => Micros(whole as i64),
            Months(_) => Months(whole as i64),
        };
        width.check_bounds()
    }

    /// Months have no fixed length, so they cannot be added to other units.
    fn plus(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Micros(a), Micros(b)) => Micros(a + b).check_bounds(),
            (Months(a), Months(b)) => Months(a + b).check_bounds(),
            _ => None,
        }
    }

    fn check_bounds(self) -> Option<Self> {
        let fits = match self {
            Micros(micros) => (1..=MAX_YEARS * 366 * DAY).contains(&micros),
            Months(months) => (1..=MAX_YEARS * 12).contains(&months),
        };
        fits.then_some(self)
    }
}

fn parse(text: &str) -> Option<Width> {
    let mut rest = text.trim_ascii();
    if let Some(width) = find_unit(rest) {
        return Some(width);
    }
    let mut total: Option<Width> = None;
    while !rest.is_empty() {
        let count = take(&mut rest, |byte| byte.is_ascii_digit() || byte == b'.')
            .parse()
            .ok()?;
        let unit = take(&mut rest, |byte| byte.is_ascii_alphabetic());
        let part = find_unit(unit)?.times(count)?;
        total = match total {
            None => Some(part),
            Some(earlier) => Some(earlier.plus(part)?),
        };
    }
    total
}

/// Takes the leading ASCII characters that are `wanted`, and drops the space after them.
fn take<'text>(rest: &mut &'text str, wanted: fn(u8) -> bool) -> &'text str {
    let length = rest.bytes().take_while(|byte| wanted(*byte)).count();
    let (taken, after) = rest.split_at(length);
    *rest = after.trim_ascii_start();
    taken
}

fn find_unit(word: &str) -> Option<Width> {
    // `M` is a month to some programs and a minute to others. To pandas, `MS` is a month too.
    if matches!(word, "M" | "MS") {
        return None;
    }
    let find = |word: &str| {
        let unit = UNITS
            .iter()
            .find(|(names, _)| names.split(' ').any(|name| name.eq_ignore_ascii_case(word)));
        unit.map(|(_, width)| *width)
    };
    find(word).or_else(|| find(word.strip_suffix(['s', 'S'])?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_widths_as_models_write_them() {
        for (texts, expected) in [
            (
                "15 minutes,15m,15min, 15 MINS ,0.25h,900s",
                Micros(15 * MINUTE),
            ),
            ("hour,1 hour,1H,60 minutes", Micros(HOUR)),
            ("1h30m,1 hour 30 minutes,1.5 hours", Micros(90 * MINUTE)),
            ("100ms,0.1 seconds,100000us", Micros(100 * MILLISECOND)),
            ("week,1w,7 days", Micros(7 * DAY)),
            ("quarter,3 months,3mo", Months(3)),
            ("1 year 6 months,1.5y", Months(18)),
        ] {
            for text in texts.split(',') {
                assert_eq!(parse(text), Some(expected), "{text}");
            }
        }
    }

    #[test]
    fn refuses_what_is_unclear_or_out_of_bounds() {
        let texts = ",1M,1MS,0 days,-1 day,1.5 months,1 month 1 day,1h30,5 fortnights,0.5us,1001 years,\
                     99999999999999999999999 days,00:05:00,1..2s,5 dakika ş,2024-01-02";
        for text in texts.split(',') {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
