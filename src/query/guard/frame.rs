//! What the guard knows of each open parenthesis.

/// The statement, or one pair of parentheses or brackets in it.
#[derive(Clone, Copy)]
pub struct Frame {
    pub expect: Expect,
    pub clause: Clause,
    pub role: Role,
    /// It holds an UPDATE or DELETE whose WHERE has not come yet.
    pub awaits_where: bool,
}

/// What must come next in a frame. Most of these are the steps through a WITH list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    Query,
    CteName,
    /// A column list, or AS.
    CteAs,
    CteBody,
    /// Another CTE, SEARCH, CYCLE or the main query.
    AfterCte,
    /// The columns of SEARCH or CYCLE.
    CteColumns,
    /// The values of a CYCLE mark.
    CteMark,
    /// The one token that ends a part of SEARCH or CYCLE.
    CteLast,
    /// The clauses and expressions of a query that has begun.
    Anything,
}

/// The clause that a frame is in, as far as that tells tables from other names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clause {
    /// No SELECT has been seen, so a FROM belongs to something like `extract(x FROM y)`.
    None,
    From,
    /// A join condition, after which the FROM list may go on.
    On,
    Other,
}

/// What a pair of parentheses is for, where that changes the meaning of the words inside or after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// The arguments of a function in which FOR gives a length.
    Substring,
    /// PostgreSQL's `OPERATOR(...)`.
    Operator,
    /// T-SQL's `TOP (...)`.
    Top,
    /// Where T-SQL could read table hints.
    Hints,
}
