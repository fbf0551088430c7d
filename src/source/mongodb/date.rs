//! Strings that spell a date.

use chrono::{NaiveDate, NaiveTime, Weekday};
use mongodb::bson::DateTime;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];

/// Reads ISO 8601, basic or extended. Without a day it is the first, without a time midnight, and without a zone UTC.
pub fn parse(text: &str) -> Option<DateTime> {
    let (day, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, "00"));
    let midnight = parse_day(day)?.and_time(NaiveTime::MIN).and_utc();
    let (clock, zone) = time.split_at(time.find(['Z', 'z', '+', '-']).unwrap_or(time.len()));
    let since_midnight = parse_clock(clock.trim_end())? - parse_offset(zone)?;
    Some(DateTime::from_millis(
        midnight.timestamp_millis() + since_midnight,
    ))
}

/// Whether a person would take this for a date, though it is not ISO 8601: `01.03.2025`, or `1 March 2025`.
pub fn is_misspelt(text: &str) -> bool {
    let day = text.split(['T', ' ']).next().unwrap_or_default();
    let lengths: Vec<_> = day
        .split(['.', '/', '-'])
        .take(4)
        .map(|it| parse_digits(it).map_or(0, |_| it.len()))
        .collect();
    let is_in_figures = match lengths[..] {
        [4, 1 | 2, 1 | 2] | [1 | 2, 1 | 2, 2 | 4] => true,
        [4, 1 | 2] | [1 | 2, 4] => !day.contains('.'),
        _ => false,
    };
    let words = || text.split(|it: char| !it.is_ascii_alphanumeric());
    let is_month = |word: &str| {
        MONTHS.iter().any(|it| {
            word.get(..3)
                .is_some_and(|head| head.eq_ignore_ascii_case(it))
        })
    };
    let is_in_words = words().any(is_month)
        && words().any(|word| word.len() == 4 && parse_digits(word).is_some());
    let is_shell_call = text.starts_with("ISODate(") || text.starts_with("new Date(");
    (is_in_figures || is_in_words || is_shell_call) && parse(text).is_none()
}

/// Reads a calendar, ordinal or week date.
fn parse_day(text: &str) -> Option<NaiveDate> {
    let (year, rest) = text.split_at_checked(4)?;
    let year = parse_digits(year)? as i32;
    let is_extended = rest.starts_with('-');
    let inside = rest.strip_prefix('-').unwrap_or(rest);
    // Reads a month or a week, and the day in it, which is the first if it is left out.
    let split = |text: &str| {
        let (period, day) = text.split_at_checked(2)?;
        let day = match day {
            "" => 1,
            _ if is_extended => parse_digits(day.strip_prefix('-')?)?,
            _ => parse_digits(day)?,
        };
        Some((parse_digits(period)? as u32, u8::try_from(day).ok()?))
    };
    if let Some(week) = inside.strip_prefix('W') {
        let (week, day) = split(week)?;
        let weekday = Weekday::try_from(day.checked_sub(1)?).ok()?;
        return NaiveDate::from_isoywd_opt(year, week, weekday);
    }
    match (inside.len(), is_extended) {
        (0, false) => NaiveDate::from_yo_opt(year, 1),
        (3, _) => NaiveDate::from_yo_opt(year, parse_digits(inside)? as u32),
        (4, false) | (2 | 5, true) => {
            let (month, day) = split(inside)?;
            NaiveDate::from_ymd_opt(year, month, day.into())
        }
        _ => None,
    }
}

/// Reads hours, then perhaps minutes and seconds, of which the last may have a fraction. It gives milliseconds.
fn parse_clock(clock: &str) -> Option<i64> {
    let (whole, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let mut rest = whole;
    let mut total = 0;
    for (unit, most) in [(HOUR, 24), (MINUTE, 59), (1000, 60)] {
        let (part, after) = rest.split_at_checked(2)?;
        total += parse_digits(part).filter(|part| *part <= most)? * unit;
        if after.is_empty() {
            let billionths =
                parse_digits(&format!("{fraction:0<9.9}")).filter(|_| is_digits(fraction))?;
            return Some(total + billionths * unit / 1_000_000_000).filter(|total| *total <= DAY);
        }
        rest = after.strip_prefix(':').unwrap_or(after);
    }
    None
}

fn parse_offset(zone: &str) -> Option<i64> {
    match zone.split_at_checked(1) {
        None | Some(("Z" | "z", "")) => Some(0),
        Some(("+", size)) => parse_clock(size),
        Some(("-", size)) => parse_clock(size).map(|size| -size),
        _ => None,
    }
}

fn parse_digits(text: &str) -> Option<i64> {
    is_digits(text).then(|| text.parse().ok())?
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_day_is_read_and_must_exist() {
        for text in [
            "2021-01-03",
            "20210103",
            "2021-003",
            "2020-W53-7",
            "2020W537",
        ] {
            assert_eq!(
                parse(text),
                Some(DateTime::from_millis(1_609_632_000_000)),
                "{text}"
            );
        }
        for text in [
            "2021-02-29",
            "2021-366",
            "2021-000",
            "2021-W53",
            "2021-W00",
            "2021-W01-8",
            "2021-W01-0",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
