//! What one caller can and cannot see of a source, and why. It is for the owner, and never reaches a caller.

use super::graph::{Graph, Node};
use super::restriction::Reason;
use crate::rows::flatten;

/// Every relation of a source, under its verdict.
#[derive(Default)]
pub struct Report {
    pub whole: Groups,
    /// Those with hidden columns or rows.
    pub partial: Groups,
    /// The views that the rules name exactly, which may give what is hidden elsewhere.
    pub vouched_for: Groups,
    pub hidden: Groups,
}

/// Relations that share their reasons, in the order of those.
#[derive(Default)]
pub struct Groups(pub Vec<Group>);

/// Some relations, and all that there is to say of each of them.
pub struct Group {
    /// One reason on each line.
    pub reasons: String,
    /// In order.
    pub names: Vec<String>,
}

impl Report {
    /// `graph` holds the whole catalog.
    pub fn new(graph: &Graph) -> Self {
        let mut report = Self::default();
        for (node, closed) in graph.nodes.iter().zip(graph.judge()) {
            let name = flatten(&node.name.to_string());
            if let Some(Reason { line, text }) = closed {
                report.hidden.add(write_reason(line, &text), name);
                continue;
            }
            let limits = write_limits(graph, node);
            let groups = match write_vouches(graph, node) {
                vouches if !vouches.is_empty() => {
                    report.vouched_for.add(vouches + &limits, name);
                    continue;
                }
                _ if limits.is_empty() => &mut report.whole,
                _ => &mut report.partial,
            };
            groups.add(limits, name);
        }
        report
    }
}

impl Groups {
    pub fn count_names(&self) -> usize {
        self.0.iter().map(|group| group.names.len()).sum()
    }

    fn add(&mut self, reasons: String, name: String) {
        let at = self.0.partition_point(|group| group.reasons < reasons);
        if self.0.get(at).is_none_or(|group| group.reasons != reasons) {
            let names = Vec::new();
            self.0.insert(at, Group { reasons, names });
        }
        // A relation that was looked up under two spellings comes twice.
        let names = &mut self.0[at].names;
        if let Err(place) = names.binary_search(&name) {
            names.insert(place, name);
        }
    }
}

fn write_limits(graph: &Graph, node: &Node) -> String {
    let mut reasons = String::new();
    for (entry, restriction) in graph.rules.entries.iter().zip(&node.restrictions) {
        for (column, Reason { line, text }) in &restriction.hidden_columns {
            reasons += &write_reason(*line, &format!("without {column}: {text}"));
        }
        for filter in &restriction.filters {
            let text = format!("row_filters leaves only the rows where {filter}");
            reasons += &write_reason(entry.line, &text);
        }
    }
    reasons
}

fn write_vouches(graph: &Graph, node: &Node) -> String {
    let mut reasons = String::new();
    for (entry, restriction) in graph.rules.entries.iter().zip(&node.restrictions) {
        let vouches = restriction.vouches;
        for (holds, key, what) in [
            (vouches.everything, "allow_tables", "anything"),
            (vouches.columns, "hide_columns", "hidden columns"),
            (vouches.rows, "row_filters", "hidden rows"),
        ] {
            if holds && node.is_derived {
                let text = format!("{key} names it exactly, so it may read {what}");
                reasons += &write_reason(entry.line, &text);
            }
        }
    }
    reasons
}

fn write_reason(line: usize, text: &str) -> String {
    format!("line {line}: {}\n", flatten(text))
}
