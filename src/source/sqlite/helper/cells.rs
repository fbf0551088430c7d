//! Reads the values that SQLite's catalog gives, whatever their types.

use rusqlite::Row;
use rusqlite::types::ValueRef;

use super::encoding;

/// Gives a row's values as an array, so that a pattern can name them in the order of the statement.
pub fn read_cells<'row, const N: usize>(row: &'row Row<'_>) -> [ValueRef<'row>; N] {
    std::array::from_fn(|index| row.get_ref(index).unwrap_or(ValueRef::Null))
}

pub fn is_true(value: ValueRef<'_>) -> bool {
    to_count(value) != 0
}

pub fn to_count(value: ValueRef<'_>) -> usize {
    match value {
        ValueRef::Integer(integer) => integer.try_into().unwrap_or_default(),
        _ => 0,
    }
}

pub fn to_text(value: ValueRef<'_>) -> String {
    to_optional_text(value).unwrap_or_default()
}

/// SQLite stores whatever bytes a program gave it, valid UTF-8 or not.
pub fn to_optional_text(value: ValueRef<'_>) -> Option<String> {
    match value {
        ValueRef::Text(bytes) => Some(encoding::decode_name(bytes).into_owned()),
        _ => None,
    }
}
