//! An API's answer: capped while it arrives, decoded, and cleared of the source's own secrets.

use std::borrow::Cow;
use std::error::Error as _;
use std::io;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::{Response, StatusCode};

use super::paging;
use super::request::Purpose;
use crate::config::Secret;
use crate::encoding::Encoding;
use crate::error::{Error, Kind, Result, Step};
use crate::rows::Sink;

/// Twice what the gateway shows of an error, so that masking sees past the cut.
const ERROR_BYTES: usize = 16 << 10;

/// An answer that has been read to its end.
pub struct Reply {
    pub status: StatusCode,
    /// The `Content-Type` in lower case, with its parameters.
    pub media_type: String,
    /// Text has become UTF-8. Of an error, only the start is here.
    pub body: Vec<u8>,
    /// The encoding in which some of the text meant nothing.
    undecodable: Option<Encoding>,
    /// What in the head says that there are more pages.
    next_page: Option<String>,
}

impl Reply {
    pub(super) async fn read(
        response: Response<Incoming>,
        max_bytes: usize,
        purpose: Purpose,
        secrets: &[Secret],
        encoding: Option<Encoding>,
    ) -> Result<Self> {
        let (head, mut incoming) = response.into_parts();
        let header = |name| {
            head.headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        let status = head.status.as_u16();
        let media_type = header(CONTENT_TYPE).to_ascii_lowercase();
        let unusable = |problem: &str| {
            Error::engine(format!(
                "the API answered {status} with a body that {problem}{}",
                purpose.caution()
            ))
        };
        let too_long = || {
            unusable(&format!(
                "is over {max_bytes} bytes (max_row_bytes). Ask for less at a time"
            ))
        };
        if !matches!(header(CONTENT_ENCODING), "" | "identity") && !incoming.is_end_stream() {
            return Err(unusable(
                "is compressed. Have the server honour Accept-Encoding: identity",
            ));
        }
        let failed = is_failure(head.status);
        let announced = usize::try_from(incoming.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > max_bytes && !failed {
            return Err(too_long());
        }
        // Growing would copy the body. Memory that is never written to costs nothing.
        let mut body = Vec::new();
        if !failed {
            let is_exact = incoming.size_hint().exact().is_some();
            let _ = body.try_reserve_exact(if is_exact { announced } else { max_bytes });
        }
        while let Some(frame) = incoming.frame().await {
            let data = match frame {
                Ok(frame) => frame.into_data().unwrap_or_default(),
                Err(_) if failed => break,
                Err(error) => return Err(explain_break(&error)),
            };
            if !failed && body.len() + data.len() > max_bytes {
                return Err(too_long());
            }
            body.extend_from_slice(&data);
            if failed && body.len() >= ERROR_BYTES {
                body.truncate(ERROR_BYTES);
                break;
            }
        }
        let next_page = paging::find_sign_in_head(head.status, &head.headers);
        let mut reply = Self {
            status: head.status,
            media_type,
            body,
            undecodable: None,
            next_page,
        };
        if let Some(encoding) = reply.detect_encoding(encoding) {
            // A byte beyond ASCII can become three.
            let growth = 2 * reply.body.iter().filter(|byte| !byte.is_ascii()).count();
            let stays = encoding == Encoding::UTF_8 && str::from_utf8(&reply.body).is_ok();
            if !failed && !stays && reply.body.len() + growth > max_bytes.saturating_mul(2) {
                return Err(too_long());
            }
            reply.decode(encoding);
        }
        for secret in secrets {
            reply.hide(secret.reveal());
        }
        Ok(reply)
    }

    /// Fails from status 400 up.
    ///
    /// A 401 ends the connection, so that the next call reads the key again. The pool waits only if connecting
    /// fails too: an operation that this key may not use does not shut the others out.
    pub fn require_success(self) -> Result<Self> {
        let message = || {
            format!(
                "API error {}: {}",
                self.status.as_u16(),
                String::from_utf8_lossy(&self.body).trim()
            )
        };
        match self.status {
            status if !is_failure(status) => Ok(self),
            StatusCode::UNAUTHORIZED => Err(Error::connect(Step::Login, message())),
            _ => Err(Error::engine(message())),
        }
    }

    #[cfg(feature = "rest")]
    pub fn has_failed(&self) -> bool {
        is_failure(self.status)
    }

    /// Says why this answer may be wrong, or only a part.
    pub fn add_warnings(&self, sink: &mut Sink) {
        if let Some(encoding) = self.undecodable {
            sink.warn(&format!(
                "Bytes that are not {} were replaced with U+FFFD. If the text is in another encoding, the source's \
                 owner can name it with the key `encoding`.",
                encoding.name()
            ));
        }
        let sign = self.next_page.clone();
        if let Some(sign) = sign.or_else(|| paging::find_sign_in_body(&self.body)) {
            sink.warn_of_loss(&format!(
                "The API gave only one page ({sign}). Ask for the others with its paging parameters."
            ));
        }
    }

    /// Gives `None` if the body is no text. A byte order mark decides, then the source's `encoding`, then the header.
    fn detect_encoding(&self, configured: Option<Encoding>) -> Option<Encoding> {
        if let Some((marked, _)) = encoding_rs::Encoding::for_bom(&self.body) {
            return Some(Encoding::Web(marked));
        }
        let label = self
            .media_type
            .split_once("charset=")
            .and_then(|(_, rest)| rest.split(';').next());
        let declared = label
            .map(|label| label.trim_matches('"'))
            .and_then(|label| {
                encoding_rs::Encoding::for_label(label.as_bytes())
                    .map(Encoding::Web)
                    .or(Encoding::for_label(label))
            });
        let is_text = declared.is_some()
            || ["json", "/xml", "+xml", "text/"]
                .iter()
                .any(|part| self.media_type.contains(part))
            || (self.media_type.is_empty() && matches!(self.body.first(), Some(b'{' | b'[')));
        is_text.then(|| configured.or(declared).unwrap_or(Encoding::UTF_8))
    }

    fn decode(&mut self, encoding: Encoding) {
        let mark = encoding_rs::Encoding::for_bom(&self.body).map_or(0, |(_, length)| length);
        self.body.drain(..mark);
        let (text, had_errors) = encoding.decode(&self.body);
        self.undecodable = had_errors.then_some(encoding);
        if let Cow::Owned(text) = text {
            self.body = text.into_bytes();
        }
    }

    fn hide(&mut self, secret: &str) {
        let mut hidden = Vec::new();
        let mut copied = 0;
        for at in memchr::memmem::find_iter(&self.body, secret) {
            hidden.extend_from_slice(&self.body[copied..at]);
            hidden.extend_from_slice(b"***REDACTED***");
            copied = at + secret.len();
        }
        if copied > 0 {
            hidden.extend_from_slice(&self.body[copied..]);
            self.body = hidden;
        }
    }
}

/// Whether a status is 400 or higher. Some servers use numbers above 599.
fn is_failure(status: StatusCode) -> bool {
    status >= StatusCode::BAD_REQUEST
}

pub(super) fn explain_break(error: &hyper::Error) -> Error {
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>());
    let cause = cause.map_or_else(|| error.to_string(), io::Error::to_string);
    Error::new(
        Kind::Disconnected,
        format!("the connection to the API broke: {cause}"),
    )
}
