//! Takes rows from a driver, encodes them straight into the reply and says when to stop.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::row::{Column, Format, Written};
use super::table::{Stop, Table};
use super::warnings::{self, WARNING_BYTES};
use super::{Layout, Masker, Row, clip, misread, push_json_string};
use crate::config::Limits;
use crate::error::Result;
use crate::query::Clearance;

/// About the length of a cut mark. Cutting a value shorter than this saves nothing.
const MARK_BYTES: usize = 28;
/// As much of a column's name as a warning quotes.
const SHOWN_NAME_BYTES: usize = 64;

/// The only place where a driver can put rows. It holds `max_result_bytes` of text, and for a moment one cell more.
pub struct Sink {
    table: Table,
    max_rows: usize,
    /// The cap that `max_rows` stands for.
    row_cap: Stop,
    /// The rows to pass over before the first that is kept, and how many of them have come.
    offset: usize,
    skipped: usize,
    masker: Option<Arc<Masker>>,
    unmasked_columns: Vec<String>,
    lower_case_names: bool,
    /// Set if access rules have rewritten the statement, which a name or a warning may then quote.
    clearance: Option<Arc<Clearance>>,
    columns: Vec<Column>,
    has_undecodable_text: bool,
    scratch: String,
}

impl Sink {
    /// The most warnings worth fetching from a server: one past those that are shown, to learn of more.
    pub const MAX_WARNINGS: usize = warnings::MAX_WARNINGS + 1;

    /// `limit` is the caller's own row limit, which can only lower the cap.
    pub fn new(limits: &Limits, limit: Option<usize>, layout: Layout) -> Self {
        let (max_rows, row_cap) = match limit {
            Some(limit) if limit < limits.max_row_limit => (limit, Stop::CallerLimit),
            _ => (limits.max_row_limit, Stop::RowLimit),
        };
        Self {
            table: Table::new(limits, layout),
            max_rows,
            row_cap,
            offset: 0,
            skipped: 0,
            masker: None,
            unmasked_columns: Vec::new(),
            lower_case_names: false,
            clearance: None,
            columns: Vec::new(),
            has_undecodable_text: false,
            scratch: String::new(),
        }
    }

    /// Masks every value, but for those of `unmasked_columns`.
    pub fn with_masker(mut self, masker: Arc<Masker>, unmasked_columns: &[String]) -> Self {
        self.masker = Some(masker);
        self.unmasked_columns = unmasked_columns
            .iter()
            .map(|name| fold_case(name))
            .collect();
        self
    }

    pub fn with_lower_case_names(self, lower_case_names: bool) -> Self {
        Self {
            lower_case_names,
            ..self
        }
    }

    pub fn with_clearance(self, clearance: Option<Arc<Clearance>>) -> Self {
        Self { clearance, ..self }
    }

    pub fn with_offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// Keeps room for `cache_age_ms`, in a result that may be answered from the cache later.
    pub fn with_room_for_age(mut self, is_cacheable: bool) -> Self {
        self.table.is_cacheable = is_cacheable;
        self
    }

