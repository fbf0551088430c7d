//! Sources given on the command line as `[NAME=]DSN`.

use std::path::Path;

use super::SourceConfig;
use super::dsn::{self, Pairs, Url};
use super::engine::{self, Form};
use super::keys::Defaults;
use super::sources::is_source_name;
use crate::error::{Error, Result};

/// The keys that a `key=value` DSN may start with, and so the names that cannot stand before a path.
const SETTINGS: &str = "host hostaddr port dbname user password passfile service options application_name \
                        connect_timeout sslmode sslrootcert sslcert sslkey server database";

pub fn add_sources(
    sources: &mut Vec<SourceConfig>,
    arguments: &[String],
    defaults: &Defaults,
) -> Result<()> {
    let arguments: Vec<_> = arguments
        .iter()
        .map(|argument| split_name(argument))
        .collect::<Result<_>>()?;
    let is_lone_setting = |dsn: &str| Form::of(dsn) == Form::Libpq && !dsn.contains(' ');
    if arguments.len() > 1 && arguments.iter().any(|(_, dsn)| is_lone_setting(dsn)) {
        return Err(Error::invalid(
            "put a key=value DSN in quotes, as one argument: 'host=db dbname=plant'",
        ));
    }

    for (index, &(name, dsn)) in arguments.iter().enumerate() {
        let engine = engine::identify(None, dsn).map_err(|problem| {
            Error::invalid(format!("DSN {} on the command line: {problem}", index + 1))
        })?;
        let exists = |name: &str| sources.iter().any(|source| source.name == name);
        let name = match name {
            Some(name) if exists(name) => {
                return Err(Error::invalid(format!(
                    "two sources are named {name}; rename one"
                )));
            }
            Some(name) => name.to_owned(),
            None => {
                let stem = database_name(dsn, engine).filter(|name| is_source_name(name));
                let stem = stem.as_deref().unwrap_or(engine);
                let (mut name, mut count) = (stem.to_owned(), 1);
                while exists(&name) || arguments.iter().any(|(given, _)| *given == Some(&name)) {
                    count += 1;
                    name = format!("{stem}-{count}");
                }
                name
            }
        };
        sources.push(defaults.source(name, dsn));
    }
    Ok(())
}

/// `NAME=` counts only before a URL or a path, so that `host=db dbname=plant` stays whole.
fn split_name(argument: &str) -> Result<(Option<&str>, &str)> {
    let Some((name, dsn)) = argument
        .split_once('=')
        .filter(|(name, _)| is_source_name(name))
    else {
        return Ok((None, argument));
    };
    let is_setting = |key: &str| {
        SETTINGS
            .split(' ')
            .any(|setting| setting.eq_ignore_ascii_case(key))
    };
    let form = Form::of(dsn);
    match form {
        Form::Url(_) if form.engine().is_some() => Ok((Some(name), dsn)),
        _ if is_setting(name) => Ok((None, argument)),
        _ if dsn.split_once('=').is_some_and(|(key, _)| is_setting(key)) => Err(Error::invalid(
            "NAME= goes only before a URL or a path; write the DSN as a URL, or name it in a config file",
        )),
        Form::Libpq | Form::Ado => Ok((None, argument)),
        // Such as `search_path=a,b password=c`, of which no part may become a path.
        Form::Sqlite | Form::Unknown if dsn.contains('=') && dsn.contains([' ', ';']) => {
            Ok((None, argument))
        }
        Form::Url(_) | Form::Sqlite | Form::Unknown => Ok((Some(name), dsn)),
    }
}

fn database_name(dsn: &str, engine: &str) -> Option<String> {
    let dsn = dsn.trim();
    let in_settings = |settings: Pairs| {
        let names_database =
            |key: &str| ["dbname", "database"].contains(&&*key.to_ascii_lowercase());
        settings
            .iter()
            .rfind(|(key, _)| names_database(key))
            .map(|(_, name)| name.reveal().to_owned())
    };
    match (engine, Form::of(dsn)) {
        ("sqlite", _) => {
            let path = dsn
                .split('?')
                .next()?
                .rsplit(':')
                .find(|part| !part.is_empty())?;
            Some(Path::new(path).file_stem()?.to_str()?.to_owned())
        }
        (_, Form::Libpq) => in_settings(dsn::key_values(dsn).ok()?),
        (_, Form::Ado) => in_settings(dsn::ado_settings(dsn)),
        // The path of an API may hold a token.
        ("rest" | "graphql" | "dummy", _) => None,
        _ => Url::parse(dsn)
            .ok()
            .map(|url| in_settings(url.query).unwrap_or(url.path)),
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    fn names(arguments: &[&str]) -> Result<Vec<String>, String> {
        let arguments: Vec<_> = arguments
            .iter()
            .map(|&argument| argument.to_owned())
            .collect();
        let config = Config::load(None, &arguments).map_err(|error| error.message)?;
        Ok(config
            .sources
            .iter()
            .map(|it| format!("{} {}", it.name, it.engine_name().unwrap()))
            .collect())
    }

    #[test]
    fn a_source_is_named_as_told_or_after_its_database() {
        for (argument, expected) in [
            ("demo:", "demo sqlite"),
            ("/srv/line 4.db", "line 4 sqlite"),
            ("./a=b.db", "sqlite sqlite"),
            ("sqlite:log.sqlite3", "log sqlite"),
            ("mes=log.db", "mes sqlite"),
            ("mes=demo:", "mes sqlite"),
            ("postgres://u:p@h/plant?sslmode=disable", "plant postgres"),
            ("postgres://h?password=x", "postgres postgres"),
            ("server=postgres://h/plant", "server postgres"),
            ("host=/run/postgresql", "postgres postgres"),
            ("host=/run/postgresql dbname=plant", "plant postgres"),
            ("search_path=a,b dbname=plant", "plant postgres"),
            ("krbsrvname=/x password=y", "postgres postgres"),
            ("Server=h;Database=ERP", "ERP mssql"),
            ("sqlserver://h/EXPRESS?database=ERP", "ERP mssql"),
        ] {
            assert_eq!(names(&[argument]).unwrap(), [expected], "{argument}");
        }
    }

    #[test]
    fn default_names_give_way_and_given_names_must_differ() {
        let named = names(&["a/log.db", "b/log.db", "log=c.db"]).unwrap();
        assert_eq!(named, ["log-2 sqlite", "log-3 sqlite", "log sqlite"]);
        assert!(
            names(&["a=x.db", "a=y.db"])
                .unwrap_err()
                .contains("two sources are named a")
        );
    }

    #[test]
    fn likely_slips_are_explained() {
        assert!(
            names(&["host=db", "dbname=plant"])
                .unwrap_err()
                .contains("in quotes")
        );
        assert!(
            names(&["mes=host=db dbname=plant"])
                .unwrap_err()
                .contains("NAME=")
        );
        assert!(
            names(&["demo:", "mes=u:p@h/db"])
                .unwrap_err()
                .starts_with("DSN 2 ")
        );
    }
}
