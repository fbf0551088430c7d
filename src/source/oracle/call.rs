//! The PL/SQL block that calls a routine. Its names and types come from the catalog, and its values are bound.

use oracledb::{DbType, ToDbValue};

use super::{parameters, spellings};
use crate::error::{Error, Result};
use crate::query::{Dialect, Value, parse_binary};
use crate::source::Call;
use crate::source::schema::{Mode, Parameter};

/// An anonymous block that calls one routine, with its values.
pub struct Block {
    pub sql: String,
    pub binds: Vec<Box<dyn ToDbValue>>,
    /// A function's value comes first.
    pub outputs: Vec<Output>,
}

/// A value that the block gives back.
pub struct Output {
    pub name: String,
    /// The name of its placeholder.
    pub bind: String,
}

impl Block {
    pub fn new(call: &Call) -> Result<Self> {
        let name = &call.routine.name;
        let mut block = Self {
            sql: String::new(),
            binds: Vec::new(),
            outputs: Vec::new(),
        };
        // Placeholders are bound in the order of the text, which is the order of these steps.
        let prologue = block.declare_copies(call)?;
        let mut result = String::new();
        if let Some(data_type) = &call.routine.returns {
            result = block.bind_output(&name.name, Box::new(find_db_type(data_type)?)) + " := ";
        }
        let arguments = block.bind_arguments(call)?;
        let epilogue = block.return_copies(call);

        // The name of a package's routine holds that of the package.
        let parts = name
            .schema
            .as_deref()
            .into_iter()
            .chain(name.name.splitn(2, '.'));
        let parts: Vec<_> = parts.map(|part| Dialect::Oracle.quote_name(part)).collect();
        let path = parts.join(".");
        block.sql = format!("{prologue}{result}{path}({arguments}); {epilogue}END;");
        Ok(block)
    }

    /// Gives the block up to its call, with a variable for each parameter that [`is_copied`].
    fn declare_copies(&mut self, call: &Call) -> Result<String> {
        let mut declarations = String::new();
        let mut assignments = String::new();
        for (position, (parameter, json)) in call.parameters().enumerate() {
            if is_copied(parameter) {
                let value = json.map_or(Ok(Value::Null), Value::scalar)?;
                let placeholder = self.bind(parameters::bind_plain(&value));
                declarations += &format!("v{position} VARCHAR2(32767); ");
                assignments += &format!("v{position} := {placeholder}; ");
            }
        }
        let declare = if declarations.is_empty() {
            ""
        } else {
            "DECLARE "
        };
        Ok(format!("{declare}{declarations}BEGIN {assignments}"))
    }

    /// Gives the call's list of arguments, by name.
    fn bind_arguments(&mut self, call: &Call) -> Result<String> {
        let mut arguments = Vec::new();
        for (position, (parameter, json)) in call.parameters().enumerate() {
            let Parameter {
                name, data_type, ..
            } = parameter;
            let argument = match (parameter.mode, json.map(Value::scalar).transpose()?) {
                _ if is_copied(parameter) => format!("v{position}"),
                (Mode::In, None) => continue,
                (Mode::In, Some(value)) => self.bind(convert_input(&value, data_type)),
                (Mode::Out, _) | (Mode::InOut, None | Some(Value::Null)) => {
                    self.bind_output(name, Box::new(find_db_type(data_type)?))
                }
                (Mode::InOut, Some(value)) => {
                    self.bind_output(name, convert_input(&value, data_type))
                }
            };
            arguments.push(format!(
                "{} => {argument}",
                Dialect::Oracle.quote_name(name)
            ));
        }
        Ok(arguments.join(", "))
    }

    /// Gives the statements that copy the variables to outputs after the call.
    fn return_copies(&mut self, call: &Call) -> String {
        let mut statements = String::new();
        for (position, (parameter, _)) in call.parameters().enumerate() {
            if is_copied(parameter) {
                let placeholder =
                    self.bind_output(&parameter.name, Box::new(oracledb::DB_TYPE_VARCHAR));
                statements += &format!("{placeholder} := v{position}; ");
            }
        }
        statements
    }

    fn bind(&mut self, value: Box<dyn ToDbValue>) -> String {
        self.binds.push(value);
        format!(":{}", self.binds.len())
    }

    fn bind_output(&mut self, name: &str, value: Box<dyn ToDbValue>) -> String {
        let placeholder = self.bind(value);
        self.outputs.push(Output {
            name: name.to_owned(),
            bind: self.binds.len().to_string(),
        });
        placeholder
    }
}

/// The crate leaves a bound string no room to grow, so one that comes back changed goes through a variable.
fn is_copied(parameter: &Parameter) -> bool {
    parameter.mode == Mode::InOut && parameter.data_type.contains("CHAR")
}

