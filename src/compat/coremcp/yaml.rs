//! Builds the config tree from YAML, with anchors and merge keys expanded.

use std::path::Path;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use crate::config::safeguards::holds_access_rule;
use crate::config::text::{CURLY_QUOTES, ODD_SPACES, find_advice};
use crate::config::tree::{Entry, Node, Table, Value, error_at};
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 32;
const MAX_KEYS: usize = 256;
/// The memory that all values may take. A few lines of aliases could otherwise ask for gigabytes.
const MAX_TREE_BYTES: usize = 4 << 20;
/// The parser numbers anchors from 1.
const NO_ANCHOR: usize = 0;
const MERGE_KEY: &str = "<<";

pub fn parse(path: &Path, text: &str) -> Result<Table> {
    let events = Parser::new_from_str(text);
    let mut reader = Reader {
        path,
        text,
        events,
        anchors: Vec::new(),
        line: 1,
        tree_bytes: 0,
    };
    let mut root = None;
    loop {
        let Node { line, value } = match reader.next_event()? {
            Event::StreamEnd => return Ok(root.unwrap_or_default()),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => continue,
            event => reader.read_node(event, 0)?,
        };
        match value {
            Value::Null => {}
            _ if root.is_some() => {
                let problem = "only the first document counts; remove the ---";
                let error = error_at(path, line, "", problem);
                if matches!(&value, Value::Table(keys) if keys.iter().any(holds_access_rule)) {
                    return Err(error);
                }
                log::warn!("{error}");
            }
            Value::Table(table) => root = Some(table),
            _ => return Err(reader.syntax_error(line, "expected keys, such as sources:")),
        }
    }
}

/// Turns the parser's events into values, within the limits on depth and memory.
struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// Each anchor's value, by the number that the parser gave the anchor.
    anchors: Vec<Option<Value>>,
    /// Where the last event began.
    line: usize,
    /// The memory that the values so far take.
    tree_bytes: usize,
}

