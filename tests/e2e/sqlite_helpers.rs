//! The processes that SQLite runs in: no statement ends rowgate or outlives its cancel, and idle ones give way.

use std::env;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use crate::sqlite::{NEEDS, NUMBERS, ONE_LONG_STEP, serve_with, wait_until_busy};
use crate::support::{Mcp, Scratch, Suite, assert_contains, children, signal, tests, wait_until};

/// A stop takes milliseconds, so this tells it from a statement that runs on, even on a busy machine.
const STOP_LIMIT: Duration = Duration::from_secs(5);

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            deep_statements_give_rows_or_an_error,
            one_long_step_stops_at_its_cancel_and_at_the_timeout,
            generated_statements_neither_end_the_process_nor_run_on,
            a_helper_that_is_killed_fails_one_call_at_most,
            a_helper_ends_with_rowgate,
            a_signal_to_every_process_leaves_a_helper_running,
            idle_connections_give_way,
            a_schema_over_its_limit_is_refused_until_that_is_raised,
        ],
    );
}

fn helpers(mcp: &Mcp) -> Vec<u32> {
    children(mcp.pid()).collect()
}

fn chained_ctes(links: usize, terms: usize, term: &str) -> String {
    let link = |n: usize| {
        format!(
            ", c{n}(v) AS (SELECT v{} FROM c{})",
            term.repeat(terms),
            n - 1
        )
    };
    format!(
        "WITH c0(v) AS (SELECT id FROM lines){} SELECT max(v) FROM c{links}",
        (1..=links).map(link).collect::<String>()
    )
}

fn deep_statements_give_rows_or_an_error() {
    let mut mcp = serve_with("demo:", "max_connections = 1");
    let base: u64 = mcp
        .rows("SELECT max(id) FROM lines")
        .trim_matches(['[', ']'])
        .parse()
        .unwrap();
    for (sql, right) in [
        (
            "SELECT printf('%.*c',24000,'a') LIKE replace(printf('%.*c',24000,'x'),'x','%a')"
                .to_owned(),
            1,
        ),
        (chained_ctes(5, 900, "+1"), base + 4500),
        (chained_ctes(60, 900, "+1"), base + 54_000),
    ] {
        let answer = mcp.query(&sql);
        if answer.is_error {
            assert!(
                ["too deeply", "too large", "out of memory"]
                    .iter()
                    .any(|it| answer.text.contains(it)),
                "{}",
                answer.text
            );
        } else {
            assert_eq!(answer.rows(), format!("[[{right}]]"));
        }
        assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
    }
}

fn one_long_step_stops_at_its_cancel_and_at_the_timeout() {
    let mut mcp = serve_with("demo:", "query_timeout = '3s'\nmax_connections = 1");
    let sql = format!("SELECT {ONE_LONG_STEP}");
    let call = mcp.send_query(&sql);
    wait_until_busy(&mcp);
    mcp.cancel(call);
    wait_until("its process has ended", || helpers(&mcp).is_empty());
    assert_contains(&mcp.query(&sql).error(), "query_timeout");
    wait_until("its process has ended", || helpers(&mcp).is_empty());
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
}

