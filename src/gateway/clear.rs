//! Takes a statement from the guard through the access rules. There is no other way from the one to a driver.

use std::rc::Rc;

use super::access::Access;
use super::policy::Guarded;
use crate::catalog::cut_name;
use crate::error::{Error, Result};
use crate::query::{Dialect, References, Role, Statement, Value, Write};
use crate::rules::{Author, Rewrite, Rewritten, Rules, VisibleTable, to_name};
use crate::source::schema::Name;

/// Whether the tables of a statement may come from memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Recall {
    Allowed,
    Forbidden,
}

/// A statement as the guard has left it.
struct Draft<'a> {
    text: &'a str,
    values: &'a [Value],
    /// Where a name without a schema is looked up, if not in the default one.
    schema: Option<&'a str>,
    author: Author,
    may_write: bool,
}

impl Access<'_> {
    /// Gives `run` a read as the rules let it be sent. If the schema has changed since they last saw it, they look
    /// again and `run` is called once more. The outcome comes with the SQL tables that the rules found.
    pub(super) async fn clear_and_run<T>(
        &self,
        Guarded(statement): Guarded<Statement>,
        author: Author,
        run: impl AsyncFn(Statement) -> Result<T>,
    ) -> Result<(T, Vec<Rc<VisibleTable>>)> {
        let Some(rules) = self.policy.rules() else {
            return Ok((run(statement).await?, Vec::new()));
        };
        let attempt = async |recall| {
            let (statement, tables) = self.clear_read(&rules, &statement, author, recall).await?;
            Ok((run(statement).await?, tables))
        };
        let may_be_outdated = |error: &Error| {
            error.is_outdated || error.unknown_table.is_some() || error.unknown_column.is_some()
        };
        match Box::pin(attempt(Recall::Allowed)).await {
            Err(error) if may_be_outdated(&error) => Box::pin(attempt(Recall::Forbidden)).await,
            outcome => outcome,
        }
    }

    /// A write is never sent twice, so its tables are always read afresh.
    pub(super) async fn clear_write(&self, Guarded(write): Guarded<Write>) -> Result<Write> {
        let Some(rules) = self.policy.rules() else {
            return Ok(write);
        };
        if write.effects().changes_schema {
            return Err(Error::refused("the access rules close DDL and grants"));
        }
        let writing = Self {
            is_writing: true,
            ..*self
        };
        let draft = Draft {
            text: write.text(),
            values: write.values(),
            schema: write.schema(),
            author: Author::Caller,
            may_write: true,
        };
        let rewritten = Box::pin(writing.rewrite(&rules, draft, Recall::Forbidden)).await?;
        write.replace(rewritten.text, rewritten.values, rewritten.clearance)
    }

    async fn clear_read(
        &self,
        rules: &Rules,
        statement: &Statement,
        author: Author,
        recall: Recall,
    ) -> Result<(Statement, Vec<Rc<VisibleTable>>)> {
        #[cfg(feature = "mongodb")]
        if rules.language == crate::query::Language::Mongo {
            for name in crate::rules::list_collections(statement.text())? {
                let depth = crate::source::schema::Depth::Names;
                if self.judge(rules, &name, depth).await?.is_none() {
                    return Err(report_missing(&name.name, &name.name));
                }
            }
            return Ok((statement.clone(), Vec::new()));
        }
        let draft = Draft {
            text: statement.text(),
            values: statement.values(),
            schema: statement.schema(),
            author,
            may_write: false,
        };
        let Rewritten {
            text,
            values,
            clearance,
            tables,
        } = self.rewrite(rules, draft, recall).await?;
        let statement = statement.replace(require_dialect(rules)?, text, values, clearance)?;
        Ok((statement, tables))
    }

    async fn rewrite(&self, rules: &Rules, draft: Draft<'_>, recall: Recall) -> Result<Rewritten> {
        let dialect = require_dialect(rules)?;
        let memory = &self.call.caller().gateway().process.rules;
        let sight = self.policy.sight();
        let found = References::find(dialect, draft.text, draft.may_write)?;
        let mut tables: Vec<Option<Rc<VisibleTable>>> = Vec::new();
        let mut names: Vec<Name> = Vec::new();
        let schema = draft.schema.map(str::to_uppercase);
        for reference in &found.tables {
            let path = &reference.path;
            let name = to_name(path.qualifier().or(schema.as_deref()), path.last());
            let is_usable =
                |table: &Rc<VisibleTable>| table.is_lasting && recall == Recall::Allowed;
            let is_same = |&at: &usize| names[at] == name && tables[at].is_some();
            let table = match (0..names.len()).find(is_same) {
                _ if reference.cte.is_some() => None,
                Some(earlier) => tables[earlier].clone(),
                None => match memory.get_table(sight, &name).filter(is_usable) {
                    Some(table) => Some(table),
                    None => self.learn_table(rules, dialect, &name).await?,
                },
            };
            let table = table.filter(|table| table.is_in_database_of(path));
            if table.is_none() && reference.cte.is_none() {
                return Err(report_missing(&name.name, &path.parts.join(".")));
            }
            if let Some(table) = table.as_ref().filter(|_| reference.role == Role::Target) {
                Box::pin(self.check_target(rules, dialect, table, &found)).await?;
            }
            tables.push(table);
            names.push(name);
        }
        if draft.may_write && found.tables.iter().all(|it| it.role != Role::Target) {
            return Err(found.tokens.refuse(0));
        }
        Rewrite::new(rules, &found, draft.values, &tables).finish(draft.author)
    }
}

/// The one error for a table that is hidden and for one that does not exist.
fn report_missing(name: &str, written: &str) -> Error {
    Error {
        unknown_table: Some(name.into()),
        ..Error::invalid(format!("Table not found: {}.", cut_name(written)))
    }
}

fn require_dialect(rules: &Rules) -> Result<Dialect> {
    let refusal = || Error::refused("this source's engine cannot keep its access rules");
    rules.dialect().ok_or_else(refusal)
}
