//! Binds a call's values to a statement's placeholders.

use rusqlite::Statement;
use rusqlite::types::ValueRef;

use super::encoding;
use crate::error::{Error, Result};
use crate::query::Value;

pub fn check_values(statement: &Statement<'_>, values: &[Value]) -> Result<()> {
    // SQLite would take a placeholder without a value for NULL.
    if statement.parameter_count() != values.len() {
        return Err(Error::invalid(
            "a placeholder has no value; write each as :name, and give it in params",
        ));
    }
    Ok(())
}

/// Binds the values that the statement has placeholders for.
///
/// A part of a statement, or a rewritten one, keeps the numbers of its placeholders but may lack some.
pub fn bind_used(statement: &mut Statement<'_>, values: &[Value]) -> Result<()> {
    for (index, value) in values.iter().enumerate().take(statement.parameter_count()) {
        let encoded;
        let value = match value {
            Value::Null => ValueRef::Null,
            Value::Bool(flag) => ValueRef::Integer((*flag).into()),
            Value::Integer(integer) => ValueRef::Integer(*integer),
            Value::Number(digits) => digits
                .parse()
                .map_or(ValueRef::Text(digits.as_bytes()), ValueRef::Real),
            Value::Text(text) => {
                encoded = encoding::current().encode(text)?;
                ValueRef::Text(&encoded)
            }
            Value::List(_) => {
                return Err(Error::invalid(
                    "SQLite has no arrays; pass JSON text to json_each()",
                ));
            }
        };
        statement
            .raw_bind_parameter(index + 1, value)
            .map_err(|error| {
                Error::engine(format!("cannot bind parameter {}: {error}", index + 1))
            })?;
    }
    Ok(())
}
