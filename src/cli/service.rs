//! What a service manager is told: readiness, signs of life, and the state of the link.

use std::time::Duration;
use std::{env, fs};

use smol::{Task, Timer};

use crate::runtime;

/// Feeds systemd's watchdog for as long as the task is kept. It runs on the executor, so a stall there shows.
pub fn report_ready() -> Option<Task<()>> {
    notify("READY=1");
    let is_ours =
        env::var("WATCHDOG_PID").map_or(true, |pid| pid == std::process::id().to_string());
    let limit: u64 = env::var("WATCHDOG_USEC")
        .ok()?
        .parse()
        .ok()
        .filter(|&limit| limit > 0 && is_ours)?;
    Some(runtime::spawn(async move {
        loop {
            notify("WATCHDOG=1");
            Timer::after(Duration::from_micros(limit / 2)).await;
        }
    }))
}

/// `ROWGATE_LINK_FILE` holds this process's id while the link is up, for an installer or a status light to read.
pub fn report_link(is_up: bool) {
    notify(if is_up {
        "STATUS=the relay link is up"
    } else {
        "STATUS=the relay link is down"
    });
    let Some(file) = env::var_os("ROWGATE_LINK_FILE") else {
        return;
    };
    if !is_up {
        let _ = fs::remove_file(file);
    } else if let Err(error) = fs::write(file, format!("{}\n", std::process::id())) {
        log::warn!("cannot write ROWGATE_LINK_FILE: {error}");
    }
}

#[cfg(target_os = "linux")]
fn notify(state: &str) {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    let Ok(path) = env::var("NOTIFY_SOCKET") else {
        return;
    };
    let send = || {
        let address = match path.strip_prefix('@') {
            Some(name) => SocketAddr::from_abstract_name(name)?,
            None => SocketAddr::from_pathname(&path)?,
        };
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        socket.send_to_addr(state.as_bytes(), &address)
    };
    if let Err(error) = send() {
        log::debug!("cannot notify systemd: {error}");
    }
}

#[cfg(not(target_os = "linux"))]
fn notify(_state: &str) {}
