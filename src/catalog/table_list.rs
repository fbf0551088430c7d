//! The lists of tables and of views.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;

use super::map::{MappedTable, SchemaMap, order_by};
use super::overview::{Family, Order};
use super::page::Page;
use super::search::{Matcher, Search};
use super::stream::{Reader, Selection};
use super::style::{NOTE_BYTES, Style, relation_kind};
use crate::config::notes::Example;
use crate::json;
use crate::pattern::fold;
use crate::source::schema::{Column, Depth, Relation, RelationKind, Scan, Survey};

/// The entries on a page of a search, and on the first page of a large schema, unless the caller says otherwise.
const SEARCH_PAGE: usize = 10;
const FIRST_PAGE: usize = 40;
const MATCHES_SHOWN: usize = 8;
const VIEW_COLUMNS_SHOWN: usize = 40;
const EXAMPLES_SHOWN: usize = 2;
/// A column or an example matches if it has at least this much of one term.
const LEAST_MATCH: f32 = 0.3;
const NO_MATCH: &str = "No name, comment or note is like these words. Call without search to see the fullest \
    tables, or use find_value for a text that the data may hold.";

/// What a caller asks of a list.
pub struct ListRequest {
    pub of_views: bool,
    pub search: Arc<Search>,
    pub offset: usize,
    pub limit: Option<usize>,
    pub warnings: Vec<String>,
}

/// One page of a list. As a [`Reader`] it goes on with the tables that did not fit in the map.
pub struct TableList {
    page: Page<Head>,
    map: Arc<SchemaMap>,
    style: Style,
    of_views: bool,
    /// How many entries the map does not have.
    unmapped: usize,
    is_search: bool,
}

/// What stands before the list. All but the warnings is on the first page only.
#[derive(Default, Serialize)]
struct Head {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<Server>,
    #[serde(skip_serializing_if = "Option::is_none")]
    about: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    examples: Vec<Example>,
    #[serde(skip_serializing_if = "json::is_default")]
    empty_tables: usize,
}

/// What a model needs to know of the server to write a query.
#[derive(Serialize)]
pub struct Server {
    version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    now: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    explain: Option<String>,
}

/// An item of `tables` or `views`.
#[derive(Default, Serialize)]
struct Entry {
    name: String,
    /// Given for a view among tables.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    column_count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    primary_key: Vec<String>,
    #[serde(skip_serializing_if = "json::is_default")]
    foreign_key_count: usize,
    #[serde(skip_serializing_if = "json::is_default")]
    partitions: u32,
    #[serde(skip_serializing_if = "json::is_default")]
    materialized: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    row_estimate: Option<u64>,
    #[serde(skip_serializing_if = "json::is_default")]
    seems_empty: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    matching_columns: Vec<String>,
    /// A better match that it joins.
    #[serde(skip_serializing_if = "Option::is_none")]
    joins: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    family: Option<Family>,
}

impl TableList {
    pub fn new(map: Arc<SchemaMap>, survey: &Survey, request: ListRequest, style: Style) -> Self {
        let ListRequest {
            of_views,
            search,
            offset,
            ..
        } = &request;
        let is_search = !search.is_empty();
        let is_listed = |table: MappedTable<'_>| match of_views {
            true => !table.is_table(),
            false => is_search || table.is_table(),
        };
        let order = Order::new(&map, search);
        let mut matcher = Matcher::new(search, &map);
        let mut head = Head::default();
        if *offset == 0 && !of_views {
            head = Head::introduce(&map, survey, &mut matcher, &style);
        }
        let usual_limit = if is_search {
            SEARCH_PAGE
        } else if *offset == 0 && !map.is_small() {
            let unfolded = order.found[..order.unfolded].iter();
            let unfolded = unfolded.map(|it| map.table(it.position));
            let filled = unfolded.filter(|&table| is_listed(table) && !table.seems_empty());
            Some(filled.count())
                .filter(|&count| count > 0)
                .map_or(FIRST_PAGE, |it| it.min(FIRST_PAGE))
        } else {
            usize::MAX
        };
        head.warnings = request.warnings.clone();
        if is_search && !map.is_whole() {
            head.warnings.push(
                "The schema is too large to rank whole, so weak matches are left out.".into(),
            );
        }
        let key = list_key(*of_views);
        let mut page = Page::new(head, key, *offset, style.max_bytes)
            .with_limit(request.limit.unwrap_or(usual_limit));
        for (place, found) in order.found.iter().enumerate() {
            let table = map.table(found.position);
            if !is_listed(table) {
                continue;
            }
            page.add(key, table.bare_name(), || {
                let relation = table.to_relation();
                let joined = found.joins.map(|other| map.table(other as usize).name());
                Entry {
                    seems_empty: table.seems_empty() && !map.is_small(),
                    note: style.show_briefly(table.notes().note().as_deref()),
                    matching_columns: find_matches(&map, table, &relation, &mut matcher, &style),
                    joins: joined.map(|name| style.spell(&name)),
                    family: (place < order.unfolded)
                        .then(|| Family::of(&map, table, &style))
                        .flatten(),
                    ..Entry::new(&relation, *of_views, &style)
                }
            });
        }
        let unmapped = match of_views {
            _ if is_search => 0,
            true => map.views_left_out,
            false => map.tables_left_out,
        };
        Self {
            page,
            of_views: *of_views,
            map,
            style,
            unmapped,
            is_search,
        }
    }

    /// Whether the page reaches past the map, so that the catalog has to be read.
    pub fn needs_scan(&self) -> bool {
        self.unmapped > 0 && !self.page.is_full()
    }

    pub fn finish(self) -> impl Serialize {
        let is_miss = self.is_search && self.page.count() == 0;
        let advice = match self.is_search {
            true => ", or search for other words",
            false => ", or narrow with search",
        };
        let page = self.page.with_total_and(self.unmapped).finish(advice);
        if is_miss {
            page.with_note(NO_MATCH)
        } else {
            page
        }
    }
}

