//! The strings that stand for dates, intervals and floats: how rowgate prints them, and reads them back.

use chrono::{Datelike, NaiveDate, TimeDelta};
use oracledb::{OracleIntervalDS, OracleIntervalYM, OracleTimestamp, ToDbValue};

const MINUTES_PER_DAY: i64 = 24 * 60;
/// Oracle's years, where the year before 1 is -1.
const YEARS: std::ops::RangeInclusive<i64> = -4712..=9999;

/// Reads an ISO 8601 date, or date and time. One with an offset is moved to UTC, which is the session's zone.
pub fn parse_moment(text: &str) -> Option<OracleTimestamp> {
    let (sign, text) = split_sign(text);
    let (date, rest) = text.split_at_checked(10)?;
    let time = if rest.is_empty() {
        "00:00"
    } else {
        rest.strip_prefix(['T', ' '])?
    };
    let (time, zone) = time.split_at(time.find(['Z', '+', '-']).unwrap_or(time.len()));
    let (clock, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let clock = if clock.len() == 5 {
        &format!("{clock}:00")
    } else {
        clock
    };

    let [year, mut month, mut day] = parse_fields(date, '-', [4, 2, 2])?;
    let mut year = sign * year;
    let [hour, minute, second] = parse_fields(clock, ':', [2, 2, 2])?;
    let offset = match zone {
        "" | "Z" => 0,
        _ => {
            let [hours, minutes] = parse_fields(&zone[1..], ':', [2, 2])?;
            split_sign(zone).0 * (hours * 60 + minutes)
        }
    };
    if !(1..=12).contains(&month)
        || !(1..=31).contains(&day)
        || hour > 23
        || minute > 59
        || second > 59
    {
        return None;
    }
    let minutes = hour * 60 + minute - offset;
    let days_moved = minutes.div_euclid(MINUTES_PER_DAY);
    // Before 1582 Oracle's calendar has other leap days, so a date is taken as written unless it must move.
    if days_moved != 0 {
        let written = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?;
        let moved = written.checked_add_signed(TimeDelta::try_days(days_moved)?)?;
        year = moved.year().into();
        month = moved.month().into();
        day = moved.day().into();
    }
    if !YEARS.contains(&year) {
        return None;
    }
    let minutes = minutes.rem_euclid(MINUTES_PER_DAY);
    Some(OracleTimestamp::new_timestamp(
        year as i16,
        month as u8,
        day as u8,
        (minutes / 60) as u8,
        (minutes % 60) as u8,
        second as u8,
        parse_nanoseconds(fraction)?,
    ))
}

/// Reads an ISO 8601 duration in years and months, or in days and less.
pub fn parse_interval(text: &str) -> Option<Box<dyn ToDbValue>> {
    let (sign, text) = split_sign(text);
    let text = text
        .strip_prefix('P')
        .filter(|rest| !matches!(*rest, "" | "T"))?;
    let (mut date, mut time) = text.split_once('T').unwrap_or((text, ""));
    if !text.contains(['D', 'T']) {
        let months = sign * (take(&mut date, 'Y')? * 12 + take(&mut date, 'M')?);
        let span = OracleIntervalYM::new((months / 12) as i32, (months % 12) as i8);
        return date.is_empty().then(|| Box::new(span) as _);
    }
    let hours = take(&mut date, 'D')? * 24 + take(&mut time, 'H')?;
    let minutes = hours * 60 + take(&mut time, 'M')?;
    let seconds = if time.is_empty() {
        "0"
    } else {
        time.strip_suffix('S')?
    };
    let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, "0"));
    let seconds = sign * (minutes * 60 + parse_digits(seconds)?);
    let span = OracleIntervalDS::new(
        (seconds / 86_400) as i32,
        (seconds / 3600 % 24) as i8,
        (seconds / 60 % 60) as i8,
        (seconds % 60) as i8,
        (sign * i64::from(parse_nanoseconds(fraction)?)) as i32,
    );
    date.is_empty().then(|| Box::new(span) as _)
}

/// Reads the floats that JSON has no number for.
pub fn parse_special_float(text: &str) -> Option<f64> {
    matches!(text, "NaN" | "Infinity" | "-Infinity").then(|| text.parse().ok())?
}

