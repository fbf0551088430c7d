//! Values to bind.
//!
//! JSON has only strings for Oracle's dates, intervals and bytes, and a string is text to Oracle. So a string is bound
//! as the type of the column that it meets. Where that column is not known it goes as text, and if Oracle then fails
//! to convert it, the statement is tried again with the type that its spelling suggests.

use data_encoding::HEXUPPER;
use oracledb::{ErrorKind, OracleNumber, ToDbValue};

use super::places::{self, Place};
use super::session::{Access, Binds, Session};
use super::{dates, spellings};
use crate::error::Result;
use crate::query::{Clearance, Token, Value, parse_binary};
use crate::rows::Sink;

/// Within NUMBER's precision and range. The crate panics on a number outside them.
const MAX_NUMBER_CHARS: usize = 39;
/// What a CHAR of 2,000 bytes is sure to hold.
const MAX_PADDED_CHARS: usize = 500;

/// The codes of the errors about text that does not convert.
const DATE_ERRORS: [usize; 10] = [1830, 1840, 1841, 1843, 1850, 1857, 1858, 1861, 1874, 1882];
const INVALID_HEX: usize = 1465;
const INVALID_NUMBER: usize = 1722;
const INVALID_INTERVAL: usize = 1867;

/// The types that a string may stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    Moment,
    Interval,
    Binary,
    Float,
}

/// One of a statement's values, and what is known of its type.
struct Parameter<'a> {
    value: &'a Value,
    /// Found only in a statement with a string among its values.
    place: Option<Place>,
    /// The type that a string is bound as, or `None` while it goes as text.
    meaning: Option<Meaning>,
}

/// Runs `attempt` on the text to send and its binds. It must have no effect when it fails.
pub fn run_with_binds<T>(
    session: &Session,
    sql: &str,
    values: &[Value],
    clearance: Option<&Clearance>,
    access: Access,
    sink: &mut Sink,
    mut attempt: impl FnMut(&str, &Binds) -> Result<T, oracledb::Error>,
) -> Result<T> {
    let tokens = places::tokenize(sql);
    let has_text = values.iter().any(|value| matches!(value, Value::Text(_)));
    let is_typed = |token: &Token<'_>| has_text && places::is_placeholder(token);
    // Advice about a date would quote the row filter that has it.
    let is_callers = |token: &Token<'_>| {
        clearance.is_none_or(|clearance| {
            let start = sql[..token.start].chars().count();
            clearance.restore_position(start) != clearance.restore_position(start + 1)
        })
    };
    let places = places::find(session, sql, &tokens, clearance, |token| {
        is_typed(token) || (dates::is_suspect(token, values) && is_callers(token))
    })?;
    dates::check(&tokens, &places, values, access, sink)?;
    let mut places = places
        .into_iter()
        .filter(|place| is_typed(&tokens[place.at]));
    // Oracle takes a value for each placeholder in turn, whatever its number, and access rules repeat some.
    let find_value = |token| values.get(places::placeholder_number(token)?.checked_sub(1)?);
    let values: Vec<_> = match clearance {
        Some(_) => tokens.iter().filter_map(find_value).collect(),
        None => values.iter().collect(),
    };
    let mut parameters: Vec<_> = values
        .into_iter()
        .map(|value| Parameter::new(value, places.next()))
        .collect();
    loop {
        let (sent, binds) = render(session, sql, &parameters);
        let failure = match attempt(&sent, &binds) {
            Ok(done) => {
                let is_doubtful = |parameter: &Parameter<'_>| parameter.may_mean(Meaning::Binary);
                if access == Access::Read && parameters.iter().any(is_doubtful) {
                    sink.warn("a parameter that starts with 0x was sent as text; for RAW, write HEXTORAW(SUBSTR(:name, 3))");
                }
                return Ok(done);
            }
            Err(failure) => failure,
        };
        let wanted = Meaning::wanted_by(&failure);
        let suspects = parameters
            .iter_mut()
            .filter(|parameter| wanted.is_some_and(|it| parameter.may_mean(it)));
        let suspects: Vec<_> = suspects.collect();
        // With several, one of them may be meant as text.
        let doubt = "Oracle did not take a parameter as text, and several are spelled alike";
        let remedy = "give each its type, as in TO_TIMESTAMP(:name, 'YYYY-MM-DD\"T\"HH24:MI:SS.FF') or \
                      HEXTORAW(SUBSTR(:name, 3))";
        if suspects.is_empty() || (suspects.len() > 1 && access == Access::Write) {
            let mut error = session.explain_statement(&failure, sql, &sent, clearance);
            if !suspects.is_empty() {
                error.message += &format!("\nHint: {doubt}; {remedy}.");
            }
            return Err(error);
        }
        if suspects.len() > 1 {
            sink.warn(&format!(
                "{doubt}, so none of those was compared as text. If one should be, {remedy}"
            ));
        }
        for parameter in suspects {
            parameter.meaning = wanted;
        }
    }
}

pub fn bind_plain(value: &Value) -> Box<dyn ToDbValue> {
    match value {
        Value::Null | Value::List(_) => Box::new(None::<String>),
        // SQL has no BOOLEAN before 23ai, which takes these too.
        Value::Bool(value) => Box::new(i64::from(*value)),
        Value::Integer(value) => Box::new(*value),
        Value::Number(digits) => bind_number(digits),
        Value::Text(text) => Box::new(text.clone()),
    }
}

