//! The owner's notes at a source: beside a result, held against the schema, and drafted.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::access::Access;
use super::policy::Query;
use crate::catalog::{Draft, Legends, NotesCheck, Readable, Sample};
use crate::config::notes::Notes;
use crate::error::{Kind, Result};
use crate::query::Language;
use crate::rows::Table;
use crate::rules::VisibleTable;

/// For the samples of a whole draft, and for those of one table.
const DRAFT_TIME: Duration = Duration::from_secs(20);
const TABLE_TIME: Duration = Duration::from_secs(2);

impl Access<'_> {
    /// The owner's notes, as far as this caller may read them.
    pub(super) fn notes(&self) -> Arc<Notes> {
        let all = &self.config().notes;
        let Some(rules) = self.policy.rules() else {
            return all.clone();
        };
        let sieve = || match rules.sieve_notes(all) {
            notes if notes == **all => all.clone(),
            notes => Arc::new(notes),
        };
        let memory = &self.call.caller().gateway().process.rules;
        memory.recall_notes(self.policy.sight(), &sieve)
    }

    /// Adds the notes on the columns that `query` names. It asks the database nothing.
    ///
    /// `visible` has the tables that access rules found in it.
    pub(super) fn add_notes(
        &self,
        table: Table,
        query: &str,
        visible: &[Rc<VisibleTable>],
    ) -> Table {
        if self.config().notes.columns.is_empty() {
            return table;
        }
        let Ok(style) = self.style() else {
            return table;
        };
        // A map has only the fields of a collection's sampled documents.
        let is_sql = matches!(style.language, Language::Sql(_));
        let map = self.peek_at_map().filter(|_| is_sql);
        let readable = self.policy.rules().map(|_| match style.language {
            #[cfg(feature = "mongodb")]
            Language::Mongo => {
                let names = crate::rules::list_collections(query).unwrap_or_default();
                let to_readable = |name| Readable {
                    name,
                    columns: None,
                };
                names.into_iter().map(to_readable).collect()
            }
            _ => Vec::from_iter(visible.iter().map(|table| Readable {
                name: table.name.clone(),
                columns: Some(table.columns.iter().map(|it| &*it.name).collect()),
            })),
        });
        let legends = Legends {
            notes: &self.notes(),
            readable: readable.as_deref(),
            map: map.as_deref(),
            style,
            // A source that has only custom tools keeps its tables' names to itself.
            names_tables: self.config().allow_queries,
        };
        let texts = legends.write(query, &table);
        table.with_notes(texts)
    }

    /// Words a warning for each name in the notes that the schema lacks, and each example that would be refused.
    pub(super) async fn check_notes(&self) -> Vec<String> {
        let notes = &*self.config().notes;
        let (Some(path), Ok(language)) = (&self.config().notes_file, self.policy.language()) else {
            return Vec::new();
        };
        let path = path.display();
        let mut problems = match self.as_owner().recall_map().await {
            Ok(known) if known.map.is_whole() => NotesCheck::run(notes, &known.map, language),
            Ok(_) => return vec![format!("{path} is not checked: the schema is too large")],
            Err(error) => return vec![format!("{path} is not checked: {error}")],
        };
        problems.extend(self.find_refused_examples(notes));
        let show = |(line, problem)| format!("{path}:{line}: {problem}");
        problems.into_iter().map(show).collect()
    }

    /// Writes a draft of the notes file that keeps all of the `existing` one. No access rule applies to it.
    pub async fn draft_notes(&self, existing: &str) -> Result<String> {
        let owner = self.as_owner();
        let map = owner.recall_map().await?.map;
        let style = self.style()?;
        let mut draft = Draft::new(&map, style.clone(), existing);
        let sampling = owner.briefly(DRAFT_TIME);
        for table in draft.choose_tables() {
            let access = sampling.briefly(TABLE_TIME);
            let relation = table.to_relation();
            let columns = self.samplable(&relation);
            let mut sample = Sample::default();
            if self.policy.allows_samples() && relation.is_stored() && !columns.is_empty() {
                match Box::pin(access.sample(&relation, &columns)).await {
                    Ok(rows) => sample = rows,
                    Err(error) => {
                        let name = table.bare_name();
                        draft.remark(&format!("No codes were looked for in {name}: {error}"));
                    }
                }
            }
            let joins = Box::pin(access.find_joins(&map, table, &sample, &style)).await;
            draft.add_table(table, &sample, &joins);
        }
        if !self.policy.allows_samples() {
            draft.remark("No codes were looked for, since this source's rows are not sampled.");
        }
        Ok(draft.finish())
    }

    /// One file of notes serves every caller, so its owner drafts and checks it on the whole schema.
    fn as_owner(&self) -> Self {
        Self {
            policy: self.policy.without_rules(),
            ..*self
        }
    }

    /// An example may have placeholders without values, so only a refusal counts.
    fn find_refused_examples(&self, notes: &Notes) -> Vec<(usize, String)> {
        let mut refused = Vec::new();
        for example in &notes.examples {
            let query = Query {
                sql: &example.query,
                ..Query::default()
            };
            if let Err(error) = self.policy.check_read(&query)
                && error.kind == Kind::Refused
            {
                refused.push((example.line, format!("example: {error}")));
            }
        }
        refused
    }
}
