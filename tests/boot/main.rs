//! `make boot-test`: the life of one armv7 box with 64 MB, under qemu. docs/releases.md lists the steps.
//!
//! The first argument is the tarball for the board `generic-armv7`. Any others name the steps to run after the install.
//! Each step starts from what the last one left.

#[path = "../e2e/support/mod.rs"]
pub mod support;

mod guest;
mod logger;
mod memory;
mod questions;
mod site;
mod upgrades;

use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use guest::run;
use site::{SERVICE, Site};
use support::{assert_contains, program};

const PROGRAMS: [(&str, &str); 6] = [
    ("qemu-system-arm", "apt install qemu-system-arm"),
    ("ssh", "apt install openssh-client"),
    ("ssh-keygen", "apt install openssh-client"),
    ("socat", "apt install socat"),
    ("openssl", "apt install openssl"),
    ("initdb", "apt install postgresql"),
];

/// A name to pick it by, a description, and the step.
type Step = (&'static str, &'static str, fn(&mut Site));

const STEPS: [Step; 12] = [
    (
        "install",
        "flash a new box, configure it and query it",
        install,
    ),
    ("memory", "hard queries", memory::measure),
    (
        "logger",
        "six questions while a logger writes",
        questions::ask_while_logging,
    ),
    ("kill", "kill the service", kill),
    (
        "read-only",
        "reboot with a read-only root",
        reboot_read_only,
    ),
    (
        "cut-transfer",
        "cut a transfer half-way",
        upgrades::cut_transfer,
    ),
    (
        "crash",
        "flash a binary that does not stay up",
        upgrades::crash,
    ),
    (
        "no-link",
        "flash a binary that cannot link, and drop ssh",
        upgrades::no_link_and_no_ssh,
    ),
    (
        "power-cut",
        "cut the power during a trial",
        upgrades::power_cut,
    ),
    (
        "database-down",
        "upgrade while PostgreSQL is down",
        upgrades::database_down,
    ),
    ("reboot", "reboot into the upgrade", reboot_read_only),
    ("uninstall", "uninstall", uninstall),
];

fn main() -> ExitCode {
    let missing: Vec<_> = PROGRAMS
        .iter()
        .filter(|(name, _)| program(name).is_none())
        .collect();
    for (name, remedy) in &missing {
        eprintln!("error: {name} is missing: {remedy}");
    }
    if !missing.is_empty() {
        return ExitCode::FAILURE;
    }
    let tarball = env::args()
        .nth(1)
        .expect("name a tarball, or run `make boot-test`");
    let steps = pick_steps(&env::args().skip(2).collect::<Vec<_>>());
    let began = Instant::now();
    let mut site = Site::new(fs::canonicalize(tarball).unwrap().display().to_string());
    println!("Booted {}.", site.guest.sh("uname -srm"));
    for (name, description, step) in &steps {
        println!("[{:3} s] {name}: {description}", began.elapsed().as_secs());
        step(&mut site);
    }
    println!(
        "[{:3} s] all {} steps passed",
        began.elapsed().as_secs(),
        steps.len()
    );
    ExitCode::SUCCESS
}

/// The install and the named steps, in their usual order. No names mean every step.
fn pick_steps(wanted: &[String]) -> Vec<Step> {
    let names = STEPS.map(|(name, ..)| name);
    for name in wanted {
        assert!(
            names.contains(&name.as_str()),
            "there is no step {name}; the steps are {names:?}"
        );
    }
    let is_picked =
        |name: &str| wanted.is_empty() || name == "install" || wanted.iter().any(|one| one == name);
    let mut needing_read_only = names.into_iter().skip_while(|name| *name != "read-only");
    if let Some(name) = needing_read_only.find(|name| is_picked(name)) {
        assert!(
            is_picked("read-only"),
            "{name} starts from a read-only root: name the step read-only too"
        );
    }
    STEPS
        .into_iter()
        .filter(|(name, ..)| is_picked(name))
        .collect()
}

fn install(site: &mut Site) {
    memory::print_empty_box(site);
    assert_contains(
        &run(&mut site.flash(&site.tarball)),
        "no relay is configured yet",
    );
    site.configure();
    site.guest
        .sh(&format!("rowgate-service check && {SERVICE} restart"));
    site.await_link();
    site.assert_serves();
    assert_eq!(
        site.guest.sh(&format!("stat -c %U /proc/{}", site.pid())),
        "rowgate"
    );
    assert_contains(
        &site.query("postgres", "DELETE FROM presses").error(),
        "refused:",
    );
}

fn kill(site: &mut Site) {
    let before = site.pid();
    site.guest.sh(&format!("kill -9 {before}"));
    site.await_link();
    assert_ne!(site.pid(), before);
    site.assert_serves();
}

fn reboot_read_only(site: &mut Site) {
    let before = site.installed();
    site.guest
        .sh("[ -e /etc/read-only ] || touch /etc/read-only");
    site.guest.reboot();
    site.await_link();
    site.assert_serves();
    assert_eq!(site.installed(), before);
    site.assert_read_only();
}

fn uninstall(site: &mut Site) {
    let pid = site.pid();
    run(site.flash(&site.tarball).arg("OPTIONS=--uninstall"));
    site.guest.sh(&format!("! kill -0 {pid}"));
    assert_eq!(
        site.guest.sh("find / -xdev -name '*rowgate*'"),
        "/etc/rowgate\n/etc/rowgate/rowgate.toml"
    );
    site.assert_read_only();
}
