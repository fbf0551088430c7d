//! Holds a parsed statement against what the access rules took it to use.
//!
//! The questions travel behind the statement, in the same round trip. Parsing has by then locked every relation that
//! the statement names, and all that their views and policies read, so none of them can change before it runs.
//!
//! Planning a question takes several times as long as answering it. So a connection that has its backend to itself
//! keeps them as named statements. Through a pooler they are closed before the transaction ends.

use std::time::Instant;

use bytes::BytesMut;
use postgres_protocol::message::frontend;

use super::parameters::Parameter;
use super::session::Description;
use super::ties::{self, IS_OWN_FUNCTION, SHAPE_SUM};
use super::wire::{Fault, Record};
use super::{Postgres, sqlstate};
use crate::error::Error;
use crate::query::{Clearance, Dialect, Value};

/// The characters of which the name of an operator is made.
const OPERATOR_CHARACTERS: &str = "+-*/<>=~!@#%^&|`?";
/// Holds the operators that words such as IN, BETWEEN, USING and LIKE stand for.
const UNWRITTEN_OPERATORS: &str = " <> <= >= !~~* !~*";

/// Whether the relations in `$1` are all reached by those in `$2`, as views that the owner vouches for, or by the
/// policies of those in `$3`. The stored trees are searched, since `pg_depend` leaves out the server's own catalogs.
const ARE_REACHED: &str = "WITH RECURSIVE reached(id, is_open) AS (
      SELECT id, id = ANY ($2::oid[]) FROM unnest($3::oid[]) id
      UNION SELECT (regexp_matches(concat(
          ARRAY(SELECT ev_action::text FROM pg_catalog.pg_rewrite WHERE ev_class = id AND is_open),
          ARRAY(SELECT concat(polqual, polwithcheck) FROM pg_catalog.pg_policy WHERE polrelid = id)),
        ':relid ([0-9]+)', 'g'))[1]::oid, true FROM reached)
    SELECT $1::oid[] <@ ARRAY(SELECT id FROM reached)";

/// One thing that the server is asked. Each row of the answer starts with the question's number.
#[derive(Clone, Copy)]
enum Question {
    /// The relations that this backend has locked. It comes first, since the others lock catalogs.
    Locks,
    /// The id of each table in a list, and the sum for its version.
    Versions,
    /// The same, where some table has ancestors or heirs.
    VersionsWithLineage,
    /// The database's own functions with one of some names.
    Overloads,
    /// The functions and types that `x.name` may stand for.
    Members,
    /// The functions in SQL or PL behind the database's own operators and casts.
    Operators,
}

/// Which questions a connection's backend has as named statements, one bit for each.
#[derive(Clone, Copy, Default)]
pub struct Prepared(u8);

impl Postgres {
    /// Opens the transaction and has `sql` parsed, as `Session::begin` does, and holds it against its clearance.
    pub(super) async fn begin_cleared(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
        clearance: &Clearance,
        deadline: Instant,
    ) -> Result<Description, Fault> {
        let description = match self.ask(sql, parameters, sql, clearance, deadline).await {
            // The error may tell of a column that is new since the rules looked, or of a function that they close.
            Err(Fault::Server(error)) if !error.is_fatal && !is_interruption(&error.code) => {
                let checked = self.ask("", &[], sql, clearance, deadline).await;
                if checked.is_err() {
                    self.prepared = Prepared::default();
                }
                check_answers(&checked?.answers, clearance)?;
                return Err(Fault::Server(error));
            }
            outcome => outcome?,
        };
        let tables = check_answers(&description.answers, clearance)?;
        let mut strangers = Vec::new();
        for [id, _] in select_answers(&description.answers, Question::Locks) {
            if !tables.contains(&id) {
                strangers.push(Value::Text(id.to_owned()));
            }
        }
        if strangers.is_empty() {
            return Ok(description);
        }
        self.check_reach(strangers, &tables, clearance).await?;
        self.session.parse(sql, parameters).await
    }

