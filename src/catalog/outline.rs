//! The schema as text for a prompt or a resource: one line per table, view or routine.

use std::fmt::Write;
use std::ops::ControlFlow;

use super::joins::{Candidate, find_candidates};
use super::map::{MappedTable, SchemaMap};
use super::overview::{Family, Order};
use super::search::Search;
use super::stream::{Reader, Selection};
use super::style::{NOTE_BYTES, Style, mode_name, relation_kind, routine_kind};
use super::table_list::Server;
use crate::config::SourceConfig;
use crate::error::Error;
use crate::rows::shorten;
use crate::source::schema::{Routine, Survey};
use crate::{json, runtime};

/// What stands before a source's name.
pub const HEADING: &str = "## Source: ";
const INTRO: &str = "Schemas of the databases you can read with query_database. Names are spelled as SQL needs them.\n";
const CUT: &str = "(More is left out. Use list_tables with search or offset, describe_table, list_views and list_procedures.)\n";
const MORE_SOURCES: &str = "\n(More sources are left out. Use list_sources.)\n";
/// A smaller share would hold a heading and nothing else.
const LEAST_SHARE: usize = 800;
/// Each source's outline is held whole until the shares are known.
const MOST_SOURCES: usize = 32;
/// In a large schema a table shows this many columns, and past them only those with a note or a join.
const LEADING_COLUMNS: usize = 30;
const MOST_EXAMPLES: usize = 5;

/// One source's schema, in whole lines.
pub struct Outline {
    text: String,
    is_cut: bool,
}

/// Makes an [`Outline`]: first from a map, then as a [`Reader`] from a scan of routines.
pub struct Outliner {
    style: Style,
    outline: Outline,
}

/// Joins the outlines of `count` sources, or of as many of the first as fit.
///
/// They share the byte cap, and what a small one leaves goes to the larger. `read` is given a source's number, and
/// the most bytes that are worth reading.
pub async fn join(
    max_bytes: usize,
    count: usize,
    read: impl AsyncFn(usize, usize) -> Outline,
) -> String {
    let mut room = max_bytes - INTRO.len() - MORE_SOURCES.len();
    let shown = count.min((room / LEAST_SHARE).clamp(1, MOST_SOURCES));
    let outlines = runtime::join_all((0..shown).map(|source| read(source, room))).await;

    let mut texts = vec![String::new(); outlines.len()];
    let mut waiting: Vec<_> = outlines.into_iter().enumerate().collect();
    while let Some(smallest) = (0..waiting.len()).min_by_key(|&at| waiting[at].1.text.len()) {
        let share = room / waiting.len();
        let (source, outline) = waiting.swap_remove(smallest);
        texts[source] = format!("\n{}", outline.fit(share - 1));
        room -= texts[source].len();
    }
    let more = if shown < count { MORE_SOURCES } else { "" };
    format!("{INTRO}{}{more}", texts.concat())
}

/// The first line of a source's outline.
pub fn heading(source: &SourceConfig) -> String {
    let engine = source.engine_name();
    let access = if source.readonly { ", read-only" } else { "" };
    let mut heading = format!("{HEADING}{} ({engine}{access})", source.name);
    if !source.description.is_empty() {
        let description = shorten(&source.description, LEAST_SHARE / 4, None);
        let _ = write!(heading, " -- {description}");
    }
    to_one_line(&heading) + "\n"
}

impl Outline {
    /// The outline of a source whose schema could not be read.
    pub fn unavailable(heading: &str, cause: &Error) -> Self {
        let cause = shorten(&cause.to_string(), LEAST_SHARE / 2, None);
        format!("{heading}Not available: {cause}\n").into()
    }

    /// Drops whole lines from the end until the text and its closing advice fit.
    pub fn fit(mut self, max_bytes: usize) -> String {
        if self.is_cut || self.text.len() > max_bytes {
            let kept = &self.text[..self.text.floor_char_boundary(max_bytes - CUT.len())];
            self.text
                .truncate(kept.rfind('\n').map_or(0, |end| end + 1));
            self.text += CUT;
        }
        self.text
    }
}

impl From<String> for Outline {
    fn from(text: String) -> Self {
        Self {
            text,
            is_cut: false,
        }
    }
}

