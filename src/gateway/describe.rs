//! Gathers what is known of one table. Only its columns and keys must be had: the rest gives way to a time limit.

use std::time::Duration;

use super::access::Access;
use crate::catalog::{Description, Fetcher, Sample, censor, cut_name};
use crate::error::{Error, Kind, Result};
use crate::query::Language;

const SAMPLE_TIME: Duration = Duration::from_secs(2);
const MAP_TIME: Duration = Duration::from_secs(5);
const JOIN_TIME: Duration = Duration::from_secs(1);

impl Access<'_> {
    /// Describes the table or view that a person would mean by `name`.
    pub async fn describe(&self, name: &str) -> Result<Description> {
        let found = self.find_table(name).await?;
        let Some(mut relation) = self.scan(Fetcher::new(found)).await?.relation else {
            return Err(Error::invalid(format!(
                "Table not found: {}. It was just dropped.",
                cut_name(name)
            )));
        };
        let mut warnings = self.call.warnings();
        if let Some(text) = &relation.definition {
            let (shown, warning) = censor(text, &self.style()?, &self.config().blocked_keywords);
            relation.definition = shown;
            warnings.extend(warning.map(String::from));
        }
        let columns = self.samplable(&relation);
        let mut sample = Sample::default();
        if self.policy.allows_samples() && relation.is_stored() && !columns.is_empty() {
            match self.briefly(SAMPLE_TIME).sample(&relation, &columns).await {
                Ok(rows) => sample = rows,
                // Its own words would blame `query_timeout`.
                Err(error) if error.kind == Kind::Timeout => {
                    warnings.push("No values were sampled: the table is locked or slow.".into());
                }
                Err(error) => warnings.push(format!("No values were sampled: {error}")),
            }
            if (1..columns.len()).contains(&sample.columns.len()) {
                warnings.push("Some columns have no sample, since reading them failed.".into());
            }
        }
        let mut likely_joins = Vec::new();
        if matches!(self.policy.language()?, Language::Sql(_) | Language::Mongo) {
            match self.briefly(MAP_TIME).recall_map().await {
                Ok(known) => {
                    if let Some(table) = known.map.find_exactly(&relation.name) {
                        let access = self.briefly(JOIN_TIME);
                        let style = self.style()?;
                        likely_joins = access.find_joins(&known.map, table, &sample, &style).await;
                    }
                    if !known.map.is_whole() {
                        warnings
                            .push("The schema is too large to look for all likely joins.".into());
                    }
                }
                Err(_) => warnings.push(
                    "Likely joins are left out: the schema could not be read in time.".into(),
                ),
            }
        }
        Ok(Description {
            notes: self.notes(),
            relation,
            sample,
            likely_joins,
            warnings,
        })
    }
}
