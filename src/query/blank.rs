//! A statement without its values, for the audit log. What may be a value becomes `?`, and comments go.

use super::lexer::{Kind, Lexer, Token};
use super::{Dialect, Language};

/// Writes `text` without its values, and stops soon after `max_bytes`.
pub fn blank_values(language: Option<Language>, text: &str, max_bytes: usize) -> String {
    match language {
        Some(Language::Sql(dialect)) => blank_sql(dialect, text, max_bytes),
        Some(Language::Mongo | Language::GraphQl) => blank_document(text, max_bytes),
        Some(Language::None) | None => blank_unknown_language(text, max_bytes),
    }
}

/// Stops at the first quote or comment, since only up to there does every dialect agree on what is a value.
fn blank_unknown_language(text: &str, max_bytes: usize) -> String {
    let quote = text.find(['\'', '"', '`', '$', '#', '[', '{']);
    let doubts = [quote, text.find("--"), text.find("/*")];
    match doubts.into_iter().flatten().min() {
        Some(end) => blank_sql(Dialect::Sqlite, &text[..end], max_bytes) + " …",
        None => blank_sql(Dialect::Sqlite, text, max_bytes),
    }
}

fn blank_sql(dialect: Dialect, text: &str, max_bytes: usize) -> String {
    let mut out = String::new();
    let mut lexer = Lexer::new(dialect, text);
    let mut earlier = Token::NONE;
    let mut previous = Token::NONE;
    while out.len() <= max_bytes
        && let Some(token) = lexer.next_code()
    {
        if !out.is_empty() && token.start > previous.end() {
            out.push(' ');
        }
        let is_value = match token.kind {
            Kind::String | Kind::Number | Kind::Unreadable(_) => true,
            // A password needs no quotes after `IDENTIFIED BY`, and what follows may hold another.
            _ if earlier.is("identified") => return out + "?",
            _ if previous.is("=") && earlier.is_any(&["password", "pwd", "secret"]) => true,
            Kind::QuotedName if token.text.starts_with('"') => {
                !is_surely_a_name(dialect, previous, lexer.peek_code())
            }
            // MySQL reads `0x1F` as a value and `1st` as a name.
            _ => token.text.starts_with(|c: char| c.is_ascii_digit()),
        };
        out += if is_value {
            "?"
        } else {
            shorten(token.text, max_bytes)
        };
        earlier = previous;
        previous = token;
    }
    out
}

/// Keeps one character more than `max_bytes`, so that the caller still sees that there was more.
fn shorten(token: &str, max_bytes: usize) -> &str {
    &token[..token.floor_char_boundary(max_bytes + char::MAX.len_utf8())]
}

/// SQLite takes an unknown name in double quotes for a string, and elsewhere that is a common slip.
fn is_surely_a_name(dialect: Dialect, previous: Token<'_>, next: Token<'_>) -> bool {
    previous.is_any(&[".", "from", "join", "into", "update", "table", "as"])
        || next.is(".")
        || (dialect != Dialect::Sqlite
            && !previous.is_any(&["=", "<", ">", "like", "ilike", "password"]))
}

/// Blanks JSON or GraphQL. Keys stay, and so does the name of a collection.
fn blank_document(mut rest: &str, max_bytes: usize) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut out = String::new();
    while out.len() <= max_bytes
        && let Some(first) = rest.chars().next()
    {
        let run = |test: &dyn Fn(char) -> bool| rest.find(|c| !test(c)).unwrap_or(rest.len());
        let (length, replacement) = match first {
            '"' | '\'' => {
                let length = string_length(rest);
                let is_key = rest[length..].trim_start().starts_with(':');
                let is_name = is_key
                    || out
                        .strip_prefix('{')
                        .is_some_and(|it| it.replace(' ', "") == r#""collection":"#);
                (length, (!is_name).then_some("?"))
            }
            '#' => (run(&|c| c != '\n'), Some("")),
            '0'..='9' => (
                run(&|c| is_word(c) || matches!(c, '.' | '+' | '-')),
                Some("?"),
            ),
            _ if first.is_whitespace() => (run(&char::is_whitespace), Some(" ")),
            _ if is_word(first) => (run(&is_word), None),
            _ => (first.len_utf8(), None),
        };
        out += replacement.unwrap_or(shorten(&rest[..length], max_bytes));
        rest = &rest[length..];
    }
    out
}

