//! Oracle Database 12.1 and later, through Oracle's own Rust driver, which needs no client library.

mod address;
mod call;
mod catalog;
mod dates;
mod descriptor;
mod document;
mod effects;
mod listener;
mod options;
mod parameters;
mod places;
mod routines;
mod session;
mod settings;
mod spellings;
mod stop;
mod survey;
mod ties;
mod tunnel;
mod values;
mod verifier;
mod versions;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use oracledb::{Cursor, Row};

use self::call::Block;
use self::session::{Access, Binds, Guarded, Session, texts};
use self::values::{Encoder, Selected};
use super::Call;
use super::driver::{Connection, Driver, Health, Target, Visit};
use super::product;
use super::schema::{Relation, Routine, Scan, Survey};
use crate::engine;
use crate::error::{Error, Kind, Result, Step};
use crate::query::{Clearance, Dialect, Statement, Write};
use crate::rows::Sink;

pub static DRIVER: Driver = Driver {
    engine: &engine::ORACLE,
    blocks: true,
    check_dsn: |credentials, source| settings::Settings::new(credentials, source).map(drop),
    connect: |target| Box::pin(connect(target)),
};

/// How text converts, whatever the database's territory.
const SESSION_SETTINGS: [&str; 5] = [
    "NLS_DATE_FORMAT = 'YYYY-MM-DD HH24:MI:SS'",
    "NLS_TIMESTAMP_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF'",
    "NLS_TIMESTAMP_TZ_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF TZR'",
    "NLS_NUMERIC_CHARACTERS = '.,'",
    "TIME_ZONE = '+00:00'",
];
const FACTS: &str = "SELECT SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'), DBTIMEZONE,
    (SELECT value FROM nls_database_parameters WHERE parameter = 'NLS_CHARACTERSET'),
    (SELECT value FROM nls_database_parameters WHERE parameter = 'NLS_NCHAR_CHARACTERSET')
    FROM dual";
const RESET_TIME: Duration = Duration::from_secs(3);

/// One connection to Oracle.
struct Oracle {
    session: Session,
    /// The schema that is current between calls.
    home: String,
    /// The database's time zone.
    zone: String,
    /// That zone's offset, or empty if it is a region.
    local_offset: String,
    national_charset: String,
    /// The server's warning at the login, such as that the password will expire.
    login_warning: Option<String>,
    /// Whether a read has made another schema than `home` current.
    is_away: bool,
    /// A routine or a trigger can leave package variables and settings that only a new session is free of.
    is_spent: bool,
}

async fn connect(target: &Target<'_>) -> Result<Box<dyn Connection>> {
    let mut session = Session::open(target).await?;
    let facts = prepare(&session, target.deadline)
        .map_err(|error| Error::connect(Step::Open, error.message))?;
    let facts = facts.as_ref().map(texts).unwrap_or_default();
    let [home, zone, charset, national_charset] = facts.map(Option::unwrap_or_default);
    session.is_unicode = charset.contains("UTF");
    let local_offset = match zone.as_str() {
        offset if offset.starts_with(['+', '-']) => offset.to_owned(),
        "UTC" | "GMT" | "Etc/UTC" => "+00:00".to_owned(),
        _ => String::new(),
    };
    Ok(Box::new(Oracle {
        login_warning: session.connection.last_warning().ok().flatten(),
        session,
        home,
        zone,
        local_offset,
        national_charset,
        is_away: false,
        is_spent: false,
    }))
}

/// Oracle names a column after its expression, without spaces. A derived table in that may quote a row filter.
fn cut_at_derived_table(name: &str) -> &str {
    let mut selects = name.match_indices("SELECT").skip(1);
    let inner = selects.find(|&(at, _)| name[..at].ends_with('('));
    inner.map_or(name, |(at, _)| &name[..at])
}

/// Applies the settings, and gives the row of [`FACTS`].
fn prepare(session: &Session, deadline: Instant) -> Result<Option<Row>> {
    let failed = |error| session.explain(&error, Kind::Disconnected);
    session.set_deadline(deadline).map_err(failed)?;
    for setting in SESSION_SETTINGS {
        session
            .execute(&format!("ALTER SESSION SET {setting}"), &[])
            .map_err(failed)?;
    }
    session.first_row(FACTS, &[])
}

#[async_trait(?Send)]
impl Connection for Oracle {
    async fn read(
        &mut self,
        statement: &Statement,
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        self.is_away = statement.schema().is_some();
        let session = &self.session;
        session.begin_with(deadline, || {
            self.enter(statement.schema())?;
            session.execute("SET TRANSACTION READ ONLY", &[]).map(drop)
        })?;
        versions::check(
            session,
            statement.clearance(),
            &self.name_schema(statement.schema()),
        )?;
        let rows_wanted = sink.rows_wanted();
        // A parameter that does not convert may show only at the first fetch.
        let open = |sql: &str, binds: &Binds| {
            let mut cursor = session.query(sql, binds, rows_wanted)?;
            let first = cursor.next().transpose()?;
            Ok((cursor, first))
        };
        let (cursor, first) = parameters::run_with_binds(
            session,
            statement.text(),
            statement.values(),
            statement.clearance(),
            Access::Read,
            sink,
            open,
        )?;
        self.stream(cursor, first, statement.clearance(), sink)?;
        self.pass_on_warning(sink);
        Ok(())
    }

