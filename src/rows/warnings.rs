//! The reasons why an answer may be wrong, kept within a number of bytes.

use super::clip;
use crate::json;

/// No more are shown, however short they are.
pub const MAX_WARNINGS: usize = 5;
/// A longer warning is cut.
pub const WARNING_BYTES: usize = 400;
/// What the member `warnings` takes besides its list: a comma, its key and a colon.
pub const KEY_BYTES: usize = r#","warnings":"#.len();
const MORE: &str = "More follow.";

/// The distinct warnings of one result, the most important first.
#[derive(Clone, Default)]
pub struct Warnings {
    texts: Vec<String>,
    has_more: bool,
}

impl Warnings {
    /// Adds a warning, unless it repeats an earlier one.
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

    /// The texts to show in a member of at most `max_bytes`. The first is cut to fit, and others are left out.
    pub fn fit(&self, max_bytes: usize) -> Vec<String> {
        let Some((first, others)) = self.texts.split_first() else {
            return Vec::new();
        };
        let item_bytes = |text: &str| json::string_len(text) + ",".len();
        let mut room = max_bytes.saturating_sub(KEY_BYTES + "[]".len() + item_bytes(MORE));
        if room < json::string_len("…") {
            return Vec::new();
        }
        let first = json::cut_to_fit(first, room).into_owned();
        room -= json::string_len(&first);
        let mut shown = vec![first];
        let mut has_more = self.has_more;
        for other in others {
            match room.checked_sub(item_bytes(other)) {
                Some(left) => {
                    room = left;
                    shown.push(other.clone());
                }
                None => has_more = true,
            }
        }
        if has_more {
            shown.push(MORE.into());
        }
        shown
    }
}