/// Binds a value as its parameter's type, which also picks the overload that was checked.
fn convert_input(value: &Value, data_type: &str) -> Box<dyn ToDbValue> {
    let db_type = find_db_type(data_type).unwrap_or(oracledb::DB_TYPE_VARCHAR);
    match (value, db_type) {
        (Value::Null, db_type) => Box::new(db_type),
        (Value::Bool(value), oracledb::DB_TYPE_BOOLEAN) => Box::new(*value),
        (Value::Text(digits), oracledb::DB_TYPE_NUMBER) => parameters::bind_number(digits),
        // PL/SQL reads text as hex where it needs RAW.
        (Value::Text(hex), oracledb::DB_TYPE_RAW) => {
            Box::new(hex.trim_start_matches("0x").to_owned())
        }
        (Value::Text(text), oracledb::DB_TYPE_INTERVAL_DS | oracledb::DB_TYPE_INTERVAL_YM)
            if let Some(span) = spellings::parse_interval(text) =>
        {
            span
        }
        (Value::Text(text), oracledb::DB_TYPE_BLOB) if let Some(bytes) = parse_binary(text) => {
            Box::new(bytes)
        }
        (
            Value::Text(text),
            oracledb::DB_TYPE_DATE | oracledb::DB_TYPE_TIMESTAMP | oracledb::DB_TYPE_TIMESTAMP_TZ,
        ) if let Some(at) = spellings::parse_moment(text) => Box::new(at),
        _ => parameters::bind_plain(value),
    }
}

fn find_db_type(data_type: &str) -> Result<&'static DbType> {
    Ok(match data_type {
        "NUMBER" | "FLOAT" | "BINARY_INTEGER" | "PLS_INTEGER" | "PL/SQL PLS INTEGER" => {
            oracledb::DB_TYPE_NUMBER
        }
        "BINARY_FLOAT" => oracledb::DB_TYPE_BINARY_FLOAT,
        "BINARY_DOUBLE" => oracledb::DB_TYPE_BINARY_DOUBLE,
        "VARCHAR2" | "VARCHAR" | "CHAR" | "LONG" | "ROWID" | "UROWID" => oracledb::DB_TYPE_VARCHAR,
        "NVARCHAR2" | "NCHAR" => oracledb::DB_TYPE_NVARCHAR,
        "DATE" => oracledb::DB_TYPE_DATE,
        "TIMESTAMP" => oracledb::DB_TYPE_TIMESTAMP,
        "TIMESTAMP WITH TIME ZONE" | "TIMESTAMP WITH LOCAL TIME ZONE" => {
            oracledb::DB_TYPE_TIMESTAMP_TZ
        }
        "INTERVAL DAY TO SECOND" => oracledb::DB_TYPE_INTERVAL_DS,
        "INTERVAL YEAR TO MONTH" => oracledb::DB_TYPE_INTERVAL_YM,
        "RAW" | "LONG RAW" => oracledb::DB_TYPE_RAW,
        "CLOB" => oracledb::DB_TYPE_CLOB,
        "NCLOB" => oracledb::DB_TYPE_NCLOB,
        "BLOB" => oracledb::DB_TYPE_BLOB,
        "JSON" => oracledb::DB_TYPE_JSON,
        "BOOLEAN" | "PL/SQL BOOLEAN" => oracledb::DB_TYPE_BOOLEAN,
        "REF CURSOR" => oracledb::DB_TYPE_CURSOR,
        _ => {
            return Err(Error::invalid(format!(
                "the routine gives a value of type {data_type}, which cannot be fetched; call a table function \
                 with SELECT * FROM TABLE(name(...)), or wrap the routine in one that gives a REF CURSOR"
            )));
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;
    use crate::source::schema::{Name, Routine};

    #[test]
    fn placeholders_follow_the_order_of_their_values() {
        let parameter = |name: &str, data_type: &str, mode| Parameter {
            name: name.into(),
            data_type: data_type.into(),
            mode,
            has_default: false,
        };
        let routine = Routine {
            name: Name {
                schema: Some("ERP".into()),
                name: "STOCK.MOVE".into(),
                visible: false,
            },
            returns: Some("NUMBER".into()),
            parameters: vec![
                parameter("PART", "NUMBER", Mode::In),
                parameter("LEFT_OUT", "DATE", Mode::In),
                parameter("NOTE", "VARCHAR2", Mode::InOut),
            ],
            ..Routine::default()
        };
        let arguments =
            [Some("7"), None, Some("\"x\"")].map(|json| RawValue::from_string(json?.into()).ok());
        let block = Block::new(&Call {
            routine,
            arguments: arguments.into(),
        })
        .unwrap();
        let expected = "DECLARE v2 VARCHAR2(32767); BEGIN v2 := :1; :2 := ERP.STOCK.MOVE(PART => :3, NOTE => v2); :4 := v2; END;";
        assert_eq!(block.sql, expected);
        assert_eq!(
            block
                .outputs
                .iter()
                .map(|output| &output.bind)
                .collect::<Vec<_>>(),
            ["2", "4"]
        );
    }
}
