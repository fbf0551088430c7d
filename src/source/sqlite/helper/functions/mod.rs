//! The SQL functions that rowgate adds to SQLite. `docs/sqlite-functions.md` describes them.
//!
//! SQLite has math and percentile functions of its own, but only behind compile flags that `cargo install` can
//! ignore. These are written here so that every build has them.
//!
//! rusqlite's glue is generic, so all functions pass through one closure type and one aggregate type.

mod budget;
mod like;
mod math;
mod percentile;
mod queue;
mod ranking;
mod regexp;
#[cfg(test)]
pub(super) mod testing;
mod time_bucket;
mod timestamp;
mod variance;
mod wide;
mod width;

use std::cell::Cell;
use std::panic::AssertUnwindSafe;

use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Error, Result};

use self::budget::Budget;
use self::math::Formula;
use super::encoding;
use super::spill::TempFile;

thread_local! {
    /// Whether errors leave values out, since a row filter may call a function on a hidden row.
    pub static HIDES_VALUES: Cell<bool> = const { Cell::new(false) };
}

/// Adds the functions to a connection. Call it before the schema is read, which may use them.
pub fn register(db: &Connection) -> Result<()> {
    let budget = Budget::default();
    for &(name, formula) in math::FUNCTIONS {
        add_scalar(db, name, Scalar::Math(formula))?;
    }
    add_scalar(db, "regexp", Scalar::Regexp(budget.clone()))?;
    add_scalar(db, "time_bucket", Scalar::TimeBucket)?;
    if !encoding::is_utf8() {
        for (name, matcher) in like::FUNCTIONS {
            add_scalar(db, name, Scalar::Like(matcher))?;
        }
    }
    for &(name, form) in percentile::FUNCTIONS {
        let start = Start::Percentile(form, budget.clone());
        db.create_window_function(name, form.arguments(), FLAGS, Statistic { name, start })?;
    }
    for &(name, form) in variance::FUNCTIONS {
        let start = Start::Variance(form);
        db.create_window_function(name, 1, FLAGS, Statistic { name, start })?;
    }
    Ok(())
}

/// Views, generated columns and indexes may call only functions that have these flags.
const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_INNOCUOUS);

/// A function of one row, with what it needs to run.
enum Scalar {
    Math(Formula),
    Regexp(Budget),
    TimeBucket,
    Like(like::Matcher),
}

fn add_scalar(db: &Connection, name: &str, scalar: Scalar) -> Result<()> {
    let arguments = match &scalar {
        Scalar::Math(formula) => formula.arguments(),
        Scalar::Regexp(_) | Scalar::TimeBucket => 2,
        Scalar::Like(matcher) => matcher.arguments(),
    };
    db.create_scalar_function(name, arguments, FLAGS, move |call| match &scalar {
        Scalar::Math(formula) => Ok(formula.evaluate(call).unwrap_or(Value::Null)),
        Scalar::Regexp(budget) => regexp::evaluate(call, budget),
        Scalar::TimeBucket => time_bucket::evaluate(call),
        Scalar::Like(matcher) => like::evaluate(call, *matcher),
    })
}

/// The state of an aggregate over one group or window frame.
trait Accumulator: Send {
    fn add(&mut self, row: &mut Context<'_>) -> Result<()>;

    /// Takes out the oldest row, which has left the window's frame.
    fn remove(&mut self, row: &mut Context<'_>) -> Result<()>;

    fn value(&mut self) -> Result<Option<f64>>;
}

/// What SQLite holds for one group or frame. A panic fails the statement, so no row is ever returned from a
/// half-changed state.
type State = AssertUnwindSafe<Box<dyn Accumulator>>;

/// An aggregate that is a window function too.
struct Statistic {
    name: &'static str,
    start: Start,
}

/// What it takes to start an [`Accumulator`].
enum Start {
    Percentile(percentile::Form, Budget),
    Variance(variance::Form),
}

impl Aggregate<State, Option<f64>> for Statistic {
    fn init(&self, _: &mut Context<'_>) -> Result<State> {
        Ok(AssertUnwindSafe(match &self.start {
            Start::Percentile(form, budget) => {
                Box::new(percentile::Percentile::new(self.name, *form, budget))
            }
            Start::Variance(form) => Box::new(variance::Variance::new(self.name, *form)),
        }))
    }

    fn step(&self, row: &mut Context<'_>, state: &mut State) -> Result<()> {
        state.add(row)
    }

    fn finalize(&self, _: &mut Context<'_>, mut state: Option<State>) -> Result<Option<f64>> {
        self.value(state.as_mut())
    }
}

impl WindowAggregate<State, Option<f64>> for Statistic {
    fn value(&self, state: Option<&mut State>) -> Result<Option<f64>> {
        state.map_or(Ok(None), |state| state.value())
    }

    fn inverse(&self, row: &mut Context<'_>, state: &mut State) -> Result<()> {
        state.remove(row)
    }
}

/// An argument, which SQLite first turns into a number if it is text that looks like one.
fn numeric_argument<'call>(call: &'call mut Context<'_>, index: usize) -> ValueRef<'call> {
    call[index].numeric_type();
    call.get_raw(index)
}

fn as_real(value: ValueRef<'_>) -> Option<f64> {
    match value {
        ValueRef::Integer(integer) => Some(integer as f64),
        ValueRef::Real(real) => Some(real),
        _ => None,
    }
}

/// An error that fails the statement with this message.
fn failure(message: String) -> Error {
    Error::UserFunctionError(message.into())
}

/// Names a value in an error. Long text is left out rather than cut, since a mask would not match half a secret.
fn describe(value: ValueRef<'_>) -> String {
    match value {
        _ if HIDES_VALUES.get() => "a value".to_owned(),
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(integer) => integer.to_string(),
        ValueRef::Real(real) => zmij::Buffer::new().format(real).to_owned(),
        ValueRef::Text(text) if text.len() <= 64 && !text.contains(&0) => {
            format!("'{}'", encoding::current().decode(text).0)
        }
        ValueRef::Text(_) => "a text value".to_owned(),
        ValueRef::Blob(_) => "a blob".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::testing::{database, rows};

    #[test]
    fn an_untrusted_schema_may_use_the_functions() {
        let db = database(
            "PRAGMA trusted_schema = OFF;
             CREATE TABLE r (ts, v, root AS (sqrt(v)), CHECK (ts REGEXP '^2'));
             CREATE INDEX by_hour ON r (time_bucket('1 hour', ts));
             CREATE VIEW summary AS SELECT median(root), variance(root) FROM r;
             INSERT INTO r VALUES ('2024-01-02 03:04', 4), ('2024-01-02 04:04', 16)",
        );
        assert_eq!(rows(&db, "SELECT * FROM summary"), "3.0 2.0");
        let lookup = "SELECT v FROM r WHERE time_bucket('1 hour', ts) = '2024-01-02 04:00:00'";
        assert_eq!(rows(&db, lookup), "16");
        assert!(rows(&db, &format!("EXPLAIN QUERY PLAN {lookup}")).contains("by_hour"));
    }
}
