//! SQL Server. It runs on the executor.
//!
//! A read takes two round trips, one to open its transaction and one to run; the rollback follows the answer.
//! After the login, `modern` or `legacy` is the [`wire::Wire`] for the server's protocol. Both follow an answer
//! through the same [`reader`].

mod browser;
mod catalog;
mod channel;
mod collation;
mod columns;
mod fault;
mod first_result;
mod fit;
mod form;
#[cfg(feature = "mssql2000")]
mod legacy;
mod link;
mod login;
mod modern;
#[cfg(feature = "ntlm")]
mod ntlm;
mod nulls;
mod packet;
mod reader;
mod request;
mod session;
mod settings;
mod target;
mod tds;
mod tunnel;
mod values;
mod wire;

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Instant;

use async_trait::async_trait;

use self::catalog::VersionCheck;
use self::channel::Channel;
use self::first_result::FirstResult;
use self::fit::{Access, Fitted, Fitter, ServerBehaviour};
use self::login::{Accepted, Facts};
use self::modern::Modern;
use self::reader::{Remarks, Rules};
use self::request::{Purpose, Recoding};
use self::session::Session;
use self::settings::Settings;
use self::target::WriteTarget;
use self::values::Datum;
use self::wire::{Event, Request, Wire};
use super::Call;
use super::driver::{Connection, Driver, Health, Target, Visit};
use super::product;
use super::schema::{Relation, Routine, Scan, Survey};
use crate::engine;
use crate::error::{Error, Kind, Result};
use crate::query::{Dialect, Lexer, Statement, Value, Write};
use crate::rows::Sink;

pub static DRIVER: Driver = Driver {
    engine: &engine::MSSQL,
    blocks: false,
    check_dsn: |credentials, source| Settings::new(credentials, source).map(drop),
    connect: |target| Box::pin(connect(target)),
};

const NO_LOCK_WARNING: &str = "This source reads uncommitted (no_lock): while others write, a row may be missed, doubled or later undone.";

/// One connection to SQL Server.
struct SqlServer {
    session: Session,
    facts: Facts,
    behaviour: ServerBehaviour,
    /// The DSN's `schema`, which has no effect on the server.
    schema: Option<String>,
    no_lock: bool,
    repairs_turkish: bool,
    /// Whether the session has a read's or a write's isolation level, which a routine must not inherit.
    has_read: bool,
}

/// Receives each row of a catalog query, as text.
type VisitRow<'a> = &'a mut dyn FnMut(&[Option<String>]) -> ControlFlow<()>;

async fn connect(target: &Target<'_>) -> Result<Box<dyn Connection>> {
    let config = target.config;
    let settings = Settings::new(target.credentials, config)?;
    let Accepted {
        stream,
        packet_bytes,
        facts,
    } = login::log_in(target.dialer, &settings, target.deadline).await?;
    let wire: Box<dyn Wire> = match settings.tds {
        #[cfg(feature = "mssql2000")]
        settings::Tds::Legacy => Box::new(legacy::Legacy {
            collation: facts.collation,
            packet_bytes,
        }),
        _ => Box::new(
            Modern::new(packet_bytes)
                .await
                .ok_or_else(|| link::no_answer(packet::malformed()))?,
        ),
    };
    let rules = Rules {
        encoding: config.encoding,
        max_row_bytes: config.limits.max_row_bytes,
    };
    let code_page = facts.collation.encoding();
    let recoding = match (config.encoding, code_page) {
        (Some(actual), Some(declared)) if actual != declared => Some(Recoding { actual, declared }),
        _ => None,
    };
    Ok(Box::new(SqlServer {
        session: Session::new(
            Channel::new(stream, settings.tds),
            wire,
            rules,
            target.interrupt,
        ),
        behaviour: ServerBehaviour {
            recoding,
            code_page,
            ..ServerBehaviour::default()
        },
        facts,
        schema: settings.schema,
        no_lock: config.no_lock,
        repairs_turkish: config.normalize_turkish,
        has_read: false,
    }))
}

