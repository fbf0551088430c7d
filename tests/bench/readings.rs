//! Six ordinary questions about a logger's file: first beside the peers, then while the logger writes.

use std::time::Duration;
use std::{env, fs, thread};

use crate::PEAK_BUDGET_MIB;
use crate::client::Client;
use crate::contender::Contender;
use crate::data::Database;
use crate::report::{mebibytes, print_head, print_row, verdict};
use crate::support::readings::{self, Ids, Journal, Logger, QUESTIONS, Question};
use crate::support::{Footprint, Scratch};

const DEFAULT_ROWS: u64 = 5_000_000;
/// Just over rowgate's default `query_timeout`, so that rowgate reports its own timeout.
const TIME_LIMIT: Duration = Duration::from_secs(32);

/// A right answer.
struct Measurement {
    seconds: f64,
    peak_mib: f64,
    seen: Ids,
}

/// Prints every table before it fails, since one bad answer should not hide the other figures.
pub fn compare(builds: &[Contender]) {
    let rows = env::var("READINGS").map_or(DEFAULT_ROWS, |text| {
        text.parse().expect("READINGS is a number")
    });
    let folder = Scratch::new();
    let file = folder.file("readings.db");
    readings::create(&file, rows);

    let mut failures = beside_the_peers(builds, &file, rows);
    for journal in [Journal::Wal, Journal::Delete] {
        failures.extend(while_logging(&builds[0], &file, journal));
    }
    assert!(failures.is_empty(), "rowgate failed: {failures:#?}");
}

/// Asks each question of a new process, and gives rowgate's failures.
fn beside_the_peers(builds: &[Contender], file: &str, rows: u64) -> Vec<String> {
    let all = [builds, &Contender::PEERS].concat();
    let names = Contender::names(&all);
    print_head(
        &format!("{rows} readings: time and peak memory (budget {PEAK_BUDGET_MIB} MiB)"),
        &names,
    );
    let database = Database::Sqlite(file.into());
    let mut failures = Vec::new();
    for question in QUESTIONS {
        let mut cells = Vec::new();
        for contender in &all {
            let mut outcome = ask(contender, &mut contender.start(&database), question);
            if outcome
                .as_ref()
                .is_ok_and(|answer| answer.seen != (1..=rows))
            {
                outcome = Err("it saw only a part of the file".into());
            }
            cells.push(describe(contender, &outcome));
            if let (Contender::Rowgate { name, .. }, Err(error)) = (contender, outcome) {
                failures.push(format!("{name}, {}: {error}", question.name));
            }
        }
        print_row(question.name, cells);
    }
    failures
}

/// One process answers throughout, on a copy of the file. Gives its failures, and any harm to the logger.
fn while_logging(build: &Contender, original: &str, journal: Journal) -> Vec<String> {
    print_head(
        &format!("While a logger writes, journal mode {journal:?}"),
        &[build.name(), "ids seen"],
    );
    let folder = Scratch::new();
    let file = folder.file("readings.db");
    fs::copy(original, &file).unwrap();
    // Otherwise the logger's first commit would wait until the whole copy is on the disk.
    fs::File::open(&file).unwrap().sync_all().unwrap();
    let logger = Logger::start(&file, journal);
    let mut client = build.start(&Database::Sqlite(file));

    let mut failures = Vec::new();
    let mut print_answer = |question: Question, when: &str| -> Option<f64> {
        let label = format!("{}{when}", question.name);
        let committed = logger.last_id();
        let outcome = ask(build, &mut client, question);
        let seen = outcome
            .as_ref()
            .map_or(String::new(), |answer| format!("{:?}", answer.seen));
        print_row(&label, [describe(build, &outcome), seen]);
        let answer = outcome
            .map_err(|error| failures.push(format!("{journal:?}, {label}: {error}")))
            .ok()?;
        logger.assert_was_current(&answer.seen, committed);
        Some(answer.seconds)
    };

    let times = QUESTIONS.map(|question| print_answer(question, ""));
    // The first question's time is now known, so the rotation can be aimed at the middle of its second run.
    let delay = Duration::from_secs_f64(times[0].unwrap_or_default() / 3.0);
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(delay);
            logger.rotate();
        });
        print_answer(QUESTIONS[0], ", rotated meanwhile");
    });
    for question in QUESTIONS {
        print_answer(question, ", on the new file");
    }

    let report = logger.stop();
    let longest_ms = report.longest_commit.as_millis();
    for (label, figure) in [
        ("the logger's commits", report.commits.to_string()),
        (
            "commits that failed",
            report.failed_commits.len().to_string(),
        ),
        ("rows lost", report.lost_rows.to_string()),
        ("longest commit, ms", longest_ms.to_string()),
    ] {
        print_row(label, [figure, String::new()]);
    }
    if !report.is_unharmed() {
        failures.push(format!("{journal:?}: the logger was harmed: {report:?}"));
    }
    failures
}

fn ask(
    contender: &Contender,
    client: &mut Client,
    question: Question,
) -> Result<Measurement, String> {
    let (tool, arguments) = contender.call_for(&question.sql());
    let (reply, peak_kib) = Footprint::peak_kib_during(client.pid(), || {
        client.call_within(TIME_LIMIT, tool, arguments)
    });
    let reply = reply?;
    let rows = contender.try_rows(&reply, &question.column_names())?;
    let seen = question
        .check(&rows)
        .map_err(|fault| format!("wrong answer: {fault}"))?;
    Ok(Measurement {
        seconds: reply.seconds,
        peak_mib: mebibytes(peak_kib),
        seen,
    })
}

/// A cell of the table.
fn describe(contender: &Contender, outcome: &Result<Measurement, String>) -> String {
    let answer = match outcome {
        Ok(answer) => answer,
        Err(error) => return format!("FAILED: {:.80}", error.replace(['\n', '|'], " ")),
    };
    let figures = format!("{:.2} s, {:.1} MiB", answer.seconds, answer.peak_mib);
    match contender {
        Contender::Rowgate { .. } => {
            format!("{figures} {}", verdict(answer.peak_mib <= PEAK_BUDGET_MIB))
        }
        _ => figures,
    }
}
