//! The DSN of an API: `rest://host/base?apiKey=…`, `graphql://host/path`, or a plain HTTP URL.

use std::cmp::Reverse;
use std::path::Path;
use std::time::Duration;

use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::address::{Address, Origin, Scheme};
use crate::config::dsn::Url;
use crate::config::{Credentials, Secret, resolve_path};
use crate::error::{Error, Result, Step};
use crate::net::tls;

const NOT_IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'`')
    .add(b'{')
    .add(b'}');
/// A header with one of these in its name holds a credential. Others, such as a site's name, are data too.
const SECRET_WORDS: [&str; 7] = [
    "auth", "key", "token", "secret", "pass", "cookie", "session",
];
/// Hiding a shorter value would ruin the answers that hold it by chance.
const SHORTEST_SECRET: usize = 8;

/// Everything that a DSN says about an API.
pub struct Settings {
    /// The base URL, without a trailing `/`.
    pub base: Address,
    /// The configured headers, with the key among them. They go to the origin of `base` and nowhere else.
    pub headers: HeaderMap,
    pub spec: Option<Address>,
    pub timeout: Option<Duration>,
    pub tls: tls::Options,
    /// What must not come back in an answer, longest first.
    pub secrets: Vec<Secret>,
}

impl Settings {
    pub fn new(credentials: &Credentials, base_dir: &Path) -> Result<Self> {
        let url = Url::parse(credentials.dsn.reveal())?;
        if url.user.is_some() || url.password.is_some() {
            return Err(unusable(
                "an API's URL takes no account; give apiKey or header_Authorization",
            ));
        }
        let host = match url.hosts.as_slice() {
            [host] if !host.name.is_empty() => host,
            _ => return Err(unusable("an API's URL needs exactly one host")),
        };
        let is_local = matches!(&*host.name.to_ascii_lowercase(), "localhost" | "127.0.0.1");
        let usual_scheme = if is_local {
            Scheme::Http
        } else {
            Scheme::Https
        };
        let mut scheme = Scheme::parse(&url.scheme).unwrap_or(usual_scheme);
        let mut key = None;
        let mut spec = None;
        let mut timeout = None;
        let mut headers = HeaderMap::new();
        let mut tls = tls::Options {
            ca_setting: "caFile",
            ..Default::default()
        };
        for (name, value) in &url.query {
            let name = name.to_ascii_lowercase();
            let value = value.reveal();
            if let Some(name) = name.strip_prefix("header_") {
                let name = HeaderName::try_from(name).map_err(|_| {
                    unusable("a header's name may hold only letters, digits and hyphens")
                })?;
                let value = parse_header_value(name.as_str(), value)?;
                headers
                    .try_insert(name, value)
                    .map_err(|_| unusable("there are too many headers"))?;
                continue;
            }
            match &*name.replace('_', "") {
                _ if value.is_empty() => {}
                "apikey" => key = Some(value),
                "specurl" => spec = Some(value),
                "cafile" => tls.ca_file = Some(resolve_path(base_dir, value)),
                "timeout" => timeout = parse_timeout(value)?,
                "scheme" => {
                    scheme = Scheme::parse(value)
                        .ok_or_else(|| unusable("scheme must be http or https"))?;
                }
                // Its name is not shown: it may be the tail of a key with an unescaped `&`.
                _ => log::warn!(
                    "an unknown DSN parameter is ignored; an API takes apiKey, header_NAME, specURL, scheme, \
                     caFile and timeout"
                ),
            }
        }
        let key = credentials.password.as_ref().map(Secret::reveal).or(key);
        if let Some(key) = key.filter(|_| !headers.contains_key(AUTHORIZATION)) {
            headers.insert(
                AUTHORIZATION,
                parse_header_value("the API key", &format!("Bearer {key}"))?,
            );
        }

        let origin = Origin::new(scheme, &host.name, host.port);
        let path = format!("/{}", utf8_percent_encode(&url.path, NOT_IN_PATH));
        let base = Address {
            origin,
            target: path.trim_end_matches('/').into(),
        };
        let folder = Address {
            target: format!("{}/", base.target),
            ..base.clone()
        };
        let spec = spec.map(|spec| {
            folder
                .join(spec)
                .ok_or_else(|| unusable("specURL must be an http or https URL without an account"))
        });
        Ok(Self {
            spec: spec.transpose()?,
            secrets: find_secrets(&headers),
            base,
            headers,
            timeout,
            tls,
        })
    }
}

