//! The Unix side of what differs between systems. `windows.rs` is its counterpart.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{
    DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown,
};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_signal::Signal;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::Socket;

pub const STOP_SIGNALS: &[Signal] = &[Signal::Int, Signal::Term];
pub const RELOAD_SIGNALS: &[Signal] = &[Signal::Hup];
pub const SYSTEM_CONFIG_FOLDER: Option<&str> = Some("/etc/rowgate");

/// Where the desktop's own programs keep their settings, unless that is `~/.config`.
pub fn desktop_config_folder() -> Option<PathBuf> {
    let home =
        std::env::home_dir().filter(|home| cfg!(target_os = "macos") && home.is_absolute())?;
    Some(home.join("Library/Application Support"))
}

/// The file's device and inode, which differ between two files whatever their names.
pub fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// When the file last changed, as a time since 1970. Unlike the modification time, it cannot be carried over by `cp -p`
/// or rsync.
pub fn change_time(file: &Metadata) -> Option<Duration> {
    let seconds = file.ctime().try_into().ok()?;
    let nanoseconds = file.ctime_nsec().try_into().ok()?;
    Some(Duration::new(seconds, nanoseconds))
}

/// Whether any of these permission bits is set.
pub fn permits(file: &Metadata, bits: u32) -> bool {
    file.mode() & bits != 0
}

/// Whether no user but this one and root can read or change it.
#[cfg(feature = "http")]
pub fn is_private(file: &Metadata) -> bool {
    let is_ours = file.uid() == 0 || file.uid() == rustix::process::geteuid().as_raw();
    is_ours && !permits(file, 0o077)
}

/// Options under which a new file is its owner's alone.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn make_private(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o600))
}

/// Gives the file to the folder's owner. Only root may do that, so for anyone else nothing happens.
pub fn give_to_owner_of(folder: &Metadata, file: &File) {
    let _ = fchown(file, Some(folder.uid()), None);
}

pub fn connect_local_socket(path: &str) -> io::Result<Socket> {
    UnixStream::connect(path).map(Socket::from)
}

/// Whether a write to stderr would go through, after waiting up to `wait` for that.
/// Making stderr non-blocking instead would change it for every process that shares it.
pub fn stderr_has_room(wait: Duration) -> bool {
    let wait = Timespec::try_from(wait).unwrap_or_default();
    let stderr = io::stderr();
    let mut watched = [PollFd::new(&stderr, PollFlags::OUT)];
    poll(&mut watched, Some(&wait)).is_ok_and(|ready| ready > 0)
}

/// Blocks until the other end of a pipe or a local socket is closed. A half-closed socket does not count.
pub fn wait_for_hang_up(stream: impl AsFd) {
    let mut watched = [PollFd::new(&stream, PollFlags::HUP)];
    while watched[0].revents().is_empty() {
        // After a signal nothing is ready, and the loop comes round again.
        let _ = poll(&mut watched, None);
    }
}

/// Raises the limit on open files to its maximum, and gives the limit that then holds, if there is one.
#[cfg(feature = "hub")]
pub fn raise_open_file_limit() -> Option<u64> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let raised = Rlimit {
        current: maximum,
        maximum,
    };
    let _ = setrlimit(Resource::Nofile, raised);
    getrlimit(Resource::Nofile).current
}

/// Standard output without the line buffer that `std` puts before it.
pub fn unbuffered_stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

pub fn read_at(file: &File, offset: u64, into: &mut [u8]) -> io::Result<usize> {
    file.read_at(into, offset)
}

pub fn write_all_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Whether an open file has lost its last name.
pub fn is_deleted(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
}

/// A file for reading and writing that has no name, and that only its owner could open.
#[cfg(feature = "sqlite")]
pub fn nameless_file(folder: &Path) -> io::Result<File> {
    let file = tempfile::tempfile_in(folder)?;
    // A file system without modes, such as FAT, refuses this.
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    Ok(file)
}

/// What a user other than root may still write to the disk that holds `folder`.
pub fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The folders to try for temporary files, best first. `/var/tmp` is on disk more often than `/tmp`.
pub fn temp_folders() -> Vec<PathBuf> {
    let named = std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty());
    named
        .into_iter()
        .chain(["/var/tmp".into(), "/tmp".into()])
        .map(PathBuf::from)
        .collect()
}

/// Makes a write past `ulimit -f` fail as on a full disk. By default it ends the process.
pub fn ignore_file_size_signal() {
    ignore_signal(libc::SIGXFSZ);
}

#[expect(
    unsafe_code,
    reason = "no crate in use can ignore a signal without a handler and a thread"
)]
pub(super) fn ignore_signal(signal: libc::c_int) {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}
