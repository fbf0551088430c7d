//! Turns a result's fields into cells, and says what a reader must know about them.

use std::ops::ControlFlow;

use mysql_common::constants::ColumnType;
use mysql_common::packets::Column;

use super::bits::{self, Bits};
use super::fields::Field;
use super::session::Event;
use super::variables::{Flavor, Variables};
use super::{latin1, secrets};
use crate::encoding::Encoding;
use crate::error::{Error, Result};
use crate::rows::{Cell, Sink};

/// The number of the character set `binary`.
const BINARY: u16 = 63;

/// Takes the events of one statement. Only its first result goes to the sink.
pub struct ResultWriter<'a> {
    sink: &'a mut Sink,
    encoding: Option<Encoding>,
    zone: String,
    flavor: Flavor,
    /// How the strings of each column are read.
    readings: Vec<Reading>,
    /// How many results have begun.
    results: usize,
    /// How many rows the first result had.
    pub rows: u64,
}

/// What the strings of a column stand for.
#[derive(Clone, Copy)]
enum Reading {
    Text(Encoding),
    Binary,
    Decimal,
    Json,
    Bits {
        is_stored: bool,
    },
    /// The output of SHOW CREATE TABLE.
    Definition,
}

impl<'a> ResultWriter<'a> {
    pub fn new(sink: &'a mut Sink, variables: &Variables) -> Self {
        Self {
            sink,
            encoding: variables.encoding,
            zone: variables.zone.clone(),
            flavor: variables.flavor(),
            readings: Vec::new(),
            results: 0,
            rows: 0,
        }
    }

    /// `Break` says that the sink is full.
    pub fn take(&mut self, event: Event<'_, '_>) -> Result<ControlFlow<()>> {
        match event {
            Event::Columns { columns, is_stored } if self.results == 0 => {
                let names: Vec<_> = columns.iter().map(Column::name_str).collect();
                self.begin(columns, is_stored, names.iter().map(AsRef::as_ref))?;
            }
            Event::Columns { .. } => self.results += 1,
            Event::Row(columns, fields) if self.results == 1 => return self.push(columns, fields),
            Event::Row(..) => self
                .sink
                .warn_of_loss("The procedure gave more results. Only its first is shown."),
        }
        Ok(ControlFlow::Continue(()))
    }

    /// For a statement that must run to its end, however full the sink is.
    pub fn take_and_continue(&mut self, event: Event<'_, '_>) -> Result<ControlFlow<()>> {
        self.take(event).map(|_| ControlFlow::Continue(()))
    }

    /// Starts the first result, under these names.
    pub fn begin<'n>(
        &mut self,
        columns: &[Column],
        is_stored: bool,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<()> {
        self.results = 1;
        self.readings = columns
            .iter()
            .map(|it| self.choose_reading(it, is_stored))
            .collect::<Result<_>>()?;
        self.sink.set_columns(names)
    }

    /// Reads this column as a document, whatever its type on the wire.
    pub fn read_as_json(&mut self, column: usize) {
        if let Some(reading) = self.readings.get_mut(column) {
            *reading = Reading::Json;
        }
    }

    pub fn warn_of_zone(&mut self, column: &str) {
        self.sink.warn(&format!(
            "TIMESTAMP values, as in '{column}', are in the time zone {}.",
            self.zone
        ));
    }

    fn choose_reading(&self, column: &Column, is_stored: bool) -> Result<Reading> {
        Ok(match (column.column_type(), self.encoding) {
            (ColumnType::MYSQL_TYPE_DECIMAL | ColumnType::MYSQL_TYPE_NEWDECIMAL, _) => {
                Reading::Decimal
            }
            (ColumnType::MYSQL_TYPE_JSON, _) => Reading::Json,
            (ColumnType::MYSQL_TYPE_BIT, _) => Reading::Bits { is_stored },
            _ if column.name_ref() == b"Create Table" && column.table_ref().is_empty() => {
                Reading::Definition
            }
            _ if column.character_set() == BINARY => Reading::Binary,
            (_, Some(encoding)) => Reading::Text(latin1::stored_encoding(
                column.character_set(),
                encoding,
                &column.name_str(),
            )?),
            (_, None) => Reading::Text(Encoding::UTF_8),
        })
    }

    fn push(&mut self, columns: &[Column], fields: &mut [Field<'_>]) -> Result<ControlFlow<()>> {
        if self.rows == 0
            && let Some(column) = columns
                .iter()
                .find(|it| it.column_type() == ColumnType::MYSQL_TYPE_TIMESTAMP)
        {
            self.warn_of_zone(&column.name_str());
        }
        self.rows += 1;
        for (index, (column, field)) in columns.iter().zip(fields.iter_mut()).enumerate() {
            self.convert_string(column, self.readings[index], field)?;
        }
        let readings = &self.readings;
        Ok(self.sink.push(|row| {
            for (field, reading) in fields.iter().zip(readings) {
                row.cell(to_cell(field, *reading));
            }
        }))
    }

    /// Gives a string its final form.
    fn convert_string(
        &mut self,
        column: &Column,
        reading: Reading,
        field: &mut Field<'_>,
    ) -> Result<()> {
        let Field::Bytes(bytes) = field else {
            return Ok(());
        };
        match reading {
            Reading::Bits { is_stored: true } => *field = Field::unsigned(bits::from_bytes(bytes)),
            Reading::Bits { is_stored: false } => {
                *field = Field::unsigned(self.read_bits_without_cursor(column, bytes)?)
            }
            Reading::Definition => {
                if let Some(shown) = secrets::hide_options(bytes) {
                    *bytes = shown.into_bytes().into();
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read_bits_without_cursor(&mut self, column: &Column, bytes: &[u8]) -> Result<u64> {
        let name = column.name_str();
        let advice = "CAST(… AS UNSIGNED) around it settles the value";
        match bits::read_without_cursor(column, bytes, self.flavor) {
            Bits::Certain(value) => Ok(value),
            Bits::Likely(value) => {
                self.sink.warn(&format!(
                    "If a view computes the BIT '{name}', it may be misread; {advice}."
                ));
                Ok(value)
            }
            Bits::Ambiguous => Err(Error::engine(format!(
                "the server sent the BIT '{name}' in a doubtful form; {advice}"
            ))),
        }
    }
}

fn to_cell<'a>(field: &'a Field<'_>, reading: Reading) -> Cell<'a> {
    match field {
        Field::Null => Cell::Null,
        Field::Integer(value) => Cell::Integer(*value),
        Field::Digits(digits) => Cell::Decimal(digits),
        Field::Float(value) => Cell::Float32(*value),
        Field::Double(value) => Cell::Float64(*value),
        Field::Temporal(text) => Cell::Temporal(text),
        Field::Bytes(bytes) => match reading {
            Reading::Text(encoding) => Cell::Encoded(bytes, encoding),
            Reading::Definition => Cell::Text(bytes),
            Reading::Binary | Reading::Bits { .. } => Cell::Binary(bytes),
            Reading::Decimal => str::from_utf8(bytes).map_or(Cell::Text(bytes), Cell::Decimal),
            Reading::Json => str::from_utf8(bytes).map_or(Cell::Text(bytes), Cell::Json),
        },
    }
}
