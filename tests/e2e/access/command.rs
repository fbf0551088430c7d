//! `rowgate access`, and what `rowgate check` says of the rules.

use crate::relay_protocol::source;
use crate::support::http::Token;
use crate::support::mysql::Flavor;
use crate::support::{
    Need, Outcome, Scratch, Suite, assert_contains, assert_lacks, postgres, rowgate, tests,
};

const PLANT: &str = "CREATE TABLE staff (id integer PRIMARY KEY, name text, wage integer,
        yearly AS (wage * 12), branch integer);
    CREATE TABLE machines (id integer PRIMARY KEY);
    CREATE TABLE pay_2025 (iban text);
    CREATE TABLE pay_2026 (iban text, branch integer);
    CREATE VIEW accounts AS SELECT iban FROM pay_2026;
    CREATE VIEW machine_list AS SELECT id FROM machines;
    CREATE VIEW wage_total AS SELECT sum(wage) AS total FROM staff;";
/// The entries start in lines 4 and 8.
const RULES: &str = "[[access]]
    hide_tables = ['pay_*']
    allow_tables = ['*', 'wage_total', 'SQLITE_MASTER']
    allow_functions = ['explain']
    [[access]]
    except_clients = ['payroll']
    hide_columns = ['staff.wage']
    row_filters = { staff = 'branch = 3' }\n";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            the_report_gives_each_verdict_and_its_reason,
            the_report_says_when_rules_decide_nothing,
            the_report_stays_short_for_many_tables,
            check_fails_on_a_pattern_that_fits_nothing,
            check_fails_on_a_filter_that_a_table_rejects,
            a_source_that_turns_out_to_keep_no_rules_is_closed,
        ],
    );
    suite.add(
        postgres::NEEDS,
        tests![check_knows_schemas_partitions_and_functions],
    );
    suite.add(
        Flavor::MariaDb.needs(),
        tests![other_databases_of_a_mariadb_are_not_passed_over_in_silence],
    );
}

fn run(args: &[&str], file: &str, rest: &str) -> Outcome {
    rowgate(args).config(&(source("db", file) + rest)).run()
}

fn list_clients() -> String {
    Token::new().client("payroll", &["db"]) + &Token::new().client("guest", &["other"])
}

fn the_report_gives_each_verdict_and_its_reason() {
    let folder = Scratch::new();
    let file = folder.sqlite("plant.db", PLANT);
    let rest = RULES.to_owned() + &list_clients();
    let report = run(&["access", "db"], &file, &rest).success();
    let (heading, body) = report.split_once('\n').unwrap();
    assert_contains(heading, "db, as a caller without a name sees it under /");
    let expected = "\
Entries that apply: line 4, line 8

Visible in full: 2
    machine_list, machines

Visible in part: 1
  line 8: without wage: hide_columns has staff.wage
  line 8: without yearly: it is computed from wage
  line 8: row_filters leaves only the rows where branch = 3
    staff

Visible on your word: 0

Hidden: 5
  line 4: hide_tables has pay_*
    pay_2025, pay_2026
  line 4: it reads pay_2026, which is hidden
    accounts
  line 8: it is the engine's own
    sqlite_master
  line 8: it reads staff, which has a row filter
    wage_total

Allowed functions: none
";
    assert_eq!(body.split("\nClosed").next().unwrap(), expected);

    let report = run(&["access", "--client", "payroll", "db"], &file, &rest).success();
    for part in [
        "as the client payroll sees it",
        "Entries that apply: line 4\n",
        "Visible in full: 4\n    machine_list, machines, sqlite_master, staff\n",
        "word: 1\n  line 4: allow_tables names it exactly, so it may read anything\n    wage_total\n",
        "  line 4: allow_functions\n    explain\n",
    ] {
        assert_contains(&report, part);
    }
    run(&["check"], &file, &rest).success();
}