    /// Has `parsed` parsed, and asks the questions that bear on `sql`.
    async fn ask(
        &mut self,
        parsed: &str,
        parameters: &[Parameter<'_>],
        sql: &str,
        clearance: &Clearance,
        deadline: Instant,
    ) -> Result<Description, Fault> {
        let keeps_statements = self.session.has_own_backend();
        let mut prepared = self.prepared;
        let mut out = BytesMut::new();
        for (question, value) in list_questions(sql, clearance) {
            let name = format!("rowgate_{}", question as u8);
            let bit = 1 << question as u8;
            if prepared.0 & bit == 0 {
                // A call that failed halfway may have left one behind.
                frontend::close(b'S', &name, &mut out)?;
                frontend::parse(&name, &question.write_sql(), None, &mut out)?;
            }
            let value = value.as_ref().map(Parameter::new);
            self.session.wire.bind(&name, value.as_slice(), &mut out)?;
            frontend::execute("", 0, &mut out)?;
            if keeps_statements {
                prepared.0 |= bit;
            } else {
                frontend::close(b'S', &name, &mut out)?;
            }
        }
        let setup = self.session.facts.turn_jit_off();
        let description = self
            .session
            .begin(setup, parsed, parameters, &out, deadline)
            .await?;
        self.prepared = prepared;
        Ok(description)
    }

    /// Fails unless policies and vouched-for views account for the locked relations that were not cleared.
    async fn check_reach(
        &mut self,
        strangers: Vec<Value>,
        tables: &[&str],
        clearance: &Clearance,
    ) -> Result<(), Fault> {
        let mut vouched_for = Vec::new();
        let mut cleared = Vec::new();
        for (&id, table) in tables.iter().zip(&clearance.tables) {
            cleared.push(Value::Text(id.to_owned()));
            if table.is_vouched_for {
                vouched_for.push(Value::Text(id.to_owned()));
            }
        }
        let lists = [strangers, vouched_for, cleared].map(Value::List);
        let parameters = lists.each_ref().map(Parameter::typed_text);
        let record = self.session.query_record(ARE_REACHED, &parameters).await?;
        let [are_reached] = record.columns();
        if !are_reached.flag() {
            return Err(Fault::Unsendable(Clearance::exceeded()));
        }
        Ok(())
    }
}

impl Question {
    /// `$1` stands in a subquery so that no plan depends on its value. The server then keeps one plan for all.
    fn write_sql(self) -> String {
        const NAMES: &str = "ANY ((SELECT $1::name[])::name[])";
        const FUNCTIONS: &str =
            "p.pronamespace::regnamespace, p.proname FROM pg_catalog.pg_proc p WHERE";
        let number = self as u8;
        let versions = |lineage_sum: &str| {
            format!(
                "c.oid, {SHAPE_SUM} + {lineage_sum}
                 FROM (SELECT to_regclass(unnest((SELECT $1::text[])))::oid OFFSET 0) c(oid)"
            )
        };
        let rest = match self {
            Self::Locks => "relation FROM pg_catalog.pg_lock_status() \
                WHERE pid = pg_backend_pid() AND relation IS NOT NULL"
                .to_owned(),
            Self::Versions => versions("0"),
            Self::VersionsWithLineage => versions(&ties::lineage_sum()),
            Self::Overloads => format!(
                "{FUNCTIONS} p.proname = {NAMES} AND CASE WHEN {IS_OWN_FUNCTION} THEN pg_function_is_visible(p.oid) END"
            ),
            // The server takes `x.name` for a cast too. Some types look a name up, and a domain's check may call.
            Self::Members => format!(
                "{FUNCTIONS} p.proname = {NAMES} AND p.pronargs > 0 AND p.pronargs - p.pronargdefaults <= 1
                   AND pg_function_is_visible(p.oid)
                 UNION ALL SELECT {number}, typnamespace::regnamespace, typname FROM pg_catalog.pg_type t
                   WHERE typname = {NAMES} AND (t.oid < 16384 AND typname ~ '^(reg|aclitem)'
                     OR EXISTS (SELECT FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_depend d ON d.objid = k.oid
                       AND d.classid = k.tableoid AND d.refclassid = 'pg_catalog.pg_proc'::regclass
                       WHERE k.contypid = t.oid OFFSET 0))"
            ),
            Self::Operators => format!(
                "{FUNCTIONS} p.oid = ANY (ARRAY(
                     SELECT oprcode::oid FROM pg_catalog.pg_operator
                       WHERE oid >= 16384 AND strpos((SELECT $1::text), oprname::text) > 0
                     UNION ALL SELECT castfunc FROM pg_catalog.pg_cast
                       WHERE oid >= 16384 AND (castcontext <> 'e' OR (SELECT strpos($1, ':') > 0))))
                   AND p.prolang NOT IN (12, 13) AND {IS_OWN_FUNCTION}"
            ),
        };
        format!("SELECT {number}, {rest}")
    }
}

