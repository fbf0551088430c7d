//! The `[[custom_tools]]` sections.

use crate::config::keys::keys;
use crate::config::read;
use crate::config::section::Section;
use crate::error::Result;
use crate::query::{Input, InputType};

/// The names that config format 1 keeps for built-in tools. A later tool is not added here, since a stored config may
/// already use its name: the operator's tool then takes its place.
const RESERVED: &[&str] = &[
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
const RESERVED_PREFIX: &str = "db_";
/// MCP clients take no longer name.
const MAX_NAME_BYTES: usize = 64;
const TYPES: &[(&str, InputType)] = &[
    ("string", InputType::String),
    ("integer", InputType::Integer),
    ("number", InputType::Number),
    ("date", InputType::Date),
    ("identifier", InputType::Identifier),
];

keys! {
    /// One of the operator's queries, offered as a tool of its own.
    #[derive(Clone, Debug)]
    pub struct CustomTool {
        pub name: String = String::new() => read::text,
        pub description: String = String::new() => read::text,
        /// The name of the source. The file may leave it out if there is only one.
        pub source: String = String::new() => read::text,
        /// A template with `{{name}}` placeholders.
        pub query: String = String::new() => read::text,
        /// The tool's arguments, from `[[custom_tools.parameters]]`.
        pub inputs: Vec<Input> = Vec::new(),
    }
}

/// A tool whose template has not been checked yet, with the sections at which its errors are reported.
pub struct UncheckedTool<'a> {
    pub tool: CustomTool,
    pub section: Section<'a>,
    /// One for each of the tool's inputs.
    pub parameters: Vec<Section<'a>>,
}

pub fn read<'a>(mut section: Section<'a>, earlier: &[CustomTool]) -> Result<UncheckedTool<'a>> {
    let mut tool = CustomTool::default();
    tool.read_keys(&mut section)?;
    let mut parameters = section.open_list("parameters")?;
    section.reject_unknown()?;
    check_name(&tool.name, earlier).map_err(|problem| section.error("name", &problem))?;
    for parameter in &mut parameters {
        tool.inputs.push(read_input(parameter, &tool.inputs)?);
    }
    Ok(UncheckedTool {
        tool,
        section,
        parameters,
    })
}

fn check_name(name: &str, earlier: &[CustomTool]) -> Result<(), String> {
    let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    let lower = name.to_ascii_lowercase();
    if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.bytes().all(is_name_byte) {
        Err(format!(
            "must be a word of up to {MAX_NAME_BYTES} ASCII letters, digits, _, - and ."
        ))
    } else if RESERVED.contains(&&*lower) || lower.starts_with(RESERVED_PREFIX) {
        Err(format!(
            "{name} is kept for a built-in tool, as is {RESERVED_PREFIX}*; choose another name"
        ))
    } else if earlier.iter().any(|tool| tool.name == name) {
        Err(format!("another tool is already named {name}"))
    } else {
        Ok(())
    }
}

fn read_input(section: &mut Section<'_>, earlier: &[Input]) -> Result<Input> {
    let input = Input {
        name: read::text(section, "name")?.unwrap_or_default(),
        description: read::text(section, "description")?.unwrap_or_default(),
        kind: read::choice(section, "type", TYPES)?.unwrap_or(InputType::String),
        required: read::flag(section, "required")?.unwrap_or(false),
        default: read::scalar(section, "default")?.filter(|text| !text.is_empty()),
    };
    section.reject_unknown()?;
    if !Input::is_name(&input.name) {
        let problem = "must be a letter or _, and then letters, digits, _, - and .";
        return Err(section.error("name", problem));
    }
    if earlier.iter().any(|other| other.name == input.name) {
        let problem = format!("another parameter is already named {}", input.name);
        return Err(section.error("name", &problem));
    }
    Ok(input)
}
