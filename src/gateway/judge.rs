//! Reads from the catalog what the access rules need, to judge one relation or all of them.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use super::access::Access;
use super::read::Read;
use crate::catalog::{Reader, Selection, cut_name};
use crate::error::{Error, Kind, Result};
use crate::query::{Dialect, Language, Params, Statement};
use crate::rows::Layout;
use crate::rules::{Graph, Listing, Rules, Shown, VisibleTable};
use crate::source::schema::{Depth, Name, Relation, Scan};

/// The most relations that are looked up one by one for a view, or for a list. A view that needs more is hidden.
const MOST_LOOK_UPS: usize = 256;

/// A visible relation, with all that the catalog has of it.
pub(super) struct Judged {
    pub relation: Relation,
    graph: Graph,
    position: usize,
}

/// Takes the one relation that a name stands for, before any rule is applied.
struct LookUp {
    name: Name,
    depth: Depth,
    is_for_write: bool,
    found: Option<Relation>,
}

impl Access<'_> {
    /// Gives `None` alike for a relation that is hidden and for one that does not exist.
    pub(super) async fn judge(
        &self,
        rules: &Rules,
        name: &Name,
        depth: Depth,
    ) -> Result<Option<Judged>> {
        let mut graph = Graph::new(rules.clone());
        let first_depth = rules.limit_depth(depth);
        let relation = self.look_up_relation(name, first_depth).await?;
        let position = graph.answer(name, relation.as_ref());
        self.complete_graph(&mut graph).await?;
        let position = position.filter(|&at| graph.judge()[at].is_none());
        let relation = match position {
            Some(_) if first_depth < depth => self.look_up_relation(name, depth).await?,
            _ => relation,
        };
        let visible = relation.zip(position);
        Ok(visible.map(|(relation, position)| Judged {
            relation,
            graph,
            position,
        }))
    }

    /// Judges a table afresh for a statement, and remembers the verdict.
    pub(super) async fn learn_table(
        &self,
        rules: &Rules,
        dialect: Dialect,
        name: &Name,
    ) -> Result<Option<Rc<VisibleTable>>> {
        let memory = &self.call.caller().gateway().process.rules;
        let sight = self.policy.sight();
        let earlier = memory.get_table(sight, name);
        memory.put_table(sight, name, None);
        let Some(judged) = self.judge(rules, name, Depth::Full).await? else {
            return Ok(None);
        };
        let mut table = judged.into_table(dialect);
        let broken = Error::refused(format!(
            "the access rules for {} do not work. Ask the operator to run `rowgate check`",
            cut_name(&name.name)
        ));
        let Some(filter_tables) = table.admit_filter(dialect) else {
            return Err(broken);
        };
        for name in filter_tables {
            let found = self.look_up_relation(&name, Depth::Names).await?;
            table.add_filter_table(found.map_or(name, |it| it.name));
        }
        if !earlier.is_some_and(|earlier| table.has_same_shape(&earlier)) {
            match self.try_filter(&table, dialect).await {
                // The engine's words would quote the filter.
                Err(error) if is_about_statement(&error) => return Err(broken),
                outcome => outcome?,
            }
        }
        let table = Rc::new(table);
        memory.put_table(sight, name, Some(table.clone()));
        Ok(Some(table))
    }

    /// Fails with the engine's own words if a table's row filter does not work.
    pub(super) async fn try_filter(&self, table: &VisibleTable, dialect: Dialect) -> Result<()> {
        let Some(sql) = table.write_filter_trial() else {
            return Ok(());
        };
        let statement = Statement::read(dialect, &sql, &Params::default())?;
        let sink = self.policy.build_sink(&self.limits, None, Layout::Arrays);
        self.run(Read { statement, sink }).await.map(drop)
    }

    /// The relations that the caller sees: from memory while the server's stamp holds, or else from two scans.
    pub(super) async fn list_shown(&self, rules: &Rules) -> Result<Arc<Shown>> {
        let memory = &self.call.caller().gateway().process.rules;
        // MongoDB's stamp does not show that a view has come to read another collection.
        let edition = match rules.language {
            Language::Mongo => None,
            _ => self.find_edition(&self.take_survey().await?),
        };
        if let Some(shown) = edition.and_then(|edition| memory.get_listing(edition)) {
            return Ok(shown);
        }
        let shown = Arc::new(
            self.read_listing(Listing::new(rules.clone()))
                .await?
                .finish(),
        );
        if let Some(edition) = edition {
            memory.put_listing(edition, shown.clone());
        }
        Ok(shown)
    }

    pub(super) async fn read_listing(&self, listing: Listing) -> Result<Listing> {
        let mut listing = self.scan_without_rules(listing).await?;
        listing.turn_to_tables();
        let mut listing = self.scan_without_rules(listing).await?;
        self.complete_graph(&mut listing.graph).await?;
        Ok(listing)
    }

    pub(super) async fn look_up_relation(
        &self,
        name: &Name,
        depth: Depth,
    ) -> Result<Option<Relation>> {
        let look_up = LookUp {
            name: name.clone(),
            depth,
            is_for_write: self.is_writing,
            found: None,
        };
        Ok(self.scan_without_rules(look_up).await?.found)
    }

    /// Looks up what the graph's views read, and then what those read.
    pub(super) async fn complete_graph(&self, graph: &mut Graph) -> Result<()> {
        let mut unasked = Vec::new();
        let mut look_ups = 0;
        while look_ups < MOST_LOOK_UPS {
            if unasked.is_empty() {
                unasked = graph.list_unasked();
            }
            let Some(name) = unasked.pop() else {
                break;
            };
            if !graph.has_asked(&name) {
                let depth = graph.rules.limit_depth(Depth::Full);
                let found = self.look_up_relation(&name, depth).await?;
                graph.answer(&name, found.as_ref());
                look_ups += 1;
            }
        }
        Ok(())
    }
}

impl Judged {
    pub fn into_table(self, dialect: Dialect) -> VisibleTable {
        VisibleTable::new(&self.graph, self.position, self.relation, dialect)
    }
}

impl Reader for LookUp {
    fn selection(&self) -> Selection {
        Selection::Relations(Scan {
            tables: true,
            views: true,
            only: Some(self.name.clone()),
            depth: self.depth,
            is_for_rules: true,
            is_for_write: self.is_for_write,
        })
    }

    fn read_relation(&mut self, relation: Relation) -> ControlFlow<()> {
        self.found.get_or_insert(relation);
        ControlFlow::Continue(())
    }
}

pub(super) fn is_about_statement(error: &Error) -> bool {
    matches!(error.kind, Kind::Engine | Kind::Invalid | Kind::Refused) && !error.is_lock_wait
}
