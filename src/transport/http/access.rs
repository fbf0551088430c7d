//! Who is asking: the checks of Host and Origin, and the client behind a token.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;

use hyper::header::{self, AsHeaderName, HeaderValue};
use hyper::http::uri::{Authority, Uri};

use super::endpoint::Sessions;
use super::{Exchange, Request, Response, response};
use crate::config::{Admission, HttpConfig, TokenHash};
use crate::gateway::{Backlog, Caller, Identity};
use crate::net::tcp::is_loopback;

/// Checks a request's Host and Origin, by rules that depend on the address of the port.
pub struct HostCheck {
    is_loopback: bool,
}

/// What is kept for each client, by the hash of its token.
#[derive(Default)]
pub struct Clients(RefCell<HashMap<Option<TokenHash>, Rc<Account>>>);

/// The sender of one request.
pub struct Client {
    pub caller: Caller,
    pub(super) account: Rc<Account>,
}

/// What the requests with one token share.
pub struct Account {
    backlog: Rc<Backlog>,
    pub sessions: Sessions,
}

impl HostCheck {
    pub fn new(address: SocketAddr) -> Self {
        Self {
            is_loopback: address.ip().is_loopback(),
        }
    }

    /// Gives the origin whose pages may read the response, if there is one.
    pub fn check(
        &self,
        config: &HttpConfig,
        request: &Request,
    ) -> Result<Option<HeaderValue>, &'static str> {
        let authority = request.uri().authority().cloned();
        let authority = authority.or_else(|| {
            header_text(request, header::HOST)?
                .parse::<Authority>()
                .ok()
        });
        let host = authority
            .map(|authority| authority.host().to_ascii_lowercase())
            .unwrap_or_default();
        // A page can reach loopback under a name of its own. Elsewhere the token keeps it out.
        let is_known = match self.is_loopback {
            true => is_loopback(&host),
            false => config.allowed_hosts.is_empty(),
        };
        if !is_known && !config.allowed_hosts.contains(&host) {
            return Err("this Host is not allowed; add it to allowed_hosts in [http]");
        }
        let Some(origin) = request.headers().get(header::ORIGIN) else {
            return Ok(None);
        };
        let text = origin
            .to_str()
            .unwrap_or_default()
            .trim()
            .to_ascii_lowercase();
        if config.allowed_origins.contains(&text) {
            return Ok(Some(origin.clone()));
        }
        let is_local = text
            .parse()
            .is_ok_and(|url: Uri| url.scheme().and(url.host()).is_some_and(is_loopback));
        match is_local && self.is_loopback {
            true => Ok(None),
            false => Err("this Origin is not allowed; add it to allowed_origins in [http]"),
        }
    }
}

impl Exchange<'_> {
    /// The client that the request's token belongs to.
    pub fn client(&self, request: &Request) -> Result<Client, Response> {
        let (token, identity) = self.identify(request)?;
        self.peer.authenticate();
        let clients = &self.gateway.config().clients;
        let mut accounts = self.server.clients.0.borrow_mut();
        if !accounts.contains_key(&token) {
            accounts.retain(|token, _| clients.iter().any(|client| Some(client.token) == *token));
        }
        let account = accounts.entry(token).or_insert_with(|| {
            Rc::new(Account {
                backlog: self.gateway.backlog().share_for_client(),
                sessions: Sessions::default(),
            })
        });
        // An only client may fill the whole queue, but not with one request, since several programs may have its token.
        let backlog = if clients.len() > 1 {
            account.backlog.clone()
        } else {
            self.gateway.backlog().share_within_peer()
        };
        Ok(Client {
            caller: Caller::new(self.gateway.clone(), identity).with_backlog(backlog),
            account: account.clone(),
        })
    }

    /// Gives the token that lets the request in, if it needs one, and the client that it names.
    fn identify(
        &self,
        request: &Request,
    ) -> Result<(Option<TokenHash>, Option<Identity>), Response> {
        let config = self.gateway.config();
        let token = read_bearer_token(request).map(TokenHash::of);
        match config.http.admission {
            Admission::Anyone if is_proxied(request) => Err(response::text(
                403,
                "a request through a proxy needs a token; add [[clients]]",
            )),
            Admission::Anyone => Ok((None, None)),
            Admission::Owner(own) if own.is_some() && own == token => Ok((token, None)),
            Admission::Owner(_) => Err(ask_for_token(
                "the token from the file that rowgate's log names",
            )),
            Admission::Clients => {
                let client = config
                    .clients
                    .iter()
                    .find(|client| Some(client.token) == token);
                let client = client.ok_or_else(|| ask_for_token("a token from [[clients]]"))?;
                let identity = Identity {
                    name: client.name.clone(),
                    sources: client.sources.clone(),
                };
                Ok((token, Some(identity)))
            }
        }
    }
}

pub fn header_text(request: &Request, name: impl AsHeaderName) -> Option<&str> {
    Some(
        str::from_utf8(request.headers().get(name)?.as_bytes())
            .unwrap_or("\u{fffd}")
            .trim(),
    )
}

fn ask_for_token(wanted: &str) -> Response {
    let mut refusal = response::text(
        401,
        &format!("send {wanted} as Authorization: Bearer TOKEN"),
    );
    response::set(&mut refusal, header::WWW_AUTHENTICATE, "Bearer");
    refusal
}

fn read_bearer_token(request: &Request) -> Option<&str> {
    let (scheme, token) = header_text(request, header::AUTHORIZATION)?.split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then(|| token.trim_start())
}

/// A proxy on this machine makes the whole world look local.
fn is_proxied(request: &Request) -> bool {
    let mut names = request.headers().keys().map(|name| name.as_str());
    names.any(|name| matches!(name, "forwarded" | "x-real-ip") || name.starts_with("x-forwarded-"))
}
