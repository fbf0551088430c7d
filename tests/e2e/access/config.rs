//! Reading `[[access]]`: no slip may leave something in the open unnoticed.

use serde_json::json;

use crate::reload::reload;
use crate::support::http::Token;
use crate::support::{
    LEGACY, Mcp, Need, Outcome, Suite, assert_contains, assert_lacks, rowgate, tests,
};

const SOURCE: &str = "[[sources]]\nname = 'erp'\ndsn = 'demo:'\n";
const YAML_SOURCE: &str = "sources:\n  - name: erp\n    dsn: 'demo:'\n";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            a_pattern_that_was_meant_otherwise_is_an_error,
            an_engine_that_cannot_keep_a_rule_is_an_error,
            a_source_or_client_that_is_not_there_is_named,
            a_toml_file_cut_short_loosens_no_rule,
            an_agent_cannot_give_a_database_a_second_name,
        ],
    );
    suite.add(
        &[Need::Feature("sqlite"), Need::Feature("yaml")],
        tests![
            yaml_passes_over_no_misplaced_rule,
            a_yaml_file_cut_short_loosens_no_rule
        ],
    );
    suite.add(&[Need::Feature("hub")], tests![a_hub_takes_no_rules]);
}

fn check(name: &str, text: &str) -> Outcome {
    let command = rowgate(&["check", "--offline", "-c", name]);
    command.file(name, text).run()
}

fn check_entry(keys: &str) -> Outcome {
    check("a.toml", &format!("{SOURCE}[[access]]\n{keys}\n"))
}

fn a_pattern_that_was_meant_otherwise_is_an_error() {
    let many = format!("hide_tables = [{}]", "'t',".repeat(1025));
    let long = format!("hide_tables = ['{}']", "t".repeat(513));
    let long_filter = format!("row_filters.t = '{}'", "1".repeat(4097));
    for (keys, problem) in [
        ("hide_table = ['a']", "did you mean hide_tables?"),
        ("hide_tables = 'a'", "must be a list"),
        ("sources = []", "a.toml:5: access.sources: is empty"),
        ("clients = []", "access.clients: is empty"),
        ("clients = ['a, b']", "must be one name"),
        ("sources = ['erp%']", "only wildcard is *"),
        ("except_clients = [' ']", "item 1 is empty"),
        ("hide_tables = ['a', '']", "item 2 is empty"),
        ("hide_tables = ['a,b']", "must be one name"),
        ("hide_tables = ['LH_%']", "only wildcard is *"),
        ("hide_tables = ['LH_00?']", "only wildcard is *"),
        ("allow_tables = ['*', '!pay']", "only wildcard is *"),
        ("hide_tables = [\"'pay'\"]", "must be one name"),
        ("hide_tables = ['[pay']", "not closed"),
        ("hide_tables = ['hr.']", "before and after a dot"),
        ("hide_tables = ['hr . pay']", "before and after a dot"),
        ("hide_tables = ['a.b.c.d']", "too many dots"),
        ("hide_tables = ['pay\u{200b}']", "invisible character"),
        ("hide_columns = ['wage']", "TABLE.COLUMN"),
        ("hide_columns = ['staff.wage,iban']", "must be one name"),
        ("row_filters = 'a = 1'", "give a table its condition"),
        ("row_filters = { t = '' }", "give a table its condition"),
        ("row_filters = { t = {} }", "give a table its condition"),
        ("row_filters = { 't%' = 'a = 1' }", "only wildcard is *"),
        ("row_filters = { t = 'where a = 1' }", "without WHERE"),
        (&many, "item 1025 is one too many"),
        (&long, "longer than 512 bytes"),
        (&long_filter, "more than 4096 bytes"),
        (&"[[access]]\n".repeat(256), "access: there may be 256"),
    ] {
        assert_contains(&check_entry(keys).failure(2), problem);
    }
    let fine = r#"allow_tables = []
        hide_tables = ['erp.dbo.pay', 'erp..pay', '[a,b]', '"x"."y.z"', 'CRONUS$Item Ledger']
        hide_columns = ['erp.dbo.t.c', '*.[Discount %]']
        row_filters = { sales.orders = 'whereabouts = 3' }"#;
    check_entry(fine).success();
}

fn yaml_passes_over_no_misplaced_rule() {
    for (text, problem) in [
        ("acess:\n  - deny: [pay]", "did you mean access?"),
        ("rules:\n  - hide_tables: [pay]", "rules: unknown key"),
        ("access:\n  - deny: [pay]", "access.deny: unknown key"),
        ("access:\nhide_tables: [pay]", "hide_tables: unknown key"),
        ("    hide_colums: [a.b]", "sources.hide_colums"),
        ("security:\n  access:\n  - {}", "security.access"),
        ("---\naccess:\n  - hide_tables: [pay]", "remove the ---"),
        ("access:\n  - sources:", "is empty"),
        ("access:\n  - row_filters:\n      t:", "its condition"),
        ("access:\n  - hide_columns: [*.wage]", "* in quotes"),
    ] {
        let outcome = check("a.yaml", &format!("{YAML_SOURCE}{text}\n"));
        assert_contains(&outcome.failure(2), problem);
    }
    let fine = "    access: read\naccess:\n  Hide_Tables: a, b\n  row_filters:\n    t: a = 1\n";
    check("a.yaml", &format!("{YAML_SOURCE}{fine}")).success();
}

