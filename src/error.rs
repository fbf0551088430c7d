//! The one error type of a call, shaped by what the caller should do next.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The outcome of almost everything here.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that names the cause and, where there is one, the remedy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// The table that the engine could not find, so that the gateway can suggest others.
    pub unknown_table: Option<String>,
    /// The same for a column, with any qualifier that the engine names.
    pub unknown_column: Option<String>,
    /// Whether the engine gave up waiting for a lock.
    pub is_lock_wait: bool,
    /// Whether the access rules may have judged the statement by a schema that has changed since.
    pub is_outdated: bool,
    /// Words that a caller has put before the message, such as what it was trying to do.
    pub lead: String,
    /// Why a TLS handshake failed, where that decides the next try or the advice.
    pub tls_failure: Option<TlsFailure>,
}

/// What went wrong, in the terms of what the caller can do about it. Decide by this, and never by the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Policy forbids the request. Shown with the prefix `refused: `.
    Refused,
    /// The request is malformed, or names something that does not exist.
    Invalid,
    /// The engine rejected the statement, or its answer passed a limit.
    Engine,
    Timeout,
    /// No connection could be made.
    Connect(Step),
    /// A pooled connection proved dead before the statement was sent, so trying again is always safe.
    Stale,
    /// The connection broke after the statement was sent.
    Disconnected,
    /// A fault in rowgate or in a driver.
    Internal,
}

/// The part of making a connection that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// The DSN, or a secret or certificate that it refers to.
    Config,
    Dns,
    Tcp,
    Proxy,
    /// The jump host.
    Ssh,
    Tls,
    WebSocket,
    /// The server turned the account down. The pool waits before it tries again.
    Login,
    /// The file or server was reached, but the database cannot be used.
    Open,
    /// The account needs a way of logging in that the driver lacks. No password was tried, so the pool does not wait.
    LoginMethod,
    /// The server is older than the oldest that rowgate works with.
    Version,
}

/// The failures of a TLS handshake that have remedies of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TlsFailure {
    /// The server's certificate did not pass the check.
    Untrusted,
    /// The two sides seem to have no version, cipher or size of key in common.
    NothingShared,
    /// The same, but only rustls has been tried. The next handshake with that server takes OpenSSL.
    NeedsOpenSsl,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            unknown_table: None,
            unknown_column: None,
            is_lock_wait: false,
            is_outdated: false,
            lead: String::new(),
            tls_failure: None,
        }
    }

    /// Says what failed, and keeps the kind.
    pub fn after(self, lead: &str) -> Self {
        Self {
            lead: format!("{lead}: {}", self.lead),
            ..self
        }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(Kind::Refused, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }

    pub fn engine(message: impl Into<String>) -> Self {
        Self::new(Kind::Engine, message)
    }

    pub fn connect(step: Step, message: impl Into<String>) -> Self {
        Self::new(Kind::Connect(step), message)
    }

    #[cfg(feature = "tls")]
    pub fn tls(failure: TlsFailure, message: String) -> Self {
        Self {
            tls_failure: Some(failure),
            ..Self::connect(Step::Tls, message)
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lead)?;
        match self.kind {
            Kind::Refused => write!(f, "refused: {}", self.message),
            Kind::Connect(step) => write!(f, "cannot connect ({step}): {}", self.message),
            _ => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Config => "config",
            Self::Dns => "DNS",
            Self::Tcp => "TCP",
            Self::Proxy => "proxy",
            Self::Ssh => "ssh",
            Self::Tls => "TLS",
            Self::WebSocket => "WebSocket",
            Self::Login => "login",
            Self::Open => "open",
            Self::LoginMethod => "login method",
            Self::Version => "version",
        })
    }
}
