//! How each agent fared in a fleet query, and how the answer tells of those whose rows are not all there.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;

use super::columns::Columns;
use crate::json::{self, Members};

/// How one agent fared. An answer has `columns` only if it had rows.
pub enum AgentOutcome {
    Whole { columns: Option<Rc<Columns>> },
    Cut { columns: Option<Rc<Columns>> },
    Failed(String),
    TimedOut,
    Offline { last_seen: Option<String> },
    WithoutSource,
}

/// The outcome of each agent, by its id.
pub type Outcomes = BTreeMap<String, AgentOutcome>;

/// The number of agents with each outcome.
#[derive(Default)]
pub struct Counts {
    whole: usize,
    cut: usize,
    failed: usize,
    timed_out: usize,
    offline: usize,
    without_source: usize,
    /// Agents that have the source, and that the answer may not name.
    withheld: usize,
}

/// The members of an answer that name the agents whose rows are not all there.
pub struct GapLists {
    pub members: Members<&'static str, Vec<Gap>>,
    /// What the members take in the answer.
    pub bytes: usize,
    /// Whether they name every such agent.
    pub are_whole: bool,
}

/// An item of one of the [`GapLists`].
#[derive(Serialize)]
#[serde(untagged)]
pub enum Gap {
    Agent(String),
    Failed {
        agent: String,
        error: String,
    },
    Offline {
        agent: String,
        last_seen: Option<String>,
    },
}

impl AgentOutcome {
    pub fn columns(&self) -> Option<&Rc<Columns>> {
        match self {
            Self::Whole { columns } | Self::Cut { columns } => columns.as_ref(),
            _ => None,
        }
    }

    /// Records that the agent lost a row to a cap.
    pub fn mark_as_cut(&mut self) {
        if let Self::Whole { columns } = self {
            let columns = columns.take();
            *self = Self::Cut { columns };
        }
    }

    /// Gives the key of the list that names this agent, and its item there.
    fn describe_gap(&self, agent: &str) -> Option<(&'static str, Gap)> {
        let agent = agent.to_owned();
        Some(match self {
            Self::Whole { .. } => return None,
            Self::Failed(error) => {
                let error = error.clone();
                ("failed", Gap::Failed { agent, error })
            }
            Self::TimedOut => ("timed_out", Gap::Agent(agent)),
            Self::Offline { last_seen } => {
                let last_seen = last_seen.clone();
                ("offline", Gap::Offline { agent, last_seen })
            }
            Self::Cut { .. } => ("cut", Gap::Agent(agent)),
            Self::WithoutSource => ("without_source", Gap::Agent(agent)),
        })
    }
}

impl Counts {
    pub fn new(outcomes: &Outcomes, withheld: usize) -> Self {
        let mut counts = Self {
            withheld,
            ..Self::default()
        };
        for outcome in outcomes.values() {
            match outcome {
                AgentOutcome::Whole { .. } => counts.whole += 1,
                AgentOutcome::Cut { .. } => counts.cut += 1,
                AgentOutcome::Failed(_) => counts.failed += 1,
                AgentOutcome::TimedOut => counts.timed_out += 1,
                AgentOutcome::Offline { .. } => counts.offline += 1,
                AgentOutcome::WithoutSource => counts.without_source += 1,
            }
        }
        counts
    }

    pub fn answered(&self) -> usize {
        self.whole + self.cut
    }

    pub fn asked(&self) -> usize {
        self.answered() + self.failed + self.timed_out + self.offline
    }

    /// Whether every agent that has the source gave all its rows.
    pub fn is_whole(&self) -> bool {
        self.whole == self.asked() && self.withheld == 0
    }

    /// Words the answer's `note`, if any agent's rows are not all there. `why_cut` follows the number of those cut.
    pub fn write_note(&self, why_cut: &str, lists: &GapLists) -> Option<String> {
        let gaps = [
            (self.failed, "failed"),
            (self.timed_out, "timed out"),
            (self.offline, "offline"),
            (self.cut, why_cut),
            (self.without_source, "not asked for lack of this source"),
            (self.withheld, "not permitted"),
        ];
        let gaps: Vec<_> = gaps
            .into_iter()
            .filter(|&(count, _)| count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect();
        if gaps.is_empty() {
            return None;
        }
        let mut note = String::new();
        if !self.is_whole() {
            note += "This answer is partial. ";
        }
        note += &format!("Agents: {}.", gaps.join(", "));
        if !lists.are_whole {
            note += " Not all of them fit in the lists.";
        }
        Some(note)
    }
}

impl GapLists {
    /// The lists share `max_bytes` equally, and what a short one leaves goes to the longer ones.
    pub fn fit(outcomes: &Outcomes, max_bytes: usize) -> Self {
        let mut by_key = BTreeMap::<_, Vec<Gap>>::new();
        for (agent, outcome) in outcomes {
            if let Some((key, gap)) = outcome.describe_gap(agent) {
                by_key.entry(key).or_default().push(gap);
            }
        }
        let mut lists = Vec::from_iter(by_key);
        lists.sort_by_cached_key(|(_, gaps)| json::to_string(gaps).len());

        let mut bytes = 0;
        let mut are_whole = true;
        let count = lists.len();
        for (done, (key, gaps)) in lists.iter_mut().enumerate() {
            let share = max_bytes.saturating_sub(bytes) / (count - done);
            let fitting = count_fitting(gaps, share);
            are_whole &= fitting == gaps.len();
            gaps.truncate(fitting);
            bytes += measure_member(key, gaps);
        }
        Self {
            members: Members(lists),
            bytes,
            are_whole,
        }
    }
}

/// Gives the bytes that a member adds to an object that has others.
pub fn measure_member(key: &str, value: &impl Serialize) -> usize {
    ",:".len() + json::string_len(key) + json::to_string(value).len()
}

fn count_fitting(gaps: &[Gap], max_bytes: usize) -> usize {
    let mut bytes = 0;
    let fitting = gaps.iter().take_while(|gap| {
        bytes += json::to_string(gap).len() + ",".len();
        bytes <= max_bytes
    });
    fitting.count()
}
