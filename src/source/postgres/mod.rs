//! PostgreSQL 10 and later, directly or through a pooler.
//!
//! A read takes two round trips: one opens the transaction and describes the statement, one runs it.

mod call;
mod catalog;
mod changes;
mod encoding;
mod environment;
mod facts;
mod link;
mod login;
mod message;
mod opening;
mod parameters;
mod prepare;
mod session;
pub mod settings;
mod stop;
mod types;
mod values;
mod wire;

use std::io;
use std::ops::ControlFlow;
use std::time::Instant;

use async_trait::async_trait;

use self::parameters::Parameter;
use self::session::{Field, Session};
use self::settings::{Role, Server, Settings};
use self::types::Types;
use self::values::Decoder;
use self::wire::Fault;
use super::Call;
use super::driver::{Connection, Driver, Health, Target, Visit};
use super::schema::{Relation, Routine, Scan};
use crate::engine;
use crate::error::{Error, Kind, Result, Step};
use crate::net::tcp;
use crate::net::tls::Trust;
use crate::query::{Statement, Value, Write};
use crate::rows::Sink;

pub static DRIVER: Driver = Driver {
    engine: &engine::POSTGRES,
    blocks: true,
    connect: |target| Box::pin(connect(target)),
};

struct Postgres {
    session: Session,
    types: Types,
    max_row_bytes: usize,
    trust: Trust,
    allow_cascades: bool,
    /// What the last write changed beyond its own count.
    indirect_rows: u64,
    /// What the login gave cause to say, such as that the database's collation has changed under its indexes.
    login_warnings: Vec<String>,
}

/// Takes the first of the DSN's servers that answers and has the wanted role.
async fn connect(target: &Target<'_>) -> Result<Box<dyn Connection>> {
    let settings = Settings::new(target.credentials, target.config)?;
    let roles = match settings.role {
        Role::PreferStandby => vec![Role::Standby(true), Role::Any],
        role => vec![role],
    };
    let mut attempts_left = roles.len() * settings.servers.len();
    let mut failure = Error::connect(Step::Config, "");
    for role in roles {
        failure.message.clear();
        for server in &settings.servers {
            let deadline = match settings.connect_timeout {
                Some(timeout) => target.deadline.min(Instant::now() + timeout),
                None => tcp::share(target.deadline, attempts_left),
            };
            attempts_left -= 1;
            match open(&settings, server, role, deadline, target).await {
                Ok(mut session) => {
                    return Ok(Box::new(Postgres {
                        login_warnings: std::mem::take(&mut session.wire.warnings),
                        session,
                        types: Types::default(),
                        max_row_bytes: target.config.limits.max_row_bytes,
                        trust: settings.tls.trust,
                        allow_cascades: target.config.allow_cascades,
                        indirect_rows: 0,
                    }));
                }
                Err(error) if matches!(error.kind, Kind::Connect(Step::Login | Step::Config)) => {
                    return Err(error);
                }
                Err(error) if failure.message.is_empty() => failure = error,
                Err(error) => {
                    failure = Error::new(
                        error.kind,
                        format!("{}; {}", failure.message, error.message),
                    )
                }
            }
        }
    }
    Err(failure)
}

