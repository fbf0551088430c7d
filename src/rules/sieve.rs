//! A catalog as one caller sees it: which relations are listed, and what is said of each.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;

use super::Rules;
use super::graph::{Graph, Node};
use crate::catalog::{Reader, Selection};
use crate::query::{Dialect, Lexer, to_key};
use crate::source::schema::{Depth, ForeignKey, Index, Name, Relation, Scan, Ties};

/// Finds the visible relations of a whole catalog. It reads the views first, and then keeps only the tables that
/// they read.
pub struct Listing {
    pub graph: Graph,
    /// The keys of what the views read, once they have all been seen.
    wanted: Option<HashSet<String>>,
    shown: Shown,
    /// Whether the graph gets every table, read by a view or not.
    keeps_all: bool,
}

/// The names of the visible relations, as hashes.
#[derive(Default)]
pub struct Shown(HashSet<u64>);

impl Listing {
    pub fn new(rules: Rules) -> Self {
        let mut graph = Graph::new(rules);
        graph.is_whole = true;
        Self {
            graph,
            wanted: None,
            shown: Shown::default(),
            keeps_all: false,
        }
    }

    pub fn keeping_all(rules: Rules) -> Self {
        Self {
            keeps_all: true,
            ..Self::new(rules)
        }
    }

    /// Ends the scan of the views. That of the tables comes next.
    pub fn turn_to_tables(&mut self) {
        self.wanted = Some(self.graph.list_read_keys().collect());
    }

    /// Call this once the graph has all that it asked for.
    pub fn finish(mut self) -> Shown {
        for (node, reason) in self.graph.nodes.iter().zip(self.graph.judge()) {
            if reason.is_none() {
                self.shown.0.insert(hash_name(&node.name));
            }
        }
        self.shown
    }
}

impl Reader for Listing {
    fn selection(&self) -> Selection {
        let tables = self.wanted.is_some();
        let depth = if tables { Depth::Keys } else { Depth::Full };
        Selection::Relations(Scan {
            tables,
            views: !tables,
            only: None,
            depth: self.graph.rules.limit_depth(depth),
            is_for_rules: true,
            is_for_write: false,
        })
    }

    fn read_relation(&mut self, relation: Relation) -> ControlFlow<()> {
        let keys = self.graph.list_index_keys(&relation.name);
        let is_wanted = |wanted: &HashSet<String>| keys.iter().any(|key| wanted.contains(key));
        if self.wanted.as_ref().is_none_or(is_wanted) || relation.is_foreign || self.keeps_all {
            self.graph.add(&relation);
        } else {
            let node = Node::new(&self.graph.rules, &relation);
            if node.restrictions.iter().all(|it| it.closed.is_none()) {
                self.shown.0.insert(hash_name(&node.name));
            }
        }
        ControlFlow::Continue(())
    }
}

impl Shown {
    pub fn has(&self, name: &Name) -> bool {
        self.0.contains(&hash_name(name))
    }
}

impl Rules {
    /// Takes out of a visible relation all that tells of something hidden.
    pub fn sieve(&self, mut relation: Relation) -> Relation {
        if relation.columns.is_empty() && self.dialect().is_some() {
            // Nothing but its name was asked for, and nothing more can be judged.
            return Relation {
                name: relation.name,
                kind: relation.kind,
                ..Relation::default()
            };
        }
        let restrictions = self.restrict(&relation);
        let is_hidden = |column: &String| restrictions.iter().any(|it| it.hides(column));
        let hidden = restrictions.iter().flat_map(|it| &it.hidden_columns);
        let hidden_keys: Vec<_> = hidden.map(|(name, _)| to_key(name)).collect();

        relation.columns.retain(|column| !is_hidden(&column.name));
        for column in &mut relation.columns {
            column.formula = None;
            column
                .default
                .take_if(|text| mentions_any(self.dialect(), text, &hidden_keys));
        }
        if relation.primary_key.iter().any(is_hidden) {
            relation.primary_key.clear();
        }
        let is_shown = |key: &ForeignKey| {
            let mut targets = key.target_columns.iter();
            !key.columns.iter().any(is_hidden)
                && !self.hides_table(&key.target)
                && !targets.any(|column| self.hides_column(&key.target, column))
        };
        relation.foreign_keys.retain(is_shown);
        relation
            .indexes
            .retain(|index| !has_any(self.dialect(), index, &hidden_keys));
        if restrictions.iter().any(|it| !it.filters.is_empty()) {
            relation.row_estimate = None;
            relation.rough_rows = None;
        }
        // The definition of any other view names nothing that is hidden.
        let is_vouched_for = restrictions.iter().any(|it| it.vouches.any());
        if is_vouched_for || !hidden_keys.is_empty() {
            relation.definition = None;
        }
        relation.has_hidden_columns |= restrictions.iter().any(|it| it.vouches.columns);
        relation.ties = Ties::default();
        relation
    }
}

/// Whether an index has one of these columns, by itself or in an expression.
pub(super) fn has_any(dialect: Option<Dialect>, index: &Index, keys: &[String]) -> bool {
    let is_or_uses = |it: &String| keys.contains(&to_key(it)) || mentions_any(dialect, it, keys);
    index.columns.iter().any(is_or_uses)
}

fn mentions_any(dialect: Option<Dialect>, sql: &str, keys: &[String]) -> bool {
    let Some(dialect) = dialect.filter(|_| !keys.is_empty()) else {
        return false;
    };
    let quotes = ['"', '`', '[', ']'];
    Lexer::new(dialect, sql).any(|token| keys.contains(&to_key(token.text.trim_matches(quotes))))
}

fn hash_name(name: &Name) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&name.schema, &name.name).hash(&mut hasher);
    hasher.finish()
}
