//! Finds the `{{name}}` placeholders in a template.

use std::ops::Range;

use super::value::Input;
use crate::error::{Error, Result};

/// Stands in for a placeholder while the template is lexed. Repeated, it makes a word that is no keyword and no prefix
/// of a literal.
pub const FILLER: &str = "z";
const MAX_PLACEHOLDERS: usize = 1000;

/// One `{{name}}` in the template.
pub struct Placeholder {
    /// Where it is, braces included.
    pub span: Range<usize>,
    /// The index of the input that it names.
    pub input: usize,
}

impl Placeholder {
    pub fn new(sql: &str, span: Range<usize>, inputs: &[Input]) -> Result<Self> {
        let name = sql[span.start + "{{".len()..span.end - "}}".len()].trim();
        match inputs.iter().position(|input| input.name == name) {
            Some(input) => Ok(Self { span, input }),
            None => Err(Error::invalid(format!(
                "{{{{{name}}}}} is not declared. Add it to parameters"
            ))),
        }
    }
}

/// Finds where the placeholders are. Other braces, as in the array `'{{1,2},{3,4}}'`, are text.
pub fn find_all(sql: &str) -> Result<Vec<Range<usize>>> {
    let mut spans = Vec::new();
    for (start, _) in sql.match_indices('{') {
        let Some(rest) = sql[start..].strip_prefix("{{") else {
            continue;
        };
        let (name, after) = rest.split_at(rest.find(['{', '}']).unwrap_or(0));
        if after.starts_with("}}") && Input::is_name(name.trim_matches(' ')) {
            spans.push(start..start + name.len() + "{{}}".len());
        }
    }
    if spans.len() > MAX_PLACEHOLDERS {
        return Err(Error::invalid(format!(
            "has more than {MAX_PLACEHOLDERS} placeholders. Split the tool"
        )));
    }
    Ok(spans)
}
