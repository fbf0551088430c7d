//! The installer, `make flash` and the service files, on a throwaway box.

use std::fs;
use std::process::Command;

use crate::relay_protocol::{rows, run_sql};
use crate::support::device::{self, Device, host, write_kit};
use crate::support::relay::{self, Relay};
use crate::support::{
    Need, Outcome, Rowgate, Scratch, Suite, assert_contains, free_port, rowgate, tests,
};

const CRASHES: &str = r#"[ "$1" != connect ] || { echo out of luck >&2; exit 1; }"#;
const NEVER_LINKS: &str = r#"[ "$1" != connect ] || while sleep 1; do :; done"#;
/// A release that says which TMPDIR it was given, in place of `check` and `connect`.
const SHOWS_TMPDIR: &str = r#"case $1 in
    check) echo "TMPDIR=${TMPDIR-none}"; exit ;;
    connect) echo "TMPDIR=${TMPDIR-none}" >/run/rowgate/seen; while sleep 1; do :; done ;;
esac"#;
const TEMP_FOLDER: &str = "/var/cache/rowgate";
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
        suite.case(
            &needs,
            &format!("install::reloads_and_audits::{init}"),
            move || reloads_and_audits(init),
        );
        suite.case(
            device::NEEDS,
            &format!("install::gets_a_temp_folder::{init}"),
            move || gets_a_temp_folder(init),
        );
    }
    suite.add(
        &needs,
        tests![
            refuses_without_disturbing_the_service,
            goes_back_from_a_crash_or_a_broken_service_file,
            goes_back_alone_when_the_link_stays_down,
            upgrades_and_recovers_on_a_read_only_root,
            restarts_and_bounds_its_log,
            the_next_install_mends_a_killed_trial,
        ],
    );
    suite.add(
        device::NEEDS,
        tests![
            flashes_the_real_binary,
            flashes_through_sudo,
            obeys_the_settings_file
        ],
    );
    suite.add(
        &[
            Need::Program("systemd-analyze", "apt install systemd"),
            crate::support::SCRIPT_TOOLS,
        ],
        tests![systemd_accepts_the_units],
    );
    suite.add(
        device::NEEDS,
        tests![
            the_temp_folder_goes_to_an_account_without_a_name,
            a_link_is_not_taken_for_the_temp_folder,
            a_helper_is_not_taken_for_the_service,
        ],
    );
    suite.add(&[], tests![offline_check_connects_to_nothing]);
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

fn reloads_and_audits(init: &str) {
    let (mut relay, device) = linked_device(init);
    relay.accept();
    let reload = if init == "systemd" {
        "systemctl reload rowgate"
    } else {
        "/etc/init.d/rowgate reload"
    };
    let pid = device.sh("rowgate-service pid");
    device.sh(
        "printf '[audit]\\npath = \"/var/log/rowgate/audit.log\"\\n' >>/etc/rowgate/rowgate.toml",
    );
    // Under systemd only a start makes the folder, since the sandbox admits only one that is there by then.
    if init == "systemd" {
        device.sh("rowgate-service audit-folder");
    }
    device.sh(reload);
    device.wait_for("[ -e /var/log/rowgate/audit.log ]");
    rows(run_sql(&mut relay, "demo", "SELECT 1"));
    device.wait_for("grep -q run_sql /var/log/rowgate/audit.log");
    assert_eq!(device.sh("rowgate-service pid"), pid);

    // As on a box that keeps /var/log in memory.
    device.sh(&format!(
        "rm -r /var/log/rowgate; {}",
        reload.replace("reload", "restart")
    ));
    device.wait_for("[ -e /var/log/rowgate/audit.log ] && rowgate-service linked");
    device.sh("rm /var/log/rowgate/*; rowgate query -c /etc/rowgate demo 'SELECT 1'");
    assert_eq!(
        device.sh("stat -c '%U %a' /var/log/rowgate/audit.log"),
        "rowgate 600"
    );

    device.sh("echo 'kep = 2' >>/etc/rowgate/rowgate.toml");
    assert_contains(&device.run(reload).failure(2), "audit.kep: unknown key");
}

fn gets_a_temp_folder(init: &str) {
    let device = device_that_shows_tmpdir(init);
    let restart = if init == "systemd" {
        "systemctl restart rowgate"
    } else {
        "/etc/init.d/rowgate restart"
    };
    let assert_tmpdir_after_restart = |expected: &str| {
        device.sh(&format!("rm -f /run/rowgate/seen; {restart}"));
        device.wait_for("[ -s /run/rowgate/seen ]");
        assert_eq!(
            device.sh("cat /run/rowgate/seen"),
            format!("TMPDIR={expected}")
        );
        assert_eq!(
            device.sh("TMPDIR=/mine rowgate-service check"),
            format!("TMPDIR={expected}")
        );
    };
    let owner_and_mode = format!("stat -c '%U %a' {TEMP_FOLDER}");

    // As on a box that empties /var at each boot.
    device.sh("rm -r /var/cache");
    assert_tmpdir_after_restart(TEMP_FOLDER);
    assert_eq!(device.sh(&owner_and_mode), "rowgate 700");

    device.sh(&format!(
        "chown admin {TEMP_FOLDER}; chmod 777 {TEMP_FOLDER}"
    ));
    assert_tmpdir_after_restart(TEMP_FOLDER);
    assert_eq!(device.sh(&owner_and_mode), "rowgate 700");

    // On a read-only root the service starts without the folder, whether that exists or not.
    device.sh("mount -o remount,ro /");
    assert_tmpdir_after_restart("none");
    device.sh("mount -o remount,rw /; rm -r /var/cache; mount -o remount,ro /");
    assert_tmpdir_after_restart("none");

    device.sh("mount -o remount,rw /; echo TMPDIR=/mnt/card >>/etc/rowgate/service.conf");
    assert_tmpdir_after_restart("/mnt/card");
}

