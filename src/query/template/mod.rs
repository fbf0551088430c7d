//! A custom tool's query, with a `{{name}}` wherever a value goes.
//!
//! A placeholder can stand where SQL allows no parameter, so its value is written into the text, in the way that its
//! place asks for. The outcome is then lexed again, and must give exactly the tokens that were meant.

mod place;
mod value;

use std::ops::Range;

use self::place::{Context, Place};
pub use self::value::{Input, InputType};
use super::Dialect::{self, Firebird, MySql, Oracle, Postgres, TSql};
use super::lexer::{Kind, Lexer, Token};
use crate::error::{Error, Result};

/// Repeated, it makes a word that is no keyword and no prefix of a literal.
const FILLER: &str = "z";
const MAX_PLACEHOLDERS: usize = 1000;
/// A long value in many places could otherwise fill the memory.
const MAX_FILLED_BYTES: usize = 4 << 20;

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
    holes: Vec<Hole>,
    place: Place,
}

struct Hole {
    span: Range<usize>,
    input: usize,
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
        let marks = marks(sql)?;
        // A word of the same length stands in for each placeholder, so that offsets hold in both texts.
        let mut masked = sql.to_owned();
        for mark in &marks {
            masked.replace_range(mark.clone(), &FILLER.repeat(mark.len()));
        }
        let (mut marks, mut lexer) = (marks.into_iter().peekable(), Lexer::new(dialect, &masked));
        let (mut context, mut pieces) = (Context::new(dialect), Vec::new());
        while let Some(token) = lexer.next() {
            let spans: Vec<_> =
                std::iter::from_fn(|| marks.next_if(|mark| mark.start < token.end())).collect();
            let span = token.start..token.end();
            let mut piece = Piece {
                kind: token.kind,
                span,
                holes: Vec::new(),
                place: Place::Fixed,
            };
            // The guard has the words for unreadable text.
            if !matches!(token.kind, Kind::Comment | Kind::Unreadable(_)) {
                piece.holes = spans
                    .into_iter()
                    .map(|span| Hole::new(sql, span, inputs))
                    .collect::<Result<_>>()?;
                let next = lexer.clone().next_code().unwrap_or(Token::NONE);
                if let Some(Hole { input, .. }) = piece.holes.first() {
                    let Input { name, kind, .. } = &inputs[*input];
                    piece.place = context
                        .place(token, next, &piece.holes, *kind)
                        .map_err(|problem| Error::invalid(format!("{{{{{name}}}}} {problem}")))?;
                }
                context.pass(token, next, !piece.holes.is_empty());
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
        for piece in self
            .pieces
            .iter()
            .filter(|piece| piece.holes.iter().any(|hole| hole.input == input))
        {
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
        let holes = self.pieces.iter().flat_map(|piece| &piece.holes);
        let bytes = holes.fold(0, |sum: usize, hole| {
            sum.saturating_add(values[hole.input].len())
        });
        if bytes > MAX_FILLED_BYTES {
            let most = MAX_FILLED_BYTES >> 20;
            return Err(Error::invalid(format!(
                "the values make a query of more than {most} MiB. Shorten them"
            )));
        }
        let (mut filled, mut copied) = (Filled::default(), 0);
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
        let Some(hole) = piece.holes.first() else {
            out.push(piece.kind, &self.sql[piece.span.clone()]);
            return Ok(());
        };
        let (input, value) = (&self.inputs[hole.input], &values[hole.input]);
        let joined = |span, own: &dyn Fn(&str) -> String, given: &dyn Fn(&str) -> String| {
            let Range {
                start: mut copied,
                end,
            } = span;
            let mut text = String::new();
            for hole in &piece.holes {
                text.extend([
                    own(&self.sql[copied..hole.span.start]),
                    given(&values[hole.input]),
                ]);
                copied = hole.span.end;
            }
            text + &own(&self.sql[copied..end])
        };
        let name = || {
            for hole in &piece.holes {
                self.inputs[hole.input].convert(InputType::Identifier, &values[hole.input])?;
            }
            Ok(joined(piece.span.clone(), &str::to_owned, &|value| {
                value.trim().to_owned()
            }))
        };
        match &piece.place {
            Place::Fixed | Place::Value => self.write_value(input.kind, value, out),
            Place::Count => match input.convert(InputType::Integer, value)? {
                count if count.starts_with('-') => return Err(input.invalid("must be 0 or more")),
                count => out.push(Kind::Number, &count),
            },
            Place::Direction => match input
                .convert(InputType::Identifier, value)?
                .to_ascii_uppercase()
            {
                word if word == "ASC" || word == "DESC" => out.push(Kind::Word, &word),
                _ => return Err(input.invalid("must be ASC or DESC")),
            },
            Place::Name { is_sort_key } => self.write_name(&name()?, *is_sort_key, out),
            Place::QuotedName => out.push(Kind::QuotedName, &name()?),
            Place::Literal {
                quote,
                has_backslashes,
            } => {
                let escape = |value: &str| escaped(value, *quote, *has_backslashes);
                out.push(
                    Kind::String,
                    &joined(piece.span.clone(), &str::to_owned, &escape),
                );
            }
            // It has no escapes, so it becomes a plain literal, which can hold any value.
            Place::RawLiteral { body, prefix } => {
                let escape = |text: &str| escaped(text, '\'', false);
                out.push(
                    Kind::String,
                    &format!("{prefix}'{}'", joined(body.clone(), &escape, &escape)),
                );
            }
        }
        Ok(())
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
                out.push(
                    Kind::String,
                    &format!("{prefix}'{}'", escaped(value, '\'', self.dialect == MySql)),
                );
            }
        }
    }

    /// A reserved word is quoted, in the letter case that the engine gives a bare name.
    fn write_name(&self, name: &str, is_sort_key: bool, out: &mut Filled) {
        if is_sort_key && name.bytes().all(|byte| byte.is_ascii_digit()) {
            return out.push(Kind::Number, name);
        }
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

impl Hole {
    fn new(sql: &str, span: Range<usize>, inputs: &[Input]) -> Result<Self> {
        let name = sql[span.start + 2..span.end - 2].trim();
        match inputs.iter().position(|input| input.name == name) {
            Some(input) => Ok(Self { span, input }),
            None => Err(Error::invalid(format!(
                "{{{{{name}}}}} is not declared. Add it to parameters"
            ))),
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

/// Where the placeholders are. Other braces, as in the array `'{{1,2},{3,4}}'`, are text.
fn marks(sql: &str) -> Result<Vec<Range<usize>>> {
    let mut marks = Vec::new();
    for (start, _) in sql.match_indices('{') {
        let Some(rest) = sql[start..].strip_prefix("{{") else {
            continue;
        };
        let (name, after) = rest.split_at(rest.find(['{', '}']).unwrap_or(0));
        if after.starts_with("}}") && Input::is_name(name.trim_matches(' ')) {
            marks.push(start..start + name.len() + 4);
        }
    }
    if marks.len() > MAX_PLACEHOLDERS {
        return Err(Error::invalid(format!(
            "has more than {MAX_PLACEHOLDERS} placeholders. Split the tool"
        )));
    }
    Ok(marks)
}

fn escaped(text: &str, quote: char, has_backslashes: bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c == quote || (c == '\\' && has_backslashes) {
            out.push(c);
        }
        out.push(c);
    }
    out
}
