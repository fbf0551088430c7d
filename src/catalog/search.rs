//! The `search` argument of the lists.

use super::nearest::fold;
use crate::error::{Error, Result};
use crate::source::schema::{Column, Name, Relation, Routine};

/// Every word is looked for in every name and comment, so these two limits bound the work.
const MOST_WORDS: usize = 16;
const MOST_BYTES: usize = 1024;

/// Words that must each appear somewhere in an object, in any letter case.
pub struct Search {
    words: Vec<String>,
}

impl Search {
    pub fn new(text: &str) -> Result<Self> {
        // Models write LIKE patterns, globs and quoted names out of habit.
        let is_separator = |c: char| c.is_whitespace() || "%*\"`[]".contains(c);
        let words = text.split(is_separator).filter(|word| !word.is_empty());
        let words: Vec<String> = words.take(MOST_WORDS + 1).map(fold).collect();
        if words.len() > MOST_WORDS || text.len() > MOST_BYTES {
            return Err(Error::invalid(format!(
                "search takes at most {MOST_WORDS} words and {MOST_BYTES} bytes"
            )));
        }
        Ok(Self { words })
    }

    pub fn matches_relation(&self, relation: &Relation) -> bool {
        let columns = relation.columns.iter().flat_map(name_and_comment);
        self.matches(
            &relation.name,
            relation.comment.as_deref().into_iter().chain(columns),
        )
    }

    pub fn matches_routine(&self, routine: &Routine) -> bool {
        let parameters = routine.parameters.iter().map(|it| it.name.as_str());
        self.matches(
            &routine.name,
            routine.comment.as_deref().into_iter().chain(parameters),
        )
    }

    /// Whether any one of the words is in the column's name or comment.
    pub fn touches(&self, column: &Column) -> bool {
        let is_in_column =
            |word: &String| name_and_comment(column).any(|text| fold(text).contains(word));
        self.words.iter().any(is_in_column)
    }

    fn matches<'a>(&self, name: &Name, texts: impl Iterator<Item = &'a str>) -> bool {
        if self.words.is_empty() {
            return true;
        }
        let names_schema = self.words.iter().any(|word| word.contains('.'));
        let mut all = match &name.schema {
            Some(schema) if !name.visible || names_schema => format!("{schema}.{}", name.name),
            _ => name.name.clone(),
        };
        all.extend(texts.flat_map(|text| ["\n", text]));
        let all = fold(&all);
        self.words.iter().all(|word| all.contains(word))
    }
}

fn name_and_comment(column: &Column) -> impl Iterator<Item = &str> {
    [column.name.as_str()]
        .into_iter()
        .chain(column.comment.as_deref())
}
