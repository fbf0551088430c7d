//! The `warnings` of a fleet answer. Each starts with the agents that gave it, so a warning that the whole fleet
//! gives takes the room of one.

use std::collections::{BTreeMap, BTreeSet};

use crate::hub::agent::cut;
use crate::rows::quote;

/// Different texts that are kept. One agent can fill only a part of them.
const MOST_TEXTS: usize = 64;
const MOST_OF_ONE_AGENT: usize = 16;
const TEXT_BYTES: usize = 500;
/// The others that gave a warning are counted.
const AGENTS_NAMED: usize = 10;
/// Holds the member's key, and the last item that says how many are left out.
const FRAME_BYTES: usize = 56;
/// A warning that would have to be cut shorter than this is left out.
const SHORTEST_BYTES: usize = 40;

#[derive(Default)]
pub struct Warnings {
    /// The hub's own, which come first.
    own: Vec<String>,
    /// The agents that gave each text.
    given: BTreeMap<String, BTreeSet<String>>,
    /// Those that were not kept.
    dropped: usize,
}

impl Warnings {
    pub fn add_own(&mut self, text: &str) {
        self.own.push(cut(text, TEXT_BYTES));
    }

    pub fn add(&mut self, agent: &str, texts: &[String]) {
        self.dropped += texts.len().saturating_sub(MOST_OF_ONE_AGENT);
        for text in texts
            .iter()
            .take(MOST_OF_ONE_AGENT)
            .map(|text| cut(text, TEXT_BYTES))
        {
            if self.given.len() < MOST_TEXTS || self.given.contains_key(&text) {
                self.given.entry(text).or_default().insert(agent.into());
            } else {
                self.dropped += 1;
            }
        }
    }

    /// Whether any agent gave one.
    pub fn has_agents(&self) -> bool {
        !self.given.is_empty()
    }

    /// `,"warnings":[…]` within `max_bytes` or [`FRAME_BYTES`], or nothing if there are none.
    pub fn member(&self, max_bytes: usize) -> String {
        let mut given: Vec<_> = self.given.iter().collect();
        given.sort_by_key(|(_, agents)| agents.first());
        let given = given
            .into_iter()
            .map(|(text, agents)| format!("{}: {text}", named(agents)));
        let mut room = max_bytes.saturating_sub(FRAME_BYTES);
        let mut left_out = self.dropped;
        let mut items = Vec::new();
        for text in self.own.iter().cloned().chain(given) {
            match quoted_within(&text, room) {
                Some(item) => {
                    room -= item.len() + 1;
                    items.push(item);
                }
                None => left_out += 1,
            }
        }
        if left_out > 0 {
            items.push(format!(r#""{left_out} more warnings did not fit.""#));
        }
        if items.is_empty() {
            String::new()
        } else {
            format!(r#","warnings":[{}]"#, items.join(","))
        }
    }
}

fn named(agents: &BTreeSet<String>) -> String {
    let names = agents
        .iter()
        .take(AGENTS_NAMED)
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(", ");
    match agents.len().saturating_sub(AGENTS_NAMED) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}

/// A JSON string that is shorter than `room`, cut if it must be.
fn quoted_within(text: &str, room: usize) -> Option<String> {
    let shortened = (SHORTEST_BYTES..room.min(text.len()))
        .rev()
        .step_by(8)
        .map(|bytes| cut(text, bytes) + "…");
    std::iter::once(text.to_owned())
        .chain(shortened)
        .map(|text| quote(&text))
        .find(|item| item.len() < room)
}
