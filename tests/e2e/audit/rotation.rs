//! How the audit log rotates, and keeps its lines whole.

use std::fs::File;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{SQLITE, Site};
use crate::support::{Mcp, Suite, assert_lacks, rowgate, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[SQLITE],
        tests![
            two_processes_rotate_one_log_within_its_bound,
            the_longest_line_fits_the_smallest_file,
            a_linked_log_rotates_beside_its_target,
            half_a_line_spoils_no_other
        ],
    );
}

fn two_processes_rotate_one_log_within_its_bound() {
    for keep in [1, 3, 100] {
        let site = Site::new();
        let config = site.config(&format!("max_bytes = 2048\nkeep = {keep}"));
        let mut servers = [Mcp::with_config(&config), Mcp::with_config(&config)];
        for number in 0..200 {
            servers[number % 2].send_query(&format!("SELECT 1 AS n{number}"));
        }
        for server in servers {
            assert_lacks(&server.finish().stderr, "audit");
        }
        let files = site.files();
        assert!(files.iter().all(|text| text.len() <= 2048));
        let lines = files.iter().flat_map(|text| text.lines());
        let lines: Vec<Value> = lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        if keep == 100 {
            assert_eq!(lines.len(), 200);
        } else {
            assert_eq!(files.len(), keep);
        }
    }
}

fn the_longest_line_fits_the_smallest_file() {
    let site = Site::new();
    let mut mcp = Mcp::with_config(&site.config("max_bytes = 1024\nkeep = 9"));
    mcp.query(&format!("SELECT 1 AS [{}]", "é\"\u{1}".repeat(3000)));
    mcp.request("tools/call", json!({"name": "\u{1}".repeat(9000)}));
    mcp.finish();
    assert!(site.files().iter().all(|text| text.len() <= 1024));
    let text = site.files().concat();
    assert_eq!(text.matches("…\"").count(), 2, "{text}");
    text.lines()
        .for_each(|line| drop(serde_json::from_str::<Value>(line).unwrap()));
}

fn a_linked_log_rotates_beside_its_target() {
    let site = Site::new();
    let stick = Site::new();
    symlink(stick.0.file("audit.log"), site.0.file("audit.log")).unwrap();
    let mut mcp = Mcp::with_config(&site.config("max_bytes = 1024\nkeep = 2"));
    (0..20).for_each(|_| drop(mcp.rows("SELECT 1")));
    mcp.finish();
    assert_eq!((site.files().len(), stick.files().len()), (1, 2));
}

fn half_a_line_spoils_no_other() {
    let site = Site::new();
    let mut killed = Mcp::with_config(&site.config(""));
    (0..2).for_each(|_| drop(killed.rows("SELECT 1")));
    site.lines(2);
    drop(killed);
    // A kill cannot be timed to land inside one write, so the cut is made here.
    let file = File::options()
        .write(true)
        .open(site.0.file("audit.log"))
        .unwrap();
    file.set_len(file.metadata().unwrap().len() - 40).unwrap();
    rowgate(&["query"])
        .config(&site.config(""))
        .args(&["db", "SELECT 2"])
        .run()
        .success();
    let text = site.0.read("audit.log");
    let whole: Vec<_> = text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).is_ok())
        .collect();
    assert_eq!(whole, [true, false, true]);
}