/// As with systemd's DynamicUser in an image that has no account `rowgate`.
fn the_temp_folder_goes_to_an_account_without_a_name() {
    let device = device_that_shows_tmpdir("systemd");
    let owner = format!("stat -c %u {TEMP_FOLDER}");
    device.sh("chown 61234 /run/rowgate; rowgate-service temp-folder");
    assert_eq!(device.sh(&owner), "61234");
    device.sh("rowgate-service check");
    assert_eq!(
        device.sh(&owner),
        "61234",
        "a check leaves the folder to the running service"
    );
}

fn a_link_is_not_taken_for_the_temp_folder() {
    let device = device_that_shows_tmpdir("busybox");
    device.sh("/etc/init.d/rowgate stop; echo RUN_AS=root >>/etc/rowgate/service.conf");
    device.sh("mkdir -m 755 /var/other; chown admin /var/other");
    device.sh(&format!(
        "rmdir {TEMP_FOLDER}; ln -s /var/other {TEMP_FOLDER}"
    ));
    assert_eq!(device.sh("rowgate-service check"), "TMPDIR=none");
    assert_eq!(device.sh("stat -c '%U %a' /var/other"), "admin 755");
}

fn a_helper_is_not_taken_for_the_service() {
    let device = device_that_shows_tmpdir("busybox");
    let pid = device.sh("rowgate-service pid");
    assert_contains(
        &device.sh("rowgate-service status"),
        &format!("process {pid}"),
    );
    // The pid file now names a process that looks like a helper, as if the number had been reused.
    device.sh(
        r#"sh -c 'printf rowgate-sqlite >/proc/$$/comm; echo $$ >/run/rowgate/pid; sleep 60; :' \
                 rowgate sqlite-helper </dev/null >/dev/null 2>&1 &"#,
    );
    device.wait_for(&format!("grep -qvx {pid} /run/rowgate/pid"));
    assert_contains(&device.run("rowgate-service status").stdout, "not running");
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

fn restarts_and_bounds_its_log() {
    let (_relay, device) = linked_device("busybox");
    let pid = device.sh("rowgate-service pid");
    device.sh(&format!(
        "yes $(seq -s - 250) | head -n 300 >/run/rowgate-init/pipe; kill -9 {pid}"
    ));
    device.wait_for("/etc/init.d/rowgate log | grep -q 'ended with status 137'");
    assert_serves(&device, "one");
    assert_ne!(device.sh("rowgate-service pid"), pid);
    let bytes: usize = device
        .sh("/etc/init.d/rowgate log | wc -c")
        .parse()
        .unwrap();
    assert!((65_536..135_000).contains(&bytes), "{bytes}");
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

fn obeys_the_settings_file() {
    let device = Device::boot("busybox");
    device.release(
        "one",
        r#"[ "$1" != serve ] || { echo "$* $WORD"; while sleep 1; do :; done; }"#,
    );
    let settings = r#"\357\273\277 COMMAND = "serve -t http"\r\nRUN_AS=root\r\nWORD=$(a) *b\r\n"#;
    device.sh(&format!(
        "mkdir -m 700 /etc/rowgate; printf '{settings}' >/etc/rowgate/service.conf"
    ));
    assert_contains(&device.install("one").success(), "Done");
    assert_contains(
        &device.sh("/etc/init.d/rowgate log"),
        "serve -t http -c /etc/rowgate/rowgate.toml $(a) *b",
    );

    device.sh("echo oops >>/etc/rowgate/service.conf");
    assert_contains(
        &device.run("rowgate-service check").failure(2),
        "line 4: write NAME=value",
    );
}

fn systemd_accepts_the_units() {
    let folder = Scratch::new();
    write_kit(&folder.path().join("kit"), b"");
    let root = folder.file("root");
    host(Command::new("sh").args([
        &folder.file("kit/install.sh"),
        "--root",
        &root,
        "--init=systemd",
    ]))
    .success();
    let enabled = fs::read_link(format!(
        "{root}/etc/systemd/system/multi-user.target.wants/rowgate.service"
    ));
    assert_eq!(
        enabled.unwrap().to_str(),
        Some("/etc/systemd/system/rowgate.service")
    );

    // `verify` looks for the programs that a unit names.
    let bin = format!("{root}/usr/bin");
    let unit = folder
        .read("root/etc/systemd/system/rowgate.service")
        .replace("/usr/bin", &bin);
    // No test runs the real systemd, so these two lines are checked as text.
    assert_contains(&unit, &format!("\nReadWritePaths=-{TEMP_FOLDER}\n"));
    assert_contains(&unit, "\nOOMPolicy=continue\n");
    let hook = folder
        .read("kit/services/systemd/rowgate-rollback.service")
        .replace("@BIN_DIR@", &bin);
    let units = [
        ("rowgate.service", unit),
        ("rowgate-rollback.service", hook),
    ]
    .map(|(name, text)| {
        fs::write(folder.file(name), text).unwrap();
        folder.file(name)
    });
    let verdict = host(Command::new("systemd-analyze").arg("verify").args(&units));
    assert!(!verdict.stderr.contains("rowgate"), "{verdict:#?}");
    verdict.success();
    host(Command::new("systemd-analyze").args([
        "security",
        "--offline=true",
        "--threshold=20",
        &units[0],
    ]))
    .success();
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

/// A box on which a release with [`SHOWS_TMPDIR`] runs.
fn device_that_shows_tmpdir(init: &str) -> Device {
    let device = Device::boot(init);
    device.release("one", SHOWS_TMPDIR);
    assert_contains(&device.install("one").success(), "Done");
    device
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
