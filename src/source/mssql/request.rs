//! The T-SQL around a call: the session's settings, bound values, and the text that runs a routine.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::wire::Argument;
use crate::encoding::Encoding;
use crate::error::{Error, Result};
use crate::query::{Value, parse_binary};
use crate::source::Call;
use crate::source::schema::{Mode, Parameter};

pub const ROLLBACK: &str = "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION";
/// The first column of the result that follows a procedure's own. It holds the return code; the rest are outputs.
pub const OUTPUTS_MARK: &str = "rowgate:return";
/// The one column of the result that follows a write's own. It holds the number of rows changed.
pub const COUNT_MARK: &str = "rowgate:count";

/// While a query waits for one lock it holds others, which the ERP's users then wait for.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(5);
const MAX_DECIMAL_DIGITS: usize = 38;

/// What a request is for, which decides its session's settings and what is undone after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read {
        no_lock: bool,
    },
    Write,
    Catalog,
    /// A question about a statement, to which an error is an answer.
    Probe,
    Routine,
}

/// Translates text for a source whose `varchar` columns hold another encoding than their collation says.
#[derive(Clone, Copy)]
pub struct Recoding {
    /// The source's `encoding`.
    pub actual: Encoding,
    /// The code page of the database's collation.
    pub declared: Encoding,
}

impl Recoding {
    /// Gives the text that the server sees where these letters are stored.
    pub fn apply(self, text: &str) -> Result<String> {
        match self.declared.decode(&self.actual.encode(text)?) {
            (recoded, false) => Ok(recoded.into_owned()),
            (_, true) => Err(Error::invalid(format!(
                "a value cannot be sent as {} through the database's code page, {}; compare bytes, with 0x…",
                self.actual.name(),
                self.declared.name()
            ))),
        }
    }
}

/// Builds the batch that goes ahead of each request. It leaves the login's DATEFORMAT alone, since views depend on it.
pub fn build_prelude(purpose: Purpose, deadline: Instant) -> String {
    let wait = match purpose {
        // A lock timeout fails one statement only: a routine would go on without it, and commit the rest.
        Purpose::Routine => -1,
        _ => deadline
            .saturating_duration_since(Instant::now())
            .min(MAX_LOCK_WAIT)
            .as_millis() as i32,
    };
    let mut batch = format!(
        "SET QUOTED_IDENTIFIER ON; SET IMPLICIT_TRANSACTIONS OFF; SET ARITHABORT ON; SET NOCOUNT ON; \
         SET TEXTSIZE 2147483647; SET DEADLOCK_PRIORITY LOW; SET LOCK_TIMEOUT {wait}"
    );
    if purpose == (Purpose::Read { no_lock: true }) {
        batch += "; SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED";
    }
    if purpose == Purpose::Write {
        // Whatever an earlier read set, a write sees only committed rows, and any error undoes all of it.
        batch += "; SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET XACT_ABORT ON";
    }
    if purpose != Purpose::Routine {
        batch += "; BEGIN TRANSACTION";
    }
    batch
}

/// Builds the text that runs a write and then gives its count.
pub fn append_count(sql: &str) -> String {
    // The text may end in a line comment.
    format!("{sql}\n; SELECT @@ROWCOUNT AS [{COUNT_MARK}]")
}

pub fn bind(value: &Value) -> Result<Argument> {
    Ok(match value {
        Value::Null => Argument::Null,
        Value::Bool(value) => Argument::Bool(*value),
        Value::Integer(value) => Argument::Integer(*value),
        Value::Text(text) => Argument::Text(text.clone()),
        Value::Number(text) => parse_number(text)
            .ok_or_else(|| Error::invalid("a number is too large for SQL Server"))?,
        Value::List(_) => {
            return Err(Error::invalid(
                "SQL Server has no arrays; a list can only follow IN",
            ));
        }
    })
}

