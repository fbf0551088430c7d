//! How a column is described, and how a row frames its values.

use super::channel::Channel;
use super::fault::{Fault, malformed};
use super::form::{Form, Frame, look_up_type};
use super::packet::from_utf16;
use super::settings::Tds;
use super::tds::NO_LENGTH;
use super::tds::data_type::{CLR, DATE, DATETIME2, DATETIMEOFFSET, TIME, XML};
use crate::encoding::Encoding;

/// 8,000 bytes of value and its description.
const MAX_VARIANT_BYTES: usize = 8016;

/// A column of a result set.
pub struct Column {
    pub name: String,
    pub frame: Frame,
    pub form: Form,
    /// The type's code, size and details, as the server sent them.
    pub description: Vec<u8>,
}

/// How much of a row is kept in memory.
#[derive(Clone, Copy)]
pub struct RowLimits {
    /// How much of a long value is worth keeping, as UTF-8.
    pub bytes_wanted: usize,
    pub max_row_bytes: usize,
}

impl Column {
    /// Reads a column's description. `encoding` is the source's, and overrides the column's code page.
    pub async fn read(channel: &mut Channel, encoding: Option<Encoding>) -> Result<Self, Fault> {
        let mut column = Self::read_type(channel, encoding).await?;
        let units = channel.number(1).await?;
        column.name = from_utf16(&channel.bytes(units * 2).await?);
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
        let (mut frame, form) = look_up_type(code)
            .ok_or_else(|| malformed(&format!("it has the unknown type {code:#04x}")))?;
        // The width of the longest value's length.
        let width = match frame {
            _ if matches!(code, DATE | TIME | DATETIME2 | DATETIMEOFFSET | XML) => 0,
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
            .with_details(details, encoding)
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
        limits: RowLimits,
    ) -> Result<Option<usize>, Fault> {
        let Some(mut piece) = self.frame.read_first_length(channel).await? else {
            return Ok(None);
        };
        let mut wanted = match (self.frame, self.form) {
            // No character shrinks to less than half in UTF-8. One that the cut splits lies past what is wanted.
            (Frame::Long | Frame::Chunked, Form::Unicode | Form::Xml) => {
                limits.bytes_wanted.saturating_add(4).saturating_mul(2)
            }
            (Frame::Long | Frame::Chunked, _) => limits.bytes_wanted.saturating_add(4),
            _ => usize::MAX,
        };
        let mut size = 0_usize;
        while piece > 0 {
            let kept = piece.min(wanted);
            if row.len().saturating_add(kept) > limits.max_row_bytes {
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

impl Frame {
    /// Reads the length of a value, or of its first chunk. `None` is NULL.
    async fn read_first_length(self, channel: &mut Channel) -> Result<Option<usize>, Fault> {
        const ALL_ONES: usize = u32::MAX as usize;
        const LONGEST: usize = i32::MAX as usize;
        let check = |length, null, most| match length {
            _ if length == null => Ok(None),
            _ if length > most => Err(malformed("a value is longer than its type allows")),
            _ => Ok(Some(length)),
        };
        match self {
            Self::Fixed(length) => check(length, 0, length),
            Self::Byte => check(channel.number(1).await?, 0, u8::MAX.into()),
            Self::Short => check(channel.number(2).await?, NO_LENGTH.into(), u16::MAX.into()),
            Self::Variant => check(channel.number(4).await?, 0, MAX_VARIANT_BYTES),
            Self::Long => {
                // The value's address, which NULL lacks, and then a timestamp.
                let pointer = channel.number(1).await?;
                if pointer == 0 {
                    return Ok(None);
                }
                channel.skip(pointer + 8).await?;
                check(channel.number(4).await?, ALL_ONES, LONGEST)
            }
            Self::Chunked => {
                // The whole length, in two halves. The server may not know it yet, so only the chunks count.
                let low = channel.number(4).await?;
                let high = channel.number(4).await?;
                if high & low == ALL_ONES {
                    return Ok(None);
                }
                channel.number(4).await.map(Some)
            }
        }
    }
}
