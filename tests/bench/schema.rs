//! What it costs a model to learn about a source: the list of tools, and a search among 5,000 tables.

use serde_json::json;

use crate::contender::Contender;
use crate::data::{Database, ERP_TABLES};
use crate::report::{Budget, print_budget, print_budget_head};
use crate::support::{Answer, assert_contains};
use crate::turns::median;

const SEARCHES: u64 = 7;

/// `erp` is one of [`Database::erps`].
pub fn measure(builds: &[Contender], erp: &Database) {
    print_budget_head(erp.engine(), builds);
    print_budget(
        "`list_tables` with a search on 5,000 tables, ms",
        Budget::AtMost(50.0),
        builds.iter().map(|build| time_search(build, erp) * 1e3),
    );
    print_budget(
        "`tools/list` for one read-only source, bytes",
        Budget::AtMost(3500.0),
        builds.iter().map(|build| {
            let tools = build.start(erp).request("tools/list", json!({})).result();
            tools.to_string().len() as f64
        }),
    );
}

/// The median seconds of the searches after the first. Each looks for another table's column.
fn time_search(build: &Contender, erp: &Database) -> f64 {
    let mut client = build.start(erp);
    let mut search = |nth: u64| {
        let number = ERP_TABLES - 1 - nth;
        let reply = client.call("list_tables", json!({"search": format!("code_{number}")}));
        let found = Answer::from_result(reply.result()).ok();
        assert_contains(&found, &format!("erp_{number}"));
        reply.seconds
    };
    search(0);
    median((1..=SEARCHES).map(search).collect())
}
