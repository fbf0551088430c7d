//! Queries with awkward names and spacing, into which other statements are dropped.

use fastrand::Rng;

/// Each list's choices are parted by `|`. A `~` stands for a name.
const NAMES: &str = "a|a|a|b|[Load]|\"dump\"|[a]]b]|şube|load|dump|disk|throw|receive|send|get|move|first|next|zone|\
    apply|ties|limit|offset|conversation|precision|go";
const STARTS: &str = "||||||; |DECLARE @x int ; |DECLARE @x int = 1 , @y varchar ( 9 ) |DECLARE @x AS dbo . ~ |\
    DECLARE @x int = ( SELECT 1 ) ; WITH c AS ( SELECT 1 a ) |WITH ~ ( a ) AS ( SELECT 1 ) ";
const SELECTS: &str =
    "SELECT|SELECT|SELECT|SELECT DISTINCT|SELECT TOP 5|SELECT TOP ( @n )|SELECT ALL";
const COLUMNS: &str = "~|~|t . ~|1|1.|1e1|0x1F|$|$5|'x'|N'it''s'|*|t . *|NULL|@n|@@spid|1 ~|~ AS ~|~ = 1|~ * ~|- ~|\
    max ( ~ )|max ( ~ ) ~|( SELECT 1 )|isnull ( ( SELECT 1 ) , 2 )|CASE WHEN a = 1 THEN ~ END|CURRENT_USER|\
    ~ COLLATE Turkish_CI_AS|{ fn now ( ) }|~ AT TIME ZONE 'UTC'|rank ( ) OVER ( ORDER BY ~ )";
const TABLES: &str = "||FROM ~|FROM t|FROM t ~|FROM dbo . t AS ~|FROM t WITH ( NOLOCK )|FROM t ( NOLOCK )|FROM ..dbo.t|\
    FROM t JOIN u ~ ON a = ~|FROM ( SELECT 1 a ) ~|FROM t CROSS APPLY ( SELECT 1 a ) ~|FROM t FOR SYSTEM_TIME ALL";
const CLAUSES: &str = "|||WHERE a = ~|WHERE a IS NULL|WHERE a IN ( @n , 2 )|WHERE a LIKE 'x' ESCAPE '!'|GROUP BY ~|\
    GROUP BY a WITH ROLLUP|GROUP BY a HAVING max ( b ) > @n|UNION SELECT ~|UNION ALL ( SELECT 2 )";
const ORDERS: &str = "||ORDER BY 1|ORDER BY ~|ORDER BY a DESC , ~ ASC";
const ENDS: &str =
    "|||||| ;|FOR XML AUTO , ELEMENTS|FOR XML PATH ( 'r' )|FOR BROWSE|OPTION ( FAST 1 )";
const PAGES: &str = "LIMIT 5|LIMIT @n OFFSET 10|LIMIT 3 , 4|OFFSET 2|FETCH FIRST 5 ROWS ONLY|\
    OFFSET 1 ROWS FETCH NEXT ROW ONLY|OFFSET 1 ROWS FETCH NEXT @n ROWS ONLY";
const INTRUDERS: &str = "SELECT 2|( SELECT 2 )|( ( SELECT 2 ) )|WITH d AS ( SELECT 1 a ) ( SELECT 2 )|; SELECT 2|\
    INTO u|DELETE t|EXEC p|THROW|THROW 50000 , 'x' , 1|RECEIVE ~ FROM q|RECEIVE * FROM q|RECEIVE TOP ( 1 ) a FROM q|\
    RECEIVE ( a ) FROM q|RECEIVE LEFT ( a , 1 ) FROM q|SEND ON CONVERSATION @n|END CONVERSATION @n|\
    GET CONVERSATION GROUP @n FROM q|MOVE CONVERSATION @n TO @n|DISABLE TRIGGER ALL ON t|DUMP LOG d WITH NO_LOG|\
    LOAD LOG d FROM e|LOAD HEADERONLY FROM e|DISK INIT NAME = 'x'|lbl:|~:|FETCH ~|FETCH NEXT FROM c|FETCH next ( SELECT 2 )|\
    USE d|CHECKPOINT|RETURN|DECLARE @z int|DECLARE @t TABLE ( a int )|DECLARE c CURSOR FOR|SET @n = 1|\nGO\n p";
pub const SPACES: &[&str] = &[
    "",
    "",
    "\t",
    "\r\n",
    "\u{a0}",
    "\u{1}",
    "/**/",
    "/* /* ' */ */",
    "--'\n",
    "-- x\r",
];

/// One generated statement.
pub struct Case {
    pub sql: String,
    /// The statement without its LIMIT, OFFSET or FETCH, which T-SQL may lack, and without no-break spaces, which
    /// the older parsers take for letters.
    pub unpaged: String,
}

/// Gives the same cases each time, so a failure repeats.
pub fn generate(count: usize) -> Vec<Case> {
    let mut rng = Rng::with_seed(0x5eed);
    (0..count).map(|_| case(&mut rng)).collect()
}

fn case(rng: &mut Rng) -> Case {
    let mut parts = vec![pick(rng, STARTS), pick(rng, SELECTS), pick(rng, COLUMNS)];
    if rng.bool() {
        parts.push(format!(", {}", pick(rng, COLUMNS)));
    }
    parts.extend([pick(rng, TABLES), pick(rng, CLAUSES), pick(rng, ORDERS)]);
    let mut end = pick(rng, ENDS);
    let page = if rng.usize(..3) == 0 {
        pick(rng, PAGES)
    } else {
        String::new()
    };
    if page.is_empty() && rng.usize(..4) > 0 {
        parts.push(std::mem::take(&mut end));
        // Most go last, where they leave the text valid.
        parts.truncate(rng.usize(3..=parts.len()));
        let place = if rng.usize(..5) > 0 {
            parts.len()
        } else {
            rng.usize(..parts.len())
        };
        parts.insert(place, pick(rng, INTRUDERS));
    }
    let mut query = String::new();
    for word in parts.join(" ").split(' ').filter(|word| !word.is_empty()) {
        query += word;
        query += if rng.usize(..12) == 0 {
            SPACES[rng.usize(..SPACES.len())]
        } else {
            " "
        };
    }
    Case {
        sql: format!("{query} {page} {end}"),
        unpaged: format!("{query} {end}").replace('\u{a0}', " "),
    }
}

fn pick(rng: &mut Rng, choices: &str) -> String {
    let choices: Vec<_> = choices.split('|').collect();
    let mut choice = choices[rng.usize(..choices.len())].to_owned();
    while choice.contains('~') {
        choice = choice.replacen('~', &pick(rng, NAMES), 1);
    }
    choice
}
