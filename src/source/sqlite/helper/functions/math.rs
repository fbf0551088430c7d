//! The functions of `SQLITE_ENABLE_MATH_FUNCTIONS`, with the same results.
//!
//! An argument that is not a number gives NULL. So does a domain error, because SQLite stores NaN as NULL.

use std::f64::consts::PI;

use rusqlite::functions::Context;
use rusqlite::types::{Value, ValueRef};

use self::Formula::{Binary, Logarithm, Pi, Rounding, Unary};
use super::{as_real, numeric_argument};

pub const FUNCTIONS: &[(&str, Formula)] = &[
    ("acos", Unary(f64::acos)),
    ("acosh", Unary(|x| c::acosh(x))),
    ("asin", Unary(f64::asin)),
    ("asinh", Unary(|x| c::asinh(x))),
    ("atan", Unary(f64::atan)),
    ("atan2", Binary(f64::atan2)),
    ("atanh", Unary(|x| c::atanh(x))),
    ("ceil", Rounding(f64::ceil)),
    ("ceiling", Rounding(f64::ceil)),
    ("cos", Unary(f64::cos)),
    ("cosh", Unary(f64::cosh)),
    ("degrees", Unary(|x| x * (180.0 / PI))),
    ("exp", Unary(f64::exp)),
    ("floor", Rounding(f64::floor)),
    ("ln", Logarithm(f64::ln)),
    ("log", Logarithm(f64::log10)),
    ("log", Binary(log_to_base)),
    ("log10", Logarithm(f64::log10)),
    ("log2", Logarithm(f64::log2)),
    ("mod", Binary(|x, y| x % y)),
    ("pi", Pi),
    ("pow", Binary(f64::powf)),
    ("power", Binary(f64::powf)),
    ("radians", Unary(|x| x * (PI / 180.0))),
    ("sin", Unary(f64::sin)),
    ("sinh", Unary(f64::sinh)),
    ("sqrt", Unary(f64::sqrt)),
    ("tan", Unary(f64::tan)),
    ("tanh", Unary(f64::tanh)),
    ("trunc", Rounding(f64::trunc)),
];

/// How a function computes its result, and how many arguments it takes.
#[derive(Clone, Copy)]
pub enum Formula {
    Pi,
    Unary(fn(f64) -> f64),
    /// Gives NULL for zero, where the C library gives minus infinity.
    Logarithm(fn(f64) -> f64),
    /// Leaves an integer as it is.
    Rounding(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
}

impl Formula {
    pub fn arguments(self) -> i32 {
        match self {
            Pi => 0,
            Unary(_) | Logarithm(_) | Rounding(_) => 1,
            Binary(_) => 2,
        }
    }

    pub fn evaluate(self, call: &mut Context<'_>) -> Option<Value> {
        let mut real = |index| as_real(numeric_argument(call, index));
        let result = match self {
            Pi => PI,
            Unary(function) => function(real(0)?),
            Logarithm(function) => function(real(0).filter(|x| *x > 0.0)?),
            Binary(function) => function(real(0)?, real(1)?),
            Rounding(function) => match numeric_argument(call, 0) {
                ValueRef::Integer(integer) => return Some(Value::Integer(integer)),
                other => function(as_real(other)?),
            },
        };
        Some(Value::Real(result))
    }
}

fn log_to_base(base: f64, x: f64) -> f64 {
    if base <= 0.0 || base == 1.0 || x <= 0.0 {
        f64::NAN
    } else {
        x.ln() / base.ln()
    }
}

#[expect(
    unsafe_code,
    reason = "Rust's own formulas for these three overflow or lose digits, unlike C's"
)]
mod c {
    // SAFETY: these are the signatures of C99, and any argument is valid.
    unsafe extern "C" {
        pub safe fn acosh(x: f64) -> f64;
        pub safe fn asinh(x: f64) -> f64;
        pub safe fn atanh(x: f64) -> f64;
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{database, rows};

    // The expected values are those of SQLite 3.55 built with its own math functions.

    #[test]
    fn types_and_nulls_are_sqlites() {
        let db = database("");
        for (calls, expected) in [
            (
                "sqrt(4), sqrt('4'), sqrt(' 4e0 '), pow(2, '10')",
                "2.0 2.0 2.0 1024.0",
            ),
            (
                "sqrt('4x'), sqrt(''), sqrt(x'34'), sqrt('0x10'), sqrt('inf')",
                "NULL NULL NULL NULL NULL",
            ),
            (
                "sqrt(NULL), pow(NULL, 0), pow(1, NULL), ceil('a')",
                "NULL NULL NULL NULL",
            ),
            (
                "sqrt(-1), acos(2), acosh(0), pow(-8, 0.5), sin(1e999)",
                "NULL NULL NULL NULL NULL",
            ),
            (
                "ceil(1.2), ceiling(-0.5), floor(-1.2), trunc(-1.8)",
                "2.0 -0.0 -2.0 -1.0",
            ),
            (
                "ceil(3), floor('3'), floor('3.0'), trunc(9223372036854775807)",
                "3 3 3.0 9223372036854775807",
            ),
            (
                "ln(0), log(-1), log2(0), log(1, 5), log(0, 5), log(2, 0)",
                "NULL NULL NULL NULL NULL NULL",
            ),
            (
                "log(1000), log10(0.01), log2(8), log(2, 4), log(0.5, 4)",
                "3.0 -2.0 3.0 2.0 -2.0",
            ),
            (
                "mod(7, 2), mod(-7, 2), mod(7.5, -2), mod(1, 0)",
                "1.0 -1.0 1.5 NULL",
            ),
            (
                "exp(1000), pow(0, -1), atanh(-1), power(0, 0)",
                "inf inf -inf 1.0",
            ),
            (
                "pi(), degrees(pi()), radians(180) = pi()",
                "3.141592653589793 180.0 1",
            ),
        ] {
            assert_eq!(rows(&db, &format!("SELECT {calls}")), expected, "{calls}");
        }
    }

    #[test]
    fn each_name_has_its_own_formula() {
        let db = database("");
        // C libraries differ in the last digit.
        for (calls, expected) in [
            (
                "sin(0.5); cos(0.5); tan(0.5)",
                "0.479425539 0.877582562 0.54630249",
            ),
            (
                "asin(0.3); acos(0.3); atan(0.3); atan2(1, -2)",
                "0.304692654 1.266103673 0.291456794 2.677945045",
            ),
            (
                "sinh(0.5); cosh(0.5); tanh(0.5)",
                "0.521095305 1.127625965 0.462117157",
            ),
            (
                "asinh(-1.5e308); acosh(1.5e308); atanh(0.5)",
                "-710.294820931 710.294820931 0.549306144",
            ),
            ("exp(2); ln(3)", "7.389056099 1.098612289"),
        ] {
            let rounded: Vec<_> = calls
                .split(';')
                .map(|call| format!("round({call}, 9)"))
                .collect();
            assert_eq!(
                rows(&db, &format!("SELECT {}", rounded.join(","))),
                expected,
                "{calls}"
            );
        }
    }
}
