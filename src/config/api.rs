//! The keys of `rest` and `graphql` sources, which are another way to write their DSN.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::Secret;
use super::dsn::{Pairs, split_scheme};
use super::section::Section;
use crate::error::Result;

const MAX_TIMEOUT_SECONDS: usize = 24 * 3600;

pub struct ApiKeys {
    base_url: Option<String>,
    /// Named as in the DSN.
    parameters: Pairs,
}

impl ApiKeys {
    /// `api_key` is the key if it stands in the config itself.
    pub fn read(section: &mut Section<'_>, api_key: Option<Secret>) -> Result<Self> {
        let base_url = section.filled_text("base_url")?;
        let spec_url = section.trimmed_text("spec_url")?;
        let timeout = section.limit("timeout", MAX_TIMEOUT_SECONDS)?;
        let named = [
            ("apiKey", api_key),
            ("specURL", spec_url.map(Secret::new)),
            (
                "timeout",
                timeout.map(|seconds| Secret::new(seconds.to_string())),
            ),
        ];
        let mut parameters: Pairs = named
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect();
        for (name, value) in section.section("headers")?.into_texts()? {
            parameters.push((format!("header_{name}"), Secret::new(value)));
        }
        Ok(Self {
            base_url,
            parameters,
        })
    }

    pub fn are_absent(&self) -> bool {
        self.base_url.is_none() && self.parameters.is_empty()
    }

    /// The error is about `base_url`, and does not quote it.
    pub fn into_dsn(self, engine: &str) -> Result<Secret, &'static str> {
        let base_url = self.base_url.ok_or("is missing; give base_url, or a dsn")?;
        let (scheme, address) = split_scheme(base_url.trim()).unwrap_or(("", base_url.trim()));
        if !(scheme.is_empty() || is_web_scheme(scheme))
            || address.is_empty()
            || address.starts_with('/')
        {
            return Err("must be an http or https URL, such as https://api.example.test/v2");
        }
        if address.contains(['?', '#']) {
            return Err("must end before any ? or #; give a key through api_key or headers");
        }
        let scheme = (!scheme.is_empty())
            .then(|| ("scheme".into(), Secret::new(scheme.to_ascii_lowercase())));
        let mut dsn = format!("{engine}://{address}");
        for (index, (name, value)) in scheme.into_iter().chain(self.parameters).enumerate() {
            dsn.push(if index == 0 { '?' } else { '&' });
            dsn.extend(utf8_percent_encode(&name, NON_ALPHANUMERIC));
            dsn.push('=');
            dsn.extend(utf8_percent_encode(value.reveal(), NON_ALPHANUMERIC));
        }
        Ok(Secret::new(dsn))
    }
}

pub fn is_web_scheme(scheme: &str) -> bool {
    ["http", "https"]
        .iter()
        .any(|web| web.eq_ignore_ascii_case(scheme))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::config::dsn::Url;
    use crate::config::tree::Format;
    use crate::config::{Result, SecretSource, SourceConfig, keys};

    fn source(keys: &str) -> Result<SourceConfig> {
        let root =
            Format::Toml.parse(Path::new(""), &format!("[[sources]]\nname = 'a'\n{keys}"))?;
        Ok(keys::read(None, Format::Toml, root)?.0.sources.remove(0))
    }

    #[test]
    fn the_keys_survive_the_dsn_and_are_redacted() {
        let keys = "type = 'rest'\nbase_url = 'HTTP://h:81/v2'\napi_key = 'k+&= /@%41'\ntimeout = 5\n\
                    spec_url = 'https://h/s?a=b'\nheaders = { X-Line = 'İzmir & co' }";
        let credentials = source(keys).unwrap().credentials("rest").unwrap();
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
