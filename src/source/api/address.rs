//! URLs, and whether one lies inside another.

use std::borrow::Cow;
use std::fmt;

use hyper::Uri;
use percent_encoding::percent_decode;

/// Each proxy on the way may decode a path once more.
const MAX_DECODINGS: usize = 4;

/// Whether a URL asks for TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

/// The server of a URL. Credentials go to one origin only.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub scheme: Scheme,
    /// In lower case, and without brackets.
    pub host: String,
    pub port: u16,
}

/// An HTTP URL without an account or a fragment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub origin: Origin,
    /// The path and query as they are sent. Empty stands for `/`.
    pub target: String,
}

impl Origin {
    pub fn new(scheme: Scheme, host: &str, port: Option<u16>) -> Self {
        let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
        Self {
            scheme,
            host,
            port: port.unwrap_or(scheme.default_port()),
        }
    }

    /// The value of the `Host` header.
    pub fn authority(&self) -> String {
        let host = if self.host.contains(':') {
            format!("[{}]", self.host)
        } else {
            self.host.clone()
        };
        if self.port == self.scheme.default_port() {
            host
        } else {
            format!("{host}:{}", self.port)
        }
    }
}

impl Scheme {
    /// Reads a scheme in any letter case.
    pub fn parse(text: &str) -> Option<Self> {
        let mut all = [Self::Http, Self::Https].into_iter();
        all.find(|scheme| scheme.name().eq_ignore_ascii_case(text))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

impl Address {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// Finds where a link on this page leads. It gives `None` if that is not an HTTP URL without an account in it.
    pub fn join(&self, link: &str) -> Option<Self> {
        let link = link.split('#').next()?;
        let has_scheme = link.split(['/', '?']).next()?.contains(':');
        let folder = self
            .path()
            .rsplit_once('/')
            .map_or("", |(folder, _)| folder);
        let root = format!(
            "{}://{}",
            self.origin.scheme.name(),
            self.origin.authority()
        );
        let url = match link.as_bytes() {
            _ if has_scheme => link.to_owned(),
            [b'/', b'/', ..] => format!("{}:{link}", self.origin.scheme.name()),
            [b'/', ..] => format!("{root}{link}"),
            [] | [b'?', ..] => format!("{root}{}{link}", self.path()),
            _ => format!("{root}{folder}/{link}"),
        };
        let uri: Uri = url.parse().ok()?;
        let scheme = Scheme::parse(uri.scheme_str()?)?;
        let authority = uri
            .authority()
            .filter(|authority| !authority.as_str().contains('@'))?;
        let query = uri
            .query()
            .map_or_else(String::new, |query| format!("?{query}"));
        Some(Self {
            origin: Origin::new(scheme, authority.host(), authority.port_u16()),
            target: resolve_dots(uri.path()) + &query,
        })
    }

    /// Whether `other` is this address or lies below it, however a server reads its path.
    pub fn contains(&self, other: &Self) -> bool {
        other.origin == self.origin
            && other.path().strip_prefix(self.path()).is_some_and(|below| {
                (below.is_empty() || below.starts_with('/'))
                    && below.split('/').all(is_plain_segment)
            })
    }
}

/// Leaves out the query, which may hold a key.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}://{}{}",
            self.origin.scheme.name(),
            self.origin.authority(),
            self.path()
        )
    }
}

/// Whether an encoded segment of a path stays one step down, also for a server that decodes it before routing.
pub fn is_plain_segment(segment: &str) -> bool {
    let mut bytes = segment.as_bytes().to_vec();
    for _ in 0..=MAX_DECODINGS {
        if let Cow::Owned(decoded) = percent_decode(&bytes).into() {
            bytes = decoded;
            continue;
        }
        // Java servers drop what follows `;`, Windows drops spaces, and a proxy may take `?` or `#` for the end.
        let stem = bytes
            .split(|byte| b";?#".contains(byte))
            .next()
            .unwrap_or_default();
        let only_dots = stem.contains(&b'.') && stem.iter().all(|byte| b". ".contains(byte));
        return !only_dots
            && !bytes
                .iter()
                .any(|byte| byte.is_ascii_control() || b"/\\".contains(byte));
    }
    false
}

/// Follows the `.` and `..` of a path. Encoded ones stay, for [`is_plain_segment`] to refuse.
fn resolve_dots(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => _ = kept.pop(),
            _ => kept.push(segment),
        }
    }
    format!("/{}", kept.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(target: &str) -> Address {
        Address {
            origin: Origin::new(Scheme::Https, "cmms.test", None),
            target: target.into(),
        }
    }

    #[test]
    fn links_inside_the_base_are_told_from_the_rest() {
        let inside = |link| {
            at("/api/pumps?a=1")
                .join(link)
                .is_some_and(|to| at("/api").contains(&to))
        };
        for link in [
            "valves",
            "/api",
            "/api/a.b/?x=/../",
            "?b=2",
            "HTTPS://CMMS.test:443/api/x",
            "//cmms.test/api/",
        ] {
            assert!(inside(link), "{link}");
        }
        for link in [
            "../admin",
            "/apix",
            "/api/%2e%2E/admin",
            "/api/..;/admin",
            "/api/a%252Fb",
            "/api/..%5cadmin",
            "http://cmms.test/api",
            "https://cmms.test:444/api",
            "https://cmms.test@other.test/api",
            "//other.test/api",
            "file:///api",
        ] {
            assert!(!inside(link), "{link}");
        }
    }
}
