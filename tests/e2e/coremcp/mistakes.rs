//! Which mistakes in `coremcp.yaml` are errors and which are warnings, and what their messages say.

use serde_json::json;

use super::{YAML, dummy, serve, with_yaml};
use crate::support::{Need, Suite, assert_contains, assert_lacks, rowgate, tests};

const DUMMY_ROWS: &str = r#"[{"result":"This is a dummy result"}]"#;

pub fn register(suite: &mut Suite) {
    suite.add(
        &[YAML],
        tests![
            what_coremcp_lets_pass_is_a_warning,
            mistakes_name_the_line_and_no_value,
            aliases_and_nesting_are_bounded
        ],
    );
    suite.add(
        &[YAML, Need::Feature("sqlite")],
        tests![a_misspelt_or_misplaced_safeguard_is_an_error],
    );
}

fn a_misspelt_or_misplaced_safeguard_is_an_error() {
    for (yaml, key) in [
        (
            "security: {enable_pii_maskng: true}",
            "security.enable_pii_maskng",
        ),
        ("securty: {enable_pii_masking: true}", "securty"),
        ("security:\nblocked_keywords: [staff]", "blocked_keywords"),
        (
            "security: {Blocked-Keyword: [staff]}",
            "security.Blocked-Keyword",
        ),
    ] {
        let error = with_yaml(&["serve"], &format!("{}{yaml}", dummy("d")))
            .run()
            .failure(2);
        assert_contains(&error, &format!("{key}: unknown key"));
    }
}

fn what_coremcp_lets_pass_is_a_warning() {
    let mut mcp = serve(
        "logging: {level: loud}
sources:
  - {name: d, type: dummy, description: earlier}
  - {name: d, type: dummy, dsn: never examined, redonly: true}
  - {name: big, type: db2, dsn: 'db2://h'}
  - {name: blank, type: postgres}
  - {name: absent, type: oracle, dsn: 'oracle://127.0.0.1:1/x'}",
    );
    let sources = mcp.call("list_sources", json!({})).ok();
    ["earlier", "big", "blank"]
        .iter()
        .for_each(|gone| assert_lacks(&sources, gone));
    let mut query = |source| {
        mcp.call(
            "query_database",
            json!({"source_name": source, "query": "SELECT 1"}),
        )
    };
    assert_eq!(query("d").ok(), DUMMY_ROWS);
    let lacks_driver = !rowgate(&["version"]).run().success().contains("oracle");
    if lacks_driver {
        assert_contains(&query("absent").error(), "feature `oracle`");
    }
    let log = mcp.finish().stderr;
    assert_eq!(
        log.contains("warning: source absent: this rowgate has no oracle driver"),
        lacks_driver
    );
    for warning in [
        ":1: logging.level",
        "did you mean readonly?",
        "replaces it",
        ":5: sources.type",
        ":6: sources.dsn",
    ] {
        assert_contains(&log, warning);
    }
    for empty in ["", "# nothing\n", "sources:\n", "sources: []\n"] {
        assert_contains(
            &serve(empty).query("SELECT 1").error(),
            "No database is configured",
        );
        assert_contains(&with_yaml(&["check"], empty).run().failure(2), "no sources");
    }
}

fn mistakes_name_the_line_and_no_value() {
    for (yaml, expected) in [
        ("sources:\n\t- name: zq", "not tabs"),
        ("sources:\n  - dsn: \"zq\\q\"", "single quotes"),
        ("server:\n\u{a0}\u{a0}name: zq", "no-break spaces"),
        ("server:\n  name:\u{a0}zq", "no-break space after a colon"),
        (
            "server:\n  name: zq\n  NAME: zq",
            ":3: this key is already in line 2",
        ),
        (
            "sources:\n  - readonly: zq",
            ":2: sources.readonly: must be true or false",
        ),
        (
            "security:\n  max_row_limit: 1.5",
            ":2: security.max_row_limit",
        ),
        ("sources: zq", "start each with a dash"),
        (
            "sources:\n  - {name: a, type: rest, base_url: 'ftp://zq'}",
            "sources.base_url: must be an http",
        ),
        ("server: {<<: zq}", "alias of a section"),
        ("server: *zq", "not valid YAML"),
        ("zq", "expected keys"),
    ] {
        let error = with_yaml(&["serve"], yaml).run().failure(2);
        assert_contains(&error, expected);
        assert_lacks(&error, "zq");
    }
}

fn aliases_and_nesting_are_bounded() {
    let doubling = |step: usize| format!("k{0}: &a{0} [*a{step}, *a{step}, *a{step}]\n", step + 1);
    for (yaml, expected) in [
        (
            format!("k0: &a0 x\n{}", (0..25).map(doubling).collect::<String>()),
            "use fewer aliases",
        ),
        (format!("a:\n{}x", "- ".repeat(50_000)), "nest more than"),
        ("a: &a [*a]".into(), "inside its own anchor"),
    ] {
        assert_contains(&with_yaml(&["serve"], &yaml).run().failure(2), expected);
    }
}