impl<'a> Reader<'a> {
    fn next_event(&mut self) -> Result<Event<'a>> {
        match self.events.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => Err(self.syntax_error(error.marker().line(), error.info())),
            None => Ok(Event::StreamEnd),
        }
    }

    /// Reads the value that `event` begins.
    fn read_node(&mut self, event: Event<'a>, depth: usize) -> Result<Node> {
        let line = self.line;
        self.count_node(0, depth)?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.count_node(text.len(), depth)?;
                let value = if style == ScalarStyle::Plain && tag.is_none() {
                    self.read_bare_scalar(&text)
                } else {
                    Value::Loose(text.into_owned())
                };
                (value, anchor)
            }
            Event::SequenceStart(anchor, _) => (self.read_list(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.read_table(depth + 1)?, anchor),
            Event::Alias(anchor) => {
                let Some(value) = self.anchors.get(anchor).cloned().flatten() else {
                    return Err(self.error("an alias cannot stand inside its own anchor"));
                };
                self.count_copy(&value, depth)?;
                (value, NO_ANCHOR)
            }
            _ => return Err(self.syntax_error(line, "expected a value")),
        };
        if anchor != NO_ANCHOR {
            self.count_copy(&value, depth)?;
            if self.anchors.len() <= anchor {
                self.anchors.resize(anchor + 1, None);
            }
            self.anchors[anchor] = Some(value.clone());
        }
        Ok(Node { line, value })
    }

    /// Reads a scalar that has neither quotes nor a tag.
    fn read_bare_scalar(&self, text: &str) -> Value {
        if matches!(text, "" | "~" | "null" | "Null" | "NULL") {
            return Value::Null;
        }
        let warn = |problem: &str| log::warn!("{}", self.error(problem));
        if text.starts_with(CURLY_QUOTES) {
            warn("curly quotes count as part of the value; use straight ones");
        }
        if text.contains(":\u{a0}") {
            warn("a no-break space after a colon ends no key; use a plain space");
        } else if text.trim_matches(ODD_SPACES) != text {
            warn("a no-break or invisible space at either end counts; remove it");
        }
        Value::Loose(text.to_owned())
    }

    fn read_list(&mut self, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            let item = match self.next_event()? {
                Event::SequenceEnd => return Ok(Value::List(items)),
                event => self.read_node(event, depth)?,
            };
            if !matches!(item.value, Value::Null) {
                items.push(item);
            }
        }
    }

    fn read_table(&mut self, depth: usize) -> Result<Value> {
        let mut entries = Table::new();
        let mut merged = Vec::new();
        loop {
            let entry = match self.next_event()? {
                Event::MappingEnd => break,
                event => self.read_entry(event, depth)?,
            };
            if entry.key == MERGE_KEY {
                match entry.node.value {
                    Value::List(mut items) => merged.append(&mut items),
                    _ => merged.push(entry.node),
                }
            } else if let Some(first) = find_entry(&entries, &entry.key) {
                let problem = format!(
                    "this key is already in line {}; remove one",
                    first.node.line
                );
                return Err(error_at(self.path, entry.node.line, "", &problem));
            } else {
                self.push_entry(&mut entries, entry)?;
            }
        }
        // The table's own keys win over merged ones, and earlier merges over later ones.
        for Node { line, value } in merged {
            let Value::Table(inherited) = value else {
                let problem = "takes the alias of a section, or a list of them";
                return Err(error_at(self.path, line, MERGE_KEY, problem));
            };
            for entry in inherited {
                if find_entry(&entries, &entry.key).is_none() {
                    self.push_entry(&mut entries, entry)?;
                }
            }
        }
        Ok(Value::Table(entries))
    }

    /// Reads the key that `event` begins, and its value.
    fn read_entry(&mut self, event: Event<'a>, depth: usize) -> Result<Entry> {
        let Node { line, value: key } = self.read_node(event, depth)?;
        let key = match key {
            Value::Loose(key) if !key.contains(ODD_SPACES) => key,
            _ => {
                let problem = "expected a key; put a value that starts with { in quotes";
                return Err(self.syntax_error(line, problem));
            }
        };
        let event = self.next_event()?;
        let value = self.read_node(event, depth)?.value;
        Ok(Entry {
            key,
            node: Node { line, value },
        })
    }

    fn push_entry(&self, entries: &mut Table, entry: Entry) -> Result<()> {
        if entries.len() == MAX_KEYS {
            return Err(self.error(&format!("a section has more than {MAX_KEYS} keys")));
        }
        entries.push(entry);
        Ok(())
    }

    /// Counts a copy of `value` against the limits.
    fn count_copy(&mut self, value: &Value, depth: usize) -> Result<()> {
        match value {
            Value::Loose(text) => self.count_node(text.len(), depth)?,
            Value::List(items) => {
                self.count_node(0, depth)?;
                for item in items {
                    self.count_copy(&item.value, depth + 1)?;
                }
            }
            Value::Table(entries) => {
                self.count_node(0, depth)?;
                for Entry { key, node } in entries {
                    self.count_node(key.len(), depth)?;
                    self.count_copy(&node.value, depth + 1)?;
                }
            }
            _ => self.count_node(0, depth)?,
        }
        Ok(())
    }

    /// Counts one node and its text against the limits.
    fn count_node(&mut self, text_bytes: usize, depth: usize) -> Result<()> {
        self.tree_bytes += size_of::<Node>() + text_bytes;
        if depth > MAX_DEPTH {
            return Err(self.error(&format!("values nest more than {MAX_DEPTH} deep")));
        }
        if self.tree_bytes > MAX_TREE_BYTES {
            let most = MAX_TREE_BYTES >> 20;
            return Err(self.error(&format!(
                "the values expand to more than {most} MiB; use fewer aliases"
            )));
        }
        Ok(())
    }

    fn error(&self, problem: &str) -> Error {
        error_at(self.path, self.line, "", problem)
    }

    fn syntax_error(&self, line: usize, message: &str) -> Error {
        // The parser often stumbles a line or two after the cause.
        let lines_before = line.saturating_sub(3);
        let near: Vec<_> = self.text.lines().skip(lines_before).take(3).collect();
        let is_indented_by_tab = |line: &&str| line.trim_start_matches(' ').starts_with('\t');
        let advice = if near.iter().any(is_indented_by_tab) {
            "; indent with spaces, not tabs"
        } else {
            let nearest = near
                .iter()
                .rev()
                .find_map(|line| find_advice(message, line));
            nearest.unwrap_or_default()
        };
        let problem = format!("not valid YAML: {message}{advice}");
        error_at(self.path, line, "", &problem)
    }
}

fn find_entry<'a>(entries: &'a Table, key: &str) -> Option<&'a Entry> {
    entries
        .iter()
        .find(|entry| entry.key.eq_ignore_ascii_case(key))
}
