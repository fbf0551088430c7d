//! Finds and reads the config file and the files it refers to.

use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf, is_separator};

use crate::error::{Error, Result};
use crate::os;

/// In each folder, the first of these counts.
const FILE_NAMES: [&str; 3] = ["rowgate.toml", COREMCP_NAMES[0], COREMCP_NAMES[1]];
const COREMCP_NAMES: [&str; 2] = ["coremcp.yaml", "coremcp.yml"];
/// A hub's lists up to about 17,000 agents.
const MAX_CONFIG_BYTES: u64 = if cfg!(feature = "hub") {
    2 << 20
} else {
    256 << 10
};

pub struct Found {
    pub path: PathBuf,
    /// False for a file that anyone may have left in the working directory.
    pub trusted: bool,
}

/// The file that `-c` stands for: itself, or the config in it if it is a folder.
pub fn named(path: &Path) -> Result<Found> {
    if is_misplaced_dsn(path) {
        return Err(Error::invalid(
            "-c takes a config file; give a DSN without -c",
        ));
    }
    if path.as_os_str() == COREMCP_NAMES[0] {
        let installed = executable_folder().and_then(|folder| first_in(&folder, &COREMCP_NAMES));
        match (in_working_directory(), installed) {
            // The operator may well mean the installed one, which this file displaces.
            (Some(path), Some(installed)) => {
                let trusted = path.canonicalize().ok() == installed.canonicalize().ok();
                return Ok(Found { path, trusted });
            }
            (Some(path), None) | (None, Some(path)) => {
                return Ok(Found {
                    path,
                    trusted: true,
                });
            }
            (None, None) => {}
        }
    }
    let path = match path.is_dir() {
        true => first_in(path, &FILE_NAMES).ok_or_else(|| {
            Error::invalid(format!(
                "{}: this folder holds none of {}",
                path.display(),
                FILE_NAMES.join(", ")
            ))
        })?,
        false => path.to_owned(),
    };
    Ok(Found {
        path,
        trusted: true,
    })
}

/// The working directory comes last: clients start servers inside folders that nobody vouches for.
pub fn search() -> Result<Found> {
    let [user, desktop] =
        [user_folder(), os::desktop_config_folder()].map(|dir| Some(dir?.join("rowgate")));
    let folders = [
        executable_folder(),
        user,
        desktop,
        os::SYSTEM_CONFIG_FOLDER.map(PathBuf::from),
    ];
    let folders: Vec<_> = folders.into_iter().flatten().collect();
    if let Some(path) = folders
        .iter()
        .find_map(|folder| first_in(folder, &FILE_NAMES))
    {
        return Ok(Found {
            path,
            trusted: true,
        });
    }
    in_working_directory()
        .map(|path| Found {
            path,
            trusted: false,
        })
        .ok_or_else(|| {
            let tried: Vec<_> = folders
                .iter()
                .map(|it| it.join(FILE_NAMES[0]).display().to_string())
                .collect();
            Error::invalid(format!(
                "no sources: give a DSN (try demo:), or a config file with -c FILE; looked for {}, \
             and for coremcp.yaml in those folders and the working directory",
                tried.join(", ")
            ))
        })
}

/// Where this user's programs keep their settings.
pub fn user_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute());
    named.or_else(|| home().map(|home| home.join(".config")))
}

pub fn read_config(path: &Path) -> Result<String> {
    read_text(path, MAX_CONFIG_BYTES).map_err(|error| {
        Error::invalid(format!(
            "{}: cannot read the config: {error}",
            path.display()
        ))
    })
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
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}

/// Where a path in the config points: `~/` is the home folder, and a relative path starts at `base_dir`.
pub fn resolve_path(base_dir: &Path, path: &str) -> PathBuf {
    match (
        path.strip_prefix('~')
            .and_then(|rest| rest.strip_prefix(is_separator)),
        home(),
    ) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base_dir.join(path),
    }
}

/// Whether a DSN was given where a path belongs. An error must not quote such a path.
pub fn is_misplaced_dsn(path: &Path) -> bool {
    let text = path.to_string_lossy();
    (text.contains("://") || text.contains('=')) && !path.exists()
}

pub fn warn_if_public(path: &Path) {
    if fs::metadata(path).is_ok_and(|file| file.is_file() && os::permits(&file, 0o004)) {
        log::warn!(
            "{0} holds a secret and every user can read it; run chmod o-r {0}",
            path.display()
        );
    }
}

fn first_in(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    // A dangling link counts as found, so that it fails instead of giving way to another config.
    names
        .iter()
        .map(|name| folder.join(name))
        .find(|path| match fs::symlink_metadata(path) {
            Ok(_) => true,
            Err(error) => {
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
                    log::warn!("cannot look for {}: {error}", path.display());
                } else if path.with_added_extension("txt").exists() {
                    // Notepad adds that ending, and Explorer hides it.
                    log::warn!("{}.txt is not read; take .txt off its name", path.display());
                }
                false
            }
        })
}

/// Only a regular file counts, because reading a pipe or a device could block.
fn in_working_directory() -> Option<PathBuf> {
    first_in(&env::current_dir().ok()?, &COREMCP_NAMES).filter(|path| path.is_file())
}

fn executable_folder() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.parent()?.to_owned())
}

fn home() -> Option<PathBuf> {
    env::home_dir().filter(|home| home.is_absolute())
}
