//! The operator's own tools: their declarations, and their arguments as text.

use std::borrow::Cow;

use super::answer::Answer;
use super::arguments::Arguments;
use super::codec::{Object, quoted};
use super::revision::Revision;
use super::tools::{Declaration, READS, layout};
use crate::config::CustomTool;
use crate::error::Result;
use crate::gateway::Gateway;
use crate::query::{Input, InputType};

pub fn find<'a>(gateway: &'a Gateway, name: &str) -> Option<&'a CustomTool> {
    gateway.custom_tools().find(|tool| tool.name == name)
}

pub fn declaration(tool: &CustomTool, revision: Revision) -> String {
    let needed = tool
        .inputs
        .iter()
        .filter(|input| input.required && input.default.is_none());
    let declaration = Declaration {
        name: &tool.name,
        description: &tool.description,
        properties: tool.inputs.iter().map(property).collect(),
        required: needed.map(|input| quoted(&input.name)).collect(),
        hints: READS,
    };
    declaration.json(revision)
}

pub async fn call(gateway: &Gateway, tool: &CustomTool, arguments: Object<'_>) -> Result<Answer> {
    let arguments = Arguments(arguments);
    let texts = tool
        .inputs
        .iter()
        .map(|input| text(&arguments, input))
        .collect::<Result<Vec<_>>>()?;
    let given: Vec<_> = texts.iter().map(Option::as_deref).collect();
    let layout = layout(gateway);
    let names: Vec<_> = tool.inputs.iter().map(|input| &*input.name).collect();
    let gateway = gateway.with_warning(arguments.ignored(&names));
    Ok(Answer::rows(
        gateway.run_custom_tool(tool, &given, layout).await?,
        layout,
    ))
}

/// A number or a boolean counts as it is written, so no digit is lost.
fn text<'a>(arguments: &Arguments<'a>, input: &Input) -> Result<Option<Cow<'a, str>>> {
    match arguments.0.get(&input.name).map(|value| value.get()) {
        Some(json) if json.starts_with(['[', '{']) => {
            Err(input.invalid("must be one string or number"))
        }
        Some(json) if !json.starts_with('"') => Ok(Some(json.into())),
        _ => arguments.text(&input.name),
    }
}

fn property(input: &Input) -> String {
    let mut members = vec![String::from(match input.kind {
        InputType::String => r#""type":"string""#,
        InputType::Integer => r#""type":"integer""#,
        InputType::Number => r#""type":"number""#,
        InputType::Date => r#""type":"string","format":"date""#,
        InputType::Identifier => r#""type":"string","pattern":"^[A-Za-z0-9_]+$""#,
    })];
    if !input.description.is_empty() {
        members.push(format!(r#""description":{}"#, quoted(&input.description)));
    }
    if let (Some(_), Ok(default)) = (&input.default, input.check(None)) {
        let is_number = matches!(input.kind, InputType::Integer | InputType::Number);
        members.push(format!(
            r#""default":{}"#,
            if is_number { default } else { quoted(&default) }
        ));
    }
    format!("{}:{{{}}}", quoted(&input.name), members.join(","))
}
