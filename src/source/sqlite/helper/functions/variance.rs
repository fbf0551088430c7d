//! Variance and standard deviation, from exact sums.
//!
//! The variance of a sample is `(n * sum(x^2) - sum(x)^2) / (n * (n - 1))`. In floating point that subtraction
//! cancels the digits that matter, and Welford's method keeps the rounding error of a spike after the spike has
//! left a window. Here the sums are integers, so nothing is rounded until the final division.

use rusqlite::Result;
use rusqlite::functions::Context;
use rusqlite::types::ValueRef;

use super::wide::{Sign, Wide};
use super::{Accumulator, describe, failure, numeric_argument};

pub const FUNCTIONS: &[(&str, Form)] = &[
    ("stddev", Form::SampleDeviation),
    ("stddev_pop", Form::PopulationDeviation),
    ("stddev_samp", Form::SampleDeviation),
    ("stdev", Form::SampleDeviation),
    ("var_pop", Form::PopulationVariance),
    ("var_samp", Form::SampleVariance),
    ("variance", Form::SampleVariance),
];

/// Every double is a whole multiple of 2^-1074, so that is the unit in which values are summed.
const UNIT_BITS: usize = 1074;
/// The bits of a double that lie below its exponent.
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// Which measure of spread a function gives.
#[derive(Clone, Copy)]
pub enum Form {
    SampleDeviation,
    PopulationDeviation,
    SampleVariance,
    PopulationVariance,
}

/// The exact sums of one group or frame.
pub struct Variance {
    name: &'static str,
    form: Form,
    count: u64,
    sum: Wide,
    sum_of_squares: Wide,
}

impl Variance {
    pub fn new(name: &'static str, form: Form) -> Self {
        Self {
            name,
            form,
            count: 0,
            sum: Wide::ZERO,
            sum_of_squares: Wide::ZERO,
        }
    }

    /// Puts the row's value into the sums, or takes it out of them.
    fn update(&mut self, row: &mut Context<'_>, direction: Sign) -> Result<()> {
        let number = match numeric_argument(row, 0) {
            ValueRef::Null => return Ok(()),
            ValueRef::Integer(integer) => Exact::from_integer(integer),
            ValueRef::Real(real) if real.is_finite() => Exact::from_real(real),
            other => {
                return Err(failure(format!(
                    "input to {}() is not a finite number: {}; leave such rows out with WHERE or nullif()",
                    self.name,
                    describe(other)
                )));
            }
        };
        let sign = if number.is_negative == (direction == Sign::Minus) {
            Sign::Plus
        } else {
            Sign::Minus
        };
        self.sum.add_product(sign, number.mantissa, 1, number.shift);
        self.sum_of_squares.add_product(
            direction,
            number.mantissa,
            number.mantissa,
            2 * number.shift,
        );
        self.count = match direction {
            Sign::Plus => self.count + 1,
            Sign::Minus => self.count.saturating_sub(1),
        };
        Ok(())
    }

    /// `n * sum(x^2) - sum(x)^2`, which is never negative.
    fn numerator(&self) -> Wide {
        let mut numerator = Wide::ZERO;
        for (limb, shift) in self.sum_of_squares.parts() {
            numerator.add_product(Sign::Plus, limb, self.count, shift);
        }
        let sum = self.sum.absolute();
        for (a, shift_of_a) in sum.parts() {
            for (b, shift_of_b) in sum.parts() {
                numerator.add_product(Sign::Minus, a, b, shift_of_a + shift_of_b);
            }
        }
        numerator
    }
}

impl Accumulator for Variance {
    fn add(&mut self, row: &mut Context<'_>) -> Result<()> {
        self.update(row, Sign::Plus)
    }

    fn remove(&mut self, row: &mut Context<'_>) -> Result<()> {
        self.update(row, Sign::Minus)
    }

    fn value(&mut self) -> Result<Option<f64>> {
        let degrees_of_freedom = match self.form {
            Form::SampleDeviation | Form::SampleVariance => self.count.saturating_sub(1),
            Form::PopulationDeviation | Form::PopulationVariance => self.count,
        };
        if degrees_of_freedom == 0 {
            return Ok(None);
        }
        let (mantissa, shift) = self.numerator().round();
        let quotient = mantissa / (self.count as f64 * degrees_of_freedom as f64);
        let exponent = shift as i32 - 2 * UNIT_BITS as i32;
        // The root comes before the scaling, since a deviation can fit in a double when its square does not.
        Ok(Some(match self.form {
            Form::SampleDeviation | Form::PopulationDeviation => {
                scale(quotient.sqrt(), exponent / 2)
            }
            Form::SampleVariance | Form::PopulationVariance => scale(quotient, exponent),
        }))
    }
}

