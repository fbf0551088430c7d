//! The installer and `make flash` on a throwaway box: installs, upgrades and rollbacks.

mod service;

use std::fs;
use std::process::Command;

use crate::support::device::{self, Device, host};
use crate::support::relay::{self, Relay};
use crate::support::{Outcome, Rowgate, Suite, assert_contains, free_port, rowgate, tests};

const CRASHES: &str = r#"[ "$1" != connect ] || { echo out of luck >&2; exit 1; }"#;
const NEVER_LINKS: &str = r#"[ "$1" != connect ] || while sleep 1; do :; done"#;
const LEFTOVERS: &str =
    "find /etc /usr /tmp -name '.rowgate*' -o -name '*rollback*' -o -name '*.rowgate'";

pub fn register(suite: &mut Suite) {
    let needs = [device::NEEDS, relay::NEEDS].concat();
    for init in ["busybox", "procd", "systemd"] {
        suite.case(
            &needs,
            &format!("install::lives_a_whole_life::{init}"),
            move || lives_a_whole_life(init),
        );
        suite.case(
            &needs,
            &format!("install::survives_a_power_cut::{init}"),
            move || survives_a_power_cut(init),
        );
    }
    suite.add(
        &needs,
        tests![
            refuses_without_disturbing_the_service,
            goes_back_from_a_crash_or_a_broken_service_file,
            goes_back_alone_when_the_link_stays_down,
            upgrades_and_recovers_on_a_read_only_root,
            the_next_install_mends_a_killed_trial
        ],
    );
    suite.add(
        device::NEEDS,
        tests![flashes_the_real_binary, flashes_through_sudo],
    );
    suite.add(&[], tests![offline_check_connects_to_nothing]);
    service::register(suite);
}

fn lives_a_whole_life(init: &str) {
    let mut relay = Relay::start();
    let device = Device::boot(init);
    device.release("one", "");
    let advice = device.install("one").success();
    assert_contains(&advice, "no relay is configured yet");
    assert_contains(&device.run("rowgate-service status").stdout, "not running");

    configure(&device, &relay);
    device.sh(advice.split("3. ").nth(1).unwrap());
    assert_eq!(relay.accept()["payload"]["token"], relay::TOKEN);
    device.wait_for("rowgate-service linked");
    assert_eq!(
        device.sh("stat -c %U /proc/$(rowgate-service pid)"),
        "rowgate"
    );

    let config = "cd /etc/rowgate; stat -c '%n %a %U %G' . *; cat *";
    let before = device.sh(&format!("chmod 440 /etc/rowgate/rowgate.toml; {config}"));
    let upgrade = device.flash(&device.release("two", ""), &[]).success();
    assert_contains(&upgrade, "the relay link is up");
    assert_serves(&device, "two");
    assert_eq!(device.sh(config), before);

    device.sh("sh /usb/two/install.sh --uninstall");
    assert_eq!(
        device.sh("find /etc /usr /var -name '*rowgate*' ! -path '/etc/rowgate*'"),
        ""
    );
    assert_eq!(device.sh("pidof rowgate || true"), "");
    assert_eq!(device.sh(config), before);
}

fn survives_a_power_cut(init: &str) {
    let (_relay, mut device) = linked_device(init);
    // The way back must not depend on the new version's scripts.
    let kit = device.release("two", NEVER_LINKS);
    begin_trial(&device, "two", 600);
    device.sh("echo 'exit 1' >/usr/bin/broken; mv /usr/bin/broken /usr/bin/rowgate-service");
    fs::remove_dir_all(kit).unwrap();
    device.cut_power();
    assert_serves(&device, "one");
    assert_contains(
        &device.sh("cat /var/run/rowgate-install/log"),
        "rolled back",
    );
}

