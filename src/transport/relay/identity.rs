//! A name for this box that is the same after a restart, though nothing is ever written down.

use std::fs;
use std::path::Path;

use ring::digest;

pub fn hostname() -> String {
    let name = gethostname::gethostname().to_string_lossy().into_owned();
    if name.is_empty() {
        "unknown".into()
    } else {
        name
    }
}

/// The host's name, and a hash that tells apart boxes flashed from one image.
pub fn agent_id() -> String {
    // The machine id comes last: on a read-only root it can change at every boot.
    let mark = read_mark("/proc/device-tree/serial-number")
        .or_else(read_ethernet_address)
        .or_else(|| read_mark("/etc/machine-id"));
    let seed = format!("rowgate {}", mark.unwrap_or_default());
    let hash = digest::digest(&digest::SHA256, seed.as_bytes());
    let suffix = data_encoding::HEXLOWER.encode(&hash.as_ref()[..4]);
    let is_unfit = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
    let name = hostname().replace(is_unfit, "-");
    format!("{name:.48}-{suffix}")
}

/// Reads the address of the first wired port that has one from its maker. Modems and virtual links come and go.
fn read_ethernet_address() -> Option<String> {
    let ports = fs::read_dir("/sys/class/net").ok()?.flatten();
    let wired = ports
        .filter(|port| port.file_name().as_encoded_bytes().starts_with(b"e"))
        .map(|port| port.path());
    let is_permanent =
        |port: &Path| fs::read(port.join("addr_assign_type")).is_ok_and(|kind| kind == b"0\n");
    let first = wired.filter(|port| is_permanent(port)).min()?;
    read_mark(first.join("address"))
}

/// Reads a file that tells this box from others. A serial number that was never set reads as zeros, and does not.
fn read_mark(file: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(file)
        .ok()
        .filter(|text| text.contains(|c: char| c.is_alphanumeric() && c != '0'))
}
