//! Sends each of the caller's values in the form that its column needs, so that a printed value finds its row.
//!
//! JSON has no type for bytes, for a FLOAT or for a long decimal. The catalog is asked only if some value could
//! be one of those.

use super::columns::{Class, Columns};
use super::fields::Parameter;
use super::operands::{Place, places};
use super::session::Session;
use super::variables::Variables;
use super::{latin1, names};
use crate::error::{Error, Result};
use crate::query::{Value, decimal_parts, hex_bytes};
use crate::rows::Sink;

/// A double holds any number of this many digits.
const DOUBLE_DIGITS: usize = 15;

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
    if !has_foreign_text
        && !values
            .iter()
            .any(|value| depends_on_column(value, variables))
    {
        let parameters = values.iter().map(plain).collect::<Result<_>>()?;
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
    for Place {
        span,
        value,
        operand,
        stands_alone,
    } in places(sql, values)
    {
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
    if doubts.has_hex && !names::mentions(sql, &["unhex"]) {
        sink.warn(
            "A parameter like \"0x…\" was sent as text, since it is not compared directly with a column. For \
             bytes, write UNHEX(SUBSTRING(:name, 3)).",
        );
    }
    if doubts.has_foreign_text && variables.encoding.is_some() && columns.has_latin1() {
        sink.warn(
            "Text with letters outside ASCII is put into this source's encoding only where it is compared \
             directly with a column, or stored in one. Elsewhere it will not match the text of a latin1 column.",
        );
    }
    if doubts.has_float
        && columns.names_one_of(Class::Float, sql)
        && !names::mentions(sql, &["round"])
    {
        sink.warn(
            "A FLOAT that is printed as 16.1 is 16.10000038 inside an expression, so a parameter may miss it. \
             Compare the parameter directly with the column, or ROUND the expression.",
        );
    }
    if doubts.has_long_number
        && columns.names_one_of(Class::Exact, sql)
        && !names::mentions(sql, &["decimal"])
    {
        sink.warn(
            "A parameter of more than 15 digits was sent as text, which a number meets as a double. Compare it \
             directly with the column, or write CAST(:name AS DECIMAL(65, 20)).",
        );
    }
    Ok(bound)
}

/// The value as a column of this class needs it.
pub fn for_class<'a>(
    value: &'a Value,
    class: Class,
    variables: &Variables,
) -> Result<Parameter<'a>> {
    let fitted = match (class, value, variables.encoding) {
        (Class::Binary, Value::Text(text), _) => hex_bytes(text).map(Parameter::Binary),
        (Class::Float, ..) => widened_float(value).map(Parameter::Double),
        // As text, it would be compared as a double.
        (Class::Exact, Value::Text(text), _) => {
            decimal_digits(text).map(|_| Parameter::Decimal(text))
        }
        (Class::Date, Value::Text(text), _) => date_with_zeros(text),
        (Class::Latin1, Value::Text(text), Some(encoding)) => {
            Some(Parameter::Text(latin1::disguise(text, encoding)?.into()))
        }
        _ => None,
    };
    fitted.map_or_else(|| plain(value), Ok)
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
    fn note(&mut self, written: &str, value: Option<&Value>, stands_alone: bool) {
        self.has_float |= stands_alone && value.and_then(widened_float).is_some();
        self.has_foreign_text |= !written.is_ascii();
        if let Some(Value::Text(text)) = value {
            self.has_hex |= hex_bytes(text).is_some();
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
        if let Some(document) = json_document(value).filter(|_| class == Some(Class::Json)) {
            // As text, it would be compared as a JSON string.
            self.sql += "CAST(? AS JSON)";
            self.parameters.push(Parameter::Text(document.into()));
            return Ok(());
        }
        let parameter = for_class(value, class.unwrap_or(Class::Other), variables)?;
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
        match variables
            .encoding
            .filter(|_| class == Some(Class::Latin1) && !written.is_ascii())
        {
            Some(encoding) => {
                let backslash_escapes = !variables.has_mode("NO_BACKSLASH_ESCAPES");
                self.sql += &latin1::disguise_literal(written, encoding, backslash_escapes)?;
            }
            None => self.sql += written,
        }
        Ok(())
    }
}

fn plain(value: &Value) -> Result<Parameter<'_>> {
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
        hex_bytes(text).is_some()
            || is_long_number(text)
            || date_with_zeros(text).is_some()
            || (variables.encoding.is_some() && !text.is_ascii())
    };
    matches!(value, Value::Text(text) if is_open_text(text))
        || widened_float(value).is_some()
        || (!variables.is_mariadb() && json_document(value).is_some())
}

fn is_long_number(text: &str) -> bool {
    decimal_digits(text).is_some_and(|digits| digits > DOUBLE_DIGITS)
}

/// How many digits a plain decimal has.
fn decimal_digits(text: &str) -> Option<usize> {
    const MAX_PRECISION: usize = 65;
    let (whole, fraction) = decimal_parts(text)?;
    Some(whole.len() + fraction.len()).filter(|&digits| digits <= MAX_PRECISION)
}

/// The server compares a FLOAT as a double, in which the one that is printed as 16.1 is 16.100000381.
fn widened_float(value: &Value) -> Option<f64> {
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
fn date_with_zeros(text: &str) -> Option<Parameter<'static>> {
    let is_date =
        matches!(text.len(), 10 | 19) && text.as_bytes()[4] == b'-' && text.as_bytes()[7] == b'-';
    let mut parts = is_date.then(|| text.split(['-', 'T', ' ', ':']))?;
    let year = parts.next()?.parse().ok()?;
    let mut rest = [0; 5];
    for (number, part) in rest.iter_mut().zip(parts) {
        *number = part.parse().ok()?;
    }
    let [month, day, hour, minute, second] = rest;
    let is_in_range = month <= 12 && day <= 31 && hour < 24 && minute < 60 && second < 60;
    (is_in_range && (month == 0 || day == 0)).then_some(Parameter::DateTime(year, rest))
}

/// The JSON text of a value that a JSON column would not take for itself.
fn json_document(value: &Value) -> Option<&str> {
    match value {
        Value::Bool(value) => Some(if *value { "true" } else { "false" }),
        Value::Text(text) if text.starts_with(['{', '[']) => {
            serde_json::from_str::<serde::de::IgnoredAny>(text)
                .ok()
                .map(|_| text.as_str())
        }
        _ => None,
    }
}
