//! The statement that calls a routine. Its names and types come from the catalog, and its values are bound.

use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::query::{Dialect, Value};
use crate::source::Call;
use crate::source::schema::Mode;

/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

/// A value that is bound to one of the routine's parameters.
pub struct Argument {
    pub value: Value,
    /// Its parameter takes the value's own type, so it has no cast.
    pub is_polymorphic: bool,
}

/// Gives the statement's text, and the values of its `$N` in order.
pub fn build_statement(call: &Call) -> Result<(String, Vec<Argument>)> {
    let quote = |name| Dialect::Postgres.quote_name(name);
    let mut arguments = Vec::new();
    let mut bound = Vec::new();
    // Once a parameter is left to its default, the later ones must be named.
    let mut by_name = false;
    for (parameter, json) in call.parameters() {
        if parameter.mode == Mode::Out && call.routine.is_function {
            continue;
        }
        if json.is_none() && parameter.has_default {
            by_name = true;
            continue;
        }
        let data_type = parameter.data_type.trim_start_matches("VARIADIC ");
        let variadic_prefix = &parameter.data_type[..parameter.data_type.len() - data_type.len()];
        let mut argument = variadic_prefix.to_owned();
        if by_name && parameter.name.is_empty() {
            return Err(Error::invalid(
                "a parameter without a name can be given only with all those before it",
            ));
        } else if by_name {
            argument += &format!("{} => ", quote(&parameter.name));
        }
        let takes_array = data_type.ends_with("[]") || data_type.ends_with("array");
        let dimensions = if takes_array { MAX_DIMENSIONS } else { 0 };
        let value = match json {
            Some(json) => parse_value(json, dimensions)?,
            None => Value::Null,
        };
        // The cast picks the overload that was checked.
        let is_polymorphic = data_type.starts_with("any") && !data_type.contains('.');
        bound.push(Argument {
            value,
            is_polymorphic,
        });
        argument += &format!("${}", bound.len());
        arguments.push(if is_polymorphic {
            argument
        } else {
            format!("{argument}::{data_type}")
        });
    }
    let name = &call.routine.name;
    let verb = if call.routine.is_function {
        "SELECT * FROM"
    } else {
        "CALL"
    };
    let schema = quote(name.schema.as_deref().unwrap_or_default());
    let routine = quote(&name.name);
    let sql = format!("{verb} {schema}.{routine}({})", arguments.join(", "));
    Ok((sql, bound))
}

/// Reads JSON arrays as lists, down to a depth of `dimensions`.
fn parse_value(json: &RawValue, dimensions: usize) -> Result<Value> {
    match serde_json::from_str::<Vec<&RawValue>>(json.get()) {
        Ok(items) if dimensions > 0 => items
            .into_iter()
            .map(|item| parse_value(item, dimensions - 1))
            .collect::<Result<_>>()
            .map(Value::List),
        _ => Value::scalar(json),
    }
}
