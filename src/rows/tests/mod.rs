mod caps;
mod column_types;
mod values;
mod warnings;

use std::time::Duration;

use super::{Layout, Row, Sink, Table};
use crate::config::Limits;

/// A sink with its columns set, and a row cap of 100.
pub(super) fn sink(
    max_result_bytes: usize,
    max_cell_bytes: usize,
    layout: Layout,
    columns: &[&str],
) -> Sink {
    let mut sink = Sink::new(&limits(max_result_bytes, max_cell_bytes), None, layout);
    sink.set_columns(columns.iter().copied()).unwrap();
    sink
}

pub(super) fn limits(max_result_bytes: usize, max_cell_bytes: usize) -> Limits {
    let query_timeout = Duration::from_secs(1);
    Limits {
        max_row_limit: 100,
        max_result_bytes,
        max_cell_bytes,
        query_timeout,
        ..Limits::default()
    }
}

/// The text of one row without its brackets, and whether the result has a note.
pub(super) fn one_row(mut sink: Sink, fill: impl FnMut(&mut Row<'_>)) -> (String, bool) {
    assert!(sink.push(fill).is_continue());
    let result = sink.finish().into_result();
    let row = result.each_row().next().unwrap();
    (row[1..row.len() - 1].to_owned(), result.note.is_some())
}

/// The text of a result in the default shape.
pub(super) fn compact(table: Table) -> String {
    crate::json::to_string(&table.into_result().compact())
}

/// Up to `most` of `pieces`, joined.
pub(super) fn mix(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most))
        .map(|_| pieces[random.usize(..pieces.len())])
        .collect()
}
