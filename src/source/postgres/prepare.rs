//! Has a statement parsed, and settles the type of each parameter.
//!
//! A parameter starts with the type that the same literal would have. Some values that rowgate prints would then
//! miss their own row: the `real` 1.1 is not the `numeric` 1.1, and no `jsonb` or `bigint[]` equals an `integer[]`.
//! For those the server is asked which type it expects in that place.

use std::time::Instant;

use super::Postgres;
use super::parameters::{self, Parameter};
use super::session::{Description, Field};
use super::sqlstate;
use super::types::{Scalar, Type};
use super::wire::{Fault, ServerError};
use crate::error::{Error, Kind, Result};
use crate::query::Clearance;

/// The errors that another type for a parameter may cure.
const MISMATCHES: [&str; 3] = [
    sqlstate::UNDEFINED_FUNCTION,
    sqlstate::DATATYPE_MISMATCH,
    sqlstate::CANNOT_COERCE,
];

/// Why the server is asked for the types that it expects.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Doubt {
    MayBeReal,
    Mismatch,
}

impl Postgres {
    /// Opens the transaction, parses `sql` and gives its columns. Nothing of it runs yet.
    pub(super) async fn prepare(
        &mut self,
        sql: &str,
        clearance: Option<&Clearance>,
        parameters: &mut [Parameter<'_>],
        deadline: Instant,
    ) -> Result<Vec<Field>> {
        self.session.wire.clearance = clearance.cloned().map(Box::new);
        let settled = self
            .settle_types(sql, clearance, parameters, deadline)
            .await;
        settled.map_err(|fault| {
            let unknown_column = match &fault {
                Fault::Server(error) => error.unknown_column(sql),
                _ => None,
            };
            Error {
                unknown_column,
                ..self.session.explain(fault, Kind::Stale)
            }
        })
    }

    async fn settle_types(
        &mut self,
        sql: &str,
        clearance: Option<&Clearance>,
        parameters: &mut [Parameter<'_>],
        deadline: Instant,
    ) -> Result<Vec<Field>, Fault> {
        parameters::note_places(sql, parameters);
        self.adopt_types(Doubt::MayBeReal, sql, clearance, parameters, deadline)
            .await?;
        let mut outcome = self.describe(sql, clearance, parameters, deadline).await;
        if matches!(&outcome, Err(Fault::Server(error)) if MISMATCHES.contains(&&*error.code))
            && self
                .adopt_types(Doubt::Mismatch, sql, clearance, parameters, deadline)
                .await?
        {
            outcome = self.describe(sql, clearance, parameters, deadline).await;
        }
        let mut description = outcome?;
        if self.types.learn(&mut self.session, &description).await? {
            description = self.session.parse(sql, parameters).await?;
        }
        for (parameter, oid) in parameters.iter_mut().zip(description.parameter_oids) {
            parameter.kind = self.types.get(oid);
        }
        Ok(description.fields)
    }

    /// Gives doubtful parameters the type that the server expects, where that keeps their value. True if any changed.
    async fn adopt_types(
        &mut self,
        doubt: Doubt,
        sql: &str,
        clearance: Option<&Clearance>,
        parameters: &mut [Parameter<'_>],
        deadline: Instant,
    ) -> Result<bool, Fault> {
        let is_doubtful = |parameter: &Parameter<'_>| {
            parameter.is_typed_as_literal() && (doubt == Doubt::Mismatch || parameter.may_be_real())
        };
        if !parameters.iter().any(is_doubtful) {
            return Ok(false);
        }
        let mut trial: Vec<_> = parameters
            .iter()
            .map(|it| if is_doubtful(it) { it.inferred() } else { *it })
            .collect();
        let description = match self.describe(sql, clearance, &mut trial, deadline).await {
            // The types of literals stand, and the next parse reports whatever is still wrong.
            Err(Fault::Server(error)) if !error.is_fatal => return Ok(false),
            outcome => outcome?,
        };
        self.types.learn(&mut self.session, &description).await?;
        let mut has_changed = false;
        for (parameter, oid) in parameters.iter_mut().zip(description.parameter_oids) {
            if is_doubtful(parameter) && doubt.is_settled_by(self.types.get(oid), parameter) {
                has_changed |= parameter.oid != oid;
                parameter.oid = oid;
            }
        }
        Ok(has_changed)
    }

    async fn describe(
        &mut self,
        sql: &str,
        clearance: Option<&Clearance>,
        parameters: &mut [Parameter<'_>],
        deadline: Instant,
    ) -> Result<Description, Fault> {
        loop {
            let outcome = match clearance {
                Some(clearance) => {
                    Box::pin(self.begin_cleared(sql, parameters, clearance, deadline)).await
                }
                None => self.session.begin("", sql, parameters, &[], deadline).await,
            };
            match outcome {
                Err(Fault::Server(error))
                    if find_untyped_parameter(&error)
                        .and_then(|index| parameters.get_mut(index))
                        .is_some_and(Parameter::fall_back_to_text) => {}
                outcome => return outcome,
            }
        }
    }
}

impl Doubt {
    /// Other types would change the value or its order: an `integer` would round it, and `text` sort it by letter.
    fn is_settled_by(self, expected: Type, parameter: &Parameter<'_>) -> bool {
        match expected.scalar {
            Scalar::Float32 => !parameter.is_in_arithmetic,
            Scalar::Json => true,
            Scalar::Integer | Scalar::Numeric | Scalar::Float64 => {
                self == Self::Mismatch && expected.arrays > 0
            }
            _ => false,
        }
    }
}

/// The index of the parameter whose type the server could not infer. Every translation writes it as `$N`.
fn find_untyped_parameter(error: &ServerError) -> Option<usize> {
    if !matches!(
        &*error.code,
        sqlstate::INDETERMINATE_DATATYPE | sqlstate::AMBIGUOUS_PARAMETER
    ) {
        return None;
    }
    let (_, rest) = error.message.split_once('$')?;
    let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    let number: usize = digits.parse().ok()?;
    number.checked_sub(1)
}
