//! The schema as text for a prompt or a resource: one line per table, view or routine.

use std::fmt::Write;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Instant;

use async_trait::async_trait;

use super::{Style, kind_name, mode_name};
use crate::error::{Error, Result};
use crate::gateway::{Gateway, clipped};
use crate::runtime;
use crate::source::schema::{Depth, Relation, RelationKind, Routine, Scan};
use crate::source::{Connection, Job, Source};

/// Before a source's name.
pub const HEADING: &str = "## Source: ";
const INTRO: &str = "Schemas of the databases you can read with query_database. Names are spelled as SQL needs them.\n";
const CUT: &str = "(More is left out. Use list_tables with search or offset, describe_table, list_views and list_procedures.)\n";
const MORE_SOURCES: &str = "\n(More sources are left out. Use list_sources.)\n";
/// A smaller share would hold a heading and nothing else.
const LEAST_SHARE: usize = 800;
/// Each source's outline is held whole until the shares are known.
const MOST_SOURCES: usize = 32;

impl Gateway {
    /// One source's schema.
    pub async fn outline(&self, source: &str) -> Result<String> {
        let source = self.find(Some(source))?;
        let max_bytes = source.config().limits.max_result_bytes;
        Ok(self
            .read_outline(source, max_bytes)
            .await?
            .within(max_bytes))
    }

    /// Every source's schema.
    pub async fn outline_all(&self) -> String {
        let sources: Vec<_> = self.open_sources().collect();
        let outline = async |at: usize, room: usize| {
            let max_bytes = room.min(sources[at].config().limits.max_result_bytes);
            self.read_outline(sources[at], max_bytes)
                .await
                .map_err(|error| (heading(sources[at]), error))
        };
        shared_outlines(
            self.config().limits.max_result_bytes,
            sources.len(),
            outline,
        )
        .await
    }

    async fn read_outline(&self, source: &Rc<Source>, max_bytes: usize) -> Result<Outline> {
        let outline = Outline {
            text: heading(source),
            cut: false,
        };
        let style = Style {
            max_bytes,
            ..self.style(source)?
        };
        let deadline = self.deadline(source);
        let mut job = self
            .run(
                source,
                Outliner {
                    style,
                    outline,
                    routines: false,
                },
                deadline,
            )
            .await?;
        if !job.outline.cut {
            job = self
                .run(
                    source,
                    Outliner {
                        routines: true,
                        ..job
                    },
                    deadline,
                )
                .await?;
        }
        Ok(job.outline)
    }
}

/// The first of `count` schemas. They share the byte cap, and what a small one leaves goes to the larger.
///
/// `outline` is given a number and the most bytes worth reading. It fails with a heading and the cause.
pub async fn shared_outlines(
    max_bytes: usize,
    count: usize,
    outline: impl AsyncFn(usize, usize) -> Result<Outline, (String, Error)>,
) -> String {
    let mut room = max_bytes - INTRO.len() - MORE_SOURCES.len();
    let shown = count.min((room / LEAST_SHARE).clamp(1, MOST_SOURCES));
    let outlines = runtime::join_all((0..shown).map(async |at| {
        outline(at, room).await.unwrap_or_else(|(heading, error)| {
            format!(
                "{heading}Not available: {}\n",
                clipped(&error.to_string(), LEAST_SHARE / 2, None)
            )
            .into()
        })
    }))
    .await;

    let mut texts = vec![String::new(); outlines.len()];
    let mut by_size: Vec<_> = outlines.into_iter().enumerate().collect();
    while let Some(smallest) = (0..by_size.len()).min_by_key(|&at| by_size[at].1.text.len()) {
        let share = room / by_size.len();
        let (place, outline) = by_size.swap_remove(smallest);
        texts[place] = format!("\n{}", outline.within(share - 1));
        room -= texts[place].len();
    }
    format!(
        "{INTRO}{}{}",
        texts.concat(),
        if shown < count { MORE_SOURCES } else { "" }
    )
}

pub struct Outline {
    text: String,
    cut: bool,
}

impl From<String> for Outline {
    fn from(text: String) -> Self {
        Self { text, cut: false }
    }
}

