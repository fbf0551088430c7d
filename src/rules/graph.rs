//! Relations with all that they read, which is what it takes to judge a view.
//!
//! A view is visible only if each entry finds that it reaches nothing which that entry hides. Whatever is unknown
//! counts as hidden.

use std::collections::HashMap;

use super::restriction::{Reason, Restriction, allows_function, find_closed_call};
use super::sieve::has_any;
use super::{Rules, to_name};
use crate::query::{Dialect, References, to_key};
use crate::source::schema::{MAX_DEFINITION_BYTES, Name, Relation, RelationKind};

const DEEPEST: usize = 32;
/// These stand for a column without naming it.
const IMPLICIT_COLUMNS: &str = "ROWID OID _ROWID_ _ROWID IDENTITYCOL ROWGUIDCOL IDENTITY ROWGUID";

/// The relations that have been looked up so far.
pub struct Graph {
    pub rules: Rules,
    pub(super) nodes: Vec<Node>,
    /// What each name was found to stand for: a position in `nodes`, or nothing.
    index: HashMap<String, Option<usize>>,
    /// Whether the nodes came from a scan of the whole catalog.
    pub(super) is_whole: bool,
}

/// One relation, without the details that judging does not need.
pub(super) struct Node {
    pub name: Name,
    pub version: Option<u64>,
    /// One for each entry of the rules.
    pub restrictions: Vec<Restriction>,
    /// Whether it gives the rows of something else.
    pub is_derived: bool,
    /// Whether an index could put its rows in the order of a hidden column.
    pub has_hidden_order: bool,
    pub reads: Vec<Read>,
    /// Its ancestors and heirs.
    relatives: Vec<Name>,
    database: Option<String>,
}

/// One table in a view's definition.
pub(super) struct Read {
    /// What its name may stand for, in the order in which the engine tries them.
    candidates: Vec<Name>,
    database: Option<String>,
    /// The keys of the columns that the view may read, each between two line breaks. `None` stands for all.
    columns: Option<String>,
}

/// What a table in a view's definition stands for.
enum Target<'a> {
    Node(usize),
    Unasked(&'a Name),
    Nothing,
}

/// Remembers the verdicts of one entry, so that each view is judged once.
struct Judge<'a> {
    graph: &'a Graph,
    entry: usize,
    verdicts: Vec<Option<Option<Reason>>>,
}

impl Graph {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            nodes: Vec::new(),
            index: HashMap::new(),
            is_whole: false,
        }
    }

    /// Takes the answer to a look-up by name, and gives the relation's position.
    pub fn answer(&mut self, asked: &Name, found: Option<&Relation>) -> Option<usize> {
        let node = found.map(|relation| self.add(relation));
        self.index.insert(self.to_index_key(asked), node);
        node
    }

    /// The names that views read and that have yet to be looked up. Their answers may bring more.
    pub fn list_unasked(&self) -> Vec<Name> {
        let mut names = Vec::new();
        for read in self.nodes.iter().flat_map(|node| &node.reads) {
            if let Target::Unasked(name) = self.resolve(read) {
                names.push(name.clone());
            }
        }
        names
    }

    pub fn has_asked(&self, name: &Name) -> bool {
        self.index.contains_key(&self.to_index_key(name))
    }

    /// Whether a relation here is this table, or shares rows with it.
    pub fn has_rows_of(&self, table: &Name) -> bool {
        let mut names = self
            .nodes
            .iter()
            .flat_map(|node| node.relatives.iter().chain([&node.name]));
        names.any(|name| name.name == table.name && name.schema == table.schema)
    }

    /// Says for each node why it is hidden, if it is.
    pub fn judge(&self) -> Vec<Option<Reason>> {
        let mut reasons = vec![None; self.nodes.len()];
        for entry in 0..self.rules.entries.len() {
            let mut judge = Judge {
                graph: self,
                entry,
                verdicts: vec![None; self.nodes.len()],
            };
            for (node, reason) in reasons.iter_mut().enumerate() {
                if reason.is_none() {
                    *reason = judge.judge(node, 0);
                }
            }
        }
        reasons
    }

    pub(super) fn add(&mut self, relation: &Relation) -> usize {
        let node = Node::new(&self.rules, relation);
        let position = self.nodes.len();
        self.nodes.push(node);
        for key in self.list_index_keys(&relation.name) {
            self.index.insert(key, Some(position));
        }
        position
    }

    /// The node that a view's table stands for, if it is known.
    pub(super) fn find_target(&self, read: &Read) -> Option<usize> {
        match self.resolve(read) {
            Target::Node(node) => Some(node),
            Target::Unasked(_) | Target::Nothing => None,
        }
    }

    /// The keys of all that the views so far may read.
    pub(super) fn list_read_keys(&self) -> impl Iterator<Item = String> {
        let reads = self.nodes.iter().flat_map(|node| &node.reads);
        let names = reads.flat_map(|read| &read.candidates);
        names.map(|name| self.to_index_key(name))
    }

    /// The keys under which a relation of the catalog is found.
    pub(super) fn list_index_keys(&self, name: &Name) -> Vec<String> {
        let mut keys = vec![self.to_index_key(name)];
        if name.visible {
            keys.push(self.to_index_key(&to_name(None, &name.name)));
        }
        keys
    }

    /// Only a list of the whole catalog guesses how the engine compares names. Otherwise the engine is asked.
    fn to_index_key(&self, name: &Name) -> String {
        let key = format!("{}\0{}", name.schema.as_deref().unwrap_or(""), name.name);
        match self.rules.dialect() {
            Some(Dialect::Sqlite | Dialect::TSql) if self.is_whole => key.to_ascii_lowercase(),
            _ => key,
        }
    }

    fn resolve<'a>(&self, read: &'a Read) -> Target<'a> {
        let mut target = Target::Nothing;
        for name in &read.candidates {
            match self.index.get(&self.to_index_key(name)) {
                Some(&Some(node)) => return Target::Node(node),
                None if !self.is_whole => return Target::Unasked(name),
                None if matches!(target, Target::Nothing) => target = Target::Unasked(name),
                _ => {}
            }
        }
        target
    }
}

