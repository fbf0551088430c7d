//! An API's answer: capped while it arrives, decoded, and cleared of the source's own secrets.

use std::borrow::Cow;

use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::client::{broken, doubt};
use super::paging;
use crate::config::Secret;
use crate::encoding::Encoding;
use crate::error::{Error, Result, Step};
use crate::rows::Sink;

/// Twice what the gateway shows of an error, so that masking sees past the cut.
const ERROR_BYTES: usize = 16 << 10;

pub struct Reply {
    pub status: u16,
    /// In lower case, with its parameters.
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
        only_reads: bool,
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
        let (status, media_type) = (
            head.status.as_u16(),
            header(CONTENT_TYPE).to_ascii_lowercase(),
        );
        let unusable = |problem: &str| {
            Error::engine(format!(
                "the API answered {status} with a body that {problem}{}",
                doubt(only_reads)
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
        let failed = status >= 400;
        let announced = usize::try_from(incoming.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > max_bytes && !failed {
            return Err(too_long());
        }
        // Growing would copy the body. Memory that is never written to costs nothing.
        let mut body = Vec::new();
        if !failed {
            let _ = body.try_reserve_exact(
                incoming
                    .size_hint()
                    .exact()
                    .map_or(max_bytes, |_| announced),
            );
        }
        while let Some(frame) = incoming.frame().await {
            let data = match frame {
                Ok(frame) => frame.into_data().unwrap_or_default(),
                Err(_) if failed => break,
                Err(error) => return Err(broken(&error)),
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
        let next_page = paging::sign_in_head(status, &head.headers);
        let mut reply = Self {
            status,
            media_type,
            body,
            undecodable: None,
            next_page,
        };
        if let Some(encoding) = reply.encoding(encoding) {
            // A byte beyond ASCII can become three.
            let growth = 2 * reply.body.iter().filter(|byte| !byte.is_ascii()).count();
            let stays = encoding == Encoding::UTF_8 && str::from_utf8(&reply.body).is_ok();
            if !failed && !stays && reply.body.len() + growth > max_bytes.saturating_mul(2) {
                return Err(too_long());
            }
            reply.decode(encoding);
        }
        secrets
            .iter()
            .for_each(|secret| reply.hide(secret.reveal()));
        Ok(reply)
    }

    /// Fails from status 400 up.
    ///
    /// A 401 ends the connection, so that the next call reads the key again. The pool waits only if connecting
    /// fails too: an operation that this key may not use does not shut the others out.
    pub fn success(self) -> Result<Self> {
        let message = || {
            format!(
                "API error {}: {}",
                self.status,
                String::from_utf8_lossy(&self.body).trim()
            )
        };
        match self.status {
            ..=399 => Ok(self),
            401 => Err(Error::connect(Step::Login, message())),
            _ => Err(Error::engine(message())),
        }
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
        if let Some(sign) = self
            .next_page
            .clone()
            .or_else(|| paging::sign_in_body(&self.body))
        {
            sink.warn_of_loss(&format!(
                "The API gave only one page ({sign}). Ask for the others with its paging parameters."
            ));
        }
    }

    /// `None` if the body is no text. A byte order mark decides, then the source's `encoding`, then the header.
    fn encoding(&self, configured: Option<Encoding>) -> Option<Encoding> {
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
        let (mut hidden, mut copied) = (Vec::new(), 0);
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