fn parse_header_value(name: &str, value: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
        unusable(format!(
            "the value of {name} holds a line break or a control character"
        ))
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// Zero leaves the limit to `query_timeout`.
fn parse_timeout(text: &str) -> Result<Option<Duration>> {
    let seconds: u32 = text
        .parse()
        .map_err(|_| unusable("timeout must be a whole number of seconds"))?;
    Ok((seconds > 0).then(|| Duration::from_secs(seconds.into())))
}

fn find_secrets(headers: &HeaderMap) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for (name, value) in headers {
        if SECRET_WORDS.iter().any(|word| name.as_str().contains(word)) {
            // Word by word, since a server may echo a token without its `Bearer`.
            let value = String::from_utf8_lossy(value.as_bytes());
            for word in value
                .split([' ', ';'])
                .filter(|word| word.len() >= SHORTEST_SECRET)
            {
                secrets.push(Secret::new(word));
                // JSON may escape a slash.
                if word.contains('/') {
                    secrets.push(Secret::new(word.replace('/', "\\/")));
                }
            }
        }
    }
    secrets.sort_by_key(|secret| Reverse(secret.reveal().len()));
    secrets
}

fn unusable(message: impl Into<String>) -> Error {
    Error::connect(Step::Config, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(dsn: &str, password: Option<&str>) -> Result<Settings> {
        Settings::new(
            &Credentials {
                dsn: Secret::new(dsn),
                password: password.map(Secret::new),
            },
            Path::new("/"),
        )
    }

    #[test]
    fn only_loopback_is_plain_unasked() {
        for (dsn, url) in [
            ("rest://cmms.test/api/v2/", "https://cmms.test/api/v2"),
            ("graphql://LocalHost:8080", "http://localhost:8080"),
            (
                "rest://127.0.0.1/a%20b?scheme=HTTPS",
                "https://127.0.0.1/a%20b",
            ),
            ("rest://cmms.test?scheme=http", "http://cmms.test"),
            ("http://[::1]:81/api", "http://[::1]:81/api"),
        ] {
            assert_eq!(read(dsn, None).unwrap().base.to_string(), url);
        }
    }

    #[test]
    fn the_document_may_lie_above_the_base() {
        for (link, target) in [
            ("../docs/a.json", "/api/docs/a.json"),
            ("./a.json", "/api/v2/a.json"),
        ] {
            let spec = read(&format!("rest://h/api/v2?specURL={link}"), None)
                .unwrap()
                .spec
                .unwrap();
            assert_eq!(spec.target, target);
        }
    }

    #[test]
    fn a_header_beats_the_password_which_beats_the_key() {
        let sent = |dsn, password| read(dsn, password).unwrap().headers[AUTHORIZATION].clone();
        assert_eq!(sent("rest://h?apiKey=a", None), "Bearer a");
        assert_eq!(sent("rest://h?apiKey=a", Some("b")), "Bearer b");
        assert_eq!(
            sent("rest://h?header_authorization=Basic+c&apiKey=a", Some("b")),
            "Basic c"
        );
    }

    #[test]
    fn errors_quote_no_value() {
        for dsn in [
            "rest://u:zq@h",
            "rest://h?apiKey=zq%0Azq",
            "rest://h?specURL=ftp://zq",
            "rest://h?timeout=zq",
        ] {
            assert!(
                !read(dsn, None).err().unwrap().message.contains("zq"),
                "{dsn}"
            );
        }
    }
}
