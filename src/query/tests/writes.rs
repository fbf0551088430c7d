use super::verdicts;
use crate::error::Kind;
use crate::query::Dialect::{self, Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::{Params, Statement, Write, find_effects};

/// Lines of a verdict and SQL, under a line that names the dialect. The verdicts are model-labelled.
const WRITES: &str = include_str!("verdicts/writes.txt");

fn verdict(dialect: Dialect, sql: &str) -> String {
    match find_effects(dialect, sql).map(|effects| (effects.changes_rows, effects.changes_schema)) {
        Ok((false, false)) => "read".into(),
        Ok((true, false)) => "dml".into(),
        Ok((false, true)) => "ddl".into(),
        Ok((true, true)) => "both".into(),
        Err(error) if error.kind == Kind::Refused => "never".into(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn a_statement_is_classified_as_a_whole() {
    let mut dialect = Sqlite;
    let mut wrong = Vec::new();
    for line in WRITES.lines().filter(|line| !line.is_empty()) {
        let (expected, sql) = line.split_once(' ').unwrap();
        if expected == "#" {
            let all = [Sqlite, Postgres, TSql, MySql, Oracle, Firebird];
            dialect = all
                .into_iter()
                .find(|each| each.to_string() == sql)
                .unwrap();
        } else if verdict(dialect, sql) != expected {
            wrong.push(format!(
                "{dialect}: {line}: {:?}",
                find_effects(dialect, sql)
            ));
        } else if matches!(expected, "dml" | "ddl" | "both") {
            assert!(
                Write::new(dialect, sql, &Params::default()).is_ok(),
                "{sql}"
            );
            assert!(
                Statement::read(dialect, sql, &Params::default()).is_err(),
                "{sql}"
            );
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_update_or_delete_needs_a_where_of_its_own() {
    for (dialect, sql, passes) in [
        (
            Postgres,
            "UPDATE t SET a = 'WHERE' /* WHERE */ RETURNING t.where, a AS where",
            false,
        ),
        (
            Postgres,
            "WITH k AS (SELECT 1 WHERE true) DELETE FROM t USING k",
            false,
        ),
        (
            Postgres,
            "WITH d AS (UPDATE t SET a = 1) DELETE FROM u WHERE a = 1",
            false,
        ),
        (
            Postgres,
            "WITH d AS (UPDATE t SET a = 1 WHERE b) DELETE FROM u",
            false,
        ),
        (
            Postgres,
            "WITH d AS (UPDATE t SET a = (1) WHERE b) DELETE FROM u wHeRe (a = 1)",
            true,
        ),
        (
            Postgres,
            "INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET a = 2",
            true,
        ),
        (
            Postgres,
            "MERGE INTO t USING s ON t.a = s.a WHEN MATCHED THEN DELETE",
            true,
        ),
        (Postgres, "GRANT UPDATE, DELETE ON t TO r", true),
        (Sqlite, r#"UPDATE OR REPLACE t SET "where" = 1"#, false),
        (Sqlite, "REPLACE INTO t VALUES (1)", true),
        (MySql, "DELETE t FROM t JOIN u ON t.a = u.a", false),
        (MySql, "UPDATE t SET t.where = @where LIMIT 1", false),
        (
            MySql,
            "DELETE t, u FROM t JOIN u USING (a) WHERE a = 1",
            true,
        ),
        (
            TSql,
            "WITH c AS (SELECT * FROM t WHERE a = 1) DELETE TOP (1) FROM c",
            false,
        ),
        (TSql, "UPDATE t SET [where] = 1", false),
        (
            TSql,
            "UPDATE t SET a = 1 FROM t JOIN u ON t.a = u.a WHERE b = 1 OPTION (MERGE JOIN)",
            true,
        ),
        (Oracle, "DELETE (SELECT * FROM t WHERE a = 1)", false),
        (Firebird, "UPDATE OR INSERT INTO t (a) VALUES (1)", true),
    ] {
        let outcome = Write::new(dialect, sql, &Params::default())
            .and_then(|write| write.check_bounded(false));
        match outcome {
            Ok(_) => assert!(passes, "{sql}"),
            Err(error) => assert!(
                !passes && error.message.contains("needs a WHERE"),
                "{sql}: {error}"
            ),
        }
    }
}

#[test]
fn both_guards_agree_on_what_a_read_is() {
    for (dialect, sql, is_read) in verdicts() {
        assert_eq!(
            verdict(dialect, &sql) == "read",
            is_read,
            "{dialect}: {sql}"
        );
    }
}

#[cfg(feature = "oracle")]
#[test]
fn a_schema_is_one_plain_name() {
    let in_schema = |name: &str| {
        Statement::read(Oracle, "SELECT 1 FROM dual", &Params::default())?.in_schema(Some(name))
    };
    assert_eq!(in_schema("Hr_$#1").unwrap().schema(), Some("Hr_$#1"));
    assert!(
        ["", "a b", "a\"", &"a".repeat(129)]
            .into_iter()
            .all(|name| in_schema(name).is_err())
    );
}
