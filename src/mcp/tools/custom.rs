//! The operator's own tools: their declarations, and their arguments as text.

use std::borrow::Cow;

use super::answer::Answer;
use super::arguments::Arguments;
use super::declaration::{Declaration, Hints, Literal, Property, ValueType};
use super::tool::choose_layout;
use crate::config::CustomTool;
use crate::error::Result;
use crate::gateway::{Access, Call};
use crate::query::{Input, InputType};

pub fn declare(tool: &CustomTool) -> Declaration<'_> {
    let mut declaration = Declaration::new(&tool.name, &tool.description, Hints::READS);
    for input in &tool.inputs {
        let is_required = input.required && input.default.is_none();
        declaration.add_argument(&input.name, describe(input), is_required);
    }
    declaration
}

/// Its arguments are values whatever their names, so none is noted as a source or a statement.
pub async fn run(call: &Call<'_>, tool: &CustomTool, arguments: &Arguments<'_>) -> Result<Answer> {
    call.note_source(&tool.source);
    let names: Vec<_> = tool.inputs.iter().map(|input| &*input.name).collect();
    call.warn(arguments.warn_of_unknown(&names));
    let texts = tool
        .inputs
        .iter()
        .map(|input| read_value(arguments, input))
        .collect::<Result<Vec<_>>>()?;
    let given: Vec<_> = texts.iter().map(Option::as_deref).collect();
    let layout = choose_layout(call.caller());
    let table = Access::read_for_tool(call, &tool.name, &given, layout).await?;
    Ok(Answer::rows(table.into_result(), layout))
}

/// A number or a boolean counts as it is written, so no digit is lost.
fn read_value<'a>(arguments: &Arguments<'a>, input: &Input) -> Result<Option<Cow<'a, str>>> {
    match arguments.0.get(&input.name).map(|value| value.get()) {
        Some(json) if json.starts_with(['[', '{']) => {
            Err(input.invalid("must be one string or number"))
        }
        Some(json) if !json.starts_with('"') => Ok(Some(json.into())),
        _ => arguments.text(&input.name),
    }
}

fn describe(input: &Input) -> Property<'_> {
    let value_type = match input.kind {
        InputType::String => ValueType::Text,
        InputType::Integer => ValueType::Integer,
        InputType::Number => ValueType::Number,
        InputType::Date => ValueType::Date,
        InputType::Identifier => ValueType::Identifier,
    };
    let default = input.default.as_ref().and_then(|_| input.check(None).ok());
    let default = default.map(|text| match input.kind {
        InputType::Integer | InputType::Number => Literal::Number(text),
        InputType::String | InputType::Date | InputType::Identifier => Literal::Text(text),
    });
    Property::new(value_type, &input.description, default)
}
