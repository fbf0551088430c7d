//! The functions of `SQLITE_ENABLE_PERCENTILE`, with the same results and errors.

use rusqlite::Result;
use rusqlite::functions::Context;
use rusqlite::types::ValueRef;

use super::budget::Budget;
use super::ranking::Ranking;
use super::{Accumulator, as_real, failure, numeric_argument};

pub const FUNCTIONS: &[(&str, Form)] = &[
    ("median", Form::Median),
    ("percentile", Form::Percent),
    ("percentile_cont", Form::Continuous),
    ("percentile_disc", Form::Discrete),
];

/// SQLite takes the fractions of two rows for the same if they are this close.
const FRACTION_TOLERANCE: f64 = 0.001;

/// How a function is told which value to find.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Median,
    /// Takes 0 to 100, and interpolates between two values.
    Percent,
    /// Takes 0 to 1, and interpolates between two values.
    Continuous,
    /// Takes 0 to 1, and gives one of the values.
    Discrete,
}

impl Form {
    pub fn arguments(self) -> i32 {
        if self == Self::Median { 1 } else { 2 }
    }
}

/// The state of one percentile over one group or frame.
pub struct Percentile {
    name: &'static str,
    form: Form,
    /// Which value is wanted, from 0 to 1, as the first row gave it.
    fraction: Option<f64>,
    values: Ranking,
}

impl Percentile {
    pub fn new(name: &'static str, form: Form, budget: &Budget) -> Self {
        Self {
            name,
            form,
            fraction: None,
            values: Ranking::new(budget),
        }
    }

    fn read_fraction(&self, row: &mut Context<'_>) -> Result<f64> {
        let scale: u8 = match self.form {
            Form::Median => return Ok(0.5),
            Form::Percent => 100,
            Form::Continuous | Form::Discrete => 1,
        };
        let fraction = as_real(numeric_argument(row, 1)).map(|given| given / f64::from(scale));
        fraction
            .filter(|fraction| (0.0..=1.0).contains(fraction))
            .ok_or_else(|| {
                failure(format!(
                    "the fraction argument to {}() is not between 0.0 and {scale}.0",
                    self.name
                ))
            })
    }
}

impl Accumulator for Percentile {
    fn add(&mut self, row: &mut Context<'_>) -> Result<()> {
        let name = self.name;
        let fraction = self.read_fraction(row)?;
        let first_fraction = *self.fraction.get_or_insert(fraction);
        if (first_fraction - fraction).abs() > FRACTION_TOLERANCE {
            return Err(failure(format!(
                "the fraction argument to {name}() is not the same for all input rows"
            )));
        }
        let input = row.get_raw(0);
        match as_real(input) {
            Some(value) if value.is_finite() => self.values.add(value),
            Some(_) => Err(failure(format!("Inf input to {name}()"))),
            None if matches!(input, ValueRef::Null) => Ok(()),
            None => Err(failure(format!("input to {name}() is not numeric"))),
        }
    }

    fn remove(&mut self, row: &mut Context<'_>) -> Result<()> {
        if let Some(value) = as_real(row.get_raw(0)) {
            self.values.remove_oldest(value);
        }
        Ok(())
    }

    fn value(&mut self) -> Result<Option<f64>> {
        let Some(fraction) = self.fraction else {
            return Ok(None);
        };
        let Some(last_rank) = self.values.len().checked_sub(1) else {
            return Ok(None);
        };
        let position = fraction * last_rank as f64;
        let rank = position as u64;
        let weight = position - rank as f64;
        let lower = self.values.get(rank)?;
        if self.form == Form::Discrete || weight == 0.0 {
            return Ok(lower);
        }
        let upper = self.values.get(rank + 1)?;
        Ok(lower
            .zip(upper)
            .map(|(lower, upper)| (1.0 - weight) * lower + weight * upper))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_fails, database, error, rows};

    const TABLE: &str = "CREATE TABLE r (v); INSERT INTO r VALUES (40), (10), (NULL), (30.0), (20)";

    #[test]
    fn results_are_sqlites() {
        let db = database(TABLE);
        for (query, expected) in [
            (
                "median(v), percentile(v, 25), percentile_cont(v, '0.75') FROM r",
                "25.0 17.5 32.5",
            ),
            (
                "percentile_disc(v, 0.9), percentile(v, 0), percentile(v, 100) FROM r",
                "30.0 10.0 40.0",
            ),
            ("median(v) FROM r WHERE 0", "NULL"),
            ("median(NULL) FROM r", "NULL"),
            (
                "median(v) OVER (ROWS 1 PRECEDING) FROM r",
                "40.0, 25.0, 10.0, 30.0, 25.0",
            ),
            (
                "median(v) OVER (ROWS BETWEEN 1 FOLLOWING AND 1 FOLLOWING) FROM r",
                "10.0, NULL, 30.0, 20.0, NULL",
            ),
        ] {
            assert_eq!(rows(&db, &format!("SELECT {query}")), expected, "{query}");
        }
    }

    #[test]
    fn errors_are_sqlites() {
        let db = database(TABLE);
        for (call, expected) in [
            (
                "percentile(v, 101)",
                "the fraction argument to percentile() is not between 0.0 and 100.0",
            ),
            (
                "percentile_cont(v, NULL)",
                "the fraction argument to percentile_cont() is not between 0.0 and 1.0",
            ),
            (
                "percentile(v, rowid)",
                "the fraction argument to percentile() is not the same for all input rows",
            ),
            ("median('1')", "input to median() is not numeric"),
            ("median(-1e999)", "Inf input to median()"),
        ] {
            assert_eq!(error(&db, &format!("SELECT {call} FROM r")), expected);
        }
    }

    #[test]
    fn every_kind_of_frame_agrees_with_the_plain_aggregate() {
        let db = database(
            "CREATE TABLE r AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 200)
             SELECT i * i % 61 AS t, nullif(i * 37 % 23, 5) AS v FROM n",
        );
        for frame in [
            "ROWS BETWEEN 3 PRECEDING AND 4 FOLLOWING",
            "ROWS BETWEEN 5 PRECEDING AND 2 PRECEDING",
            "ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
            "ROWS 6 PRECEDING EXCLUDE CURRENT ROW",
            "RANGE BETWEEN 2 FOLLOWING AND 3 FOLLOWING",
            "RANGE BETWEEN 3 PRECEDING AND 2 PRECEDING",
            "GROUPS 2 PRECEDING",
        ] {
            let sql = format!(
                "SELECT count(*) FROM (
                   SELECT median(v) OVER w AS middle, variance(v) OVER w AS spread, json_group_array(v) OVER w AS frame
                   FROM r WINDOW w AS (ORDER BY t {frame}))
                 WHERE (middle, spread) IS (SELECT median(value), variance(value) FROM json_each(frame))"
            );
            assert_eq!(rows(&db, &sql), "200", "{frame}");
        }
    }

    #[test]
    fn a_statement_cannot_hold_unlimited_percentiles() {
        let db = database("");
        let query = |count: u8| {
            let calls: Vec<_> = (0..count)
                .map(|percent| format!("percentile(i, {percent})"))
                .collect();
            let numbers =
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5001)";
            format!("{numbers} SELECT {} FROM n", calls.join(","))
        };
        assert_fails(&db, &query(100), "need more than 4 MiB");
        assert!(rows(&db, &query(60)).starts_with("1.0 51.0 101.0"));
    }
}
