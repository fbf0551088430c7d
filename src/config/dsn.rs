//! Splits DSNs into their parts. What the parts mean is each driver's business.
//!
//! A malformed DSN may have its password anywhere, so no error here quotes any of it.

use percent_encoding::percent_decode_str;

use super::secret::{Secret, unusable_error};
use crate::engine;
use crate::error::{Error, Result};

/// `scheme://user:password@host:port,host:port/path?key=value&key=value`, percent-decoded.
#[derive(Debug, PartialEq, Eq)]
pub struct Url {
    /// In lower case.
    pub scheme: String,
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// Empty when the URL names neither host nor port.
    pub hosts: Vec<Host>,
    /// Without its leading `/`.
    pub path: String,
    pub query: Pairs,
}

/// One server of a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// An IPv6 address has lost its brackets. Empty when only a port is given.
    pub name: String,
    pub port: Option<u16>,
}

/// Settings in the order written, repeats included. Any value may be a secret.
pub type Pairs = Vec<(String, Secret)>;

const ESCAPE_ADVICE: &str = "in a password or name, write / as %2F, ? as %3F, @ as %40 and % as %25, \
                             or give the password through password_file";

impl Url {
    /// A password may hold an unescaped `@`, `:` or `#`; a DSN has no fragment.
    pub fn parse(dsn: &str) -> Result<Self> {
        let (scheme, rest) = split_scheme(dsn.trim())
            .ok_or_else(|| malformed_error("it does not start with a scheme and ://"))?;
        let scheme = scheme.to_ascii_lowercase();
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));

        // Reading on would take a piece of the password for the host, and show it in an error.
        let has_stray_at =
            path.contains('@') || split_query(query).any(|(key, _)| key.contains('@'));
        if has_stray_at && authority.contains(':') {
            return Err(malformed_error(&format!(
                "it has an @ after the host; {ESCAPE_ADVICE}"
            )));
        }

        let (account, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = account.split_once(':').unwrap_or((account, ""));
        let user = decode(user)?;
        let password = decode(password)?;
        let hosts = match hosts {
            "" => Vec::new(),
            _ => hosts.split(',').map(Host::parse).collect::<Result<_>>()?,
        };
        Ok(Self {
            user: (!user.is_empty()).then_some(user),
            password: (!password.is_empty()).then(|| Secret::new(password)),
            hosts,
            path: decode(path)?,
            query: parse_query(&scheme, query)?,
            scheme,
        })
    }
}

impl Host {
    fn parse(text: &str) -> Result<Self> {
        let (name, port) = match text.strip_prefix('[') {
            Some(bracketed) => match bracketed.split_once(']') {
                Some((address, "")) => (address, ""),
                Some((address, rest)) if rest.starts_with(':') => (address, &rest[1..]),
                _ => {
                    return Err(malformed_error(
                        "write an IPv6 address as [ADDRESS] or [ADDRESS]:PORT",
                    ));
                }
            },
            None => text.split_once(':').unwrap_or((text, "")),
        };
        let port = match port.parse() {
            Ok(port @ 1..) => Some(port),
            _ if port.is_empty() => None,
            _ => {
                return Err(malformed_error(&format!(
                    "the port is not a number from 1 to 65535; put an IPv6 address in [ ]; {ESCAPE_ADVICE}"
                )));
            }
        };
        Ok(Self {
            name: decode(name)?,
            port,
        })
    }
}

/// Splits `scheme://rest`. `None` means that the DSN is not a URL.
pub fn split_scheme(dsn: &str) -> Option<(&str, &str)> {
    dsn.split_once("://").filter(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.'))
    })
}

pub fn is_web_scheme(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}

/// Splits a libpq string: `host=db port = 5432 password='it\'s'`.
pub fn key_values(dsn: &str) -> Result<Pairs> {
    let is_space = |c: char| c.is_ascii_whitespace();
    let mut pairs = Vec::new();
    let mut rest = dsn.trim_ascii_start();
    while !rest.is_empty() {
        let (key, value) = rest
            .split_once('=')
            .map(|(key, value)| (key.trim_ascii_end(), value.trim_ascii_start()))
            .filter(|(key, _)| !key.is_empty() && !key.contains(is_space))
            .ok_or_else(|| {
                malformed_error("expected key=value; put a value with spaces in single quotes")
            })?;
        let is_quoted = value.starts_with('\'');
        let mut chars = value[usize::from(is_quoted)..].chars();
        let mut text = String::new();
        loop {
            match chars.next() {
                Some('\\') => text.extend(chars.next()),
                Some('\'') if is_quoted => break,
                Some(c) if is_quoted || !is_space(c) => text.push(c),
                None if is_quoted => {
                    return Err(malformed_error("a quoted value has no closing '"));
                }
                _ => break,
            }
        }
        pairs.push((key.to_owned(), Secret::new(text)));
        rest = chars.as_str().trim_ascii_start();
    }
    Ok(pairs)
}

