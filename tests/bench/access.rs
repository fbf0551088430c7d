//! What access rules cost: on a lookup of one row, and on a filtered table of a million rows.

use std::thread;
use std::time::Duration;

use crate::client::Client;
use crate::contender::Contender;
use crate::report::{Budget, print_budget, print_budget_head, print_head, print_row};
use crate::support::mysql::{self, Flavor};
use crate::support::{Answer, Scratch, postgres};
use crate::turns::{median, take_turns};

const SALES: u64 = 1_000_000;
const SHOPS: u64 = 1000;
const LOOKUP_TURNS: u64 = 20;
const LOOKUPS_A_TURN: u64 = 50;
const QUERY_TURNS: u64 = 5;
/// Lets the other server finish its turn.
const PAUSE: Duration = Duration::from_millis(5);
const RULES: &str =
    "[[access]]\nhide_columns = ['staff.wage']\nrow_filters = { sale = 'branch = 3' }";

/// A query as it is sent under rules, and the same with the rules written in by hand.
///
/// `KEY` stands for the three digits of a visible row's id.
struct Pair {
    label: &'static str,
    under_rules: &'static str,
    by_hand: &'static str,
}

const LOOKUPS: [Pair; 3] = [
    Pair {
        label: "lookup in an unrestricted table",
        under_rules: "SELECT * FROM shop WHERE id = KEY",
        by_hand: "SELECT * FROM shop WHERE id = KEY",
    },
    Pair {
        label: "lookup with a hidden column",
        under_rules: "SELECT * FROM staff WHERE id = KEY",
        by_hand: "SELECT id, name FROM staff WHERE id = KEY",
    },
    Pair {
        label: "lookup with a row filter",
        under_rules: "SELECT * FROM sale WHERE id = KEY",
        by_hand: "SELECT * FROM sale WHERE id = KEY AND branch = 3",
    },
];

const QUERIES: [Pair; 6] = [
    Pair {
        label: "lookup",
        ..LOOKUPS[2]
    },
    Pair {
        label: "range of 100 rows",
        under_rules: "SELECT * FROM sale WHERE id BETWEEN KEY000 AND KEY399 ORDER BY id",
        by_hand: "SELECT * FROM sale WHERE id BETWEEN KEY000 AND KEY399 AND branch = 3 ORDER BY id",
    },
    Pair {
        label: "aggregate",
        under_rules: "SELECT shop_id, count(*), sum(amount) FROM sale GROUP BY shop_id ORDER BY shop_id",
        by_hand: "SELECT shop_id, count(*), sum(amount) FROM sale WHERE branch = 3 GROUP BY shop_id ORDER BY shop_id",
    },
    Pair {
        label: "join from one shop",
        under_rules: "SELECT count(*), sum(s.amount) FROM shop p JOIN sale s ON s.shop_id = p.id \
            WHERE p.name = 'shop KEY'",
        by_hand: "SELECT count(*), sum(s.amount) FROM shop p JOIN sale s ON s.shop_id = p.id \
            WHERE p.name = 'shop KEY' AND s.branch = 3",
    },
    Pair {
        label: "the same join behind a fence",
        under_rules: "SELECT count(*), sum(s.amount) FROM shop p JOIN sale s ON s.shop_id = p.id \
            WHERE lower(p.name) = 'shop KEY'",
        by_hand: "SELECT count(*), sum(s.amount) FROM shop p JOIN sale s ON s.shop_id = p.id \
            WHERE lower(p.name) = 'shop KEY' AND s.branch = 3",
    },
    Pair {
        label: "correlated subquery for 20 shops",
        under_rules: "SELECT p.id, (SELECT sum(s.amount) FROM sale s WHERE s.shop_id = p.id) AS total \
            FROM shop p WHERE p.id < 20 ORDER BY p.id",
        by_hand: "SELECT p.id, (SELECT sum(s.amount) FROM sale s WHERE s.shop_id = p.id AND s.branch = 3) AS total \
            FROM shop p WHERE p.id < 20 ORDER BY p.id",
    },
];