/// Binds digits as a number. What the crate cannot read, such as an exponent, is left to the server.
pub fn bind_number(digits: &str) -> Box<dyn ToDbValue> {
    match (digits.len() <= MAX_NUMBER_CHARS).then(|| digits.parse::<OracleNumber>()) {
        Some(Ok(number)) => Box::new(number),
        _ => Box::new(digits.to_owned()),
    }
}

fn render(
    session: &Session,
    sql: &str,
    parameters: &[Parameter<'_>],
) -> (String, Vec<Box<dyn ToDbValue>>) {
    let mut sent = String::new();
    let mut copied = 0;
    let mut binds = Vec::new();
    for parameter in parameters {
        let (Value::Text(text), Some(place)) = (parameter.value, &parameter.place) else {
            binds.push(bind_plain(parameter.value));
            continue;
        };
        if let Some(typed) = parameter
            .meaning
            .and_then(|meaning| meaning.read(text, place))
        {
            binds.push(typed);
            continue;
        }
        let (expression, text) = bind_as_text(session, &sql[place.span.clone()], text, place);
        sent.extend([&sql[copied..place.span.start], &expression]);
        copied = place.span.end;
        binds.push(Box::new(text));
    }
    (sent + &sql[copied..], binds)
}

/// Gives what stands in place of `placeholder`, and the text to bind. The crate can bind text only as VARCHAR2.
fn bind_as_text(
    session: &Session,
    placeholder: &str,
    text: &str,
    place: &Place,
) -> (String, String) {
    let meets = |types: &[&str]| {
        place
            .types
            .iter()
            .any(|data_type| types.contains(&data_type.as_str()))
    };
    // A VARCHAR2 passes through the database's character set, which may lack letters that a national column has.
    let needs_escapes =
        !session.is_unicode && !text.is_ascii() && meets(&["NCHAR", "NVARCHAR2", "NCLOB"]);
    // Only between two CHARs does Oracle ignore the padding, and a literal is one.
    let length = text.chars().count();
    let is_padded = meets(&["CHAR", "NCHAR"])
        && (1..=MAX_PADDED_CHARS).contains(&length)
        // Character sets differ in how they count a letter of two UTF-16 units.
        && length == text.encode_utf16().count();
    let expression = match (needs_escapes, is_padded) {
        (true, true) => format!("CAST(UNISTR({placeholder}) AS NCHAR({length}))"),
        (true, false) => format!("UNISTR({placeholder})"),
        (false, true) => format!("CAST({placeholder} AS CHAR({length} CHAR))"),
        (false, false) => placeholder.to_owned(),
    };
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{}", HEXUPPER.encode(&unit.to_be_bytes())),
    };
    let bound = if needs_escapes {
        text.encode_utf16().map(escape).collect()
    } else {
        text.to_owned()
    };
    (expression, bound)
}

impl<'a> Parameter<'a> {
    fn new(value: &'a Value, place: Option<Place>) -> Self {
        let known = place
            .iter()
            .filter(|place| place.is_known)
            .flat_map(|place| &place.types);
        let mut meanings = known.map(|data_type| Meaning::of(data_type));
        let meaning = meanings
            .next()
            .flatten()
            .filter(|first| meanings.all(|other| other == Some(*first)));
        Self {
            value,
            place,
            meaning,
        }
    }

    /// Whether it went as text, and could be something else.
    fn may_mean(&self, meaning: Meaning) -> bool {
        let (Value::Text(text), Some(place), None) = (self.value, &self.place, self.meaning) else {
            return false;
        };
        let fits = !place.is_known
            || place
                .types
                .iter()
                .any(|data_type| Meaning::of(data_type) == Some(meaning));
        fits && meaning.read(text, place).is_some()
    }
}

impl Meaning {
    fn of(data_type: &str) -> Option<Self> {
        match data_type {
            "DATE" | "TIMESTAMP" => Some(Self::Moment),
            "INTERVAL" => Some(Self::Interval),
            "RAW" | "BLOB" => Some(Self::Binary),
            "BINARY_FLOAT" | "BINARY_DOUBLE" => Some(Self::Float),
            _ => None,
        }
    }

    /// The type that Oracle could not make of a text.
    fn wanted_by(failure: &oracledb::Error) -> Option<Self> {
        let ErrorKind::DbError(error) = failure.kind() else {
            return None;
        };
        match error.code() {
            code if DATE_ERRORS.contains(&code) => Some(Self::Moment),
            // Text that is added to a date is taken for a number.
            INVALID_NUMBER | INVALID_INTERVAL => Some(Self::Interval),
            INVALID_HEX => Some(Self::Binary),
            _ => None,
        }
    }

    fn read(self, text: &str, place: &Place) -> Option<Box<dyn ToDbValue>> {
        Some(match self {
            Self::Moment => {
                let at = spellings::parse_moment(text)?;
                // Text takes the column's type. A TIMESTAMP would keep Oracle from using an index on a DATE.
                let may_be_date =
                    !place.is_known || place.types.iter().any(|data_type| data_type == "DATE");
                if may_be_date && at.nanoseconds() == 0 && at.year() > 0 {
                    Box::new(spellings::format_timestamp(&at).replace('T', " "))
                } else {
                    Box::new(at)
                }
            }
            Self::Interval => spellings::parse_interval(text)?,
            Self::Binary => Box::new(parse_binary(text)?),
            Self::Float => Box::new(spellings::parse_special_float(text)?),
        })
    }
}
