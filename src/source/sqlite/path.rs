//! The file that a DSN names.

use std::path::{Path, PathBuf};

use crate::config::resolve_path;
use crate::engine::SQLITE;
use crate::error::{Error, Result, Step};

/// Turns `PATH`, `sqlite:PATH`, `sqlite://PATH` or `file:PATH` into an absolute path.
pub fn resolve(dsn: &str, base_dir: &Path) -> Result<PathBuf> {
    let path = match dsn.split_once(':') {
        Some((scheme, rest)) if SQLITE.is_called(scheme) => {
            strip_options(rest.strip_prefix("//").unwrap_or(rest))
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

/// Options written for another program, such as `?mode=ro`, have no say here.
fn strip_options(text: &str) -> &str {
    match text.rsplit_once('?') {
        Some((path, options)) if options.contains('=') => path,
        _ => text,
    }
}
