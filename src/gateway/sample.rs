//! The reads that rowgate makes unasked. Each passes the policy and the masking of a query, and is on record.

use std::time::{Duration, Instant};

use super::access::Access;
use super::policy::Query;
use super::read::Read;
use crate::catalog::{
    Class, Probe, Sample, Stored, convert_for_column, has_order, holds_settings, list_orders,
    may_name_settings,
};
use crate::config::Limits;
use crate::error::{Error, Kind, Result};
use crate::query::Language;
use crate::rows::{Layout, ResultSet};
use crate::rules::Author;
use crate::source::schema::{Column, Relation};

/// A table with no more rows than this is read whole. Of a larger one, two thirds are its first rows.
const MOST_ROWS: usize = 3000;
/// The MongoDB driver needs a round trip for every few dozen documents.
const MOST_DOCUMENTS: usize = 600;
/// The rows of a look-up that only has to show how a value is spelled.
pub const SPELLING_ROWS: usize = 50;
/// A wide table gives fewer rows, so that neither of these is passed in one probe.
const MOST_CELLS: usize = 120_000;
const MOST_BYTES: usize = 768 << 10;
const CELL_BYTES: usize = 256;
/// The most probes of one row that look for the columns which made a sample fail.
const MOST_TRIALS: usize = 24;

impl<'a> Access<'a> {
    /// The same access for work that the call can do without, which has to end within `limit`.
    pub fn briefly(&self, limit: Duration) -> Self {
        Self {
            deadline: self.deadline.min(Instant::now() + limit),
            is_optional: true,
            ..*self
        }
    }

