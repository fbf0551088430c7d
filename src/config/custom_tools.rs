//! The keys of `[[custom_tools]]`. Each template is tried here, so that a mistake stops the start and not a call.

use super::SourceConfig;
use super::section::Section;
use crate::error::Result;
use crate::query::{self, Dialect, Input, InputType, Params, Statement, Template};

const BUILT_IN: &[&str] = &[
    "list_sources",
    "query_database",
    "list_tables",
    "describe_table",
    "list_views",
    "list_procedures",
    "execute_procedure",
    "execute_write",
    "query_fleet",
];
const BUILT_IN_PREFIX: &str = "db_";
/// The longest that clients take.
const MAX_NAME_BYTES: usize = 64;
const TYPES: &[(&str, InputType)] = &[
    ("string", InputType::String),
    ("integer", InputType::Integer),
    ("number", InputType::Number),
    ("date", InputType::Date),
    ("identifier", InputType::Identifier),
];
/// A source's dialect is known here even if the build leaves its driver out.
const DIALECTS: &[(&str, Dialect)] = &[
    ("sqlite", Dialect::Sqlite),
    ("dummy", Dialect::Sqlite),
    ("postgres", Dialect::Postgres),
    ("mssql", Dialect::TSql),
    ("mysql", Dialect::MySql),
    ("oracle", Dialect::Oracle),
    ("firebird", Dialect::Firebird),
];

#[derive(Clone, Debug)]
pub struct CustomTool {
    pub name: String,
    pub description: String,
    pub source: String,
    pub query: String,
    pub inputs: Vec<Input>,
}

/// The sections wait until the command line has added its sources.
pub struct Declared<'a> {
    pub sections: Vec<Section<'a>>,
    /// Whether YAML passed over a source, whose tools then go with it.
    pub skipped_a_source: bool,
}

impl Declared<'_> {
    pub fn read(self, sources: &[SourceConfig]) -> Result<Vec<CustomTool>> {
        let mut tools = Vec::new();
        for mut section in self.sections {
            let mut tool = CustomTool {
                name: section.text("name")?.unwrap_or_default(),
                description: section.text("description")?.unwrap_or_default(),
                source: section.text("source")?.unwrap_or_default(),
                query: section.text("query")?.unwrap_or_default(),
                inputs: Vec::new(),
            };
            let mut parameters = section.sections("parameters")?;
            section.reject_unknown()?;
            check_name(&tool.name, &tools).map_err(|problem| section.error("name", &problem))?;
            for parameter in &mut parameters {
                tool.inputs.push(read_input(parameter, &tool.inputs)?);
            }
            let is_meant = |source: &&SourceConfig| {
                source.name == tool.source
                    || (tool.source.is_empty() && sources.len() == 1 && !self.skipped_a_source)
            };
            let Some(source) = sources.iter().find(is_meant) else {
                let names: Vec<_> = sources.iter().map(|source| &*source.name).collect();
                let problem = format!(
                    "{} must name one of the sources: {}",
                    tool.name,
                    names.join(", ")
                );
                if !self.skipped_a_source {
                    return Err(section.error("source", &problem));
                }
                section.tolerate(section.error("source", &problem), "; this tool is skipped")?;
                continue;
            };
            tool.source.clone_from(&source.name);
            tool.inputs = Trial {
                tool: &tool,
                source,
                section: &section,
                parameters: &parameters,
            }
            .run()?;
            tools.push(tool);
        }
        Ok(tools)
    }
}

fn check_name(name: &str, earlier: &[CustomTool]) -> Result<(), String> {
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    let lower = name.to_ascii_lowercase();
    if name.is_empty() || name.len() > MAX_NAME_BYTES || !is_plain {
        Err(format!(
            "must be a word of up to {MAX_NAME_BYTES} ASCII letters, digits, _, - and ."
        ))
    } else if BUILT_IN.contains(&&*lower) || lower.starts_with(BUILT_IN_PREFIX) {
        Err(format!(
            "{name} is kept for a built-in tool, as is {BUILT_IN_PREFIX}*; choose another name"
        ))
    } else if earlier.iter().any(|tool| tool.name == name) {
        Err(format!("another tool is already named {name}"))
    } else {
        Ok(())
    }
}

