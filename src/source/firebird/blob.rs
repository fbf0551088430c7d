//! BLOBs, which travel apart from the rows and parameters that name them.

use rsfbclient_core::ibase;

use super::describe::Content;
use super::limits::FetchLimits;
use super::message::{Argument, MAX_TEXT_BYTES};
use super::op;
use super::response::{info_items, info_number, split_counted};
use super::session::Session;
use super::values::Datum;
use crate::error::Result;

/// The most that one request asks for.
const PIECE_BYTES: usize = 32_000;
/// What stands in place of a handle in the answer that has a BLOB's last piece.
const END_OF_BLOB: u32 = 2;
/// Room for the answer that gives a BLOB's size.
const SIZE_ANSWER_BYTES: u32 = 32;

/// Replaces each BLOB of `row` with as much of its start as is wanted.
pub fn load_all(
    session: &mut Session,
    mut row: Vec<Datum>,
    limits: FetchLimits,
) -> Result<Vec<Datum>> {
    let row_bytes = row.iter().map(|datum| datum.bytes().len()).sum();
    let mut room = limits.row_bytes.saturating_sub(row_bytes);
    for datum in &mut row {
        if let Datum::Blob { id, content } = *datum {
            // One byte past the room shows that the row does not fit.
            let max_bytes = limits.blob_bytes.min(room.saturating_add(1));
            *datum = load(session, id, content, max_bytes)?;
            room = room
                .checked_sub(datum.bytes().len())
                .ok_or_else(|| limits.row_too_long())?;
        }
    }
    Ok(row)
}

/// Stores a value that is too long for a message, and gives the argument that names it.
pub fn store_if_long(session: &mut Session, argument: Argument) -> Result<Argument> {
    let bytes = match &argument {
        Argument::Text(bytes) | Argument::Binary(bytes) if bytes.len() > MAX_TEXT_BYTES => bytes,
        _ => return Ok(argument),
    };
    let transaction = session.transaction()?;
    session.start_request(&[op::CREATE_BLOB, transaction, 0, 0])?;
    let blob = session.read_response()?;
    for piece in bytes.chunks(PIECE_BYTES) {
        session
            .start_request(&[op::PUT_SEGMENT, blob.handle, piece.len() as u32])?
            .put_bytes(piece);
        session.read_response()?;
    }
    session.defer(&[op::CLOSE_BLOB, blob.handle]);
    Ok(Argument::Blob(blob.blob_id))
}

fn load(session: &mut Session, id: [u8; 8], content: Content, max_bytes: usize) -> Result<Datum> {
    let transaction = session.transaction()?;
    session
        .start_request(&[op::OPEN_BLOB, transaction])?
        .put_fixed(&id);
    let handle = session.read_response()?.handle;
    let mut bytes = Vec::new();
    let mut is_whole = false;
    while !is_whole && bytes.len() < max_bytes {
        // Each segment comes after two bytes for its length.
        let wanted = (max_bytes - bytes.len()).min(PIECE_BYTES) + 64;
        session
            .start_request(&[op::GET_SEGMENT, handle, wanted as u32])?
            .put_bytes(&[]);
        let piece = session.read_response()?;
        let mut rest = &piece.data[..];
        while let Some((segment, after)) = split_counted(rest) {
            bytes.extend(segment);
            rest = after;
        }
        is_whole = piece.handle == END_OF_BLOB;
    }
    let size = if is_whole {
        bytes.len()
    } else {
        ask_size(session, handle)?
    };
    session.defer(&[op::CLOSE_BLOB, handle]);
    bytes.truncate(max_bytes);
    Ok(match content {
        _ if size > bytes.len() => Datum::Head {
            bytes,
            size,
            content,
        },
        Content::Text => Datum::Text(bytes),
        Content::Binary => Datum::Binary(bytes),
    })
}

fn ask_size(session: &mut Session, handle: u32) -> Result<usize> {
    session
        .start_request(&[op::INFO_BLOB, handle, 0])?
        .put_bytes(&[ibase::isc_info_blob_total_length as u8])
        .put(&[SIZE_ANSWER_BYTES]);
    let data = session.read_response()?.data;
    let size = info_items(&data, &[])
        .next()
        .and_then(|(_, size)| usize::try_from(info_number(size)).ok());
    Ok(size.unwrap_or(usize::MAX))
}
