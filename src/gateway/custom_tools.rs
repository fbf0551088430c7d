//! A call to a custom tool: its template is filled, and the outcome is an ordinary query.

use super::{Gateway, Query};
use crate::config::CustomTool;
use crate::error::{Error, Result};
use crate::query::{Language, Template};
use crate::rows::{Layout, Table};

impl Gateway {
    pub fn custom_tools(&self) -> impl Iterator<Item = &CustomTool> {
        let is_here = |tool: &&CustomTool| {
            self.sources
                .iter()
                .any(|source| source.config().name == tool.source)
        };
        self.config().custom_tools.iter().filter(is_here)
    }

    /// `given` has an entry for each of the tool's inputs.
    pub async fn run_custom_tool(
        &self,
        tool: &CustomTool,
        given: &[Option<&str>],
        layout: Layout,
    ) -> Result<Table> {
        let source = self.find_any(Some(&tool.source))?;
        let Language::Sql(dialect) = source.driver()?.engine.language else {
            return Err(Error::invalid(
                "this tool's source takes no SQL; mend the config",
            ));
        };
        let sql = Template::parse(dialect, &tool.query, &tool.inputs)?.fill(given)?;
        // The text can be many times the size of the request that the queue has counted.
        let _queued = self.hold_growth(2 * sql.len());
        self.read(
            source,
            Query {
                sql: &sql,
                layout,
                ..Query::default()
            },
        )
        .await
    }
}
