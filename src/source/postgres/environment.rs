//! What libpq takes from the machine when the DSN is silent.

use std::path::Path;
use std::{env, fs};

use super::settings::{Parameters, Server, Settings};
use crate::config::{self, Secret};
use crate::os;

const MAX_PASSWORD_FILE_BYTES: u64 = 1 << 20;

const VARIABLES: [(&str, &str); 25] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("user", "USER"),
    ("user", "LOGNAME"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("require_auth", "PGREQUIREAUTH"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("timezone", "PGTZ"),
    ("datestyle", "PGDATESTYLE"),
];

const HOME_FILES: [(&str, &str); 4] = [
    ("passfile", ".pgpass"),
    ("sslrootcert", ".postgresql/root.crt"),
    ("sslcert", ".postgresql/postgresql.crt"),
    ("sslkey", ".postgresql/postgresql.key"),
];

/// Adds `PG*` variables, default files and the default socket. Nothing else in the driver looks for them.
pub fn fill_gaps(given: &mut Parameters) {
    for (name, variable) in VARIABLES {
        if let Some(value) = env::var(variable).ok().filter(|value| !value.is_empty()) {
            given.suggest(name, &value);
        }
    }
    if let Some(home) = env::home_dir() {
        for (name, file) in HOME_FILES {
            let path = home.join(file);
            if path.is_file() {
                given.suggest(name, &path.to_string_lossy());
            }
        }
    }
    if given.get("hostaddr").is_none() {
        let packaged = "/var/run/postgresql";
        let socket = if Path::new(packaged).is_dir() {
            packaged
        } else {
            "/tmp"
        };
        given.suggest("host", if cfg!(windows) { "localhost" } else { socket });
    }
}

/// The password from the first `host:port:database:user:password` line of the password file that fits.
pub fn stored_password(settings: &Settings, server: &Server) -> Option<Secret> {
    let path = settings.password_file.as_ref()?;
    if os::permits(&fs::metadata(path).ok()?, 0o077) {
        log::warn!(
            "{} is ignored because others can read it; run chmod 600 on it",
            path.display()
        );
        return None;
    }
    let port = server.port.to_string();
    let wanted = [&server.host, &port, &settings.database, &settings.user];
    let text = config::read_text(path, MAX_PASSWORD_FILE_BYTES);
    let text = text
        .inspect_err(|error| log::warn!("{} is ignored: {error}", path.display()))
        .ok()?;
    text.lines().find_map(|line| {
        let mut fields = split_fields(line).into_iter();
        let fits =
            wanted
                .iter()
                .zip(fields.by_ref())
                .enumerate()
                .all(|(index, (wanted, field))| {
                    field == "*"
                        || field == **wanted
                        || (index == 0 && server.is_socket() && field == "localhost")
                });
        fields.next().filter(|_| fits).map(Secret::new)
    })
}

fn split_fields(line: &str) -> Vec<String> {
    let (mut fields, mut field) = (Vec::new(), String::new());
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => field.push(chars.next().unwrap_or(c)),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
}
