//! Turns the crate's values into cells.

use std::io::{self, Read};
use std::ops::ControlFlow;

use oracledb::{
    DbCollection, DbObject, FromDbValue, JsonValue, Lob, Metadata, OracleIntervalDS,
    OracleTimestamp, Vector, VectorData,
};

use crate::error::{Error, Result};
use crate::rows::{Cell, Row, Sink, push_json_string};

const CUT_ADVICE: &str = "Read a long value in parts with DBMS_LOB.SUBSTR(column, amount, offset).";

/// Pushes rows into a sink.
pub struct Encoder<'a> {
    pub sink: &'a mut Sink,
    /// The offset of a TIMESTAMP WITH LOCAL TIME ZONE, which arrives in the database's zone.
    pub local_offset: &'a str,
}

enum Fetched {
    /// The crate's JSON type has a variant for every scalar.
    Whole(JsonValue),
    /// The start of a LOB, and the size of all of it in the unit that Oracle counts it in.
    Head {
        bytes: Vec<u8>,
        size: usize,
        is_text: bool,
    },
}

impl Encoder<'_> {
    /// Pushes those values of `row` that `columns` gives the index and type of.
    pub fn push(
        &mut self,
        row: &mut oracledb::Row,
        columns: &[(usize, Metadata)],
    ) -> Result<ControlFlow<()>> {
        let reach = self.sink.bytes_wanted();
        let values = columns
            .iter()
            .map(|(index, column)| fetch(row, *index, column, reach));
        let values = values.collect::<Result<Vec<_>>>()?;
        if values
            .iter()
            .any(|value| matches!(value, Fetched::Head { .. }))
        {
            self.sink.advise_on_cut(CUT_ADVICE);
        }
        Ok(self.sink.push(|out| {
            for (value, (_, column)) in values.iter().zip(columns) {
                match value {
                    Fetched::Whole(value) => push(out, value, column, self.local_offset),
                    Fetched::Head {
                        bytes,
                        size,
                        is_text: true,
                    } => out.head(Cell::Text(bytes), *size, " characters"),
                    Fetched::Head { bytes, size, .. } => {
                        out.head(Cell::Binary(bytes), *size, " bytes")
                    }
                }
            }
        }))
    }
}

/// ISO 8601 without a zone.
pub fn timestamp(at: &OracleTimestamp) -> String {
    let sign = if at.year() < 0 { "-" } else { "" };
    let date = format!(
        "{sign}{:04}-{:02}-{:02}",
        at.year().unsigned_abs(),
        at.month(),
        at.day()
    );
    format!(
        "{date}T{:02}:{:02}:{:02}{}",
        at.hour(),
        at.minute(),
        at.second(),
        fraction(at.nanoseconds())
    )
}

fn fetch(
    row: &mut oracledb::Row,
    index: usize,
    column: &Metadata,
    reach: usize,
) -> Result<Fetched> {
    let unreadable = |error: &dyn std::fmt::Display| {
        Error::engine(format!(
            "column {} cannot be read ({error}); select it as text",
            column.name()
        ))
    };
    let is_text = matches!(
        column.db_type(),
        oracledb::DB_TYPE_CLOB | oracledb::DB_TYPE_NCLOB
    );
    if !is_text && column.db_type() != oracledb::DB_TYPE_BLOB {
        return convert((row, index), column)
            .map(Fetched::Whole)
            .map_err(|error| unreadable(&error));
    }
    let Some(mut lob) = row
        .take::<Option<Lob>>(index)
        .map_err(|error| unreadable(&error))?
    else {
        return Ok(Fetched::Whole(JsonValue::Null));
    };
    let size = lob.get_size().map_err(|error| unreadable(&error))?;
    let bytes = head(&mut lob, size.min(reach), is_text).map_err(|error| unreadable(&error))?;
    Ok(match is_text {
        _ if size > reach => Fetched::Head {
            bytes,
            size,
            is_text,
        },
        true => Fetched::Whole(JsonValue::String(
            String::from_utf8_lossy(&bytes).into_owned(),
        )),
        false => Fetched::Whole(JsonValue::Raw(bytes)),
    })
}

/// At least the first `count` bytes or characters, as a rule in one round trip.
fn head(lob: &mut Lob, count: usize, is_text: bool) -> io::Result<Vec<u8>> {
    // The crate asks for one UTF-16 unit for every three bytes of room.
    let unit_bytes = if is_text { 3 } else { 1 };
    let (mut bytes, mut left) = (Vec::new(), count);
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
            Some(element) => place.take(|collection| elements(collection, element)),
            None => place.take(attributes),
        },
        _ => place.take(|value| Ok(JsonValue::String(value))),
    }
}