#[async_trait(?Send)]
impl Connection for SqlServer {
    async fn read(
        &mut self,
        statement: &Statement,
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        let statement = statement.for_sql_server(self.facts.major)?;
        let Fitted {
            sql,
            arguments,
            warnings,
        } = self
            .fit(statement.text(), statement.values(), Access::Read, deadline)
            .await?;
        warnings.into_iter().for_each(|warning| sink.warn(warning));
        if self.no_lock {
            sink.warn(NO_LOCK_WARNING);
        }
        let request = Request {
            sql: &sql,
            arguments: &arguments,
            bytes_wanted: sink.bytes_wanted(),
        };
        let mut result = FirstResult::new(sink, self.repairs_turkish);
        let purpose = Purpose::Read {
            no_lock: self.no_lock,
        };
        let check = VersionCheck::new(statement.clearance(), self.facts.major);
        self.has_read = true;
        let mut remarks = self
            .session
            .run_checked(
                check,
                purpose,
                request,
                &mut |event| result.take(event),
                deadline,
            )
            .await?;
        nulls::drop_if_harmless(&mut remarks, &sql);
        result.finish(&remarks)
    }

    async fn write(&mut self, write: &Write, sink: &mut Sink, deadline: Instant) -> Result<u64> {
        let write = &*write.for_sql_server(self.facts.major)?;
        let Fitted {
            mut sql, arguments, ..
        } = self
            .fit(write.text(), write.values(), Access::Write, deadline)
            .await?;
        // Some DDL must be alone in its batch, and has no count to give.
        if write.effects().changes_rows {
            sql = request::append_count(&sql);
        }
        let request = Request {
            sql: &sql,
            arguments: &arguments,
            bytes_wanted: sink.bytes_wanted(),
        };
        let mut result = FirstResult::new(sink, self.repairs_turkish);
        let mut is_count = false;
        let mut count = None;
        let mut rows_returned = 0;
        let mut take = |event: Event<'_>| {
            match event {
                Event::Columns([request::COUNT_MARK]) => is_count = true,
                Event::Row([Datum::Integer(rows)]) if is_count => count = Some(rows.unsigned_abs()),
                event => {
                    rows_returned += u64::from(matches!(event, Event::Row(_)));
                    _ = result.take(event);
                }
            }
            // A full sink does not stop the write. One that failed does, and nothing is committed.
            if result.has_failed() {
                Break(())
            } else {
                Continue(())
            }
        };
        let check = VersionCheck::new(write.clearance(), self.facts.major);
        self.has_read = true;
        let mut remarks = self
            .session
            .run_checked(check, Purpose::Write, request, &mut take, deadline)
            .await?;
        nulls::drop_if_harmless(&mut remarks, &sql);
        result.finish(&remarks)?;
        if count.is_none() && write.is_bounded() && write.effects().changes_rows {
            return Err(Error::engine(
                "the server gave no count of rows, so the write was rolled back",
            ));
        }
        // OUTPUT gives a row for each that was changed, whatever the count says.
        Ok(count.unwrap_or_default().max(rows_returned))
    }

    /// SQL Server counts neither cascades nor the work of triggers for an ordinary account.
    async fn uncounted_effect(
        &mut self,
        write: &Write,
        deadline: Instant,
    ) -> Result<Option<String>> {
        let write = write.for_sql_server(self.facts.major)?;
        let target = WriteTarget::of(write.text());
        let Some(sql) = catalog::build_effects_query(&target, self.facts.major) else {
            return Ok(None);
        };
        let mut effect = None;
        let mut keep = |row: &[Option<String>]| {
            effect.get_or_insert_with(|| catalog::describe_effect(row));
            Continue(())
        };
        match self.scan(&sql, &mut keep, deadline).await {
            Err(error) if error.kind == Kind::Engine => Ok(Some(format!(
                "the catalog cannot tell whether it sets off a trigger or a cascade ({error})"
            ))),
            outcome => outcome.map(|_| effect),
        }
    }

    async fn commit(&mut self) -> Result<()> {
        self.session.commit().await
    }

    async fn relations(
        &mut self,
        scan: &Scan,
        visit: Visit<'_, Relation>,
        deadline: Instant,
    ) -> Result<()> {
        let sql = (catalog::queries(self.facts.major).relations)(scan, self.facts.major);
        let mut relations = catalog::Relations::new(scan);
        let flow = self
            .scan(&sql, &mut |row| relations.push(row, visit), deadline)
            .await?;
        if flow.is_continue() {
            relations.finish(visit);
        }
        Ok(())
    }

    async fn survey(&mut self, deadline: Instant) -> Result<Survey> {
        let mut survey = Survey {
            product: catalog::name_product(self.facts.major, &self.facts.version),
            ..Survey::default()
        };
        let mut keep = |row: &[Option<String>]| {
            catalog::read_survey_row(&mut survey, row);
            Continue(())
        };
        let sql = catalog::build_survey_query(self.facts.major);
        match self.scan(&sql, &mut keep, deadline).await {
            Err(error) if error.kind != Kind::Engine => Err(error),
            // What came before the server's error still holds.
            _ => Ok(survey),
        }
    }

    async fn routines(&mut self, visit: Visit<'_, Routine>, deadline: Instant) -> Result<()> {
        let sql = (catalog::queries(self.facts.major).routines)(self.facts.major);
        let mut routines = catalog::Routines::default();
        let flow = self
            .scan(&sql, &mut |row| routines.push(row, visit), deadline)
            .await?;
        if flow.is_continue() {
            routines.finish(visit);
        }
        Ok(())
    }

    async fn call(
        &mut self,
        call: &Call,
        rows: &mut Sink,
        outputs: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        let (sql, arguments) = request::build_call(call, self.behaviour.recoding)?;
        if self.has_read {
            return Err(Error::new(Kind::Stale, "a routine needs a new connection"));
        }
        let bytes_wanted = rows.bytes_wanted().max(outputs.bytes_wanted());
        let request = Request {
            sql: &sql,
            arguments: &arguments,
            bytes_wanted,
        };
        let mut rows = FirstResult::new(rows, self.repairs_turkish);
        let mut outputs = FirstResult::new(outputs, self.repairs_turkish);
        let mut names: Option<Vec<String>> = None;
        let mut take = |event: Event<'_>| {
            match (event, &names) {
                (Event::Columns([request::OUTPUTS_MARK, rest @ ..]), _) => {
                    let all = ["RETURN_VALUE"].iter().chain(rest);
                    names = Some(all.map(|&name| name.into()).collect());
                }
                (Event::Row(row), Some(names)) => outputs.take_outputs(names, row),
                (event, _) => _ = rows.take(event),
            }
            Continue(())
        };
        let remarks = self
            .session
            .run(Purpose::Routine, request, &mut take, deadline)
            .await?;
        rows.finish(&remarks)
            .and(outputs.finish(&Remarks::default()))
    }

    async fn inspect(&mut self, deadline: Instant) -> Result<Health> {
        product::SQL_SERVER.check_version(&self.facts.version)?;
        let mut warnings = Vec::new();
        let mut keep = |row: &[Option<String>]| {
            warnings = catalog::describe_account(row);
            Continue(())
        };
        let sql = (catalog::queries(self.facts.major).account)();
        match self.scan(&sql, &mut keep, deadline).await {
            Err(error) if error.kind == Kind::Engine => {
                warnings.push(format!(
                    "cannot tell whether the account can write: {error}"
                ));
            }
            outcome => _ = outcome?,
        }
        let Facts {
            major,
            version,
            privacy,
            ..
        } = &self.facts;
        if privacy.is_exposed {
            warnings.push("rows cross the network unencrypted; set encrypt=true".into());
        }
        if let Some(schema) = self.schema.as_ref().filter(|schema| *schema != "dbo") {
            warnings.push(format!(
                "the DSN's schema has no effect on SQL Server; write {schema}.TABLE in queries, or make it the \
                 user's DEFAULT_SCHEMA"
            ));
        }
        let product = catalog::name_product(*major, version);
        Ok(Health {
            summary: format!("{product}, {}", privacy.summary),
            warnings,
        })
    }

    async fn reset(&mut self) -> bool {
        self.session.reset().await
    }
}

