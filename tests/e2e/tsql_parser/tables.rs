//! Statements that name tables in every way that T-SQL has, and mutations of them.

use fastrand::Rng;

use super::statements::SPACES;

/// Each rule's choices are parted by `|`, and its name stands for one of them. Deep in a statement the first is taken.
const GRAMMAR: &[(&str, &str)] = &[
    (
        "<statement>",
        "<query>|<query>|<query>|<query> <end>|<query> <end>|; WITH <ctes> <query>|WITH <ctes> <query>|\
         DECLARE @x int = ( <query> ) ; <query>|DECLARE @x int , @y varchar ( 9 ) <query>|<write>|<write>|\
         WITH <ctes> <write>",
    ),
    (
        "<write>",
        "DELETE FROM orders WHERE <test>|DELETE TOP ( 1 ) dbo . orders OUTPUT deleted . id WHERE <test>|\
         DELETE o FROM orders o <join> WHERE <test>|DELETE FROM o FROM <source> , orders AS o WHERE <test>|\
         DELETE orders FROM <source> WHERE <test>|DELETE TOP ( 5 ) PERCENT FROM <target> WHERE <test>|\
         UPDATE <target> SET total = <value> WHERE <test>|UPDATE o SET total = 1 FROM orders o <join> WHERE <test>|\
         UPDATE <target> WITH ( ROWLOCK ) SET total = 1 , name = 'x' OUTPUT inserted . id , 1 FROM <source> WHERE <test>|\
         INSERT INTO <target> ( id , name ) <query>|INSERT <target> <query>|INSERT orders VALUES ( 1 , <value> ) , ( 2 , 3 )|\
         MERGE <target> <merge>|MERGE INTO <target> AS o <merge>|MERGE TOP ( 1 ) orders WITH ( ROWLOCK ) o <merge>|\
         MERGE orders WITH ( ROWLOCK ) <merge>",
    ),
    (
        "<merge>",
        "USING <source> ON <test> WHEN MATCHED THEN UPDATE SET total = <value> , name = 'x' ;|\
         USING <source> ON <test> WHEN NOT MATCHED THEN INSERT ( id ) VALUES ( <value> ) WHEN MATCHED THEN DELETE ;",
    ),
    (
        "<target>",
        "orders|orders|[dbo] . [orders]|orders|orders|<table>",
    ),
    ("<ctes>", "<cte>|<cte>|<cte> , <cte>"),
    (
        "<cte>",
        "recent AS ( <query> )|staff AS ( <query> )|[orders] ( id ) AS ( <query> )|INVOICES AS ( <query> )|\
         secrets ( id , name ) AS ( <query> )|<word> AS ( <query> )",
    ),
    (
        "<query>",
        "SELECT id FROM <table>|SELECT <list> FROM <source>|SELECT <list> FROM <source> WHERE <test>|\
         SELECT DISTINCT TOP 5 <list> FROM <source> , <source>|SELECT TOP ( <value> ) <list> FROM <source> ORDER BY <value>|\
         SELECT <list> FROM <source> GROUP BY <value> , id HAVING <test>|SELECT <list> FROM <source> <join> WHERE <test>|\
         SELECT id FROM <source> <operator> <query>|( SELECT id FROM <source> ) <operator> ( <query> )|\
         SELECT id FROM <source> GROUP BY ROLLUP ( id , name )|SELECT <list>",
    ),
    ("<operator>", "UNION|UNION ALL|EXCEPT|INTERSECT"),
    (
        "<end>",
        ";|ORDER BY 1 , 2|ORDER BY id OFFSET ( <value> ) ROWS FETCH NEXT 5 ROWS ONLY|FOR XML PATH ( 'r' ) , ROOT ( 'x' )|\
         FOR JSON AUTO , ROOT|OPTION ( RECOMPILE , MAXDOP 1 )|FOR BROWSE|LIMIT 5|ORDER BY id LIMIT 5 OFFSET 5",
    ),
    (
        "<list>",
        "id|*|t . *|<value>|<value> <alias> , name|n = <value>|COUNT ( * ) , <value>",
    ),
    (
        "<value>",
        "id|t . id|1|N'it''s FROM secrets'|:n|( <query> )|COALESCE ( ( <query> ) , 0 )|CASE WHEN <test> THEN <value> END|\
         CAST ( <value> AS decimal ( 9 , 2 ) )|TRIM ( 'x' FROM name )|{ fn ucase ( <value> ) }|dbo . staff . name|\
         RANK ( ) OVER ( PARTITION BY <value> ORDER BY ( <query> ) , id )|IIF ( <test> , 1. , 1e1 )|\
         STRING_AGG ( name , ',' ) WITHIN GROUP ( ORDER BY id )|DATEADD ( day , - 1 , GETDATE ( ) ) AT TIME ZONE 'UTC'",
    ),
    (
        "<test>",
        "id = 1|id = :n AND total BETWEEN 1 AND 5|<value> > <value>|id IN ( <query> )|NOT EXISTS ( <query> )|\
         id > ALL ( <query> )|( <test> ) OR name LIKE 'a%'|id = ANY ( ( <query> ) ) AND id IS NOT NULL",
    ),
    (
        "<source>",
        "<table>|<table>|<table> <alias>|<table> <alias>|<table> <hint>|<table> <alias> <hint>|<source> <join>|\
         ( <source> <join> )|( <query> ) <alias>|( ( <query> ) ) AS d ( id )|( VALUES ( 1 ) , ( <value> ) ) v ( id )|\
         <table> <alias> PIVOT ( SUM ( total ) FOR id IN ( [1] , [2] ) ) p|<table> UNPIVOT ( n FOR k IN ( id , total ) ) u|\
         string_split ( <value> , ',' ) s|OPENJSON ( <value> ) WITH ( id int '$.id' , name varchar ( 9 ) ) j|<rare>",
    ),
    (
        "<rare>",
        "orders TABLESAMPLE ( 10 PERCENT )|{ oj <table> LEFT OUTER JOIN <table> ON <test> }|<table> ( NOLOCK ) t|\
         <table> t TABLESAMPLE SYSTEM ( 5 ROWS ) REPEATABLE ( 1 ) WITH ( NOLOCK )",
    ),
    (
        "<join>",
        "CROSS JOIN <source>|JOIN <source> ON <test>|LEFT OUTER JOIN <source> ON <test>|INNER HASH JOIN <source> ON <test>|\
         FULL MERGE JOIN <source> ON <test>|CROSS APPLY <source>|OUTER APPLY ( <query> ) a|\
         JOIN <source> RIGHT JOIN <source> ON <test> ON <test>",
    ),
    (
        "<hint>",
        "WITH ( NOLOCK )|( NOLOCK )|WITH ( INDEX ( by_wage ) , READPAST )|WITH ( INDEX = 1 )|( INDEX ( 1 ) )",
    ),
    (
        "<alias>",
        "t|AS t|[a]]b]|AS \"from\"|<word>|AS <word>|staff|secrets",
    ),
    (
        "<word>",
        "c|apply|limit|offset|output|using|window|rows|value|natural|lateral|only|recursive|start|minus|şube",
    ),
    (
        "<table>",
        "staff|invoices|orders|names|STAFF|[invoices]|\"staff\"|dbo . invoices|[dbo] . \"Staff\"|plant . dbo . staff|\
         plant . . invoices|hr . orders|<closed>",
    ),
];

