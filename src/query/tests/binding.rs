use super::read;
use crate::error::Kind;
use crate::query::Dialect::{Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::Value::{self, Bool, Integer, List, Null, Number, Text};

const PARAMS: &str = r#"{"id": 7, "@Ids": [1, 2], "none": [ ], "pairs": [[1, 2], [3, 4]]}"#;

#[test]
fn parameters_become_placeholders_in_place() {
    for (dialect, sql, sent, values) in [
        (
            Postgres,
            "\u{feff};SELECT :id::int, ':id', :id+1; -- :x",
            "  SELECT $1 ::int, ':id', $1 +1",
            1,
        ),
        (Sqlite, "SELECT :id,@id,$id+1", "SELECT ?1 ,?1 ,?1 +1", 1),
        (
            TSql,
            "SELECT @ID, :id, @@spid",
            "SELECT @P1, @P1, @@spid",
            1,
        ),
        (MySql, "SELECT :id,:id,@id", "SELECT ?  ,?  ,@id", 2),
        (Oracle, "SELECT :id,:id FROM t;", "SELECT :1 ,:2  FROM t", 2),
        (
            Postgres,
            "SELECT a[1:id], a[:n], a[:id], ARRAY[:id]",
            "SELECT a[1: id], a[: n], a[$1 ], ARRAY[$1 ]",
            1,
        ),
        (
            Postgres,
            "SELECT 1 LIMIT:id OFFSET 1",
            "SELECT 1 LIMIT $1  OFFSET 1",
            1,
        ),
        (
            Firebird,
            "SELECT a IN (0, :ids), b IN :ids",
            "SELECT a IN (0, ?,? ), b IN (?,?)",
            4,
        ),
        (
            Sqlite,
            "SELECT (a, b) IN (:pairs)",
            "SELECT (a, b) IN ((?1,?2),(?3,?4))",
            4,
        ),
        (
            Sqlite,
            "SELECT a IN (:none,1,:none)",
            "SELECT a IN (      1      )",
            0,
        ),
        (
            Postgres,
            "SELECT a NOT IN (:none), a IN (:none)",
            "SELECT a  <> ALL('{}'), a  = ANY('{}')",
            0,
        ),
        (
            MySql,
            "SELECT a IN (:none)",
            "SELECT a IN (     SELECT NULL FROM DUAL WHERE 1=0)",
            0,
        ),
        (
            TSql,
            "SELECT 1 WHERE (a, b) IN (:pairs)",
            "SELECT 1 WHERE (a=@P1 AND b=@P2 OR a=@P3 AND b=@P4)",
            4,
        ),
        (
            TSql,
            "SELECT 1 WHERE c = 1 OR (a, f(b, 1)) NOT IN ((1, :id))",
            "SELECT 1 WHERE c = 1 OR NOT (a=1 AND f(b, 1)=@P1)",
            1,
        ),
        (
            TSql,
            "SELECT 1 WHERE (a, b) IN :none AND f(a, b) IN (1)",
            "SELECT 1 WHERE (1=0)    AND f(a, b) IN (1)",
            0,
        ),
        (
            TSql,
            "DECLARE @a int = :id, @b int;; SELECT @A, @id;",
            "DECLARE @a int = @P1, @b int;  SELECT @A, @P1",
            1,
        ),
        (
            Oracle,
            "SELECT :id--it's\n-1 FROM t",
            "SELECT :1  --it's\n -1 FROM t",
            1,
        ),
        (
            MySql,
            "SELECT 1--'2'/**/, ':i'",
            "SELECT 1--'2'/**/, ':i'",
            0,
        ),
        (
            MySql,
            r#"SELECT 'a\'b\\', "c\"d\'""#,
            r#"SELECT 'a''b\\', "c""d\'""#,
            0,
        ),
    ] {
        let statement = read(dialect, sql, PARAMS).unwrap();
        assert_eq!(
            (statement.text(), statement.values().len()),
            (sent, values),
            "{sql}"
        );
    }
}

#[test]
fn values_keep_their_type_and_digits() {
    let text = |text: &str| -> Value { Text(text.to_owned()) };
    for (dialect, sql, json, value) in [
        (
            Sqlite,
            "SELECT :v",
            "-9223372036854775808",
            Integer(i64::MIN),
        ),
        (
            Sqlite,
            "SELECT :v",
            "9223372036854775808",
            Number("9223372036854775808".to_owned()),
        ),
        (Sqlite, "SELECT :v", "0.10", Number("0.10".to_owned())),
        (Sqlite, "SELECT :v", r#""'; \u00fc""#, text("'; ü")),
        (Sqlite, "SELECT :v", r#"{"a": 1.0}"#, text(r#"{"a": 1.0}"#)),
        (Sqlite, "SELECT * FROM json_each(:v)", "[1]", text("[1]")),
        (Postgres, "SELECT :v::jsonb", "[1]", text("[1]")),
        (
            Postgres,
            "SELECT a = ANY(:v)",
            "[[true], [null]]",
            List(vec![List(vec![Bool(true)]), List(vec![Null])]),
        ),
    ] {
        assert_eq!(
            read(dialect, sql, &format!(r#"{{"v": {json}}}"#))
                .unwrap()
                .values(),
            [value]
        );
    }
}

#[test]
fn mistakes_name_their_remedy() {
    let zeros = |count: usize| format!(r#"{{"v": [{}0]}}"#, "0,".repeat(count - 1));
    let long = format!(r#"{{"v": "{}"}}"#, "x".repeat(500_000));
    for (dialect, sql, params, part) in [
        (
            Postgres,
            "SELECT :nam",
            r#"{"name": 1}"#,
            r#"Add "nam" to params, which has name"#,
        ),
        (
            TSql,
            "DECLARE @id int; SELECT @id",
            PARAMS,
            "Remove its DECLARE",
        ),
        (
            TSql,
            "SELECT 1 WHERE (a, b) IN (:ids)",
            PARAMS,
            "a row of 2 values",
        ),
        (
            TSql,
            "SELECT 1 WHERE (a, b) IN (SELECT c, d FROM t)",
            PARAMS,
            "Use EXISTS",
        ),
        (
            Firebird,
            "SELECT 1 FROM t WHERE (a, :id) IN (:pairs)",
            PARAMS,
            "Write that value out",
        ),
        (Postgres, "SELECT $1", "{}", "Write :name"),
        (Sqlite, "SELECT ?", "null", "Write :name"),
        (Sqlite, "SELECT 1", "[1]", "must be a JSON object"),
        (Sqlite, "SELECT 1", r#"{"a": 1, ":a": 2}"#, "gives a twice"),
        (Sqlite, "SELECT a = :ids", PARAMS, "Use it as IN (:ids)"),
        (
            Postgres,
            "SELECT :v",
            r#"{"v": [[[[[[[1]]]]]]]}"#,
            "nests more than 6",
        ),
        (
            TSql,
            "SELECT 1 WHERE 1 IN (:v)",
            &zeros(2099),
            "more than 2098 values",
        ),
        (
            Postgres,
            "SELECT :v",
            &zeros(40_000),
            "more than 32766 values",
        ),
        (
            MySql,
            "SELECT :v, :v, :v, :v, :v, :v, :v, :v, :v",
            &long,
            "4 MiB",
        ),
    ] {
        let error = read(dialect, sql, params).unwrap_err();
        assert!(
            error.kind == Kind::Invalid && error.message.contains(part),
            "{sql}: {error}"
        );
    }
}

#[test]
fn a_long_list_is_split_where_the_engine_has_a_limit() {
    let params = format!(r#"{{"v": [{}0]}}"#, "0,".repeat(1000));
    let sql = "SELECT 1 FROM t WHERE a = 1 AND CASE WHEN b = 1 THEN c END + 1 NOT IN (:v) OR d = 1";
    let statement = read(Oracle, sql, &params).unwrap();
    let text = statement
        .text()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        text.starts_with(
            "SELECT 1 FROM t WHERE a = 1 AND NOT ( CASE WHEN b = 1 THEN c END + 1 IN (:1,:2,"
        ),
        "{text}"
    );
    assert!(
        text.ends_with(",:1000) OR CASE WHEN b = 1 THEN c END + 1 IN (:1001)) OR d = 1"),
        "{text}"
    );
}

#[test]
fn what_follows_a_colon_that_binds_nothing_is_guarded() {
    for sql in [
        "SELECT (ARRAY[1])[1:nextval('s')]",
        "SELECT json_object('k':pg_read_file('f'))",
        r"SELECT (ARRAY[1])[1:E'\''], nextval($$s$$) --']",
    ] {
        assert_eq!(
            read(Postgres, sql, "{}").unwrap_err().kind,
            Kind::Refused,
            "{sql}"
        );
    }
}