impl Node {
    pub fn new(rules: &Rules, relation: &Relation) -> Self {
        let mut node = Self {
            name: relation.name.clone(),
            version: relation.ties.version,
            restrictions: rules.restrict(relation),
            is_derived: relation.kind != RelationKind::Table || relation.is_foreign,
            has_hidden_order: false,
            reads: Vec::new(),
            relatives: [&relation.ties.ancestors[..], &relation.ties.heirs].concat(),
            database: relation.ties.database.clone(),
        };
        let mut restrictions = node.restrictions.iter();
        if node.is_derived && !restrictions.all(|it| it.vouches.everything) {
            node.read_definition(rules, relation);
        }
        let is_hidden = |column: &str| node.restrictions.iter().any(|it| it.hides(column));
        let hidden = node.restrictions.iter().flat_map(|it| &it.hidden_columns);
        let hidden_keys: Vec<_> = hidden.map(|(name, _)| to_key(name)).collect();
        let mut indexes = relation.indexes.iter();
        node.has_hidden_order = relation.primary_key.iter().any(|it| is_hidden(it))
            || indexes.any(|index| has_any(rules.dialect(), index, &hidden_keys));
        let may_hide = node.restrictions.iter().any(|it| it.may_hide_columns);
        if may_hide && relation.columns.iter().all(|it| is_hidden(&it.name)) {
            let reason = Reason::new(&rules.entries[0], "none of its columns is visible");
            node.restrictions[0].closed.get_or_insert(reason);
        }
        node
    }

    /// Finds what a view reads, and closes it for each entry that cannot tell or that shuts out a call of it.
    fn read_definition(&mut self, rules: &Rules, relation: &Relation) {
        // A definition is cut between letters, so one that is nearly at the limit may have been.
        let is_whole = |text: &&str| text.len() + 4 <= MAX_DEFINITION_BYTES;
        let definition = relation.definition.as_deref().filter(is_whole);
        #[cfg(feature = "mongodb")]
        if rules.language == crate::query::Language::Mongo
            && let Some(Ok(names)) = definition.map(super::mongo::list_collections)
        {
            let to_read = |name| Read {
                candidates: vec![name],
                database: None,
                columns: None,
            };
            self.reads = names.into_iter().map(to_read).collect();
            return;
        }
        let found = rules.dialect().zip(definition);
        let found = found.and_then(|(dialect, sql)| References::find_in_view(dialect, sql).ok());
        for (entry, restriction) in rules.entries.iter().zip(&mut self.restrictions) {
            let mut calls = relation.ties.calls.iter();
            let text = match &found {
                _ if restriction.vouches.everything => continue,
                None => "what it reads cannot be told".into(),
                Some(found) => {
                    let unseen = calls.find(|it| !allows_function(entry, it)).cloned();
                    match unseen.or_else(|| find_closed_call(entry, found)) {
                        Some(function) => format!("it calls {function}"),
                        None => continue,
                    }
                }
            };
            restriction.closed.get_or_insert(Reason::new(entry, text));
        }
        if let Some(found) = found {
            self.reads = Read::list(&found, relation.name.schema.as_deref());
        }
    }
}

