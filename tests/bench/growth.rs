//! Each job at one size and at ten times that. Neither time nor memory may grow faster.

use std::time::Instant;

use serde_json::json;

use crate::contender::Contender;
use crate::data::{self, Database};
use crate::report::{mebibytes, print_head, print_row};
use crate::support::{
    Answer, Footprint, LEGACY, Mcp, Scratch, assert_contains, free_port, rowgate_from,
};
use crate::turns::median;

const REPEATS: usize = 7;
/// Ten times, and a margin for noise and for the processor's caches.
const MOST_GROWTH: f64 = 15.0;
const LIMITS: &str = "[security]\nmax_row_limit = 10000\nmax_result_bytes = 10000000\n";

/// What would make a careless lexer or guard look at its input again and again: a start, a part to repeat, an end.
const SHAPES: [[&str; 3]; 14] = [
    ["SELECT 1", ", a.b", ""],
    ["SELECT 1", " UNION SELECT 1", " LIMIT 1"],
    ["WITH a AS (SELECT 1)", ", a(b) AS (SELECT 1)", " SELECT 1"],
    ["SELECT 1", " + ((((((((f(1)))))))))", ""],
    ["SELECT a", ".a", ""],
    ["SELECT 1 FROM t", " JOIN t WITH (NOLOCK) ON a IN (1)", ""],
    ["SELECT '", "''\\", " '"],
    ["SELECT 'a'", "\n'a'", ""],
    ["SELECT 1 ", "/* ", ""],
    ["SELECT 1 ", "/**/-- \n", ""],
    ["SELECT $a$", "$a", "$a$"],
    ["SELECT ", "$a", ""],
    ["SELECT 1", ", \"a\", U&\"\\0061\"", ""],
    ["SELECT 1", " + :v", ""],
];

/// What a job takes at one size.
#[derive(Clone, Copy)]
struct Cost {
    median_seconds: f64,
    peak_mib: f64,
}

pub fn measure(build: &Contender, files: &Scratch, database: &Database) {
    print_head(
        "Ten times the job",
        &[
            "ms",
            "ms, ten times",
            "peak MiB",
            "peak MiB, ten times",
            "growth",
        ],
    );
    let source = |name: &str, dsn: &str| format!("[[sources]]\nname = '{name}'\ndsn = '{dsn}'\n");
    let one = |_| LIMITS.to_owned() + &source("db", &database.dsn());

    let rows = |mcp: &mut Mcp, rows| {
        assert_eq!(
            mcp.query(&data::select(0, rows as u64)).table().row_count,
            rows
        )
    };
    print_growth("1,000 rows", grow(build, 1000, one, rows));

    let erp = |tables| {
        let script = format!("BEGIN; {} COMMIT", data::erp_script(tables as u64));
        source("db", &files.sqlite(&format!("erp{tables}.db"), &script))
    };
    let search = |mcp: &mut Mcp, _| {
        assert_contains(
            &mcp.call("list_tables", json!({"search": "code_0499"})).ok(),
            "erp_0499",
        );
    };
    print_growth("a search of 500 tables", grow(build, 500, erp, search));

    let many = |count| {
        (0..count)
            .map(|n| source(&format!("db{n}"), &database.dsn()))
            .collect()
    };
    let ask_each = |mcp: &mut Mcp, count| {
        for n in 0..count {
            mcp.call(
                "query_database",
                json!({"source_name": format!("db{n}"), "query": "SELECT 1"}),
            )
            .ok();
        }
    };
    print_growth(
        "a query on each of 10 sources",
        grow(build, 10, many, ask_each),
    );

    let at_once = |mcp: &mut Mcp, count| {
        let ids: Vec<u64> = (0..count)
            .map(|n| mcp.send_query(&data::select(n as u64, 1)))
            .collect();
        ids.iter()
            .for_each(|_| drop(Answer::from_result(mcp.receive()["result"].take()).ok()));
    };
    print_growth("200 calls at once", grow(build, 200, one, at_once));

    // These lead nowhere, so the time is the codec's, the guard's and the binder's.
    let port = free_port();
    let mut shapes = Vec::new();
    for dsn in [
        "nowhere/absent.db".into(),
        format!("postgres://u@127.0.0.1:{port}"),
        format!("mssql://u:p@127.0.0.1:{port}"),
    ] {
        for [start, part, end] in SHAPES {
            let guard = |mcp: &mut Mcp, bytes: usize| {
                let sql = format!("{start}{}{end}", part.repeat(bytes / part.len()));
                let error = mcp
                    .call("query_database", json!({"query": sql, "params": {"v": 1}}))
                    .error();
                assert!(!error.contains("max_request_bytes"), "{error}");
            };
            shapes.push((part, grow(build, 60_000, |_| source("db", &dsn), guard)));
        }
    }
    let growth =
        |(_, [small, large]): &(&str, [Cost; 2])| large.median_seconds / small.median_seconds;
    let (part, worst) = shapes
        .into_iter()
        .max_by(|a, b| growth(a).total_cmp(&growth(b)))
        .unwrap();
    print_growth(&format!("60 kB of SQL, the worst shape: {part:?}"), worst);
}

fn print_growth(label: &str, [small, large]: [Cost; 2]) {
    let time_growth = large.median_seconds / small.median_seconds;
    let growth = time_growth.max(large.peak_mib / small.peak_mib);
    let shape = if growth <= MOST_GROWTH {
        "linear"
    } else {
        "NOT LINEAR"
    };
    let figures = [
        small.median_seconds * 1e3,
        large.median_seconds * 1e3,
        small.peak_mib,
        large.peak_mib,
    ];
    let mut cells = figures.map(|figure| format!("{figure:.1}")).to_vec();
    cells.push(format!("{growth:.1} {shape}"));
    print_row(label, cells);
}

/// The cost at `size` and at ten times that, each in a new process.
fn grow(
    build: &Contender,
    size: usize,
    config: impl Fn(usize) -> String,
    job: impl Fn(&mut Mcp, usize),
) -> [Cost; 2] {
    let Contender::Rowgate { binary, .. } = build else {
        unreachable!("the peers are not measured here")
    };
    [size, 10 * size].map(|size| {
        let command =
            rowgate_from(&[binary.display().to_string()], &["serve"]).config(&config(size));
        let mut mcp = Mcp::start(command, LEGACY);
        let pid = mcp.pid();
        let time = |_| {
            let start = Instant::now();
            job(&mut mcp, size);
            start.elapsed().as_secs_f64()
        };
        let (times, peak_kib) =
            Footprint::peak_kib_during(pid, || (0..REPEATS).map(time).collect());
        Cost {
            median_seconds: median(times),
            peak_mib: mebibytes(peak_kib),
        }
    })
}
