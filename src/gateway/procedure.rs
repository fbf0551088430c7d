//! A call to a routine: found in the catalog, permitted by the source, and given only arguments that it has.

use std::ops::ControlFlow;
use std::time::Instant;

use async_trait::async_trait;
use serde_json::value::RawValue;

use super::Gateway;
use super::cache::Invalidation;
use super::catalog::Finder;
use super::nearest::{fold, shortened};
use crate::config::{Limits, SourceConfig};
use crate::error::{Error, Kind, Result};
use crate::pattern;
use crate::query::{Dialect, Language, Params};
use crate::rows::{Layout, Sink, Table};
use crate::source::schema::{Mode, Parameter, Routine};
use crate::source::{Call, Connection, Job, Source};

/// The least part of `max_result_bytes` that OUT parameters get. Beyond it they get a quarter.
const LEAST_OUTPUT_BYTES: usize = 480;
/// For the text that joins OUT parameters to the rows.
const JOINING_BYTES: usize = 64;

pub struct Procedure<'a> {
    pub source: Option<&'a str>,
    pub name: &'a str,
    pub params: Params,
    pub layout: Layout,
}

impl Gateway {
    pub async fn call(&self, procedure: Procedure<'_>) -> Result<Table> {
        self.note_statement(None, procedure.name);
        let source = self.find(procedure.source)?;
        if !takes_calls(source) {
            return Err(closed(source.config()));
        }
        let deadline = self.deadline(source);
        let _queued = self.hold_growth(procedure.params.footprint());
        let mut finder = self
            .run(
                source,
                Finder::<Routine>::new(procedure.name, self.style(source)?),
                deadline,
            )
            .await?;
        let call = finder
            .take("Procedure", "Use list_procedures with search to find it.")
            .and_then(|(_, overloads)| checked(source, overloads, &procedure.params))
            .map_err(|error| self.mask_and_cut(source, error))?;

        self.note_routine(&call.routine.name);
        let limits = source.config().limits;
        // Any T-SQL procedure can give a return code.
        let has_outputs = source.driver()?.engine.language == Language::Sql(Dialect::TSql)
            || call
                .routine
                .parameters
                .iter()
                .any(|parameter| parameter.mode != Mode::In);
        let output_bytes = LEAST_OUTPUT_BYTES.max(limits.max_result_bytes / 4);
        let row_bytes = limits.max_result_bytes
            - if has_outputs {
                output_bytes + JOINING_BYTES
            } else {
                0
            };
        let sink = |max_result_bytes, layout| {
            self.sink(
                source,
                &Limits {
                    max_result_bytes,
                    ..limits
                },
                None,
                layout,
            )
        };
        let only_reads = call.routine.only_reads;
        let job = Execute {
            call,
            rows: sink(row_bytes, procedure.layout),
            outputs: sink(output_bytes, Layout::Objects),
            _invalidation: if only_reads {
                None
            } else {
                Some(self.announce_write(deadline).await?)
            },
        };
        match self.run(source, job, deadline).await {
            Ok(done) => {
                let table = self
                    .warned(done.rows.finish(), None, procedure.layout)
                    .with_outputs(done.outputs.finish());
                self.note_rows(table.rows().len() as u64);
                Ok(table)
            }
            Err(mut error) => {
                if matches!(error.kind, Kind::Timeout | Kind::Disconnected) && !only_reads {
                    error.message += "\nWhether the procedure took effect is unknown: check before calling it again.";
                }
                Err(error)
            }
        }
    }

    /// Whether any source could run a procedure.
    pub fn offers_calls(&self) -> bool {
        self.open_sources().any(|source| takes_calls(source))
    }
}

/// Whether the source's settings let this routine run.
pub fn permit(config: &SourceConfig, routine: &Routine) -> Result<()> {
    if !config.opens_procedures() && !routine.only_reads {
        return Err(closed(config));
    }
    let name = &routine.name;
    // A bare pattern must not reach a namesake in another schema.
    let qualified = name
        .schema
        .as_ref()
        .map(|schema| fold(&format!("{schema}.{}", name.name)));
    let spellings = [
        qualified,
        (name.visible || name.schema.is_none()).then(|| fold(&name.name)),
    ];
    let fits = |pattern: &String| {
        spellings
            .iter()
            .flatten()
            .any(|name| pattern::matches(&fold(pattern), name))
    };
    if config
        .procedures
        .as_ref()
        .is_some_and(|patterns| !patterns.iter().any(fits))
    {
        return Err(Error::refused(format!(
            "{} is not among this source's `procedures`",
            shortened(&name.name)
        )));
    }
    Ok(())
}

