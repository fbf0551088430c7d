//! What a source may not do when someone other than the operator may have written it.
//!
//! Such a source chooses its own server, so whatever it could read here could be sent there.

use super::dsn::{self, Pairs, Url};
use super::{SecretSource, SourceConfig, engine};

/// A DSN parameter whose name holds one of these points at something on this machine.
const LOCAL_WORDS: [&str; 9] = [
    "file", "cert", "sslkey", "sslca", "crl", "socket", "keytab", "krb5", "wallet",
];
/// Parameters that hold one of those words, and only a mode or a name.
const HARMLESS: [&str; 3] = [
    "trustservercertificate",
    "hostnameincertificate",
    "sslcertmode",
];

/// Fails if the source refers to a local secret, file or socket. The error does not quote the DSN.
pub fn admit(source: &SourceConfig) -> Result<(), String> {
    let dsn = match (&source.dsn, &source.password) {
        (SecretSource::Literal(dsn), None | Some(SecretSource::Literal(_))) => dsn.reveal().trim(),
        _ => return Err(refusal("a key that ends in _file or _env")),
    };
    let settings = match engine::identify(source.engine.as_deref(), dsn)? {
        "dummy" => return Ok(()),
        "sqlite" if dsn == "demo:" => return Ok(()),
        "sqlite" => return Err(refusal("a SQLite file")),
        _ if dsn::split_scheme(dsn).is_some() => Url::parse(dsn).map(url_settings),
        "mssql" => Ok(dsn::ado_settings(dsn)),
        _ => dsn::key_values(dsn),
    };
    let settings = settings.map_err(|error| error.message)?;
    match settings
        .iter()
        .find_map(|(key, value)| local_reference(key, value.reveal()))
    {
        Some(what) => Err(refusal(what)),
        None => Ok(()),
    }
}

fn url_settings(url: Url) -> Pairs {
    let hosts = url
        .hosts
        .into_iter()
        .map(|host| ("host".to_owned(), super::Secret::new(host.name)));
    hosts.chain(url.query).collect()
}

fn local_reference(key: &str, value: &str) -> Option<&'static str> {
    let key = key.to_lowercase();
    if value.is_empty() || key.starts_with("header_") {
        return None;
    }
    let is_web =
        || dsn::split_scheme(value).is_some_and(|(scheme, _)| super::api::is_web_scheme(scheme));
    let is_socket = |host: &str| host.trim().starts_with(['/', '@']);
    match &*key.replace(|c: char| !c.is_alphanumeric(), "") {
        "host" | "hostaddr" | "server" => {
            value.split(',').any(is_socket).then_some("a Unix socket")
        }
        "specurl" => (!is_web()).then_some("a specURL that is not an http or https URL"),
        "sslrootcert" if value == "system" => None,
        key if HARMLESS.contains(&key) => None,
        key => (key == "service" || LOCAL_WORDS.iter().any(|word| key.contains(word)))
            .then_some("a DSN parameter that names a certificate, key or other local file"),
    }
}

fn refusal(what: &str) -> String {
    format!(
        "this source is not trusted, so it cannot use {what}; only a local config that is named with -c can"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    fn admits(dsn: &str) -> bool {
        admit(&SourceConfig::new(
            "s",
            SecretSource::Literal(Secret::new(dsn)),
        ))
        .is_ok()
    }

    #[test]
    fn every_spelling_of_a_local_reference_is_refused() {
        for dsn in [
            "plant.db",
            "file:demo:",
            "postgres://u@%2Frun%2Fpg/db",
            "postgres://u@a,%20%2Frun/db",
            "postgres://u@h/db?host=/run",
            "postgres://u@h/db?pass%66ile=x",
            "host='h, /run' user=u",
            "host=h sslkey=k",
            "host=h sslrootcert=system sslrootcert=ca.pem",
            "sqlserver://h?Certificate=ca.pem",
            "sqlserver://h?server+certificate=ca.pem",
            "odbc:server=h; TrustServerCertificateCA = {ca.pem}",
            "rest://h?specURL=file:///spec.json",
        ] {
            assert!(!admits(dsn), "{dsn}");
        }
    }

    #[test]
    fn a_remote_server_is_admitted() {
        for dsn in [
            "demo:",
            "dummy://x",
            "postgres://u:p@h/db?sslrootcert=system&search_path=a",
            "server=h;TrustServerCertificate=true;hostNameInCertificate=h",
            "rest://h?header_X-Profile=a&apiKey=k&specURL=https://h/spec",
        ] {
            assert!(admits(dsn), "{dsn}");
        }
    }
}
