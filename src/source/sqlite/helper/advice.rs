//! Says what to write when a statement fails on something that other engines have and SQLite lacks.
//!
//! A hint puts each spelling that it recommends in backticks, and a test runs every one. In them `t` and `u` are
//! times, `x` and `y` are any values, and `s` is text.

use super::wording::Fault;
use crate::query::{Dialect, Lexer, TokenKind};

/// Finds one sentence to follow SQLite's own message, if there is a known remedy.
pub fn find(fault: Fault<'_>, sql: &str) -> Option<String> {
    let is = str::eq_ignore_ascii_case;
    let hint = match fault {
        Fault::UnknownCollation => COLLATION,
        Fault::NoPlan => NO_PLAN,
        Fault::UnknownModule(name) if is_old_full_text(name) => FULL_TEXT,
        Fault::WrongArgumentCount(name) if is(name, "trunc") => TRUNC,
        Fault::WrongArgumentCount(name) if is(name, "time_bucket") => TIME_BUCKET,
        _ => {
            let spelling = find_spelling(&Blame::new(fault)?, sql)?;
            return Some(format!("in SQLite, write {spelling}"));
        }
    };
    Some(hint.to_owned())
}

const NO_PLAN: &str = "an index may use a collation that only the file's own program has, so leave out any INDEXED \
    BY; a WITHOUT ROWID table with such a collation cannot be read until that program copies it to a plain table";

const TRUNC: &str = "write `trunc(x * 100) / 100.0`, or `time_bucket('1 day', t)` for a time";

const TIME_BUCKET: &str = "it takes no origin or zone, so shift the time, as in \
    `time_bucket('1 day', datetime(t, '+3 hours'))`";

const COLLATION: &str = "this SQLite has only the collations BINARY, NOCASE and RTRIM, so read the table rather \
    than a view, write `s COLLATE NOCASE` wherever the column is compared, sorted, grouped or selected in a \
    subquery, and count with `count(*) FROM tbl NOT INDEXED`";

const FULL_TEXT: &str = "the text of an FTS3 or FTS4 table is in its _content table, with c0, c1 and so on before \
    the column names, as in `SELECT * FROM notes_content WHERE c0body LIKE '%word%'`";

