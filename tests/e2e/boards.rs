//! The board profiles, and the script that reads them.

use std::fs;
use std::process::Command;

use crate::support::{Need, SCRIPT_TOOLS, Scratch, Suite, assert_contains, rowgate, tests};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SMALLEST: &str = "DESCRIPTION=A box\nTARGET=armv7-unknown-linux-musleabihf\nMEMORY_MAX_MB=32\n";

pub fn register(suite: &mut Suite) {
    suite.add(&[Need::Feature("sqlite"), SCRIPT_TOOLS], tests![every_profile_gives_a_config_that_loads]);
    suite.add(&[SCRIPT_TOOLS], tests![a_profile_reads_the_same_however_it_is_saved, a_mistake_is_named]);
}

/// Standard output, or else standard error.
fn read(what: &str, board: &str) -> Result<String, String> {
    let output = Command::new(format!("{ROOT}/cross/board.sh")).args([what, board]).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn read_saved(content: impl AsRef<[u8]>) -> Result<String, String> {
    read("profile", &Scratch::new().write("mine.conf", content))
}

fn every_profile_gives_a_config_that_loads() {
    let files = fs::read_dir(format!("{ROOT}/boards")).unwrap().map(|file| file.unwrap().file_name());
    let boards: Vec<String> =
        files.filter_map(|name| Some(name.to_str()?.strip_suffix(".conf")?.to_owned())).collect();
    assert!(boards.len() >= 8, "{boards:?}");
    for board in boards {
        let config = read("config", &board).unwrap();
        for line in read("profile", &board).unwrap().lines() {
            if let Some((key, value)) = line.split_once('=').filter(|_| line.starts_with("MAX_")) {
                let limit = format!("\n{} = {value}\n", key.to_lowercase());
                assert_eq!(config.contains(&limit), !value.is_empty(), "{board}: {config}");
            }
        }
        let answer = rowgate(&["query", "--json"]).config(&config).args(&["demo", "SELECT 6 * 7"]).run();
        assert_contains(&answer.success(), "[[42]]");
    }
}

fn a_profile_reads_the_same_however_it_is_saved() {
    let clean = read_saved(format!("{SMALLEST}INIT=procd\nBIN_DIR=/opt/bin\n")).unwrap();
    assert_contains(&clean, "\nFEATURES=default\nINIT=procd\nBIN_DIR=/opt/bin\nCONFIG_DIR=/etc/rowgate\n");
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("\u{feff}# Mine\r\n\r\n{SMALLEST} init = 'Procd'\t# OpenWrt\nBin_Dir=\"/opt/bin/\" "),
    ] {
        assert_eq!(read_saved(saved).unwrap(), clean);
    }
    assert_eq!(read("profile", "WAGO-PFC200").unwrap(), read("profile", "wago-pfc200").unwrap());
}

fn a_mistake_is_named() {
    for (line, message) in [
        ("MEMORY=64", "mine.conf:4: unknown key MEMORY; the keys are DESCRIPTION"),
        ("INIT procd", "mine.conf:4: expected KEY=value"),
        ("INIT=upstart", "INIT must be systemd, procd or busybox"),
        ("FEATURES=sqlite postgress", "FEATURES must be some of: "),
        ("BIN_DIR=/opt/my tools", "BIN_DIR must be an absolute path"),
        ("CONFIG_DIR=/etc/../root", "CONFIG_DIR must be an absolute path"),
        ("MAX_ROW_BYTES=4M", "MAX_ROW_BYTES must be a whole number"),
        ("MAX_CONCURRENT_CALLS=257", "from 1 to 256"),
        ("MEMORY_MAX_MB=64", "already set on line 3"),
    ] {
        assert_contains(&read_saved(format!("{SMALLEST}{line}\n")).unwrap_err(), message);
    }
    assert_contains(&read_saved("DESCRIPTION=A box").unwrap_err(), "TARGET is missing");
    let utf16: Vec<u8> = SMALLEST.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_contains(&read_saved(utf16).unwrap_err(), "save it as UTF-8");
    let unknown = read("profile", "wago").unwrap_err();
    assert_contains(&unknown, "there is no board 'wago'");
    assert_contains(&unknown, "wago-pfc200");
}
