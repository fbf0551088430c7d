//! Many agents' results as one. No I/O.
//!
//! Over a cap, the agent that has the most gives up its last row. So each keeps an equal share, what a small result
//! leaves goes to the larger, and no more than one answer's worth of rows is ever held.

mod warnings;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use warnings::Warnings;

use super::agent::cut;
use crate::catalog::fold;
use crate::config::Limits;
use crate::rows::quote;

/// Results with yet other columns than this many kinds are not kept.
const MOST_SHAPES: usize = 8;
const ERROR_BYTES: usize = 300;
/// For the counts, the keys of the lists and the note.
const TAIL_BYTES: usize = 620;

pub struct Merge {
    max_rows: usize,
    max_bytes: usize,
    /// The column names of each kind of result, as JSON text without the brackets.
    shapes: Vec<Rc<str>>,
    /// Those that still hold a row.
    parts: Vec<Part>,
    /// How each agent fared, by its id.
    fates: BTreeMap<String, AgentOutcome>,
    rows: usize,
    bytes: usize,
    /// The most that one agent may keep, since a cap was hit. They only ever fall.
    row_share: usize,
    byte_share: usize,
    oldest_ms: Option<u64>,
    warnings: Warnings,
    /// Agents that have the source, and that the answer may not name.
    withheld: usize,
}

struct Part {
    agent: String,
    /// Each with the agent in front.
    rows: Vec<String>,
    bytes: usize,
    /// The values in which the agent's masking hid something.
    masked: u64,
}

pub enum AgentOutcome {
    /// With the shape of its rows, if it had any.
    Whole(Option<Rc<str>>),
    Cut(Option<Rc<str>>),
    Failed(String),
    TimedOut,
    /// With when it was last seen.
    Offline(Option<String>),
    WithoutSource,
}

#[derive(Deserialize)]
struct Table<'a> {
    columns: Vec<String>,
    #[serde(borrow)]
    rows: Vec<&'a RawValue>,
    truncated: bool,
    cache_age_ms: Option<u64>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default)]
    masked: u64,
}

pub struct Merged {
    pub json: String,
    pub rows: usize,
    pub answered: usize,
    pub is_whole: bool,
}

impl Merge {
    pub fn new(limits: &Limits) -> Self {
        Self {
            max_rows: limits.max_row_limit,
            max_bytes: limits.max_result_bytes,
            shapes: Vec::new(),
            parts: Vec::new(),
            fates: BTreeMap::new(),
            rows: 0,
            bytes: 0,
            row_share: limits.max_row_limit,
            byte_share: limits.max_result_bytes,
            oldest_ms: None,
            warnings: Warnings::default(),
            withheld: 0,
        }
    }

    /// The most rows still worth asking an agent for.
    pub fn rows_wanted(&self) -> usize {
        self.row_share
    }

    pub fn record(&mut self, agent: &str, fate: AgentOutcome) {
        let fate = if let AgentOutcome::Failed(error) = fate {
            AgentOutcome::Failed(cut(&error, ERROR_BYTES))
        } else {
            fate
        };
        self.fates.insert(agent.into(), fate);
    }

    /// A warning of the hub's own.
    pub fn warn(&mut self, text: &str) {
        self.warnings.add_own(text);
    }

    /// Counts an agent whose rows are missing, without naming it.
    pub fn withhold(&mut self) {
        self.withheld += 1;
    }

    /// `result` is in the compact format.
    pub fn add(&mut self, agent: &str, result: &str) {
        let no_table = || AgentOutcome::Failed("its answer is not a table".into());
        let Ok(table) = serde_json::from_str::<Table>(result) else {
            return self.record(agent, no_table());
        };
        let Some(shape) = self.shape(&table.columns) else {
            return self.record(
                agent,
                AgentOutcome::Failed("its columns are too many, or unlike the others'".into()),
            );
        };
        let mut part = Part {
            agent: agent.into(),
            rows: Vec::new(),
            bytes: 0,
            masked: table.masked,
        };
        let mut is_cut = table.truncated;
        for row in &table.rows {
            let Some(cells) = row.get().strip_prefix('[') else {
                return self.record(agent, no_table());
            };
            let row = format!(
                "[{}{}{cells}",
                quote(agent),
                if table.columns.is_empty() { "" } else { "," }
            );
            if part.rows.len() == self.row_share || part.bytes + row.len() >= self.byte_share {
                is_cut = true;
                break;
            }
            // A row that is ragged, or nested too deeply to parse, would spoil the others' rows for the reader.
            if !serde_json::from_str::<Vec<Value>>(&row)
                .is_ok_and(|cells| cells.len() == table.columns.len() + 1)
            {
                return self.record(agent, no_table());
            }
            part.bytes += row.len() + 1;
            part.rows.push(row);
        }
        self.oldest_ms = self.oldest_ms.max(table.cache_age_ms);
        self.warnings.add(agent, &table.warnings);
        let shape = Some(shape).filter(|_| !table.rows.is_empty());
        self.record(
            agent,
            if is_cut {
                AgentOutcome::Cut(shape)
            } else {
                AgentOutcome::Whole(shape)
            },
        );
        (self.rows, self.bytes) = (self.rows + part.rows.len(), self.bytes + part.bytes);
        self.parts
            .extend(Some(part).filter(|part| !part.rows.is_empty()));
        self.fit(self.max_bytes);
    }