/// Whether an error says only that the statement was stopped, so that there is no time left to ask more.
fn is_interruption(code: &str) -> bool {
    matches!(
        code,
        sqlstate::QUERY_CANCELED | sqlstate::LOCK_NOT_AVAILABLE
    )
}

/// The questions that a statement calls for, each with the value of its `$1`.
fn list_questions(sql: &str, clearance: &Clearance) -> Vec<(Question, Option<Value>)> {
    let quote = |name| Dialect::Postgres.quote_name(name);
    let mut versions = Question::Versions;
    let mut tables = Vec::new();
    for table in &clearance.tables {
        tables.push(match &table.schema {
            Some(schema) => format!("{}.{}", quote(schema), quote(&table.name)),
            None => quote(&table.name).into_owned(),
        });
        if table.version.is_some_and(ties::has_lineage) {
            versions = Question::VersionsWithLineage;
        }
    }
    let mut questions = vec![(Question::Locks, None)];
    for (question, names) in [
        (versions, &tables),
        (Question::Overloads, &clearance.built_in_calls),
        (Question::Members, &clearance.possible_calls),
    ] {
        if !names.is_empty() {
            let names = names.iter().cloned().map(Value::Text);
            questions.push((question, Some(Value::List(names.collect()))));
        }
    }
    // Only the server knows the operands' types, so any operator whose name occurs here counts. A colon marks a cast.
    let is_kept = |c: char| c == ':' || OPERATOR_CHARACTERS.contains(c);
    let symbols = sql.to_ascii_lowercase().replace("cast", ":");
    let symbols = symbols.replace(|c| !is_kept(c), "") + UNWRITTEN_OPERATORS;
    questions.push((Question::Operators, Some(Value::Text(symbols))));
    questions
}

/// The two values of each row that answers a question.
fn select_answers(answers: &[Record], question: Question) -> Vec<[&str; 2]> {
    let mut rows = Vec::new();
    for [number, first, second] in answers.iter().map(Record::columns) {
        if number.number() == question as u64 {
            rows.push([first.text(), second.text()]);
        }
    }
    rows
}

/// Fails if a table has changed or a closed function may be called. Otherwise gives the id of each cleared table.
fn check_answers<'a>(answers: &'a [Record], clearance: &Clearance) -> Result<Vec<&'a str>, Fault> {
    let mut versions = select_answers(answers, Question::Versions);
    versions.extend(select_answers(answers, Question::VersionsWithLineage));
    let mut tables = Vec::new();
    for (index, table) in clearance.tables.iter().enumerate() {
        let [id, sum] = versions.get(index).copied().unwrap_or_default();
        let is_current = |version| {
            sum.parse()
                .is_ok_and(|sum| ties::to_version(sum, ties::has_lineage(version)) == version)
        };
        if id.is_empty() || !table.version.is_none_or(is_current) {
            return Err(Fault::Unsendable(Clearance::outdated()));
        }
        tables.push(id);
    }
    for (question, role) in [
        (Question::Overloads, "has the name of a built-in one"),
        (Question::Members, "a name after a dot may call"),
        (Question::Operators, "is behind an operator or a cast"),
    ] {
        for [schema, name] in select_answers(answers, question) {
            if !clearance.allows_function(schema.trim_matches('"'), name) {
                return Err(Fault::Unsendable(Error::refused(format!(
                    "the access rules close the function {name}, which {role}. The source's owner can list it in \
                     allow_functions"
                ))));
            }
        }
    }
    Ok(tables)
}