async fn open(
    settings: &Settings,
    server: &Server,
    role: Role,
    deadline: Instant,
    target: &Target<'_>,
) -> Result<Session> {
    let wire = login::log_in(settings, server, deadline, target.interrupt).await?;
    let raw = encoding::choose(
        &wire.server_encoding,
        settings.client_encoding.as_deref(),
        target.config.encoding,
    )?;
    let session = Session::start(wire, raw, settings, target.interrupt)
        .await
        .map_err(|fault| match fault {
            Fault::Unsendable(error) => Error::connect(Step::Config, error.message),
            Fault::Server(error) if !error.is_fatal && !settings.session.is_empty() => {
                let note = "a DSN parameter that libpq does not know is sent as a server setting";
                Error::connect(Step::Config, format!("{note}: {}", error.describe()))
            }
            Fault::Server(error) => Error::connect(Step::Open, error.describe()),
            Fault::Io(error) => link::no_answer(&error),
            Fault::LongRow(_) => link::no_answer(&wire::malformed()),
        })?;
    let fits = match role {
        Role::Writable(wanted) => wanted != session.facts.is_read_only,
        Role::Standby(wanted) => wanted == session.facts.is_standby,
        Role::Any | Role::PreferStandby => true,
    };
    if !fits {
        let message = format!(
            "{}:{} is not what target_session_attrs asks for",
            server.host, server.port
        );
        return Err(Error::connect(Step::Open, message));
    }
    Ok(session)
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
            .prepare(statement.text(), &mut parameters, deadline)
            .await?;
        self.fetch(&fields, &parameters, sink).await
    }

    async fn write(&mut self, write: &Write, sink: &mut Sink, deadline: Instant) -> Result<u64> {
        let mut parameters: Vec<_> = write.values().iter().map(Parameter::new).collect();
        if write.is_guarded() && write.effects().changes_rows {
            self.change_and_count(write, &mut parameters, sink, deadline)
                .await
        } else {
            self.change(write.text(), &mut parameters, sink, deadline)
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
            self.side_effect(write, deadline).await
        }
    }

    async fn indirect_rows(&mut self, _deadline: Instant) -> Result<u64> {
        Ok(self.indirect_rows)
    }

    async fn commit(&mut self) -> Result<()> {
        self.session
            .command("COMMIT")
            .await
            .map_err(|fault| self.lost(fault))
    }

    async fn relations(
        &mut self,
        scan: &Scan,
        visit: Visit<'_, Relation>,
        deadline: Instant,
    ) -> Result<()> {
        let sql = catalog::relations_query(scan, self.session.facts.version);
        let only = scan.only.as_ref().map(|only| {
            [
                only.schema.clone().map_or(Value::Null, Value::Text),
                Value::Text(only.name.clone()),
            ]
        });
        let parameters: Vec<_> = only.iter().flatten().map(Parameter::typed_text).collect();
        self.scan(
            &sql,
            &parameters,
            &mut |row| catalog::relation(row).map(&mut *visit),
            deadline,
        )
        .await
    }

    async fn routines(&mut self, visit: Visit<'_, Routine>, deadline: Instant) -> Result<()> {
        let sql = catalog::routines_query(self.session.facts.version);
        self.scan(
            &sql,
            &[],
            &mut |row| catalog::routine(row).map(&mut *visit),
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
        let (sql, arguments) = call::statement(call)?;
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
        self.change(&sql, &mut parameters, sink, deadline).await?;
        self.commit().await
    }

    async fn inspect(&mut self, deadline: Instant) -> Result<Health> {
        let sql = catalog::account_query();
        let begun = self.session.begin("", &sql, &[], deadline).await;
        begun.map_err(|fault| self.session.explain(fault, Kind::Stale))?;
        let account = self
            .session
            .record(&sql, &[])
            .await
            .map_err(|fault| self.lost(fault))?;
        let version = account.text(0);
        let is_superuser = account.flag(1);
        let server_roles = account.text(2);
        let writable = account.number(3);

        let mut warnings = self.login_warnings.clone();
        let advice = "use one that has only SELECT";
        if is_superuser {
            warnings.push(format!(
                "the account is a superuser, so it can write anything; {advice}"
            ));
        }
        if !is_superuser && writable > 0 {
            let example = account.text(4);
            warnings.push(format!(
                "the account can write to {writable} of the tables, such as {example}; {advice}"
            ));
        }
        if !is_superuser && !server_roles.is_empty() {
            warnings.push(format!(
                "the account is a member of {server_roles}; {advice}"
            ));
        }
        if !self.session.facts.has_temp_file_limit && !self.session.facts.may_limit_temp_files {
            let risk = "one query can fill the server's disk with temporary files";
            warnings.push(format!(
                "{risk}; have a superuser run ALTER ROLE … SET temp_file_limit = '1GB'"
            ));
        }
        let link = &self.session.wire.link;
        let transport = link
            .encryption
            .as_ref()
            .map_or("no TLS".into(), |tls| self.trust.describe(tls.version));
        if link.encryption.is_none() && !link.is_local() {
            warnings.push(
                "rows cross the network unencrypted; turn TLS on and set sslmode=verify-full"
                    .to_owned(),
            );
        }
        let standby = if self.session.facts.is_standby {
            " standby"
        } else {
            ""
        };
        Ok(Health {
            summary: format!("PostgreSQL {version}{standby}, {transport}"),
            warnings,
        })
    }

    async fn reset(&mut self) -> bool {
        self.session.reset().await
    }
}

