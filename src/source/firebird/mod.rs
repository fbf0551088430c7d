//! Firebird 3 and later, over version 13 of its wire protocol.
//!
//! rowgate speaks the protocol itself. The Rust client, rsfbclient, rounds decimals, hides the types of parameters,
//! drops warnings, reads every BLOB whole and cannot cancel. It supplies only constants and the texts of errors.

mod address;
mod blob;
mod call;
mod catalog;
mod charset;
mod clearance;
mod cursor;
mod describe;
mod limits;
mod login;
mod message;
mod op;
mod options;
mod parameters;
mod placeholder;
mod response;
mod reuse;
mod rough_rows;
mod session;
mod settings;
mod survey;
mod types;
mod values;
mod wire;

use std::time::Instant;

use async_trait::async_trait;

use self::describe::Description;
use self::limits::FetchLimits;
use self::message::Argument;
use self::response::Omission;
use self::reuse::Reuse;
use self::session::{Access, Session};
use super::Call;
use super::driver::{Connection, Driver, Health, Target, Visit};
use super::product;
use super::schema::{Relation, Routine, Scan, Survey};
use crate::engine;
use crate::error::{Error, Result};
use crate::query::{Clearance, Statement, Value, Write};
use crate::rows::Sink;

pub static DRIVER: Driver = Driver {
    engine: &engine::FIREBIRD,
    blocks: true,
    check_dsn: |credentials, source| settings::Settings::new(credentials, source).map(drop),
    connect: |target| Box::pin(connect(target)),
};

/// The server's version, whether the account is an administrator, and how many tables it can write to.
const ACCOUNT: &str = "
    SELECT RDB$GET_CONTEXT('SYSTEM', 'ENGINE_VERSION'),
      IIF(CURRENT_USER = 'SYSDBA' OR CURRENT_ROLE = 'RDB$ADMIN', 1, 0),
      (SELECT COUNT(DISTINCT r.RDB$RELATION_NAME) FROM RDB$USER_PRIVILEGES p
       JOIN RDB$RELATIONS r ON r.RDB$RELATION_NAME = p.RDB$RELATION_NAME AND COALESCE(r.RDB$SYSTEM_FLAG, 0) = 0
       WHERE p.RDB$PRIVILEGE IN ('I', 'U', 'D') AND p.RDB$USER IN (CURRENT_USER, CURRENT_ROLE, 'PUBLIC'))
    FROM RDB$DATABASE";
/// Gives a row if the database records no character set.
const UNLABELLED: &str =
    "SELECT 1 FROM RDB$DATABASE WHERE COALESCE(RDB$CHARACTER_SET_NAME, 'NONE') = 'NONE'";
const UNLABELLED_ADVICE: &str = "the database does not record its character set; name it in the source's config, as in encoding = \"WIN1252\"";
/// Finds a trigger that runs at every commit. The type 8195 is ON TRANSACTION COMMIT.
const COMMIT_TRIGGER: &str = "
    SELECT FIRST 1 RDB$TRIGGER_NAME FROM RDB$TRIGGERS
    WHERE RDB$TRIGGER_TYPE = 8195 AND COALESCE(RDB$TRIGGER_INACTIVE, 0) = 0";

/// One pooled connection.
struct Firebird {
    session: Session,
    reuse: Reuse,
    max_row_bytes: usize,
    /// What the attachment's count of changed rows would be if the last write had set nothing off.
    direct_changes: u64,
}

async fn connect(target: &Target<'_>) -> Result<Box<dyn Connection>> {
    let mut session = Session::open(target).await?;
    let reuse = Reuse::choose(&mut session, target.deadline)?;
    Ok(Box::new(Firebird {
        session,
        reuse,
        max_row_bytes: target.config.limits.max_row_bytes,
        direct_changes: 0,
    }))
}

#[async_trait(?Send)]
impl Connection for Firebird {
    async fn read(
        &mut self,
        statement: &Statement,
        sink: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        self.session.begin(Access::Read, deadline)?;
        let (description, arguments) = self.prepare(
            statement.text(),
            statement.values(),
            statement.clearance(),
            sink,
        )?;
        if !description.is_select() {
            return Err(Error::invalid("Firebird reads with SELECT or WITH only"));
        }
        self.run(&description, arguments, sink, Access::Read)
    }

    async fn uncounted_effect(
        &mut self,
        _write: &Write,
        deadline: Instant,
    ) -> Result<Option<String>> {
        self.session.begin(Access::Write, deadline)?;
        let row = cursor::fetch_first_row(&mut self.session, COMMIT_TRIGGER)?;
        let [trigger] = values::columns(&row);
        let trigger = trigger.text(self.session.encoding());
        Ok(
            trigger
                .map(|name| format!("the trigger {name} runs at the commit and may change rows")),
        )
    }

    async fn write(&mut self, write: &Write, sink: &mut Sink, deadline: Instant) -> Result<u64> {
        self.session.begin(Access::Write, deadline)?;
        let earlier_changes = self.session.count_all_changes()?;
        let (description, arguments) =
            self.prepare(write.text(), write.values(), write.clearance(), sink)?;
        // Before Firebird 5 it fails on a second row, and gives a row of NULLs where there is none.
        if !description.columns.is_empty() {
            return Err(Error::invalid(
                "a write to Firebird cannot return values; leave out RETURNING and read the rows afterwards",
            ));
        }
        self.run(&description, arguments, sink, Access::Write)?;
        let changes = self.session.count_statement_changes()?;
        self.direct_changes = earlier_changes.saturating_add(changes);
        Ok(changes)
    }

