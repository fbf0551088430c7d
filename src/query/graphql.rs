//! The guard for GraphQL: passes one query with its fragments, and refuses whatever it does not understand.
//!
//! It reads the head of each definition and matches brackets in the rest, which is the server's to check.

use serde::{Serialize, Serializer};

use super::{Params, Statement, Value, blocked};
use crate::error::{Error, Result};
use crate::json;

const MAX_DEPTH: usize = 64;

impl Statement {
    /// Guards a GraphQL document. The one value is the JSON object of its variables.
    pub fn graphql(document: &str, params: &Params, blocked: &[String]) -> Result<Self> {
        let mut reader = Reader {
            rest: document,
            blocked,
            text: String::with_capacity(document.len()),
        };
        reader.read_document()?;
        let variables = json::to_string(&Variables(params));
        Ok(Self::new(reader.text, vec![Value::Text(variables)]))
    }
}

/// The caller's values as the `variables` object of a request, each with its JSON untouched.
struct Variables<'a>(&'a Params);

impl Serialize for Variables<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(params) = self;
        serializer.collect_map(params.names().filter_map(|name| {
            let (_, value) = params.get(name)?;
            Some((name, value))
        }))
    }
}

/// Whether `text` is a name in GraphQL's grammar.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_word_part)
}

fn blocks(keyword: &str, name: &str) -> bool {
    crate::pattern::matches(&keyword.to_ascii_lowercase(), &name.to_ascii_lowercase())
}

/// Takes tokens from the front of a document, and copies them to the text that is sent.
struct Reader<'a> {
    rest: &'a str,
    blocked: &'a [String],
    /// What is sent. It has no comments, because servers differ on where one ends.
    text: String,
}

impl<'a> Reader<'a> {
    fn read_document(&mut self) -> Result<()> {
        let mut queries = 0;
        loop {
            let first = self.next_token()?;
            queries += usize::from(matches!(first, "{" | "query"));
            match first {
                "" if queries == 1 => return Ok(()),
                "" if queries == 0 => {
                    return Err(Error::refused(
                        "the document has no query. Write one such as { pumps { id } }",
                    ));
                }
                "" => {
                    return Err(Error::refused(
                        "the document has several queries. Send one at a time",
                    ));
                }
                "{" => self.skip_group(first)?,
                "query" | "fragment" => self.read_definition(first)?,
                "mutation" => {
                    return Err(Error::refused(
                        "a mutation writes. A writable source offers it through execute_procedure",
                    ));
                }
                "subscription" => {
                    return Err(Error::refused("a subscription never ends. Use a query"));
                }
                _ => {
                    return Err(Error::refused(format!(
                        "{first:.40} does not start a GraphQL query. This source takes one such as {{ pumps {{ id }} }}"
                    )));
                }
            }
        }
    }

    /// Reads `query [Name] [(variables)] [directives] {…}` or `fragment Name on Type [directives] {…}`.
    fn read_definition(&mut self, keyword: &str) -> Result<()> {
        let mut token = self.next_token()?;
        if keyword == "fragment" {
            if !(is_name(token) && self.next_token()? == "on" && is_name(self.next_token()?)) {
                return Err(refuse_malformed(
                    "a fragment starts with `fragment Name on Type`",
                ));
            }
            token = self.next_token()?;
        } else if is_name(token) {
            token = self.next_token()?;
        }
        loop {
            match token {
                "{" => return self.skip_group(token),
                "(" => self.skip_group(token)?,
                "@" if is_name(self.next_token()?) => {}
                _ => {
                    return Err(refuse_malformed(&format!(
                        "the {keyword} has no {{ where its fields should start"
                    )));
                }
            }
            token = self.next_token()?;
        }
    }

    /// Moves past the bracket that closes `token`.
    fn skip_group(&mut self, mut token: &'a str) -> Result<()> {
        let mut closers = Vec::new();
        loop {
            match token {
                "{" => closers.push("}"),
                "(" => closers.push(")"),
                "[" => closers.push("]"),
                "}" | ")" | "]" | "" if closers.pop() != Some(token) => {
                    return Err(refuse_malformed("its brackets do not match"));
                }
                _ => {}
            }
            match closers.len() {
                0 => return Ok(()),
                1..=MAX_DEPTH => token = self.next_token()?,
                _ => {
                    return Err(refuse_malformed(&format!(
                        "it nests more than {MAX_DEPTH} deep"
                    )));
                }
            }
        }
    }

