//! Sends each of the caller's values in the form that its column needs, so that a printed value finds its row.
//!
//! JSON has no type for bytes, for a FLOAT or for a long decimal. The catalog is asked only if some value could
//! be one of those.

use super::columns::{Class, Columns};
use super::fields::{DateTime, Parameter};
use super::operands::{Place, find_places};
use super::session::Session;
use super::variables::Variables;
use super::{latin1, names};
use crate::error::{Error, Result};
use crate::query::{Value, parse_binary, split_decimal};
use crate::rows::Sink;

/// A double holds any number of this many digits.
const DOUBLE_DIGITS: usize = 15;

/// A statement and its values, ready to be sent.
pub struct Bound<'a> {
    pub sql: String,
    pub parameters: Vec<Parameter<'a>>,
}

pub async fn bind<'a>(
    session: &mut Session,
    sql: &'a str,
    values: &'a [Value],
    sink: &mut Sink,
) -> Result<Bound<'a>> {
    let variables = &session.variables;
    let has_foreign_text = variables.encoding.is_some() && !sql.is_ascii();
    let needs_column = |value| depends_on_column(value, variables);
    if !has_foreign_text && !values.iter().any(needs_column) {
        let parameters = values.iter().map(convert_as_is).collect::<Result<_>>()?;
        return Ok(Bound {
            sql: sql.into(),
            parameters,
        });
    }
    let columns = Columns::look_up(session, sql).await?;
    let variables = &session.variables;
    let mut bound = Bound {
        sql: String::with_capacity(sql.len()),
        parameters: Vec::new(),
    };
    let mut doubts = Doubts::default();
    let mut copied = 0;
    for place in find_places(sql, values) {
        let Place {
            span,
            value,
            operand,
            stands_alone,
        } = place;
        let class = operand.and_then(|operand| columns.class_of(operand));
        let written = &sql[span.clone()];
        bound.sql += &sql[copied..span.start];
        copied = span.end;
        match value {
            Some(value) => bound.push_value(written, value, class, variables)?,
            None => bound.push_literal(written, class, variables)?,
        }
        if class.is_none() {
            doubts.note(written, value, stands_alone);
        }
    }
    bound.sql += &sql[copied..];
    doubts.warn(sql, &columns, variables, sink);
    Ok(bound)
}

/// The value as a column of this class needs it.
pub fn convert_for_class<'a>(
    value: &'a Value,
    class: Class,
    variables: &Variables,
) -> Result<Parameter<'a>> {
    let converted = match (class, value, variables.encoding) {
        (Class::Binary, Value::Text(text), _) => parse_binary(text).map(Parameter::Binary),
        (Class::Float, ..) => widen_float(value).map(Parameter::Double),
        // As text, it would be compared as a double.
        (Class::Exact, Value::Text(text), _) => {
            count_decimal_digits(text).map(|_| Parameter::Decimal(text))
        }
        (Class::Date, Value::Text(text), _) => parse_partial_date(text),
        (Class::Latin1, Value::Text(text), Some(encoding)) => {
            Some(Parameter::Text(latin1::to_latin1(text, encoding)?.into()))
        }
        _ => None,
    };
    converted.map_or_else(|| convert_as_is(value), Ok)
}

/// Values that met no known column, and whose form is therefore open.
#[derive(Default)]
struct Doubts {
    has_hex: bool,
    has_foreign_text: bool,
    has_float: bool,
    has_long_number: bool,
}

impl Doubts {
    /// Warns of each doubt, unless the statement seems to have dealt with it.
    fn warn(&self, sql: &str, columns: &Columns, variables: &Variables, sink: &mut Sink) {
        if self.has_hex && !names::mentions(sql, &["unhex"]) {
            sink.warn(
            "A parameter like \"0x…\" was sent as text, since it is not compared directly with a column. For \
             bytes, write UNHEX(SUBSTRING(:name, 3)).",
        );
        }
        if self.has_foreign_text && variables.encoding.is_some() && columns.has_latin1() {
            sink.warn(
            "Text with letters outside ASCII is put into this source's encoding only where it is compared \
             directly with a column, or stored in one. Elsewhere it will not match the text of a latin1 column.",
        );
        }
        if self.has_float
            && columns.names_one_of(Class::Float, sql)
            && !names::mentions(sql, &["round"])
        {
            sink.warn(
            "A FLOAT that is printed as 16.1 is 16.10000038 inside an expression, so a parameter may miss it. \
             Compare the parameter directly with the column, or ROUND the expression.",
        );
        }
        if self.has_long_number
            && columns.names_one_of(Class::Exact, sql)
            && !names::mentions(sql, &["decimal"])
        {
            sink.warn(
            "A parameter of more than 15 digits was sent as text, which a number meets as a double. Compare it \
             directly with the column, or write CAST(:name AS DECIMAL(65, 20)).",
        );
        }
    }

    fn note(&mut self, written: &str, value: Option<&Value>, stands_alone: bool) {
        self.has_float |= stands_alone && value.and_then(widen_float).is_some();
        self.has_foreign_text |= !written.is_ascii();
        if let Some(Value::Text(text)) = value {
            self.has_hex |= parse_binary(text).is_some();
            self.has_foreign_text |= !text.is_ascii();
            self.has_long_number |= is_long_number(text);
        }
    }
}