fn the_report_says_when_rules_decide_nothing() {
    let rest = "[[access]]\nclients = ['f*']\nallow_tables = []\n".to_owned() + &list_clients();
    let report = |client| run(&["access", "--client", client, "db"], "demo:", &rest).success();
    assert_contains(&report("payroll"), "No [[access]] entry applies: all that");
    assert_contains(
        &report("guest"),
        "Nothing is visible: this client's sources",
    );
    let at_hub = report("floor");
    assert_contains(&at_hub, "as a hub's client floor (not in [[clients]])");
    assert_contains(&at_hub, "Visible in full: 0\n");
    assert_contains(&at_hub, "line 4: it is not among allow_tables\n");
    let error = run(&["access", "postgres://u:hush@127.0.0.1"], "demo:", &rest).failure(2);
    assert_contains(&error, "the sources are: db");
    assert_lacks(&error, "hush");
}

fn the_report_stays_short_for_many_tables() {
    let mut setup = "BEGIN; CREATE TABLE \"a\u{1b}[2J\nHidden: 0\" (n);".to_owned();
    for number in 100..400 {
        setup += &format!("CREATE TABLE t{number} (n); CREATE TABLE u{number} (n, x{number});");
    }
    let folder = Scratch::new();
    let file = folder.sqlite("many.db", &(setup + "COMMIT"));
    let rest = "[[access]]\nhide_columns = ['*.x*']";
    let short = run(&["access", "db"], &file, rest).success();
    assert_contains(&short, "Visible in full: 301\n    a [2J Hidden: 0, t100, ");
    assert_contains(&short, "t138\n    and 261 more, which --all lists\n");
    assert_contains(&short, "and 260 more for other reasons");
    assert!(short.lines().count() < 110, "{short}");
    assert!(short.lines().all(|line| line.len() <= 100), "{short}");
    let whole = run(&["access", "--all", "db"], &file, rest).success();
    assert_contains(&whole, "t399\n");
    assert_contains(&whole, "    u399\n");
    assert_lacks(&whole, "--all");
}

fn check_fails_on_a_pattern_that_fits_nothing() {
    let folder = Scratch::new();
    let file = folder.sqlite("plant.db", PLANT);
    let other = folder.sqlite("other.db", "CREATE TABLE vault (code)");
    let rest = format!(
        "[[access]]
        allow_tables = ['main.machines', 'machnes', 'vault']
        hide_tables = ['pay_*', 'PAY_202*6x']
        hide_columns = ['*.wage', 'staff.wagee', 'staf.wage']
        row_filters = {{ 'stuff' = 'branch = 3' }}
        [[access]]
        sources = ['db']
        clients = ['payroll']
        hide_tables = ['vault']
        {}{}",
        source("other", &other),
        list_clients()
    );
    let outcome = run(&["check"], &file, &rest);
    for problem in [
        ":4: access.allow_tables: no table fits machnes. Nearest names: machines",
        ":4: access.hide_tables: no table fits PAY_202*6x. Nearest names: pay_2026",
        ":4: access.hide_columns: no column fits staff.wagee. Nearest names: staff.wage",
        ":4: access.hide_columns: no table fits staf. Nearest names: staff",
        ":4: access.row_filters: no table fits stuff. Nearest names: staff",
        ":9: access.hide_tables: no table fits vault.",
    ] {
        assert_contains(&outcome.stdout, problem);
    }
    assert_eq!(outcome.stdout.matches(" fits ").count(), 6, "{outcome:?}");
    assert_contains(&outcome.stdout, "access: FAILED");
    assert_contains(&outcome.failure(1), "the access rules failed");
}

fn check_fails_on_a_filter_that_a_table_rejects() {
    let folder = Scratch::new();
    let file = folder.sqlite("plant.db", PLANT);
    let check = |filter: &str| {
        let rest = format!("[[access]]\nrow_filters = {{ 'pay_*' = '{filter}' }}");
        run(&["check"], &file, &rest)
    };
    let printed = check("iban IN (SELECT name FROM staff) -- ours").success();
    assert_contains(&printed, "access: ok");
    let outcome = check("branch = 3");
    assert_contains(&outcome.stdout, "it fails on pay_2025 of db: ");
    assert_contains(&outcome.stdout, "no such column: branch");
    assert_lacks(&outcome.stdout, "pay_2026");
    outcome.failure(1);
    for filter in ["iban = ?", "1) OR (1", "iban =", "1; DELETE FROM staff"] {
        let outcome = check(filter);
        assert_contains(&outcome.stdout, "it fails on pay_2026 of db: ");
        outcome.failure(1);
    }
}

