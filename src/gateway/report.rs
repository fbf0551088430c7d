//! What the owner asks about the access rules: what they leave a caller, and whether they fit the schemas.
//!
//! Both answers name what is hidden, so only commands may ask for them.

use std::sync::Arc;

use super::access::Access;
use super::call::Call;
use super::judge::is_about_statement;
use crate::catalog::Reader;
use crate::config::AccessRule;
use crate::error::{Error, Result};
use crate::rules::{Finding, Listing, PatternCheck, Report, Rules};
use crate::source::schema::{Depth, Name};

/// After this many tables of one source have rejected their row filters, no more are tried.
const MOST_BROKEN_FILTERS: usize = 8;

impl<'a> Access<'a> {
    /// Judges every relation of a source under these entries.
    pub async fn report_access(
        call: &'a Call<'a>,
        source: &str,
        entries: Vec<Arc<AccessRule>>,
    ) -> Result<Report> {
        let access = Self::open_any(call, Some(source))?;
        let mut check = PatternCheck::new(&entries);
        let rules = access.adopt_rules(entries)?;
        check.start_source(rules.clone());
        let mut graph = access
            .read_listing(Listing::keeping_all(rules))
            .await?
            .graph;
        for name in access.scan_without_rules(check).await?.take_unlisted() {
            let found = access.look_up_relation(&name, Depth::Full).await?;
            graph.answer(&name, found.as_ref());
        }
        access.complete_graph(&mut graph).await?;
        Ok(Report::new(&graph))
    }

    /// Holds every entry of the config against the sources that it covers, whichever clients it is for.
    pub async fn check_rules(call: &'a Call<'a>) -> Result<Vec<Finding>> {
        let all = &call.caller().config().access;
        let mut check = PatternCheck::new(all);
        let mut findings = Vec::new();
        for policy in call.caller().all_sources() {
            let source = &*policy.config().name;
            let covering = all.iter().filter(|entry| entry.covers_source(source));
            let entries: Vec<_> = covering.cloned().collect();
            if !entries.is_empty() {
                let checked = Self::check_source(call, source, entries, check, &mut findings);
                check = checked.await.map_err(|error| Error {
                    message: format!("{source}: {}", error.message),
                    ..error
                })?;
            }
        }
        findings.append(&mut check.finish());
        Ok(findings)
    }

    fn adopt_rules(&self, entries: Vec<Arc<AccessRule>>) -> Result<Rules> {
        self.policy.check_engine(&entries)?;
        Ok(Rules::new(entries, self.policy.language()?))
    }

    async fn check_source(
        call: &'a Call<'a>,
        source: &str,
        entries: Vec<Arc<AccessRule>>,
        mut check: PatternCheck,
        findings: &mut Vec<Finding>,
    ) -> Result<PatternCheck> {
        // Each step has a `query_timeout` of its own, since there may be thousands of tables.
        let open = || Self::open_any(call, Some(source));
        check.start_source(open()?.adopt_rules(entries)?);
        check = open()?.scan_without_rules(check).await?;
        for name in check.take_unlisted() {
            if let Some(relation) = open()?.look_up_relation(&name, Depth::Keys).await? {
                let _ = check.read_relation(relation);
            }
        }
        if check.lacks_a_function() {
            check.reads_routines = true;
            check = open()?.scan_without_rules(check).await?;
        }
        let mut broken = 0;
        for (entry, table) in std::mem::take(&mut check.filtered) {
            let Some(cause) = open()?.find_filter_problem(&entry, &table).await? else {
                continue;
            };
            broken += 1;
            let is_last = broken == MOST_BROKEN_FILTERS;
            let rest = if is_last {
                ". No more tables were tried"
            } else {
                ""
            };
            findings.push(Finding {
                entry,
                key: "row_filters",
                problem: format!("it fails on {table} of {source}: {cause}{rest}"),
                is_failure: true,
            });
            if is_last {
                break;
            }
        }
        Ok(check)
    }

    /// Tries one entry's filters on one table, without reading a row. A table that the entry hides has no use for them.
    async fn find_filter_problem(
        &self,
        entry: &Arc<AccessRule>,
        name: &Name,
    ) -> Result<Option<String>> {
        let rules = self.adopt_rules(vec![entry.clone()])?;
        let judged = self.judge(&rules, name, Depth::Full).await?;
        let Some((judged, dialect)) = judged.zip(rules.dialect()) else {
            return Ok(None);
        };
        let mut table = judged.into_table(dialect);
        if table.admit_filter(dialect).is_none() {
            let problem = "it must be one whole condition, without a placeholder or a variable";
            return Ok(Some(problem.into()));
        }
        match self.try_filter(&table, dialect).await {
            // The lines after the first give a position in a text that the owner never sees.
            Err(error) if is_about_statement(&error) => {
                Ok(Some(error.message.lines().take(1).collect()))
            }
            outcome => outcome.map(|()| None),
        }
    }
}
