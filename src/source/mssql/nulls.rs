//! Decides whether "Null value is eliminated by an aggregate" is worth passing on.
//!
//! The server says it of everyday queries that are right, such as `SUM(CASE … END)` or a `COUNT` over an outer join.
//! A caller that is warned of those learns to ignore warnings.

use super::reader::Remarks;
use crate::query::{Dialect, Lexer, Token};

const NULL_ELIMINATED: u32 = 8153;
/// The aggregates that give the expected answer when they pass over a NULL.
const UNAFFECTED: &str = "count count_big approx_count_distinct max min string_agg sum";
/// These aggregates depend on how many values there are, so a NULL that stands for 0 moves them.
const AFFECTED: &str = "avg stdev stdevp var varp percentile_cont percentile_disc approx_percentile_cont approx_percentile_disc";

/// The message stays if the statement shows no aggregate, since it is then about an unknown one in a view.
pub fn drop_if_harmless(remarks: &mut Remarks, sql: &str) {
    if let Some(at) = remarks
        .warnings
        .iter()
        .position(|warning| warning.number == NULL_ELIMINATED)
        && calls_any(sql, UNAFFECTED)
        && !calls_any(sql, AFFECTED)
    {
        remarks.warnings.remove(at);
    }
}

fn calls_any(sql: &str, functions: &str) -> bool {
    let mut lexer = Lexer::new(Dialect::TSql, sql);
    let mut previous = Token::NONE;
    while let Some(token) = lexer.next_code() {
        if token.is("(") && functions.split(' ').any(|name| previous.is(name)) {
            return true;
        }
        previous = token;
    }
    false
}
