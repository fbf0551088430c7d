//! Turns the crate's values into cells.

use std::io::{self, Read};
use std::ops::ControlFlow;

use oracledb::{DbCollection, DbObject, FromDbValue, JsonValue, Lob, Metadata};

use super::document::write_json;
use super::spellings::{format_days, format_timestamp, format_years, format_zoned};
use crate::error::{Error, Result};
use crate::rows::{Cell, Row, Sink};

const CUT_ADVICE: &str = "Read a long value in parts with DBMS_LOB.SUBSTR(column, amount, offset).";

/// Pushes rows into a sink.
pub struct Encoder<'a> {
    pub sink: &'a mut Sink,
    /// The offset of a TIMESTAMP WITH LOCAL TIME ZONE, which arrives in the database's zone.
    pub local_offset: &'a str,
}

/// A column to push, and its index in the crate's row.
pub struct Selected {
    pub index: usize,
    pub column: Metadata,
}

/// What a LOB holds, which decides the unit that Oracle counts it in.
#[derive(Clone, Copy, PartialEq)]
enum LobKind {
    Text,
    Binary,
}

/// A value that has been read from the server.
enum Fetched {
    /// The crate's JSON type has a variant for every scalar.
    Whole(JsonValue),
    /// The start of a LOB, and the size of all of it in the unit that Oracle counts it in.
    Head {
        bytes: Vec<u8>,
        size: usize,
        kind: LobKind,
    },
}

impl Encoder<'_> {
    /// Pushes those values of `row` that `columns` gives the index and type of.
    pub fn push(
        &mut self,
        row: &mut oracledb::Row,
        columns: &[Selected],
    ) -> Result<ControlFlow<()>> {
        let bytes_wanted = self.sink.bytes_wanted();
        let values = columns
            .iter()
            .map(|Selected { index, column }| fetch(row, *index, column, bytes_wanted));
        let values = values.collect::<Result<Vec<_>>>()?;
        if values
            .iter()
            .any(|value| matches!(value, Fetched::Head { .. }))
        {
            self.sink.advise_on_cut(CUT_ADVICE);
        }
        Ok(self.sink.push(|out| {
            for (value, Selected { column, .. }) in values.iter().zip(columns) {
                match value {
                    Fetched::Whole(value) => push(out, value, column, self.local_offset),
                    Fetched::Head {
                        bytes,
                        size,
                        kind: LobKind::Text,
                    } => out.head(Cell::Text(bytes), *size, " characters"),
                    Fetched::Head { bytes, size, .. } => {
                        out.head(Cell::Binary(bytes), *size, " bytes")
                    }
                }
            }
        }))
    }
}

fn fetch(
    row: &mut oracledb::Row,
    index: usize,
    column: &Metadata,
    bytes_wanted: usize,
) -> Result<Fetched> {
    let unreadable = |error: &dyn std::fmt::Display| {
        Error::engine(format!(
            "column {} cannot be read ({error}); select it as text",
            column.name()
        ))
    };
    let kind = match column.db_type() {
        oracledb::DB_TYPE_CLOB | oracledb::DB_TYPE_NCLOB => LobKind::Text,
        oracledb::DB_TYPE_BLOB => LobKind::Binary,
        _ => {
            return convert((row, index), column)
                .map(Fetched::Whole)
                .map_err(|error| unreadable(&error));
        }
    };
    let Some(mut lob) = row
        .take::<Option<Lob>>(index)
        .map_err(|error| unreadable(&error))?
    else {
        return Ok(Fetched::Whole(JsonValue::Null));
    };
    let size = lob.get_size().map_err(|error| unreadable(&error))?;
    let bytes =
        read_head(&mut lob, size.min(bytes_wanted), kind).map_err(|error| unreadable(&error))?;
    Ok(match kind {
        _ if size > bytes_wanted => Fetched::Head { bytes, size, kind },
        LobKind::Text => Fetched::Whole(JsonValue::String(
            String::from_utf8_lossy(&bytes).into_owned(),
        )),
        LobKind::Binary => Fetched::Whole(JsonValue::Raw(bytes)),
    })
}

