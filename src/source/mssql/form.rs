//! What a value's bytes mean, in every version of TDS.

use super::collation::Collation;
use super::fault::{Fault, malformed};
use super::packet::Fields;
use super::tds::data_type;
use super::values::{Datum, Moment};
use crate::encoding::Encoding;

const MAX_DECIMAL_SCALE: u8 = 38;
const MAX_TIME_SCALE: u8 = 7;
const MONEY_SCALE: u8 = 4;
/// The sizes of what may follow the time in a value.
const DATE_BYTES: u8 = 3;
const OFFSET_BYTES: u8 = 2;

/// How a value's bytes are decoded.
#[derive(Clone, Copy)]
pub enum Form {
    Bit,
    Integer,
    Float,
    Money,
    /// `datetime` and `smalldatetime`.
    DateTime,
    Date,
    /// The tail is nothing for `time`, a date for `datetime2`, and an offset too for `datetimeoffset`.
    Time {
        scale: u8,
        tail_bytes: u8,
    },
    Guid,
    Decimal {
        scale: u8,
    },
    Binary,
    Unicode,
    Xml,
    /// `char`, `varchar` and `text`, with their code page if that is known.
    Text(Option<Encoding>),
    /// `sql_variant`, with the source's `encoding`, for the text that it may hold.
    Variant(Option<Encoding>),
}

/// How a row gives a value's length, or says that it is NULL.
#[derive(Clone, Copy, PartialEq)]
pub enum Frame {
    Fixed(usize),
    Byte,
    Short,
    /// `text`, `ntext` and `image`.
    Long,
    /// `xml`, CLR types and the `max` types.
    Chunked,
    Variant,
}

/// Looks up a type by its code. [`Form::with_details`] then fills in its scale or code page.
pub fn look_up_type(code: u8) -> Option<(Frame, Form)> {
    use data_type::*;
    let time = |tail_bytes| Form::Time {
        scale: 0,
        tail_bytes,
    };
    Some(match code {
        NULL => (Frame::Fixed(0), Form::Integer),
        TINYINT => (Frame::Fixed(1), Form::Integer),
        SMALLINT => (Frame::Fixed(2), Form::Integer),
        INT => (Frame::Fixed(4), Form::Integer),
        BIGINT => (Frame::Fixed(8), Form::Integer),
        NULLABLE_INTEGER => (Frame::Byte, Form::Integer),
        BIT => (Frame::Fixed(1), Form::Bit),
        NULLABLE_BIT => (Frame::Byte, Form::Bit),
        REAL => (Frame::Fixed(4), Form::Float),
        FLOAT => (Frame::Fixed(8), Form::Float),
        NULLABLE_FLOAT => (Frame::Byte, Form::Float),
        SMALLMONEY => (Frame::Fixed(4), Form::Money),
        MONEY => (Frame::Fixed(8), Form::Money),
        NULLABLE_MONEY => (Frame::Byte, Form::Money),
        SMALLDATETIME => (Frame::Fixed(4), Form::DateTime),
        DATETIME => (Frame::Fixed(8), Form::DateTime),
        NULLABLE_DATETIME => (Frame::Byte, Form::DateTime),
        DATE => (Frame::Byte, Form::Date),
        TIME => (Frame::Byte, time(0)),
        DATETIME2 => (Frame::Byte, time(DATE_BYTES)),
        DATETIMEOFFSET => (Frame::Byte, time(DATE_BYTES + OFFSET_BYTES)),
        GUID => (Frame::Byte, Form::Guid),
        DECIMAL | NUMERIC => (Frame::Byte, Form::Decimal { scale: 0 }),
        VARBINARY | BINARY => (Frame::Short, Form::Binary),
        IMAGE => (Frame::Long, Form::Binary),
        CLR => (Frame::Chunked, Form::Binary),
        NVARCHAR | NCHAR => (Frame::Short, Form::Unicode),
        NTEXT => (Frame::Long, Form::Unicode),
        XML => (Frame::Chunked, Form::Xml),
        VARCHAR | CHAR => (Frame::Short, Form::Text(None)),
        TEXT => (Frame::Long, Form::Text(None)),
        VARIANT => (Frame::Variant, Form::Variant(None)),
        _ => return None,
    })
}

impl Form {
    /// The size of the type's details: a precision and scale, a scale, or a collation.
    pub fn detail_bytes(self) -> usize {
        match self {
            Self::Decimal { .. } => 2,
            Self::Time { .. } => 1,
            Self::Unicode | Self::Text(_) => Collation::BYTES,
            _ => 0,
        }
    }

    /// Fills in the details of a type. `encoding` is the source's.
    pub fn with_details(self, details: &[u8], encoding: Option<Encoding>) -> Option<Self> {
        let scale = |at: usize, most: u8| details.get(at).copied().filter(|scale| *scale <= most);
        Some(match self {
            Self::Decimal { .. } => Self::Decimal {
                scale: scale(1, MAX_DECIMAL_SCALE)?,
            },
            Self::Time { tail_bytes, .. } => Self::Time {
                scale: scale(0, MAX_TIME_SCALE)?,
                tail_bytes,
            },
            Self::Text(_) => {
                let collation = Collation(*details.first_chunk()?);
                Self::Text(encoding.or(collation.encoding()))
            }
            Self::Variant(_) => Self::Variant(encoding),
            other => other,
        })
    }

