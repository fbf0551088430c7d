//! A custom tool's query, with a `{{name}}` wherever a value goes.
//!
//! A placeholder can stand where SQL allows no parameter, so its value is written into the text, in the way that its
//! place asks for. The outcome is then lexed again, and must give exactly the tokens that were meant.

mod place;
mod placeholder;
mod value;

use std::ops::Range;

use self::place::{Context, Place};
use self::placeholder::{FILLER, Placeholder};
pub use self::value::{Input, InputType};
use super::Dialect::{self, Firebird, MySql, Oracle, Postgres, TSql};
use super::lexer::{Kind, Lexer};
use crate::error::{Error, Result};

/// A long value in many places could otherwise fill the memory.
const MAX_FILLED_BYTES: usize = 4 << 20;

/// A custom tool's query, split into tokens, with what may stand at each placeholder.
pub struct Template<'a> {
    dialect: Dialect,
    sql: &'a str,
    inputs: &'a [Input],
    pieces: Vec<Piece>,
}

/// One token of the template.
struct Piece {
    kind: Kind,
    span: Range<usize>,
    placeholders: Vec<Placeholder>,
    place: Place,
}

/// What an input's places ask of it.
#[derive(Default)]
pub struct Usage {
    pub is_used: bool,
    /// Narrower than the declared type, for a row count or a name.
    pub narrowed: Option<InputType>,
    pub is_direction: bool,
}

/// The text so far, and the tokens that it should give.
#[derive(Default)]
struct Filled {
    text: String,
    tokens: Vec<(Kind, Range<usize>)>,
}

impl<'a> Template<'a> {
    pub fn parse(dialect: Dialect, sql: &'a str, inputs: &'a [Input]) -> Result<Self> {
        let spans = placeholder::find_all(sql)?;
        // A word of the same length stands in for each placeholder, so that offsets hold in both texts.
        let mut plain_sql = sql.to_owned();
        for span in &spans {
            plain_sql.replace_range(span.clone(), &FILLER.repeat(span.len()));
        }
        let mut spans = spans.into_iter().peekable();
        let mut lexer = Lexer::new(dialect, &plain_sql);
        let mut context = Context::new(dialect);
        let mut pieces = Vec::new();
        while let Some(token) = lexer.next() {
            let mut piece = Piece {
                kind: token.kind,
                span: token.start..token.end(),
                placeholders: Vec::new(),
                place: Place::Fixed,
            };
            // Unreadable text is left for the guard to refuse, with its own message.
            let is_code = !matches!(token.kind, Kind::Comment | Kind::Unreadable(_));
            while let Some(span) = spans.next_if(|span| span.start < token.end()) {
                if is_code {
                    piece
                        .placeholders
                        .push(Placeholder::new(sql, span, inputs)?);
                }
            }
            if is_code {
                let next = lexer.peek_code();
                if let Some(first) = piece.placeholders.first() {
                    let Input { name, kind, .. } = &inputs[first.input];
                    piece.place = context
                        .find_place(token, next, &piece.placeholders, *kind)
                        .map_err(|problem| Error::invalid(format!("{{{{{name}}}}} {problem}")))?;
                }
                context.advance(token, next, &piece.placeholders);
            }
            pieces.push(piece);
        }
        Ok(Self {
            dialect,
            sql,
            inputs,
            pieces,
        })
    }

    pub fn usage(&self, input: usize) -> Usage {
        let mut usage = Usage::default();
        let has_input = |piece: &&Piece| {
            piece
                .placeholders
                .iter()
                .any(|placeholder| placeholder.input == input)
        };
        for piece in self.pieces.iter().filter(has_input) {
            usage.is_used = true;
            usage.is_direction |= piece.place == Place::Direction;
            usage.narrowed = match piece.place {
                Place::Count => Some(InputType::Integer),
                Place::Name { .. } | Place::QuotedName | Place::Direction => {
                    usage.narrowed.or(Some(InputType::Identifier))
                }
                _ => usage.narrowed,
            };
        }
        usage
    }

    /// `given` has an entry for each input: the caller's text, if there is any.
    pub fn fill(&self, given: &[Option<&str>]) -> Result<String> {
        let values = self
            .inputs
            .iter()
            .zip(given)
            .map(|(input, given)| input.check(*given));
        let values = values.collect::<Result<Vec<_>>>()?;
        let placeholders = self.pieces.iter().flat_map(|piece| &piece.placeholders);
        let bytes = placeholders.fold(0, |sum: usize, placeholder| {
            sum.saturating_add(values[placeholder.input].len())
        });
        if bytes > MAX_FILLED_BYTES {
            let most = MAX_FILLED_BYTES >> 20;
            return Err(Error::invalid(format!(
                "the values make a query of more than {most} MiB. Shorten them"
            )));
        }
        let mut filled = Filled::default();
        let mut copied = 0;
        for piece in &self.pieces {
            filled.text += &self.sql[copied..piece.span.start];
            self.write(piece, &values, &mut filled)?;
            copied = piece.span.end;
        }
        let found = Lexer::new(self.dialect, &filled.text)
            .map(|token| (token.kind, token.start..token.end()));
        if found.eq(filled.tokens) {
            return Ok(filled.text);
        }
        Err(Error::refused(
            "a value would run into the SQL beside it. Put spaces around its placeholder",
        ))
    }

