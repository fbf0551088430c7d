//! Masking of personal data, on SQLite.

use crate::support::{Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, rowgate, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            masking_is_off_by_default,
            personal_data_is_masked,
            other_letters_and_spaced_numbers_are_masked,
            measurements_survive,
            json_text_is_masked_through_its_escapes,
            a_cut_shows_no_half_of_a_match,
            unmasked_columns_match_in_any_case,
            error_messages_are_masked,
            custom_patterns_replace_the_built_in_ones,
            an_invalid_pattern_stops_the_start,
        ],
    );
}

const ON: &str = "[security]\nenable_pii_masking = true\n";
const STAFF: &str = "CREATE TABLE staff (email, remark, citizen);
    INSERT INTO staff VALUES ('ann@example.test', 'call 555-010-4477 about B-204871', 23456789060)";

/// A server on the staff table. `before` goes before its source, and `inside` into it.
fn serve(before: &str, inside: &str) -> (Mcp, Scratch) {
    let scratch = Scratch::new();
    let path = scratch.sqlite("hr.db", STAFF);
    (
        Mcp::with_config(&format!(
            "{before}\n[[sources]]\nname = 'hr'\ndsn = '{path}'\n{inside}"
        )),
        scratch,
    )
}

fn with_pattern(pattern: &str, replacement: &str) -> String {
    format!(
        "{ON}[[security.pii_patterns]]\nname = 'badge'\npattern = '{pattern}'\nreplacement = '{replacement}'\n\
         enabled = true\n"
    )
}

fn masking_is_off_by_default() {
    let (mut mcp, _scratch) = serve("", "");
    assert_eq!(
        mcp.rows("SELECT email, citizen FROM staff"),
        r#"[["ann@example.test",23456789060]]"#
    );
}

fn personal_data_is_masked() {
    let (mut mcp, _scratch) = serve(ON, "");
    let table = mcp.query("SELECT * FROM staff").table();
    assert_eq!(
        table.rows.get(),
        r#"[["***@***.***","call ***-***-**** about B-204871","***********"]]"#
    );
    assert!(!table.truncated);
    assert_eq!(
        mcp.rows("SELECT '5500 0000 0000 0004', '078-05-1120', 'NO9386011117947'"),
        r#"[["****-****-****-****","***-**-****","********************"]]"#
    );
}

fn other_letters_and_spaced_numbers_are_masked() {
    let (mut mcp, scratch) = serve(ON, "");
    let query = "SELECT 'ayş@example.test', 'TR33 0006 1005 1978 6457 8413 26', '0532 111 22 33', 378282246310005, 'bolt'";
    let answer = mcp.query(query);
    assert_eq!(
        answer.rows(),
        r#"[["***@***.***","********************","***-***-****","****-****-****-****","bolt"]]"#
    );
    assert_eq!(answer.json()["masked"], 4);
    let printed = rowgate(&["query", &scratch.file("hr.db"), query])
        .config(ON)
        .run()
        .success();
    assert_contains(&printed, "masked values: 4");
}

fn measurements_survive() {
    let (mut mcp, _scratch) = serve(ON, "");
    let sums = mcp.query("SELECT 1772431200000005, 1772431200000013, sum(citizen + 1) FROM staff");
    assert_eq!(
        sums.rows(),
        "[[1772431200000005,1772431200000013,23456789061]]"
    );
    assert_lacks(&sums.text, "masked");
    assert_eq!(
        mcp.rows(
            "SELECT 1930000000, 101.3250001, 'TT2045', '2031-05-06 07:08:09.123456-0500', x'12345678901a'"
        ),
        r#"[[1930000000,101.3250001,"TT2045","2031-05-06 07:08:09.123456-0500","0x12345678901a"]]"#
    );
}

fn json_text_is_masked_through_its_escapes() {
    let (mut mcp, _scratch) = serve(ON, "");
    let answer = mcp
        .query("SELECT json_object('at', 1930000000, 'tel', 'home' || char(10) || '555-010-4477')");
    assert_eq!(
        answer.json()["rows"][0][0],
        r#"{"at":1930000000,"tel":"home\n***-***-****"}"#
    );
}

fn a_cut_shows_no_half_of_a_match() {
    let (mut mcp, _scratch) = serve(ON, "max_cell_bytes = 100");
    let rows =
        mcp.rows("SELECT printf('%.95c', ' ') || email || printf('%.5000c', ' ') FROM staff");
    assert_contains(&rows, " ***@*…[cut from 5111 bytes]");
}

fn unmasked_columns_match_in_any_case() {
    let (mut mcp, _scratch) = serve(ON, "unmasked_columns = ['EMail']");
    assert_eq!(
        mcp.rows("SELECT email, email AS copy FROM staff"),
        r#"[["ann@example.test","***@***.***"]]"#
    );
}

fn error_messages_are_masked() {
    let (mut mcp, _scratch) = serve(ON, "");
    let error = mcp
        .query("SELECT json_extract('{}', email) FROM staff")
        .error();
    assert_contains(&error, "***@***.***");
    assert_lacks(&error, "ann@");
}

fn custom_patterns_replace_the_built_in_ones() {
    let (mut mcp, _scratch) = serve(
        &with_pattern(r"B-(?P<site>\d{2})\d{4}", "B-${site}****"),
        "",
    );
    assert_eq!(
        mcp.rows("SELECT email, remark FROM staff"),
        r#"[["ann@example.test","call 555-010-4477 about B-20****"]]"#
    );
}

fn an_invalid_pattern_stops_the_start() {
    let config = with_pattern("B-(", "x") + "[[sources]]\nname = 'demo'\ndsn = 'demo:'";
    assert_contains(
        &rowgate(&["serve"]).config(&config).run().failure(2),
        ":5: security.pii_patterns.pattern",
    );
}
