//! A MongoDB alias names its database beside its URI, while the driver takes it from the URI's path.

use super::source::escape;
use crate::config::dsn::split_scheme;

/// Puts `database` in the path. The old path also said where the account lives, which `authSource` then keeps.
pub fn set_database(uri: &str, database: &str) -> String {
    let Some((scheme, rest)) = split_scheme(uri) else {
        return uri.into();
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let mut options: Vec<_> = query.split('&').filter(|pair| !pair.is_empty()).collect();

    // An unescaped `/` or `?` in the password: the driver's complaint should be about the URI as it was.
    let has_at_in_key = |option: &&str| {
        option
            .split('=')
            .next()
            .is_some_and(|key| key.contains('@'))
    };
    if path.contains('@') || options.iter().any(has_at_in_key) {
        return uri.into();
    }

    let has_account = authority.contains('@');
    let auth_source = find_implied_auth_source(path, &options)
        .filter(|_| has_account)
        .map(|name| format!("authSource={name}"));
    options.extend(auth_source.as_deref());
    let database = escape(database);
    let mark = if options.is_empty() { "" } else { "?" };
    let query = options.join("&");
    format!("{scheme}://{authority}/{database}{mark}{query}")
}

/// Finds the database that holds the account, where that follows from the URI's path or from the lack of one.
fn find_implied_auth_source<'a>(path: &'a str, options: &[&str]) -> Option<&'a str> {
    let find_option = |name: &str| {
        let mut pairs = options.iter().filter_map(|option| option.split_once('='));
        let (_, value) = pairs.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value.to_ascii_uppercase())
    };
    if find_option("authSource").is_some() {
        return None;
    }
    let without_path = match find_option("authMechanism").as_deref() {
        Some("PLAIN") => "$external",
        Some(mechanism) if !mechanism.starts_with("SCRAM") => return None,
        _ => "admin",
    };
    Some(if path.is_empty() { without_path } else { path })
}

#[cfg(test)]
mod tests {
    use super::set_database;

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
                set_database(&format!("mongodb://{uri}"), "ev"),
                format!("mongodb://{expected}")
            );
        }
    }
}
