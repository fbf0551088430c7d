//! MySQL 5.7 and later, and MariaDB 10.2 and later.
//!
//! `link`, `wire` and `fields` speak the protocol, with mysql_common's packets. `session` runs statements on it, and
//! `stop` ends them. The other modules prepare a statement for the server, or make sense of its answer.

mod assignments;
mod bits;
mod call;
mod cascades;
mod catalog;
mod change;
mod clearance;
mod code;
mod columns;
mod fields;
mod grants;
mod latin1;
mod link;
mod login;
mod names;
mod operands;
mod options;
mod parameters;
mod quoting;
mod screen;
mod secrets;
mod session;
mod settings;
mod stop;
mod survey;
mod tally;
mod ties;
mod undo;
mod values;
mod variables;
mod warnings;
mod wire;

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::time::Instant;

use async_trait::async_trait;

use self::grants::Grants;
use self::login::Connector;
use self::screen::Screen;
use self::session::Session;
use self::settings::Settings;
use self::tally::{Counters, Tally, WriteContext};
use self::values::ResultWriter;
use self::variables::{Access, PartialDates};
use self::warnings::Warnings;
use super::Call;
use super::driver::{Connection, Driver, Health, Rollback, Target, Visit};
use super::schema::{Depth, Name, Relation, RelationKind, Routine, Scan, Survey};
use crate::engine;
use crate::error::{Error, Result};
use crate::query::{Clearance, Effects, Statement, Write};
use crate::rows::Sink;

pub static DRIVER: Driver = Driver {
    engine: &engine::MYSQL,
    blocks: true,
    check_dsn: |credentials, source| Settings::new(credentials, source).map(drop),
    connect: |target| Box::pin(connect(target)),
};

/// The objects that keep the `sql_mode` under which they were defined.
const STORED_PROGRAMS: [&str; 5] = ["procedure", "function", "trigger", "event", "package"];

/// One pooled connection.
struct MySql {
    session: Session,
    /// The DSN's database. With one, the catalog shows no other.
    database: Option<String>,
    blocked_keywords: Vec<String>,
    allow_cascades: bool,
    max_affected_rows: u64,
    /// What is known of the coming write, if the gateway has asked about its effects.
    context: Option<WriteContext>,
    /// The tally of the last write, if its rows are held against a cap.
    tally: Option<Tally>,
    /// The count that the last write gave.
    affected: u64,
}

async fn connect(target: &Target<'_>) -> Result<Box<dyn Connection>> {
    let settings = Settings::new(target.credentials, target.config)?;
    let database = settings.database.clone();
    let connector = Connector::new(settings, target)?;
    Ok(Box::new(MySql {
        session: Session::open(connector, target).await?,
        database,
        blocked_keywords: target.config.blocked_keywords.clone(),
        allow_cascades: target.config.allow_cascades,
        max_affected_rows: target.config.max_affected_rows as u64,
        context: None,
        tally: None,
        affected: 0,
    }))
}

impl MySql {
    /// The statement as this server and database read it, if the guard would still pass it.
    fn check_statement<'a>(
        &mut self,
        sql: &'a str,
        effects: Effects,
        clearance: Option<&Clearance>,
    ) -> Result<Cow<'a, str>> {
        self.session.screen = clearance.map(Screen::new);
        if clearance.is_some() {
            clearance::refuse_side_doors(sql)?;
        }
        let sql = quoting::apply_ansi_quotes(
            sql,
            effects,
            &self.session.variables,
            &self.blocked_keywords,
        )?;
        secrets::refuse_bare_names(&sql, self.database.as_deref())?;
        Ok(sql)
    }

    /// Opens the transaction for a statement that has been checked.
    async fn begin(
        &mut self,
        sql: &str,
        clearance: Option<&Clearance>,
        access: Access,
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        quoting::check_backslashes(sql, &self.session.variables, sink)?;
        match clearance {
            Some(it) => clearance::begin(&mut self.session, it, sql, access, deadline).await?,
            None => self.session.begin(access, deadline).await?,
        }
        secrets::refuse_table_options(&mut self.session, sql).await
    }

    async fn fetch(
        &mut self,
        sql: &str,
        statement: &Statement,
        sink: &mut Sink,
        partial_dates: PartialDates,
        deadline: Instant,
    ) -> Result<Warnings> {
        let access = Access::Read {
            max_rows: sink.rows_wanted(),
            partial_dates,
        };
        self.begin(sql, statement.clearance(), access, sink, deadline)
            .await?;
        let bound = parameters::bind(&mut self.session, sql, statement.values(), sink).await?;
        let mut writer = ResultWriter::new(sink, &self.session.variables);
        let outcome = self
            .session
            .run(&bound.sql, &bound.parameters, &mut |event| {
                writer.take(event)
            })
            .await?;
        Ok(outcome.warnings)
    }

    /// Finds the relation that a statement would reach by this name, with all that access rules ask of it.
    async fn look_up(
        &mut self,
        name: &Name,
        scan: &Scan,
        deadline: Instant,
    ) -> Result<Option<Relation>> {
        let session = &mut self.session;
        let database = self.database.as_deref();
        let Some(name) = ties::resolve(name, database, &session.variables) else {
            return Ok(None);
        };
        // The version comes first, so that a change during the scan makes it an old one.
        let mut version = None;
        if scan.depth > Depth::Names && !ties::is_system(&name) {
            version = clearance::fetch_version(session, &name, deadline).await?;
        }
        session.begin(Access::Catalog, deadline).await?;
        let visible = name.visible;
        let scan = Scan {
            only: Some(name),
            ..scan.clone()
        };
        let mut found = None;
        let mut keep = |relation| {
            found = Some(relation);
            ControlFlow::Break(())
        };
        catalog::scan_relations(session, database, &scan, &mut keep).await?;
        if let Some(relation) = &mut found {
            relation.name.visible = visible;
            relation.ties.is_elsewhere = database.is_some() && !visible;
            relation.ties.version = version;
            if scan.is_for_write
                && scan.depth > Depth::Names
                && relation.kind == RelationKind::Table
            {
                ties::add_write_effects(session, relation).await?;
            }
        }
        Ok(found)
    }
}

