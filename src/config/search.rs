//! Finds the config file.

use std::path::{Path, PathBuf};

use super::file::{self, Found};
use crate::compat::coremcp::config_file as coremcp;
use crate::error::{Error, Result};
use crate::os;

const FILE_NAME: &str = "rowgate.toml";
/// In each folder, the first of these counts.
const FILE_NAMES: [&str; 3] = [FILE_NAME, coremcp::FILE_NAME, coremcp::SHORT_FILE_NAME];

/// Finds the file that `-c` stands for: itself, or the config in it if it is a folder.
pub fn find_named(path: &Path) -> Result<Found> {
    if file::is_misplaced_dsn(path) {
        let problem = "-c takes a config file; give a DSN without -c";
        return Err(Error::invalid(problem));
    }
    if let Some(found) = coremcp::find_by_bare_name(path) {
        return Ok(found);
    }
    if !path.is_dir() {
        return Ok(Found::trusted(path.to_owned()));
    }
    match file::find_first(path, &FILE_NAMES) {
        Some(path) => Ok(Found::trusted(path)),
        None => Err(Error::invalid(format!(
            "{}: this folder holds none of {}",
            path.display(),
            FILE_NAMES.join(", ")
        ))),
    }
}

/// The working directory comes last: clients start servers inside folders that nobody vouches for.
pub fn search() -> Result<Found> {
    let folders = [
        file::executable_folder(),
        file::user_folder().map(|folder| folder.join("rowgate")),
        os::desktop_config_folder().map(|folder| folder.join("rowgate")),
        os::SYSTEM_CONFIG_FOLDER.map(PathBuf::from),
    ];
    let mut tried = Vec::new();
    for folder in folders.iter().flatten() {
        if let Some(path) = file::find_first(folder, &FILE_NAMES) {
            return Ok(Found::trusted(path));
        }
        tried.push(folder.join(FILE_NAME).display().to_string());
    }
    coremcp::find_in_working_directory().ok_or_else(|| {
        Error::invalid(format!(
            "no sources: give a DSN (try demo:), or a config file with -c FILE; looked for {}, \
             and for {} in those folders and the working directory",
            tried.join(", "),
            coremcp::FILE_NAME
        ))
    })
}
