//! Calls a routine. Its name comes from the catalog, and its values are bound.
//!
//! OUT parameters pass through user variables, which work alike on every server.

use std::ops::ControlFlow;

use super::columns::Class;
use super::fields::Field;
use super::names::literal;
use super::parameters;
use super::session::{Event, Session};
use super::values::Printer;
use crate::error::Result;
use crate::query::{Dialect, Value};
use crate::rows::Sink;
use crate::source::Call;
use crate::source::schema::{Mode, Parameter};

pub async fn run(
    session: &mut Session,
    call: &Call,
    rows: &mut Sink,
    outputs: &mut Sink,
) -> Result<()> {
    let schema = call.routine.name.schema.as_deref().unwrap_or_default();
    let name = &call.routine.name.name;
    let in_latin1 = latin1_parameters(session, schema, name).await?;
    let values = call
        .parameters()
        .map(|(_, json)| json.map_or(Ok(Value::Null), Value::scalar));
    let values: Vec<_> = values.collect::<Result<_>>()?;

    let mut arguments = Vec::new();
    let mut bound = Vec::new();
    let mut returned = Vec::new();
    for (position, ((parameter, _), value)) in call.parameters().zip(&values).enumerate() {
        let class = Class::of(
            &parameter.data_type,
            in_latin1.contains(&parameter.name).then_some("latin1"),
        );
        let value = parameters::for_class(value, class, &session.variables)?;
        if parameter.mode == Mode::In {
            arguments.push("?".to_owned());
            bound.push(value);
            continue;
        }
        let variable = format!("@rowgate_{position}");
        if parameter.mode == Mode::InOut {
            session
                .run(&format!("SET {variable} = ?"), &[value], &mut |_| {
                    Ok(ControlFlow::Continue(()))
                })
                .await?;
        }
        arguments.push(variable.clone());
        returned.push((variable, parameter));
    }

    let [schema, name] = [schema, name].map(|name| Dialect::MySql.quote_name(name));
    let target = format!("{schema}.{name}({})", arguments.join(", "));
    let sql = if call.routine.is_function {
        format!("SELECT {target} AS {name}")
    } else {
        format!("CALL {target}")
    };
    let mut printer = Printer::new(rows, &session.variables);
    let outcome = session
        .run(&sql, &bound, &mut |event| printer.take_and_go_on(event))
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
    returned: &[(String, &Parameter)],
    sink: &mut Sink,
) -> Result<()> {
    let variables: Vec<_> = returned
        .iter()
        .map(|(variable, _)| variable.as_str())
        .collect();
    let parameters = || returned.iter().map(|(_, parameter)| *parameter);
    let mut printer = Printer::new(sink, &session.variables);
    let mut listener = |event: Event<'_, '_>| match event {
        Event::Columns { columns, is_stored } => {
            printer.begin(
                columns,
                is_stored,
                parameters().map(|parameter| parameter.name.as_str()),
            )?;
            for (index, parameter) in parameters().enumerate() {
                match base_type(parameter) {
                    "json" => printer.read_as_json(index),
                    "timestamp" => printer.warn_of_zone(&parameter.name),
                    _ => {}
                }
            }
            Ok(ControlFlow::Continue(()))
        }
        Event::Row(columns, fields) => {
            fields
                .iter_mut()
                .zip(parameters())
                .for_each(|(field, parameter)| restore_type(field, parameter));
            printer.take_and_go_on(Event::Row(columns, fields))
        }
    };
    session
        .run(
            &format!("SELECT {}", variables.join(", ")),
            &[],
            &mut listener,
        )
        .await
        .map(drop)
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
async fn latin1_parameters(
    session: &mut Session,
    schema: &str,
    routine: &str,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if session.variables.encoding.is_some() {
        let query = format!(
            "SELECT PARAMETER_NAME FROM information_schema.PARAMETERS \
             WHERE SPECIFIC_SCHEMA = {} AND SPECIFIC_NAME = {} AND CHARACTER_SET_NAME = 'latin1'",
            literal(schema),
            literal(routine),
        );
        session
            .each_text(&query, &mut |[name]| names.extend(name))
            .await?;
    }
    Ok(names)
}