/// `ROWGATE_STATEMENTS` sets how many. It prints the longest time from a cancel to the next call's answer.
fn generated_statements_neither_end_the_process_nor_run_on() {
    let count = env::var("ROWGATE_STATEMENTS").map_or(60, |count| count.parse().unwrap());
    let folder = Scratch::new();
    let file = folder.sqlite(
        "a.db",
        "CREATE TABLE lines (id INTEGER PRIMARY KEY); INSERT INTO lines VALUES (1), (2);
         CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES (replace(hex(zeroblob(20000)), '00', 'a '))",
    );
    let mut mcp = serve_with(&file, "query_timeout = '600s'\nmax_connections = 1");
    let mut longest_stop = Duration::ZERO;
    let mut cancelled = 0;
    let mut crashed = 0;
    for seed in 0..count {
        let sql = hard_statement(&mut Rng::with_seed(seed));
        let call = mcp.send_query(&sql);
        std::thread::sleep(Duration::from_millis(150));
        mcp.cancel(call);
        let began = Instant::now();
        // With one connection, this waits until the statement has really stopped.
        assert_eq!(
            mcp.rows("SELECT count(*) FROM lines"),
            "[[2]]",
            "after seed {seed}: {sql:.200}"
        );
        longest_stop = longest_stop.max(began.elapsed());
        assert!(longest_stop < STOP_LIMIT, "seed {seed} ran on: {sql:.200}");
        match mcp.early_reply(call) {
            Some(reply) => crashed += u32::from(reply.to_string().contains("helper process ended")),
            None => cancelled += 1,
        }
    }
    println!(
        "{count} statements: {cancelled} cancelled, {crashed} ended their helper, longest stop {longest_stop:?}"
    );
    assert!(cancelled > 0, "no statement was costly");
}

/// A statement that recurses deeply in some part of SQLite, or does much work within one step, or both.
fn hard_statement(random: &mut Rng) -> String {
    let size = 1 << random.usize(8..15);
    let nested = |open: &str, core: &str, close: &str| {
        format!("{}{core}{}", open.repeat(size), close.repeat(size))
    };
    let listed = |item: &str, separator: &str| vec![item; size].join(separator);
    match random.u32(0..12) {
        0 => chained_ctes(
            random.usize(2..100),
            random.usize(100..990),
            pick(random, &["+1", "||1", " AND 1", " COLLATE NOCASE"]),
        ),
        1 => chained_ctes(random.usize(10..60), 2, "+v"),
        2 => chained_ctes(
            size,
            1,
            pick(
                random,
                &[
                    "+1",
                    " FROM lines UNION ALL SELECT v",
                    " FROM lines, c0 UNION SELECT v",
                ],
            ),
        ),
        3 => format!(
            "SELECT {}",
            nested(
                pick(
                    random,
                    &["abs(", "(SELECT ", "-(", "(1, ", "coalesce(NULL, "]
                ),
                "1",
                ")"
            )
        ),
        4 => format!("SELECT * FROM {}", nested("(SELECT * FROM ", "lines", ")")),
        5 => format!(
            "SELECT count(*) FROM notes WHERE notes MATCH '{}'",
            listed("a", pick(random, &[" + ", " OR ", " NOT ", "* "]))
        ),
        6 => format!(
            "SELECT snippet(notes, 0, '', '', '', 64) FROM notes('{}')",
            nested("(a OR ", "a", ")")
        ),
        7 => format!(
            "SELECT count(*) FROM json_tree('{}')",
            nested("[", "1", "]")
        ),
        // Thousands of calls with no jump between them, where SQLite never looks for an interrupt.
        8 => {
            let calls = format!("max({})", vec!["instr(big, 'ab')"; 100].join(","));
            format!(
                "WITH t(big) AS MATERIALIZED (SELECT {}) SELECT {} FROM t",
                run_of(3_000_000, "a"),
                vec![calls; size / 64].join(",")
            )
        }
        _ => format!("SELECT length({})", costly_call(random)),
    }
}

fn costly_call(random: &mut Rng) -> String {
    let long = run_of(random.usize(20_000..2_000_000), "a");
    let near_miss = format!("{} || 'b'", run_of(random.usize(10_000..200_000), "a"));
    let pattern = |piece: &str| format!("replace({}, 'x', '{piece}')", run_of(24_000, "x"));
    let object = |first: u32| {
        format!(
            "({NUMBERS} SELECT json_group_object({first} + i || '', 1) FROM (SELECT i FROM n LIMIT 60000))"
        )
    };
    match random.u32(0..9) {
        0 => {
            format!(
                "{}({long}, {} || 'a')",
                pick(random, &["ltrim", "rtrim", "trim"]),
                run_of(100_000, "b")
            )
        }
        1 => format!("instr({long}, {near_miss})"),
        2 => format!("replace({long}, {near_miss}, '')"),
        3 => format!("{long} LIKE {}", pattern("%a")),
        4 => format!("{long} GLOB {}", pattern("*a")),
        5 => format!("{long} LIKE '%' || {} || 'b'", run_of(40_000, "a")),
        6 => format!(
            "unhex({}, {} || 'x')",
            run_of(1_000_000, "x"),
            run_of(500_000, "y")
        ),
        7 => format!("json_patch({}, {})", object(0), object(100_000)),
        _ => format!("{long} REGEXP '(a{{1,50}}){{1,20}}b'"),
    }
}

