//! A request as a driver states it, before the client adds the source's headers.

use hyper::body::Bytes;
use hyper::header::HeaderValue;
use hyper::{HeaderMap, Method};

use super::address::Address;

/// One request to an API.
pub struct Request {
    pub method: Method,
    pub address: Address,
    /// Neither the request nor a redirect may leave this.
    pub scope: Address,
    /// The configured headers replace these.
    pub headers: HeaderMap,
    pub content: Option<Content>,
    pub purpose: Purpose,
}

/// The body of a request.
pub struct Content {
    pub media_type: HeaderValue,
    pub bytes: Bytes,
}

/// What a request is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    /// A request that may change something, and so is never sent a second time.
    Write,
    /// A read of the API's description. Its answer may be larger, and the request is never recoded.
    Catalog,
}

impl Purpose {
    pub fn only_reads(self) -> bool {
        self != Self::Write
    }

    /// What to add to the message of a failure that came after the request was sent.
    pub(super) fn caution(self) -> &'static str {
        match self {
            Self::Read | Self::Catalog => "",
            Self::Write => ". The API may have carried the request out: check before you repeat it",
        }
    }
}
