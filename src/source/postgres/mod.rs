//! PostgreSQL 9.6 and later, directly or through a pooler.
//!
//! A read takes two round trips: one opens the transaction and describes the statement, one runs it.

mod call;
mod catalog;
mod changes;
mod clearance;
mod connect;
mod encoding;
mod facts;
mod fetch;
mod fragments;
mod health;
mod link;
mod login;
mod message;
mod objects;
mod opening;
mod parameters;
mod password_file;
mod prepare;
mod session;
mod settings;
mod sqlstate;
mod stop;
mod survey;
mod ties;
mod type_cache;
mod types;
mod values;
mod wire;

use std::time::Instant;

use async_trait::async_trait;

use self::clearance::Prepared;
use self::parameters::Parameter;
use self::session::Session;
use self::survey::LastStamp;
use self::type_cache::TypeCache;
use super::Call;
use super::driver::{Connection, Driver, Health, Visit};
use super::schema::{Relation, Routine, Scan, Survey};
use crate::engine;
use crate::error::Result;
use crate::query::{Statement, Value, Write};
use crate::rows::Sink;

pub static DRIVER: Driver = Driver {
    engine: &engine::POSTGRES,
    blocks: true,
    check_dsn: |credentials, source| settings::Settings::new(credentials, source).map(drop),
    connect: |target| Box::pin(connect::connect(target)),
};

/// One pooled connection.
struct Postgres {
    session: Session,
    types: TypeCache,
    last_stamp: LastStamp,
    prepared: Prepared,
    max_row_bytes: usize,
    allow_cascades: bool,
    /// What the last write changed beyond its own count.
    indirect_rows: u64,
    /// What the login gave cause to say, such as that the database's collation has changed under its indexes.
    login_warnings: Vec<String>,
}

#[async_trait(?Send)]
impl Connection for Postgres {
    async fn read(
        &mut self,
        statement: &Statement,
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        let mut parameters: Vec<_> = statement.values().iter().map(Parameter::new).collect();
        let fields = self
            .prepare(
                statement.text(),
                statement.clearance(),
                &mut parameters,
                deadline,
            )
            .await?;
        self.fetch(&fields, &parameters, sink).await
    }

    async fn write(&mut self, write: &Write, sink: &mut Sink, deadline: Instant) -> Result<u64> {
        let mut parameters: Vec<_> = write.values().iter().map(Parameter::new).collect();
        if write.is_bounded() && write.effects().changes_rows {
            self.change_and_count(write, &mut parameters, sink, deadline)
                .await
        } else {
            self.change(
                write.text(),
                write.clearance(),
                &mut parameters,
                sink,
                deadline,
            )
            .await
        }
    }

    async fn uncounted_effect(
        &mut self,
        write: &Write,
        deadline: Instant,
    ) -> Result<Option<String>> {
        if self.session.facts.tracks_counts {
            Ok(None)
        } else {
            self.find_side_effect(write, deadline).await
        }
    }

    async fn indirect_rows(&mut self, _deadline: Instant) -> Result<u64> {
        Ok(self.indirect_rows)
    }

    async fn commit(&mut self) -> Result<()> {
        self.session
            .run_command("COMMIT")
            .await
            .map_err(|fault| self.explain_lost(fault))
    }

    async fn relations(
        &mut self,
        scan: &Scan,
        visit: Visit<'_, Relation>,
        deadline: Instant,
    ) -> Result<()> {
        let sql = catalog::relations_query(scan, self.session.facts.version);
        let only = scan.only.as_ref().map(|only| {
            let schema = only.schema.clone().map_or(Value::Null, Value::Text);
            [schema, Value::Text(only.name.clone())]
        });
        let parameters: Vec<_> = only.iter().flatten().map(Parameter::typed_text).collect();
        self.scan(
            &sql,
            &parameters,
            &mut |row| objects::parse_relation(row).map(&mut *visit),
            deadline,
        )
        .await
    }

    async fn survey(&mut self, deadline: Instant) -> Result<Survey> {
        self.take_survey(deadline).await
    }

    async fn routines(&mut self, visit: Visit<'_, Routine>, deadline: Instant) -> Result<()> {
        let sql = catalog::routines_query(self.session.facts.version);
        self.scan(
            &sql,
            &[],
            &mut |row| objects::parse_routine(row).map(&mut *visit),
            deadline,
        )
        .await
    }

    async fn call(
        &mut self,
        call: &Call,
        rows: &mut Sink,
        outputs: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        let (sql, arguments) = call::build_statement(call)?;
        let mut parameters = Vec::new();
        for argument in &arguments {
            let parameter = Parameter::new(&argument.value);
            parameters.push(if argument.is_polymorphic {
                parameter
            } else {
                parameter.inferred()
            });
        }
        // A procedure's only row is its OUT parameters.
        let sink = if call.routine.is_function {
            rows
        } else {
            outputs
        };
        self.change(&sql, None, &mut parameters, sink, deadline)
            .await?;
        self.commit().await
    }

    async fn inspect(&mut self, deadline: Instant) -> Result<Health> {
        self.check_health(deadline).await
    }

    async fn reset(&mut self) -> bool {
        self.session.reset().await
    }
}
