//! Secrets, and references to them.

use std::path::PathBuf;
use std::{env, fmt, fs, io};

use super::tree::{ODD_SPACES, is_quote};
use super::{file, unusable};
use crate::error::Result;

const MAX_FILE_BYTES: u64 = 64 << 10;

/// Text that must never be shown. It has no `Display`, so every use is a call to [`Secret::reveal`].
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Box<str>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretSource {
    Literal(Secret),
    File(PathBuf),
    Env(String),
}

impl Secret {
    pub fn new(text: impl Into<Box<str>>) -> Self {
        Self(text.into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl SecretSource {
    /// The secret as it is now. `key` is its name in the config, such as `password`.
    pub fn read(&self, key: &str) -> Result<Secret> {
        let text = match self {
            Self::Literal(secret) => return Ok(secret.clone()),
            // Opening a pipe would block, and it could not be read again at the next connect.
            Self::File(path) => match fs::metadata(path) {
                Ok(metadata) if !metadata.is_file() => {
                    Err(io::Error::other("it is not a regular file"))
                }
                _ => file::read_text(path, MAX_FILE_BYTES),
            }
            .map_err(|error| format!("cannot be read: {error}")),
            Self::Env(name) => env::var(name).map_err(|error| match error {
                env::VarError::NotPresent => "is not set in rowgate's environment".into(),
                env::VarError::NotUnicode(_) => "is not UTF-8 text".into(),
            }),
        };
        let problem = match text.as_deref().map(|text| text.trim_matches(['\r', '\n'])) {
            Ok(text) if !text.trim().is_empty() => return Ok(Secret::new(text)),
            Ok(_) => "is empty",
            Err(problem) => problem,
        };
        Err(unusable(format!("{} {problem}", self.describe(key))))
    }

    /// Reads a password or token, in which every character counts.
    pub fn read_line(&self, key: &str) -> Result<Secret> {
        let secret = self.read(key)?;
        let origin = self.describe(key);
        let mut lines = secret
            .reveal()
            .split(['\r', '\n'])
            .filter(|line| !line.trim().is_empty());
        let line = match (self, lines.next(), lines.next()) {
            (Self::Literal(_), ..) => return Ok(secret),
            (Self::Env(_), ..) => secret.reveal(),
            (Self::File(_), Some(line), None) => line,
            _ => {
                return Err(unusable(format!(
                    "{origin} has several lines; leave only the {key} in it"
                )));
            }
        };
        // Windows's `echo` and `set` keep both the quotes and the space before `>` or `&`.
        if line.trim().trim_matches(ODD_SPACES) != line {
            log::warn!(
                "{origin} starts or ends with a space or tab, which counts as part of the {key}"
            );
        }
        if line
            .trim()
            .strip_suffix(is_quote)
            .is_some_and(|rest| rest.contains(is_quote))
        {
            log::warn!("{origin} has quotes, which count as part of the {key}");
        }
        Ok(Secret::new(line))
    }

    fn describe(&self, key: &str) -> String {
        match self {
            Self::Literal(_) => key.into(),
            Self::File(path) => format!("{key}_file {}", path.display()),
            Self::Env(name) => format!("{key}_env variable {name}"),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
