//! Tells which engine a DSN is for. It knows the drivers that a build leaves out too.

use super::dsn::split_scheme;
use super::tree::{BACKSLASH_ADVICE, ODD_SPACES, is_quote};

/// Each engine's canonical name, which is also its cargo feature, and its other names as a scheme or `type`.
const ENGINES: &[(&str, &[&str])] = &[
    ("sqlite", &["sqlite3", "file"]),
    ("postgres", &["postgresql"]),
    ("mssql", &["sqlserver"]),
    ("mysql", &["mariadb"]),
    ("firebird", &["firebirdsql"]),
    ("oracle", &[]),
    ("mongodb", &["mongodb+srv", "mongo"]),
    ("rest", &[]),
    ("graphql", &[]),
    ("dummy", &[]),
];

/// How a DSN is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form<'a> {
    /// With its scheme.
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
        let prefix = dsn
            .split_once(':')
            .and_then(|(prefix, _)| canonical(prefix));
        if dsn.starts_with(['/', '.', '~'])
            || std::path::Path::new(dsn).is_absolute()
            || prefix == Some("sqlite")
        {
            return Self::Sqlite;
        }
        let names_server = |setting| {
            key_of(setting)
                .is_some_and(|key| ["server", "data source"].contains(&&*key.to_ascii_lowercase()))
        };
        match key_of(dsn) {
            _ if dsn.starts_with("odbc:") => Self::Ado,
            Some(_) if dsn.split(';').any(names_server) => Self::Ado,
            Some(_) => Self::Libpq,
            None if dsn.is_empty() || dsn.contains(['@', '=']) || dsn.contains(":/") => {
                Self::Unknown
            }
            None => Self::Sqlite,
        }
    }

    pub fn engine(self) -> Option<&'static str> {
        match self {
            Self::Url(scheme) => canonical(scheme),
            Self::Libpq => Some("postgres"),
            Self::Ado => Some("mssql"),
            Self::Sqlite => Some("sqlite"),
            Self::Unknown => None,
        }
    }
}

pub fn by_type(name: &str) -> Result<&'static str, String> {
    canonical(name).ok_or_else(|| format!("unknown type; use one of {}", all_names()))
}

/// The engine of a source, given its `type` if it has one. The error does not quote the DSN.
pub fn identify(declared: Option<&str>, dsn: &str) -> Result<&'static str, String> {
    let form = Form::of(dsn);
    check_for_debris(dsn.trim(), form)?;
    match (declared.map(by_type).transpose()?, form.engine()) {
        (Some("dummy"), _) => Ok("dummy"),
        (Some(declared), Some(implied)) if declared == implied => Ok(declared),
        (Some(declared), Some(implied)) if declared == "sqlite" || matches!(form, Form::Url(_)) => {
            Err(format!(
                "the DSN is for {implied}, but type says {declared}; mend it, or leave type out"
            ))
        }
        (Some(declared), _) if declared != "sqlite" => Ok(declared),
        (None, Some(implied)) => Ok(implied),
        _ if matches!(form, Form::Url(_)) => Err(format!(
            "the DSN has an unknown scheme; use one of {}",
            all_names()
        )),
        _ => Err(
            "the DSN is neither a URL such as postgresql://user@host/db nor key=value settings; \
                  if it is a file, write sqlite:PATH"
                .into(),
        ),
    }
}

/// Refuses what editors and shells leave in a DSN. Read as it stands, it would name another host or file.
fn check_for_debris(dsn: &str, form: Form<'_>) -> Result<(), String> {
    let has_control = |text: &str| text.trim().contains(char::is_control);
    let is_url =
        |text: &str| split_scheme(text).is_some_and(|(scheme, _)| canonical(scheme).is_some());
    let is_assignment = dsn.split_once('=').is_some_and(|(key, value)| {
        key.trim() != "password" && is_url(value.trim_start().trim_start_matches(is_quote))
    });
    let is_broken = match form {
        Form::Libpq => false,
        Form::Ado => dsn.split(';').any(has_control),
        _ => has_control(dsn),
    };
    Err(if dsn.starts_with(is_quote) {
        "the DSN starts with a quote; remove the quotes around it".into()
    } else if form == Form::Libpq && is_assignment {
        "the DSN starts with NAME=; leave only the URL".into()
    } else if is_broken {
        format!(
            "the DSN has several lines or a control character; keep it on one line{BACKSLASH_ADVICE}"
        )
    } else if form != Form::Sqlite && dsn.contains(ODD_SPACES) {
        "the DSN has a no-break space or an invisible character; type it again".into()
    } else {
        return Ok(());
    })
}

fn canonical(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    ENGINES
        .iter()
        .find(|(engine, others)| *engine == name || others.contains(&&*name))
        .map(|entry| entry.0)
}

fn all_names() -> String {
    ENGINES
        .iter()
        .map(|entry| entry.0)
        .collect::<Vec<_>>()
        .join(", ")
}

fn key_of(setting: &str) -> Option<&str> {
    let key = setting.split_once('=')?.0.trim();
    (!key.is_empty()
        && key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == ' '))
    .then_some(key)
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
                assert_eq!(identify(None, dsn), Ok(*engine), "{dsn}");
            }
        }
        assert_eq!(identify(Some("rest"), "https://h/api"), Ok("rest"));
        assert_eq!(identify(Some("postgresql"), "host=h"), Ok("postgres"));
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
