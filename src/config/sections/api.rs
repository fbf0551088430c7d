//! The keys of `rest` and `graphql` sources, which are another way to write their DSN.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::config::dsn::{Pairs, is_web_scheme, split_scheme};
use crate::config::keys::keys;
use crate::config::read;
use crate::config::secret::{Secret, SecretSource};
use crate::config::section::Section;
use crate::engine::Engine;
use crate::error::Result;

const MAX_TIMEOUT_SECONDS: usize = 24 * 3600;

keys! {
    /// The keys that become parts of an API source's DSN.
    pub struct ApiKeys {
        pub api_key: Option<SecretSource> = None => read::secret,
        pub base_url: Option<String> = None => read::filled_text,
        pub spec_url: Option<String> = None => read::trimmed_text,
        pub timeout_seconds as "timeout": Option<usize> = None => read::limit(MAX_TIMEOUT_SECONDS),
        pub headers: Pairs = Pairs::new() => read_headers,
    }
}

impl ApiKeys {
    /// An API key behind a reference becomes the source's `password`, which is read at each connect.
    pub fn read(section: &mut Section<'_>, password: &mut Option<SecretSource>) -> Result<Self> {
        let mut api = Self::default();
        api.read_keys(section)?;
        if let Some(SecretSource::File(_) | SecretSource::Env(_)) = api.api_key {
            if password.is_some() {
                let problem = "cannot stand beside api_key_file or api_key_env";
                return Err(section.error("password", problem));
            }
            *password = api.api_key.take();
        }
        Ok(api)
    }

    pub fn are_absent(&self) -> bool {
        self.base_url.is_none() && self.encode_parameters().is_empty()
    }

    /// The error is about `base_url`, and does not quote it.
    pub fn build_dsn(&self, engine: &Engine) -> Result<String, &'static str> {
        let base_url = self.base_url.as_deref();
        let base_url = base_url
            .ok_or("is missing; give base_url, or a dsn")?
            .trim();
        let (scheme, address) = split_scheme(base_url).unwrap_or(("", base_url));
        let has_other_scheme = !scheme.is_empty() && !is_web_scheme(scheme);
        if has_other_scheme || address.is_empty() || address.starts_with('/') {
            return Err("must be an http or https URL, such as https://api.example.test/v2");
        }
        if address.contains(['?', '#']) {
            return Err("must end before any ? or #; give a key through api_key or headers");
        }
        let mut parameters = self.encode_parameters();
        if !scheme.is_empty() {
            parameters.insert(0, encode_parameter("scheme", &scheme.to_ascii_lowercase()));
        }
        let mark = if parameters.is_empty() { "" } else { "?" };
        let query = parameters.join("&");
        Ok(format!("{}://{address}{mark}{query}", engine.name))
    }

    /// Spells each key but `base_url` as a parameter of the DSN.
    fn encode_parameters(&self) -> Vec<String> {
        let mut parameters = Vec::new();
        let mut add = |name: &str, value: &str| parameters.push(encode_parameter(name, value));
        if let Some(SecretSource::Literal(key)) = &self.api_key {
            add("apiKey", key.reveal());
        }
        if let Some(url) = &self.spec_url {
            add("specURL", url);
        }
        if let Some(seconds) = self.timeout_seconds {
            add("timeout", &seconds.to_string());
        }
        for (name, value) in &self.headers {
            add(&format!("header_{name}"), value.reveal());
        }
        parameters
    }
}

/// Reads a section whose keys the user chooses.
fn read_headers(source: &mut Section<'_>, key: &str) -> Result<Option<Pairs>> {
    let mut section = source.open(key)?;
    let mut headers = Pairs::new();
    for entry in section.entries().to_vec() {
        let value = read::text(&mut section, &entry.key)?.unwrap_or_default();
        headers.push((entry.key.clone(), Secret::new(value)));
    }
    Ok(Some(headers))
}

fn encode_parameter(name: &str, value: &str) -> String {
    let name = utf8_percent_encode(name, NON_ALPHANUMERIC);
    let value = utf8_percent_encode(value, NON_ALPHANUMERIC);
    format!("{name}={value}")
}

#[cfg(test)]
mod tests {
    use crate::config::dsn::Url;
    use crate::config::{Config, SecretSource, SourceConfig};
    use crate::error::Result;

    fn source(keys: &str) -> Result<SourceConfig> {
        let toml = format!("[[sources]]\nname = 'a'\n{keys}");
        Ok(Config::from_toml(&toml)?.sources.remove(0))
    }

    #[test]
    fn the_keys_survive_the_dsn_and_are_redacted() {
        let keys = "type = 'rest'\nbase_url = 'HTTP://h:81/v2'\napi_key = 'k+&= /@%41'\ntimeout = 5\n\
                    spec_url = 'https://h/s?a=b'\nheaders = { X-Line = 'İzmir & co' }";
        let credentials = source(keys)
            .unwrap()
            .credentials(&crate::engine::REST)
            .unwrap();
        let url = Url::parse(credentials.dsn.reveal()).unwrap();
        assert_eq!(
            (&*url.scheme, url.hosts[0].port, &*url.path),
            ("rest", Some(81), "v2")
        );
        let query: Vec<_> = url
            .query
            .iter()
            .map(|(key, value)| format!("{key} {}", value.reveal()))
            .collect();
        let expected = [
            "scheme http",
            "apiKey k+&= /@%41",
            "specURL https://h/s?a=b",
            "timeout 5",
            "header_X-Line İzmir & co",
        ];
        assert_eq!(query, expected);
        assert_eq!(
            credentials.redact("k+&= /@%41, İzmir & co"),
            "***REDACTED***, ***REDACTED***"
        );
    }

    #[test]
    fn a_key_behind_a_reference_is_the_password() {
        let source = source("dsn = 'graphql://h'\napi_key_env = 'KEY'").unwrap();
        assert!(matches!(source.password, Some(SecretSource::Env(name)) if name == "KEY"));
    }

    #[test]
    fn a_key_that_would_be_lost_is_an_error() {
        for (keys, expected) in [
            ("dsn = 'rest://h'\napi_key = 'k'", "without a dsn"),
            ("base_url = 'https://h'", "give rest or graphql"),
            (
                "type = 'rest'\nbase_url = 'https://h?key=k'",
                "before any ?",
            ),
        ] {
            assert!(
                source(keys).unwrap_err().message.contains(expected),
                "{keys}"
            );
        }
    }
}
