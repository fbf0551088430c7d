//! Builds the config tree from YAML, with anchors and merge keys expanded.

use std::path::Path;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use crate::config::tree::{self, CURLY_QUOTES, Node, ODD_SPACES, Table, Value, located};
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 32;
const MAX_KEYS: usize = 256;
/// The memory that all values may take. A few lines of aliases could otherwise ask for gigabytes.
const MAX_TREE_BYTES: usize = 4 << 20;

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
        match reader.next()? {
            Event::StreamEnd => return Ok(root.unwrap_or_default()),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => match reader.node(event, 0)? {
                Node {
                    value: Value::Null, ..
                } => {}
                Node { line, .. } if root.is_some() => {
                    log::warn!(
                        "{}",
                        located(
                            path,
                            line,
                            "",
                            "only the first document counts; remove the ---"
                        )
                    );
                }
                Node {
                    value: Value::Table(table),
                    ..
                } => root = Some(table),
                Node { line, .. } => {
                    return Err(reader.malformed(line, "expected keys, such as sources:"));
                }
            },
        }
    }
}

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// By the number that the parser gave each anchor.
    anchors: Vec<Option<Value>>,
    /// Where the last event began.
    line: usize,
    tree_bytes: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>> {
        match self.events.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => Err(self.malformed(error.marker().line(), error.info())),
            None => Ok(Event::StreamEnd),
        }
    }

    /// Reads the value that `event` begins.
    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node> {
        let line = self.line;
        self.spend(0, depth)?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.spend(text.len(), depth)?;
                (
                    self.scalar(&text, style == ScalarStyle::Plain && tag.is_none()),
                    anchor,
                )
            }
            Event::SequenceStart(anchor, _) => (self.list(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.table(depth + 1)?, anchor),
            Event::Alias(anchor) => {
                let value = self.anchors.get(anchor).cloned().flatten();
                let value = value
                    .ok_or_else(|| self.error("an alias cannot stand inside its own anchor"))?;
                self.spend_on_copy(&value, depth)?;
                (value, 0)
            }
            _ => return Err(self.malformed(line, "expected a value")),
        };
        if anchor > 0 {
            self.spend_on_copy(&value, depth)?;
            self.anchors
                .resize(self.anchors.len().max(anchor + 1), None);
            self.anchors[anchor] = Some(value.clone());
        }
        Ok(Node { line, value })
    }

    fn scalar(&self, text: &str, is_bare: bool) -> Value {
        if is_bare && matches!(text, "" | "~" | "null" | "Null" | "NULL") {
            return Value::Null;
        }
        if is_bare && text.starts_with(CURLY_QUOTES) {
            log::warn!(
                "{}",
                self.error("curly quotes count as part of the value; use straight ones")
            );
        }
        if is_bare && text.contains(":\u{a0}") {
            log::warn!(
                "{}",
                self.error("a no-break space after a colon ends no key; use a plain space")
            );
        } else if is_bare && text.trim_matches(ODD_SPACES) != text {
            log::warn!(
                "{}",
                self.error("a no-break or invisible space at either end counts; remove it")
            );
        }
        Value::Loose(text.to_owned())
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Value::List(items)),
                event => match self.node(event, depth)? {
                    Node {
                        value: Value::Null, ..
                    } => {}
                    item => items.push(item),
                },
            }
        }
    }

    fn table(&mut self, depth: usize) -> Result<Value> {
        let (mut entries, mut merged) = (Table::new(), Vec::new());
        loop {
            let (key, line) = match self.next()? {
                Event::MappingEnd => break,
                event => self.key(event, depth)?,
            };
            let event = self.next()?;
            match self.node(event, depth)?.value {
                Value::List(items) if key == "<<" => merged.extend(items),
                value if key == "<<" => merged.push(Node { line, value }),
                value => {
                    if let Some(first) = self.insert(&mut entries, key, Node { line, value })? {
                        let problem = format!("this key is already in line {first}; remove one");
                        return Err(located(self.path, line, "", &problem));
                    }
                }
            }
        }
        // The table's own keys win over merged ones, and earlier merges over later ones.
        for Node { line, value } in merged {
            let Value::Table(inherited) = value else {
                return Err(located(
                    self.path,
                    line,
                    "<<",
                    "takes the alias of a section, or a list of them",
                ));
            };
            for (key, node) in inherited {
                self.insert(&mut entries, key, node)?;
            }
        }
        Ok(Value::Table(entries))
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<(String, usize)> {
        let Node { line, value } = self.node(event, depth)?;
        match value {
            Value::Loose(key) if !key.contains(ODD_SPACES) => Ok((key, line)),
            _ => Err(self.malformed(
                line,
                "expected a key; put a value that starts with { in quotes",
            )),
        }
    }

    /// If the key is there already, it stays, and this gives its line.
    fn insert(&self, entries: &mut Table, key: String, node: Node) -> Result<Option<usize>> {
        if let Some((_, first)) = entries
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(&key))
        {
            return Ok(Some(first.line));
        }
        if entries.len() == MAX_KEYS {
            return Err(self.error(&format!("a section has more than {MAX_KEYS} keys")));
        }
        entries.push((key, node));
        Ok(None)
    }

    fn spend_on_copy(&mut self, value: &Value, depth: usize) -> Result<()> {
        match value {
            Value::Loose(text) => self.spend(text.len(), depth),
            Value::List(items) => {
                self.spend(0, depth)?;
                items
                    .iter()
                    .try_for_each(|item| self.spend_on_copy(&item.value, depth + 1))
            }
            Value::Table(entries) => {
                self.spend(0, depth)?;
                entries.iter().try_for_each(|(key, node)| {
                    self.spend(key.len(), depth)?;
                    self.spend_on_copy(&node.value, depth + 1)
                })
            }
            _ => self.spend(0, depth),
        }
    }

    fn spend(&mut self, text_bytes: usize, depth: usize) -> Result<()> {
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
        located(self.path, self.line, "", problem)
    }

    fn malformed(&self, line: usize, message: &str) -> Error {
        // The parser often stumbles a line or two after the cause.
        let near: Vec<_> = self
            .text
            .lines()
            .skip(line.saturating_sub(3))
            .take(3)
            .collect();
        let advice = match near
            .iter()
            .any(|line| line.trim_start_matches(' ').starts_with('\t'))
        {
            true => "; indent with spaces, not tabs",
            false => near
                .iter()
                .rev()
                .find_map(|line| tree::advice(message, line))
                .unwrap_or_default(),
        };
        located(
            self.path,
            line,
            "",
            &format!("not valid YAML: {message}{advice}"),
        )
    }
}
