//! Temporary files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

/// A folder that is deleted when dropped. Paths come back as strings, ready for a DSN or an argument.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::with_prefix("rowgate-test-").unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The full path of `name`, which need not exist.
    pub fn file(&self, name: &str) -> String {
        self.path().join(name).display().to_string()
    }

    /// Writes a file that only its owner can read, as keys and passwords must be, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let file = self.file(name);
        fs::create_dir_all(Path::new(&file).parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        file
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(name)).unwrap()).into_owned()
    }

    /// Runs `sql` on the SQLite database `name`, creating it if need be, and gives its path.
    #[track_caller]
    pub fn sqlite(&self, name: &str, sql: &str) -> String {
        let file = self.file(name);
        rusqlite::Connection::open(&file)
            .unwrap()
            .execute_batch(sql)
            .unwrap();
        file
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}
