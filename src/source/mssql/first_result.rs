//! Fills a sink from the first result set of an answer, and tells it what was doubtful or left out.

use std::ops::ControlFlow::{self, Break, Continue};

use super::reader::Remarks;
use super::values::{CellWriter, Datum};
use super::wire::Event;
use crate::error::Result;
use crate::rows::Sink;

/// Takes the events of one answer. Rows of any result set after the first are only noted as lost.
pub struct FirstResult<'a> {
    sink: &'a mut Sink,
    cells: CellWriter,
    result_sets: usize,
    has_dropped_rows: bool,
    outcome: Result<()>,
}

impl<'a> FirstResult<'a> {
    pub fn new(sink: &'a mut Sink, repairs_turkish: bool) -> Self {
        Self {
            sink,
            cells: CellWriter::new(repairs_turkish),
            result_sets: 0,
            has_dropped_rows: false,
            outcome: Ok(()),
        }
    }

    pub fn take(&mut self, event: Event<'_>) -> ControlFlow<()> {
        match event {
            Event::Columns(names) => {
                self.result_sets = self.result_sets.saturating_add(1);
                if self.result_sets == 1 {
                    self.outcome = self.sink.set_columns(names.iter().copied());
                }
            }
            Event::Row(data) if self.result_sets == 1 && !self.has_failed() => {
                self.sink
                    .push(|row| data.iter().for_each(|&datum| self.cells.write(datum, row)))?;
            }
            Event::Row(_) => self.has_dropped_rows = true,
        }
        if self.has_failed() {
            Break(())
        } else {
            Continue(())
        }
    }

    /// Takes a procedure's outputs. Its return code comes first, and is shown only if it is not 0 or NULL.
    pub fn take_outputs(&mut self, names: &[String], row: &[Datum<'_>]) {
        let skipped = usize::from(matches!(row, [Datum::Integer(0) | Datum::Null, ..]));
        let names: Vec<_> = names.iter().skip(skipped).map(String::as_str).collect();
        if !names.is_empty() {
            _ = self.take(Event::Columns(&names));
            _ = self.take(Event::Row(&row[skipped..]));
        }
    }

    pub fn has_failed(&self) -> bool {
        self.outcome.is_err()
    }

    pub fn finish(self, remarks: &Remarks) -> Result<()> {
        if self.result_sets == 0 {
            self.sink.set_columns([])?;
        }
        for warning in &remarks.warnings {
            self.sink
                .warn(&format!("{} (message {})", warning.message, warning.number));
        }
        if self.cells.met_broken_unicode {
            self.sink
                .warn("Half of a Unicode character was replaced with U+FFFD.");
        }
        if remarks.had_totals {
            self.sink
                .warn_of_loss("The totals of a COMPUTE clause are left out. Use GROUP BY.");
        }
        if self.has_dropped_rows {
            self.sink.warn_of_loss(&format!(
                "Only the first of {} result sets is shown.",
                self.result_sets
            ));
        }
        self.outcome
    }
}
