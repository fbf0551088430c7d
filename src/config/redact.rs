//! Takes a source's secrets out of text that a driver or a server wrote.

use std::cmp::Reverse;

use percent_encoding::percent_decode;

use super::dsn::{self, Pairs, Url};
use super::engine::Form;
use super::{Credentials, Secret};

const MARK: &str = "***REDACTED***";

/// A shorter secret is matched only as a whole word. Marks inside other words would spell it out.
const SHORTEST_MATCHED_ANYWHERE: usize = 4;

impl Credentials {
    /// Replaces every secret that these credentials hold, in any spelling, with `***REDACTED***`.
    pub fn redact(&self, text: &str) -> String {
        let mut secrets = secrets_in(self.dsn.reveal());
        if !secrets.is_empty() {
            secrets.push(self.dsn.clone());
        }
        secrets.extend(
            self.password
                .clone()
                .filter(|password| !password.reveal().is_empty()),
        );
        secrets.sort_by_key(|secret| Reverse(secret.reveal().len()));

        let mut out = String::with_capacity(text.len());
        let mut rest = text;
        while let Some(next) = rest.chars().next() {
            let after_secret = secrets.iter().map(Secret::reveal).find_map(|secret| {
                let after = rest
                    .strip_prefix(secret)
                    .or_else(|| strip_escaped(rest, secret))?;
                let in_word = out.ends_with(char::is_alphanumeric)
                    || after.starts_with(char::is_alphanumeric);
                (secret.len() >= SHORTEST_MATCHED_ANYWHERE || !in_word).then_some(after)
            });
            let (first, after_first) = rest.split_at(next.len_utf8());
            out.push_str(if after_secret.is_some() { MARK } else { first });
            rest = after_secret.unwrap_or(after_first);
        }
        out
    }
}

/// The passwords and keys in a DSN. One that cannot be split counts as a secret from end to end.
pub fn secrets_in(dsn: &str) -> Vec<Secret> {
    let settings: Option<Pairs> = match Form::of(dsn) {
        Form::Sqlite => Some(Vec::new()),
        Form::Url(_) => Url::parse(dsn).ok().map(|url| {
            url.query
                .into_iter()
                .chain(url.password.map(|password| ("password".into(), password)))
                .collect()
        }),
        Form::Libpq => dsn::key_values(dsn).ok(),
        Form::Ado => Some(dsn::ado_settings(dsn)),
        Form::Unknown => None,
    };
    let Some(settings) = settings else {
        return Vec::from_iter((!dsn.is_empty()).then(|| Secret::new(dsn)));
    };
    let mut secrets = Vec::new();
    for (key, value) in settings {
        if key.eq_ignore_ascii_case("specURL") {
            secrets.extend(secrets_in(value.reveal()));
        } else if is_secret(&key) && !value.reveal().is_empty() {
            // A server may quote the token of `Bearer TOKEN` alone.
            let token = value
                .reveal()
                .trim()
                .split_once(' ')
                .map(|(_, token)| Secret::new(token.trim()));
            secrets.extend(token.filter(|_| key.to_ascii_lowercase().ends_with("authorization")));
            secrets.push(value);
        }
    }
    secrets
}

