//! One call at one source. The files beside this one add what it can do there: `read`, `write`, `procedure`, `scan`,
//! `map` and `sample`.

use std::time::Instant;

use async_trait::async_trait;

use super::byte_budget::Reservation;
use super::call::Call;
use super::policy::{Policy, Query};
use super::run::{Cause, Runner};
use crate::config::{Limits, SourceConfig};
use crate::error::{Error, Result};
use crate::query::Value;
use crate::rows::{Sink, Table};
use crate::source::{Connection, Health, Job};

/// The only way to a database. It needs a [`Call`], and applies its [`Policy`] to all that it does.
pub struct Access<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) policy: Policy<'a>,
    pub(super) limits: Limits,
    /// Everything that the call does at this source has to end by then.
    pub(super) deadline: Instant,
    /// Whether the work is rowgate's own and has a short deadline, so that its failure never marks the source as down.
    pub(super) is_optional: bool,
    /// Whether a probe may evaluate a view, which only a caller who names it can ask for.
    pub(super) may_read_views: bool,
    /// Whether the access rules are judging a write.
    pub(super) is_writing: bool,
}

/// Asks a connection what `rowgate check` should say of it.
struct Inspect(Health);

impl<'a> Access<'a> {
    /// Opens a source that takes queries. Its name may be left out if there is only one.
    pub fn open(call: &'a Call<'a>, source: Option<&str>) -> Result<Self> {
        let caller = call.caller();
        let has_only_custom_tools =
            || caller.sources().next().is_none() && caller.all_sources().next().is_some();
        match Self::open_any(call, source) {
            Ok(access) if access.config().allow_queries => Ok(access),
            Err(error) if !has_only_custom_tools() => Err(error),
            _ => Err(Error::refused(
                "this source has allow_queries = false. Use its custom tools",
            )),
        }
    }

    /// Connects to any of the caller's sources, one with only custom tools too, and reports on it.
    pub async fn inspect(call: &'a Call<'a>, source: &str) -> Result<Health> {
        let access = Self::open_any(call, Some(source))?;
        let Inspect(mut health) = access.run(Inspect(Health::default())).await?;
        health.warnings.extend(access.runner().source.tls_warning());
        health.warnings.extend(access.check_notes().await);
        Ok(health)
    }

    pub fn config(&self) -> &'a SourceConfig {
        self.policy.config()
    }

    pub fn max_result_bytes(&self) -> usize {
        self.limits.max_result_bytes
    }

    /// Overrides the source's `max_result_bytes`, for a caller that wraps the result in more text.
    pub fn with_max_result_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_result_bytes = bytes;
        self
    }

    /// Runs a job on one of the source's connections. The error is masked and cut.
    pub(super) async fn run<J: Job>(&self, job: J) -> Result<J> {
        let outcome = self.runner().run(Box::new(job)).await;
        outcome
            .map(|job| *job)
            .map_err(|error| self.policy.mask_and_cut(error))
    }

    pub(super) fn time_out(&self, cause: Cause) -> Error {
        self.runner().time_out(cause)
    }

    /// Builds the query's sink, and reserves queue memory for the text and the values that the query has become.
    pub(super) fn admit(
        &self,
        query: &Query<'_>,
        text: &str,
        values: &[Value],
    ) -> (Sink, [Reservation; 2]) {
        let sink = self
            .policy
            .build_sink(&self.limits, query.limit, query.layout)
            .with_offset(query.offset)
            .with_lower_case_names(query.lower_case_names);
        // Parsed and bound values can be many times the size of the request that the queue has counted.
        let growth = text.len().saturating_sub(query.sql.len()) + measure(values);
        (sink, self.reserve_growth(growth))
    }

    pub(super) fn reserve_growth(&self, bytes: usize) -> [Reservation; 2] {
        self.call.caller().backlog().reserve_growth(bytes)
    }

    /// Adds the call's own warnings to a result.
    pub(super) fn add_warnings(&self, table: &mut Table) {
        for warning in self.call.warnings() {
            table.warn(&warning);
        }
    }

    /// Opens a source even if it has only custom tools.
    pub(super) fn open_any(call: &'a Call<'a>, source: Option<&str>) -> Result<Self> {
        call.note_request(source, None);
        let policy = call.caller().find(source)?;
        if let Some(rules) = policy.rules() {
            policy.check_engine(&rules.entries)?;
        }
        let mut limits = policy.config().limits;
        limits.query_timeout = call.caller().timeout().unwrap_or(limits.query_timeout);
        Ok(Self {
            call,
            policy,
            limits,
            deadline: Instant::now() + limits.query_timeout,
            is_optional: false,
            may_read_views: false,
            is_writing: false,
        })
    }

    fn runner(&self) -> Runner<'a> {
        Runner {
            caller: self.call.caller(),
            source: self.policy.source,
            timeout: self.limits.query_timeout,
            deadline: self.deadline,
            is_optional: self.is_optional,
        }
    }
}

#[async_trait(?Send)]
impl Job for Inspect {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        self.0 = connection.inspect(deadline).await?;
        Ok(())
    }
}

/// The memory that bound values take.
fn measure(values: &[Value]) -> usize {
    let owned = values.iter().map(|value| match value {
        Value::Number(text) | Value::Text(text) => text.capacity(),
        Value::List(items) => measure(items),
        Value::Null | Value::Bool(_) | Value::Integer(_) => 0,
    });
    size_of_val(values) + owned.sum::<usize>()
}