impl Postgres {
    /// Runs the prepared statement, and gives the sink its rows and the server's warnings.
    async fn fetch(
        &mut self,
        fields: &[Field],
        parameters: &[Parameter<'_>],
        sink: &mut Sink,
    ) -> Result<()> {
        sink.set_columns(fields.iter().map(|field| field.name.as_str()))?;
        self.push_rows(fields, parameters, sink)
            .await
            .map_err(|fault| self.lost(fault))?;
        self.session
            .wire
            .warnings
            .drain(..)
            .for_each(|warning| sink.warn(&warning));
        if fields
            .iter()
            .any(|field| field.name.contains(char::REPLACEMENT_CHARACTER))
        {
            sink.warn(
                "Bytes of a column's name were replaced with U+FFFD. If it is in another encoding, the source's \
                 owner can name that with the key `encoding`.",
            );
        }
        Ok(())
    }

    async fn push_rows(
        &mut self,
        fields: &[Field],
        parameters: &[Parameter<'_>],
        sink: &mut Sink,
    ) -> Result<(), Fault> {
        let types: Vec<_> = fields
            .iter()
            .map(|field| self.types.get(field.type_oid))
            .collect();
        // Zero is no limit: a routine must do all of its work, however few rows are shown.
        let max_rows = if self.session.may_write {
            0
        } else {
            sink.rows_wanted()
        };
        self.session
            .execute(parameters, i32::try_from(max_rows).unwrap_or(i32::MAX))
            .await?;
        let wire = &mut self.session.wire;
        wire.max_row_bytes = self.max_row_bytes;
        let mut decoder = Decoder {
            encoding: wire.encoding,
            scratch: String::new(),
        };
        let mut has_lost_bounds = false;
        while wire.is_busy() {
            if wire.next().await? != wire::DATA_ROW {
                continue;
            }
            let mut body = wire.body();
            let mut is_whole = body.count()? == types.len();
            let flow = sink.push(|row| {
                let mut body = body;
                for kind in &types {
                    let value = body.value();
                    is_whole &= value.is_ok();
                    let value = value.unwrap_or_default();
                    has_lost_bounds |= values::loses_bounds(*kind, value);
                    values::push(row, *kind, value, &mut decoder);
                }
            });
            if !is_whole {
                return Err(wire::malformed().into());
            }
            if flow.is_break() {
                break;
            }
        }
        if has_lost_bounds {
            sink.warn("An array's subscripts do not start at 1. CAST(… AS text) shows its bounds.");
        }
        if self.session.may_write {
            self.session.wire.finish().await
        } else {
            Ok(())
        }
    }

    /// Runs a catalog query in a transaction of its own.
    async fn scan(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
        visit: &mut dyn FnMut(&str) -> io::Result<ControlFlow<()>>,
        deadline: Instant,
    ) -> Result<()> {
        let session = &mut self.session;
        // A large catalog looks costly enough to compile, which takes longer than running it.
        let mut setup = String::from(if session.facts.version >= 110_000 {
            "SET LOCAL jit=off;"
        } else {
            ""
        });
        let usual = session.wire.encoding;
        if !session.is_raw
            && let Some(stored) = encoding::for_catalog(&session.wire.server_encoding)
        {
            setup += "SET LOCAL client_encoding=SQL_ASCII";
            session.wire.encoding = stored;
        }
        let outcome = match session.begin(&setup, sql, parameters, deadline).await {
            Ok(_) => session
                .each_row(parameters, visit)
                .await
                .map_err(|fault| (fault, Kind::Disconnected)),
            Err(fault) => Err((fault, Kind::Stale)),
        };
        session.wire.encoding = usual;
        outcome.map_err(|(fault, lost)| session.explain(fault, lost))
    }
}