    fn write(&self, piece: &Piece, values: &[String], out: &mut Filled) -> Result<()> {
        let Some(placeholder) = piece.placeholders.first() else {
            out.push(piece.kind, &self.sql[piece.span.clone()]);
            return Ok(());
        };
        let input = &self.inputs[placeholder.input];
        let value = &values[placeholder.input];
        match &piece.place {
            Place::Fixed | Place::Value => self.write_value(input.kind, value, out),
            Place::Count => {
                let count = input.convert(InputType::Integer, value)?;
                if count.starts_with('-') {
                    return Err(input.invalid("must be 0 or more"));
                }
                out.push(Kind::Number, &count);
            }
            Place::Direction => {
                let word = input
                    .convert(InputType::Identifier, value)?
                    .to_ascii_uppercase();
                if word != "ASC" && word != "DESC" {
                    return Err(input.invalid("must be ASC or DESC"));
                }
                out.push(Kind::Word, &word);
            }
            Place::Name { is_sort_key } => {
                let name = self.fill_name(piece, values)?;
                if *is_sort_key && name.bytes().all(|byte| byte.is_ascii_digit()) {
                    out.push(Kind::Number, &name);
                } else {
                    self.write_name(&name, out);
                }
            }
            Place::QuotedName => out.push(Kind::QuotedName, &self.fill_name(piece, values)?),
            Place::Literal {
                quote,
                has_backslashes,
            } => {
                let literal = self.substitute(piece, piece.span.clone(), &|input| {
                    escape(&values[input], *quote, *has_backslashes)
                });
                out.push(Kind::String, &literal);
            }
            // A raw literal has no escapes, so it becomes a plain one, which can hold any value.
            Place::RawLiteral { body, prefix } => {
                let body = self.substitute(piece, body.clone(), &|input| values[input].clone());
                out.push(
                    Kind::String,
                    &format!("{prefix}'{}'", body.replace('\'', "''")),
                );
            }
        }
        Ok(())
    }

    /// Fills the placeholders in a name, each of which must be given an identifier.
    fn fill_name(&self, piece: &Piece, values: &[String]) -> Result<String> {
        for placeholder in &piece.placeholders {
            self.inputs[placeholder.input]
                .convert(InputType::Identifier, &values[placeholder.input])?;
        }
        let trim_value = |input: usize| values[input].trim().to_owned();
        Ok(self.substitute(piece, piece.span.clone(), &trim_value))
    }

    /// Copies `span` of the template, with the text for its input in place of each of the piece's placeholders.
    fn substitute(
        &self,
        piece: &Piece,
        span: Range<usize>,
        text_for_input: &dyn Fn(usize) -> String,
    ) -> String {
        let mut text = String::new();
        let mut copied = span.start;
        for placeholder in &piece.placeholders {
            text += &self.sql[copied..placeholder.span.start];
            text += &text_for_input(placeholder.input);
            copied = placeholder.span.end;
        }
        text + &self.sql[copied..span.end]
    }

    fn write_value(&self, kind: InputType, value: &str, out: &mut Filled) {
        let is_number = matches!(kind, InputType::Integer | InputType::Number);
        match value.strip_prefix('-') {
            _ if value.is_empty() && kind != InputType::String => out.push(Kind::Word, "NULL"),
            // A bare sign could join the operator before it, as in `1--5`.
            Some(digits) if is_number => {
                out.push(Kind::Symbol, "(");
                out.push(Kind::Symbol, "-");
                out.push(Kind::Number, digits);
                out.push(Kind::Symbol, ")");
            }
            None if is_number => out.push(Kind::Number, value),
            _ => {
                let prefix = if self.dialect == TSql && !value.is_ascii() {
                    "N"
                } else {
                    ""
                };
                let has_backslashes = self.dialect == MySql;
                let body = escape(value, '\'', has_backslashes);
                out.push(Kind::String, &format!("{prefix}'{body}'"));
            }
        }
    }

    /// A reserved word is quoted, in the letter case that the engine gives a bare name.
    fn write_name(&self, name: &str, out: &mut Filled) {
        let folded = match self.dialect {
            Postgres => name.to_ascii_lowercase(),
            Oracle | Firebird => name.to_ascii_uppercase(),
            _ => name.to_owned(),
        };
        match self.dialect.quote_name(&folded) {
            quoted if quoted != folded => out.push(Kind::QuotedName, &quoted),
            _ => out.push(Kind::Word, name),
        }
    }
}

impl Filled {
    fn push(&mut self, kind: Kind, token: &str) {
        self.tokens
            .push((kind, self.text.len()..self.text.len() + token.len()));
        self.text += token;
    }
}

fn escape(text: &str, quote: char, has_backslashes: bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c == quote || (c == '\\' && has_backslashes) {
            out.push(c);
        }
        out.push(c);
    }
    out
}