/// A wrong separator makes a secret part of a name, as in `/plant&password=x`. Servers quote names in their errors,
/// cut short or in another letter case, where no search for the secret would find it.
pub fn refuse_misplaced_secret(dsn: &str, engine: &str) -> Result<(), String> {
    let mut names = Vec::new();
    let settings = match Form::of(dsn) {
        _ if engine == "dummy" => Vec::new(),
        Form::Url(_) => Url::parse(dsn).map_or_else(
            |_| Vec::new(),
            |url| {
                names.extend(url.hosts.into_iter().map(|host| host.name).chain(url.user));
                // An API's own path may hold such a pair.
                names.extend(Some(url.path).filter(|_| !matches!(engine, "rest" | "graphql")));
                url.query
            },
        ),
        Form::Libpq => dsn::key_values(dsn).unwrap_or_default(),
        Form::Ado => dsn::ado_settings(dsn),
        Form::Sqlite | Form::Unknown => vec![(String::new(), Secret::new(dsn))],
    };
    let plain = settings
        .iter()
        .filter(|(key, _)| !is_secret(key) && !key.eq_ignore_ascii_case("specURL"));
    let holds_secret = |text: &str| {
        let mut pairs = text
            .split(['&', ';', '?', ',', '/', '\\'])
            .flat_map(|part| part.rsplit('=').skip(1));
        pairs.any(is_secret)
    };
    if names
        .iter()
        .map(String::as_str)
        .chain(plain.map(|(_, value)| value.reveal()))
        .any(holds_secret)
    {
        return Err(
            "the DSN is malformed: a password or key stands inside another setting. Check the separator \
                    before it: a URL has ? before its first parameter and & before the others"
                .into(),
        );
    }
    Ok(())
}

fn is_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let is_switch = key.contains("allow_cleartext");
    let words = [
        "password", "passwd", "pwd", "secret", "token", "apikey", "api_key", "header_",
    ];
    matches!(&*key, "pass" | "pw") || (!is_switch && words.iter().any(|word| key.contains(word)))
}

/// Strips `secret` off the front of `text`, where any byte may be escaped as in a URL, JSON or SQL.
fn strip_escaped<'a>(text: &'a str, secret: &str) -> Option<&'a str> {
    let mut rest = text.as_bytes();
    for byte in secret.bytes() {
        rest = match rest {
            [b'%', high, low, after @ ..] if percent_decode(&[b'%', *high, *low]).eq([byte]) => {
                after
            }
            [b'\\', escaped, after @ ..] if *escaped == byte && byte.is_ascii_punctuation() => {
                after
            }
            [first @ (b'\'' | b'"'), second, after @ ..] if *first == byte && *second == byte => {
                after
            }
            [b'+', after @ ..] if byte == b' ' => after,
            [first, after @ ..] if *first == byte => after,
            _ => return None,
        };
    }
    text.get(text.len() - rest.len()..)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(dsn: &str, password: Option<&str>, text: &str) -> String {
        Credentials {
            dsn: Secret::new(dsn),
            password: password.map(Secret::new),
        }
        .redact(text)
        .replace(MARK, "#")
    }

    #[test]
    fn hides_every_spelling() {
        let dsn = "postgres://u:p%40%C3%9F%20'%5C@h/db";
        let text = r"<p@ß '\> <p%40%c3%9f+%27%5C> <p@ß ''\> <p@ß \'\\> <postgres://u:p%40%C3%9F%20'%5C@h/db>";
        assert_eq!(redact(dsn, None, text), "<#> <#> <#> <#> <#>");
    }

    #[test]
    fn finds_the_secrets_of_every_form() {
        for dsn in [
            "postgres://h?sslpassword=s3cret",
            "host=h password='s3cret'",
            "Server=h;PWD={s3cret};database=d",
            "rest://h?header_X-Auth=s3cret",
            "rest://h?header%5FAuthorization=Bearer%20s3cret",
            "graphql://h?apiKey=s3cret",
            "rest://h?specURL=https%3A%2F%2Fh%2Fspec%3Ftoken%3Ds3cret",
        ] {
            assert_eq!(
                redact(dsn, Some("other"), "h: s3cret, another"),
                "h: #, an#",
                "{dsn}"
            );
        }
        assert_eq!(
            redact("postgres://u:a/b@h", None, "at postgres://u:a/b@h"),
            "at #"
        );
    }

    #[test]
    fn leaves_other_text_alone() {
        assert_eq!(
            redact("/srv/plant.db", Some(""), "no /srv/plant.db: ğ"),
            "no /srv/plant.db: ğ"
        );
        assert_eq!(
            redact("postgres://u:x@h", None, "x does not exist"),
            "# does not exist"
        );
        assert_eq!(
            redact("postgres://u:REDACTED@h", Some("DACT"), "REDACTED"),
            "#"
        );
    }
}
