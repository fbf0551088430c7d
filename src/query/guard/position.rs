//! Says whether T-SQL so far is complete, since a second statement can start only where the first can end.
//!
//! Whatever is not known to need more counts as complete. That is the safe side: it refuses, and a name in brackets
//! gets round it.

use super::cursor::Cursor;
use super::frame::Role;
use crate::query::Dialect::TSql;
use crate::query::lexer::Kind;

/// The reserved words that an expression, a table or a name must follow.
const BEFORE_OPERAND: &str = "add all and any as between by case column distinct else escape except exists from \
    having in insert intersect into join like not on or percent select set some table then top union update when where";
/// The reserved words that take arguments as a function does.
const RESERVED_FUNCTIONS: &[&str] = &[
    "coalesce",
    "contains",
    "convert",
    "freetext",
    "left",
    "nullif",
    "right",
    "try_convert",
    "values",
];
const OPERATORS: &[&str] = &[
    "(", ",", ".", "::", "+", "-", "/", "%", "&", "|", "^", "~", "=", "<", ">", "!",
];

/// Whether the statement could end after the latest token.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Place {
    /// Something must follow.
    #[default]
    Operand,
    /// After a name, which is complete unless it is a function's.
    Name,
    Complete,
}

/// How far a T-SQL statement has come.
#[derive(Default)]
pub struct Position {
    pub place: Place,
    /// The outermost query has had its ORDER BY.
    is_ordered: bool,
    /// The outermost query has had its FOR XML or FOR JSON, whose options are no functions.
    is_formatted: bool,
}

impl Position {
    /// Moves past the current token. `closed` is the role of the parenthesis that closed last.
    pub fn advance(&mut self, cursor: &Cursor, closed: Role, is_outermost: bool) {
        let Cursor { now, next, .. } = cursor;
        self.is_ordered |= is_outermost && now.is("order");
        self.is_formatted |= is_outermost && now.is("for") && next.is_any(&["xml", "json"]);
        self.place = if self.needs_operand(cursor, closed) {
            Place::Operand
        } else if self.can_be_called(cursor) {
            Place::Name
        } else {
            Place::Complete
        };
    }

    fn needs_operand(&self, cursor: &Cursor, closed: Role) -> bool {
        let Cursor {
            earlier,
            previous,
            now,
            ..
        } = cursor;
        let follows_value = self.place != Place::Operand;
        match now.keyword() {
            ")" => closed == Role::Top,
            // Otherwise it stands for all columns.
            "*" => follows_value,
            // A currency sign is a whole amount of money, also with a sign after it.
            "+" | "-" if follows_value && previous.token.kind == Kind::Symbol => {
                previous.is_any(&[")", "}"])
            }
            "all" => !previous.is("system_time"),
            "apply" => previous.is_any(&["cross", "outer"]),
            "zone" => previous.is("time") && earlier.is("at"),
            "ties" => previous.is("with") && !self.is_ordered,
            "first" | "next" => previous.is("fetch") || earlier.is("fetch"),
            "limit" | "offset" => follows_value && self.is_ordered,
            "delete" | "merge" => previous.is_end(),
            "" => previous.is("top"),
            word => {
                OPERATORS.contains(&word) || BEFORE_OPERAND.split(' ').any(|known| known == word)
            }
        }
    }

    fn can_be_called(&self, cursor: &Cursor) -> bool {
        let Cursor { previous, now, .. } = cursor;
        let is_name = now.token.is_name() && !TSql.is_reserved(now.token.text);
        (now.is_any(RESERVED_FUNCTIONS) && !previous.is("default"))
            || (is_name && self.place == Place::Operand && !previous.is("as") && !self.is_formatted)
    }
}
