//! One call from its start to its end: what it did, for the metrics and the audit log.

use std::cell::{Cell, RefCell};
use std::fmt::Write;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::cache::Invalidation;
use super::metrics::Outcome;
use super::{Gateway, Reservation};
use crate::config::{AuditConfig, is_source_name};
use crate::error::{Error, Result};
use crate::query::{self, Language};
use crate::rows::{Table, push_json_string};
use crate::source::schema::Name;

/// How long an answer waits for its line, so that what was answered is on record.
const LINE_WAIT: Duration = Duration::from_millis(250);
const LONGEST_STATEMENT: usize = 4000;
const LONGEST_NAME: usize = 260;

/// A call under way. Dropped before its end, it counts as cancelled.
pub struct Call {
    gateway: Gateway,
    began: Instant,
    has_ended: bool,
}

/// What the gateway learns of a call as it goes. There is none without an audit log.
pub struct Record {
    log: Arc<AuditConfig>,
    time: SystemTime,
    tool: String,
    source: RefCell<Option<String>>,
    statement: RefCell<Option<String>>,
    rows: Cell<Option<u64>>,
    /// Further members of the line, as JSON text.
    extra: RefCell<String>,
    /// A result that waits for its line counts as unsent, or a slow disk would pile results up.
    result: Cell<Option<Reservation>>,
}

impl Gateway {
    /// Do the call's work through [`Call::gateway`].
    pub fn begin(&self, tool: &str) -> Call {
        let gateway = Self {
            record: self.new_record(tool),
            ..self.clone()
        };
        Call {
            gateway,
            began: Instant::now(),
            has_ended: false,
        }
    }

    pub fn is_audited(&self) -> bool {
        self.record.is_some()
    }

    /// What a request names, in case it fails before it reaches a source.
    pub fn note_request(&self, source: Option<&str>, statement: Option<&str>) {
        if !self.is_audited() {
            return;
        }
        // Finding a source notes it, whether or not it exists.
        let language = self
            .find_any(source)
            .and_then(|source| source.driver())
            .map(|it| it.engine.language);
        if let Some(text) = statement.filter(|text| !text.is_empty()) {
            self.note_statement(language.ok(), text);
        }
    }

    /// What is no source's name may be anything, a DSN included, and is left out.
    pub fn note_source(&self, name: &str) {
        if let Some(record) = &self.record {
            let is_name = name.splitn(2, '/').all(is_source_name)
                || self
                    .sources
                    .iter()
                    .any(|source| source.config().name == name);
            record.source.replace(is_name.then(|| name.into()));
        }
    }

    pub fn note_statement(&self, language: Option<Language>, text: &str) {
        if let Some(record) = &self.record {
            record
                .statement
                .replace(Some(query::blanked(language, text, LONGEST_STATEMENT)));
        }
    }

    /// A name from the catalog needs no blanking.
    pub(super) fn note_routine(&self, Name { schema, name, .. }: &Name) {
        if let Some(record) = &self.record {
            let schema = schema
                .as_ref()
                .map(|schema| format!("{schema}."))
                .unwrap_or_default();
            record.statement.replace(Some(schema + name));
        }
    }

    /// Rows that were returned, or changed.
    pub fn note_rows(&self, rows: u64) {
        if let Some(record) = &self.record {
            record.rows.set(Some(rows));
        }
    }

    pub(super) fn note_result(&self, table: &Table) {
        if let Some(record) = &self.record {
            record.rows.set(Some(table.rows().len() as u64));
            record
                .result
                .set(Some(self.unsent().hold(table.footprint())));
        }
    }

