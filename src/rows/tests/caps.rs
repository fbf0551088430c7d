use serde_json::Value;

use super::{compact, limits, mix, sink};
use crate::rows::{Cell, Layout, Sink};

const NO_CAP: usize = usize::MAX;

/// What a client reads.
#[derive(Debug, PartialEq)]
struct Answer {
    rows: Vec<Value>,
    note: Option<String>,
    bytes: usize,
}

fn answer(mut sink: Sink, layout: Layout, rows: &[Vec<String>]) -> Answer {
    let _ = rows.iter().try_for_each(|cells| {
        sink.push(|row| {
            cells
                .iter()
                .for_each(|text| row.cell(Cell::Text(text.as_bytes())))
        })
    });
    let table = sink.finish();
    let row_count = table.row_count();
    let answer = if layout == Layout::Objects {
        let (text, note) = table.into_result().into_rows_and_note();
        let bytes = text.len() + note.as_ref().map_or(0, String::len);
        Answer {
            rows: serde_json::from_str(&text).unwrap(),
            note,
            bytes,
        }
    } else {
        let text = compact(table);
        let result: Value = serde_json::from_str(&text).unwrap();
        let note = result["note"].as_str().map(str::to_owned);
        assert_eq!(result["truncated"], note.is_some());
        assert_eq!(result["row_count"], row_count);
        Answer {
            rows: result["rows"].as_array().unwrap().clone(),
            note,
            bytes: text.len(),
        }
    };
    assert_eq!(answer.rows.len(), row_count);
    answer
}

#[test]
fn any_result_fits_and_is_cut_only_when_it_must_be() {
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..1500 {
        let layout = if round % 2 == 0 {
            Layout::Arrays
        } else {
            Layout::Objects
        };
        let columns = &["a", "b", "c", "d"][..random.usize(1..=4)];
        let longest = [10, 100, 600][round % 3];
        let rows: Vec<Vec<String>> = (0..random.usize(1..=2000 / longest).min(100))
            .map(|_| {
                columns
                    .iter()
                    .map(|_| mix(&mut random, &["x", "ğ", "\"", "\u{1}"], longest))
                    .collect()
            })
            .collect();
        let whole = answer(sink(NO_CAP, NO_CAP, layout, columns), layout, &rows);
        assert_eq!((whole.rows.len(), &whole.note), (rows.len(), &None));
        for cap in [whole.bytes, whole.bytes - 1, random.usize(1024..2000)].map(|cap| cap.max(1024))
        {
            let capped = answer(sink(cap, NO_CAP, layout, columns), layout, &rows);
            if whole.bytes <= cap {
                assert_eq!(capped, whole);
                continue;
            }
            assert!(capped.bytes <= cap && !capped.rows.is_empty(), "{capped:?}");
            let note = capped.note.unwrap();
            assert!(
                note.contains(&format!("max_result_bytes ({cap})")),
                "{note}"
            );
            assert_eq!(
                note.contains("More rows"),
                capped.rows.len() < rows.len(),
                "{note}"
            );
            assert_eq!(
                note.contains("Marked values"),
                capped.rows[0] != whole.rows[0],
                "{note}"
            );
            assert_eq!(capped.rows[1..], whole.rows[1..capped.rows.len()]);
        }
    }
}

#[test]
fn the_note_names_the_row_cap_only_if_a_row_was_left_out() {
    for (limit, offered, kept, named) in [
        (None, 100, 100, None),
        (None, 101, 100, Some("max_row_limit (100)")),
        (Some(500), 200, 100, Some("max_row_limit (100)")),
        (Some(3), 3, 3, None),
        (Some(3), 4, 3, Some("your limit (3)")),
        (Some(0), 1, 0, Some("your limit (0)")),
    ] {
        let mut sink = Sink::new(&limits(48_000, 100), limit, Layout::Arrays);
        sink.set_columns(["n"]).unwrap();
        assert_eq!(sink.rows_wanted(), kept + 1);
        let Answer { rows, note, .. } =
            answer(sink, Layout::Arrays, &vec![vec!["x".to_owned()]; offered]);
        assert_eq!((rows.len(), note.is_some()), (kept, named.is_some()));
        assert!(note.unwrap_or_default().contains(named.unwrap_or_default()));
    }
}

#[test]
fn a_wide_first_row_loses_only_from_its_longest_values() {
    let wide = vec!["short".to_owned(), "y".repeat(1 << 22), "z".repeat(9000)];
    let result = answer(
        sink(2000, 16_384, Layout::Arrays, &["a", "b", "c"]),
        Layout::Arrays,
        &[wide],
    );
    assert_eq!(result.rows[0][0], "short");
    assert!(
        result.rows[0][1]
            .as_str()
            .unwrap()
            .ends_with("yyy…[cut from 4194304 bytes]")
    );
    assert!((1700..=2000).contains(&result.bytes), "{}", result.bytes);
}

#[test]
fn a_cut_in_a_row_that_was_left_out_is_not_reported() {
    let rows = [vec!["a".repeat(500)], vec!["b".repeat(700)]];
    let note = answer(
        sink(1024, 600, Layout::Arrays, &["v"]),
        Layout::Arrays,
        &rows,
    )
    .note
    .unwrap();
    assert!(
        note.contains("max_result_bytes") && !note.contains("max_cell_bytes"),
        "{note}"
    );
}

#[test]
fn column_names_leave_room_for_an_answer_or_are_an_error() {
    let mut errors = 0;
    for len in 700..1100 {
        let mut sink = Sink::new(&limits(1024, 100), None, Layout::Arrays);
        match sink.set_columns([&*"n".repeat(len)]) {
            Ok(()) => {
                let result = answer(sink, Layout::Arrays, &vec![vec!["v".repeat(200)]; 5]);
                assert!(result.bytes <= 1024 && result.note.is_some(), "{result:?}");
            }
            Err(error) => errors += usize::from(error.message.contains("max_result_bytes (1024)")),
        }
    }
    assert!((100..200).contains(&errors), "{errors}");
}

#[test]
fn a_sink_moves_to_a_worker_and_back() {
    let sink = sink(1024, 100, Layout::Arrays, &["a", "a"]);
    let sink = std::thread::spawn(|| sink).join().unwrap();
    let text = compact(sink.finish());
    assert_eq!(
        text,
        r#"{"columns":["a","a"],"rows":[],"row_count":0,"truncated":false}"#
    );
}
