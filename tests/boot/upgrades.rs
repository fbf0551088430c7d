//! Upgrades that go wrong, and one that must not. Each binary is the release with one word changed.

use std::process::{Child, Stdio};

use crate::guest::{run, text};
use crate::site::{BINARY, Release, Site};
use crate::support::{Scratch, assert_contains};

const TRIAL_LOG: &str = "/var/run/rowgate-install/log";

pub fn cut_transfer(site: &mut Site) {
    let before = site.installed();
    let pid = site.pid();
    let folder = Scratch::new();
    let ssh = folder.write(
        "ssh",
        format!("head -c 1500000 | {} \"$@\"", site.guest.ssh()),
    );
    let output = site
        .flash_through(&format!("sh {ssh}"), &site.tarball)
        .output()
        .unwrap();
    assert!(!output.status.success());
    assert_contains(&text(&output), "the transfer was cut");
    assert_eq!((site.installed(), site.pid()), (before, pid));
    site.assert_serves();
    site.assert_read_only();
}

pub fn crash(site: &mut Site) {
    let before = site.installed();
    // It reads the config, but does not know the service's command.
    let release = site.altered_release("connect", "cannect");
    let output = site.flash(&release.tarball).output().unwrap();
    assert!(!output.status.success());
    assert_contains(&text(&output), "did not stay up");
    assert_contains(&text(&output), "Rolled back");
    assert_restored(site, &before);
}

pub fn no_link_and_no_ssh(site: &mut Site) {
    let before = site.installed();
    let (mut flash, _release) = start_doomed_trial(site, 25);
    // Ends every session in the guest but this one.
    site.guest.sh("listener=$(cat /var/run/dropbear.pid)
                   for pid in $(pidof dropbear); do [ $pid = $listener ] || [ $pid = $PPID ] || kill -9 $pid; done");
    assert!(!flash.wait().unwrap().success());
    site.guest
        .sh(&format!("! grep -q 'Rolled back' {TRIAL_LOG}"));
    site.guest
        .wait_until("[ -s /var/run/rowgate-install/status ]");
    let log = site.guest.sh(&format!("cat {TRIAL_LOG}"));
    assert_contains(&log, "did not regain the relay link");
    assert_contains(&log, "Rolled back");
    assert_restored(site, &before);
}

pub fn power_cut(site: &mut Site) {
    let before = site.installed();
    let (mut flash, release) = start_doomed_trial(site, 600);
    assert_contains(
        &site.guest.sh(&format!("sha256sum {BINARY}; sync")),
        &release.sha256,
    );
    site.guest.cut_power();
    assert!(!flash.wait().unwrap().success());
    assert_restored(site, &before);
    assert_contains(&site.guest.sh(&format!("cat {TRIAL_LOG}")), "rolled back");
}

pub fn database_down(site: &mut Site) {
    let before = site.installed();
    let old = site.guest.sh(&format!("sha256sum {BINARY}"));
    let release = site.altered_release("refused:", "Refused:");
    site.postgres.stop();
    assert_contains(
        &run(site.flash(&release.tarball).arg("OPTIONS=--settle 5")),
        "the relay link is up",
    );
    assert_eq!(
        site.installed(),
        before.replace(&old[..64], &release.sha256)
    );
    site.postgres.restart();
    site.await_link();
    site.assert_serves();
    site.assert_read_only();
}

/// Returns once a binary runs that stays up, but whose WebSocket handshake no relay accepts.
fn start_doomed_trial(site: &mut Site, link_wait: u32) -> (Child, Release) {
    let release = site.altered_release("websocket", "wabsocket");
    let old = site.pid();
    let mut flash = site.flash(&release.tarball);
    flash
        .arg(format!("OPTIONS=--link-wait {link_wait}"))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let flash = flash.spawn().unwrap();
    site.guest.wait_until(&format!(
        "read -r pid </run/rowgate/pid && [ $pid != {old} ]"
    ));
    (flash, release)
}

#[track_caller]
fn assert_restored(site: &mut Site, before: &str) {
    site.await_link();
    site.assert_serves();
    assert_eq!(site.installed(), before);
    site.assert_read_only();
}
