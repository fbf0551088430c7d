//! Tries each custom tool's template on its source's dialect, so that a mistake stops the start and not a call.

use super::section::Section;
use super::sections::custom_tools::{self, CustomTool, UncheckedTool};
use super::sections::sources::SourceConfig;
use crate::engine::{self, Engine};
use crate::error::{Error, Result};
use crate::query::{self, Dialect, Input, InputType, Params, Statement, Template};

/// The `[[custom_tools]]` of a file. They wait until the command line has added its sources.
pub struct PendingTools<'a> {
    pub sections: Vec<Section<'a>>,
    /// Whether YAML passed over a source, whose tools then go with it.
    pub skipped_a_source: bool,
}

impl PendingTools<'_> {
    pub fn read(self, sources: &[SourceConfig]) -> Result<Vec<CustomTool>> {
        let only_source = match sources {
            [source] if !self.skipped_a_source => Some(source),
            _ => None,
        };
        let mut tools = Vec::new();
        for section in self.sections {
            let unchecked = custom_tools::read(section, &tools)?;
            let source = match &*unchecked.tool.source {
                "" => only_source,
                name => sources.iter().find(|source| source.name == name),
            };
            let Some(source) = source else {
                let error = unknown_source_error(&unchecked, sources);
                if !self.skipped_a_source {
                    return Err(error);
                }
                unchecked
                    .section
                    .tolerate(error, "; this tool is skipped")?;
                continue;
            };
            let inputs = check(&unchecked, source)?;
            let mut tool = unchecked.tool;
            tool.source = source.name.clone();
            tool.inputs = inputs;
            tools.push(tool);
        }
        Ok(tools)
    }
}

fn unknown_source_error(unchecked: &UncheckedTool<'_>, sources: &[SourceConfig]) -> Error {
    let names: Vec<_> = sources.iter().map(|source| &*source.name).collect();
    let tool = &unchecked.tool.name;
    let problem = format!("{tool} must name one of the sources: {}", names.join(", "));
    unchecked.section.error("source", &problem)
}

/// Gives the tool's inputs, as their places in the template narrow them.
fn check(unchecked: &UncheckedTool<'_>, source: &SourceConfig) -> Result<Vec<Input>> {
    let section = &unchecked.section;
    if unchecked.tool.query.trim().is_empty() {
        return Err(section.error("query", "is missing; give one statement that reads"));
    }
    // A DSN behind a reference may not be there yet. Each call then checks the template in full.
    let Ok(engine) = source.engine() else {
        return check_in_any_dialect(unchecked, source);
    };
    let Some(dialect) = engine.dialect() else {
        let problem = format!("is a {} source; name one that takes SQL", engine.name);
        return Err(section.error("source", &problem));
    };
    check_in_dialect(unchecked, source, dialect)
}

/// Fails with the first dialect's error if no dialect takes the template.
fn check_in_any_dialect(
    unchecked: &UncheckedTool<'_>,
    source: &SourceConfig,
) -> Result<Vec<Input>> {
    let mut first_error = None;
    for dialect in engine::ALL.iter().copied().filter_map(Engine::dialect) {
        match check_in_dialect(unchecked, source, dialect) {
            Ok(inputs) => return Ok(inputs),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    first_error.map_or(Ok(Vec::new()), Err)
}

/// Fills the template with samples, and then with each default, and guards each outcome.
fn check_in_dialect(
    unchecked: &UncheckedTool<'_>,
    source: &SourceConfig,
    dialect: Dialect,
) -> Result<Vec<Input>> {
    let UncheckedTool {
        tool,
        section,
        parameters,
    } = unchecked;
    let locate = |section: &Section<'_>, key: &str, error: Error| {
        section.error(key, &format!("{}: {error}", tool.name))
    };
    let locate_in_query = |error: Error| locate(section, "query", error);

    let template = Template::parse(dialect, &tool.query, &tool.inputs).map_err(locate_in_query)?;
    let mut inputs = tool.inputs.clone();
    let mut samples = Vec::new();
    for (index, input) in inputs.iter_mut().enumerate() {
        let usage = template.usage(index);
        if !usage.is_used {
            let problem = format!("the query has no {{{{{}}}}}", input.name);
            log::warn!("{}", parameters[index].error("name", &problem));
        }
        if let Some(narrowed) = usage.narrowed {
            input.required = true;
            if matches!(input.kind, InputType::String) || matches!(narrowed, InputType::Integer) {
                input.kind = narrowed;
            }
        }
        samples.push(Some(match input.kind {
            InputType::Integer | InputType::Number => "1",
            InputType::Date => "2000-01-01",
            _ if usage.is_direction => "ASC",
            InputType::String | InputType::Identifier => "sample",
        }));
    }

    let template = Template::parse(dialect, &tool.query, &inputs).map_err(locate_in_query)?;
    let guard = |arguments: &[Option<&str>]| {
        let sql = template.fill(arguments)?;
        query::refuse_blocked(dialect, &sql, &source.blocked_keywords)?;
        Statement::read(dialect, &sql, &Params::default()).map(drop)
    };
    guard(&samples).map_err(locate_in_query)?;
    for (index, input) in inputs.iter().enumerate() {
        if input.default.is_some() {
            // An argument that is left out takes its default.
            let sample = samples[index].take();
            guard(&samples).map_err(|error| locate(&parameters[index], "default", error))?;
            samples[index] = sample;
        }
    }
    Ok(inputs)
}
