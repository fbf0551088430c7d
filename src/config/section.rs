//! One table of a config file, which knows where its keys stand and which of them were asked for.

use std::path::{Path, PathBuf};

use super::tree::{Entry, Format, Node, Value, error_at};
use crate::error::{Error, Result};

pub const ONLY_IF_TRUSTED: &str = "counts only in a trusted file; name this one with -c";
/// A longer unknown key is not shown.
const MAX_SHOWN_KEY_BYTES: usize = 64;

/// What all sections of one file have in common.
pub struct Origin<'a> {
    /// Empty when there is no config file.
    pub file: &'a Path,
    /// Where relative paths start.
    pub base_dir: PathBuf,
    pub format: Format,
    /// False for a file that anyone may have written.
    pub is_trusted: bool,
    pub quirks: Quirks,
    /// Tells whether an unknown key must be an error even in YAML.
    pub resembles_safeguard: fn(&Entry) -> bool,
}

/// What a file may rely on because another program's config had it. A `prefix` is a section's name and a dot.
pub struct Quirks {
    /// Lists a section's keys that are accepted and have no effect.
    pub list_ignored_keys: fn(prefix: &str) -> &'static [&'static str],
    pub find_override: fn(prefix: &str, key: &str) -> Option<Override>,
}

/// An environment variable that takes a key's place.
pub struct Override {
    pub variable: String,
    pub value: String,
}

/// Read every key that a section may have, and then call [`Section::reject_unknown`].
pub struct Section<'a> {
    pub origin: &'a Origin<'a>,
    /// Such as `security.`; empty for the top of the file.
    prefix: String,
    line: usize,
    entries: Vec<&'a Entry>,
    /// The keys that were asked for, in that order.
    known: Vec<String>,
    /// The declared keys whose reader found a value.
    given: Vec<&'static str>,
}

impl<'a> Section<'a> {
    pub fn root(origin: &'a Origin<'a>, entries: &'a [Entry]) -> Self {
        Self {
            origin,
            prefix: String::new(),
            line: 1,
            entries: entries.iter().collect(),
            known: Vec::new(),
            given: Vec::new(),
        }
    }

    pub fn is_yaml(&self) -> bool {
        self.origin.format == Format::Yaml
    }

    pub fn entries(&self) -> &[&'a Entry] {
        &self.entries
    }

