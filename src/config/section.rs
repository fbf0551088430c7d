//! Reads typed values out of one table of a config file. No error quotes a value.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, mem};

use super::file::resolve_path;
use super::safeguards;
use super::tree::{BACKSLASH_ADVICE, Format, Node, Table, Value, located};
use crate::error::{Error, Result};

/// The sections of a YAML file whose keys `COREMCP_SECTION_KEY` variables override.
const OVERRIDABLE: [&str; 3] = ["server.", "logging.", "security."];

/// Each reader gives `None` for an absent key. Ask for every key, then call [`Section::reject_unknown`].
pub struct Section<'a> {
    file: &'a Path,
    format: Format,
    /// Such as `security.`; empty for the top of the file.
    prefix: String,
    line: usize,
    entries: Table,
    known: Vec<String>,
}

/// A type for a key's whole number. Sizes on disk are `u64`, since they may pass a 32-bit `usize`.
pub trait Whole: TryFrom<i64> + PartialOrd + Display {}

impl Whole for usize {}
impl Whole for u64 {}

impl<'a> Section<'a> {
    pub fn root(file: &'a Path, format: Format, entries: Table) -> Self {
        Self {
            file,
            format,
            prefix: String::new(),
            line: 1,
            entries,
            known: Vec::new(),
        }
    }

    pub fn is_yaml(&self) -> bool {
        self.format == Format::Yaml
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        match self.take(key) {
            None => Ok(None),
            Some(Value::Text(text) | Value::Loose(text)) => Ok(Some(text)),
            Some(_) => Err(self.error(key, "must be text in quotes")),
        }
    }

    /// Any one value, as text.
    pub fn scalar(&mut self, key: &str) -> Result<Option<String>> {
        match self.take(key) {
            None => Ok(None),
            Some(Value::Text(text) | Value::Loose(text) | Value::Written(text)) => Ok(Some(text)),
            Some(Value::Integer(number)) => Ok(Some(number.to_string())),
            Some(Value::Bool(flag)) => Ok(Some(flag.to_string())),
            Some(_) => Err(self.error(key, "must be one text, number or date")),
        }
    }