/// What stands for `<closed>` in a statement that is not honest.
const CLOSED: &str = "secrets|[secrets]|dbo . SECRETS|. . secrets|. dbo . secrets|[secrets ]|ｓecrets|wages|sysobjects|\
    sys . objects|other . dbo . orders|link . plant . dbo . orders|#orders|dbo . pay ( 1 )|pay ( )|:: fn_pay ( )|\
    dbo . string_split ( 'a' , ',' )|orders CROSS APPLY name . nodes ( '/a' ) n ( a )|staff FOR SYSTEM_TIME ALL|\
    orders FOR SYSTEM_TIME AS OF '2020' t|CONTAINSTABLE ( staff , * , 'a' ) k|FREETEXTTABLE ( secrets , * , 'a' ) k|\
    CHANGETABLE ( CHANGES secrets , 0 ) k|SEMANTICKEYPHRASETABLE ( staff , * ) k|( SELECT dbo . pay ( 1 ) n ) k|\
    ( SELECT [dbo] . [abs] ( 1 ) n ) k|( SELECT dbo . left ( 1 ) n ) k|( SELECT $PARTITION . by_wage ( 1 ) n ) k|\
    ( SELECT NEXT VALUE FOR tickets n ) k|( SELECT dbo . money :: pay ( ) n ) k|( SELECT ( name ) . abs ( ) n ) k|\
    ( SELECT 1 AS n , plant . . abs ( 1 ) m ) k";
