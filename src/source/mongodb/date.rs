//! Strings that spell a date.

use mongodb::bson::DateTime;

use crate::calendar::Date;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];

/// ISO 8601, basic or extended. Without a day it is the first, without a time midnight, and without a zone UTC.
pub fn parse(text: &str) -> Option<DateTime> {
    let (day, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, "00"));
    let midnight = days(day)? * DAY;
    let (clock, zone) = time.split_at(time.find(['Z', 'z', '+', '-']).unwrap_or(time.len()));
    Some(DateTime::from_millis(
        midnight + millis(clock.trim_end())? - offset(zone)?,
    ))
}

/// Whether a person would take this for a date, though it is not ISO 8601: `01.03.2025`, or `1 March 2025`.
pub fn is_misspelt(text: &str) -> bool {
    let day = text.split(['T', ' ']).next().unwrap_or_default();
    let lengths: Vec<_> = day
        .split(['.', '/', '-'])
        .take(4)
        .map(|it| digits(it).map_or(0, |_| it.len()))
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
    let is_in_words =
        words().any(is_month) && words().any(|word| word.len() == 4 && digits(word).is_some());
    let is_shell_call = text.starts_with("ISODate(") || text.starts_with("new Date(");
    (is_in_figures || is_in_words || is_shell_call) && parse(text).is_none()
}

/// Days since 1970 of a calendar, ordinal or week date.
fn days(text: &str) -> Option<i64> {
    let (year, rest) = text.split_at_checked(4)?;
    let year = digits(year)?;
    let day_of = |month, day| {
        Some(Date { year, month, day })
            .filter(|date| date.exists())
            .map(Date::to_days)
    };
    let is_in_year = |days: &i64| Date::from_days(*days).year == year;
    let is_extended = rest.starts_with('-');
    let inside = rest.strip_prefix('-').unwrap_or(rest);
    let split = |text: &str| {
        let (first, second) = text.split_at_checked(2)?;
        let second = match second {
            "" => 1,
            _ if is_extended => digits(second.strip_prefix('-')?)?,
            _ => digits(second)?,
        };
        Some((digits(first)?, second))
    };
    if let Some(week) = inside.strip_prefix('W') {
        let (week, weekday) = split(week).filter(|(_, weekday)| (1..=7).contains(weekday))?;
        // The first week holds 4 January, and a week is in the year of its Thursday, as 1 January 1970 was.
        let thursday = (day_of(1, 4)? + 3).div_euclid(7) * 7 + (week - 1) * 7;
        return Some(thursday)
            .filter(is_in_year)
            .map(|thursday| thursday + weekday - 4);
    }
    match (inside.len(), is_extended) {
        (0, false) => day_of(1, 1),
        (3, _) => Some(day_of(1, 1)? + digits(inside)? - 1).filter(is_in_year),
        (4, false) | (2 | 5, true) => split(inside).and_then(|(month, day)| day_of(month, day)),
        _ => None,
    }
}

/// Hours, then perhaps minutes and seconds, of which the last may have a fraction.
fn millis(clock: &str) -> Option<i64> {
    let (whole, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let mut rest = whole;
    let mut total = 0;
    for (unit, most) in [(HOUR, 24), (MINUTE, 59), (1000, 60)] {
        let (part, after) = rest.split_at_checked(2)?;
        total += digits(part).filter(|part| *part <= most)? * unit;
        if after.is_empty() {
            let billionths =
                digits(&format!("{fraction:0<9.9}")).filter(|_| is_digits(fraction))?;
            return Some(total + billionths * unit / 1_000_000_000).filter(|total| *total <= DAY);
        }
        rest = after.strip_prefix(':').unwrap_or(after);
    }
    None
}

fn offset(zone: &str) -> Option<i64> {
    match zone.split_at_checked(1) {
        None | Some(("Z" | "z", "")) => Some(0),
        Some(("+", size)) => millis(size),
        Some(("-", size)) => millis(size).map(|size| -size),
        _ => None,
    }
}

fn digits(text: &str) -> Option<i64> {
    is_digits(text).then(|| text.parse().ok())?
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
