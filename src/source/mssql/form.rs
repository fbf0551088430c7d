//! What a value's bytes mean, in every version of TDS.

use super::collation::Collation;
use super::columns::type_of;
use super::packet::Fields;
use super::values::{Datum, Moment};
use super::wire::{Fault, malformed};
use crate::encoding::Encoding;

const MAX_DECIMAL_SCALE: u8 = 38;
const MAX_TIME_SCALE: u8 = 7;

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
    /// With its code page, if that is known.
    Text(Option<Encoding>),
    /// With the source's `encoding`, for the text that it may hold.
    Variant(Option<Encoding>),
}

impl Form {
    /// A precision and scale, a scale, or a collation.
    pub fn detail_bytes(self) -> usize {
        match self {
            Self::Decimal { .. } => 2,
            Self::Time { .. } => 1,
            Self::Unicode | Self::Text(_) => Collation::BYTES,
            _ => 0,
        }
    }

    /// Fills in the details of a type. `encoding` is the source's.
    pub fn with(self, details: &[u8], encoding: Option<Encoding>) -> Option<Self> {
        let scale = |at: usize, most: u8| details.get(at).copied().filter(|scale| *scale <= most);
        Some(match self {
            Self::Decimal { .. } => Self::Decimal {
                scale: scale(1, MAX_DECIMAL_SCALE)?,
            },
            Self::Time { tail_bytes, .. } => Self::Time {
                scale: scale(0, MAX_TIME_SCALE)?,
                tail_bytes,
            },
            Self::Text(_) => Self::Text(encoding.or(Collation(*details.first_chunk()?).encoding())),
            Self::Variant(_) => Self::Variant(encoding),
            other => other,
        })
    }

    /// `whole` is the size of the value, if `bytes` is only its start.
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
                Datum::Moment(time(bytes, scale, tail_bytes).ok_or_else(unfit)?)
            }
            _ => self.number(bytes).ok_or_else(unfit)?,
        })
    }

    /// Decodes the types that are one little-endian number.
    fn number(self, bytes: &[u8]) -> Option<Datum<'static>> {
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
                scale: 4,
            },
            // The high half comes first.
            (Self::Money, 8) => Datum::Decimal {
                units: (bits as i64).rotate_left(32).into(),
                scale: 4,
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
                [0..4, 4..6, 6..8]
                    .into_iter()
                    .for_each(|group| wide[group].reverse());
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

fn time(bytes: &[u8], scale: u8, tail_bytes: u8) -> Option<Moment> {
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
        days: tail.number(3).map(|days| days as i64),
        offset_minutes: tail.number(2).map(|minutes| minutes as i16),
    })
}

/// A `sql_variant` holds its type, that type's details, and the value. It cannot hold another variant.
fn open_variant(mut variant: Fields<'_>, encoding: Option<Encoding>) -> Option<(Form, &[u8])> {
    let (_, form) =
        type_of(variant.number(1)? as u8).filter(|(_, form)| !matches!(form, Form::Variant(_)))?;
    let length = variant.number(1)?;
    Some((form.with(variant.bytes(length)?, encoding)?, variant.0))
}
