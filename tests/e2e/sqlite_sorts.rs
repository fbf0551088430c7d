//! Sorts that do not fit in memory, and the bounds on their temporary files.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use crate::sqlite::{NUMBERS, open_files};
use crate::support::{
    LEGACY, Mcp, Need, Scratch, Suite, assert_contains, rowgate, tests, wait_until,
};

const NEEDS: &[Need] = &[Need::Feature("sqlite")];
const ROOMY: &str = "query_timeout = '55s'";

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            every_kind_of_sort_spills_and_is_right,
            a_deep_page_is_the_one_that_sqlite_gives,
            a_distinct_that_times_out_names_the_faster_way,
            a_file_with_large_pages_sorts_too,
            the_files_are_private_nameless_and_gone_after_a_cancel,
            an_endless_sort_stops_at_max_temp_bytes,
            without_temporary_files_a_small_sort_works_and_a_large_one_says_what_to_set,
            the_daily_allowance_runs_out,
            a_runaway_sort_never_fails_another,
            sorts_that_do_not_fit_together_take_turns,
            an_untrusted_config_cannot_choose_the_folder,
        ],
    );
    let has_memory_folder =
        || fs::read_to_string("/proc/mounts").is_ok_and(|it| it.contains(" /dev/shm tmpfs "));
    let needs = [
        NEEDS,
        &[Need::Machine(has_memory_folder, "a tmpfs at /dev/shm")],
    ]
    .concat();
    suite.add(&needs, tests![a_folder_in_memory_is_passed_over]);
}

/// The build's own folder, since `/tmp` may live in memory.
fn folder_on_disk() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn serve_in(folder: &Path, security: &str) -> Mcp {
    let sources = "[[sources]]\nname = 'a'\ndsn = 'demo:'\n[[sources]]\nname = 'b'\ndsn = 'demo:'";
    Mcp::with_config(&format!(
        "[security]\ntemp_dir = '{}'\n{ROOMY}\n{security}\n{sources}",
        folder.display()
    ))
}

/// Sorts about `megabytes` in rows of 1,000 bytes. Its answer is `[[1000]]` for each megabyte.
fn sort_of(megabytes: u32) -> String {
    format!(
        "{NUMBERS} SELECT i FROM (SELECT i, printf('%1000d', -i) AS text FROM n LIMIT {megabytes}000)
         GROUP BY text ORDER BY i DESC LIMIT 1"
    )
}

fn send(mcp: &mut Mcp, source: &str, sql: &str) -> u64 {
    mcp.send_call(
        "query_database",
        json!({"source_name": source, "query": sql}),
    )
}

fn ask(mcp: &mut Mcp, sql: &str) -> crate::support::Answer {
    let call = send(mcp, "a", sql);
    mcp.answer(call)
}

fn endless_sort() -> String {
    format!("{NUMBERS} SELECT printf('%1000d', i) FROM n ORDER BY -i")
}

fn every_kind_of_sort_spills_and_is_right() {
    let folder = folder_on_disk();
    let mut spilling = serve_in(folder.path(), "");
    let mut in_memory = serve_in(folder.path(), "max_temp_bytes = 0");
    let rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 30011),
                r AS (SELECT printf('%400d', i * 7919 % 30011) AS text FROM n)";
    for (rest, right) in [
        (
            "SELECT count(*), sum(c) FROM (SELECT count(*) AS c FROM r GROUP BY text)",
            "[[30011,30011]]",
        ),
        ("SELECT count(DISTINCT text) FROM r", "[[30011]]"),
        (
            "SELECT text + 0 FROM r ORDER BY text LIMIT 2 OFFSET 29000",
            "[[29000],[29001]]",
        ),
        (
            "SELECT sum(d) FROM (SELECT text - lag(text) OVER (ORDER BY text) AS d FROM r)",
            "[[30010]]",
        ),
        (
            "SELECT count(*) FROM (SELECT text FROM r UNION SELECT text FROM r)",
            "[[30011]]",
        ),
        (
            "SELECT count(*) FROM r WHERE text IN (SELECT text FROM r)",
            "[[30011]]",
        ),
    ] {
        let sql = format!("{rows} {rest}");
        assert_eq!(ask(&mut spilling, &sql).rows(), right, "{rest}");
        assert_contains(&ask(&mut in_memory, &sql).error(), "max_temp_bytes = 0");
    }
}