pub fn measure(build: &Contender, files: &Scratch, server: &postgres::Server) {
    let script = write_script();
    let analyzed = format!("{script} ANALYZE;");
    measure_on(build, "SQLite", &files.sqlite("sales.db", &analyzed));
    let vacuumed = format!("{script} VACUUM ANALYZE;");
    measure_on(build, "PostgreSQL", &server.database(&vacuumed).dsn());
    let options = [
        "--innodb-buffer-pool-size=256M",
        "--innodb-log-file-size=256M",
    ];
    let mariadb = mysql::Server::start(Flavor::MariaDb, &options);
    let database = mariadb.database(&format!("{script} ANALYZE TABLE shop, staff, sale;"));
    measure_on(build, "MariaDB", &database.dsn());
}

/// A quarter of each shop's sales are visible.
fn write_script() -> String {
    format!(
        "CREATE TABLE shop (id integer PRIMARY KEY, name varchar(40));
         INSERT INTO shop WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {SHOPS})
           SELECT i, concat('shop ', i) FROM n;
         CREATE TABLE staff (id integer PRIMARY KEY, name varchar(40), wage integer);
         INSERT INTO staff SELECT id, name, id * 7 FROM shop;
         CREATE TABLE sale (id integer PRIMARY KEY, branch integer, shop_id integer, amount integer);
         INSERT INTO sale SELECT i, i % 4, (i - i % 4) / 4 % {SHOPS}, i % 977
           FROM (SELECT a.id * {SHOPS} + b.id AS i FROM shop a, shop b) n WHERE i < {SALES} ORDER BY i;
         CREATE INDEX sale_shop ON sale (shop_id);"
    )
}

fn measure_on(build: &Contender, engine: &str, dsn: &str) {
    let source = format!("[[sources]]\nname = 'db'\ndsn = '{dsn}'\nquery_timeout = '5m'\n");
    let mut clients = ["", RULES].map(|rules| build.start_with(&format!("{source}{rules}")));

    print_head(&format!("{engine}, µs"), &["by hand", "under rules"]);
    let added = LOOKUPS.map(|pair| {
        let times = time_pair(build, &mut clients, &pair, LOOKUP_TURNS, LOOKUPS_A_TURN);
        print_row(
            pair.label,
            times.map(|seconds| format!("{:.0}", seconds * 1e6)),
        );
        (pair.label, times[1] - times[0])
    });
    print_budget_head(engine, std::slice::from_ref(build));
    for (label, seconds) in added {
        print_budget(
            &format!("added to a {label}, µs"),
            Budget::AtMost(100.0),
            [seconds * 1e6],
        );
    }

    print_head(
        &format!("{engine}, 1,000,000 rows with a filter, ms"),
        &["by hand", "under rules"],
    );
    for pair in QUERIES {
        let times = time_pair(build, &mut clients, &pair, QUERY_TURNS, 1);
        print_row(
            pair.label,
            times.map(|seconds| format!("{:.2}", seconds * 1e3)),
        );
    }
}

/// The median seconds by hand and under rules. Both must give the same rows.
fn time_pair(
    build: &Contender,
    clients: &mut [Client; 2],
    pair: &Pair,
    turns: u64,
    calls: u64,
) -> [f64; 2] {
    let texts = [pair.by_hand, pair.under_rules];
    let mut rows = [Vec::new(), Vec::new()];
    let times = take_turns(2, turns, |at, turn| {
        thread::sleep(PAUSE);
        let ask = |call: u64| {
            // A sale is visible if its id is one less than a multiple of four.
            let key = 103 + call * 7 % 220 * 4;
            build.query(
                &mut clients[at],
                &texts[at].replace("KEY", &key.to_string()),
            )
        };
        let replies: Vec<_> = (turn * calls..(turn + 1) * calls).map(ask).collect();
        rows[at].extend(
            replies
                .iter()
                .map(|reply| Answer::from_result(reply.result()).rows()),
        );
        replies
            .iter()
            .map(|reply| reply.seconds)
            .collect::<Vec<_>>()
    });
    assert_eq!(rows[0], rows[1], "{}", pair.label);
    assert!(rows[0].iter().all(|rows| rows != "[]"), "{}", pair.label);
    [0, 1].map(|at| median(times[at].concat()))
}