    async fn uncounted_effect(
        &mut self,
        write: &Write,
        deadline: Instant,
    ) -> Result<Option<String>> {
        self.session.begin(deadline)?;
        let schema = self.name_schema(write.schema());
        effects::find_uncounted(&self.session, write.text(), &schema)
    }

    async fn write(&mut self, write: &Write, sink: &mut Sink, deadline: Instant) -> Result<u64> {
        self.is_spent = true;
        let session = &self.session;
        session.begin_with(deadline, || {
            session
                .connection
                .ping()
                .and_then(|()| self.enter(write.schema()))
        })?;
        versions::check(
            session,
            write.clearance(),
            &self.name_schema(write.schema()),
        )?;
        sink.set_columns([])?;
        let execute = |sql: &str, binds: &Binds| session.execute(sql, binds);
        let done = parameters::run_with_binds(
            session,
            write.text(),
            write.values(),
            write.clearance(),
            Access::Write,
            sink,
            execute,
        )?;
        self.pass_on_warning(sink);
        Ok(done.rows_affected())
    }

    async fn commit(&mut self) -> Result<()> {
        self.session.connection.commit().map_err(|error| {
            let explained = self.session.explain(&error, Kind::Disconnected);
            let is_answer = matches!(error.kind(), oracledb::ErrorKind::DbError(_));
            if is_answer {
                explained
            } else {
                Error {
                    kind: Kind::Disconnected,
                    ..explained
                }
            }
        })
    }

    async fn relations(
        &mut self,
        scan: &Scan,
        visit: Visit<'_, Relation>,
        deadline: Instant,
    ) -> Result<()> {
        self.session.begin(deadline)?;
        catalog::scan_relations(&self.session, &self.home, scan, visit)
    }

    async fn survey(&mut self, deadline: Instant) -> Result<Survey> {
        self.session.begin(deadline)?;
        survey::take(&self.session)
    }

    async fn routines(&mut self, visit: Visit<'_, Routine>, deadline: Instant) -> Result<()> {
        self.session.begin(deadline)?;
        routines::scan_routines(&self.session, &self.home, visit)
    }

    async fn call(
        &mut self,
        call: &Call,
        rows: &mut Sink,
        outputs: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        let block = Block::new(call)?;
        self.session.begin(deadline)?;
        self.is_spent = true;
        let failed = |error| self.session.explain(&error, Kind::Disconnected);
        let mut returned = self
            .session
            .execute(&block.sql, &block.binds)
            .map_err(failed)?
            .out_bind_data();
        let mut values = Vec::new();
        for output in &block.outputs {
            let columns = returned.columns();
            if let Some(index) = columns.iter().position(|it| it.name() == output.bind) {
                let column = columns[index].clone();
                values.push((output.name.as_str(), Selected { index, column }));
            }
        }

        // The rows are those of the first cursor, or else a function's value.
        let is_cursor = |value: &Selected| value.column.db_type() == oracledb::DB_TYPE_CURSOR;
        if let Some(position) = values.iter().position(|(_, value)| is_cursor(value)) {
            let (_, Selected { index, .. }) = values.remove(position);
            match returned.take::<Option<Cursor>>(index).map_err(failed)? {
                Some(cursor) => self.stream(Guarded::new(cursor), None, None, rows)?,
                None => rows.set_columns([])?,
            }
        } else {
            let count = usize::from(call.routine.is_function).min(values.len());
            self.push_outputs(values.drain(..count).collect(), &mut returned, rows)?;
        }
        if !values.is_empty() {
            self.push_outputs(values, &mut returned, outputs)?;
        }
        self.session.connection.commit().map_err(failed)?;
        self.pass_on_warning(rows);
        Ok(())
    }

    async fn inspect(&mut self, deadline: Instant) -> Result<Health> {
        let session = &self.session;
        session.begin(deadline)?;
        let version = session
            .connection
            .version()
            .map_err(|error| session.explain(&error, Kind::Stale))?;
        product::ORACLE.check_version(&version.to_string())?;
        let mut warnings = catalog::check_account(session)?;
        warnings.extend(self.login_warning.clone());
        if session.tunnel.tls_version.is_none() && !session.tunnel.is_local {
            warnings.push(
                "rows cross the network unencrypted; use a TLS listener and protocol=tcps"
                    .to_owned(),
            );
        }
        let transport = session.tunnel.tls_version.unwrap_or("no TLS");
        Ok(Health {
            summary: format!("Oracle {version}, {transport}"),
            warnings,
        })
    }

