//! Counts how often a file of one name is deleted, and wakes when one is made. Only Linux can tell.

pub use platform::DeletionCounter;

#[cfg(target_os = "linux")]
mod platform {
    use std::ffi::OsString;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;
    use std::sync::LazyLock;
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    /// The process's inotify queue. It is never closed, because closing one makes the caller wait for milliseconds.
    static QUEUE: LazyLock<Option<OwnedFd>> =
        LazyLock::new(|| inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok());

    /// Watches one file name. A process may have one counter at a time, since they would share the queue.
    pub struct DeletionCounter {
        queue: &'static OwnedFd,
        watch: i32,
        name: OsString,
    }

    impl DeletionCounter {
        pub fn start(file: &Path) -> Option<Self> {
            let queue = QUEUE.as_ref()?;
            let name = file.file_name()?.to_owned();
            // The kernel merges equal events in a row. Creations keep the deletions apart.
            let events = WatchFlags::CREATE | WatchFlags::DELETE;
            let watch = inotify::add_watch(queue, file.parent()?, events).ok()?;
            Some(Self { queue, watch, name })
        }

        /// Sleeps for `longest`, but returns early when a file in the folder is made or deleted.
        pub fn wait(&self, longest: Duration) {
            let longest = Timespec::try_from(longest).unwrap_or_default();
            let _ = poll(
                &mut [PollFd::new(self.queue, PollFlags::IN)],
                Some(&longest),
            );
        }

        /// The deletions since the last call, or `None` if the kernel has lost count.
        pub fn take(&self) -> Option<usize> {
            let mut buffer = [MaybeUninit::uninit(); 1024];
            let mut events = inotify::Reader::new(self.queue, &mut buffer);
            let mut count = Some(0);
            while let Ok(event) = events.next() {
                let is_ours = event.wd() == self.watch
                    && event
                        .file_name()
                        .is_some_and(|name| name.to_bytes() == self.name.as_bytes());
                if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                    count = None;
                } else if is_ours && event.events().contains(ReadFlags::DELETE) {
                    count = count.map(|count| count + 1);
                }
            }
            count
        }
    }

    impl Drop for DeletionCounter {
        fn drop(&mut self) {
            let _ = inotify::remove_watch(self.queue, self.watch);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    /// Cannot be started on this system, so it has no values.
    pub enum DeletionCounter {}

    impl DeletionCounter {
        pub fn start(_file: &std::path::Path) -> Option<Self> {
            None
        }

        pub fn wait(&self, _longest: std::time::Duration) {
            match *self {}
        }

        pub fn take(&self) -> Option<usize> {
            match *self {}
        }
    }
}
