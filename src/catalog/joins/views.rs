//! Links that the definitions of views show. Whoever wrote a view knew how its tables join.

use std::ops::ControlFlow;
use std::time::Instant;

use super::keys::find_key;
use crate::catalog::map::{Link, MappedTable, Reason, SchemaMap};
use crate::catalog::stream::{Reader, Selection};
use crate::query::{Dialect, Mentions};
use crate::source::schema::{Depth, Name, Relation, Scan};

/// The definitions that are kept until the map is there to look their names up in.
const MOST_BYTES: usize = 512 << 10;
const MOST_LINKS: usize = 10_000;

/// Collects the definitions of views, until it has enough or its time is up.
pub struct ViewReader {
    dialect: Dialect,
    stop_at: Instant,
    views: Vec<(Name, String)>,
    bytes: usize,
}

impl ViewReader {
    pub fn new(dialect: Dialect, stop_at: Instant) -> Self {
        Self {
            dialect,
            stop_at,
            views: Vec::new(),
            bytes: 0,
        }
    }

    pub(super) fn finish(self, map: &SchemaMap) -> Vec<Link> {
        let mut links = Vec::new();
        for (name, definition) in &self.views {
            if let Some(view) = map.find(name.schema.as_deref(), &name.name)
                && links.len() < MOST_LINKS
            {
                let mentions = Mentions::find(self.dialect, definition);
                links.extend(find_links(map, view, &mentions));
            }
        }
        links
    }
}

impl Reader for ViewReader {
    fn selection(&self) -> Selection {
        Selection::Relations(Scan {
            is_for_rules: false,
            is_for_write: false,
            tables: false,
            views: true,
            only: None,
            depth: Depth::Full,
        })
    }

    fn read_relation(&mut self, view: Relation) -> ControlFlow<()> {
        if let Some(definition) = view.definition {
            self.bytes += definition.len() + size_of::<(Name, String)>();
            self.views.push((view.name, definition));
        }
        if self.bytes > MOST_BYTES || Instant::now() >= self.stop_at {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }
}

fn find_links(map: &SchemaMap, view: MappedTable<'_>, mentions: &Mentions) -> Vec<Link> {
    let tables = mentions.tables.iter();
    let tables: Vec<_> = tables
        .map(|it| map.find(it.schema.as_deref().or(Some(view.schema())), &it.name))
        .collect();
    let locate = |column: usize| {
        let column = &mentions.columns[column];
        mentions.tables_of(column).into_iter().find_map(|mention| {
            let table = tables[mention]?;
            Some((mention, table, table.find_column(&column.name)?))
        })
    };
    // The equalities between the same two mentions make one join.
    let mut joins: Vec<([usize; 2], Link)> = Vec::new();
    for &(left, right) in &mentions.equalities {
        let (Some(mut one), Some(mut other)) = (locate(left), locate(right)) else {
            continue;
        };
        if one.0 > other.0 {
            (one, other) = (other, one);
        }
        let sides = [one.0, other.0];
        match joins.iter_mut().find(|(earlier, _)| *earlier == sides) {
            Some((_, join)) => join.pairs.push((one.2, other.2)),
            None if one.0 == other.0 => {}
            None => joins.push((
                sides,
                Link {
                    table: one.1.position,
                    target: other.1.position,
                    pairs: vec![(one.2, other.2)],
                    strength: 1.0,
                    reason: Reason::JoinedIn(view.position as u32),
                },
            )),
        }
    }
    let mut links = Vec::new();
    for (_, join) in joins {
        let is_key = |table: usize, column: fn(&(usize, usize)) -> usize| {
            let key = find_key(map.table(table));
            key.is_some_and(|key| join.pairs.iter().any(|pair| column(pair) == key.column))
        };
        // A link leads to the side that has its key in the join. If that does not tell, it leads both ways.
        let leads_on = is_key(join.target, |pair| pair.1);
        let leads_back = is_key(join.table, |pair| pair.0);
        if leads_back || !leads_on {
            links.push(Link {
                table: join.target,
                target: join.table,
                pairs: join.pairs.iter().map(|pair| (pair.1, pair.0)).collect(),
                ..join
            });
        }
        if leads_on || !leads_back {
            links.push(join);
        }
    }
    links.extend(tables.into_iter().flatten().map(|table| Link {
        table: view.position,
        target: table.position,
        pairs: Vec::new(),
        strength: 1.0,
        reason: Reason::Reads,
    }));
    links
}