fn elements(collection: DbCollection, element: &Metadata) -> Converted {
    convert(collection, element)
}

fn attributes(mut object: DbObject) -> Converted {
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
            out.cell(Cell::Temporal(&(timestamp(at) + local_offset)));
        }
        JsonValue::Timestamp(at) => out.cell(Cell::Temporal(&zoned(at))),
        JsonValue::IntervalDS(span) => out.cell(Cell::Temporal(&days(span))),
        JsonValue::IntervalYM(span) => out.cell(Cell::Temporal(&years(span))),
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

fn write_json(out: &mut String, value: &JsonValue) {
    match value {
        JsonValue::Null => out.push_str("null"),
        JsonValue::Boolean(value) => out.push_str(&value.to_string()),
        JsonValue::Number(number) => out.push_str(&number.to_string()),
        JsonValue::BinaryFloat(value) => {
            write_float(out, (*value).into(), zmij::Buffer::new().format(*value))
        }
        JsonValue::BinaryDouble(value) => {
            write_float(out, *value, zmij::Buffer::new().format(*value))
        }
        JsonValue::String(text) => push_json_string(out, text),
        JsonValue::Timestamp(at) => push_json_string(out, &zoned(at)),
        JsonValue::IntervalDS(span) => push_json_string(out, &days(span)),
        JsonValue::IntervalYM(span) => push_json_string(out, &years(span)),
        JsonValue::Raw(bytes) | JsonValue::JsonId(bytes) => {
            out.push_str("\"0x");
            out.extend(bytes.iter().map(|byte| format!("{byte:02x}")));
            out.push('"');
        }
        JsonValue::JsonArray(items) => write_list(out, ['[', ']'], items, write_json),
        JsonValue::JsonObject(members) => {
            // The crate loses their order.
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(name, _)| *name);
            write_list(out, ['{', '}'], &members, |out, (name, value)| {
                push_json_string(out, name);
                out.push(':');
                write_json(out, value);
            });
        }
        JsonValue::Vector(Vector::Dense(data)) => write_vector(out, data),
        // As Oracle writes it: dimensions, indices, values.
        JsonValue::Vector(Vector::Sparse(sparse)) => {
            out.push_str(&format!(
                "[{},{:?},",
                sparse.num_dimensions(),
                sparse.indices()
            ));
            write_vector(out, sparse.values());
            out.push(']');
        }
    }
}

fn write_vector(out: &mut String, data: &VectorData) {
    match data {
        VectorData::Float32(items) => {
            write_list(out, ['[', ']'], items, |out, item| {
                write_json(out, &JsonValue::BinaryFloat(*item))
            });
        }
        VectorData::Float64(items) => {
            write_list(out, ['[', ']'], items, |out, item| {
                write_json(out, &JsonValue::BinaryDouble(*item))
            });
        }
        VectorData::Int8(items) => out.push_str(&format!("{items:?}")),
        VectorData::Binary(items) => out.push_str(&format!("{items:?}")),
    }
}

fn write_list<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: &[T],
    write: impl Fn(&mut String, &T),
) {
    out.push(open);
    for (position, item) in items.iter().enumerate() {
        out.extend((position > 0).then_some(','));
        write(out, item);
    }
    out.push(close);
}

fn write_float(out: &mut String, value: f64, shortest: &str) {
    if value.is_finite() {
        return out.push_str(shortest);
    }
    push_json_string(out, &shortest.replace("inf", "Infinity"));
}

/// The crate keeps the instant of a zoned value, and drops its zone.
fn zoned(at: &OracleTimestamp) -> String {
    timestamp(at) + if at.is_utc() { "+00:00" } else { "" }
}

fn days(span: &OracleIntervalDS) -> String {
    let parts = [
        span.days(),
        span.hours().into(),
        span.minutes().into(),
        span.seconds().into(),
        span.nanoseconds(),
    ];
    let sign = if parts.iter().any(|part| *part < 0) {
        "-"
    } else {
        ""
    };
    let [days, hours, minutes, seconds, nanoseconds] = parts.map(i32::unsigned_abs);
    format!(
        "{sign}P{days}DT{hours}H{minutes}M{seconds}{}S",
        fraction(nanoseconds)
    )
}

fn years(span: &oracledb::OracleIntervalYM) -> String {
    let sign = if span.years() < 0 || span.months() < 0 {
        "-"
    } else {
        ""
    };
    format!(
        "{sign}P{}Y{}M",
        span.years().unsigned_abs(),
        span.months().unsigned_abs()
    )
}

fn fraction(nanoseconds: u32) -> String {
    format!(".{nanoseconds:09}")
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}
