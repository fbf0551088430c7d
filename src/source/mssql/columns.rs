//! How a column is described, and how a row frames its values.

use super::channel::Channel;
use super::form::Form;
use super::packet::from_utf16;
use super::settings::Tds;
use super::wire::{Fault, malformed};
use crate::encoding::Encoding;

/// The codes of the types that a parameter can have too.
pub const IMAGE: u8 = 0x22;
pub const INTEGER: u8 = 0x26;
pub const NTEXT: u8 = 0x63;
pub const BIT: u8 = 0x68;
pub const DECIMAL: u8 = 0x6a;
pub const FLOAT: u8 = 0x6d;
pub const VARBINARY: u8 = 0xa5;
pub const NVARCHAR: u8 = 0xe7;
/// In place of a length of two bytes: NULL for a value, and `max` for a type.
pub const NO_LENGTH: u16 = 0xffff;

const DATE: u8 = 0x28;
const CLR: u8 = 0xf0;
const XML: u8 = 0xf1;
/// 8,000 bytes of value and its description.
const MAX_VARIANT_BYTES: usize = 8016;

pub struct Column {
    pub name: String,
    pub frame: Frame,
    pub form: Form,
    /// The type's code, size and details, as the server sent them.
    pub description: Vec<u8>,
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

impl Column {
    /// `encoding` is the source's, and overrides the column's code page.
    pub async fn read(channel: &mut Channel, encoding: Option<Encoding>) -> Result<Self, Fault> {
        let mut column = Self::read_type(channel, encoding).await?;
        let units = channel.number(1).await?;
        column.name = from_utf16(&channel.bytes(units * 2).await?).0;
        Ok(column)
    }

    /// Reads all of a column but its name.
    pub async fn read_type(
        channel: &mut Channel,
        encoding: Option<Encoding>,
    ) -> Result<Self, Fault> {
        // The alias type and the flags.
        channel.skip(channel.tds.widened(2) + 2).await?;
        let code = channel.number(1).await? as u8;
        let (mut frame, form) = type_of(code)
            .ok_or_else(|| malformed(&format!("it has the unknown type {code:#04x}")))?;
        // The width of the longest value's length.
        let width = match frame {
            _ if matches!(code, DATE..=0x2b | XML) => 0,
            Frame::Fixed(_) => 0,
            Frame::Byte => 1,
            Frame::Short | Frame::Chunked => 2,
            Frame::Long | Frame::Variant => 4,
        };
        let mut description = vec![code];
        channel
            .append(width + form.detail_bytes(), &mut description)
            .await?;
        let (size, details) = description[1..].split_at(width);
        if frame == Frame::Short && size == NO_LENGTH.to_le_bytes() {
            frame = Frame::Chunked;
        }
        let form = form
            .with(details, encoding)
            .ok_or_else(|| malformed("a scale is out of range"))?;
        // The widths of the lengths of the names that follow: of a type, an XML schema, or a table.
        let widths = match (code, frame) {
            (CLR, _) => vec![1, 1, 1, 2],
            (XML, _) if channel.number(1).await? == 1 => vec![1, 1, 2],
            (_, Frame::Long) if channel.tds == Tds::Legacy => vec![2],
            (_, Frame::Long) => vec![2; channel.number(1).await?],
            _ => Vec::new(),
        };
        for width in widths {
            channel.skip_counted(width, 2).await?;
        }
        Ok(Self {
            name: String::new(),
            frame,
            form,
            description,
        })
    }