/// The length of the string at the start of `text`, with its quotes. An open string runs to the end.
fn string_length(text: &str) -> usize {
    let quote = if text.starts_with(r#"""""#) {
        &text[..3]
    } else {
        &text[..1]
    };
    let mut at = quote.len();
    while at < text.len() && !text.as_bytes()[at..].starts_with(quote.as_bytes()) {
        at += if text.as_bytes()[at] == b'\\' { 2 } else { 1 };
    }
    text.len().min(at + quote.len())
}

#[cfg(test)]
mod tests {
    use super::Dialect::{MySql, Oracle, Postgres, Sqlite, TSql};
    use super::{Language, blank_values};

    #[test]
    fn values_go_and_the_shape_stays() {
        let sql = |dialect| Some(Language::Sql(dialect));
        for (language, text, expected) in [
            (
                sql(Postgres),
                "SELECT a,\n b FROM t WHERE c='x''y' AND d>-1.5e3 -- Ann",
                "SELECT a, b FROM t WHERE c=? AND d>-?",
            ),
            (
                sql(Postgres),
                r#"SELECT "A", $q$Ann$q$, E'\'Ann' FROM "T" WHERE b = "Ann""#,
                r#"SELECT "A", ?, ? FROM "T" WHERE b = ?"#,
            ),
            (
                sql(Sqlite),
                r#"SELECT t."a", x'41' FROM "t" WHERE b IN ("Ann", :c)"#,
                r#"SELECT t."a", ? FROM "t" WHERE b IN (?, :c)"#,
            ),
            (
                sql(MySql),
                r#"SELECT "Ann", 0x416e, `a` /* Ann */ FROM t"#,
                "SELECT ?, ?, `a` FROM t",
            ),
            (
                sql(TSql),
                "SELECT N'Ann', 0x41, [a b] WHERE c = 'Ann",
                "SELECT ?, ?, [a b] WHERE c = ?",
            ),
            (
                sql(Oracle),
                "ALTER USER a IDENTIFIED BY Ann REPLACE Bob",
                "ALTER USER a IDENTIFIED BY ?",
            ),
            (
                sql(Oracle),
                "SELECT q'[Ann's]' FROM dual",
                "SELECT ? FROM dual",
            ),
            (
                Some(Language::Mongo),
                r#"{"collection": "t", "filter": {"a": "A\"nn", "b": [1.5, true], "collection": "Ann"}}"#,
                r#"{"collection": "t", "filter": {"a": ?, "b": [?, true], "collection": ?}}"#,
            ),
            (
                Some(Language::GraphQl),
                "{ a1(b: \"\"\"A \"nn\"\"\", c: 7) { d } } # Ann",
                "{ a1(b: ?, c: ?) { d } } ",
            ),
            (Some(Language::Mongo), r#"{"a": "Ann\"#, r#"{"a": ?"#),
            (
                None,
                r"SELECT 7 FROM t WHERE a = 'x\' Ann'",
                "SELECT ? FROM t WHERE a = …",
            ),
            (None, "SELECT a FROM t", "SELECT a FROM t"),
        ] {
            assert_eq!(blank_values(language, text, 1000), expected);
        }
    }

    #[test]
    fn a_long_statement_is_not_read_to_its_end() {
        for language in [Language::Sql(Postgres), Language::Mongo] {
            for text in ["é".repeat(9000), "a ".repeat(9000)] {
                assert!((101..220).contains(&blank_values(Some(language), &text, 100).len()));
            }
        }
    }
}