    /// Whether the file has this key, even without a value.
    pub fn has_key(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    /// Makes `key` a known one, and gives its value from the environment or the file.
    pub fn ask(&mut self, key: &str) -> Option<Value> {
        let in_file = self.ask_file(key);
        match self.find_override(key) {
            Some(Override { value, .. }) => Some(Value::Loose(value)),
            None => in_file.cloned(),
        }
    }

    pub fn mark_given(&mut self, key: &'static str) {
        self.given.push(key);
    }

    /// Whether a declared key's field came from this section, and so is not its default.
    pub fn was_given(&self, key: &str) -> bool {
        self.given.contains(&key)
    }

    pub fn was_any_given(&self) -> bool {
        !self.given.is_empty()
    }

    /// Opens the section below `key`. An absent section reads as an empty one.
    pub fn open(&mut self, key: &str) -> Result<Self> {
        let problem = match self.ask_file(key) {
            None => return Ok(self.child(key, self.line, &[])),
            Some(Value::Table(entries)) => return Ok(self.child(key, self.line_of(key), entries)),
            Some(_) if self.is_yaml() => "must be a section: indent its keys below it".into(),
            Some(_) => format!("must be a section: write [{}{key}]", self.prefix),
        };
        Err(self.error(key, &problem))
    }

    /// Opens each section in the list below `key`. YAML may leave out the dash before a list's only section.
    pub fn open_list(&mut self, key: &str) -> Result<Vec<Self>> {
        let mut sections = Vec::new();
        match self.ask_file(key) {
            None => {}
            Some(Value::List(items)) => {
                for Node { line, value } in items {
                    let Value::Table(entries) = value else {
                        return Err(self.not_a_list_error(key));
                    };
                    sections.push(self.child(key, *line, entries));
                }
            }
            Some(Value::Table(entries)) if self.is_yaml() && entries.is_empty() => {}
            Some(Value::Table(entries)) if self.is_yaml() => {
                sections.push(self.child(key, self.line_of(key), entries));
            }
            Some(_) => return Err(self.not_a_list_error(key)),
        }
        Ok(sections)
    }

    /// Takes out a key that may not stand here, so that it reads as absent.
    pub fn discard(&mut self, key: &str, problem: &str) -> Result<()> {
        let Some(position) = self.position(key) else {
            return Ok(());
        };
        let error = self.error(key, problem);
        self.entries.remove(position);
        self.tolerate(error, "")
    }

    /// Call this before reporting a missing key, which is most often a misspelt one. In YAML it only warns, unless
    /// the key looks like a safeguard.
    pub fn reject_unknown(&mut self) -> Result<()> {
        self.reject_unknown_if(self.origin.resembles_safeguard)
    }

    /// Like [`Self::reject_unknown`], for a section in which every key is a safeguard.
    pub fn reject_any_unknown(&mut self) -> Result<()> {
        self.reject_unknown_if(|_| true)
    }

    fn reject_unknown_if(&mut self, is_safeguard: fn(&Entry) -> bool) -> Result<()> {
        for key in (self.origin.quirks.list_ignored_keys)(&self.prefix) {
            self.ask_file(key);
        }
        for entry @ Entry { key, .. } in &self.entries {
            // By custom, a key that starts with `x-` only holds an anchor.
            let holds_anchor = self.is_yaml() && key.starts_with("x-");
            let is_known = self.known.iter().any(|known| self.is_same_key(known, key));
            if holds_anchor || is_known {
                continue;
            }
            let error = self.unknown_key_error(key);
            if is_safeguard(entry) {
                return Err(error);
            }
            self.tolerate(error, "")?;
        }
        Ok(())
    }

    /// Fails with `error` in TOML. In YAML it logs a warning that ends with `outcome`.
    pub fn tolerate(&self, error: Error, outcome: &str) -> Result<()> {
        if !self.is_yaml() {
            return Err(error);
        }
        log::warn!("{error}{outcome}");
        Ok(())
    }

    /// An error at the key's line, or at the section's when the key is absent. `problem` must not quote a value.
    pub fn error(&self, key: &str, problem: &str) -> Error {
        match self.find_override(key) {
            Some(Override { variable, .. }) => Error::invalid(format!("{variable}: {problem}")),
            None => self.error_in_file(self.line_of(key), key, problem),
        }
    }

    fn error_in_file(&self, line: usize, key: &str, problem: &str) -> Error {
        let full_key = format!("{}{key}", self.prefix);
        error_at(
            self.origin.file,
            line,
            full_key.trim_end_matches('.'),
            problem,
        )
    }

    fn not_a_list_error(&self, key: &str) -> Error {
        let remedy = match self.origin.format {
            Format::Toml => format!("write [[{}{key}]] above each", self.prefix),
            Format::Yaml => "start each with a dash and a space".into(),
        };
        self.error(key, &format!("must be a list of sections: {remedy}"))
    }

    fn unknown_key_error(&self, key: &str) -> Error {
        let spelling = key.to_lowercase();
        let nearest = self
            .known
            .iter()
            .map(|known| (strsim::osa_distance(&spelling, known), known))
            .filter(|(distance, known)| *distance <= known.len().div_ceil(3))
            .min();
        let problem = match nearest {
            Some((_, known)) => format!("unknown key; did you mean {known}?"),
            None => format!("unknown key; the keys here are {}", self.known.join(", ")),
        };
        // A quoted key can be anything, a misplaced DSN included.
        let is_key_character = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let is_plain = key.len() <= MAX_SHOWN_KEY_BYTES && key.chars().all(is_key_character);
        let shown = if is_plain { key } else { "\"…\"" };
        self.error_in_file(self.line_of(key), shown, &problem)
    }

    fn ask_file(&mut self, key: &str) -> Option<&'a Value> {
        self.known.push(key.to_owned());
        let entry: &'a Entry = self.entries[self.position(key)?];
        match &entry.node.value {
            #[cfg(feature = "yaml")]
            Value::Null => None,
            value => Some(value),
        }
    }

    fn find_override(&self, key: &str) -> Option<Override> {
        (self.origin.quirks.find_override)(&self.prefix, key)
    }

    fn is_same_key(&self, one: &str, other: &str) -> bool {
        one == other || (self.is_yaml() && one.eq_ignore_ascii_case(other))
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.entries
            .iter()
            .position(|entry| self.is_same_key(&entry.key, key))
    }

    /// The key's line, or the section's when the key is absent.
    pub fn line_of(&self, key: &str) -> usize {
        match self.position(key) {
            Some(position) => self.entries[position].node.line,
            None => self.line,
        }
    }

    fn child(&self, key: &str, line: usize, entries: &'a [Entry]) -> Self {
        let mut child = Self::root(self.origin, entries);
        child.prefix = format!("{}{key}.", self.prefix);
        child.line = line;
        child
    }
}
