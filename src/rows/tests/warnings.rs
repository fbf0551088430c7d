use std::sync::Arc;

use serde_json::{Value, json};

use super::{limits, mix, sink};
use crate::encoding::Encoding;
use crate::rows::{Cell, Layout, Masker, Sink};

fn parse_compact(sink: Sink) -> Value {
    serde_json::from_str(&super::compact(sink.finish())).unwrap()
}

#[test]
fn warnings_and_rows_share_the_byte_cap() {
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..1500 {
        let layout = if round % 2 == 0 {
            Layout::Arrays
        } else {
            Layout::Objects
        };
        let cap = random.usize(1024..3000);
        let mut sink = sink(cap, 16_384, layout, &["v"])
            .with_masker(Arc::new(Masker::new(None).unwrap()), &[]);
        let value = mix(
            &mut random,
            &["x", "\"", " a@b.cc "],
            [20, 2000][round / 2 % 2],
        );
        while sink
            .push(|row| row.cell(Cell::Text(value.as_bytes())))
            .is_continue()
        {}
        for _ in 0..random.usize(1..9) {
            sink.warn_of_loss(&format!(
                "Doubt {}",
                mix(&mut random, &["y", "ğ", "\u{1}"], 600)
            ));
        }
        let table = sink.finish();
        assert!(table.row_count() > 0);
        let text = match layout {
            Layout::Arrays => super::compact(table),
            _ => {
                let (rows, note) = table.into_result().into_rows_and_note();
                rows + &note.unwrap()
            }
        };
        assert!(
            text.len() <= cap && text.contains(r#""warnings":["Doubt "#),
            "{cap}: {text}"
        );
    }
}

#[test]
fn a_loss_comes_first_and_repeats_are_dropped() {
    let mut sink = sink(48_000, 100, Layout::Arrays, &["v"]);
    ["a", "a", "b", "c", "d", "e", "f"]
        .into_iter()
        .for_each(|text| sink.warn(text));
    sink.warn_of_loss("cut");
    let result = parse_compact(sink);
    assert_eq!(
        result["warnings"],
        json!(["cut", "a", "b", "c", "d", "More follow."])
    );
    assert_eq!(result["truncated"], true);
}

#[test]
fn masking_counts_only_the_values_that_are_shown_and_covers_warnings() {
    let mut sink = Sink::new(&limits(1024, 100), None, Layout::Arrays)
        .with_masker(Arc::new(Masker::new(None).unwrap()), &[]);
    sink.set_columns(["twice", "json", "plain"]).unwrap();
    let cells = [
        Cell::Text(b"a@b.cc c@d.ee"),
        Cell::Json(r#"["a@b.cc"]"#),
        Cell::Text(br#"["\n"]"#),
    ];
    while sink
        .push(|row| cells.into_iter().for_each(|cell| row.cell(cell)))
        .is_continue()
    {}
    sink.warn("Truncated value: 'ann@example.test'");
    let result = parse_compact(sink);
    assert_eq!(result["masked"], 2 * result["row_count"].as_u64().unwrap());
    assert_eq!(
        result["warnings"],
        json!(["Truncated value: '***@***.***'"])
    );
}

#[test]
fn only_bytes_that_were_really_replaced_draw_a_warning() {
    let long = "ğ".repeat(200);
    let turkish = Encoding::for_code_page(1254).unwrap();
    for (cell, is_warned) in [
        (Cell::Text(b"M\xfcller"), true),
        (Cell::Encoded(b"M\xfcller", turkish), false),
        (Cell::Text("a real \u{fffd}".as_bytes()), false),
        (Cell::Text(long.as_bytes()), false),
    ] {
        let mut sink = sink(1024, 101, Layout::Arrays, &["name"]);
        assert!(sink.push(|row| row.cell(cell)).is_continue());
        let warning = parse_compact(sink)["warnings"][0].to_string();
        assert_eq!(
            warning.contains("'name'") && warning.contains("`encoding`"),
            is_warned,
            "{cell:?}"
        );
    }
}
