//! Tells how a DSN is written, and so which engine it is for.

use std::path::Path;

use super::dsn::split_scheme;
use super::text::{BACKSLASH_ADVICE, ODD_SPACES, is_quote};
use crate::engine::{self, Engine};

/// How a DSN is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form<'a> {
    /// A URL with this scheme.
    Url(&'a str),
    /// `host=db dbname=plant`
    Libpq,
    /// `server=db;database=plant`
    Ado,
    /// A file, or `demo:`.
    Sqlite,
    /// Probably a mistyped DSN, so it must not be quoted as a path.
    Unknown,
}

impl<'a> Form<'a> {
    pub fn of(dsn: &'a str) -> Self {
        let dsn = dsn.trim();
        if let Some((scheme, _)) = split_scheme(dsn) {
            return Self::Url(scheme);
        }
        let has_sqlite_prefix = dsn
            .split_once(':')
            .is_some_and(|(prefix, _)| engine::SQLITE.is_called(prefix));
        let is_path = dsn.starts_with(['/', '.', '~']) || Path::new(dsn).is_absolute();
        if has_sqlite_prefix || is_path {
            return Self::Sqlite;
        }
        let resembles_dsn = dsn.contains(['@', '=']) || dsn.contains(":/");
        match key_of(dsn) {
            _ if dsn.starts_with("odbc:") => Self::Ado,
            Some(_) if dsn.split(';').any(names_server) => Self::Ado,
            Some(_) => Self::Libpq,
            None if dsn.is_empty() || resembles_dsn => Self::Unknown,
            None => Self::Sqlite,
        }
    }

    pub fn engine(self) -> Option<&'static Engine> {
        match self {
            Self::Url(scheme) => engine::find(scheme),
            Self::Libpq => Some(&engine::POSTGRES),
            Self::Ado => Some(&engine::MSSQL),
            Self::Sqlite => Some(&engine::SQLITE),
            Self::Unknown => None,
        }
    }
}

/// Finds the engine that the key `type` names.
pub fn find_type(name: &str) -> Result<&'static Engine, String> {
    engine::find(name).ok_or_else(|| format!("unknown type; use one of {}", list_engines()))
}

/// Finds the engine of a source, given its `type` if it has one. The error does not quote the DSN.
pub fn identify(declared_type: Option<&str>, dsn: &str) -> Result<&'static Engine, String> {
    let form = Form::of(dsn);
    refuse_stray_text(dsn.trim(), form)?;
    let Some(declared_type) = declared_type else {
        return form.engine().ok_or_else(|| explain_unknown(form));
    };
    let declared = find_type(declared_type)?;
    if *declared == engine::DUMMY {
        return Ok(declared);
    }
    // SQLite would take any text for a path, and quote it in its error.
    let is_sqlite = *declared == engine::SQLITE;
    let is_url = matches!(form, Form::Url(_));
    match form.engine() {
        Some(implied) if implied != declared && (is_sqlite || is_url) => Err(format!(
            "the DSN is for {}, but type says {}; mend it, or leave type out",
            implied.name, declared.name
        )),
        None if is_sqlite => Err(explain_unknown(form)),
        _ => Ok(declared),
    }
}

fn explain_unknown(form: Form<'_>) -> String {
    match form {
        Form::Url(_) => format!(
            "the DSN has an unknown scheme; use one of {}",
            list_engines()
        ),
        _ => "the DSN is neither a URL such as postgresql://user@host/db nor key=value settings; \
              if it is a file, write sqlite:PATH"
            .into(),
    }
}

/// Refuses what editors and shells leave in a DSN. Read as it stands, it would name another host or file.
fn refuse_stray_text(dsn: &str, form: Form<'_>) -> Result<(), String> {
    if dsn.starts_with(is_quote) {
        return Err("the DSN starts with a quote; remove the quotes around it".into());
    }
    if form == Form::Libpq && is_assignment_of_url(dsn) {
        return Err("the DSN starts with NAME=; leave only the URL".into());
    }
    let has_control = |text: &str| text.trim().contains(char::is_control);
    let is_broken = match form {
        Form::Libpq => false,
        Form::Ado => dsn.split(';').any(has_control),
        _ => has_control(dsn),
    };
    if is_broken {
        return Err(format!(
            "the DSN has several lines or a control character; keep it on one line{BACKSLASH_ADVICE}"
        ));
    }
    if form != Form::Sqlite && dsn.contains(ODD_SPACES) {
        return Err("the DSN has a no-break space or an invisible character; type it again".into());
    }
    Ok(())
}

/// Whether this is a line of an env file, such as `DATABASE_URL="postgres://db"`.
fn is_assignment_of_url(dsn: &str) -> bool {
    let Some((key, value)) = dsn.split_once('=') else {
        return false;
    };
    let value = value.trim_start().trim_start_matches(is_quote);
    let is_url = split_scheme(value).is_some_and(|(scheme, _)| engine::find(scheme).is_some());
    is_url && key.trim() != "password"
}

fn list_engines() -> String {
    let names: Vec<_> = engine::ALL.iter().map(|engine| engine.name).collect();
    names.join(", ")
}

fn names_server(setting: &str) -> bool {
    key_of(setting).is_some_and(|key| {
        key.eq_ignore_ascii_case("server") || key.eq_ignore_ascii_case("data source")
    })
}

fn key_of(setting: &str) -> Option<&str> {
    let (key, _) = setting.split_once('=')?;
    let key = key.trim();
    let is_key_character = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == ' ';
    (!key.is_empty() && key.chars().all(is_key_character)).then_some(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_engine_follows_from_the_dsn() {
        let cases: &[(&str, &[&str])] = &[
            (
                "sqlite",
                &[
                    "demo:",
                    "plant.db",
                    "/srv/a=b@c.db",
                    "sqlite:a@b.db",
                    "sqlite:///x",
                    "file:/x?mode=ro",
                ],
            ),
            (
                "postgres",
                &[
                    "postgres://h",
                    " PostgreSQL://h",
                    "host=/run dbname=x",
                    "password = a;b host=h",
                ],
            ),
            (
                "mssql",
                &["sqlserver://h", "User Id=u; Server=h", "odbc:server=h"],
            ),
            ("dummy", &["dummy://x"]),
            ("mysql", &["mysql://h", "mariadb://h"]),
            ("mongodb", &["mongodb://h", "mongodb+srv://h"]),
        ];
        for (engine, dsns) in cases {
            for dsn in *dsns {
                assert_eq!(identify(None, dsn).unwrap().name, *engine, "{dsn}");
            }
        }
        assert_eq!(identify(Some("rest"), "https://h/api"), Ok(&engine::REST));
        assert_eq!(
            identify(Some("postgresql"), "host=h"),
            Ok(&engine::POSTGRES)
        );
    }

    #[test]
    fn a_mistyped_dsn_is_never_taken_for_a_path() {
        for dsn in [
            "postgres:/u:zq@h",
            "u:zq@h/db",
            "u/zq@h",
            "jdbc:postgresql://h?password=zq",
            "zq://h",
            "",
        ] {
            for declared in [None, Some("sqlite")] {
                assert!(
                    !identify(declared, dsn).unwrap_err().contains("zq"),
                    "{dsn}"
                );
            }
        }
        assert!(identify(Some("sqlite"), "host=h password=zq").is_err());
        assert!(identify(Some("mssql"), "postgres://h").is_err());
    }
}