impl Outliner {
    pub fn new(source: &SourceConfig, style: Style) -> Self {
        Self {
            style,
            outline: heading(source).into(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.outline.is_cut
    }

    /// Adds what the server and the owner say, then the tables and views in the order of their lists.
    pub fn add_schema(&mut self, map: &SchemaMap, survey: &Survey) {
        let server = Server::new(survey, &self.style);
        let server = server.map(|it| format!("-- Server: {}", json::to_string(&it)));
        let about = self.style.show_text(Some(&map.notes.about), NOTE_BYTES);
        let about = about.map(|it| format!("-- From the owner: {it}"));
        let mut lines: Vec<_> = server.into_iter().chain(about).collect();
        for example in map.examples().into_iter().take(MOST_EXAMPLES) {
            let line = format!("-- Example: {}", json::to_string(example));
            if line.len() <= self.style.max_bytes / 16 {
                lines.extend(self.style.show_text(Some(&line), usize::MAX));
            }
        }
        for line in lines {
            let _ = self.add(line, None);
        }
        let order = Order::new(map, &Search::default());
        let tables = order.found[..order.unfolded].iter();
        let mut tables = tables.map(|it| map.table(it.position)).peekable();
        // An ERP's empty tables would fill the prompt, and answer nothing.
        let has_filled = tables.peek().is_some_and(|it| !it.seems_empty());
        let mut is_cut = !map.is_whole();
        for table in tables {
            if has_filled && table.seems_empty() && !map.is_small() {
                is_cut = true;
            } else if self
                .add(declare_relation(map, table, &self.style), None)
                .is_break()
            {
                return;
            }
        }
        self.outline.is_cut = is_cut;
    }

    pub fn finish(self) -> Outline {
        self.outline
    }

    fn add(&mut self, mut line: String, comment: Option<&str>) -> ControlFlow<()> {
        if let Some(comment) = self.style.show_briefly(comment) {
            let _ = write!(line, " -- {comment}");
        }
        // One very wide table must not crowd out the others.
        let line = to_one_line(&shorten(&line, self.style.max_bytes / 4, None));
        self.outline.is_cut = self.outline.text.len() + line.len() >= self.style.max_bytes;
        if self.outline.is_cut {
            return ControlFlow::Break(());
        }
        self.outline.text.extend([line.as_str(), "\n"]);
        ControlFlow::Continue(())
    }
}

impl Reader for Outliner {
    fn selection(&self) -> Selection {
        Selection::Routines
    }

    fn read_routine(&mut self, routine: Routine, _may_run: bool) -> ControlFlow<()> {
        self.add(
            declare_routine(&routine, &self.style),
            routine.comment.as_deref(),
        )
    }
}

/// Keeps a name or a comment from starting a line of its own.
fn to_one_line(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'),
        " ",
    )
}

fn declare_relation(map: &SchemaMap, table: MappedTable<'_>, style: &Style) -> String {
    let relation = table.to_relation();
    let notes = table.notes();
    let candidates = find_candidates(map, table);
    let joins = candidates.iter().filter_map(|it| Candidate::choose(it));
    let joins: Vec<_> = joins.collect();
    let list = |names: &[String]| style.quote_all(names).join(", ");
    let mut parts = Vec::new();
    for (position, column) in relation.columns.iter().enumerate() {
        let meaning = notes.meaning(&column.name).in_one_line();
        let is_telling = meaning.is_some() || joins.iter().any(|it| it.column() == position);
        if position >= LEADING_COLUMNS && !is_telling && !map.is_small() {
            continue;
        }
        let mut part = format!("{} {}", style.quote(&column.name), column.data_type);
        part.truncate(part.trim_end().len());
        if !column.nullable && table.is_table() {
            part += " NOT NULL";
        }
        let comment = style.show_briefly(column.comment.as_deref());
        for remark in comment
            .into_iter()
            .chain(style.show_text(meaning.as_deref(), NOTE_BYTES))
        {
            let _ = write!(part, " /* {} */", remark.replace("*/", "* /"));
        }
        parts.push(part);
    }
    if parts.len() < relation.columns.len() {
        parts.push(format!("… {} more", relation.columns.len() - parts.len()));
    }
    if !relation.primary_key.is_empty() {
        parts.push(format!("PRIMARY KEY ({})", list(&relation.primary_key)));
    }
    for key in &relation.foreign_keys {
        let target = style.spell(&key.target);
        parts.push(format!(
            "({}) -> {target}({})",
            list(&key.columns),
            list(&key.target_columns)
        ));
    }
    for join in joins.iter().map(|join| join.show(style)) {
        parts.push(format!(
            "({}) likely -> {}({})",
            join.columns.join(", "),
            join.references,
            join.referenced_columns.join(", ")
        ));
    }
    let name = style.spell(&relation.name);
    let mut line = format!(
        "{} {name}({})",
        relation_kind(relation.kind),
        parts.join(", ")
    );
    let family =
        Family::of(map, table, style).map(|it| format!("family: {}", json::to_string(&it)));
    let remarks = [relation.comment, notes.note()].map(|it| style.show_briefly(it.as_deref()));
    for remark in remarks.into_iter().chain([family]).flatten() {
        let _ = write!(line, " -- {remark}");
    }
    line
}

fn declare_routine(routine: &Routine, style: &Style) -> String {
    let parameters: Vec<_> = routine
        .parameters
        .iter()
        .map(|it| format!("{} {} {}", mode_name(it.mode), it.name, it.data_type))
        .collect();
    let name = style.spell(&routine.name);
    let mut line = format!(
        "{} {name}({})",
        routine_kind(routine),
        parameters.join(", ")
    );
    if let Some(returns) = style.show_briefly(routine.returns.as_deref()) {
        let _ = write!(line, " returns {returns}");
    }
    line
}