impl Read {
    fn list(found: &References<'_>, own_schema: Option<&str>) -> Vec<Self> {
        let fallback_schema = match found.tokens.dialect {
            Dialect::TSql => Some("dbo"),
            Dialect::Oracle => Some("PUBLIC"),
            _ => None,
        };
        let mut reads = Vec::new();
        for table in found.catalog_tables() {
            let schemas = match (table.path.qualifier(), fallback_schema) {
                (None, Some(fallback)) => vec![own_schema, Some(fallback)],
                (schema, _) => vec![schema],
            };
            let is_implicit = |key: &str| IMPLICIT_COLUMNS.split(' ').any(|it| it == key);
            let keys = found.find_columns(table);
            let keys = keys.filter(|keys| !keys.iter().any(|key| is_implicit(key)));
            let name = table.path.last();
            reads.push(Self {
                candidates: schemas.into_iter().map(|it| to_name(it, name)).collect(),
                database: table.path.database(),
                columns: keys.map(|keys| keys.iter().flat_map(|key| ["\n", key, "\n"]).collect()),
            });
        }
        reads
    }

    fn may_use(&self, column: &str) -> bool {
        let keys = self.columns.as_ref();
        keys.is_none_or(|keys| keys.contains(&format!("\n{}\n", to_key(column))))
    }
}

impl Judge<'_> {
    fn judge(&mut self, position: usize, depth: usize) -> Option<Reason> {
        if let Some(verdict) = &self.verdicts[position] {
            return verdict.clone();
        }
        let graph = self.graph;
        let entry = &graph.rules.entries[self.entry];
        let node = &graph.nodes[position];
        let own = &node.restrictions[self.entry];
        // Whatever comes back to a view that is still being judged finds it hidden.
        let too_deep = Some(Reason::new(entry, "its views are nested too deeply"));
        if depth > DEEPEST {
            return too_deep;
        }
        self.verdicts[position] = Some(too_deep);
        let mut verdict = own.closed.clone();
        for read in node.reads.iter().filter(|_| !own.vouches.everything) {
            if verdict.is_none() {
                let text = self.judge_read(read, own, depth);
                verdict = text.map(|text| Reason::new(entry, text));
            }
        }
        self.verdicts[position] = Some(verdict.clone());
        verdict
    }

    /// Says what hidden thing a view reaches through one of its tables, if any.
    fn judge_read(&mut self, read: &Read, view: &Restriction, depth: usize) -> Option<String> {
        let graph = self.graph;
        let is_here = |&at: &usize| {
            let database = graph.nodes[at].database.as_deref();
            is_same_database(read.database.as_deref(), database)
        };
        let Some(position) = graph.find_target(read).filter(is_here) else {
            let name = &read.candidates[0];
            return Some(format!("it reads {name}, which is not in this database"));
        };
        let Node {
            name, restrictions, ..
        } = &graph.nodes[position];
        let table = &restrictions[self.entry];
        if self.judge(position, depth + 1).is_some() {
            return Some(format!("it reads {name}, which is hidden"));
        }
        // A rule for the view itself opens it only if it hides the same, so that one more rule never shows more.
        let is_repeated = |filter: &String| {
            view.vouches.rows && view.filters.iter().any(|it| is_same_text(it, filter))
        };
        if !table.filters.iter().all(is_repeated) {
            return Some(format!("it reads {name}, which has a row filter"));
        }
        let mut hidden = table.hidden_columns.iter();
        let is_repeated = |column: &str| {
            view.vouches.columns
                && view
                    .hidden_columns
                    .iter()
                    .any(|(it, _)| is_same_text(it, column))
        };
        let (column, _) =
            hidden.find(|(column, _)| read.may_use(column) && !is_repeated(column))?;
        Some(format!("it reads {name}.{column}, which is hidden"))
    }
}

fn is_same_text(one: &str, other: &str) -> bool {
    let squeeze = |text: &str| to_key(text).replace(char::is_whitespace, "");
    squeeze(one) == squeeze(other)
}

/// Whether the database in a table's name, if it has one, is the one that the table was found in.
pub(super) fn is_same_database(written: Option<&str>, found: Option<&str>) -> bool {
    written.is_none_or(|written| found.is_some_and(|found| found.eq_ignore_ascii_case(written)))
}