/// Reads at least the first `count` bytes or characters, as a rule in one round trip.
fn read_head(lob: &mut Lob, count: usize, kind: LobKind) -> io::Result<Vec<u8>> {
    // The crate asks for one UTF-16 unit for every three bytes of room.
    let is_text = kind == LobKind::Text;
    let unit_bytes = if is_text { 3 } else { 1 };
    let mut bytes = Vec::new();
    let mut left = count;
    while left > 0 {
        let mut piece = vec![0; (left + 1) * unit_bytes];
        let length = match lob.read(&mut piece[..left * unit_bytes]) {
            // The piece ended inside a surrogate pair.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => lob.read(&mut piece)?,
            outcome => outcome?,
        };
        let piece = &piece[..length];
        let units = if is_text {
            String::from_utf8_lossy(piece).encode_utf16().count()
        } else {
            length
        };
        left = if length == 0 {
            0
        } else {
            left.saturating_sub(units)
        };
        bytes.extend_from_slice(piece);
    }
    Ok(bytes)
}

/// A value in the crate's JSON type, or the reason why it has none.
type Converted = Result<JsonValue, oracledb::Error>;

/// Where values sit: a column, an object's attribute, or all of a collection.
trait Place {
    fn take<T: for<'a> FromDbValue<'a>>(self, wrap: impl Fn(T) -> Converted) -> Converted;
}

impl Place for (&mut oracledb::Row, usize) {
    fn take<T: for<'a> FromDbValue<'a>>(self, wrap: impl Fn(T) -> Converted) -> Converted {
        self.0
            .take::<Option<T>>(self.1)?
            .map_or(Ok(JsonValue::Null), wrap)
    }
}

impl Place for (&mut DbObject, &str) {
    fn take<T: for<'a> FromDbValue<'a>>(self, wrap: impl Fn(T) -> Converted) -> Converted {
        self.0
            .take::<Option<T>>(self.1)?
            .map_or(Ok(JsonValue::Null), wrap)
    }
}

impl Place for DbCollection {
    fn take<T: for<'a> FromDbValue<'a>>(self, wrap: impl Fn(T) -> Converted) -> Converted {
        let elements = Vec::<Option<T>>::try_from(self)?.into_iter();
        let elements = elements.map(|element| element.map_or(Ok(JsonValue::Null), &wrap));
        elements.collect::<Result<_, _>>().map(JsonValue::JsonArray)
    }
}

fn convert(place: impl Place, column: &Metadata) -> Converted {
    use oracledb::*;
    let label = |text: &str| Ok(JsonValue::String(text.into()));
    match column.db_type() {
        DB_TYPE_NUMBER | DB_TYPE_BINARY_INTEGER => place.take(|value| Ok(JsonValue::Number(value))),
        DB_TYPE_BINARY_FLOAT => place.take(|value| Ok(JsonValue::BinaryFloat(value))),
        DB_TYPE_BINARY_DOUBLE => place.take(|value| Ok(JsonValue::BinaryDouble(value))),
        DB_TYPE_BOOLEAN => place.take(|value| Ok(JsonValue::Boolean(value))),
        DB_TYPE_DATE | DB_TYPE_TIMESTAMP | DB_TYPE_TIMESTAMP_TZ | DB_TYPE_TIMESTAMP_LTZ => {
            place.take(|value| Ok(JsonValue::Timestamp(value)))
        }
        DB_TYPE_INTERVAL_DS => place.take(|value| Ok(JsonValue::IntervalDS(value))),
        DB_TYPE_INTERVAL_YM => place.take(|value| Ok(JsonValue::IntervalYM(value))),
        DB_TYPE_RAW | DB_TYPE_LONG_RAW => place.take(|value| Ok(JsonValue::Raw(value))),
        DB_TYPE_VECTOR => place.take(|value| Ok(JsonValue::Vector(value))),
        DB_TYPE_JSON => place.take(Ok),
        DB_TYPE_CURSOR => place.take(|_: Cursor| label("(CURSOR)")),
        // A BFILE is a file on the server, which is never opened. The others come here only inside an object.
        DB_TYPE_BFILE => place.take(|_: Lob| label("(BFILE)")),
        DB_TYPE_CLOB | DB_TYPE_NCLOB | DB_TYPE_BLOB => place.take(|_: Lob| label("(LOB)")),
        DB_TYPE_OBJECT => match column
            .object_type()?
            .as_ref()
            .and_then(|kind| kind.element_metadata())
        {
            Some(element) => place.take(|collection| convert_collection(collection, element)),
            None => place.take(convert_object),
        },
        _ => place.take(|value| Ok(JsonValue::String(value))),
    }
}

