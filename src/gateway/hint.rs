//! Finds the hint for a result that has no rows or counts none. The query's answer never depends on it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::slice;
use std::time::{Duration, Instant};

use super::access::Access;
use super::run::Cause;
use super::sample::SPELLING_ROWS;
use super::scan::MOST_MENTIONS;
use crate::catalog::hint::{Finding, Suspect, is_key_lookup, tell_empty};
use crate::catalog::{Class, Probe, Sample, Stored, TableNotes, has_order, holds_settings};
use crate::error::{Kind, Result};
use crate::pattern::fold;
use crate::query::filters::{Filter, Filters};
use crate::query::{Statement, read_members};
use crate::rows::{self, Table};
use crate::runtime;
use crate::source::schema::{Column, Relation};

/// The server is told to stop by then, which leaves it time to say that it has, and keeps the connection.
const SERVER_TIME: Duration = Duration::from_millis(140);
/// After this the answer goes out regardless, and a query that is still running is stopped in the background.
const MOST_TIME: Duration = Duration::from_millis(185);
/// No further finding is added to a hint that would pass this.
const HINT_BYTES: usize = 400;
/// A longer row is taken for data without a closer look.
const LONGEST_ZERO_ROW: usize = 400;

impl Access<'_> {
    /// Gives a result with rows back at once.
    pub(super) async fn add_hint(&self, table: Table, statement: &Statement) -> Table {
        let is_zero = match (table.row_count(), table.all_rows()) {
            (0, Some(_)) => false,
            (1, Some(row)) if is_zero_row(row, statement.text()) => true,
            _ => return table,
        };
        match Box::pin(self.find_hint(statement, is_zero)).await {
            Some(hint) if !hint.is_empty() => table.with_hint(&hint),
            _ => table,
        }
    }

    async fn find_hint(&self, statement: &Statement, is_zero: bool) -> Option<String> {
        let give_up_at = self.deadline.min(Instant::now() + MOST_TIME);
        let access = self.briefly(SERVER_TIME);
        let language = self
            .policy
            .language()
            .ok()
            .filter(|_| self.policy.allows_samples())?;
        let found =
            Filters::find(language, statement, is_zero).filter(|it| !it.tables.is_empty())?;

        let gateway = self.call.caller().gateway();
        let mut hasher = DefaultHasher::new();
        self.policy.sight().hash(&mut hasher);
        found.tables.iter().for_each(|it| it.name.hash(&mut hasher));
        found
            .filters
            .iter()
            .for_each(|it| it.origins.hash(&mut hasher));
        let subject = hasher.finish();
        format!("{is_zero}{statement:?}").hash(&mut hasher);
        let query = hasher.finish();
        let given = &gateway.process.hints;
        if let Some(hint) = given.recall(query) {
            return Some(hint);
        }
        if !given.admit(subject, query) {
            return None;
        }

        let mut findings = Vec::new();
        let outcome = runtime::until(give_up_at, access.examine(&found, &mut findings)).await;
        let hint = join_findings(&findings);
        if matches!(outcome, Some(Ok(()))) {
            given.keep(query, &hint);
        }
        Some(hint)
    }

    /// Adds to `findings` as it goes, so that those made in time are kept.
    async fn examine(&self, found: &Filters, findings: &mut Vec<Finding>) -> Result<()> {
        let is_filtered = |at| {
            found
                .filters
                .iter()
                .flat_map(|it| &it.origins)
                .any(|it| it.0 == at)
        };
        let mut has_key_lookup = false;
        // A table without a filter can only be at fault by being empty, which is asked last.
        for wants_filtered in [true, false] {
            let tables = found
                .tables
                .iter()
                .zip(0..)
                .filter(|&(_, at)| is_filtered(at) == wants_filtered);
            for (mention, at) in tables.take(MOST_MENTIONS) {
                let is_optional = mention.is_optional;
                let is_settled = has_key_lookup || findings.iter().any(|it| it.is_firm);
                if !wants_filtered && (is_optional || is_settled) {
                    continue;
                }
                let relation = self.fetch_mentioned(mention).await?;
                let Some(relation) = relation.filter(Relation::is_stored) else {
                    continue;
                };
                let mut filters = pair_with_columns(found, at, &self.samplable(&relation));
                let count = filters.len();
                filters.retain(|(filter, column)| !is_key_lookup(filter, &relation, column));
                has_key_lookup |= filters.len() < count;
                let seems_empty = relation.likely_rows() == Some(0);
                if filters.is_empty() && (is_optional || (has_key_lookup && !seems_empty)) {
                    continue;
                }
                match self
                    .examine_table(&relation, &filters, found.is_sole, findings)
                    .await
                {
                    // The account may not read this table, which says nothing of the others.
                    Err(error) if matches!(error.kind, Kind::Engine | Kind::Refused) => {}
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    async fn examine_table(
        &self,
        relation: &Relation,
        filters: &[(&Filter, &Column)],
        is_sole: bool,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let style = self.style()?;
        let mut columns = self.samplable(relation);
        let is_empty;
        let mut sample = Sample::default();
        if filters.is_empty() {
            columns.truncate(1);
            let first = self.probe(Probe::new(relation, &columns, 1)).await?;
            is_empty = first.row_count() == 0 && !first.lacks_rows;
        } else {
            columns.retain(|column| filters.iter().any(|(_, it)| it.name == column.name));
            sample = self.sample(relation, &columns).await?;
            is_empty = sample.row_count() == 0 && sample.is_whole;
        }
        if is_empty {
            findings.push(tell_empty(relation, self.peek_at_map().as_deref(), &style));
        }
        let notes = TableNotes::find(&self.config().notes, &relation.name);
        for &(filter, column) in filters {
            let name = &column.name;
            if sample.values(name).next().is_none() || sample.is_masked(name) {
                continue;
            }
            // Judging takes this thread, so no timer could end it.
            if !self.has_time() {
                return Err(self.time_out(Cause::Stopped));
            }
            let more;
            let mut suspect = Suspect {
                filter,
                relation,
                column,
                legend: notes.meaning(name).legend,
                style: &style,
                values: sample.tally(name).into_iter().map(|it| it.0).collect(),
                is_whole: sample.is_whole,
                ends: Vec::new(),
                // At first only a value that passes under any collation clears the filter.
                is_proven: true,
            };
            if suspect.is_cleared() {
                continue;
            }
            suspect.is_proven = is_sole;
            if sample.is_whole
                && !is_sole
                && filter.is_plain_equality()
                && Class::of(&column.data_type).is_text()
            {
                if self.has_match(relation, column, filter).await? {
                    continue;
                }
                suspect.is_proven = true;
            } else if relation.is_indexed(name) && !sample.is_whole && !holds_settings(column) {
                more = self
                    .ask_index(relation, column, filter, &suspect.values)
                    .await?;
                let [ends, matches, others] = &more;
                if matches.row_count() > 0 || more.iter().any(|it| it.is_masked(name)) {
                    continue;
                }
                suspect.is_proven |= matches.is_whole;
                suspect.ends = ends.values(name).collect();
                for value in ends.values(name).chain(others.values(name)) {
                    if !suspect.values.contains(&value) {
                        suspect.values.push(value);
                    }
                }
            }
            findings.extend(suspect.explain());
        }
        Ok(())
    }

    /// Lets the engine compare a text, since only it knows the collation. The table must be a small one.
    async fn has_match(
        &self,
        relation: &Relation,
        column: &Column,
        filter: &Filter,
    ) -> Result<bool> {
        let wanted: Vec<_> = filter
            .values
            .iter()
            .map(|it| rows::quote(&it.text))
            .collect();
        let among: Vec<_> = wanted.iter().map(|json| Stored(json)).collect();
        let columns = [column];
        let probe = Probe {
            among: &among,
            ..Probe::new(relation, &columns, 1)
        };
        Ok(self.probe(probe).await?.row_count() > 0)
    }

    /// Reads what an index can add to a sample: the column's two ends, the values that the filter asks for, and
    /// those in another letter case that are not among `seen`. What was not asked for is empty, and not whole.
    async fn ask_index(
        &self,
        relation: &Relation,
        column: &Column,
        filter: &Filter,
        seen: &[Stored<'_>],
    ) -> Result<[Sample; 3]> {
        let columns = [column];
        let mut samples = [(); 3].map(|()| Sample::new(relation, &columns));
        if has_order(relation, column, self.policy.language()?) {
            for is_backwards in [false, true] {
                let probe = Probe {
                    order: slice::from_ref(&column.name),
                    is_backwards,
                    skips_nulls: true,
                    ..Probe::new(relation, &columns, 1)
                };
                samples[0].add_rows(&self.probe(probe).await?, 1);
            }
        }
        if !filter.is_plain_equality() {
            return Ok(samples);
        }
        let mut wanted = Vec::new();
        let mut others = Vec::new();
        for text in filter.values.iter().map(|it| &it.text) {
            wanted.push(rows::quote(text));
            others.extend([text.to_uppercase(), text.to_lowercase()].map(|it| rows::quote(&it)));
        }
        others.retain(|it| !wanted.contains(it) && !seen.contains(&Stored(it)));
        // A time that is given as text may be read in another way than the query's own was.
        if Class::of(&column.data_type) != Class::Time {
            for (sample, values) in samples[1..].iter_mut().zip([wanted, others]) {
                let values: Vec<_> = values.iter().map(|json| Stored(json)).collect();
                *sample = self
                    .look_up(relation, column, &values, SPELLING_ROWS)
                    .await?;
            }
        }
        Ok(samples)
    }
}

/// Whether a row has a 0 or a null, and besides only labels that the query itself spells out.
fn is_zero_row(row: &str, sql: &str) -> bool {
    if row.len() > LONGEST_ZERO_ROW || !(row.contains('0') || row.contains("null")) {
        return false;
    }
    let cells = serde_json::from_str(row)
        .ok()
        .and_then(|row| read_members(row).ok());
    let mut has_zero = false;
    for (_, cell) in cells.unwrap_or_default() {
        let cell = Stored(cell.get());
        if cell.is_null() || cell.number() == Some(0.0) {
            has_zero = true;
        } else if !cell.0.starts_with('"') || !sql.contains(&format!("'{}'", cell.text())) {
            return false;
        }
    }
    has_zero
}

/// The filters on the table at this position, each with its column if that is among `columns`.
fn pair_with_columns<'a>(
    found: &'a Filters,
    table: usize,
    columns: &[&'a Column],
) -> Vec<(&'a Filter, &'a Column)> {
    let pair = |filter: &'a Filter| {
        let (_, name) = filter.origins.iter().find(|(at, _)| *at == table)?;
        let exact = columns.iter().find(|it| it.name == *name);
        let column = exact.or_else(|| columns.iter().find(|it| fold(&it.name) == fold(name)))?;
        Some((filter, *column))
    };
    found.filters.iter().filter_map(pair).collect()
}

/// A finding that rests on a sample would only distract from one that is certain.
fn join_findings(findings: &[Finding]) -> String {
    let has_firm = findings.iter().any(|it| it.is_firm);
    let mut hint = String::new();
    for Finding { text, .. } in findings.iter().filter(|it| it.is_firm == has_firm) {
        if hint.is_empty() {
            hint += text;
        } else if !hint.contains(text) && hint.len() + text.len() < HINT_BYTES {
            hint.extend([" ", text]);
        }
    }
    hint
}
