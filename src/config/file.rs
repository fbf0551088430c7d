//! Reads the config file and the files it refers to, and knows the usual folders.

use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf, is_separator};

use crate::os;

const READABLE_BY_OTHERS: u32 = 0o004;

/// A config file that was named or searched for.
pub struct Found {
    pub path: PathBuf,
    /// False for a file that anyone may have left in the working directory.
    pub trusted: bool,
}

impl Found {
    pub fn trusted(path: PathBuf) -> Self {
        Self {
            path,
            trusted: true,
        }
    }
}

/// Where this user's programs keep their settings.
pub fn user_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute());
    named.or_else(|| home().map(|home| home.join(".config")))
}

/// Reads UTF-8, or whatever a byte order mark announces.
pub fn read_text(path: &Path, max_bytes: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(max_bytes + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(io::Error::other(format!(
            "it is larger than {} KiB; check the path",
            max_bytes >> 10
        )));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(io::Error::other("it is not UTF-8 text; save it as UTF-8"));
    }
    Ok(text.into_owned())
}

/// Where a path in the config points: `~/` is the home folder, and a relative path starts at `base_dir`.
pub fn resolve_path(base_dir: &Path, path: &str) -> PathBuf {
    if let Some(rest) = path.strip_prefix('~')
        && let Some(below_home) = rest.strip_prefix(is_separator)
        && let Some(home) = home()
    {
        return home.join(below_home);
    }
    base_dir.join(path)
}

/// Whether a DSN was given where a path belongs. An error must not quote such a path.
pub fn is_misplaced_dsn(path: &Path) -> bool {
    let text = path.to_string_lossy();
    (text.contains("://") || text.contains('=')) && !path.exists()
}

pub fn warn_if_public(path: &Path) {
    if fs::metadata(path).is_ok_and(|file| file.is_file() && os::permits(&file, READABLE_BY_OTHERS))
    {
        log::warn!(
            "{0} holds a secret and every user can read it; run chmod o-r {0}",
            path.display()
        );
    }
}

/// Finds the first of `names` that is in `folder`.
pub fn find_first(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    for name in names {
        let path = folder.join(name);
        // A dangling link counts as found, so that it fails instead of giving way to another config.
        let Err(error) = fs::symlink_metadata(&path) else {
            return Some(path);
        };
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            log::warn!("cannot look for {}: {error}", path.display());
        } else if path.with_added_extension("txt").exists() {
            // Notepad adds that ending, and Explorer hides it.
            log::warn!("{}.txt is not read; take .txt off its name", path.display());
        }
    }
    None
}

pub fn executable_folder() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.parent()?.to_owned())
}

fn home() -> Option<PathBuf> {
    env::home_dir().filter(|home| home.is_absolute())
}