impl<'a> Bound<'a> {
    fn push_value(
        &mut self,
        written: &str,
        value: &'a Value,
        class: Option<Class>,
        variables: &Variables,
    ) -> Result<()> {
        if let Some(document) = as_json_document(value).filter(|_| class == Some(Class::Json)) {
            // As text, it would be compared as a JSON string.
            self.sql += "CAST(? AS JSON)";
            self.parameters.push(Parameter::Text(document.into()));
            return Ok(());
        }
        let parameter = convert_for_class(value, class.unwrap_or(Class::Other), variables)?;
        self.sql += if matches!(parameter, Parameter::Double(_)) {
            "?"
        } else {
            written
        };
        self.parameters.push(parameter);
        Ok(())
    }

    fn push_literal(
        &mut self,
        written: &str,
        class: Option<Class>,
        variables: &Variables,
    ) -> Result<()> {
        let needs_recoding = class == Some(Class::Latin1) && !written.is_ascii();
        match variables.encoding.filter(|_| needs_recoding) {
            Some(encoding) => {
                let backslash_escapes = !variables.has_mode("NO_BACKSLASH_ESCAPES");
                self.sql += &latin1::to_latin1_literal(written, encoding, backslash_escapes)?;
            }
            None => self.sql += written,
        }
        Ok(())
    }
}

fn convert_as_is(value: &Value) -> Result<Parameter<'_>> {
    Ok(match value {
        Value::Null => Parameter::Null,
        Value::Bool(value) => Parameter::Integer((*value).into()),
        Value::Integer(value) => Parameter::Integer(*value),
        Value::Number(digits) => match digits.parse::<f64>() {
            Ok(float) if float.is_finite() && digits.contains(['e', 'E']) => {
                Parameter::Double(float)
            }
            // The statement casts this text to a decimal of its own scale.
            _ => Parameter::Text(digits.into()),
        },
        Value::Text(text) => Parameter::Text(text.into()),
        Value::List(_) => {
            return Err(Error::invalid(
                "MySQL has no arrays; use a list in IN (:name)",
            ));
        }
    })
}

fn depends_on_column(value: &Value, variables: &Variables) -> bool {
    let is_open_text = |text: &str| {
        parse_binary(text).is_some()
            || is_long_number(text)
            || parse_partial_date(text).is_some()
            || (variables.encoding.is_some() && !text.is_ascii())
    };
    matches!(value, Value::Text(text) if is_open_text(text))
        || widen_float(value).is_some()
        || (!variables.is_mariadb() && as_json_document(value).is_some())
}

fn is_long_number(text: &str) -> bool {
    count_decimal_digits(text).is_some_and(|digits| digits > DOUBLE_DIGITS)
}

/// How many digits a plain decimal has.
fn count_decimal_digits(text: &str) -> Option<usize> {
    const MAX_PRECISION: usize = 65;
    let (whole, fraction) = split_decimal(text)?;
    Some(whole.len() + fraction.len()).filter(|&digits| digits <= MAX_PRECISION)
}

/// The server compares a FLOAT as a double, in which the one that is printed as 16.1 is 16.100000381.
fn widen_float(value: &Value) -> Option<f64> {
    let number = match value {
        Value::Integer(integer) => *integer as f64,
        Value::Number(digits) => digits.parse().ok()?,
        _ => return None,
    };
    let float = number as f32;
    let is_as_printed =
        float.is_finite() && zmij::Buffer::new().format(float).parse() == Ok(number);
    Some(f64::from(float)).filter(|&widened| is_as_printed && widened != number)
}

/// A date whose month or day is zero. As text, NO_ZERO_DATE would keep it from matching those that are stored.
fn parse_partial_date(text: &str) -> Option<Parameter<'static>> {
    let is_date = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', ..]);
    let is_whole = text.len() == "2020-07-00".len() || text.len() == "2020-07-00T12:00:00".len();
    if !is_date || !is_whole {
        return None;
    }
    let mut parts = text.split(['-', 'T', ' ', ':']);
    let year = parts.next()?.parse().ok()?;
    let mut rest = [0; 5];
    for (number, part) in rest.iter_mut().zip(parts) {
        *number = part.parse().ok()?;
    }
    let [month, day, hour, minute, second] = rest;
    let is_in_range = month <= 12 && day <= 31 && hour < 24 && minute < 60 && second < 60;
    let is_partial = month == 0 || day == 0;
    let time = DateTime {
        year,
        month,
        day,
        hour,
        minute,
        second,
    };
    (is_in_range && is_partial).then_some(Parameter::DateTime(time))
}

/// The JSON text of a value that a JSON column would not take for itself.
fn as_json_document(value: &Value) -> Option<&str> {
    match value {
        Value::Bool(value) => Some(if *value { "true" } else { "false" }),
        Value::Text(text) if text.starts_with(['{', '[']) => {
            let is_valid = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
            is_valid.then_some(text)
        }
        _ => None,
    }
}