/// rowgate cuts such a page out of a whole sort. The test's own SQLite says what it must hold, ties included.
fn a_deep_page_is_the_one_that_sqlite_gives() {
    let data = Scratch::new();
    let rows = format!("{NUMBERS} SELECT i AS id, i * 7919 % 101 AS v FROM n LIMIT 130000");
    let file = data.sqlite(
        "a.db",
        &format!("CREATE TABLE r AS {rows}; CREATE TABLE few AS SELECT 125000 AS n"),
    );
    let reference = rusqlite::Connection::open(&file).unwrap();
    let mut mcp = Mcp::serve(&[&file]);
    for sql in [
        "SELECT id FROM r ORDER BY v LIMIT 5 OFFSET 125000",
        "SELECT id FROM r ORDER BY v DESC LIMIT 125000, 5; -- the offset comes first",
        "SELECT id FROM r ORDER BY v LIMIT -1 OFFSET 129997",
        "SELECT id FROM r ORDER BY v LIMIT 0 OFFSET 125000",
        "SELECT id FROM r ORDER BY v LIMIT 5 OFFSET 140000",
        "SELECT id FROM r ORDER BY v LIMIT '2' OFFSET 1.25e5",
        "SELECT id FROM r ORDER BY v LIMIT 2 -- two\n OFFSET (SELECT count(*) - 9 FROM r ORDER BY 1 LIMIT 1)",
        "SELECT DISTINCT id / 2 FROM r UNION ALL SELECT v FROM r ORDER BY 1 LIMIT 3 OFFSET 140000",
        "SELECT id FROM (SELECT * FROM r LIMIT 126000) ORDER BY v LIMIT 3 OFFSET 125000",
        "SELECT id FROM r ORDER BY rowid LIMIT 3 OFFSET 125000",
        "WITH few AS (SELECT 126000 AS n) SELECT id FROM r ORDER BY v LIMIT 3 OFFSET (SELECT n FROM few)",
    ] {
        let mut statement = reference.prepare(sql).unwrap();
        let right = statement
            .query_map([], |row| Ok([row.get::<_, i64>(0)?]))
            .unwrap();
        assert_eq!(
            mcp.rows(sql),
            json!(right.map(Result::unwrap).collect::<Vec<_>>()).to_string(),
            "{sql}"
        );
    }
    let sql = "SELECT id FROM r WHERE id > :least ORDER BY -id LIMIT :size OFFSET :skip";
    let arguments = json!({"query": sql, "params": {"least": 7, "size": 2, "skip": 129992}});
    assert_eq!(mcp.call("query_database", arguments).rows(), "[[8]]");

    let source = format!("[[sources]]\nname = 'a'\ndsn = '{file}'");
    let mut in_memory = Mcp::with_config(&format!("[security]\nmax_temp_bytes = 0\n{source}"));
    let first_of_many =
        in_memory.rows("SELECT id FROM r ORDER BY printf('%100d', id) DESC LIMIT 1000000");
    assert!(first_of_many.starts_with("[[130000],[129999],"));
    // The whole sort does not fit in memory, and the rows up to the page do.
    let repeated =
        "SELECT id FROM r, (VALUES (1), (2), (3), (4), (5)) ORDER BY +id LIMIT 1 OFFSET 100000";
    assert_eq!(in_memory.rows(repeated), "[[20001]]");
}

fn a_distinct_that_times_out_names_the_faster_way() {
    let folder = folder_on_disk();
    let config = "[[sources]]\nname = 'a'\ndsn = 'demo:'\nquery_timeout = '3s'";
    let mut mcp = Mcp::start(
        rowgate(&["serve"])
            .config(config)
            .env("TMPDIR", folder.path()),
        LEGACY,
    );
    // On a busy machine rowgate's own timeout may come first, which has no advice.
    wait_until("the error has the advice", || {
        mcp.query(&format!(
            "{NUMBERS} SELECT count(DISTINCT randomblob(300)) FROM n"
        ))
        .error()
        .contains("GROUP BY x")
    });
}

fn a_file_with_large_pages_sorts_too() {
    let data = Scratch::new();
    let file = data.sqlite("a.db", "PRAGMA page_size = 65536; CREATE TABLE t (n)");
    let folder = folder_on_disk();
    let mut mcp = Mcp::start(
        rowgate(&["serve", &file]).env("TMPDIR", folder.path()),
        LEGACY,
    );
    assert_eq!(mcp.rows(&sort_of(60)), "[[60000]]");
}