impl SqlServer {
    async fn fit(
        &mut self,
        sql: &str,
        values: &[Value],
        access: Access,
        deadline: Instant,
    ) -> Result<Fitted> {
        // A definition cannot be probed, and is stored for other logins to read.
        let verb = Lexer::new(Dialect::TSql, sql).next_code();
        if verb.is_some_and(|verb| verb.is_any(&["create", "alter"])) {
            let arguments = values.iter().map(request::bind).collect::<Result<_>>()?;
            return Ok(Fitted {
                sql: sql.into(),
                arguments,
                ..Fitted::default()
            });
        }
        let Self {
            session, behaviour, ..
        } = self;
        Fitter {
            session,
            behaviour,
            sql,
            values,
            access,
            deadline,
        }
        .fit()
        .await
    }

    /// Runs a catalog query, and says whether `visit` ended it.
    async fn scan(
        &mut self,
        sql: &str,
        visit: VisitRow<'_>,
        deadline: Instant,
    ) -> Result<ControlFlow<()>> {
        let mut flow = Continue(());
        let mut take = |event: Event<'_>| {
            if let Event::Row(row) = event {
                flow = visit(&row.iter().map(|datum| datum.to_text()).collect::<Vec<_>>());
            }
            flow
        };
        self.session
            .run(Purpose::Catalog, Request::batch(sql), &mut take, deadline)
            .await?;
        Ok(flow)
    }
}