    pub fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// The columns of a table whose values may be read unasked.
    pub fn samplable<'r>(&self, relation: &'r Relation) -> Vec<&'r Column> {
        let columns = relation.columns.iter();
        columns
            .filter(|column| self.policy.may_sample(column))
            .collect()
    }

    /// Reads the first rows of a table, and its last ones too if an index leads to them.
    ///
    /// A column that the server will not give is left out, so the sample may have fewer than were asked for. It has
    /// more if one may hold settings, since only the rest of a row shows that a setting is a credential.
    pub async fn sample(&self, relation: &Relation, columns: &[&Column]) -> Result<Sample> {
        let mut columns = columns.to_vec();
        if columns.iter().any(|it| holds_settings(it)) {
            for column in self.samplable(relation) {
                if may_name_settings(column) && columns.iter().all(|it| it.name != column.name) {
                    columns.push(column);
                }
            }
        }
        Box::pin(self.sample_readable(relation, &columns)).await
    }

    /// Finds which of `values` a column has, in at most `rows` rows. An index must lead with it: see [`Relation::is_indexed`].
    pub async fn look_up(
        &self,
        relation: &Relation,
        column: &Column,
        values: &[Stored<'_>],
        rows: usize,
    ) -> Result<Sample> {
        if !relation.is_indexed(&column.name) {
            return Err(Error::refused("no index leads with this column"));
        }
        let convert = |&value| convert_for_column(value, column);
        let values: Vec<_> = values.iter().filter_map(convert).collect();
        let among: Vec<_> = values.iter().map(|json| Stored(json)).collect();
        let columns = [column];
        let mut sample = Sample::new(relation, &columns);
        sample.is_whole = true;
        if !among.is_empty() {
            // Without the order, a planner scans for a value that it takes to be common.
            let is_ordered = has_order(relation, column, self.policy.language()?);
            let probe = Probe {
                among: &among,
                order: is_ordered
                    .then_some(&column.name)
                    .map_or(&[], std::slice::from_ref),
                ..Probe::new(relation, &columns, rows)
            };
            let result = self.probe(probe).await?;
            sample.add_rows(&result, probe.rows);
            sample.is_whole = is_whole(&result, probe.rows);
        }
        Ok(sample)
    }

    pub(super) async fn probe(&self, probe: Probe<'_>) -> Result<ResultSet> {
        match Box::pin(self.run_probe(probe)).await {
            // Another order or fewer columns would only wait again.
            Err(error) if error.is_lock_wait => {
                Err(Error::new(Kind::Timeout, "the table is locked"))
            }
            outcome => outcome,
        }
    }

    async fn sample_readable(&self, relation: &Relation, columns: &[&Column]) -> Result<Sample> {
        let error = match self.read_in_best_order(relation, columns).await {
            Err(error) if error.kind == Kind::Engine => error,
            outcome => return outcome,
        };
        let mut readable = self.find_readable(relation, columns).await;
        if readable.len() == columns.len() {
            // The first row can be read, so a later one has a value that cannot, such as a huge one.
            let may_be_huge = |class| matches!(class, Class::LongText | Class::Other);
            readable.retain(|column| !may_be_huge(Class::of(&column.data_type)));
        }
        if readable.is_empty() || readable.len() == columns.len() {
            return Err(error);
        }
        self.read_in_best_order(relation, &readable).await
    }

    /// A key that is blocked, or that the account may not read, costs the last rows and not the sample.
    async fn read_in_best_order(&self, relation: &Relation, columns: &[&Column]) -> Result<Sample> {
        let language = self.policy.language()?;
        let most = match language {
            Language::Mongo => MOST_DOCUMENTS,
            _ => MOST_ROWS,
        };
        // One row more shows that the table goes on.
        let rows = most.min(MOST_CELLS / columns.len().max(1)) + 1;
        let unordered = Probe::new(relation, columns, rows);
        let mut orders = list_orders(relation, language).into_iter();
        loop {
            let order = orders.next();
            let probe = Probe {
                order: order.as_slice(),
                ..unordered
            };
            let first = match self.probe(probe).await {
                Err(it) if order.is_some() && matches!(it.kind, Kind::Engine | Kind::Refused) => {
                    continue;
                }
                outcome => outcome?,
            };
            let mut sample = Sample::new(relation, columns);
            sample.is_whole = is_whole(&first, rows);
            let kept = first.row_count().min(rows - 1);
            // The last rows take the place of as many of the first, so that no row can be among both.
            let backwards = Probe {
                is_backwards: true,
                rows: kept / 3,
                ..probe
            };
            let mut last = None;
            if !sample.is_whole && order.is_some() && backwards.rows > 0 {
                last = self.probe(backwards).await.ok();
            }
            sample.has_both_ends = last.is_some();
            sample.add_rows(&first, kept - last.as_ref().map_or(0, ResultSet::row_count));
            if let Some(last) = last {
                sample.add_rows(&last, backwards.rows);
            }
            // The plan, and so the order of equal rows, can depend on hidden rows and on the indexes of hidden columns.
            if self.policy.rules().is_some() && !probe.has_unique_order() {
                sample.forget_order();
            }
            return Ok(sample);
        }
    }

    /// Halves the columns until those are left of which the server gives a first row.
    async fn find_readable<'c>(
        &self,
        relation: &Relation,
        columns: &[&'c Column],
    ) -> Vec<&'c Column> {
        let mut readable = Vec::new();
        let mut untried = vec![columns];
        for _ in 0..MOST_TRIALS {
            let Some(part) = untried.pop() else {
                break;
            };
            match self.probe(Probe::new(relation, part, 1)).await {
                Ok(_) => readable.extend(part),
                Err(error) if error.kind == Kind::Engine && part.len() > 1 => {
                    let (first, second) = part.split_at(part.len() / 2);
                    untried.extend([second, first]);
                }
                Err(error) if error.kind == Kind::Timeout => break,
                Err(_) => {}
            }
        }
        readable
    }

    async fn run_probe(&self, probe: Probe<'_>) -> Result<ResultSet> {
        self.policy.check_probe(&probe, self.may_read_views)?;
        if !self.has_time() {
            return Err(Error::new(Kind::Timeout, "the time for samples is up"));
        }
        let relation = probe.relation;
        // A parent's figures leave out the tables that inherit from it, as its key does.
        let size = relation.row_estimate.max(relation.rough_rows);
        let size = size.filter(|_| !relation.has_unordered_key);
        // The server would read on until enough rows have passed the policy.
        if relation.has_row_security && size.is_none_or(|rows| rows > MOST_ROWS as u64) {
            return Err(Error::refused(
                "under row security, a sample could read all of a large table",
            ));
        }
        let style = self.style()?;
        let (sql, params) = probe.write(&style)?;
        let query = Query {
            sql: &sql,
            params,
            ..Query::default()
        };
        let statement = self.policy.check_read(&query)?;
        let limits = Limits {
            max_row_limit: probe.rows,
            max_result_bytes: MOST_BYTES,
            max_cell_bytes: self.sampled_cell_bytes(),
            ..self.limits
        };
        self.call.note_sampled_table(&probe.relation.name);
        let run = async |statement| {
            let sink = self.policy.build_sink(&limits, None, Layout::Arrays);
            let read = Read { statement, sink };
            match style.language {
                #[cfg(feature = "mongodb")]
                Language::Mongo => self.read_fields(read, &probe, &limits).await,
                _ => Ok(self.run(read).await?.sink.finish().into_result()),
            }
        };
        let (result, visible) = self.clear_and_run(statement, Author::Rowgate, run).await?;
        self.call.note_sampled_rows(result.row_count());
        // Which rows come first could follow the index of a hidden column. One row only shows that there is any.
        let is_engines_choice = probe.order.is_empty() && !is_whole(&result, probe.rows);
        if is_engines_choice && probe.rows > 1 && visible.iter().any(|it| it.has_hidden_order) {
            return Err(Error::refused(
                "under access rules, a large table needs a key to be sampled by",
            ));
        }
        Ok(result)
    }

    /// A sample's values are cut at this length.
    pub(super) fn sampled_cell_bytes(&self) -> usize {
        CELL_BYTES.min(self.limits.max_cell_bytes)
    }
}

fn is_whole(result: &ResultSet, rows_asked: usize) -> bool {
    result.row_count() < rows_asked && !result.lacks_rows
}
