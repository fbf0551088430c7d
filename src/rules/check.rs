//! Holds each pattern of the rules against the catalogs. One that fits nothing is most likely a typo.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Rules, to_name};
use crate::catalog::{FoldedName, Nearest, Reader, Selection};
use crate::config::AccessRule;
use crate::pattern::{self, Caseless, fold};
use crate::query::{Dialect, Language};
use crate::source::schema::{Depth, Name, Relation, Routine, Scan};

/// Each name of a catalog is compared with this many of the patterns that still fit nothing, to find the nearest.
const MOST_ADVISED: usize = 64;

/// What has been found so far for each pattern. It reads one source after another.
pub struct PatternCheck {
    uses: Vec<Use>,
    /// The entries that cover the source which is being read.
    rules: Rules,
    pub reads_routines: bool,
    /// The tables of that source that a row filter fits, each with the filter's entry.
    pub filtered: Vec<(Arc<AccessRule>, Name)>,
    /// Its partitions that a pattern fits without their parent.
    heirs: Vec<Name>,
    findings: Vec<Finding>,
}

/// Something that the owner should mend in one key of an entry.
pub struct Finding {
    pub entry: Arc<AccessRule>,
    pub key: &'static str,
    pub problem: String,
    /// Otherwise it is only a warning.
    pub is_failure: bool,
}

/// A key that holds patterns of names in a catalog.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    AllowTables,
    HideTables,
    HideColumns,
    RowFilters,
    AllowFunctions,
}

/// One pattern of one entry.
struct Use {
    entry: Arc<AccessRule>,
    key: Key,
    /// Of a table or a function.
    name: Caseless,
    column: Option<Caseless>,
    /// Whether the entry covers the source that is being read.
    is_active: bool,
    /// Whether it covers any source that was read.
    was_active: bool,
    is_name_found: bool,
    is_found: bool,
    /// On MySQL, the folded database of a pattern with `*`, while it may be one that a scan passes over.
    other_database: Option<String>,
    nearest: Nearest,
    /// The schemas of that source in which an exact name in `allow_tables` was found.
    schemas: Vec<String>,
}

