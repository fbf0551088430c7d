//! The server's general answer: a handle, some data, and a status that holds errors and warnings.

use rsfbclient_core::ibase;

use super::wire::Wire;
use crate::encoding::Encoding;
use crate::error::{Error, Kind, Result};

/// The most data that is ever asked for: the description of about 5,000 columns.
pub const MAX_DATA_BYTES: usize = 512 << 10;
const MAX_STATUS_ITEMS: usize = 1000;
const MAX_STATUS_BYTES: usize = 128 << 10;

const DSQL_ERROR: u32 = 335_544_569;
const COLUMN_UNKNOWN: u32 = 335_544_578;
const TABLE_UNKNOWN: u32 = 335_544_580;
const DATA_TYPE_UNKNOWN: u32 = 335_544_573;
/// "At line 1, column 8".
const POSITION: u32 = 336_397_208;
/// "Token unknown" and "Unexpected end of command", which end with a position.
const WITH_POSITION: [u32; 2] = [335_544_634, 335_544_851];
/// "Cannot transliterate character" and "Malformed string".
const CHARACTER_SET_ERRORS: [u32; 2] = [335_544_565, 335_544_849];
/// The database or this attachment has been shut down.
const SHUTDOWNS: [u32; 2] = [335_544_528, 335_544_856];

/// An `op_response` packet.
pub struct Response {
    pub handle: u32,
    pub blob_id: [u8; 8],
    pub data: Vec<u8>,
    /// One for each level of detail. Empty on success.
    pub errors: Vec<StatusLine>,
    pub warnings: Vec<StatusLine>,
}

/// What access rules take out of the server's messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Omission {
    Nothing,
    /// They would count in a text that the caller has not written.
    Positions,
    /// Any value may be that of a hidden row.
    Values,
}

/// One message of a status. The code 0 marks text that the server has worded itself.
pub struct StatusLine {
    pub code: u32,
    /// What stands in the gaps of the code's text.
    arguments: Vec<String>,
}

impl Response {
    /// Reads what follows the packet's code.
    pub fn read(wire: &mut Wire, encoding: Encoding) -> Result<Self> {
        let mut response = Self {
            handle: wire.read_number()?,
            blob_id: wire.read_array()?,
            data: wire.read_bytes(MAX_DATA_BYTES)?,
            errors: Vec::new(),
            warnings: Vec::new(),
        };
        let mut lines = &mut response.errors;
        let mut room = MAX_STATUS_BYTES;
        for _ in 0..MAX_STATUS_ITEMS {
            let tag = wire.read_number()?;
            let argument = match tag {
                ibase::isc_arg_end => return Ok(response),
                ibase::isc_arg_gds | ibase::isc_arg_warning => {
                    if tag == ibase::isc_arg_warning {
                        lines = &mut response.warnings;
                    }
                    let code = wire.read_number()?;
                    if code != 0 {
                        lines.push(StatusLine {
                            code,
                            arguments: Vec::new(),
                        });
                    }
                    continue;
                }
                ibase::isc_arg_string | ibase::isc_arg_interpreted | ibase::isc_arg_sql_state => {
                    let bytes = wire.read_bytes(room)?;
                    room -= bytes.len();
                    decode_metadata(&bytes, encoding)
                }
                _ => wire.read_number()?.cast_signed().to_string(),
            };
            if tag == ibase::isc_arg_interpreted {
                lines.push(StatusLine {
                    code: 0,
                    arguments: vec![argument],
                });
            } else if let Some(line) = lines.last_mut() {
                line.arguments.push(argument);
            }
        }
        Err(wire.fail("the server's status has no end"))
    }

    pub fn omit(&mut self, omission: Omission) {
        if omission == Omission::Nothing {
            return;
        }
        self.errors.retain(|line| line.code != POSITION);
        for line in self.errors.iter_mut().chain(&mut self.warnings) {
            if omission == Omission::Values {
                line.arguments.fill("…".into());
            } else if WITH_POSITION.contains(&line.code) {
                let text = format_line(line);
                line.arguments = Vec::from_iter(text.split(" - ").take(1).map(String::from));
                line.code = 0;
            }
        }
    }

