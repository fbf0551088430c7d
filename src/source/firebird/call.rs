//! The statement that runs a routine. Its name comes from the catalog, and its values are bound.

use crate::error::{Error, Result};
use crate::query::{Dialect, Value};
use crate::source::Call;
use crate::source::schema::Mode;

/// Gives the statement's text, and the values of its `?` in order.
pub fn build_statement(call: &Call) -> Result<(String, Vec<Value>)> {
    let mut values = Vec::new();
    let mut left_out = None;
    let inputs = call
        .parameters()
        .filter(|(parameter, _)| parameter.mode == Mode::In);
    for (parameter, json) in inputs {
        match (json, left_out) {
            (None, _) => left_out = left_out.or(Some(&parameter.name)),
            (Some(_), Some(earlier)) => {
                return Err(Error::invalid(format!(
                    "{} can be given only together with {earlier}",
                    parameter.name
                )));
            }
            (Some(json), None) => values.push(Value::scalar(json)?),
        }
    }

    let routine = &call.routine;
    let parts = routine.name.schema.iter().chain([&routine.name.name]);
    let mut invocation = parts
        .map(|part| Dialect::Firebird.quote_name(part))
        .collect::<Vec<_>>()
        .join(".");
    // Only a function takes an empty list.
    if routine.is_function || !values.is_empty() {
        invocation += &format!("({})", vec!["?"; values.len()].join(", "));
    }
    let sql = if routine.is_function {
        format!("SELECT {invocation} FROM RDB$DATABASE")
    } else if routine.returns.is_some() {
        format!("SELECT * FROM {invocation}")
    } else {
        format!("EXECUTE PROCEDURE {invocation}")
    };
    Ok((sql, values))
}