    async fn indirect_rows(&mut self, _deadline: Instant) -> Result<u64> {
        let all_changes = self.session.count_all_changes()?;
        Ok(all_changes.saturating_sub(self.direct_changes))
    }

    async fn commit(&mut self) -> Result<()> {
        self.session.commit()
    }

    async fn relations(
        &mut self,
        scan: &Scan,
        visit: Visit<'_, Relation>,
        deadline: Instant,
    ) -> Result<()> {
        self.session.begin(Access::Read, deadline)?;
        catalog::scan_relations(&mut self.session, scan, visit)
    }

    async fn survey(&mut self, deadline: Instant) -> Result<Survey> {
        self.session.begin(Access::Read, deadline)?;
        survey::take(&mut self.session)
    }

    async fn routines(&mut self, visit: Visit<'_, Routine>, deadline: Instant) -> Result<()> {
        self.session.begin(Access::Read, deadline)?;
        catalog::scan_routines(&mut self.session, visit)
    }

    async fn call(
        &mut self,
        call: &Call,
        rows: &mut Sink,
        outputs: &mut Sink,
        deadline: Instant,
    ) -> Result<()> {
        let (sql, values) = call::build_statement(call)?;
        self.session.begin(Access::Write, deadline)?;
        let (description, arguments) = self.prepare(&sql, &values, None, rows)?;
        let sink = if call.routine.returns.is_some() {
            rows
        } else {
            outputs
        };
        self.run(&description, arguments, sink, Access::Write)?;
        self.session.commit()
    }

    async fn inspect(&mut self, deadline: Instant) -> Result<Health> {
        self.session.begin(Access::Read, deadline)?;
        let account = cursor::fetch_first_row(&mut self.session, ACCOUNT)?;
        let [version, is_administrator, writable] = values::columns(&account);
        let version = version.text(self.session.encoding()).unwrap_or_default();
        product::FIREBIRD.check_version(&version)?;
        let mut warnings = Vec::new();
        let advice = "use one that has only SELECT";
        if is_administrator.integer() == 1 {
            warnings.push(format!(
                "the account is an administrator, so it can write anything; {advice}"
            ));
        } else if let writable @ 1.. = writable.integer() {
            warnings.push(format!(
                "the account can write to {writable} of the tables; {advice}"
            ));
        }
        if self.is_encoding_unknown()? {
            warnings.push(UNLABELLED_ADVICE.into());
        }
        let is_encrypted = self.session.wire.is_encrypted();
        if !is_encrypted && !self.session.is_local {
            warnings.push(
                "rows cross the network unencrypted; set WireCrypt = Required on the server".into(),
            );
        }
        let transport = if is_encrypted {
            "wire encryption (Arc4)"
        } else {
            "no wire encryption"
        };
        Ok(Health {
            summary: format!("Firebird {version}, {transport}"),
            warnings,
        })
    }

    async fn reset(&mut self) -> bool {
        self.reuse.restore(&mut self.session)
    }
}

impl Firebird {
    fn prepare(
        &mut self,
        sql: &str,
        values: &[Value],
        clearance: Option<&Clearance>,
        sink: &mut Sink,
    ) -> Result<(Description, Vec<Argument>)> {
        self.session.omission = Omission::Nothing;
        if let Some(clearance) = clearance {
            clearance::check(&mut self.session, clearance)?;
            self.session.omission = Omission::Positions;
        }
        let has_accents = |value: &Value| matches!(value, Value::Text(text) if !text.is_ascii());
        if (!sql.is_ascii() || values.iter().any(has_accents)) && self.is_encoding_unknown()? {
            sink.warn(&format!(
                "letters outside ASCII were sent as UTF-8 and may not match: {UNLABELLED_ADVICE}"
            ));
        }
        let prepared = parameters::prepare(&mut self.session, sql, values)?;
        if clearance.is_some_and(|it| it.may_quote_hidden_rows) {
            self.session.omission = Omission::Values;
        }
        Ok(prepared)
    }

    /// Runs the prepared statement, and hands its rows and the server's warnings to `sink`.
    fn run(
        &mut self,
        description: &Description,
        arguments: Vec<Argument>,
        sink: &mut Sink,
        access: Access,
    ) -> Result<()> {
        if !description.columns.is_empty() {
            let columns = description.columns.iter();
            sink.set_columns(columns.map(|column| column.name.as_str()))?;
        }
        let limits = FetchLimits {
            rows: sink.rows_wanted(),
            row_bytes: self.max_row_bytes,
            blob_bytes: sink.bytes_wanted(),
            must_finish: access == Access::Write,
        };
        let encoding = self.session.encoding();
        let mut push = |row: &[_]| values::push(row, encoding, sink);
        cursor::run(&mut self.session, description, arguments, limits, &mut push)?;
        for warning in self.session.warnings.drain(..) {
            sink.warn(&warning);
        }
        Ok(())
    }

    fn is_encoding_unknown(&mut self) -> Result<bool> {
        Ok(!self.session.settings.names_charset
            && !cursor::fetch_first_row(&mut self.session, UNLABELLED)?.is_empty())
    }
}
