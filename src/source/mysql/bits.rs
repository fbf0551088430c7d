//! Reads values of type BIT.
//!
//! A BIT column comes as its bytes. An expression of that type comes as bytes, as decimal digits, or as bytes that
//! were converted like text, and its label does not say which. So 48 can look the same as 0.

use mysql_common::constants::{ColumnFlags, ColumnType};
use mysql_common::packets::Column;

use super::names;
use super::variables::Flavor;

const AGGREGATES: [&str; 18] = [
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "count",
    "group_concat",
    "json_arrayagg",
    "json_objectagg",
    "max",
    "min",
    "std",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "sum",
    "var_pop",
    "var_samp",
    "variance",
];

/// The value of a BIT that came without a cursor, and how sure it is.
pub enum Bits {
    Certain(u64),
    /// Right unless a view computes the column, since MySQL labels that as it does a table's.
    Likely(u64),
    Ambiguous,
}

/// The rows of a cursor are first stored in a table, and then every BIT comes as bytes.
pub fn wants_cursor(sql: &str, columns: &[Column], flavor: Flavor) -> bool {
    let has = |words: &[&str]| names::tokens(sql).any(|token| token.is_any(words));
    let is_bit = |column: &Column| column.column_type() == ColumnType::MYSQL_TYPE_BIT;
    if !columns.iter().any(is_bit)
        || !names::starts_with(sql, &["select", "with", "table", "values", "("])
    {
        return false;
    }
    // Beside an aggregate, MariaDB stores an expression's digits as if they were its bytes. A window prevents it.
    let aggregates = has(&["group"]) || has(&AGGREGATES);
    let has_window = has(&["over"]) && !has(&["union", "intersect", "except"]);
    let stores_digits = flavor == Flavor::MariaDb && aggregates && !has_window;
    !stores_digits
}

pub fn from_bytes(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |bits, byte| bits << 8 | u64::from(*byte))
}

/// Without a cursor, a value is known only if just one of its readings fits the column.
pub fn read_without_cursor(column: &Column, bytes: &[u8], flavor: Flavor) -> Bits {
    let is_mariadb = flavor == Flavor::MariaDb;
    let may_be_computed = column.flags().contains(ColumnFlags::BINARY_FLAG);
    if is_mariadb && !may_be_computed {
        return Bits::Certain(from_bytes(bytes));
    }
    let is_named = !may_be_computed && !column.org_table_ref().is_empty();
    let width = column.column_length().min(64);
    let fits = |value: &u64| value.checked_shr(width).unwrap_or(0) == 0;
    let text = str::from_utf8(bytes).unwrap_or_default();
    let may_be_converted = !is_mariadb && !is_named && !text.is_ascii();
    let is_full_width = bytes.len() == width.div_ceil(8) as usize;
    let as_bytes =
        Some(from_bytes(bytes)).filter(|value| is_full_width && fits(value) && !may_be_converted);
    let as_digits = text
        .parse()
        .ok()
        .filter(|value: &u64| fits(value) && value.to_string() == text);
    match (as_bytes, as_digits) {
        (Some(value), None) | (None, Some(value)) => Bits::Certain(value),
        (Some(value), Some(_)) if is_named => Bits::Likely(value),
        _ => Bits::Ambiguous,
    }
}
