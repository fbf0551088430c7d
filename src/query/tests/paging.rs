//! The expected T-SQL is model-labelled: no SQL Server has run it.

use super::read;
use crate::error::Result;
use crate::query::Dialect::TSql;

/// With its white space evened out.
fn paged(major: u32, sql: &str) -> Result<String> {
    let statement = read(TSql, sql, r#"{"n": 5, "m": "10", "bad": -1}"#)?;
    let text = statement
        .for_sql_server(major)?
        .text()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    Ok(text.replace(" )", ")"))
}

/// Lines of `SQL => T-SQL`, `SQL => ! part of the refusal`, or SQL that stays as it is.
#[track_caller]
fn check(majors: &[u32], cases: &str) {
    for (&major, case) in majors
        .iter()
        .flat_map(|major| cases.trim().lines().map(move |case| (major, case.trim())))
    {
        let (sql, wanted) = case.split_once(" => ").unwrap_or((case, case));
        match (paged(major, sql), wanted.strip_prefix("! ")) {
            (Ok(found), None) => assert_eq!(found, wanted, "on {major}"),
            (Err(error), Some(part)) => {
                assert!(error.message.contains(part), "{major} {sql}: {error}")
            }
            (other, _) => panic!("{major} {sql}: {other:?}"),
        }
    }
}

#[test]
fn a_first_page_is_top_on_every_version() {
    check(&[8, 9, 11, 16], "
        SELECT a FROM t LIMIT 5; => SELECT TOP 5 a FROM t
        SELECT DISTINCT a FROM t ORDER BY a limit :n OFFSET 0 => SELECT DISTINCT TOP 5 a FROM t ORDER BY a
        SELECT a FROM t FETCH FIRST :n ROWS ONLY => SELECT TOP 5 a FROM t
        SELECT a FROM t ORDER BY a OFFSET 0 ROWS FETCH FIRST ROW ONLY => SELECT TOP 1 a FROM t ORDER BY a
        SELECT a FROM t ORDER BY a FETCH FIRST 5 ROWS WITH TIES => ! TOP n WITH TIES
        SELECT [b], load FROM t UNION SELECT 1, 2 LIMIT 5 => SELECT TOP 5 [b], [load] FROM (SELECT [b], load FROM t UNION SELECT 1, 2) AS rowgate_rows
        SELECT a FROM t LIMIT 0 OFFSET 9 => SELECT TOP 0 a FROM t
        SELECT TOP 9 a FROM t LIMIT (5) => SELECT TOP 5 a FROM t
        SELECT TOP :n a FROM t LIMIT 9 => SELECT TOP 5 a FROM t
        WITH c AS (SELECT a FROM t ORDER BY a LIMIT 2) SELECT*FROM c LIMIT 1 => WITH c AS (SELECT TOP 2 a FROM t ORDER BY a) SELECT TOP 1 *FROM c
        SELECT a FROM t LIMIT 5 FOR XML AUTO => SELECT TOP 5 a FROM t FOR XML AUTO
        SELECT a FROM t OPTION (FAST 1) LIMIT 5 => SELECT TOP 5 a FROM t OPTION (FAST 1)
        SELECT * FROM t UNION SELECT * FROM u LIMIT 5 => SELECT TOP 5 * FROM (SELECT * FROM t UNION SELECT * FROM u) AS rowgate_rows
        (SELECT a FROM t ORDER BY b LIMIT 1) UNION ALL (SELECT a FROM u LIMIT 2) => (SELECT a FROM (SELECT TOP 1 a FROM t ORDER BY b) AS rowgate_rows) UNION ALL (SELECT TOP 2 a FROM u)
        SELECT (SELECT a FROM t UNION SELECT b FROM u ORDER BY 1 DESC LIMIT 1) => SELECT (SELECT TOP 1 a FROM (SELECT a FROM t UNION SELECT b FROM u) AS rowgate_rows ORDER BY a DESC)
        SELECT a FROM t LIMIT :bad => ! whole number
        SELECT a FROM t LIMIT 2 + 3 => ! whole number
        SELECT a FROM t LIMIT 1 UNION SELECT a FROM u => ! in parentheses
        SELECT TOP 5 PERCENT a FROM t LIMIT 1 => ! TOP too
        (SELECT a FROM t) LIMIT 1 => ! Remove them");
}

#[test]
fn names_and_text_are_not_clauses() {
    check(
        &[8, 10, 16],
        "
        SELECT limit, offset, t.limit - 1, 2 limit FROM t WHERE limit > 5 ORDER BY limit - 1, offset
        SELECT TOP 5 limit - 1, 'LIMIT 5', [LIMIT 5] FROM t limit (NOLOCK) /* LIMIT 5 */ ORDER BY limit
        SELECT limit FROM limit ORDER BY limit LIMIT 1 => SELECT TOP 1 limit FROM limit ORDER BY limit",
    );
}

#[test]
fn later_pages_use_offset_from_2012() {
    check(&[11, 16], "
        SELECT a FROM t ORDER BY a LIMIT :m, :n => SELECT a FROM t ORDER BY a OFFSET 10 ROWS FETCH NEXT 5 ROWS ONLY
        SELECT a FROM t OFFSET 3 => SELECT a FROM t ORDER BY (SELECT NULL) OFFSET 3 ROWS
        SELECT DISTINCT a FROM t OFFSET 3 LIMIT ALL => SELECT DISTINCT a FROM t ORDER BY 1 OFFSET 3 ROWS
        SELECT a FROM t ORDER BY a FOR JSON PATH LIMIT 1 OFFSET 2 => SELECT a FROM t ORDER BY a OFFSET 2 ROWS FETCH NEXT 1 ROWS ONLY FOR JSON PATH
        SELECT a FROM t UNION SELECT b FROM u ORDER BY a LIMIT 5 => SELECT a FROM t UNION SELECT b FROM u ORDER BY a OFFSET 0 ROWS FETCH NEXT 5 ROWS ONLY
        SELECT a FROM t ORDER BY a OFFSET (2 - 1) * 10 ROWS FETCH NEXT 5 ROWS ONLY
        SELECT a FROM t ORDER BY a OFFSET 1 + 1 ROWS LIMIT 5 => ! whole number");
}

#[test]
fn later_pages_number_their_rows_before_2012() {
    let numbered = |columns, order, rows| {
        format!(
            "SELECT TOP 5 {columns} FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY {order}) AS rowgate_row FROM {rows}) \
             AS rowgate_page WHERE rowgate_row > 10 ORDER BY rowgate_row"
        )
    };
    for (sql, wanted) in [
        (
            "SELECT t.a, b + 1 [x y], c = -d FROM t ORDER BY c DESC, 2, e OFFSET 10 ROWS FETCH NEXT 5 ROWS ONLY",
            numbered(
                "a, [x y], c",
                "c DESC, [x y], rowgate_4",
                "(SELECT t.a, b + 1 [x y], c = -d, e AS rowgate_4 FROM t) AS rowgate_rows",
            ),
        ),
        (
            "SELECT DISTINCT t.a, u.a, max(b) FROM t, u GROUP BY t.a, u.a ORDER BY MAX( b ), u.a LIMIT 10, 5",
            numbered(
                "rowgate_1 AS a, rowgate_2 AS a, rowgate_3",
                "rowgate_3, rowgate_2",
                "(SELECT DISTINCT t.a, u.a, max(b) FROM t, u GROUP BY t.a, u.a) \
                 AS rowgate_rows (rowgate_1, rowgate_2, rowgate_3)",
            ),
        ),
    ] {
        assert_eq!(paged(10, sql).unwrap(), wanted);
    }
    check(
        &[9, 10],
        "
        SELECT * FROM t ORDER BY a LIMIT 5 OFFSET 5 => ! List them
        SELECT a FROM t ORDER BY 2 LIMIT 5 OFFSET 5 => ! select list
        SELECT a FROM t OPTION (FAST 1) ORDER BY a LIMIT 5 OFFSET 5 => ! out of order
        SELECT DISTINCT a FROM t ORDER BY b LIMIT 5 OFFSET 5 => ! select list
        SELECT a FROM t ORDER BY a LIMIT 5 OFFSET 5 FOR XML AUTO => ! FOR XML",
    );
}

#[test]
fn sql_server_2000_takes_only_a_plain_top() {
    check(
        &[8],
        "
        SELECT TOP (:n) a FROM t => SELECT TOP 5 a FROM t
        SELECT TOP (1 + 1) a FROM t => ! plain number
        SELECT a FROM t ORDER BY a LIMIT 5 OFFSET 5 => ! Page by key",
    );
}

#[test]
fn the_fence_of_access_rules_suits_every_version() {
    let fenced = |top: &str| format!("(SELECT TOP {top} a FROM t) x");
    let fence = fenced("9223372036854775807");
    let on_2000 = fenced("2147483647");
    check(
        &[8],
        &format!("SELECT a FROM {fence} LIMIT 5 => SELECT TOP 5 a FROM {on_2000}"),
    );
    check(
        &[9, 15],
        &format!("SELECT a FROM {fence} LIMIT 5 => SELECT TOP 5 a FROM {fence}"),
    );
    let sorted = format!("SELECT b FROM u ORDER BY (SELECT MAX(a) FROM {fence}) LIMIT 5 OFFSET 5");
    let sent = paged(9, &sorted).unwrap();
    assert_eq!(sent.matches(&fence).count(), 1, "{sent}");
}

#[test]
fn any_mix_of_clauses_is_written_or_refused() {
    let pieces: Vec<_> =
        "SELECT a|SELECT|DISTINCT|TOP 1|TOP|FROM t|(|)|(SELECT a|LIMIT 2)|,|*|ş|UNION|ORDER BY|\
        ORDER BY a|DESC|LIMIT 1|LIMIT :n|OFFSET 2|ROWS|FOR XML|OPTION|AS|=|-- c\n"
            .split('|')
            .collect();
    let mut rng = fastrand::Rng::with_seed(0x5eed);
    let mut written = 0;
    for _ in 0..20_000 {
        let tail: Vec<_> = (0..rng.usize(1..8))
            .map(|_| pieces[rng.usize(..pieces.len())])
            .collect();
        let sql = format!(
            "SELECT {} LIMIT 1 OFFSET {}",
            tail.join(" "),
            rng.usize(..2)
        );
        if let Ok(text) = paged(rng.u32(8..12), &sql) {
            written += 1;
            assert!(!text.contains("LIMIT"), "{sql} became {text}");
        }
    }
    assert!(written > 1000, "only {written} were written");
}
