//! Locks on ranges of a file's bytes, of the kind that SQLite takes on this system. None of these calls waits.
//!
//! On Unix a lock belongs to the process, and closing any descriptor of its file lets go of it.

pub use platform::{is_held_exclusively, is_held_shared, lock_shared, open_for_locking, unlock};

#[cfg(unix)]
mod platform {
    use std::fs::File;
    use std::io::{self, ErrorKind};
    use std::ops::Range;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    pub fn open_for_locking(path: &Path) -> io::Result<File> {
        File::open(path)
    }

    /// Gives false if another process holds some of these bytes exclusively.
    pub fn lock_shared(file: &File, bytes: Range<u32>) -> io::Result<bool> {
        match run_lock_command(file, libc::F_SETLK, libc::F_RDLCK.into(), bytes) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::PermissionDenied
                ) =>
            {
                Ok(false)
            }
            outcome => outcome.map(|_| true),
        }
    }

    pub fn unlock(file: &File, bytes: Range<u32>) {
        let _ = run_lock_command(file, libc::F_SETLK, libc::F_UNLCK.into(), bytes);
    }

    /// Whether another process holds a shared lock on some of these bytes.
    pub fn is_held_shared(file: &File, bytes: Range<u32>) -> bool {
        run_lock_command(file, libc::F_GETLK, libc::F_WRLCK.into(), bytes)
            .is_ok_and(|kind| kind == i64::from(libc::F_RDLCK))
    }

    /// Whether another process holds an exclusive lock on some of these bytes.
    pub fn is_held_exclusively(file: &File, bytes: Range<u32>) -> bool {
        run_lock_command(file, libc::F_GETLK, libc::F_RDLCK.into(), bytes)
            .is_ok_and(|kind| kind == i64::from(libc::F_WRLCK))
    }

    /// Runs one of `fcntl`'s lock commands, and gives the kind of lock that the call has left in its argument.
    #[expect(unsafe_code, reason = "rustix locks whole files only")]
    fn run_lock_command(
        file: &File,
        command: libc::c_int,
        kind: i64,
        bytes: Range<u32>,
    ) -> io::Result<i64> {
        // SAFETY: `flock` is plain numbers, and zeros count from the start of the file.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = kind as _;
        lock.l_start = bytes.start as _;
        lock.l_len = bytes.len() as _;
        // SAFETY: the descriptor is open, and both commands take a pointer to a `flock`.
        let status = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) };
        if status == 0 {
            Ok(lock.l_type.into())
        } else {
            Err(io::Error::last_os_error())
        }
    }
}

/// The only way to ask about a lock here is to try for it.
#[cfg(windows)]
#[expect(unsafe_code, reason = "std locks whole files only")]
mod platform {
    use std::fs::File;
    use std::io;
    use std::ops::Range;
    use std::os::windows::fs::OpenOptionsExt;
    use std::os::windows::io::{AsRawHandle, RawHandle};
    use std::path::Path;

    const SHARE_READ_AND_WRITE: u32 = 3;
    const SHARED_AT_ONCE: u32 = 1;
    const EXCLUSIVE_AT_ONCE: u32 = 3;

    /// The system's `OVERLAPPED`.
    #[repr(C)]
    #[derive(Default)]
    struct Position {
        internal: [usize; 2],
        offset: [u32; 2],
        event: usize,
    }

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn LockFileEx(
            file: RawHandle,
            how: u32,
            unused: u32,
            count: u32,
            count_high: u32,
            at: *mut Position,
        ) -> i32;
        fn UnlockFile(
            file: RawHandle,
            start: u32,
            start_high: u32,
            count: u32,
            count_high: u32,
        ) -> i32;
    }

    /// As with SQLite's own, nobody can rename or delete the file meanwhile.
    pub fn open_for_locking(path: &Path) -> io::Result<File> {
        File::options()
            .read(true)
            .share_mode(SHARE_READ_AND_WRITE)
            .open(path)
    }

    pub fn lock_shared(file: &File, bytes: Range<u32>) -> io::Result<bool> {
        Ok(lock(file, SHARED_AT_ONCE, &bytes))
    }

    pub fn unlock(file: &File, bytes: Range<u32>) {
        // SAFETY: the handle is open.
        unsafe {
            UnlockFile(
                file.as_raw_handle(),
                bytes.start,
                0,
                bytes.end - bytes.start,
                0,
            )
        };
    }

    pub fn is_held_shared(file: &File, bytes: Range<u32>) -> bool {
        is_refused(file, EXCLUSIVE_AT_ONCE, bytes)
    }

    pub fn is_held_exclusively(file: &File, bytes: Range<u32>) -> bool {
        is_refused(file, SHARED_AT_ONCE, bytes)
    }

    fn is_refused(file: &File, how: u32, bytes: Range<u32>) -> bool {
        let is_granted = lock(file, how, &bytes);
        if is_granted {
            unlock(file, bytes);
        }
        !is_granted
    }

    fn lock(file: &File, how: u32, bytes: &Range<u32>) -> bool {
        let mut position = Position {
            offset: [bytes.start, 0],
            ..Position::default()
        };
        // SAFETY: the handle is open, and the call is done with `position` when it returns.
        unsafe {
            LockFileEx(
                file.as_raw_handle(),
                how,
                0,
                bytes.end - bytes.start,
                0,
                &raw mut position,
            ) != 0
        }
    }
}
