//! Finds the clauses of one `SELECT`.

use std::ops::Range;

use super::tokens::Tokens;
use super::{References, Select};
use crate::query::Dialect::{Postgres, Sqlite, TSql};

impl Tokens<'_> {
    /// Whether a clause surely starts here that lists no tables. A word that could be a name never counts alone.
    pub fn starts_clause(&self, at: usize) -> bool {
        let is = |words: &[&str]| self.is_keyword(at, words);
        let next = self.get(at + 1);
        is(&["where", "having", "union"])
            || (is(&["group", "order"])
                && next.is_any(&["by", "siblings"])
                && !self.before(at, 1).is("for"))
            || (is(&["window"]) && self.get(at + 2).is("as") && self.get(at + 3).is("("))
            || (is(&["for"]) && next.is_any(&["xml", "json"]) && self.dialect == TSql)
            || (is(&["returning"]) && matches!(self.dialect, Postgres | Sqlite))
    }

    /// Splits a range at its own commas.
    pub fn split_list(&self, list: Range<usize>) -> Vec<Range<usize>> {
        let mut items = Vec::new();
        let mut start = list.start;
        for comma in self.outermost(list.clone()) {
            if self.get(comma).is(",") {
                items.push(start..comma);
                start = comma + 1;
            }
        }
        items.push(start..list.end);
        items
    }
}

impl References<'_> {
    /// What follows the first `word` of a `SELECT`, up to the next sure start of a clause. A LIMIT or its like is none.
    pub fn find_clause(&self, select: &Select, word: &str) -> Option<Range<usize>> {
        let tokens = &self.tokens;
        // An upsert's clauses are its own, and not those of its query.
        let is_other = |at: usize| {
            tokens.is_keyword(at, &["select"])
                || (tokens.get(at).is("on")
                    && tokens.get(at + 1).is_any(&["conflict", "duplicate"]))
        };
        let mut own = tokens
            .outermost(select.position..tokens.count())
            .take_while(|&at| at == select.position || !is_other(at));
        // These are `IS DISTINCT FROM` and `WITHIN GROUP`.
        let is_operator =
            |at: usize| tokens.before(at, 1).is_any(&["distinct", "within"]) && word != "where";
        let start = own.find(|&at| tokens.is_keyword(at, &[word]) && !is_operator(at))? + 1;
        let ends = |at: usize| {
            let ends_list = word == "select" && tokens.is_keyword(at, &["from"]);
            tokens.starts_clause(at) || ends_list
        };
        let last = own.take_while(|&at| !ends(at)).last();
        Some(start..last.map_or(start, |last| tokens.skip(last)))
    }
}
