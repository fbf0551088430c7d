//! Where CoreMCP's config file is found, and what it has that rowgate's own has not.

use std::env;
use std::path::Path;

use crate::config::file::{self, Found};
use crate::config::section::{Override, Quirks};
use crate::config::tree::Format;
use crate::config::{Config, ResultFormat};

#[cfg(feature = "yaml")]
pub use super::yaml::parse;

pub const FILE_NAME: &str = "coremcp.yaml";
pub const SHORT_FILE_NAME: &str = "coremcp.yml";
const FILE_NAMES: [&str; 2] = [FILE_NAME, SHORT_FILE_NAME];
/// The sections whose keys `COREMCP_SECTION_KEY` variables override.
const OVERRIDABLE: [&str; 3] = ["server.", "logging.", "security."];

#[cfg(not(feature = "yaml"))]
pub fn parse(path: &Path, _text: &str) -> crate::error::Result<crate::config::tree::Table> {
    Err(crate::error::Error::invalid(format!(
        "{}: this rowgate reads only TOML; use a build that has the cargo feature `yaml`",
        path.display()
    )))
}

/// Looks for the bare name in `-c coremcp.yaml` in the working directory, and then beside the executable.
pub fn find_by_bare_name(path: &Path) -> Option<Found> {
    if path.as_os_str() != FILE_NAME {
        return None;
    }
    let installed =
        file::executable_folder().and_then(|folder| file::find_first(&folder, &FILE_NAMES));
    let Some(mut local) = find_in_working_directory() else {
        return installed.map(Found::trusted);
    };
    // The operator may well mean the installed file, which this one displaces.
    local.trusted = installed
        .is_none_or(|installed| installed.canonicalize().ok() == local.path.canonicalize().ok());
    Some(local)
}

/// Only a regular file counts, because reading a pipe or a device could block.
pub fn find_in_working_directory() -> Option<Found> {
    let path = file::find_first(&env::current_dir().ok()?, &FILE_NAMES)?;
    path.is_file().then_some(Found {
        path,
        trusted: false,
    })
}

/// Changes the defaults to those that CoreMCP's clients expect.
pub fn set_defaults(config: &mut Config) {
    config.server.result_format = ResultFormat::Objects;
}

/// The keys and variables of CoreMCP's that count in a file of this format.
pub fn quirks(format: Format) -> Quirks {
    match format {
        Format::Toml => Quirks {
            list_ignored_keys,
            find_override: |_, _| None,
        },
        Format::Yaml => Quirks {
            list_ignored_keys: list_ignored_yaml_keys,
            find_override,
        },
    }
}

fn list_ignored_keys(prefix: &str) -> &'static [&'static str] {
    match prefix {
        // No list can widen what the guard passes.
        "security." => &["allowed_keywords"],
        _ => &[],
    }
}

fn list_ignored_yaml_keys(prefix: &str) -> &'static [&'static str] {
    match prefix {
        // In CoreMCP too, only the command line picks the transport.
        "server." => &["transport", "port"],
        _ => list_ignored_keys(prefix),
    }
}

fn find_override(prefix: &str, key: &str) -> Option<Override> {
    if !OVERRIDABLE.contains(&prefix) {
        return None;
    }
    let variable = format!("COREMCP_{prefix}{key}")
        .replace('.', "_")
        .to_ascii_uppercase();
    let value = env::var_os(&variable).filter(|value| !value.is_empty())?;
    Some(Override {
        variable,
        value: value.to_string_lossy().into_owned(),
    })
}
