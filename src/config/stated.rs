//! Which keys a file spells out, whatever their values. A reload tells by this whether a key is gone or was changed.

use super::section::Section;
use super::tree::{Entry, Value};

/// The keys of the sections that hold safeguards.
#[derive(Clone, Debug, Default)]
pub struct Stated {
    keys: Vec<StatedKey>,
    /// YAML has no closing quote, so a last line without its line break may have been cut anywhere.
    pub ends_within_line: bool,
    /// Whether the last line is `# end`, which shows that nothing was cut off.
    pub has_end_mark: bool,
}

/// One key in one section.
#[derive(Clone, Debug)]
struct StatedKey {
    /// The name of the source that has the key. `None` stands for the other sections.
    source: Option<String>,
    key: String,
    parts: usize,
}

impl Stated {
    pub fn add(&mut self, source: Option<&str>, section: &Section<'_>) {
        for Entry { key, node } in section.entries() {
            self.keys.push(StatedKey {
                source: source.map(str::to_owned),
                key: key.clone(),
                parts: count_parts(section, &node.value),
            });
        }
    }

    /// Counts the parts of a key's value. A file that was cut short within or before that value has fewer.
    pub fn count(&self, source: Option<&str>, key: &str) -> usize {
        self.keys
            .iter()
            .filter(|stated| stated.source.as_deref() == source)
            .filter(|stated| stated.key.eq_ignore_ascii_case(key))
            .map(|stated| stated.parts)
            .sum()
    }
}

/// Counts the parts of `value` between which the file could be cut and stay valid.
fn count_parts(section: &Section<'_>, value: &Value) -> usize {
    match value {
        #[cfg(feature = "yaml")]
        Value::Null => 0,
        Value::List(items) => {
            let has_sections = items
                .iter()
                .any(|item| matches!(item.value, Value::Table(_)));
            let has_closing_bracket = !section.is_yaml() && !has_sections;
            if has_closing_bracket {
                1
            } else {
                1 + items.len()
            }
        }
        Value::Table(entries) if !entries.is_empty() => 2,
        _ => 1,
    }
}
