use std::sync::Arc;

use regex_lite::{Captures, Regex};

use super::Masker;
use crate::config::PiiPattern;
use crate::rows::tests::{limits, mix, one_row};
use crate::rows::{Cell, Layout, Sink};

const WHOLE: usize = usize::MAX;

const CARD_AND_EMAIL: [(&str, &str); 2] = [
    (
        r"\b\d{4}[\s-]?\d{4}[\s-]?\d{4}[\s-]?\d{4}\b",
        "****-****-****-****",
    ),
    (
        r"\b[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}\b",
        "***@***.***",
    ),
];

fn built_in() -> Masker {
    Masker::new(None).unwrap()
}

fn custom(patterns: &[(&str, &str)]) -> crate::error::Result<Masker> {
    let pattern = |&(pattern, replacement): &(&str, &str)| PiiPattern {
        name: "badge".to_owned(),
        pattern: pattern.to_owned(),
        replacement: replacement.to_owned(),
    };
    Masker::new(Some(&patterns.iter().map(pattern).collect::<Vec<_>>()))
}

fn encode(masker: Masker, max_cell_bytes: usize, cell: Cell<'_>) -> String {
    let sink = Sink::new(&limits(48_000, max_cell_bytes), None, Layout::Arrays)
        .with_masker(Arc::new(masker), &[]);
    one_row(sink, |row| row.cell(cell)).0
}

#[test]
fn a_custom_pattern_hides_every_match_that_is_not_empty() {
    let syntax = [
        "a", "1", "ç", " ", ".", r"\d", r"\b", "(", ")", "|", "?", "*", "+", "(?i)", "(?x)", "#",
        "^", "$",
    ];
    let mut random = fastrand::Rng::with_seed(4);
    let mut matched = 0;
    for _ in 0..4000 {
        let pattern = mix(&mut random, &syntax, 6);
        let Ok(regex) = Regex::new(&pattern) else {
            continue;
        };
        let masker = custom(&[(&pattern, "*")]).unwrap();
        for _ in 0..8 {
            let text = mix(
                &mut random,
                &["a", "A", "b", "B", "1", "2", "-", ".", "ç", " ", "]"],
                6,
            );
            let expected = regex.replace_all(
                &text,
                |found: &Captures| if found[0].is_empty() { "" } else { "*" },
            );
            matched += usize::from(expected != text);
            assert_eq!(
                masker.mask(&text, WHOLE).0,
                expected,
                "{pattern:?} on {text:?}"
            );
        }
    }
    assert!(matched > 1000, "{matched}");
}