/// Builds the text that runs a routine, and its values.
pub fn build_call(call: &Call, recoding: Option<Recoding>) -> Result<(String, Vec<Argument>)> {
    let routine = &call.routine;
    let bare_name = quote(&routine.name.name);
    let name = match &routine.name.schema {
        Some(schema) => format!("{}.{bare_name}", quote(schema)),
        None => bare_name.clone(),
    };
    let mut arguments = Vec::new();
    let mut list = Vec::new();
    let mut declarations = String::new();
    let mut outputs = String::new();
    for (place, (parameter, json)) in call.parameters().enumerate() {
        let value = match json.map(Value::scalar).transpose()? {
            None => None,
            // A bound NULL has a type, which not every other converts from.
            Some(Value::Null) => Some("NULL".to_owned()),
            Some(value) => {
                arguments.push(bind_for_parameter(parameter, &value, recoding)?);
                Some(format!("@P{}", arguments.len()))
            }
        };
        if routine.is_function {
            list.push(value.unwrap_or_else(|| "DEFAULT".into()));
        } else if parameter.mode != Mode::In {
            declarations += &format!("DECLARE @o{place} {}; ", quote_type(&parameter.data_type));
            declarations.extend(value.map(|value| format!("SET @o{place} = {value}; ")));
            list.push(format!(
                "@{} = @o{place} OUTPUT",
                check_variable_name(parameter)?
            ));
            outputs += &format!(", @o{place} AS {}", quote(&parameter.name));
        } else if let Some(value) = value {
            list.push(format!("@{} = {value}", check_variable_name(parameter)?));
        }
    }
    let list = list.join(", ");
    let sql = match routine.returns.as_deref() {
        _ if !routine.is_function => format!(
            "DECLARE @r int; {declarations}EXEC @r = {name} {list}; SELECT @r AS [{OUTPUTS_MARK}]{outputs}"
        ),
        Some("table") => format!("SELECT * FROM {name}({list})"),
        _ => format!("SELECT {name}({list}) AS {bare_name}"),
    };
    Ok((sql, arguments))
}

/// Reads a number as a `decimal` if it fits one, and otherwise as a `float`.
pub fn parse_number(text: &str) -> Option<Argument> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.trim_start_matches('-').len() + fraction.len();
    let is_decimal = digits <= MAX_DECIMAL_DIGITS && !fraction.starts_with(['-', '+']);
    if is_decimal && let Ok(units) = format!("{whole}{fraction}").parse() {
        let scale = fraction.len() as u8;
        return Some(Argument::Decimal { units, scale });
    }
    parse_float(text)
}

/// Reads a number as a `float`, unless it is too large for one.
pub fn parse_float(text: &str) -> Option<Argument> {
    let float: f64 = text.parse().ok()?;
    float.is_finite().then_some(Argument::Float(float))
}

/// Does the conversions that the server would refuse or get wrong.
fn bind_for_parameter(
    parameter: &Parameter,
    value: &Value,
    recoding: Option<Recoding>,
) -> Result<Argument> {
    let unfit = |advice| {
        Error::invalid(format!(
            "{} is {}; {advice}",
            parameter.name, parameter.data_type
        ))
    };
    let type_name = parameter.data_type.split('(').next().unwrap_or_default();
    match (type_name, value) {
        (name, _) if name.ends_with(" READONLY") => {
            Err(unfit("a table cannot be passed, so leave it out"))
        }
        ("binary" | "varbinary" | "image" | "rowversion", Value::Text(text)) => parse_binary(text)
            .map(Argument::Binary)
            .ok_or_else(|| unfit("write its value in hex, as \"0x1f2e\"")),
        ("datetime" | "smalldatetime", Value::Text(text)) => Ok(Argument::Text(
            compact_date(text).unwrap_or_else(|| text.clone()),
        )),
        ("char" | "varchar" | "text", Value::Text(text)) => recoding.map_or_else(
            || bind(value),
            |recoding| recoding.apply(text).map(Argument::Text),
        ),
        _ => bind(value),
    }
}