fn run_of(length: usize, letter: &str) -> String {
    format!("printf('%.*c', {length}, '{letter}')")
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn a_helper_that_is_killed_fails_one_call_at_most() {
    let mut mcp = serve_with("demo:", "max_connections = 1");
    let call = mcp.send_query(&format!("{NUMBERS} SELECT max(i) FROM n"));
    wait_until_busy(&mcp);
    signal(helpers(&mcp)[0], "KILL");
    assert_contains(&mcp.answer(call).error(), "helper process ended");
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");

    let idle = helpers(&mcp)[0];
    signal(idle, "KILL");
    wait_until("the idle helper is dead", || !is_running(idle));
    assert_eq!(mcp.rows("SELECT 2"), "[[2]]");
}

fn a_helper_ends_with_rowgate() {
    for sql in ["SELECT 1".to_owned(), format!("SELECT {ONE_LONG_STEP}")] {
        let mut mcp = serve_with("demo:", "query_timeout = '600s'");
        assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
        let helper = helpers(&mcp)[0];
        mcp.send_query(&sql);
        mcp.result("ping", json!({}));
        mcp.signal("KILL");
        wait_until("the helper has ended", || !is_running(helper));
    }
}

fn a_signal_to_every_process_leaves_a_helper_running() {
    let mut mcp = serve_with("demo:", "");
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
    let helper = helpers(&mcp)[0];
    ["HUP", "INT", "TERM"]
        .into_iter()
        .for_each(|name| signal(helper, name));
    assert_eq!(mcp.rows("SELECT 2"), "[[2]]");
    assert_eq!(helpers(&mcp), [helper]);
}

fn idle_connections_give_way() {
    let folder = Scratch::new();
    let source = |n| {
        let file = folder.sqlite(
            &format!("{n}.db"),
            &format!("PRAGMA synchronous = OFF; CREATE TABLE t AS SELECT {n} AS n"),
        );
        format!("[[sources]]\nname = 's{n}'\ndsn = '{file}'\n")
    };
    let mut mcp = Mcp::with_config(&(0..30).map(source).collect::<String>());
    for n in (0..30).chain(0..3) {
        let arguments = json!({"source_name": format!("s{n}"), "query": "SELECT n FROM t"});
        assert_eq!(
            mcp.call("query_database", arguments).rows(),
            format!("[[{n}]]")
        );
        wait_until("two helpers are left at most", || helpers(&mcp).len() <= 2);
    }
    wait_until("one helper is left", || helpers(&mcp).len() == 1);
}

fn a_schema_over_its_limit_is_refused_until_that_is_raised() {
    let folder = Scratch::new();
    let columns: String = (0..60)
        .map(|n| format!(", field_{n} VARCHAR(40)"))
        .collect();
    let tables: String = (0..600)
        .map(|n| format!("CREATE TABLE t{n} (id{columns});"))
        .collect();
    let file = folder.sqlite("erp.db", &format!("BEGIN; {tables} COMMIT"));
    let error = serve_with(&file, "max_schema_bytes = 1048576")
        .query("SELECT 1")
        .error();
    assert_contains(&error, "max_schema_bytes (1048576 bytes)");
    assert_eq!(
        serve_with(&file, "").rows("SELECT count(*) FROM t599"),
        "[[0]]"
    );
}

/// A process that has ended stays listed until its parent has asked for its status, and so do its other threads.
fn is_running(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/status"))
        .is_ok_and(|status| !(status.contains("(zombie)") && status.contains("Threads:\t1\n")))
}
