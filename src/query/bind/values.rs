//! Writes a value as the engine's placeholders, within the limits on what one statement may bind.

use serde_json::value::RawValue;

use super::{Binder, Form, mysql};
use crate::error::{Error, Result};
use crate::query::Dialect::{Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::params::{MAX_VALUES, Value, read_members};

/// SQL Server takes 2,100 parameters, two of which carry the statement.
const MAX_TSQL_VALUES: usize = 2098;
/// Some engines need a copy of a value for each use, so a small request could ask for a great deal.
const MAX_BOUND_BYTES: usize = 4 << 20;
/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

impl Binder<'_> {
    /// Writes the parameter at `index`, and repeats its placeholder where the engine allows that.
    ///
    /// Using one placeholder twice lets the engine see that `GROUP BY f(:x)` repeats the select list.
    pub(super) fn write_value(&mut self, index: usize, json: &RawValue, form: Form) -> Result<()> {
        if self.written.len() <= index {
            self.written.resize_with(index + 1, Default::default);
        }
        let start = self.text.len();
        if let Some(before) = &self.written[index][form as usize] {
            self.text.push_str(before);
            return self.count_bytes(self.text.len() - start);
        }
        self.count_bytes(json.get().len())?;
        match form {
            Form::Scalar | Form::Tested => self.write_scalar(json)?,
            Form::Spread => self.write_elements(json, Self::write_scalar_or_row)?,
            Form::List => {
                let list = self.read_list(json, 1)?;
                self.write_placeholder(list);
            }
        }
        if matches!(self.dialect, Sqlite | Postgres | TSql) {
            self.written[index][form as usize] = Some(self.text[start..].into());
        }
        Ok(())
    }

    fn write_elements(
        &mut self,
        array: &RawValue,
        write_element: fn(&mut Self, &RawValue) -> Result<()>,
    ) -> Result<()> {
        for (position, (_, element)) in read_members(array)?.into_iter().enumerate() {
            if position > 0 {
                self.text.push(',');
            }
            write_element(self, element)?;
        }
        Ok(())
    }

    /// An array inside the outer one is a row, for `(a, b) IN (:pairs)`.
    fn write_scalar_or_row(&mut self, element: &RawValue) -> Result<()> {
        if !element.get().starts_with('[') {
            return self.write_scalar(element);
        }
        self.text.push('(');
        self.write_elements(element, Self::write_scalar)?;
        self.text.push(')');
        Ok(())
    }

    fn read_list(&mut self, json: &RawValue, dimension: usize) -> Result<Value> {
        self.count_value()?;
        if !json.get().starts_with('[') {
            return Value::scalar(json);
        }
        if dimension > MAX_DIMENSIONS {
            return Err(Error::invalid(format!(
                "an array in params nests more than {MAX_DIMENSIONS} deep. To pass it as JSON, write :name::jsonb"
            )));
        }
        let elements = read_members(json)?
            .into_iter()
            .map(|(_, element)| self.read_list(element, dimension + 1));
        elements.collect::<Result<_>>().map(Value::List)
    }

    fn write_scalar(&mut self, json: &RawValue) -> Result<()> {
        self.count_value()?;
        self.write_placeholder(Value::scalar(json)?);
        Ok(())
    }

    fn write_placeholder(&mut self, value: Value) {
        if let (MySql, Value::Number(digits)) = (self.dialect, &value)
            && let Some(decimal) = mysql::decimal_type(digits)
        {
            self.text.push_str(&format!("CAST(? AS {decimal})"));
            return self.values.push(value);
        }
        self.values.push(value);
        let mark = match self.dialect {
            MySql | Firebird => return self.text.push('?'),
            Sqlite => "?",
            Postgres => "$",
            TSql => "@P",
            Oracle => ":",
        };
        self.text.push_str(mark);
        self.text.push_str(&self.values.len().to_string());
    }

    fn count_value(&mut self) -> Result<()> {
        self.value_count += 1;
        self.check_limits()
    }

    fn count_bytes(&mut self, bytes: usize) -> Result<()> {
        self.value_bytes += bytes;
        self.check_limits()
    }

    fn check_limits(&self) -> Result<()> {
        let max_values = if self.dialect == TSql {
            MAX_TSQL_VALUES
        } else {
            MAX_VALUES
        };
        if self.value_count <= max_values && self.value_bytes <= MAX_BOUND_BYTES {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the query binds more than {max_values} values or {} MiB. Split them over several calls",
            MAX_BOUND_BYTES >> 20
        )))
    }
}
