//! A tunnel through an HTTP proxy, by CONNECT.

use std::{env, io};

use smol::io::{AsyncReadExt, AsyncWriteExt};

use super::Stream;
use crate::config::dsn::Url;
use crate::config::{Network, Secret};
use crate::error::{Error, Result, Step};

const MAX_ANSWER_BYTES: usize = 16 << 10;
/// curl's default, since the proxy variables follow curl.
const DEFAULT_PORT: u16 = 1080;

/// An HTTP proxy's address and login.
pub struct Proxy {
    pub host: String,
    pub port: u16,
    /// `user:password`
    login: Option<Secret>,
}

impl Proxy {
    /// Reads `[http://][USER:PASSWORD@]HOST[:PORT]`
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = || {
            let form = "http://[USER:PASSWORD@]HOST:PORT, with / ? and % in a password written as %2F, %3F and %25";
            Error::connect(Step::Config, format!("the proxy must look like {form}"))
        };
        let text = text.trim();
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{text}")).map_err(|_| wrong())?;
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
        let proxy = read_variable("HTTPS_PROXY");
        let proxy = if is_tls {
            proxy
        } else {
            read_variable("HTTP_PROXY").or(proxy)
        };
        let is_exempt = read_variable("NO_PROXY").is_some_and(|list| exempts(&list, host, port));
        proxy
            .filter(|_| !is_exempt)
            .map(|proxy| Self::parse(&proxy))
            .transpose()
    }

    /// Turns `stream` into a tunnel to `host`. The proxy resolves the name, since a box behind one often cannot.
    /// The caller bounds the wait.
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
            let encoded = data_encoding::BASE64.encode(login.reveal().as_bytes());
            request += &format!("Proxy-Authorization: Basic {encoded}\r\n");
        }
        request += "\r\n";
        let answer = exchange(stream, &request)
            .await
            .map_err(|error| failed(&format!("broke off: {error}")))?;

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

/// Sends `request`, and reads the answer up to the blank line that ends its headers.
async fn exchange(stream: &mut Stream, request: &str) -> io::Result<Vec<u8>> {
    stream.write_all(request.as_bytes()).await?;
    let is_whole = |answer: &[u8]| answer.ends_with(b"\n\r\n") || answer.ends_with(b"\n\n");
    let mut answer = Vec::new();
    // Byte by byte, because what follows the blank line belongs to the tunnel.
    while !is_whole(&answer) && answer.len() < MAX_ANSWER_BYTES {
        let mut byte = [0];
        stream.read_exact(&mut byte).await?;
        answer.extend(byte);
    }
    Ok(answer)
}

/// Reads a variable by its name in upper case, or else in lower case.
fn read_variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_lowercase()]
        .iter()
        .filter_map(|name| env::var(name).ok())
        .find(|value| !value.is_empty())
}

/// Whether a `NO_PROXY` list covers this destination.
fn exempts(list: &str, host: &str, port: u16) -> bool {
    let host = host.to_ascii_lowercase();
    let list = list.to_ascii_lowercase();
    let mut entries = list.split([',', ' ']).filter(|entry| !entry.is_empty());
    entries.any(|entry| covers(entry, &host, port))
}

/// An entry is `*`, an address, a network, or a name that covers its subdomains. A name may have a port.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Some(network) = Network::parse(entry) {
        return host.parse().is_ok_and(|address| network.contains(address));
    }
    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
    let name = name.trim_start_matches(['*', '.']).trim_matches(['[', ']']);
    let is_subdomain = !name.is_empty() && host.ends_with(&format!(".{name}"));
    host == name || is_subdomain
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