fn convert_collection(collection: DbCollection, element: &Metadata) -> Converted {
    convert(collection, element)
}

fn convert_object(mut object: DbObject) -> Converted {
    let kind = object.object_type().clone();
    let members = kind.attributes().iter().map(|attribute| {
        convert((&mut object, attribute.name()), attribute)
            .map(|value| (attribute.name().to_owned(), value))
    });
    members.collect::<Result<_, _>>().map(JsonValue::JsonObject)
}

fn push(out: &mut Row<'_>, value: &JsonValue, column: &Metadata, local_offset: &str) {
    match value {
        JsonValue::Null => out.cell(Cell::Null),
        _ if column.db_type() == oracledb::DB_TYPE_JSON => push_document(out, value),
        JsonValue::JsonObject(_) | JsonValue::Vector(_) => push_document(out, value),
        JsonValue::JsonArray(items) => {
            out.array(|out| {
                items
                    .iter()
                    .for_each(|item| push(out, item, column, local_offset))
            });
        }
        JsonValue::Boolean(value) => out.cell(Cell::Bool(*value)),
        JsonValue::BinaryFloat(value) => out.cell(Cell::Float32(*value)),
        JsonValue::BinaryDouble(value) => out.cell(Cell::Float64(*value)),
        JsonValue::Number(number) => push_number(out, number.to_string(), column.scale()),
        JsonValue::String(text) => out.cell(Cell::Text(text.as_bytes())),
        JsonValue::Raw(bytes) | JsonValue::JsonId(bytes) => out.cell(Cell::Binary(bytes)),
        JsonValue::Timestamp(at)
            if column.db_type() == oracledb::DB_TYPE_TIMESTAMP_LTZ && !at.is_utc() =>
        {
            out.cell(Cell::Temporal(&(format_timestamp(at) + local_offset)));
        }
        JsonValue::Timestamp(at) => out.cell(Cell::Temporal(&format_zoned(at))),
        JsonValue::IntervalDS(span) => out.cell(Cell::Temporal(&format_days(span))),
        JsonValue::IntervalYM(span) => out.cell(Cell::Temporal(&format_years(span))),
    }
}

/// Oracle has one type for integers and decimals. A declared scale makes a decimal, and otherwise the value decides.
fn push_number(out: &mut Row<'_>, mut digits: String, scale: i8) {
    let scale = usize::try_from(scale).unwrap_or(0);
    if let (0, Ok(integer)) = (scale, digits.parse()) {
        return out.cell(Cell::Integer(integer));
    }
    let shown = digits
        .split_once('.')
        .map_or(0, |(_, fraction)| fraction.len());
    if shown < scale {
        digits.extend((shown == 0).then_some('.'));
        digits.extend(std::iter::repeat_n('0', scale - shown));
    }
    out.cell(Cell::Decimal(&digits));
}

fn push_document(out: &mut Row<'_>, value: &JsonValue) {
    let mut text = String::new();
    write_json(&mut text, value);
    out.cell(Cell::Json(&text));
}
