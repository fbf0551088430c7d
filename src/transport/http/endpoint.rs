//! MCP over Streamable HTTP: one POST for each message, answered with plain JSON.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::{Method, header};

use super::access::header_text;
use super::{Client, Exchange, Request, Response, response};
use crate::gateway::{Full, Reservation};
use crate::mcp::post::{Headers, Post, Posted};
use crate::mcp::{Service, Session};
use crate::net::tls;
use crate::transport::outbox::CALL_OVERHEAD;

const SESSION_HEADER: &str = "mcp-session-id";
/// The limit for each client. Past it, the one that was used least recently ends.
const MOST_SESSIONS: usize = 1024;
/// A body this short is read even under overload, since it may be a cancellation.
const NOTIFICATION_BYTES: usize = 1024;
const GONE: &str = "this session has ended; send initialize again";

/// One client's sessions, by their ids, the most recently used last. They keep apart the request ids of its programs.
#[derive(Default)]
pub struct Sessions(RefCell<VecDeque<(String, Rc<Session>)>>);

impl Exchange<'_> {
    pub async fn mcp(
        &self,
        client: &Client,
        request: Request,
        service: &dyn Service,
    ) -> Result<Response, Response> {
        let sessions = &client.account.sessions;
        match (request.method(), header_text(&request, SESSION_HEADER)) {
            (&Method::POST, _) => self.post(client, request, service).await,
            (&Method::DELETE, Some(id)) => match sessions.take(id) {
                Some((_, session)) => {
                    session.cancel_all();
                    Ok(response::json(200, String::new()))
                }
                None => Err(refuse(404, GONE)),
            },
            _ => Err(response::refuse_method("POST")),
        }
    }

    async fn post(
        &self,
        client: &Client,
        mut request: Request,
        service: &dyn Service,
    ) -> Result<Response, Response> {
        let media_type =
            header_text(&request, header::CONTENT_TYPE).and_then(|text| text.split(';').next());
        if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
            return Err(refuse(415, "send Content-Type: application/json"));
        }
        let mut queued = client.caller.backlog().queued().reserve(0);
        let body = self.read_body(&mut request, &mut queued).await?;
        let headers = Headers {
            version: header_text(&request, "mcp-protocol-version"),
            method: header_text(&request, "mcp-method"),
            name: header_text(&request, "mcp-name"),
        };
        let post = Post::new(&headers, &body).map_err(respond)?;
        if !post.is_notification() {
            queued.grow(CALL_OVERHEAD);
            check_room(&queued).map_err(|(status, reason)| {
                self.refuse_for_overload(post.refuse(status, reason))
            })?;
        }
        let sessions = &client.account.sessions;
        let is_handshake = post.is_handshake();
        let session = match header_text(&request, SESSION_HEADER)
            .filter(|_| !post.is_modern() && !is_handshake)
        {
            Some(id) => sessions
                .find(id)
                .ok_or_else(|| respond(post.refuse(404, GONE)))?,
            None => Rc::new(post.new_session()),
        };
        self.peer.begin_call();
        let unsent = client.caller.backlog().unsent();
        let reply = post.answer(&session, service, unsent).await;
        self.peer
            .hold_until_sent([unsent.reserve(reply.body.len()), queued]);
        let mut response = respond(reply);
        if is_handshake && let Some(id) = sessions.open(session).and_then(|id| id.try_into().ok()) {
            response.headers_mut().insert(SESSION_HEADER, id);
        }
        Ok(response)
    }

    async fn read_body(
        &self,
        request: &mut Request,
        queued: &mut Reservation,
    ) -> Result<Vec<u8>, Response> {
        let limit = self.gateway.config().max_request_bytes;
        let too_long = || {
            refuse(
                413,
                &format!("the message is longer than max_request_bytes ({limit})"),
            )
        };
        if request.body().size_hint().lower() > limit as u64 {
            return Err(too_long());
        }
        let mut body = Vec::new();
        while let Some(frame) = request.body_mut().frame().await {
            let frame = frame.map_err(|_| refuse(400, "the body broke off"))?;
            let piece = frame.data_ref().map_or(&[][..], |data| data);
            if body.len() + piece.len() > limit {
                return Err(too_long());
            }
            body.extend_from_slice(piece);
            queued.grow(piece.len());
            if let Err((status, reason)) = check_room(queued)
                && body.len() > NOTIFICATION_BYTES
            {
                return Err(self.refuse_for_overload(Posted::refusal(status, reason)));
            }
        }
        Ok(body)
    }

    fn refuse_for_overload(&self, reply: Posted) -> Response {
        self.gateway
            .metrics()
            .count(|figures| figures.overloads += 1);
        respond(reply)
    }
}

impl Sessions {
    /// Without random bytes there is no session, which the protocol allows.
    fn open(&self, session: Rc<Session>) -> Option<String> {
        let id = tls::random_text().ok()?;
        let mut sessions = self.0.borrow_mut();
        if sessions.len() >= MOST_SESSIONS {
            sessions.pop_front();
        }
        sessions.push_back((id.clone(), session));
        Some(id)
    }

    fn find(&self, id: &str) -> Option<Rc<Session>> {
        let (id, session) = self.take(id)?;
        self.0.borrow_mut().push_back((id, session.clone()));
        Some(session)
    }

    fn take(&self, id: &str) -> Option<(String, Rc<Session>)> {
        let mut sessions = self.0.borrow_mut();
        let place = sessions.iter().rposition(|(known, _)| known == id)?;
        sessions.remove(place)
    }
}

/// An error is the status and the reason of the refusal.
fn check_room(queued: &Reservation) -> Result<(), (u16, &'static str)> {
    queued.check_room().map_err(|full| match full {
        Full::Share => (
            429,
            "this client has too many calls waiting. Try again shortly",
        ),
        Full::Whole => (503, "too many calls are waiting. Try again shortly"),
    })
}

fn respond(Posted { status, body }: Posted) -> Response {
    response::json(status, body)
}

fn refuse(status: u16, reason: &str) -> Response {
    respond(Posted::refusal(status, reason))
}
