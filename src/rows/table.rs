//! A result as text, and the last step of fitting it and its note into `max_result_bytes`.

use std::time::Duration;

use super::row::Written;
use super::{Layout, Warnings, push_json_string};
use crate::config::Limits;
use crate::error::{Error, Result};

const EMPTY_HEAD: &str = r#"{"columns":[],"rows":["#;
const NO_ROW_FITS: &str = "No row fits max_result_bytes. Select fewer columns.";
const SERVER_LOSS: &str = "The server left something out: see warnings.";
/// Holds the longest note and the fields around it, but for `warnings` and `masked`.
const TAIL_ROOM: usize = 300;
/// Warnings take no more than this, nor more than a quarter of `max_result_bytes`.
const WARNINGS_ROOM: usize = 2000;
/// Warnings are cut down to this before the last row gives way to them.
const LEAST_WARNINGS_ROOM: usize = 64;
/// Holds the age of a cached result, in either layout.
const AGE_ROOM: usize = 40;

/// A finished result.
#[derive(Clone)]
pub struct Table {
    /// `{"columns":[…],"rows":[` and the rows so far.
    pub(super) text: String,
    head_len: usize,
    pub(super) row_ends: Vec<usize>,
    /// Why rows were left out, if any were.
    pub(super) stop: Option<Stop>,
    /// The first row that has a cut value, and the cap that cut it.
    first_cut: Option<(usize, Cut)>,
    /// Takes the place of the first row if that leaves no room for a note.
    pub(super) short_first_row: Option<(String, Written)>,
    /// Each row in which masking hid something, and in how many of its values.
    masked: Vec<(usize, usize)>,
    masked_outputs: usize,
    pub(super) warnings: Warnings,
    warnings_room: usize,
    /// Whether the server said that it left something out.
    pub(super) has_server_loss: bool,
    pub(super) max_result_bytes: usize,
    pub(super) max_cell_bytes: usize,
    /// What to do about a cut value, where SQL's advice does not apply.
    pub(super) cut_advice: Option<&'static str>,
    pub(super) paging_advice: &'static str,
    /// A routine's OUT parameters as a JSON object, and whether any was cut.
    outputs: Option<(String, bool)>,
    /// Whether room is kept for an age, so that a result has the same rows from the cache as it had fresh.
    pub(super) is_cacheable: bool,
    age: Option<Duration>,
}

#[derive(Clone, Copy)]
pub(super) enum Stop {
    CallerLimit,
    RowLimit,
    ResultBytes,
}

#[derive(Clone, Copy)]
enum Cut {
    CellBytes,
    ResultBytes,
}

