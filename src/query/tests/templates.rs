//! Custom tools' templates. The properties are seeded, so a failure repeats.

use super::properties::{rounds, soup};
use crate::error::Result;
use crate::query::Dialect::{self, Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::InputType::{self, Date, Identifier, Integer, Number, String as Text};
use crate::query::{Input, Lexer, Template, TokenKind};

fn fill(dialect: Dialect, sql: &str, kind: InputType, value: &str) -> Result<String> {
    let inputs = [Input {
        name: "v".into(),
        description: String::new(),
        kind,
        required: false,
        default: None,
    }];
    Template::parse(dialect, sql, &inputs)?.fill(&[Some(value)])
}

#[test]
fn a_value_is_written_for_its_place() {
    for (dialect, sql, kind, value, wanted) in [
        (
            Sqlite,
            "{{v}}, '%{{ v }}%' -- {{v}} {{w}}",
            Text,
            "'{{v}}",
            "'''{{v}}', '%''{{v}}%' -- {{v}} {{w}}",
        ),
        (
            Sqlite,
            "1-{{v}}, '{{v}} days'",
            Integer,
            " -5.0 ",
            "1-(-5), '-5 days'",
        ),
        (Sqlite, "{{v}}", Number, "1e3", "1000"),
        (
            Sqlite,
            "{{v}}",
            Number,
            "0.12345678901234567890123",
            "0.12345678901234567890123",
        ),
        (Sqlite, "a = {{v}}", Date, "2024-02-29", "a = '2024-02-29'"),
        (Sqlite, "a = {{v}} OR '{{v}}'", Date, "", "a = NULL OR ''"),
        (Sqlite, "LIMIT {{v}}, {{v}}", Text, "7", "LIMIT 7, 7"),
        (
            Sqlite,
            "WHERE offset = {{v}}",
            Text,
            "x",
            "WHERE offset = 'x'",
        ),
        (Sqlite, "ORDER BY {{v}}", Identifier, "2", "ORDER BY 2"),
        (
            Sqlite,
            "ORDER BY a {{v}}, date {{v}}",
            Text,
            "desc",
            "ORDER BY a DESC, date DESC",
        ),
        (
            Sqlite,
            "SELECT 1 FROM {{v}} ORDER BY {{v}}",
            Text,
            "t",
            "SELECT 1 FROM t ORDER BY t",
        ),
        (
            Postgres,
            r#"log_{{v}}, "log_{{v}}""#,
            Integer,
            "2026",
            r#"log_2026, "log_2026""#,
        ),
        (
            Postgres,
            "SELECT {{v}} a",
            Identifier,
            "DISTINCT",
            r#"SELECT "distinct" a"#,
        ),
        (
            Postgres,
            "OFFSET ({{v}} - 1) * {{v}}",
            Text,
            "3",
            "OFFSET (3 - 1) * 3",
        ),
        (
            Postgres,
            r"E'\n{{v}}', $a$'{{v}}$a$",
            Text,
            r"\$a$",
            r"E'\n\\$a$', '''\$a$'",
        ),
        (
            Postgres,
            "'{{1,2},{3,4}}', '{{{v}}}'",
            Integer,
            "1",
            "'{{1,2},{3,4}}', '{1}'",
        ),
        (
            TSql,
            "SELECT TOP {{v}} * FROM t",
            Number,
            "5",
            "SELECT TOP 5 * FROM t",
        ),
        (
            TSql,
            "SELECT TOP (5) {{v}}, N'{{v}}'",
            Text,
            "ş",
            "SELECT TOP (5) N'ş', N'ş'",
        ),
        (
            TSql,
            "SELECT {{v}}, [{{v}}]",
            Identifier,
            "user",
            "SELECT [user], [user]",
        ),
        (
            MySql,
            r#"'{{v}}', "{{v}}""#,
            Text,
            r#"\'""#,
            r#"'\\''"', "\\'""""#,
        ),
        (
            Oracle,
            "nq'[{{v}}']' FETCH FIRST {{v}} ROWS",
            Text,
            "4",
            "N'4''' FETCH FIRST 4 ROWS",
        ),
        (
            Firebird,
            "SELECT FIRST {{v}} SKIP {{v}} a",
            Text,
            "4",
            "SELECT FIRST 4 SKIP 4 a",
        ),
    ] {
        assert_eq!(fill(dialect, sql, kind, value).unwrap(), wanted);
    }
}

#[test]
fn a_bad_value_or_place_is_refused() {
    for (dialect, sql, kind, values, part) in [
        (
            Sqlite,
            "{{v}}",
            Integer,
            "1.5|9223372036854775808|1 OR 1|0x10",
            "whole number",
        ),
        (Sqlite, "{{v}}", Number, "NaN|inf|1e999|1.2.3", "finite"),
        (
            Sqlite,
            "{{v}}",
            Date,
            "2026-02-29|1900-02-29|2026-13-01|2026-1-01|0000-01-01|2026-04-31",
            "real date",
        ),
        (Sqlite, "{{v}}", Identifier, "a b|a.b|ş", "one name"),
        (Sqlite, "{{v}}", Text, "\0", "NUL"),
        (Sqlite, "LIMIT {{v}}", Text, "-1|all", "must be"),
        (
            Sqlite,
            "ORDER BY a {{v}}",
            Identifier,
            "limit",
            "ASC or DESC",
        ),
        (Sqlite, "{{w}}", Text, "a", "not declared"),
        (Sqlite, "X'{{v}}'", Text, "ab", "plain one"),
        (Sqlite, "'a'{{v}}", Text, "b", "run into"),
        (MySql, r"'\{{v}}'", Text, "a", "backslash"),
        (Postgres, "'a' -- {{v}}\n'b'", Text, "a", "two parts"),
        (Postgres, "${{v}}$a${{v}}$", Text, "a", "delimiter"),
        (TSql, "@{{v}}", Text, "a", "parameter"),
    ] {
        for value in values.split('|') {
            let error = fill(dialect, sql, kind, value).unwrap_err().message;
            assert!(error.contains(part), "{sql} with {value}: {error}");
        }
    }
}

/// Reads a literal back by the engine's rules, apart from the lexer: its value, and the text after it.
fn read_literal(text: &str, has_backslashes: bool) -> (String, &str) {
    let mut chars = text.split_once('\'').unwrap().1.chars();
    let mut value = String::new();
    loop {
        match chars.next().unwrap() {
            '\\' if has_backslashes => value.extend(chars.next().filter(|&c| c == '\\')),
            '\'' if chars.as_str().starts_with('\'') => value.extend(chars.next()),
            '\'' => return (value, chars.as_str()),
            c => value.push(c),
        }
    }
}

#[test]
fn any_text_stays_inside_its_literal() {
    rounds(500, |dialect, rng| {
        let value = soup(rng).replace('\0', "{{v}}") + ["", "]'", "\\"][rng.usize(..3)];
        let own: &[&str] = match dialect {
            Postgres => &["E'{{v}}'", "$${{v}}$$", "$a${{v}}$a$"],
            Oracle | Firebird => &["q'[{{v}}]'"],
            TSql | MySql => &["N'{{v}}'"],
            Sqlite => &[],
        };
        for literal in ["{{v}}", "'{{v}}'"].iter().chain(own) {
            let sql = fill(dialect, &format!("SELECT {literal} FROM t"), Text, &value).unwrap();
            let has_backslashes = dialect == MySql || literal.starts_with('E');
            assert_eq!(
                read_literal(&sql, has_backslashes),
                (value.clone(), " FROM t"),
                "{dialect} {sql}"
            );
        }
    });
}

#[test]
fn no_value_of_any_type_changes_the_statement() {
    let mut filled = 0;
    rounds(1500, |dialect, rng| {
        let usual = [
            "-7",
            "3",
            "-1.5e2",
            "2026-01-31",
            "union",
            "NULL",
            "into",
            "1a",
            "kod",
        ];
        let value = if rng.bool() {
            soup(rng)
        } else {
            usual[rng.usize(..usual.len())].into()
        };
        let kind = [Text, Integer, Number, Date, Identifier][rng.usize(..5)];
        let (before, after) = [
            ("SELECT a-", " FROM t"),
            ("SELECT a FROM ", " WHERE b"),
            ("SELECT a FROM t ORDER BY ", ", b"),
            ("SELECT a FROM t LIMIT ", " OFFSET 1"),
        ][rng.usize(..4)];
        let Ok(sql) = fill(dialect, &format!("{before}{{{{v}}}}{after}"), kind, &value) else {
            return;
        };
        filled += 1;
        let middle = sql
            .strip_prefix(before)
            .unwrap()
            .strip_suffix(after)
            .unwrap();
        let operand = middle
            .strip_prefix("(-")
            .and_then(|rest| rest.strip_suffix(')'))
            .unwrap_or(middle);
        let tokens: Vec<_> = Lexer::new(dialect, operand).collect();
        let is_operand = match tokens[0].kind {
            TokenKind::Word => value.trim().is_empty() || !dialect.is_reserved(operand),
            kind => matches!(
                kind,
                TokenKind::String | TokenKind::Number | TokenKind::QuotedName
            ),
        };
        assert!(is_operand && tokens.len() == 1, "{dialect} {sql:?}");
    });
    assert!(filled > 1500, "only {filled} values were taken");
}
