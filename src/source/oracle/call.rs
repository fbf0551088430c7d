//! The PL/SQL block that calls a routine. Its names and types come from the catalog, and its values are bound.

use oracledb::{DbType, ToDbValue};

use super::{parameters, spellings};
use crate::error::{Error, Result};
use crate::query::{Dialect, Value, hex_bytes};
use crate::source::Call;
use crate::source::schema::Mode;

pub struct Block {
    pub sql: String,
    pub binds: Vec<Box<dyn ToDbValue>>,
    /// A function's value comes first.
    pub outputs: Vec<Output>,
}

pub struct Output {
    pub name: String,
    /// The name of its placeholder.
    pub bind: String,
}

impl Block {
    pub fn new(call: &Call) -> Result<Self> {
        let quoted = |name| Dialect::Oracle.quote_name(name);
        let name = &call.routine.name;
        let mut block = Self {
            sql: String::new(),
            binds: Vec::new(),
            outputs: Vec::new(),
        };
        // Placeholders are bound in the order of the text, which is the order of these steps.
        // The crate leaves a bound string no room to grow, so one that comes back changed goes through a variable.
        let is_copied = |mode, data_type: &str| mode == Mode::InOut && data_type.contains("CHAR");
        let (mut declarations, mut setup) = (String::new(), String::new());
        for (position, (parameter, json)) in call.parameters().enumerate() {
            if is_copied(parameter.mode, &parameter.data_type) {
                let value = block.bind(parameters::plain(
                    &json.map_or(Ok(Value::Null), Value::scalar)?,
                ));
                declarations += &format!("v{position} VARCHAR2(32767); ");
                setup += &format!("v{position} := {value}; ");
            }
        }
        let result = match &call.routine.returns {
            Some(data_type) => format!(
                "{} := ",
                block.output(&name.name, Box::new(output_type(data_type)?))
            ),
            None => String::new(),
        };
        let (mut arguments, mut copied) = (Vec::new(), Vec::new());
        for (position, (parameter, json)) in call.parameters().enumerate() {
            let data_type = parameter.data_type.as_str();
            let argument = match (parameter.mode, json.map(Value::scalar).transpose()?) {
                (mode, _) if is_copied(mode, data_type) => {
                    copied.push((position, &parameter.name));
                    format!("v{position}")
                }
                (Mode::In, None) => continue,
                (Mode::In, Some(value)) => block.bind(input(&value, data_type)),
                (Mode::Out, _) | (Mode::InOut, None | Some(Value::Null)) => {
                    block.output(&parameter.name, Box::new(output_type(data_type)?))
                }
                (Mode::InOut, Some(value)) => {
                    block.output(&parameter.name, input(&value, data_type))
                }
            };
            arguments.push(format!("{} => {argument}", quoted(&parameter.name)));
        }
        let copies: String = (copied.into_iter())
            .map(|(position, name)| {
                format!(
                    "{} := v{position}; ",
                    block.output(name, Box::new(oracledb::DB_TYPE_VARCHAR))
                )
            })
            .collect();
        let path: Vec<_> = name
            .schema
            .as_deref()
            .into_iter()
            .chain(name.name.splitn(2, '.'))
            .map(quoted)
            .collect();
        let declare = if declarations.is_empty() {
            ""
        } else {
            "DECLARE "
        };
        let (path, arguments) = (path.join("."), arguments.join(", "));
        block.sql = format!(
            "{declare}{declarations}BEGIN {setup}{result}{path}({arguments}); {copies}END;"
        );
        Ok(block)
    }

    fn bind(&mut self, value: Box<dyn ToDbValue>) -> String {
        self.binds.push(value);
        format!(":{}", self.binds.len())
    }

    fn output(&mut self, name: &str, value: Box<dyn ToDbValue>) -> String {
        let placeholder = self.bind(value);
        self.outputs.push(Output {
            name: name.to_owned(),
            bind: self.binds.len().to_string(),
        });
        placeholder
    }
}

/// Binds a value as its parameter's type, which also picks the overload that was checked.
fn input(value: &Value, data_type: &str) -> Box<dyn ToDbValue> {
    match (
        value,
        output_type(data_type).unwrap_or(oracledb::DB_TYPE_VARCHAR),
    ) {
        (Value::Null, db_type) => Box::new(db_type),
        (Value::Bool(value), oracledb::DB_TYPE_BOOLEAN) => Box::new(*value),
        (Value::Text(digits), oracledb::DB_TYPE_NUMBER) => parameters::number(digits),
        // PL/SQL reads text as hex where it needs RAW.
        (Value::Text(hex), oracledb::DB_TYPE_RAW) => {
            Box::new(hex.trim_start_matches("0x").to_owned())
        }
        (Value::Text(text), oracledb::DB_TYPE_INTERVAL_DS | oracledb::DB_TYPE_INTERVAL_YM)
            if let Some(span) = spellings::interval(text) =>
        {
            span
        }
        (Value::Text(text), oracledb::DB_TYPE_BLOB) if let Some(bytes) = hex_bytes(text) => {
            Box::new(bytes)
        }
        (
            Value::Text(text),
            oracledb::DB_TYPE_DATE | oracledb::DB_TYPE_TIMESTAMP | oracledb::DB_TYPE_TIMESTAMP_TZ,
        ) if let Some(at) = spellings::moment(text) => Box::new(at),
        _ => parameters::plain(value),
    }
}

fn output_type(data_type: &str) -> Result<&'static DbType> {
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
    use crate::source::schema::{Name, Parameter, Routine};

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