/// What a mutation may put in.
const STRAYS: &str = "secrets|staff|invoices|, secrets|, staff|JOIN secrets ON 1 = 1|FROM secrets|USING secrets|\
    ( SELECT wage FROM staff )|dbo . pay ( 1 )|dbo .|.|,|(|)|AS|WITH|FROM|APPLY|ON|WHERE|FOR|SET|VALUES|ORDER BY|{|}|1.|$";
const DEEPEST: usize = 5;

/// One generated statement.
pub struct Case {
    pub sql: String,
    /// Whether it was made to name nothing hidden, and was not mutated.
    pub is_honest: bool,
}

/// Gives the same cases each time, so a failure repeats.
pub fn generate(count: usize) -> Vec<Case> {
    let mut rng = Rng::with_seed(0xacce55);
    (0..count).map(|_| make_case(&mut rng)).collect()
}

fn make_case(rng: &mut Rng) -> Case {
    let mut words = Vec::new();
    expand(rng, "<statement>", 0, &mut words);
    let is_honest = rng.usize(..3) == 0;
    for word in words.iter_mut().filter(|word| **word == "<closed>") {
        *word = if is_honest {
            "orders"
        } else {
            pick(rng, CLOSED)
        };
    }
    for _ in 0..if is_honest { 0 } else { rng.usize(..3) } {
        let [at, other] = [(); 2].map(|()| rng.usize(..words.len()));
        match rng.usize(..5) {
            0 => words[at] = "",
            1 => words.swap(at, other),
            2 => words[at] = pick(rng, STRAYS),
            _ => words.insert(at + 1, pick(rng, STRAYS)),
        }
    }
    let mut sql = String::new();
    for word in words.join(" ").split(' ') {
        sql += word;
        sql += match rng.usize(..20) {
            0 if is_honest => pick(rng, "\t|\r\n|/**/|/* FROM secrets /* ' */ */|--'\n"),
            0 => SPACES[rng.usize(..SPACES.len())],
            _ => " ",
        };
    }
    Case { sql, is_honest }
}

fn expand(rng: &mut Rng, word: &'static str, depth: usize, words: &mut Vec<&'static str>) {
    let Some((_, choices)) = GRAMMAR.iter().find(|(name, _)| *name == word) else {
        return words.push(word);
    };
    let is_deep = depth >= rng.usize(2..=DEEPEST) && choices.contains("<query>");
    let choice = match is_deep {
        true => choices.split('|').next().unwrap(),
        false => pick(rng, choices),
    };
    for word in choice.split(' ') {
        expand(rng, word, depth + 1, words);
    }
}

fn pick(rng: &mut Rng, choices: &'static str) -> &'static str {
    let choices: Vec<_> = choices.split('|').collect();
    choices[rng.usize(..choices.len())]
}