    pub fn finish(mut self) -> Merged {
        let shape = self.settle_shape();
        let comma = if shape.is_empty() { "" } else { "," };
        let mut json = format!(r#"{{"columns":["agent"{comma}{shape}],"rows":["#);
        if self.withheld > 0 {
            self.warnings.add_own(&format!(
                "Agents not asked, since this client's `sources` match them only in another letter case: {}",
                self.withheld
            ));
        }
        let room = self.max_bytes.saturating_sub(json.len() + TAIL_BYTES);
        let warnings = self.warnings.member(room / 3);
        let room = room.saturating_sub(warnings.len() + self.masked_member().len());
        // Making room for the lists can cut more agents, which lengthens the lists. They take a third, or what
        // the rows leave of three quarters. The last quarter is for the cause, when no agent has answered.
        let list_room = (room / 3).max((room - room / 4).saturating_sub(self.bytes));
        let (mut lists, mut are_whole) = self.lists(list_room);
        while self.bytes + lists.len() > room && !self.parts.is_empty() {
            self.fit(room.saturating_sub(lists.len()));
            (lists, are_whole) = self.lists(list_room);
        }
        self.parts
            .sort_unstable_by(|one, other| one.agent.cmp(&other.agent));
        let rows: Vec<&str> = self
            .parts
            .iter()
            .flat_map(|part| &part.rows)
            .map(String::as_str)
            .collect();
        let count =
            |is: fn(&AgentOutcome) -> bool| self.fates.values().filter(|fate| is(fate)).count();
        let (whole, cut) = (
            count(|it| matches!(it, AgentOutcome::Whole(_))),
            count(|it| matches!(it, AgentOutcome::Cut(_))),
        );
        let without_source = count(|it| matches!(it, AgentOutcome::WithoutSource));
        let asked = self.fates.len() - without_source;
        let is_whole = whole == asked && self.withheld == 0;
        let _ = write!(
            json,
            r#"{}],"row_count":{},"truncated":{}"#,
            rows.join(","),
            rows.len(),
            !is_whole
        );
        let _ = write!(
            json,
            r#","agents_asked":{asked},"agents_answered":{}{lists}"#,
            whole + cut
        );
        if let Some(age) = self.oldest_ms {
            let _ = write!(json, r#","cache_age_ms":{age}"#);
        }
        let why_cut = match self.warnings.has_agents() {
            true => "cut at a cap or by their server (see warnings)",
            false => "cut at a cap (filter, aggregate, or ask fewer agents)",
        };
        let gaps = [
            (count(|it| matches!(it, AgentOutcome::Failed(_))), "failed"),
            (
                count(|it| matches!(it, AgentOutcome::TimedOut)),
                "timed out",
            ),
            (
                count(|it| matches!(it, AgentOutcome::Offline(_))),
                "offline",
            ),
            (cut, why_cut),
            (without_source, "not asked for lack of this source"),
            (self.withheld, "not permitted"),
        ];
        let gaps: Vec<_> = gaps
            .iter()
            .filter(|gap| gap.0 > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect();
        if !gaps.is_empty() {
            let lead = if is_whole {
                ""
            } else {
                "This answer is partial. "
            };
            let more = if are_whole {
                ""
            } else {
                " Not all of them fit in the lists."
            };
            let _ = write!(
                json,
                r#","note":"{lead}Agents: {}.{more}""#,
                gaps.join(", ")
            );
        }
        json.extend([&*warnings, &self.masked_member(), "}"]);
        Merged {
            json,
            rows: rows.len(),
            answered: whole + cut,
            is_whole,
        }
    }

    /// The sum over the agents that still have a row.
    fn masked_member(&self) -> String {
        match self
            .parts
            .iter()
            .fold(0, |sum, part| part.masked.saturating_add(sum))
        {
            0 => String::new(),
            masked => format!(r#","masked":{masked}"#),
        }
    }

    /// Engines differ in the letter case that they give a name.
    fn shape(&mut self, columns: &[String]) -> Option<Rc<str>> {
        let text = columns
            .iter()
            .map(|name| quote(name))
            .collect::<Vec<_>>()
            .join(",");
        if text.len() > self.max_bytes.saturating_sub(TAIL_BYTES) / 2 {
            return None;
        }
        // Where only the case tells two columns apart, `a, A` must not pass for `A, a`.
        let needs_case = columns
            .iter()
            .map(|name| fold(name))
            .collect::<HashSet<_>>()
            .len()
            < columns.iter().collect::<HashSet<_>>().len();
        let folded = fold(&text);
        let is_same = |shape: &str| shape == text || (!needs_case && fold(shape) == folded);
        if let Some(known) = self.shapes.iter().find(|shape| is_same(shape)) {
            return Some(known.clone());
        }
        if self.shapes.len() == MOST_SHAPES {
            return None;
        }
        self.shapes.push(text.into());
        self.shapes.last().cloned()
    }

    /// The columns that most agents gave. Rows with others would stand under the wrong names, so those agents fail.
    fn settle_shape(&mut self) -> Rc<str> {
        let shape_of = |fate: &AgentOutcome| match fate {
            AgentOutcome::Whole(shape) | AgentOutcome::Cut(shape) => shape.clone(),
            _ => None,
        };
        let votes = |shape: &&Rc<str>| {
            let count = self
                .fates
                .values()
                .filter(|fate| shape_of(fate).as_ref() == Some(shape))
                .count();
            (count, shape.len(), (*shape).clone())
        };
        let best = self
            .shapes
            .iter()
            .max_by_key(votes)
            .cloned()
            .unwrap_or_default();
        for fate in self.fates.values_mut() {
            if let Some(other) = shape_of(fate).filter(|shape| *shape != best) {
                *fate = AgentOutcome::Failed(cut(
                    &format!("its columns differ; name them in the query: {other}"),
                    ERROR_BYTES,
                ));
            }
        }
        self.parts
            .retain(|part| !matches!(self.fates.get(&part.agent), Some(AgentOutcome::Failed(_))));
        self.rows = self.parts.iter().map(|part| part.rows.len()).sum();
        self.bytes = self.parts.iter().map(|part| part.bytes).sum();
        best
    }

    fn fit(&mut self, max_bytes: usize) {
        while self.rows > self.max_rows || self.bytes > max_bytes {
            let by_rows = self.rows > self.max_rows;
            let load = |part: &Part| if by_rows { part.rows.len() } else { part.bytes };
            let largest = (0..self.parts.len())
                .max_by_key(|&at| (load(&self.parts[at]), &self.parts[at].agent));
            let Some(at) = largest else { return };
            let part = &mut self.parts[at];
            let share = if by_rows {
                &mut self.row_share
            } else {
                &mut self.byte_share
            };
            *share = (*share).min(load(part));
            let freed = part.rows.pop().map_or(0, |row| row.len() + 1);
            part.bytes -= freed;
            (self.rows, self.bytes) = (self.rows - 1, self.bytes - freed);
            if let Some(fate) = self.fates.get_mut(&part.agent)
                && let AgentOutcome::Whole(shape) = fate
            {
                *fate = AgentOutcome::Cut(shape.take());
            }
            if part.rows.is_empty() {
                self.parts.swap_remove(at);
            }
        }
    }

    /// The members that name the agents whose rows are not all there, and whether they name every one.
    fn lists(&self, max_bytes: usize) -> (String, bool) {
        let mut lists = ["failed", "timed_out", "offline", "cut", "without_source"]
            .map(|key| (key, Vec::new()));
        for (agent, fate) in &self.fates {
            let agent = quote(agent);
            let (list, item) = match fate {
                AgentOutcome::Whole(_) => continue,
                AgentOutcome::Failed(error) => (
                    0,
                    format!(r#"{{"agent":{agent},"error":{}}}"#, quote(error)),
                ),
                AgentOutcome::TimedOut => (1, agent),
                AgentOutcome::Offline(seen) => {
                    let seen = seen.as_deref().map_or("null".into(), quote);
                    (2, format!(r#"{{"agent":{agent},"last_seen":{seen}}}"#))
                }
                AgentOutcome::Cut(_) => (3, agent),
                AgentOutcome::WithoutSource => (4, agent),
            };
            lists[list].1.push(item);
        }
        let mut left = lists.iter().filter(|(_, items)| !items.is_empty()).count();
        let (mut text, mut are_whole) = (String::new(), true);
        lists.sort_by_key(|(_, items)| items.iter().map(String::len).sum::<usize>());
        for (key, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
            let (share, mut used) = (max_bytes.saturating_sub(text.len()) / left, 0);
            let shown = items.iter().take_while(|item| {
                used += item.len() + 1;
                used <= share
            });
            let shown: Vec<&str> = shown.map(String::as_str).collect();
            are_whole &= shown.len() == items.len();
            let _ = write!(text, r#","{key}":[{}]"#, shown.join(","));
            left -= 1;
        }
        (text, are_whole)
    }
}

#[cfg(test)]
mod tests;
