//! Servers that run beside a test.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{process, thread};

use super::command::Process;
use super::{PATIENCE, Scratch, wait_until};

/// Becomes the server, after leaving a watcher that signals it when our end of the pipe closes.
/// The kernel closes that end however the tests die, so no server outlives them.
const WATCHED: &str = r#"signal=$1; shift; exec 3<&0
( (read -r _ <&3; kill -s "$signal" $$) >/dev/null 2>&1 & )
exec "$@" </dev/null 3<&-"#;

const NOBODY: u32 = 65534;

/// A background process, stopped when dropped. Its output is printed if the test fails.
pub struct Daemon {
    process: Process,
    /// Holds `daemon.log`; for rowgate it is also the home folder.
    pub home: Scratch,
}

impl Daemon {
    /// Starts the program of `command` with its arguments, variables and folder. SIGTERM stops it.
    pub fn start(command: &Command) -> Self {
        Self::start_in(Scratch::new(), command, "TERM", |_| ())
    }

    /// Starts a server that refuses root (see [`unprivileged`]) and that `signal`, such as `"QUIT"`, stops at once.
    pub fn start_unprivileged(command: &Command, folder: &Path, signal: &str) -> Self {
        Self::start_in(Scratch::new(), command, signal, |shell| {
            unprivileged(shell, folder)
        })
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        self.home.read("daemon.log")
    }

    /// Waits until `ready` holds, and fails at once if the process exits first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut ready: impl FnMut(&Self) -> bool) {
        wait_until(what, || {
            let running = self.is_running();
            let ready = ready(self);
            assert!(ready || running, "the process exited before {what}");
            ready
        });
    }

    #[track_caller]
    pub fn wait_for_port(&mut self, port: u16) {
        self.wait_until("its port opens", |_| {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, part: &str) {
        self.wait_until(&format!("its log shows {part:?}"), |daemon| {
            daemon.log().contains(part)
        });
    }

    pub fn is_running(&mut self) -> bool {
        self.process.0.try_wait().unwrap().is_none()
    }

    /// Sends a signal by name, such as `"HUP"`.
    pub fn signal(&self, name: &str) {
        super::signal(self.pid(), name);
    }

    /// Sends the stop signal, waits, and gives the exit status.
    #[track_caller]
    pub fn stop(&mut self) -> Option<i32> {
        drop(self.process.0.stdin.take());
        self.process.exit_code()
    }

    pub(super) fn start_in(
        home: Scratch,
        command: &Command,
        signal: &str,
        prepare: impl FnOnce(&mut Command),
    ) -> Self {
        let log = File::create(home.file("daemon.log")).unwrap();
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", WATCHED, "sh", signal])
            .arg(command.get_program())
            .args(command.get_args());
        prepare(&mut shell);
        shell.envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        if let Some(folder) = command.get_current_dir() {
            shell.current_dir(folder);
        }
        // A group of its own keeps Ctrl-C from killing the watcher before it has acted.
        shell
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        Self {
            process: Process(shell.spawn().unwrap()),
            home,
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        drop(self.process.0.stdin.take());
        let deadline = Instant::now() + PATIENCE;
        while self.is_running() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        if thread::panicking() {
            eprintln!("--- log of process {}:\n{:.4000}", self.pid(), self.log());
        }
    }
}

/// A loopback port that nothing listens on. It lies below the range that outgoing connections take theirs from.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let first = process::id().wrapping_mul(499);
    (0..12_000)
        .map(|_| {
            20_000 + (first.wrapping_add(TAKEN.fetch_add(1, Ordering::Relaxed)) % 12_000) as u16
        })
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .expect("a free port")
}

/// Runs `command` in `folder`. Under root it runs as `nobody`, who is given the folder and the files in it.
pub fn unprivileged(command: &mut Command, folder: &Path) {
    command.current_dir(folder);
    let is_root = tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0;
    if is_root {
        let entries = fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        for path in entries.chain([folder.to_owned()]) {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        command.uid(NOBODY).gid(NOBODY);
    }
}
