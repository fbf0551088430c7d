//! BLOBs, which travel apart from the rows and parameters that name them.

use rsfbclient_core::ibase;

use super::cursor::{Appetite, too_long};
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

/// Replaces each BLOB of `row` with as much of its start as is wanted.
pub fn load_all(
    session: &mut Session,
    mut row: Vec<Datum>,
    appetite: Appetite,
) -> Result<Vec<Datum>> {
    let mut room = appetite
        .row_bytes
        .saturating_sub(row.iter().map(|datum| datum.bytes().len()).sum());
    for datum in &mut row {
        if let Datum::Blob { id, is_text } = *datum {
            // One byte past the room shows that the row does not fit.
            *datum = load(
                session,
                id,
                is_text,
                appetite.blob_bytes.min(room.saturating_add(1)),
            )?;
            room = room
                .checked_sub(datum.bytes().len())
                .ok_or_else(|| too_long(appetite))?;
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
    session.request(&[op::CREATE_BLOB, transaction, 0, 0])?;
    let blob = session.response()?;
    for piece in bytes.chunks(PIECE_BYTES) {
        session
            .request(&[op::PUT_SEGMENT, blob.handle, piece.len() as u32])?
            .put_bytes(piece);
        session.response()?;
    }
    session.defer(&[op::CLOSE_BLOB, blob.handle]);
    Ok(Argument::Blob(blob.blob_id))
}

fn load(session: &mut Session, id: [u8; 8], is_text: bool, most: usize) -> Result<Datum> {
    let transaction = session.transaction()?;
    session
        .request(&[op::OPEN_BLOB, transaction])?
        .put_fixed(&id);
    let handle = session.response()?.handle;
    let mut bytes = Vec::new();
    let mut is_whole = false;
    while !is_whole && bytes.len() < most {
        // Each segment comes after two bytes for its length.
        let wanted = (most - bytes.len()).min(PIECE_BYTES) + 64;
        session
            .request(&[op::GET_SEGMENT, handle, wanted as u32])?
            .put_bytes(&[]);
        let piece = session.response()?;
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
        size(session, handle)?
    };
    session.defer(&[op::CLOSE_BLOB, handle]);
    bytes.truncate(most);
    Ok(match is_text {
        _ if size > bytes.len() => Datum::Head {
            bytes,
            size,
            is_text,
        },
        true => Datum::Text(bytes),
        false => Datum::Binary(bytes),
    })
}

fn size(session: &mut Session, handle: u32) -> Result<usize> {
    session
        .request(&[op::INFO_BLOB, handle, 0])?
        .put_bytes(&[ibase::isc_info_blob_total_length as u8])
        .put(&[32]);
    let data = session.response()?.data;
    let size = info_items(&data, &[])
        .next()
        .and_then(|(_, size)| usize::try_from(info_number(size)).ok());
    Ok(size.unwrap_or(usize::MAX))
}
