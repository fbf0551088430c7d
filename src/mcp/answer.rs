//! What a tool gives back, and its form on the wire.

use crate::error::Result;
use crate::rows::{Layout, Table, push_json_string};

pub struct Answer {
    text: String,
    /// A second text block, for a format that has no place for a note.
    note: Option<String>,
    /// The text is a JSON object, and goes into `structuredContent` too.
    is_structured: bool,
}

impl Answer {
    pub fn rows(table: Table, layout: Layout) -> Self {
        match layout {
            Layout::Arrays => table.into_compact().into(),
            Layout::Objects | Layout::SpacedObjects => {
                let (text, note) = table.into_noted_objects();
                Self::noted(text, note)
            }
        }
    }

    pub fn noted(text: String, note: Option<String>) -> Self {
        Self {
            note,
            ..text.into()
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn structured(object: String) -> Self {
        Self {
            is_structured: true,
            ..object.into()
        }
    }

    /// Writes the members of a `tools/call` result. A failure is a result too, so that the model reads it.
    pub fn write(outcome: Result<Self>, out: &mut String) {
        let is_error = outcome.is_err();
        let Self {
            text,
            note,
            is_structured,
        } = outcome.unwrap_or_else(|error| error.to_string().into());
        out.reserve(text.len() + text.len() / 4 + 256);
        *out += r#""content":[{"type":"text","text":"#;
        push_json_string(out, &text);
        if let Some(note) = note {
            *out += r#"},{"type":"text","text":"#;
            push_json_string(out, &note);
        }
        *out += if is_error {
            r#"}],"isError":true"#
        } else {
            "}]"
        };
        if is_structured {
            out.extend([r#","structuredContent":"#, &text]);
        }
    }
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Self {
            text,
            note: None,
            is_structured: false,
        }
    }
}
