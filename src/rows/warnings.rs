//! The reasons why an answer may be wrong, kept within a number of bytes.

use super::{clip, push_json_string};

/// No more are shown, however short they are.
pub const MAX_WARNINGS: usize = 5;
/// A longer warning is cut.
pub const WARNING_BYTES: usize = 400;
const MEMBER: &str = r#","warnings":[]"#;
const MORE: &str = r#","More follow.""#;

#[derive(Clone, Default)]
pub struct Warnings {
    texts: Vec<String>,
    has_more: bool,
}

impl Warnings {
    /// A repeat is dropped.
    pub fn add(&mut self, text: &str) {
        let text = match clip(text, WARNING_BYTES) {
            (start, true) => format!("{start}…"),
            (whole, false) => whole.to_owned(),
        };
        if self.texts.contains(&text) {
            return;
        }
        self.texts.push(text);
        if self.texts.len() > MAX_WARNINGS {
            self.texts.pop();
            self.has_more = true;
        }
    }

    /// Puts a warning ahead of the others, so that it is the last to be left out.
    pub fn add_first(&mut self, text: &str) {
        let others = std::mem::take(self);
        self.add(text);
        self.add_all(&others);
    }

    pub fn add_all(&mut self, others: &Self) {
        others.texts.iter().for_each(|other| self.add(other));
        self.has_more |= others.has_more;
    }

    /// `,"warnings":[…]` in at most `max_bytes`, or nothing. The first is cut to fit, and others are left out.
    pub fn member(&self, max_bytes: usize) -> String {
        let Some((first, others)) = self.texts.split_first() else {
            return String::new();
        };
        let room = max_bytes.saturating_sub(MEMBER.len() + MORE.len());
        if room < r#""…""#.len() {
            return String::new();
        }
        let mut list = quoted(first);
        let mut kept = first.as_str();
        while list.len() > room && !kept.is_empty() {
            kept = clip(
                kept,
                kept.len().saturating_sub((list.len() - room).div_ceil(6)),
            )
            .0;
            list = quoted(&format!("{kept}…"));
        }
        let mut has_more = self.has_more;
        for other in others.iter().map(|other| quoted(other)) {
            if list.len() + 1 + other.len() <= room {
                list.extend([",", &other]);
            } else {
                has_more = true;
            }
        }
        format!(
            r#","warnings":[{list}{}]"#,
            if has_more { MORE } else { "" }
        )
    }
}

fn quoted(text: &str) -> String {
    let mut json = String::new();
    push_json_string(&mut json, text);
    json
}
