//! Judges the table that a write changes under access rules.

use std::rc::Rc;
use std::sync::Arc;

use super::access::Access;
use crate::catalog::cut_name;
use crate::error::{Error, Result};
use crate::query::{Dialect, References};
use crate::rules::{Graph, Rules, VisibleTable};
use crate::source::schema::{Depth, ForeignKey, Name};

/// The most tables that a write is followed to through foreign keys.
const MOST_TIED_TABLES: usize = 64;

impl Access<'_> {
    /// Refuses a write whose count or failure could depend on something hidden, that could change something hidden,
    /// or that could change what a row filter lets through.
    pub(super) async fn check_target(
        &self,
        rules: &Rules,
        dialect: Dialect,
        target: &Rc<VisibleTable>,
        found: &References<'_>,
    ) -> Result<()> {
        let refuse = |problem: &str| {
            let name = cut_name(&target.name.name);
            Error::refused(format!("this write cannot change {name}: {problem}"))
        };
        let tied = || refuse("a foreign key ties it to something that the access rules restrict");
        if let Some(problem) = target.write_problem {
            return Err(refuse(problem));
        }
        // A computed column may change with any other.
        let is_computed = |name: &str| {
            target
                .columns
                .iter()
                .any(|it| it.is_computed && it.name == name)
        };
        let is_set = |key: &&ForeignKey| {
            key.columns
                .iter()
                .any(|it| found.may_set(it) || is_computed(it))
        };
        let checked = target
            .foreign_keys
            .iter()
            .filter(|it| found.inserts || is_set(it));
        let mut checked: Vec<ForeignKey> = checked.cloned().collect();
        let touched = target
            .referrers
            .iter()
            .filter(|it| found.deletes || is_set(it));
        let mut changed: Vec<Name> = touched.map(|key| key.target.clone()).collect();
        let only_deletes = found.deletes && !found.inserts;
        let mut next = 0;
        while let Some(name) = changed.get(next) {
            let child = self.learn_table(rules, dialect, name).await?;
            let child = child.filter(|it| it.write_problem.is_none() && next < MOST_TIED_TABLES);
            let child = child.ok_or_else(tied)?;
            for key in &child.referrers {
                if !changed.contains(&key.target) {
                    changed.push(key.target.clone());
                }
            }
            // A new key that cascades is held against the child's other parents too.
            if !only_deletes {
                checked.extend_from_slice(&child.foreign_keys);
            }
            next += 1;
        }
        for key in &checked {
            let parent = self.learn_table(rules, dialect, &key.target).await?;
            let parent = parent.filter(|it| it.filter.is_none()).ok_or_else(tied)?;
            let is_visible = |name: &String| parent.columns.iter().any(|it| it.name == *name);
            if !key.target_columns.iter().all(is_visible) {
                return Err(tied());
            }
        }
        changed.push(target.name.clone());
        let deciding = self.read_filter_tables(rules).await?;
        if changed.iter().any(|name| deciding.has_rows_of(name)) {
            return Err(refuse("the access rules depend on its rows"));
        }
        Ok(())
    }

    /// All that the row filters read, through views too.
    async fn read_filter_tables(&self, rules: &Rules) -> Result<Graph> {
        // An entry that vouches for no view has each one followed.
        let mut graph = Graph::new(Rules::new(vec![Arc::default()], rules.language));
        for name in rules.list_filter_tables() {
            if !graph.has_asked(&name) {
                let found = self.look_up_relation(&name, Depth::Full).await?;
                graph.answer(&name, found.as_ref());
            }
        }
        self.complete_graph(&mut graph).await?;
        Ok(graph)
    }
}