/// What a caller names a parameter by: its name without any mark, or else its position.
pub fn parameter_key(position: usize, parameter: &Parameter) -> String {
    match parameter.name.trim_start_matches(['@', '$', ':']) {
        "" => (position + 1).to_string(),
        name => name.to_owned(),
    }
}

/// An API has operations that only read. A database cannot say that of a routine.
fn takes_calls(source: &Source) -> bool {
    source.config().opens_procedures()
        || source.driver().is_ok_and(|driver| {
            !matches!(driver.engine.language, Language::Sql(_) | Language::Mongo)
        })
}

fn closed(config: &SourceConfig) -> Error {
    let reason = match config.readonly {
        true => "is read-only; a procedure that may write needs readonly = false",
        false => "opens no procedure; one that may write must be among this source's `procedures`",
    };
    Error::refused(format!("Source '{}' {reason}", config.name))
}

fn checked(source: &Source, overloads: Vec<Routine>, params: &Params) -> Result<Call> {
    // SQL Server's catalog does not record defaults, so there the engine says what is missing.
    let knows_defaults = source.driver()?.engine.language != Language::Sql(Dialect::TSql);
    let (mut calls, mut failure) = (Vec::new(), None);
    for routine in overloads {
        match permit(source.config(), &routine).and_then(|()| bind(routine, params, knows_defaults))
        {
            Ok(call) => calls.push(call),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    let best = calls.iter().map(closeness).max();
    calls.retain(|call| Some(closeness(call)) == best);
    match (calls.pop(), failure) {
        (Some(call), _) if calls.is_empty() => Ok(call),
        (None, Some(error)) => Err(error),
        _ => Err(Error::invalid(
            "several overloads take these params; give a parameter that only one of them has",
        )),
    }
}

fn bind(routine: Routine, params: &Params, knows_defaults: bool) -> Result<Call> {
    let keys: Vec<String> = routine
        .parameters
        .iter()
        .enumerate()
        .map(|(at, each)| parameter_key(at, each))
        .collect();
    let found: Vec<Option<(usize, &RawValue)>> = keys.iter().map(|key| params.get(key)).collect();
    let is_used = |index| found.iter().flatten().any(|(used, _)| *used == index);
    if let Some((_, unknown)) = params
        .names()
        .enumerate()
        .find(|(index, _)| !is_used(*index))
    {
        let known = if keys.is_empty() {
            "It takes none".into()
        } else {
            format!("It takes: {}", keys.join(", "))
        };
        return Err(Error::invalid(format!(
            "{} has no parameter {}. {known}",
            routine.name.name,
            shortened(unknown)
        )));
    }
    for ((parameter, key), value) in routine.parameters.iter().zip(&keys).zip(&found) {
        if value.is_none() && parameter.mode == Mode::In && !parameter.has_default && knows_defaults
        {
            return Err(Error::invalid(format!("missing required parameter: {key}")));
        }
    }
    Ok(Call {
        arguments: found
            .iter()
            .map(|value| value.map(|(_, json)| json.to_owned()))
            .collect(),
        routine,
    })
}

/// How many arguments are text for a text parameter, or something else for another type.
fn closeness(call: &Call) -> usize {
    let agrees = |(parameter, json): &(&Parameter, Option<&RawValue>)| {
        let takes_text = ["char", "text"]
            .iter()
            .any(|word| fold(&parameter.data_type).contains(word));
        json.is_some_and(|json| json.get().starts_with('"') == takes_text)
    };
    call.parameters().filter(agrees).count()
}

#[async_trait(?Send)]
impl Job for Finder<Routine> {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        let mut visit = |routine: Routine| {
            self.consider(routine.name.clone(), routine);
            ControlFlow::Continue(())
        };
        connection.routines(&mut visit, deadline).await
    }
}

struct Execute {
    call: Call,
    rows: Sink,
    outputs: Sink,
    _invalidation: Option<Invalidation>,
}

#[async_trait(?Send)]
impl Job for Execute {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        connection
            .call(&self.call, &mut self.rows, &mut self.outputs, deadline)
            .await
    }
}
