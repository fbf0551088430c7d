//! Calls a routine. Its name comes from the catalog, and its values are bound.
//!
//! OUT parameters pass through user variables, which work alike on every server.

use std::ops::ControlFlow;

use super::columns::Class;
use super::fields::Field;
use super::names::to_literal;
use super::parameters;
use super::session::{Event, Session};
use super::values::ResultWriter;
use crate::error::Result;
use crate::query::{Dialect, Value};
use crate::rows::Sink;
use crate::source::Call;
use crate::source::schema::{Mode, Parameter};

/// An OUT or INOUT parameter, and the user variable that holds its value.
struct Output<'a> {
    variable: String,
    parameter: &'a Parameter,
}

/// Gives `rows` the routine's first result, and `outputs` one row of its OUT parameters.
pub async fn run(
    session: &mut Session,
    call: &Call,
    rows: &mut Sink,
    outputs: &mut Sink,
) -> Result<()> {
    let schema = call.routine.name.schema.as_deref().unwrap_or_default();
    let name = &call.routine.name.name;
    let in_latin1 = find_latin1_parameters(session, schema, name).await?;
    let values = call
        .parameters()
        .map(|(_, json)| json.map_or(Ok(Value::Null), Value::scalar));
    let values: Vec<_> = values.collect::<Result<_>>()?;

    let mut arguments = Vec::new();
    let mut bound = Vec::new();
    let mut returned = Vec::new();
    for (position, ((parameter, _), value)) in call.parameters().zip(&values).enumerate() {
        let character_set = in_latin1.contains(&parameter.name).then_some("latin1");
        let class = Class::from_type(&parameter.data_type, character_set);
        let value = parameters::convert_for_class(value, class, &session.variables)?;
        if parameter.mode == Mode::In {
            arguments.push("?".to_owned());
            bound.push(value);
            continue;
        }
        let variable = format!("@rowgate_{position}");
        if parameter.mode == Mode::InOut {
            let sql = format!("SET {variable} = ?");
            session
                .run(&sql, &[value], &mut |_| Ok(ControlFlow::Continue(())))
                .await?;
        }
        arguments.push(variable.clone());
        returned.push(Output {
            variable,
            parameter,
        });
    }

    let schema = Dialect::MySql.quote_name(schema);
    let name = Dialect::MySql.quote_name(name);
    let target = format!("{schema}.{name}({})", arguments.join(", "));
    let sql = if call.routine.is_function {
        format!("SELECT {target} AS {name}")
    } else {
        format!("CALL {target}")
    };
    let mut writer = ResultWriter::new(rows, &session.variables);
    let outcome = session
        .run(&sql, &bound, &mut |event| writer.take_and_continue(event))
        .await?;
    outcome.warnings.pass_on(rows);
    if returned.is_empty() {
        Ok(())
    } else {
        read_outputs(session, &returned, outputs).await
    }
}

async fn read_outputs(
    session: &mut Session,
    returned: &[Output<'_>],
    sink: &mut Sink,
) -> Result<()> {
    let variables: Vec<_> = returned
        .iter()
        .map(|output| output.variable.as_str())
        .collect();
    let parameters = || returned.iter().map(|output| output.parameter);
    let mut writer = ResultWriter::new(sink, &session.variables);
    let mut listener = |event: Event<'_, '_>| match event {
        Event::Columns { columns, is_stored } => {
            let names = parameters().map(|parameter| parameter.name.as_str());
            writer.begin(columns, is_stored, names)?;
            for (index, parameter) in parameters().enumerate() {
                match base_type(parameter) {
                    "json" => writer.read_as_json(index),
                    "timestamp" => writer.warn_of_zone(&parameter.name),
                    _ => {}
                }
            }
            Ok(ControlFlow::Continue(()))
        }
        Event::Row(columns, fields) => {
            for (field, parameter) in fields.iter_mut().zip(parameters()) {
                restore_type(field, parameter);
            }
            writer.take_and_continue(Event::Row(columns, fields))
        }
    };
    let sql = format!("SELECT {}", variables.join(", "));
    session.run(&sql, &[], &mut listener).await?;
    Ok(())
}

/// A user variable holds only a number or a string, so each value gets its parameter's type back.
fn restore_type(field: &mut Field<'_>, parameter: &Parameter) {
    match (base_type(parameter), &*field) {
        ("float", Field::Double(value)) => *field = Field::Float(*value as f32),
        ("date" | "time" | "datetime" | "timestamp", Field::Bytes(text)) => {
            let text = String::from_utf8_lossy(text).replace(' ', "T");
            let digits = if text.contains('.') {
                text.trim_end_matches('0')
            } else {
                &text
            };
            *field = Field::Temporal(digits.trim_end_matches('.').into());
        }
        _ => {}
    }
}

fn base_type(parameter: &Parameter) -> &str {
    parameter
        .data_type
        .split(['(', ' '])
        .next()
        .unwrap_or_default()
}

/// The names of the parameters that the source's `encoding` applies to.
async fn find_latin1_parameters(
    session: &mut Session,
    schema: &str,
    routine: &str,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if session.variables.encoding.is_some() {
        let query = format!(
            "SELECT PARAMETER_NAME FROM information_schema.PARAMETERS \
             WHERE SPECIFIC_SCHEMA = {} AND SPECIFIC_NAME = {} AND CHARACTER_SET_NAME = 'latin1'",
            to_literal(schema),
            to_literal(routine),
        );
        session
            .for_each_row(&query, &mut |[name]| names.extend(name))
            .await?;
    }
    Ok(names)
}