fn a_source_that_turns_out_to_keep_no_rules_is_closed() {
    let config = "[[sources]]\nname = 'db'\ndsn_file = 'late'\n[[access]]\nhide_tables = ['users']";
    let mut mcp = crate::support::Mcp::with_config(config);
    mcp.home.write("late", "dummy://x");
    let listed = mcp.call("list_tables", serde_json::json!({}));
    for answer in [listed, mcp.query("SELECT 1")] {
        assert_contains(&answer.error(), "in line 4 of the config cannot be kept");
    }
}

fn check_knows_schemas_partitions_and_functions() {
    let database = postgres::database(
        "CREATE SCHEMA hr;
        CREATE TABLE orders (id int); CREATE TABLE hr.orders (id int);
        CREATE TABLE log (day int) PARTITION BY RANGE (day);
        CREATE TABLE log_old PARTITION OF log FOR VALUES FROM (0) TO (10);
        CREATE TABLE log_new PARTITION OF log FOR VALUES FROM (10) TO (20);
        CREATE FUNCTION net_price(int) RETURNS int LANGUAGE sql AS 'SELECT $1';",
    );
    let check = |keys: &str| run(&["check"], &database.dsn(), &format!("[[access]]\n{keys}"));
    let printed = check(
        "allow_tables = ['orders', 'LOG_NEW', 'pg_catalog.pg_timezone_names']
        hide_tables = ['log_o*', 'pg_stats']
        row_filters = { log_new = 'day > 12' }
        allow_functions = ['net_price', 'pg_backend_pid']",
    );
    let printed = printed.success();
    assert_contains(&printed, "orders allows a table in more than one schema");
    assert_contains(&printed, "pg_backend_pid. Keep it only if it is built in");
    assert_eq!(printed.matches("access.").count(), 2, "{printed}");

    let rules = "[[access]]\nallow_tables = ['log_n*', 'hr.*']";
    let report = run(&["access", "db"], &database.dsn(), rules).success();
    assert_contains(
        &report,
        "Visible in full: 2\n    hr.orders, public.log_new\n",
    );
    assert_contains(&report, "allow_tables\n    public.log, public.orders\n");

    let outcome = check("allow_functions = ['net_prise']\nrow_filters = { log_new = 'dya > 1' }");
    assert_contains(
        &outcome.stdout,
        "net_prise. Nearest names: public.net_price",
    );
    assert_contains(&outcome.stdout, "it fails on public.log_new of db: ");
    outcome.failure(1);
}

fn other_databases_of_a_mariadb_are_not_passed_over_in_silence() {
    let database = Flavor::MariaDb.database("CREATE TABLE staff (id int, branch int)");
    let run_with =
        |args: &[&str], keys: &str| run(args, &database.dsn(), &format!("[[access]]\n{keys}"));
    let closed = run_with(&["check"], "hide_tables = ['payroll.*']");
    assert_contains(&closed.stdout, "no table fits payroll.*");
    let keys = "allow_tables = ['*', 'payroll.*']\nhide_tables = ['payroll.w*', 'mysql.user']\nrow_filters.staff = 'branch = 3'";
    assert_contains(
        &run_with(&["check"], keys).success(),
        "payroll.w* is not checked",
    );
    let report = run_with(&["access", "db"], keys).success();
    assert_contains(
        &report,
        &format!("branch = 3\n    {}.staff\n", database.name),
    );
    assert_contains(&report, "Not listed: databases other than the DSN's");
    let typo = format!("hide_tables = ['{}.stuff*']", database.name);
    assert_contains(&run_with(&["check"], &typo).stdout, "no table fits");
}
