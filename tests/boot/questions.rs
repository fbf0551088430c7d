//! Six ordinary questions, through the relay, about a file that a logger in the guest writes and rotates.

use std::time::{Duration, Instant};

use crate::logger::{JOURNAL_MODES, Logger, READINGS};
use crate::memory::footprint_during;
use crate::site::Site;
use crate::support::readings::{Ids, QUESTIONS, Question};

pub fn ask_while_logging(site: &mut Site) {
    let pid = site.pid();
    assert_eq!(
        site.guest.sh("stat -c '%U %a' /var/cache/rowgate"),
        "rowgate 700"
    );
    for journal_mode in JOURNAL_MODES {
        ask_in_mode(site, journal_mode);
    }
    assert_eq!(
        site.guest.sh("ls -A /var/cache/rowgate"),
        "",
        "sorts leave no files behind"
    );
    assert_eq!(site.pid(), pid, "the same process still serves");
}

fn ask_in_mode(site: &mut Site, journal_mode: &str) {
    println!(
        "\n| {READINGS} readings, journal mode {journal_mode} | Seconds | Peak, KiB | Ids seen |"
    );
    println!("|---|---:|---:|---:|");
    let logger = Logger::start(&mut site.guest, journal_mode);
    let mut session = Session {
        site,
        logger: &logger,
        source: journal_mode,
    };

    let times = QUESTIONS.map(|question| {
        let (seen, time) = session.ask(question, "", None);
        assert_eq!(*seen.start(), 1);
        time
    });
    // The first question's time is now known, so the rotation can be aimed at the middle of its second run.
    let (seen, _) = session.ask(QUESTIONS[0], ", rotated meanwhile", Some(times[0] / 3));
    let archived = logger.await_rotation(&mut session.site.guest);
    let first_new_id = archived.end() + 1;
    let saw_the_archive = *seen.start() == 1 && archived.contains(seen.end());
    assert!(
        saw_the_archive || *seen.start() == first_new_id,
        "no file ever held the ids {seen:?}"
    );
    for question in QUESTIONS {
        let (seen, _) = session.ask(question, ", on the new file", None);
        assert_eq!(*seen.start(), first_new_id);
    }

    let report = logger.stop(&mut site.guest);
    println!(
        "The logger made {} commits, the longest in {} ms, and lost {} rows.",
        report.commits,
        report.longest_commit.as_millis(),
        report.lost_rows
    );
    report.assert_unharmed();
}

/// What the questions about one file have in common.
struct Session<'a> {
    site: &'a mut Site,
    logger: &'a Logger,
    source: &'a str,
}

impl Session<'_> {
    /// Checks one answer and prints its row of the table. Gives the ids that it saw, and its time.
    fn ask(
        &mut self,
        question: Question,
        when: &str,
        rotate_after: Option<Duration>,
    ) -> (Ids, Duration) {
        let committed = self.logger.last_id(&self.site.guest);
        let ((answer, time), footprint) = footprint_during(self.site, |site| {
            if let Some(delay) = rotate_after {
                self.logger.rotate_after(&site.guest, delay);
            }
            let began = Instant::now();
            let answer = site.query(self.source, &question.sql());
            (answer, began.elapsed())
        });
        let seen = question.assert_right(&answer);
        println!(
            "| {}{when} | {:.1} | {} | {seen:?} |",
            question.name,
            time.as_secs_f64(),
            footprint.peak_kib
        );
        assert!(
            *seen.end() >= committed,
            "the query saw {seen:?} after {committed} was committed"
        );
        (seen, time)
    }
}