    /// Adds `"flag":true` to the call's line.
    pub fn note_flag(&self, flag: &'static str) {
        if let Some(record) = &self.record {
            let _ = write!(record.extra.borrow_mut(), r#","{flag}":true"#);
        }
    }

    /// Puts a write on the disk before it runs, or refuses it. Keep what this gives until the engine is done.
    pub async fn announce_write(&self, deadline: Instant) -> Result<Invalidation> {
        let process = &self.shared.process;
        if let Some(record) = self.record.clone().or_else(|| self.new_record("")) {
            process.writes.set(process.writes.get() + 1);
            let (pid, number) = (std::process::id(), process.writes.get());
            let _ = write!(record.extra.borrow_mut(), r#","write_id":"{pid}-{number}""#);
            let line = record.line(self, "started", Duration::ZERO);
            if !process
                .audit
                .append(&record.log, line, true)
                .is_written_by(deadline)
                .await
            {
                return Err(Error::refused(
                    "the audit log cannot be written, so nothing was changed. Ask the operator to check its disk",
                ));
            }
        }
        Ok(process.cache.invalidation())
    }

    fn new_record(&self, tool: &str) -> Option<Rc<Record>> {
        Some(Rc::new(Record {
            log: self.config().audit.clone()?,
            // A box without a clock battery may start before 1970, which cannot be formatted.
            time: SystemTime::now().max(SystemTime::UNIX_EPOCH),
            tool: tool[..tool.floor_char_boundary(LONGEST_NAME)].into(),
            source: RefCell::default(),
            statement: RefCell::default(),
            rows: Cell::default(),
            extra: RefCell::default(),
            result: Cell::default(),
        }))
    }
}

impl Call {
    pub fn gateway(&self) -> &Gateway {
        &self.gateway
    }

    /// Records the outcome and hands it on.
    pub async fn end<T>(self, outcome: Result<T>) -> Result<T> {
        self.end_as(
            outcome
                .as_ref()
                .map_or_else(|error| error.kind.into(), |_| Outcome::Ok),
        )
        .await;
        outcome
    }

    pub async fn end_as(mut self, outcome: Outcome) {
        if let Some(receipt) = self.record(outcome) {
            receipt.is_written_by(Instant::now() + LINE_WAIT).await;
        }
    }

    fn record(&mut self, outcome: Outcome) -> Option<super::audit::Receipt> {
        self.has_ended = true;
        let (gateway, duration) = (&self.gateway, self.began.elapsed());
        gateway.metrics().count_call(outcome, duration);
        let record = gateway.record.as_ref()?;
        Some(gateway.shared.process.audit.append(
            &record.log,
            record.line(gateway, outcome.name(), duration),
            false,
        ))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !self.has_ended {
            self.record(if std::thread::panicking() {
                Outcome::Error
            } else {
                Outcome::Cancelled
            });
        }
    }
}

impl Record {
    /// Without its closing brace. It fits the smallest file.
    fn line(&self, gateway: &Gateway, outcome: &str, duration: Duration) -> String {
        let name_bytes = LONGEST_NAME.min(self.log.max_bytes / 10);
        let mut line = format!(
            r#"{{"time":"{}""#,
            humantime::format_rfc3339_millis(self.time)
        );
        for (key, text, max_bytes) in [
            ("client", gateway.caller(), name_bytes),
            (
                "transport",
                Some(gateway.shared.process.transport),
                name_bytes,
            ),
            ("tool", Some(&self.tool), name_bytes),
            ("source", self.source.borrow().as_deref(), name_bytes),
            (
                "statement",
                self.statement.borrow().as_deref(),
                LONGEST_STATEMENT.min(self.log.max_bytes / 3),
            ),
        ] {
            let _ = write!(
                line,
                r#","{key}":{}"#,
                text.map_or("null".into(), |text| fitted(text, max_bytes))
            );
        }
        let rows = self
            .rows
            .get()
            .map_or("null".into(), |rows| rows.to_string());
        let (micros, extra) = (duration.as_micros(), self.extra.borrow());
        let (whole, part) = (micros / 1000, micros % 1000);
        let _ = write!(
            line,
            r#","outcome":"{outcome}","rows":{rows},"duration_ms":{whole}.{part:03}{extra}"#
        );
        line
    }
}

/// A JSON string of at most `max_bytes`, which ends in an ellipsis if that is not all of `text`.
fn fitted(text: &str, max_bytes: usize) -> String {
    let mut kept = text.floor_char_boundary(max_bytes);
    loop {
        let mut json = String::new();
        push_json_string(
            &mut json,
            &[&text[..kept], if kept < text.len() { "…" } else { "" }].concat(),
        );
        if json.len() <= max_bytes {
            return json;
        }
        // An escape is six bytes at most.
        kept = text.floor_char_boundary(kept.saturating_sub((json.len() - max_bytes).div_ceil(6)));
    }
}
