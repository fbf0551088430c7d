use super::{mix, one_row, sink};
use crate::rows::{Cell, Layout, Row, push_json_string};

fn encode(max_cell_bytes: usize, fill: impl FnMut(&mut Row<'_>)) -> (String, bool) {
    one_row(sink(48_000, max_cell_bytes, Layout::Arrays, &["v"]), fill)
}

#[track_caller]
fn assert_whole(max_cell_bytes: usize, cell: Cell<'_>, expected: &str) {
    assert_eq!(
        encode(max_cell_bytes, |row| row.cell(cell)),
        (expected.to_owned(), false)
    );
}

#[track_caller]
fn assert_cut(max_cell_bytes: usize, cell: Cell<'_>, expected: &str) {
    assert_eq!(
        encode(max_cell_bytes, |row| row.cell(cell)),
        (expected.to_owned(), true)
    );
}

#[test]
fn the_escaper_agrees_with_serde_json() {
    let ascii: Vec<String> = (0..128).map(|byte| char::from(byte).to_string()).collect();
    let every: Vec<&str> = ascii
        .iter()
        .map(String::as_str)
        .chain(["ğ", "\u{2028}", "😀"])
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for pieces in [
        &every[..],
        &["\"", "\\", "ş"],
        &["\u{1}"],
        &["a long clean stretch, ¢ü€ ", "#]", "\""],
    ] {
        for _ in 0..500 {
            let text = mix(&mut random, pieces, 400);
            let mut escaped = String::new();
            push_json_string(&mut escaped, &text);
            assert_eq!(escaped, serde_json::to_string(&text).unwrap());
        }
    }
}

#[test]
fn each_type_has_its_form() {
    for (cell, expected) in [
        (Cell::Null, "null"),
        (Cell::Bool(false), "false"),
        (Cell::Integer(1 - (1 << 53)), "-9007199254740991"),
        (Cell::Integer(1 << 53), r#""9007199254740992""#),
        (Cell::Integer(i64::MIN), r#""-9223372036854775808""#),
        (Cell::Decimal("12.3400"), r#""12.3400""#),
        (Cell::Float32(21.3), "21.3"),
        (Cell::Float64(1.1 * 3.0), "3.3000000000000003"),
        (Cell::Float64(2e-300), "2e-300"),
        (Cell::Float32(f32::NAN), r#""NaN""#),
        (Cell::Float32(f32::INFINITY), r#""Infinity""#),
        (Cell::Float64(f64::NEG_INFINITY), r#""-Infinity""#),
        (
            Cell::Temporal("2031-05-06T07:08:09"),
            r#""2031-05-06T07:08:09""#,
        ),
        (Cell::Text(b"caf\xe9\0"), "\"caf\u{fffd}\\u0000\""),
        (Cell::Binary(b"\x0a\xfe"), r#""0x0afe""#),
        (
            Cell::Json(" {\"a b\" :\n [1.10, 1E400, \"\\\" \\u00e7\"]} "),
            r#"{"a b":[1.10,1E400,"\" \u00e7"]}"#,
        ),
        (Cell::Json("[1 2]"), r#""[1 2]""#),
        (Cell::Json(""), r#""""#),
    ] {
        assert_whole(100, cell, expected);
    }
}

#[test]
fn json_nested_too_deep_is_a_string() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_whole(16_384, Cell::Json(&nested(64)), &nested(64));
    assert_whole(
        16_384,
        Cell::Json(&nested(5000)),
        &format!("\"{}\"", nested(5000)),
    );
}

#[test]
fn a_value_is_cut_only_past_the_cap() {
    assert_whole(6, Cell::Text("abcdç".as_bytes()), r#""abcdç""#);
    assert_cut(
        5,
        Cell::Text("abcdç".as_bytes()),
        r#""abcd…[cut from 6 bytes]""#,
    );
    assert_cut(
        5,
        Cell::Text("😀😀😀😀".as_bytes()),
        r#""😀…[cut from 16 bytes]""#,
    );
    assert_whole(6, Cell::Binary(b"\x01\x02"), r#""0x0102""#);
    assert_cut(
        7,
        Cell::Binary(b"\x01\x02\x03"),
        r#""0x0102…[cut from 3 bytes]""#,
    );
    assert_cut(4, Cell::Decimal("123456"), r#""1234…[cut from 6 bytes]""#);
    assert_whole(7, Cell::Json("[1, 2, 3]"), "[1,2,3]");
    assert_cut(6, Cell::Json("[1, 2, 3]"), r#""[1,2,3…[cut from 9 bytes]""#);
    let huge = format!("[\"{}\"]", "x".repeat(1 << 22));
    assert_cut(4, Cell::Json(&huge), r#""[\"xx…[cut from 4194308 bytes]""#);
}

#[test]
fn arrays_nest_and_obey_the_cell_cap() {
    let grid = |row: &mut Row<'_>| {
        row.array(|rows| {
            for first in [10, 20, 30] {
                rows.array(|cells| (first..first + 2).for_each(|n| cells.cell(Cell::Integer(n))));
            }
            rows.array(|_| {});
        });
        row.cell(Cell::Null);
    };
    assert_eq!(
        encode(28, grid),
        ("[[10,11],[20,21],[30,31],[]],null".to_owned(), false)
    );
    assert_eq!(
        encode(27, grid).0,
        r#"[[10,11],[20,21],[30,31],"…[cut from 7 elements]"],null"#
    );
    assert_eq!(
        encode(14, grid),
        (
            r#"[[10,11],[20],"…[cut from 7 elements]"],null"#.to_owned(),
            true
        )
    );
    assert_eq!(
        encode(10, grid).0,
        r#"[[10,11],"…[cut from 7 elements]"],null"#
    );
    let long_element = encode(8, |row| {
        row.array(|array| array.cell(Cell::Text(b"abcdefghij")))
    });
    assert_eq!(
        long_element,
        (r#"["abcdef…[cut from 10 bytes]"]"#.to_owned(), true)
    );
}

#[test]
fn objects_keep_column_order_and_get_distinct_keys() {
    let sink = sink(
        1024,
        100,
        Layout::Objects,
        &["z", "a", "a", "a_2", "a", "\""],
    );
    let (row, _) = one_row(sink, |row| (1..=6).for_each(|n| row.cell(Cell::Integer(n))));
    assert_eq!(row, r#""z":1,"a":2,"a_3":3,"a_2":4,"a_4":5,"\"":6"#);
}
