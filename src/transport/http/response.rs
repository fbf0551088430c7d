//! Responses, with the headers that all of them carry.

use http_body_util::Full;
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{self, HeaderName, HeaderValue};

/// A response is boxed, since most functions here give one as their error.
pub type Response = Box<hyper::Response<Full<Bytes>>>;

pub fn with_body(status: u16, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let body = body.into();
    let has_body = !body.is_empty();
    let mut response = Box::new(hyper::Response::new(Full::new(body)));
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if has_body {
        set(&mut response, header::CONTENT_TYPE, content_type);
        set(&mut response, header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        set(&mut response, header::CACHE_CONTROL, "no-store");
    }
    if matches!(status, 429 | 503) {
        set(&mut response, header::RETRY_AFTER, "1");
    }
    response
}

pub fn text(status: u16, line: &str) -> Response {
    with_body(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

pub fn json(status: u16, body: String) -> Response {
    with_body(status, "application/json", body)
}

pub fn refuse_method(methods: &'static str) -> Response {
    let mut response = text(405, &format!("this route takes {methods}"));
    set(&mut response, header::ALLOW, methods);
    response
}

/// The answer to a CORS preflight. A browser acts on it only if [`share_with`] adds its origin.
pub fn preflight() -> Response {
    let mut response = json(204, String::new());
    set(
        &mut response,
        header::ACCESS_CONTROL_ALLOW_METHODS,
        "GET, POST, DELETE",
    );
    let headers =
        "authorization, content-type, mcp-protocol-version, mcp-session-id, mcp-method, mcp-name";
    set(&mut response, header::ACCESS_CONTROL_ALLOW_HEADERS, headers);
    set(&mut response, header::ACCESS_CONTROL_MAX_AGE, "600");
    response
}

/// Lets pages from `origin` read the response.
pub fn share_with(origin: Option<HeaderValue>, mut response: Response) -> Response {
    if let Some(origin) = origin {
        response
            .headers_mut()
            .insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        set(
            &mut response,
            header::ACCESS_CONTROL_EXPOSE_HEADERS,
            "mcp-session-id, retry-after",
        );
        set(&mut response, header::VARY, "origin");
    }
    response
}

pub fn set(response: &mut Response, name: HeaderName, value: &'static str) {
    response
        .headers_mut()
        .insert(name, HeaderValue::from_static(value));
}
