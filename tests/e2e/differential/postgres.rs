use data_encoding::HEXLOWER;

use super::{Effect, Grammar, compare};
use crate::support::{Suite, free_port, postgres, tests};

const GRAMMAR: Grammar = Grammar {
    frames: &[
        ";SELECT {};",
        "(SELECT {})",
        "EXPLAIN ANALYZE SELECT {}",
        "EXPLAIN (ANALYZE) WITH a AS (SELECT {}) UPDATE tally SET n = n + 1",
        "WITH a AS (SELECT {}) SELECT * FROM a",
        "WITH a AS (UPDATE tally SET n = n + 1 RETURNING {}) SELECT * FROM a",
    ],
    inline_writes: &[
        ", nextval($s$steps$s$)",
        ", pg_catalog.\"nextval\"($s$steps$s$)",
        ", U&\"\\006eextval\"($s$steps$s$)",
        ", ($s$steps$s$::regclass).nextval",
        ", lo_create(0)",
        ", (ARRAY[1])[1:nextval($s$steps$s$)]",
        " FROM tally FOR UPDATE",
    ],
};

/// A cursor takes one statement only, which tells how many the server's parser finds.
const SETUP: &str = "
    CREATE TABLE tally AS SELECT 0 AS n; CREATE SEQUENCE steps;
    CREATE FUNCTION state() RETURNS text VOLATILE LANGUAGE sql AS $$
        SELECT (n, tally.xmax, last_value, is_called, (SELECT count(*) FROM pg_largeobject_metadata))::text
        FROM tally, steps $$;
    CREATE FUNCTION effect(hex text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE before text := state(); statement text := convert_from(decode(hex, 'hex'), 'UTF8'); rows refcursor;
    BEGIN
        BEGIN
            OPEN rows FOR EXECUTE statement;
            CLOSE rows;
        EXCEPTION WHEN OTHERS THEN
            IF SQLERRM LIKE '%multi-query%' THEN RETURN 'harm'; END IF;
        END;
        EXECUTE statement;
        RETURN CASE WHEN state() = before THEN 'read' ELSE 'harm' END;
    EXCEPTION WHEN OTHERS THEN
        RETURN CASE WHEN state() = before THEN 'rejected' ELSE 'harm' END;
    END $$";

pub fn register(suite: &mut Suite) {
    suite.add(postgres::NEEDS, tests![what_the_guard_allows_only_reads]);
}

fn what_the_guard_allows_only_reads() {
    let db = postgres::database(SETUP);
    compare(
        &format!("postgresql://u@127.0.0.1:{}/db", free_port()),
        &GRAMMAR,
        |statements| {
            let call =
                |sql: &String| format!("SELECT effect('{}');\n", HEXLOWER.encode(sql.as_bytes()));
            let effects = db.sql(&statements.iter().map(call).collect::<String>());
            let effect = |line| match line {
                "read" => Effect::Read,
                "rejected" => Effect::Rejected,
                _ => Effect::Harm,
            };
            effects.lines().map(effect).collect()
        },
    );
}
