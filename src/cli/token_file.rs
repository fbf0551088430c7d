//! The token of a port that has no `[[clients]]`. It is made once, and kept in a file that only its owner can read.

use std::io::{self, ErrorKind, Write};
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use super::token;
use crate::config::{self, Config, TokenHash};
use crate::error::{Error, Result};
use crate::os;

const MAX_FILE_BYTES: u64 = 1024;
/// A token that someone put there must not be one that another user could guess.
const SHORTEST_TOKEN: usize = 32;
const REMEDY: &str =
    "set token_file in [http] to a place that this account can write, or add [[clients]]";

/// Reads the token of this command, after making it if there is none. Gives its file too.
pub fn read_or_make(config: &Config, command: &str) -> Result<(PathBuf, TokenHash)> {
    let places = list_places(config, command);
    // A dangling link counts as found, so that it fails instead of giving way to a new token.
    let found = places.iter().find(|path| path.symlink_metadata().is_ok());
    let path = found.map_or_else(|| make_in_first(&places), Ok)?;
    Ok((path.clone(), read(path)?))
}

/// Lists where the file may be, the best place first. Each command has a file of its own, so that a token for a box's metrics opens no hub.
fn list_places(config: &Config, command: &str) -> Vec<PathBuf> {
    if let Some(path) = &config.http.token_file {
        return vec![path.clone()];
    }
    // systemd sets it for a unit that has `StateDirectory=`.
    let state = env::var_os("STATE_DIRECTORY").and_then(|list| env::split_paths(&list).next());
    let own = config::user_folder().map(|folder| folder.join("rowgate"));
    let beside_config = config
        .path
        .as_ref()
        .and_then(|file| Some(path::absolute(file).ok()?.parent()?.into()));
    let folders = [state, own, beside_config]
        .into_iter()
        .flatten()
        .filter(|folder| folder.is_absolute());
    folders
        .map(|folder| folder.join(format!("{command}-http.token")))
        .collect()
}

fn make_in_first(places: &[PathBuf]) -> Result<&PathBuf> {
    let token = token::make()?;
    let mut failures = String::new();
    for path in places {
        match write_unless_present(path, &token) {
            Ok(()) => return Ok(path),
            Err(error) => failures += &format!("; {}: {}", path.display(), error.kind()),
        }
    }
    Err(Error::invalid(format!(
        "the port needs a token, and there is nowhere to keep one{failures}; {REMEDY}"
    )))
}

/// The file has mode 600 from the start, and gets its name only once it is whole. Of two processes that start
/// together, both use the token of the first.
fn write_unless_present(path: &Path, token: &str) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    os::create_private_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{token}")?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

fn read(path: &Path) -> Result<TokenHash> {
    let refusal =
        |problem: &str| Error::invalid(format!("the token file {} {problem}", path.display()));
    let unreadable = |error: io::Error| refusal(&format!("cannot be read: {error}"));
    let file = fs::metadata(path).map_err(unreadable)?;
    if !file.is_file() {
        return Err(refusal("is not a regular file"));
    }
    if !os::is_private(&file) {
        return Err(refusal(
            "is open to other users; delete it to get a new token, or make it this account's and run chmod 600",
        ));
    }
    let text = config::read_text(path, MAX_FILE_BYTES).map_err(unreadable)?;
    let token = text.trim();
    if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(refusal(&format!(
            "must hold one word of {SHORTEST_TOKEN} characters or more; delete it to get a new token"
        )));
    }
    Ok(TokenHash::of(token))
}
