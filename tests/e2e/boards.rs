//! The board profiles, and the script that reads them.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use crate::support::{
    Need, SCRIPT_TOOLS, Scratch, Suite, assert_contains, program, rowgate, tests,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SMALLEST: &str =
    "DESCRIPTION=A box\nTARGET=armv7-unknown-linux-musleabihf\nMEMORY_MAX_MB=32\n";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite"), SCRIPT_TOOLS],
        tests![every_profile_gives_a_config_that_loads],
    );
    suite.add(
        &[SCRIPT_TOOLS],
        tests![
            a_profile_reads_the_same_however_it_is_saved,
            a_mistake_is_named
        ],
    );
    suite.add(
        &[SCRIPT_TOOLS],
        tests![
            every_board_has_room_for_its_calls,
            every_board_spares_its_flash
        ],
    );
    suite.add(
        &[SCRIPT_TOOLS, Need::Program("mawk", "apt install mawk")],
        tests![mawk_keeps_large_numbers],
    );
    suite.add(
        &[
            SCRIPT_TOOLS,
            Need::Program("busybox", "apt install busybox"),
        ],
        tests![busybox_keeps_large_numbers],
    );
}

/// Standard output, or else standard error.
fn read(what: &str, board: &str) -> Result<String, String> {
    read_with_path(what, board, &env::var("PATH").unwrap())
}

fn read_with_path(what: &str, board: &str, path: &str) -> Result<String, String> {
    let mut script = Command::new(format!("{ROOT}/cross/board.sh"));
    let output = script
        .args([what, board])
        .env("PATH", path)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr))
    }
}

fn read_saved(content: impl AsRef<[u8]>) -> Result<String, String> {
    read("profile", &Scratch::new().write("mine.conf", content))
}

fn boards() -> Vec<String> {
    let files = fs::read_dir(format!("{ROOT}/boards"))
        .unwrap()
        .map(|file| file.unwrap().file_name());
    let boards: Vec<String> = files
        .filter_map(|name| Some(name.to_str()?.strip_suffix(".conf")?.to_owned()))
        .collect();
    assert!(boards.len() >= 8, "{boards:?}");
    boards
}

/// The number on the line `KEY=number`, in a profile or a systemd unit.
#[track_caller]
fn number(text: &str, key: &str) -> u64 {
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix('=')?.parse().ok());
    value.unwrap_or_else(|| panic!("{key} has no number in: {text}"))
}

fn every_profile_gives_a_config_that_loads() {
    for board in boards() {
        let config = read("config", &board).unwrap();
        for line in read("profile", &board).unwrap().lines() {
            if let Some((key, value)) = line.split_once('=').filter(|_| line.starts_with("MAX_")) {
                let limit = format!("\n{} = {value}\n", key.to_lowercase());
                assert_eq!(
                    config.contains(&limit),
                    !value.is_empty(),
                    "{board}: {config}"
                );
            }
        }
        let answer = rowgate(&["query", "--json"])
            .config(&config)
            .args(&["demo", "SELECT 6 * 7"])
            .run();
        assert_contains(&answer.success(), "[[42]]");
    }
}

/// docs/releases.md gives this rule for memory.
fn every_board_has_room_for_its_calls() {
    const MIB: u64 = 1 << 20;
    const AT_REST: u64 = 6 * MIB;
    const SQLITE_HELPER: u64 = 10 * MIB;
    const STATEMENT_AND_ANSWER: u64 = 2 * MIB;
    // A generous count of the threads for one call, in rowgate and in its helper.
    const TASKS_PER_CALL: u64 = 4;
    let unit =
        fs::read_to_string(format!("{ROOT}/boards/services/systemd/rowgate.service")).unwrap();
    for board in boards() {
        let profile = read("profile", &board).unwrap();
        let calls = number(&profile, "MAX_CONCURRENT_CALLS");
        let per_call = SQLITE_HELPER + STATEMENT_AND_ANSWER + number(&profile, "MAX_ROW_BYTES");
        let limit = number(&profile, "MEMORY_MAX_MB") * MIB;
        assert!(
            AT_REST + calls * per_call <= limit / 4 * 3,
            "{board} has too little memory"
        );
        // The other half is for idle connections and rowgate's own threads.
        assert!(
            calls * TASKS_PER_CALL <= number(&unit, "TasksMax") / 2,
            "{board} has too few tasks"
        );
    }
}