/// What other engines write, and what SQLite does. The first entry that fits decides.
///
/// Commas part the patterns, and spaces part the tokens of one. `f(` is a call, `$` is a string or a number, and
/// `_` is any token. A pattern of one word is a name that SQLite did not find, or a keyword that it did not expect.
const SPELLINGS: &[(&str, &str)] = &[
    // Times.
    (
        "date_trunc(,datetrunc(,timestamp_trunc(,date_bin(,date_bucket(,time_bucket_gapfill(",
        "`time_bucket('1 hour', t)`, with any width from seconds to years",
    ),
    (
        "range interval $,range between interval $",
        "the frame in seconds, as in `avg(x) OVER (ORDER BY unixepoch(t) RANGE 3600 PRECEDING)`",
    ),
    (
        "time_bucket ( interval $",
        "the width as plain text: `time_bucket('1 hour', t)`",
    ),
    (
        "interval $,dateadd(,date_add(,date_sub(,adddate(,subdate(,timestampadd(,add_months(",
        "`datetime(t, '+3 hours')` or `datetime('now', '-7 days')` (it has no weeks), and compare that with \
         `datetime(t)` or, for Unix seconds, `datetime(x, 'unixepoch')`",
    ),
    (
        "now(,getdate(,getutcdate(,sysdatetime(,sysdate(,utc_timestamp(,current_timestamp(,sysdate,systimestamp,\
         localtimestamp",
        "`datetime('now')`, which is UTC, or `datetime('now', '-7 days')`, and compare that with `datetime(t)` or, for \
         Unix seconds, `datetime(x, 'unixepoch')`",
    ),
    ("curdate(,today(,current_date(", "`date('now')`"),
    ("unix_timestamp(,epoch(,extract ( epoch", "`unixepoch(t)`"),
    (
        "extract(,date_part(,datepart(,year(,month(,day(,hour(,minute(,second(,dayofmonth(,dayofweek(,weekday(",
        "`CAST(strftime('%Y', t) AS INTEGER)`, or %m, %d, %H, %M, %S or %w (0 is Sunday) in place of %Y; for Unix \
         seconds, t is `datetime(x, 'unixepoch')`",
    ),
    (
        "datediff(,date_diff(,timestampdiff(,age(",
        "`unixepoch(u) - unixepoch(t)` for seconds, or `julianday(u) - julianday(t)` for days",
    ),
    (
        "date_format(,to_char(",
        "`strftime('%Y-%m-%d %H:%M:%S', t)`, or `format('%.2f', x)` for a number",
    ),
    (
        "to_timestamp(,from_unixtime(,to_date(,str_to_date(,strptime(",
        "`datetime(x, 'unixepoch')` for Unix seconds, or `datetime(t)` for ISO text",
    ),
    (
        "date $,timestamp $",
        "a time as plain text, such as `'2024-01-02 03:04:05'`",
    ),
    (
        "at time zone,convert_tz(",
        "an offset, as in `datetime(t, '+3 hours')`, since it has no named zones",
    ),
    (
        "last_day(,eomonth(",
        "`date(t, 'start of month', '+1 month', '-1 day')`",
    ),
    // Text.
    ("len(,char_length(,character_length(", "`length(s)`"),
    (
        "left(,right(",
        "`substr(s, 1, 3)` for the first 3 characters, or `substr(s, -3)` for the last",
    ),
    ("substring ( _ from,mid(", "`substr(s, 2, 3)`"),
    ("charindex(,position(,strpos(,locate(", "`instr(s, 'part')`"),
    (
        "split_part(,substring_index(",
        "`substr(s, 1, instr(s || ',', ',') - 1)` for the text before a comma",
    ),
    ("lpad(,rpad(", "`format('%05d', x)` or `format('%-8s', s)`"),
    (
        "ilike,starts_with(",
        "`s LIKE 'a%'`, which ignores the case of A to Z",
    ),
    ("~ * $", "`s REGEXP '(?i)^A'`"),
    (
        "regexp_like(,regexp_matches(,rlike,similar to,~ $,! ~",
        "`s REGEXP '^a'`",
    ),
    (
        "regexp_replace(,regexp_extract(,regexp_substr(",
        "`replace(s, 'a', 'b')` or `substr(s, 2, 3)`, since REGEXP only tests for a match",
    ),
    // Values.
    ("nvl(,isnull(", "`coalesce(x, y)`"),
    (
        "greatest(,least(",
        "`max(x, y)` or `min(x, y)`, which give NULL if any argument is NULL",
    ),
    ("decode(,nvl2(", "`CASE WHEN x = 1 THEN 'a' ELSE 'b' END`"),
    (
        "convert(,try_cast(,try_convert(,to_number(",
        "`CAST(x AS REAL)`, or `date(t)` for a date",
    ),
    ("any(", "`x IN (1, 2)`"),
    // Aggregates.
    (
        "array_agg(,json_agg(,jsonb_agg(,json_arrayagg(,list(",
        "`json_group_array(x)`",
    ),
    ("listagg(,separator $", "`group_concat(s, ', ' ORDER BY s)`"),
    (
        "within group,quantile(,quantile_cont(,approx_quantile(,approx_percentile(",
        "`percentile_cont(x, 0.95)`, `percentile_disc(x, 0.95)` or `group_concat(s, ', ' ORDER BY s)`, without WITHIN GROUP",
    ),
    ("count_if(,countif(", "`count(*) FILTER (WHERE x > 1)`"),
    (
        "bool_and(,bool_or(",
        "`min(x > 1)` for all rows, or `max(x > 1)` for any",
    ),
    (
        "std(,stdevp(,var(,varp(",
        "`stddev_samp(x)`, `stddev_pop(x)`, `var_samp(x)` or `var_pop(x)`",
    ),
    (
        "arg_max(,arg_min(,max_by(,min_by(,first(,last(",
        "`SELECT x, max(t) FROM tbl`, where x comes from the row that has the maximum",
    ),
    // Clauses.
    (
        "top $,top(,fetch first,fetch next,offset _ rows,rownum",
        "`LIMIT 10 OFFSET 0` at the end of the query",
    ),
    (
        "distinct on,qualify",
        "`SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY s ORDER BY t DESC) AS n FROM tbl) WHERE n = 1`",
    ),
    (
        "group by all",
        "the columns or their positions, as in `GROUP BY 1`",
    ),
    (
        "rollup(,cube(,with rollup,grouping sets",
        "`SELECT s, sum(x) FROM tbl GROUP BY s UNION ALL SELECT NULL, sum(x) FROM tbl`",
    ),
    (
        "generate_series(",
        "`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT i FROM n`",
    ),
    ("dual", "`SELECT 1`, without FROM"),
];

