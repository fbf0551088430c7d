//! The tables, calls and types that statements are found to name.

use super::{References, Role};
use crate::query::Dialect::{self, Firebird, MySql, Oracle, Postgres, Sqlite, TSql};

/// Each table as `name` or `name:alias`, with a `!` if it is changed; then each call as `name()` and each type as
/// `::name`.
fn list(dialect: Dialect, sql: &str) -> String {
    let may_write = !sql.starts_with(['S', 'W', '(']) || sql.contains("DELETE");
    let Ok(found) = References::find(dialect, sql, may_write) else {
        return "refused".into();
    };
    let mut names = Vec::new();
    for table in found.catalog_tables() {
        let mark = if table.role == Role::Target { "!" } else { "" };
        let alias = table.alias.map(|_| format!(":{}", table.called));
        let path = table.path.parts.join(".");
        names.push(format!("{mark}{path}{}", alias.unwrap_or_default()));
    }
    names.extend(found.calls.iter().map(|it| format!("{}()", it.path.last())));
    names.extend(found.types.iter().map(|it| format!("::{}", it.last())));
    names.join(" ").to_lowercase()
}

fn check(cases: &[(Dialect, &str, &str)]) {
    for &(dialect, sql, expected) in cases {
        assert_eq!(list(dialect, sql), expected, "{dialect}: {sql}");
    }
}

#[test]
fn a_list_of_tables_ends_only_at_a_word_that_cannot_be_a_name() {
    check(&[
        (Sqlite, "SELECT 1 FROM a JOIN b ON a.x = offset, c", "a b c"),
        (
            Sqlite,
            "SELECT 1 FROM a window, 'c' WHERE 1 IN d",
            "a:window c d",
        ),
        (
            Postgres,
            "SELECT 1 FROM a JOIN b ON a.order = b.where, c",
            "a b c",
        ),
        (
            Postgres,
            "SELECT x.is distinct FROM a x ORDER BY p, q",
            "a:x",
        ),
        (
            Postgres,
            "SELECT p IS NOT DISTINCT FROM q FROM (a JOIN (TABLE b) x ON true), c",
            "a b c",
        ),
        (
            MySql,
            "SELECT 1 FROM a start USE INDEX FOR ORDER BY (), b LIMIT 1, 2",
            "a:start b",
        ),
        (
            MySql,
            "SELECT 1 FROM a PARTITION (p) USE INDEX FOR ORDER BY (), b",
            "refused",
        ),
        (MySql, "SELECT 1 FROM a, 0X1", "a 0x1"),
        (MySql, "SELECT 1 FROM { OJ a LEFT JOIN b ON 1 }", "refused"),
        (
            TSql,
            "SELECT 1 FROM a limit, log (NOLOCK) OUTER APPLY dbo.f(1)",
            "a:limit log f()",
        ),
        (
            Oracle,
            "SELECT 1 FROM a LEFT JOIN b ON a.x = b.y(+), dual",
            "a b",
        ),
        (Oracle, "SELECT 1 ｆｒｏｍ a", "refused"),
        (
            Firebird,
            "SELECT CAST(1 AS TYPE OF COLUMN a.x) FROM b",
            "refused",
        ),
    ]);
}

#[test]
fn a_common_table_expression_hides_a_table_only_within_its_scope() {
    check(&[
        (
            Postgres,
            "WITH a AS (SELECT 1 FROM a) SELECT 1 FROM a, s.a",
            "a s.a",
        ),
        (
            Postgres,
            "WITH RECURSIVE a AS (SELECT 1 FROM a) SELECT 1 FROM a",
            "",
        ),
        (
            Postgres,
            "SELECT 1 FROM (WITH a AS (SELECT 1) TABLE a) x, a",
            "a",
        ),
        (Postgres, r#"WITH "A" AS (SELECT 1) SELECT 1 FROM A"#, "a"),
        (
            Sqlite,
            "WITH b AS (SELECT 1 FROM a), 'A' AS (SELECT 1) SELECT 1 FROM b",
            "",
        ),
    ]);
}

#[test]
fn a_write_has_its_target_and_the_tables_that_it_reads() {
    check(&[
        (
            Postgres,
            "DELETE FROM a start USING b, c WHERE true",
            "!a:start b c",
        ),
        (
            Postgres,
            "WITH d AS (DELETE FROM a WHERE true RETURNING x, y) SELECT 1 FROM d",
            "!a",
        ),
        (
            Sqlite,
            "INSERT INTO a SELECT 1 FROM b WHERE 1 ON CONFLICT DO UPDATE SET x = 1, y = 2",
            "!a b",
        ),
        (MySql, "UPDATE a, b SET a.x = 1, b.y = 2 WHERE 1", "!a !b"),
        (MySql, "DELETE FROM a start USING b AS a WHERE 1", "refused"),
        (
            MySql,
            "UPDATE a SET x = (UPDATE OR) (SELECT 1) WHERE 1",
            "refused",
        ),
        (
            TSql,
            "MERGE a WITH (HOLDLOCK) AS x USING b ON 1 = 1 WHEN MATCHED THEN DELETE",
            "!a:x b",
        ),
        (
            TSql,
            "UPDATE o SET x = 1 FROM a o JOIN b ON 1 = 1 WHERE 1 = 1",
            "!a:o b",
        ),
        (
            TSql,
            "DELETE FROM a OUTPUT deleted.x INTO b WHERE 1 = 1",
            "refused",
        ),
    ]);
}

#[test]
fn a_postgres_table_is_found_where_it_serves_as_a_type() {
    check(&[
        (
            Postgres,
            "SELECT NULL::a, CAST(NULL AS b), log '(1)'",
            "::a ::b ::log",
        ),
        (
            Postgres,
            "SELECT 1 FROM json_to_record('{}') rows(x a, y int)",
            "json_to_record() ::a ::int",
        ),
    ]);
}

#[test]
fn any_part_of_a_name_may_be_a_column_unless_it_is_of_another_table() {
    let sql = "SELECT e.home.Lat, d.wage, x.* FROM staff e, dept d, (SELECT 1 n) x";
    let found = References::find(TSql, sql, false).unwrap();
    let columns = found.find_columns(&found.tables[0]).unwrap();
    assert!(columns.contains("HOME"));
    assert!(!columns.contains("WAGE"));
}

#[test]
fn an_upserts_condition_is_not_its_querys() {
    let sql =
        "INSERT INTO a SELECT x FROM b ORDER BY x ON CONFLICT (x) DO UPDATE SET x = 1 WHERE x < 5";
    let found = References::find(Sqlite, sql, true).unwrap();
    assert_eq!(found.find_clause(&found.selects[0], "where"), None);
}