/// Writes '2024-03-05 10:00' as '20240305 10:00', which every date type reads alike under every language.
pub fn compact_date(text: &str) -> Option<String> {
    let (date, time) = text
        .trim()
        .split_once([' ', 'T'])
        .unwrap_or((text.trim(), ""));
    let mut parts = date.split(['-', '/', '.']);
    let mut next = |widths: RangeInclusive<usize>| {
        parts
            .next()
            .filter(|part| widths.contains(&part.len()) && part.bytes().all(|c| c.is_ascii_digit()))
    };
    let date = format!("{}{:0>2}{:0>2}", next(4..=4)?, next(1..=2)?, next(1..=2)?);
    let is_time = time.trim_start().starts_with(|c: char| c.is_ascii_digit());
    match parts.next() {
        None if time.is_empty() => Some(date),
        None if is_time => Some(format!("{date} {time}")),
        _ => None,
    }
}

/// Gives a parameter's name if it is safe to write, since T-SQL has no way to quote that of a variable.
fn check_variable_name(parameter: &Parameter) -> Result<&str> {
    let is_plain = parameter
        .name
        .chars()
        .all(|c| c.is_alphanumeric() || "_@#$".contains(c));
    is_plain
        .then_some(&*parameter.name)
        .ok_or_else(|| Error::invalid("a parameter's name cannot be written in T-SQL"))
}

/// Leaves a built-in type as it is, and quotes a CLR type, which can have any name.
fn quote_type(data_type: &str) -> String {
    let is_plain = data_type
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_(,)".contains(c));
    if is_plain {
        data_type.into()
    } else {
        quote(data_type)
    }
}

pub fn quote(name: &str) -> String {
    format!("[{}]", name.replace(']', "]]"))
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;
    use crate::source::schema::{Name, Routine};

    #[test]
    fn only_a_routine_has_no_lock_timeout() {
        let deadline = Instant::now() + Duration::from_secs(3600);
        assert!(build_prelude(Purpose::Routine, deadline).ends_with("SET LOCK_TIMEOUT -1"));
        assert!(build_prelude(Purpose::Catalog, deadline).contains("SET LOCK_TIMEOUT 5000;"));
    }

    #[test]
    fn a_procedure_gets_bound_values_and_returns_its_outputs() {
        let given = [
            (
                "Day",
                "datetime",
                Mode::In,
                Some(r#""2024-03-05T10:00:00""#),
            ),
            ("Skipped", "int", Mode::In, None),
            ("Stamp", "binary(2)", Mode::In, Some(r#""0x1fA0""#)),
            ("Total", "decimal(9,2)", Mode::InOut, Some("-0.50")),
        ];
        let parameters = given.map(|(name, data_type, mode, _)| Parameter {
            name: name.into(),
            data_type: data_type.into(),
            mode,
            has_default: true,
        });
        let name = Name {
            schema: Some("dbo".into()),
            name: "a]b".into(),
            visible: true,
        };
        let routine = Routine {
            name,
            parameters: parameters.into(),
            ..Routine::default()
        };
        let arguments = given
            .map(|(.., json)| json.map(|json| RawValue::from_string(json.into()).unwrap()))
            .into();
        let (sql, values) = build_call(&Call { routine, arguments }, None).unwrap();
        assert_eq!(
            sql,
            "DECLARE @r int; DECLARE @o3 decimal(9,2); SET @o3 = @P3; EXEC @r = [dbo].[a]]b] @Day = @P1, \
             @Stamp = @P2, @Total = @o3 OUTPUT; SELECT @r AS [rowgate:return], @o3 AS [Total]"
        );
        let day = Argument::Text("20240305 10:00:00".into());
        assert_eq!(
            values,
            [
                day,
                Argument::Binary(vec![0x1f, 0xa0]),
                Argument::Decimal {
                    units: -50,
                    scale: 2
                }
            ]
        );
    }
}
