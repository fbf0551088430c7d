//! Appends to the audit log and rotates it. Nothing is remembered between lines, so several processes can share
//! one log, and someone else may move or delete its files.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::config::AuditConfig;
use crate::os;

/// Each further try follows a rotation, by this process or another.
const MOST_TRIES: usize = 16;

/// Whether a line has to be on the disk before it counts as written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Buffered,
    Synced,
}

/// Writes all of `line` or none of it.
pub fn append(log: &AuditConfig, line: &str, durability: Durability) -> io::Result<()> {
    for _ in 0..MOST_TRIES {
        let mut file = open(&log.path)?;
        file.lock()?;
        let opened = file.metadata()?;
        if !fs::metadata(&log.path).is_ok_and(|named| os::identity(&named) == os::identity(&opened))
        {
            continue;
        }
        let length = opened.len();
        // A kill or a power cut may have left half a line.
        let mut last = [b'\n'];
        if length > 0 {
            file.seek(SeekFrom::Start(length - 1))?;
            file.read_exact(&mut last)?;
        }
        let text = if last == [b'\n'] {
            line.to_owned()
        } else {
            format!("\n{line}")
        };
        if length > 0 && length + text.len() as u64 > log.max_bytes as u64 {
            // Old files go beside the file itself, since a link may be there to spare the flash.
            rotate(&fs::canonicalize(&log.path)?, log.keep)?;
            continue;
        }
        let written = file.write_all(text.as_bytes());
        if written.is_err() {
            let _ = file.set_len(length);
        }
        return written.and_then(|()| {
            if durability == Durability::Synced && opened.is_file() {
                sync(&file, log)
            } else {
                Ok(())
            }
        });
    }
    Err(io::Error::other("something keeps replacing the file"))
}

pub fn open(path: &Path) -> io::Result<File> {
    let mut options = os::private_file();
    options.read(true).append(true);
    let Ok(file) = options.clone().create_new(true).open(path) else {
        return options.create(true).open(path);
    };
    // Root's `rowgate query` must not leave a file that the service cannot open.
    if let Some(Ok(folder)) = path.parent().map(fs::metadata) {
        os::give_to_owner_of(&folder, &file);
    }
    Ok(file)
}

fn sync(file: &File, log: &AuditConfig) -> io::Result<()> {
    file.sync_data()?;
    // The file may be new. Some file systems cannot sync a folder, and need not.
    let _ = log
        .path
        .parent()
        .map(|folder| File::open(folder)?.sync_all());
    Ok(())
}

fn rotate(path: &Path, keep: usize) -> io::Result<()> {
    // The oldest goes, with any that a larger `keep` left.
    for age in keep - 1.. {
        match fs::remove_file(aged(path, age)) {
            Err(error) if error.kind() == ErrorKind::NotFound => break,
            removed => removed?,
        }
    }
    for age in (1..keep).rev() {
        match fs::rename(aged(path, age - 1), aged(path, age)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            renamed => renamed?,
        }
    }
    Ok(())
}

fn aged(path: &Path, age: usize) -> PathBuf {
    if age == 0 {
        path.to_owned()
    } else {
        path.with_added_extension(age.to_string())
    }
}
