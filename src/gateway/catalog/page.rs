//! One page of a JSON answer whose lists may not fit in the byte cap.

use std::fmt::Write;

use serde_json::Value;

use crate::rows::push_json_string;

/// Room for the closing fields and the note.
const TAIL_BYTES: usize = 256;

pub struct Page {
    text: String,
    max_bytes: usize,
    offset: usize,
    /// Entries counted so far, on this page or not.
    total: usize,
    shown: usize,
    full: bool,
    shortened: bool,
    list: &'static str,
}

/// A JSON object that keeps its fields in order and leaves out the empty ones.
#[derive(Default)]
pub struct Entry(String);

impl Page {
    /// The answer holds the fields of `head`, then `list`, even if that stays empty.
    pub fn new(head: Entry, list: &'static str, offset: usize, max_bytes: usize) -> Self {
        let text = format!(
            "{{{}{}\"{list}\":[",
            head.0,
            if head.0.is_empty() { "" } else { "," }
        );
        Self {
            text,
            max_bytes,
            offset,
            total: 0,
            shown: 0,
            full: false,
            shortened: false,
            list,
        }
    }

    /// Counts an entry, and writes it if it falls on this page.
    /// One that no page could hold is reduced to its `name`, so that paging always moves on.
    pub fn add(&mut self, list: &'static str, name: &str, entry: impl FnOnce() -> Entry) {
        self.total += 1;
        if self.total <= self.offset || self.full {
            return;
        }
        let mut entry = entry();
        if self.text.len() + entry.0.len() + TAIL_BYTES > self.max_bytes {
            if self.shown > 0 {
                self.full = true;
                return;
            }
            self.shortened = true;
            entry = Entry::default()
                .field("name", &name[..name.floor_char_boundary(64)])
                .field("cut", true);
        }
        if list != self.list {
            self.list = list;
            let _ = write!(self.text, "],\"{list}\":[");
        } else if self.shown > 0 {
            self.text.push(',');
        }
        let _ = write!(self.text, "{{{}}}", entry.0);
        self.shown += 1;
    }

    /// `other_way` continues the advice on how to get the rest.
    pub fn finish(mut self, with_total: bool, other_way: &str) -> String {
        self.text.push(']');
        if with_total {
            let _ = write!(self.text, ",\"total\":{}", self.total);
        }
        let _ = write!(self.text, ",\"truncated\":{}", self.full || self.shortened);
        if self.full {
            let next = self.offset + self.shown;
            let _ = write!(self.text, ",\"next_offset\":{next},\"note\":");
            let note =
                format!("max_result_bytes was reached. Call again with offset {next}{other_way}.");
            push_json_string(&mut self.text, &note);
        } else if self.shortened {
            self.text
                .push_str(",\"note\":\"An entry marked cut is larger than max_result_bytes.\"");
        }
        self.text + "}"
    }
}

impl Entry {
    pub fn field(self, key: &str, value: impl Into<Value>) -> Self {
        self.value(key, &value.into())
    }

    pub fn list(self, key: &str, entries: impl Iterator<Item = Entry>) -> Self {
        let entries: Vec<String> = entries.map(|entry| format!("{{{}}}", entry.0)).collect();
        self.raw(key, &format_args!("[{}]", entries.join(",")))
    }

    fn value(self, key: &str, value: &Value) -> Self {
        match value {
            Value::Null => self,
            Value::Array(items) if items.is_empty() => self,
            _ => self.raw(key, value),
        }
    }

    fn raw(mut self, key: &str, json: &dyn std::fmt::Display) -> Self {
        let comma = if self.0.is_empty() { "" } else { "," };
        let _ = write!(self.0, "{comma}\"{key}\":{json}");
        self
    }
}