    /// Appends the next value to `row`, and gives its size on the server, or `None` for NULL.
    ///
    /// Of a long value it keeps enough for `bytes_wanted` of UTF-8. `row` never grows past `max_row_bytes`.
    pub async fn read_value(
        &self,
        channel: &mut Channel,
        row: &mut Vec<u8>,
        bytes_wanted: usize,
        max_row_bytes: usize,
    ) -> Result<Option<usize>, Fault> {
        let Some(mut piece) = self.frame.first_length(channel).await? else {
            return Ok(None);
        };
        let mut wanted = match (self.frame, self.form) {
            // No character shrinks to less than half in UTF-8. One that the cut splits lies past what is wanted.
            (Frame::Long | Frame::Chunked, Form::Unicode | Form::Xml) => {
                bytes_wanted.saturating_add(4).saturating_mul(2)
            }
            (Frame::Long | Frame::Chunked, _) => bytes_wanted.saturating_add(4),
            _ => usize::MAX,
        };
        let mut size = 0_usize;
        while piece > 0 {
            let kept = piece.min(wanted);
            if row.len().saturating_add(kept) > max_row_bytes {
                return Err(Fault::LongRow);
            }
            channel.append(kept, row).await?;
            channel.skip(piece - kept).await?;
            wanted -= kept;
            size = size.saturating_add(piece);
            piece = if self.frame == Frame::Chunked {
                channel.number(4).await?
            } else {
                0
            };
        }
        Ok(Some(size))
    }
}

/// A scale or a code page is yet to be filled in.
pub fn type_of(code: u8) -> Option<(Frame, Form)> {
    Some(match code {
        0x1f => (Frame::Fixed(0), Form::Integer),
        0x30 => (Frame::Fixed(1), Form::Integer),
        0x34 => (Frame::Fixed(2), Form::Integer),
        0x38 => (Frame::Fixed(4), Form::Integer),
        0x7f => (Frame::Fixed(8), Form::Integer),
        INTEGER => (Frame::Byte, Form::Integer),
        0x32 => (Frame::Fixed(1), Form::Bit),
        BIT => (Frame::Byte, Form::Bit),
        0x3b => (Frame::Fixed(4), Form::Float),
        0x3e => (Frame::Fixed(8), Form::Float),
        FLOAT => (Frame::Byte, Form::Float),
        0x7a => (Frame::Fixed(4), Form::Money),
        0x3c => (Frame::Fixed(8), Form::Money),
        0x6e => (Frame::Byte, Form::Money),
        0x3a => (Frame::Fixed(4), Form::DateTime),
        0x3d => (Frame::Fixed(8), Form::DateTime),
        0x6f => (Frame::Byte, Form::DateTime),
        DATE => (Frame::Byte, Form::Date),
        0x29 => (
            Frame::Byte,
            Form::Time {
                scale: 0,
                tail_bytes: 0,
            },
        ),
        0x2a => (
            Frame::Byte,
            Form::Time {
                scale: 0,
                tail_bytes: 3,
            },
        ),
        0x2b => (
            Frame::Byte,
            Form::Time {
                scale: 0,
                tail_bytes: 5,
            },
        ),
        0x24 => (Frame::Byte, Form::Guid),
        DECIMAL | 0x6c => (Frame::Byte, Form::Decimal { scale: 0 }),
        VARBINARY | 0xad => (Frame::Short, Form::Binary),
        IMAGE => (Frame::Long, Form::Binary),
        CLR => (Frame::Chunked, Form::Binary),
        NVARCHAR | 0xef => (Frame::Short, Form::Unicode),
        NTEXT => (Frame::Long, Form::Unicode),
        XML => (Frame::Chunked, Form::Xml),
        0xa7 | 0xaf => (Frame::Short, Form::Text(None)),
        0x23 => (Frame::Long, Form::Text(None)),
        0x62 => (Frame::Variant, Form::Variant(None)),
        _ => return None,
    })
}

impl Frame {
    /// The length of a value, or of its first chunk. `None` is NULL.
    async fn first_length(self, channel: &mut Channel) -> Result<Option<usize>, Fault> {
        const ALL_ONES: usize = u32::MAX as usize;
        const LONGEST: usize = i32::MAX as usize;
        let (length, null, most) = match self {
            Self::Fixed(length) => (length, 0, length),
            Self::Byte => (channel.number(1).await?, 0, u8::MAX.into()),
            Self::Short => (channel.number(2).await?, NO_LENGTH.into(), u16::MAX.into()),
            Self::Variant => (channel.number(4).await?, 0, MAX_VARIANT_BYTES),
            Self::Long => {
                // The value's address, which NULL lacks, and then a timestamp.
                let pointer = channel.number(1).await?;
                if pointer == 0 {
                    return Ok(None);
                }
                channel.skip(pointer + 8).await?;
                (channel.number(4).await?, ALL_ONES, LONGEST)
            }
            Self::Chunked => {
                // The whole length, in two halves. The server may not know it yet, so only the chunks count.
                let low = channel.number(4).await?;
                if channel.number(4).await? & low == ALL_ONES {
                    return Ok(None);
                }
                return channel.number(4).await.map(Some);
            }
        };
        match length {
            _ if length == null => Ok(None),
            _ if length > most => Err(malformed("a value is longer than its type allows")),
            _ => Ok(Some(length)),
        }
    }
}