impl PatternCheck {
    pub fn new(entries: &[Arc<AccessRule>]) -> Self {
        let mut uses = Vec::new();
        for entry in entries {
            let mut add = |key, name: &Caseless, column: Option<&Caseless>| {
                let is_anything = name.written == "*" && column.is_none() && key != Key::RowFilters;
                let is_explain = name.written.eq_ignore_ascii_case("explain");
                if !(is_anything || is_explain && key == Key::AllowFunctions) {
                    uses.push(Use::new(entry, key, name, column));
                }
            };
            for (key, patterns) in [
                (Key::AllowTables, &entry.allow_tables),
                (Key::HideTables, &entry.hide_tables),
                (Key::AllowFunctions, &entry.allow_functions),
            ] {
                for pattern in patterns {
                    add(key, pattern, None);
                }
            }
            for pattern in &entry.hide_columns {
                add(Key::HideColumns, &pattern.table, Some(&pattern.column));
            }
            for filter in &entry.row_filters {
                add(Key::RowFilters, &filter.table, None);
            }
        }
        Self {
            uses,
            rules: Rules::new(Vec::new(), Language::None),
            reads_routines: false,
            filtered: Vec::new(),
            heirs: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Turns to the tables of the source that these rules cover.
    pub fn start_source(&mut self, rules: Rules) {
        for it in &mut self.uses {
            it.is_active = (rules.entries.iter()).any(|entry| Arc::ptr_eq(entry, &it.entry));
            it.was_active |= it.is_active;
            it.schemas.clear();
            let written = &it.name.written;
            if it.is_active && rules.dialect() == Some(Dialect::MySql) && written.contains('*') {
                let database = written.split_once('.').map(|(database, _)| fold(database));
                // Nothing can be hidden in a database that no pattern opens, so such a name is a typo.
                let is_opened = |database: &String| {
                    let mut allowed = it.entry.allow_tables.iter();
                    allowed.any(|it| {
                        it.has_dot() && fold(&it.written).starts_with(&format!("{database}."))
                    })
                };
                it.other_database = database.filter(is_opened);
            }
        }
        self.rules = rules;
        self.reads_routines = false;
        self.heirs.clear();
    }

    /// The names to look up one by one, since a scan passes over partitions and the engine's own catalogs.
    pub fn take_unlisted(&mut self) -> Vec<Name> {
        let mut names = std::mem::take(&mut self.heirs);
        for it in self
            .uses
            .iter()
            .filter(|it| it.is_active && !it.is_name_found)
        {
            let written = &it.name.written;
            if it.key == Key::AllowFunctions || written.contains('*') {
                continue;
            }
            for spelling in [
                written.clone(),
                written.to_lowercase(),
                written.to_uppercase(),
            ] {
                let name = match spelling.split_once('.') {
                    Some((schema, name)) => to_name(Some(schema), name),
                    None => to_name(None, &spelling),
                };
                if names.last() != Some(&name) {
                    names.push(name);
                }
            }
        }
        names
    }

    pub fn lacks_a_function(&self) -> bool {
        let mut uses = self.uses.iter();
        uses.any(|it| it.is_active && it.key == Key::AllowFunctions && !it.is_found)
    }

    /// Call this once every source has been read.
    pub fn finish(mut self) -> Vec<Finding> {
        for it in self.uses.iter().filter(|it| it.was_active && !it.is_found) {
            let name = &it.name.written;
            let advice = it.nearest.advice("");
            let is_function = it.key == Key::AllowFunctions;
            // No catalog lists what is built in, and a typo here opens nothing.
            let may_be_built_in = is_function && advice.is_empty();
            let may_be_elsewhere = !is_function && it.other_database.is_some();
            let problem = match &it.column {
                _ if may_be_elsewhere => {
                    format!("{name} is not checked: it is not in the source's own database")
                }
                Some(column) if it.is_name_found => {
                    format!("no column fits {name}.{}. {advice}", column.written)
                }
                _ if may_be_built_in => {
                    format!(
                        "no function of the database fits {name}. Keep it only if it is built in"
                    )
                }
                _ if is_function => format!("no function of the database fits {name}. {advice}"),
                _ => format!("no table fits {name}. {advice}"),
            };
            self.findings
                .push(it.report(problem, !may_be_built_in && !may_be_elsewhere));
        }
        self.findings
    }
}

impl Reader for PatternCheck {
    fn selection(&self) -> Selection {
        if self.reads_routines {
            return Selection::Routines;
        }
        Selection::Relations(Scan {
            tables: true,
            views: true,
            only: None,
            depth: Depth::Keys,
            is_for_rules: true,
            is_for_write: false,
        })
    }

    fn read_relation(&mut self, relation: Relation) -> ControlFlow<()> {
        let own_name = &relation.name;
        let ties = &relation.ties;
        let names = [own_name]
            .into_iter()
            .chain(&ties.ancestors)
            .chain(&ties.heirs);
        let names: Vec<_> = names.map(|name| self.rules.fold(name)).collect();
        let schema = fold(own_name.schema.as_deref().unwrap_or_default());
        let mut advised = 0;
        for it in &mut self.uses {
            if !it.is_active || it.key == Key::AllowFunctions {
                continue;
            }
            it.other_database
                .take_if(|database| pattern::matches(database, &schema));
            advised += usize::from(!it.is_found);
            let wants_advice = !it.is_found && advised <= MOST_ADVISED;
            let Some(position) = names.iter().position(|name| name.fits(&it.name)) else {
                if wants_advice && !it.is_name_found {
                    it.nearest.offer(&own_name.name, || own_name.to_string());
                }
                continue;
            };
            it.note_table(&relation, wants_advice);
            let first_heir = 1 + ties.ancestors.len();
            if position >= first_heir {
                let heirs = ties.heirs.iter().zip(&names[first_heir..]);
                let fitting = heirs.filter(|(_, name)| name.fits(&it.name));
                self.heirs.extend(fitting.map(|(heir, _)| heir.clone()));
                continue;
            }
            let is_noted = |(entry, name): &(Arc<AccessRule>, Name)| {
                Arc::ptr_eq(entry, &it.entry) && name == own_name
            };
            if it.key == Key::RowFilters && !self.filtered.last().is_some_and(is_noted) {
                self.filtered.push((it.entry.clone(), own_name.clone()));
            }
            if position == 0 {
                self.findings.extend(it.note_schema(own_name));
            }
        }
        ControlFlow::Continue(())
    }

    fn read_routine(&mut self, routine: Routine, _may_run: bool) -> ControlFlow<()> {
        let name = FoldedName::new(&routine.name);
        for it in &mut self.uses {
            if it.is_active && it.key == Key::AllowFunctions && !it.is_found {
                it.is_found = name.fits(&it.name);
                it.nearest
                    .offer(&routine.name.name, || routine.name.to_string());
            }
        }
        ControlFlow::Continue(())
    }
}

impl Use {
    fn new(entry: &Arc<AccessRule>, key: Key, name: &Caseless, column: Option<&Caseless>) -> Self {
        Self {
            entry: entry.clone(),
            key,
            name: name.clone(),
            column: column.cloned(),
            is_active: false,
            was_active: false,
            is_name_found: false,
            is_found: false,
            other_database: None,
            nearest: Nearest::new(name.written.rsplit('.').next().unwrap_or_default()),
            schemas: Vec::new(),
        }
    }

    /// Takes a table that the pattern fits.
    fn note_table(&mut self, relation: &Relation, wants_advice: bool) {
        let is_first = !std::mem::replace(&mut self.is_name_found, true);
        let Some(pattern) = self.column.as_ref().filter(|_| !self.is_found) else {
            self.is_found = true;
            return;
        };
        if is_first {
            self.nearest = Nearest::new(&pattern.written);
        }
        for column in &relation.columns {
            self.is_found |= pattern.matches(&fold(&column.name));
            if wants_advice {
                let spell = || format!("{}.{}", relation.name, column.name);
                self.nearest.offer(&column.name, spell);
            }
        }
    }

    /// Warns, once for each source, of an exact name that opens tables in several schemas.
    fn note_schema(&mut self, table: &Name) -> Option<Finding> {
        let name = &self.name.written;
        let schema = table.schema.as_ref()?;
        if self.key != Key::AllowTables || name.contains('*') || self.schemas.contains(schema) {
            return None;
        }
        self.schemas.push(schema.clone());
        let [first, second] = &self.schemas[..] else {
            return None;
        };
        let problem = format!(
            "{name} allows a table in more than one schema, such as {first} and {second}. Put the schema before it"
        );
        Some(self.report(problem, false))
    }

    fn report(&self, problem: String, is_failure: bool) -> Finding {
        Finding {
            entry: self.entry.clone(),
            key: match self.key {
                Key::AllowTables => "allow_tables",
                Key::HideTables => "hide_tables",
                Key::HideColumns => "hide_columns",
                Key::RowFilters => "row_filters",
                Key::AllowFunctions => "allow_functions",
            },
            problem,
            is_failure,
        }
    }
}
