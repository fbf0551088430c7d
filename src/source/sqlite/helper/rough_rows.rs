//! Guesses how many rows a table has from a few pages at its two ends, for a file that was never analysed.

use rusqlite::{Connection, Result};

use super::analysis::quote_name;
use crate::source::schema::Relation;

/// How many rowids are read at the start of a table.
const FIRST_ROWS: usize = 32;
/// So many rows at each end are passed over, since ids such as -1 and 999999 often stand for "none" or "other".
const ODD_ROWS: usize = 8;
/// A table without rowids shows its size only by being read, up to this many rows.
const MOST_READ_ROWS: u32 = 1000;
/// Once a scan has read this many rows of such tables, it reads only [`FIRST_ROWS`] of each.
const MOST_READ_ROWS_IN_ALL: u32 = 200_000;
/// The least that a row takes beside a byte for each column: its pointer, its length, its rowid and its header.
const ROW_OVERHEAD_BYTES: u64 = 5;

/// Makes the guesses of one scan.
pub struct Guesser<'db> {
    db: &'db Connection,
    file_bytes: u64,
    rows_read: u32,
}

impl<'db> Guesser<'db> {
    pub fn new(db: &'db Connection, is_for_rules: bool) -> Result<Self> {
        if is_for_rules {
            // Hidden tables count towards the file's size and the rows read, so neither may shape a guess.
            return Ok(Self {
                db,
                file_bytes: u64::MAX,
                rows_read: MOST_READ_ROWS_IN_ALL,
            });
        }
        let read_number = |pragma| db.query_row(pragma, [], |row| row.get::<_, i64>(0));
        let file_bytes = read_number("PRAGMA page_count")? * read_number("PRAGMA page_size")?;
        Ok(Self {
            db,
            file_bytes: file_bytes.unsigned_abs(),
            rows_read: 0,
        })
    }

    /// Guesses the rows of an ordinary table, whose columns are filled in.
    pub fn guess(&mut self, table: &Relation) -> Result<u64> {
        let name = quote_name(&table.name.name);
        // To order by a column of this name would sort the whole table.
        let hides_rowid =
            (table.columns.iter()).any(|column| column.name.eq_ignore_ascii_case("_rowid_"));
        let by_rowid = format!("SELECT _rowid_ FROM {name} ORDER BY 1");
        let mut first = match self.db.prepare(&by_rowid) {
            Ok(statement) if !hides_rowid => statement,
            _ => return self.read_some_rows(&name),
        };
        let mut ids = [0_i64; FIRST_ROWS];
        let mut rows = first.raw_query();
        for (count, id) in (0..).zip(&mut ids) {
            match rows.next()? {
                Some(row) => *id = row.get(0)?,
                None => return Ok(count),
            }
        }
        let near_end = format!("{by_rowid} DESC LIMIT 1 OFFSET {ODD_ROWS}");
        let near_end: i64 = self.db.query_row(&near_end, [], |row| row.get(0))?;

        // A rowid may be a time or a part number, so the first rows tell how far apart the ids lie.
        let sample = &ids[ODD_ROWS..];
        let step = ids[FIRST_ROWS - 1].abs_diff(sample[0]) as f64 / (sample.len() - 1) as f64;
        let steps = near_end.abs_diff(sample[0]) as f64 / step;
        let guess = (steps as u64).saturating_add(2 * ODD_ROWS as u64 + 1);
        let most = self.file_bytes / (table.columns.len() as u64 + ROW_OVERHEAD_BYTES);
        Ok(guess.min(most).max(FIRST_ROWS as u64))
    }

    fn read_some_rows(&mut self, quoted_name: &str) -> Result<u64> {
        let limit = if self.rows_read < MOST_READ_ROWS_IN_ALL {
            MOST_READ_ROWS
        } else {
            FIRST_ROWS as u32
        };
        let sql = format!("SELECT count(*) FROM (SELECT 1 FROM {quoted_name} LIMIT {limit})");
        let count: u32 = self.db.query_row(&sql, [], |row| row.get(0))?;
        self.rows_read = self.rows_read.saturating_add(count);
        Ok(count.into())
    }
}