#[async_trait(?Send)]
impl Connection for MySql {
    async fn read(
        &mut self,
        statement: &Statement,
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        let sql =
            self.check_statement(statement.text(), Effects::default(), statement.clearance())?;
        let clearance = statement.clearance();
        // Without the server's warnings, nothing would show that a date has been lost.
        let partial_dates = match clearance.is_some_and(|it| it.may_quote_hidden_rows) {
            true => PartialDates::Keep,
            false => PartialDates::AsConfigured,
        };
        let mut warnings = self
            .fetch(&sql, statement, sink, partial_dates, deadline)
            .await?;
        // Under NO_ZERO_IN_DATE, a stored 2020-07-00 becomes 0000-00-00 in a UNION, a window or a cursor.
        if warnings.has_partial_date
            && self.session.variables.has_mode("NO_ZERO_IN_DATE")
            && self.session.reset().await
        {
            sink.clear();
            warnings = self
                .fetch(&sql, statement, sink, PartialDates::Keep, deadline)
                .await?;
            sink.warn(
                "The query met a date whose month or day is 0, so it ran without NO_ZERO_IN_DATE.",
            );
        }
        warnings.pass_on(sink);
        if clearance.is_some_and(|it| it.has_expressions) {
            sink.warn(
                "The access rules withhold the server's warnings about this query, so a value that it \
                 misread would go unnoticed. Compare each column with a value of its own type.",
            );
        }
        Ok(())
    }

    async fn write(&mut self, write: &Write, sink: &mut Sink, deadline: Instant) -> Result<u64> {
        if write.clearance().is_some_and(|it| it.may_quote_hidden_rows) {
            return Err(Error::refused(
                "under the access rules a write cannot read this table, since the server's warnings about it are \
                 withheld. Read the rows first, and write their values",
            ));
        }
        let effects = write.effects();
        let sql = self.check_statement(write.text(), effects, write.clearance())?;
        let defines_program =
            effects.changes_schema && names::tokens(&sql).any(|it| it.is_any(&STORED_PROGRAMS));
        let access = if defines_program {
            Access::Define
        } else {
            Access::Write
        };
        self.begin(&sql, write.clearance(), access, sink, deadline)
            .await?;
        let session = &mut self.session;
        let bound = parameters::bind(session, &sql, write.values(), sink).await?;
        let mut watch = None;
        if write.is_bounded() && effects.changes_rows {
            let context = match self.context.take() {
                Some(context) => context,
                None => WriteContext::new(session, &sql).await?,
            };
            watch = Some((context, Counters::read(session).await?));
        }

        let mut writer = ResultWriter::new(sink, &session.variables);
        let outcome = session
            .run(&bound.sql, &bound.parameters, &mut |it| {
                writer.take_and_continue(it)
            })
            .await?;
        // With MariaDB's RETURNING, the rows come in place of a count.
        let changed = outcome.summary.changed.max(writer.rows);
        // Even in strict mode, the server only warns of some values that it cannot read, such as those in a WHERE.
        if let Some(warning) = outcome.warnings.altered_value()
            && !effects.changes_schema
            && !names::tokens(&sql).take(3).any(|token| token.is("ignore"))
        {
            return Err(Error::engine(format!(
                "the write was not committed, since the server would have changed or misread a value. {warning}"
            )));
        }
        outcome.warnings.pass_on(sink);
        // The server leaves out a row that already had the new values. Other engines count it, and its triggers ran.
        let counts_matches = write.is_bounded() && effects.is_update;
        let affected = if counts_matches {
            changed.max(parse_rows_matched(&outcome.summary.info))
        } else {
            changed
        };
        if let Some((context, before)) = watch {
            let all = Counters::read(session).await?.since(before);
            let tally = Tally::new(context, all, &sql, changed, session.variables.flavor());
            tally.warn(sink);
            self.tally = Some(tally);
            self.affected = affected;
        }
        Ok(affected)
    }