fn an_engine_that_cannot_keep_a_rule_is_an_error() {
    let with = |dsn: &str, keys: &str| {
        check_entry(&format!("{keys}\n[[sources]]\nname = 'x'\ndsn = '{dsn}'"))
    };
    for dsn in ["rest://127.0.0.1", "graphql://127.0.0.1", "dummy://x"] {
        let error = with(dsn, "hide_tables = ['a']").failure(2);
        assert_contains(&error, "a.toml:4: access.sources: the ");
        assert_contains(&error, "source x has no tables to hide; give this entry");
        with(dsn, "sources = ['erp']").success();
    }
    let mongo = "mongodb://127.0.0.1/d";
    for keys in ["hide_columns = ['a.b']", "row_filters.a = 'b = 1'"] {
        assert_contains(&with(mongo, keys).failure(2), "hide whole collections");
    }
    with(mongo, "hide_tables = ['a']").success();
}

fn a_hub_takes_no_rules() {
    let config = crate::support::hub::Roster::new(&["north"]).config("[[access]]");
    for command in ["hub", "check"] {
        let error = rowgate(&[command]).config(&config).run().failure(2);
        assert_contains(&error, "access: a hub cannot enforce this");
    }
}

fn a_source_or_client_that_is_not_there_is_named() {
    let idle = "access.sources: epr fits nothing; the names are erp";
    let keys = "sources = ['ERP', 'epr']\n";
    assert_contains(&check_entry(keys).failure(2), idle);
    check_entry(&format!("{keys}[relay]\naccept_sources = true")).success();
    let mcp = Mcp::with_config(&format!("{SOURCE}[[access]]\n{keys}"));
    assert_contains(&mcp.finish().stderr, idle);

    let client = Token::new().client("payroll", &["*"]);
    for key in ["clients", "except_clients"] {
        let error = check_entry(&format!("{key} = ['payrol']{client}")).failure(2);
        assert_contains(&error, "payrol fits nothing; the names are payroll");
        check_entry(&format!("{key} = ['Pay*']{client}")).success();
        let error = check_entry(&format!("{key} = ['a']")).failure(2);
        assert_contains(&error, "there are no [[clients]]");
        check_entry(&format!(
            "{key} = ['a']\n[relay]\nserver = 'ws://127.0.0.1'"
        ))
        .success();
    }
}

fn a_toml_file_cut_short_loosens_no_rule() {
    let first = "[[access]]\nsources = ['erp']\nhide_tables = ['a']\n";
    let second =
        "[[access]]\nallow_tables = ['b*']\n[access.row_filters]\nb = 'x = 1'\nc = 'y = 1'\n";
    let whole = format!("{SOURCE}{first}{second}");
    let mcp = Mcp::with_config(&whole);
    let cuts = whole.trim_end().match_indices('\n').skip(2);
    let mut loosened: Vec<String> = cuts.map(|(at, _)| whole[..=at].into()).collect();
    loosened.push(format!("{SOURCE}[[access]]\nhide_tables = ['z']\n{first}"));
    loosened.push(whole.replace("name = 'erp'", "name = 'erp2'"));
    for text in loosened {
        let log = reload(&mcp, &text);
        assert_contains(
            &log,
            "it has lost some of the access rules that were in line",
        );
        assert_contains(&log, "make `# end` its last line or restart");
    }
    let stricter = format!("{SOURCE}{second}{}", first.replace("'a'", "'z', 'a'"));
    let log = reload(&mcp, &stricter);
    assert_contains(&log, "reloaded the config");
    assert_lacks(&log, "loosened");
    let log = reload(&mcp, &format!("{SOURCE}# end\n{first}"));
    assert_contains(&log, "rowgate.toml:4: with access rules, `# end` must be");
    let log = reload(&mcp, &format!("{SOURCE}{first}# end\n\n"));
    assert_contains(&log, "removed or loosened some of the access rules");
    assert_contains(&log, "reloaded the config");
}

fn a_yaml_file_cut_short_loosens_no_rule() {
    let whole = format!(
        "{YAML_SOURCE}access:\n- row_filters:\n    t: a = 1\n      AND b = 2\n  allow_tables:\n  - t*_x\n"
    );
    let command = rowgate(&["serve", "-c", "a.yaml"]).file("a.yaml", &whole);
    let mcp = Mcp::start(command, LEGACY);
    for rest in ["access", "      AND", "  allow_tables", "_x"] {
        mcp.home
            .write("a.yaml", &whole[..whole.find(rest).unwrap()]);
        assert_contains(&reload(&mcp, ""), "it has lost some of the access rules");
    }
}

fn an_agent_cannot_give_a_database_a_second_name() {
    for (keys, is_offered) in [("sources = ['erp']", false), ("", true)] {
        let command = rowgate(&["run"]).env("MCP_DB_ALLOW_ADMIN_TOOLS", "1");
        let command = command.config(&format!("{SOURCE}[[access]]\n{keys}"));
        let mut mcp = Mcp::start(command, LEGACY);
        let tools = mcp.result("tools/list", json!({})).to_string();
        assert_eq!(tools.contains("db_add_database"), is_offered);
        let call = json!({"name": "db_add_database", "arguments": {"alias": "x"}});
        let reply = mcp.request("tools/call", call);
        assert_eq!(reply["error"].is_null(), is_offered, "{reply}");
    }
}
