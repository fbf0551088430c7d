//! Starting this same program as a helper process, and what a helper does to itself.

use std::io;
#[cfg(unix)]
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

/// Starts this program with one argument. `connect` gives the command its standard streams, and may run twice.
pub fn start_helper(
    argument: &str,
    connect: impl Fn(&mut Command) -> io::Result<()>,
) -> io::Result<Child> {
    let start = |mut command: Command| {
        // In a group of its own, Ctrl-Z cannot freeze a helper that holds a lock.
        #[cfg(unix)]
        command.process_group(0).arg0(env!("CARGO_PKG_NAME"));
        command.arg(argument).stderr(Stdio::null());
        connect(&mut command)?;
        command.spawn()
    };
    match start(Command::new(find_own_program()?)) {
        // Under qemu-user the kernel cannot run our binary. This link, which qemu does not fake, is the emulator.
        #[cfg(target_os = "linux")]
        Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
            let mut emulator = Command::new("/proc/thread-self/exe");
            emulator.arg(std::env::current_exe()?);
            start(emulator)
        }
        outcome => outcome,
    }
}

fn find_own_program() -> io::Result<PathBuf> {
    if !cfg!(target_os = "linux") {
        return std::env::current_exe();
    }
    // This link still leads to the running version after an upgrade has replaced the file. A chroot may lack it.
    let link = PathBuf::from("/proc/self/exe");
    Ok(if link.is_symlink() {
        link
    } else {
        std::env::args_os().next().unwrap_or_default().into()
    })
}

/// Leaves it to the parent to end this process, and keeps a crash from dumping rows onto the disk.
#[cfg(unix)]
#[cfg_attr(
    target_os = "linux",
    expect(unsafe_code, reason = "no crate in use can name a process")
)]
pub fn become_helper(name: &std::ffi::CStr) {
    use rustix::process::{Resource, Rlimit, setrlimit};

    // A service manager or `pkill` signals every process, while the parent may still be finishing its calls.
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        super::system::ignore_signal(signal);
    }
    let no_dump = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    let _ = setrlimit(Resource::Core, no_dump);
    #[cfg(target_os = "linux")]
    // SAFETY: the name ends with a zero, and the kernel copies it.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
    }
    #[cfg(not(target_os = "linux"))]
    let _ = name;
}

#[cfg(not(unix))]
pub fn become_helper(_name: &std::ffi::CStr) {}

/// The parent's process id, which changes when the parent dies. Windows does not tell.
pub fn parent_id() -> Option<u32> {
    cfg_select! {
        unix => { Some(std::os::unix::process::parent_id()) }
        _ => { None }
    }
}

/// What this process has given the kernel to write to a disk, or zero where the kernel keeps no count.
#[cfg(target_os = "linux")]
pub fn bytes_written() -> u64 {
    let counts = std::fs::read_to_string("/proc/self/io").unwrap_or_default();
    counts
        .lines()
        .find_map(|line| line.strip_prefix("write_bytes: ")?.parse().ok())
        .unwrap_or(0)
}

#[cfg(not(target_os = "linux"))]
pub fn bytes_written() -> u64 {
    0
}
