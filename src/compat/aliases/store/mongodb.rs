//! A MongoDB alias names its database beside its URI, while the driver takes it from the URI's path.

use super::source::escaped;
use crate::config::dsn::split_scheme;

/// Puts `database` in the path. The old path also said where the account lives, which `authSource` then keeps.
pub fn with_database(uri: &str, database: &str) -> String {
    let Some((scheme, rest)) = split_scheme(uri) else {
        return uri.into();
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    // An unescaped `/` or `?` in the password: the driver's complaint should be about the URI as it was.
    if path.contains('@')
        || query
            .split('&')
            .any(|pair| pair.split('=').next().is_some_and(|key| key.contains('@')))
    {
        return uri.into();
    }
    let option = |name: &str| {
        let mut options = query.split('&').filter_map(|pair| pair.split_once('='));
        options
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.to_ascii_uppercase())
    };
    let account_home = match (option("authMechanism").as_deref(), path) {
        _ if !authority.contains('@') || option("authSource").is_some() => None,
        (Some("PLAIN"), "") => Some("$external"),
        (Some(mechanism), _) if mechanism != "PLAIN" && !mechanism.starts_with("SCRAM") => None,
        (_, "") => Some("admin"),
        _ => Some(path),
    };
    let added = account_home.map(|home| format!("authSource={home}"));
    let options: Vec<_> = query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .chain(added.as_deref())
        .collect();
    let mark = if options.is_empty() { "" } else { "?" };
    format!(
        "{scheme}://{authority}/{}{mark}{}",
        escaped(database),
        options.join("&")
    )
}

#[cfg(test)]
mod tests {
    use super::with_database;

    #[test]
    fn the_account_stays_where_the_uri_had_it() {
        for (uri, expected) in [
            ("h:1", "h:1/ev"),
            ("h/other?tls=true", "h/ev?tls=true"),
            ("u:p@a,b", "u:p@a,b/ev?authSource=admin"),
            ("u:p@h/?w=1&", "u:p@h/ev?w=1&authSource=admin"),
            ("u:p@h/staff", "u:p@h/ev?authSource=staff"),
            ("u:p@h/staff?authsource=x", "u:p@h/ev?authsource=x"),
            (
                "u:p@h?authMechanism=PLAIN",
                "u:p@h/ev?authMechanism=PLAIN&authSource=$external",
            ),
            (
                "u@h/x?authMechanism=MONGODB-X509",
                "u@h/ev?authMechanism=MONGODB-X509",
            ),
            ("u:p/q@h", "u:p/q@h"),
        ] {
            assert_eq!(
                with_database(&format!("mongodb://{uri}"), "ev"),
                format!("mongodb://{expected}")
            );
        }
    }
}