/// Splits a SQL Server string: `server=db; user id=me; password={a;b}`. A doubled closing quote is literal.
pub fn ado_settings(dsn: &str) -> Pairs {
    let mut pairs = Vec::new();
    let mut rest = dsn.strip_prefix("odbc:").unwrap_or(dsn);
    while let Some((key, value)) = rest.split_once('=') {
        let value = value.trim_start();
        let closing = match value.chars().next() {
            Some('{') => '}',
            Some(quote @ ('"' | '\'')) => quote,
            _ => ';',
        };
        let is_quoted = closing != ';';
        let mut chars = value[usize::from(is_quoted)..].chars();
        let mut text = String::new();
        while let Some(c) = chars.next() {
            if c == closing {
                if !is_quoted || !chars.as_str().starts_with(closing) {
                    break;
                }
                chars.next();
            }
            text.push(c);
        }
        let key = key.rsplit(';').next().unwrap_or(key).trim();
        pairs.push((
            key.to_owned(),
            Secret::new(if is_quoted { &text } else { text.trim_end() }),
        ));
        rest = chars.as_str();
    }
    pairs
}

fn parse_query(scheme: &str, query: &str) -> Result<Pairs> {
    // libpq alone keeps a `+` in the query.
    let keeps_plus = scheme.starts_with(engine::POSTGRES.name);
    let plus = if keeps_plus { "+" } else { " " };
    let mut pairs = Pairs::new();
    for (key, value) in split_query(query) {
        let value = value.ok_or_else(|| malformed_error("a parameter after the ? has no ="))?;
        let key = decode(&key.replace('+', plus))?;
        let value = decode(&value.replace('+', plus))?;
        pairs.push((key, Secret::new(value)));
    }
    Ok(pairs)
}

/// Gives each key and its value, still percent-encoded.
fn split_query(query: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| match pair.split_once('=') {
            Some((key, value)) => (key, Some(value)),
            None => (pair, None),
        })
}

fn decode(text: &str) -> Result<String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if !decoded.contains('\0') => Ok(decoded.into_owned()),
        _ => Err(malformed_error(
            "a % escape gives a NUL or is not UTF-8; write a literal % as %25",
        )),
    }
}

fn malformed_error(reason: &str) -> Error {
    unusable_error(format!("the DSN is malformed: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(name: &str, port: Option<u16>) -> Host {
        Host {
            name: name.into(),
            port,
        }
    }

    fn pairs(list: &[(&str, &str)]) -> Pairs {
        list.iter()
            .map(|(key, value)| ((*key).to_owned(), Secret::new(*value)))
            .collect()
    }

    #[test]
    fn splits_every_part_of_a_url() {
        let url = Url::parse(
            "PostgreSQL://m%C3%BCller:a%2Fb@one:5433,[::1]:6,%2Frun/my%20db?a=1+2&user=x@y",
        );
        let expected = Url {
            scheme: "postgresql".into(),
            user: Some("müller".into()),
            password: Some(Secret::new("a/b")),
            hosts: vec![
                host("one", Some(5433)),
                host("::1", Some(6)),
                host("/run", None),
            ],
            path: "my db".into(),
            query: pairs(&[("a", "1+2"), ("user", "x@y")]),
        };
        assert_eq!(url.unwrap(), expected);
        assert_eq!(Url::parse("postgres:///db").unwrap().hosts, []);
        assert_eq!(
            Url::parse("sqlserver://h?app+name=a%2Bb").unwrap().query,
            pairs(&[("app name", "a+b")])
        );
    }

    #[test]
    fn forgives_unescaped_characters_in_a_password() {
        for password in [
            "p@ss", "p#ss", "p:ss", "100%sure", "@@", "[x]", "a,b", "a b",
        ] {
            let url = Url::parse(&format!("postgres://u:{password}@db/plant")).unwrap();
            assert_eq!(
                (url.password, url.hosts),
                (Some(Secret::new(password)), vec![host("db", None)])
            );
        }
    }

    #[test]
    fn errors_never_quote_the_dsn() {
        for rest in [
            "u:zq/zq@h/d",
            "u:1/zq@h",
            "u:a@zq/zq@h",
            "u:zq?zq@h",
            "u:a@zq?zq@h",
            "u:zq",
            "u:zq%ff@h",
        ] {
            let error = Url::parse(&format!("postgres://{rest}")).unwrap_err();
            assert!(!error.message.contains("zq"), "{error}");
        }
        for dsn in ["password=zq zq host=h", "password='zq", "zq"] {
            assert!(!key_values(dsn).unwrap_err().message.contains("zq"));
        }
    }

    #[test]
    fn splits_sql_server_strings() {
        let parsed = ado_settings("odbc:Server = db ;; User Id=me;pwd={a;}}=b};app='it''s';port=");
        let expected = [
            ("Server", "db"),
            ("User Id", "me"),
            ("pwd", "a;}=b"),
            ("app", "it's"),
            ("port", ""),
        ];
        assert_eq!(parsed, pairs(&expected));
    }

    #[test]
    fn splits_libpq_strings() {
        let parsed =
            key_values(" host = db\tpassword='it\\'s a=b' options=a\\ b user='' port=\n").unwrap();
        let expected = [
            ("host", "db"),
            ("password", "it's a=b"),
            ("options", "a b"),
            ("user", ""),
            ("port", ""),
        ];
        assert_eq!(parsed, pairs(&expected));
    }
}
