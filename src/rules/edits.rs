//! Collects the changes to a statement's text, and makes them.

use std::borrow::Cow;
use std::ops::Range;

use super::rewrite::{Rewrite, Rewritten};
use crate::error::{Error, Result};
use crate::query::{Clearance, Replacement, Value};

const MOST_BYTES: usize = 2 << 20;

/// Some tokens, and what takes their place.
pub struct Edit {
    pub span: Range<usize>,
    pub text: String,
    /// The values of the `?` placeholders in the text.
    pub values: Vec<Value>,
}

/// The edits of one statement, in the order of its text.
#[derive(Default)]
pub struct Edits {
    list: Vec<Edit>,
    bytes: usize,
}

impl Edits {
    pub fn add(&mut self, span: Range<usize>, text: String) -> Result<()> {
        let values = Vec::new();
        self.add_edit(Edit { span, text, values })
    }

    pub fn add_edit(&mut self, edit: Edit) -> Result<()> {
        self.bytes += edit.text.len();
        if self.bytes > MOST_BYTES {
            return Err(Error::refused(
                "under access rules this statement would grow too long. Name fewer tables or columns",
            ));
        }
        let order = |edit: &Edit| (edit.span.start, edit.span.end);
        let place = self.list.partition_point(|it| order(it) <= order(&edit));
        // Two tables of one name shorten the same qualifier.
        let is_repeated = self.list[..place]
            .last()
            .is_some_and(|it| it.span == edit.span);
        if !edit.text.is_empty() || !(edit.span.is_empty() || is_repeated) {
            self.list.insert(place, edit);
        }
        Ok(())
    }
}

impl<'a> Rewrite<'a> {
    pub(super) fn list_marked_values(&self, span: &Range<usize>) -> &'a [Value] {
        let count_before = |end: usize| self.marks.partition_point(|&at| at < end);
        let marked = count_before(span.start)..count_before(span.end);
        self.values.get(marked).unwrap_or_default()
    }

    pub(super) fn apply(&self, edits: Edits, mut clearance: Clearance) -> Rewritten {
        let tokens = &self.found.tokens;
        let mut text = String::new();
        let mut values = Vec::new();
        let mut next_token = 0;
        let mut next_byte = 0;
        let mut characters = 0;
        let copy = |text: &mut String, bytes: Range<usize>, from: usize, to: usize| {
            let mut copied = bytes.start;
            for at in from..to {
                let token = tokens.get(at);
                *text += &disarm_hints(&tokens.sql[copied..token.start]);
                *text += token.text;
                copied = token.end();
            }
            *text += &disarm_hints(&tokens.sql[copied..bytes.end]);
        };
        for edit in edits.list {
            let bytes = tokens.find_bytes(&edit.span);
            copy(
                &mut text,
                next_byte..bytes.start,
                next_token,
                edit.span.start,
            );
            characters += tokens.sql[next_byte..bytes.start].chars().count();
            values.extend_from_slice(self.list_marked_values(&(next_token..edit.span.start)));
            values.extend(edit.values);
            let replacement = Replacement {
                start: characters,
                old: tokens.sql[bytes.clone()].into(),
                new: format!(" {} ", edit.text),
            };
            text += &replacement.new;
            characters += replacement.old.chars().count();
            clearance.replacements.push(replacement);
            next_token = edit.span.end;
            next_byte = bytes.end;
        }
        copy(
            &mut text,
            next_byte..tokens.sql.len(),
            next_token,
            tokens.count(),
        );
        values.extend_from_slice(self.list_marked_values(&(next_token..tokens.count())));
        if self.marks.is_empty() {
            values = self.values.to_vec();
        }
        Rewritten {
            text,
            values,
            clearance,
            tables: self.tables.iter().flatten().cloned().collect(),
        }
    }
}

/// Makes a plain comment of an optimizer's hint, which could take a fence away. The length stays the same.
pub fn disarm_hints(comments: &str) -> Cow<'_, str> {
    match comments.contains('+') {
        true => comments.replace("/*+", "/* ").replace("--+", "-- ").into(),
        false => comments.into(),
    }
}
