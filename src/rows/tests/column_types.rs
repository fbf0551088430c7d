use super::sink;
use crate::rows::{Cell, ColumnType, Layout};

#[test]
fn a_column_has_the_type_of_its_values() {
    let columns = [
        (Cell::Null, Cell::Null, ColumnType::Null),
        (
            Cell::Null,
            Cell::Temporal("2026-01-02"),
            ColumnType::Temporal,
        ),
        (Cell::Decimal("1.50"), Cell::Null, ColumnType::Decimal),
        (
            Cell::Integer(1),
            Cell::Integer(i64::MAX),
            ColumnType::Integer,
        ),
        (Cell::Integer(1), Cell::Decimal("1.50"), ColumnType::Decimal),
        (Cell::Float64(0.5), Cell::Integer(1), ColumnType::Float),
        (Cell::Text(b"1.50"), Cell::Text(b"2"), ColumnType::Text),
        (Cell::Text(b"n/a"), Cell::Integer(1), ColumnType::Mixed),
    ];
    let mut sink = sink(4096, 100, Layout::Arrays, &["c"; 9]);
    let _ = sink.push(|row| {
        columns.iter().for_each(|(first, ..)| row.cell(*first));
        row.array(|array| array.cell(Cell::Integer(1)));
    });
    let _ = sink.push(|row| {
        columns.iter().for_each(|(_, second, _)| row.cell(*second));
        row.cell(Cell::Null);
    });
    let expected = columns.iter().map(|(.., expected)| *expected);
    let expected: Vec<_> = expected.chain([ColumnType::Array]).collect();
    assert_eq!(sink.finish().into_result().column_types, expected);
}