    /// Takes a word, a string or a punctuation mark. The token is empty at the end.
    fn next_token(&mut self) -> Result<&'a str> {
        while let Some(first) = self.rest.chars().next() {
            let length = match first {
                '#' => self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()),
                '"' => string_length(self.rest)?,
                _ if is_word_part(first) => self
                    .rest
                    .find(|c| !is_word_part(c))
                    .unwrap_or(self.rest.len()),
                _ if " \t\n\r,\u{feff}!$&().:=@[]{}|+-".contains(first) => first.len_utf8(),
                _ => {
                    return Err(refuse_malformed(&format!(
                        "{first:?} cannot stand outside a string in double quotes"
                    )));
                }
            };
            let token;
            (token, self.rest) = self.rest.split_at(length);
            match first {
                '#' | '\u{feff}' => self.text.push(' '),
                ' ' | '\t' | '\n' | '\r' | ',' => self.text.push(first),
                _ if is_name(token) && self.blocked.iter().any(|word| blocks(word, token)) => {
                    return Err(blocked::refusal(token));
                }
                _ => {
                    self.text.push_str(token);
                    return Ok(token);
                }
            }
        }
        Ok("")
    }
}

/// The length of the string at the start of `text`, with its quotes.
fn string_length(text: &str) -> Result<usize> {
    let is_block = text.starts_with(r#"""""#);
    let quote = if is_block { r#"""""# } else { "\"" };
    let mut at = quote.len();
    loop {
        at += match &text.as_bytes()[at..] {
            rest if rest.starts_with(quote.as_bytes()) => break,
            [b'\\', b'"', b'"', b'"', ..] if is_block => 4,
            [b'\\', b'"' | b'\\', ..] if !is_block => 2,
            [b'\n' | b'\r', ..] if is_block => 1,
            [] | [b'\n' | b'\r', ..] => {
                return Err(refuse_malformed("a string has no closing quote"));
            }
            [0..=8 | 11..=31, ..] => {
                return Err(refuse_malformed("a string holds a control character"));
            }
            _ => 1,
        };
    }
    // A server from before block strings would end this one at its first quote, and read on from there.
    let inside = &text[quote.len()..at];
    if is_block
        && inside.contains(['"', '\\', '\n', '\r'])
        && ["mutation", "subscription"]
            .iter()
            .any(|word| inside.contains(word))
    {
        return Err(Error::refused(
            "servers read this block string in different ways. Pass its text in params",
        ));
    }
    Ok(at + quote.len())
}

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn refuse_malformed(reason: &str) -> Error {
    Error::refused(format!("the document is not valid GraphQL: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(document: &str) -> Result<Statement> {
        Statement::graphql(document, &Params::default(), &["Wage".into()])
    }

    #[test]
    fn passes_queries_whatever_words_they_hold() {
        for document in [
            "{a}",
            "\u{feff}query\r\n{ mutation { subscription } }, # mutation { a }",
            r#"query mutation($a: In = {b: [1.5e+3, -2]}) @live(x: {y: 1}) { a(b: "} mutation { \" \\") }"#,
            "fragment F on mutation @a { b } query { ...F ... on T { c } } fragment on on on { d }",
            "{ a(b: \"\"\"two\nlines, \"ğ\" \\\"\"\" }\"\"\", c: \"\") }",
        ] {
            assert!(guard(document).is_ok(), "{document}");
        }
    }

    #[test]
    fn refuses_all_else() {
        for document in [
            "",
            "SELECT 1",
            "{ staff { wage } }",
            "mutation{a}",
            ",\u{feff}\tmutation M { a }",
            "subscription { a }",
            "{ a } mutation { b }",
            "{ a } # c\rmutation { b }",
            "query A { a } query B { b }",
            "query A mutation { a }",
            "query @a mutation { a }",
            "fragment F on T { a } mutation { ...F }",
            "fragment F on T { a }",
            "fragment F on T mutation { a } { b }",
            r#"{ a(b: "\\") } mutation { c(d: "") }"#,
            r#"{ a(b: """\""") } mutation { c }"#,
            r#"{ a(b: [""" "]) } mutation { c(d: [" """]) }"#,
            "{ a(b: \"\n\") }",
            "{ a(b: 'c') }",
            "{ a ) }",
            "{ a",
            "{ a }\0",
            "Mutation { a }",
            "extend type T { a: Int }",
            &format!("{}{}", "{a".repeat(65), "}".repeat(65)),
        ] {
            assert!(
                guard(document)
                    .unwrap_err()
                    .to_string()
                    .starts_with("refused: "),
                "{document}"
            );
        }
    }

    #[test]
    fn no_comment_is_sent() {
        assert_eq!(
            guard("{ a #\u{2028}} mutation { b\n}").unwrap().text(),
            "{ a  \n}"
        );
    }
}
