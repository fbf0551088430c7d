//! Binds values so that none is rounded or cut on its way in.
//!
//! Firebird gives a placeholder the type of something near it, and converts the value to that type first: against an
//! INTEGER, 1.5 becomes 2. So where a value does not fit the type of its place, the placeholder gets a cast to a type
//! of the value's own, and the statement is prepared again.
//!
//! A cast also changes a comparison: the text '005' equals an INTEGER 5, but not a bare placeholder that is given 5.
//! So a placeholder is cast only for its own sake, never because another one needs a cast.

use std::borrow::Cow;

use super::charset::{self, NONE, OCTETS};
use super::describe::{Description, Type};
use super::message::{Argument, MAX_TEXT_BYTES};
use super::placeholder::{self, Placeholder, Role, insert_casts};
use super::session::Session;
use crate::error::{Error, Kind, Result};
use crate::query::{Value, parse_binary};

/// BIGINT, by way of a system column that has it. A database of dialect 1 refuses the type by its name.
pub const BIGINT: &str = "TYPE OF COLUMN RDB$GENERATORS.RDB$INITIAL_VALUE";
const DOUBLE: &str = "DOUBLE PRECISION";
const DECFLOAT_DIGITS: usize = 34;
/// The decimals of a second.
const TIME_DECIMALS: usize = 4;

/// Leaves the statement prepared in the session.
pub fn prepare(
    session: &mut Session,
    sql: &str,
    values: &[Value],
) -> Result<(Description, Vec<Argument>)> {
    let mut placeholders = placeholder::find(sql, values);
    let mut description = match session.prepare(sql) {
        Err(error) if error.kind == Kind::Engine => {
            cast_untyped_numbers(session, sql, &mut placeholders)?.ok_or(error)?
        }
        outcome => outcome?,
    };
    if description.parameters.len() != values.len() {
        return Err(Error::invalid(
            "a placeholder has no value; write it as :name and give it in params",
        ));
    }

    let mut has_new_casts = false;
    for (placeholder, &place) in placeholders.iter_mut().zip(&description.parameters) {
        if placeholder.cast.is_none() {
            placeholder.cast = choose_cast(session, placeholder, place)?;
            has_new_casts |= placeholder.cast.is_some();
        }
    }
    if has_new_casts {
        description = session.prepare(&insert_casts(sql, &placeholders))?;
    }
    let arguments = values
        .iter()
        .zip(&description.parameters)
        .map(|(value, &place)| to_argument(session, value, place));
    let arguments = arguments.collect::<Result<_>>()?;
    Ok((description, arguments))
}

