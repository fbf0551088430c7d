//! The audit log on a disk that hangs or is full, and the thread that writes to it.

use std::fs::{self, File};
use std::path::Path;

use serde_json::json;

use super::{SQLITE, Site, write};
use crate::relay_protocol::{needs, rows, run_sql, source};
use crate::reload::figures;
use crate::support::relay::Relay;
use crate::support::{
    LEGACY, Mcp, Need, Suite, assert_contains, rowgate_behind, tests, wait_until,
};

const FULL_DISK: Need = Need::Machine(|| Path::new("/dev/full").exists(), "/dev/full");

pub fn register(suite: &mut Suite) {
    suite.add(
        &[SQLITE],
        tests![
            a_limit_on_file_size_is_like_a_full_disk,
            a_disk_that_hangs_stops_only_writes,
            the_writer_runs_only_for_a_line
        ],
    );
    suite.add(
        &needs(&[SQLITE, FULL_DISK]),
        tests![reads_go_on_when_the_disk_is_full],
    );
}

fn a_disk_that_hangs_stops_only_writes() {
    let site = Site::new();
    let log = File::create(site.0.file("audit.log")).unwrap();
    log.lock().unwrap();
    let mut mcp = site.with_writes(&site.config("[security]\nquery_timeout = '2s'"));
    assert_contains(
        &write(&mut mcp, "DELETE FROM staff WHERE id = 1").error(),
        "nothing was changed",
    );
    assert_contains(
        &write(&mut mcp, "SELECT count(*) AS n FROM staff").ok(),
        r#"{"n":3}"#,
    );
    log.unlock().unwrap();
    let outcomes: Vec<_> = site
        .lines(3)
        .iter()
        .map(|line| line["outcome"].clone())
        .collect();
    assert_eq!(outcomes, ["started", "refused", "ok"]);
}

fn the_writer_runs_only_for_a_line() {
    let writer_status = |mcp: &Mcp| {
        let threads = fs::read_dir(format!("/proc/{}/task", mcp.pid())).unwrap();
        let mut statuses =
            threads.flat_map(|thread| fs::read_to_string(thread?.path().join("status")));
        statuses.find(|status| status.starts_with("Name:\taudit\n"))
    };
    let site = Site::new();
    let mut off = Mcp::with_config(&site.source("db"));
    off.rows("SELECT 1");
    let mut on = Mcp::with_config(&site.config(""));
    assert_eq!((writer_status(&off), writer_status(&on)), (None, None));
    on.rows("SELECT 1");
    site.lines(1);
    wait_until("the writer sleeps through half a second", || {
        let switches = || {
            writer_status(&on)
                .unwrap()
                .split_once("voluntary_ctxt")
                .unwrap()
                .1
                .to_owned()
        };
        let before = switches();
        std::thread::sleep(std::time::Duration::from_millis(500));
        switches() == before
    });
}

fn a_limit_on_file_size_is_like_a_full_disk() {
    let site = Site::new();
    let config = site.source("db") + "readonly = false\nallow_writes = true\n";
    let log = site.0.write("audit.log", "{}\n".repeat(30_000));
    let wrapper = ["/bin/sh", "-c", "ulimit -f 64; exec \"$@\"", "sh"].map(String::from);
    let command =
        rowgate_behind(&wrapper, &["serve"]).config(&format!("{config}[audit]\npath = '{log}'"));
    let mut mcp = Mcp::start(command, LEGACY);
    assert_eq!(mcp.rows("SELECT count(*) FROM staff"), "[[3]]");
    let write = mcp.call(
        "execute_write",
        json!({"query": "DELETE FROM staff WHERE id = 1"}),
    );
    assert_contains(&write.error(), "nothing was changed");
    assert_eq!(mcp.rows("SELECT count(*) FROM staff"), "[[3]]");
    assert_contains(&mcp.finish().stderr, "File too large");
}

fn reads_go_on_when_the_disk_is_full() {
    let (mut relay, mut agent) =
        Relay::with_agent(&(source("demo", "demo:") + "[audit]\npath = '/dev/full'"));
    for _ in 0..3 {
        assert_eq!(
            rows(run_sql(&mut relay, "demo", "SELECT 1 AS n")),
            json!([{"n": 1}])
        );
    }
    wait_until("each loss is counted", || {
        figures(&mut relay)["audit_lost"] == 3
    });
    agent.wait_for_log("No space left");
    assert_eq!(agent.log().matches("cannot write the audit log").count(), 1);
}
