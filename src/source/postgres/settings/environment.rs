//! What libpq takes from the machine when the DSN is silent.

use std::env;
use std::path::Path;

use super::parameters::Parameters;

/// Each parameter, and the environment variable that fills it. Of several for one parameter, the first counts.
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

/// Each parameter, and the file under the home folder that fills it if it exists.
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