impl Outline {
    /// Drops whole lines from the end until the text and its closing advice fit.
    fn within(mut self, max_bytes: usize) -> String {
        if self.cut || self.text.len() > max_bytes {
            let kept = &self.text[..self.text.floor_char_boundary(max_bytes - CUT.len())];
            self.text
                .truncate(kept.rfind('\n').map_or(0, |end| end + 1));
            self.text += CUT;
        }
        self.text
    }
}

struct Outliner {
    style: Style,
    outline: Outline,
    /// Whether this pass reads routines rather than tables and views.
    routines: bool,
}

impl Outliner {
    fn add(&mut self, line: &str) -> ControlFlow<()> {
        // One very wide table must not crowd out the others.
        let line = one_line(&clipped(line, self.style.max_bytes / 4, None));
        self.outline.cut = self.outline.text.len() + line.len() >= self.style.max_bytes;
        if self.outline.cut {
            return ControlFlow::Break(());
        }
        self.outline.text.extend([line.as_str(), "\n"]);
        ControlFlow::Continue(())
    }
}

#[async_trait(?Send)]
impl Job for Outliner {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        if self.routines {
            return connection
                .routines(
                    &mut |routine| self.add(&routine_line(&self.style, &routine)),
                    deadline,
                )
                .await;
        }
        let scan = Scan {
            tables: true,
            views: true,
            only: None,
            depth: Depth::Keys,
        };
        connection
            .relations(
                &scan,
                &mut |relation| self.add(&relation_line(&self.style, &relation)),
                deadline,
            )
            .await
    }
}

fn heading(source: &Source) -> String {
    let config = source.config();
    let access = if config.readonly { ", read-only" } else { "" };
    let mut heading = format!(
        "{HEADING}{} ({}{access})",
        config.name,
        config.engine_name().unwrap_or("unknown")
    );
    if !config.description.is_empty() {
        let _ = write!(
            heading,
            " -- {}",
            clipped(&config.description, LEAST_SHARE / 4, None)
        );
    }
    one_line(&heading) + "\n"
}

/// A name or comment cannot start a line of its own.
fn one_line(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'),
        " ",
    )
}

fn relation_line(style: &Style, relation: &Relation) -> String {
    let listed = |names: &[String]| style.words(names).join(", ");
    let mut parts = Vec::new();
    for column in &relation.columns {
        let mut part = format!("{} {}", style.word(&column.name), column.data_type)
            .trim_end()
            .to_owned();
        if !column.nullable && relation.kind == RelationKind::Table {
            part += " NOT NULL";
        }
        if let Some(comment) = style.brief(column.comment.as_deref()) {
            let _ = write!(part, " /* {comment} */");
        }
        parts.push(part);
    }
    if !relation.primary_key.is_empty() {
        parts.push(format!("PRIMARY KEY ({})", listed(&relation.primary_key)));
    }
    for key in &relation.foreign_keys {
        parts.push(format!(
            "({}) -> {}({})",
            listed(&key.columns),
            style.name(&key.target),
            listed(&key.target_columns)
        ));
    }
    let line = format!(
        "{} {}({})",
        kind_name(relation.kind),
        style.name(&relation.name),
        parts.join(", ")
    );
    commented(style, line, relation.comment.as_deref())
}

fn routine_line(style: &Style, routine: &Routine) -> String {
    let parameters = routine
        .parameters
        .iter()
        .map(|p| format!("{} {} {}", mode_name(p), p.name, p.data_type));
    let kind = if routine.is_function {
        "function"
    } else {
        "procedure"
    };
    let mut line = format!(
        "{kind} {}({})",
        style.name(&routine.name),
        parameters.collect::<Vec<_>>().join(", ")
    );
    if let Some(returns) = style.brief(routine.returns.as_deref()) {
        let _ = write!(line, " returns {returns}");
    }
    commented(style, line, routine.comment.as_deref())
}

fn commented(style: &Style, line: String, comment: Option<&str>) -> String {
    match style.brief(comment) {
        Some(comment) => format!("{line} -- {comment}"),
        None => line,
    }
}