    async fn uncounted_effect(
        &mut self,
        write: &Write,
        deadline: Instant,
    ) -> Result<Option<String>> {
        let sql = self.check_statement(write.text(), write.effects(), write.clearance())?;
        self.session.begin(Access::Write, deadline).await?;
        let context = WriteContext::new(&mut self.session, &sql).await?;
        let context = self.context.insert(context);
        let effect = context.uncounted_effect(&mut self.session).await?;
        if effect.is_some() {
            // If the server would not run it at all, its reason comes first.
            self.session.prepare(&sql).await?;
        }
        Ok(effect)
    }

    async fn indirect_rows(&mut self, _deadline: Instant) -> Result<u64> {
        let Some(tally) = self.tally.take() else {
            return Ok(0);
        };
        let room = self.max_affected_rows.checked_sub(self.affected);
        tally
            .indirect_rows(&mut self.session, room, self.allow_cascades)
            .await
    }

    async fn commit(&mut self) -> Result<()> {
        self.session.commit().await
    }

    async fn roll_back(&mut self) -> Result<Rollback> {
        self.session.roll_back().await
    }

    async fn check_undoable(&mut self, write: &Write, deadline: Instant) -> Result<()> {
        let sql = self.check_statement(write.text(), write.effects(), write.clearance())?;
        self.session.begin(Access::Catalog, deadline).await?;
        undo::check(&mut self.session, self.database.as_deref(), &sql).await
    }

    async fn relations(
        &mut self,
        scan: &Scan,
        visit: Visit<'_, Relation>,
        deadline: Instant,
    ) -> Result<()> {
        if let Some(name) = scan.only.as_ref().filter(|_| scan.is_for_rules) {
            if let Some(relation) = self.look_up(name, scan, deadline).await? {
                let _ = visit(relation);
            }
            return Ok(());
        }
        self.session.begin(Access::Catalog, deadline).await?;
        catalog::scan_relations(&mut self.session, self.database.as_deref(), scan, visit).await
    }

    async fn survey(&mut self, deadline: Instant) -> Result<Survey> {
        self.session.begin(Access::Catalog, deadline).await?;
        survey::take(&mut self.session, self.database.as_deref()).await
    }

    async fn routines(&mut self, visit: Visit<'_, Routine>, deadline: Instant) -> Result<()> {
        self.session.begin(Access::Catalog, deadline).await?;
        catalog::scan_routines(&mut self.session, self.database.as_deref(), visit).await
    }

    async fn call(
        &mut self,
        call: &Call,
        rows: &mut Sink,
        outputs: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        self.session.begin(Access::Write, deadline).await?;
        call::run(&mut self.session, call, rows, outputs).await?;
        self.session.commit().await
    }

    async fn inspect(&mut self, deadline: Instant) -> Result<Health> {
        const SHOWN_PRIVILEGES: usize = 5;
        let product = self.session.variables.product();
        let version = self.session.variables.version().to_owned();
        product.check_version(&version)?;
        self.session.begin(Access::Catalog, deadline).await?;
        let privileges = Vec::from_iter(Grants::read(&mut self.session).await?.beyond_reading);
        let mut warnings = Vec::new();
        if !privileges.is_empty() {
            let more = if privileges.len() > SHOWN_PRIVILEGES {
                " and more"
            } else {
                ""
            };
            let list = privileges[..privileges.len().min(SHOWN_PRIVILEGES)].join(", ");
            warnings.push(format!(
                "the account can write: it has {list}{more}; use one that has only SELECT"
            ));
        }
        let connector = self.session.connector();
        let tls = self.session.tls_summary.as_deref();
        if tls.is_none() && !connector.is_local() {
            let advice = "turn TLS on and set ssl-mode=verify_identity";
            warnings.push(format!("rows cross the network unencrypted; {advice}"));
        }
        let transport = tls.unwrap_or("no TLS");
        Ok(Health {
            summary: format!("{} {version}, {transport}", product.name),
            warnings,
        })
    }

    async fn reset(&mut self) -> bool {
        self.context = None;
        self.tally = None;
        self.session.screen = None;
        self.session.reset().await
    }
}

/// The first number in an UPDATE's "Rows matched: 3  Changed: 1", in whatever language.
fn parse_rows_matched(info: &str) -> u64 {
    info.split(|c: char| !c.is_ascii_digit())
        .find_map(|digits| digits.parse().ok())
        .unwrap_or(0)
}