fn read_input(section: &mut Section<'_>, earlier: &[Input]) -> Result<Input> {
    let input = Input {
        name: section.text("name")?.unwrap_or_default(),
        description: section.text("description")?.unwrap_or_default(),
        kind: section.choice("type", TYPES)?.unwrap_or(InputType::String),
        required: section.flag("required")?.unwrap_or(false),
        default: section.scalar("default")?.filter(|text| !text.is_empty()),
    };
    section.reject_unknown()?;
    if !Input::is_name(&input.name) {
        return Err(section.error(
            "name",
            "must be a letter or _, and then letters, digits, _, - and .",
        ));
    }
    if earlier.iter().any(|other| other.name == input.name) {
        return Err(section.error(
            "name",
            &format!("another parameter is already named {}", input.name),
        ));
    }
    Ok(input)
}

/// Fills a template with samples and with each default, and guards the outcome.
struct Trial<'a> {
    tool: &'a CustomTool,
    source: &'a SourceConfig,
    section: &'a Section<'a>,
    parameters: &'a [Section<'a>],
}

impl Trial<'_> {
    /// Gives the inputs as their places narrow them.
    fn run(&self) -> Result<Vec<Input>> {
        if self.tool.query.trim().is_empty() {
            return Err(self
                .section
                .error("query", "is missing; give one statement that reads"));
        }
        // A DSN behind a reference may not be there yet. Each call then checks the template in full.
        let Ok(engine) = self.source.engine_name() else {
            let trials = DIALECTS
                .iter()
                .map(|&(_, dialect)| self.in_dialect(dialect));
            return trials
                .reduce(|first, other| first.or_else(|error| other.or(Err(error))))
                .unwrap_or(Ok(Vec::new()));
        };
        match dialect_of(engine) {
            Some(dialect) => self.in_dialect(dialect),
            None => Err(self.section.error(
                "source",
                &format!("is a {engine} source; name one that takes SQL"),
            )),
        }
    }

    fn in_dialect(&self, dialect: Dialect) -> Result<Vec<Input>> {
        let Self {
            tool,
            source,
            section,
            parameters,
        } = self;
        let located =
            |section: &Section, key, error| section.error(key, &format!("{}: {error}", tool.name));
        let template = Template::parse(dialect, &tool.query, &tool.inputs)
            .map_err(|error| located(section, "query", error))?;
        let attempt = |template: &Template, given: &[Option<&str>]| {
            let sql = template.fill(given)?;
            query::refuse_blocked(dialect, &sql, &source.blocked_keywords)?;
            Statement::read(dialect, &sql, &Params::default()).map(drop)
        };

        let (mut inputs, mut samples) = (tool.inputs.clone(), Vec::new());
        for (index, input) in inputs.iter_mut().enumerate() {
            let usage = template.usage(index);
            if !usage.is_used {
                log::warn!(
                    "{}",
                    parameters[index]
                        .error("name", &format!("the query has no {{{{{}}}}}", input.name))
                );
            }
            input.required |= usage.narrowed.is_some();
            input.kind = match (input.kind, usage.narrowed) {
                (InputType::String, Some(kind)) | (_, Some(kind @ InputType::Integer)) => kind,
                (kind, _) => kind,
            };
            samples.push(Some(match input.kind {
                InputType::Integer | InputType::Number => "1",
                InputType::Date => "2000-01-01",
                _ if usage.is_direction => "ASC",
                InputType::String | InputType::Identifier => "sample",
            }));
        }
        let template = Template::parse(dialect, &tool.query, &inputs)
            .map_err(|error| located(section, "query", error))?;
        attempt(&template, &samples).map_err(|error| located(section, "query", error))?;
        for (index, _) in inputs
            .iter()
            .enumerate()
            .filter(|(_, input)| input.default.is_some())
        {
            let sample = samples[index].take();
            attempt(&template, &samples)
                .map_err(|error| located(&parameters[index], "default", error))?;
            samples[index] = sample;
        }
        Ok(inputs)
    }
}

pub fn dialect_of(engine: &str) -> Option<Dialect> {
    DIALECTS
        .iter()
        .find(|(name, _)| *name == engine)
        .map(|&(_, dialect)| dialect)
}