    /// Decodes one value. `whole` is the size of the value, if `bytes` is only its start.
    pub fn decode(self, bytes: &[u8], whole: Option<usize>) -> Result<Datum<'_>, Fault> {
        let unfit = || malformed("a value does not fit its type");
        Ok(match self {
            Self::Binary => Datum::Binary { bytes, whole },
            Self::Unicode => Datum::Unicode { bytes, whole },
            // The server may put a byte order mark before XML.
            Self::Xml => Datum::Unicode {
                bytes: bytes.strip_prefix(b"\xff\xfe").unwrap_or(bytes),
                whole,
            },
            Self::Text(Some(encoding)) => Datum::Text {
                bytes,
                encoding,
                whole,
            },
            Self::Text(None) if bytes.is_ascii() => Datum::Text {
                bytes,
                encoding: Encoding::UTF_8,
                whole,
            },
            Self::Text(None) => return Err(Fault::UnknownCodePage),
            Self::Variant(encoding) => {
                let (form, bytes) = open_variant(Fields(bytes), encoding).ok_or_else(unfit)?;
                form.decode(bytes, None)?
            }
            Self::Time { scale, tail_bytes } => {
                Datum::Moment(decode_time(bytes, scale, tail_bytes).ok_or_else(unfit)?)
            }
            _ => self.decode_number(bytes).ok_or_else(unfit)?,
        })
    }

    /// Decodes the types that are one little-endian number.
    fn decode_number(self, bytes: &[u8]) -> Option<Datum<'static>> {
        let mut wide = [0; 16];
        let (sign, digits) = if let Self::Decimal { .. } = self {
            bytes.split_first()?
        } else {
            (&1, bytes)
        };
        wide.get_mut(..digits.len())?.copy_from_slice(digits);
        let bits = u128::from_le_bytes(wide);
        Some(match (self, digits.len()) {
            (Self::Bit, 1) => Datum::Bool(bits != 0),
            (Self::Integer, 1) => Datum::Integer(bits as i64),
            (Self::Integer, 2) => Datum::Integer((bits as i16).into()),
            (Self::Integer, 4) => Datum::Integer((bits as i32).into()),
            (Self::Integer, 8) => Datum::Integer(bits as i64),
            (Self::Float, 4) => Datum::Float32(f32::from_bits(bits as u32)),
            (Self::Float, 8) => Datum::Float64(f64::from_bits(bits as u64)),
            (Self::Money, 4) => Datum::Decimal {
                units: (bits as i32).into(),
                scale: MONEY_SCALE,
            },
            // The high half comes first.
            (Self::Money, 8) => Datum::Decimal {
                units: (bits as i64).rotate_left(32).into(),
                scale: MONEY_SCALE,
            },
            (Self::DateTime, 4) => {
                Datum::Moment(Moment::smalldatetime(bits as u16, (bits >> 16) as u16))
            }
            (Self::DateTime, 8) => {
                Datum::Moment(Moment::datetime(bits as i32, (bits >> 32) as u32))
            }
            (Self::Date, 3) => Datum::Moment(Moment {
                days: Some(bits as i64),
                ..Moment::default()
            }),
            (Self::Guid, 16) => {
                // Only the first three groups are little-endian.
                for group in [0..4, 4..6, 6..8] {
                    wide[group].reverse();
                }
                Datum::Guid(u128::from_be_bytes(wide))
            }
            (Self::Decimal { scale }, 1..) if *sign <= 1 => {
                let size = i128::try_from(bits).ok()?;
                Datum::Decimal {
                    units: if *sign == 0 { -size } else { size },
                    scale,
                }
            }
            _ => return None,
        })
    }
}

fn decode_time(bytes: &[u8], scale: u8, tail_bytes: u8) -> Option<Moment> {
    let (clock, tail) = bytes.split_at(bytes.len().checked_sub(tail_bytes.into())?);
    if !(3..=5).contains(&clock.len()) {
        return None;
    }
    let increments = clock
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | u64::from(byte));
    let mut tail = Fields(tail);
    Some(Moment {
        ticks: Some(Moment::ticks(increments, scale)),
        days: tail.number(DATE_BYTES.into()).map(|days| days as i64),
        offset_minutes: tail
            .number(OFFSET_BYTES.into())
            .map(|minutes| minutes as i16),
    })
}

/// A `sql_variant` holds its type, that type's details, and the value. It cannot hold another variant.
fn open_variant(mut variant: Fields<'_>, encoding: Option<Encoding>) -> Option<(Form, &[u8])> {
    let (_, form) = look_up_type(variant.number(1)? as u8)?;
    if matches!(form, Form::Variant(_)) {
        return None;
    }
    let length = variant.number(1)?;
    Some((
        form.with_details(variant.bytes(length)?, encoding)?,
        variant.0,
    ))
}