    /// Call once, before the first row, and also when there are no rows.
    pub fn set_columns<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let names: Vec<&str> = names.into_iter().collect();
        if !self.lower_case_names && self.clearance.is_none() {
            return self.name_columns(&names);
        }
        let mut shown: Vec<String> = names.iter().map(|name| self.restore(name)).collect();
        if self.lower_case_names {
            shown
                .iter_mut()
                .for_each(|name| *name = name.to_lowercase());
        }
        self.name_columns(&shown.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Forgets the columns, rows and warnings so far, for a query that starts again.
    pub fn clear(&mut self) {
        self.table.clear();
        self.skipped = 0;
        self.has_undecodable_text = false;
    }

    /// Adds a reason why the answer may be wrong. It is masked, since a server's warning can quote a value.
    pub fn warn(&mut self, text: &str) {
        let text = self.mask_warning(&self.restore(text));
        self.table.warnings.add(&text);
    }

    /// Adds a warning that the server left something out of the answer, which is therefore truncated.
    pub fn warn_of_loss(&mut self, text: &str) {
        let text = self.mask_warning(&self.restore(text));
        self.table.warnings.add_first(&text);
        self.table.has_server_loss = true;
    }

    /// Replaces the note's advice on a cut value, which is worded for SQL. Keep it to one short sentence.
    #[cfg(any(feature = "api", feature = "mongodb", feature = "oracle"))]
    pub fn advise_on_cut(&mut self, advice: &'static str) {
        self.table.cut_advice = Some(advice);
    }

    /// Replaces the note's advice on rows that were left out.
    #[cfg(feature = "mongodb")]
    pub fn advise_on_paging(&mut self, advice: &'static str) {
        self.table.paging_advice = advice;
    }

    /// The most rows worth fetching: one past the cap, to learn whether there are more.
    pub fn rows_wanted(&self) -> usize {
        self.offset.saturating_add(self.max_rows).saturating_add(1)
    }

    /// The most of one value worth fetching: past the cap, as far as masking looks.
    pub fn bytes_wanted(&self) -> usize {
        let shown = self.table.max_cell_bytes.min(self.table.max_result_bytes);
        (if self.masker.is_some() {
            Masker::max_bytes_read(shown)
        } else {
            shown
        })
        .saturating_add(4)
    }

    /// Adds one row. `Break` tells the driver to stop the query.
    /// `fill` may run again, to cut a first row shorter that would not fit otherwise.
    pub fn push(&mut self, mut fill: impl FnMut(&mut Row<'_>)) -> ControlFlow<()> {
        if self.skipped < self.offset {
            self.skipped += 1;
        } else if self.table.stop.is_none() {
            self.table.stop = self.add_row(&mut fill).err();
        }
        if self.table.stop.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    pub fn finish(mut self) -> Table {
        self.warn_of_misread_text();
        let types = self.columns.iter().map(|column| column.value_type.get());
        self.table.column_types = types.collect();
        let masked = (0..self.columns.len()).filter(|&at| self.columns[at].is_masked.get());
        self.table.masked_columns = masked.collect();
        // Settles which rows stay, so that their count is final.
        self.table.fit();
        self.table
    }

    fn restore(&self, text: &str) -> String {
        match &self.clearance {
            Some(clearance) => clearance.restore_text(text),
            None => text.into(),
        }
    }

    fn mask_warning(&self, text: &str) -> String {
        super::shorten(text, WARNING_BYTES, self.masker.as_deref())
    }

    fn warn_of_undecodable_text(&mut self, written: Written) {
        let Some((column, encoding)) = written.undecodable.filter(|_| !self.has_undecodable_text)
        else {
            return;
        };
        self.has_undecodable_text = true;
        let name = self.columns.get(column).map_or("", |column| &column.name);
        self.warn(&format!(
            "Bytes that are not {} were replaced with U+FFFD, first in column '{name}'. If the text is in another \
             encoding, the source's owner can name it with the key `encoding`.",
            encoding.name()
        ));
    }

    fn warn_of_misread_text(&mut self) {
        let texts = self.table.columns.iter().chain([&self.table.text]);
        let Some(text) = texts
            .filter_map(|text| misread::find(text))
            .map(String::from)
            .next()
        else {
            return;
        };
        self.warn(&format!(
            "Text such as '{text:.40}' looks like UTF-8 that was read as Latin-1. If the database has its encoding \
             wrong, the source's owner can set `encoding = \"utf-8\"`."
        ));
    }

    fn name_columns(&mut self, names: &[&str]) -> Result<()> {
        self.table.set_columns(names)?;
        let keys = match self.table.layout {
            Layout::Arrays => vec![String::new(); names.len()],
            Layout::Objects | Layout::SpacedObjects => {
                // Whoever reads the head looks each row's values up by it.
                let distinct = make_names_distinct(names);
                self.table
                    .set_columns(&distinct.iter().map(String::as_str).collect::<Vec<_>>())?;
                distinct.iter().map(|name| write_key(name)).collect()
            }
        };
        let unmasked = |name| {
            !self.unmasked_columns.is_empty() && self.unmasked_columns.contains(&fold_case(name))
        };
        self.columns = names
            .iter()
            .zip(keys)
            .map(|(name, key)| Column {
                name: clip(name, SHOWN_NAME_BYTES).0.to_owned(),
                key,
                unmasked: unmasked(name),
                value_type: Default::default(),
                is_masked: Default::default(),
            })
            .collect();
        Ok(())
    }

    fn add_row(&mut self, fill: &mut dyn FnMut(&mut Row<'_>)) -> Result<(), Stop> {
        let table = &mut self.table;
        let is_first = table.row_ends.is_empty();
        if table.row_ends.len() == self.max_rows {
            return Err(self.row_cap);
        }
        let format = Format {
            columns: &self.columns,
            masker: self.masker.as_deref(),
            layout: table.layout,
            cell_bytes: table.max_cell_bytes.min(table.max_result_bytes),
            mark_bytes: 0,
            give_up_at: table.max_text_len(),
        };
        let start = table.text.len();
        if !is_first {
            table.text.push(',');
        }
        let written = format.write(&mut table.text, &mut self.scratch, fill);
        let fits = table.text.len() <= format.give_up_at;
        if is_first {
            // Whether a note will need room is not known yet, and by then the row's cells are gone.
            let room = table.first_row_room();
            if table.text.len() - start > room {
                table.short_first_row = shorten_row(format, room, &mut self.scratch, fill);
            }
        }
        if fits {
            table.end_row(written);
        } else {
            table.text.truncate(start);
            if !(is_first && table.use_short_first_row()) {
                return Err(Stop::ResultBytes);
            }
        }
        self.warn_of_undecodable_text(written);
        Ok(())
    }
}

/// Writes a row in `room` bytes by lowering the cell cap no further than needed, so only its longest values lose.
fn shorten_row(
    mut format: Format<'_>,
    room: usize,
    scratch: &mut String,
    fill: &mut dyn FnMut(&mut Row<'_>),
) -> Option<(String, Written)> {
    let mut caps = MARK_BYTES..format.cell_bytes.min(room) + 1;
    format.mark_bytes = MARK_BYTES;
    format.give_up_at = room;
    let mut best = None;
    while !caps.is_empty() {
        format.cell_bytes = caps.start.midpoint(caps.end);
        let mut row = String::new();
        let written = format.write(&mut row, scratch, fill);
        if row.len() <= room {
            best = Some((row, written));
            caps.start = format.cell_bytes + 1;
        } else {
            caps.end = format.cell_bytes;
        }
    }
    best
}

/// A repeated name becomes `name_2`, `name_3`, …, passing over names in use.
fn make_names_distinct(names: &[&str]) -> Vec<String> {
    let mut last_suffix: HashMap<&str, usize> = names.iter().map(|&name| (name, 0)).collect();
    let mut keys = Vec::with_capacity(names.len());
    for &name in names {
        let mut suffix = last_suffix[name] + 1;
        let mut distinct = name.to_owned();
        while suffix > 1 {
            distinct = format!("{name}_{suffix}");
            if !last_suffix.contains_key(distinct.as_str()) {
                break;
            }
            suffix += 1;
        }
        last_suffix.insert(name, suffix);
        keys.push(distinct);
    }
    keys
}

/// Writes `"name":`, which comes before each value of a row that is an object.
fn write_key(name: &str) -> String {
    let mut key = String::new();
    push_json_string(&mut key, name);
    key + ":"
}

/// Makes letter case irrelevant, that of the Turkish dotted and dotless i too.
fn fold_case(name: &str) -> String {
    name.to_uppercase().replace('İ', "I")
}