impl Reader for TableList {
    fn selection(&self) -> Selection {
        Selection::Relations(Scan {
            is_for_rules: false,
            is_for_write: false,
            tables: !self.of_views,
            views: self.of_views,
            only: None,
            depth: Depth::Keys,
        })
    }

    fn read_relation(&mut self, relation: Relation) -> ControlFlow<()> {
        if self.map.find_exactly(&relation.name).is_none() {
            let entry = || Entry::new(&relation, self.of_views, &self.style);
            self.page
                .add(list_key(self.of_views), &relation.name.name, entry);
            self.unmapped = self.unmapped.saturating_sub(1);
        }
        if self.page.is_full() {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }
}

fn list_key(of_views: bool) -> &'static str {
    if of_views { "views" } else { "tables" }
}

impl Head {
    fn introduce(
        map: &SchemaMap,
        survey: &Survey,
        matcher: &mut Matcher<'_>,
        style: &Style,
    ) -> Self {
        let examples = map.examples();
        let weigh = |it: &&Example| matcher.weigh(&it.question) - LEAST_MATCH;
        let weights: Vec<_> = examples.iter().map(weigh).collect();
        let best = order_by(&weights).into_iter().map(|at| examples[at]);
        // A query that was cut would mislead, so one that does not fit is left out.
        let fitting = best.filter(|it| it.question.len() + it.query.len() <= style.max_bytes / 16);
        let show = |text: &str| style.show_text(Some(text), usize::MAX).unwrap_or_default();
        let to_shown = |it: &Example| Example {
            line: it.line,
            question: show(&it.question),
            query: show(&it.query),
        };
        let empty = map
            .tables()
            .filter(|it| it.seems_empty() && !map.is_small());
        Self {
            warnings: Vec::new(),
            server: Server::new(survey, style),
            about: style.show_text(Some(&map.notes.about), NOTE_BYTES),
            examples: fitting.take(EXAMPLES_SHOWN).map(to_shown).collect(),
            empty_tables: if map.is_whole() { empty.count() } else { 0 },
        }
    }
}

impl Server {
    pub fn new(survey: &Survey, style: &Style) -> Option<Self> {
        // The server chooses these texts. They hold no personal data, and a pattern could mistake a date.
        let cut = |text: &String| crate::rows::shorten(text, 100.min(style.max_bytes / 16), None);
        (!survey.product.is_empty()).then(|| Self {
            version: cut(&survey.product),
            now: survey.now.as_ref().map(cut),
            time_zone: survey.time_zone.as_ref().map(cut),
            explain: survey.explain.clone(),
        })
    }
}

impl Entry {
    fn new(relation: &Relation, among_views: bool, style: &Style) -> Self {
        let mut entry = Self {
            name: style.spell(&relation.name),
            column_count: relation.columns.len(),
            row_estimate: relation.shown_row_estimate(),
            comment: style.show_briefly(relation.comment.as_deref()),
            ..Self::default()
        };
        if relation.kind == RelationKind::Table {
            entry.primary_key = style.quote_all(&relation.primary_key);
            entry.foreign_key_count = relation.foreign_keys.len();
            entry.partitions = relation.partitions;
        } else if among_views {
            let shown = relation.columns.iter().take(VIEW_COLUMNS_SHOWN);
            entry.columns = shown.map(|column| declare(column, style)).collect();
            entry.materialized = relation.kind == RelationKind::MaterializedView;
        } else {
            entry.kind = Some(relation_kind(relation.kind));
        }
        entry
    }
}

/// The columns that fit the search best, by their names, comments and notes.
fn find_matches(
    map: &SchemaMap,
    table: MappedTable<'_>,
    relation: &Relation,
    matcher: &mut Matcher<'_>,
    style: &Style,
) -> Vec<String> {
    if matcher.is_idle() {
        return Vec::new();
    }
    let weigh = |column: &Column| {
        let name = fold(&column.name);
        let notes = table
            .column_note_texts()
            .filter(|(note, _)| note.name.column.matches(&name));
        let mut texts = vec![column.name.as_str()];
        texts.extend(column.comment.as_deref());
        texts.extend(notes.map(|(_, text)| map.text(text)));
        matcher.weigh(&texts.join(" ")) - LEAST_MATCH
    };
    let weights: Vec<_> = relation.columns.iter().map(weigh).collect();
    let best = order_by(&weights).into_iter().take(MATCHES_SHOWN);
    best.map(|at| style.quote(&relation.columns[at].name))
        .collect()
}

/// Writes a view's column as `CREATE TABLE` would.
fn declare(column: &Column, style: &Style) -> String {
    let required = if column.nullable { "" } else { " NOT NULL" };
    let declaration = format!(
        "{} {}{required}",
        style.quote(&column.name),
        column.data_type
    );
    declaration.trim_end().to_owned()
}