    pub fn has_error(&self, codes: &[u32]) -> bool {
        self.errors.iter().any(|line| codes.contains(&line.code))
    }

    /// The name that an error is about, which is the line after its code.
    fn find_name(&self, code: u32) -> Option<String> {
        let mut from_code = self.errors.iter().skip_while(|line| line.code != code);
        from_code.nth(1).map(format_line)
    }

    pub fn into_result(self) -> Result<Self> {
        if self.errors.is_empty() {
            return Ok(self);
        }
        let message = format_lines(&self.errors);
        if self.has_error(&SHUTDOWNS) {
            return Err(Error::new(
                Kind::Disconnected,
                format!("the connection to Firebird was lost: {message}"),
            ));
        }
        let mut error = Error::engine(message);
        error.unknown_table = self.find_name(TABLE_UNKNOWN);
        error.unknown_column = self.find_name(COLUMN_UNKNOWN);
        if self.has_error(&CHARACTER_SET_ERRORS) {
            error.message += "\nIf this text is stored in the character set NONE, the source's encoding must name \
                              what it is really in, as in encoding = \"WIN1252\".";
        }
        if self.has_error(&[DATA_TYPE_UNKNOWN]) {
            error.message +=
                "\nGive each parameter that stands alone a type, as in CAST(:name AS VARCHAR(50)).";
        }
        Err(error)
    }
}

/// Joins a status into one message, without the "Dynamic SQL Error" that says nothing.
pub fn format_lines(lines: &[StatusLine]) -> String {
    lines
        .iter()
        .filter(|line| line.code != DSQL_ERROR)
        .map(format_line)
        .collect::<Vec<_>>()
        .join("; ")
}

/// The catalog is in UTF-8, unless a client with the character set NONE wrote it. Messages may be in either.
pub fn decode_metadata(bytes: &[u8], encoding: Encoding) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => encoding.decode(bytes).0.into_owned(),
    }
}

/// The server sends only the number of a message, and what goes into its gaps.
fn format_line(line: &StatusLine) -> String {
    let template = match firebird_wire::gds::message_template(line.code.cast_signed()) {
        Some(template) => template,
        _ if line.code == 0 => return line.arguments.join(" "),
        _ => return format!("error {} {}", line.code, line.arguments.join(" ")),
    };
    // The gaps are @1 to @9.
    let mut parts = template.trim_end().split('@');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let number = part.get(..1).and_then(|digit| digit.parse::<usize>().ok());
        match number.and_then(|number| line.arguments.get(number.checked_sub(1)?)) {
            Some(argument) => text.extend([argument, &part[1..]]),
            None => text.extend(["@", part]),
        }
    }
    text
}

/// The items of an answer to a request for information: a tag, a length of two bytes, and a value.
/// The tags in `bare` come alone. The items end at the end mark, or where the data breaks off.
pub fn info_items<'a>(mut data: &'a [u8], bare: &'a [u8]) -> impl Iterator<Item = (u8, &'a [u8])> {
    const END: u8 = 1;
    std::iter::from_fn(move || {
        let (&tag, rest) = data.split_first().filter(|(tag, _)| **tag != END)?;
        let (value, rest) = if bare.contains(&tag) {
            (&rest[..0], rest)
        } else {
            split_counted(rest)?
        };
        data = rest;
        Some((tag, value))
    })
}

/// Splits off a value that follows its length of two bytes.
pub fn split_counted(data: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = data.split_first_chunk()?;
    rest.split_at_checked(u16::from_le_bytes(*length).into())
}

/// A number in an item, which has as many bytes as it needs.
pub fn info_number(value: &[u8]) -> u64 {
    value
        .iter()
        .rev()
        .fold(0, |number, byte| (number << 8) | u64::from(*byte))
}
