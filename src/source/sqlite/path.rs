//! The file that a DSN names.

use std::path::{Path, PathBuf};

use crate::config::resolve_path;
use crate::error::{Error, Result, Step};

/// Turns `PATH`, `sqlite:PATH`, `sqlite://PATH` or `file:PATH` into an absolute path.
pub fn resolve(dsn: &str, base_dir: &Path) -> Result<PathBuf> {
    let is_scheme = |scheme: &str| {
        ["sqlite", "sqlite3", "file"]
            .iter()
            .any(|s| s.eq_ignore_ascii_case(scheme))
    };
    let path = match dsn.split_once(':') {
        // Options written for another program, such as `?mode=ro`, have no say here.
        Some((scheme, rest)) if is_scheme(scheme) => {
            let rest = rest.strip_prefix("//").unwrap_or(rest);
            rest.rsplit_once('?')
                .filter(|(_, options)| options.contains('='))
                .map_or(rest, |(path, _)| path)
        }
        _ => dsn,
    };
    if matches!(path, "" | ":memory:" | "/:memory:") {
        return Err(Error::connect(
            Step::Config,
            "the DSN names no file; give the path of a SQLite database, or demo: for a built-in one",
        ));
    }
    let path = resolve_path(base_dir, path);
    std::path::absolute(&path)
        .map_err(|error| Error::connect(Step::Config, format!("{}: {error}", path.display())))
}