/// A number whose size is `mantissa * 2^shift` units.
struct Exact {
    is_negative: bool,
    mantissa: u64,
    shift: usize,
}

impl Exact {
    fn from_integer(integer: i64) -> Self {
        Self {
            is_negative: integer < 0,
            mantissa: integer.unsigned_abs(),
            shift: UNIT_BITS,
        }
    }

    fn from_real(real: f64) -> Self {
        let bits = real.abs().to_bits();
        let fraction = bits & ((1 << FRACTION_BITS) - 1);
        let is_negative = real < 0.0;
        match (bits >> FRACTION_BITS) as usize {
            // A subnormal number has no implied leading bit.
            0 => Self {
                is_negative,
                mantissa: fraction,
                shift: 0,
            },
            exponent => Self {
                is_negative,
                mantissa: fraction | 1 << FRACTION_BITS,
                shift: exponent - 1,
            },
        }
    }
}

/// `value * 2^exponent`, in steps, because the power alone may not fit in a double.
fn scale(mut value: f64, mut exponent: i32) -> f64 {
    while exponent != 0 {
        let step = exponent.clamp(-1000, 1000);
        value *= 2_f64.powi(step);
        exponent -= step;
    }
    value
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_fails, database, rows};

    fn over(calls: &str, values: &str) -> String {
        let values = values.replace(", ", "), (");
        rows(
            &database(""),
            &format!("WITH r(v) AS (VALUES ({values})) SELECT {calls} FROM r"),
        )
    }

    #[test]
    fn each_name_is_the_sample_or_the_population_form() {
        assert_eq!(
            over("stddev(v), stdev(v), stddev_samp(v)", "1, 4, 7"),
            "3.0 3.0 3.0"
        );
        assert_eq!(
            over("variance(v), var_samp(v), var_pop(v)", "1, 4, 7"),
            "9.0 9.0 6.0"
        );
        assert_eq!(over("stddev_pop(v)", "2, 4, 4, 4, 5, 5, 7, 9"), "2.0");
    }

    #[test]
    fn too_few_values_give_null() {
        assert_eq!(over("stddev(v), stddev_pop(v)", "5, NULL"), "NULL 0.0");
        assert_eq!(over("stddev(v), stddev_pop(v)", "NULL"), "NULL NULL");
        assert_eq!(rows(&database(""), "SELECT var_pop(1) WHERE 0"), "NULL");
    }

    #[test]
    fn no_size_of_value_loses_digits() {
        for (values, expected) in [
            ("1000000000.25, 1000000000.5, 1000000000.75", "0.25"),
            (
                "9223372036854775805, 9223372036854775806, 9223372036854775807",
                "1.0",
            ),
            (
                "-9223372036854775808, -9223372036854775806, -9223372036854775804",
                "2.0",
            ),
            ("-2.5, 0, 2.5", "2.5"),
            ("'1', ' 2.0', NULL, 3", "1.0"),
            ("0.1, 0.1, 0.1", "0.0"),
            ("-pow(2,1023), 0, pow(2,1023)", "8.98846567431158e307"),
            ("-pow(2,-1074), 0, pow(2,-1074)", "5e-324"),
        ] {
            assert_eq!(over("stddev(v)", values), expected, "{values}");
        }
    }

    #[test]
    fn a_spike_leaves_no_trace_in_a_moving_window() {
        let moving = over(
            "variance(v) OVER (ROWS 1 PRECEDING)",
            "0.1, 1e15, -0.1, -0.1, NULL, 1.5, 2, 2",
        );
        let variances: Vec<_> = moving.split(", ").collect();
        assert_eq!(variances[3..], ["0.0", "NULL", "NULL", "0.125", "0.0"]);
    }

    #[test]
    fn what_is_not_a_number_is_an_error() {
        let db = database("");
        for (value, shown) in [
            ("'n/a'", "'n/a'"),
            ("''", "''"),
            ("'5 V'", "'5 V'"),
            ("x'31'", "a blob"),
            ("1e999", "inf"),
        ] {
            let message = format!("input to stddev() is not a finite number: {shown};");
            assert_fails(&db, &format!("SELECT stddev({value})"), &message);
        }
    }
}
