//! Runs a parsed statement and hands on its rows: a caller's to the sink, and the catalog's to a visitor.

use std::io;
use std::ops::ControlFlow;
use std::time::Instant;

use super::parameters::Parameter;
use super::session::{ALL_ROWS, Field};
use super::values::{self, Decoder};
use super::wire::{self, Fault};
use super::{Postgres, encoding};
use crate::error::{Kind, Result};
use crate::rows::Sink;

impl Postgres {
    /// Runs the prepared statement, and gives the sink its rows and the server's warnings.
    pub(super) async fn fetch(
        &mut self,
        fields: &[Field],
        parameters: &[Parameter<'_>],
        sink: &mut Sink,
    ) -> Result<()> {
        sink.set_columns(fields.iter().map(|field| field.name.as_str()))?;
        self.push_rows(fields, parameters, sink)
            .await
            .map_err(|fault| self.explain_lost(fault))?;
        for warning in self.session.wire.warnings.drain(..) {
            sink.warn(&warning);
        }
        let is_damaged = |field: &Field| field.name.contains(char::REPLACEMENT_CHARACTER);
        if fields.iter().any(is_damaged) {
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
        // A routine must do all of its work, however few rows are shown.
        let max_rows = if self.session.may_write {
            ALL_ROWS
        } else {
            i32::try_from(sink.rows_wanted()).unwrap_or(i32::MAX)
        };
        self.session.execute(parameters, max_rows).await?;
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
    pub(super) async fn scan(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
        visit: &mut dyn FnMut(&str) -> io::Result<ControlFlow<()>>,
        deadline: Instant,
    ) -> Result<()> {
        let session = &mut self.session;
        session.wire.clearance = None;
        let mut setup = session.facts.turn_jit_off().to_owned();
        let usual = session.wire.encoding;
        if !session.is_raw
            && let Some(stored) = encoding::for_catalog(&session.wire.server_encoding)
        {
            setup += "SET LOCAL client_encoding=SQL_ASCII";
            session.wire.encoding = stored;
        }
        let outcome = match session.begin(&setup, sql, parameters, &[], deadline).await {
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
