use super::{misjudged, read, verdicts};
use crate::query::Dialect::{Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::is_reading_pragma;

#[test]
fn each_case_gets_its_verdict() {
    let wrong: Vec<_> = verdicts()
        .filter_map(|(dialect, sql, allowed)| misjudged(dialect, &sql, allowed))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_refusal_names_the_token_its_place_and_the_remedy() {
    let message = |sql: &str| read(Postgres, sql, "{}").unwrap_err().to_string();
    assert_eq!(
        message("SELECT 'ü' FROM t FOR UPDATE"),
        "refused: `FOR` at character 19 starts a clause that locks rows. Remove the clause"
    );
    assert!(
        message("SELECT\u{a0}1").contains(r"`SELECT\u{a0}1` at character 1 holds a Unicode space")
    );
    assert!(message(&"(".repeat(100_000)).contains("nested more than 1000 deep"));
    assert!(message(&"x".repeat(100_000)).len() < 200);
}

#[test]
fn a_pragma_reads_by_its_name_and_argument() {
    assert!(is_reading_pragma("TABLE_INFO", true) && is_reading_pragma("user_version", false));
    assert!(!is_reading_pragma("user_version", true) && !is_reading_pragma("optimize", false));
}

#[test]
fn names_are_quoted_only_when_needed() {
    for (dialect, name, written) in [
        (Postgres, "ürün_2", "ürün_2"),
        (Postgres, "Album", r#""Album""#),
        (Postgres, "user", r#""user""#),
        (Postgres, r#"a"b"#, r#""a""b""#),
        (Sqlite, "Album", "Album"),
        (Sqlite, "Order", r#""Order""#),
        (Sqlite, "", r#""""#),
        (TSql, "a]b", "[a]]b]"),
        (TSql, "Open", "[Open]"),
        (MySql, "2nd", "`2nd`"),
        (Oracle, "PARTS", "PARTS"),
        (Oracle, "parts", r#""parts""#),
        (Firebird, "VALUE", r#""VALUE""#),
    ] {
        assert_eq!(dialect.quote_name(name), written);
    }
}