/// Casts the numbers without whose types the server refuses the statement, as in `day + ?` or `SELECT ?`.
/// Leaves the statement prepared, or gives `None` if casts do not help.
fn cast_untyped_numbers(
    session: &mut Session,
    sql: &str,
    placeholders: &mut [Placeholder<'_>],
) -> Result<Option<Description>> {
    // The server does not say which placeholder it minds. Mostly it is an operand, so those are tried first.
    for role in [Role::Operand, Role::Other] {
        let mut has_new_casts = false;
        let is_suspect = |it: &&mut Placeholder<'_>| it.role == role && is_number(it.value);
        for placeholder in placeholders.iter_mut().filter(is_suspect) {
            // Too many digits are an error only if the cast turns out to be needed.
            let exact_type = choose_number_type(session, &to_text(placeholder.value)?);
            placeholder.cast = exact_type.unwrap_or_else(|_| Some(DOUBLE.into()));
            has_new_casts = true;
        }
        if has_new_casts && is_accepted(session, sql, placeholders)? {
            let cast: Vec<_> = (0..placeholders.len())
                .filter(|&at| placeholders[at].cast.is_some())
                .collect();
            remove_needless_casts(session, sql, placeholders, &cast)?;
            for placeholder in placeholders.iter_mut().filter(|it| it.cast.is_some()) {
                placeholder.cast = choose_number_type(session, &to_text(placeholder.value)?)?;
            }
            return session.prepare(&insert_casts(sql, placeholders)).map(Some);
        }
    }
    Ok(None)
}

/// `group` holds the positions of casts of which the server needs at least one. Halving it keeps the tries few
/// when there is a long list of values.
fn remove_needless_casts(
    session: &mut Session,
    sql: &str,
    placeholders: &mut [Placeholder<'_>],
    group: &[usize],
) -> Result<()> {
    if group.len() < 2 {
        return Ok(());
    }
    for half in group.chunks(group.len().div_ceil(2)) {
        let removed: Vec<_> = half
            .iter()
            .map(|&at| placeholders[at].cast.take())
            .collect();
        if !is_accepted(session, sql, placeholders)? {
            for (&at, cast) in half.iter().zip(removed) {
                placeholders[at].cast = cast;
            }
            remove_needless_casts(session, sql, placeholders, half)?;
        }
    }
    Ok(())
}

fn is_accepted(session: &mut Session, sql: &str, placeholders: &[Placeholder<'_>]) -> Result<bool> {
    match session.prepare(&insert_casts(sql, placeholders)) {
        Err(error) if error.kind == Kind::Engine => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// `None` if the type of the place holds the value as it is.
fn choose_cast(
    session: &Session,
    placeholder: &Placeholder<'_>,
    place: Type,
) -> Result<Option<String>> {
    let value = placeholder.value;
    if matches!(value, Value::Null | Value::Bool(_)) {
        return Ok(None);
    }
    let text = to_text(value)?;
    if placeholder.role == Role::RowCount {
        // The server would round it.
        let count = text.trim().parse::<f64>();
        if count.is_ok_and(|count| count.fract() != 0.0) {
            return Err(Error::invalid(format!(
                "the parameter {text:.64} counts rows; give a whole number"
            )));
        }
        return Ok(None);
    }
    let is_operand = placeholder.role == Role::Operand;
    match place {
        Type::Exact { bytes, decimals } if !is_operand && integer_fits(&text, bytes, decimals) => {
            Ok(None)
        }
        Type::Exact { .. } => choose_number_type(session, &text),
        // A FLOAT is shown by its shortest digits, and those must find it again.
        Type::Float if !is_operand && is_shown_float(&text) => Ok(None),
        Type::Float => Ok(Some(DOUBLE.into())),
        Type::DecFloat if count_significant_digits(&text) > DECFLOAT_DIGITS => {
            Err(too_precise(&text))
        }
        Type::DecFloat => Ok(Some(format!("DECFLOAT({DECFLOAT_DIGITS})"))),
        Type::Double | Type::Null => Ok(None),
        // A whole number can stand for a code that is stored as text.
        Type::Text { .. } if is_number(value) && (is_operand || text.parse::<i128>().is_err()) => {
            choose_number_type(session, &text)
        }
        Type::Text {
            charset, is_padded, ..
        } => {
            let length = match to_argument(session, value, place)? {
                Argument::Text(bytes) | Argument::Binary(bytes)
                    if matches!(charset, NONE | OCTETS) =>
                {
                    bytes.len()
                }
                _ => text.chars().count(),
            };
            let needs_cast = is_padded || length > place.characters();
            Ok(needs_cast.then(|| choose_text_type(session, length, charset)))
        }
        Type::Blob(_) => Ok(None),
        _ if is_number(value) => choose_number_type(session, &text),
        Type::Date if has_zone(&text) && session.has_wide_types => {
            Ok(Some("TIMESTAMP WITH TIME ZONE".into()))
        }
        Type::Date if text.contains(':') => Ok(Some("TIMESTAMP".into())),
        _ => Ok(None),
    }
}

fn to_argument(session: &Session, value: &Value, place: Type) -> Result<Argument> {
    let text = match value {
        Value::Null => return Ok(Argument::Null),
        Value::Bool(flag) => return Ok(Argument::Bool(*flag)),
        _ => to_text(value)?,
    };
    // The server's own reading of a float is not always the nearest one.
    let converted = match place {
        // Firebird 3 overflows on a long run of zeros.
        Type::Exact { .. } if text.contains('.') && !text.contains(['e', 'E']) => {
            let digits = text.trim().trim_end_matches('0');
            let padding = if digits.contains(|c: char| c.is_ascii_digit()) {
                ""
            } else {
                "0"
            };
            Some(Argument::Text([digits, padding].concat().into_bytes()))
        }
        Type::Exact { .. } => text.parse().ok().map(Argument::Integer),
        Type::Float => text
            .trim()
            .parse::<f32>()
            .ok()
            .map(|number| Argument::Double(number.into())),
        Type::Double => text.trim().parse().ok().map(Argument::Double),
        Type::Date | Type::Time { .. } | Type::Timestamp { .. } => {
            Some(Argument::Text(respell_time(session, &text)?.into_bytes()))
        }
        Type::Null => Some(Argument::Text(Vec::new())),
        _ if place.is_binary() => parse_binary(&text).map(Argument::Binary),
        _ => None,
    };
    match converted {
        Some(argument) => Ok(argument),
        None => Ok(Argument::Text(
            session.encoding().encode(&text)?.into_owned(),
        )),
    }
}

fn to_text(value: &Value) -> Result<Cow<'_, str>> {
    match value {
        Value::Integer(number) => Ok(number.to_string().into()),
        Value::Number(text) | Value::Text(text) => Ok(text.into()),
        _ => Err(Error::invalid("Firebird takes a list only after IN")),
    }
}

fn is_number(value: &Value) -> bool {
    matches!(value, Value::Integer(_) | Value::Number(_))
}

fn integer_fits(text: &str, bytes: usize, decimals: u8) -> bool {
    let Ok(number) = text.parse::<i128>() else {
        return false;
    };
    let factor = 10i128.checked_pow(decimals.into());
    let stored = factor.and_then(|factor| number.checked_mul(factor));
    stored.is_some_and(|stored| match bytes {
        2 => i16::try_from(stored).is_ok(),
        4 => i32::try_from(stored).is_ok(),
        8 => i64::try_from(stored).is_ok(),
        _ => true,
    })
}

fn is_shown_float(text: &str) -> bool {
    let shown = text
        .parse::<f32>()
        .map(|number| zmij::Buffer::new().format(number).parse::<f64>());
    shown == Ok(text.parse())
}

fn count_significant_digits(text: &str) -> usize {
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    mantissa
        .replace(|c: char| !c.is_ascii_digit(), "")
        .trim_matches('0')
        .len()
}

/// The type that these digits would have as a literal. `None` for text that is no number, which the server rejects.
fn choose_number_type(session: &Session, text: &str) -> Result<Option<String>> {
    let text = text.trim();
    if text.parse::<f64>().is_err() || !text.contains(|c: char| c.is_ascii_digit()) {
        return Ok(None);
    }
    if text.contains(['e', 'E']) {
        return Ok(Some(DOUBLE.into()));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let exact_type = |fraction: &str| {
        let stored: i128 = format!("{whole}{fraction}").parse().ok()?;
        let is_short = i32::try_from(stored).is_ok();
        let is_long = i64::try_from(stored).is_ok();
        Some(match fraction.len() {
            0 if is_short => "INTEGER".into(),
            0 if is_long => BIGINT.into(),
            decimals @ ..=9 if is_short => format!("DECIMAL(9,{decimals})"),
            // Such a database stores its wider decimals as doubles.
            _ if session.is_dialect_1 => DOUBLE.into(),
            decimals @ ..=18 if is_long => format!("DECIMAL(18,{decimals})"),
            decimals @ ..=38 if session.has_wide_types => format!("DECIMAL(38,{decimals})"),
            _ => return None,
        })
    };
    let data_type = exact_type(fraction).or_else(|| exact_type(fraction.trim_end_matches('0')));
    data_type.map(Some).ok_or_else(|| too_precise(text))
}

fn too_precise(text: &str) -> Error {
    Error::invalid(format!(
        "the parameter {text:.64} has more digits than this server can compare exactly. Round it, or write \
         CAST(:name AS {DOUBLE})"
    ))
}

fn choose_text_type(session: &Session, length: usize, charset: u8) -> String {
    let name = match charset {
        NONE => "NONE",
        OCTETS => "OCTETS",
        _ => session.settings.charset.name,
    };
    if length <= MAX_TEXT_BYTES / charset::character_bytes(charset) {
        format!("VARCHAR({}) CHARACTER SET {name}", length.max(1))
    } else {
        format!("BLOB SUB_TYPE TEXT CHARACTER SET {name}")
    }
}

fn has_zone(text: &str) -> bool {
    text.split_once(':')
        .is_some_and(|(_, rest)| rest.contains(|c: char| c.is_alphabetic() || "+-".contains(c)))
}

/// Firebird reads ISO 8601 except for its `T`, its `Z` and more decimals than it keeps.
fn respell_time(session: &Session, text: &str) -> Result<String> {
    if has_zone(text) && !session.has_wide_types {
        return Err(Error::invalid(format!(
            "the parameter {text:.64} has a time zone, and Firebird 3 stores none. Give the time as the database's \
             own clock shows it"
        )));
    }
    let mut text = text.to_owned();
    if matches!(
        text.as_bytes(),
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T', ..]
    ) {
        text.replace_range(10..11, " ");
    }
    if matches!(text.as_bytes(), [.., b'0'..=b'9', b'Z']) {
        text.replace_range(text.len() - 1.., "+00:00");
    }
    let point = text
        .find(':')
        .and_then(|colon| Some(colon + text[colon..].find('.')?));
    if let Some(point) = point {
        let start = point + 1;
        let decimals = text[start..].bytes().take_while(u8::is_ascii_digit).count();
        let surplus = start + decimals.min(TIME_DECIMALS)..start + decimals;
        if text[surplus.clone()].contains(|digit| digit != '0') {
            return Err(Error::invalid(format!(
                "the parameter {text:.64} is finer than Firebird's times. Give {TIME_DECIMALS} decimals at most"
            )));
        }
        text.replace_range(surplus, "");
    }
    Ok(text)
}
