//! The bare names of a source's tables and views.

use std::ops::ControlFlow;
use std::time::Instant;

use async_trait::async_trait;

use crate::error::Result;
use crate::gateway::Gateway;
use crate::source::schema::{Depth, Relation, Scan};
use crate::source::{Connection, Job};

impl Gateway {
    /// Stops after the name that takes their length past `max_bytes`.
    pub async fn relation_names(&self, source: &str, max_bytes: usize) -> Result<Vec<String>> {
        let source = self.find(Some(source))?;
        Ok(self
            .run(
                source,
                Names {
                    names: Vec::new(),
                    max_bytes,
                },
                self.deadline(source),
            )
            .await?
            .names)
    }
}

struct Names {
    names: Vec<String>,
    max_bytes: usize,
}

#[async_trait(?Send)]
impl Job for Names {
    async fn run(&mut self, connection: &mut dyn Connection, deadline: Instant) -> Result<()> {
        let mut bytes = 0;
        let mut visit = |relation: Relation| {
            bytes += relation.name.name.len();
            self.names.push(relation.name.name);
            if bytes > self.max_bytes {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let scan = Scan {
            tables: true,
            views: true,
            only: None,
            depth: Depth::Names,
        };
        connection.relations(&scan, &mut visit, deadline).await
    }
}