/// The token that SQLite's message names.
struct Blame<'a> {
    token: &'a str,
    /// The construct at fault starts within this many tokens, counted back from the blamed one.
    reach: usize,
}

impl<'a> Blame<'a> {
    fn new(fault: Fault<'a>) -> Option<Self> {
        let (token, reach) = match fault {
            Fault::UnknownFunction(token) => (token, 1),
            // `dateadd(day`
            Fault::UnknownColumn(token) => (token, 3),
            // `position('a' IN s`
            Fault::UnknownTable(token) => (token, 5),
            // `TOP (5) * FROM`
            Fault::SyntaxNear(token) => (token, 6),
            _ => return None,
        };
        Some(Self { token, reach })
    }
}

/// Looks only just before the blamed token, so that a fault elsewhere in the statement gets no false hint.
fn find_spelling(blame: &Blame<'_>, sql: &str) -> Option<&'static str> {
    let mut lexer = Lexer::new(Dialect::Sqlite, sql);
    // The lexer as it stood before each of the last few tokens, the latest first.
    let mut starts = Vec::new();
    loop {
        starts.insert(0, lexer.clone());
        starts.truncate(blame.reach);
        if !lexer.next_code()?.text.eq_ignore_ascii_case(blame.token) {
            continue;
        }
        let fits = |pattern: &str| {
            // A lone word could be a column's name. It counts if blamed, or if SQLite took it for an alias.
            let reach = if pattern.contains([' ', '(']) {
                blame.reach
            } else {
                2
            };
            starts
                .iter()
                .take(reach)
                .any(|start| matches(pattern, start.clone()))
        };
        for (patterns, spelling) in SPELLINGS {
            if patterns.split(',').any(fits) {
                return Some(spelling);
            }
        }
    }
}

fn matches(pattern: &str, mut lexer: Lexer<'_>) -> bool {
    let words = pattern.strip_suffix('(').unwrap_or(pattern);
    let words_match = words.split(' ').all(|word| {
        lexer.next_code().is_some_and(|token| match word {
            "_" => true,
            "$" => matches!(token.kind, TokenKind::String | TokenKind::Number),
            _ => token.is(word),
        })
    });
    words_match && (!pattern.ends_with('(') || lexer.next_code().is_some_and(|token| token.is("(")))
}

/// Whether the module is FTS3, FTS4 or one of their helpers, such as `fts4aux`.
fn is_old_full_text(module: &str) -> bool {
    let module = module.to_ascii_lowercase();
    module.starts_with("fts3") || module.starts_with("fts4")
}

#[cfg(test)]
mod tests {
    use super::super::functions::testing::{database, error, rows};
    use super::*;

    const TABLES: &str = "
        CREATE TABLE tbl AS
            SELECT '2024-01-02 22:04:05' AS t, '2024-01-04 10:04:05' AS u, 2 AS x, 5 AS y, 'ab,part' AS s;
        CREATE TABLE notes_content AS SELECT 'a word' AS c0body";

    /// Each spelling that a hint recommends, and what it gives on `TABLES`.
    const RESULTS: &str = "
        time_bucket('1 day', t) => 2024-01-02 00:00:00
        time_bucket('1 day', datetime(t, '+3 hours')) => 2024-01-03 00:00:00
        s COLLATE NOCASE => ab,part
        count(*) FROM tbl NOT INDEXED => 1
        SELECT * FROM notes_content WHERE c0body LIKE '%word%' => a word
        time_bucket('1 hour', t) => 2024-01-02 22:00:00
        datetime(t, '+3 hours') => 2024-01-03 01:04:05
        datetime('now', '-7 days') => -7
        datetime('now') => 0
        date('now') => 0
        avg(x) OVER (ORDER BY unixepoch(t) RANGE 3600 PRECEDING) => 2.0
        unixepoch(t) => 1704233045
        CAST(strftime('%Y', t) AS INTEGER) => 2024
        unixepoch(u) - unixepoch(t) => 129600
        julianday(u) - julianday(t) => 1.5
        strftime('%Y-%m-%d %H:%M:%S', t) => 2024-01-02 22:04:05
        format('%.2f', x) => 2.00
        datetime(x, 'unixepoch') => 1970-01-01 00:00:02
        datetime(t) => 2024-01-02 22:04:05
        '2024-01-02 03:04:05' => 2024-01-02 03:04:05
        date(t, 'start of month', '+1 month', '-1 day') => 2024-01-31
        length(s) => 7
        substr(s, 1, 3) => ab,
        substr(s, -3) => art
        substr(s, 2, 3) => b,p
        instr(s, 'part') => 4
        substr(s, 1, instr(s || ',', ',') - 1) => ab
        format('%05d', x) => 00002
        format('%-8s', s) => ab,part\x20
        s LIKE 'a%' => 1
        s REGEXP '^a' => 1
        s REGEXP '(?i)^A' => 1
        trunc(x * 100) / 100.0 => 2.0
        percentile_disc(x, 0.95) => 2.0
        replace(s, 'a', 'b') => bb,pbrt
        coalesce(x, y) => 2
        max(x, y) => 5
        min(x, y) => 2
        CASE WHEN x = 1 THEN 'a' ELSE 'b' END => b
        CAST(x AS REAL) => 2.0
        date(t) => 2024-01-02
        x IN (1, 2) => 1
        json_group_array(x) => [2]
        group_concat(s, ', ' ORDER BY s) => ab,part
        percentile_cont(x, 0.95) => 2.0
        count(*) FILTER (WHERE x > 1) => 1
        min(x > 1) => 1
        max(x > 1) => 1
        stddev_samp(x) => NULL
        stddev_pop(x) => 0.0
        var_samp(x) => NULL
        var_pop(x) => 0.0
        SELECT x, max(t) FROM tbl => 2 2024-01-02 22:04:05
        LIMIT 10 OFFSET 0 => 2
        SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY s ORDER BY t DESC) AS n FROM tbl) WHERE n = 1 => \
            2024-01-02 22:04:05 2024-01-04 10:04:05 2 5 ab,part 1
        GROUP BY 1 => 2
        SELECT s, sum(x) FROM tbl GROUP BY s UNION ALL SELECT NULL, sum(x) FROM tbl => ab,part 2, NULL 2
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT i FROM n => 1, 2, 3
        SELECT 1 => 1";

    fn advise(message: &str, sql: &str) -> Option<String> {
        find(Fault::parse(message)?, sql)
    }

    fn as_statement(spelling: &str) -> String {
        match spelling.split(' ').next() {
            Some("SELECT" | "WITH") => spelling.to_owned(),
            Some("LIMIT" | "GROUP") => format!("SELECT x FROM tbl {spelling}"),
            _ if spelling.contains(" FROM ") => format!("SELECT {spelling}"),
            _ if spelling.contains("'now'") => {
                format!("SELECT (unixepoch({spelling}) - unixepoch()) / 86400")
            }
            _ => format!("SELECT {spelling} FROM tbl"),
        }
    }

    #[test]
    fn every_recommended_spelling_works() {
        let db = database(TABLES);
        let fixed = [COLLATION, NO_PLAN, FULL_TEXT, TRUNC, TIME_BUCKET];
        for hint in SPELLINGS.iter().map(|(_, hint)| hint).chain(&fixed) {
            for spelling in hint.split('`').skip(1).step_by(2) {
                let start = format!("{spelling} => ");
                let expected = RESULTS
                    .lines()
                    .find_map(|line| line.trim_start().strip_prefix(&start));
                assert_eq!(
                    Some(rows(&db, &as_statement(spelling)).as_str()),
                    expected,
                    "{spelling}"
                );
            }
        }
        assert_eq!(
            rows(&db, "SELECT strftime('%m %d %H %M %S %w', t) FROM tbl"),
            "01 02 22 04 05 2"
        );
    }

    #[test]
    fn every_listed_function_is_missing_and_gets_its_own_hint() {
        let db = database(TABLES);
        for (patterns, spelling) in SPELLINGS {
            for call in patterns.split(',').filter(|pattern| pattern.ends_with('(')) {
                let sql = format!("SELECT {}x) FROM tbl", call.to_uppercase());
                assert_eq!(
                    advise(&error(&db, &sql), &sql),
                    Some(format!("in SQLite, write {spelling}"))
                );
            }
        }
    }

    #[test]
    fn a_mistake_of_another_kind_gets_no_hint() {
        let db = database(TABLES);
        for sql in [
            "SELECT nonesuch(x) FROM tbl",
            "SELECT year, top, interval, array FROM tbl",
            "SELECT x FROM tbl WHERE s = 'date_trunc(' /* now() */ AND AND",
            "SELECT x FORM tbl",
            "SELECT len(nonesuch(s)) FROM tbl",
            "SELECT 'ş",
        ] {
            assert_eq!(advise(&error(&db, sql), sql), None, "{sql}");
        }
    }
}
