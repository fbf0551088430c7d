//! An operator's own pattern, which regex-lite compiles and runs.

use regex_lite::Regex;

use super::draft::Draft;
use crate::config::PiiPattern;
use crate::error::{Error, Result};

/// One entry of `pii_patterns`, compiled for text and for numbers.
pub(super) struct Pattern {
    anywhere: Regex,
    /// The pattern anchored at both ends, since a number is masked only whole.
    whole: Regex,
    replacement: String,
}

impl Pattern {
    pub fn new(config: &PiiPattern) -> Result<Self> {
        let PiiPattern {
            name,
            pattern,
            replacement,
        } = config;
        let compile = |source: &str| {
            Regex::new(source).map_err(|error| {
                Error::invalid(format!(
                    "the masking pattern \"{name}\" ({pattern}) is invalid: {error}. Write it in RE2 syntax, \
                     without look-around, back-references or Unicode classes"
                ))
            })
        };
        Ok(Self {
            anywhere: compile(pattern)?,
            // The line break ends a comment that the pattern may end in, and is ignored otherwise.
            whole: compile(&format!("\\A(?:{pattern}(?x)\n)\\z"))?,
            replacement: replacement.clone(),
        })
    }

    pub fn mask(&self, draft: &mut Draft<'_>) {
        draft.replace_all(&mut |text, mut from, replacement| {
            loop {
                let captures = self.anywhere.captures_at(text, from)?;
                let found = captures.get(0)?.range();
                if !found.is_empty() {
                    replacement.to_mut().clear();
                    captures.expand(&self.replacement, replacement.to_mut());
                    return Some(found);
                }
                // An empty match has nothing to hide.
                from = found.end + text[found.end..].chars().next()?.len_utf8();
            }
        });
    }

    pub fn mask_number(&self, digits: &str) -> Option<String> {
        let mut masked = String::new();
        self.whole
            .captures(digits)?
            .expand(&self.replacement, &mut masked);
        Some(masked)
    }
}