fn refuses_without_disturbing_the_service() {
    let (_relay, device) = linked_device("busybox");
    let pid = device.sh("rowgate-service pid");
    let refused = |outcome: Outcome, reason: &str| {
        assert_ne!(outcome.code, Some(0), "{outcome:#?}");
        assert_contains(&outcome.stderr, reason);
        assert_serves(&device, "one");
        assert_eq!(device.sh("rowgate-service pid"), pid);
    };

    fs::write(
        device.release("foreign", "") + "/board.conf",
        "TARGET=mips-unknown-linux-musl",
    )
    .unwrap();
    refused(device.install("foreign"), "this tarball is for mips");
    fs::write(device.release("other", "") + "/board.conf", "INIT=procd").unwrap();
    refused(device.install("other"), "for a box with procd");
    fs::write(device.release("damaged", "") + "/rowgate", "#!/bin/sh\n").unwrap();
    refused(device.install("damaged"), "does not match its checksum");
    device.release("dead", "kill -ILL $$");
    refused(device.install("dead"), "does not run on this box");
    device.release("picky", r#"[ "$1" != check ] || exit 2"#);
    refused(device.install("picky"), "cannot read the config");

    let big = device.release("big", &"# padding\n".repeat(300_000));
    refused(
        device.flash(&big, &[("CUT", "2000")]),
        "the transfer was cut",
    );
    refused(
        device.flash(&big, &[("CUT", "1500000")]),
        "the transfer was cut after",
    );
    device.sh("fallocate -l 7M /var/filler");
    refused(device.flash(&big, &[]), "KiB free and needs");
}

fn goes_back_from_a_crash_or_a_broken_service_file() {
    let (_relay, device) = linked_device("busybox");
    device.release("crash", CRASHES);
    let outcome = device.install("crash");
    assert_contains(&outcome.stdout, "did not stay up");
    assert_contains(&outcome.stdout, "out of luck");
    outcome.failure(3);
    assert_serves(&device, "one");

    let service = device.sh("cat /etc/init.d/rowgate");
    fs::write(
        device.release("two", "") + "/services/busybox/rowgate",
        "#!/bin/sh\nexit 1\n",
    )
    .unwrap();
    device.install("two").failure(3);
    assert_serves(&device, "one");
    assert_eq!(device.sh("cat /etc/init.d/rowgate"), service);

    // What a rollback started still stops in good order, which takes the link file away.
    device.sh("/etc/init.d/rowgate stop; [ ! -e /run/rowgate/link ]");
}

fn goes_back_alone_when_the_link_stays_down() {
    let (_relay, device) = linked_device("busybox");
    device.release("mute", NEVER_LINKS);
    begin_trial(&device, "mute", 4);
    device.sh("kill -9 -$(cat /run/session)");
    device.wait_for("grep -q 'Rolled back' /var/run/rowgate-install/log");
    assert_contains(
        &device.sh("cat /var/run/rowgate-install/log"),
        "did not regain the relay link",
    );
    assert_serves(&device, "one");
}

fn upgrades_and_recovers_on_a_read_only_root() {
    let (_relay, mut device) = linked_device("busybox");
    let read_only = "! touch /etc/probe";
    device.release("two", "");
    device.release("mute", NEVER_LINKS);
    device.sh("mount -o remount,ro /");
    device.install("two").success();
    assert_serves(&device, "two");
    device.sh(read_only);

    begin_trial(&device, "mute", 600);
    assert_contains(
        &device.install("one").failure(1),
        "another install is under way",
    );
    device.sh("mount -o remount,ro /");
    device.cut_power();
    assert_serves(&device, "two");
    device.sh(read_only);
}

fn the_next_install_mends_a_killed_trial() {
    let (_relay, device) = linked_device("busybox");
    device.release("mute", NEVER_LINKS);
    begin_trial(&device, "mute", 600);
    device.sh("kill -9 $(ps | awk '/-[-]trial/ { print $1 }')");
    device.wait_for("grep -q 'the trial was killed' /run/output");

    // Two at once, of a release that is refused: whichever goes on must first go back.
    device.release("dead", "sleep 3; exit 1");
    let output = device.sh("for _ in 1 2; do sh /usb/dead/install.sh 2>&1 & done; wait");
    assert_eq!(
        output.matches("An earlier upgrade did not finish").count(),
        1,
        "{output}"
    );
    assert_contains(&output, "another install is under way");
    assert_serves(&device, "one");
}

/// The box's /tmp is far smaller than the binary.
fn flashes_the_real_binary() {
    let device = Device::boot("busybox");
    let kit = device.release("real", "");
    host(
        Command::new("strip")
            .args(["-o", &format!("{kit}/rowgate")])
            .args(Rowgate::words()),
    )
    .success();
    host(
        Command::new("sh")
            .args(["-c", "sha256sum rowgate >rowgate.sha256"])
            .current_dir(&kit),
    )
    .success();
    device.sh("mount -o remount,size=200m /");
    assert_contains(
        &device.flash(&kit, &[]).success(),
        "no relay is configured yet",
    );

    // A logger's file is closed to the service until its account joins the file's group.
    rusqlite::Connection::open(format!("{kit}/log.db"))
        .unwrap()
        .execute_batch("CREATE TABLE t (n)")
        .unwrap();
    device.sh("cp /usb/real/log.db /var; chown admin:admin /var/log.db; chmod 640 /var/log.db");
    device.sh(
        r#"printf '[[sources]]\nname = "log"\ndsn = "/var/log.db"' >>/etc/rowgate/rowgate.toml"#,
    );
    assert_contains(&device.run("rowgate-service check").stdout, "log: FAILED");
    device.sh("sed -i 's/^admin:.*/&rowgate/' /etc/group");
    assert_contains(&device.sh("rowgate-service check"), "log: ok");
}

fn flashes_through_sudo() {
    let device = Device::boot("busybox");
    let kit = device.release("one", "");
    assert_contains(
        &device.flash(&kit, &[("AS", "1000")]).stderr,
        "run this as root",
    );

    // This sudo wants a password, so it must be called in a session of its own, with the binary at hand.
    device.sh(r#"printf '#!/bin/sh\n[ $1 != -n ] && ls ${2%%/*} && echo sudo "$@"\n' >/bin/sudo; chmod +x /bin/sudo"#);
    let output = device.flash(&kit, &[("AS", "1000")]).success();
    assert_contains(&output, "rowgate\nrowgate.example.toml");
    assert_contains(&output, "install.sh --settle 2");
    assert_eq!(device.sh(LEFTOVERS), "");
}

fn offline_check_connects_to_nothing() {
    let source = format!(
        "[[sources]]\nname = 'down'\ndsn = 'postgresql://u@127.0.0.1:{}/d'",
        free_port()
    );
    let check = |toml: &str| rowgate(&["check", "--offline"]).config(toml).run();
    assert_contains(&check(&source).success(), "sources: 1\nrelay: none");
    let relay = format!("[relay]\nserver = 'ws://127.0.0.1:{}'", free_port());
    assert_contains(&check(&relay).success(), "sources: 0\nrelay: configured");
    assert_contains(&check("[security]\nmax_rows = 1").failure(2), "max_rows");
}

/// A box on which release `one` runs and has its link.
fn linked_device(init: &str) -> (Relay, Device) {
    let relay = Relay::start();
    let device = Device::boot(init);
    device.release("one", "");
    let advice = device.install("one").success();
    configure(&device, &relay);
    device.sh(advice.split("3. ").nth(1).unwrap());
    device.wait_for("rowgate-service linked");
    (relay, device)
}

/// One of the sources is a database that is down.
fn configure(device: &Device, relay: &Relay) {
    let url = &relay.url;
    let token = relay::TOKEN;
    let port = free_port();
    device.sh(&format!(
        "cd /etc/rowgate; umask 027; echo {token} >token; cat >>rowgate.toml <<END\n\
         [[sources]]\nname = 'down'\ndsn = 'postgresql://u@127.0.0.1:{port}/d'\n\
         [relay]\nserver = '{url}'\ntoken_file = '/etc/rowgate/token'\nEND"
    ));
}

/// Returns once the new version has been put in place.
fn begin_trial(device: &Device, name: &str, link_wait: u32) {
    let install = format!("sh /usb/{name}/install.sh --settle 2 --link-wait {link_wait}");
    device.sh(&format!(
        "setsid {install} >/run/output 2>&1 & echo $! >/run/session"
    ));
    device.wait_for("grep -q 'Starting it' /run/output");
}

#[track_caller]
fn assert_serves(device: &Device, release: &str) {
    assert_eq!(
        device.sh("sed -n 2p /usr/bin/rowgate"),
        format!("# release {release}")
    );
    device.wait_for("rowgate-service linked");
    device.wait_for(&format!("[ -z \"$({LEFTOVERS})\" ]"));
    assert_eq!(device.sh("ps | grep -c '[r]owgate connect'"), "1");
}
