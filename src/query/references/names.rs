//! Reads the names that stand anywhere but in the place of a table.

use super::tokens::to_key;
use super::walk::{Group, Walk};
use super::{CallReference, NameReference};
use crate::error::Result;
use crate::query::Dialect::{Oracle, Postgres, Sqlite};
use crate::query::lexer::Kind;

const USE_ALL_COLUMNS: &[&str] = &["natural", "pivot", "unpivot", "match_recognize"];
/// Any other word before a string is a type to PostgreSQL, unless it is reserved.
const BEFORE_STRINGS: &[&str] = &[
    "between",
    "by",
    "escape",
    "uescape",
    "precision",
    "varying",
    "range",
];

impl Walk<'_> {
    /// Reads a star, a call, a type or any other name, or else moves past one token.
    pub fn read_other(&mut self, group: &mut Group) -> Result<()> {
        let tokens = &self.found.tokens;
        let at = self.at;
        let token = tokens.get(at);
        let previous = tokens.before(at, 1);
        self.at += 1;
        let is_model = self.dialect == Oracle && token.is("model");
        self.found.reads_all_columns |= token.is_any(USE_ALL_COLUMNS) || is_model;
        let is_plain_string = self.dialect == Sqlite && !tokens.get(at + 1).is(".");
        if token.is("*") {
            self.note_star(group, at);
        }
        let tokens = &self.found.tokens;
        if !tokens.can_be_name(at) || (token.kind == Kind::String && is_plain_string) {
            return Ok(());
        }
        let path = tokens.read_path(at);
        self.at = path.span.end;
        let is_member = previous.is(".") || path.parts.len() > 1;
        let next = tokens.get(self.at);
        let follows_as = tokens.is_keyword(at.wrapping_sub(1), &["as"]);
        let function = tokens.before(group.start, 2);
        let is_cast = follows_as && function.is_any(&["cast", "treat", "xmlserialize"]);
        let is_in_call = function.is_name() && !function.is_any(&["as", "materialized"]);
        // A type may have a length before its literal, as in `numeric(3) '1'`.
        let after_length = tokens.get(tokens.skip(self.at));
        let has_literal =
            next.kind == Kind::String || (next.is("(") && after_length.kind == Kind::String);
        // A reserved word may be a name on another version, so it still counts as one below.
        let is_syntax = || !is_member && tokens.is_reserved(at);
        let is_type = self.dialect == Postgres
            && (previous.is("::")
                || is_cast
                || (previous.is("returning") && (is_in_call || !self.may_write))
                || self.is_column_type(group, at)
                || (has_literal
                    && !is_syntax()
                    && (is_member || !self.is_syntax_before_string(at))));
        let is_outer_join =
            self.dialect == Oracle && self.is_ahead(1, &["+"]) && self.is_ahead(2, &[")"]);
        if is_type {
            self.found.types.push(path);
        } else if next.is("(") && follows_as {
            let mut columns = self.open_group(group);
            columns.lists_columns = true;
            self.read_group(columns)?;
        } else if next.is("(") && !is_syntax() && !is_outer_join {
            let is_table = false;
            self.found.calls.push(CallReference { path, is_table });
        } else {
            self.found.names.push(NameReference {
                key: to_key(path.last()),
                path,
                is_member,
                is_selected: group.is_in_list,
                is_in_set: group.is_in_set,
            });
        }
        Ok(())
    }

    /// A word that is a likely name for a table counts as syntax only in its place.
    fn is_syntax_before_string(&self, at: usize) -> bool {
        let tokens = self.tokens();
        let token = tokens.get(at);
        let previous = tokens.before(at, 1);
        token.is_any(BEFORE_STRINGS)
            || (token.is("zone") && previous.is("time"))
            || (token.is("value") && previous.kind == Kind::String)
            || (token.is_any(&["content", "document"])
                && previous.is("(")
                && tokens.before(at, 2).is_any(&["xmlparse", "xmlserialize"]))
    }

    /// Whether this is the second word of an item in a list of columns.
    fn is_column_type(&self, group: &Group, at: usize) -> bool {
        let is_second = at == group.start + 1 || self.tokens().before(at, 2).is(",");
        group.lists_columns && is_second && self.tokens().before(at, 1).is_name()
    }

    fn note_star(&mut self, group: &Group, at: usize) {
        let tokens = self.tokens();
        let next = tokens.get(at + 1);
        let is_product = !next.is_any(&["from", ",", ")", "where", ""]);
        let is_count =
            tokens.before(at, 1).is("(") && tokens.before(at, 2).is_any(&["count", "count_big"]);
        match group.select {
            _ if is_product || is_count => {}
            Some(select) if !self.may_write => self.found.selects[select].has_star = true,
            _ => self.found.reads_all_columns = true,
        }
    }
}
