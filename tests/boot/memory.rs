//! The guest's memory under hard queries. One service answers them all, with its helper processes.

use crate::site::{SOURCES, Site};
use crate::support::{Footprint, assert_contains, named_number};

const ENDLESS: &str =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n";

pub fn measure(site: &mut Site) {
    let pid = site.pid();
    let mut peak_so_far = 0;
    let mut print_row = |site: &mut Site, label: &str, work: &dyn Fn(&mut Site)| {
        let ((), footprint) = footprint_during(site, work);
        peak_so_far = footprint.peak_kib.max(peak_so_far);
        let [available] = box_kib(site, ["MemAvailable"]);
        println!(
            "| {label} | {} | {peak_so_far} | {available} |",
            footprint.resident_kib
        );
    };
    println!(
        "| After | Resident, KiB | Peak so far, KiB | Available on the box, KiB |\n|---|---:|---:|---:|"
    );
    print_row(site, "one row from each source", &Site::assert_serves);
    for source in SOURCES {
        print_row(site, &format!("{source}: endless rows"), &|site| {
            let table = site.query(source, ENDLESS).table();
            assert!(
                table.truncated && table.rows.get().ends_with("[1000]]"),
                "{table:?}"
            );
        });
    }
    for source in SOURCES {
        print_row(site, &format!("{source}: a 200 MB value"), &|site| {
            let answer = site.query(source, "SELECT body FROM big WHERE megabytes = 200");
            assert_contains(&answer.error(), "max_row_bytes");
        });
    }
    for source in SOURCES {
        print_row(site, &format!("{source}: a 2 MB value"), &|site| {
            assert!(
                site.query(source, "SELECT body FROM big WHERE megabytes = 2")
                    .table()
                    .truncated
            );
        });
    }
    site.assert_serves();
    assert_eq!(site.pid(), pid, "the same process still serves");
}

/// Runs `work` while the guest samples the service and its helpers.
/// The footprint is the one after the work, with the highest peak of any sample.
pub fn footprint_during<T>(site: &mut Site, work: impl FnOnce(&mut Site) -> T) -> (T, Footprint) {
    site.guest
        .sh("sample-memory start $(cat /run/rowgate/link)");
    let result = work(site);
    let text = site.guest.sh("sample-memory stop");
    let parse = |sample: &str| Footprint::from_records(sample.split("== process\n").skip(1));
    let samples: Vec<Footprint> = text.split("== sample\n").skip(1).map(parse).collect();
    let last = *samples.last().expect("the guest took a sample");
    assert!(last.resident_kib > 0, "the service has ended");
    let peak_kib = samples.iter().map(|sample| sample.peak_kib).max().unwrap();
    (result, Footprint { peak_kib, ..last })
}

pub fn print_empty_box(site: &Site) {
    let [total, available] = box_kib(site, ["MemTotal", "MemAvailable"]);
    println!("The box has {total} KiB, of which {available} KiB are available without rowgate.");
}

/// Fields of the guest's `/proc/meminfo`.
fn box_kib<const N: usize>(site: &Site, fields: [&str; N]) -> [u64; N] {
    let text = site.guest.sh("cat /proc/meminfo");
    fields.map(|field| named_number(&text, field).unwrap())
}
