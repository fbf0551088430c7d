//! A tunnel through an HTTP proxy, by CONNECT.

use std::env;

use smol::io::{AsyncReadExt, AsyncWriteExt};

use super::Stream;
use crate::config::dsn::Url;
use crate::config::{Network, Secret};
use crate::error::{Error, Result, Step};

const LONGEST_ANSWER: usize = 16 << 10;
/// curl's, which is whose variables these are.
const DEFAULT_PORT: u16 = 1080;

pub struct Proxy {
    pub host: String,
    pub port: u16,
    /// `user:password`
    login: Option<Secret>,
}

impl Proxy {
    /// `[http://][USER:PASSWORD@]HOST[:PORT]`
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = || {
            let form = "http://[USER:PASSWORD@]HOST:PORT, with / ? and % in a password written as %2F, %3F and %25";
            Error::connect(Step::Config, format!("the proxy must look like {form}"))
        };
        let (text, has_scheme) = (text.trim(), text.contains("://"));
        let url = Url::parse(&if has_scheme {
            text.into()
        } else {
            format!("http://{text}")
        })
        .map_err(|_| wrong())?;
        let ([host], "http") = (url.hosts.as_slice(), &*url.scheme) else {
            return Err(wrong());
        };
        let password = url.password.as_ref().map_or("", Secret::reveal);
        Ok(Self {
            host: host.name.clone(),
            port: host.port.unwrap_or(DEFAULT_PORT),
            login: url
                .user
                .map(|user| Secret::new(format!("{user}:{password}"))),
        })
    }

    /// The proxy that the usual variables name for this destination.
    pub fn from_environment(host: &str, port: u16, is_tls: bool) -> Result<Option<Self>> {
        let proxy = variable("HTTPS_PROXY");
        let proxy = if is_tls {
            proxy
        } else {
            variable("HTTP_PROXY").or(proxy)
        };
        let is_exempt = variable("NO_PROXY").is_some_and(|list| exempts(&list, host, port));
        proxy
            .filter(|_| !is_exempt)
            .map(|proxy| Self::parse(&proxy))
            .transpose()
    }

    /// The proxy resolves `host`, since a box behind one often cannot. The caller bounds the wait.
    pub async fn tunnel(&self, stream: &mut Stream, host: &str, port: u16) -> Result<()> {
        let failed = |reason: &str| {
            Error::connect(Step::Proxy, format!("{}:{} {reason}", self.host, self.port))
        };
        let target = if host.contains(':') {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        };
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
        if let Some(login) = &self.login {
            request += &format!(
                "Proxy-Authorization: Basic {}\r\n",
                data_encoding::BASE64.encode(login.reveal().as_bytes())
            );
        }
        let sent = stream.write_all((request + "\r\n").as_bytes()).await;
        sent.map_err(|error| failed(&format!("broke off: {error}")))?;

        // Byte by byte, because what follows the blank line belongs to the tunnel.
        let (mut answer, mut byte) = (Vec::new(), [0]);
        while !answer.ends_with(b"\n\r\n")
            && !answer.ends_with(b"\n\n")
            && answer.len() < LONGEST_ANSWER
        {
            stream
                .read_exact(&mut byte)
                .await
                .map_err(|error| failed(&format!("broke off: {error}")))?;
            answer.push(byte[0]);
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        let is_whole = response
            .parse(&answer)
            .is_ok_and(|status| status.is_complete());
        match response.code.filter(|_| is_whole) {
            Some(200..300) => Ok(()),
            Some(401 | 407) if self.login.is_none() => {
                Err(failed("wants a user and password in the proxy's URL"))
            }
            Some(401 | 407) => Err(failed(
                "refused the user or password; only Basic authentication is spoken",
            )),
            Some(status) => Err(failed(&format!(
                "would not connect to {target} (HTTP {status})"
            ))),
            None => Err(failed("does not answer as an HTTP proxy")),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_lowercase()]
        .iter()
        .filter_map(|name| env::var(name).ok())
        .find(|value| !value.is_empty())
}

/// `list` holds `*`, names that cover their subdomains, addresses and networks. A name may have a port.
fn exempts(list: &str, host: &str, port: u16) -> bool {
    let host = host.to_ascii_lowercase();
    list.to_ascii_lowercase()
        .split([',', ' '])
        .filter(|entry| !entry.is_empty())
        .any(|entry| {
            if let Some(network) = Network::parse(entry) {
                return host.parse().is_ok_and(|address| network.contains(address));
            }
            let name = entry
                .strip_suffix(&format!(":{port}"))
                .unwrap_or(entry)
                .trim_start_matches(['*', '.']);
            let name = name.trim_matches(['[', ']']);
            entry == "*"
                || host == name
                || (!name.is_empty() && host.ends_with(&format!(".{name}")))
        })
}

#[cfg(test)]
mod tests {
    use super::exempts;

    #[test]
    fn no_proxy_covers_subdomains_networks_and_ports() {
        for (list, host) in [
            ("*", "hub.test"),
            ("a.test, .Plant.test", "hub.plant.TEST"),
            ("plant.test:443", "plant.test"),
            ("192.0.2.0/24", "192.0.2.9"),
            ("[2001:db8::1]", "2001:db8::1"),
        ] {
            assert!(exempts(list, host, 443), "{list} should exempt {host}");
        }
        for (list, host) in [
            ("plant.test", "myplant.test"),
            ("plant.test:80", "plant.test"),
            (".,", "a."),
            ("", "a"),
        ] {
            assert!(!exempts(list, host, 443), "{list} should not exempt {host}");
        }
    }
}