fn the_files_are_private_nameless_and_gone_after_a_cancel() {
    let folder = folder_on_disk();
    let mut mcp = Mcp::start(
        rowgate(&["serve", "demo:"]).env("TMPDIR", folder.path()),
        LEGACY,
    );
    let call = mcp.send_query(&format!("{NUMBERS} SELECT i FROM n ORDER BY -i"));
    let spilled = |mcp: &Mcp| {
        let mut files = open_files(mcp)
            .into_iter()
            .filter(|(_, name)| Path::new(name).starts_with(folder.path()));
        files.find_map(|(link, _)| fs::metadata(link).ok().filter(|file| file.len() > 0))
    };
    wait_until("the sort has spilled", || spilled(&mcp).is_some());
    let file = spilled(&mcp).unwrap();
    assert_eq!(file.nlink(), 0);
    assert_eq!(file.mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    mcp.cancel(call);
    wait_until("its file is gone", || spilled(&mcp).is_none());
}

fn an_endless_sort_stops_at_max_temp_bytes() {
    let folder = folder_on_disk();
    let mut mcp = serve_in(folder.path(), "max_temp_bytes = 20_000_000");
    for rest in [
        "printf('%1000d', i) FROM n ORDER BY -i",
        "printf('%1000d', i), count(*) FROM n GROUP BY 1",
        "count(DISTINCT printf('%500d', i)) FROM n",
        "sum(i) OVER (), printf('%1000d', i) FROM n",
    ] {
        assert_contains(
            &ask(&mut mcp, &format!("{NUMBERS} SELECT {rest}")).error(),
            "max_temp_bytes (20000000 bytes)",
        );
    }
    assert_eq!(ask(&mut mcp, &sort_of(10)).rows(), "[[10000]]");
}

fn without_temporary_files_a_small_sort_works_and_a_large_one_says_what_to_set() {
    let folder = folder_on_disk();
    let missing = folder.path().join("missing");
    let mut mcp = serve_in(&missing, "");
    let small =
        format!("{NUMBERS} SELECT i % 3, count(*) FROM (SELECT i FROM n LIMIT 150000) GROUP BY 1");
    assert_eq!(
        ask(&mut mcp, &small).rows(),
        "[[0,50000],[1,50000],[2,50000]]"
    );
    let error = ask(&mut mcp, &sort_of(10)).error();
    assert_contains(&error, "set temp_dir in [security]");
    assert_contains(&error, &missing.display().to_string());

    let data = Scratch::new();
    let source = format!(
        "[[sources]]\nname = 'a'\ndsn = '{}'",
        data.sqlite("a.db", "CREATE TABLE t (n)")
    );
    let config = format!("[security]\ntemp_dir = '{}'\n{source}", missing.display());
    assert_contains(
        &rowgate(&["check"]).config(&config).run().success(),
        "large sorts will fail",
    );
}

fn a_folder_in_memory_is_passed_over() {
    let memory = TempDir::new_in("/dev/shm").unwrap();
    let error = ask(&mut serve_in(memory.path(), ""), &sort_of(10)).error();
    assert_contains(&error, "it lives in memory");
    assert_contains(&error, "set temp_dir");
}

fn the_daily_allowance_runs_out() {
    let folder = folder_on_disk();
    let mut mcp = serve_in(folder.path(), "max_temp_bytes_per_day = 18_000_000");
    assert_eq!(ask(&mut mcp, &sort_of(10)).rows(), "[[10000]]");
    let call = send(&mut mcp, "b", &sort_of(10));
    assert_contains(
        &mcp.answer(call).error(),
        "max_temp_bytes_per_day (18000000 bytes)",
    );
    assert_eq!(ask(&mut mcp, &sort_of(2)).rows(), "[[2000]]");
}

fn a_runaway_sort_never_fails_another() {
    let folder = folder_on_disk();
    let mut mcp = serve_in(folder.path(), "max_temp_bytes = 20_000_000");
    for _ in 0..5 {
        let runaway = send(&mut mcp, "b", &endless_sort());
        assert_eq!(ask(&mut mcp, &sort_of(8)).rows(), "[[8000]]");
        assert_contains(&mcp.answer(runaway).error(), "max_temp_bytes");
    }
}

fn sorts_that_do_not_fit_together_take_turns() {
    let folder = folder_on_disk();
    let mut mcp = serve_in(folder.path(), "max_temp_bytes = 20_000_000");
    let calls = ["a", "b", "a", "b"].map(|source| send(&mut mcp, source, &sort_of(14)));
    calls
        .into_iter()
        .for_each(|call| assert_eq!(mcp.answer(call).rows(), "[[14000]]"));
}

fn an_untrusted_config_cannot_choose_the_folder() {
    let config = "security:\n  temp_dir: /nowhere\nsources:\n  - name: a\n    dsn: 'demo:'";
    let outcome = rowgate(&["query", "a", &sort_of(1)])
        .file("coremcp.yaml", config)
        .run();
    assert_contains(&outcome.stderr, "temp_dir: counts only in a trusted file");
}