    /// Text for which empty means absent, as it does in CoreMCP.
    pub fn filled_text(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.text(key)?.filter(|text| !text.is_empty()))
    }

    /// Text that never has spaces around it, and for which empty means absent.
    pub fn trimmed_text(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self
            .text(key)?
            .map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty()))
    }

    pub fn path(&mut self, key: &str, base_dir: &Path) -> Result<Option<PathBuf>> {
        self.trimmed_text(key)?
            .map(|text| self.resolve(key, &text, base_dir))
            .transpose()
    }

    /// Where `text`, the value of `key`, points.
    pub fn resolve(&self, key: &str, text: &str, base_dir: &Path) -> Result<PathBuf> {
        // In double quotes, "C:\temp\new" holds a tab and a line feed.
        if text.trim().contains(char::is_control) {
            return Err(self.error(key, &format!("has a control character{BACKSLASH_ADVICE}")));
        }
        Ok(resolve_path(base_dir, text.trim()))
    }

    /// Each without the spaces around it.
    pub fn texts(&mut self, key: &str) -> Result<Option<Vec<String>>> {
        let problem = r#"must be a list of text, such as ["a", "b"]"#;
        let text = |section: &Self, item: Node| match item.value {
            Value::Text(text) | Value::Loose(text) => Ok(text.trim().to_owned()),
            _ => Err(section.error(key, problem)),
        };
        match self.take(key) {
            // A list whose entries are all commented out is empty. Absent could mean that all is allowed.
            None => Ok(self.position(key).map(|_| Vec::new())),
            Some(Value::List(items)) => items
                .into_iter()
                .map(|item| text(self, item))
                .collect::<Result<_>>()
                .map(Some),
            Some(Value::Loose(text)) => Ok(Some(
                text.split(',')
                    .map(str::trim)
                    .filter(|it| !it.is_empty())
                    .map(Into::into)
                    .collect(),
            )),
            Some(_) => Err(self.error(key, problem)),
        }
    }

    /// Every key with its text, for a section whose keys the user chooses.
    pub fn into_texts(mut self) -> Result<Vec<(String, String)>> {
        let keys: Vec<_> = self.entries.iter().map(|(key, _)| key.clone()).collect();
        keys.into_iter()
            .map(|key| self.text(&key).map(|text| (key, text.unwrap_or_default())))
            .collect()
    }

    /// One of a few words, in any letter case.
    pub fn choice<T: Copy>(&mut self, key: &str, options: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.filled_text(key)? else {
            return Ok(None);
        };
        match options
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(text.trim()))
        {
            Some(&(_, value)) => Ok(Some(value)),
            None => {
                let words: Vec<_> = options.iter().map(|&(word, _)| word).collect();
                Err(self.error(key, &format!("must be one of: {}", words.join(", "))))
            }
        }
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        match self.take(key) {
            None => Ok(None),
            Some(Value::Bool(flag)) => Ok(Some(flag)),
            Some(Value::Loose(text)) => match &*text.trim().to_ascii_lowercase() {
                "" => Ok(None),
                "true" | "t" | "yes" | "y" | "on" | "1" => Ok(Some(true)),
                "false" | "f" | "no" | "n" | "off" | "0" => Ok(Some(false)),
                _ => Err(self.error(key, "must be true or false")),
            },
            Some(_) => Err(self.error(key, "must be true or false, without quotes")),
        }
    }

    pub fn number<T: Whole>(&mut self, key: &str, range: RangeInclusive<T>) -> Result<Option<T>> {
        let value = self.take_number(key);
        self.within(key, value, range)
    }

    /// A number from 1 to `most`. In YAML, as in CoreMCP, zero or less is the default and none is too large.
    pub fn limit(&mut self, key: &str, most: usize) -> Result<Option<usize>> {
        match self.take_number(key) {
            Some(Value::Integer(number)) if self.is_yaml() => {
                Ok((number > 0).then(|| usize::try_from(number).unwrap_or(most).min(most)))
            }
            value => self.within(key, value, 1..=most),
        }
    }

    /// From a millisecond to a day.
    pub fn duration(&mut self, key: &str) -> Result<Option<Duration>> {
        self.milliseconds(key, 1)
    }

    /// The same, where zero is as good as absent.
    pub fn duration_or_off(&mut self, key: &str) -> Result<Option<Duration>> {
        Ok(self
            .milliseconds(key, 0)?
            .filter(|duration| !duration.is_zero()))
    }

    /// An absent section reads as an empty one.
    pub fn section(&mut self, key: &str) -> Result<Self> {
        match self.take(key) {
            None => Ok(self.child(key, self.line, Table::new())),
            Some(Value::Table(entries)) => Ok(self.child(key, self.line_of(key), entries)),
            Some(_) if self.is_yaml() => {
                Err(self.error(key, "must be a section: indent its keys below it"))
            }
            Some(_) => Err(self.error(
                key,
                &format!("must be a section: write [{}{key}]", self.prefix),
            )),
        }
    }

    pub fn sections(&mut self, key: &str) -> Result<Vec<Self>> {
        let problem = match self.format {
            Format::Toml => format!(
                "must be a list of sections: write [[{}{key}]] above each",
                self.prefix
            ),
            Format::Yaml => "must be a list of sections: start each with a dash and a space".into(),
        };
        let items = match self.take_from_file(key) {
            None => Vec::new(),
            Some(Value::List(items)) => items,
            Some(Value::Table(entries)) if self.is_yaml() => {
                let line = self.line_of(key);
                Vec::from_iter((!entries.is_empty()).then_some(Node {
                    line,
                    value: Value::Table(entries),
                }))
            }
            Some(_) => return Err(self.error(key, &problem)),
        };
        let section = |item: Node| match item.value {
            Value::Table(entries) => Ok(self.child(key, item.line, entries)),
            _ => Err(self.error(key, &problem)),
        };
        items.into_iter().map(section).collect()
    }

    /// Accepts a key that has no effect.
    pub fn ignore(&mut self, key: &str) {
        self.known.push(key.to_owned());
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

    /// How many parts of a key's value the file could be cut between and stay valid. 0 if it has no value.
    pub fn entries_of(&self, key: &str) -> usize {
        let Some(position) = self.position(key) else {
            return 0;
        };
        let is_section = |item: &Node| matches!(item.value, Value::Table(_));
        match &self.entries[position].1.value {
            Value::List(items) if self.is_yaml() || items.iter().any(is_section) => 1 + items.len(),
            #[cfg(feature = "yaml")]
            Value::Null => 0,
            Value::Table(entries) => 1 + usize::from(!entries.is_empty()),
            _ => 1,
        }
    }

    /// Call this before reporting a missing key, which is most often a misspelt one. In YAML it only warns, unless
    /// the key looks like a safeguard.
    pub fn reject_unknown(&self) -> Result<()> {
        for (key, _) in &self.entries {
            // By custom, a key that starts with `x-` only holds an anchor.
            let holds_anchor = self.is_yaml() && key.starts_with("x-");
            if !holds_anchor && !self.known.iter().any(|known| self.is_same_key(known, key)) {
                if safeguards::resembles_key(key) {
                    return Err(self.unknown(key));
                }
                self.tolerate(self.unknown(key), "")?;
            }
        }
        Ok(())
    }

    /// For what CoreMCP lets pass: an error in TOML, and in YAML a warning that ends with `outcome`.
    pub fn tolerate(&self, error: Error, outcome: &str) -> Result<()> {
        if !self.is_yaml() {
            return Err(error);
        }
        log::warn!("{error}{outcome}");
        Ok(())
    }

    /// An error at the key's line, or at the section's when the key is absent.
    pub fn error(&self, key: &str, problem: &str) -> Error {
        match self.overriding(key) {
            Some((variable, _)) => Error::invalid(format!("{variable}: {problem}")),
            None => located(
                self.file,
                self.line_of(key),
                &format!("{}{key}", self.prefix),
                problem,
            ),
        }
    }

    fn within<T: Whole>(
        &self,
        key: &str,
        value: Option<Value>,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        let (number, advice) = match value {
            None => return Ok(None),
            Some(Value::Integer(number)) => (T::try_from(number).ok(), ""),
            Some(Value::Text(_)) => (None, ", without quotes or a unit"),
            Some(_) => (None, ""),
        };
        let (least, most) = (range.start(), range.end());
        match number {
            Some(number) if range.contains(&number) => Ok(Some(number)),
            _ => Err(self.error(
                key,
                &format!("must be a whole number from {least} to {most}{advice}"),
            )),
        }
    }

    fn milliseconds(&mut self, key: &str, least: u128) -> Result<Option<Duration>> {
        let duration = match self.take(key) {
            None => return Ok(None),
            Some(Value::Text(text) | Value::Loose(text)) => {
                humantime::parse_duration(text.trim()).ok()
            }
            Some(_) => None,
        };
        match duration {
            Some(duration) if (least..=24 * 3_600_000).contains(&duration.as_millis()) => {
                Ok(Some(duration))
            }
            _ => Err(self.error(
                key,
                r#"must be a duration from "1ms" to "24h", such as "30s" or "1m30s""#,
            )),
        }
    }

    fn unknown(&self, key: &str) -> Error {
        // A quoted key can be anything, a misplaced DSN included.
        let is_plain = key.len() <= 64
            && key
                .chars()
                .all(|c| c.is_alphanumeric() || c == '_' || c == '-');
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
        let shown = if is_plain { key } else { "\"…\"" };
        located(
            self.file,
            self.line_of(key),
            &format!("{}{shown}", self.prefix),
            &problem,
        )
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        let in_file = self.take_from_file(key);
        self.overriding(key)
            .map(|(_, text)| Value::Loose(text))
            .or(in_file)
    }

    fn take_from_file(&mut self, key: &str) -> Option<Value> {
        self.known.push(key.to_owned());
        let position = self.position(key)?;
        match mem::replace(&mut self.entries[position].1.value, Value::Other) {
            #[cfg(feature = "yaml")]
            Value::Null => None,
            value => Some(value),
        }
    }

    fn take_number(&mut self, key: &str) -> Option<Value> {
        match self.take(key)? {
            Value::Loose(text) if text.trim().is_empty() => None,
            Value::Loose(text) => Some(loose_integer(&text).map_or(Value::Other, Value::Integer)),
            value => Some(value),
        }
    }

    /// The name and value of the variable that takes this key's place.
    fn overriding(&self, key: &str) -> Option<(String, String)> {
        if !self.is_yaml() || !OVERRIDABLE.contains(&&*self.prefix) {
            return None;
        }
        let variable = format!("COREMCP_{}{key}", self.prefix)
            .replace('.', "_")
            .to_ascii_uppercase();
        let value = env::var_os(&variable).filter(|value| !value.is_empty())?;
        Some((variable, value.to_string_lossy().into_owned()))
    }

    fn is_same_key(&self, one: &str, other: &str) -> bool {
        one == other || (self.is_yaml() && one.eq_ignore_ascii_case(other))
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.entries
            .iter()
            .position(|(name, _)| self.is_same_key(name, key))
    }

    fn line_of(&self, key: &str) -> usize {
        self.position(key)
            .map_or(self.line, |position| self.entries[position].1.line)
    }

    fn child(&self, key: &str, line: usize, entries: Table) -> Self {
        let prefix = format!("{}{key}.", self.prefix);
        Self {
            file: self.file,
            format: self.format,
            prefix,
            line,
            entries,
            known: Vec::new(),
        }
    }
}

/// Takes `1_000`, `0x3e8`, `1000.0` and `1e3` too, but not `1.000`, which is a thousand in much of the world.
fn loose_integer(text: &str) -> Option<i64> {
    let digits = text.trim().replace('_', "");
    match digits.strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16).ok(),
        None if digits.ends_with(".000") => None,
        None => digits
            .parse()
            .ok()
            .filter(|number: &f64| number.fract() == 0.0)
            .map(|number| number as i64),
    }
}