    /// The rollback also carries the closing of the call's cursor, which ends a query that a cap cut short.
    async fn reset(&mut self) -> bool {
        self.session.is_reused = true;
        let session = &self.session;
        let mut cleaned = session
            .set_deadline(Instant::now() + RESET_TIME)
            .and_then(|()| session.connection.rollback());
        if std::mem::take(&mut self.is_away) {
            cleaned = cleaned.and_then(|()| self.switch_schema(&self.home));
        }
        if cleaned.is_err() {
            session.tunnel.cut();
        }
        cleaned.is_ok() && !self.is_spent
    }
}

impl Oracle {
    /// The catalog's name for the schema that a statement runs in.
    fn name_schema(&self, asked: Option<&str>) -> String {
        asked.map_or_else(|| self.home.clone(), str::to_uppercase)
    }

    /// Makes `schema` current.
    fn enter(&self, schema: Option<&str>) -> Result<(), oracledb::Error> {
        schema.map_or(Ok(()), |schema| self.switch_schema(&schema.to_uppercase()))
    }

    /// The crate keeps the last warning for good, so a session that has had one could not tell it from the next.
    fn pass_on_warning(&mut self, sink: &mut Sink) {
        let warning = self.session.connection.last_warning().ok().flatten();
        if let Some(text) = &warning
            && warning != self.login_warning
        {
            sink.warn(text);
            self.is_spent = true;
        }
    }

    /// Fails on a column that the crate would misread, and warns of one whose values lack their offset.
    fn check_columns(&self, columns: &[Selected], sink: &mut Sink) -> Result<()> {
        use oracledb::{
            DB_TYPE_LONG_NVARCHAR, DB_TYPE_NCHAR, DB_TYPE_NCLOB, DB_TYPE_NVARCHAR,
            DB_TYPE_TIMESTAMP_LTZ,
        };
        for Selected { column, .. } in columns {
            let name = column.name();
            match column.db_type() {
                // The crate takes these for UTF-16, whatever they are in.
                DB_TYPE_NCHAR | DB_TYPE_NVARCHAR | DB_TYPE_LONG_NVARCHAR | DB_TYPE_NCLOB
                    if self.national_charset != "AL16UTF16" =>
                {
                    return Err(Error::engine(format!(
                        "{name} is in the national character set {}, which the driver cannot read; select \
                         CAST({name} AS VARCHAR2(4000)), or ASCIISTR({name}) for letters that the database's own lacks",
                        self.national_charset
                    )));
                }
                DB_TYPE_TIMESTAMP_LTZ if self.local_offset.is_empty() => sink.warn(&format!(
                    "{name} is on the clock of {}, and a parameter without an offset is in UTC; select \
                     CAST({name} AS TIMESTAMP WITH TIME ZONE) to get its offset",
                    self.zone
                )),
                _ => {}
            }
        }
        Ok(())
    }

    fn switch_schema(&self, schema: &str) -> Result<(), oracledb::Error> {
        let sql = format!(
            "ALTER SESSION SET CURRENT_SCHEMA = {}",
            Dialect::Oracle.quote_name(schema)
        );
        self.session.execute(&sql, &[]).map(drop)
    }

    fn stream(
        &self,
        mut cursor: Guarded<Cursor>,
        first: Option<Row>,
        clearance: Option<&Clearance>,
        sink: &mut Sink,
    ) -> Result<()> {
        sink.set_columns(cursor.columns().iter().map(|column| match clearance {
            Some(_) => cut_at_derived_table(column.name()),
            None => column.name(),
        }))?;
        let columns = cursor.columns().iter().cloned().enumerate();
        let columns: Vec<_> = columns
            .map(|(index, column)| Selected { index, column })
            .collect();
        self.check_columns(&columns, sink)?;
        let mut encoder = self.encoder(sink);
        for row in first.map(Ok).into_iter().chain(&mut *cursor) {
            let mut row = row.map_err(|error| self.session.explain(&error, Kind::Disconnected))?;
            if encoder.push(&mut row, &columns)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Pushes values that a routine gave back as one row.
    fn push_outputs(
        &self,
        outputs: Vec<(&str, Selected)>,
        returned: &mut Row,
        sink: &mut Sink,
    ) -> Result<()> {
        let (names, columns): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
        self.check_columns(&columns, sink)?;
        sink.set_columns(names)?;
        if columns.is_empty() {
            return Ok(());
        }
        self.encoder(sink).push(returned, &columns).map(drop)
    }

    fn encoder<'a>(&'a self, sink: &'a mut Sink) -> Encoder<'a> {
        Encoder {
            sink,
            local_offset: &self.local_offset,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_column_is_not_named_after_a_row_filter() {
        for (name, shown) in [
            (
                r#"(SELECTMAX(A)FROM(SELECT"A"FROM"S"."T"WHERE(B=3"#,
                "(SELECTMAX(A)FROM(",
            ),
            ("(SELECTMAX(A)FROMT)", "(SELECTMAX(A)FROMT)"),
            ("SELECTED_OR_UNSELECTED", "SELECTED_OR_UNSELECTED"),
        ] {
            assert_eq!(super::cut_at_derived_table(name), shown);
        }
    }
}