#[test]
fn a_number_is_masked_only_whole() {
    for (cell, expected) in [
        (Cell::Integer(1_930_000_000), "1930000000"),
        (Cell::Integer(-10_000_000_146), "-10000000146"),
        (Cell::Integer(10_000_000_146), r#""***********""#),
        (
            Cell::Decimal("4111111111111111"),
            r#""****-****-****-****""#,
        ),
        (Cell::Decimal("10000000146.5000"), r#""10000000146.5000""#),
        (Cell::Float64(10_000_000_146.0), "10000000146.0"),
        (Cell::Temporal("10000000146 days"), r#""10000000146 days""#),
        (Cell::Binary(b"a@b.cc"), r#""0x6140622e6363""#),
    ] {
        assert_eq!(encode(built_in(), 100, cell), expected);
    }
}

#[test]
fn no_cut_shows_half_a_match() {
    // Each address shrinks when masked, which draws later text in front of the cut.
    let text = format!("{}@example.test 4111 1111 1111 1111 ğ ", "q".repeat(200)).repeat(40);
    let json = format!(
        "[\"{}\"]",
        text.replace('q', r"\u0071").replace('@', r"\u0040")
    );
    for masker in [built_in(), custom(&CARD_AND_EMAIL).unwrap()] {
        for (source, step) in [(&text, 3), (&json, 13)] {
            for max_bytes in (0..260).step_by(step) {
                let (shown, cut) = masker.mask(source, max_bytes);
                assert!(cut && shown.len() <= max_bytes);
                assert!(!shown.contains(['q', '1']), "{max_bytes}: {shown}");
            }
        }
    }
}

#[test]
fn json_is_masked_through_its_escapes_and_becomes_a_string() {
    let document = r#"{"to": "ann\u0040example.test", "tel": "\ud83d\ude00\n555-123-4567", "id": 10000000146}"#;
    let masked = r#"{"to": "***@***.***", "tel": "😀\n***-***-****", "id": "***********"}"#;
    let as_string = |text: &str| serde_json::to_string(text).unwrap();
    assert_eq!(
        encode(built_in(), 200, Cell::Text(document.as_bytes())),
        as_string(masked)
    );
    assert_eq!(
        encode(built_in(), 200, Cell::Json(document)),
        as_string(&masked.replace(' ', ""))
    );
    assert_eq!(
        encode(built_in(), 200, Cell::Json(r#"{"t": 1930000000}"#)),
        r#"{"t":1930000000}"#
    );
    assert_eq!(
        built_in().mask(r#"["a\u0040b.cc"]"#, WHOLE).0,
        r#"["***@***.***"]"#
    );
    assert_eq!(
        encode(built_in(), 200, Cell::Json("[555 123 4567]")),
        r#""[***-***-****]""#
    );
    assert_eq!(
        encode(built_in(), 8, Cell::Json(r#"["ann@example.test"]"#)),
        r#""[\"***@**…[cut from 20 bytes]""#
    );
}

#[test]
fn custom_patterns_replace_the_built_in_ones() {
    let masker = || {
        custom(&[
            (r"B-(\d)(?P<rest>\d+)", "B-$1/${rest}$$"),
            (r#""pin":\d+"#, "PIN"),
            (r"\d{2}|\d{5}", "#"),
        ])
        .unwrap()
    };
    assert_eq!(masker().mask("B-12 a@b.cc", WHOLE).0, "B-1/2$ a@b.cc");
    assert_eq!(
        masker().mask(r#"{"pin":7,"b":"\u0042-34"}"#, WHOLE).0,
        r#"{PIN,"b":"B-3/4$"}"#
    );
    assert_eq!(encode(masker(), 100, Cell::Integer(12_345)), r##""#""##);
    assert_eq!(encode(masker(), 100, Cell::Integer(123)), "123");
    let error = custom(&[("(?=x)", "")]).err().unwrap();
    assert!(
        error.kind == crate::error::Kind::Invalid && error.message.contains("\"badge\""),
        "{error}"
    );
}

#[test]
fn unmasked_columns_match_in_any_case_and_arrays_are_masked() {
    let unmasked = ["ALICI_İLETİŞİM".to_owned()];
    let mut sink = Sink::new(&limits(1024, 100), None, Layout::Arrays)
        .with_masker(Arc::new(built_in()), &unmasked);
    sink.set_columns(["alıcı_iletişim", "others"]).unwrap();
    let (row, _) = one_row(sink, |row| {
        row.array(|array| array.cell(Cell::Text(b"a@b.cc")));
        row.array(|array| array.cell(Cell::Text(b"a@b.cc")));
    });
    assert_eq!(row, r#"["a@b.cc"],["***@***.***"]"#);
}

/// At a megabyte each, a matcher that took quadratic time would never finish.
#[test]
fn hostile_text_is_masked_to_the_end() {
    for piece in [
        "a.", "@a.", "a@", "1", "1234-", "AA11", "AA11 ", "1 ", "(1", "ş.", "a@b.c|", ".|",
    ] {
        let text = format!("x@{} a@b.cc", piece.repeat((1 << 20) / piece.len()));
        assert!(built_in().mask(&text, WHOLE).0.ends_with(" ***@***.***"));
    }
}

/// A value with no match takes one search, and so does each match, whether or not it is empty.
#[test]
fn a_custom_pattern_masks_a_long_text_to_the_end() {
    for (pattern, piece) in [
        (r"[a-z.]+@b\.cc", "a."),
        (r"(a+)+@b\.cc", "a"),
        (r"a@b\.cc", "a@b.cc "),
        (r"(a@b\.cc)?", "x"),
    ] {
        let text = format!("{} a@b.cc", piece.repeat((1 << 17) / piece.len()));
        let masker = custom(&[(pattern, "#")]).unwrap();
        assert!(masker.mask(&text, WHOLE).0.ends_with(" #"), "{pattern}");
    }
}