fn every_board_spares_its_flash() {
    for board in boards() {
        assert_contains(
            &read("config", &board).unwrap(),
            "\nmax_temp_bytes_per_day = ",
        );
    }
}

fn mawk_keeps_large_numbers() {
    assert_keeps_large_numbers("mawk");
}

fn busybox_keeps_large_numbers() {
    assert_keeps_large_numbers("busybox");
}

fn assert_keeps_large_numbers(awk: &str) {
    let folder = Scratch::new();
    symlink(program(awk).unwrap(), folder.file("awk")).unwrap();
    let path = format!("{}:{}", folder.path().display(), env::var("PATH").unwrap());
    let config = |lines: &str| {
        let profile = folder.write("mine.conf", format!("{SMALLEST}{lines}\n"));
        read_with_path("config", &profile, &path)
    };
    assert_contains(
        &config("MAX_TEMP_BYTES=4294967297\nMAX_TEMP_BYTES_PER_DAY=999999999999999").unwrap(),
        "\nmax_temp_bytes = 4294967297\nmax_temp_bytes_per_day = 999999999999999\n",
    );
    assert_contains(
        &config("MAX_TEMP_BYTES=0").unwrap(),
        "\nmax_temp_bytes = 0\n",
    );
    for refused in ["0", "1000000000000001", "5e9", "05000000000"] {
        let error = config(&format!("MAX_TEMP_BYTES_PER_DAY={refused}")).unwrap_err();
        assert_contains(&error, "a whole number from 1048576 to 1000000000000000");
    }
}

fn a_profile_reads_the_same_however_it_is_saved() {
    let clean = read_saved(format!("{SMALLEST}INIT=procd\nBIN_DIR=/opt/bin\n")).unwrap();
    assert_contains(
        &clean,
        "\nFEATURES=default\nINIT=procd\nBIN_DIR=/opt/bin\nCONFIG_DIR=/etc/rowgate\n",
    );
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!(
            "\u{feff}# Mine\r\n\r\n{SMALLEST} init = 'Procd'\t# OpenWrt\nBin_Dir=\"/opt/bin/\" "
        ),
    ] {
        assert_eq!(read_saved(saved).unwrap(), clean);
    }
    assert_eq!(
        read("profile", "WAGO-PFC200").unwrap(),
        read("profile", "wago-pfc200").unwrap()
    );
}

fn a_mistake_is_named() {
    for (line, message) in [
        (
            "MEMORY=64",
            "mine.conf:4: unknown key MEMORY; the keys are DESCRIPTION",
        ),
        ("INIT procd", "mine.conf:4: expected KEY=value"),
        ("INIT=upstart", "INIT must be systemd, procd or busybox"),
        ("FEATURES=sqlite postgress", "FEATURES must be some of: "),
        ("BIN_DIR=/opt/my tools", "BIN_DIR must be an absolute path"),
        (
            "CONFIG_DIR=/etc/../root",
            "CONFIG_DIR must be an absolute path",
        ),
        ("MAX_ROW_BYTES=4M", "MAX_ROW_BYTES must be a whole number"),
        ("MAX_CONCURRENT_CALLS=257", "from 1 to 256"),
        ("MEMORY_MAX_MB=64", "already set on line 3"),
    ] {
        assert_contains(
            &read_saved(format!("{SMALLEST}{line}\n")).unwrap_err(),
            message,
        );
    }
    assert_contains(
        &read_saved("DESCRIPTION=A box").unwrap_err(),
        "TARGET is missing",
    );
    let utf16: Vec<u8> = SMALLEST.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_contains(&read_saved(utf16).unwrap_err(), "save it as UTF-8");
    let unknown = read("profile", "wago").unwrap_err();
    assert_contains(&unknown, "there is no board 'wago'");
    assert_contains(&unknown, "wago-pfc200");
}
