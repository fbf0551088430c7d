//! The limits under which rows and their BLOBs are fetched.

use crate::error::Error;

/// How much of a result is wanted.
#[derive(Clone, Copy)]
pub struct FetchLimits {
    pub rows: usize,
    pub row_bytes: usize,
    pub blob_bytes: usize,
    /// Whether the statement runs to its end even when no more rows are wanted.
    pub must_finish: bool,
}

impl FetchLimits {
    /// For rowgate's own queries, whose rows are short and have no BLOBs.
    pub const NONE: Self = Self {
        rows: usize::MAX,
        row_bytes: usize::MAX,
        blob_bytes: 0,
        must_finish: false,
    };

    pub fn row_too_long(self) -> Error {
        let remedy = "select fewer columns, or part of a long value with SUBSTRING";
        Error::engine(format!(
            "a row is longer than max_row_bytes ({}); {remedy}",
            self.row_bytes
        ))
    }
}