/// Writes ISO 8601 without a zone.
pub fn format_timestamp(at: &OracleTimestamp) -> String {
    let sign = if at.year() < 0 { "-" } else { "" };
    let date = format!(
        "{sign}{:04}-{:02}-{:02}",
        at.year().unsigned_abs(),
        at.month(),
        at.day()
    );
    format!(
        "{date}T{:02}:{:02}:{:02}{}",
        at.hour(),
        at.minute(),
        at.second(),
        format_fraction(at.nanoseconds())
    )
}

/// The crate keeps the instant of a zoned value, and drops its zone.
pub fn format_zoned(at: &OracleTimestamp) -> String {
    format_timestamp(at) + if at.is_utc() { "+00:00" } else { "" }
}

pub fn format_days(span: &OracleIntervalDS) -> String {
    let parts = [
        span.days(),
        span.hours().into(),
        span.minutes().into(),
        span.seconds().into(),
        span.nanoseconds(),
    ];
    let sign = if parts.iter().any(|part| *part < 0) {
        "-"
    } else {
        ""
    };
    let [days, hours, minutes, seconds, nanoseconds] = parts.map(i32::unsigned_abs);
    format!(
        "{sign}P{days}DT{hours}H{minutes}M{seconds}{}S",
        format_fraction(nanoseconds)
    )
}

pub fn format_years(span: &OracleIntervalYM) -> String {
    let sign = if span.years() < 0 || span.months() < 0 {
        "-"
    } else {
        ""
    };
    format!(
        "{sign}P{}Y{}M",
        span.years().unsigned_abs(),
        span.months().unsigned_abs()
    )
}

fn format_fraction(nanoseconds: u32) -> String {
    format!(".{nanoseconds:09}")
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}

fn split_sign(text: &str) -> (i64, &str) {
    text.strip_prefix('-').map_or((1, text), |rest| (-1, rest))
}

/// Takes the number before `unit` off the front of `text`. It is 0 if there is no such unit.
fn take(text: &mut &str, unit: char) -> Option<i64> {
    let Some((digits, rest)) = text.split_once(unit) else {
        return Some(0);
    };
    *text = rest;
    parse_digits(digits)
}

fn parse_fields<const N: usize>(
    text: &str,
    separator: char,
    widths: [usize; N],
) -> Option<[i64; N]> {
    let parts: Vec<_> = text.split(separator).collect();
    let numbers = parts
        .iter()
        .zip(widths)
        .map(|(part, width)| parse_digits(part).filter(|_| part.len() == width));
    numbers
        .collect::<Option<Vec<_>>>()
        .filter(|_| parts.len() == N)?
        .try_into()
        .ok()
}

fn parse_nanoseconds(fraction: &str) -> Option<u32> {
    parse_digits(&format!("{fraction:0<9}"))?.try_into().ok()
}

/// Reads up to nine digits, which is the most that any field of Oracle's has.
fn parse_digits(digits: &str) -> Option<i64> {
    let is_plain = digits.len() <= 9 && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|_| is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_iso_8601_and_nothing_else() {
        let read = |text: &str| parse_moment(text).map(|at| format_timestamp(&at));
        for (text, expected) in [
            ("1899-12-31", "1899-12-31T00:00:00"),
            ("-0044-03-15T12:00:00", "-0044-03-15T12:00:00"),
            ("2024-01-02T03:04", "2024-01-02T03:04:00"),
            ("2024-01-02 03:04:05.250", "2024-01-02T03:04:05.25"),
            ("2024-01-02T03:04:05.000Z", "2024-01-02T03:04:05"),
            ("2024-03-01T01:00:00.5+03:00", "2024-02-29T22:00:00.5"),
            ("1500-02-29T12:00:00+01:00", "1500-02-29T11:00:00"),
            ("1959-12-31T23:30:00-05:30", "1960-01-01T05:00:00"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected));
        }
        for text in [
            "",
            "PT1001-A-7",
            "2024-13-01",
            "2024-01-02x",
            "2024-01-0ü",
            "9999-12-31T23:59:59-01:00",
            "2023-02-29T00:00:00+01:00",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
        for text in ["P", "PT", "PUMP", "P1Y2D", "PT1001-A-7", "P1M1Y"] {
            assert!(parse_interval(text).is_none(), "{text}");
        }
    }
}
