//! `blocked_keywords` and `normalize_turkish`.

use crate::query::Dialect::{self, MySql, Postgres, Sqlite, TSql};
use crate::query::{fold_turkish, refuse_blocked, repair_turkish};

fn is_blocked(dialect: Dialect, sql: &str) -> bool {
    refuse_blocked(
        dialect,
        sql,
        &["pg_sleep".into(), "hr.pay".into(), "maaşı".into()],
    )
    .is_err()
}

#[test]
fn a_blocked_word_is_whole_and_outside_strings_and_comments() {
    for sql in [
        "PG_Sleep(1)",
        r#""pg_sleep"(1)"#,
        r#"U&"pg_sl\0065ep"(1)"#,
        "hr /**/ . PAY",
        "MAAŞI",
    ] {
        assert!(is_blocked(Postgres, sql), "{sql}");
    }
    assert!(is_blocked(TSql, "[hr].[pay ]"));
    for sql in [
        "pg_sleep_for",
        "'pg_sleep'",
        "$$pg_sleep$$",
        "-- pg_sleep",
        "hr.payroll, pay, hr",
        "maaçı",
    ] {
        assert!(!is_blocked(Postgres, sql), "{sql}");
    }
}

#[test]
fn a_blocked_name_is_found_in_every_spelling() {
    let long = "n".repeat(63);
    let keywords = [
        "staff",
        "LH_*",
        "hr.*",
        "2024_pay",
        "Order Lines",
        "count(*)",
        &long,
    ]
    .map(String::from);
    for (dialect, sql, is_refused) in [
        (Sqlite, "SELECT * FROM t JOIN u ON f(a, b), ('Staff')", true),
        (Sqlite, "SELECT t.'staff' FROM t", true),
        (Sqlite, "UPDATE OR IGNORE 'staff' SET a = 1", true),
        (
            Sqlite,
            "SELECT 'staff', f(a, 'staff') FROM t JOIN u ON a IN ('staff') WHERE a IS DISTINCT FROM 'staff'",
            false,
        ),
        (MySql, r#"SELECT "staff" FROM t"#, true),
        (MySql, "SELECT * FROM erp.2024_pay", true),
        (MySql, "SELECT stáff FROM t", true),
        (TSql, "SELECT * FROM [ｓtá\u{200d}ff]", true),
        (TSql, "SELECT * FROM [order lines]", true),
        (TSql, "SELECT * FROM dbo.lh_001_person", true),
        (TSql, "SELECT * FROM [HR].pay", true),
        (TSql, "SELECT COUNT( * ) FROM t", true),
        (
            TSql,
            "SELECT count(a), stuff, 'LH_1', alh_1 FROM hr WHERE a = :staff",
            false,
        ),
        (Postgres, "SELECT a[1:staff] FROM t", true),
        (Postgres, &format!("TABLE {long}_and_more"), true),
    ] {
        assert_eq!(
            refuse_blocked(dialect, sql, &keywords).is_err(),
            is_refused,
            "{sql}"
        );
    }
}

/// Each `'ç'` must be folded, and each `'ş'` left alone.
#[test]
fn only_literals_that_are_compared_with_data_are_folded() {
    for sql in [
        "SELECT 'ş', a = 'ş', b AS 'ş', c + 'ş' FROM t WHERE 'ç' <> a AND b NOT LIKE 'ç' + c ESCAPE 'ç'",
        "SELECT FORMAT(d, 'ş'), d AT TIME ZONE 'ş' FROM t WHERE JSON_VALUE(j, 'ş') IN ('ç', upper('ç'))",
        "SELECT 1 FROM t JOIN u ON x.value('ş', 'ş') BETWEEN 'ç' AND 'ç' AND d AT TIME ZONE 'ş' > e",
        "SELECT CASE a WHEN 'ç' THEN 'ş' ELSE 'ş' END, iif(a = 'ç', 'ş', 'ş'), isnull(a, 'ş') FROM t",
        "SELECT string_agg(a, 'ş'), sum(CASE WHEN a = 'ç' THEN 1 END), charindex('ç', a) FROM t FOR XML PATH('ş')",
        "SELECT 1 FROM t WHERE isnull(a, 'ç') IS DISTINCT FROM 'ç' AND upper(datename(month, d)) = 'ş'",
        "SELECT * FROM openjson(@j, 'ş') WITH (a int 'ş') WHERE a IN (SELECT 'ç' UNION SELECT 'ç')",
        "SELECT s FROM (SELECT CASE WHEN a = 1 THEN 'ç' ELSE 'ş' END s FROM t) x WHERE s = 'ç'",
        "SELECT 'ş' FROM t JOIN (VALUES ('ç'), ('ç')) v (a) ON t.a = v.a",
        "DECLARE @a nchar(1) = 'ç', @f nchar(1) = 'ş'; SELECT FORMAT(d, @f), 'ş' FROM t WHERE a = @A",
        "SELECT value FROM openjson(@j) j WHERE j.[key] IN ('ş') AND value = 'ç'",
        "SELECT name FROM sys.tables WHERE name = 'ş'",
    ] {
        assert_eq!(fold_turkish(sql), sql.replace("'ç'", "'C'"));
    }
}

#[test]
fn turkish_letters_are_folded_and_repaired() {
    assert_eq!(
        fold_turkish("select şube, [ç'] from t where a = N'ıİîÎşğüûöçâß''x' /* 'ç' */ or b = 'é'"),
        "select şube, [ç'] from t where a = N'IIIISGUUOCAß''X' /* 'ç' */ or b = 'É'"
    );
    assert_eq!(repair_turkish("ÐÝÞ ðýþ çü"), "ĞİŞ ğış çü");
}