impl Table {
    /// `{"columns":…,"rows":…,"row_count":…,"truncated":…,"note":…}`, within `max_result_bytes`.
    pub fn into_compact(mut self) -> String {
        let note = self.closing_note(Layout::Arrays);
        self.text
            .push_str(&compact_tail(self.row_ends.len(), note.as_deref()));
        self.text.pop();
        if let Some((outputs, _)) = &self.outputs {
            self.text.extend([r#","outputs":"#, outputs]);
        }
        let members = self.closing_members();
        self.text + &members + "}"
    }

    /// The bare array of rows, and the note if something was left out. Together within `max_result_bytes`.
    pub fn into_objects(mut self) -> (String, Option<String>) {
        let note = self.closing_note(Layout::Objects);
        let note = joined(
            self.outputs
                .take()
                .map(|(outputs, _)| format!("OUT parameters: {outputs}")),
            note,
        );
        self.text.drain(..self.head_len - 1);
        self.text.push(']');
        (self.text, note)
    }

    /// Marks it as coming from the cache.
    pub fn aged(self, age: Duration) -> Self {
        Self {
            age: Some(age),
            ..self
        }
    }

    /// Adds a warning of rowgate's own, which is not masked. Rows give way to it if they must.
    pub fn warn(&mut self, text: &str, layout: Layout) {
        self.warnings.add(text);
        self.fit(layout);
    }

    /// Those of `warnings`, `masked` and `cache_age_ms` that have something to say, each after a comma.
    pub fn closing_members(&self) -> String {
        let age = self
            .age
            .map(|age| format!(r#","cache_age_ms":{}"#, age.as_millis()));
        self.doubts() + &age.unwrap_or_default()
    }

    /// [`Self::into_objects`], for a reader that has no other place for the closing members than the note.
    pub fn into_noted_objects(self) -> (String, Option<String>) {
        let age = self
            .age
            .map(|age| format!("From the cache, {} ms old.", age.as_millis()));
        let doubts = self
            .doubts()
            .strip_prefix(',')
            .map(|members| format!("{{{members}}}"));
        let (rows, note) = self.into_objects();
        (rows, joined(joined(note, age), doubts))
    }

    /// The bytes that a clone holds.
    pub fn footprint(&self) -> usize {
        let short_row = self
            .short_first_row
            .as_ref()
            .map_or(0, |(row, _)| row.len());
        let lists = size_of_val(&*self.row_ends) + size_of_val(&*self.masked);
        self.text.len() + short_row + lists + self.doubts().len()
    }

    /// The column names, as a JSON array.
    pub fn columns_json(&self) -> &str {
        &self.text[r#"{"columns":"#.len()..self.head_len - r#","rows":["#.len()]
    }

    /// The JSON text of each row.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &str> {
        self.row_ends.iter().enumerate().map(|(index, &end)| {
            let start = index
                .checked_sub(1)
                .map_or(self.head_len, |before| self.row_ends[before] + 1);
            &self.text[start..end]
        })
    }

    /// Whether rows were left out for their number, and nothing for its size.
    pub fn is_only_row_capped(&self) -> bool {
        matches!(self.stop, Some(Stop::CallerLimit | Stop::RowLimit))
            && self.first_cut.is_none()
            && !self.has_server_loss
    }

    /// For a caller who cannot follow the driver's advice. The note was fitted to that, so this must be no longer.
    pub fn advising(self, on_cut: &'static str, on_paging: &'static str) -> Self {
        Self {
            cut_advice: Some(on_cut),
            paging_advice: on_paging,
            ..self
        }
    }

    /// Adds the one row of `outputs`, which has [`Layout::Objects`] and a byte cap of its own.
    pub fn with_outputs(mut self, outputs: Self) -> Self {
        self.has_server_loss |= outputs.has_server_loss;
        self.masked_outputs = outputs.masked_values();
        self.warnings.add_all(&outputs.warnings);
        let (array, note) = outputs.into_objects();
        let object = Some(&array[1..array.len() - 1]).filter(|object| !object.is_empty());
        if object.is_some() || note.is_some() {
            self.outputs = Some((object.unwrap_or("{}").to_owned(), note.is_some()));
        }
        self
    }

    /// The members `warnings` and `masked`.
    fn doubts(&self) -> String {
        let mut members = self.warnings.member(self.warnings_room);
        let masked = self.masked_values();
        if masked > 0 {
            members += &format!(r#","masked":{masked}"#);
        }
        members
    }

    fn masked_values(&self) -> usize {
        self.masked_outputs + self.masked.iter().map(|&(_, values)| values).sum::<usize>()
    }

    fn closing_note(&mut self, layout: Layout) -> Option<String> {
        let outputs_cut = matches!(self.outputs, Some((_, true)));
        joined(
            self.fit(layout),
            outputs_cut.then(|| "OUT parameters were cut to fit.".into()),
        )
    }

    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            text: EMPTY_HEAD.to_owned(),
            head_len: EMPTY_HEAD.len(),
            row_ends: Vec::new(),
            stop: None,
            first_cut: None,
            short_first_row: None,
            masked: Vec::new(),
            masked_outputs: 0,
            warnings: Warnings::default(),
            warnings_room: WARNINGS_ROOM.min(limits.max_result_bytes / 4),
            has_server_loss: false,
            max_result_bytes: limits.max_result_bytes,
            max_cell_bytes: limits.max_cell_bytes,
            cut_advice: None,
            paging_advice: "Filter, aggregate, or page with ORDER BY and OFFSET.",
            outputs: None,
            is_cacheable: false,
            age: None,
        }
    }

    pub(super) fn clear(&mut self) {
        EMPTY_HEAD.clone_into(&mut self.text);
        self.head_len = EMPTY_HEAD.len();
        self.warnings = Warnings::default();
        self.has_server_loss = false;
        self.forget_rows();
    }

    fn forget_rows(&mut self) {
        self.row_ends.clear();
        self.masked.clear();
        self.stop = None;
        self.first_cut = None;
        self.short_first_row = None;
    }

    /// Starts the result afresh with these column names.
    pub(super) fn write_head(&mut self, names: &[&str]) -> Result<()> {
        let mut head = String::with_capacity(512);
        head.push_str(r#"{"columns":["#);
        for (index, name) in names.iter().enumerate() {
            if index > 0 {
                head.push(',');
            }
            push_json_string(&mut head, super::clip(name, self.max_result_bytes).0);
            if head.len() > self.max_result_bytes {
                break;
            }
        }
        head.push_str(r#"],"rows":["#);
        let room = self.max_text_len(Layout::Arrays).saturating_sub(head.len());
        if room < compact_tail(0, Some(NO_ROW_FITS)).len() {
            return Err(Error::invalid(format!(
                "the column names alone fill max_result_bytes ({}): select fewer columns, or give them short \
                 names with AS",
                self.max_result_bytes
            )));
        }
        self.head_len = head.len();
        self.text = head;
        self.forget_rows();
        Ok(())
    }

    /// The length of `text` past which the answer cannot fit, whatever ends it.
    pub(super) fn max_text_len(&self, layout: Layout) -> usize {
        let max_bytes =
            self.max_result_bytes
                .saturating_sub(if self.is_cacheable { AGE_ROOM } else { 0 });
        match layout {
            Layout::Arrays => max_bytes,
            Layout::Objects | Layout::SpacedObjects => max_bytes.saturating_add(self.head_len - 1),
        }
    }

    /// The length of a first row that fits beside any note, and leaves a little for warnings.
    pub(super) fn first_row_room(&self, layout: Layout) -> usize {
        self.max_text_len(layout)
            .saturating_sub(self.head_len + TAIL_ROOM + self.warnings_room / 4)
    }

    pub(super) fn end_row(&mut self, written: Written) {
        if written.masked > 0 {
            self.masked.push((self.row_ends.len(), written.masked));
        }
        if written.cut && self.first_cut.is_none() {
            let cap = if self.max_cell_bytes <= self.max_result_bytes {
                Cut::CellBytes
            } else {
                Cut::ResultBytes
            };
            self.first_cut = Some((self.row_ends.len(), cap));
        }
        self.row_ends.push(self.text.len());
    }

    /// Makes the short form of the first row the only row, if there is such a form.
    pub(super) fn use_short_first_row(&mut self) -> bool {
        let Some((row, written)) = self.short_first_row.take() else {
            return false;
        };
        self.text.truncate(self.head_len);
        self.text.push_str(&row);
        self.row_ends.clear();
        self.masked.clear();
        self.end_row(written);
        self.first_cut = Some((0, Cut::ResultBytes));
        true
    }

    /// Takes a little from the warnings, unless that would leave them less than `least` bytes.
    fn shorten_warnings(&mut self, least: usize) -> bool {
        let shorter = self
            .warnings
            .member(self.warnings_room)
            .len()
            .checked_sub(16);
        let Some(room) = shorter.filter(|&room| room >= least) else {
            return false;
        };
        self.warnings_room = room;
        true
    }

    /// Gives up rows from the end until the rest fits with its note, which it returns.
    pub(super) fn fit(&mut self, layout: Layout) -> Option<String> {
        loop {
            let note = self.note();
            // Braces and a space set the members apart in a second block of text.
            let doubts = Some(self.doubts().len())
                .filter(|&len| len > 0)
                .map_or(0, |len| len + 2);
            let room = self
                .max_text_len(layout)
                .saturating_sub(self.text.len() + doubts);
            let fits = room >= TAIL_ROOM
                || room
                    >= match layout {
                        Layout::Arrays => compact_tail(self.row_ends.len(), note.as_deref()).len(),
                        Layout::Objects | Layout::SpacedObjects => {
                            1 + note.as_ref().map_or(0, String::len)
                        }
                    };
            match self.row_ends.len() {
                _ if fits => return note,
                0 if self.shorten_warnings(0) => {}
                0 => return note.map(|_| NO_ROW_FITS.to_owned()),
                1 if self.use_short_first_row() || self.shorten_warnings(LEAST_WARNINGS_ROOM) => {}
                _ => {
                    self.row_ends.pop();
                    self.masked.pop_if(|(row, _)| *row == self.row_ends.len());
                    self.text
                        .truncate(self.row_ends.last().copied().unwrap_or(self.head_len));
                    self.stop = Some(Stop::ResultBytes);
                }
            }
        }
    }

    /// What was left out, if anything was, and how to get it.
    pub fn note(&self) -> Option<String> {
        let (rows, max_result, max_cell) = (
            self.row_ends.len(),
            self.max_result_bytes,
            self.max_cell_bytes,
        );
        let advice = self.paging_advice;
        let stop = self.stop.map(|stop| match stop {
            Stop::CallerLimit => {
                format!("More rows follow your limit ({rows}). Raise limit to see them.")
            }
            Stop::RowLimit => format!("More rows follow max_row_limit ({rows}). {advice}"),
            Stop::ResultBytes if rows == 0 => NO_ROW_FITS.to_owned(),
            Stop::ResultBytes => {
                format!("More rows would pass max_result_bytes ({max_result}). {advice}")
            }
        });
        let cut = self
            .first_cut
            .filter(|&(row, _)| row < rows)
            .map(|(_, cut)| match cut {
                Cut::CellBytes => {
                    let advice = self
                        .cut_advice
                        .unwrap_or("Select a substring for the rest.");
                    format!("Marked values were cut at max_cell_bytes ({max_cell}). {advice}")
                }
                Cut::ResultBytes => {
                    let advice = self
                        .cut_advice
                        .unwrap_or("Select fewer columns or a substring.");
                    format!(
                        "Marked values were cut to fit max_result_bytes ({max_result}). {advice}"
                    )
                }
            });
        joined(stop, cut).or_else(|| self.has_server_loss.then(|| SERVER_LOSS.into()))
    }
}

fn joined(first: Option<String>, second: Option<String>) -> Option<String> {
    match (first, second) {
        (Some(first), Some(second)) => Some(format!("{first} {second}")),
        (first, second) => first.or(second),
    }
}

fn compact_tail(row_count: usize, note: Option<&str>) -> String {
    let mut tail = format!(
        r#"],"row_count":{row_count},"truncated":{}"#,
        note.is_some()
    );
    if let Some(note) = note {
        tail.push_str(r#","note":"#);
        push_json_string(&mut tail, note);
    }
    tail.push('}');
    tail
}
